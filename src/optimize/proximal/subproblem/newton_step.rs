//! Solves for a subproblem's Newton step on its support, by conjugate gradients.
//!
//! The diagonal is usually a good enough preconditioner. But under a weak penalty, short sparse rows give nearly as many
//! weights as there are rows with curvature, and the Hessian is nearly singular. It then has a sparse factor.

use std::ops::Range;

use super::Subproblem;
use crate::{
    error::Result,
    numeric::{
        conjugate_gradients::{self, Solved, Status},
        partial_sums::{added, part_count, reduce_parts},
        sparse_cholesky::SparseCholesky,
    },
    progress::Work,
    util::parallel::InParallel,
};

/// The iterations that conjugate gradients are allowed, however small the support is.
const BASE_ITERATIONS: usize = 10;
/// Conjugate gradients get one more iteration for every this many coordinates, which is what forming the matrix would
/// cost.
const COORDINATES_PER_ITERATION: usize = 2;
/// The usual limit on iterations of conjugate gradients, however large the support is.
const MAX_ITERATIONS: usize = 1000;
/// The limit on iterations of conjugate gradients with a factor as their preconditioner, which leaves little to correct.
const FACTOR_ITERATIONS: usize = 30;

impl Subproblem<'_> {
    /// Solves for the Newton step on `support`. With the diagonal as their preconditioner, conjugate gradients get
    /// `iteration_factor` times their usual limit on iterations.
    pub(super) fn solve(
        &self,
        support: &[usize],
        negative_gradient: Vec<f64>,
        iteration_factor: usize,
        is_acceptable: &dyn Fn(&[f64]) -> bool,
    ) -> Result<Solved> {
        let good_enough = |status: Status<'_>| is_acceptable(status.residual);
        let multiply = |v: &[f64], out: &mut Vec<f64>| {
            self.monitor.count(Work::HessianProducts, 1);
            self.product(support, v).map(|product| *out = product)
        };
        let divide = |values: &[f64], out: &mut [f64]| {
            for ((out, value), &at) in out.iter_mut().zip(values).zip(support) {
                *out = value / self.curvature(at);
            }
        };
        let cap = (BASE_ITERATIONS + support.len() / COORDINATES_PER_ITERATION).min(MAX_ITERATIONS);
        let by_diagonal = || {
            conjugate_gradients::solve(
                negative_gradient.clone(),
                multiply,
                divide,
                good_enough,
                iteration_factor * cap,
            )
        };
        let by_factor = |factor: SparseCholesky| {
            let precondition = |values: &[f64], out: &mut [f64]| factor.solve(values, out);
            conjugate_gradients::solve(
                negative_gradient.clone(),
                multiply,
                precondition,
                good_enough,
                FACTOR_ITERATIONS,
            )
        };
        if self.uses_sparse_factor() {
            return self.sparse_factor(support)?.map_or_else(by_diagonal, by_factor);
        }
        let solved = by_diagonal()?;
        if solved.reached || self.has_sparse_factor.get().is_some() {
            return Ok(solved);
        }
        let factor = self.sparse_factor(support)?;
        self.has_sparse_factor.get_or_init(|| factor.is_some());
        factor.map_or(Ok(solved), by_factor)
    }

    /// Whether the diagonal has failed as a preconditioner, and a sparse factor has replaced it.
    pub(super) fn uses_sparse_factor(&self) -> bool {
        self.has_sparse_factor.get() == Some(&true)
    }

    fn sparse_factor(&self, support: &[usize]) -> Result<Option<SparseCholesky>> {
        let Some(columns) = self.quadratic.sparse_root(support) else { return Ok(None) };
        self.monitor.count(Work::GramMatrices, 1);
        let diagonal = Vec::from_iter(support.iter().map(|&at| self.damping[at] + self.penalty_on(at).ridge));
        SparseCholesky::new(&columns, &diagonal, &|| self.monitor.poll())
    }

    /// The model's Hessian on the support, times `v`.
    pub(super) fn product(&self, support: &[usize], v: &[f64]) -> Result<Vec<f64>> {
        self.monitor.poll()?;
        let moved: Vec<usize> = (0..v.len()).filter(|&position| v[position] != 0.0).collect();
        let state_of = |part: Range<usize>| {
            let mut state = self.quadratic.zero_state();
            moved[part]
                .iter()
                .for_each(|&position| self.quadratic.update(support[position], v[position], &mut state));
            state
        };
        let (coordinate_work, state_length) = self.quadratic.sizes();
        let parts = part_count(moved.len() * coordinate_work, state_length);
        let state = reduce_parts(0..moved.len(), parts, &state_of, &added);
        let entry = |(&at, v): (&usize, &f64)| {
            self.quadratic.product(at, &state) + (self.damping[at] + self.penalty_on(at).ridge) * v
        };
        let length = support.len().div_ceil(parts).max(1);
        let entries = |(support, v): (&[usize], &[f64])| Vec::from_iter(support.iter().zip(v).map(entry));
        Ok(support.chunks(length).zip(v.chunks(length)).in_parallel().map(entries).concat())
    }
}
