//! The linear SVM.

mod budget;
mod lagrangian;
pub(crate) mod svc;
mod training;
