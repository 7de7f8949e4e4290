//! Judging a model on rows that it was not fitted on.

mod split;

pub use split::{Split, train_test_split};
