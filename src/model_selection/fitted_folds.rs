//! The model of each fold, kept.

use super::{
    evaluation::{Evaluation, measured},
    metric::Metric,
    predictions::Predictions,
};
use crate::{
    classifier::description::Description,
    error::{Error, Result},
    report::FitReport,
};

/// What [`CrossValidation::fit_folds`](super::CrossValidation::fit_folds) returns. Each list has an entry for each fold.
#[derive(Clone, Debug)]
pub struct FittedFolds<C, L> {
    pub(super) models: Vec<C>,
    pub(super) reports: Vec<FitReport>,
    pub(super) held_out_rows: Vec<Vec<usize>>,
    pub(super) predictions: Vec<Predictions>,
    pub(super) classes: Vec<L>,
    pub(super) description: Description,
}

impl<C, L: crate::labels::classes::Label> FittedFolds<C, L> {
    /// The fitted models.
    pub fn models(&self) -> &[C] {
        &self.models
    }

    /// The same, owned.
    pub fn into_models(self) -> Vec<C> {
        self.models
    }

    /// How each fit ended.
    pub fn reports(&self) -> &[FitReport] {
        &self.reports
    }

    /// The rows of the input that each model did not see.
    pub fn held_out_rows(&self) -> &[Vec<usize>] {
        &self.held_out_rows
    }

    /// What each model says about those rows, with its probabilities if it has any.
    pub fn predictions(&self) -> &[Predictions] {
        &self.predictions
    }

    /// Any metric on each fold, with no new fit.
    ///
    /// # Errors
    /// A metric that needs probabilities on a model without them, or an error in a fold, which is named.
    pub fn evaluate(&self, metric: &Metric) -> Result<Evaluation> {
        if metric.needs_probabilities() && self.predictions[0].probabilities().is_err() {
            return Err(Error::NoProbabilities);
        }
        let positive = metric.positive_among(&self.classes)?;
        let measure = |(fold, predictions)| measured(fold, metric.measure(predictions, positive));
        let values = self.predictions.iter().enumerate().map(measure).collect();
        let converged = self.reports.iter().all(FitReport::converged);
        Evaluation::new(self.description.clone(), metric.name_among(&self.classes), values, converged)
            .into_result()
    }
}
