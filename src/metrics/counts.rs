//! The four counts of one class against the rest, and the rates that follow from them.

use crate::error::{Error, Result, require_positive};

/// True and false positives and negatives. With sample weights, each is a total weight.
///
/// A rate whose denominator is 0 is an [`Error::Undefined`].
///
/// ```
/// use maxmargin::metrics::ConfusionMatrix;
///
/// let counts = ConfusionMatrix::new([1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 1, 0])?.binary()?;
/// assert_eq!((counts.precision()?, counts.recall()?), (0.5, 0.25));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub(super) true_positives: f64,
    pub(super) false_positives: f64,
    pub(super) false_negatives: f64,
    pub(super) true_negatives: f64,
}

pub(super) fn ratio(metric: &'static str, part: f64, whole: f64, reason: &str) -> Result<f64> {
    if whole > 0.0 { Ok(part / whole) } else { Err(Error::undefined(metric, reason)) }
}

impl Counts {
    /// Positive rows that are predicted positive.
    pub fn true_positives(&self) -> f64 {
        self.true_positives
    }

    /// Negative rows that are predicted positive: false alarms.
    pub fn false_positives(&self) -> f64 {
        self.false_positives
    }

    /// Positive rows that are predicted negative: misses.
    pub fn false_negatives(&self) -> f64 {
        self.false_negatives
    }

    /// Negative rows that are predicted negative.
    pub fn true_negatives(&self) -> f64 {
        self.true_negatives
    }

    /// TP + FN.
    pub fn positives(&self) -> f64 {
        self.true_positives + self.false_negatives
    }

    /// FP + TN.
    pub fn negatives(&self) -> f64 {
        self.false_positives + self.true_negatives
    }

    /// TP + FP.
    pub fn predicted_positives(&self) -> f64 {
        self.true_positives + self.false_positives
    }

    /// FN + TN.
    pub fn predicted_negatives(&self) -> f64 {
        self.false_negatives + self.true_negatives
    }

    /// All rows.
    pub fn total(&self) -> f64 {
        self.positives() + self.negatives()
    }

    /// The true positive rate, or sensitivity: TP/(TP + FN).
    ///
    /// # Errors
    /// If no row is positive.
    pub fn tpr(&self) -> Result<f64> {
        ratio("the true positive rate", self.true_positives, self.positives(), "no row is truly positive")
    }

    /// Another name for [`Self::tpr`].
    ///
    /// # Errors
    /// If no row is positive.
    pub fn recall(&self) -> Result<f64> {
        self.tpr()
    }

    /// The false positive rate: FP/(FP + TN).
    ///
    /// # Errors
    /// If no row is negative.
    pub fn fpr(&self) -> Result<f64> {
        ratio("the false positive rate", self.false_positives, self.negatives(), "no row is truly negative")
    }

    /// TN/(FP + TN).
    ///
    /// # Errors
    /// If no row is negative.
    pub fn specificity(&self) -> Result<f64> {
        ratio("specificity", self.true_negatives, self.negatives(), "no row is truly negative")
    }

    /// TP/(TP + FP).
    ///
    /// # Errors
    /// If no row is predicted positive.
    pub fn precision(&self) -> Result<f64> {
        ratio("precision", self.true_positives, self.predicted_positives(), "no row is predicted positive")
    }

    /// The harmonic mean of precision and recall, with recall counting `beta` times as much.
    ///
    /// # Errors
    /// As [`Self::f1`], or a `beta` that is not positive and finite.
    pub fn f_beta(&self, beta: f64) -> Result<f64> {
        require_positive("beta", beta)?;
        let share = 1.0 / (1.0 + beta * beta);
        let whole = share * self.predicted_positives() + (1.0 - share) * self.positives();
        ratio("the F score", self.true_positives, whole, "no row is positive or predicted positive")
    }

    /// [`Self::f_beta`] with β = 1.
    ///
    /// # Errors
    /// If no row is positive or predicted positive.
    pub fn f1(&self) -> Result<f64> {
        self.f_beta(1.0)
    }

    /// Matthews' correlation coefficient.
    ///
    /// # Errors
    /// If the truth or the predictions have only one class.
    pub fn mcc(&self) -> Result<f64> {
        let share = |count: f64| count / self.total();
        let agreement = share(self.true_positives) * share(self.true_negatives)
            - share(self.false_positives) * share(self.false_negatives);
        let margins =
            [self.positives(), self.negatives(), self.predicted_positives(), self.predicted_negatives()];
        let spread = margins.map(|count| share(count).sqrt()).iter().product();
        ratio("MCC", agreement, spread, "the truth or the predictions have only one class")
    }
}
