//! How many classes become two-class problems, and how their answers become one.

use crate::{
    error::{Error, Result},
    numeric::simd::dispatch,
    util::memory::require_memory,
};

/// The most classes for one-vs-one, whose machines grow with the square.
pub(crate) const MAX_PAIRED_CLASSES: usize = 1000;

/// (0, 1), (0, 2), …, (1, 2), …. The second class of a pair is its positive one.
pub(crate) fn class_pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The place of a pair among [`class_pairs`].
pub(crate) fn pair_index((first, second): (usize, usize), classes: usize) -> usize {
    first * (2 * classes - first - 1) / 2 + second - first - 1
}

/// The classes that are each set against the rest. Of two, only the second needs to be.
pub(crate) fn against_rest(classes: usize) -> std::ops::Range<usize> {
    usize::from(classes == 2)..classes
}

/// The least score that picks the second of two classes, by whether that class wins a tie.
pub(crate) fn least_winning_score(wins_ties: bool) -> f64 {
    if wins_ties { 0.0 } else { 0f64.next_up() }
}

/// Maps a sum of scores into (−⅓, ⅓), and keeps their order.
pub(crate) fn squeezed(sum: f64) -> f64 {
    sum / (3.0 * (sum.abs() + 1.0))
}

/// The rows of each pair of classes, ascending.
pub(crate) struct Pairs {
    members: Vec<Vec<usize>>,
}

impl Pairs {
    pub(crate) fn new(targets: &[usize], classes: usize) -> Result<Self> {
        if classes > MAX_PAIRED_CLASSES {
            let hint = "use a linear model, or `OneVsRest`";
            return Err(Error::too_large("classes for one-vs-one", MAX_PAIRED_CLASSES, hint));
        }
        require_memory("the pairs of classes", 4 * classes * classes + 3 * targets.len())?;
        Ok(Self { members: super::samples::rows_by_class(targets, classes) })
    }

    pub(crate) fn rows(&self, (first, second): (usize, usize)) -> Vec<usize> {
        let mut rows = [&self.members[first][..], &self.members[second]].concat();
        rows.sort();
        rows
    }

    /// The rows of the largest pair.
    pub(crate) fn most_rows(&self) -> usize {
        let mut sizes: Vec<_> = self.members.iter().map(Vec::len).collect();
        sizes.sort_unstable();
        sizes.iter().rev().take(2).sum()
    }
}

/// Turns the scores of the pairs into a score for each class: its votes, plus its summed scores squeezed into
/// (−⅓, ⅓), which settles ties and can never outweigh a vote.
///
/// A model from a LIBSVM file has the `file_order` of its classes, and that settles ties instead.
pub(crate) struct VoteCount {
    rows: usize,
    /// For each class, a value for each row.
    votes: Vec<f64>,
    sums: Vec<f64>,
    /// Which class of a pair a score of 0 goes to: the one with the higher rank.
    ranks: Vec<usize>,
    adds_sums: bool,
}

impl VoteCount {
    pub(crate) fn new(rows: usize, classes: usize, file_order: &[usize]) -> Self {
        let mut ranks: Vec<usize> = (0..classes).collect();
        file_order.iter().enumerate().for_each(|(rank, &class)| ranks[class] = rank);
        let zeros = vec![0.0; rows * classes];
        Self { rows, votes: zeros.clone(), sums: zeros, ranks, adds_sums: file_order.is_empty() }
    }

    /// Counts one pair, given its score for each row.
    pub(crate) fn add(&mut self, (first, second): (usize, usize), scores: &[f64]) {
        let least_win = least_winning_score(self.ranks[second] > self.ranks[first]);
        let of = |class: usize| class * self.rows..(class + 1) * self.rows;
        dispatch!(|_simd| for (class, sign) in [(first, -1.0), (second, 1.0)] {
            let totals = self.votes[of(class)].iter_mut().zip(&mut self.sums[of(class)]);
            for ((votes, sum), &score) in totals.zip(scores) {
                *votes += f64::from((score >= least_win) == (class == second));
                *sum += sign * score;
            }
        });
    }

    /// Writes the scores, row by row. A pair's score that was not finite leaves a NaN.
    pub(crate) fn write(&self, out: &mut [f64]) {
        for (row, out) in out.chunks_mut(self.ranks.len()).enumerate() {
            for (class, out) in out.iter_mut().enumerate() {
                let at = class * self.rows + row;
                *out = self.votes[at] + f64::from(self.adds_sums) * squeezed(self.sums[at]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tied_votes_go_to_the_most_confident_class() {
        let mut tally = VoteCount::new(1, 3, &[]);
        class_pairs(3).zip([-0.1, 2.0, -0.3]).for_each(|(pair, score)| tally.add(pair, &[score]));
        let mut scores = [0.0; 3];
        tally.write(&mut scores);
        assert!(scores[2] > scores[1] && scores[1] > scores[0]);
        assert_eq!(scores.map(f64::round), [1.0; 3]);
    }
}
