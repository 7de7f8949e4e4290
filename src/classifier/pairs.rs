//! Splits a multiclass problem into binary ones (one-vs-one or one-vs-rest), and combines one-vs-one scores by voting.

use crate::{
    error::{Error, Result},
    numeric::simd::dispatch,
    util::memory::require_memory,
};

/// The maximum number of classes for one-vs-one, because the number of binary models grows with its square.
pub(crate) const MAX_PAIRED_CLASSES: usize = 1000;

/// All pairs of class indices, in the order (0, 1), (0, 2), …, (1, 2), …. The second class of a pair is the positive
/// one.
pub(crate) fn class_pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The index of a pair in the order of [`class_pairs`].
pub(crate) fn pair_index((first, second): (usize, usize), classes: usize) -> usize {
    first * (2 * classes - first - 1) / 2 + second - first - 1
}

/// The classes that get a one-vs-rest problem: all of them, or only the second if there are two.
pub(crate) fn against_rest(classes: usize) -> std::ops::Range<usize> {
    usize::from(classes == 2)..classes
}

/// The minimum score that predicts the second of two classes: 0 if that class `wins_ties`, and otherwise the next float
/// above 0.
pub(crate) fn min_winning_score(wins_ties: bool) -> f64 {
    if wins_ties { 0.0 } else { 0f64.next_up() }
}

/// Maps a `sum` of scores into (−⅓, ⅓), preserving order.
pub(crate) fn tie_breaker(sum: f64) -> f64 {
    sum / (3.0 * (sum.abs() + 1.0))
}

/// The row indices of each class, from which the rows of a pair of classes are assembled.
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

    /// The indices of the rows of the two classes, in ascending order.
    pub(crate) fn rows(&self, (first, second): (usize, usize)) -> Vec<usize> {
        let mut rows = [&self.members[first][..], &self.members[second]].concat();
        rows.sort();
        rows
    }

    /// The number of rows in the largest pair of classes.
    pub(crate) fn max_rows(&self) -> usize {
        let mut sizes: Vec<_> = self.members.iter().map(Vec::len).collect();
        sizes.sort_unstable();
        sizes.iter().rev().take(2).sum()
    }
}

/// Turns one-vs-one scores into a score for each class: its votes, plus the sum of its scores mapped into (−⅓, ⅓). The
/// second term breaks ties, and can never outweigh a vote.
///
/// A model from a LIBSVM file breaks ties by the `file_order` of its classes instead.
pub(crate) struct VoteCount {
    rows: usize,
    /// The votes, stored class by class, with one value per row.
    votes: Vec<f64>,
    /// The summed scores, in the same layout as `votes`.
    sums: Vec<f64>,
    /// The rank of each class. A score of exactly 0 is a vote for the class of the pair with the higher rank.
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

    /// Adds the votes of one pair of classes. `scores` has the pair's score for each row.
    pub(crate) fn add(&mut self, (first, second): (usize, usize), scores: &[f64]) {
        let min_win = min_winning_score(self.ranks[second] > self.ranks[first]);
        let of = |class: usize| class * self.rows..(class + 1) * self.rows;
        dispatch!(|_simd| for (class, sign) in [(first, -1.0), (second, 1.0)] {
            let totals = self.votes[of(class)].iter_mut().zip(&mut self.sums[of(class)]);
            for ((votes, sum), &score) in totals.zip(scores) {
                *votes += f64::from((score >= min_win) == (class == second));
                *sum += sign * score;
            }
        });
    }

    /// Writes the class scores to `out` in row-major order. If a pair's score was not finite, its classes get NaN.
    pub(crate) fn write(&self, out: &mut [f64]) {
        for (row, out) in out.chunks_mut(self.ranks.len()).enumerate() {
            for (class, out) in out.iter_mut().enumerate() {
                let at = class * self.rows + row;
                *out = self.votes[at] + f64::from(self.adds_sums) * tie_breaker(self.sums[at]);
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
