//! Products and distances between many rows at once, which kernels and nearest neighbours share.

pub(crate) mod boxes;
pub(crate) mod kd_tree;
pub(crate) mod packed;
pub(crate) mod strip;
