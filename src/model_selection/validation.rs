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
    classifier::{Classifier, samples::Samples, samples_for, scores::Scores},
    error::{Error, Result, require},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures},
    progress::{Callback, Progress},
    report::FitReport,
    resampling::{
        folds::{Fold, Folds},
        held_out::{HeldOut, averaged, cancellable_scores, cancellable_values, for_each_fold},
    },
    shard::communicator::ALONE,
};

/// Cross-validation: for each fold, fits a copy of a model on the training rows and evaluates it on the held-out rows.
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
#[doc(alias = "cross_validate")]
#[derive(Clone, Debug, Default)]
pub struct CrossValidation {
    runner: Runner,
    weights: Option<Vec<f64>>,
}

impl CrossValidation {
    /// Cross-validation with the defaults: accuracy, on five stratified folds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the rows are divided into folds. The default is five stratified folds.
    #[doc(alias = "cv")]
    #[must_use]
    pub fn with_folds(mut self, folds: Folds) -> Self {
        self.runner.folds = folds;
        self
    }

    /// Sets the metric that is computed on each fold. The default is accuracy.
    #[doc(alias = "scoring")]
    #[must_use]
    pub fn with_metric(mut self, metric: Metric) -> Self {
        self.runner.metric = metric;
        self
    }

    /// Sets further metrics to compute from the same fits, for [`Evaluation::extras`].
    #[must_use]
    pub fn with_extra_metrics(mut self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        self.runner.extra_metrics = metrics.into_iter().collect();
        self
    }

    /// Sets whether the metric is also computed on each fold's training rows, for [`Evaluation::training`].
    #[doc(alias = "return_train_score")]
    #[must_use]
    pub fn with_training_values(mut self, measures_training: bool) -> Self {
        self.runner.measures_training = measures_training;
        self
    }

    /// Sets a callback that is called after each fit, and that cancels the remaining work by returning `Break`. During
    /// a long fit it is also called a few times a second with unchanged values, so that it can cancel that fit too.
    #[doc(alias = "verbose")]
    #[must_use]
    pub fn with_progress(
        mut self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.runner.progress = Callback::new(callback);
        self
    }

    /// Sets a weight for each row, for the fits and for the metric.
    #[doc(alias = "sample_weight")]
    #[must_use]
    pub fn with_weights(self, weights: impl AsVector<Elem = f64>) -> Self {
        Self { weights: Some(weights.as_vector().to_vec()), ..self }
    }

    /// How the rows are divided into folds.
    pub fn folds(&self) -> &Folds {
        &self.runner.folds
    }

    /// The metric that is computed on each fold.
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
        let samples = samples_for(model, x.as_features(), y.as_vector(), weights)?;
        Ok(self.folds().cases(&samples).into_owned())
    }

    /// Fits a copy of `model` for each fold, reporting progress, and calls `evaluate_fold` with the fitted copy and its
    /// held-out rows.
    fn run<L: Label, C: Classifier<L> + Clone, T: Send>(
        &self,
        model: &C,
        samples: &Samples<'_, L>,
        evaluate_fold: impl Fn(C, HeldOut<'_>) -> Result<T> + Sync,
    ) -> Result<(Vec<Fold>, Vec<T>, Vec<FitReport>)> {
        let folds = self.folds().divide(samples)?;
        let monitor = self.runner.monitor(folds.len(), samples);
        let mut watched = samples.clone();
        watched.rows.cache.monitor = Some(monitor.clone());
        let fits = AtomicUsize::new(0);
        let (results, reports) = for_each_fold(model, &watched, &folds, |model, [held_out, _]| {
            let result = evaluate_fold(model, held_out)?;
            monitor
                .watch(|watcher| watcher.report(0.0, fits.fetch_add(1, Relaxed) + 1, None))
                .map(|()| result)
        })?;
        Ok((folds, results, reports))
    }

    /// Cross-validates `model`, and returns the metric's value on each fold.
    ///
    /// # Errors
    /// - The input errors of [`fit`](Classifier::fit), such as [`Error::LengthMismatch`] and
    ///   [`Error::NonFiniteFeature`].
    /// - [`Error::InvalidParameter`], [`Error::LengthMismatch`] or [`Error::Unsupported`] if the folds do not suit the
    ///   data (see [`Folds::held_out_rows`]).
    /// - [`Error::Fold`] if a fold fails, with its index and the cause. [`Error::NotConverged`] is not wrapped, and
    ///   names the fold in its message.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    /// - [`Error::NoProbabilities`] if a metric needs probabilities and `model` has none.
    /// - [`Error::UnknownClass`] if a metric's positive class is not among the classes.
    #[doc(alias = "cross_val_score")]
    pub fn evaluate<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Evaluation> {
        let samples = self.samples(model, &x, y)?;
        let samples = &*self.folds().cases(&samples);
        let folds = self.runner.prepare(slice::from_ref(model), samples, None, &ALONE)?;
        let fold_rows = |fold: usize| [folds[fold].training(), folds[fold].held_out.clone()];
        let monitor = self.runner.monitor(folds.len(), samples);
        self.runner.evaluate(model, samples, (folds.len(), &fold_rows), &monitor)?.into_result()
    }

    /// The scores of each row from the copy of `model` that was not trained on it, averaged over any repeats.
    ///
    /// - A row of weight 0 is in no fold, and its scores are 0.
    /// - Folds in time order never hold out the first rows, whose scores are NaN. Leave those rows out of a metric, or
    ///   give them a weight of 0 in it.
    /// - If the copies have tuned different thresholds, each copy's threshold is subtracted from its scores.
    ///
    /// # Errors
    /// - The input errors of [`fit`](Classifier::fit), such as [`Error::LengthMismatch`] and
    ///   [`Error::NonFiniteFeature`].
    /// - [`Error::InvalidParameter`], [`Error::LengthMismatch`] or [`Error::Unsupported`] if the folds do not suit the
    ///   data (see [`Folds::held_out_rows`]).
    /// - [`Error::Fold`] if a fold fails, with its index and the cause. [`Error::NotConverged`] is not wrapped, and
    ///   names the fold in its message.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    #[doc(alias = "cross_val_predict")]
    pub fn out_of_fold_scores<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Scores> {
        let samples = self.samples(model, &x, y)?;
        let classes = samples.classes().len();
        let (folds, scores, _) = self.run(model, &samples, |model, held_out| {
            cancellable_scores(&model, held_out.x, classes, held_out.monitor)
        })?;
        let first = scores[0].threshold();
        let thresholds_differ = scores.iter().any(|fold| fold.threshold() != first);
        let matrix = |fold: Scores| {
            let shift = if thresholds_differ { fold.threshold() } else { None };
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

    /// The probabilities of each row from the copy of `model` that was not trained on it, averaged over any repeats,
    /// with a column for each class. Rows of weight 0 get zeros. The first rows of folds in time order are never held
    /// out, and get NaN.
    ///
    /// # Errors
    /// - The input errors of [`fit`](Classifier::fit), such as [`Error::LengthMismatch`] and
    ///   [`Error::NonFiniteFeature`].
    /// - [`Error::InvalidParameter`], [`Error::LengthMismatch`] or [`Error::Unsupported`] if the folds do not suit the
    ///   data (see [`Folds::held_out_rows`]).
    /// - [`Error::Fold`] if a fold fails, with its index and the cause. [`Error::NotConverged`] is not wrapped, and
    ///   names the fold in its message.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    /// - [`Error::NoProbabilities`] if `model` has no probabilities.
    #[doc(alias = "cross_val_predict")]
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
            cancellable_values(held_out.x, samples.classes().len(), held_out.monitor, |x| {
                model.probabilities_of_features(x)
            })
        })?;
        for_input_rows(&samples, &folds, probabilities)
    }

    /// Fits a copy of `model` for each fold, and returns the copies with their held-out predictions. Any number of
    /// metrics can then be computed without refitting.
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
    /// - The input errors of [`fit`](Classifier::fit), such as [`Error::LengthMismatch`] and
    ///   [`Error::NonFiniteFeature`].
    /// - [`Error::InvalidParameter`], [`Error::LengthMismatch`] or [`Error::Unsupported`] if the folds do not suit the
    ///   data (see [`Folds::held_out_rows`]).
    /// - [`Error::Fold`] if a fold fails, with its index and the cause. [`Error::NotConverged`] is not wrapped, and
    ///   names the fold in its message.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    #[doc(alias = "return_estimator")]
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

    /// The learning curve of `model`: for each of `fractions`, the metric when the model is fitted on that fraction of
    /// each fold's training rows, sampled at random within each class.
    /// [`plot::learning_curve`](crate::plot::learning_curve) draws it.
    ///
    /// A point at which the model fails, as `Qda` does on too few rows, has an [error](Evaluation::error) and no value.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] unless every fraction is above 0 and at most 1.
    /// - The errors of [`Self::evaluate`]. An [`Error::Fold`] or [`Error::NotConverged`] is returned only if the model
    ///   fails at every point, and is then the error at the largest fraction.
    #[doc(alias = "train_sizes")]
    pub fn learning_curve<L: Label>(
        &self,
        model: &(impl Classifier<L> + Clone),
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        fractions: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<LearningPoint>> {
        let fractions: Vec<f64> = fractions.into_iter().collect();
        for &fraction in &fractions {
            require(
                fraction > 0.0 && fraction <= 1.0,
                "a fraction of the rows",
                fraction,
                "above 0 and at most 1",
            )?;
        }
        let samples = self.samples(model, &x, y)?;
        let folds = self.folds().divide(&samples)?;
        let runner = Runner { measures_training: true, ..self.runner.clone() };
        let monitor = runner.monitor(fractions.len() * folds.len(), &samples);
        let point = |fraction: f64| {
            let training =
                |fold: usize| subset(&samples.rows, &folds[fold].training(), fraction, self.folds().seed());
            let fold_rows = |fold: usize| [training(fold), folds[fold].held_out.clone()];
            let evaluation = runner.evaluate(model, &samples, (folds.len(), &fold_rows), &monitor)?;
            let rows =
                (0..folds.len()).map(|fold| training(fold).len()).sum::<usize>() as f64 / folds.len() as f64;
            Ok(LearningPoint { rows, evaluation })
        };
        let mut points: Vec<LearningPoint> = fractions.iter().copied().map(point).collect::<Result<_>>()?;
        if points.iter().all(|point| point.evaluation.error().is_some())
            && let Some(largest) = (0..points.len()).max_by(|&a, &b| fractions[a].total_cmp(&fractions[b]))
        {
            points.swap_remove(largest).evaluation.into_result()?;
        }
        Ok(points)
    }
}

/// For each input row, the mean of its `values` over the folds that hold it out. It is 0 for a row of weight 0, and NaN
/// for any other row that is never held out.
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
