//! The widest margin whose slacks sum to at most a budget B.
//!
//! C is the multiplier of that constraint: the summed slack of the usual soft margin falls steadily
//! as C grows, so a search over C finds the answer. Each fit also proves that ½‖w‖² is at least its
//! dual bound less C·B, which gives the stopping rule.

use crate::{
    Error, Result, StopReason,
    classifier::progress::Watcher,
    error::require,
    linalg::vector::dot,
    optimize::dual::{Certified, TwoClass, gap_report, relative_gap},
    svm::Loss,
    text::number,
};

const MAX_FITS: usize = 80;
/// The largest C that is tried, for features of unit spread.
const LARGEST_C: f64 = 1e8;

/// The costs of `problem` are the weights. `solve` fits a soft margin, to a tight tolerance.
pub(super) fn within_budget(
    problem: TwoClass<'_>,
    budget: f64,
    tolerance: f64,
    watcher: &mut Watcher<'_>,
    solve: impl Fn(TwoClass<'_>, &mut Watcher<'_>) -> Result<Certified>,
) -> Result<Certified> {
    let total: f64 = problem.costs.iter().sum();
    let without_features = total - problem.design.constant * dot(problem.costs, problem.signs).abs();
    let expected = format!("below {}, the slack that is left without any boundary", number(without_features));
    require(budget < without_features, "the error budget", budget, &expected)?;

    let unit = problem.signs.len() as f64 / total / problem.design.mean_square().max(f64::MIN_POSITIVE);
    // The ln C and the excess slack of the nearest fits that were over and within the budget.
    let [mut over, mut within] = [None::<(f64, f64)>; 2];
    let (mut log_c, mut bound, mut best, mut iterations) = (unit.ln(), 0.0f64, None::<(f64, Certified)>, 0);
    for fit in 0..MAX_FITS {
        let costs: Vec<f64> = problem.costs.iter().map(|weight| log_c.exp() * weight).collect();
        let scaled = TwoClass { costs: &costs, ..problem };
        let solution = watcher.aside(|watcher| solve(scaled, watcher))?;
        iterations += solution.report.iterations();
        let excess = problem.total_loss(&Loss::Hinge, &problem.scores(&solution.theta)) - budget;
        let (objective, gap) =
            (solution.report.objective().unwrap_or(0.0), solution.report.optimality().unwrap_or(1.0));
        bound = bound.max(objective * (1.0 - gap) - log_c.exp() * budget);
        *if excess > 0.0 { &mut over } else { &mut within } = Some((log_c, excess));
        let norm = problem.penalty.value(&solution.theta[1..]);
        if excess <= 0.0 && best.as_ref().is_none_or(|best| norm < best.0) {
            best = Some((norm, solution));
        }
        let gap = best.as_ref().map_or(1.0, |best| relative_gap(best.0, bound));
        watcher.approach(iterations, gap, tolerance)?;
        log_c = match (over, within) {
            _ if gap <= tolerance => break,
            // Interpolation takes turns with bisection, which it needs where the slack levels off.
            (Some((a, _)), Some((b, _))) if fit % 2 == 0 => a.midpoint(b),
            (Some((a, above)), Some((b, below))) => a + (b - a) * above / (above - below),
            (Some(_), None) if log_c > (LARGEST_C * unit).ln() => break,
            (Some(_), None) => log_c + 2.0,
            (None, _) => log_c - 2.0,
        };
    }
    let least = number(budget + over.map_or(0.0, |over| over.1));
    let infeasible = || {
        Error::invalid_parameter(
            "the error budget",
            budget,
            format!("at least {least}, the least slack that a boundary leaves"),
        )
    };
    let (norm, solution) = best.ok_or_else(infeasible)?;
    Ok(Certified {
        report: gap_report(norm, relative_gap(norm, bound), tolerance, iterations, StopReason::Stalled),
        ..solution
    })
}
