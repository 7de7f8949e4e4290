//! Sets aside rows that sit at a bound and are far from violating, and brings them back.
//!
//! A parked row's residual goes stale. Rows parked together remember β as it was, so catching up
//! costs one kernel value for each β that has changed since, and none for the others.
//!
//! A large problem starts on a sample. Its rough solution shows which rows are far from the margin,
//! and those are parked before they have cost anything.

use rand::seq::SliceRandom;

use super::{
    cache::Cache,
    problem::{Extremes, GROUPS, State},
};
use crate::{Result, linalg::simd::Real, random::generator, svm::kernel::gram::Gram};

const PARKED: usize = usize::MAX;

struct Generation {
    rows: Vec<usize>,
    /// The rows that stayed active, and their β at that time.
    snapshot: Vec<(usize, f64)>,
}

pub(super) struct Parking {
    /// The rows that are not parked. With the generations, newest first, they are the cache's columns.
    pub active: Vec<usize>,
    /// Where each row is in `active`.
    pub places: Vec<usize>,
    generations: Vec<Generation>,
    /// The rows outside the sample.
    waiting: Vec<usize>,
}

impl Parking {
    /// Starts with a random share 4^−`stages` of the rows. For any stage at all, β must be 0.
    pub(super) fn new(rows: usize, stages: u32) -> Self {
        let mut waiting: Vec<usize> = (0..rows).collect();
        if stages > 0 {
            waiting.shuffle(&mut generator(0));
        }
        let mut active = waiting.split_off(rows - (rows >> (2 * stages)));
        active.sort_unstable();
        let mut parking = Self { active, places: vec![PARKED; rows], generations: Vec::new(), waiting };
        parking.number();
        parking
    }

    fn number(&mut self) {
        self.active.iter().enumerate().for_each(|(place, &row)| self.places[row] = place);
    }

    pub(super) fn is_active(&self, row: usize) -> bool {
        self.places[row] != PARKED
    }

    /// Whether some rows have not been looked at yet.
    pub(super) fn is_sampling(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Makes the sample four times as large, and all of it active.
    pub(super) fn admit<T: Real>(
        &mut self,
        gram: &Gram<'_, T>,
        cache: &mut Cache<T>,
        state: &mut State<'_>,
    ) -> Result<()> {
        self.release(gram, cache, state)?;
        let staying = self.waiting.len().saturating_sub(3 * self.active.len());
        let mut rows = self.waiting.split_off(if staying < self.active.len() { 0 } else { staying });
        rows.sort_unstable();
        let snapshot = self.active.iter().map(|&row| (row, 0.0)).collect();
        self.generations.push(Generation { rows, snapshot });
        self.release(gram, cache, state)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.generations.is_empty()
    }

    /// The places in [`Self::active`] of the rows that are within `margin` of violating.
    pub(super) fn still_needed(
        &self,
        state: &State<'_>,
        groups: [Extremes; GROUPS],
        margin: f64,
    ) -> Vec<usize> {
        let needed = |&place: &usize| {
            let row = self.active[place];
            let ([rising, falling], group) = (state.offers(row), groups[state.problem.group(row)]);
            // The extremes themselves stay, as they give the level even where nothing violates.
            (rising >= group.lowest.min(group.highest) - margin)
                | (falling <= group.highest.max(group.lowest) + margin)
        };
        (0..self.active.len()).filter(needed).collect()
    }

    /// Parks all active rows but those in the given ascending places. The cache loses the values of
    /// the parked rows unless it `keeps` them.
    pub(super) fn keep_only<T: Real>(
        &mut self,
        places: &[usize],
        state: &State<'_>,
        cache: &mut Cache<T>,
        keeps: bool,
    ) {
        let mut next = places.iter().peekable();
        let others: Vec<usize> = (0..self.active.len()).filter(|at| next.next_if_eq(&at).is_none()).collect();
        let [kept, rows]: [Vec<usize>; 2] =
            [places, &others].map(|places| places.iter().map(|&place| self.active[place]).collect());
        rows.iter().for_each(|&row| self.places[row] = PARKED);
        self.generations
            .push(Generation { rows, snapshot: kept.iter().map(|&row| (row, state.beta[row])).collect() });
        self.active = kept;
        self.number();
        if keeps {
            cache.reorder(&[places, &others].concat(), places.len(), |row| self.is_active(row));
        } else {
            cache.compact(places, |row| self.is_active(row));
        }
    }

    /// Brings every residual up to date and makes every row active.
    pub(super) fn release<T: Real>(
        &mut self,
        gram: &Gram<'_, T>,
        cache: &mut Cache<T>,
        state: &mut State<'_>,
    ) -> Result<()> {
        while let Some(Generation { rows, snapshot }) = self.generations.pop() {
            let changes = snapshot.into_iter().map(|(row, then)| (row, state.beta[row] - then));
            let changes: Vec<_> = changes.filter(|&(_, change)| change != 0.0).collect();
            cache.lengthen(self.active.len() + rows.len());
            let sums = gram.sum(&rows, cache.terms(&changes, self.active.len(), |_| false));
            state.subtract(rows.iter().copied().zip(sums))?;
            self.active.extend(rows);
        }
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
        AsFeatures,
        linalg::simd::on_every_isa,
        svm::{
            Kernel,
            kernel::{expansion::expand_within, function::Space},
            smo::{Form, Problem},
        },
    };

    /// Moves, parks and releases at random, so that the cache holds rows of every length.
    fn check_residuals(columns: usize, cached_rows: usize) {
        const ROWS: usize = 333;
        let mut random = generator(1);
        let x = ndarray::Array2::from_shape_simple_fn((ROWS, columns), || random.random_range(-1.0..1.0));
        let function = Kernel::rbf().with_gamma(1.0 / columns as f64).function();
        let (x, all) = (x.as_features(), (0..ROWS).collect::<Vec<_>>());
        let space =
            Space { function: &function, layout: &function.layout(&x), x, columns: Vec::new(), shared: None };
        let problem = Problem { form: Form::Nu, signs: vec![1.0; ROWS], caps: vec![1.0; ROWS] };
        let (gram, mut state) =
            (Gram::new(&function, space.points::<f64>()), State::new(&problem, vec![0.0; ROWS]));
        let (mut parking, mut cache) =
            (Parking::new(ROWS, 0), Cache::new(ROWS, ROWS, cached_rows * ROWS * 8));
        for step in 1..=120 {
            let mut some =
                |share, count| (0..count).filter(|_| random.random_bool(share)).collect::<Vec<usize>>();
            let moves: Vec<_> = some(0.2, parking.active.len())
                .iter()
                .map(|&at| (parking.active[at], (at as f64).cos()))
                .collect();
            moves.iter().for_each(|&(row, change)| state.beta[row] += change);
            let sums = gram.sum(&parking.active, cache.terms(&moves, 0, |row| row % 7 > 0));
            state.subtract(parking.active.iter().copied().zip(sums)).unwrap();
            if step % 10 == 0 {
                parking.release(&gram, &mut cache, &mut state).unwrap();
                for (residual, sum) in state.residuals.iter().zip(expand_within(&space, &state.beta, &all)) {
                    approx::assert_abs_diff_eq!(*residual, -sum, epsilon = 1e-10);
                }
            } else if step % 3 == 0 {
                parking.keep_only(&some(0.7, parking.active.len()), &state, &mut cache, step % 27 > 0);
            }
        }
    }

    #[test]
    fn released_residuals_are_exact_whatever_the_cache_holds() {
        on_every_isa(|| {
            [(3, 400), (40, 400), (40, 50), (3, 0)].map(|(columns, rows)| check_residuals(columns, rows))
        });
    }
}
