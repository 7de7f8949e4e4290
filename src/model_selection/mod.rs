//! Judging a model on rows that it was not fitted on, and choosing among models.

mod evaluation;
mod metric;
mod runner;
mod search;
mod split;
mod validation;

pub use self::{
    evaluation::Evaluation,
    metric::{Metric, Predictions},
    search::{GridSearch, rbf_grid},
    split::{Split, train_test_split},
    validation::CrossValidation,
};
pub use crate::classifier::folds::Folds;
