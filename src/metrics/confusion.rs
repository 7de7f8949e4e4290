//! The confusion matrix.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{AsTruth, Counts, Truth, counts::ratio, truth::any_number};
use crate::{
    error::{Error, Result, require},
    labels::classes::{Classes, Label, index_among},
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
    util::print,
};

/// The fraction of rows that are predicted correctly.
///
/// ```
/// use maxmargin::metrics::accuracy;
///
/// assert_eq!(accuracy([0, 1, 1, 2], [0, 1, 2, 2])?, 0.75);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight.
/// - [`Error::LengthMismatch`] if the inputs differ in length.
/// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
/// - [`Error::UnknownClass`] if the label named as positive does not occur, while at least two others do.
#[doc(alias = "accuracy_score")]
pub fn accuracy<L: Label>(truth: impl AsTruth<Label = L>, predicted: impl AsVector<Elem = L>) -> Result<f64> {
    Ok(ConfusionMatrix::new(truth, predicted)?.accuracy())
}

/// How a rate is averaged over the classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// The unweighted mean over the classes.
    Macro,
    /// The rate is computed once, from the pooled counts of all classes.
    Micro,
    /// The mean over the classes, each weighted by its support (its number of true rows).
    Weighted,
}

/// How often each true class (a row) is predicted as each class (a column).
///
/// ```
/// use maxmargin::metrics::{Average, ConfusionMatrix, Counts};
///
/// let matrix = ConfusionMatrix::new([0, 0, 0, 1, 2], [0, 0, 0, 0, 2])?;
/// assert_eq!(matrix.accuracy(), 0.8);
/// assert_eq!(matrix.average(Average::Macro, Counts::recall)?, 2.0 / 3.0);
/// assert!(matrix.of_class(&1)?.precision().is_err()); // 1 is never predicted
/// println!("{matrix}\n{}", matrix.report());
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("confusion_matrix", "confusionMatrix"))]
#[derive(Clone, Debug, PartialEq)]
pub struct ConfusionMatrix<L> {
    classes: Classes<L>,
    counts: Array2<f64>,
    positive: Option<usize>,
}

impl<L: Label> ConfusionMatrix<L> {
    /// Computes the confusion matrix of `predicted` labels. The classes are the labels that occur in `truth` or in
    /// `predicted`, and the positive class if one is named.
    ///
    /// # Errors
    /// - [`Error::Empty`] if there is no row of positive weight.
    /// - [`Error::LengthMismatch`] if the inputs differ in length.
    /// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
    /// - [`Error::UnknownClass`] if the label named as positive does not occur, while at least two others do.
    pub fn new(truth: impl AsTruth<Label = L>, predicted: impl AsVector<Elem = L>) -> Result<Self> {
        let truth = truth.as_truth();
        let matrix = Self::with_any_positive(&truth, predicted)?;
        // If two other classes occur and the positive one does not, its label is probably a mistake.
        if matrix.classes.len() > 2
            && matrix.binary().is_ok_and(|counts| counts.positives() + counts.false_positives == 0.0)
        {
            let hint = "name a label that occurs as the positive one".into();
            return Err(Error::UnknownClass {
                label: truth.positive.iter().map(|label| format!("{label:?}")).collect(),
                cure: hint,
            });
        }
        Ok(matrix)
    }

    /// Computes the confusion matrix, with a named positive class among the classes even if it does not occur.
    pub(crate) fn with_any_positive(
        truth: &Truth<'_, L>,
        predicted: impl AsVector<Elem = L>,
    ) -> Result<Self> {
        let predicted = predicted.as_vector();
        truth.check("predictions", predicted.len())?;
        let labels = truth.rows().flat_map(|(row, label, _)| [(row, label), (row, &predicted[row])]);
        let classes = Classes::of(labels.chain(truth.positive.iter().map(|label| (0, label))))?;
        let mut counts = Array2::zeros((classes.len(), classes.len()));
        for (row, label, weight) in truth.rows() {
            counts[[classes.rank(label), classes.rank(&predicted[row])]] += weight;
        }
        let positive = truth.positive_index(&classes)?.or((classes.len() == 2).then_some(1));
        Ok(Self { classes, counts, positive })
    }

    /// Builds the matrix from `counts` over `candidates`. Candidates that are neither a true nor a predicted label are
    /// dropped.
    pub(super) fn from_counts(candidates: &[L], counts: &Array2<f64>) -> Result<Self> {
        let occurs = |&class: &usize| counts.row(class).sum() + counts.column(class).sum() > 0.0;
        let kept: Vec<usize> = (0..candidates.len()).filter(occurs).collect();
        let classes = Classes::of(kept.iter().map(|&class| (class, &candidates[class])))?;
        let counts = counts.select(Axis(0), &kept).select(Axis(1), &kept);
        Ok(Self { positive: (classes.len() == 2).then_some(1), classes, counts })
    }

    /// Computes the confusion matrix of two classes from `scores`. A score at or above `threshold` predicts the
    /// positive class.
    ///
    /// # Errors
    /// - [`Error::Empty`] if there is no row of positive weight.
    /// - [`Error::LengthMismatch`] if the inputs differ in length.
    /// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
    /// - [`Error::InvalidScore`] if a score is NaN.
    /// - [`Error::OneClass`] or [`Error::NotBinary`] unless there are exactly two classes.
    /// - [`Error::UnknownClass`] if the label named as positive does not occur.
    /// - [`Error::InvalidParameter`] if `threshold` is NaN.
    pub fn from_scores(
        truth: impl AsTruth<Label = L>,
        scores: impl AsVector<Elem: Float>,
        threshold: f64,
    ) -> Result<Self> {
        require(!threshold.is_nan(), "the threshold", threshold, "a number")?;
        let scores = as_f64(&scores);
        let (truth, scores) = (truth.as_truth(), scores.view());
        let (classes, positive) = truth.two_classes(scores.len())?;
        let mut counts = Array2::zeros((2, 2));
        for (row, label, weight) in truth.rows() {
            let predicted = if any_number(row, scores[row])? >= threshold { positive } else { 1 - positive };
            counts[[classes.rank(label), predicted]] += weight;
        }
        Ok(Self { classes, counts, positive: Some(positive) })
    }

    /// The sorted classes, in the order of the matrix's rows and columns.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The counts, with a row for each true class and a column for each predicted class.
    pub fn counts(&self) -> ArrayView2<'_, f64> {
        self.counts.view()
    }

    /// TP, FP, FN and TN for the positive class.
    ///
    /// # Errors
    /// [`Error::NotBinary`] if there are not exactly two classes and none was named as positive.
    pub fn binary(&self) -> Result<Counts> {
        let hint = "name the class with `of_class` or `Truth::with_positive`";
        Ok(self.per_class()
            [self.positive.ok_or(Error::NotBinary { classes: self.classes.len(), cure: hint.into() })?])
    }

    /// TP, FP, FN and TN for the class `label` against the rest.
    ///
    /// # Errors
    /// [`Error::UnknownClass`] if `label` is not among the classes.
    pub fn of_class<Q: PartialEq + fmt::Debug + ?Sized>(&self, label: &Q) -> Result<Counts>
    where
        L: std::borrow::Borrow<Q>,
    {
        Ok(self.per_class()[index_among(&self.classes, label)?])
    }

    fn per_class(&self) -> Vec<Counts> {
        let count = self.classes.len();
        let mut all = vec![Counts::default(); count];
        // Sums rather than differences of totals, so that what is 0 comes out as exactly 0.
        for (truth, row) in self.counts.outer_iter().enumerate() {
            let total = row.sum();
            for (class, (counts, &cell)) in all.iter_mut().zip(row).enumerate() {
                if class == truth {
                    (counts.true_positives, counts.false_negatives) = (cell, total - cell);
                } else {
                    counts.false_positives += cell;
                    counts.true_negatives += total - cell;
                }
            }
        }
        all
    }

    /// The fraction of rows that are predicted correctly.
    pub fn accuracy(&self) -> f64 {
        self.counts.diag().sum() / self.counts.sum()
    }

    /// The balanced accuracy: the mean recall of the classes that occur in the true labels.
    #[doc(alias = "balanced_accuracy_score")]
    pub fn balanced_accuracy(&self) -> f64 {
        let recalls: Vec<f64> = self.per_class().iter().filter_map(|counts| counts.recall().ok()).collect();
        recalls.iter().sum::<f64>() / recalls.len() as f64
    }

    /// The fraction of each class among the true labels, and among the predictions.
    fn class_fractions(&self) -> [Array1<f64>; 2] {
        [1, 0].map(|axis| self.counts.sum_axis(Axis(axis))).map(|sums| &sums / sums.sum())
    }

    /// Matthews' correlation coefficient, in Gorodkin's form for many classes.
    ///
    /// # Errors
    /// [`Error::Undefined`] if the true labels or the predictions have only one class.
    #[doc(alias = "matthews_corrcoef")]
    pub fn mcc(&self) -> Result<f64> {
        let [truth, predicted] = self.class_fractions();
        let spread = ((1.0 - truth.dot(&truth)) * (1.0 - predicted.dot(&predicted))).sqrt();
        ratio(
            "MCC",
            self.accuracy() - truth.dot(&predicted),
            spread,
            "the truth or the predictions have only one class",
        )
    }

    /// Cohen's kappa: the agreement between true labels and predictions, corrected for agreement by chance.
    ///
    /// # Errors
    /// [`Error::Undefined`] if only one class occurs.
    #[doc(alias = "cohen_kappa_score")]
    pub fn kappa(&self) -> Result<f64> {
        let [truth, predicted] = self.class_fractions();
        let expected_agreement = truth.dot(&predicted);
        ratio(
            "kappa",
            self.accuracy() - expected_agreement,
            1.0 - expected_agreement,
            "there is only one class",
        )
    }

    /// The average over the classes of a rate, such as [`Counts::precision`].
    ///
    /// # Errors
    /// [`Error::Undefined`] if `rate` is undefined for a class with a non-zero weight in the average, or for the pooled
    /// counts of a micro average. Any other error from `rate` is passed on.
    #[doc(alias = "precision_recall_fscore_support")]
    pub fn average(&self, average: Average, rate: impl Fn(&Counts) -> Result<f64>) -> Result<f64> {
        let all = self.per_class();
        if average == Average::Micro {
            let sum = |count: fn(&Counts) -> f64| all.iter().map(count).sum();
            return rate(&Counts {
                true_positives: sum(Counts::true_positives),
                false_positives: sum(Counts::false_positives),
                false_negatives: sum(Counts::false_negatives),
                true_negatives: sum(Counts::true_negatives),
            });
        }
        let (mut sum, mut total) = (0.0, 0.0);
        for (class, counts) in self.classes.iter().zip(&all) {
            let weight = if average == Average::Macro { 1.0 } else { counts.positives() };
            if weight > 0.0 {
                sum += weight * rate(counts).map_err(|error| for_class(error, class))?;
                total += weight;
            }
        }
        Ok(sum / total)
    }
}

pub(super) fn for_class(error: Error, class: &impl Label) -> Error {
    match error {
        Error::Undefined { metric, reason } => {
            Error::undefined(metric, format!("{reason} for the class {class:?}"))
        }
        other => other,
    }
}

impl<L: Label + fmt::Display> ConfusionMatrix<L> {
    /// A printable table of precision, recall, F1 and support for each class, with the macro, weighted and micro
    /// averages.
    #[doc(alias = "classification_report")]
    pub fn report(&self) -> impl fmt::Display {
        let rates: [fn(&Counts) -> Result<f64>; 3] = [Counts::precision, Counts::recall, Counts::f1];
        let line = |name: String, values: [Result<f64>; 3], support: f64| {
            let cells = values.map(|value| value.map_or("undefined".into(), |value| format!("{value:.4}")));
            [&[name][..], &cells, &[print::count(support)]].concat()
        };
        let mut rows = vec![["class", "precision", "recall", "F1", "support"].map(String::from).to_vec()];
        for (class, counts) in self.classes.iter().zip(self.per_class()) {
            rows.push(line(class.to_string(), rates.map(|rate| rate(&counts)), counts.positives()));
        }
        for (name, average) in
            [("macro", Average::Macro), ("weighted", Average::Weighted), ("micro", Average::Micro)]
        {
            rows.push(line(
                format!("{name} average"),
                rates.map(|rate| self.average(average, rate)),
                self.counts.sum(),
            ));
        }
        fmt::from_fn(move |f| print::table(f, 1, &rows))
    }
}

impl<L: Label + fmt::Display> fmt::Display for ConfusionMatrix<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = self.classes.iter().map(L::to_string);
        let mut rows =
            vec![["truth ↓  predicted →".to_string()].into_iter().chain(header).collect::<Vec<_>>()];
        for (class, counts) in self.classes.iter().zip(self.counts.outer_iter()) {
            rows.push(
                [class.to_string()].into_iter().chain(counts.iter().copied().map(print::count)).collect(),
            );
        }
        print::table(f, 1, &rows)
    }
}
