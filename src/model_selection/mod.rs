//! Cross-validation, train/test splits and hyperparameter search.

mod evaluation;
mod fitted_folds;
mod halving;
mod learning_curve;
mod metric;
mod predictions;
mod ranks;
mod results;
mod runner;
mod search;
mod split;
mod validation;

pub use self::{
    evaluation::Evaluation,
    fitted_folds::FittedFolds,
    learning_curve::LearningPoint,
    metric::Metric,
    predictions::Predictions,
    search::{GridSearch, rbf_grid},
    split::{Split, split_rows, train_test_split},
    validation::CrossValidation,
};
pub use crate::resampling::folds::Folds;
