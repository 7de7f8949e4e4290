//! True labels with their weights and their positive class, and the checks that all metrics share.

use ndarray::{ArrayView1, ArrayView2};

use crate::{
    error::{Error, Result, require_length},
    labels::{
        classes::{Classes, IntoLabel, Label},
        weights::check_weights,
    },
    linalg::as_vector::AsVector,
};

/// True labels, with a named positive class or sample weights. Every metric accepts a `Truth` instead of plain labels.
/// A weight of k counts as k copies of the row.
///
/// ```
/// use maxmargin::metrics::{Truth, accuracy};
///
/// assert_eq!(accuracy(Truth::new(&[0, 1]).with_weights(&[3.0, 1.0]), [0, 0])?, 0.75);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "y_true")]
#[derive(Clone, Debug)]
pub struct Truth<'a, L> {
    pub(super) labels: ArrayView1<'a, L>,
    pub(super) positive: Option<L>,
    pub(super) weights: Option<ArrayView1<'a, f64>>,
}

impl<'a, L: Label> Truth<'a, L> {
    /// Wraps `labels`. Each row has a weight of 1, and the largest label is the positive class.
    pub fn new(labels: &'a (impl AsVector<Elem = L> + ?Sized)) -> Self {
        Self { labels: labels.as_vector(), positive: None, weights: None }
    }

    /// Names the positive class, which is the class that high scores indicate, as in the output of
    /// [`scores_for`](crate::Classifier::scores_for). All other classes are then negative.
    #[doc(alias = "pos_label")]
    #[must_use]
    pub fn with_positive(self, positive: impl IntoLabel<L>) -> Self {
        Self { positive: Some(positive.into_label()), ..self }
    }

    /// Sets a weight for each row. Rows of weight 0 are ignored altogether.
    #[doc(alias = "sample_weight")]
    #[must_use]
    pub fn with_weights(self, weights: &'a (impl AsVector<Elem = f64> + ?Sized)) -> Self {
        Self { weights: Some(weights.as_vector()), ..self }
    }

    /// Checks the weights, that some row has a positive weight, and that `count` equals the number of labels. `what`
    /// names the counted items in the error.
    pub(super) fn check(&self, what: &'static str, count: usize) -> Result<()> {
        require_length(what, count, self.labels.len())?;
        self.weights.map_or(Ok(()), |weights| check_weights(weights, count))?;
        self.rows().next().map(drop).ok_or(Error::empty(if count == 0 {
            "rows"
        } else {
            "rows of positive weight"
        }))
    }

    /// The index, label and weight of each row of positive weight.
    pub(super) fn rows(&self) -> impl Iterator<Item = (usize, &L, f64)> + Clone {
        let weighted = |(row, label)| (row, label, self.weights.as_ref().map_or(1.0, |weights| weights[row]));
        self.labels.iter().enumerate().map(weighted).filter(|row| row.2 > 0.0)
    }

    pub(super) fn positive_index(&self, classes: &Classes<L>) -> Result<Option<usize>> {
        self.positive
            .as_ref()
            .map(|label| classes.find(label, "name a label that occurs as the positive one"))
            .transpose()
    }

    /// Checks that there are exactly two classes and `count` labels. Returns the classes and the index of the positive
    /// one.
    pub(super) fn two_classes(&self, count: usize) -> Result<(Classes<L>, usize)> {
        self.check("scores", count)?;
        // Once two labels are known, each row costs two comparisons and no unpredictable branch.
        let mut rows = self.rows().map(|(row, label, _)| (row, label));
        let first = rows.next();
        let second = rows.find(|(_, label)| Some(*label) != first.map(|first| first.1));
        let known = first.zip(second).map(|((_, a), (_, b))| (a, b));
        let only_those = known
            .is_none_or(|(a, b)| self.labels.fold(true, |all, label| all & ((label == a) | (label == b))));
        let classes = Classes::of(first.into_iter().chain(second).chain(rows.take(if only_those {
            0
        } else {
            count
        })))?;
        classes.require_two_or_more()?;
        if classes.len() > 2 {
            let hint = match self.positive {
                Some(_) => "compare each label with the positive one first",
                None => "name the positive one with `Truth::with_positive`, or use a metric for many classes",
            };
            return Err(Error::NotBinary { classes: classes.len(), cure: hint.into() });
        }
        let positive = self.positive_index(&classes)?.unwrap_or(1);
        Ok((classes, positive))
    }

    /// Checks that there are `count` labels, with both positive and negative rows, and returns the positive label.
    pub(super) fn positive_label(&self, count: usize) -> Result<L> {
        match (self.two_classes(count), &self.positive) {
            (Err(Error::NotBinary { .. }), Some(positive)) => {
                self.positive_index(&self.classes()?).map(|_| positive.clone())
            }
            (found, _) => found.map(|(classes, positive)| classes[positive].clone()),
        }
    }

    fn classes(&self) -> Result<Classes<L>> {
        Classes::of(self.rows().map(|(row, label, _)| (row, label)))
    }

    /// The rows with their checked scores, for a loss that is a mean over the rows. Unlike [`Self::scored`], it accepts
    /// rows of a single class if the positive class is named.
    pub(super) fn scored_allowing_one_class(
        &self,
        scores: ArrayView1<'_, f64>,
        check: Check,
    ) -> Result<Vec<Scored>> {
        match (self.scored(scores, check), &self.positive) {
            (Err(Error::OneClass { .. }), Some(positive)) => self.scored_for(positive, scores, check),
            (rows, _) => rows,
        }
    }

    /// The rows of a two-class problem, with scores that pass `check`.
    pub(super) fn scored(&self, scores: ArrayView1<'_, f64>, check: Check) -> Result<Vec<Scored>> {
        self.scored_for(&self.positive_label(scores.len())?, scores, check)
    }

    fn scored_for(&self, positive: &L, scores: ArrayView1<'_, f64>, check: Check) -> Result<Vec<Scored>> {
        let mut rows = Vec::with_capacity(scores.len());
        for (row, label, weight) in self.rows() {
            rows.push(Scored::new(check(row, scores[row])?, label == positive, weight));
        }
        Ok(rows)
    }

    /// The row index, the column of the true class and the weight of each row of positive weight. `scores` has a column
    /// for each of `classes`, and every score must pass `check`.
    pub(super) fn by_column(
        &self,
        scores: ArrayView2<'_, f64>,
        classes: &[L],
        check: Check,
    ) -> Result<Vec<(usize, usize, f64)>> {
        self.check("rows of scores", scores.nrows())?;
        require_length("columns of scores", scores.ncols(), classes.len())?;
        let sorted = Classes::of(classes.iter().enumerate())?;
        require_length("distinct classes", sorted.len(), classes.len())?;
        sorted.require_two_or_more()?;
        let mut columns = vec![0; classes.len()];
        classes.iter().enumerate().for_each(|(column, class)| columns[sorted.rank(class)] = column);
        let locate = |(row, label, weight): (usize, &L, f64)| {
            scores.row(row).iter().try_for_each(|&score| check(row, score).map(drop))?;
            Ok((row, columns[sorted.find(label, "give a column of scores for it")?], weight))
        };
        self.rows().map(locate).collect()
    }
}

/// The true labels that a metric accepts: plain labels or a [`Truth`].
pub trait AsTruth {
    /// The type of the labels.
    type Label: Label;

    /// Borrows the labels as a [`Truth`].
    fn as_truth(&self) -> Truth<'_, Self::Label>;
}

impl<V: AsVector<Elem: Label>> AsTruth for V {
    type Label = V::Elem;

    fn as_truth(&self) -> Truth<'_, V::Elem> {
        Truth::new(self)
    }
}

impl<L: Label> AsTruth for Truth<'_, L> {
    type Label = L;

    fn as_truth(&self) -> Truth<'_, L> {
        Truth {
            labels: self.labels.view(),
            positive: self.positive.clone(),
            weights: self.weights.as_ref().map(|w| w.view()),
        }
    }
}

impl<L: Label> AsTruth for &Truth<'_, L> {
    type Label = L;

    fn as_truth(&self) -> Truth<'_, L> {
        (**self).as_truth()
    }
}

/// One row of a two-class problem, in 16 bytes.
#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub score: f64,
    /// The row's weight, negated if the row is in the negative class.
    pub signed_weight: f64,
}

impl Scored {
    pub(super) fn new(score: f64, is_positive: bool, weight: f64) -> Self {
        // Adding 0 turns −0 into 0, so that the two tie.
        Self { score: score + 0.0, signed_weight: if is_positive { weight } else { -weight } }
    }

    pub(super) fn is_positive(self) -> bool {
        self.signed_weight > 0.0
    }

    pub(super) fn weight(self) -> f64 {
        self.signed_weight.abs()
    }
}

/// Validates a score, given its row index, and returns it unchanged.
pub(super) type Check = fn(usize, f64) -> Result<f64>;

pub(super) fn any_number(row: usize, value: f64) -> Result<f64> {
    if value.is_nan() {
        Err(Error::InvalidScore { row, value, expected: "a number, or drop the row" })
    } else {
        Ok(value)
    }
}

pub(super) fn probability(row: usize, value: f64) -> Result<f64> {
    let expected = "a probability between 0 and 1, as from `predict_proba`";
    if (0.0..=1.0).contains(&value) { Ok(value) } else { Err(Error::InvalidScore { row, value, expected }) }
}
