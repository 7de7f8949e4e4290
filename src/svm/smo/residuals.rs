//! Keeps the residuals current at the least cost: decides which kernel rows to cache, and when to
//! park rows.

use super::{
    cache::Cache,
    parking::Parking,
    problem::{Extremes, GROUPS, State, Violation},
};
use crate::{
    Result,
    linalg::simd::Real,
    svm::kernel::gram::{Gram, READ_COST},
};

/// A kernel value that takes more cycles than this is always worth keeping.
pub(super) const DEAR_COST: f64 = 8.0;
/// Roughly, the cycles that it takes to store a kernel value in used memory, and in new memory.
const WRITE_COSTS: [f64; 2] = [1.5, 4.0];
/// The fewest rows of a first sample, and how far outside its margin a row must be to be parked on
/// that evidence.
const SAMPLE_ROWS: usize = 1500;
const SAMPLE_CLEARANCE: f64 = 0.5;
/// Among fewer rows than this, parking saves nothing.
const PARKING_ROWS: usize = 128;
/// After too few rows could be parked, the gap must fall to this share before the next look.
const RETRY_SHARE: f64 = 0.85;

pub(super) struct Residuals<'a, 'b, T: Real> {
    gram: &'b Gram<'a, T>,
    pub cache: Cache<T>,
    pub parking: Parking,
    /// In how many rounds each row has moved.
    moves: Vec<u32>,
    /// The cycles for each active row that repeated moves have cost since rows were last parked.
    waste: f64,
    /// The gap below which rows may be ready to park.
    ripe_gap: f64,
}

impl<'a, 'b, T: Real> Residuals<'a, 'b, T> {
    pub(super) fn new(
        gram: &'b Gram<'a, T>,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        cache_bytes: usize,
    ) -> Self {
        let rows = state.beta.len();
        let support: Vec<_> =
            state.beta.iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0).collect();
        // Growing the sample empties the cache, which dear rows that would all fit cannot afford.
        let fits = rows.saturating_mul(rows) / 2 <= cache_bytes / size_of::<T>();
        let samples = support.is_empty() && (gram.cost < DEAR_COST || !fits);
        let parking = Parking::new(rows, if samples { (rows / SAMPLE_ROWS).max(1).ilog(4) } else { 0 });
        let mut cache = Cache::new(rows, parking.active.len(), cache_bytes);
        let sums = sums.unwrap_or_else(|| {
            // The free rows of a start are about to move, so they are worth keeping at once.
            gram.sum(&(0..rows).collect::<Vec<_>>(), cache.terms(&support, 0, |row| state.is_free(row)))
        });
        state.residuals =
            sums.iter().enumerate().map(|(row, sum)| state.problem.linear_term(row) - sum).collect();
        let moves = state.beta.iter().map(|&beta| u32::from(beta != 0.0)).collect();
        Self { gram, cache, parking, moves, waste: 0.0, ripe_gap: f64::INFINITY }
    }

    pub(super) fn mean_moves(&self, rows: &[usize]) -> f64 {
        rows.iter().map(|&row| f64::from(self.moves[row])).sum::<f64>() / rows.len().max(1) as f64
    }

    /// Takes in more rows, and parks those that the sample's solution leaves far from the margin.
    pub(super) fn grow_sample(&mut self, state: &mut State<'_>, violation: &Violation) -> Result<()> {
        self.parking.admit(self.gram, &mut self.cache, state)?;
        let level = violation.groups[0].level();
        let levels = [Extremes { highest: level, lowest: level }; GROUPS];
        let near = self.parking.still_needed(state, levels, SAMPLE_CLEARANCE);
        // Where most rows are near the margin, the sample says too little about the others.
        if 2 * near.len() < self.parking.active.len() {
            self.parking.keep_only(&near, state, &mut self.cache, false);
        }
        (self.waste, self.ripe_gap) = (0.0, f64::INFINITY);
        Ok(())
    }

    /// Brings back the parked rows. Those that are still far from violating will be parked at once.
    pub(super) fn release(&mut self, state: &mut State<'_>) -> Result<()> {
        (self.waste, self.ripe_gap) = (f64::INFINITY, f64::INFINITY);
        self.parking.release(self.gram, &mut self.cache, state)
    }

    /// Parks rows once keeping them active has cost half as much as bringing them back will.
    pub(super) fn park(&mut self, state: &State<'_>, violation: &Violation) {
        let active = &self.parking.active;
        if active.len() <= PARKING_ROWS || self.waste == 0.0 || violation.gap > self.ripe_gap {
            return;
        }
        // Dear values of parked rows stay in the cache if there is room, and are read back at the end.
        let keeps = self.gram.cost > DEAR_COST && 4 * self.cache.len() < 3 * self.cache.capacity();
        let (catching_up, moving, share) =
            if keeps { (READ_COST, 4.0 * READ_COST, 0.5) } else { (self.gram.cost, READ_COST, 0.75) };
        let free = active.iter().filter(|&&row| state.is_free(row)).count();
        if 2.0 * self.waste < free as f64 * catching_up + self.cache.len() as f64 * moving {
            return;
        }
        let places = self.parking.still_needed(state, violation.groups, 0.0);
        if places.len() as f64 <= share * active.len() as f64 {
            self.parking.keep_only(&places, state, &mut self.cache, keeps);
            self.waste = 0.0;
        } else {
            self.ripe_gap = RETRY_SHARE * violation.gap;
        }
    }

    /// Updates the active rows for the `(row, change)` that β has taken.
    pub(super) fn update(
        &mut self,
        state: &mut State<'_>,
        mut moved: Vec<(usize, f64)>,
        violation: &Violation,
    ) -> Result<()> {
        let cost = self.gram.cost;
        for &(row, _) in &moved {
            if self.moves[row] > 0 {
                self.waste += if self.cache.contains(row) { READ_COST } else { cost };
            }
            self.moves[row] = self.moves[row].saturating_add(1);
        }
        let misses = moved.iter().filter(|(row, _)| !self.cache.contains(*row)).count();
        let spare = self.gram.spare_lanes(misses);
        if cost > DEAR_COST && spare > 0 && self.cache.len() + misses + spare <= self.cache.capacity() {
            moved.extend(self.next_to_move(state, violation, spare).into_iter().map(|row| (row, 0.0)));
        }
        // A cheap row is kept once computing it again and again has cost as much as keeping it.
        let roomy = self.cache.capacity() >= moved.len();
        let write = WRITE_COSTS[usize::from(!self.cache.has_touched(misses))];
        let wanted = |row: usize| {
            let repeats = f64::from(self.moves[row]) - if state.is_free(row) { 0.5 } else { 0.8 };
            roomy && (cost > DEAR_COST || repeats * (cost - READ_COST) > write)
        };
        let sums = self.gram.sum(&self.parking.active, self.cache.terms(&moved, 0, wanted));
        state.subtract(self.parking.active.iter().copied().zip(sums))
    }

    /// The untouched rows that are nearest to violating. They fill lanes that would be idle, and so
    /// spare later passes.
    fn next_to_move(&self, state: &State<'_>, violation: &Violation, count: usize) -> Vec<usize> {
        let untouched =
            self.parking.active.iter().filter(|&&row| self.moves[row] == 0 && !self.cache.contains(row));
        let clearance = |&row: &usize| {
            let ([rising, falling], level) =
                (state.offers(row), violation.groups[state.problem.group(row)].level());
            ((level - rising).min(falling - level), row)
        };
        let mut rows: Vec<(f64, usize)> = untouched.map(clearance).collect();
        if count < rows.len() {
            rows.select_nth_unstable_by(count, |a, b| a.0.total_cmp(&b.0));
        }
        rows.into_iter().take(count).map(|(_, row)| row).collect()
    }
}
