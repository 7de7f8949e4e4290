//! How many classes become two-class problems, and how their answers become one.

use ndarray::Array2;

use crate::{Error, Result, Scores};

/// The most classes for one-vs-one, whose machines grow with the square.
pub(crate) const MAX_PAIRED_CLASSES: usize = 1000;

/// (0, 1), (0, 2), …, (1, 2), …. The second class of a pair is its positive one.
pub(crate) fn class_pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The classes that are each set against the rest. Of two, only the second needs to be.
pub(crate) fn against_rest(classes: usize) -> std::ops::Range<usize> {
    usize::from(classes == 2)..classes
}

/// The rows of each pair of classes, ascending.
pub(crate) struct Pairs {
    members: Vec<Vec<usize>>,
}

impl Pairs {
    pub(crate) fn new(targets: &[usize], classes: usize) -> Result<Self> {
        if classes > MAX_PAIRED_CLASSES {
            let cure = "use a linear model, or `OneVsRest`";
            return Err(Error::TooLarge {
                what: "classes for one-vs-one",
                limit: MAX_PAIRED_CLASSES,
                cure: cure.into(),
            });
        }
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

/// Turns a column for each pair into a column for each class: its votes, plus its summed scores
/// squeezed into (−⅓, ⅓), which settles ties and can never outweigh a vote.
///
/// A model from a LIBSVM file has the `file_order` of its classes, and that settles ties instead.
pub(crate) fn vote(pairwise: Array2<f64>, classes: usize, file_order: &[usize]) -> Scores {
    if classes == 2 {
        return Scores::from_columns(pairwise).with_file_order(file_order);
    }
    let mut votes = Array2::zeros((pairwise.nrows(), classes));
    let (mut sums, mut ranks) = (vec![0.0; classes], (0..classes).collect::<Vec<_>>());
    file_order.iter().enumerate().for_each(|(rank, &class)| ranks[class] = rank);
    for (scores, mut votes) in pairwise.outer_iter().zip(votes.outer_iter_mut()) {
        sums.fill(0.0);
        for ((first, second), &score) in class_pairs(classes).zip(scores) {
            votes[if score > 0.0 || (score == 0.0 && ranks[second] > ranks[first]) {
                second
            } else {
                first
            }] += 1.0;
            sums[first] -= score;
            sums[second] += score;
        }
        if file_order.is_empty() {
            votes.iter_mut().zip(&sums).for_each(|(votes, sum)| *votes += sum / (3.0 * (sum.abs() + 1.0)));
        }
    }
    Scores::per_class(votes).with_file_order(file_order)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    #[test]
    fn tied_votes_go_to_the_most_confident_class() {
        let scores = super::vote(array![[-0.1, 2.0, -0.3]], 3, &[]);
        assert_eq!(scores.predicted_indices(), [2]);
        let row = scores.into_matrix();
        assert!(row[[0, 2]] > row[[0, 1]] && row[[0, 1]] > row[[0, 0]]);
    }
}
