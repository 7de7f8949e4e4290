//! The outer loop of every method. It takes steps until the method's estimate is within the tolerance, and then
//! checks the certificate. If that fails, it continues in *high-accuracy mode*, in which methods use fewer
//! approximations.

use super::{
    certificate::{Certificate, Gap},
    point::{Objective, Point},
};
use crate::{
    error::{Error, Result},
    progress::Watcher,
    report::{FitReport, StopReason},
};

/// The fraction of the tolerance that the error of an inexactly solved last step may use up.
const INEXACT_FRACTION: f64 = 0.5;
/// Each failed certificate multiplies the inner tolerances by this, so that the next attempt is more accurate.
const TIGHTENING: f64 = 0.01;
/// The minimum of the accumulated [`TIGHTENING`], so that the inner tolerances stay attainable.
const TIGHTEST: f64 = 1e-6;
/// A run has stalled once this many certificates in a row show no progress. An outlier's curvature can take that many
/// steps to decay, during which the objective changes by less than its rounding error.
const MAX_CHECKS_WITHOUT_PROGRESS: usize = 15;
/// A run has also stalled once this many certificates in a row follow a step that did not move the point, although
/// each failure tightened the inner tolerance.
const MAX_UNMOVED: usize = 4;
/// A gap within the square root of the tolerance is a near miss. One more ordinary step usually closes it, which is far
/// cheaper than a step in high-accuracy mode. After this many near misses, the next one counts as a failure.
const MAX_NEAR_MISSES: i32 = 2;
/// Each near miss multiplies the error that an inexactly solved last step may have by this.
const NEAR_MISS_TIGHTENING: f64 = 0.1;
/// The minimum relative decrease of the objective that counts as progress and not as rounding error.
const MIN_REAL_DECREASE: f64 = 1e-11;

/// In [`Run::attempt`], a step may be the last if its estimate is at most this fraction of the tolerance's square root.
/// The margin allows for the unknown constant in Newton's quadratic convergence.
const LAST_STEP_FRACTION: f64 = 0.1;

/// The stopping criteria of a solver.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// The tolerance on the suboptimality, relative to the objective.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// An objective below this ends the run at once.
    pub floor: f64,
}

impl Goal {
    pub(crate) fn new(tolerance: f64, max_iterations: usize) -> Self {
        Self { tolerance, max_iterations, floor: 0.0 }
    }

    /// The stop reason for a solver that has stopped after this many `iterations` without converging.
    pub(crate) fn stop_reason(self, iterations: usize) -> StopReason {
        if iterations >= self.max_iterations { StopReason::IterationLimit } else { StopReason::Stalled }
    }
}

/// How accurate one step of a [`Method`] has to be.
#[derive(Clone, Copy)]
pub(crate) struct InnerTolerance {
    /// The absolute suboptimality at or below which the method's estimate counts as converged.
    pub suboptimality: f64,
    /// The estimate of the suboptimality at or below which a step may be the last. It is at least `suboptimality`.
    pub last_step: f64,
    /// Whether a step that may be the last must supply [`Step::dual`].
    pub supplies_dual: bool,
    /// The number of certificates that have failed so far. Any failure turns on high-accuracy mode, and each tightens
    /// the tolerances.
    pub failures: u32,
    /// The number of certificates that have failed narrowly, each of which tightens only the last step.
    pub near_misses: i32,
}

impl InnerTolerance {
    /// The maximum that the error of an inexactly solved last step may add to the duality gap.
    pub(super) fn inexactness(self) -> f64 {
        self.suboptimality
            * INEXACT_FRACTION
            * self.tightening().min(NEAR_MISS_TIGHTENING.powi(self.near_misses))
    }

    /// The factor on inner tolerances, which starts at 1 and shrinks with each failed certificate.
    pub(super) fn tightening(self) -> f64 {
        TIGHTENING.powf(f64::from(self.failures)).max(TIGHTEST)
    }

    /// This tolerance with enough failures counted for the tightening to reach [`TIGHTEST`].
    pub(super) fn tightest(self) -> Self {
        Self { failures: self.failures.max(TIGHTEST.log(TIGHTENING).round() as u32), ..self }
    }

    pub(super) fn is_high_accuracy(self) -> bool {
        self.failures > 0
    }

    /// Whether a step with this estimate of the `suboptimality` must supply [`Step::dual`].
    pub(super) fn needs_dual(self, suboptimality: Option<f64>) -> bool {
        self.supplies_dual && suboptimality.is_some_and(|suboptimality| suboptimality <= self.last_step)
    }
}

/// The result of one iteration of a [`Method`].
pub(crate) struct Step {
    /// An estimate of the suboptimality before the step, if the method has one. It is not a bound.
    pub suboptimality: Option<f64>,
    /// The loss derivatives that the method predicts at the minimum, from which the certificate builds its dual
    /// point.
    pub dual: Option<Vec<f64>>,
    pub moved: bool,
}

/// An iterative method that improves a [`Point`] one step at a time.
pub(crate) trait Method {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Step>;
}

/// Why [`Run::approach`] returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The method's estimate is within the tolerance.
    Near,
    /// The last step did not move the point.
    Unmoved,
    /// The objective is below [`Goal::floor`].
    BelowFloor,
    /// The iteration limit was reached.
    OutOfSteps,
}

/// The state of one minimisation: the current point, and its history.
pub(crate) struct Run {
    pub point: Point,
    /// The objective at the start and after each step.
    history: Vec<f64>,
    /// Whether steps near the minimum must supply a dual point for the certificate.
    pub supplies_dual: bool,
    /// The number of failed certificates. Any failure turns on high-accuracy mode.
    pub failures: u32,
    near_misses: i32,
    /// The loss derivatives that the last step predicted for the certificate, if any.
    pub dual: Option<Vec<f64>>,
    /// A step may be the last if its estimate of the relative suboptimality is at most this, or at most the tolerance.
    last_step: f64,
}

impl Run {
    pub(crate) fn new(objective: &Objective<'_>, theta: Vec<f64>) -> Self {
        let point = objective.point(theta);
        Self {
            history: vec![objective.value(&point)],
            point,
            supplies_dual: false,
            failures: 0,
            near_misses: 0,
            dual: None,
            last_step: 0.0,
        }
    }

    pub(crate) fn steps(&self) -> usize {
        self.history.len() - 1
    }

    /// Takes steps of `method` until its own estimate of the suboptimality is within the tolerance of `goal`, or
    /// another [`Ending`] occurs. The step that gives that estimate is still taken, so the result is usually much
    /// more accurate.
    pub(crate) fn approach(
        &mut self,
        method: &mut dyn Method,
        objective: &Objective<'_>,
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<Ending> {
        let mut value = objective.value(&self.point);
        let mut estimate = f64::INFINITY;
        while self.steps() < goal.max_iterations {
            if !value.is_finite() {
                return Err(Error::Overflow { what: "the objective" });
            }
            let inner_tolerance = InnerTolerance {
                suboptimality: goal.tolerance * value,
                last_step: goal.tolerance.max(self.last_step) * value,
                supplies_dual: self.supplies_dual,
                failures: self.failures,
                near_misses: self.near_misses,
            };
            let step = method.step(objective, &mut self.point, inner_tolerance)?;
            self.dual = step.dual;
            estimate = step.suboptimality.map_or(estimate, |suboptimality| suboptimality.max(0.0) / value);
            value = objective.value(&self.point);
            self.history.push(value);
            watcher.approach(self.steps(), estimate, goal.tolerance)?;
            if step.suboptimality.is_some_and(|suboptimality| suboptimality <= inner_tolerance.last_step)
                && step.moved
            {
                return Ok(Ending::Near);
            } else if !step.moved {
                return Ok(Ending::Unmoved);
            } else if value < goal.floor {
                return Ok(Ending::BelowFloor);
            }
        }
        Ok(Ending::OutOfSteps)
    }

    /// Takes steps from a start that is near the minimum, and checks the certificate once. An exact Newton step about
    /// squares the suboptimality, so the check comes one step before [`Self::approach`] would return. Returns what
    /// [`Self::check`] does.
    pub(crate) fn attempt(
        &mut self,
        method: &mut dyn Method,
        (objective, certificate): (&Objective<'_>, &Certificate<'_>),
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<(FitReport, Vec<f64>)> {
        self.last_step = LAST_STEP_FRACTION * goal.tolerance.sqrt();
        self.approach(method, objective, goal, watcher)?;
        self.last_step = 0.0;
        self.check((objective, certificate), goal)
    }

    /// Checks the certificate once. Returns the report, and Xᵀ times the derivatives of the dual point.
    pub(crate) fn check(
        &mut self,
        (objective, certificate): (&Objective<'_>, &Certificate<'_>),
        goal: Goal,
    ) -> Result<(FitReport, Vec<f64>)> {
        objective.centre(&mut self.point.theta);
        let dual = certificate.dual_point(self.dual.take().unwrap_or_else(|| self.point.derivatives.clone()));
        let gap = certificate.evaluate(&self.point.theta, &dual)?;
        Ok((self.report(gap, goal), dual.sums))
    }

    fn report(&mut self, gap: Gap, goal: Goal) -> FitReport {
        let steps = self.steps();
        self.history[steps] = gap.objective;
        gap.report(goal.tolerance, steps, goal.stop_reason(steps))
            .with_objective_history(self.history.clone())
    }

    /// Checks the certificate, and takes more steps until the duality gap is within the tolerance, the run stalls, or
    /// it reaches a limit of `goal`. `ending` is what the preceding call of [`Self::approach`] returned.
    pub(crate) fn prove(
        &mut self,
        mut ending: Ending,
        method: &mut dyn Method,
        (objective, certificate): (&Objective<'_>, &Certificate<'_>),
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<FitReport> {
        let mut best = Gap::UNKNOWN;
        let mut checks_without_progress = 0;
        let mut unmoved = 0;
        let gap = loop {
            objective.centre(&mut self.point.theta);
            let derivatives = self.dual.take().unwrap_or_else(|| self.point.derivatives.clone());
            let gap = certificate.evaluate(&self.point.theta, &certificate.dual_point(derivatives))?;
            let gap = Gap { bound: gap.bound.max(best.bound), ..gap };
            let decreased = gap.objective < best.objective * (1.0 - MIN_REAL_DECREASE);
            let halved = gap.relative() < best.relative() / 2.0;
            checks_without_progress = if decreased || halved { 0 } else { checks_without_progress + 1 };
            unmoved = if ending == Ending::Unmoved { unmoved + 1 } else { 0 };
            let stalled = checks_without_progress >= MAX_CHECKS_WITHOUT_PROGRESS || unmoved >= MAX_UNMOVED;
            let ended = self.steps() >= goal.max_iterations || ending == Ending::BelowFloor;
            if gap.is_within(goal.tolerance) || stalled || ended {
                break gap;
            }
            best = Gap { objective: gap.objective.min(best.objective), ..gap };

            // Cached scores that were once much larger carry rounding errors, and no longer match θ.
            objective.recompute(&mut self.point);
            if self.near_misses < MAX_NEAR_MISSES && gap.is_within(goal.tolerance.sqrt()) {
                self.near_misses += 1;
            } else {
                self.failures += 1;
            }
            ending = self.approach(method, objective, goal, watcher)?;
        };
        Ok(self.report(gap, goal))
    }
}
