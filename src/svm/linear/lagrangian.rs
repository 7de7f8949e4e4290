//! The soft margin for data with many more rows than columns, by semismooth Newton steps.
//!
//! The squared hinge is smooth enough to be minimised directly. The hinge is solved by an augmented Lagrangian (Yan
//! and Li, 2020). Each *round* minimises a [`Smoothed`] loss, whose derivatives become the multipliers α of the next
//! round, and then increases the penalty parameter σ.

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

/// The factor by which σ grows after each round.
const GROWTH: f64 = 3.0;
/// The maximum of σ. Beyond it, rounding error dominates the Newton system.
const MAX_SIGMA: f64 = 4e7;
/// The σ at which the smoothed loss is the squared hinge.
const SQUARED_SIGMA: f64 = 2.0;
/// The squared hinge is solved to this fraction of the tolerance, because the duality gap stays open while rows are
/// still crossing the margin.
const SQUARED_TOLERANCE_FRACTION: f64 = 0.3;
/// A loss below this fraction of the penalty shows that σ is too large for Newton's method to take long steps.
const NEGLIGIBLE_LOSS_FRACTION: f64 = 0.02;
/// A σ that is too large is divided by the square of this. The squared hinge then restores σ by this factor at a
/// time.
const SIGMA_BACK_OFF: f64 = 10.0;
/// The first σ for the hinge. The free rows are then all those between the margin and the decision boundary.
const FIRST_SIGMA: f64 = 1.0;
/// The cap on α/cost for the hinge, whose α never exceeds the row's cost.
const HINGE_CAP: f64 = 1.0;
/// The limit on sweeps that polish a dual point, for when the free rows are so few that more would be affordable.
const POLISH_SWEEPS: usize = 30;
/// The limit on sweeps of polishing if the multipliers start near their optimum, and so leave less to correct.
const RESUMED_POLISH_SWEEPS: usize = 8;
/// The limit on rounds. A duality gap that is still open by then is not going to close.
const MAX_ROUNDS: usize = 80;
/// The tolerance of the first round. It is loose because the multipliers are still far from their optimum.
const FIRST_TOLERANCE: f64 = 3e-3;
/// The tolerance of the first round if the multipliers are already near their optimum.
const RESUMED_TOLERANCE: f64 = 1e-4;
/// The tolerance of each later round is at most this fraction of the one before, so that the rounds become exact.
const TOLERANCE_FRACTION: f64 = 0.2;
/// The tolerance of each later round is at most this fraction of the relative duality gap, so that it does not limit
/// the gap.
const GAP_FRACTION: f64 = 0.03;
/// The minimum tolerance of a round, which is about the rounding error of the objective.
const MIN_TOLERANCE: f64 = 1e-15;
/// The minimum number of Newton steps between checks within a round. The gap often closes before a round ends.
const MIN_STEPS: usize = 4;
/// The interval between checks grows by one step for every this many steps taken, so that long fits check less often.
const STEPS_PER_EXTRA_STEP: usize = 10;
/// A round that does not reduce the gap to this fraction of its last value switches later steps to high-accuracy
/// mode.
const EXPECTED_GAP_FRACTION: f64 = 0.7;
/// The number of first rounds, in which the gap need not yet fall by [`EXPECTED_GAP_FRACTION`] and the remedies for
/// slow fits are not used.
const ROUNDS_BEFORE_HIGH_ACCURACY: usize = 6;
/// When θ is scaled to a margin of 1, it is scaled further by this fraction, so that rounding cannot leave a margin
/// below 1.
const OVERSHOOT: f64 = 1e-12;

/// Solves the soft margin from `theta`. An iteration is a Newton step.
pub(in crate::svm) fn soft_margin(
    problem: TwoClass<'_>,
    theta: Vec<f64>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    match problem.loss {
        Loss::Hinge => {
            Lagrangian::new(Smoothed::new(problem, FIRST_SIGMA, HINGE_CAP), theta).solve(goal, watcher)
        }
        Loss::SquaredHinge => squared_hinge(problem, theta, goal, watcher),
    }
}

/// Solves the hinge from a `theta` whose margins are right to within about `1 / sigma`, and from the multipliers `alpha`.
pub(super) fn resume_hinge(
    problem: TwoClass<'_>,
    (theta, alpha, sigma): (Vec<f64>, Vec<f64>, f64),
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut smoothed = Smoothed::new(problem, sigma.clamp(FIRST_SIGMA, MAX_SIGMA), HINGE_CAP);
    smoothed.alpha = alpha;
    Lagrangian {
        tolerance: RESUMED_TOLERANCE,
        polish_sweeps: RESUMED_POLISH_SWEEPS,
        ..Lagrangian::new(smoothed, theta)
    }
    .solve(goal, watcher)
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
    run.supplies_dual = true;
    let near = Goal { tolerance: SQUARED_TOLERANCE_FRACTION * goal.tolerance, ..goal };
    let mut ending = first_round(&mut run, &mut inner, &mut smoothed, near, watcher)?;
    while smoothed.sigma < SQUARED_SIGMA {
        smoothed.sigma = (SIGMA_BACK_OFF * smoothed.sigma).min(SQUARED_SIGMA);
        smoothed.objective().refresh(&mut run.point);
        run.supplies_dual = smoothed.sigma == SQUARED_SIGMA;
        let goal =
            Goal { tolerance: if run.supplies_dual { near.tolerance } else { FIRST_TOLERANCE }, ..goal };
        ending = run.approach(inner.method_for(&smoothed), &smoothed.objective(), goal, watcher)?;
    }
    let objective = smoothed.objective();
    let method = inner.method_for(&smoothed);
    let report = run.prove(ending, method, (&objective, &problem.certificate()), goal, watcher)?;
    let report = report.with_objective_history(Vec::new());
    Ok(Solution { alpha: reported_alpha(problem, &run.point), theta: run.point.theta, report, dual: None })
}

/// Minimises the squared hinge from `theta` until Newton's own estimate meets `goal`, with no certificate.
pub(super) fn roughly_squared(
    problem: TwoClass<'_>,
    theta: Vec<f64>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Vec<f64>> {
    let mut smoothed = Smoothed::new(problem, SQUARED_SIGMA, f64::INFINITY);
    let mut run = Run::new(&smoothed.objective(), theta);
    first_round(&mut run, &mut Inner::new(problem), &mut smoothed, goal, watcher)?;
    Ok(run.point.theta)
}

/// The α at `point`, which identifies the support vectors. It is empty unless all rows are in memory, because a fit
/// on a shard does not record them.
fn reported_alpha(problem: TwoClass<'_>, point: &Point) -> Vec<f64> {
    if problem.design.is_in_memory() { multipliers(point) } else { Vec::new() }
}

/// Minimises the smoothed loss to the tolerance of `goal`. Every few steps, it reduces σ if that is too large.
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
        back_off_sigma(smoothed, run);
    }
}

/// Reduces σ if the loss is negligible beside the penalty. That happens when C is large and the classes are
/// separable. The loss then acts like a hard constraint, and every step stops at the first row that reaches the
/// margin.
fn back_off_sigma(smoothed: &mut Smoothed<'_>, run: &mut Run) {
    if run.point.loss < NEGLIGIBLE_LOSS_FRACTION * smoothed.objective().penalty_at(&run.point) {
        smoothed.sigma /= SIGMA_BACK_OFF * SIGMA_BACK_OFF;
        smoothed.objective().refresh(&mut run.point);
    }
}

/// The best θ so far.
struct Candidate {
    /// The objective at `theta`, computed from the solver's cached scores.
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
    polish_sweeps: usize,
    /// The tolerance of this round.
    tolerance: f64,
    /// The gap at the end of the last round.
    last_gap: f64,
    best: Candidate,
    best_dual: Option<DualPoint>,
}

impl<'a> Lagrangian<'a> {
    fn new(smoothed: Smoothed<'a>, theta: Vec<f64>) -> Self {
        let problem = smoothed.problem;
        let best = Candidate { estimate: f64::INFINITY, theta: theta.clone(), alpha: Vec::new() };
        Self {
            problem,
            inner: Inner::new(problem),
            run: Run::new(&smoothed.objective(), theta),
            smoothed,
            round: 0,
            polish_sweeps: POLISH_SWEEPS,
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
            let checks_certificate = is_last || gap.bound >= gap.objective * (1.0 - goal.tolerance);
            if checks_certificate {
                gap = self.problem.certificate().evaluate(&self.best.theta, &dual)?;
                if is_last || gap.is_within(goal.tolerance) {
                    let report = gap.report(goal.tolerance, steps, goal.stop_reason(steps));
                    let Candidate { theta, alpha, .. } = self.best;
                    return Ok(Solution { theta, alpha, report, dual: Some(dual.derivatives) });
                }
                self.best.estimate = gap.objective;
            }
            self.best_dual = self.kept(dual)?;
            if ending != Ending::OutOfSteps {
                self.next_round(gap.relative());
            } else if self.round == 0 {
                back_off_sigma(&mut self.smoothed, &mut self.run);
            }
            if checks_certificate {
                // The certificate failed, so the solver's cached scores may have drifted from θ.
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

    /// Keeps the current θ, or a slightly scaled copy of it, if its objective is the best so far.
    fn consider_primal(&mut self) {
        let Point { theta, scores, curvatures, .. } = &self.run.point;
        // Where C is large, a free row that is just inside the margin costs more than scaling w up does.
        let free_rows = (0..scores.len()).filter(|&row| curvatures[row] > 0.0);
        let min_margin = free_rows.map(|row| self.problem.signs[row] * scores[row]).fold(1.0, f64::min);
        let min_margin = self.problem.design.minimum(min_margin);
        let stretch = (min_margin > 0.0 && min_margin < 1.0 && self.round > ROUNDS_BEFORE_HIGH_ACCURACY)
            .then(|| (1.0 + OVERSHOOT) / min_margin);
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

    /// The best dual point among the earlier best and those that the current loss derivatives give.
    fn better_dual(&mut self) -> Result<DualPoint> {
        let polishes = self.problem.penalty.lasso == 0.0 && self.round > 0;
        let mut best = self.best_dual.take();
        if let Some(predicted) = self.run.dual.take() {
            best = self.better(best, || predicted)?;
        }
        if polishes {
            best = self
                .better(best, || polished_derivatives(self.problem, &self.run.point, self.polish_sweeps))?;
        }
        // Polishing disturbs Σ αᵢyᵢ = 0. Late in a difficult fit, that loses more than polishing gains.
        if !polishes || self.run.failures > 0 {
            best = self.better(best, || self.run.point.derivatives.clone())?;
        }
        Ok(best.expect("the derivatives give a dual point, polished or not"))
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

    /// The part of `dual` to keep while the next dual point is computed. A shard lacks the memory for the derivatives
    /// of two points, so it keeps only the bound. That costs a pass, so it keeps nothing in the first rounds, while
    /// the bound still rises in each.
    fn kept(&self, dual: DualPoint) -> Result<Option<DualPoint>> {
        if self.problem.design.is_in_memory() {
            Ok(Some(dual))
        } else if self.round > ROUNDS_BEFORE_HIGH_ACCURACY {
            self.problem.certificate().bound_only(&self.best.theta, dual).map(Some)
        } else {
            Ok(None)
        }
    }

    fn next_round(&mut self, gap: f64) {
        self.round += 1;
        if self.round > ROUNDS_BEFORE_HIGH_ACCURACY && gap > EXPECTED_GAP_FRACTION * self.last_gap {
            // σ amplifies the rounding error of a score in the loss derivatives. The derivatives that a Newton step
            // predicts do not have that error.
            self.run.supplies_dual = true;
            self.run.failures += 1;
        }
        self.last_gap = gap;
        self.tolerance = (TOLERANCE_FRACTION * self.tolerance).min(GAP_FRACTION * gap).max(MIN_TOLERANCE);
        self.smoothed
            .alpha
            .iter_mut()
            .zip(&self.run.point.derivatives)
            .for_each(|(alpha, derivative)| *alpha = derivative.abs());
        self.smoothed.sigma = (GROWTH * self.smoothed.sigma).min(MAX_SIGMA);
        self.smoothed.objective().refresh(&mut self.run.point);
    }
}
