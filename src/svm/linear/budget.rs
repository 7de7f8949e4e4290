//! The widest margin whose slacks sum to at most a budget B.
//!
//! C is the multiplier of that constraint: the summed slack of the usual soft margin falls steadily
//! as C grows, so a search over C finds the answer. Each fit's certificate also proves that ½‖w‖² is at
//! least its bound less C·B, which gives this problem's duality gap.

use super::problem::{Solution, TwoClass};
use crate::{
    error::{Error, Result, require},
    numeric::vector::dot,
    optimize::{ExactLoss, Gap},
    progress::Watcher,
    report::StopReason,
    util::print::number,
};

/// Bisection alone reaches the last digit of C in fewer fits than this.
const MAX_FITS: usize = 80;
/// The largest C that is tried, for rows of length 1.
const LARGEST_C: f64 = 1e8;
/// The step in ln C until the budget is bracketed.
const LOG_STEP: f64 = 2.0;
/// The tolerance of each fit, as a share of the whole's. Its objective may dwarf ½‖w‖².
const TOLERANCE_FRACTION: f64 = 1e-5;
const MIN_TOLERANCE: f64 = 1e-12;

/// One fit: its ln C, and how far its slack is above the budget.
#[derive(Clone, Copy)]
struct Probe {
    log_c: f64,
    overspent: f64,
}

/// The nearest fits that were over the budget, and within it.
#[derive(Default)]
struct Bracket {
    over: Option<Probe>,
    within: Option<Probe>,
}

impl Bracket {
    /// Takes in a fit, and gives the ln C of the next.
    fn next(&mut self, probe: Probe, bisects: bool) -> f64 {
        *if probe.overspent > 0.0 { &mut self.over } else { &mut self.within } = Some(probe);
        match (self.over, self.within) {
            (Some(a), Some(b)) if bisects => a.log_c.midpoint(b.log_c),
            (Some(a), Some(b)) => a.log_c + (b.log_c - a.log_c) * a.overspent / (a.overspent - b.overspent),
            (Some(_), None) => probe.log_c + LOG_STEP,
            (None, _) => probe.log_c - LOG_STEP,
        }
    }
}

/// The costs of `problem` are the weights. `solve` fits a soft margin to a tolerance.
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

        let overspent = problem.total(&design.scores(&design.as_stated(&solution.theta))) - budget;
        let objective = problem.penalty.value(&solution.theta[1..]);
        if overspent <= 0.0 && objective < gap.objective {
            gap.objective = objective;
            best = Some(solution);
        }
        watcher.approach(iterations, gap.relative(), tolerance)?;
        let is_hopeless = best.is_none() && c > LARGEST_C * unit_c;
        // Interpolation takes turns with bisection, which it needs where the slack levels off.
        log_c = bracket.next(Probe { log_c, overspent }, fit % 2 == 0);
        if gap.is_within(tolerance) || is_hopeless {
            break;
        }
    }
    let Some(solution) = best else {
        let least = number(budget + bracket.over.map_or(0.0, |over| over.overspent));
        let expected = if was_cut_short {
            format!(
                "at least {least}, the slack that is left at the iteration limit; more iterations may leave less"
            )
        } else {
            format!("at least {least}, the least slack that a boundary leaves")
        };
        return Err(Error::invalid_parameter("the error budget", budget, expected));
    };
    let otherwise = if was_cut_short { StopReason::IterationLimit } else { StopReason::Stalled };
    Ok(Solution { report: gap.report(tolerance, iterations, otherwise), ..solution })
}
