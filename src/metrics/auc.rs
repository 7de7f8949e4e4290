//! The area under the ROC curve, computed as the fraction of (positive, negative) pairs that are ranked correctly.

use ndarray::ArrayRef2;

use super::{
    AsTruth, Average, Truth,
    pairs::count_pairs,
    ranking::Ranking,
    truth::{Scored, any_number},
};
use crate::{
    classifier::{pairs::class_pairs, samples::rows_by_class},
    error::{Error, Result},
    labels::classes::Label,
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
};

/// How [`pairwise_auc`] counts a (positive, negative) pair with equal scores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ties {
    /// A tie counts as half a correctly ranked pair, which makes the AUC the area under the ROC curve.
    #[default]
    Half,
    /// A tie counts as 0: the positive row must have a strictly higher score.
    Strict,
}

/// The area under the ROC curve: the fraction of (positive, negative) pairs in which the positive row has the higher
/// score, with a tie counting as a half. It takes O(n log n) time, and infinite scores rank like any others.
///
/// ```
/// use maxmargin::metrics::roc_auc;
///
/// assert_eq!(roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])?, 0.75);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight.
/// - [`Error::LengthMismatch`] if the inputs differ in length.
/// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::OneClass`] if all rows have the same label.
/// - [`Error::NotBinary`] if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`] if the label named as positive does not occur.
#[doc(alias("roc_auc_score", "auroc"))]
pub fn roc_auc(truth: impl AsTruth, scores: impl AsVector<Elem: Float>) -> Result<f64> {
    pairwise_auc(truth, scores, Ties::Half)
}

/// The fraction of (positive, negative) pairs in which the positive row has the higher score, with tied pairs counted
/// as `ties` specifies. With [`Ties::Half`] it equals [`roc_auc`].
///
/// ```
/// use maxmargin::metrics::{Ties, pairwise_auc};
///
/// assert_eq!(pairwise_auc([0, 1, 1], [1.0, 1.0, 2.0], Ties::Strict)?, 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight.
/// - [`Error::LengthMismatch`] if the inputs differ in length.
/// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::OneClass`] if all rows have the same label.
/// - [`Error::NotBinary`] if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`] if the label named as positive does not occur.
pub fn pairwise_auc(truth: impl AsTruth, scores: impl AsVector<Elem: Float>, ties: Ties) -> Result<f64> {
    let scores = as_f64(&scores);
    let (truth, scores, tie) = (truth.as_truth(), scores.view(), if ties == Ties::Half { 0.5 } else { 0.0 });
    if truth.weights.is_some() {
        return Ok(Ranking::new(truth.scored(scores, any_number)?).auc(tie));
    }
    let positive = &truth.positive_label(scores.len())?;
    let counts = count_pairs(scores, |row| truth.labels[row] == *positive)?;
    Ok((counts.wins as f64 + tie * counts.ties as f64) / (counts.positives * counts.negatives) as f64)
}

/// The AUC of each class against the rest, averaged over the classes. `scores` has a column for each of `classes`.
///
/// For a softmax model, pass the output of `predict_proba`. Its raw scores are defined only up to a constant in each
/// row, so a single column of them does not rank the rows.
///
/// ```
/// use maxmargin::{datasets, metrics::{Average, one_vs_rest_auc}, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), Svc::new());
/// model.fit(&x, &y)?;
/// let scores = model.decision_function(&x)?.into_matrix();
/// assert!(one_vs_rest_auc(&y, &scores, model.classes()?, Average::Macro)? > 0.99);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight, and [`Error::OneClass`] if `classes` has one entry.
/// - [`Error::LengthMismatch`] if the matrix does not have one row per label and one column per class, or if `classes`
///   has duplicates.
/// - [`Error::UnknownClass`] if a label is not in `classes`.
/// - [`Error::InvalidWeight`] if a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::Undefined`] if a class has no rows.
#[doc(alias("roc_auc_score", "ovr"))]
pub fn one_vs_rest_auc<L: Label>(
    truth: impl AsTruth<Label = L>,
    scores: &ArrayRef2<f64>,
    classes: impl AsVector<Elem = L>,
    average: Average,
) -> Result<f64> {
    let classes = &classes.as_vector().to_vec();
    let table = Table::new(&truth.as_truth(), scores, classes)?;
    table.require_classes(classes.len(), classes)?;
    let against_rest = |class| table.scored(class, 0..table.rows.len());
    if average == Average::Micro {
        return Ok(Ranking::new((0..classes.len()).flat_map(against_rest).collect()).auc(0.5));
    }
    let auc = |class| (Ranking::new(against_rest(class).collect()).auc(0.5), table.weight(class));
    Ok(mean((0..classes.len()).map(auc), average))
}

/// The one-vs-one AUC of Hand and Till (2001), averaged over the pairs of classes that have rows. The AUC of a pair is
/// the mean of two AUCs, one with each class as the positive one. `scores` has a column for each of `classes`.
///
/// ```
/// use maxmargin::{metrics::{Average, one_vs_one_auc}, ndarray::Array2};
///
/// assert_eq!(one_vs_one_auc([0, 1, 2], &Array2::eye(3), [0, 1, 2], Average::Macro)?, 1.0);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight, and [`Error::OneClass`] if `classes` has one entry.
/// - [`Error::LengthMismatch`] if the matrix does not have one row per label and one column per class, or if `classes`
///   has duplicates.
/// - [`Error::UnknownClass`] if a label is not in `classes`.
/// - [`Error::InvalidWeight`] if a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::Undefined`] if fewer than two classes have rows.
/// - [`Error::Unsupported`] for [`Average::Micro`], which has no meaning for pairs of classes.
#[doc(alias("roc_auc_score", "ovo", "multiclass.roc"))]
pub fn one_vs_one_auc<L: Label>(
    truth: impl AsTruth<Label = L>,
    scores: &ArrayRef2<f64>,
    classes: impl AsVector<Elem = L>,
    average: Average,
) -> Result<f64> {
    if average == Average::Micro {
        return Err(Error::unsupported("a one-vs-one AUC has no micro average", "use `Macro` or `Weighted`"));
    }
    let classes = &classes.as_vector().to_vec();
    let table = Table::new(&truth.as_truth(), scores, classes)?;
    table.require_classes(2, classes)?;
    let has_rows = |&(first, second): &(usize, usize)| {
        !table.members[first].is_empty() && !table.members[second].is_empty()
    };
    let auc = |(first, second): (usize, usize)| {
        let rows = table.members[first].iter().chain(&table.members[second]).copied();
        let [a, b] =
            [first, second].map(|class| Ranking::new(table.scored(class, rows.clone()).collect()).auc(0.5));
        (a.midpoint(b), table.weight(first) + table.weight(second))
    };
    Ok(mean(class_pairs(classes.len()).filter(has_rows).map(auc), average))
}

/// A validated matrix of scores, with a column for each class.
struct Table<'a> {
    scores: &'a ArrayRef2<f64>,
    /// The index, class and weight of each row.
    rows: Vec<(usize, usize, f64)>,
    members: Vec<Vec<usize>>,
}

impl<'a> Table<'a> {
    fn new<L: Label>(truth: &Truth<'_, L>, scores: &'a ArrayRef2<f64>, classes: &[L]) -> Result<Self> {
        let rows = truth.by_column(scores.view(), classes, any_number)?;
        let members = rows_by_class(&rows.iter().map(|row| row.1).collect::<Vec<_>>(), classes.len());
        Ok(Self { scores, rows, members })
    }

    /// Checks that at least `count` classes have rows.
    fn require_classes(&self, count: usize, classes: &[impl Label]) -> Result<()> {
        let absent: Vec<usize> = (0..classes.len()).filter(|&class| self.members[class].is_empty()).collect();
        match absent.first() {
            Some(&class) if classes.len() - absent.len() < count => {
                Err(Error::undefined("the AUC", format!("no row has the label {:?}", classes[class])))
            }
            _ => Ok(()),
        }
    }

    fn scored(&self, class: usize, rows: impl Iterator<Item = usize>) -> impl Iterator<Item = Scored> {
        rows.map(|at| self.rows[at])
            .map(move |(row, own, weight)| Scored::new(self.scores[[row, class]], own == class, weight))
    }

    fn weight(&self, class: usize) -> f64 {
        self.members[class].iter().map(|&at| self.rows[at].2).sum()
    }
}

fn mean(values: impl Iterator<Item = (f64, f64)>, average: Average) -> f64 {
    super::losses::weighted_mean(
        values.map(|(value, weight)| (value, if average == Average::Macro { 1.0 } else { weight })),
    )
}
