//! Cross-validation of one model.

use ndarray::Array2;

use super::{Evaluation, Folds, Metric, runner::Runner};
use crate::{
    classifier::{
        Classifier, classes::Label, held_out::held_out_scores, samples::Samples, scores::Scores,
        vector::AsVector,
    },
    error::Result,
    linalg::features::AsFeatures,
};

/// Fits copies of a model on all rows but a fold's, and judges each on its fold.
///
/// ```
/// use maxmargin::{datasets, metrics::RocCurve, model_selection::{CrossValidation, Metric}, prelude::*};
///
/// let ((x, y), model) = (datasets::breast_cancer(), LogisticRegression::new());
/// let validation = CrossValidation::new().with_metric(Metric::roc_auc());
/// assert!(validation.evaluate(&model, &x, &y)?.mean() > Some(0.98));
///
/// // A threshold for 1% false alarms, chosen on rows that the model had not seen.
/// let scores = validation.out_of_fold_scores(&model, &x, &y)?.into_binary()?;
/// let threshold = RocCurve::new(&y, scores)?.best_tpr(0.01)?.threshold();
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CrossValidation {
    runner: Runner,
    weights: Option<Vec<f64>>,
}

impl CrossValidation {
    /// Accuracy on five stratified folds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the folds.
    #[must_use]
    pub fn with_folds(mut self, folds: Folds) -> Self {
        self.runner.folds = folds;
        self
    }

    /// Sets the metric.
    #[must_use]
    pub fn with_metric(mut self, metric: Metric) -> Self {
        self.runner.metric = metric;
        self
    }

    /// Sets a weight for each row, for the fits and for the metric.
    #[must_use]
    pub fn with_weights(self, weights: impl AsVector<Elem = f64>) -> Self {
        Self { weights: Some(weights.as_vector().to_vec()), ..self }
    }

    /// The folds.
    pub fn folds(&self) -> &Folds {
        &self.runner.folds
    }

    /// The metric.
    pub fn metric(&self) -> &Metric {
        &self.runner.metric
    }

    fn samples<'a, L: Label>(
        &self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Samples<'a, L>> {
        match &self.weights {
            Some(weights) => Samples::weighted(x.as_features(), y, weights),
            None => Samples::new(x.as_features(), y),
        }
    }

    /// The metric on each fold.
    ///
    /// # Errors
    /// Bad input, folds that do not suit it, a metric that needs probabilities on a model without
    /// them, or an error in a fold, which is named.
    pub fn evaluate<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Evaluation> {
        self.runner.evaluate(std::slice::from_ref(model), &self.samples(&x, y)?)?.0.remove(0).into_result()
    }

    /// Each row's scores from the copy that did not see it, averaged over any repeats. A row of
    /// weight 0 is in no fold, and its scores are 0.
    ///
    /// # Errors
    /// Bad input, folds that do not suit it, or an error in a fold, which is named.
    pub fn out_of_fold_scores<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Scores> {
        let samples = self.samples(&x, y)?;
        let (scores, _, threshold) = held_out_scores(model, &samples, &self.folds().divide(&samples)?)?;
        let mut all = Array2::zeros((samples.rows.input_rows, scores.ncols()));
        samples
            .row_indices()
            .iter()
            .zip(scores.outer_iter())
            .for_each(|(&row, scores)| all.row_mut(row).assign(&scores));
        match threshold {
            Some(threshold) => Scores::binary(all.column(1).to_owned()).with_threshold(threshold),
            None => Ok(Scores::per_class(all)),
        }
    }
}
