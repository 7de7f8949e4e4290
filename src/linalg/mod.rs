//! Matrices, and the numerical core under every solver.
//!
//! Dense features are ndarray's arrays. Sparse features are a [`CsrMatrix`].

pub(crate) mod active_set;
pub(crate) mod aligned;
pub(crate) mod boxes;
mod builder;
pub(crate) mod cholesky;
pub(crate) mod columns;
pub(crate) mod conjugate;
pub(crate) mod constant;
pub(crate) mod csr;
pub(crate) mod cycles;
pub(crate) mod dense;
pub(crate) mod features;
pub(crate) mod hash;
pub(crate) mod kd;
pub(crate) mod long;
pub(crate) mod math;
mod matrix;
pub(crate) mod memory;
pub(crate) mod moments;
pub(crate) mod normal;
pub(crate) mod packed;
pub(crate) mod pages;
pub(crate) mod parts;
pub(crate) mod quantile;
pub(crate) mod row;
pub(crate) mod simd;
mod spool;
mod storage;
pub(crate) mod store;
pub(crate) mod strip;
pub(crate) mod twofold;
pub(crate) mod used;
pub(crate) mod vector;
pub(crate) mod whitening;

pub use builder::CsrBuilder;
pub use csr::CsrMatrix;
#[cfg(feature = "io")]
pub(crate) use csr::MAX_COLUMNS;
pub use matrix::Matrix;
pub use row::{Row, RowReader};
