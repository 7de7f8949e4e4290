//! Products and factorisations of dense matrices. faer does the arithmetic, always on the calling thread. Any
//! parallelism comes from splitting the work into fixed blocks here.

use faer::{
    Accum, MatMut, MatRef, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch},
        matmul::{self, triangular::BlockStructure},
        triangular_solve::solve_lower_triangular_in_place,
    },
    reborrow::{Reborrow, ReborrowMut},
    traits::RealField,
};
use ndarray::{Array2, ArrayView2, CowArray, Ix2};

use crate::{error::Result, util::parallel::InParallel};

/// The number of columns that a blocked factorisation takes at a time, and of rows in a band of a parallel product.
/// With fewer, the products run below full speed.
pub(crate) const PANEL: usize = 128;

/// Views `values` as a row-major matrix with `width` columns.
fn view<T>(values: &[T], width: usize) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(values, values.len() / width, width)
}

/// out += A·B, or Aᵀ·B if `transposed`. All are row-major, and `a` has `a_width` columns.
pub(crate) fn add_product(out: &mut [f64], a: &[f64], a_width: usize, transposed: bool, b: &[f64]) {
    add_product_with(out, if transposed { view(a, a_width).transpose() } else { view(a, a_width) }, b);
}

/// out += A·B, where `b` and `out` are row-major.
pub(crate) fn add_product_with(out: &mut [f64], a: MatRef<'_, f64>, b: &[f64]) {
    let width = b.len() / a.ncols();
    matmul::matmul(
        MatMut::from_row_major_slice_mut(out, a.nrows(), width),
        Accum::Add,
        a,
        view(b, width),
        1.0,
        Par::Seq,
    );
}

/// `matrix` if it is row-major or column-major, and otherwise a row-major copy.
fn contiguous(matrix: ArrayView2<'_, f64>) -> CowArray<'_, f64, Ix2> {
    let is_contiguous = matrix.is_standard_layout() || matrix.t().is_standard_layout();
    if is_contiguous { matrix.into() } else { matrix.as_standard_layout().into_owned().into() }
}

/// Views a `matrix` that is row-major or column-major.
fn as_faer<'a>(matrix: &'a CowArray<'_, f64, Ix2>) -> MatRef<'a, f64> {
    let values = matrix.as_slice_memory_order().expect("the matrix is contiguous");
    if matrix.is_standard_layout() {
        view(values, matrix.ncols())
    } else {
        view(values, matrix.nrows()).transpose()
    }
}

/// The matrix product A·B, computed in parallel over fixed bands of rows.
pub(crate) fn product(a: ArrayView2<'_, f64>, b: ArrayView2<'_, f64>) -> Array2<f64> {
    cancellable_product(a, b, &|| Ok(())).expect("nothing cancels it")
}

/// The matrix product A·B, computed in parallel over fixed bands of rows. `poll` is called before each band, and
/// cancels the product by returning an error.
pub(crate) fn cancellable_product(
    a: ArrayView2<'_, f64>,
    b: ArrayView2<'_, f64>,
    poll: &(dyn Fn() -> Result<()> + Sync),
) -> Result<Array2<f64>> {
    let mut out = Array2::zeros((a.nrows(), b.ncols()));
    if a.is_empty() || b.is_empty() {
        return Ok(out);
    }
    let width = b.ncols();
    let (a, b) = (contiguous(a), contiguous(b));
    let (a, b) = (as_faer(&a), as_faer(&b));
    let bands = out.as_slice_mut().expect("a new array is contiguous").chunks_mut(PANEL * width);
    bands.enumerate().in_parallel().try_for_each(|(band, out)| {
        let rows = out.len() / width;
        let out = MatMut::from_row_major_slice_mut(out, rows, width);
        poll().map(|()| matmul::matmul(out, Accum::Add, a.subrows(band * PANEL, rows), b, 1.0, Par::Seq))
    })?;
    Ok(out)
}

/// Sets the upper triangle of `out` to that of AᵀA.
pub(crate) fn upper_gram<T: RealField>(out: &mut [T], a: &[T], width: usize, one: T) {
    let a = view(a, width);
    let whole = BlockStructure::Rectangular;
    let out = MatMut::from_column_major_slice_mut(out, width, width);
    let lower = BlockStructure::TriangularLower;
    matmul::triangular::matmul(out, lower, Accum::Replace, a.transpose(), whole, a, whole, one, Par::Seq);
}

/// Sets the upper triangle of `out` to that of AAᵀ. `a` has `width` columns.
pub(crate) fn upper_row_products<T: RealField>(out: &mut [T], a: &[T], width: usize, one: T) {
    let a = view(a, width);
    let whole = BlockStructure::Rectangular;
    let out = MatMut::from_column_major_slice_mut(out, a.nrows(), a.nrows());
    let lower = BlockStructure::TriangularLower;
    matmul::triangular::matmul(out, lower, Accum::Replace, a, whole, a.transpose(), whole, one, Par::Seq);
}

/// The symmetric matrix with `size` rows whose upper triangle is that of the row-major `values`.
pub(crate) fn mirrored(mut values: Vec<f64>, size: usize) -> Array2<f64> {
    for i in 1..size {
        (0..i).for_each(|j| values[i * size + j] = values[j * size + i]);
    }
    Array2::from_shape_vec((size, size), values).expect("the matrix is square")
}

/// Sets `out` to a band of rows of AᵀA, restricted to the columns from `first` on. The band starts at row `first`, and
/// has as many rows as fit in `out`. `a` has `width` columns.
pub(crate) fn gram_band<T: RealField>(out: &mut [T], a: &[T], width: usize, first: usize, one: T) {
    let a = view(a, width);
    let count = out.len() / (width - first);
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

/// Overwrites the lower triangle of a column-major matrix with its Cholesky factor, and returns whether every pivot was
/// positive. The panels are fixed, so the result is bit-identical for any number of threads. `poll` is called before
/// each panel.
pub(crate) fn factor_in_place(
    values: &mut [f64],
    size: usize,
    poll: &dyn Fn() -> Result<()>,
) -> Result<bool> {
    let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(PANEL, Par::Seq, Default::default()));
    for first in (0..size).step_by(PANEL) {
        poll()?;
        let width = PANEL.min(size - first);
        let (panel, later) = values[first * size..].split_at_mut(width * size);
        let panel = MatMut::from_column_major_slice_mut(panel, size, width).subrows_mut(first, size - first);
        let (mut corner, mut below) = panel.split_at_row_mut(width);
        let stack = MemStack::new(&mut scratch);
        if cholesky_in_place(corner.rb_mut(), Default::default(), Par::Seq, stack, Default::default())
            .is_err()
        {
            return Ok(false);
        }
        let mut blocks = Vec::new();
        let mut rest = below.rb_mut();
        while rest.nrows() > 0 {
            let rows = PANEL.min(rest.nrows());
            let (block, later) = rest.split_at_row_mut(rows);
            blocks.push(block);
            rest = later;
        }
        let corner = corner.rb();
        blocks
            .into_iter()
            .in_parallel()
            .for_each(|block| solve_lower_triangular_in_place(corner, block.transpose_mut(), Par::Seq));

        subtract_panel(later, below.rb(), size);
    }
    Ok(true)
}

/// The trailing update of a blocked Cholesky factorisation: subtracts B·Bᵀ from the lower triangle of the `later`
/// columns. B is `below`, the part of the finished panel under its diagonal block.
pub(super) fn subtract_panel(later: &mut [f64], below: MatRef<'_, f64>, size: usize) {
    later.chunks_mut(PANEL * size).enumerate().in_parallel().with_max_len(1).for_each(|(at, panel)| {
        let width = panel.len() / size;
        let rows = below.subrows(at * PANEL, below.nrows() - at * PANEL);
        let panel = MatMut::from_column_major_slice_mut(panel, size, width);
        let out = panel.subrows_mut(size - rows.nrows(), rows.nrows());
        matmul::matmul(out, Accum::Add, rows, rows.subrows(0, width).transpose(), -1.0, Par::Seq);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_factor_times_its_transpose_is_the_matrix() {
        for size in [1, PANEL, 2 * PANEL + 7] {
            let entry = |i: usize, j: usize| 0.9f64.powi(i.abs_diff(j) as i32);
            let mut factor: Vec<f64> = (0..size * size).map(|at| entry(at / size, at % size)).collect();
            assert!(factor_in_place(&mut factor, size, &|| Ok(())).unwrap());
            for (i, j) in (0..size).flat_map(|i| (0..=i).step_by(5).map(move |j| (i, j))) {
                let product: f64 = (0..=j).map(|k| factor[k * size + i] * factor[k * size + j]).sum();
                approx::assert_abs_diff_eq!(product, entry(i, j), epsilon = 1e-13);
            }
        }
        assert!(!factor_in_place(&mut [1.0, 2.0, 2.0, 1.0], 2, &|| Ok(())).unwrap());
    }
}
