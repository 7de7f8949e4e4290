//! Dual coordinate ascent, for the penalty ½‖w‖² with no L1 term (Hsieh et al., ICML 2008).
//!
//! Updating one α at a time cannot keep Σ αᵢyᵢ at 0. So that sum, the *imbalance*, is driven to 0 by an augmented
//! Lagrangian, whose multiplier is the intercept and whose penalty parameter is ρ. The weights of
//! [large-scale](super::large_scale) columns are found in the same way.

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

/// The first value of ρ, the weight on the squared imbalance, as a fraction of a typical ‖x‖². It is small because ρ
/// adds to every row's curvature, and so shortens its step.
const RHO_FRACTION: f64 = 0.03;
/// The number of regular checks at which ρ is doubled. With too small a ρ, the intercept oscillates.
const RHO_DOUBLINGS: usize = 5;
/// The number of sweeps between regular checks of the duality gap. A check also restores rows that were shrunk too
/// soon.
const CHECK_PERIOD: usize = 100;
/// The gap is also checked once its estimate is within a multiple of the tolerance, which starts at this value.
const FIRST_TRIGGER: f64 = 2.0;
/// Each failed check multiplies the multiple that triggers a check by this, so that fewer checks are wasted.
const TRIGGER_FRACTION: f64 = 0.8;
/// The minimum multiple of the tolerance that triggers a check, so that checks are not put off indefinitely.
const MIN_TRIGGER: f64 = 0.25;
/// A gap counts as progress if it is below this fraction of the last gap that did. An ascent that will not converge
/// stays near a relative gap of 1.
const PROGRESS_FRACTION: f64 = 0.8;
/// The intercept keeps stepping while there is an imbalance. The shrinking threshold allows for this many more such
/// steps.
const INTERCEPT_STEPS: f64 = 10.0;
/// A row is prefetched this many steps before it is read, to hide the latency of memory.
const READ_AHEAD: usize = 4;

/// Runs coordinate ascent from α = 0, on one rank. An iteration is a sweep over the rows that shrinking has left
/// active. It stops before the limit of `goal` if it has made `min_sweeps`, and the second half of all its sweeps
/// brought no progress.
pub(super) fn ascend(
    problem: TwoClass<'_>,
    goal: Goal,
    min_sweeps: usize,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let mut ascent = Ascent::new(problem, vec![0.0; problem.design.size()], vec![0.0; problem.rows()]);
    if let Some((large_columns, other_square)) = LargeScaleColumns::find(problem.design) {
        ascent.large_columns = large_columns;
        ascent.set_rho(RHO_FRACTION * other_square);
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
        let alpha = ascent.large_columns.balanced(problem, &ascent.alpha, ascent.imbalance)?;
        let (gap, scores) =
            problem.certificate().evaluate_with_scores(&ascent.theta, &problem.dual_point(&alpha))?;
        if gap.relative() < gap_to_beat {
            (gap_to_beat, last_progress) = (PROGRESS_FRACTION * gap.relative(), sweeps);
        }
        let has_stalled = sweeps >= min_sweeps.max(2 * last_progress);
        if gap.is_within(goal.tolerance) || is_last || has_stalled {
            let report = gap.report(goal.tolerance, sweeps, StopReason::IterationLimit);
            return Ok(Solution { theta: ascent.theta, alpha: alpha.into_owned(), report, dual: None });
        }
        if is_regular && sweeps / CHECK_PERIOD <= RHO_DOUBLINGS {
            ascent.set_rho(2.0 * ascent.rho);
        }
        trigger = (TRIGGER_FRACTION * trigger).max(MIN_TRIGGER);
        active.clear();
        active.extend((0..problem.rows()).filter(|&row| ascent.may_move(row, scores[row])));
    }
}

/// Improves the `alpha` of a `few` rows in memory by the given number of `sweeps`, with the α of all other rows
/// fixed. `sums` is Σ αᵢyᵢ·(1, xᵢ) over all rows, including those others.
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
        let stats = ascent.visit(few.design, None, &mut rows, SweepStats::default());
        ascent.end_sweep(stats);
    }
    ascent.alpha
}

struct Ascent<'a> {
    problem: TwoClass<'a>,
    /// The intercept, followed by the weights. These equal v = Σ αᵢyᵢxᵢ, except in the large-scale columns.
    theta: Vec<f64>,
    alpha: Vec<f64>,
    /// ‖x‖² of each row, or NaN until it is first read.
    squares: Vec<f64>,
    /// The penalty parameter ρ: the weight on the squared imbalance.
    rho: f64,
    imbalance: f64,
    large_columns: LargeScaleColumns,
    /// An estimate, from the last sweep, of how far margins may still move. A row whose α did not change is shrunk if
    /// its margin is further than this from 1.
    shrinking_threshold: f64,
    random: Generator,
    /// For rows on disk, the batch that was visited last.
    batch: Option<Batch>,
}

/// Statistics that accumulate during a sweep.
#[derive(Clone, Copy, Default)]
struct SweepStats {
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
            large_columns: LargeScaleColumns::default(),
            shrinking_threshold: f64::INFINITY,
            random: generator(0),
            batch: None,
        }
    }

    fn set_rho(&mut self, rho: f64) {
        self.rho = rho;
        if !self.large_columns.is_empty() {
            self.large_columns.set_rho(rho, &mut self.theta[1..]);
            self.squares.fill(f64::NAN);
        }
    }

    /// Whether `row` must be active at this `score`: it is near the margin, or its α is not optimal.
    fn may_move(&self, row: usize, score: f64) -> bool {
        let TwoClass { signs, costs, loss, .. } = self.problem;
        let alpha = self.alpha[row];
        let margin = signs[row] * score;
        (margin - 1.0).abs() <= self.shrinking_threshold
            || loss.best_alpha(alpha, costs[row], margin, 1.0 / costs[row]) != alpha
    }

    /// Visits every active row. Returns an estimate of the relative duality gap, from each row's term of the gap at
    /// the time of its visit.
    fn sweep(&mut self, active: &mut Vec<usize>) -> Result<f64> {
        let design = self.problem.design;
        let stats = if design.is_in_memory() {
            self.visit(design, None, active, SweepStats::default())
        } else {
            self.visit_in_batches(active)?
        };
        Ok(self.end_sweep(stats))
    }

    /// Updates the intercept, the large-scale weights and the shrinking threshold. Returns the estimate of the
    /// relative duality gap.
    fn end_sweep(&mut self, SweepStats { largest_move, losses, gaps }: SweepStats) -> f64 {
        let intercept_step = self.rho * self.imbalance;
        let large_scale_step = self.large_columns.end_sweep(&mut self.theta[1..]);
        self.shrinking_threshold = largest_move + INTERCEPT_STEPS * (intercept_step.abs() + large_scale_step);
        self.theta[0] += intercept_step;
        gaps / (losses + self.problem.penalty.value(&self.theta[1..]))
    }

    fn visit_in_batches(&mut self, active: &mut Vec<usize>) -> Result<SweepStats> {
        let design = self.problem.design;
        let mut stats = SweepStats::default();
        for rows in batches::split_into_batches(design, std::mem::take(active), &mut self.random) {
            design.monitor.poll()?;
            let (batch, mut positions) = Batch::containing(design, rows, self.batch.take());
            stats = self.visit(&batch.design(design), Some(&batch.rows), &mut positions, stats);
            active.extend(positions.iter().map(|&position| batch.rows[position]));
            self.batch = Some(batch);
        }
        Ok(stats)
    }

    /// Updates the α of the `active` rows of `design` in random order. Removes from `active` the rows whose α did not
    /// change and whose margin is further from 1 than the shrinking threshold. If `design` is a batch, `indices` maps
    /// its rows to those of the problem.
    fn visit(
        &mut self,
        design: &Design<'_>,
        indices: Option<&[usize]>,
        active: &mut Vec<usize>,
        SweepStats { mut largest_move, mut losses, mut gaps }: SweepStats,
    ) -> SweepStats {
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
                self.squares[index] = if self.large_columns.is_empty() {
                    dot_with(simd, row.values, row.values)
                } else {
                    self.large_columns.square(row)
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
                self.large_columns.follow(row, change, weights);
                self.alpha[index] = new;
                self.imbalance += design.constant * change;
                largest_move = largest_move.max(curvature * change.abs());
            }
            active[kept] = active[at];
            kept += usize::from(new != old || (margin - 1.0).abs() <= self.shrinking_threshold);
        });
        active.truncate(kept);
        SweepStats { largest_move, losses, gaps }
    }
}
