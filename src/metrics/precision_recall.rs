//! The precision-recall curve.

use super::{AsTruth, OperatingPoint, RocCurve};
use crate::{
    error::Result,
    linalg::{as_vector::AsVector, storage::Float},
};

/// The average precision: the mean of the precision at each threshold, weighted by the increase in recall there.
///
/// ```
/// use maxmargin::metrics::average_precision;
///
/// assert_eq!(average_precision([1, 0], [0.2, 0.9])?, 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the inputs differ in length.
/// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a
///   label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a score is NaN.
/// - [`Error::OneClass`](crate::Error::OneClass) if all rows have the same label.
/// - [`Error::NotBinary`](crate::Error::NotBinary) if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if the label named as positive does not occur.
#[doc(alias("average_precision_score", "pr_auc"))]
pub fn average_precision(truth: impl AsTruth, scores: impl AsVector<Elem: Float>) -> Result<f64> {
    Ok(PrecisionRecallCurve::new(truth, scores)?.average_precision())
}

/// The precision-recall curve, with a point for every threshold at which some row is predicted positive.
///
/// ```
/// use maxmargin::metrics::PrecisionRecallCurve;
///
/// let curve = PrecisionRecallCurve::new([1, 0, 1], [3.0, 2.0, 1.0])?;
/// assert_eq!(curve.recalls_and_precisions().nth(1), Some((0.5, 0.5)));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "precision_recall_curve")]
#[derive(Clone, Debug, PartialEq)]
pub struct PrecisionRecallCurve(RocCurve);

impl PrecisionRecallCurve {
    /// Computes the precision-recall curve of `scores`, where a higher score indicates the positive class.
    ///
    /// # Errors
    /// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
    /// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the inputs differ in length.
    /// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight)
    ///   if a label is NaN, or a weight is negative or not finite.
    /// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a score is NaN.
    /// - [`Error::OneClass`](crate::Error::OneClass) if all rows have the same label.
    /// - [`Error::NotBinary`](crate::Error::NotBinary) if there are more than two classes and none is named as
    ///   positive.
    /// - [`Error::UnknownClass`](crate::Error::UnknownClass) if the label named as positive does not occur.
    pub fn new(truth: impl AsTruth, scores: impl AsVector<Elem: Float>) -> Result<Self> {
        RocCurve::new(truth, scores).map(Self)
    }

    /// The points of the curve, in descending order of threshold.
    pub fn points(&self) -> &[OperatingPoint] {
        &self.0.points()[1..]
    }

    /// The recall and the precision of each of [`Self::points`].
    pub fn recalls_and_precisions(&self) -> impl Iterator<Item = (f64, f64)> {
        self.points()
            .iter()
            .map(|point| (point.tpr(), point.counts.true_positives / point.counts.predicted_positives()))
    }

    /// The average precision: the mean of the precision at each threshold, weighted by the increase in recall there.
    pub fn average_precision(&self) -> f64 {
        let steps = self.recalls_and_precisions().zip(self.0.points());
        steps.map(|((recall, precision), before)| (recall - before.tpr()) * precision).sum()
    }
}
