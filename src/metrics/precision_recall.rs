//! The precision-recall curve.

use super::{AsTruth, OperatingPoint, RocCurve};
use crate::{error::Result, linalg::as_vector::AsVector};

/// The mean of the precision at each threshold, weighted by the recall gained there.
///
/// ```
/// use maxmargin::metrics::average_precision;
///
/// assert_eq!(average_precision([1, 0], [0.2, 0.9])?, 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`roc_auc`](super::roc_auc).
pub fn average_precision(truth: impl AsTruth, scores: impl AsVector<Elem = f64>) -> Result<f64> {
    Ok(PrecisionRecallCurve::new(truth, scores)?.average_precision())
}

/// Precision against recall, for every threshold at which something is positive.
///
/// ```
/// use maxmargin::metrics::PrecisionRecallCurve;
///
/// let curve = PrecisionRecallCurve::new([1, 0, 1], [3.0, 2.0, 1.0])?;
/// assert_eq!(curve.recalls_and_precisions().nth(1), Some((0.5, 0.5)));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PrecisionRecallCurve(RocCurve);

impl PrecisionRecallCurve {
    /// The curve of scores that are meant to be higher for the positive class.
    ///
    /// # Errors
    /// As [`roc_auc`](super::roc_auc).
    pub fn new(truth: impl AsTruth, scores: impl AsVector<Elem = f64>) -> Result<Self> {
        RocCurve::new(truth, scores).map(Self)
    }

    /// The points, by falling threshold.
    pub fn points(&self) -> &[OperatingPoint] {
        &self.0.points()[1..]
    }

    /// The recall and the precision of each of [`Self::points`].
    pub fn recalls_and_precisions(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points()
            .iter()
            .map(|point| (point.tpr(), point.counts.true_positives / point.counts.predicted_positives()))
    }

    /// See [`average_precision`].
    pub fn average_precision(&self) -> f64 {
        let steps = self.recalls_and_precisions().zip(self.0.points());
        steps.map(|((recall, precision), before)| (recall - before.tpr()) * precision).sum()
    }
}
