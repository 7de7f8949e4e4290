//! Second-order SMO on the working set's block of the kernel matrix.
//!
//! Each step makes two SIMD passes. The first applies the previous step to the gradient and finds the largest gradient
//! among the rows whose β may increase. The second finds the partner that improves the objective most.

use std::ops::Range;

use super::{
    program::GROUPS,
    state::{State, Violation, masks},
    updates::Updates,
};
use crate::{
    error::Result,
    kernel::{matrix::KernelMatrix, terms::Terms},
    numeric::{
        aligned::Aligned,
        cycles,
        simd::{PADDING, Real, Simd, dispatch, lanes, vectors, vectors_mut},
        vector::gather,
    },
    util::parallel::InParallel,
};

/// The cycles to gather one value from a cached row, not counting the reads of the values skipped on the way.
const PICK_CYCLES: f64 = 1.0;
/// The maximum number of skipped values charged to one gather, which reads no more than the rest of a cache line.
const VALUES_PER_CACHE_LINE: f64 = 16.0;
/// The minimum number of cached rows that one parallel task gathers from, to cover the task's overhead.
const TASK_ROWS: usize = 32;
/// The minimum curvature in `f32`, which keeps the gain of a step finite.
const MIN_SINGLE_CURVATURE: f64 = 1e-25;
/// The minimum curvature in `f64`, which keeps the gain of a step finite.
const MIN_DOUBLE_CURVATURE: f64 = 1e-280;
/// A step that misses a bound by at most this fraction of its length is extended to the bound, as the rest is rounding.
const BOUND_FRACTION: f64 = 1e-13;

/// The distance between rows of a block's kernel matrix. Rows are padded, or they would all compete for the same CPU
/// cache sets.
#[inline(always)]
fn stride(size: usize) -> usize {
    size + PADDING
}

/// The settings for solving one block.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    /// The KKT violation over all active rows.
    pub violation: &'a Violation,
    /// A factor below 2 that multiplies the gradient, which moves the block's optimum further out. The true objective
    /// is still better there than at the start.
    pub over_relaxation: f64,
    /// The KKT gap at which to stop.
    pub goal: f64,
    pub max_steps: usize,
}

#[derive(Default)]
pub(super) struct Moves {
    /// Each row that moved, and its new β.
    pub targets: Vec<(usize, f64)>,
    pub steps: usize,
}

pub(super) struct Block<T> {
    /// The row at each position. A group is padded to whole SIMD vectors by repeating its last row.
    rows: Vec<usize>,
    /// For each group, the positions that are not padding.
    groups: Vec<Range<usize>>,
    /// The kernel values between all pairs of positions.
    kernel: Aligned<T>,
    /// Whether `kernel` is still valid, because the previous round had the same rows.
    filled: bool,
    beta: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    /// The gradient minus its group's level, so that small KKT gaps stay accurate in `f32`.
    gradient: Aligned<T>,
    /// For each position, whether β may increase and whether it may decrease, encoded by [`masks`].
    masks: [Aligned<T>; 2],
    diagonal: Aligned<T>,
}

/// A step that increases β at position `up` and decreases it at position `down`, each by `length`.
#[derive(Clone, Copy, Default)]
struct PairStep {
    up: usize,
    down: usize,
    length: f64,
}

impl<T: Real> Block<T> {
    pub(super) fn new() -> Self {
        Self {
            rows: Vec::new(),
            groups: Vec::new(),
            kernel: Aligned::default(),
            filled: false,
            beta: Vec::new(),
            bounds: Vec::new(),
            gradient: Aligned::default(),
            masks: Default::default(),
            diagonal: Aligned::default(),
        }
    }

    /// Solves the subproblem on the rows of `set`, which are ordered by group. `pending(row)` is the amount to subtract
    /// from the row's gradient for moves that have not been applied to `state` yet.
    pub(super) fn solve(
        &mut self,
        state: &State<'_>,
        updates: &Updates<'_, T>,
        set: &[usize],
        task: Task<'_>,
        pending: &dyn Fn(usize) -> f64,
    ) -> Result<Moves> {
        self.load(state, set, task, pending);
        self.fill(updates)?;
        let size = self.rows.len();
        (0..size).for_each(|position| self.diagonal[position] = self.kernel[position * (stride(size) + 1)]);
        let steps = dispatch!(|simd| self.take_steps(simd, task.goal, task.max_steps));
        let solution = self.positions().map(|position| (self.rows[position], self.beta[position]));
        let mut targets = Vec::with_capacity(size);
        targets.extend(solution.filter(|&(row, beta)| beta != state.beta[row]));
        Ok(Moves { targets, steps })
    }

    /// Loads β, the bounds and the gradient of the rows in `set` from `state`. The kernel is filled separately.
    fn load(&mut self, state: &State<'_>, set: &[usize], task: Task<'_>, pending: &dyn Fn(usize) -> f64) {
        let program = state.program;
        self.arrange(set.chunk_by(|&a, &b| program.group(a) == program.group(b)));
        self.beta.clear();
        self.beta.extend(self.rows.iter().map(|&row| state.beta[row]));
        // Padding cannot move.
        let mut bounds = std::mem::take(&mut self.bounds);
        bounds.clear();
        bounds.extend(self.beta.iter().map(|&beta| (beta, beta)));
        self.positions().for_each(|position| bounds[position] = program.bounds[self.rows[position]]);
        self.bounds = bounds;
        let levels = task.violation.levels();
        for position in 0..self.rows.len() {
            let row = self.rows[position];
            self.gradient[position] = T::of(
                task.over_relaxation * (state.gradient[row] - pending(row) - levels[program.group(row)]),
            );
            self.set(position, self.beta[position]);
        }
    }

    /// Assigns a position to each row of `groups`, and resizes the buffers.
    fn arrange<'a>(&mut self, groups: impl Iterator<Item = &'a [usize]>) {
        let capacity = self.rows.len().max(GROUPS * PADDING);
        let last = std::mem::replace(&mut self.rows, Vec::with_capacity(capacity));
        self.groups.clear();
        for group in groups {
            self.groups.push(self.rows.len()..self.rows.len() + group.len());
            self.rows.extend_from_slice(group);
            self.rows.resize(self.rows.len().next_multiple_of(PADDING), group[group.len() - 1]);
        }
        self.filled = self.rows == last;
        let size = self.rows.len();
        self.kernel.reuse(size * stride(size));
        for values in [&mut self.gradient, &mut self.diagonal].into_iter().chain(&mut self.masks) {
            values.reuse(size);
        }
    }

    #[inline(always)]
    fn set(&mut self, position: usize, beta: f64) {
        self.beta[position] = beta;
        let [rising, falling] = masks(beta, self.bounds[position]);
        self.masks[0][position] = T::of(rising.into());
        self.masks[1][position] = T::of(falling.into());
    }

    /// Fills in the block's kernel matrix, gathering a row from the cache where that is cheaper than computing it.
    fn fill(&mut self, updates: &Updates<'_, T>) -> Result<()> {
        let Updates { matrix, cache, shrinking, .. } = updates;
        if self.filled {
            return Ok(());
        }
        let size = self.rows.len();
        let skipped = (shrinking.active.len() as f64 / size as f64).min(VALUES_PER_CACHE_LINE);
        let picks = matrix.cycles > PICK_CYCLES + cycles::READ * skipped;
        if !picks || self.rows.iter().all(|&row| !cache.contains(row)) {
            return matrix.square(&self.rows, &mut self.kernel, stride(size));
        }
        let mut stored = Vec::new();
        let mut sources = Vec::with_capacity(size);
        let mut lines = Vec::with_capacity(size);
        for (&row, line) in self.rows.iter().zip(self.kernel.chunks_mut(stride(size))) {
            if let Some(values) = cache.get(row) {
                stored.push((values, line));
            } else {
                sources.push(row);
                lines.push(line);
            }
        }
        let positions: Vec<usize> = self.rows.iter().map(|&row| shrinking.positions[row]).collect();
        stored
            .into_iter()
            .in_parallel()
            .with_min_len(TASK_ROWS)
            .for_each(|(values, line)| gather(line, values, &positions));
        matrix.rows(&self.rows, sources, lines)
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        self.groups.iter().flat_map(Range::clone)
    }

    /// Updates the gradient of the block's own rows from the block's kernel matrix. `state` must still have the old β.
    pub(super) fn update(&self, matrix: &KernelMatrix<'_, T>, state: &mut State<'_>) -> Result<()> {
        let line = |position: usize| &self.kernel[position * stride(self.rows.len())..];
        let term = |position: usize| (self.beta[position] - state.beta[self.rows[position]], line(position));
        let mut stored = Vec::with_capacity(self.rows.len());
        stored.extend(self.positions().map(term).filter(|term| term.0 != 0.0));
        let sums = matrix.sum(&self.rows, Terms { stored, ..Terms::computed([]) })?;
        state.subtract(self.positions().map(|position| (self.rows[position], sums[position])))
    }

    /// Takes pair steps until the block's KKT gap is at most `goal`, or `max_steps` are taken. Returns the number of
    /// steps.
    #[inline(always)]
    fn take_steps<S: Simd>(&mut self, simd: S, goal: f64, max_steps: usize) -> usize {
        let mut step = PairStep::default();
        for steps in 0..max_steps {
            let mut best = None;
            let mut best_gain = 0.0;
            for group in 0..self.groups.len() {
                let positions = self.groups[group].start..self.groups[group].end.next_multiple_of(PADDING);
                let (up, highest) = self.apply_and_find_highest(simd, positions.clone(), step);
                if highest.wide().is_finite() {
                    let (down, gain, gap) = self.find_partner(simd, positions, up, highest);
                    if gap > goal && gain > best_gain {
                        best = Some((up, down));
                        best_gain = gain;
                    }
                }
            }
            let Some((up, down)) = best else { return steps };
            step = self.take_step(up, down);
        }
        max_steps
    }

    #[inline(always)]
    fn line<S: Simd>(
        simd: S,
        kernel: &[T],
        size: usize,
        position: usize,
        positions: Range<usize>,
    ) -> &[T::Vector<S>] {
        vectors(simd, &kernel[position * stride(size)..][positions])
    }

    #[inline(always)]
    fn apply_and_find_highest<S: Simd>(
        &mut self,
        simd: S,
        positions: Range<usize>,
        step: PairStep,
    ) -> (usize, T) {
        let size = self.rows.len();
        let up = Self::line(simd, &self.kernel, size, step.up, positions.clone());
        let down = Self::line(simd, &self.kernel, size, step.down, positions.clone());
        let rising = vectors(simd, &self.masks[0][positions.clone()]);
        let length = T::splat(simd, T::of(step.length));
        let mut search = Search::<T, S>::new(simd);
        let gradient = vectors_mut(simd, &mut self.gradient[positions.clone()]);
        for ((gradient, &mask), (&up, &down)) in gradient.iter_mut().zip(rising).zip(up.iter().zip(down)) {
            *gradient = T::vfma(simd, length, T::vsub(simd, down, up), *gradient);
            search.offer(simd, T::vadd(simd, *gradient, mask));
        }
        let (at, highest) = search.best(simd);
        (positions.start + at, highest)
    }

    /// Returns the position of the best partner for `up`, twice the gain of an unconstrained step with it, and the
    /// group's KKT gap.
    #[inline(always)]
    fn find_partner<S: Simd>(
        &self,
        simd: S,
        positions: Range<usize>,
        up: usize,
        highest: T,
    ) -> (usize, f64, f64) {
        let line = Self::line(simd, &self.kernel, self.rows.len(), up, positions.clone());
        let gradient = vectors(simd, &self.gradient[positions.clone()]);
        let falling = vectors(simd, &self.masks[1][positions.clone()]);
        let diagonal = vectors(simd, &self.diagonal[positions.clone()]);
        let zero = T::splat(simd, T::ZERO);
        let minus_two = T::splat(simd, T::of(-2.0));
        let highest = T::splat(simd, highest);
        let own = T::splat(simd, self.diagonal[up]);
        let floor = T::splat(simd, T::of(self.min_curvature(up)));
        let mut search = Search::<T, S>::new(simd);
        let mut widest = zero;
        for ((&gradient, &mask), (&other, &between)) in
            gradient.iter().zip(falling).zip(diagonal.iter().zip(line))
        {
            let gap = T::vmax(simd, T::vsub(simd, highest, T::vadd(simd, gradient, mask)), zero);
            let curvature = T::vfma(simd, minus_two, between, T::vadd(simd, own, other));
            widest = T::vmax(simd, widest, gap);
            search.offer(simd, T::vdiv(simd, T::vmul(simd, gap, gap), T::vmax(simd, curvature, floor)));
        }
        let (at, gain) = search.best(simd);
        (positions.start + at, gain.wide(), T::largest(simd, widest).wide())
    }

    /// The value that replaces a curvature that is negative or lost in rounding.
    #[inline(always)]
    fn min_curvature(&self, position: usize) -> f64 {
        T::EPSILON * self.diagonal[position].wide().abs()
            + if T::SINGLE { MIN_SINGLE_CURVATURE } else { MIN_DOUBLE_CURVATURE }
    }

    #[inline(always)]
    fn take_step(&mut self, up: usize, down: usize) -> PairStep {
        let between = self.kernel[up * stride(self.rows.len()) + down].wide();
        let curvature = self.diagonal[up].wide() + self.diagonal[down].wide() - 2.0 * between;
        let gap = self.gradient[up].wide() - self.gradient[down].wide();
        let top = self.bounds[up].1;
        let bottom = self.bounds[down].0;
        let max_increase = top - self.beta[up];
        let max_decrease = self.beta[down] - bottom;
        let length = (gap / curvature.max(self.min_curvature(up))).min(max_increase).min(max_decrease);
        // A β that misses its bound only by rounding would be mistaken for a free support vector.
        let padded_length = length * (1.0 + BOUND_FRACTION);
        self.set(up, if padded_length >= max_increase { top } else { (self.beta[up] + length).min(top) });
        self.set(
            down,
            if padded_length >= max_decrease { bottom } else { (self.beta[down] - length).max(bottom) },
        );
        PairStep { up, down, length }
    }
}

/// The running maximum of a sequence of SIMD vectors, and its position.
struct Search<T: Real, S: Simd> {
    values: T::Vector<S>,
    positions: T::Vector<S>,
    next: T::Vector<S>,
}

impl<T: Real, S: Simd> Search<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let counting: [T; PADDING] = std::array::from_fn(|lane| T::of(lane as f64));
        let first = vectors(simd, &counting)[0];
        Self { values: T::splat(simd, T::of(f64::NEG_INFINITY)), positions: first, next: first }
    }

    #[inline(always)]
    fn offer(&mut self, simd: S, values: T::Vector<S>) {
        self.positions = T::if_greater(simd, [values, self.values], self.next, self.positions);
        self.values = T::vmax(simd, values, self.values);
        self.next = T::vadd(simd, self.next, T::splat(simd, T::of(lanes::<T, S>(simd) as f64)));
    }

    #[inline(always)]
    fn best(&self, simd: S) -> (usize, T) {
        let value = T::largest(simd, self.values);
        let positions = T::if_greater(
            simd,
            [T::splat(simd, value), self.values],
            T::splat(simd, T::ZERO),
            self.positions,
        );
        (T::largest(simd, positions).wide() as u32 as usize, value)
    }
}
