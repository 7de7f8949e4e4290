//! Newton's method on the free rows, for problems where SMO converges slowly.
//!
//! With a large C, a nearly constant kernel or unscaled columns, pair steps zigzag for millions of iterations among a
//! few hundred free rows. An exact step finds the optimum over those rows at once, and fixes each row that reaches a
//! bound on the way at that bound. SMO frees rows again between exact steps.
//!
//! An exact step is taken once the pair steps since the previous one have cost as much as it will, so it never wastes
//! much time.

use super::{program::GROUPS, state::State};
use crate::{
    error::Result,
    kernel::{matrix::KernelMatrix, space::Space},
    numeric::{active_set::BoxedQuadratic, cycles, vector::evenly_spaced},
};

/// The maximum number of rows in an exact step, at which its matrices take 100 MB.
const MAX_ROWS: usize = 2000;
/// The minimum number of free rows for an exact step. With fewer, a pair step is already exact.
const MIN_ROWS: usize = 3;
/// The minimum number of pair steps per free row before an exact step. With fewer, SMO is still identifying the free
/// rows, and is not converging slowly.
const PAIRS_PER_ROW: usize = 10;
/// Once an exact step on all free rows has improved the objective, SMO is known to converge slowly, and later exact
/// steps come sooner by this factor.
const SPEED_UP_FACTOR: f64 = 4.0;
/// For the cost estimate, the fraction of its rows that an exact step is assumed to fix at a bound.
const BOUNDED_FRACTION: f64 = 0.3;
/// The fixed cost of an exact step in CPU cycles, however few rows it has.
const FIXED_CYCLES: f64 = 100_000.0;
/// After an exact step that gains nothing, the wait for the next one grows by this factor.
const BACK_OFF_FACTOR: f64 = 4.0;

pub(super) struct ExactSteps<'a> {
    space: &'a Space<'a>,
    /// The cycles to compute one kernel value, in the solver's precision.
    value_cycles: f64,
    /// The cycles that SMO has spent since the last exact step, on solving blocks and on rows that had moved before.
    spent: f64,
    /// The value that `spent` must reach before the free rows are counted again.
    next_check: f64,
    /// The multiple of an exact step's cost that SMO must spend before the step is taken.
    back_off: f64,
    /// The pair steps since the last exact step, beyond one for each row that they moved.
    repeated_pairs: usize,
    /// Whether the last exact step included all free rows.
    pub took_all: bool,
}

impl<'a> ExactSteps<'a> {
    pub(super) fn new(space: &'a Space<'a>, value_cycles: f64) -> Self {
        Self {
            space,
            value_cycles,
            spent: 0.0,
            next_check: FIXED_CYCLES,
            back_off: 1.0,
            repeated_pairs: 0,
            took_all: false,
        }
    }

    pub(super) fn spend(&mut self, cycles: f64) {
        self.spent += cycles;
    }

    /// Records a round that took `pairs` pair steps and changed the β of `moved` rows.
    pub(super) fn count_pairs(&mut self, pairs: usize, moved: usize) {
        self.repeated_pairs += pairs.saturating_sub(moved);
    }

    /// The estimated CPU cycles of an exact step on `rows` rows.
    fn cost(&self, rows: usize) -> f64 {
        let rows = rows as f64;
        let entry = 2.0 * self.value_cycles + cycles::CHOLESKY_ENTRY;
        let cube = cycles::CHOLESKY_CUBE + BOUNDED_FRACTION * cycles::FACTOR_UPDATE_ENTRY;
        FIXED_CYCLES + (entry + cube * rows) * rows * rows
    }

    /// Takes an exact step if one is due, and returns the `(row, new β)` of each row that moves. If SMO `is_stuck`, a
    /// step is due at once.
    pub(super) fn take_if_due(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        is_stuck: bool,
    ) -> Result<Vec<(usize, f64)>> {
        let is_last_resort = is_stuck && self.spent > 0.0;
        if self.spent < self.next_check && !is_last_resort {
            return Ok(Vec::new());
        }
        let free: Vec<usize> = active.iter().copied().filter(|&row| state.is_free(row)).collect();
        let speed_up = if state.converges_slowly { SPEED_UP_FACTOR } else { 1.0 };
        let due = self.back_off * self.cost(free.len().min(MAX_ROWS)) / speed_up;
        let is_slow = speed_up * self.repeated_pairs as f64 >= (PAIRS_PER_ROW * free.len()) as f64;
        if free.len() < MIN_ROWS || !(is_last_resort || (is_slow && self.spent >= due)) {
            // The number of free rows may fall, and the cost with it.
            self.next_check = due.min(2.0 * self.spent);
            return Ok(Vec::new());
        }
        // If there are too many free rows, each step takes a different subset.
        let position = |at: usize| (at + state.iterations) % free.len();
        let rows: Vec<usize> = evenly_spaced(free.len(), MAX_ROWS).map(|at| free[position(at)]).collect();
        let targets = exact_step(self.space, state, &rows)?;
        if targets.is_empty() {
            self.back_off *= BACK_OFF_FACTOR;
        }
        self.took_all = rows.len() == free.len();
        self.spent = 0.0;
        self.repeated_pairs = 0;
        self.next_check = due / 2.0;
        Ok(targets)
    }
}

/// Optimises over the free `rows`, and returns the `(row, new β)` of each that moves. The result is empty unless the
/// objective certainly improves.
fn exact_step(space: &Space<'_>, state: &State<'_>, rows: &[usize]) -> Result<Vec<(usize, f64)>> {
    let size = rows.len();
    let positions: Vec<usize> = (0..size).collect();
    let mut kernel = vec![0.0; size * size];
    let matrix = KernelMatrix::<f64>::new(space.function, space.select(rows).points(), space.monitor);
    matrix.rows(&positions, positions.clone(), kernel.chunks_mut(size).collect())?;
    let in_group =
        |group| positions.iter().copied().filter(|&at| state.program.group(rows[at]) == group).collect();
    let problem = BoxedQuadratic {
        matrix: kernel,
        gradient: rows.iter().map(|&row| state.gradient[row]).collect(),
        start: rows.iter().map(|&row| state.beta[row]).collect(),
        bounds: rows.iter().map(|&row| state.program.bounds[row]).collect(),
        groups: (0..GROUPS).map(in_group).collect(),
    };
    let beta = problem.maximise(&|| space.monitor.poll())?.unwrap_or_default();
    Ok(rows.iter().copied().zip(beta).filter(|&(row, beta)| beta != state.beta[row]).collect())
}
