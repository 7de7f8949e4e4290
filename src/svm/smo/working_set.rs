//! Chooses the rows that the next block solve may move.
//!
//! Keeps the newest free rows of the last set and fills up with the worst violators from both
//! sides, so the set always holds the most violating pair. O(active rows) per round.

use std::cmp::Reverse;

use super::{
    program::GROUPS,
    shrinking::Shrinking,
    state::{State, TASK_ROWS, Violation},
    updates::Updates,
};
use crate::{
    error::Result,
    kernel::terms::Terms,
    numeric::simd::Real,
    util::{parallel::InParallel, sorting::sort_by_number},
};

/// The maximum fraction of a working set that is carried over from the previous one. Without any, the solver zigzags
/// between two sets.
const KEPT_FRACTION: f64 = 0.35;
/// The number of candidate lists. Each group has two sides: the rows whose β should increase, and those whose β should
/// decrease.
const SIDES: usize = 2 * GROUPS;

/// A row's KKT violation against the extreme of the opposite side, and the row's index.
type Candidate = (f64, usize);

#[derive(Default)]
pub(super) struct Selector {
    /// The last set, newest rows first.
    last: Vec<usize>,
    /// Scratch marks for the rows chosen so far. All are false between calls.
    chosen: Vec<bool>,
}

impl Selector {
    /// Selects at most `size` of the active rows, ordered by group and then by row.
    pub(super) fn select(
        &mut self,
        state: &State<'_>,
        shrinking: &Shrinking,
        violation: &Violation,
        size: usize,
    ) -> Vec<usize> {
        let active = &shrinking.active;
        self.last.retain(|&row| shrinking.is_active(row));
        let mut set =
            if active.len() <= size { active.to_vec() } else { self.choose(state, active, violation, size) };
        set.sort_unstable_by_key(|&row| (state.program.group(row), row));
        set
    }

    fn choose(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        violation: &Violation,
        size: usize,
    ) -> Vec<usize> {
        self.chosen.resize(state.len(), false);
        let mut kept: Vec<usize> = self.last.iter().copied().filter(|&row| state.is_free(row)).collect();
        kept.truncate((size as f64 * KEPT_FRACTION) as usize);
        kept.iter().for_each(|&row| self.chosen[row] = true);

        let remaining = size - kept.len();
        let worst_among = |rows| self.worst_among(state, rows, violation, remaining);
        let parts = active.chunks(TASK_ROWS).in_parallel().map(worst_among);
        let sides = (0..SIDES).map(|side| parts.iter().flat_map(|part| &part[side]).copied().collect());
        let mut set = self.take_worst(sides.collect(), remaining);
        set.extend(kept);
        set.iter().for_each(|&row| self.chosen[row] = false);
        self.last.clone_from(&set);
        set
    }

    /// The worst violators among `rows` that are not chosen yet, up to `count` for each side.
    fn worst_among(
        &self,
        state: &State<'_>,
        rows: &[usize],
        violation: &Violation,
        count: usize,
    ) -> [Vec<Candidate>; SIDES] {
        let mut sides = [(); SIDES].map(|()| Vec::with_capacity(rows.len() + 1));
        for &row in rows {
            let group = state.program.group(row);
            let [rising, falling] = state.masked_gradients(row);
            let extremes = violation.groups[group];
            for (side, violation) in
                [(2 * group, rising - extremes.lowest), (2 * group + 1, extremes.highest - falling)]
            {
                // Every row is written and only violators stay, which avoids a branch.
                let length = sides[side].len() + usize::from((violation > 0.0) & !self.chosen[row]);
                sides[side].push((violation, row));
                sides[side].truncate(length);
            }
        }
        sides.iter_mut().for_each(|side| keep_worst(side, count));
        sides
    }

    /// Takes up to `size` rows, equally many from each side. A side with too few violators leaves its quota to the
    /// others.
    fn take_worst(&mut self, mut sides: Vec<Vec<Candidate>>, size: usize) -> Vec<usize> {
        sides.retain(|side| !side.is_empty());
        sort_by_number(&mut sides, |side| side.len() as f64);
        let mut set = Vec::with_capacity(size);
        for (sides_left, mut side) in (1..=sides.len()).rev().zip(sides) {
            keep_worst(&mut side, (size - set.len()) / sides_left);
            for (_, row) in side {
                if !std::mem::replace(&mut self.chosen[row], true) {
                    set.push(row);
                }
            }
        }
        set
    }
}

/// A working set of the `size` violators that are nearest to the row `centre`, and the most violating pair. It is `None` if
/// there are no more violators than that.
pub(super) fn neighbours<T: Real>(
    state: &State<'_>,
    updates: &Updates<'_, T>,
    violation: &Violation,
    centre: usize,
    size: usize,
) -> Result<Option<Vec<usize>>> {
    let levels = violation.levels();
    let violators =
        Vec::from_iter(updates.active().iter().copied().filter(|&row| state.violation_of(row, levels) > 0.0));
    if violators.len() <= size {
        return Ok(None);
    }
    let values = updates.matrix.sum(&violators, Terms::computed([(centre, 1.0)]))?;
    let mut nearest = Vec::from_iter(values.into_iter().zip(violators));
    keep_worst(&mut nearest, size - 2);
    let mut set = Vec::from_iter(nearest.into_iter().map(|(_, row)| row).chain(violation.pair()));
    set.sort_unstable_by_key(|&row| (state.program.group(row), row));
    set.dedup();
    Ok(Some(set))
}

fn keep_worst(side: &mut Vec<Candidate>, count: usize) {
    if count < side.len() {
        // Positive floats are ordered as their bits are.
        side.select_nth_unstable_by_key(count, |&(violation, _)| Reverse(violation.to_bits()));
        side.truncate(count);
    }
}
