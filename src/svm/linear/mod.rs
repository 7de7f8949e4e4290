//! The linear SVM.

mod ascent;
mod batches;
mod budget;
mod hard_margin;
pub(super) mod lagrangian;
mod large_scale;
mod polish;
pub(super) mod problem;
mod smoothed;
pub(crate) mod svc;
pub(crate) mod training;
