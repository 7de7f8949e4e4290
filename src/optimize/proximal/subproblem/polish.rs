//! Refines a subproblem's solution when a certificate needs more accuracy, or when coordinate descent converges
//! slowly.
//!
//! With the signs fixed, the model is a quadratic in the non-zero coordinates, its *support*. Conjugate gradients
//! minimise that, or a factorisation if they fail. A sweep between two such solves lets other coordinates enter.

use super::{Iterate, MIN_RELAXED, Subproblem};
use crate::{
    error::Result,
    numeric::{
        active_set::BoxedQuadratic,
        vector::{dot, largest},
    },
    optimize::{
        penalty::{Penalty, soft_threshold},
        run::InnerTolerance,
    },
    util::memory::require_memory,
};

/// The limit on rounds, each a sweep and a solve, in case the support keeps changing.
pub(super) const MAX_ROUNDS: usize = 30;
/// Polishing ends after this many idle rounds in a row, since more are unlikely to help.
const MAX_IDLE_ROUNDS: usize = 2;
/// A round is idle if it adds at most this fraction to the decrease, and does not halve what the violations add to
/// the duality gap.
const IDLE_FRACTION: f64 = 0.01;
/// The size of the largest support that is factored. The cost grows with its cube, and one matrix then takes 128 MB.
const MAX_FACTORED: usize = 4000;
/// The number of matrices of that size that a factorisation holds at once, for its memory estimate.
const FACTOR_MATRICES: usize = 4;
/// The fraction of the damping that is kept for the last step. Whatever is kept makes the dual point less accurate.
const LAST_DAMPING_FRACTION: f64 = 1e-4;
/// The maximum violation of the lasso's optimality conditions, as a fraction of the L1 penalty's factor, however
/// small the weights are.
const MAX_LASSO_VIOLATION: f64 = 1e-3;
/// Far from the minimum, the violations may add this fraction of the model's decrease to the duality gap.
const ROUGH_FRACTION: f64 = 0.01;
/// The step lengths that are tried, longest first, for a step that would change signs.
const PROJECTED_LENGTHS: [f64; 3] = [1.0, 0.25, 0.06];

impl Subproblem<'_> {
    /// Removes nearly all damping for a step that may be the last, and updates the decrease of `iterate`.
    pub(in crate::optimize::proximal) fn undamp(&mut self, iterate: &mut Iterate) {
        self.damping.iter_mut().for_each(|damping| *damping *= LAST_DAMPING_FRACTION);
        iterate.decrease = self.decrease(iterate);
    }

    /// Improves `iterate` until its violations of the optimality conditions are within the inner tolerance. If the
    /// step `is_last`, they must be small enough for the certificate. Returns `true` if that was reached or progress
    /// has stopped, and `false` at the limit on rounds.
    pub(in crate::optimize::proximal) fn polish(
        &mut self,
        iterate: &mut Iterate,
        inner_tolerance: InnerTolerance,
        is_last: bool,
    ) -> Result<bool> {
        self.trust_radii.fill(f64::INFINITY);
        let all: Vec<usize> = (0..self.start.len()).collect();
        let mut gradients_failed = false;
        let mut may_use_active_set = true;
        let mut idle_rounds = 0;
        let mut last_gap_ratio = f64::INFINITY;
        let mut last_decrease = 0.0;
        for _ in 0..MAX_ROUNDS {
            let allowed = inner_tolerance.inexactness().max(if is_last {
                0.0
            } else {
                ROUGH_FRACTION * iterate.decrease
            });
            let l1_norm = self.l1_norm(iterate);
            let gap_ratio_of = |violations: &[f64]| self.gap_ratio(violations, l1_norm, allowed);
            let violations: Vec<f64> = all.iter().map(|&at| self.violation(at, iterate)).collect();
            let gap_ratio = gap_ratio_of(&violations);
            let is_idle = gap_ratio > last_gap_ratio / 2.0
                && iterate.decrease - last_decrease <= IDLE_FRACTION * iterate.decrease.abs();
            idle_rounds = if is_idle { idle_rounds + 1 } else { 0 };
            if gap_ratio <= 1.0 || idle_rounds == MAX_IDLE_ROUNDS {
                return Ok(true);
            }
            last_gap_ratio = gap_ratio;
            last_decrease = iterate.decrease;

            if all.iter().any(|&at| iterate.values[at] == 0.0 && violations[at] != 0.0) {
                self.sweep(&all, iterate);
            }
            let support = self.support(iterate);
            let may_factor = (1..=MAX_FACTORED).contains(&support.len())
                && require_memory("a factor", FACTOR_MATRICES * support.len().pow(2)).is_ok();
            // Conjugate gradients go first. Once they fail, a factorisation takes over, or on a large support the
            // primal-dual active set method.
            if !(gradients_failed && may_factor) {
                gradients_failed = !self
                    .by_conjugate_gradients(iterate, &support, &|residual| gap_ratio_of(residual) <= 1.0)?;
            }
            // With a sparse factor, that method is also faster than the dense factorisation of a large support.
            let prefers_active_set =
                !may_factor || (support.len() >= MIN_RELAXED && self.uses_sparse_factor());
            if gradients_failed && is_last && prefers_active_set && std::mem::take(&mut may_use_active_set) {
                self.by_active_set(iterate, &|residual| gap_ratio_of(residual) <= 1.0)?;
            } else if gradients_failed && may_factor {
                self.by_factor(iterate)?;
            }
            iterate.decrease = self.decrease(iterate);
        }
        Ok(false)
    }

    /// The 1-norm of the weights of `iterate`, without the intercepts.
    pub(super) fn l1_norm(&self, iterate: &Iterate) -> f64 {
        iterate.values[self.set.outputs..].iter().map(|value| value.abs()).sum()
    }

    /// The violation of optimality in coordinate `at`: the model's subgradient that is nearest to 0.
    fn violation(&self, at: usize, iterate: &Iterate) -> f64 {
        let lasso = self.penalty_on(at).lasso;
        let slope = self.slope(at, iterate);
        if iterate.values[at] == 0.0 {
            soft_threshold(slope, lasso)
        } else {
            slope + lasso * iterate.values[at].signum()
        }
    }

    /// What `violations` add to the duality gap, as a multiple of what is `allowed`, for weights whose 1-norm is
    /// `l1_norm`. A result of at most 1 is acceptable.
    pub(super) fn gap_ratio(&self, violations: &[f64], l1_norm: f64, allowed: f64) -> f64 {
        let Penalty { ridge, lasso } = self.penalty;
        if ridge > 0.0 {
            return dot(violations, violations) / (2.0 * ridge) / allowed;
        }
        // The dual point is scaled down by the worst violation over the L1 factor, so the bound loses that fraction
        // of the penalty. The other violations can lose as much again.
        let worst = largest(violations.iter().map(|violation| violation.abs()));
        (2.0 * worst * l1_norm / allowed).max(worst / (MAX_LASSO_VIOLATION * lasso))
    }

    pub(super) fn support(&self, iterate: &Iterate) -> Vec<usize> {
        let is_free = |at: usize| iterate.values[at] != 0.0 || self.penalty_on(at).lasso == 0.0;
        (0..self.start.len()).filter(|&at| is_free(at) && self.curvature(at) > 0.0).collect()
    }

    pub(super) fn negative_gradient(&self, support: &[usize], iterate: &Iterate) -> Vec<f64> {
        support.iter().map(|&at| -self.violation(at, iterate)).collect()
    }

    /// Takes a Newton step on `support` by conjugate gradients. Returns whether they converged and the full step was
    /// taken.
    fn by_conjugate_gradients(
        &self,
        iterate: &mut Iterate,
        support: &[usize],
        is_acceptable: &dyn Fn(&[f64]) -> bool,
    ) -> Result<bool> {
        let solved = self.solve(support, self.negative_gradient(support, iterate), 1, is_acceptable)?;
        let length = self.step_within_signs(iterate, support, &solved.solution);
        Ok(solved.reached && length == 1.0)
    }

    /// The step length at which `change` takes coordinate `at` to 0. It is infinite if that never happens, or if the
    /// coordinate has no L1 penalty.
    pub(super) fn crossing(&self, iterate: &Iterate, at: usize, change: f64) -> f64 {
        let value = iterate.values[at];
        if self.penalty_on(at).lasso > 0.0 && value * change < 0.0 { -value / change } else { f64::INFINITY }
    }

    /// Takes as much of `step` as decreases the model, and stops any coordinate at 0 that would change sign. Returns
    /// the step length.
    pub(super) fn step_within_signs(&self, iterate: &mut Iterate, support: &[usize], step: &[f64]) -> f64 {
        let crossing = |at: usize, change: f64| self.crossing(iterate, at, change);
        // Up to the first crossing, the model is certain to decrease.
        let safe = support.iter().zip(step).map(|(&at, &change)| crossing(at, change)).fold(1.0, f64::min);
        let moved_by = |length: f64| {
            let mut moved = iterate.clone();
            for (&at, &change) in support.iter().zip(step) {
                if crossing(at, change) <= length {
                    self.set(at, 0.0, &mut moved);
                } else {
                    self.add(at, length * change, &mut moved);
                }
            }
            moved.decrease = self.decrease(&moved);
            (moved, length)
        };
        let safe_step = moved_by(safe);
        let mut longer = PROJECTED_LENGTHS.into_iter().filter(|&length| length > safe).map(moved_by);
        let (moved, length) =
            longer.find(|(moved, _)| moved.decrease > safe_step.0.decrease).unwrap_or(safe_step);
        *iterate = moved;
        length
    }

    /// Adds `change` to coordinate `at` by compensated summation, so that a change far smaller than the value is not
    /// lost.
    pub(super) fn add(&self, at: usize, change: f64, iterate: &mut Iterate) {
        let old = iterate.values[at];
        let pending = iterate.remainders[at] + change;
        iterate.values[at] += pending;
        iterate.remainders[at] = pending - (iterate.values[at] - old);
        self.quadratic.update(at, change, &mut iterate.state);
    }

    fn by_factor(&self, iterate: &mut Iterate) -> Result<()> {
        let support = self.support(iterate);
        let mut matrix = Vec::with_capacity(support.len() * support.len());
        for position in 0..support.len() {
            let unit: Vec<f64> = (0..support.len()).map(|other| f64::from(other == position)).collect();
            matrix.extend(self.product(&support, &unit)?);
        }
        let bounds = |&at: &usize| match iterate.values[at] {
            _ if self.penalty_on(at).lasso == 0.0 => (f64::NEG_INFINITY, f64::INFINITY),
            value if value > 0.0 => (-value, f64::INFINITY),
            value => (f64::NEG_INFINITY, -value),
        };
        let problem = BoxedQuadratic {
            matrix,
            gradient: self.negative_gradient(&support, iterate),
            start: vec![0.0; support.len()],
            bounds: support.iter().map(bounds).collect(),
            groups: Vec::new(),
        };
        let monitor = self.monitor;
        let step = problem.maximise(&|| monitor.poll())?.unwrap_or_default();
        for (at, change) in support.into_iter().zip(step) {
            if change == -iterate.values[at] {
                self.set(at, 0.0, iterate)
            } else {
                self.add(at, change, iterate)
            }
        }
        Ok(())
    }
}
