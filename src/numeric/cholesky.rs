//! Solves linear systems with a positive semi-definite matrix, whatever the units of its columns.
//!
//! The matrix is scaled to a unit diagonal, and a tiny multiple of the identity is added so that dependent columns do
//! not break the factorisation. They show up as tiny pivots instead.

use ndarray::Array2;

use super::vector::add_scaled;
use crate::{
    error::{Error, Result},
    util::{memory::require_memory, parallel::InParallel},
};

/// The damping that is first added to the unit diagonal: the size of a few rounding errors.
const MIN_DAMPING: f64 = 1e-14;
/// The factor by which the damping grows after each failed factorisation.
const DAMPING_GROWTH: f64 = 30.0;
/// The maximum damping. A matrix that needs more is not positive semi-definite, even allowing for rounding.
const MAX_DAMPING: f64 = 1e-2;
/// The minimum number of rows in one parallel task when the matrix is scaled.
const TASK_ROWS: usize = 128;

/// A callback that a long factorisation calls periodically. If it returns an error, the factorisation stops with that
/// error.
pub(crate) type Poll<'a> = &'a (dyn Fn() -> Result<()> + Sync);

pub(crate) struct Cholesky {
    factor: backend::Factor,
    /// 1/√diagonal, and 0 for a column of zeros.
    scales: Vec<f64>,
}

impl Cholesky {
    /// Factorises the row-major `size` × `size` `matrix`. Only its upper triangle is read.
    pub(crate) fn new(matrix: &[f64], size: usize, poll: Poll<'_>) -> Result<Self> {
        require_memory("a Cholesky factor", matrix.len())?;
        let diagonal = || matrix.iter().step_by(size + 1);
        let scales: Vec<f64> = diagonal().map(|&d| if d > 0.0 { d.sqrt().recip() } else { 0.0 }).collect();
        // The largest entry of a positive semi-definite matrix is on its diagonal, so only that is checked.
        let finite = diagonal().all(|value| value.is_finite());
        let mut damping = MIN_DAMPING;
        while finite && damping <= MAX_DAMPING {
            if let Some(factor) = backend::Factor::new(scaled(matrix, &scales, damping), size, poll)? {
                return Ok(Self { factor, scales });
            }
            damping *= DAMPING_GROWTH;
        }
        Err(Error::Overflow { what: "the Hessian" })
    }

    /// For each column, the fraction of its diagonal entry that the earlier columns do not explain. It is 0 for a
    /// column of zeros.
    pub(crate) fn independence(&self) -> impl Iterator<Item = f64> {
        self.scales.iter().enumerate().map(|(at, &scale)| {
            if scale > 0.0 { self.factor.values()[at * (self.scales.len() + 1)].powi(2) } else { 0.0 }
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.scales.len()
    }

    pub(crate) fn solve(&self, values: &mut [f64]) {
        let scale = |values: &mut [f64]| {
            values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale)
        };
        scale(values);
        self.factor.solve(values);
        scale(values);
    }

    /// The upper triangular W for which WWᵀ is the inverse of the matrix.
    pub(crate) fn inverse_root(&self, poll: Poll<'_>) -> Result<Array2<f64>> {
        let size = self.scales.len();
        require_memory("the inverse of a Cholesky factor", 2 * size * size)?;
        let mut root = Array2::eye(size);
        // Row j of W is column j of the factor's inverse, by forward substitution.
        let rows = root.as_slice_mut().expect("a new array is contiguous").chunks_mut(size);
        rows.zip(&self.scales).enumerate().in_parallel().try_for_each(|(first, (row, scale))| {
            poll()?;
            row[first] *= scale;
            for at in first..size {
                let column = &self.factor.values()[at * (size + 1)..(at + 1) * size];
                row[at] /= column[0];
                let (solved, rest) = row.split_at_mut(at + 1);
                add_scaled(rest, -solved[at], &column[1..]);
            }
            Ok(())
        })?;
        Ok(root)
    }
}

/// The upper triangle, scaled on both sides, with 1 + `damping` on the diagonal.
fn scaled(matrix: &[f64], scales: &[f64], damping: f64) -> Vec<f64> {
    let size = scales.len();
    let mut scaled = vec![0.0; size * size];
    let rows = scaled.chunks_mut(size).zip(matrix.chunks(size)).enumerate();
    rows.in_parallel().with_min_len(TASK_ROWS).for_each(|(row, (out, values))| {
        for ((out, value), scale) in out[row..].iter_mut().zip(&values[row..]).zip(&scales[row..]) {
            *out = value * scale * scales[row];
        }
        out[row] = 1.0 + damping;
    });
    scaled
}

#[cfg(not(any(feature = "openblas", feature = "netlib", feature = "intel-mkl")))]
mod backend {
    use faer::{MatMut, MatRef, Par, dyn_stack::MemStack, linalg::cholesky::llt::solve};

    use super::Poll;
    use crate::{error::Result, numeric::gemm::factor_in_place};

    /// The Cholesky factor, in the lower triangle of a column-major matrix.
    pub(super) struct Factor {
        values: Vec<f64>,
        size: usize,
    }

    impl Factor {
        /// Factorises the column-major matrix `values`, or returns `None` if a pivot is not positive.
        pub(super) fn new(mut values: Vec<f64>, size: usize, poll: Poll<'_>) -> Result<Option<Self>> {
            Ok(factor_in_place(&mut values, size, poll)?.then_some(Self { values, size }))
        }

        pub(super) fn values(&self) -> &[f64] {
            &self.values
        }

        fn lower(&self) -> MatRef<'_, f64> {
            MatRef::from_column_major_slice(&self.values, self.size, self.size)
        }

        pub(super) fn solve(&self, values: &mut [f64]) {
            let sides = MatMut::from_column_major_slice_mut(values, self.size, 1);
            solve::solve_in_place(self.lower(), sides, Par::Seq, MemStack::new(&mut []));
        }
    }
}

#[cfg(any(feature = "openblas", feature = "netlib", feature = "intel-mkl"))]
mod backend {
    use ndarray::{Array2, ArrayViewMut1, ShapeBuilder};
    use ndarray_linalg::{CholeskyFactorized, FactorizeCInto, SolveC, UPLO};

    use super::Poll;
    use crate::error::Result;

    pub(super) struct Factor(CholeskyFactorized<ndarray::OwnedRepr<f64>>);

    impl Factor {
        /// Factorises the column-major matrix `values`, or returns `None` if a pivot is not positive. LAPACK cannot be
        /// interrupted, so `poll` is called only once.
        pub(super) fn new(values: Vec<f64>, size: usize, poll: Poll<'_>) -> Result<Option<Self>> {
            poll()?;
            let matrix = Array2::from_shape_vec((size, size).f(), values).expect("the matrix is square");
            Ok(matrix.factorizec_into(UPLO::Lower).ok().map(Self))
        }

        /// The Cholesky factor, in the lower triangle of a column-major matrix.
        pub(super) fn values(&self) -> &[f64] {
            self.0.factor.as_slice_memory_order().expect("LAPACK factors in place")
        }

        pub(super) fn solve(&self, values: &mut [f64]) {
            self.0.solvec_inplace(&mut ArrayViewMut1::from(values)).expect("the factor has positive pivots");
        }
    }
}
