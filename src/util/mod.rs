//! Utilities that do not depend on models or matrices.

#[macro_use]
pub(crate) mod saved;

#[cfg(any(feature = "model-files", feature = "plot"))]
pub(crate) mod atomic_file;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod parallel;
pub(crate) mod print;
pub(crate) mod random;
pub(crate) mod sorting;
pub(crate) mod sync;
