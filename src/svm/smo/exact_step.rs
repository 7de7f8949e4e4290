//! Newton's method on the free rows, for where SMO creeps.
//!
//! With large C, a flat kernel or unscaled columns, pair steps zigzag for millions of iterations among a few
//! hundred free rows. An exact step finds their optimum at once, and leaves each row that meets a bound on the
//! way at that bound. SMO frees rows between such steps.
//!
//! A step is taken once the pair steps since the last have cost as much as it will, so it never loses much.

use super::{program::GROUPS, state::State};
use crate::{
    error::Result,
    kernel::{matrix::KernelMatrix, space::Space},
    numeric::{active_set::BoxedQuadratic, cycles, vector::evenly_spaced},
};

/// The most rows of a step. Its matrices then take 100 MB.
const MAX_ROWS: usize = 2000;
/// With fewer free rows, a pair step is exact already.
const MIN_ROWS: usize = 3;
/// Pair steps must number this many for each free row. With fewer, SMO is still finding the free rows and does not creep.
const PAIRS_PER_ROW: usize = 10;
/// Once a step has gained, it is known that SMO creeps, and the next come this many times as soon.
const EAGERNESS: f64 = 4.0;
/// A step holds about this share of its rows.
const HELD_FRACTION: f64 = 0.3;
/// The cycles of a step however small it is.
const MIN_PRICE: f64 = 100_000.0;
/// After a step that gains nothing, the next must wait this many times as long.
const DISAPPOINTMENT: f64 = 4.0;

pub(super) struct ExactSteps<'a> {
    space: &'a Space<'a>,
    /// For one kernel value, in the solver's precision.
    value_cycles: f64,
    /// The cycles that SMO has spent on rows that had moved before, since the last step.
    spent: f64,
    /// What it must have spent before the free rows are counted again.
    next_look: f64,
    /// How many times the price SMO must have spent.
    patience: f64,
    /// The pair steps since then, beyond one for each row that they moved.
    creeping_pairs: usize,
    /// Whether the last step had all free rows.
    pub took_all: bool,
}

impl<'a> ExactSteps<'a> {
    pub(super) fn new(space: &'a Space<'a>, value_cycles: f64) -> Self {
        Self {
            space,
            value_cycles,
            spent: 0.0,
            next_look: MIN_PRICE,
            patience: 1.0,
            creeping_pairs: 0,
            took_all: false,
        }
    }

    pub(super) fn spend(&mut self, cycles: f64) {
        self.spent += cycles;
    }

    /// Counts the pair steps of a round, in which so many rows `moved`.
    pub(super) fn count_pairs(&mut self, pairs: usize, moved: usize) {
        self.creeping_pairs += pairs.saturating_sub(moved);
    }

    fn price(&self, rows: usize) -> f64 {
        let rows = rows as f64;
        let entry = 2.0 * self.value_cycles + cycles::CHOLESKY_ENTRY;
        let cube = cycles::CHOLESKY_CUBE + HELD_FRACTION * cycles::FACTOR_UPDATE_ENTRY;
        MIN_PRICE + (entry + cube * rows) * rows * rows
    }

    /// The new β of each row that moves. A step is due at once if SMO `is_stuck`.
    pub(super) fn take_if_due(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        is_stuck: bool,
    ) -> Result<Vec<(usize, f64)>> {
        let is_last_resort = is_stuck && self.spent > 0.0;
        if self.spent < self.next_look && !is_last_resort {
            return Ok(Vec::new());
        }
        let free: Vec<usize> = active.iter().copied().filter(|&row| state.is_free(row)).collect();
        let eagerness = if state.has_crept { EAGERNESS } else { 1.0 };
        let due = self.patience * self.price(free.len().min(MAX_ROWS)) / eagerness;
        let creeps = eagerness * self.creeping_pairs as f64 >= (PAIRS_PER_ROW * free.len()) as f64;
        if free.len() < MIN_ROWS || !(is_last_resort || (creeps && self.spent >= due)) {
            // The free rows may become fewer, and the price lower.
            self.next_look = due.min(2.0 * self.spent);
            return Ok(Vec::new());
        }
        // Of too many rows, each step takes others.
        let position = |at: usize| (at + state.iterations) % free.len();
        let rows: Vec<usize> = evenly_spaced(free.len(), MAX_ROWS).map(|at| free[position(at)]).collect();
        let targets = exact_step(self.space, state, &rows)?;
        if targets.is_empty() {
            self.patience *= DISAPPOINTMENT;
        }
        self.took_all = rows.len() == free.len();
        self.spent = 0.0;
        self.creeping_pairs = 0;
        self.next_look = due / 2.0;
        Ok(targets)
    }
}

/// The new β of each of the free `rows` that moves; none unless the objective surely gains.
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
