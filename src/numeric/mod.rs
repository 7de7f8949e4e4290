//! Numerical routines on slices and plain arrays: SIMD, sums, products, factorisations and distributions.

pub(crate) mod active_set;
pub(crate) mod aligned;
pub(crate) mod cholesky;
pub(crate) mod conjugate_gradients;
pub(crate) mod cycles;
pub(crate) mod distributions;
pub(crate) mod double_double;
pub(crate) mod eigen;
pub(crate) mod gemm;
pub(crate) mod math;
pub(crate) mod nnls;
pub(crate) mod parallel_vector;
pub(crate) mod partial_sums;
pub(crate) mod quantile;
pub(crate) mod simd;
pub(crate) mod sparse_cholesky;
pub(crate) mod vector;
pub(crate) mod whitening;
