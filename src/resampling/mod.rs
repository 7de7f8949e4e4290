//! Folds, and fitting a model on each of them, for cross-validation, calibration and threshold tuning.

pub(crate) mod concurrent;
mod counts;
pub(crate) mod cross_fit;
pub(crate) mod folds;
mod groups;
pub(crate) mod held_out;
