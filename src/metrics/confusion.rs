//! The confusion matrix.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{AsTruth, Counts, Truth, counts::ratio, truth::any_number};
use crate::{
    error::{Error, Result, require},
    labels::classes::{Classes, Label},
    linalg::as_vector::AsVector,
    util::print,
};

/// The share of rows that are predicted rightly.
///
/// ```
/// use maxmargin::metrics::accuracy;
///
/// assert_eq!(accuracy([0, 1, 1, 2], [0, 1, 2, 2])?, 0.75);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// No rows, lengths that differ, or a NaN label.
pub fn accuracy<L: Label>(truth: impl AsTruth<Label = L>, predicted: impl AsVector<Elem = L>) -> Result<f64> {
    Ok(ConfusionMatrix::new(truth, predicted)?.accuracy())
}

/// How a rate is averaged over the classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// Every class counts the same.
    Macro,
    /// The classes' counts are pooled, and the rate is taken once.
    Micro,
    /// Each class counts by its true rows.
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
#[derive(Clone, Debug, PartialEq)]
pub struct ConfusionMatrix<L> {
    classes: Classes<L>,
    counts: Array2<f64>,
    positive: Option<usize>,
}

impl<L: Label> ConfusionMatrix<L> {
    /// From predicted labels. The classes are those that occur on either side.
    ///
    /// # Errors
    /// No rows, lengths that differ, a NaN label, or a positive label that does not occur while two others do.
    pub fn new(truth: impl AsTruth<Label = L>, predicted: impl AsVector<Elem = L>) -> Result<Self> {
        let truth = truth.as_truth();
        let matrix = Self::with_any_positive(&truth, predicted)?;
        // Beside two other classes, a positive one that does not occur is a slip.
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

    /// A named positive class is a class, whether it occurs or not.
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

    /// From counts among `candidates`, of which those that occur on neither side are dropped.
    pub(super) fn from_counts(candidates: &[L], counts: &Array2<f64>) -> Result<Self> {
        let occurs = |&class: &usize| counts.row(class).sum() + counts.column(class).sum() > 0.0;
        let kept: Vec<usize> = (0..candidates.len()).filter(occurs).collect();
        let classes = Classes::of(kept.iter().map(|&class| (class, &candidates[class])))?;
        let counts = counts.select(Axis(0), &kept).select(Axis(1), &kept);
        Ok(Self { positive: (classes.len() == 2).then_some(1), classes, counts })
    }

    /// From the scores of two classes. A score at or above `threshold` predicts the positive one.
    ///
    /// # Errors
    /// As [`roc_auc`](super::roc_auc), more than two classes, or a NaN threshold.
    pub fn from_scores(
        truth: impl AsTruth<Label = L>,
        scores: impl AsVector<Elem = f64>,
        threshold: f64,
    ) -> Result<Self> {
        require(!threshold.is_nan(), "the threshold", threshold, "a number")?;
        let (truth, scores) = (truth.as_truth(), scores.as_vector());
        let (classes, positive) = truth.two_classes(scores.len())?;
        let mut counts = Array2::zeros((2, 2));
        for (row, label, weight) in truth.rows() {
            let predicted = if any_number(row, scores[row])? >= threshold { positive } else { 1 - positive };
            counts[[classes.rank(label), predicted]] += weight;
        }
        Ok(Self { classes, counts, positive: Some(positive) })
    }

    /// The sorted classes.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The counts, with the truth down the rows and the prediction across the columns.
    pub fn counts(&self) -> ArrayView2<'_, f64> {
        self.counts.view()
    }

    /// TP, FP, FN and TN for the positive class.
    ///
    /// # Errors
    /// If there are not two classes and none was named as positive.
    pub fn binary(&self) -> Result<Counts> {
        let hint = "name the class with `of_class` or `Truth::with_positive`";
        Ok(self.per_class()
            [self.positive.ok_or(Error::NotBinary { classes: self.classes.len(), cure: hint.into() })?])
    }

    /// TP, FP, FN and TN for one class against the rest.
    ///
    /// # Errors
    /// A label that is not among the classes.
    pub fn of_class(&self, label: &L) -> Result<Counts> {
        Ok(self.per_class()[self.classes.find(label, "choose one of `classes`")?])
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

    /// The share of rows that are predicted rightly.
    pub fn accuracy(&self) -> f64 {
        self.counts.diag().sum() / self.counts.sum()
    }

    /// The mean recall of the classes that occur in the truth.
    pub fn balanced_accuracy(&self) -> f64 {
        let recalls: Vec<f64> = self.per_class().iter().filter_map(|counts| counts.recall().ok()).collect();
        recalls.iter().sum::<f64>() / recalls.len() as f64
    }

    /// Each class's share of the truth, and of the predictions.
    fn shares(&self) -> [Array1<f64>; 2] {
        [1, 0].map(|axis| self.counts.sum_axis(Axis(axis))).map(|sums| &sums / sums.sum())
    }

    /// Matthews' correlation coefficient, in Gorodkin's form for many classes.
    ///
    /// # Errors
    /// If the truth or the predictions have only one class.
    pub fn mcc(&self) -> Result<f64> {
        let [truth, predicted] = self.shares();
        let spread = ((1.0 - truth.dot(&truth)) * (1.0 - predicted.dot(&predicted))).sqrt();
        ratio(
            "MCC",
            self.accuracy() - truth.dot(&predicted),
            spread,
            "the truth or the predictions have only one class",
        )
    }

    /// Cohen's kappa.
    ///
    /// # Errors
    /// If there is only one class.
    pub fn kappa(&self) -> Result<f64> {
        let [truth, predicted] = self.shares();
        let chance = truth.dot(&predicted);
        ratio("kappa", self.accuracy() - chance, 1.0 - chance, "there is only one class")
    }

    /// The average over the classes of a rate, such as [`Counts::precision`].
    ///
    /// # Errors
    /// If the rate is undefined for a class that counts.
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
    /// A table of precision, recall and F1 for each class, with their averages.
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
