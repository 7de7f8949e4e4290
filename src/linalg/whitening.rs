//! Turns variables with a known matrix of products into uncorrelated ones of length 1.
//!
//! A Cholesky factorisation with pivots takes the variable that the earlier ones explain least, until the rest are
//! combinations of those. The matrix is first scaled to a unit diagonal, so that units do not matter.

use faer::{
    MatMut, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch},
        triangular_inverse::invert_lower_triangular,
    },
    reborrow::{Reborrow, ReborrowMut},
};
use ndarray::Array2;

pub(crate) struct Whitening {
    /// The independent variables.
    pub order: Vec<usize>,
    /// L⁻¹, where LLᵀ is the matrix of those in that order. It is lower triangular.
    pub inverse_factor: Array2<f64>,
}

/// `matrix` is symmetric and finite. A variable is dropped if the others leave less than `least_share` of its diagonal.
pub(crate) fn whiten(mut matrix: Array2<f64>, least_share: f64) -> Whitening {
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
    let mut factor = MatMut::from_column_major_slice_mut(values, size, size);
    let [mut order, mut places] = [vec![0usize; size], vec![0; size]];
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    // The factorisation fails only if every variable is 0.
    let most =
        cholesky_in_place(factor.rb_mut(), &mut order, &mut places, Par::Seq, stack, Default::default())
            .map_or(0, |(info, _)| info.rank);
    let rank = (0..most).take_while(|&at| factor[(at, at)].powi(2) > least_share).count();
    order.truncate(rank);

    let mut inverse = vec![0.0; rank * rank];
    let out = MatMut::from_row_major_slice_mut(&mut inverse, rank, rank);
    invert_lower_triangular(out, factor.rb().submatrix(0, 0, rank, rank), Par::Seq);
    let inverse_factor =
        Array2::from_shape_fn((rank, rank), |(i, j)| inverse[i * rank + j] * scales[order[j]]);
    Whitening { order, inverse_factor }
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
        let Whitening { order, inverse_factor } = whiten(x.t().dot(&x), 1e-12);
        let white = x.select(Axis(1), &order).dot(&inverse_factor.t());
        approx::assert_abs_diff_eq!(white.t().dot(&white), Array2::eye(3), epsilon = 1e-12);
        assert!(whiten(Array2::zeros((3, 3)), 1e-12).order.is_empty());
    }
}
