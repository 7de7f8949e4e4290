//! Finishes a subproblem to the accuracy that a certificate needs, or where coordinate descent creeps.
//!
//! With their signs fixed, the model is a quadratic in the coordinates that are not 0, its *support*. Conjugate
//! gradients solve that, or else a factor does. A sweep between two such solves lets other coordinates enter.

use std::ops::Range;

use super::{Iterate, Subproblem};
use crate::{
    error::Result,
    numeric::{
        active_set::BoxedQuadratic,
        conjugate_gradients::{self, Solved, Status},
        partial_sums::{added, part_count, reduce_parts},
        vector::{dot, largest},
    },
    optimize::{
        penalty::{Penalty, soft_threshold},
        run::InnerTolerance,
    },
    util::parallel::InParallel,
};

/// The rounds of a sweep and a solve.
pub(super) const MAX_ROUNDS: usize = 30;
/// Polishing ends after this many rounds in a row that do not halve the violations' harm, and add less than
/// this share to the fall.
const MAX_IDLE_ROUNDS: usize = 2;
const IDLE_FRACTION: f64 = 0.01;
/// Conjugate gradients get these iterations, and one more for every so many coordinates, which is what forming
/// the matrix costs; but no more than a limit.
const BASE_ITERATIONS: usize = 10;
const COORDINATES_PER_ITERATION: usize = 2;
const MAX_ITERATIONS: usize = 1000;
/// The largest support that is factored.
pub(super) const MAX_FACTORED: usize = 1500;
/// The share of the damping that stays for the last step. What is left of it spoils the dual point.
const LAST_DAMPING_FRACTION: f64 = 1e-4;
/// The lasso's conditions must hold to at least this share, however small the weights are.
const MAX_LASSO_VIOLATION: f64 = 1e-3;
/// Far from the minimum, the violations need only be worth this share of the fall.
const ROUGH_FRACTION: f64 = 0.01;
/// The lengths that are tried for a step that would change signs.
const PROJECTED_LENGTHS: [f64; 3] = [1.0, 0.25, 0.06];

impl Subproblem<'_> {
    /// Prepares a step that may be the last.
    pub(in crate::optimize::proximal) fn undamp(&mut self, iterate: &mut Iterate) {
        self.damping.iter_mut().for_each(|damping| *damping *= LAST_DAMPING_FRACTION);
        iterate.fall = self.fall(iterate);
    }

    /// Improves `iterate` until its violations are harmless, and tells whether it can go no further. If the
    /// step `is_last`, that means harmless to the certificate.
    pub(in crate::optimize::proximal) fn polish(
        &mut self,
        iterate: &mut Iterate,
        aim: InnerTolerance,
        is_last: bool,
    ) -> Result<bool> {
        self.reaches.fill(f64::INFINITY);
        let all: Vec<usize> = (0..self.start.len()).collect();
        let mut gradients_failed = false;
        let mut may_guess = true;
        let mut idle_rounds = 0;
        let mut last_harm = f64::INFINITY;
        let mut last_fall = 0.0;
        for _ in 0..MAX_ROUNDS {
            let allowed = aim.inexactness().max(if is_last { 0.0 } else { ROUGH_FRACTION * iterate.fall });
            let weight = self.weight(iterate);
            let harm_of = |violations: &[f64]| self.harm(violations, weight, allowed);
            let violations: Vec<f64> = all.iter().map(|&at| self.violation(at, iterate)).collect();
            let harm = harm_of(&violations);
            let is_idle =
                harm > last_harm / 2.0 && iterate.fall - last_fall <= IDLE_FRACTION * iterate.fall.abs();
            idle_rounds = if is_idle { idle_rounds + 1 } else { 0 };
            if harm <= 1.0 || idle_rounds == MAX_IDLE_ROUNDS {
                return Ok(true);
            }
            last_harm = harm;
            last_fall = iterate.fall;

            if all.iter().any(|&at| iterate.values[at] == 0.0 && violations[at] != 0.0) {
                self.sweep(&all, iterate);
            }
            let support = self.support(iterate);
            let may_factor = (1..=MAX_FACTORED).contains(&support.len());
            // Conjugate gradients go first. Once they fall short, a factor takes over, or on a large support a guess at the zeros.
            if !(gradients_failed && may_factor) {
                gradients_failed =
                    !self.by_conjugate_gradients(iterate, &support, &|residual| harm_of(residual) <= 1.0)?;
            }
            if gradients_failed && may_factor {
                self.by_factor(iterate)?;
            } else if gradients_failed && is_last && std::mem::take(&mut may_guess) {
                self.by_guessing_zeros(iterate, &|residual| harm_of(residual) <= 1.0)?;
            }
            iterate.fall = self.fall(iterate);
        }
        Ok(false)
    }

    /// The 1-norm of the weights.
    pub(super) fn weight(&self, iterate: &Iterate) -> f64 {
        iterate.values[self.set.outputs..].iter().map(|value| value.abs()).sum()
    }

    /// The subgradient of the model that is nearest to 0.
    fn violation(&self, at: usize, iterate: &Iterate) -> f64 {
        let lasso = self.penalty_on(at).lasso;
        let slope = self.slope(at, iterate);
        if iterate.values[at] == 0.0 {
            soft_threshold(slope, lasso)
        } else {
            slope + lasso * iterate.values[at].signum()
        }
    }

    /// What violations add to the duality gap, as a share of what is `allowed`, for weights of this 1-norm.
    pub(super) fn harm(&self, violations: &[f64], weight: f64, allowed: f64) -> f64 {
        let Penalty { ridge, lasso } = self.penalty;
        if ridge > 0.0 {
            return dot(violations, violations) / (2.0 * ridge) / allowed;
        }
        // The dual point shrinks by the worst one's share of the lasso, and loses that much of the penalty.
        // The others can lose as much again.
        let worst = largest(violations.iter().map(|violation| violation.abs()));
        (2.0 * worst * weight / allowed).max(worst / (MAX_LASSO_VIOLATION * lasso))
    }

    pub(super) fn support(&self, iterate: &Iterate) -> Vec<usize> {
        let is_free = |at: usize| iterate.values[at] != 0.0 || self.penalty_on(at).lasso == 0.0;
        (0..self.start.len()).filter(|&at| is_free(at) && self.curvature(at) > 0.0).collect()
    }

    /// The model's Hessian on the support, times `v`.
    fn product(&self, support: &[usize], v: &[f64]) -> Result<Vec<f64>> {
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

    pub(super) fn downhill(&self, support: &[usize], iterate: &Iterate) -> Vec<f64> {
        support.iter().map(|&at| -self.violation(at, iterate)).collect()
    }

    /// Tells whether they got there, without changing a sign.
    fn by_conjugate_gradients(
        &self,
        iterate: &mut Iterate,
        support: &[usize],
        is_harmless: &dyn Fn(&[f64]) -> bool,
    ) -> Result<bool> {
        let solved = self.solve(support, self.downhill(support, iterate), 1, is_harmless)?;
        let length = self.step_within_signs(iterate, support, &solved.solution);
        Ok(solved.reached && length == 1.0)
    }

    /// The length of a step at which this `change` takes a coordinate to 0.
    pub(super) fn crossing(&self, iterate: &Iterate, at: usize, change: f64) -> f64 {
        let value = iterate.values[at];
        if self.penalty_on(at).lasso > 0.0 && value * change < 0.0 { -value / change } else { f64::INFINITY }
    }

    /// The Newton step on the support, by conjugate gradients with `patience` times their usual iterations.
    pub(super) fn solve(
        &self,
        support: &[usize],
        downhill: Vec<f64>,
        patience: usize,
        is_harmless: &dyn Fn(&[f64]) -> bool,
    ) -> Result<Solved> {
        let precondition = |values: &[f64], out: &mut [f64]| {
            for ((out, value), &at) in out.iter_mut().zip(values).zip(support) {
                *out = value / self.curvature(at);
            }
        };
        let good_enough = |status: Status<'_>| is_harmless(status.residual);
        let cap = (BASE_ITERATIONS + support.len() / COORDINATES_PER_ITERATION).min(MAX_ITERATIONS);
        let multiply = |v: &[f64], out: &mut Vec<f64>| self.product(support, v).map(|product| *out = product);
        conjugate_gradients::solve(downhill, multiply, precondition, good_enough, patience * cap)
    }

    /// Takes as much of `step` as lowers the model, and stops each coordinate at 0. Returns the length.
    pub(super) fn step_within_signs(&self, iterate: &mut Iterate, support: &[usize], step: &[f64]) -> f64 {
        let crossing = |at: usize, change: f64| self.crossing(iterate, at, change);
        // Up to the first crossing, the model surely falls.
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
            moved.fall = self.fall(&moved);
            (moved, length)
        };
        let sure = moved_by(safe);
        let mut bolder = PROJECTED_LENGTHS.into_iter().filter(|&length| length > safe).map(moved_by);
        let (moved, length) = bolder.find(|(moved, _)| moved.fall > sure.0.fall).unwrap_or(sure);
        *iterate = moved;
        length
    }

    /// Loses nothing of a change that is small beside the value.
    pub(super) fn add(&self, at: usize, change: f64, iterate: &mut Iterate) {
        let old = iterate.values[at];
        let owed = iterate.remainders[at] + change;
        iterate.values[at] += owed;
        iterate.remainders[at] = owed - (iterate.values[at] - old);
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
            gradient: self.downhill(&support, iterate),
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
