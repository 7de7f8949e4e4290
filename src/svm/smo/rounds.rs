//! The outer loop in one precision: choose a working set, solve its block, update the gradient, and know
//! when to ask the certificate. The two levels are those of ThunderSVM (Wen et al., JMLR 2018).

use super::{
    block::{Block, Moves, Task},
    certificate::{SAFETY, Travel},
    exact_step::ExactSteps,
    neighbourhoods::{BLOCK_ROWS, Neighbourhoods},
    program::Limits,
    state::{State, Violation},
    updates::Updates,
    working_set::Selector,
};
use crate::{
    error::Result,
    kernel::{magnitudes::Magnitudes, matrix::KernelMatrix, space::Space},
    numeric::{cycles, simd::Real},
    progress::Watcher,
};

/// The solver aims at this share of the tolerance, which leaves the rest for rounding.
const AIM: f64 = 0.9;
/// It aims lower where that spares the certificate from recomputing the free rows: down to the first share
/// if kernel values are dear, and else to the second.
const MIN_EXPENSIVE_TOLERANCE: f64 = 0.1;
const MIN_CHEAP_TOLERANCE: f64 = 0.6;
/// The share of the rows that such an aim is to spare.
const SPARED_FRACTION: f64 = 0.9;
/// Each failed certificate multiplies the aim by this.
const TIGHTENING: f64 = 0.6;
/// `f32` is given up once its error is this share of both the gap and the unit. Until then the certificate
/// can correct it.
const SINGLE_NOISE_FRACTION: f64 = 0.05;
/// Where SMO creeps, corrections move β so far that they bring new errors. This share of the gap is then the limit.
const SLOW_NOISE_FRACTION: f64 = 0.1;
/// It is also given up if an exact step ends on a downward slope of this share of its first. The two kernels
/// would then undo each other's work.
const MAX_OVERSHOOT: f64 = 0.5;
/// A gap below so many times the error of its two rows cannot be closed: in `f32`, where the solver is
/// consistent with itself, and in `f64`.
const SINGLE_FLOOR: f64 = 1e-3;
const DOUBLE_FLOOR: f64 = 2.0;
/// The gap to which a sample is solved.
const SAMPLE_GAP: f64 = 1.0;

/// A block is solved until its gap is this share of the gap of all rows, or of the aim if that is more.
const BLOCK_GAP_FRACTION: f64 = 0.07;
const BLOCK_TOLERANCE_FRACTION: f64 = 0.5;
/// Or for this many pair steps for each of its rows; and for fewer once exact steps do the fine work.
const MAX_STEPS_PER_ROW: usize = 20;
const MAX_CREEPING_STEPS_PER_ROW: usize = 5;
/// The sizes of a block. Its kernel stays in the second cache.
const MIN_BLOCK: usize = 64;
const MAX_BLOCK: usize = 512;
/// Among this many times more rows whose values are cheap, a larger block pays for itself in fewer rounds.
const MAX_CHEAP_BLOCK: usize = 1024;
const ROWS_PER_CHEAP_BLOCK: usize = 6;
/// A round looks at every active row, which a smaller set than one in so many of those would not pay for.
const MAX_ROWS_PER_SET_ROW: usize = 50;
/// With a narrow kernel a set is divided into blocks, and may take one in so many of the active rows.
const ROWS_PER_NARROW_SET: usize = 2;
/// One block takes all active rows if they are as few as the first of these, or as few as the second and
/// at most twice a block. Its kernel is then computed only once.
const ALWAYS_WHOLE: usize = 320;
const MAX_WHOLE: usize = 640;
/// Over-relaxation is 1 and up to this much more. Half of that is reached where the rows of a block have
/// moved in so many rounds each.
const MAX_OVER_RELAXATION: f64 = 0.7;
const MOVES_AT_HALF: f64 = 12.0;

/// The solver's own cap on pair steps, as in LIBSVM, but lower for very few rows.
const MAX_STEPS: usize = 10_000_000;
const MAX_STEPS_PER_ROW_OF_FEW: usize = 100_000;
const MAX_STEPS_PER_ROW_OF_MANY: usize = 1000;

/// Why [`Rounds::run`] returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// The gradient, as computed, meets the aim.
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
    /// β as the certificate last saw it, or 0.
    examined: Vec<f64>,
    /// Σ (Δβⱼ · rootⱼ)² since then, from which the error of a gradient is estimated.
    change_square: f64,
    /// A root times its roundings that most rows are below.
    usual_error_scale: f64,
    /// βᵀKβ.
    squared_norm: f64,
    travel: Travel,
    /// Whether the `f32` kernel has contradicted an exact step, which is taken in `f64`.
    disagrees: bool,
}

impl<'a, T: Real> Rounds<'a, T> {
    /// Also sets the gradient of `state`, from the `sums` Kβ if they are known.
    pub(super) fn new(
        space: &'a Space<'a>,
        matrix: &'a KernelMatrix<'a, T>,
        magnitudes: &'a Magnitudes,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        limits: Limits,
    ) -> Result<Self> {
        let rows = state.len();
        let roots = &magnitudes.roots;
        let own_cap = rows
            .saturating_mul(MAX_STEPS_PER_ROW_OF_FEW)
            .min(MAX_STEPS)
            .max(rows.saturating_mul(MAX_STEPS_PER_ROW_OF_MANY));
        let mut scales: Vec<f64> =
            roots.iter().zip(&magnitudes.roundings).map(|(root, roundings)| root * roundings).collect();
        let mut travel = Travel::default();
        travel.add(state.support(), roots);
        Ok(Self {
            space,
            matrix,
            magnitudes,
            tolerance: limits.tolerance,
            max_iterations: limits.max_iterations.unwrap_or(own_cap),
            selector: Selector::default(),
            block: Block::new(),
            neighbourhoods: space.narrow.map(|narrow| Neighbourhoods::new(narrow, space.function)),
            updates: Updates::new(matrix, state, sums, limits.cache_bytes)?,
            exact_steps: ExactSteps::new(space, matrix.points.value_cycles(space.function)),
            set_size: state.support().count().next_multiple_of(MIN_BLOCK).clamp(MIN_BLOCK, MAX_BLOCK),
            examined: vec![0.0; rows],
            change_square: state.support().map(|(row, beta)| (beta * roots[row]).powi(2)).sum(),
            usual_error_scale: *scales
                .select_nth_unstable_by((SPARED_FRACTION * rows as f64) as usize, f64::total_cmp)
                .1,
            squared_norm: 0.0,
            travel,
            disagrees: false,
        })
    }

    /// The steps since the last call. Errors are reckoned from here on, as the certificate corrects the earlier ones.
    pub(super) fn take_travel(&mut self, state: &State<'_>) -> Travel {
        self.examined.clone_from(&state.beta);
        self.change_square = 0.0;
        std::mem::take(&mut self.travel)
    }

    /// Iterates until the gradient, as computed, meets the aim. No row is shrunk afterwards.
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
            let aim = self.aim(violation.unit, failures);
            let ending = self.ending(state, &violation, aim).or(is_stuck.then_some(Ending::Stalled));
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
                    self.space.narrow.and_then(|narrow| narrow.cells.as_deref()),
                );
                self.updates.shrink(state, &violation);
                let moved = self.round(state, &violation, aim)?;
                is_stuck = !(self.exact_step(state, &violation, !moved)? || moved);
            }
        }
    }

    /// The error of a gradient, in the root mean square, for a row with this scale.
    fn noise(&self, scale: f64) -> f64 {
        T::ROUNDING * scale * self.change_square.max(0.0).sqrt()
    }

    /// That of most rows. Only the rows within a kernel's reach add to it.
    fn usual_noise(&self) -> f64 {
        self.noise(self.usual_error_scale) * self.space.near_fraction().sqrt()
    }

    /// The gap at which to ask the certificate.
    fn aim(&self, unit: f64, failures: usize) -> f64 {
        let limit = self.tolerance * unit;
        let sparing = limit - 2.0 * SAFETY * self.noise(self.usual_error_scale);
        let least_share =
            if self.matrix.is_expensive() { MIN_EXPENSIVE_TOLERANCE } else { MIN_CHEAP_TOLERANCE };
        let spares = failures == 0 && sparing >= least_share * limit;
        if spares {
            return sparing.min(AIM * limit);
        }
        // The certificate's first corrections would undo any work below the error of `f32`.
        let futile = if T::SINGLE && failures == 0 { self.usual_noise() } else { 0.0 };
        futile.max(AIM * limit * TIGHTENING.powi(failures as i32))
    }

    fn ending(&self, state: &State<'_>, violation: &Violation, aim: f64) -> Option<Ending> {
        let Magnitudes { roots, roundings, .. } = self.magnitudes;
        let pair_noise = self.noise(violation.pair().map(|row| roots[row] * roundings[row]).iter().sum());
        // The last digit of a β moves its own gradient by this much.
        let grain = |row: usize| f64::EPSILON * state.beta[row].abs() * roots[row] * roots[row];
        let floor = pair_noise * if T::SINGLE { SINGLE_FLOOR } else { DOUBLE_FLOOR };
        let is_lost = violation.gap <= floor.max(violation.pair().map(grain).iter().sum());
        let usual_noise = self.usual_noise();
        let is_too_rough =
            T::SINGLE && usual_noise > SINGLE_NOISE_FRACTION * violation.unit.max(violation.gap);
        let chases_noise = T::SINGLE && state.has_crept && usual_noise > SLOW_NOISE_FRACTION * violation.gap;
        let is_too_short = state.program.min_squared_norm.is_some_and(|least| self.squared_norm < least);
        if violation.gap <= aim {
            Some(Ending::Near)
        } else if state.iterations >= self.max_iterations {
            Some(Ending::OutOfSteps)
        } else {
            (is_lost || is_too_rough || chases_noise || is_too_short || self.disagrees)
                .then_some(Ending::Stalled)
        }
    }

    /// Returns whether any β moved.
    fn round(&mut self, state: &mut State<'_>, violation: &Violation, aim: f64) -> Result<bool> {
        let active = self.updates.active().len();
        let is_whole = active <= (2 * self.set_size).clamp(ALWAYS_WHOLE, MAX_WHOLE);
        let size = if is_whole { active } else { self.set_size };
        let set = self.selector.select(state, &self.updates.shrinking, violation, size);
        let task = Task {
            violation,
            over_relaxation: if is_whole { 1.0 } else { self.over_relaxation(&set) },
            goal: (BLOCK_GAP_FRACTION * violation.gap).max(BLOCK_TOLERANCE_FRACTION * aim),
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
        if !is_whole {
            self.set_size = self.next_set_size(targets.len());
        }
        self.move_to(state, &targets, violation, is_whole)?;
        // Neighbourhoods may part the worst pair. If they moved nothing, the next set is a small one.
        Ok(is_divided || !targets.is_empty())
    }

    /// What it took to fill and to solve the blocks of a set of so many `rows`.
    fn block_cycles(&self, rows: usize, steps: usize) -> f64 {
        let step = cycles::PAIR_STEP_BYTE * size_of::<T>() as f64;
        rows.min(BLOCK_ROWS) as f64 * (cycles::GATHER * rows as f64 + step * steps as f64)
    }

    fn steps_per_row(&self, state: &State<'_>) -> usize {
        if state.has_crept { MAX_CREEPING_STEPS_PER_ROW } else { MAX_STEPS_PER_ROW }
    }

    /// Rows that move again and again are creeping along a valley, where overshooting pays.
    fn over_relaxation(&self, set: &[usize]) -> f64 {
        let moves = self.updates.mean_moves(set);
        1.0 + MAX_OVER_RELAXATION * moves / (moves + MOVES_AT_HALF)
    }

    /// Twice the rows that moved, so that about half of the next set is new.
    fn next_set_size(&self, moved: usize) -> usize {
        let active = self.updates.active().len();
        let are_many = active > ROWS_PER_CHEAP_BLOCK * MAX_CHEAP_BLOCK;
        let block = if are_many && !self.matrix.is_expensive() { MAX_CHEAP_BLOCK } else { MAX_BLOCK };
        let largest =
            if self.neighbourhoods.is_some() { block.max(active / ROWS_PER_NARROW_SET) } else { block };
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
            state.has_crept |= self.exact_steps.took_all;
            let steps = state.steps_to(&targets);
            let slope =
                |state: &State<'_>| steps.iter().map(|&(row, step)| step * state.gradient[row]).sum::<f64>();
            let first_slope = slope(state);
            self.move_to(state, &targets, violation, false)?;
            self.disagrees = T::SINGLE && slope(state) < -MAX_OVERSHOOT * first_slope;
        }
        Ok(!targets.is_empty())
    }

    /// Gives each `(row, β)` its new β, and updates the gradient of the active rows: `from_block` if its
    /// kernel has them all.
    fn move_to(
        &mut self,
        state: &mut State<'_>,
        targets: &[(usize, f64)],
        violation: &Violation,
        from_block: bool,
    ) -> Result<()> {
        let roots = &self.magnitudes.roots;
        let steps = state.steps_to(targets);
        let along_steps =
            |state: &State<'_>| steps.iter().map(|&(row, step)| step * state.sum(row)).sum::<f64>();
        let before = along_steps(state);
        if from_block {
            self.block.update(self.matrix, state)?;
        }
        for &(row, beta) in targets {
            let square = |beta: f64| ((beta - self.examined[row]) * roots[row]).powi(2);
            self.change_square += square(beta) - square(state.beta[row]);
            state.set(row, beta);
        }
        if !from_block {
            let repeated_cycles = self.updates.update(state, &steps, violation.levels())?;
            self.exact_steps.spend(repeated_cycles);
        }
        self.squared_norm += before + along_steps(state);
        self.travel.add(steps.into_iter(), roots);
        Ok(())
    }
}
