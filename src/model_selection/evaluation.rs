//! The cross-validation result of one model.

use std::{fmt, sync::Arc};

use crate::{
    classifier::description::Description,
    error::{Error, Result},
    resampling::held_out::in_fold,
};

/// The cross-validation result of one model: the metric's value on each fold, or the error that occurred.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(super) description: Description,
    metric_name: String,
    values: Vec<f64>,
    /// If the only errors were undefined metrics, the value on each fold, with NaN where it was undefined. Otherwise
    /// empty.
    pub(super) partial_values: Vec<f64>,
    converged: bool,
    pub(super) training_fraction: f64,
    error: Option<Arc<Error>>,
    pub(super) extras: Vec<Self>,
    pub(super) training: Option<Box<Self>>,
}

/// The value of a metric on one fold. The error is in an `Arc` because a failed fit is the error of every metric.
pub(super) type Measured = Result<f64, Arc<Error>>;

pub(super) fn measured(fold: usize, value: Result<f64>) -> Measured {
    value.map_err(|error| Arc::new(in_fold(fold, error)))
}

fn is_undefined(error: &Error) -> bool {
    matches!(error, Error::Fold { cause, .. } if matches!(**cause, Error::Undefined { .. }))
}

impl Evaluation {
    pub(super) fn new(
        description: Description,
        metric_name: String,
        folds: Vec<Measured>,
        converged: bool,
    ) -> Self {
        let mut values: Vec<f64> = folds.iter().map(|value| *value.as_ref().unwrap_or(&f64::NAN)).collect();
        let errors: Vec<Arc<Error>> = folds.into_iter().filter_map(Result::err).collect();
        let is_partial = !errors.is_empty() && errors.iter().all(|error| is_undefined(error));
        let partial_values = if is_partial { values.clone() } else { Vec::new() };
        let no_mean =
            || Error::undefined("the mean over the folds", "the metric is +∞ on some and −∞ on others");
        let error = errors
            .into_iter()
            .next()
            .or_else(|| values.iter().sum::<f64>().is_nan().then(|| no_mean().into()));
        if error.is_some() {
            values.clear();
        }
        let converged = converged && error.is_none();
        Self {
            description,
            metric_name,
            values,
            partial_values,
            converged,
            training_fraction: 1.0,
            error,
            extras: Vec::new(),
            training: None,
        }
    }

    /// The name and the parameters of the model that was evaluated.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The name of the metric, including the positive class if the metric depends on it.
    pub fn metric_name(&self) -> &str {
        &self.metric_name
    }

    /// The metric's value on each fold. It is empty if any fold failed.
    #[doc(alias = "test_score")]
    pub fn fold_values(&self) -> &[f64] {
        &self.values
    }

    /// The unweighted mean of the metric over the folds, or `None` if any fold failed.
    #[doc(alias = "mean_test_score")]
    pub fn mean(&self) -> Option<f64> {
        self.error.is_none().then(|| self.values.iter().sum::<f64>() / self.values.len() as f64)
    }

    /// The sample standard deviation of the metric over the folds (with n − 1 in the denominator), or `None` if any
    /// fold failed.
    #[doc(alias = "std_test_score")]
    pub fn standard_deviation(&self) -> Option<f64> {
        let mean = self.mean()?;
        let squares: f64 = self.values.iter().map(|value| (value - mean).powi(2)).sum();
        Some((squares / (self.values.len() - 1) as f64).sqrt())
    }

    /// Whether the fit of every fold converged.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The fraction of each fold's training rows that was used. It is below 1 for a candidate that
    /// [halving](super::GridSearch::with_halving) dropped early.
    #[doc(alias = "n_resources")]
    pub fn training_fraction(&self) -> f64 {
        self.training_fraction
    }

    /// The error of the first fold that failed.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_deref()
    }

    /// The results of the same fits for each extra metric, in the order given. An extra metric that fails does not
    /// affect the other metrics.
    pub fn extras(&self) -> &[Self] {
        &self.extras
    }

    /// The result for the main metric on each fold's training rows, if requested by `with_training_values`.
    #[doc(alias = "train_score")]
    pub fn training(&self) -> Option<&Self> {
        self.training.as_deref()
    }

    /// The mean as a number that is lower for a better result, or NaN after an error. It is an `f32`, so that means that differ
    /// only by rounding are equal.
    pub(super) fn cost(&self, higher_is_better: bool) -> f32 {
        self.mean().map_or(f32::NAN, |mean| (if higher_is_better { -mean } else { mean } + 0.0) as f32)
    }

    pub(super) fn into_result(mut self) -> Result<Self> {
        let Some(error) = self.error.take() else { return Ok(self) };
        // The extra metrics may hold the same error.
        drop(self);
        Err(Arc::try_unwrap(error).unwrap_or_else(Error::other))
    }

    /// The mean and the standard deviation as text, or an empty string after an error.
    pub(super) fn summary(&self) -> String {
        let both = self.mean().zip(self.standard_deviation());
        both.map(|(mean, deviation)| format!("{mean:.4} ± {deviation:.4}")).unwrap_or_default()
    }

    pub(super) fn warning(&self) -> String {
        match &self.error {
            Some(error) => format!("failed: {error}"),
            None if self.training_fraction < 1.0 => {
                format!("dropped on {:.1}% of the rows", 100.0 * self.training_fraction)
            }
            None if self.converged => String::new(),
            None => "did not converge".into(),
        }
    }

    fn outcome(&self) -> String {
        format!("{} {}", self.summary(), self.warning()).trim().into()
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.description, self.metric_name, self.outcome())?;
        self.extras.iter().try_for_each(|extra| write!(f, "; {} {}", extra.metric_name, extra.outcome()))?;
        if let Some(training) = &self.training {
            write!(f, "; in training {}", training.outcome())?;
        }
        Ok(())
    }
}

/// The result of one candidate on one fold.
#[derive(Clone, Debug)]
pub(super) struct Outcome {
    pub candidate: usize,
    pub fold: usize,
    /// The main metric, then the extra metrics, then the main metric on the training rows if requested.
    pub values: Vec<Measured>,
    pub converged: bool,
}
