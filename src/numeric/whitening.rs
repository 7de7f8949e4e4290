//! Whitening: given the Gram matrix of some variables, finds a linear map that makes them orthonormal.
//!
//! A pivoted Cholesky factorisation repeatedly takes the variable that the earlier ones explain least, until the rest
//! are linear combinations of those taken. The matrix is first scaled to a unit diagonal, so that the variables' units
//! do not matter.

use faer::{MatMut, MatRef, Par, linalg::triangular_solve::solve_lower_triangular_in_place};
use ndarray::Array2;

use super::{
    cholesky::Poll,
    gemm::{PANEL, subtract_panel},
    vector::add_scaled,
};
use crate::{error::Result, util::parallel::InParallel};

pub(crate) struct Whitening {
    /// The indices of the linearly independent variables, in pivot order.
    pub order: Vec<usize>,
    /// The lower triangular L⁻¹, where LLᵀ is the Gram matrix of the variables in `order`.
    pub inverse_factor: Array2<f64>,
}

/// Computes the whitening of the Gram `matrix`, which must be symmetric and finite. A variable is dropped if the
/// earlier pivots leave at most `min_fraction` of its diagonal entry unexplained.
pub(crate) fn whiten(mut matrix: Array2<f64>, min_fraction: f64, poll: Poll<'_>) -> Result<Whitening> {
    let size = matrix.nrows();
    let scales =
        matrix.diag().mapv(|square| if square > f64::MIN_POSITIVE { square.sqrt().recip() } else { 0.0 });
    // Only a matrix that is not positive semi-definite has entries beyond 1.
    matrix
        .indexed_iter_mut()
        .for_each(|((i, j), value)| *value = (*value * scales[i] * scales[j]).clamp(-1.0, 1.0));
    // With equal pivots the first is taken, and not one that rounding has favoured.
    matrix.diag_mut().zip_mut_with(&scales, |square, &scale| *square = f64::from(scale > 0.0));

    let values = matrix.as_slice_memory_order_mut().expect("the matrix is contiguous");
    let order = factor_with_pivots(values, size, min_fraction, poll)?;
    let rank = order.len();

    // A panel of the inverse's columns is 0 above its own diagonal.
    let factor = MatRef::from_column_major_slice(values, size, size);
    let mut inverse = vec![0.0; rank * rank];
    inverse.chunks_mut(PANEL * rank.max(1)).enumerate().in_parallel().with_max_len(1).try_for_each(
        |(index, panel)| {
            let (first, width) = (index * PANEL, panel.len() / rank);
            (0..width)
                .for_each(|column| panel[column * rank + first + column] = scales[order[first + column]]);
            let panel =
                MatMut::from_column_major_slice_mut(panel, rank, width).subrows_mut(first, rank - first);
            poll().map(|()| {
                solve_lower_triangular_in_place(
                    factor.submatrix(first, first, rank - first, rank - first),
                    panel,
                    Par::Seq,
                )
            })
        },
    )?;
    Ok(Whitening {
        order,
        inverse_factor: Array2::from_shape_fn((rank, rank), |(i, j)| inverse[j * rank + i]),
    })
}

/// Overwrites the lower triangle of a column-major matrix with the Cholesky factor of its independent variables, and
/// returns their indices in pivot order. It works on one panel of columns at a time, as LAPACK's `dpstrf` does.
fn factor_with_pivots(
    values: &mut [f64],
    size: usize,
    min_fraction: f64,
    poll: Poll<'_>,
) -> Result<Vec<usize>> {
    let mut order = Vec::from_iter(0..size);
    let mut unexplained = Vec::from_iter(values.iter().step_by(size + 1).copied());
    for first in (0..size).step_by(PANEL) {
        poll()?;
        let end = size.min(first + PANEL);
        for column in first..end {
            let pivot = (column..size)
                .fold(column, |best, next| if unexplained[next] > unexplained[best] { next } else { best });
            if unexplained[pivot] <= min_fraction {
                order.truncate(column);
                return Ok(order);
            }
            order.swap(column, pivot);
            unexplained.swap(column, pivot);
            (0..column).for_each(|other| values.swap(other * size + column, other * size + pivot));
            (column + 1..pivot).for_each(|other| values.swap(column * size + other, other * size + pivot));
            (pivot + 1..size).for_each(|other| values.swap(column * size + other, pivot * size + other));

            let (earlier, own) = values[first * size..].split_at_mut((column - first) * size);
            let root = unexplained[column].sqrt();
            own[column] = root;
            let below = &mut own[column + 1..size];
            earlier.chunks(size).for_each(|other| add_scaled(below, -other[column], &other[column + 1..]));
            for (value, unexplained) in below.iter_mut().zip(&mut unexplained[column + 1..]) {
                *value /= root;
                *unexplained -= *value * *value;
            }
        }
        let (panel, later) = values[first * size..].split_at_mut((end - first) * size);
        subtract_panel(
            later,
            MatRef::from_column_major_slice(panel, size, end - first).subrows(end, size - end),
            size,
        );
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, array};

    use super::*;

    #[test]
    fn dependent_variables_are_dropped_whatever_their_units() {
        // The third column is 0, and the last is a combination of the first two.
        let x = array![
            [1e-9, 0.0, 0.0, 1.0, 1.0],
            [2e-9, 1e9, 0.0, 0.0, 3.0],
            [0.0, 3e9, 0.0, 7.0, 3.0],
            [0.0, 0.0, 0.0, 1.0, 0.0]
        ];
        let Whitening { order, inverse_factor } = whiten(x.t().dot(&x), 1e-12, &|| Ok(())).unwrap();
        let white = x.select(Axis(1), &order).dot(&inverse_factor.t());
        approx::assert_abs_diff_eq!(white.t().dot(&white), Array2::eye(3), epsilon = 1e-12);
        assert!(whiten(Array2::zeros((3, 3)), 1e-12, &|| Ok(())).unwrap().order.is_empty());
    }

    #[test]
    fn several_panels_give_the_rank_and_uncorrelated_variables() {
        let rank = 2 * PANEL + 9;
        let x = Array2::from_shape_fn((rank, 3 * PANEL + 5), |(row, column)| {
            ((row * 977 + column * column * 31) as f64).powf(1.3).sin()
        });
        let Whitening { order, inverse_factor } = whiten(x.t().dot(&x), 1e-10, &|| Ok(())).unwrap();
        let white = x.select(Axis(1), &order).dot(&inverse_factor.t());
        approx::assert_abs_diff_eq!(white.t().dot(&white), Array2::eye(rank), epsilon = 1e-9);
    }
}
