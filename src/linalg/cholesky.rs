//! Solves with a positive semi-definite matrix, whatever the units of its columns.
//!
//! The matrix is scaled to a unit diagonal, and a trace of the identity is added so that dependent
//! columns do not break the factorisation. They show as tiny pivots instead.

use ndarray::Array2;
use rayon::prelude::*;

use crate::{Error, Result};

/// The first and the last amounts tried on the diagonal.
const DAMPING: [f64; 2] = [1e-14, 1e-2];

pub(crate) struct Cholesky {
    factor: backend::Factor,
    /// 1/√diagonal, and 0 for a column of zeros.
    scales: Vec<f64>,
}

impl Cholesky {
    /// Reads the upper triangle of the row-major `matrix`.
    pub(crate) fn new(matrix: &[f64], size: usize) -> Result<Self> {
        let scale = |at: usize| matrix[at * (size + 1)];
        let scales: Vec<f64> =
            (0..size).map(scale).map(|d| if d > 0.0 { d.sqrt().recip() } else { 0.0 }).collect();
        // No entry of such a matrix is larger than its diagonal.
        let (mut damping, finite) = (DAMPING[0], (0..size).map(scale).all(f64::is_finite));
        while finite && damping <= DAMPING[1] {
            let mut scaled = vec![0.0; size * size];
            scaled.par_chunks_mut(size).zip(matrix.par_chunks(size)).enumerate().with_min_len(128).for_each(
                |(row, (out, values))| {
                    let terms = values[row..].iter().zip(&scales[row..]);
                    out[row..]
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(out, (value, scale))| *out = value * scale * scales[row]);
                    out[row] = 1.0 + damping;
                },
            );
            if let Some(factor) = backend::Factor::new(scaled, size) {
                return Ok(Self { factor, scales });
            }
            damping *= 30.0;
        }
        Err(Error::Overflow { what: "the Hessian" })
    }

    /// For each column, the share of it that earlier columns do not explain; 0 for one of zeros.
    pub(crate) fn independence(&self) -> impl Iterator<Item = f64> {
        self.scales
            .iter()
            .enumerate()
            .map(|(at, &scale)| if scale > 0.0 { self.factor.pivot(at).powi(2) } else { 0.0 })
    }

    pub(crate) fn solve(&self, values: &mut [f64]) {
        let scale = |values: &mut [f64]| {
            values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale)
        };
        scale(values);
        self.factor.solve(values);
        scale(values);
    }

    pub(crate) fn inverse(&self) -> Array2<f64> {
        let mut inverse = self.factor.inverse();
        inverse
            .indexed_iter_mut()
            .for_each(|((row, column), value)| *value *= self.scales[row] * self.scales[column]);
        inverse
    }
}

#[cfg(not(any(feature = "openblas", feature = "netlib", feature = "intel-mkl")))]
mod backend {
    use faer::{
        MatMut, MatRef, Par,
        dyn_stack::{MemBuffer, MemStack},
        linalg::cholesky::llt::{factor, solve},
    };
    use ndarray::Array2;

    /// Column-major, in the lower triangle.
    pub(super) struct Factor {
        values: Vec<f64>,
        size: usize,
    }

    impl Factor {
        pub(super) fn new(mut values: Vec<f64>, size: usize) -> Option<Self> {
            let mut scratch =
                MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
            let matrix = MatMut::from_column_major_slice_mut(&mut values, size, size);
            factor::cholesky_in_place(
                matrix,
                Default::default(),
                Par::Seq,
                MemStack::new(&mut scratch),
                Default::default(),
            )
            .ok()?;
            Some(Self { values, size })
        }

        pub(super) fn pivot(&self, at: usize) -> f64 {
            self.values[at * (self.size + 1)]
        }

        /// `values` holds one or more right-hand sides, one after the other.
        pub(super) fn solve(&self, values: &mut [f64]) {
            let (size, count) = (self.size, values.len() / self.size);
            let sides = MatMut::from_column_major_slice_mut(values, size, count);
            solve::solve_in_place(
                MatRef::from_column_major_slice(&self.values, size, size),
                sides,
                Par::Seq,
                MemStack::new(&mut []),
            );
        }

        pub(super) fn inverse(&self) -> Array2<f64> {
            let mut inverse = Array2::eye(self.size);
            self.solve(inverse.as_slice_mut().expect("a new array is contiguous"));
            inverse
        }
    }
}

#[cfg(any(feature = "openblas", feature = "netlib", feature = "intel-mkl"))]
mod backend {
    use ndarray::{Array2, ArrayViewMut1, ShapeBuilder};
    use ndarray_linalg::{CholeskyFactorized, FactorizeCInto, InverseC, SolveC, UPLO};

    pub(super) struct Factor(CholeskyFactorized<ndarray::OwnedRepr<f64>>);

    impl Factor {
        pub(super) fn new(values: Vec<f64>, size: usize) -> Option<Self> {
            Array2::from_shape_vec((size, size).f(), values).ok()?.factorizec_into(UPLO::Lower).ok().map(Self)
        }

        pub(super) fn pivot(&self, at: usize) -> f64 {
            self.0.factor[[at, at]]
        }

        pub(super) fn solve(&self, values: &mut [f64]) {
            self.0.solvec_inplace(&mut ArrayViewMut1::from(values)).expect("the factor has positive pivots");
        }

        pub(super) fn inverse(&self) -> Array2<f64> {
            self.0.invc().expect("the factor has positive pivots")
        }
    }
}
