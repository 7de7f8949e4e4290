//! A classifier's scores, together with the rule that turns them into classes.

use ndarray::{Array1, Array2, ArrayViewMut1, Axis};

use super::pairs::{class_pairs, min_winning_score};
use crate::{
    error::{Error, Result, require, require_length},
    linalg::features::Features,
    util::memory::require_memory,
};

/// The decision scores of some rows, and the rule by which `predict` chooses a class from them.
///
/// With two classes a row has one score, and a score at or above the threshold predicts the
/// second class. With more it has one for each class, and the largest wins.
///
/// ```
/// use maxmargin::{Scores, ndarray::array};
///
/// let scores = Scores::binary(array![-0.5, 0.0, 2.0]);
/// assert_eq!(scores.predicted_indices(), [0, 1, 1]);
/// assert_eq!(scores.with_threshold(1.0)?.predicted_indices(), [0, 0, 1]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// One column under a [`Rule::Threshold`], and otherwise one for each class.
    values: Array2<f64>,
    rule: Rule,
}

/// How the scores of a row choose its class.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    /// There is one score, which predicts the second of two classes if it is at least this threshold.
    Threshold(f64),
    /// The highest score wins. A tie goes to the class that comes first in this list.
    Highest(Vec<usize>),
}

impl Rule {
    /// The default rule for this number of score `columns`. `file_order` is empty, or the order of the classes in a
    /// model from LIBSVM or LIBLINEAR. In that order, the earliest of three or more classes wins a tie, and a score of
    /// 0 predicts the later of two classes.
    pub(crate) fn new(columns: usize, file_order: &[usize]) -> Self {
        match (columns, file_order) {
            (1, _) => Self::Threshold(min_winning_score(file_order != [1, 0])),
            (classes, []) => Self::Highest((0..classes).collect()),
            (_, order) => Self::Highest(order.to_vec()),
        }
    }

    /// The index of the predicted class. `score` returns the row's score in a given column.
    #[inline]
    pub(crate) fn class(&self, score: impl Fn(usize) -> f64) -> usize {
        match self {
            Self::Threshold(threshold) => usize::from(score(0) >= *threshold),
            Self::Highest(order) => {
                let better = |best, class| if score(class) > score(best) { class } else { best };
                order.iter().copied().reduce(better).unwrap_or(0)
            }
        }
    }
}

impl Scores {
    /// Scores for two classes, from one value per row. A value of 0 or more predicts the second class.
    pub fn binary(values: Array1<f64>) -> Self {
        Self::from_columns(values.insert_axis(Axis(1)))
    }

    /// Scores from a matrix with a column for each class. The highest score wins, and a tie goes to the earliest class.
    /// Two columns are reduced to one score, the second minus the first, and then follow the rule of
    /// [`Scores::binary`].
    pub fn per_class(values: Array2<f64>) -> Self {
        match values.ncols() {
            2 => Self::binary(&values.column(1) - &values.column(0)),
            classes => Self { values, rule: Rule::Highest((0..classes).collect()) },
        }
    }

    /// Scores from a matrix that has one column for two classes, and otherwise one per class.
    pub(crate) fn from_columns(values: Array2<f64>) -> Self {
        if values.ncols() == 1 { Self { values, rule: Rule::new(1, &[]) } } else { Self::per_class(values) }
    }

    /// Breaks ties as LIBSVM and LIBLINEAR do for classes in this `order`. An empty `order` changes nothing.
    pub(crate) fn with_file_order(self, order: &[usize]) -> Self {
        if order.is_empty() { self } else { Self { rule: Rule::new(self.values.ncols(), order), ..self } }
    }

    /// Sets the decision threshold: a score at or above `threshold` predicts the second of two classes.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `threshold` is NaN, and [`Error::NotBinary`] if there are not exactly two
    /// classes.
    pub fn with_threshold(self, threshold: f64) -> Result<Self> {
        require(!threshold.is_nan(), "the threshold", threshold, "a number")?;
        Ok(Self { rule: Rule::Threshold(threshold), ..Self::binary(self.into_binary()?) })
    }

    /// The decision threshold, or `None` if there are not exactly two classes.
    pub fn threshold(&self) -> Option<f64> {
        if let Rule::Threshold(threshold) = self.rule { Some(threshold) } else { None }
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.values.nrows()
    }

    /// The number of classes.
    pub fn class_count(&self) -> usize {
        if self.threshold().is_some() { 2 } else { self.values.ncols() }
    }

    /// The predicted class of each row, as an index into the sorted classes.
    pub fn predicted_indices(&self) -> Vec<usize> {
        (0..self.nrows()).map(|row| self.rule.class(|column| self.values[[row, column]])).collect()
    }

    /// Each row's score for the second of two classes.
    ///
    /// # Errors
    /// [`Error::NotBinary`] if there are not exactly two classes.
    pub fn into_binary(self) -> Result<Array1<f64>> {
        match self.rule {
            Rule::Threshold(_) => Ok(self.values.remove_axis(Axis(1))),
            Rule::Highest(_) => Err(Error::NotBinary {
                classes: self.values.ncols(),
                cure: "`Scores::into_matrix` has a column for each".into(),
            }),
        }
    }

    /// The scores as a matrix with a column for each class. With two classes, the score s gives the columns −s and s.
    pub fn into_matrix(self) -> Array2<f64> {
        let Self { values, rule: Rule::Threshold(_) } = self else { return self.values };
        Array2::from_shape_fn((values.nrows(), 2), |(row, class)| [-1.0, 1.0][class] * values[[row, 0]])
    }

    /// The scores with a column for each pair of classes: the score of the second class minus that of the first.
    pub(crate) fn into_pair_scores(self) -> Array2<f64> {
        let Self { values, rule: Rule::Highest(_) } = self else { return self.values };
        let pairs: Vec<_> = class_pairs(values.ncols()).collect();
        let difference =
            |(row, pair): (usize, usize)| values[[row, pairs[pair].1]] - values[[row, pairs[pair].0]];
        Array2::from_shape_fn((values.nrows(), pairs.len()), difference)
    }

    /// Concatenates the scores of consecutive `blocks` of rows, which must all have the same classes and the same rule.
    pub(crate) fn joined(blocks: Vec<Self>) -> Result<Self> {
        let mut blocks = blocks.into_iter();
        let mut all = blocks.next().ok_or(Error::empty("rows"))?;
        for block in blocks {
            all.values.append(Axis(0), block.values.view()).map_err(Error::other)?;
        }
        Ok(all)
    }

    /// Checks the numbers of `rows` and `classes`, in case a classifier from another crate returns the wrong shape.
    pub(crate) fn checked(self, rows: usize, classes: usize) -> Result<Self> {
        require_length("rows of scores", self.nrows(), rows)?;
        require_length("classes with scores", self.class_count(), classes)?;
        Ok(self)
    }
}

/// ln(1/(1 + e^−x)), without overflow.
pub(crate) fn log_sigmoid(x: f64) -> f64 {
    x.min(0.0) - (-x.abs()).exp().ln_1p()
}

/// Replaces the scores of a row by the logarithms of their softmax, without overflow.
pub(crate) fn make_log_softmax(mut row: ArrayViewMut1<'_, f64>) {
    let top = (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0);
    let max_score = row[top];
    let others: f64 =
        row.iter().enumerate().filter(|&(class, _)| class != top).map(|(_, s)| (s - max_score).exp()).sum();
    row.mapv_inplace(|score| score - max_score - others.ln_1p());
}

/// Converts `scores` to log-probabilities. They are read as log-odds for two classes, and as the input of a softmax for
/// more.
pub(crate) fn log_probabilities(scores: Scores) -> Array2<f64> {
    // For two classes the columns are −s and s, which differ by twice the log-odds.
    let factor = if scores.class_count() == 2 { 0.5 } else { 1.0 };
    let mut scores = scores.into_matrix() * factor;
    scores.outer_iter_mut().for_each(make_log_softmax);
    scores
}

/// Replaces each probability p of a `row` by ln(p/(1 − p)). For p > 0.5, 1 − p is computed as the sum of the other
/// probabilities, which avoids cancellation near 1.
pub(crate) fn make_log_odds(mut row: ArrayViewMut1<'_, f64>) {
    let logarithm = |p: f64| p.max(f64::MIN_POSITIVE).ln();
    let below_half: f64 = row.iter().filter(|&&p| p <= 0.5).sum();
    row.mapv_inplace(|p| logarithm(p) - logarithm(if p > 0.5 { below_half } else { 1.0 - p }));
}

/// The log-odds ln(p/(1 − p)) of each entry of `probabilities`, whose rows sum to 1.
pub(crate) fn log_odds(probabilities: &Array2<f64>) -> Array2<f64> {
    let mut odds = probabilities.clone();
    odds.outer_iter_mut().for_each(make_log_odds);
    odds
}

/// With at most this many classes, all rows are predicted at once, because their scores take little memory.
const MAX_UNBLOCKED_CLASSES: usize = 8;
/// The number of scores (rows × classes) in one block of a prediction with many classes. They take 4 MB.
const BLOCK_SCORES: usize = 1 << 19;

/// Calls `predict` on blocks of the rows of `x` and concatenates the class indices, so that the scores of all rows and
/// `classes` are never in memory at once.
pub(crate) fn predict_in_blocks(
    x: &Features<'_>,
    classes: usize,
    predict: &dyn Fn(&Features<'_>) -> Result<Vec<usize>>,
) -> Result<Vec<usize>> {
    let block = BLOCK_SCORES.div_ceil(classes.max(1));
    if classes <= MAX_UNBLOCKED_CLASSES || x.nrows() <= block {
        return predict(x);
    }
    require_memory("the labels", x.nrows())?;
    let mut predicted = Vec::with_capacity(x.nrows());
    for first in (0..x.nrows()).step_by(block) {
        predicted.extend(predict(&x.select(&Vec::from_iter(first..x.nrows().min(first + block))))?);
    }
    Ok(predicted)
}

/// A probability below this is treated as having underflowed, so [`log_of_second`] uses the score instead.
pub(crate) const NEGLIGIBLE_PROBABILITY: f64 = 1e-100;

/// The logarithm of the second class's probability `own`, computed so that binary models can be ranked by it. Near 1 it
/// is computed from the first class's probability `other`, which has more precision. If either probability is below
/// [`NEGLIGIBLE_PROBABILITY`], the result is derived from the model's `score`.
pub(crate) fn log_of_second([other, own]: [f64; 2], score: f64) -> f64 {
    if other < NEGLIGIBLE_PROBABILITY {
        -NEGLIGIBLE_PROBABILITY / (1.0 + score.abs())
    } else if own < NEGLIGIBLE_PROBABILITY {
        score.min(NEGLIGIBLE_PROBABILITY.ln())
    } else if own > 0.5 {
        (-other).ln_1p()
    } else {
        own.ln()
    }
}

/// Returns `values`, or [`Error::Overflow`] if any is not finite.
pub(crate) fn finite_scores(values: Array2<f64>) -> Result<Array2<f64>> {
    if values.iter().all(|score| score.is_finite()) {
        Ok(values)
    } else {
        Err(Error::Overflow { what: "a score" })
    }
}
