//! Solves a large working set block by block, for a local kernel (RBF with a large γ).
//!
//! Rows interact only with their neighbours, and a block of scattered rows would miss those interactions. So the set is
//! divided into *neighbourhoods*, which are runs of rows in k-d order. A block preserves its own Σβ, so it gets two
//! neighbourhoods: one whose β should increase, and one whose β should decrease. That brings them all to the same
//! level.
//!
//! Blocks that are further apart than the kernel's cutoff radius form a *wave*, and are solved in parallel. The waves
//! depend only on the rows, and not on the number of threads.

use std::sync::Mutex;

use super::{
    block::{Block, Moves, Task},
    state::{State, Violation},
    updates::Updates,
};
use crate::{
    error::Result,
    kernel::{
        cutoff::{LocalKernel, squared_cutoff},
        function::Function,
        terms::Terms,
    },
    numeric::simd::Real,
    tiles::boxes::Bounds,
    util::{parallel::InParallel, sorting::sort_by_number, sync::lock},
};

/// The maximum number of rows in a block. A larger working set is divided.
pub(super) const BLOCK_ROWS: usize = 1024;

struct Neighbourhood<'a> {
    rows: &'a [usize],
    /// The sum of gradient minus level over the rows. It is positive if their total β should increase.
    demand: f64,
    bounds: Bounds,
}

/// The two neighbourhoods of a block.
type Pair<'a> = [&'a Neighbourhood<'a>; 2];

pub(super) struct Neighbourhoods<'a, T> {
    local: &'a LocalKernel,
    squared_cutoff: f64,
    /// Blocks that no task is using.
    idle: Mutex<Vec<Block<T>>>,
}

impl<'a, T: Real> Neighbourhoods<'a, T> {
    pub(super) fn new(local: &'a LocalKernel, function: &Function) -> Self {
        Self { local, squared_cutoff: squared_cutoff::<T>(function), idle: Mutex::default() }
    }

    /// Solves the working `set` in waves of blocks. The step limit of `task` is divided evenly among the blocks.
    pub(super) fn solve(
        &self,
        state: &State<'_>,
        updates: &Updates<'_, T>,
        set: &[usize],
        task: Task<'_>,
    ) -> Result<Moves> {
        let mut set = set.to_vec();
        set.sort_unstable();
        let neighbourhoods = self.divide(&set, state, task.violation);
        let task = Task { max_steps: task.max_steps / (neighbourhoods.len() / 2), ..task };
        let mut all = Moves::default();
        for wave in self.waves(&neighbourhoods) {
            // Earlier waves have changed the gradient of these rows.
            let mut rows: Vec<usize> = wave.iter().flatten().flat_map(|part| part.rows).copied().collect();
            rows.sort_unstable();
            let changes = updates.matrix.sum(&rows, Terms::computed(state.steps_to(&all.targets)))?;
            let pending = |row: usize| changes[rows.partition_point(|&other| other < row)];

            let solve = |[first, second]: Pair<'_>| {
                let mut rows = [first.rows, second.rows].concat();
                rows.sort_unstable_by_key(|&row| (state.program.group(row), row));
                let mut block = lock(&self.idle).pop().unwrap_or_else(Block::new);
                let moves = block.solve(state, updates, &rows, task, &pending);
                lock(&self.idle).push(block);
                moves
            };
            for moves in wave.into_iter().in_parallel().with_max_len(1).try_map(solve)? {
                all.steps += moves.steps;
                all.targets.extend(moves.targets);
            }
            all.targets.sort_by_key(|target| target.0);
        }
        Ok(all)
    }

    /// Divides the ascending `set` into an even number of runs, sorted by their demand.
    fn divide<'b>(
        &self,
        set: &'b [usize],
        state: &State<'_>,
        violation: &Violation,
    ) -> Vec<Neighbourhood<'b>> {
        let count = 2 * set.len().div_ceil(BLOCK_ROWS);
        let levels = violation.levels();
        let pull = |&row: &usize| state.gradient[row] - levels[state.program.group(row)];
        let neighbourhood = |at: usize| {
            let rows = &set[at * set.len() / count..(at + 1) * set.len() / count];
            Neighbourhood { rows, demand: rows.iter().map(pull).sum(), bounds: self.local.tree.around(rows) }
        };
        let mut all: Vec<_> = (0..count).map(neighbourhood).collect();
        sort_by_number(&mut all, |run| run.demand);
        all
    }

    /// Pairs the highest demand with the lowest, and so on. Each pair joins the first wave whose blocks are all beyond
    /// the cutoff radius from it.
    fn waves<'b>(&self, all: &'b [Neighbourhood<'b>]) -> Vec<Vec<Pair<'b>>> {
        let mut waves: Vec<Vec<Pair<'b>>> = Vec::new();
        for pair in all.iter().zip(all.iter().rev()).take(all.len() / 2).map(Pair::from) {
            let is_far = |other: &&Neighbourhood<'_>| {
                pair.iter().all(|own| own.bounds.squared_distance(&other.bounds) > self.squared_cutoff)
            };
            match waves.iter_mut().find(|wave| wave.iter().flatten().all(is_far)) {
                Some(wave) => wave.push(pair),
                None => waves.push(vec![pair]),
            }
        }
        waves
    }
}
