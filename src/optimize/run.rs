//! The one loop around every method: step until the method thinks that it is done, ask the
//! certificate, and go on with more care if that says no.

use super::{
    certificate::{Certificate, Gap},
    point::{Objective, Point},
};
use crate::{
    error::{Error, Result},
    progress::Watcher,
    report::{FitReport, StopReason},
};

/// The share of the tolerance that an inexact last step may use up.
const INEXACT_FRACTION: f64 = 0.5;
/// Each failed certificate multiplies that share by this, down to a limit.
const TIGHTENING: f64 = 0.01;
const TIGHTEST: f64 = 1e-6;
/// A run has stalled once this many certificates in a row show no progress. A far row can take that
/// many steps to fade, during which the objective moves by less than its rounding.
const MAX_FRUITLESS: usize = 15;
/// Or once this many in a row follow a step that moved nothing, each with more care than the last.
const MAX_UNMOVED: usize = 4;
/// A relative fall of the objective that is more than rounding.
const REAL_FALL: f64 = 1e-11;

/// When a solver is to stop.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// For the excess, relative to the objective.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// An objective below this ends the run at once.
    pub floor: f64,
}

impl Goal {
    pub(crate) fn new(tolerance: f64, max_iterations: usize) -> Self {
        Self { tolerance, max_iterations, floor: 0.0 }
    }

    /// Why a solver that has not converged after so many iterations has stopped.
    pub(crate) fn shortfall(self, iterations: usize) -> StopReason {
        if iterations >= self.max_iterations { StopReason::IterationLimit } else { StopReason::Stalled }
    }
}

/// What one step is to achieve.
#[derive(Clone, Copy)]
pub(crate) struct InnerTolerance {
    /// The estimated excess that counts as near enough.
    pub suboptimality: f64,
    /// Whether a step that finds itself that near must supply [`Step::dual`].
    pub proves: bool,
    /// The certificates that have failed so far. Each is a reason to trust the method's short cuts less.
    pub failures: u32,
}

impl InnerTolerance {
    /// The most that the last step's own inexactness may add to the duality gap.
    pub(super) fn inexactness(self) -> f64 {
        self.suboptimality * INEXACT_FRACTION * self.tightening()
    }

    pub(super) fn tightening(self) -> f64 {
        TIGHTENING.powf(f64::from(self.failures)).max(TIGHTEST)
    }

    /// As if enough certificates had failed for the tightest aim.
    pub(super) fn tightest(self) -> Self {
        Self { failures: self.failures.max(TIGHTEST.log(TIGHTENING).round() as u32), ..self }
    }

    pub(super) fn is_high_accuracy(self) -> bool {
        self.failures > 0
    }

    pub(super) fn wants_dual(self, suboptimality: Option<f64>) -> bool {
        self.proves && suboptimality.is_some_and(|suboptimality| suboptimality <= self.suboptimality)
    }
}

/// What one iteration of a method found.
pub(crate) struct Step {
    /// An estimate of the excess before the step, if the method has one. It proves nothing.
    pub suboptimality: Option<f64>,
    /// The slopes that the method expects at the minimum, for the certificate.
    pub dual: Option<Vec<f64>>,
    pub moved: bool,
}

/// A way to improve a point.
pub(crate) trait Method {
    fn step(&mut self, objective: &Objective<'_>, point: &mut Point, aim: InnerTolerance) -> Result<Step>;
}

/// Why [`Run::approach`] returned.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The method's estimate is within the tolerance.
    Near,
    Unmoved,
    BelowFloor,
    OutOfSteps,
}

/// A point on its way to the minimum.
pub(crate) struct Run {
    pub point: Point,
    /// The objective at the start and after each step.
    history: Vec<f64>,
    /// See [`InnerTolerance`].
    pub proves: bool,
    pub failures: u32,
    /// What the last step left for the certificate.
    pub dual: Option<Vec<f64>>,
}

impl Run {
    pub(crate) fn new(objective: &Objective<'_>, theta: Vec<f64>) -> Self {
        let point = objective.point(theta);
        Self { history: vec![objective.value(&point)], point, proves: false, failures: 0, dual: None }
    }

    pub(crate) fn steps(&self) -> usize {
        self.history.len() - 1
    }

    /// Steps until the method's own estimate is within the tolerance. The step that shows this is
    /// still taken, so the result is usually much better than that.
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
            let aim = InnerTolerance {
                suboptimality: goal.tolerance * value,
                proves: self.proves,
                failures: self.failures,
            };
            let step = method.step(objective, &mut self.point, aim)?;
            self.dual = step.dual;
            estimate = step.suboptimality.map_or(estimate, |suboptimality| suboptimality.max(0.0) / value);
            value = objective.value(&self.point);
            self.history.push(value);
            watcher.approach(self.steps(), estimate, goal.tolerance)?;
            if step.suboptimality.is_some_and(|suboptimality| suboptimality <= aim.suboptimality)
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

    /// After an [`Self::approach`] with this `ending`: asks the certificate, and goes on until that is
    /// satisfied or nothing more can be done.
    pub(crate) fn prove(
        &mut self,
        mut ending: Ending,
        method: &mut dyn Method,
        (objective, certificate): (&Objective<'_>, &Certificate<'_>),
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<FitReport> {
        let mut best = Gap::UNKNOWN;
        let mut fruitless = 0;
        let mut unmoved = 0;
        let gap = loop {
            objective.centre(&mut self.point.theta);
            let derivatives = self.dual.take().unwrap_or_else(|| self.point.derivatives.clone());
            let gap = certificate.judge(&self.point.theta, &certificate.dual_point(derivatives))?;
            let gap = Gap { bound: gap.bound.max(best.bound), ..gap };

            let fell = gap.objective < best.objective * (1.0 - REAL_FALL);
            let halved = gap.relative() < best.relative() / 2.0;
            fruitless = if fell || halved { 0 } else { fruitless + 1 };
            unmoved = if ending == Ending::Unmoved { unmoved + 1 } else { 0 };
            let stalled = fruitless >= MAX_FRUITLESS || unmoved >= MAX_UNMOVED;
            let ended = self.steps() >= goal.max_iterations || ending == Ending::BelowFloor;
            if gap.is_within(goal.tolerance) || stalled || ended {
                break gap;
            }
            best = Gap { objective: gap.objective.min(best.objective), ..gap };

            // Cached scores drift from θ where they have once been much larger.
            objective.recompute(&mut self.point);
            self.failures += 1;
            ending = self.approach(method, objective, goal, watcher)?;
        };
        let steps = self.steps();
        self.history[steps] = gap.objective;
        Ok(gap
            .report(goal.tolerance, steps, goal.shortfall(steps))
            .with_objective_history(self.history.clone()))
    }
}
