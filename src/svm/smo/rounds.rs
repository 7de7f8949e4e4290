//! The outer loop in one precision: choose a working set, solve its block, update the gradient, and decide when to
//! check the certificate. The two levels are those of ThunderSVM (Wen et al., JMLR 2018).

use super::{
    block::{Block, Moves, Task},
    certificate::{PathLength, SAFETY},
    exact_step::ExactSteps,
    neighbourhoods::{BLOCK_ROWS, Neighbourhoods},
    program::Limits,
    state::{State, Violation},
    updates::Updates,
    working_set::{Selector, neighbours},
};
use crate::{
    error::Result,
    kernel::{function::Kind, magnitudes::Magnitudes, matrix::KernelMatrix, space::Space},
    numeric::{cycles, simd::Real},
    progress::Watcher,
};

/// The inner tolerance as a fraction of the tolerance. The remainder is left for rounding errors.
const INNER_TOLERANCE_FRACTION: f64 = 0.9;
/// The inner tolerance is lowered if the certificate then need not recompute the free rows. This is the minimum
/// fraction of the tolerance for that, when kernel values are expensive.
const MIN_EXPENSIVE_TOLERANCE: f64 = 0.1;
/// The minimum fraction of the tolerance to which the inner tolerance is lowered to avoid recomputing rows, when kernel
/// values are cheap and recomputing costs less.
const MIN_CHEAP_TOLERANCE: f64 = 0.6;
/// The fraction of the rows that a lowered inner tolerance should save from being recomputed.
const SPARED_FRACTION: f64 = 0.9;
/// Each failed certificate multiplies the inner tolerance by this factor.
const TIGHTENING: f64 = 0.6;
/// `f32` is abandoned once its error exceeds this fraction of both the KKT gap and the tolerance's unit. Smaller errors
/// can be corrected by the certificate.
const SINGLE_NOISE_FRACTION: f64 = 0.05;
/// Where SMO converges slowly, `f32` is abandoned once its error exceeds this fraction of the KKT gap, because
/// corrections move β so far that they cause new errors.
const SLOW_NOISE_FRACTION: f64 = 0.1;
/// `f32` is abandoned if an exact step ends on a downward slope steeper than this fraction of its initial slope. Steps
/// with the `f32` and `f64` kernels would then undo each other.
const MAX_OVERSHOOT: f64 = 0.5;
/// In `f32`, a KKT gap below this multiple of its two rows' error cannot be closed. It is below 1 because the solver
/// always sees the same rounded values.
const SINGLE_FLOOR: f64 = 1e-3;
/// In `f64`, a KKT gap below this multiple of its two rows' error cannot be closed, and the solver stalls.
const DOUBLE_FLOOR: f64 = 2.0;
/// The KKT gap to which a sample of the rows is solved before the sample grows. A rough solution is enough for
/// shrinking.
const SAMPLE_GAP: f64 = 1.0;

/// A block is solved until its KKT gap is this fraction of the gap over all active rows.
const BLOCK_GAP_FRACTION: f64 = 0.07;
/// A block is never solved to a smaller KKT gap than this fraction of the inner tolerance.
const BLOCK_TOLERANCE_FRACTION: f64 = 0.5;
/// The maximum number of pair steps on a block, per row, which limits the time spent on one working set.
const MAX_STEPS_PER_ROW: usize = 20;
/// The maximum number of pair steps on a block, per row, once SMO converges slowly and exact steps do the fine work.
const MAX_SLOW_STEPS_PER_ROW: usize = 5;
/// The minimum size of a working set. Sizes are rounded up to a multiple of it.
const MIN_BLOCK: usize = 64;
/// The usual maximum size of a block, so that its kernel matrix stays in the L2 cache.
const MAX_BLOCK: usize = 512;
/// The maximum size of a block when kernel values are cheap and many rows are active. Fewer rounds then pay for the
/// larger block.
const MAX_CHEAP_BLOCK: usize = 1024;
/// [`MAX_CHEAP_BLOCK`] applies only if there are over this many times as many active rows as it holds.
const ROWS_PER_CHEAP_BLOCK: usize = 6;
/// The working set grows to one in this many active rows, up to its maximum size. A round scans every active row, which
/// a smaller set would not pay for.
const MAX_ROWS_PER_SET_ROW: usize = 50;
/// With a local kernel, the working set is divided into blocks, and may hold up to one in this many active rows.
const ROWS_PER_LOCAL_SET: usize = 2;
/// Up to this many active rows are always solved as one block, whose kernel matrix is then computed only once.
const ALWAYS_WHOLE: usize = 320;
/// Up to this many active rows are solved as one block if they are at most twice the size of the working set.
const MAX_WHOLE: usize = 640;
/// Where working sets are neighbours, one in this many is still the worst violators, which moves β between distant regions.
const SCATTERED_PERIOD: usize = 4;
/// A working set of neighbours needs this many active rows for each of its own. Otherwise it is not local.
const MIN_ROWS_PER_NEIGHBOUR: usize = 4;
/// Working sets of neighbours start below this KKT gap. Before that, the worst violators anywhere gain more.
const MAX_NEARBY_GAP: f64 = 3.0;
/// The over-relaxation factor lies between 1 and 1 plus this value. It must stay below 2 for the objective to improve.
const MAX_OVER_RELAXATION: f64 = 0.7;
/// The mean number of rounds in which a block's rows have moved, at which half of [`MAX_OVER_RELAXATION`] applies.
const MOVES_AT_HALF: f64 = 12.0;

/// The default limit on pair steps, as in LIBSVM. It is lower for very few rows, and higher for many.
const MAX_STEPS: usize = 10_000_000;
/// The default limit on pair steps is at most this many per row, so that a tiny problem stops sooner.
const MAX_STEPS_PER_ROW_OF_FEW: usize = 100_000;
/// The default limit on pair steps is at least this many per row, so that a large problem is not stopped early.
const MAX_STEPS_PER_ROW_OF_MANY: usize = 1000;

/// Why [`Rounds::run`] returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// The computed gradient meets the inner tolerance.
    Near,
    Stalled,
    OutOfSteps,
}

pub(super) struct Rounds<'a, T: Real> {
    space: &'a Space<'a>,
    matrix: &'a KernelMatrix<'a, T>,
    magnitudes: &'a Magnitudes,
    tolerance: f64,
    max_iterations: usize,
    selector: Selector,
    block: Block<T>,
    neighbourhoods: Option<Neighbourhoods<'a, T>>,
    updates: Updates<'a, T>,
    exact_steps: ExactSteps<'a>,
    set_size: usize,
    /// The number of rounds so far.
    count: usize,
    /// β when the certificate last examined it, or 0 before that.
    examined: Vec<f64>,
    /// Σ Δβⱼ² K(xⱼ, xⱼ) for the change from `examined`, from which the error of a gradient is estimated.
    change_square: f64,
    /// The 90th percentile of √K(x, x) times the row's rounding factor.
    usual_error_scale: f64,
    /// βᵀKβ, updated after every move.
    squared_norm: f64,
    path: PathLength,
    /// Whether the `f32` kernel has contradicted an exact step, which is taken in `f64`.
    disagrees: bool,
}

impl<'a, T: Real> Rounds<'a, T> {
    /// Prepares the loop and sets the gradient of `state`, from the `sums` Kβ if they are known.
    pub(super) fn new(
        space: &'a Space<'a>,
        matrix: &'a KernelMatrix<'a, T>,
        magnitudes: &'a Magnitudes,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        limits: Limits,
    ) -> Result<Self> {
        let rows = state.len();
        let sqrt_diagonal = &magnitudes.sqrt_diagonal;
        let own_cap = rows
            .saturating_mul(MAX_STEPS_PER_ROW_OF_FEW)
            .min(MAX_STEPS)
            .max(rows.saturating_mul(MAX_STEPS_PER_ROW_OF_MANY));
        let mut scales: Vec<f64> = sqrt_diagonal
            .iter()
            .zip(&magnitudes.roundings)
            .map(|(root, roundings)| root * roundings)
            .collect();
        let mut path = PathLength::default();
        path.add(state.support(), sqrt_diagonal);
        Ok(Self {
            space,
            matrix,
            magnitudes,
            tolerance: limits.tolerance,
            max_iterations: limits.max_iterations.unwrap_or(own_cap),
            selector: Selector::default(),
            block: Block::new(),
            neighbourhoods: space.local.map(|local| Neighbourhoods::new(local, space.function)),
            updates: Updates::new(matrix, state, sums, limits.cache_bytes)?,
            exact_steps: ExactSteps::new(space, matrix.points.value_cycles(space.function)),
            set_size: state.support().count().next_multiple_of(MIN_BLOCK).clamp(MIN_BLOCK, MAX_BLOCK),
            count: 0,
            examined: vec![0.0; rows],
            change_square: state.support().map(|(row, beta)| (beta * sqrt_diagonal[row]).powi(2)).sum(),
            usual_error_scale: *scales
                .select_nth_unstable_by((SPARED_FRACTION * rows as f64) as usize, f64::total_cmp)
                .1,
            squared_norm: 0.0,
            path,
            disagrees: false,
        })
    }

    /// Returns the accumulated step length since the last call. Errors are counted afresh from here, because the
    /// certificate corrects the earlier ones.
    pub(super) fn take_path_length(&mut self, state: &State<'_>) -> PathLength {
        self.examined.clone_from(&state.beta);
        self.change_square = 0.0;
        std::mem::take(&mut self.path)
    }

    /// Iterates until the computed gradient meets the inner tolerance, the solver stalls or the iteration limit is
    /// reached. `failures` is the number of failed certificates so far. No row is shrunk on return.
    pub(super) fn run(
        &mut self,
        state: &mut State<'_>,
        failures: usize,
        watcher: &mut Watcher<'_>,
    ) -> Result<Ending> {
        // The certificate may have corrected the gradient.
        self.squared_norm = state.squared_norm();
        let mut is_stuck = false;
        loop {
            let violation = state.violation_among(self.updates.active());
            let inner_tolerance = self.inner_tolerance(violation.unit, failures);
            let ending =
                self.ending(state, &violation, inner_tolerance).or(is_stuck.then_some(Ending::Stalled));
            let shrinking = &self.updates.shrinking;
            if shrinking.is_sampling() && (ending.is_some() || violation.gap <= SAMPLE_GAP) {
                self.updates.grow_sample(state, &violation)?;
            } else if let Some(ending) = ending {
                if shrinking.is_empty() {
                    return Ok(ending);
                }
                self.updates.unshrink(state)?;
            } else if self.updates.is_return_due(&violation) {
                self.updates.unshrink(state)?;
            } else {
                watcher.approach(
                    state.iterations,
                    violation.gap / violation.unit.max(0.0),
                    self.tolerance,
                )?;
                self.updates.thin(
                    state,
                    &violation,
                    self.space.local.and_then(|local| local.cells.as_deref()),
                );
                self.updates.shrink(state, &violation);
                let moved = self.round(state, &violation, inner_tolerance)?;
                is_stuck = !(self.exact_step(state, &violation, !moved)? || moved);
            }
        }
    }

    /// The root mean square error of the gradient of a row whose √K(x, x) times rounding factor is `scale`.
    fn noise(&self, scale: f64) -> f64 {
        T::ROUNDING * scale * self.change_square.max(0.0).sqrt()
    }

    /// The root mean square error of a typical row's gradient. Only rows within the kernel's cutoff radius contribute.
    fn usual_noise(&self) -> f64 {
        self.noise(self.usual_error_scale) * self.space.near_fraction().sqrt()
    }

    /// The inner tolerance: the KKT gap at which to stop and check the certificate, after `failures` failed checks.
    fn inner_tolerance(&self, unit: f64, failures: usize) -> f64 {
        let limit = self.tolerance * unit;
        let sparing = limit - 2.0 * SAFETY * self.noise(self.usual_error_scale);
        let min_fraction =
            if self.matrix.is_expensive() { MIN_EXPENSIVE_TOLERANCE } else { MIN_CHEAP_TOLERANCE };
        let spares = failures == 0 && sparing >= min_fraction * limit;
        if spares {
            return sparing.min(INNER_TOLERANCE_FRACTION * limit);
        }
        // The certificate's first corrections would undo any work below the error of `f32`.
        let futile = if T::SINGLE && failures == 0 { self.usual_noise() } else { 0.0 };
        futile.max(INNER_TOLERANCE_FRACTION * limit * TIGHTENING.powi(failures as i32))
    }

    fn ending(&self, state: &State<'_>, violation: &Violation, inner_tolerance: f64) -> Option<Ending> {
        let Magnitudes { sqrt_diagonal, roundings, .. } = self.magnitudes;
        let pair_noise =
            self.noise(violation.pair().map(|row| sqrt_diagonal[row] * roundings[row]).iter().sum());
        // The last digit of a β moves its own gradient by this much.
        let resolution =
            |row: usize| f64::EPSILON * state.beta[row].abs() * sqrt_diagonal[row] * sqrt_diagonal[row];
        let floor = pair_noise * if T::SINGLE { SINGLE_FLOOR } else { DOUBLE_FLOOR };
        let is_lost = violation.gap <= floor.max(violation.pair().map(resolution).iter().sum());
        let usual_noise = self.usual_noise();
        let is_too_noisy =
            T::SINGLE && usual_noise > SINGLE_NOISE_FRACTION * violation.unit.max(violation.gap);
        let chases_noise =
            T::SINGLE && state.converges_slowly && usual_noise > SLOW_NOISE_FRACTION * violation.gap;
        let is_too_short = state.program.min_squared_norm.is_some_and(|minimum| self.squared_norm < minimum);
        if violation.gap <= inner_tolerance {
            Some(Ending::Near)
        } else if state.iterations >= self.max_iterations {
            Some(Ending::OutOfSteps)
        } else {
            (is_lost || is_too_noisy || chases_noise || is_too_short || self.disagrees)
                .then_some(Ending::Stalled)
        }
    }

    /// Selects and solves one working set. Returns whether to continue: some β moved, or the set was divided into
    /// blocks.
    fn round(&mut self, state: &mut State<'_>, violation: &Violation, inner_tolerance: f64) -> Result<bool> {
        let active = self.updates.active().len();
        let takes_all_rows = active <= (2 * self.set_size).clamp(ALWAYS_WHOLE, MAX_WHOLE);
        let size = if takes_all_rows { active } else { self.set_size };
        let set = match self.nearby_set(state, violation, size)? {
            Some(set) => set,
            None => self.selector.select(state, &self.updates.shrinking, violation, size),
        };
        let task = Task {
            violation,
            over_relaxation: if takes_all_rows { 1.0 } else { self.over_relaxation(&set) },
            goal: (BLOCK_GAP_FRACTION * violation.gap).max(BLOCK_TOLERANCE_FRACTION * inner_tolerance),
            max_steps: (self.max_iterations - state.iterations).min(self.steps_per_row(state) * set.len()),
        };
        let neighbourhoods = self.neighbourhoods.as_ref().filter(|_| set.len() > BLOCK_ROWS);
        let Moves { targets, steps } = match neighbourhoods {
            Some(neighbourhoods) => neighbourhoods.solve(state, &self.updates, &set, task)?,
            None => self.block.solve(state, &self.updates, &set, task, &|_| 0.0)?,
        };
        let is_divided = neighbourhoods.is_some();
        state.iterations += steps;
        self.exact_steps.spend(self.block_cycles(set.len(), steps));
        self.exact_steps.count_pairs(steps, targets.len());
        if !takes_all_rows {
            self.set_size = self.next_set_size(targets.len());
        }
        self.move_to(state, &targets, violation, takes_all_rows)?;
        // The most violating pair may be split between blocks. If nothing moved, the next set is small and is not
        // divided.
        Ok(is_divided || !targets.is_empty())
    }

    /// A working set of neighbours, if this round should have one. With an RBF kernel they interact most, so their block gains
    /// more than one of scattered rows.
    fn nearby_set(
        &mut self,
        state: &State<'_>,
        violation: &Violation,
        size: usize,
    ) -> Result<Option<Vec<usize>>> {
        self.count += 1;
        let suits_kernel = self.space.function.kind == Kind::Rbf
            && self.neighbourhoods.is_none()
            && !self.matrix.is_expensive();
        let are_many = size >= MAX_BLOCK && self.updates.active().len() > MIN_ROWS_PER_NEIGHBOUR * size;
        if !(suits_kernel && are_many)
            || violation.gap >= MAX_NEARBY_GAP
            || self.count.is_multiple_of(SCATTERED_PERIOD)
        {
            return Ok(None);
        }
        neighbours(state, &self.updates, violation, violation.pair()[self.count % 2], size)
    }

    /// The estimated cycles to fill the blocks of a working set of `rows` rows, and to take `steps` pair steps on them.
    fn block_cycles(&self, rows: usize, steps: usize) -> f64 {
        let step = cycles::PAIR_STEP_BYTE * size_of::<T>() as f64;
        rows.min(BLOCK_ROWS) as f64 * (cycles::GATHER * rows as f64 + step * steps as f64)
    }

    fn steps_per_row(&self, state: &State<'_>) -> usize {
        if state.converges_slowly { MAX_SLOW_STEPS_PER_ROW } else { MAX_STEPS_PER_ROW }
    }

    /// The over-relaxation factor for `set`. Rows that move repeatedly are advancing slowly along a valley, where
    /// overshooting helps.
    fn over_relaxation(&self, set: &[usize]) -> f64 {
        let moves = self.updates.mean_moves(set);
        1.0 + MAX_OVER_RELAXATION * moves / (moves + MOVES_AT_HALF)
    }

    /// The size of the next working set: about twice the number of rows that `moved`, so that half of the set is new.
    fn next_set_size(&self, moved: usize) -> usize {
        let active = self.updates.active().len();
        let are_many = active > ROWS_PER_CHEAP_BLOCK * MAX_CHEAP_BLOCK;
        let block = if are_many && !self.matrix.is_expensive() { MAX_CHEAP_BLOCK } else { MAX_BLOCK };
        let largest =
            if self.neighbourhoods.is_some() { block.max(active / ROWS_PER_LOCAL_SET) } else { block };
        (2 * moved).max(active / MAX_ROWS_PER_SET_ROW).next_multiple_of(MIN_BLOCK).clamp(MIN_BLOCK, largest)
    }

    /// Takes an exact step if one is due, or if SMO `is_stuck`. Returns whether any β moved.
    fn exact_step(&mut self, state: &mut State<'_>, violation: &Violation, is_stuck: bool) -> Result<bool> {
        if state.iterations >= self.max_iterations || self.updates.shrinking.is_sampling() {
            return Ok(false);
        }
        let targets = self.exact_steps.take_if_due(state, self.updates.active(), is_stuck)?;
        if !targets.is_empty() {
            state.iterations += 1;
            state.converges_slowly |= self.exact_steps.took_all;
            let steps = state.steps_to(&targets);
            let slope =
                |state: &State<'_>| steps.iter().map(|&(row, step)| step * state.gradient[row]).sum::<f64>();
            let first_slope = slope(state);
            self.move_to(state, &targets, violation, false)?;
            self.disagrees = T::SINGLE && slope(state) < -MAX_OVERSHOOT * first_slope;
        }
        Ok(!targets.is_empty())
    }

    /// Applies each `(row, new β)` in `targets`, and updates the gradient of the active rows. Set `from_block` if the
    /// block's kernel matrix covers all active rows.
    fn move_to(
        &mut self,
        state: &mut State<'_>,
        targets: &[(usize, f64)],
        violation: &Violation,
        from_block: bool,
    ) -> Result<()> {
        let sqrt_diagonal = &self.magnitudes.sqrt_diagonal;
        let steps = state.steps_to(targets);
        let along_steps =
            |state: &State<'_>| steps.iter().map(|&(row, step)| step * state.sum(row)).sum::<f64>();
        let before = along_steps(state);
        if from_block {
            self.block.update(self.matrix, state)?;
        }
        for &(row, beta) in targets {
            let square = |beta: f64| ((beta - self.examined[row]) * sqrt_diagonal[row]).powi(2);
            self.change_square += square(beta) - square(state.beta[row]);
            state.set(row, beta);
        }
        if !from_block {
            let repeated_cycles = self.updates.update(state, &steps, violation.levels())?;
            self.exact_steps.spend(repeated_cycles);
        }
        self.squared_norm += before + along_steps(state);
        self.path.add(steps.into_iter(), sqrt_diagonal);
        Ok(())
    }
}
