//! The four counts of one class against the rest, and the rates that follow from them.

use crate::error::{Error, Result, require_positive};

/// The numbers of true and false positives and negatives (TP, FP, TN, FN). With sample weights, each is a total weight.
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
    /// The number of positive rows that are predicted positive (TP).
    pub fn true_positives(&self) -> f64 {
        self.true_positives
    }

    /// The number of negative rows that are predicted positive (FP), or false alarms.
    pub fn false_positives(&self) -> f64 {
        self.false_positives
    }

    /// The number of positive rows that are predicted negative (FN), or misses.
    pub fn false_negatives(&self) -> f64 {
        self.false_negatives
    }

    /// The number of negative rows that are predicted negative (TN).
    pub fn true_negatives(&self) -> f64 {
        self.true_negatives
    }

    /// The number of rows that are truly positive: TP + FN.
    #[doc(alias = "support")]
    pub fn positives(&self) -> f64 {
        self.true_positives + self.false_negatives
    }

    /// The number of rows that are truly negative: FP + TN.
    pub fn negatives(&self) -> f64 {
        self.false_positives + self.true_negatives
    }

    /// The number of rows that are predicted positive: TP + FP.
    pub fn predicted_positives(&self) -> f64 {
        self.true_positives + self.false_positives
    }

    /// The number of rows that are predicted negative: FN + TN.
    pub fn predicted_negatives(&self) -> f64 {
        self.false_negatives + self.true_negatives
    }

    /// The number of rows: TP + FP + FN + TN.
    pub fn total(&self) -> f64 {
        self.positives() + self.negatives()
    }

    /// The true positive rate, or sensitivity: TP/(TP + FN).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is truly positive.
    #[doc(alias = "sensitivity")]
    pub fn tpr(&self) -> Result<f64> {
        ratio("the true positive rate", self.true_positives, self.positives(), "no row is truly positive")
    }

    /// The recall, TP/(TP + FN), which is another name for the [true positive rate](Self::tpr).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is truly positive.
    #[doc(alias = "recall_score")]
    pub fn recall(&self) -> Result<f64> {
        self.tpr()
    }

    /// The false positive rate: FP/(FP + TN).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is truly negative.
    pub fn fpr(&self) -> Result<f64> {
        ratio("the false positive rate", self.false_positives, self.negatives(), "no row is truly negative")
    }

    /// The specificity, or true negative rate: TN/(FP + TN).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is truly negative.
    #[doc(alias = "tnr")]
    pub fn specificity(&self) -> Result<f64> {
        ratio("specificity", self.true_negatives, self.negatives(), "no row is truly negative")
    }

    /// The precision, or positive predictive value: TP/(TP + FP).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is predicted positive.
    #[doc(alias("precision_score", "ppv"))]
    pub fn precision(&self) -> Result<f64> {
        ratio("precision", self.true_positives, self.predicted_positives(), "no row is predicted positive")
    }

    /// The F-beta score: the weighted harmonic mean of precision and recall, with recall `beta` times as important.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] unless `beta` is positive and finite, and [`Error::Undefined`] if no row is truly
    /// positive or predicted positive.
    #[doc(alias = "fbeta_score")]
    pub fn f_beta(&self, beta: f64) -> Result<f64> {
        require_positive("beta", beta)?;
        let fraction = 1.0 / (1.0 + beta * beta);
        let whole = fraction * self.predicted_positives() + (1.0 - fraction) * self.positives();
        ratio("the F score", self.true_positives, whole, "no row is positive or predicted positive")
    }

    /// The F1 score, which is the harmonic mean of precision and recall: 2 TP/(2 TP + FP + FN).
    ///
    /// # Errors
    /// [`Error::Undefined`] if no row is truly positive or predicted positive.
    #[doc(alias = "f1_score")]
    pub fn f1(&self) -> Result<f64> {
        self.f_beta(1.0)
    }

    /// Matthews' correlation coefficient.
    ///
    /// # Errors
    /// [`Error::Undefined`] if the true labels or the predictions have only one class.
    #[doc(alias = "matthews_corrcoef")]
    pub fn mcc(&self) -> Result<f64> {
        let fraction = |count: f64| count / self.total();
        let agreement = fraction(self.true_positives) * fraction(self.true_negatives)
            - fraction(self.false_positives) * fraction(self.false_negatives);
        let margins =
            [self.positives(), self.negatives(), self.predicted_positives(), self.predicted_negatives()];
        let spread = margins.map(|count| fraction(count).sqrt()).iter().product();
        ratio("MCC", agreement, spread, "the truth or the predictions have only one class")
    }
}
