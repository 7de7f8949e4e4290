//! How one model did in cross-validation.

use std::{fmt, sync::Arc};

use crate::{
    classifier::description::Description,
    error::{Error, Result},
    resampling::held_out::in_fold,
};

/// A model's value of a metric on each fold, or the error that it met.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(super) description: Description,
    metric_name: String,
    values: Vec<f64>,
    /// The value on each fold, or NaN, if the metric was undefined on some and nothing else failed.
    pub(super) partial_values: Vec<f64>,
    converged: bool,
    error: Option<Arc<Error>>,
    pub(super) extras: Vec<Self>,
    pub(super) training: Option<Box<Self>>,
}

/// The value of a metric on one fold. One error of a fit stands for all metrics.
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
            error,
            extras: Vec::new(),
            training: None,
        }
    }

    /// Which model this is about.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The name of the metric, with the positive class if the metric is about one.
    pub fn metric_name(&self) -> &str {
        &self.metric_name
    }

    /// The value on each fold. It is empty if the model failed.
    pub fn fold_values(&self) -> &[f64] {
        &self.values
    }

    /// The plain mean over the folds, or `None` if the model failed.
    pub fn mean(&self) -> Option<f64> {
        self.error.is_none().then(|| self.values.iter().sum::<f64>() / self.values.len() as f64)
    }

    /// The standard deviation over the folds (over n − 1), or `None` if the model failed.
    pub fn standard_deviation(&self) -> Option<f64> {
        let mean = self.mean()?;
        let squares: f64 = self.values.iter().map(|value| (value - mean).powi(2)).sum();
        Some((squares / (self.values.len() - 1) as f64).sqrt())
    }

    /// Whether the fit of every fold converged.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The error of the first fold that failed.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_deref()
    }

    /// How the same fits did by each of the extra metrics, in their order. One that fails there fails alone.
    pub fn extras(&self) -> &[Self] {
        &self.extras
    }

    /// How they did on their own training rows, if that was asked for.
    pub fn training(&self) -> Option<&Self> {
        self.training.as_deref()
    }

    pub(super) fn into_result(mut self) -> Result<Self> {
        let Some(error) = self.error.take() else { return Ok(self) };
        // The extra metrics may hold the same error.
        drop(self);
        Err(Arc::try_unwrap(error).unwrap_or_else(Error::other))
    }

    /// The mean and the standard deviation.
    pub(super) fn summary(&self) -> String {
        let both = self.mean().zip(self.standard_deviation());
        both.map(|(mean, deviation)| format!("{mean:.4} ± {deviation:.4}")).unwrap_or_default()
    }

    pub(super) fn warning(&self) -> String {
        match &self.error {
            Some(error) => format!("failed: {error}"),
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
        self.training.iter().try_for_each(|training| write!(f, "; in training {}", training.outcome()))
    }
}

/// One candidate on one fold.
pub(super) struct Outcome {
    pub candidate: usize,
    pub fold: usize,
    /// By the main metric, then by the extra ones, and then by the main one on the training rows.
    pub values: Vec<Measured>,
    pub converged: bool,
}
