//! Coordinate ascent on the dual, for a ridge of 1 and no lasso (Hsieh et al., ICML 2008).
//!
//! One α at a time cannot keep Σ αᵢyᵢ at 0. So that sum, the *imbalance*, enters through an augmented
//! Lagrangian, whose multiplier is the intercept. The weights of [heavy](super::heavy) columns are found in the same way.

use rand::seq::SliceRandom;

use super::{
    batches::{self, Batch},
    large_scale::LargeScaleColumns,
    problem::{Solution, TwoClass},
};
use crate::{
    error::{Error, Result},
    numeric::{
        simd::{dispatch, prefetch},
        vector::dot_with,
    },
    optimize::{Design, Goal},
    progress::{Watcher, Work},
    report::StopReason,
    util::random::{Generator, generator},
};

/// The weight on the square of the imbalance, as a share of a typical ‖x‖².
const RHO_FRACTION: f64 = 0.03;
/// Where that weight is too small, the intercept swings to and fro. So it is doubled at each of the
/// first so many regular checks.
const STIFFENINGS: usize = 5;
/// The sweeps between regular checks of the gap. Those also bring back rows that were shrunk too soon.
const CHECK_PERIOD: usize = 100;
/// The gap is checked once its estimate is within this multiple of the tolerance. Each failure
/// multiplies that by the second number, down to the third.
const FIRST_TRIGGER: f64 = 2.0;
const TRIGGER_FRACTION: f64 = 0.8;
const MIN_TRIGGER: f64 = 0.25;
/// A gap counts as progress if it is below this share of the last that did. A hopeless ascent stays near a relative gap of 1.
const PROGRESS_FRACTION: f64 = 0.8;
/// The intercept's step will be repeated while there is an imbalance. Shrinking allows for so many.
const INTERCEPT_STEPS: f64 = 10.0;
/// A row is announced this many steps before it is read.
const READ_AHEAD: usize = 4;

/// Ascends from 0, on one rank. An iteration is a sweep over the rows that are not shrunk. It gives up before the goal's limit if it
/// has had `least_sweeps`, and the later half of all sweeps has brought no progress.
pub(super) fn ascend(
    problem: TwoClass<'_>,
    goal: Goal,
    least_sweeps: usize,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut ascent = Ascent::new(problem, vec![0.0; problem.design.size()], vec![0.0; problem.rows()]);
    if let Some((heavy, light_square)) = LargeScaleColumns::find(problem.design) {
        ascent.heavy = heavy;
        ascent.set_rho(RHO_FRACTION * light_square);
    }
    if !ascent.rho.is_finite() {
        return Err(Error::Overflow { what: "the objective" });
    }
    let mut active: Vec<usize> = (0..problem.rows()).collect();
    let mut trigger = FIRST_TRIGGER;
    let mut sweeps = 0;
    let (mut gap_to_beat, mut last_progress) = (f64::INFINITY, 0);
    loop {
        let estimate = ascent.sweep(&mut active)?;
        sweeps += 1;
        watcher.approach(sweeps, estimate, goal.tolerance)?;
        let is_regular = sweeps % CHECK_PERIOD == 0;
        let is_last = sweeps >= goal.max_iterations;
        if estimate > trigger * goal.tolerance && !is_regular && !is_last {
            continue;
        }
        let alpha = ascent.heavy.balanced(problem, &ascent.alpha, ascent.imbalance)?;
        let (gap, scores) =
            problem.certificate().judge_with_scores(&ascent.theta, &problem.dual_point(&alpha))?;
        if gap.relative() < gap_to_beat {
            (gap_to_beat, last_progress) = (PROGRESS_FRACTION * gap.relative(), sweeps);
        }
        let has_stalled = sweeps >= least_sweeps.max(2 * last_progress);
        if gap.is_within(goal.tolerance) || is_last || has_stalled {
            let report = gap.report(goal.tolerance, sweeps, StopReason::IterationLimit);
            return Ok(Solution { theta: ascent.theta, alpha: alpha.into_owned(), report });
        }
        if is_regular && sweeps / CHECK_PERIOD <= STIFFENINGS {
            ascent.set_rho(2.0 * ascent.rho);
        }
        trigger = (TRIGGER_FRACTION * trigger).max(MIN_TRIGGER);
        active.clear();
        active.extend((0..problem.rows()).filter(|&row| ascent.may_move(row, scores[row])));
    }
}

/// Improves the α of a few rows in memory by some sweeps, while those of all others stay. `sums` is Σ αᵢyᵢ·(1, xᵢ) over
/// both kinds.
pub(super) fn polish(
    few: TwoClass<'_>,
    alpha: Vec<f64>,
    mut sums: Vec<f64>,
    intercept: f64,
    sweeps: usize,
) -> Vec<f64> {
    let imbalance = std::mem::replace(&mut sums[0], intercept);
    let mut ascent = Ascent { imbalance, ..Ascent::new(few, sums, alpha) };
    let mut rows: Vec<usize> = (0..few.rows()).collect();
    for _ in 0..sweeps {
        let findings = ascent.visit(few.design, None, &mut rows, Findings::default());
        ascent.end_sweep(findings);
    }
    ascent.alpha
}

struct Ascent<'a> {
    problem: TwoClass<'a>,
    /// The intercept, and then v = Σ αᵢyᵢxᵢ, but for the heavy columns.
    theta: Vec<f64>,
    alpha: Vec<f64>,
    /// ‖x‖² of each row, or NaN until it is first read.
    squares: Vec<f64>,
    /// The weight on the square of the imbalance.
    rho: f64,
    imbalance: f64,
    heavy: LargeScaleColumns,
    /// How far margins may still move, going by the last sweep.
    clearance: f64,
    random: Generator,
    /// Of rows on disk, those that were visited last.
    batch: Option<Batch>,
}

/// What a sweep has found so far.
#[derive(Clone, Copy, Default)]
struct Findings {
    largest_move: f64,
    losses: f64,
    gaps: f64,
}

impl<'a> Ascent<'a> {
    fn new(problem: TwoClass<'a>, theta: Vec<f64>, alpha: Vec<f64>) -> Self {
        Self {
            problem,
            theta,
            squares: vec![f64::NAN; alpha.len()],
            alpha,
            rho: RHO_FRACTION * problem.design.typical_square(),
            imbalance: 0.0,
            heavy: LargeScaleColumns::default(),
            clearance: f64::INFINITY,
            random: generator(0),
            batch: None,
        }
    }

    fn set_rho(&mut self, rho: f64) {
        self.rho = rho;
        if !self.heavy.is_empty() {
            self.heavy.set_rho(rho, &mut self.theta[1..]);
            self.squares.fill(f64::NAN);
        }
    }

    /// Whether a row with this score is near the margin, or its α is not where it belongs.
    fn may_move(&self, row: usize, score: f64) -> bool {
        let TwoClass { signs, costs, loss, .. } = self.problem;
        let alpha = self.alpha[row];
        let margin = signs[row] * score;
        (margin - 1.0).abs() <= self.clearance
            || loss.best_alpha(alpha, costs[row], margin, 1.0 / costs[row]) != alpha
    }

    /// Visits every active row. Returns an estimate of the relative gap, from the rows' own gaps as they were met.
    fn sweep(&mut self, active: &mut Vec<usize>) -> Result<f64> {
        let design = self.problem.design;
        let findings = if design.is_whole() {
            self.visit(design, None, active, Findings::default())
        } else {
            self.visit_in_batches(active)?
        };
        Ok(self.end_sweep(findings))
    }

    /// Moves the intercept, and returns the estimate.
    fn end_sweep(&mut self, Findings { largest_move, losses, gaps }: Findings) -> f64 {
        let intercept_step = self.rho * self.imbalance;
        let heavy_step = self.heavy.end_sweep(&mut self.theta[1..]);
        self.clearance = largest_move + INTERCEPT_STEPS * (intercept_step.abs() + heavy_step);
        self.theta[0] += intercept_step;
        gaps / (losses + self.problem.penalty.value(&self.theta[1..]))
    }

    fn visit_in_batches(&mut self, active: &mut Vec<usize>) -> Result<Findings> {
        let design = self.problem.design;
        let mut findings = Findings::default();
        for rows in batches::deal(design, std::mem::take(active), &mut self.random) {
            design.monitor.poll()?;
            let (batch, mut positions) = Batch::having(design, rows, self.batch.take());
            findings = self.visit(&batch.design(design), Some(&batch.rows), &mut positions, findings);
            active.extend(positions.iter().map(|&position| batch.rows[position]));
            self.batch = Some(batch);
        }
        Ok(findings)
    }

    /// Visits the active rows of `design` in random order, and shrinks away those that stay at a bound by more than the
    /// clearance. If the design is a batch, `indices` says which rows of the problem it has.
    fn visit(
        &mut self,
        design: &Design<'_>,
        indices: Option<&[usize]>,
        active: &mut Vec<usize>,
        Findings { mut largest_move, mut losses, mut gaps }: Findings,
    ) -> Findings {
        let TwoClass { signs, costs, loss, .. } = self.problem;
        design.monitor.count(Work::RowsRead, active.len());
        active.shuffle(&mut self.random);
        let index_of = |position: usize| indices.map_or(position, |indices| indices[position]);
        let mut reader = design.reader();
        let mut kept = 0;
        let (intercept, weights) = self.theta.split_at_mut(1);
        dispatch!(|simd| for at in 0..active.len() {
            if let Some(&soon) = active.get(at + READ_AHEAD) {
                reader.prefetch(soon);
                for values in [signs, costs, &self.alpha, &self.squares] {
                    prefetch(&values[index_of(soon)..][..1]);
                }
            }
            let index = index_of(active[at]);
            let row = reader.row(active[at]);
            if self.squares[index].is_nan() {
                self.squares[index] = if self.heavy.is_empty() {
                    dot_with(simd, row.values, row.values)
                } else {
                    self.heavy.square(row)
                };
            }
            let score = row.dot_with(simd, weights) + intercept[0] + self.rho * self.imbalance;
            let margin = signs[index] * score;
            let curvature = (self.squares[index] + design.constant * self.rho).max(f64::MIN_POSITIVE);
            let old = self.alpha[index];
            let new = loss.best_alpha(old, costs[index], margin, curvature);

            let own_loss = costs[index] * loss.value(margin);
            losses += own_loss;
            gaps += own_loss + loss.conjugate(old, costs[index]) + old * margin;
            if new != old {
                let change = signs[index] * (new - old);
                row.add_to(simd, change, weights);
                self.heavy.follow(row, change, weights);
                self.alpha[index] = new;
                self.imbalance += design.constant * change;
                largest_move = largest_move.max(curvature * change.abs());
            }
            active[kept] = active[at];
            kept += usize::from(new != old || (margin - 1.0).abs() <= self.clearance);
        });
        active.truncate(kept);
        Findings { largest_move, losses, gaps }
    }
}
