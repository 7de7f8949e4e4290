//! The fitted model and the predictions of each fold.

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

/// The fitted model and the held-out predictions of each fold, as returned by
/// [`CrossValidation::fit_folds`](super::CrossValidation::fit_folds). Each list has an entry for each fold.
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
    /// The fitted model of each fold.
    pub fn models(&self) -> &[C] {
        &self.models
    }

    /// Consumes `self` and returns the fitted model of each fold.
    pub fn into_models(self) -> Vec<C> {
        self.models
    }

    /// The report of each fold's fit.
    pub fn reports(&self) -> &[FitReport] {
        &self.reports
    }

    /// For each fold, the indices of the input rows that were held out.
    pub fn held_out_rows(&self) -> &[Vec<usize>] {
        &self.held_out_rows
    }

    /// Each model's predictions for its held-out rows, with probabilities if the model has them.
    pub fn predictions(&self) -> &[Predictions] {
        &self.predictions
    }

    /// Computes `metric` on each fold from the stored predictions, without refitting.
    ///
    /// # Errors
    /// - [`Error::NoProbabilities`] if `metric` needs probabilities and the model has none.
    /// - [`Error::UnknownClass`] if the metric's positive class is not among the classes.
    /// - [`Error::Fold`] if the metric fails on a fold, with its index and the cause.
    /// - [`Error::Undefined`] if the metric is +∞ on one fold and −∞ on another.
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
