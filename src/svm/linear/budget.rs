//! Finds the widest margin whose slacks sum to at most a budget B.
//!
//! C is the Lagrange multiplier of that constraint. The total slack of the usual soft margin decreases monotonically
//! as C grows, so a search over C finds the solution. Each fit's dual bound, minus C·B, is also a lower bound on
//! ½‖w‖², which gives the duality gap of this problem.

use super::problem::{Solution, TwoClass};
use crate::{
    error::{Error, Result, require},
    numeric::vector::dot,
    optimize::{ExactLoss, Gap},
    progress::Watcher,
    report::StopReason,
    util::print::number,
};

/// The limit on the fits of a search. Bisection alone reaches the last digit of C in fewer.
const MAX_FITS: usize = 80;
/// The search gives up if no fit is within the budget once C exceeds this. C is measured as if the typical ‖x‖² and
/// the mean sample weight were both 1.
const LARGEST_C: f64 = 1e8;
/// The step in ln C until the budget is bracketed.
const LOG_STEP: f64 = 2.0;
/// The tolerance of each fit, as a fraction of the search's tolerance. It is small because a fit's objective may be
/// far larger than ½‖w‖².
const TOLERANCE_FRACTION: f64 = 1e-5;
/// The minimum tolerance of a fit, which keeps it above rounding error.
const MIN_TOLERANCE: f64 = 1e-12;

/// One fit of the search: its ln C, and its total slack minus the budget.
#[derive(Clone, Copy)]
struct Probe {
    log_c: f64,
    over_budget: f64,
}

/// The latest fit that was over the budget, and the latest that was within it.
#[derive(Default)]
struct Bracket {
    over: Option<Probe>,
    within: Option<Probe>,
}

impl Bracket {
    /// Records the fit `probe`, and returns the ln C to try next. Once the budget is bracketed, that comes from
    /// bisection if `bisects`, and otherwise from linear interpolation.
    fn next(&mut self, probe: Probe, bisects: bool) -> f64 {
        if probe.over_budget > 0.0 {
            self.over = Some(probe);
        } else {
            self.within = Some(probe);
        }
        match (self.over, self.within) {
            (Some(a), Some(b)) if bisects => a.log_c.midpoint(b.log_c),
            (Some(a), Some(b)) => {
                a.log_c + (b.log_c - a.log_c) * a.over_budget / (a.over_budget - b.over_budget)
            }
            (Some(_), None) => probe.log_c + LOG_STEP,
            (None, _) => probe.log_c - LOG_STEP,
        }
    }
}

/// Finds the widest margin whose weighted slacks sum to at most `budget`. The costs of `problem` must be the sample
/// weights, without C. `solve` fits one soft margin to a given tolerance.
pub(super) fn within_budget(
    problem: TwoClass<'_>,
    budget: f64,
    tolerance: f64,
    watcher: &mut Watcher<'_>,
    solve: impl Fn(TwoClass<'_>, f64, &mut Watcher<'_>) -> Result<Solution>,
) -> Result<Solution> {
    let design = problem.design;
    let total: f64 = problem.costs.iter().sum();
    let without_features = total - design.constant * dot(problem.costs, problem.signs).abs();
    let expected = format!("below {}, the slack that is left without any boundary", number(without_features));
    require(budget < without_features, "the error budget", budget, &expected)?;

    let unit_c = problem.rows() as f64 / total / design.typical_square();
    let fit_tolerance = (TOLERANCE_FRACTION * tolerance).max(MIN_TOLERANCE);
    let mut log_c = unit_c.ln();
    let mut bracket = Bracket::default();
    let mut gap = Gap::UNKNOWN;
    let mut best = None;
    let mut iterations = 0;
    let mut was_cut_short = false;
    for fit in 0..MAX_FITS {
        let c = log_c.exp();
        let costs: Vec<f64> = problem.costs.iter().map(|weight| c * weight).collect();
        let solution =
            watcher.aside(|watcher| solve(TwoClass { costs: &costs, ..problem }, fit_tolerance, watcher))?;
        let report = &solution.report;
        iterations += report.iterations();
        was_cut_short |= report.stop_reason() == StopReason::IterationLimit;
        let fit_bound = report.objective().unwrap_or(0.0) * (1.0 - report.optimality().unwrap_or(1.0));
        gap.bound = gap.bound.max(fit_bound - c * budget);

        let over_budget = problem.total(&design.scores(&design.as_stated(&solution.theta))) - budget;
        let objective = problem.penalty.value(&solution.theta[1..]);
        if over_budget <= 0.0 && objective < gap.objective {
            gap.objective = objective;
            best = Some(solution);
        }
        watcher.approach(iterations, gap.relative(), tolerance)?;
        let is_hopeless = best.is_none() && c > LARGEST_C * unit_c;
        // Interpolation alternates with bisection, because alone it is slow where the slack levels off.
        log_c = bracket.next(Probe { log_c, over_budget }, fit % 2 == 0);
        if gap.is_within(tolerance) || is_hopeless {
            break;
        }
    }
    let Some(solution) = best else {
        let min_slack = number(budget + bracket.over.map_or(0.0, |over| over.over_budget));
        let expected = if was_cut_short {
            format!(
                "at least {min_slack}, the slack that is left at the iteration limit; more iterations may leave less"
            )
        } else {
            format!("at least {min_slack}, the least slack that a boundary leaves")
        };
        return Err(Error::invalid_parameter("the error budget", budget, expected));
    };
    let otherwise = if was_cut_short { StopReason::IterationLimit } else { StopReason::Stalled };
    Ok(Solution { report: gap.report(tolerance, iterations, otherwise), ..solution })
}
