//! What the linear solvers share: penalty + Σ cost · loss(x·W + b) over the rows of a [`Design`].
//!
//! The parameters θ are a row-major matrix with a column for each output. Its first row holds the
//! intercepts, and the others the weights of one feature each.

mod columns;
mod compact;
pub(crate) mod descent;
mod design;
pub(crate) mod dual;
pub(crate) mod gram;
mod model;
pub(crate) mod newton;
mod penalty;
mod point;
mod preconditioner;
pub(crate) mod proximal;
mod quadratic;
mod sums;

pub(crate) use self::{
    design::{Design, Reader},
    model::{LinearModel, linear_settings},
    penalty::{Penalty, soft_threshold},
    point::{Loss, Objective, Point},
};
use crate::{FitReport, Result, StopReason, classifier::progress::Watcher};

/// When a solver is to stop.
#[derive(Clone, Copy)]
pub(crate) struct Goal {
    /// For the estimated distance of the objective from its minimum, relative to the objective.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// An objective below this ends the search at once.
    pub floor: f64,
}

/// What one iteration of a solver found.
pub(crate) struct Step {
    /// How far the objective was from its minimum before the step, if the solver can tell.
    pub excess: Option<f64>,
    pub moved: bool,
}

/// A method that improves a point.
pub(crate) trait Method {
    /// `enough` is the excess that would count as converged.
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        enough: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Step>;
}

/// Steps until the excess is within the tolerance. The step that shows this is still taken, so the
/// result is usually much better than the measure that is reported.
pub(crate) fn minimize(
    method: &mut dyn Method,
    objective: &Objective<'_>,
    point: &mut Point,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<FitReport> {
    let (mut history, mut stop, mut optimality) =
        (vec![objective.value(point)], StopReason::IterationLimit, None);
    while history.len() <= goal.max_iterations {
        let value = history[history.len() - 1];
        if !value.is_finite() {
            return Err(crate::Error::Overflow { what: "the objective" });
        }
        let step = method.step(objective, point, goal.tolerance * value, watcher)?;
        history.push(objective.value(point));
        let measure = step.excess.map(|excess| if excess > 0.0 { excess / value } else { 0.0 });
        optimality = measure.or(optimality);
        watcher.approach(history.len() - 1, optimality.unwrap_or(f64::INFINITY), goal.tolerance)?;
        let converged = measure.is_some_and(|measure| measure <= goal.tolerance);
        if converged || !step.moved || value < goal.floor {
            stop = if converged { StopReason::Converged } else { StopReason::Stalled };
            break;
        }
    }
    let report = FitReport::new(stop, history.len() - 1)
        .with_objective(objective.value(point))
        .with_objective_history(history);
    Ok(optimality.into_iter().fold(report, FitReport::with_optimality))
}
