//! The area under the ROC curve, as the share of pairs that are ranked rightly.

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
    linalg::as_vector::AsVector,
};

/// What a pair with equal scores counts for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ties {
    /// Half a win, which makes the AUC the area under the ROC curve.
    #[default]
    Half,
    /// Nothing: only strict wins count.
    Strict,
}

/// The share of (positive, negative) pairs in which the positive row has the higher score, with a
/// tie counting a half. It takes O(n log n), and infinite scores rank like any other.
///
/// ```
/// use maxmargin::metrics::roc_auc;
///
/// assert_eq!(roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])?, 0.75);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// No rows, lengths that differ, a NaN score or label, one class, more than two with none named as
/// positive, or a positive label that does not occur.
pub fn roc_auc(truth: impl AsTruth, scores: impl AsVector<Elem = f64>) -> Result<f64> {
    pairwise_auc(truth, scores, Ties::Half)
}

/// [`roc_auc`], with a choice of what ties count for.
///
/// ```
/// use maxmargin::metrics::{Ties, pairwise_auc};
///
/// assert_eq!(pairwise_auc([0, 1, 1], [1.0, 1.0, 2.0], Ties::Strict)?, 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`roc_auc`].
pub fn pairwise_auc(truth: impl AsTruth, scores: impl AsVector<Elem = f64>, ties: Ties) -> Result<f64> {
    let (truth, scores, tie) =
        (truth.as_truth(), scores.as_vector(), if ties == Ties::Half { 0.5 } else { 0.0 });
    if truth.weights.is_some() {
        return Ok(Ranking::new(truth.scored(scores, any_number)?).auc(tie));
    }
    let positive = &truth.positive_label(scores.len())?;
    let counts = count_pairs(scores, |row| truth.labels[row] == *positive)?;
    Ok((counts.wins as f64 + tie * counts.ties as f64) / (counts.positives * counts.negatives) as f64)
}

/// The average AUC of each class against the rest. `scores` has a column for each of `classes`. For a softmax
/// give `predict_proba`: its scores hold only up to a constant in each row, so one column of them ranks nothing.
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
/// Shapes that differ, a NaN score, a label without a column, or a class without a row.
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

/// The average AUC over the pairs of classes that have rows, each taken both ways round (Hand and Till, 2001).
///
/// ```
/// use maxmargin::{metrics::{Average, one_vs_one_auc}, ndarray::Array2};
///
/// assert_eq!(one_vs_one_auc([0, 1, 2], &Array2::eye(3), [0, 1, 2], Average::Macro)?, 1.0);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// Shapes that differ, a NaN score, a label without a column, fewer than two classes with rows, or [`Average::Micro`], which has no
/// meaning here.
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

/// Scores for many classes, checked.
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
