//! Keeps the gradient up to date at minimum cost: decides which kernel rows to cache, and when to shrink.
//!
//! Both are rent-or-buy (ski rental) decisions. Each action is taken once doing without it has cost about as much as
//! the action will, which is never far from the best choice in hindsight.

use super::{
    cache::Cache,
    program::GROUPS,
    shrinking::Shrinking,
    state::{Extremes, State, TASK_ROWS, Violation},
};
use crate::{
    error::Result,
    kernel::matrix::KernelMatrix,
    numeric::{cycles, simd::Real},
    util::parallel::InParallel,
};

/// The minimum number of rows in the first sample of a large problem.
const SAMPLE_ROWS: usize = 1500;
/// How far outside a sample's margin a row must be, to be shrunk on the evidence of that sample alone.
const SAMPLE_SHRINKING_THRESHOLD: f64 = 0.5;
/// If this fraction of the rows or more is within the sample's shrinking threshold, the sample is too uninformative and
/// nothing is shrunk.
const MAX_NEAR_FRACTION: f64 = 0.5;
/// The fraction of a problem's kernel rows that is assumed to be needed, when judging whether they fit in the cache.
const NEEDED_FRACTION: f64 = 0.5;

/// With no more active rows than this, shrinking saves nothing.
const MIN_SHRUNK_ROWS: usize = 128;
/// Shrinking is due once repeated moves have cost this fraction of the estimated cost of shrinking.
const WASTE_FRACTION: f64 = 0.5;
/// The cache keeps the expensive values of shrunk rows only while less than this fraction of it is full.
const MAX_KEEPING_LOAD: f64 = 0.75;
/// The cost, in reads of each value, of reordering whole cached rows to keep the values of shrunk rows.
const REORDERING_READS: f64 = 4.0;
/// If the cache keeps the values of shrunk rows, shrinking is worthwhile only if at most this fraction of the active
/// rows remains.
const MAX_LEFT_IF_KEEPING: f64 = 0.5;
/// If the cache drops the values of shrunk rows, shrinking is worthwhile only if at most this fraction of the active
/// rows remains.
const MAX_LEFT: f64 = 0.75;
/// After too few rows could be shrunk, the KKT gap must fall to this fraction of its value before the next attempt.
const RETRY_FRACTION: f64 = 0.85;

/// Thinning (see [`Updates::thin`]) is worthwhile only if at most this fraction of the active rows remains.
const MAX_LEFT_BY_THINNING: f64 = 0.5;
/// Thinned rows are restored once the KKT gap has fallen to this fraction of its value at the time of thinning.
const RETURN_FRACTION: f64 = 0.2;
/// The minimum number of active rows for thinning without spatial cells. With fewer, the kernel cache helps more.
const MIN_THINNED_ROWS: usize = 70_000;
/// Without spatial cells, thinning treats each run of this many consecutive rows as a cell.
const PLAIN_CELL_ROWS: usize = 12;

/// A free row that has moved n times is expected to move n minus this many more times. That decides whether caching it
/// pays.
const MOVES_DONE_IF_FREE: f64 = 0.5;
/// A row at a bound that has moved n times is expected to move n minus this many more times.
const MOVES_DONE_IF_BOUND: f64 = 0.8;

/// Whether a cache of `cache_bytes` can hold all kernel rows that a problem of `rows` rows is expected to need.
pub(super) fn all_fit<T>(rows: usize, cache_bytes: usize) -> bool {
    NEEDED_FRACTION * (rows as f64).powi(2) <= (cache_bytes / size_of::<T>()) as f64
}

/// The state that decides when to shrink next, and when to restore thinned rows.
#[derive(Default)]
struct Schedule {
    /// The cycles per active row that repeated moves have cost since the last shrinking.
    waste: f64,
    /// Whether rows have just been unshrunk, so that most of them can be shrunk again.
    is_overdue: bool,
    /// After an attempt that found too few rows to shrink, the KKT gap at which to try again.
    retry_gap: Option<f64>,
    /// After an attempt at thinning, the KKT gap below which the rows are restored.
    return_gap: Option<f64>,
}

pub(super) struct Updates<'a, T: Real> {
    pub matrix: &'a KernelMatrix<'a, T>,
    pub cache: Cache<T>,
    pub shrinking: Shrinking,
    /// In how many rounds each row has moved.
    moves: Vec<u32>,
    schedule: Schedule,
}

impl<'a, T: Real> Updates<'a, T> {
    /// Sets up the cache and the sample, and sets the gradient of `state`, from the `sums` Kβ if they are known.
    pub(super) fn new(
        matrix: &'a KernelMatrix<'a, T>,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        cache_bytes: usize,
    ) -> Result<Self> {
        let rows = state.len();
        let support: Vec<_> = state.support().collect();
        // Skipping distant rows disables the cache.
        let cache_bytes = if matrix.skips() { 0 } else { cache_bytes };
        // Growing the sample empties the cache. So there is no sampling if rows are expensive and would all fit.
        let samples = support.is_empty() && !(matrix.is_expensive() && all_fit::<T>(rows, cache_bytes));
        let shrinking = Shrinking::new(rows, if samples { SAMPLE_ROWS } else { rows });
        let mut cache = Cache::new(rows, shrinking.active.len(), cache_bytes);
        // After clusters or `f32`, most rows can be shrunk at once.
        let is_resumed = state.iterations > 0;
        let sums = match sums {
            Some(sums) => sums,
            None => {
                // The free rows of a starting point are about to move, so they are worth caching at once.
                let should_cache = |row| state.is_free(row) && (matrix.is_expensive() || !is_resumed);
                matrix.sum(&Vec::from_iter(0..rows), cache.terms(&support, 0, should_cache))?
            }
        };
        state.gradient.clone_from(&state.program.linear);
        state.subtract(sums.into_iter().enumerate())?;
        let moves = state.beta.iter().map(|&beta| u32::from(beta != 0.0)).collect();
        Ok(Self {
            matrix,
            cache,
            shrinking,
            moves,
            schedule: Schedule { is_overdue: is_resumed, ..Schedule::default() },
        })
    }

    pub(super) fn active(&self) -> &[usize] {
        &self.shrinking.active
    }

    pub(super) fn mean_moves(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| f64::from(self.moves[row])).sum::<f64>() / rows.len().max(1) as f64
    }

    /// Enlarges the sample, and shrinks the rows that the previous sample's solution puts far from the margin.
    pub(super) fn grow_sample(&mut self, state: &mut State<'_>, violation: &Violation) -> Result<()> {
        self.shrinking.grow_sample(self.matrix, &mut self.cache, state)?;
        let levels: [Extremes; GROUPS] =
            violation.levels().map(|level| Extremes { highest: level, lowest: level, ..Extremes::NONE });
        let near = self.shrinking.still_needed(state, levels, SAMPLE_SHRINKING_THRESHOLD);
        if (near.len() as f64) < MAX_NEAR_FRACTION * self.active().len() as f64 {
            self.shrinking.keep_only(&near, state, &mut self.cache, false);
        }
        self.schedule = Schedule::default();
        Ok(())
    }

    /// Thinning: shrinks all rows except the free ones and the worst violators of each cell, until the KKT gap has
    /// fallen somewhat, much as a cutting-plane method would. The other rows' gradients are then updated for the net
    /// change alone. Without spatial `cells`, this still pays if there are very many rows.
    pub(super) fn thin(&mut self, state: &State<'_>, violation: &Violation, cells: Option<&[u32]>) {
        let are_many = self.active().len() >= MIN_THINNED_ROWS && !self.matrix.skips();
        if self.schedule.return_gap.is_some() || !(cells.is_some() || are_many) {
            return;
        }
        let cell = |row: usize| cells.map_or(row / PLAIN_CELL_ROWS, |cells| cells[row] as usize);
        let positions = self.shrinking.worst_in_cells(state, violation.groups, cell);
        let pays = positions.len() as f64 <= MAX_LEFT_BY_THINNING * self.active().len() as f64;
        if pays {
            self.shrinking.keep_only(&positions, state, &mut self.cache, false);
        }
        self.schedule.return_gap = Some(if pays { RETURN_FRACTION * violation.gap } else { 0.0 });
    }

    pub(super) fn is_return_due(&self, violation: &Violation) -> bool {
        self.schedule.return_gap.is_some_and(|gap| violation.gap < gap)
    }

    /// Makes all shrunk rows active again, and reconstructs their gradients.
    pub(super) fn unshrink(&mut self, state: &mut State<'_>) -> Result<()> {
        self.schedule = Schedule { is_overdue: true, ..Schedule::default() };
        self.shrinking.unshrink(self.matrix, &mut self.cache, state)
    }

    /// Shrinks the rows that are far from violating, if shrinking is due and there are enough of them.
    pub(super) fn shrink(&mut self, state: &State<'_>, violation: &Violation) {
        let active = self.active().len();
        let is_too_soon = self.schedule.retry_gap.is_some_and(|gap| violation.gap > gap);
        let has_capacity = (self.cache.len() as f64) < MAX_KEEPING_LOAD * self.cache.capacity() as f64;
        let keeps_values = self.matrix.is_expensive() && has_capacity;
        if active <= MIN_SHRUNK_ROWS || is_too_soon || !self.is_shrinking_due(state, keeps_values) {
            return;
        }
        let positions = self.shrinking.still_needed(state, violation.groups, 0.0);
        let max_left = if keeps_values { MAX_LEFT_IF_KEEPING } else { MAX_LEFT };
        if positions.len() as f64 <= max_left * active as f64 {
            self.shrinking.keep_only(&positions, state, &mut self.cache, keeps_values);
            self.schedule = Schedule { waste: 0.0, is_overdue: false, ..self.schedule };
        } else {
            self.schedule.retry_gap = Some(RETRY_FRACTION * violation.gap);
        }
    }

    /// Whether repeated moves have cost enough to justify shrinking. Shrinking a row costs moving its cached values at
    /// once, and updating its gradient for the free rows later.
    fn is_shrinking_due(&self, state: &State<'_>, keeps_values: bool) -> bool {
        if self.schedule.is_overdue || self.schedule.waste == 0.0 {
            return self.schedule.is_overdue;
        }
        let free = self.active().iter().filter(|&&row| state.is_free(row)).count();
        let catching_up = if keeps_values { cycles::READ } else { self.matrix.cycles };
        let moving = if keeps_values { REORDERING_READS * cycles::READ } else { cycles::READ };
        self.schedule.waste >= WASTE_FRACTION * (free as f64 * catching_up + self.cache.len() as f64 * moving)
    }

    /// Updates the gradient of the active rows for the `(row, step)` changes of β in `steps`. Returns the cycles spent
    /// on rows that had moved before.
    pub(super) fn update(
        &mut self,
        state: &mut State<'_>,
        steps: &[(usize, f64)],
        levels: [f64; GROUPS],
    ) -> Result<f64> {
        let mut waste = 0.0;
        for &(row, _) in steps {
            debug_assert!(self.shrinking.is_active(row), "a shrunk row has moved");
            if self.moves[row] > 0 {
                waste += if self.cache.contains(row) { cycles::READ } else { self.matrix.cycles };
            }
            self.moves[row] = self.moves[row].saturating_add(1);
        }
        self.schedule.waste += waste;

        let misses = steps.iter().filter(|(row, _)| !self.cache.contains(*row)).count();
        let mut steps = steps.to_vec();
        steps.extend(self.rows_to_prefetch(state, levels, misses).into_iter().map(|row| (row, 0.0)));
        let has_capacity = self.cache.capacity() >= steps.len();
        let write = if self.cache.has_touched(misses) { cycles::WRITE_USED } else { cycles::WRITE_NEW };
        let is_worth_keeping = |row: usize| {
            let done = if state.is_free(row) { MOVES_DONE_IF_FREE } else { MOVES_DONE_IF_BOUND };
            let saving = (f64::from(self.moves[row]) - done) * (self.matrix.cycles - cycles::READ);
            has_capacity && (self.matrix.is_expensive() || saving > write)
        };
        debug_assert_eq!(self.cache.columns(), self.shrinking.active.len());
        let sums = self.matrix.sum(&self.shrinking.active, self.cache.terms(&steps, 0, is_worth_keeping))?;
        state.subtract(self.active().iter().copied().zip(sums))?;
        Ok(waste * self.active().len() as f64)
    }

    /// Expensive rows to compute along with `misses` cache misses, in SIMD lanes that would otherwise be idle. It
    /// chooses the rows that have not moved yet and are nearest to violating.
    fn rows_to_prefetch(&self, state: &State<'_>, levels: [f64; GROUPS], misses: usize) -> Vec<usize> {
        let count = self.matrix.points.spare_lanes(misses);
        if !self.matrix.is_expensive()
            || count == 0
            || self.cache.len() + misses + count > self.cache.capacity()
        {
            return Vec::new();
        }
        let nearest = |mut rows: Vec<(f64, usize)>| {
            if count < rows.len() {
                rows.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
            }
            rows.into_iter().take(count)
        };
        let nearest_among = |rows: &[usize]| {
            let untouched = rows.iter().filter(|&&row| self.moves[row] == 0 && !self.cache.contains(row));
            nearest(untouched.map(|&row| (state.violation_of(row, levels), row)).collect())
        };
        let parts = self.active().chunks(TASK_ROWS).in_parallel().map(nearest_among);
        nearest(parts.into_iter().flatten().collect()).map(|(_, row)| row).collect()
    }
}
