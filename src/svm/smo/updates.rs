//! Keeps the gradient current at the least cost: decides which kernel rows to cache, and when to shrink.
//!
//! Both are choices between renting and buying. Each is made once going without has cost about as much as
//! it will, which is never far from the best that hindsight could do.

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

/// The fewest rows of a first sample.
const SAMPLE_ROWS: usize = 1500;
/// How far outside a sample's margin a row must be, to be shrunk on that evidence.
const SAMPLE_CLEARANCE: f64 = 0.5;
/// Where more than this share of the rows is nearer, the sample says too little about the others.
const MAX_NEAR_FRACTION: f64 = 0.5;
/// About this share of a problem's kernel rows is ever needed.
const NEEDED_FRACTION: f64 = 0.5;

/// Among fewer rows than this, shrinking saves nothing.
const MIN_SHRUNK_ROWS: usize = 128;
/// Shrinking is due once repeated moves have cost this share of what it will.
const WASTE_FRACTION: f64 = 0.5;
/// The cache keeps the dear values of shrunk rows unless it is fuller than this.
const MAX_KEEPING_LOAD: f64 = 0.75;
/// Keeping them means reordering whole rows, which costs this many reads of each value.
const REORDERING_READS: f64 = 4.0;
/// Shrinking must leave at most this share of the active rows: where values are kept, and where not.
const MAX_LEFT_IF_KEEPING: f64 = 0.5;
const MAX_LEFT: f64 = 0.75;
/// After too few rows could be shrunk, the gap must fall to this share before the next look.
const RETRY_FRACTION: f64 = 0.85;

/// Thinning must leave at most this share of the active rows. They come back at the second share of the gap.
const MAX_LEFT_BY_THINNING: f64 = 0.5;
const RETURN_FRACTION: f64 = 0.2;
/// From so many active rows on, any run of so many serves as a cell. With fewer, the cache does more good.
const MIN_THINNED_ROWS: usize = 70_000;
const PLAIN_CELL_ROWS: usize = 12;

/// A row that has moved n times is expected to move n less this many times more: if it is free, and if not.
const MOVES_DONE_IF_FREE: f64 = 0.5;
const MOVES_DONE_IF_BOUND: f64 = 0.8;

/// Whether the cache holds all the kernel rows that will be needed.
pub(super) fn all_fit<T>(rows: usize, cache_bytes: usize) -> bool {
    NEEDED_FRACTION * (rows as f64).powi(2) <= (cache_bytes / size_of::<T>()) as f64
}

/// What speaks for shrinking now.
#[derive(Default)]
struct Urgency {
    /// The cycles for each active row that repeated moves have cost since the last shrinking.
    waste: f64,
    /// Whether rows have just come back, most of which can go again.
    is_overdue: bool,
    /// After a look that found too few, the gap at which to look again.
    retry_gap: Option<f64>,
    /// After a try at thinning, the gap below which the rows come back.
    return_gap: Option<f64>,
}

pub(super) struct Updates<'a, T: Real> {
    pub matrix: &'a KernelMatrix<'a, T>,
    pub cache: Cache<T>,
    pub shrinking: Shrinking,
    /// In how many rounds each row has moved.
    moves: Vec<u32>,
    urgency: Urgency,
}

impl<'a, T: Real> Updates<'a, T> {
    /// Also sets the gradient, from the `sums` Kβ if they are known.
    pub(super) fn new(
        matrix: &'a KernelMatrix<'a, T>,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        cache_bytes: usize,
    ) -> Result<Self> {
        let rows = state.len();
        let support: Vec<_> = state.support().collect();
        // Sums that skip keep no rows.
        let cache_bytes = if matrix.skips() { 0 } else { cache_bytes };
        // Growing the sample empties the cache, which dear rows that would all fit cannot afford.
        let samples = support.is_empty() && !(matrix.is_expensive() && all_fit::<T>(rows, cache_bytes));
        let shrinking = Shrinking::new(rows, if samples { SAMPLE_ROWS } else { rows });
        let mut cache = Cache::new(rows, shrinking.active.len(), cache_bytes);
        // After `f32`, most rows can be shrunk at once.
        let is_resumed = state.iterations > 0;
        let sums = match sums {
            Some(sums) => sums,
            None => {
                // The free rows of a start are about to move, so they are worth keeping at once.
                let is_wanted = |row| state.is_free(row) && (matrix.is_expensive() || !is_resumed);
                matrix.sum(&Vec::from_iter(0..rows), cache.terms(&support, 0, is_wanted))?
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
            urgency: Urgency { is_overdue: is_resumed, ..Urgency::default() },
        })
    }

    pub(super) fn active(&self) -> &[usize] {
        &self.shrinking.active
    }

    pub(super) fn mean_moves(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| f64::from(self.moves[row])).sum::<f64>() / rows.len().max(1) as f64
    }

    /// Takes in more rows, and shrinks those that the sample's solution leaves far from the margin.
    pub(super) fn grow_sample(&mut self, state: &mut State<'_>, violation: &Violation) -> Result<()> {
        self.shrinking.grow_sample(self.matrix, &mut self.cache, state)?;
        let levels: [Extremes; GROUPS] =
            violation.levels().map(|level| Extremes { highest: level, lowest: level, ..Extremes::NONE });
        let near = self.shrinking.still_needed(state, levels, SAMPLE_CLEARANCE);
        if (near.len() as f64) < MAX_NEAR_FRACTION * self.active().len() as f64 {
            self.shrinking.keep_only(&near, state, &mut self.cache, false);
        }
        self.urgency = Urgency::default();
        Ok(())
    }

    /// Shrinks all but the free rows and the worst violators of each cell, until the gap has fallen somewhat, as a
    /// cutting-plane method would. The others then catch up with the net change alone. Where the rows have no `cells` of
    /// their own, that still pays if they are very many.
    pub(super) fn thin(&mut self, state: &State<'_>, violation: &Violation, cells: Option<&[u32]>) {
        let are_many = self.active().len() >= MIN_THINNED_ROWS && !self.matrix.skips();
        if self.urgency.return_gap.is_some() || !(cells.is_some() || are_many) {
            return;
        }
        let cell = |row: usize| cells.map_or(row / PLAIN_CELL_ROWS, |cells| cells[row] as usize);
        let positions = self.shrinking.worst_in_cells(state, violation.groups, cell);
        let pays = positions.len() as f64 <= MAX_LEFT_BY_THINNING * self.active().len() as f64;
        if pays {
            self.shrinking.keep_only(&positions, state, &mut self.cache, false);
        }
        self.urgency.return_gap = Some(if pays { RETURN_FRACTION * violation.gap } else { 0.0 });
    }

    pub(super) fn is_return_due(&self, violation: &Violation) -> bool {
        self.urgency.return_gap.is_some_and(|gap| violation.gap < gap)
    }

    /// Brings back the shrunk rows.
    pub(super) fn unshrink(&mut self, state: &mut State<'_>) -> Result<()> {
        self.urgency = Urgency { is_overdue: true, ..Urgency::default() };
        self.shrinking.unshrink(self.matrix, &mut self.cache, state)
    }

    /// Shrinks away the rows that are far from violating, if that is due and they are enough.
    pub(super) fn shrink(&mut self, state: &State<'_>, violation: &Violation) {
        let active = self.active().len();
        let is_too_soon = self.urgency.retry_gap.is_some_and(|gap| violation.gap > gap);
        let has_room = (self.cache.len() as f64) < MAX_KEEPING_LOAD * self.cache.capacity() as f64;
        let keeps_values = self.matrix.is_expensive() && has_room;
        if active <= MIN_SHRUNK_ROWS || is_too_soon || !self.is_shrinking_due(state, keeps_values) {
            return;
        }
        let positions = self.shrinking.still_needed(state, violation.groups, 0.0);
        let max_left = if keeps_values { MAX_LEFT_IF_KEEPING } else { MAX_LEFT };
        if positions.len() as f64 <= max_left * active as f64 {
            self.shrinking.keep_only(&positions, state, &mut self.cache, keeps_values);
            self.urgency = Urgency { waste: 0.0, is_overdue: false, ..self.urgency };
        } else {
            self.urgency.retry_gap = Some(RETRY_FRACTION * violation.gap);
        }
    }

    /// Shrinking a row costs moving its cached values now, and catching up with the free rows later.
    fn is_shrinking_due(&self, state: &State<'_>, keeps_values: bool) -> bool {
        if self.urgency.is_overdue || self.urgency.waste == 0.0 {
            return self.urgency.is_overdue;
        }
        let free = self.active().iter().filter(|&&row| state.is_free(row)).count();
        let catching_up = if keeps_values { cycles::READ } else { self.matrix.cycles };
        let moving = if keeps_values { REORDERING_READS * cycles::READ } else { cycles::READ };
        self.urgency.waste >= WASTE_FRACTION * (free as f64 * catching_up + self.cache.len() as f64 * moving)
    }

    /// Updates the active rows for the `(row, step)` that β has taken. Returns the cycles that went into rows
    /// which had moved before.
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
        self.urgency.waste += waste;

        let misses = steps.iter().filter(|(row, _)| !self.cache.contains(*row)).count();
        let mut steps = steps.to_vec();
        steps.extend(self.stowaways(state, levels, misses).into_iter().map(|row| (row, 0.0)));
        let has_room = self.cache.capacity() >= steps.len();
        let write = if self.cache.has_touched(misses) { cycles::WRITE_USED } else { cycles::WRITE_NEW };
        let is_worth_keeping = |row: usize| {
            let done = if state.is_free(row) { MOVES_DONE_IF_FREE } else { MOVES_DONE_IF_BOUND };
            let saving = (f64::from(self.moves[row]) - done) * (self.matrix.cycles - cycles::READ);
            has_room && (self.matrix.is_expensive() || saving > write)
        };
        debug_assert_eq!(self.cache.columns(), self.shrinking.active.len());
        let sums = self.matrix.sum(&self.shrinking.active, self.cache.terms(&steps, 0, is_worth_keeping))?;
        state.subtract(self.active().iter().copied().zip(sums))?;
        Ok(waste * self.active().len() as f64)
    }

    /// Dear rows to compute along with so many `misses`, in lanes that would be idle: those that have not
    /// moved yet, and are nearest to violating.
    fn stowaways(&self, state: &State<'_>, levels: [f64; GROUPS], misses: usize) -> Vec<usize> {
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
