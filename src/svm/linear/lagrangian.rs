//! The soft margin for tall data, by semismooth Newton steps.
//!
//! The squared hinge is smooth enough for them as it is. The hinge is solved by an augmented Lagrangian
//! (Yan and Li, 2020): each *round* minimises a [`Smoothed`] loss, whose slopes become the next round's
//! multipliers α, and then σ grows.

use super::{
    polish::polished_derivatives,
    problem::{Solution, TwoClass},
    smoothed::{Inner, Smoothed, multipliers},
};
use crate::{
    error::Result,
    optimize::{DualPoint, Ending, Gap, Goal, Point, Run},
    progress::Watcher,
    svm::hinge::Loss,
};

/// σ starts at 1, where the free rows are all those between the margin and the boundary. It grows by
/// this factor, up to a limit beyond which the Newton system is mostly rounding.
const GROWTH: f64 = 3.0;
const MAX_SIGMA: f64 = 4e7;
/// The σ of the squared hinge.
const SQUARED_SIGMA: f64 = 2.0;
/// Its solver aims at this share of the tolerance, as the gap stays open while rows still cross the margin.
const SQUARED_AIM: f64 = 0.01;
/// With a loss below this share of the penalty, σ is divided by the square of the second number. The squared
/// hinge then takes it back by that number at a time.
const STIFF_LOSS_FRACTION: f64 = 0.02;
const SOFTENING: f64 = 10.0;
/// The hinge starts smoothed over one whole margin, and its α never exceeds the row's cost.
const FIRST_SIGMA: f64 = 1.0;
const HINGE_CAP: f64 = 1.0;
/// Rounds after which the gap is not going to close.
const MAX_ROUNDS: usize = 80;
/// The tolerance of the first round. Each later one is this share of the last, and at most the second
/// share of the gap.
const FIRST_TOLERANCE: f64 = 3e-3;
const TOLERANCE_FRACTION: f64 = 0.2;
const GAP_FRACTION: f64 = 0.03;
const MIN_TOLERANCE: f64 = 1e-15;
/// The gap often closes before a round is through. It is looked at after these steps, and one more for
/// every so many that were taken.
const MIN_STEPS: usize = 4;
const STEPS_PER_EXTRA_STEP: usize = 10;
/// A round that does not bring the gap down to this share makes the later steps more careful.
const EXPECTED_GAP_FRACTION: f64 = 0.7;
/// The first rounds are not expected to.
const CARELESS_ROUNDS: usize = 6;
/// Scaling θ to a margin of 1 overshoots by this much, to be on the right side of rounding.
const OVERSHOOT: f64 = 1e-12;

/// Solves the soft margin from `theta`. An iteration is a Newton step.
pub(in crate::svm) fn soft_margin(
    problem: TwoClass<'_>,
    theta: Vec<f64>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    match problem.loss {
        Loss::Hinge => Lagrangian::new(problem, theta).solve(goal, watcher),
        Loss::SquaredHinge => squared_hinge(problem, theta, goal, watcher),
    }
}

fn squared_hinge(
    problem: TwoClass<'_>,
    theta: Vec<f64>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut smoothed = Smoothed::new(problem, SQUARED_SIGMA, f64::INFINITY);
    let mut inner = Inner::new(problem);
    let mut run = Run::new(&smoothed.objective(), theta);
    run.proves = true;
    let near = Goal { tolerance: SQUARED_AIM * goal.tolerance, ..goal };
    let mut ending = first_round(&mut run, &mut inner, &mut smoothed, near, watcher)?;
    while smoothed.sigma < SQUARED_SIGMA {
        smoothed.sigma = (SOFTENING * smoothed.sigma).min(SQUARED_SIGMA);
        smoothed.objective().refresh(&mut run.point);
        run.proves = smoothed.sigma == SQUARED_SIGMA;
        let goal = Goal { tolerance: if run.proves { near.tolerance } else { FIRST_TOLERANCE }, ..goal };
        ending = run.approach(inner.method_for(&smoothed), &smoothed.objective(), goal, watcher)?;
    }
    let objective = smoothed.objective();
    let method = inner.method_for(&smoothed);
    let report = run.prove(ending, method, (&objective, &problem.certificate()), goal, watcher)?;
    let report = report.with_objective_history(Vec::new());
    Ok(Solution { alpha: reported_alpha(problem, &run.point), theta: run.point.theta, report })
}

/// α tells the support vectors, which a fit of a shard does not keep.
fn reported_alpha(problem: TwoClass<'_>, point: &Point) -> Vec<f64> {
    if problem.design.is_whole() { multipliers(point) } else { Vec::new() }
}

/// Approaches the minimum of the smoothed loss, which it softens where that is too stiff.
fn first_round(
    run: &mut Run,
    inner: &mut Inner,
    smoothed: &mut Smoothed<'_>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Ending> {
    loop {
        let part = Goal { max_iterations: goal.max_iterations.min(run.steps() + MIN_STEPS), ..goal };
        let ending = run.approach(inner.method_for(smoothed), &smoothed.objective(), part, watcher)?;
        if ending != Ending::OutOfSteps || run.steps() >= goal.max_iterations {
            return Ok(ending);
        }
        soften(smoothed, run);
    }
}

/// Where C is large and the classes are separable, the loss is a wall around the feasible θ, and every step
/// ends at the next row that it meets. The sign of that is a loss that is nothing beside the penalty.
fn soften(smoothed: &mut Smoothed<'_>, run: &mut Run) {
    if run.point.loss < STIFF_LOSS_FRACTION * smoothed.objective().penalty_at(&run.point) {
        smoothed.sigma /= SOFTENING * SOFTENING;
        smoothed.objective().refresh(&mut run.point);
    }
}

/// The best θ so far.
struct Candidate {
    /// Its objective, by the solver's own scores.
    estimate: f64,
    theta: Vec<f64>,
    alpha: Vec<f64>,
}

struct Lagrangian<'a> {
    problem: TwoClass<'a>,
    smoothed: Smoothed<'a>,
    inner: Inner,
    run: Run,
    round: usize,
    /// The tolerance of this round.
    tolerance: f64,
    /// The gap at the end of the last round.
    last_gap: f64,
    best: Candidate,
    best_dual: Option<DualPoint>,
}

impl<'a> Lagrangian<'a> {
    fn new(problem: TwoClass<'a>, theta: Vec<f64>) -> Self {
        let smoothed = Smoothed::new(problem, FIRST_SIGMA, HINGE_CAP);
        let best = Candidate { estimate: f64::INFINITY, theta: theta.clone(), alpha: Vec::new() };
        Self {
            problem,
            inner: Inner::new(problem),
            run: Run::new(&smoothed.objective(), theta),
            smoothed,
            round: 0,
            tolerance: FIRST_TOLERANCE,
            last_gap: 1.0,
            best,
            best_dual: None,
        }
    }

    fn solve(mut self, goal: Goal, watcher: &mut Watcher<'_>) -> Result<Solution> {
        loop {
            let ending = self.take_steps(goal, watcher)?;
            self.consider_primal();
            let dual = self.better_dual()?;
            let steps = self.run.steps();
            let mut gap = Gap { objective: self.best.estimate, bound: dual.bound.max(0.0) };
            watcher.approach(steps, gap.relative(), goal.tolerance)?;

            let is_last = steps >= goal.max_iterations || self.round == MAX_ROUNDS;
            let is_judged = is_last || gap.bound >= gap.objective * (1.0 - goal.tolerance);
            if is_judged {
                gap = self.problem.certificate().judge(&self.best.theta, &dual)?;
                if is_last || gap.is_within(goal.tolerance) {
                    let report = gap.report(goal.tolerance, steps, goal.shortfall(steps));
                    return Ok(Solution { theta: self.best.theta, alpha: self.best.alpha, report });
                }
                self.best.estimate = gap.objective;
            }
            self.best_dual = self.kept(dual)?;
            if ending != Ending::OutOfSteps {
                self.next_round(gap.relative());
            } else if self.round == 0 {
                soften(&mut self.smoothed, &mut self.run);
            }
            if is_judged {
                // The certificate has said no, so the solver's own scores may have drifted.
                self.smoothed.objective().recompute(&mut self.run.point);
            }
        }
    }

    fn take_steps(&mut self, goal: Goal, watcher: &mut Watcher<'_>) -> Result<Ending> {
        let steps = self.run.steps();
        let max_iterations = goal.max_iterations.min(steps + MIN_STEPS + steps / STEPS_PER_EXTRA_STEP);
        let goal = Goal::new(self.tolerance, max_iterations);
        let method = self.inner.method_for(&self.smoothed);
        watcher.aside(|watcher| self.run.approach(method, &self.smoothed.objective(), goal, watcher))
    }

    fn consider_primal(&mut self) {
        let Point { theta, scores, curvatures, .. } = &self.run.point;
        // Where C is large, a free row that is a hair inside the margin costs more than a longer w.
        let free_rows = (0..scores.len()).filter(|&row| curvatures[row] > 0.0);
        let least = free_rows.map(|row| self.problem.signs[row] * scores[row]).fold(1.0, f64::min);
        let least = self.problem.design.least(least);
        let stretch =
            (least > 0.0 && least < 1.0 && self.round > CARELESS_ROUNDS).then(|| (1.0 + OVERSHOOT) / least);
        for factor in [1.0].into_iter().chain(stretch) {
            let scaled = |values: &[f64]| values.iter().map(|value| factor * value).collect::<Vec<_>>();
            let theta = scaled(theta);
            let estimate = if factor == 1.0 {
                self.problem.estimate(&theta, scores)
            } else {
                self.problem.estimate(&theta, &scaled(scores))
            };
            if estimate < self.best.estimate {
                self.best =
                    Candidate { estimate, theta, alpha: reported_alpha(self.problem, &self.run.point) };
            }
        }
    }

    /// The best dual point so far, which may be one that the slopes give now.
    fn better_dual(&mut self) -> Result<DualPoint> {
        let polishes = self.problem.penalty.lasso == 0.0 && self.round > 0;
        let mut best = self.best_dual.take();
        if let Some(predicted) = self.run.dual.take() {
            best = self.better(best, || predicted)?;
        }
        if polishes {
            best = self.better(best, || polished_derivatives(self.problem, &self.run.point))?;
        }
        // Polishing upsets the balance of the classes, which costs more than it gains late in a hard fit.
        if !polishes || self.run.failures > 0 {
            best = self.better(best, || self.run.point.derivatives.clone())?;
        }
        Ok(best.expect("the slopes give a point, polished or not"))
    }

    fn better(
        &self,
        best: Option<DualPoint>,
        derivatives: impl FnOnce() -> Vec<f64>,
    ) -> Result<Option<DualPoint>> {
        let best = best.map_or(Ok(None), |best| self.kept(best))?;
        let dual = self.problem.certificate().dual_point(derivatives());
        Ok(best.filter(|best| best.bound > dual.bound).or(Some(dual)))
    }

    /// What is kept of a dual point while the next is sought. A shard has no room for the slopes of two, so there only the bound
    /// is kept. That costs a pass, which does not pay while the bounds still rise from round to round.
    fn kept(&self, dual: DualPoint) -> Result<Option<DualPoint>> {
        if self.problem.design.is_whole() {
            Ok(Some(dual))
        } else if self.round > CARELESS_ROUNDS {
            self.problem.certificate().settled(&self.best.theta, dual).map(Some)
        } else {
            Ok(None)
        }
    }

    fn next_round(&mut self, gap: f64) {
        self.round += 1;
        if self.round > CARELESS_ROUNDS && gap > EXPECTED_GAP_FRACTION * self.last_gap {
            // The rounding of a score, times σ, spoils the slopes. Those that a step predicts are free of it.
            self.run.proves = true;
            self.run.failures += 1;
        }
        self.last_gap = gap;
        self.tolerance = (TOLERANCE_FRACTION * self.tolerance).min(GAP_FRACTION * gap).max(MIN_TOLERANCE);
        self.smoothed
            .alpha
            .iter_mut()
            .zip(&self.run.point.derivatives)
            .for_each(|(alpha, slope)| *alpha = slope.abs());
        self.smoothed.sigma = (GROWTH * self.smoothed.sigma).min(MAX_SIGMA);
        self.smoothed.objective().refresh(&mut self.run.point);
    }
}
