//! A fitted sum of kernel values for each pair of classes, whether an SVM or a perceptron has learnt it.

pub(crate) mod gather;
pub(crate) mod machine;
pub(crate) mod model;
pub(crate) mod scorer;
mod screen;
