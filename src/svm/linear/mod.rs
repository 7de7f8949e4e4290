//! The linear SVM.

mod ascent;
mod batches;
mod budget;
mod choice;
mod hard_margin;
pub(super) mod lagrangian;
mod large_scale;
mod momentum;
mod polish;
pub(super) mod problem;
mod smoothed;
pub(crate) mod svc;
mod tall;
pub(crate) mod training;
