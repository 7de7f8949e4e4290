//! Dual coordinate ascent for sparse rows with an L2 penalty (Yu, Huang and Lin, 2011).
//!
//! A row's dual variable is a distribution p over the classes, and the weights are Σ cost · x · (the indicator of its class
//! − p). A visit maximises the dual over one row's p. The free intercepts need those terms to sum to 0, which an augmented
//! Lagrangian with the penalty parameter ρ enforces, as in the ascent of the linear SVM.

mod binary;
mod duals;
mod softmax;

use rand::seq::SliceRandom;

use self::{binary::Binary, duals::Duals, softmax::Softmax};
use super::loss::LogLoss;
use crate::{
    error::Result,
    numeric::{cycles, simd::PADDING},
    optimize::{Certificate, Objective, Projection},
    progress::{Watcher, Work},
    report::{FitReport, StopReason},
    util::{memory::require_memory, random::generator},
};

/// ρ as a fraction of a typical ‖x‖². It is small because ρ adds to every row's curvature, and so shortens its step.
const RHO_FRACTION: f64 = 0.03;
/// ρ is at least this over the total cost. A smaller ρ would move the intercepts too slowly.
const MIN_RHO_TIMES_COST: f64 = 30.0;
/// The number of sweeps grows with the cost times ‖x‖² of a typical row. Above this, Newton's method is faster.
const MAX_CONDITION: f64 = 200.0;
/// With two classes and a cost times ‖x‖² below this, Newton's method needs so few passes that it is faster.
const MIN_BINARY_CONDITION: f64 = 10.0;
/// No row's ‖x‖² may exceed this many times that of a small one. Such an outlier would need far more sweeps.
const MAX_OUTLIER: f64 = 1e4;
/// After each sweep, one row in this many is visited again: those that were furthest from their optimum. Rows that are
/// nearly equal but differ in class converge slowly, and would otherwise set the number of sweeps.
const ROWS_PER_REVISITED: usize = 20;
/// The number of times that those rows are visited again, for two classes.
const BINARY_REVISITS: usize = 8;
/// The number of times that those rows are visited again, for more classes. A visit then costs more.
const SOFTMAX_REVISITS: usize = 3;
/// The passes over the rows that Newton's method typically takes on such problems.
const NEWTON_PASSES: f64 = 150.0;
/// The objective is estimated after this many sweeps, and no certificate is checked before.
const FIRST_SWEEPS: usize = 2;
/// The certificate is first checked at an estimate of this many times the tolerance, because a sweep reduces the gap that it
/// measures.
const FIRST_TRIGGER: f64 = 2.0;
/// After a failed certificate, the estimate of the gap must fall to at most this fraction before the next.
const RETRY_FRACTION: f64 = 0.5;

/// Whether coordinate ascent should go before Newton's method.
pub(super) fn suits(objective: &Objective<'_>, loss: &LogLoss) -> bool {
    let Objective { design, penalty, .. } = objective;
    let is_well_conditioned = || {
        let condition = loss.costs.iter().sum::<f64>() / design.all_rows() * design.typical_square();
        let suits_binary = condition >= MIN_BINARY_CONDITION && design.width() >= design.rows();
        condition <= MAX_CONDITION && (loss.classes > 2 || suits_binary)
    };
    penalty.ridge == 1.0
        && penalty.lasso == 0.0
        && loss.offsets.is_empty()
        && design.is_sparse()
        && design.is_in_memory()
        && design.is_wide()
        && design.shift().is_empty()
        && is_well_conditioned()
        && !design.has_outliers(MAX_OUTLIER)
        && require_memory(
            "the fit",
            design.working_memory(loss.classes) + PADDING * (design.rows() + design.size()),
        )
        .is_ok()
}

/// Runs coordinate ascent from weights of 0, until it converges or Newton's method is projected to be faster. An iteration is
/// a sweep.
pub(super) fn ascend(
    certificate: &Certificate<'_>,
    loss: &LogLoss,
    tolerance: f64,
    watcher: &mut Watcher<'_>,
) -> Result<(Vec<f64>, FitReport)> {
    let design = certificate.design;
    let rho = design.constant
        * (RHO_FRACTION * design.typical_square() + MIN_RHO_TIMES_COST / loss.costs.iter().sum::<f64>());
    let duals: &mut dyn Duals = if loss.classes == 2 {
        &mut Binary::new(design, loss, rho)
    } else {
        &mut Softmax::new(design, loss, rho)
    };
    let mut projection = Projection::new(design, NEWTON_PASSES * design.pass_cycles());
    let row_cycles = design.pass_cycles() / design.all_rows() + cycles::ASCENT_ROW;
    let (mut order, mut gaps) = (Vec::from_iter(0..design.rows()), vec![0.0; design.rows()]);
    let mut random = generator(0);
    let (mut objective, mut trigger) = (0.0, FIRST_TRIGGER * tolerance);
    let revisits = if loss.classes == 2 { BINARY_REVISITS } else { SOFTMAX_REVISITS };
    let mut sweeps = 0;
    loop {
        order.shuffle(&mut random);
        duals.visit(&order, &mut gaps);
        let of_rows: f64 = gaps.iter().sum();
        let mut worst = worst_rows(&order, &gaps);
        for _ in 0..revisits {
            worst.shuffle(&mut random);
            duals.visit(&worst, &mut gaps);
        }
        let visits = order.len() + revisits * worst.len();
        design.monitor.count(Work::RowsRead, visits);
        let gap = of_rows + duals.end_sweep();
        sweeps += 1;
        if sweeps < FIRST_SWEEPS {
            watcher.poll()?;
            continue;
        } else if sweeps == FIRST_SWEEPS {
            let theta = duals.theta();
            objective = duals.loss() + certificate.penalty.value(&theta[design.outputs_of(&theta)..]);
        }
        let estimate = gap / (objective + gap);
        watcher.approach(sweeps, estimate, tolerance)?;
        projection.record(row_cycles * visits as f64, estimate);
        let is_last = !estimate.is_finite() || projection.favours_newton(tolerance);
        if estimate > trigger && !is_last {
            continue;
        }
        let mut theta = duals.theta();
        if !estimate.is_finite() {
            theta.fill(0.0);
        }
        Objective { design, loss, penalty: certificate.penalty }.centre(&mut theta);
        if estimate > trigger {
            return Ok((theta, FitReport::new(StopReason::Stalled, sweeps)));
        }
        let gap = certificate.evaluate(&theta, &certificate.dual_point(duals.derivatives()))?;
        if gap.is_within(tolerance) || is_last {
            return Ok((theta, gap.report(tolerance, sweeps, StopReason::Stalled)));
        }
        projection.record(2.0 * design.pass_cycles(), gap.relative());
        (objective, trigger) = (gap.objective, estimate * RETRY_FRACTION * (tolerance / gap.relative()));
    }
}

/// Those of the `rows` that have the largest `gaps`.
fn worst_rows(rows: &[usize], gaps: &[f64]) -> Vec<usize> {
    let mut all = Vec::from_iter(gaps.iter().zip(rows).map(|(&gap, &row)| (gap, row)));
    let (worst, ..) = all.select_nth_unstable_by(rows.len() / ROWS_PER_REVISITED, |a, b| b.0.total_cmp(&a.0));
    worst.iter().map(|&(_, row)| row).collect()
}
