//! A preprocessing step and a classifier, as one classifier.

use ndarray::Array2;

use super::Transformer;
use crate::{
    classifier::{
        Classifier,
        classes::Label,
        description::Description,
        report::FitReport,
        samples::{Rows, Samples},
        scores::Scores,
    },
    error::{Result, require_length},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
};

/// Passes features through a step and then to a model. Fitting fits both, so in cross-validation the
/// step sees only each fold's training rows. For more steps, nest pipelines.
///
/// ```
/// use maxmargin::{datasets, metrics::accuracy, prelude::*};
///
/// let (x, y) = datasets::breast_cancer();
/// let mut model = Pipeline::new(StandardScaler::new(), Svc::new());
/// model.fit(&x, &y)?;
/// assert!(accuracy(&y, model.predict(&x)?)? > 0.98);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pipeline<S, C> {
    step: S,
    model: C,
}

impl<S, C> Pipeline<S, C> {
    /// Joins a step and a model. Each keeps any fit that it has.
    pub fn new(step: S, model: C) -> Self {
        Self { step, model }
    }

    /// The step.
    pub fn step(&self) -> &S {
        &self.step
    }

    /// The model.
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Takes the pipeline apart.
    pub fn into_parts(self) -> (S, C) {
        (self.step, self.model)
    }
}

/// The step's output, checked as input is.
fn transformed(step: &impl Transformer, x: &Features<'_>) -> Result<Matrix> {
    let output = step.transform_features(x)?;
    require_length("rows from the step", output.nrows(), x.nrows())?;
    crate::error::require(output.ncols() > 0, "the number of columns from the step", 0, "at least 1")?;
    output.as_features().validate().map(|()| output)
}

impl<L: Label, S: Transformer + Clone, C: Classifier<L> + Clone> Classifier<L> for Pipeline<S, C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let mut step = self.step.clone();
        step.fit_with_classes(samples.features(), samples.class_indices(), samples.weights())?;
        let x = transformed(&step, samples.features())?;
        let memo = samples.rows.memo.transformed(&x.as_features());
        let rows = Rows { x: x.as_features(), memo, ..samples.rows.clone() };
        let report = self.model.fit_samples(&Samples { classes: samples.classes.clone(), rows })?;
        self.step = step;
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.model.score_features(&transformed(&self.step, x)?.as_features())
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        self.model.probabilities_of_features(&transformed(&self.step, x)?.as_features())
    }

    fn describe(&self) -> Description {
        self.model.describe().after(self.step.describe())
    }

    crate::classifier::forward!(model: classes, supports_probabilities, is_pairwise, support_rows, report);
}

saved!(Pipeline<S, C> { step: S, model: C });
