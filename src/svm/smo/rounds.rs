//! The outer loop in one precision: select, solve the block, update, and park.

use super::{
    Form, Limits,
    block::Block,
    cache::Cache,
    parking::Parking,
    problem::{Extremes, GROUPS, State, Violation},
    select::Selector,
};
use crate::{
    Error, Result, StopReason,
    classifier::progress::Watcher,
    linalg::{simd::Real, vector::largest},
    svm::kernel::{
        function::Magnitudes,
        gram::{Gram, READ_COST},
    },
};

/// The solver aims this far inside the tolerance, which leaves the rest for rounding.
const AIM: f64 = 0.9;
/// A block is solved until its gap is this share of the gap of all rows.
const BLOCK_GOAL: f64 = 0.04;
/// The sizes of a block: at first, at most, and at most among many cheap rows.
const BLOCK_ROWS: [usize; 3] = [64, 512, 1024];
/// The fewest rows of a first sample, the gap to which a sample is solved, and how far outside its
/// margin a row must be to be parked on that evidence.
const SAMPLE_ROWS: usize = 1500;
const SAMPLE_GAP: f64 = 1.0;
const SAMPLE_CLEARANCE: f64 = 0.5;
/// Roughly, the cycles that it takes to store a kernel value in fresh memory.
const WRITE_COST: f64 = 3.0;
/// A kernel value that takes more cycles than this is always worth keeping.
const DEAR_COST: f64 = 8.0;
/// The rounding error, as a share of the margin, at which `f32` is given up.
const SINGLE_NOISE_LIMIT: f64 = 0.05;

pub(super) struct Rounds<'a, 'b, T: Real> {
    gram: &'b Gram<'a, T>,
    roots: &'b [f64],
    limits: Limits,
    selector: Selector,
    block: Block<T>,
    cache: Cache<T>,
    parking: Parking,
    /// The rows of the next block.
    size: usize,
    /// In how many rounds each row has moved.
    moves: Vec<u32>,
    /// The cycles for each active row that repeated moves have cost since rows were last parked.
    waste: f64,
    /// Σ βⱼ² Kⱼⱼ, from which the rounding error of a residual is estimated.
    energy: f64,
    largest_root: f64,
}

impl<'a, 'b, T: Real> Rounds<'a, 'b, T> {
    /// Also computes the residuals of `state`.
    pub(super) fn new(
        gram: &'b Gram<'a, T>,
        magnitudes: &'b Magnitudes,
        state: &mut State<'_>,
        limits: Limits,
    ) -> Self {
        let (rows, roots) = (state.beta.len(), &magnitudes.roots[..]);
        let support: Vec<_> =
            state.beta.iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0).collect();
        let mut cache = Cache::new(rows, limits.cache_bytes);
        // Growing the sample empties the cache, which dear rows that would all fit cannot afford.
        let samples = support.is_empty() && (gram.cost < DEAR_COST || cache.capacity() < rows / 2);
        let parking = Parking::new(rows, if samples { (rows / SAMPLE_ROWS).max(1).ilog(4) } else { 0 });
        cache.clear(parking.active.len());
        // The free rows of a warm start are about to move, so they are worth keeping at once.
        let sums = gram.sum(&(0..rows).collect::<Vec<_>>(), cache.terms(&support, |row| state.is_free(row)));
        state.residuals =
            sums.iter().enumerate().map(|(row, sum)| state.problem.linear_term(row) - sum).collect();
        Self {
            gram,
            roots,
            limits,
            selector: Selector::default(),
            block: Block::new(),
            cache,
            parking,
            size: support.len().next_multiple_of(BLOCK_ROWS[0]).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]),
            moves: state.beta.iter().map(|&beta| u32::from(beta != 0.0)).collect(),
            waste: 0.0,
            energy: state.beta.iter().zip(roots).map(|(beta, root)| (beta * root).powi(2)).sum(),
            largest_root: largest(roots.iter().copied()),
        }
    }

    /// Iterates until the residuals, as computed, meet the tolerance. They are all current afterwards.
    pub(super) fn run(&mut self, state: &mut State<'_>, watcher: &mut Watcher<'_>) -> Result<StopReason> {
        let rows = state.beta.len();
        let cap = self.limits.max_iterations.unwrap_or((100_000 * rows).min(10_000_000).max(1000 * rows));
        let mut stuck = false;
        loop {
            let violation = state.violation(self.parking.active.iter().copied());
            let noise = T::EPSILON * self.largest_root * self.energy.max(0.0).sqrt();
            let wanted = AIM * self.limits.tolerance * violation.unit;
            // In `f32` the audit deals with rounding, as long as the answer is roughly right.
            let goal = wanted.max(noise * if T::SINGLE { 1e-3 } else { 8.0 });
            let hopeless = T::SINGLE && violation.unit > 0.0 && noise > SINGLE_NOISE_LIMIT * violation.unit;
            let stop = if violation.gap <= goal {
                Some(if goal <= wanted { StopReason::Converged } else { StopReason::Stalled })
            } else if state.iterations >= cap {
                Some(StopReason::IterationLimit)
            } else {
                (stuck || hopeless || self.hulls_touch(state)).then_some(StopReason::Stalled)
            };
            if self.parking.is_sampling() && (stop.is_some() || violation.gap <= SAMPLE_GAP) {
                self.grow_sample(state, &violation);
            } else if let Some(stop) = stop {
                if self.parking.is_empty() {
                    return Ok(stop);
                }
                self.parking.release(self.gram, state);
                self.cache.clear(rows);
                self.waste = f64::INFINITY;
            } else {
                watcher.approach(
                    state.iterations,
                    violation.gap / violation.unit.max(0.0),
                    self.limits.tolerance,
                )?;
                self.park(state, &violation);
                stuck = !self.round(state, &violation, goal, cap)?;
            }
        }
    }

    fn hulls_touch(&self, state: &State<'_>) -> bool {
        matches!(state.problem.form, Form::HardMargin { least_norm }
            if state.squared_norm(self.parking.active.iter().copied()) <= least_norm * least_norm)
    }

    fn grow_sample(&mut self, state: &mut State<'_>, violation: &Violation) {
        self.parking.release(self.gram, state);
        self.parking.admit(self.gram, state);
        let level = violation.groups[0].level();
        let near = self.parking.still_needed(
            state,
            [Extremes { highest: level, lowest: level }; GROUPS],
            SAMPLE_CLEARANCE,
        );
        // Where most rows are near the margin, the sample says too little about the others.
        if 2 * near.len() < self.parking.active.len() {
            self.parking.keep_only(&near, state);
        }
        self.selector.retain(&self.parking.active);
        self.cache.clear(self.parking.active.len());
        self.waste = 0.0;
    }

    /// Parks rows once keeping them active has cost half as much as bringing them back will.
    fn park(&mut self, state: &State<'_>, violation: &Violation) {
        let active = &self.parking.active;
        if active.len() <= 2 * BLOCK_ROWS[0] || self.waste == 0.0 {
            return;
        }
        let free = active.iter().filter(|&&row| state.is_free(row)).count();
        if 2.0 * self.waste < free as f64 * self.gram.cost + self.cache.len() as f64 * READ_COST {
            return;
        }
        let places = self.parking.still_needed(state, violation.groups, 0.0);
        if 4 * places.len() <= 3 * active.len() {
            self.parking.keep_only(&places, state);
            self.cache.compact(&places, &self.parking.active);
            self.selector.retain(&self.parking.active);
            self.waste = 0.0;
        }
    }

    /// Returns whether any β moved.
    fn round(&mut self, state: &mut State<'_>, violation: &Violation, goal: f64, cap: usize) -> Result<bool> {
        let active = &self.parking.active;
        let set = self.selector.select(state, active, violation, self.size);
        self.block.load(state, &set, violation);
        self.block.fill(self.gram, &self.cache, active);
        let max_steps = (cap - state.iterations).min(100 * set.len());
        state.iterations += self.block.solve((BLOCK_GOAL * violation.gap).max(goal / 2.0), max_steps);

        let mut moved = Vec::new();
        for (row, new) in self.block.solution() {
            let old = state.beta[row];
            if new != old {
                moved.push((row, new - old));
                self.energy += (new * self.roots[row]).powi(2) - (old * self.roots[row]).powi(2);
                state.set(row, new);
            }
        }
        let [least, most, most_if_cheap] = BLOCK_ROWS;
        let most =
            if self.gram.cost < DEAR_COST && active.len() > 6 * most_if_cheap { most_if_cheap } else { most };
        self.size = (2 * moved.len()).next_multiple_of(least).clamp(least, most);
        let any = !moved.is_empty();
        self.update(state, moved, violation).map(|()| any)
    }

    fn update(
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
        let batch = self.gram.break_even();
        if cost > DEAR_COST
            && (1..batch).contains(&misses)
            && self.cache.len() + batch <= self.cache.capacity()
        {
            moved.extend(
                self.next_to_move(state, violation, batch - misses).into_iter().map(|row| (row, 0.0)),
            );
        }
        // A cheap row is kept once computing it again and again has cost as much as keeping it.
        let roomy = self.cache.capacity() >= self.size;
        let wanted = |row: usize| {
            let repeats = f64::from(self.moves[row]) - if state.is_free(row) { 0.5 } else { 0.8 };
            roomy && (cost > DEAR_COST || repeats * (cost - READ_COST) > WRITE_COST)
        };
        let sums = self.gram.sum(&self.parking.active, self.cache.terms(&moved, wanted));
        if !sums.iter().all(|sum| sum.is_finite()) {
            return Err(Error::Overflow { what: "the kernel" });
        }
        self.parking.active.iter().zip(sums).for_each(|(&row, sum)| state.residuals[row] -= sum);
        Ok(())
    }

    /// The untouched rows that are nearest to violating. A pass that must load every active row for
    /// a few kernel rows fetches these along with them, and so spares later passes.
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
