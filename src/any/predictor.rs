//! Scores one row at a time, by running a model's formula.

use std::{fmt, sync::Arc};

use super::AnyModel;
use crate::{
    classifier::Classifier,
    error::{Error, Result},
    formula::{
        Condition,
        run::{
            Program, Scratch,
            record::{RecordEncoder, RowBuffer},
        },
    },
    labels::classes::Label,
    linalg::{Row, as_features::AsRow},
};

/// A fitted model prepared for low-latency scoring of one row at a time, with no allocation, lock or thread pool.
/// Threads can share one predictor, and each thread needs its own [`Scratch`].
///
/// A row is a slice or [another list of numbers](AsRow), a [`Row::sparse`], or an [encoded record](Self::encode).
/// The predictor sums in a different order than the model, so their results can
/// differ by rounding error.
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
    encoder: Arc<RecordEncoder>,
}

impl<L: Label> Predictor<L> {
    /// Builds a predictor from a fitted `model`. The predictor owns all that scoring needs, and does not borrow the
    /// model.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the model or one of its steps is not fitted.
    /// - [`Error::WidthMismatch`] or [`Error::LengthMismatch`] if its parts do not match, for instance a step and a
    ///   classifier that were fitted separately on different columns.
    /// - [`Error::OutOfMemory`] if the predictor does not fit in memory.
    pub fn new(model: &AnyModel<L>) -> Result<Self> {
        let (mut formula, outputs) = model.formula()?;
        let encoder = Arc::new(RecordEncoder::new(std::mem::take(&mut formula.record_inputs)));
        let condition = Condition::of_input(model.accepts_missing());
        let program = Program::new(formula, outputs.rule, condition, outputs.scores, outputs.probabilities)?;
        Ok(Self { classes: model.classes()?.to_vec(), program: Arc::new(program), encoder })
    }

    /// Allocates the buffers that scoring needs, large enough for any row. Create them once for each thread, and reuse
    /// them.
    pub fn scratch(&self) -> Scratch {
        self.program.scratch()
    }

    /// Turns a `record` of column names and cells into the row that the other methods score, for a model that was fitted
    /// on [`Records`](crate::Records) or documents. The row is stored in `buffer`.
    ///
    /// The columns may come in any order, and others are ignored. An empty cell is a missing value. Once `buffer` has
    /// grown, this allocates only for text, and for a name or a category that is not spelt exactly as in training.
    ///
    /// ```
    /// # #[cfg(feature = "io")] {
    /// use maxmargin::{Predictor, RowBuffer, io::CsvReader, prelude::*};
    ///
    /// let records = CsvReader::new().read_records(&b"age,town,buys\n41,Ayr,yes\n30,Bath,no"[..])?;
    /// let mut model = Pipeline::new(TableEncoder::new(), LogisticRegression::new());
    /// model.fit(&records, records.labels()?)?;
    /// let predictor = Predictor::new(&model.into())?;
    /// let (mut buffer, mut scratch) = (RowBuffer::default(), predictor.scratch());
    /// let row = predictor.encode(&[("town", "Ayr"), ("age", "47")], &mut buffer)?;
    /// assert_eq!(predictor.predict(row, &mut scratch)?, "yes");
    /// # }
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the model takes numbers, or if a column is absent, is given twice or has an invalid
    /// cell. The message names the column.
    pub fn encode<'b>(&self, record: &[(&str, &str)], buffer: &'b mut RowBuffer) -> Result<Row<'b>> {
        self.encoder.encode(record, buffer)
    }

    /// The class labels, in sorted order.
    #[doc(alias = "classes_")]
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The number of columns that an input row must have.
    #[doc(alias = "n_features_in_")]
    pub fn feature_count(&self) -> usize {
        self.program.nodes[0].width
    }

    /// Whether the model gives probabilities, so that [`predict_proba`](Self::predict_proba) can be used.
    pub fn supports_probabilities(&self) -> bool {
        self.program.probabilities.is_some()
    }

    /// The decision scores of `row`. With two classes there is one score, for the second class. With more there is one
    /// for each class. The result is stored in `scratch`.
    ///
    /// # Errors
    /// - [`Error::WidthMismatch`] if a dense row has the wrong length, or a sparse row has a column out of range.
    /// - [`Error::NonFiniteFeature`] if a value is infinite, or is NaN where the model does not accept missing values.
    /// - [`Error::Unsupported`] if the model rejects a value, such as a negative count or an invalid category code.
    /// - [`Error::Overflow`] if a score overflows.
    pub fn decision_function<'s>(&self, row: impl AsRow, scratch: &'s mut Scratch) -> Result<&'s [f64]> {
        self.program.run(&self.program.scores, &row, scratch)
    }

    /// The predicted label of `row`. `scratch` holds the intermediate results.
    ///
    /// # Errors
    /// [`Error::WidthMismatch`] if the row has the wrong width, [`Error::NonFiniteFeature`] or [`Error::Unsupported`]
    /// if it has a value that the model rejects, and [`Error::Overflow`] if a score overflows.
    pub fn predict(&self, row: impl AsRow, scratch: &mut Scratch) -> Result<&L> {
        let scores = self.decision_function(row, scratch)?;
        Ok(&self.classes[self.program.rule.class(|column| scores[column])])
    }

    /// The probability of each class for `row`, in the order of [`classes`](Self::classes). The result is stored in
    /// `scratch`.
    ///
    /// # Errors
    /// [`Error::NoProbabilities`] if the model gives only scores. Otherwise [`Error::WidthMismatch`] if the row has the
    /// wrong width, [`Error::NonFiniteFeature`] or [`Error::Unsupported`] if it has a value that the model rejects, and
    /// [`Error::Overflow`] if a score overflows.
    pub fn predict_proba<'s>(&self, row: impl AsRow, scratch: &'s mut Scratch) -> Result<&'s [f64]> {
        let Some(plan) = &self.program.probabilities else { return Err(Error::NoProbabilities) };
        self.program.run(plan, &row, scratch)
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
