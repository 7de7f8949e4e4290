//! Labels, their sorted classes, and the weights of rows.

pub(crate) mod any_label;
pub(crate) mod classes;
pub(crate) mod positive;
pub(crate) mod weights;
