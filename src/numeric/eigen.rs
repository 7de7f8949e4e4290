//! Eigenvalues and eigenvectors of a symmetric matrix.

use crate::error::{Error, Result};
use faer::{MatRef, Side};
use ndarray::Array2;

/// The eigenvalues of a symmetric matrix, the largest first, and their eigenvectors as rows.
pub(crate) fn eigenvectors(matrix: Array2<f64>) -> Result<(Vec<f64>, Array2<f64>)> {
    let size = matrix.nrows();
    let values = matrix.as_slice_memory_order().expect("the matrix is contiguous");
    let eigen = MatRef::from_row_major_slice(values, size, size)
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::Overflow { what: "an eigenvalue" })?;
    let vectors = Array2::from_shape_fn((size, size), |(row, column)| eigen.U()[(column, size - 1 - row)]);
    Ok(((0..size).rev().map(|at| eigen.S()[at]).collect(), vectors))
}
