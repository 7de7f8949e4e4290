//! Folds, and fitting a model on each. Cross-validation, calibration and tuned thresholds use it.

pub(crate) mod concurrent;
mod counts;
pub(crate) mod cross_fit;
pub(crate) mod folds;
mod groups;
pub(crate) mod held_out;
