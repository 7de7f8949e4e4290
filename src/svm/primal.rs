//! The soft-margin SVM with a linear kernel, with a fallback for when SMO alone does not converge.
//!
//! SMO slows down with the square of the ratio of the columns' scales, and Newton's method on the primal does not. So
//! SMO gets a budget of steps, after which the solver of `LinearSvc` takes over. Its multipliers are passed back to
//! SMO, which finishes under its own certificate.
//!
//! That last stage cannot work if there is a column such as a timestamp in milliseconds. Its weight of about 1e-11 is a
//! sum of terms βx of about 1e10, which no β in `f64` can reproduce. The model then stores w itself, and convergence is
//! judged by the duality gap.

use super::{
    dual::Dual,
    hinge::Loss,
    linear::{
        lagrangian::soft_margin,
        problem::{Solution, TwoClass},
        training::MAX_NEWTON_STEPS,
    },
    smo::Limits,
};
use crate::{
    classifier::search_cache::WarmStart,
    error::Result,
    kernel::space::Space,
    numeric::vector::dot,
    optimize::{Design, Gap, Goal, OffsetLimit, Penalty},
    progress::Watcher,
};

/// The fixed part of SMO's budget of pair steps, after which Newton's method takes over.
const BASE_STEPS: usize = 20_000;
/// The pair steps that each row adds to SMO's budget. On scaled columns at a usual C, SMO needs only a few per row.
const STEPS_PER_ROW: usize = 50;
/// SMO's budget of pair steps per row for finishing from Newton's multipliers. It is small, as those are nearly
/// optimal.
const FINISHING_STEPS_PER_ROW: usize = 5;
/// The relative duality gap that counts as converged, as a fraction of SMO's tolerance. With the default tolerance,
/// this gives the default of `LinearSvc`.
const GAP_FRACTION: f64 = 0.1;
/// Newton's inner tolerance, as a fraction of the duality gap that counts as converged. It is small so that the
/// multipliers identify the support vectors.
const INNER_FRACTION: f64 = 1e-4;
/// The minimum inner tolerance. A smaller relative duality gap is lost in rounding.
const MIN_GAP: f64 = 1e-12;

/// A function that runs SMO from a given starting point.
pub(super) type Smo<'a> = &'a dyn Fn(WarmStart, Limits, &mut Watcher<'_>) -> Result<Dual>;

/// A two-class problem with a linear kernel, whose labels are `signs` of ±1.
pub(super) struct LinearKernel<'a> {
    pub space: &'a Space<'a>,
    pub signs: &'a [f64],
    pub weights: &'a [f64],
    pub c: f64,
}

impl LinearKernel<'_> {
    pub(super) fn solve(
        &self,
        start: WarmStart,
        limits: Limits,
        watcher: &mut Watcher<'_>,
        smo: Smo<'_>,
    ) -> Result<Dual> {
        let rows = self.signs.len();
        let first = smo(start, capped(limits, BASE_STEPS + STEPS_PER_ROW * rows), watcher)?;
        let mut iterations = first.report.iterations();
        if first.report.converged() || Some(iterations) == limits.max_iterations {
            return Ok(first);
        }
        let primal =
            watcher.after(iterations, |watcher| self.by_newton(limits.after(iterations), watcher))?;
        iterations += primal.report.iterations();

        let (start, limits) = if primal.report.converged() {
            (&primal, capped(limits.after(iterations), FINISHING_STEPS_PER_ROW * rows))
        } else {
            (&first, limits.after(iterations))
        };
        let last =
            watcher.after(iterations, |watcher| smo(WarmStart::cold(start.beta.clone()), limits, watcher))?;
        iterations += last.report.iterations();
        let is_last_better = !primal.report.converged() && last.duality_gap < primal.duality_gap;
        let best = if last.report.converged() || is_last_better { last } else { primal };
        let earlier = iterations - best.report.iterations();
        Ok(Dual { report: best.report.after(earlier), ..best })
    }

    fn by_newton(&self, limits: Limits, watcher: &mut Watcher<'_>) -> Result<Dual> {
        let design = Design::new(self.space.x.clone(), true, OffsetLimit::ROUNDING, self.space.monitor);
        let costs: Vec<f64> = self.weights.iter().map(|weight| self.c * weight).collect();
        let penalty = Penalty { ridge: 1.0, lasso: 0.0 };
        let problem =
            TwoClass { design: &design, signs: self.signs, costs: &costs, loss: Loss::Hinge, penalty };
        let tolerance = GAP_FRACTION * limits.tolerance;
        let max_iterations = limits.max_iterations.unwrap_or(usize::MAX).min(MAX_NEWTON_STEPS);
        let goal = Goal::new((INNER_FRACTION * tolerance).max(MIN_GAP).min(tolerance), max_iterations);
        let Solution { theta, alpha, report, .. } =
            soft_margin(problem, vec![0.0; design.size()], goal, watcher)?;

        let (objective, duality_gap) =
            (report.objective().unwrap_or(f64::NAN), report.optimality().unwrap_or(1.0));
        let gap = Gap { objective, bound: objective * (1.0 - duality_gap) };
        let theta = design.unshifted(&theta);
        let weights = &theta[1..];
        Ok(Dual {
            beta: self.balanced(alpha, &costs),
            intercept: theta[0],
            squared_norm: dot(weights, weights),
            c: self.c,
            duality_gap,
            weights: Some((0..).zip(weights.iter().copied()).filter(|entry| entry.1 != 0.0).collect()),
            report: gap.report(tolerance, report.iterations(), report.stop_reason()),
        })
    }

    /// Turns the multipliers `alpha`, which satisfy Σ yα = 0 only approximately, into a β that sums to 0. Rows at a
    /// bound stay there if the other rows can absorb the difference.
    fn balanced(&self, mut alpha: Vec<f64>, costs: &[f64]) -> Vec<f64> {
        for moves_bounded in [false, true] {
            let imbalance = dot(&alpha, self.signs);
            // How far each α can move in the direction that reduces the imbalance.
            let slack = |row: usize| match alpha[row] {
                own if own == 0.0 || (own == costs[row] && !moves_bounded) => 0.0,
                own if self.signs[row] * imbalance > 0.0 => -own,
                own => costs[row] - own,
            };
            let slacks: Vec<f64> = (0..alpha.len()).map(slack).collect();
            let fraction = imbalance.abs() / slacks.iter().map(|slack| slack.abs()).sum::<f64>();
            for ((alpha, slack), &cost) in alpha.iter_mut().zip(slacks).zip(costs) {
                *alpha = (*alpha + fraction.min(1.0) * slack).clamp(0.0, cost);
            }
            if imbalance == 0.0 || fraction <= 1.0 {
                break;
            }
        }
        alpha.iter().zip(self.signs).map(|(alpha, sign)| alpha * sign).collect()
    }
}

fn capped(limits: Limits, steps: usize) -> Limits {
    Limits { max_iterations: Some(limits.max_iterations.unwrap_or(steps).min(steps)), ..limits }
}
