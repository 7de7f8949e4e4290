//! Dense and sparse matrices, and access to their rows.
//!
//! Dense features are ndarray's arrays. Sparse features are a [`CsrMatrix`].

pub(crate) mod as_features;
pub(crate) mod as_vector;
pub(crate) mod columns;
pub(crate) mod constant;
pub(crate) mod copies;
pub(crate) mod csr;
pub(crate) mod csr_builder;
pub(crate) mod disk;
pub(crate) mod features;
pub(crate) mod hash;
mod layout;
pub(crate) mod matrix;
pub(crate) mod moments;
pub(crate) mod need;
mod raw;
pub(crate) mod row;
pub(crate) mod storage;
pub(crate) mod used_columns;

pub use csr::CsrMatrix;
#[cfg(feature = "io")]
pub(crate) use csr::MAX_COLUMNS;
pub use csr_builder::CsrBuilder;
pub use features::RowReader;
pub use matrix::Matrix;
pub use row::Row;
