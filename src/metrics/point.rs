//! One threshold of a curve.

use super::Counts;

/// A point on a ROC or precision-recall curve: a threshold, and the counts that result from predicting the positive
/// class for every score at or above it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OperatingPoint {
    pub(super) threshold: f64,
    pub(super) counts: Counts,
    /// The total weights of the positive and of the negative rows, which are the same for every point of a curve.
    pub(super) totals: (f64, f64),
}

impl OperatingPoint {
    /// The threshold on the scores. At the point where no row is predicted positive it is +∞. If some score is itself
    /// +∞, that point's threshold is NaN, the only value that no score is at or above.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The true positive rate, or recall, at this threshold.
    pub fn tpr(&self) -> f64 {
        self.counts.true_positives / self.totals.0
    }

    /// The false positive rate at this threshold.
    pub fn fpr(&self) -> f64 {
        self.counts.false_positives / self.totals.1
    }

    /// TP, FP, FN and TN at this threshold, from which precision and the other rates follow.
    pub fn counts(&self) -> Counts {
        self.counts
    }
}
