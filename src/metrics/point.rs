//! One threshold of a curve.

use super::Counts;

/// A threshold, and what comes of calling every score at or above it positive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OperatingPoint {
    pub(super) threshold: f64,
    pub(super) counts: Counts,
    /// All positives and all negatives, the same for every point of a curve.
    pub(super) totals: (f64, f64),
}

impl OperatingPoint {
    /// The threshold. Where nothing is positive it is +∞; or, if a score is itself +∞, it is NaN,
    /// which is the only value that no score is at or above.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The true positive rate, or recall.
    pub fn tpr(&self) -> f64 {
        self.counts.true_positives / self.totals.0
    }

    /// The false positive rate.
    pub fn fpr(&self) -> f64 {
        self.counts.false_positives / self.totals.1
    }

    /// The counts, from which precision and the other rates follow.
    pub fn counts(&self) -> Counts {
        self.counts
    }
}
