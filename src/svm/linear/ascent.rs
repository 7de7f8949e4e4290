//! Dual coordinate ascent, for the penalty ½‖w‖² with no L1 term (Hsieh et al., ICML 2008).
//!
//! Updating one α at a time cannot keep Σ αᵢyᵢ at 0. So that sum, the *imbalance*, is driven to 0 by an augmented
//! Lagrangian, whose multiplier is the intercept and whose penalty parameter is ρ. The weights of
//! [large-scale](super::large_scale) columns are found in the same way.

use rand::seq::SliceRandom;

use super::{
    batches::{self, Batch},
    choice::newton_cycles,
    large_scale::LargeScaleColumns,
    momentum::{Iterate, Momentum},
    problem::{Solution, TwoClass},
};
use crate::{
    error::{Error, Result},
    numeric::{
        cycles,
        simd::{dispatch, prefetch},
        vector::dot_with,
    },
    optimize::{Design, Goal, Projection, READ_AHEAD},
    progress::{Watcher, Work},
    report::StopReason,
    svm::hinge::Loss,
    util::{
        memory::require_memory,
        random::{Generator, generator},
    },
};

/// The first value of ρ, the weight on the squared imbalance, as a fraction of a typical ‖x‖². It is small because ρ
/// adds to every row's curvature, and so shortens its step.
const RHO_FRACTION: f64 = 0.03;
/// For the hinge, ρ is at least this over the total cost. A smaller ρ would move the intercept too slowly.
const MIN_RHO_TIMES_COST: f64 = 30.0;
/// The number of regular checks at which ρ is doubled. With too small a ρ, the intercept oscillates.
const RHO_DOUBLINGS: usize = 5;
/// The number of sweeps between regular checks of the duality gap. A check also restores rows that were shrunk too
/// soon.
const CHECK_PERIOD: usize = 100;
/// The gap is also checked once its estimate is within a multiple of the tolerance, which starts at this value.
const FIRST_TRIGGER: f64 = 2.0;
/// Each failed check multiplies the multiple that triggers a check by at most this, so that fewer checks are wasted.
const TRIGGER_FRACTION: f64 = 0.8;
/// The minimum multiple of the tolerance that triggers a check, so that checks are not put off indefinitely.
const MIN_TRIGGER: f64 = 0.1;
/// Momentum starts after this many sweeps. Before that, most rows are still finding their bounds.
const SWEEPS_WITHOUT_MOMENTUM: usize = 10;
/// Sweeps between two extrapolations take at least this many cycles for each row and column, which is a few times what an
/// extrapolation costs.
const CYCLES_BETWEEN_EXTRAPOLATIONS: f64 = 8.0;
/// After each sweep, one active row in this many is visited again: those that gained most. They are the slowest to converge,
/// and are still in the CPU cache.
const ROWS_PER_REVISITED: usize = 20;
/// The number of times that those rows are visited again.
const REVISITS: usize = 2;
/// The intercept keeps stepping while there is an imbalance. The shrinking threshold allows for this many more such
/// steps.
const INTERCEPT_STEPS: f64 = 10.0;
/// Rows with up to this many values in all stay in the CPU cache, and are not prefetched.
const MIN_PREFETCHED_VALUES: usize = 50_000;

/// Runs coordinate ascent from α = 0, on one rank. An iteration is a sweep over the rows that shrinking has left
/// active. It stops before the limit of `goal` if it has made `min_sweeps`, and Newton's method is projected to be faster.
pub(super) fn ascend(
    problem: TwoClass<'_>,
    goal: Goal,
    min_sweeps: usize,
    watcher: &mut Watcher<'_>,
) -> Result<Solution> {
    let design = problem.design;
    let mut ascent = Ascent::new(problem, vec![0.0; problem.design.size()], vec![0.0; problem.rows()]);
    if let Some((large_columns, other_square)) = LargeScaleColumns::find(problem.design) {
        ascent.large_columns = large_columns;
        ascent.set_rho(RHO_FRACTION * other_square);
    } else {
        // At a small C, the imbalance responds so little to the intercept that the intercept needs longer steps.
        let total_cost: f64 = problem.costs.iter().sum();
        let of_loss = if problem.loss == Loss::SquaredHinge {
            RHO_FRACTION * problem.rows() as f64 / 2.0
        } else {
            MIN_RHO_TIMES_COST
        };
        ascent.set_rho(ascent.rho + of_loss / total_cost);
    }
    if !ascent.rho.is_finite() {
        return Err(Error::Overflow { what: "the objective" });
    }
    if design.is_in_memory() {
        require_memory("the fit", design.working_memory(1) + 2 * design.rows())?;
        ascent.gains = Some(Vec::with_capacity(design.rows()));
    }
    let mut active: Vec<usize> = (0..problem.rows()).collect();
    let mut trigger = FIRST_TRIGGER;
    let mut sweeps = 0;
    let mut projection = Projection::new(design, newton_cycles(design, problem.loss));
    let row_cycles = design.pass_cycles() / design.all_rows() + cycles::ASCENT_ROW;
    let mut cycles_since_extrapolation = 0.0;
    loop {
        if sweeps >= SWEEPS_WITHOUT_MOMENTUM
            && cycles_since_extrapolation
                >= CYCLES_BETWEEN_EXTRAPOLATIONS * (design.rows() + design.size()) as f64
        {
            ascent.extrapolate();
            cycles_since_extrapolation = 0.0;
        }
        let sweep_cycles = row_cycles * active.len() as f64 + design.size() as f64;
        cycles_since_extrapolation += sweep_cycles;
        let estimate = ascent.sweep(&mut active)?;
        sweeps += 1;
        watcher.approach(sweeps, estimate, goal.tolerance)?;
        projection.record(sweep_cycles, estimate);
        let is_regular = sweeps % CHECK_PERIOD == 0;
        let is_last = sweeps >= goal.max_iterations
            || (sweeps >= min_sweeps && projection.favours_newton(goal.tolerance));
        if estimate > trigger * goal.tolerance && !is_regular && !is_last {
            continue;
        }
        let alpha = ascent.large_columns.balanced(problem, &ascent.alpha, ascent.imbalance)?;
        let (gap, scores) =
            problem.certificate().evaluate_with_scores(&ascent.theta, &problem.dual_point(&alpha))?;
        projection.record(2.0 * design.pass_cycles(), gap.relative());
        if gap.is_within(goal.tolerance) || is_last {
            let report = gap.report(goal.tolerance, sweeps, StopReason::IterationLimit);
            return Ok(Solution { theta: ascent.theta, alpha: alpha.into_owned(), report, dual: None });
        }
        if is_regular && sweeps / CHECK_PERIOD <= RHO_DOUBLINGS {
            ascent.set_rho(2.0 * ascent.rho);
        }
        if estimate <= trigger * goal.tolerance {
            trigger =
                (TRIGGER_FRACTION * trigger).min(FIRST_TRIGGER * estimate / gap.relative()).max(MIN_TRIGGER);
        }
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
    /// The sum of the rows' conjugates, if the ascent started from α = 0.
    conjugates: f64,
    momentum: Option<Momentum>,
    /// If rows are to be revisited, each that the last visit moved, after what its step gained.
    gains: Option<Vec<(f64, usize)>>,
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
            conjugates: 0.0,
            momentum: None,
            gains: None,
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

    /// Applies momentum. That reads rows in no order, and assumes that the weights are linear in α, so it is left out for
    /// rows on disk and beside large-scale columns.
    fn extrapolate(&mut self) {
        if self.problem.design.is_in_memory() && self.large_columns.is_empty() {
            let iterate =
                Iterate { alpha: &mut self.alpha, theta: &mut self.theta, imbalance: &mut self.imbalance };
            match &mut self.momentum {
                Some(momentum) => self.conjugates += momentum.extrapolate(self.problem, iterate, self.rho),
                None => self.momentum = Some(Momentum::new(&iterate)),
            }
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
            let stats = self.visit(design, None, active, SweepStats::default());
            self.revisit(active.len() / ROWS_PER_REVISITED);
            stats
        } else {
            self.visit_in_batches(active)?
        };
        Ok(self.end_sweep(stats))
    }

    /// Visits again the `count` rows whose last steps gained most.
    fn revisit(&mut self, count: usize) {
        let Some(gains) = &mut self.gains else { return };
        if count < gains.len() {
            gains.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
        }
        let mut rows = Vec::from_iter(gains.iter().take(count).map(|&(_, row)| row));
        for _ in 0..REVISITS {
            self.visit(self.problem.design, None, &mut rows, SweepStats::default());
        }
    }

    /// Updates the intercept, the large-scale weights and the shrinking threshold. Returns the estimate of the
    /// relative duality gap.
    fn end_sweep(&mut self, SweepStats { largest_move, losses, gaps }: SweepStats) -> f64 {
        let intercept_step = self.rho * self.imbalance;
        let large_scale_step = self.large_columns.end_sweep(&mut self.theta[1..]);
        self.shrinking_threshold = largest_move + INTERCEPT_STEPS * (intercept_step.abs() + large_scale_step);
        self.theta[0] += intercept_step;
        let penalty = self.problem.penalty.value(&self.theta[1..]);
        // `losses` lacks the rows that were shrunk at their upper bounds, and the dual objective does not.
        (gaps + intercept_step * self.imbalance) / (losses + penalty).max(gaps - self.conjugates - penalty)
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
        self.gains.iter_mut().for_each(Vec::clear);
        let index_of = |position: usize| indices.map_or(position, |indices| indices[position]);
        let mut reader = design.reader();
        let Self { rho, shrinking_threshold, mut imbalance, mut conjugates, .. } = *self;
        let (intercept, weights) = (self.theta[0], &mut self.theta[1..]);
        let (alpha, squares, large_columns) =
            (&mut self.alpha[..], &mut self.squares[..], &mut self.large_columns);
        let read_ahead = if design.stored > MIN_PREFETCHED_VALUES { READ_AHEAD } else { active.len() };
        // The list is compacted afterwards. A store whose address depends on a step would delay the next row's loads.
        let mut is_kept = vec![false; active.len()];
        dispatch!(|simd| for (at, is_kept) in is_kept.iter_mut().enumerate() {
            if let Some(&soon) = active.get(at + read_ahead) {
                reader.prefetch(soon);
                for values in [signs, costs, alpha, squares] {
                    prefetch(&values[index_of(soon)..][..1]);
                }
            }
            let index = index_of(active[at]);
            let row = reader.row(active[at]);
            if squares[index].is_nan() {
                squares[index] = if large_columns.is_empty() {
                    dot_with(simd, row.values, row.values)
                } else {
                    large_columns.square(row)
                };
            }
            let (sign, cost, old) = (signs[index], costs[index], alpha[index]);
            let margin = sign * (row.dot_with(simd, weights) + (intercept + rho * imbalance));
            let curvature = squares[index] + (design.constant * rho + f64::MIN_POSITIVE);
            let new = loss.best_alpha(old, cost, margin, curvature);

            let own_loss = cost * loss.value(margin);
            losses += own_loss;
            let conjugate = loss.conjugate(old, cost);
            gaps += own_loss + conjugate + old * margin;
            *is_kept = (new != old) | ((margin - 1.0).abs() <= shrinking_threshold);
            if new != old {
                let change = sign * (new - old);
                row.add_to(simd, change, weights);
                large_columns.follow(row, change, weights);
                alpha[index] = new;
                conjugates += loss.conjugate(new, cost) - conjugate;
                imbalance += design.constant * change;
                let moved = curvature * change.abs();
                if let Some(gains) = &mut self.gains {
                    gains.push((moved * change.abs(), index));
                }
                largest_move = if moved > largest_move { moved } else { largest_move };
            }
        });
        (self.imbalance, self.conjugates) = (imbalance, conjugates);
        let mut kept = 0;
        for (at, is_kept) in is_kept.into_iter().enumerate() {
            active[kept] = active[at];
            kept += usize::from(is_kept);
        }
        active.truncate(kept);
        SweepStats { largest_move, losses, gaps }
    }
}
