//! Shrinking (Joachims, 1999): sets aside rows that are at a bound and far from violating the KKT conditions, and
//! restores them later.
//!
//! A shrunk row's gradient goes stale. Rows that were shrunk together store a snapshot of β, so reconstructing a
//! gradient costs one kernel value for each β that has changed since, and none for the others.
//!
//! A large problem starts on a sample of the rows. Its rough solution shows which rows are far from the margin, and
//! those are shrunk before they have cost anything.

use rand::seq::SliceRandom;

use super::{
    cache::Cache,
    program::GROUPS,
    state::{Extremes, State},
};
use crate::{error::Result, kernel::matrix::KernelMatrix, numeric::simd::Real, util::random::generator};

const SHRUNK: usize = usize::MAX;
/// Each sample is this many times as large as the previous one, so that all earlier samples together cost little in
/// comparison.
const SAMPLE_GROWTH: usize = 4;

/// Rows that were shrunk together.
struct Generation {
    rows: Vec<usize>,
    /// The rows that stayed active, and their β at that time.
    snapshot: Vec<(usize, f64)>,
}

/// The partition of the rows: each is active, shrunk in one generation, or not yet in the sample.
pub(super) struct Shrinking {
    /// The active rows. The cache's columns are these, followed by the rows of each generation, newest first.
    pub active: Vec<usize>,
    /// The position of each row in `active`, or [`SHRUNK`].
    pub positions: Vec<usize>,
    generations: Vec<Generation>,
    /// The rows outside the sample.
    waiting: Vec<usize>,
}

impl Shrinking {
    /// Starts with a random sample of at least `min_rows` of the `rows`. Unless that includes all rows, β must be 0.
    pub(super) fn new(rows: usize, min_rows: usize) -> Self {
        let stages = (rows / min_rows).max(1).ilog(SAMPLE_GROWTH);
        let mut waiting: Vec<usize> = (0..rows).collect();
        if stages > 0 {
            waiting.shuffle(&mut generator(0));
        }
        let mut active = waiting.split_off(rows - rows / SAMPLE_GROWTH.pow(stages));
        active.sort_unstable();
        let mut shrinking = Self { active, positions: vec![SHRUNK; rows], generations: Vec::new(), waiting };
        shrinking.number();
        shrinking
    }

    fn number(&mut self) {
        self.active.iter().enumerate().for_each(|(position, &row)| self.positions[row] = position);
        debug_assert!(self.accounts_for_every_row());
    }

    fn accounts_for_every_row(&self) -> bool {
        let others = || self.generations.iter().flat_map(|generation| &generation.rows).chain(&self.waiting);
        self.active.len() + others().count() == self.positions.len()
            && others().all(|&row| !self.is_active(row))
    }

    pub(super) fn is_active(&self, row: usize) -> bool {
        self.positions[row] != SHRUNK
    }

    /// Whether some rows are not in the sample yet.
    pub(super) fn is_sampling(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether no row is shrunk.
    pub(super) fn is_empty(&self) -> bool {
        self.generations.is_empty()
    }

    /// Makes the sample larger, and all of it active.
    pub(super) fn grow_sample<T: Real>(
        &mut self,
        matrix: &KernelMatrix<'_, T>,
        cache: &mut Cache<T>,
        state: &mut State<'_>,
    ) -> Result<()> {
        self.unshrink(matrix, cache, state)?;
        let staying = self.waiting.len().saturating_sub((SAMPLE_GROWTH - 1) * self.active.len());
        // A remainder that is smaller than the sample is included too.
        let mut rows = self.waiting.split_off(if staying < self.active.len() { 0 } else { staying });
        rows.sort_unstable();
        // The new rows are treated as if they had been shrunk at the start, when β was 0.
        let snapshot = self.active.iter().map(|&row| (row, 0.0)).collect();
        self.generations.push(Generation { rows, snapshot });
        self.unshrink(matrix, cache, state)
    }

    /// The shrinking rule: returns the positions in [`Self::active`] of the rows that are within `threshold` of
    /// violating.
    ///
    /// Any rule is safe if its positions ascend and include the extremes, because every row is checked again before the
    /// end. After a sample has grown, both extremes of a group are set to its level, and their `rows` are meaningless.
    pub(super) fn still_needed(
        &self,
        state: &State<'_>,
        groups: [Extremes; GROUPS],
        threshold: f64,
    ) -> Vec<usize> {
        let is_needed = |&position: &usize| {
            let row = self.active[position];
            let [rising, falling] = state.masked_gradients(row);
            let Extremes { highest, lowest, .. } = groups[state.program.group(row)];
            // The extremes are kept even if nothing violates, because they define the level.
            (rising >= lowest.min(highest) - threshold) | (falling <= highest.max(lowest) + threshold)
        };
        (0..self.active.len()).filter(is_needed).collect()
    }

    /// The positions of those [still needed](Self::still_needed) rows that are free, or are the worst violators in
    /// their `cell`.
    pub(super) fn worst_in_cells(
        &self,
        state: &State<'_>,
        groups: [Extremes; GROUPS],
        cell: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
        let needed = self.still_needed(state, groups, 0.0);
        let mut positions = Vec::new();
        for run in needed.chunk_by(|&a, &b| cell(self.active[a]) == cell(self.active[b])) {
            let bound = run.iter().map(|&position| self.active[position]).filter(|&row| !state.is_free(row));
            let worst = state.violation(bound).groups.map(|extremes| extremes.rows);
            let stays = |row: usize| state.is_free(row) || worst.as_flattened().contains(&row);
            positions.extend(run.iter().filter(|&&position| stays(self.active[position])));
        }
        positions
    }

    /// Shrinks all active rows except those at the ascending `positions`. The cache drops the columns of the shrunk
    /// rows unless `keeps` is set.
    pub(super) fn keep_only<T: Real>(
        &mut self,
        positions: &[usize],
        state: &State<'_>,
        cache: &mut Cache<T>,
        keeps: bool,
    ) {
        // Otherwise a row would be both active and shrunk, and the certificate would trust a wrong gradient.
        assert!(positions.is_sorted_by(|a, b| a < b));
        debug_assert_eq!(cache.columns(), self.active.len());
        let mut next = positions.iter().peekable();
        let others: Vec<usize> = (0..self.active.len()).filter(|at| next.next_if_eq(&at).is_none()).collect();
        let rows_in =
            |positions: &[usize]| positions.iter().map(|&position| self.active[position]).collect::<Vec<_>>();
        let rows = rows_in(&others);
        self.active = rows_in(positions);
        rows.iter().for_each(|&row| self.positions[row] = SHRUNK);
        let snapshot = self.active.iter().map(|&row| (row, state.beta[row])).collect();
        self.generations.push(Generation { rows, snapshot });
        self.number();
        if keeps {
            cache.reorder(&[positions, &others].concat(), positions.len(), |row| self.is_active(row));
        } else {
            cache.compact(positions, |row| self.is_active(row));
        }
    }

    /// Reconstructs the gradient of every shrunk row, and makes the row active.
    pub(super) fn unshrink<T: Real>(
        &mut self,
        matrix: &KernelMatrix<'_, T>,
        cache: &mut Cache<T>,
        state: &mut State<'_>,
    ) -> Result<()> {
        while let Some(Generation { rows, snapshot }) = self.generations.pop() {
            let changes = snapshot.into_iter().map(|(row, then)| (row, state.beta[row] - then));
            let changes: Vec<_> = changes.filter(|&(_, change)| change != 0.0).collect();
            cache.lengthen(self.active.len() + rows.len());
            let sums = matrix.sum(&rows, cache.terms(&changes, self.active.len(), |_| false))?;
            state.subtract(rows.iter().copied().zip(sums))?;
            self.active.extend(rows);
        }
        // Rows are read faster in ascending order, but cached values fix the order of the columns.
        if cache.len() == 0 {
            self.active.sort();
        }
        self.number();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::{
        kernel::{Kernel, exact::exact_sums, space::Space},
        linalg::features::AsFeatures,
        numeric::simd::on_every_isa,
        progress::Monitor,
        svm::smo::program::{Program, Unit},
    };

    /// Moves, shrinks and unshrinks at random, so that the cache holds rows of every length.
    fn check_gradient(columns: usize, cached_rows: usize) {
        const ROWS: usize = 333;
        let mut random = generator(1);
        let x = ndarray::Array2::from_shape_simple_fn((ROWS, columns), || random.random_range(-1.0..1.0));
        let function = Kernel::rbf().with_gamma(1.0 / columns as f64).function();
        let layout = function.layout(&x.as_features());
        let monitor = Monitor::default();
        let space = Space::new(&function, &layout, x.as_features(), &monitor);
        let program = Program {
            linear: vec![0.0; ROWS],
            bounds: vec![(0.0, 1.0); ROWS],
            groups: vec![0; ROWS],
            unit: Unit::Fixed(1.0),
            is_balanced: true,
            min_squared_norm: None,
        };
        let (matrix, _) = space.matrix::<f64>().unwrap();
        let mut state = State::new(&program, vec![0.0; ROWS]);
        let mut shrinking = Shrinking::new(ROWS, ROWS);
        let mut cache = Cache::new(ROWS, ROWS, cached_rows * ROWS * size_of::<f64>());
        for step in 1..=120 {
            let mut some =
                |fraction, count| (0..count).filter(|_| random.random_bool(fraction)).collect::<Vec<usize>>();
            let positions = some(0.2, shrinking.active.len());
            let moves: Vec<_> =
                positions.iter().map(|&at| (shrinking.active[at], (at as f64).cos())).collect();
            moves.iter().for_each(|&(row, change)| state.beta[row] += change);
            let sums = matrix.sum(&shrinking.active, cache.terms(&moves, 0, |row| row % 7 > 0)).unwrap();
            state.subtract(shrinking.active.iter().copied().zip(sums)).unwrap();
            if step % 10 == 0 {
                shrinking.unshrink(&matrix, &mut cache, &mut state).unwrap();
                let exact = exact_sums(&space, &state.beta, &Vec::from_iter(0..ROWS)).unwrap();
                for (gradient, sum) in state.gradient.iter().zip(exact.values) {
                    approx::assert_abs_diff_eq!(*gradient, -sum, epsilon = 1e-10);
                }
            } else if step % 3 == 0 {
                shrinking.keep_only(&some(0.7, shrinking.active.len()), &state, &mut cache, step % 27 > 0);
            }
        }
    }

    #[test]
    fn the_gradient_is_exact_after_shrinking_whatever_the_cache_holds() {
        on_every_isa(|| {
            [(3, 400), (40, 400), (40, 50), (3, 0)].map(|(columns, rows)| check_gradient(columns, rows))
        });
    }
}
