//! Chooses the rows that the next block solve may move.
//!
//! Keeps the newest free rows of the last set and fills up with the worst violators from both
//! sides, so the set always holds the most violating pair. O(active rows) per round.

use super::{
    parking::Parking,
    problem::{GROUPS, State, Violation},
};

/// The most of a set that is kept for the next. Without it the solver zigzags between two sets.
const KEPT_SHARE: f64 = 0.35;

#[derive(Default)]
pub(super) struct Selector {
    /// The last set, newest rows first.
    last: Vec<usize>,
    chosen: Vec<bool>,
    candidates: [Vec<(f64, usize)>; 2 * GROUPS],
}

impl Selector {
    /// At most `size` of the active rows, ordered by group and then by row.
    pub(super) fn select(
        &mut self,
        state: &State<'_>,
        parking: &Parking,
        violation: &Violation,
        size: usize,
    ) -> Vec<usize> {
        let active = &parking.active;
        self.last.retain(|&row| parking.is_active(row));
        let mut set =
            if active.len() <= size { active.to_vec() } else { self.choose(state, active, violation, size) };
        set.sort_unstable_by_key(|&row| (state.problem.group(row), row));
        set
    }

    fn choose(
        &mut self,
        state: &State<'_>,
        active: &[usize],
        violation: &Violation,
        size: usize,
    ) -> Vec<usize> {
        self.chosen.resize(state.beta.len(), false);
        let mut kept: Vec<usize> = self.last.iter().copied().filter(|&row| state.is_free(row)).collect();
        kept.truncate((size as f64 * KEPT_SHARE) as usize);
        kept.iter().for_each(|&row| self.chosen[row] = true);

        let mut counts = [0; 2 * GROUPS];
        self.candidates.iter_mut().for_each(|side| side.resize(active.len() + 1, (0.0, 0)));
        for &row in active {
            let (group, [rising, falling]) = (state.problem.group(row), state.offers(row));
            let extremes = violation.groups[group];
            for (side, excess) in
                [(2 * group, rising - extremes.lowest), (2 * group + 1, extremes.highest - falling)]
            {
                self.candidates[side][counts[side]] = (excess, row);
                counts[side] += usize::from((excess > 0.0) & !self.chosen[row]);
            }
        }
        let mut sides: Vec<_> =
            self.candidates.iter_mut().zip(counts).map(|(side, count)| &mut side[..count]).collect();
        sides.retain(|side| !side.is_empty());
        sides.sort_by_key(|side| side.len());

        let (mut set, count) = (Vec::with_capacity(size), sides.len());
        for (done, side) in sides.into_iter().enumerate() {
            // A side with few violators leaves its room to the next.
            let room = ((size - kept.len() - set.len()) / (count - done)).min(side.len());
            if room < side.len() {
                side.select_nth_unstable_by_key(room, |&(excess, _)| std::cmp::Reverse(excess.to_bits()));
            }
            for &(_, row) in &side[..room] {
                if !std::mem::replace(&mut self.chosen[row], true) {
                    set.push(row);
                }
            }
        }
        set.extend(kept);
        set.iter().for_each(|&row| self.chosen[row] = false);
        self.last.clone_from(&set);
        set
    }
}
