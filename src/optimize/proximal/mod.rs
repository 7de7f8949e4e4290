//! Proximal Newton for the lasso and the elastic net (Lee, Sun and Saunders, 2014).
//!
//! Each step minimises the loss's quadratic model plus the penalty (`subproblem`) over the features in
//! use and those that most want to enter (`working_set`). Once no feature outside the set wants to, the
//! fall that the model predicts estimates the excess.

mod columns;
mod damping;
mod quadratic;
mod subproblem;
mod working_set;

use self::{
    columns::Columns,
    damping::Damping,
    quadratic::{Explicit, Implicit, Quadratic},
    subproblem::Subproblem,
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

/// The most features for which the Hessian is formed. Beyond them, a Gram matrix costs more than the
/// sweeps that it saves.
const MAX_EXPLICIT_DENSE: usize = 2000;
const MAX_EXPLICIT_SPARSE: usize = 300;
/// A step that predicts at most this many times the tolerance is one of the last.
const NEAR: f64 = 10.0;

pub(crate) struct Proximal {
    damping: Damping,
    columns: Option<Columns>,
    /// Without a lasso, it finishes what coordinate descent could not.
    newton: Newton,
}

impl Default for Proximal {
    fn default() -> Self {
        Self { damping: Damping::default(), columns: None, newton: Newton::new(NewtonSystem::Auto) }
    }
}

/// What a subproblem proposes.
struct Proposal {
    direction: Vec<f64>,
    /// The step whose slopes make the dual point, if that is another.
    dual_direction: Option<Vec<f64>>,
    /// The fall of the objective that the model predicts.
    fall: f64,
    /// Whether that is the most that it can fall over all features.
    is_final: bool,
}

impl Proximal {
    fn propose(&mut self, objective: &Objective<'_>, point: &Point, aim: InnerTolerance) -> Result<Proposal> {
        let design = objective.design;
        let k = objective.outputs();
        let gradient = design.transposed(&point.derivatives);
        let set = WorkingSet::choose(&point.theta, &gradient, k, objective.penalty.lasso);
        let damping = self.damping.diagonal(design, point, &set, aim.is_high_accuracy());
        let quadratic: &dyn Quadratic = if k == 1 && suits_explicit(design, set.features.len()) {
            let is_rough = self.damping.hides_single_precision() && !aim.is_high_accuracy();
            let precision = if is_rough { Precision::Single } else { Precision::Double };
            &Explicit::new(&design.with_columns(set.features.clone()), point, precision)?
        } else {
            let copy = if self.columns.is_none() {
                4 * (design.stored + design.rows()) + 8 * design.size()
            } else {
                0
            };
            require_memory("a copy of the rows by columns", copy + design.working_numbers(k))?;
            let columns = self.columns.get_or_insert_with(|| Columns::new(design));
            &Implicit::new(columns, &set, point, self.damping.reach())
        };

        let mut subproblem = Subproblem::new(objective, quadratic, &set, &point.theta, &gradient, damping)?;
        let (mut solution, settled) = subproblem.descend(aim.suboptimality)?;
        let is_final = set.is_complete && self.damping.is_slight();
        let asks = is_final && aim.wants_dual(Some(solution.fall));
        let mut is_solved = settled;
        let mut for_dual = None;
        if asks && !objective.penalty.is_none() {
            subproblem.undamp(&mut solution);
            for_dual = subproblem.relax(&mut solution, aim)?;
        }
        if (asks || aim.is_high_accuracy() || !settled) && !objective.penalty.is_none() && for_dual.is_none()
        {
            is_solved |= subproblem.polish(&mut solution, aim, asks)?;
        }
        let direction = subproblem.direction(&solution, point.theta.len());
        let dual_direction = for_dual.map(|iterate| subproblem.direction(&iterate, point.theta.len()));
        Ok(Proposal {
            direction,
            dual_direction,
            fall: solution.fall,
            is_final: is_final && (is_solved || asks),
        })
    }
}

fn suits_explicit(design: &Design<'_>, features: usize) -> bool {
    if design.is_sparse() {
        !design.is_wide() && features <= MAX_EXPLICIT_SPARSE
    } else {
        features <= MAX_EXPLICIT_DENSE
    }
}

impl Method for Proximal {
    fn step(&mut self, objective: &Objective<'_>, point: &mut Point, aim: InnerTolerance) -> Result<Step> {
        if objective.penalty.lasso == 0.0 && aim.is_high_accuracy() {
            return self.newton.step(objective, point, aim);
        }
        let Proposal { direction, dual_direction, fall, is_final } = self.propose(objective, point, aim)?;
        let suboptimality = is_final.then_some(fall);
        let dual =
            dual_direction.map(|direction| Line::new(objective, point, &direction).predicted_derivatives());
        let line = Line::new(objective, point, &direction);
        let dual = dual.or_else(|| aim.wants_dual(suboptimality).then(|| line.predicted_derivatives()));
        let length = line.prefer_full_step(fall, Accuracy::of(aim.is_high_accuracy()));
        // With less damping, the next step may move where this one did not.
        let moved = length > 0.0 || !self.damping.is_slight();
        self.damping.adapt(length, fall <= NEAR * aim.suboptimality);
        Ok(Step { suboptimality, dual, moved })
    }
}
