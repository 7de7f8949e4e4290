//! Decision thresholds other than 0, either fixed or tuned on held-out rows.

mod criterion;
mod fixed;
mod tuned;

pub use self::{criterion::Criterion, fixed::Thresholded, tuned::TunedThreshold};
