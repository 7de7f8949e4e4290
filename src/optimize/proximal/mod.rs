//! Proximal Newton for the lasso and the elastic net (Lee, Sun and Saunders, 2014).
//!
//! Each step minimises the quadratic model of the loss plus the penalty (`subproblem`), over the features with
//! non-zero weights and those that most violate the optimality conditions (`working_set`). Once no feature outside
//! that set violates them, the decrease that the model predicts is an estimate of the suboptimality.

mod damping;
mod quadratic;
mod subproblem;
mod working_set;

use self::{
    damping::Damping,
    quadratic::{Explicit, Implicit, Quadratic},
    subproblem::{MIN_RELAXED, Subproblem},
    working_set::WorkingSet,
};
use super::{
    design::Design,
    gram::Precision,
    line::{Accuracy, Line},
    newton::{Newton, NewtonSystem},
    point::{Objective, Point},
    run::{InnerTolerance, Method, Step},
};
use crate::{error::Result, util::memory::require_memory};

/// The maximum number of dense features for which the Hessian is formed. With more, a Gram matrix costs more than the
/// sweeps that it saves.
const MAX_EXPLICIT_DENSE: usize = 2000;
/// The maximum number of sparse features for which the Hessian is formed. It is lower than for dense ones, because
/// sweeps over sparse columns are cheap.
const MAX_EXPLICIT_SPARSE: usize = 300;
/// The maximum number of coordinates of a softmax for which the Hessian is formed. It is lower than for one output,
/// because sweeps skip the many coordinates that are 0, and the Hessian does not.
const MAX_EXPLICIT_SOFTMAX: usize = 300;
/// A step whose predicted decrease is at most this many times the tolerance is near the minimum, where the damping
/// falls fast.
const NEAR: f64 = 10.0;

/// On a large working set, a step that changes some score by more than this is not the last. The derivative that it predicts
/// for that row may be infeasible, which would waste an expensive dual point.
const MAX_LAST_CHANGE: f64 = 0.3;
/// A step whose predicted decrease is below this fraction of the tolerance may be the last, however far it moves a score.
const SURELY_LAST: f64 = 0.01;

pub(crate) struct Proximal {
    damping: Damping,
    /// The columns of the design that may be non-zero, if the others are screened out. The constant is the first.
    screened: Option<Vec<usize>>,
    /// Finishes a problem without an L1 penalty, once a certificate has failed.
    newton: Newton,
}

impl Default for Proximal {
    fn default() -> Self {
        Self { damping: Damping::default(), screened: None, newton: Newton::new(NewtonSystem::Auto) }
    }
}

/// The step that solving a subproblem gives.
struct Proposal {
    direction: Vec<f64>,
    /// The step whose predicted derivatives give the dual point, if it differs from `direction`.
    dual_direction: Option<Vec<f64>>,
    /// The decrease of the objective that the model predicts.
    decrease: f64,
    /// Whether `decrease` is the maximum that the model allows over all features, and so estimates the suboptimality.
    is_final: bool,
}

impl Proximal {
    /// Prepares for the next fit of a path, which starts near its solution `theta`. Only the features with a weight,
    /// and those whose entry of `sums` is at least `min_sum` in size, are considered.
    pub(crate) fn screen(
        &mut self,
        design: &Design<'_>,
        theta: &[f64],
        sums: &[f64],
        min_sum: f64,
    ) -> Result<()> {
        design.by_columns()?;
        let k = design.outputs_of(theta);
        let may_enter = |&at: &usize| at < k || theta[at] != 0.0 || sums[at].abs() >= min_sum;
        let mut columns = Vec::from_iter((0..theta.len()).filter(may_enter).map(|at| at / k));
        columns.dedup();
        self.screened = Some(columns);
        self.damping.start_near_minimum();
        Ok(())
    }

    fn propose(
        &mut self,
        objective: &Objective<'_>,
        point: &Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Proposal> {
        let design = objective.design;
        let k = objective.outputs();
        let gradient = match &self.screened {
            Some(columns) => design.by_columns()?.transposed_product(&point.derivatives, Some(columns)),
            None => design.transposed(&point.derivatives),
        };
        let set = WorkingSet::choose(&point.theta, &gradient, k, objective.penalty.lasso);
        let damping = self.damping.diagonal(design, point, &set, inner_tolerance.is_high_accuracy());
        let quadratic: &dyn Quadratic = if suits_explicit(design, set.features.len(), k) {
            let is_rough = self.damping.hides_single_precision() && !inner_tolerance.is_high_accuracy();
            let precision = if is_rough { Precision::Single } else { Precision::Double };
            &Explicit::new(design, &set, point, precision)?
        } else {
            let columns = design.by_columns()?;
            let entries: usize = set.columns().map(|column| columns.column(column).values.len()).sum();
            require_memory("a copy of the rows by columns", 3 * entries + 2 * design.working_memory(k))?;
            &Implicit::new(columns, &set, point, self.damping.trust_radius())
        };

        let mut subproblem = Subproblem::new(objective, quadratic, &set, &point.theta, &gradient, damping)?;
        let (mut solution, settled) = subproblem.descend(inner_tolerance.suboptimality)?;
        let moves_far = || {
            let changes = design.scores(&subproblem.direction(&solution, point.theta.len()));
            changes.iter().any(|change| change.abs() > MAX_LAST_CHANGE)
        };
        let is_premature = set.features.len() >= MIN_RELAXED
            && (SURELY_LAST..=1.0).contains(&(solution.decrease / inner_tolerance.suboptimality))
            && moves_far();
        // The intercept's damping is a known fraction of its own curvature, so it cannot hide a large decrease.
        let is_undamped = self.damping.is_slight() || set.features.is_empty();
        let is_final = set.is_complete && is_undamped && !is_premature;
        let needs_dual = is_final && inner_tolerance.needs_dual(Some(solution.decrease));
        let mut is_solved = settled;
        let mut for_dual = None;
        if needs_dual && !objective.penalty.is_none() {
            subproblem.undamp(&mut solution);
            for_dual = subproblem.relax(&mut solution, inner_tolerance)?;
        }
        if (needs_dual || inner_tolerance.is_high_accuracy() || !(settled || is_premature))
            && !objective.penalty.is_none()
            && for_dual.is_none()
        {
            is_solved |= subproblem.polish(&mut solution, inner_tolerance, needs_dual)?;
        }
        let direction = subproblem.direction(&solution, point.theta.len());
        let dual_direction = for_dual.map(|iterate| subproblem.direction(&iterate, point.theta.len()));
        Ok(Proposal {
            direction,
            dual_direction,
            decrease: solution.decrease,
            is_final: is_final && (is_solved || needs_dual),
        })
    }
}

fn suits_explicit(design: &Design<'_>, features: usize, outputs: usize) -> bool {
    if outputs > 1 {
        !design.is_sparse() && (features + 1) * outputs <= MAX_EXPLICIT_SOFTMAX.min(design.rows())
    } else if design.is_sparse() {
        !design.is_wide() && features <= MAX_EXPLICIT_SPARSE
    } else {
        features <= MAX_EXPLICIT_DENSE.min(2 * design.rows())
    }
}

impl Method for Proximal {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Step> {
        if objective.penalty.lasso == 0.0 && inner_tolerance.is_high_accuracy() {
            return self.newton.step(objective, point, inner_tolerance);
        }
        let Proposal { direction, dual_direction, decrease, is_final } =
            self.propose(objective, point, inner_tolerance)?;
        let suboptimality = is_final.then_some(decrease);
        let dual = dual_direction
            .map(|direction| Line::new(objective, point, &direction).predicted_derivatives(None));
        let line = Line::new(objective, point, &direction);
        let dual = dual
            .or_else(|| inner_tolerance.needs_dual(suboptimality).then(|| line.predicted_derivatives(None)));
        let length = line.prefer_full_step(decrease, Accuracy::of(inner_tolerance.is_high_accuracy()));
        // With less damping, the next step may move where this one did not.
        let moved = length > 0.0 || !self.damping.is_slight();
        self.damping.adapt(length, decrease <= NEAR * inner_tolerance.suboptimality);
        Ok(Step { suboptimality, dual, moved })
    }
}
