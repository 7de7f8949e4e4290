//! Checks whether the unpenalised problem has a finite optimum. A small gradient does not prove that it has.
//!
//! There is no finite optimum if and only if some direction lowers no margin and raises at least one (Albert and
//! Anderson, 1984). Near the infimum, the Newton step almost always decides the question: either it is such a
//! direction, or it yields weights that rule one out. Only if it does neither is `program.rs` run.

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

/// The maximum number of parameters for which the check uses the exact Hessian and `program.rs`. It also limits
/// inference and Firth's fit, which need that Hessian.
pub(super) const MAX_EXACT_SIZE: usize = 2001;
/// The tolerance to which the infimum is approached before the Newton step is examined.
const TOLERANCE: f64 = 1e-7;
/// The maximum total number of Newton steps that the check takes to approach the infimum.
const MAX_STEPS: usize = 100;
/// The maximum number of Newton steps that are examined. Between attempts the solver runs in high-accuracy mode, which
/// reduces the influence of outliers.
const MAX_ATTEMPTS: u32 = 4;
/// Below this margin, a row's curvature is large enough to register in the Hessian. Larger margins need a rank test.
const SMALL_CURVATURE_MARGIN: f64 = 16.0;
/// Above this margin, a row's curvature is negligible even when multiplied by the square of an outlying value, so the
/// margin is ignored.
const ZERO_CURVATURE_MARGIN: f64 = 200.0;
/// The Hessian has a flat direction for each column of which the earlier columns leave less than this fraction
/// unexplained.
const MIN_INDEPENDENCE: f64 = 1e-9;
/// To prove a finite optimum, the Newton step must lower each wrong class's score by less than this, relative to the
/// row's mean. The proof needs a bound below 1, and quasi-separated data gives exactly 1.
const MAX_DECREASE: f64 = 0.5;

/// The objective value below which every margin must be positive: ln 2 times the smallest cost. With offsets
/// there is none, because they alone can make the loss small.
pub(super) fn floor(loss: &LogLoss) -> f64 {
    if !loss.offsets.is_empty() {
        return 0.0;
    }
    loss.costs.iter().copied().fold(f64::INFINITY, f64::min) * std::f64::consts::LN_2
}

/// Checks for separation, starting from `theta`. Returns [`Error::Separation`] if the classes are separated, `true` if
/// the optimum is proven finite, and `false` if neither could be shown.
pub(super) fn check(
    objective: &Objective<'_>,
    loss: &LogLoss,
    theta: &[f64],
    watcher: &mut Watcher<'_>,
) -> Result<bool> {
    let margins = Margins::new(objective.design, loss);
    // Whether the classes are separated does not depend on the offsets, but the proof by Newton steps assumes none.
    if !loss.offsets.is_empty() {
        let loss = &LogLoss {
            offsets: Vec::new(),
            targets: loss.targets.clone(),
            costs: loss.costs.clone(),
            ..*loss
        };
        return check(&Objective { loss, ..*objective }, loss, &vec![0.0; theta.len()], watcher);
    }
    let by_newton = by_newton_steps(objective, &margins, theta, watcher);
    // The curvature of separated rows vanishes, which can make Newton's method fail with an overflow error.
    if matches!(by_newton, Ok(false) | Err(Error::Overflow { .. }))
        && theta.len() <= MAX_EXACT_SIZE
        && let Some(rises) = program::has_separating_direction(&margins)?
    {
        return if rises { Err(Error::separation(false)) } else { by_newton.map(|_| true) };
    }
    by_newton
}

/// Checks for separation with a few Newton steps near the infimum. Returns [`Error::Separation`] if the classes are
/// separated, `true` if the optimum is proven finite, and `false` if neither could be shown.
fn by_newton_steps(
    objective: &Objective<'_>,
    margins: &Margins<'_>,
    theta: &[f64],
    watcher: &mut Watcher<'_>,
) -> Result<bool> {
    let is_small = theta.len() <= MAX_EXACT_SIZE;
    let mut newton = Newton::new(if is_small { NewtonSystem::Direct } else { NewtonSystem::Conjugate });
    let mut run = Run::new(objective, theta.to_vec());
    for attempt in 0..MAX_ATTEMPTS {
        run.failures = attempt;
        let goal = Goal { tolerance: TOLERANCE, max_iterations: MAX_STEPS, floor: floor(margins.loss) };
        run.approach(&mut newton, objective, goal, watcher)?;
        if margins.all_positive(&run.point.theta) {
            return Err(Error::separation(true));
        }
        let reduced = without_large_margins(margins, &run.point);
        let inner_tolerance = InnerTolerance {
            near_misses: 0,
            suboptimality: f64::INFINITY,
            last_step: f64::INFINITY,
            supplies_dual: false,
            failures: 0,
        };
        let direction = newton.direction(objective, &reduced, inner_tolerance)?;
        if direction.solved && proves_finite(objective, margins, &reduced, &direction.step)? {
            return Ok(true);
        }
        if margins.is_separating(&direction.step) {
            return Err(Error::separation(false));
        }
    }
    Ok(false)
}

/// A copy of `point` in which the margins above [`ZERO_CURVATURE_MARGIN`] have no derivative and no curvature.
fn without_large_margins(margins: &Margins<'_>, point: &Point) -> Point {
    let mut reduced = point.clone();
    for margin in margins.of(&point.scores).filter(|margin| margin.size > ZERO_CURVATURE_MARGIN) {
        let at = margins.position(margin.row, margin.other);
        reduced.derivatives[at] = 0.0;
        reduced.curvatures[at] = 0.0;
    }
    reduced
}

/// Whether the Newton `step` at `point` proves that the optimum is finite.
///
/// The step yields weights under which the gradients of the margins sum to 0. If all the weights are positive, no
/// direction can raise one of those margins without lowering another.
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
        let decrease =
            if k == 1 { (1.0 - probability(at)) * margin.size } else { means[margin.row] - changes[at] };
        point.curvatures[at] == 0.0 || decrease < MAX_DECREASE
    };
    if !margins.of(&changes).all(stays_positive) {
        return Ok(false);
    }
    // Rows with a probability very near 1 may have been lost to rounding. They do not matter if the Hessian of the
    // other rows has full rank.
    if largest(margins.of(&point.scores).map(|margin| margin.size)) < SMALL_CURVATURE_MARGIN {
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
    Ok(factor.independence().filter(|&fraction| fraction < MIN_INDEPENDENCE).count() <= always_flat)
}
