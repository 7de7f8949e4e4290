//! Plain matrix products on row-major slices, by faer and on the calling thread.

use faer::{
    Accum, MatMut, MatRef, Par,
    linalg::matmul::{self, triangular::BlockStructure},
    traits::RealField,
};

/// A row-major matrix with `width` columns.
fn view<T>(values: &[T], width: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(values, values.len() / width, width)
}

/// out += A·B, or Aᵀ·B if `transposed`. `a` has `a_width` columns, and `b` and `out` have `width`.
pub(crate) fn add_product(
    out: &mut [f64],
    a: &[f64],
    a_width: usize,
    transposed: bool,
    b: &[f64],
    width: usize,
) {
    let a = if transposed { view(a, a_width).transpose() } else { view(a, a_width) };
    let out = MatMut::from_row_major_slice_mut(out, a.nrows(), width);
    matmul::matmul(out, Accum::Add, a, view(b, width), 1.0, Par::Seq);
}

/// Sets the upper triangle of `out` to that of AᵀA.
pub(crate) fn upper_gram<T: RealField>(out: &mut [T], a: &[T], width: usize, one: T) {
    let (a, whole) = (view(a, width), BlockStructure::Rectangular);
    let out = MatMut::from_column_major_slice_mut(out, width, width);
    let lower = BlockStructure::TriangularLower;
    matmul::triangular::matmul(out, lower, Accum::Replace, a.transpose(), whole, a, whole, one, Par::Seq);
}

/// Sets `out` to some rows of AᵀA, from the diagonal on: those from `first`, as many as fit.
pub(crate) fn gram_band<T: RealField>(out: &mut [T], a: &[T], width: usize, first: usize, one: T) {
    let (a, count) = (view(a, width), out.len() / (width - first));
    let out = MatMut::from_column_major_slice_mut(out, width - first, count);
    matmul::matmul(
        out,
        Accum::Replace,
        a.subcols(first, width - first).transpose(),
        a.subcols(first, count),
        one,
        Par::Seq,
    );
}
