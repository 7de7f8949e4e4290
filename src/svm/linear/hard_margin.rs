//! The hard margin: minimise ½‖w‖² with every y f(x) at least 1, by an augmented Lagrangian.
//!
//! Its certificate is a duality gap of its own. Any θ that separates the classes can be scaled to a margin
//! of 1, and any α ≥ 0 with Σ αᵢyᵢ = 0 shows that no margin is wider than 2‖v‖/Σα. Where the classes
//! overlap, that bound falls as σ grows.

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

/// The factor by which σ grows in a round, and in all.
const GROWTH: f64 = 9.0;
const MAX_GROWTH: f64 = 1e14;
/// Rounds after which the gap is not going to close.
const MAX_ROUNDS: usize = 60;
/// The rounds after which steps are taken with care. Most problems need fewer.
const CARELESS_ROUNDS: usize = 16;
/// A round is solved exactly, as the bound on the margin is of no use otherwise; but in so many steps.
const ROUND_TOLERANCE: f64 = 1e-13;
const MAX_ROUND_STEPS: usize = 50;

/// The costs of `problem` are 1.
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
            let report = gap.report(goal.tolerance, steps, goal.shortfall(steps));
            return Ok(Solution { theta, alpha: smoothed.alpha, report });
        }
        run.failures = round.saturating_sub(CARELESS_ROUNDS) as u32;
        smoothed.sigma = (GROWTH * smoothed.sigma).min(MAX_GROWTH / square);
        smoothed.objective().refresh(&mut run.point);
    }
    Err(Error::not_separable(
        margin_bound,
        "set a finite C, use a kernel, or scale columns whose units differ",
    ))
}

/// A width that no margin exceeds.
fn widest_margin(problem: TwoClass<'_>, alpha: &[f64]) -> f64 {
    let mut signed: Vec<f64> = alpha.iter().zip(problem.signs).map(|(alpha, sign)| alpha * sign).collect();
    if problem.design.has_intercept() {
        balance_signs(&mut signed);
    }
    let v = &problem.design.transposed(&signed)[1..];
    2.0 * dot(v, v).sqrt() / dot(&signed, problem.signs)
}

/// θ with a least margin of 1 if it separates the classes, and the gap of the model that it stands for.
fn scaled_to_margin(problem: TwoClass<'_>, theta: &[f64], margin_bound: f64) -> (Vec<f64>, Gap) {
    let design = problem.design;
    let least = problem.min_margin(&design.scores(theta));
    if least <= 0.0 {
        return (theta.to_vec(), Gap { objective: problem.penalty.value(&theta[1..]), bound: 0.0 });
    }
    let theta: Vec<f64> = theta.iter().map(|value| value / least).collect();
    let objective = problem.penalty.value(&theta[1..]);
    // If the user's intercept leaves a margin short of 1, the bound is shortened by as much.
    let reached = problem.min_margin(&design.scores(&design.as_stated(&theta))).clamp(0.0, 1.0);
    (theta, Gap { objective, bound: 2.0 * (reached / margin_bound).powi(2) })
}
