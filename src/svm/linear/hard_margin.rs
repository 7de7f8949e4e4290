//! The hard margin: minimises ½‖w‖² subject to y f(x) ≥ 1 for every row, by an augmented Lagrangian.
//!
//! The problem has its own duality gap. Any θ that separates the classes can be scaled to a minimum y f(x) of 1. Any
//! α ≥ 0 with Σ αᵢyᵢ = 0 proves that no margin is wider than 2‖v‖/Σα, where v = Σ αᵢyᵢxᵢ. If the classes overlap,
//! that bound decreases as the penalty parameter σ grows.

use super::{
    problem::{MIN_MARGIN, Solution, TwoClass},
    smoothed::{Inner, Smoothed, multipliers},
};
use crate::{
    error::{Error, Result},
    numeric::vector::dot,
    optimize::{Gap, Goal, Run, balance_signs},
    progress::Watcher,
};

/// The factor by which the penalty parameter σ grows after each round.
const GROWTH: f64 = 9.0;
/// The maximum of σ over its first value, which keeps the Newton system within the precision of `f64`.
const MAX_GROWTH: f64 = 1e14;
/// The limit on rounds. A duality gap that is still open by then is not going to close.
const MAX_ROUNDS: usize = 60;
/// The number of rounds before the steps switch to high-accuracy mode. Most problems need fewer.
const ROUNDS_BEFORE_HIGH_ACCURACY: usize = 16;
/// The tolerance of each round. It is nearly exact, because the bound on the margin is useless otherwise.
const ROUND_TOLERANCE: f64 = 1e-13;
/// The limit on Newton steps in one round, in case [`ROUND_TOLERANCE`] cannot be reached.
const MAX_ROUND_STEPS: usize = 50;

/// Fits the hard margin, or returns [`Error::NotSeparable`]. Every cost of `problem` must be 1.
pub(super) fn hard_margin(problem: TwoClass<'_>, goal: Goal, watcher: &mut Watcher<'_>) -> Result<Solution> {
    let square = problem.design.typical_square();
    let mut smoothed = Smoothed::new(problem, square.recip(), f64::INFINITY);
    let mut inner = Inner::new(problem);
    let mut run = Run::new(&smoothed.objective(), vec![0.0; problem.design.size()]);
    let mut margin_bound = f64::INFINITY;
    for round in 1.. {
        let round_goal = Goal::new(ROUND_TOLERANCE, goal.max_iterations.min(run.steps() + MAX_ROUND_STEPS));
        let method = inner.method_for(&smoothed);
        watcher.aside(|watcher| run.approach(method, &smoothed.objective(), round_goal, watcher))?;
        smoothed.alpha = multipliers(&run.point);

        margin_bound = margin_bound.min(widest_margin(problem, &smoothed.alpha));
        if margin_bound <= MIN_MARGIN * square.sqrt() {
            break;
        }
        let (theta, gap) = scaled_to_margin(problem, &run.point.theta, margin_bound);
        let steps = run.steps();
        watcher.approach(steps, gap.relative(), goal.tolerance)?;
        if gap.is_within(goal.tolerance) || steps >= goal.max_iterations || round == MAX_ROUNDS {
            let report = gap.report(goal.tolerance, steps, goal.stop_reason(steps));
            return Ok(Solution { theta, alpha: smoothed.alpha, report, dual: None });
        }
        run.failures = round.saturating_sub(ROUNDS_BEFORE_HIGH_ACCURACY) as u32;
        smoothed.sigma = (GROWTH * smoothed.sigma).min(MAX_GROWTH / square);
        smoothed.objective().refresh(&mut run.point);
    }
    Err(Error::not_separable(
        margin_bound,
        "set a finite C, use a kernel, or scale columns whose units differ",
    ))
}

/// The upper bound on the width of any margin that the multipliers `alpha` prove.
fn widest_margin(problem: TwoClass<'_>, alpha: &[f64]) -> f64 {
    let mut signed: Vec<f64> = alpha.iter().zip(problem.signs).map(|(alpha, sign)| alpha * sign).collect();
    if problem.design.has_intercept() {
        balance_signs(&mut signed);
    }
    let v = &problem.design.transposed(&signed)[1..];
    2.0 * dot(v, v).sqrt() / dot(&signed, problem.signs)
}

/// Scales `theta` to a minimum y f(x) of 1 if it separates the classes. Also returns the duality gap of the resulting
/// model, given that no margin is wider than `margin_bound`.
fn scaled_to_margin(problem: TwoClass<'_>, theta: &[f64], margin_bound: f64) -> (Vec<f64>, Gap) {
    let design = problem.design;
    let min_margin = problem.min_margin(&design.scores(theta));
    if min_margin <= 0.0 {
        return (theta.to_vec(), Gap { objective: problem.penalty.value(&theta[1..]), bound: 0.0 });
    }
    let theta: Vec<f64> = theta.iter().map(|value| value / min_margin).collect();
    let objective = problem.penalty.value(&theta[1..]);
    // If rounding the intercept for the user leaves some y f(x) below 1, the bound is reduced to match.
    let reached = problem.min_margin(&design.scores(&design.as_stated(&theta))).clamp(0.0, 1.0);
    (theta, Gap { objective, bound: 2.0 * (reached / margin_bound).powi(2) })
}
