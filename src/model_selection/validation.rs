//! Cross-validation of one model.

use std::{
    ops::ControlFlow,
    slice,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use ndarray::Array2;

use super::{
    evaluation::Evaluation,
    fitted_folds::FittedFolds,
    learning_curve::{LearningPoint, subset},
    metric::Metric,
    predictions::Predictions,
    runner::Runner,
};
use crate::{
    classifier::{Classifier, samples::Samples, scores::Scores},
    error::{Error, Result, require},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures},
    progress::{Callback, Progress},
    report::FitReport,
    resampling::{
        folds::{Fold, Folds},
        held_out::{HeldOut, averaged, for_each_fold, watched_scores, watched_values},
    },
    shard::communicator::ALONE,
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

    /// Sets more metrics to take from the same fits, for [`Evaluation::extras`].
    #[must_use]
    pub fn with_extra_metrics(mut self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        self.runner.extra_metrics = metrics.into_iter().collect();
        self
    }

    /// Sets whether the metric is also taken on each fold's training rows, for [`Evaluation::training`].
    #[must_use]
    pub fn with_training_values(mut self, measures_training: bool) -> Self {
        self.runner.measures_training = measures_training;
        self
    }

    /// Sets a callback that hears of each finished fit, and cancels by returning `Break`, as
    /// [a search's](super::GridSearch::with_progress) does.
    #[must_use]
    pub fn with_progress(
        mut self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.runner.progress = Callback::new(callback);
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
        model: &impl Classifier<L>,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Samples<'a, L>> {
        let weights = self.weights.as_ref().map(AsVector::as_vector);
        let samples = Samples::checked(x.as_features(), y.as_vector(), weights, model.accepts_missing())?;
        Ok(self.folds().cases(&samples).into_owned())
    }

    /// Fits a copy of `model` for each fold, under the callback, and has `judge` look at it.
    fn run<L: Label, C: Classifier<L> + Clone, T: Send>(
        &self,
        model: &C,
        samples: &Samples<'_, L>,
        judge: impl Fn(C, HeldOut<'_>) -> Result<T> + Sync,
    ) -> Result<(Vec<Fold>, Vec<T>, Vec<FitReport>)> {
        let folds = self.folds().divide(samples)?;
        let monitor = self.runner.monitor(folds.len(), samples);
        let mut watched = samples.clone();
        watched.rows.cache.monitor = Some(monitor.clone());
        let fits = AtomicUsize::new(0);
        let (results, reports) = for_each_fold(model, &watched, &folds, |model, [held_out, _]| {
            let result = judge(model, held_out)?;
            monitor.watch(|watcher| watcher.tell(0.0, fits.fetch_add(1, Relaxed) + 1, None)).map(|()| result)
        })?;
        Ok((folds, results, reports))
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
        self.runner
            .evaluate(slice::from_ref(model), &self.samples(model, &x, y)?, &ALONE)?
            .0
            .remove(0)
            .into_result()
    }

    /// Each row's scores from the copy that did not see it, averaged over any repeats. A row of
    /// weight 0 is in no fold, and its scores are 0. Folds in time order never hold out the first rows, whose scores
    /// are NaN: leave those out, or give them a weight of 0 in a metric. If the copies have tuned different thresholds,
    /// each score is given less its copy's threshold.
    ///
    /// # Errors
    /// Bad input, folds that do not suit it, or an error in a fold, which is named.
    pub fn out_of_fold_scores<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Scores> {
        let samples = self.samples(model, &x, y)?;
        let classes = samples.classes().len();
        let (folds, scores, _) = self.run(model, &samples, |model, held_out| {
            watched_scores(&model, held_out.x, classes, held_out.monitor)
        })?;
        let first = scores[0].threshold();
        let thresholds_differ = scores.iter().any(|fold| fold.threshold() != first);
        let matrix = |fold: Scores| {
            let shift = fold.threshold().filter(|_| thresholds_differ);
            let mut matrix = fold.into_matrix();
            if let Some(shift) = shift {
                // A threshold that no score reaches is infinite.
                matrix.column_mut(1).mapv_inplace(|score| (score - shift).clamp(f64::MIN, f64::MAX));
            }
            matrix
        };
        let all = for_input_rows(&samples, &folds, scores.into_iter().map(matrix).collect())?;
        match if thresholds_differ { Some(0.0) } else { first } {
            Some(threshold) => Scores::binary(all.column(1).to_owned()).with_threshold(threshold),
            None => Ok(Scores::per_class(all)),
        }
    }

    /// The same for the probabilities, with a column for each class.
    ///
    /// # Errors
    /// As [`Self::out_of_fold_scores`], or a model without probabilities.
    pub fn out_of_fold_probabilities<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Array2<f64>> {
        if !model.supports_probabilities() {
            return Err(Error::NoProbabilities);
        }
        let samples = self.samples(model, &x, y)?;
        let (folds, probabilities, _) = self.run(model, &samples, |model, held_out| {
            watched_values(held_out.x, samples.classes().len(), held_out.monitor, |x| {
                model.probabilities_of_features(x)
            })
        })?;
        for_input_rows(&samples, &folds, probabilities)
    }

    /// The fitted model of each fold with its predictions, from which any number of metrics can be taken.
    ///
    /// ```
    /// use maxmargin::{datasets, model_selection::{CrossValidation, Metric}, prelude::*};
    ///
    /// let (x, y) = datasets::iris();
    /// let folds = CrossValidation::new().fit_folds(&LogisticRegression::new(), &x, &y)?;
    /// assert!(folds.evaluate(&Metric::roc_auc())?.mean() > folds.evaluate(&Metric::f1())?.mean());
    /// println!("{}", folds.models()[0].coefficients()?);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Self::out_of_fold_scores`].
    pub fn fit_folds<L: Label, C: Classifier<L> + Clone>(
        &self,
        model: &C,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<FittedFolds<C, L>> {
        let samples = self.samples(model, &x, y)?;
        let (folds, fitted, reports) = self.run(model, &samples, |model, held_out| {
            Ok((Predictions::new(&model, &samples.rows, held_out, true)?, model))
        })?;
        let (predictions, models) = fitted.into_iter().unzip();
        let in_input = |fold: &Fold| fold.held_out.iter().map(|&row| samples.row_indices()[row]).collect();
        let held_out_rows = folds.iter().map(in_input).collect();
        Ok(FittedFolds {
            models,
            reports,
            held_out_rows,
            predictions,
            classes: samples.classes().to_vec(),
            description: model.describe(),
        })
    }

    /// The metric for models that get only a share of each fold's training rows: a random one of each class.
    /// [`plot::learning_curve`](crate::plot::learning_curve) draws it. A point at which the model fails, as `Qda` does on too few rows, has
    /// the [error](Evaluation::error) and no value.
    ///
    /// # Errors
    /// As [`Self::evaluate`] if the model fails at every point, or a share that is not above 0 and at most 1.
    pub fn learning_curve<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        shares: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<LearningPoint>> {
        let shares: Vec<f64> = shares.into_iter().collect();
        for &share in &shares {
            require(share > 0.0 && share <= 1.0, "a share of the rows", share, "above 0 and at most 1")?;
        }
        let samples = self.samples(model, &x, y)?;
        let folds = self.folds().divide(&samples)?;
        let runner = Runner { measures_training: true, ..self.runner.clone() };
        let monitor = runner.monitor(shares.len() * folds.len(), &samples);
        let point = |share: f64| {
            let training =
                |fold: usize| subset(&samples.rows, &folds[fold].training(), share, self.folds().seed());
            let divisions = |fold: usize| [training(fold), folds[fold].held_out.clone()];
            let mut evaluations = runner.evaluate_on(
                slice::from_ref(model),
                &samples,
                (folds.len(), &divisions),
                &monitor,
                &ALONE,
            )?;
            let rows =
                (0..folds.len()).map(|fold| training(fold).len()).sum::<usize>() as f64 / folds.len() as f64;
            Ok(LearningPoint { rows, evaluation: evaluations.remove(0) })
        };
        let mut points: Vec<LearningPoint> = shares.iter().copied().map(point).collect::<Result<_>>()?;
        if points.iter().all(|point| point.evaluation.error().is_some())
            && let Some(largest) = (0..points.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]))
        {
            points.swap_remove(largest).evaluation.into_result()?;
        }
        Ok(points)
    }
}

/// The mean of each fold's `values` for every row of the input: 0 if it has no weight, and NaN if it is in no fold.
fn for_input_rows<L: Label>(
    samples: &Samples<'_, L>,
    folds: &[Fold],
    values: Vec<Array2<f64>>,
) -> Result<Array2<f64>> {
    let (rows, values) = averaged(folds, &values, samples.rows.len())?;
    let origins = samples.row_indices();
    let mut all = Array2::zeros((samples.rows.input_rows, values.ncols()));
    origins.iter().for_each(|&row| all.row_mut(row).fill(f64::NAN));
    rows.iter().zip(values.outer_iter()).for_each(|(&row, values)| all.row_mut(origins[row]).assign(&values));
    Ok(all)
}
