//! The exact linear SVM for tall data: an augmented Lagrangian with semismooth Newton steps
//! (Yan and Li, 2020).
//!
//! With αᵢ′ = clip(αᵢ + σ(1 − yᵢfᵢ), 0, C), the hinge becomes a smooth loss whose slope is −yᵢαᵢ′ and
//! whose curvature is σ on the few rows with αᵢ′ inside its box. Newton's method minimises that,
//! then α becomes α′ and σ grows. The squared hinge is such a loss already. Both stop on the
//! duality gap.

use crate::{
    Error, Result, StopReason,
    classifier::progress::Watcher,
    linalg::{
        simd::dispatch,
        vector::{dot, spread},
    },
    optimize::{
        self, Goal, Method, Objective, Point,
        dual::{Certified, TwoClass, gap_report, relative_gap},
        minimize,
        newton::{Linear, Newton},
        proximal::Proximal,
    },
    svm::{Loss, forms::LEAST_MARGIN},
};

/// The factor by which σ grows, and the most times that it does.
const GROWTH: f64 = 3.0;
const MAX_GROWTHS: i32 = 16;
/// Rounds of the multipliers after which the gap is not going to close.
const MAX_ROUNDS: usize = 60;
/// The most rows whose α are polished. These suffice, and stay in the cache from sweep to sweep.
const POLISHED_ROWS: usize = 8000;

/// The σ and the cap of a row are these factors times its cost.
struct Smoothed<'a> {
    problem: TwoClass<'a>,
    alpha: Vec<f64>,
    sigma: f64,
    cap: f64,
}

impl optimize::Loss for Smoothed<'_> {
    fn evaluate(&self, first: usize, scores: &[f64], slopes: &mut [f64], curvatures: &mut [f64]) -> f64 {
        let (count, sigma, cap) = (scores.len(), self.sigma, self.cap);
        let [signs, costs, alpha] =
            [self.problem.signs, self.problem.costs, &self.alpha].map(|all| &all[first..][..count]);
        let mut losses = vec![0.0; count];
        dispatch!(|_simd| {
            let rows = scores.iter().zip(signs).zip(costs.iter().zip(alpha));
            let outputs = losses.iter_mut().zip(slopes.iter_mut().zip(curvatures.iter_mut()));
            for (((score, sign), (cost, alpha)), (loss, (slope, curvature))) in rows.zip(outputs) {
                let free = alpha / cost + sigma * (1.0 - sign * score);
                let clipped = if free < 0.0 {
                    0.0
                } else if free > cap {
                    cap
                } else {
                    free
                };
                *loss = clipped * (free - clipped / 2.0);
                *slope = -sign * cost * clipped;
                *curvature = if free == clipped { sigma * cost } else { 0.0 };
            }
        });
        dot(&losses, costs) / sigma
    }
}

/// The state between rounds.
struct Lagrangian<'a> {
    smoothed: Smoothed<'a>,
    point: Point,
    newton: Newton,
    proximal: Proximal,
    steps: usize,
}

impl<'a> Lagrangian<'a> {
    fn new(problem: TwoClass<'a>, theta: Vec<f64>, sigma: f64, cap: f64) -> Self {
        let smoothed = Smoothed { problem, alpha: vec![0.0; problem.signs.len()], sigma, cap };
        let point =
            Objective { design: problem.design, loss: &smoothed, penalty: problem.penalty }.point(theta);
        let mut newton = Newton::new(Linear::Auto);
        // The rows with curvature change from step to step, so an old factor is of little use.
        newton.cheap = 30.0;
        Self { smoothed, point, newton, proximal: Proximal::default(), steps: 0 }
    }

    /// Takes some steps on the smooth problem. Returns α′, and whether there is more to be gained.
    fn round(
        &mut self,
        tolerance: f64,
        max_steps: usize,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, bool)> {
        let Smoothed { problem, sigma, .. } = self.smoothed;
        let objective = Objective { design: problem.design, loss: &self.smoothed, penalty: problem.penalty };
        if self.steps > 0 {
            objective.refresh(&mut self.point);
        }
        self.newton.flat = 1e-6 * sigma * problem.costs[0];
        let method: &mut dyn Method =
            if problem.penalty.lasso > 0.0 { &mut self.proximal } else { &mut self.newton };
        let goal = Goal { tolerance, max_iterations: max_steps, floor: 0.0 };
        let report = watcher.aside(|watcher| minimize(method, &objective, &mut self.point, goal, watcher))?;
        self.steps += report.iterations();
        Ok((
            self.point.slopes.iter().map(|slope| slope.abs()).collect(),
            report.stop_reason() == StopReason::IterationLimit,
        ))
    }
}

/// Solves the soft margin from `theta`. An iteration is a Newton step.
pub(super) fn soft_margin(
    problem: TwoClass<'_>,
    loss: Loss,
    theta: Vec<f64>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Certified> {
    let (sigma, cap) = if loss == Loss::Hinge { (1.0, 1.0) } else { (2.0, f64::INFINITY) };
    let mut state = Lagrangian::new(problem, theta, sigma, cap);
    let (mut bound, mut best) = (0.0f64, (f64::INFINITY, Vec::new(), Vec::new()));
    let mut inner = if loss == Loss::Hinge { 3e-3 } else { goal.tolerance };
    let mut round = 0;
    while round < MAX_ROUNDS {
        // The gap often closes before a round is through, so it is checked every few steps.
        let steps = if loss == Loss::Hinge { 4 + state.steps / 10 } else { 50 };
        let (alpha, unfinished) =
            state.round(inner, steps.min(goal.max_iterations - state.steps), watcher)?;
        let Point { theta, scores, curvatures, .. } = &state.point;
        let primal = problem.primal(&loss, theta, scores);
        // The dual suffers most from a loose round, in just the directions that coordinate ascent mends.
        let polished = (loss == Loss::Hinge && problem.penalty.lasso == 0.0 && round > 0).then(|| {
            let free: Vec<usize> = (0..alpha.len()).filter(|&row| curvatures[row] > 0.0).collect();
            let free: Vec<usize> = spread(free.len(), POLISHED_ROWS).map(|at| free[at]).collect();
            let sweeps = (2 * alpha.len() / (free.len() + 1)).min(30);
            problem.polish(&loss, &alpha, theta[0], free, sweeps)
        });
        let dual = problem.lower_bound(&loss, polished.as_ref().unwrap_or(&alpha));
        if primal < best.0 {
            best = (primal, state.point.theta.clone(), alpha.clone());
        }
        bound = bound.max(dual);
        let gap = relative_gap(best.0, bound);
        watcher.approach(state.steps, gap, goal.tolerance)?;
        if gap <= goal.tolerance || state.steps >= goal.max_iterations {
            break;
        }
        if unfinished {
            continue;
        }
        round += 1;
        inner = (inner * if loss == Loss::Hinge { 0.2 } else { 0.01 }).min(0.03 * gap).max(1e-15);
        if loss == Loss::Hinge {
            state.smoothed.alpha = alpha;
            state.smoothed.sigma = (state.smoothed.sigma * GROWTH).min(GROWTH.powi(MAX_GROWTHS));
        }
    }
    let (primal, theta, alpha) = best;
    if !primal.is_finite() {
        return Err(Error::Overflow { what: "the objective" });
    }
    let report = gap_report(
        primal,
        relative_gap(primal, bound),
        goal.tolerance,
        state.steps,
        otherwise(state.steps, goal),
    );
    Ok(Certified { theta, alpha, report })
}

fn otherwise(steps: usize, goal: Goal) -> StopReason {
    if steps >= goal.max_iterations { StopReason::IterationLimit } else { StopReason::Stalled }
}

/// Solves the hard margin, for costs of 1. Any feasible α bounds the margin by 2‖v‖/Σα, and where
/// the classes overlap that bound falls as σ grows.
pub(super) fn hard_margin(problem: TwoClass<'_>, goal: Goal, watcher: &mut Watcher<'_>) -> Result<Certified> {
    let radius = problem.design.mean_square().sqrt();
    let sigma = if radius > 0.0 { (radius * radius).recip() } else { 1.0 };
    let mut state = Lagrangian::new(problem, vec![0.0; problem.design.width() + 1], sigma, f64::INFINITY);
    let mut margin_bound = f64::INFINITY;
    for round in 1.. {
        state.smoothed.alpha = state.round(1e-13, (goal.max_iterations - state.steps).min(50), watcher)?.0;
        let (alpha, v) = problem.feasible(&state.smoothed.alpha);
        margin_bound = margin_bound.min(2.0 * dot(&v, &v).sqrt() / alpha.iter().sum::<f64>());
        if margin_bound <= LEAST_MARGIN * radius {
            break;
        }
        // Any θ that separates the classes can be scaled to a margin of 1.
        let least = state
            .point
            .scores
            .iter()
            .zip(problem.signs)
            .map(|(score, sign)| score * sign)
            .fold(f64::INFINITY, f64::min);
        let theta: Vec<f64> =
            state.point.theta.iter().map(|value| if least > 0.0 { value / least } else { *value }).collect();
        let primal = problem.penalty.value(&theta[1..]);
        let gap = if least > 0.0 { relative_gap(primal, 2.0 / (margin_bound * margin_bound)) } else { 1.0 };
        watcher.approach(state.steps, gap, goal.tolerance)?;
        if gap <= goal.tolerance || state.steps >= goal.max_iterations || round == MAX_ROUNDS {
            let report = gap_report(primal, gap, goal.tolerance, state.steps, otherwise(state.steps, goal));
            return Ok(Certified { theta, alpha, report });
        }
        state.smoothed.sigma = (state.smoothed.sigma * GROWTH * GROWTH).min(1e14 * sigma);
    }
    Err(Error::NotSeparable { margin_bound, cure: "set a finite C, or use a kernel".into() })
}
