//! Scores one row at a time, by a model's formula.

use std::{fmt, sync::Arc};

use super::AnyModel;
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    formula::{
        Condition,
        run::{Program, Scratch},
    },
    labels::classes::Label,
    linalg::Row,
};

/// A fitted model, made ready to score one row at a time: with no allocation, no lock and no thread pool. Threads may share
/// it, and each brings a [`Scratch`].
///
/// It adds in another order than the model, so the two agree to rounding. A row is a slice, or a [`Row::sparse`].
///
/// ```
/// use maxmargin::{Predictor, datasets, linalg::Row, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), Pipeline::new(StandardScaler::new(), LogisticRegression::new()));
/// model.fit(&x, &y)?;
/// let predictor = Predictor::new(&model.into())?;
/// let mut scratch = predictor.scratch();
/// assert_eq!(*predictor.predict(&[5.1, 3.5, 1.4, 0.2], &mut scratch)?, "setosa");
/// assert!(predictor.predict_proba(Row::sparse(&[0, 1], &[5.0, 3.5])?, &mut scratch)?[0] > 0.9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone)]
pub struct Predictor<L> {
    classes: Vec<L>,
    program: Arc<Program>,
}

impl<L: Label> Predictor<L> {
    /// Takes a copy of all that scoring needs.
    ///
    /// # Errors
    /// No fit, or parts that do not belong together.
    pub fn new(model: &AnyModel<L>) -> Result<Self> {
        let (formula, outputs) = model.formula()?;
        let condition = Condition::of_input(model.accepts_missing());
        let program = Program::new(formula, outputs.rule, condition, outputs.scores, outputs.probabilities)?;
        Ok(Self { classes: model.classes()?.to_vec(), program: Arc::new(program) })
    }

    /// All the room that any row needs.
    pub fn scratch(&self) -> Scratch {
        self.program.scratch()
    }

    /// The sorted classes.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The number of columns in a row.
    pub fn feature_count(&self) -> usize {
        self.program.nodes[0].width
    }

    /// Whether [`predict_proba`](Self::predict_proba) works.
    pub fn supports_probabilities(&self) -> bool {
        self.program.probabilities.is_some()
    }

    /// The score of the second of two classes, or else a score for each class.
    ///
    /// # Errors
    /// Another width than at `fit`, or a value that the model refuses.
    pub fn decision_function<'r, 's>(
        &self,
        row: impl Into<Row<'r>>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [f64]> {
        self.program.run(&self.program.scores, row.into(), scratch)
    }

    /// The predicted label.
    ///
    /// # Errors
    /// As [`decision_function`](Self::decision_function).
    pub fn predict<'r>(&self, row: impl Into<Row<'r>>, scratch: &mut Scratch) -> Result<&L> {
        let scores = self.decision_function(row, scratch)?;
        Ok(&self.classes[self.program.rule.class(|column| scores[column])])
    }

    /// The probability of each class.
    ///
    /// # Errors
    /// As [`decision_function`](Self::decision_function), or [`Error::NoProbabilities`].
    pub fn predict_proba<'r, 's>(
        &self,
        row: impl Into<Row<'r>>,
        scratch: &'s mut Scratch,
    ) -> Result<&'s [f64]> {
        let Some(plan) = &self.program.probabilities else { return Err(Error::NoProbabilities) };
        self.program.run(plan, row.into(), scratch)
    }
}

impl<L: Label> fmt::Debug for Predictor<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Predictor");
        fields
            .field("classes", &self.classes)
            .field("feature_count", &self.feature_count())
            .finish_non_exhaustive()
    }
}
