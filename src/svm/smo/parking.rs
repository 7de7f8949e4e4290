//! Sets aside rows that sit at a bound and are far from violating, and brings them back.
//!
//! A parked row's residual goes stale. Rows parked together remember β as it was, so catching up
//! costs one kernel value for each β that has changed since, and none for the others.
//!
//! A large problem starts on a sample. Its rough solution shows which rows are far from the margin,
//! and those are parked before they have cost anything.

use rand::seq::SliceRandom;

use super::problem::{Extremes, GROUPS, State};
use crate::{
    linalg::simd::Real,
    random::generator,
    svm::kernel::gram::{Gram, Terms},
};

struct Generation {
    rows: Vec<usize>,
    /// The rows that stayed active, and their β at that time.
    snapshot: Vec<(usize, f64)>,
}

pub(super) struct Parking {
    /// The rows that are not parked, ascending.
    pub active: Vec<usize>,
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
        Self { active, generations: Vec::new(), waiting }
    }

    /// Whether some rows have not been looked at yet.
    pub(super) fn is_sampling(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Makes the sample four times as large. No row may be parked.
    pub(super) fn admit<T: Real>(&mut self, gram: &Gram<'_, T>, state: &mut State<'_>) {
        let staying = self.waiting.len().saturating_sub(3 * self.active.len());
        let mut rows = self.waiting.split_off(if staying < self.active.len() { 0 } else { staying });
        rows.sort_unstable();
        let snapshot = self.active.iter().map(|&row| (row, 0.0)).collect();
        self.generations.push(Generation { rows, snapshot });
        self.release(gram, state);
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
            rising >= group.lowest.min(group.highest) - margin
                || falling <= group.highest.max(group.lowest) + margin
        };
        (0..self.active.len()).filter(needed).collect()
    }

    /// Parks all active rows but those in the given places.
    pub(super) fn keep_only(&mut self, places: &[usize], state: &State<'_>) {
        if places.len() == self.active.len() {
            return;
        }
        let kept: Vec<usize> = places.iter().map(|&place| self.active[place]).collect();
        let mut next = kept.iter().peekable();
        let rows = self.active.iter().copied().filter(|row| next.next_if_eq(&row).is_none()).collect();
        self.generations
            .push(Generation { rows, snapshot: kept.iter().map(|&row| (row, state.beta[row])).collect() });
        self.active = kept;
    }

    /// Brings every residual up to date and makes every row active.
    pub(super) fn release<T: Real>(&mut self, gram: &Gram<'_, T>, state: &mut State<'_>) {
        for Generation { rows, snapshot } in self.generations.drain(..) {
            let changes = snapshot.into_iter().map(|(row, then)| (row, state.beta[row] - then));
            let sums = gram.sum(&rows, Terms::computed(changes.filter(|&(_, change)| change != 0.0)));
            rows.iter().zip(sums).for_each(|(&row, sum)| state.residuals[row] -= sum);
            self.active.extend(rows);
        }
        self.active.sort();
    }
}
