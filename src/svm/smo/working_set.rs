//! Chooses the rows that the next block solve may move.
//!
//! Keeps the newest free rows of the last set and fills up with the worst violators from both
//! sides, so the set always holds the most violating pair. O(active rows) per round.

use std::cmp::Reverse;

use super::{
    program::GROUPS,
    shrinking::Shrinking,
    state::{State, Violation},
};

/// The most of a set that is kept for the next. Without it the solver zigzags between two sets.
const KEPT_SHARE: f64 = 0.35;
/// In each group, the rows that want to rise and those that want to fall.
const SIDES: usize = 2 * GROUPS;

/// How much a row violates with the extreme of the other side, and the row.
type Candidate = (f64, usize);

#[derive(Default)]
pub(super) struct Selector {
    /// The last set, newest rows first.
    last: Vec<usize>,
    /// All false between calls.
    chosen: Vec<bool>,
    candidates: [Vec<Candidate>; SIDES],
}

impl Selector {
    /// At most `size` of the active rows, ordered by group and then by row.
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
        kept.truncate((size as f64 * KEPT_SHARE) as usize);
        kept.iter().for_each(|&row| self.chosen[row] = true);

        let counts = self.find_candidates(state, active, violation);
        let mut set = self.take_worst(counts, size - kept.len());
        set.extend(kept);
        set.iter().for_each(|&row| self.chosen[row] = false);
        self.last.clone_from(&set);
        set
    }

    /// Lists the violators that are not chosen yet, and returns how many each side has.
    fn find_candidates(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        violation: &Violation,
    ) -> [usize; SIDES] {
        let mut counts = [0; SIDES];
        self.candidates.iter_mut().for_each(|side| side.resize(active.len() + 1, (0.0, 0)));
        for &row in active {
            let group = state.program.group(row);
            let [rising, falling] = state.offers(row);
            let extremes = violation.groups[group];
            for (side, violation) in
                [(2 * group, rising - extremes.lowest), (2 * group + 1, extremes.highest - falling)]
            {
                // Every row is written and only violators are counted, which spares a branch.
                self.candidates[side][counts[side]] = (violation, row);
                counts[side] += usize::from((violation > 0.0) & !self.chosen[row]);
            }
        }
        counts
    }

    /// Up to `size` rows, in equal shares from the sides. One with few violators leaves its room to the next.
    fn take_worst(&mut self, counts: [usize; SIDES], size: usize) -> Vec<usize> {
        let mut sides: Vec<_> =
            self.candidates.iter_mut().zip(counts).map(|(side, count)| &mut side[..count]).collect();
        sides.retain(|side| !side.is_empty());
        sides.sort_by_key(|side| side.len());
        let mut set = Vec::with_capacity(size);
        for (sides_left, side) in (1..=sides.len()).rev().zip(sides) {
            let room = ((size - set.len()) / sides_left).min(side.len());
            if room < side.len() {
                // Positive floats are ordered as their bits are.
                side.select_nth_unstable_by_key(room, |&(violation, _)| Reverse(violation.to_bits()));
            }
            for &(_, row) in &side[..room] {
                if !std::mem::replace(&mut self.chosen[row], true) {
                    set.push(row);
                }
            }
        }
        set
    }
}
