//! Labels, the sorted list of classes, and sample weights.

pub(crate) mod any_label;
pub(crate) mod classes;
pub(crate) mod positive;
pub(crate) mod weights;
