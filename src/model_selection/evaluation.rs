//! How one model did in cross-validation.

use std::{fmt, sync::Arc};

use crate::{classifier::description::Description, error::Error};

/// A model's value of the metric on each fold, or the error that it met.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub(super) description: Description,
    pub(super) values: Vec<f64>,
    pub(super) converged: bool,
    pub(super) error: Option<Arc<Error>>,
}

impl Evaluation {
    /// Which model this is about.
    pub fn description(&self) -> &Description {
        &self.description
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
        Some(
            (self.values.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
                / (self.values.len() - 1) as f64)
                .sqrt(),
        )
    }

    /// Whether the fit of every fold converged.
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The error of the first fold that failed.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_deref()
    }

    pub(super) fn into_result(self) -> Result<Self, Error> {
        match self.error {
            Some(error) => Err(Arc::try_unwrap(error).unwrap_or_else(Error::other)),
            None => Ok(self),
        }
    }

    /// The mean and the standard deviation, and a warning.
    pub(super) fn cells(&self) -> [String; 2] {
        match (self.mean().zip(self.standard_deviation()), &self.error) {
            (Some((mean, deviation)), _) => [
                format!("{mean:.4} ± {deviation:.4}"),
                if self.converged { "" } else { "did not converge" }.into(),
            ],
            (None, error) => {
                [String::new(), error.as_ref().map(|error| format!("failed: {error}")).unwrap_or_default()]
            }
        }
    }
}

impl fmt::Display for Evaluation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.description, self.cells().join(" ").trim())
    }
}
