//! Predicting with another threshold than 0: one that you give, or one that is tuned on held-out rows.

mod criterion;
mod fixed;
mod tuned;

pub use self::{criterion::Criterion, fixed::Thresholded, tuned::TunedThreshold};
