//! Mean losses of probabilities and scores.

use ndarray::{ArrayRef2, ArrayView1};

use super::{
    AsTruth, Truth,
    truth::{Check, any_number, probability},
};
use crate::{
    error::Result,
    labels::classes::Label,
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
};

pub(super) fn weighted_mean(values: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, total) =
        values.fold((0.0, 0.0), |(sum, total), (value, weight)| (sum + weight * value, total + weight));
    sum / total
}

fn mean_loss(
    truth: &Truth<'_, impl Label>,
    scores: ArrayView1<'_, f64>,
    check: Check,
    loss: fn(f64, bool) -> f64,
) -> Result<f64> {
    let rows = truth.scored_allowing_one_class(scores, check)?;
    Ok(weighted_mean(rows.iter().map(|row| (loss(row.score, row.is_positive()), row.weight()))))
}

/// −ln(`probability`), with the probability clipped to [ε, 1 − ε], so that a wrong prediction made with certainty costs
/// about 36 instead of ∞.
pub(super) fn clipped_neg_log(probability: f64) -> f64 {
    -probability.clamp(f64::EPSILON, 1.0 - f64::EPSILON).ln()
}

/// The log loss, or cross-entropy: the mean of −ln(the probability of the true class). `probabilities` are those of the
/// positive class. As in scikit-learn, they are clipped to [ε, 1 − ε].
///
/// The rows may all have the same label if the positive class is [named](Truth::with_positive).
///
/// ```
/// assert_eq!(maxmargin::metrics::log_loss([0, 1], [0.5, 0.5])?, std::f64::consts::LN_2);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the inputs differ in length.
/// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a
///   label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a probability is NaN or outside [0, 1].
/// - [`Error::OneClass`](crate::Error::OneClass) if all rows have the same label and no class is named as positive.
/// - [`Error::NotBinary`](crate::Error::NotBinary) if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if there are several classes and the label named as positive
///   is not among them.
#[doc(alias = "cross_entropy")]
pub fn log_loss(truth: impl AsTruth, probabilities: impl AsVector<Elem: Float>) -> Result<f64> {
    mean_loss(&truth.as_truth(), as_f64(&probabilities).view(), probability, |p, positive| {
        clipped_neg_log(if positive { p } else { 1.0 - p })
    })
}

/// The log loss for any number of classes: the mean of −ln(the probability of the true class), with probabilities
/// clipped to [ε, 1 − ε]. `probabilities` has a column for each of `classes`, as `predict_proba` returns them.
///
/// ```
/// use maxmargin::{metrics::multiclass_log_loss, ndarray::array};
///
/// let probabilities = array![[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]];
/// assert_eq!(multiclass_log_loss([0, 2], &probabilities, [0, 1, 2])?, std::f64::consts::LN_2);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight, and
///   [`Error::OneClass`](crate::Error::OneClass) if `classes` has one entry.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the matrix does not have one row per label and one
///   column per class, or if `classes` has duplicates.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if a label is not in `classes`.
/// - [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a weight is negative or not finite.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a probability is NaN or outside [0, 1].
#[doc(alias = "cross_entropy")]
pub fn multiclass_log_loss<L: Label>(
    truth: impl AsTruth<Label = L>,
    probabilities: &ArrayRef2<f64>,
    classes: impl AsVector<Elem = L>,
) -> Result<f64> {
    let rows =
        truth.as_truth().by_column(probabilities.view(), &classes.as_vector().to_vec(), probability)?;
    Ok(weighted_mean(
        rows.into_iter().map(|(row, class, weight)| (clipped_neg_log(probabilities[[row, class]]), weight)),
    ))
}

/// The Brier score: the mean squared error of the `probabilities` of the positive class.
///
/// The rows may all have the same label if the positive class is [named](Truth::with_positive).
///
/// ```
/// use maxmargin::metrics::brier_score;
///
/// assert_eq!(brier_score([0, 1], [0.5, 1.0])?, 0.125);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the inputs differ in length.
/// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a
///   label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a probability is NaN or outside [0, 1].
/// - [`Error::OneClass`](crate::Error::OneClass) if all rows have the same label and no class is named as positive.
/// - [`Error::NotBinary`](crate::Error::NotBinary) if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if there are several classes and the label named as positive
///   is not among them.
#[doc(alias = "brier_score_loss")]
pub fn brier_score(truth: impl AsTruth, probabilities: impl AsVector<Elem: Float>) -> Result<f64> {
    mean_loss(&truth.as_truth(), as_f64(&probabilities).view(), probability, |p, positive| {
        (p - f64::from(positive)).powi(2)
    })
}

/// The hinge loss: the mean of max(0, 1 − y · score), where y is 1 for a positive row and −1 for a negative one.
///
/// The rows may all have the same label if the positive class is [named](Truth::with_positive).
///
/// ```
/// use maxmargin::metrics::hinge_loss;
///
/// assert_eq!(hinge_loss([0, 1], [-2.0, 0.5])?, 0.25);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the inputs differ in length.
/// - [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a
///   label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a score is NaN.
/// - [`Error::OneClass`](crate::Error::OneClass) if all rows have the same label and no class is named as positive.
/// - [`Error::NotBinary`](crate::Error::NotBinary) if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if there are several classes and the label named as positive
///   is not among them.
pub fn hinge_loss(truth: impl AsTruth, scores: impl AsVector<Elem: Float>) -> Result<f64> {
    mean_loss(&truth.as_truth(), as_f64(&scores).view(), any_number, |s, positive| {
        (1.0 - if positive { s } else { -s }).max(0.0)
    })
}
