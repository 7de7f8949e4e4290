//! Whether the unpenalised problem has a finite optimum. A small gradient proves nothing.
//!
//! There is none exactly if some direction lowers no margin and raises one (Albert and Anderson, 1984).
//! Near the infimum the Newton step nearly always shows which is the case: it either is such a
//! direction, or yields weights that rule one out. Only if it does neither does `program.rs` decide.

mod margins;
mod program;

use self::margins::Margins;
use super::loss::LogLoss;
use crate::{
    error::{Error, Result},
    numeric::vector::largest,
    optimize::{Goal, InnerTolerance, Loss, Newton, NewtonSystem, Objective, Point, Run},
    progress::Watcher,
};

/// Up to this many parameters, the check uses the exact Hessian and a linear program.
pub(super) const MAX_EXACT_SIZE: usize = 2001;
/// How near to the infimum the check starts, and the most steps that it takes in all.
const TOLERANCE: f64 = 1e-7;
const MAX_STEPS: usize = 100;
/// The Newton steps that are looked at. Careful steps between them make far rows fade.
const LOOKS: u32 = 4;
/// Up to this margin, a row's curvature is large enough to count in the Hessian.
const VISIBLE_MARGIN: f64 = 16.0;
/// Beyond this margin it is nothing, even times the square of a far cell.
const LOST_MARGIN: f64 = 200.0;
/// A column that earlier ones explain to within this share leaves a direction flat.
const MIN_INDEPENDENCE: f64 = 1e-9;
/// The most that a Newton step may lower a wrong class's score against its row's mean, for the optimum
/// to be finite. The proof needs less than 1, and quasi-separated data sits at exactly 1.
const MAX_FALL: f64 = 0.5;

/// An objective below which every margin must be positive.
pub(super) fn floor(loss: &LogLoss) -> f64 {
    loss.costs.iter().copied().fold(f64::INFINITY, f64::min) * std::f64::consts::LN_2
}

/// Errs if the classes are separated, and else tells whether the optimum is known to be finite.
pub(super) fn check(
    objective: &Objective<'_>,
    loss: &LogLoss,
    theta: &[f64],
    watcher: &mut Watcher<'_>,
) -> Result<bool> {
    let margins = Margins::new(objective.design, loss);
    let by_newton = by_newton_steps(objective, &margins, theta, watcher);
    // Separated rows lose all their curvature, and Newton's method can then fail as if by an overflow.
    if matches!(by_newton, Ok(false) | Err(Error::Overflow { .. }))
        && theta.len() <= MAX_EXACT_SIZE
        && let Some(rises) = program::has_rising_direction(&margins)?
    {
        return if rises { Err(Error::separation(false)) } else { by_newton.map(|_| true) };
    }
    by_newton
}

/// What a few Newton steps near the infimum show, in the same form.
fn by_newton_steps(
    objective: &Objective<'_>,
    margins: &Margins<'_>,
    theta: &[f64],
    watcher: &mut Watcher<'_>,
) -> Result<bool> {
    let is_small = theta.len() <= MAX_EXACT_SIZE;
    let mut newton = Newton::new(if is_small { NewtonSystem::Direct } else { NewtonSystem::Conjugate });
    let mut run = Run::new(objective, theta.to_vec());
    for look in 0..LOOKS {
        run.failures = look;
        let goal = Goal { tolerance: TOLERANCE, max_iterations: MAX_STEPS, floor: floor(margins.loss) };
        run.approach(&mut newton, objective, goal, watcher)?;
        if margins.all_rise(&run.point.theta) {
            return Err(Error::separation(true));
        }
        let held = without_lost_margins(margins, &run.point);
        let aim = InnerTolerance { suboptimality: f64::INFINITY, proves: false, failures: 0 };
        let direction = newton.direction(objective, &held, aim)?;
        if direction.solved && proves_finite(objective, margins, &held, &direction.step)? {
            return Ok(true);
        }
        if margins.is_rising(&direction.step) {
            return Err(Error::separation(false));
        }
    }
    Ok(false)
}

/// The point as if the lost margins were not part of the problem.
fn without_lost_margins(margins: &Margins<'_>, point: &Point) -> Point {
    let mut held = point.clone();
    for margin in margins.of(&point.scores).filter(|margin| margin.size > LOST_MARGIN) {
        let at = margins.position(margin.row, margin.other);
        held.derivatives[at] = 0.0;
        held.curvatures[at] = 0.0;
    }
    held
}

/// The Newton step yields weights with which the margins balance. If all are positive, no direction can
/// raise one of those margins without lowering another.
fn proves_finite(
    objective: &Objective<'_>,
    margins: &Margins<'_>,
    point: &Point,
    step: &[f64],
) -> Result<bool> {
    let loss = margins.loss;
    let k = loss.outputs();
    let changes = objective.design.scores(step);
    let probability =
        |at: usize| if k == 1 { point.derivatives[at].abs() } else { point.curvatures[at] } / loss.costs[at / k];
    let means: Vec<f64> = (0..loss.targets.len())
        .map(|row| (row * k..(row + 1) * k).map(|at| probability(at) * changes[at]).sum())
        .collect();
    let stays_positive = |margin: margins::Margin| {
        let at = margins.position(margin.row, margin.other);
        let fall =
            if k == 1 { (1.0 - probability(at)) * margin.size } else { means[margin.row] - changes[at] };
        point.curvatures[at] == 0.0 || fall < MAX_FALL
    };
    if !margins.of(&changes).all(stays_positive) {
        return Ok(false);
    }
    // Rows that are all but certain may have been lost to rounding. They do not matter if the other rows
    // alone leave no direction flat.
    if largest(margins.of(&point.scores).map(|margin| margin.size)) < VISIBLE_MARGIN {
        return Ok(true);
    }
    Ok(step.len() <= MAX_EXACT_SIZE && has_full_rank(objective, point)?)
}

fn has_full_rank(objective: &Objective<'_>, point: &Point) -> Result<bool> {
    let design = objective.design;
    // These directions change no margin: a common shift of all classes, and an absent intercept.
    let absent_intercepts = usize::from(!design.has_intercept());
    let always_flat = match objective.outputs() {
        1 => absent_intercepts,
        k => design.size() + absent_intercepts * (k - 1),
    };
    let (factor, _) = Newton::exact(objective, point)?;
    Ok(factor.independence().filter(|&share| share < MIN_INDEPENDENCE).count() <= always_flat)
}
