//! Mean losses of probabilities and scores.

use ndarray::{ArrayRef2, ArrayView1};

use super::{
    AsTruth, Truth,
    truth::{Check, any_number, probability},
};
use crate::{error::Result, labels::classes::Label, linalg::as_vector::AsVector};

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
    let rows = truth.scored_singly(scores, check)?;
    Ok(weighted_mean(rows.iter().map(|row| (loss(row.score, row.is_positive()), row.weight()))))
}

/// A probability is held within ε of 0 and 1, so that one certain mistake costs about 36, not ∞.
pub(super) fn surprise(probability: f64) -> f64 {
    -probability.clamp(f64::EPSILON, 1.0 - f64::EPSILON).ln()
}

/// The mean of −ln(the probability given to the true class), from the probabilities of the positive
/// class. As in scikit-learn, they are clipped to [ε, 1 − ε]. Rows of one class will do if the positive one
/// is [named](Truth::with_positive), here and for the other losses.
///
/// ```
/// assert_eq!(maxmargin::metrics::log_loss([0, 1], [0.5, 0.5])?, std::f64::consts::LN_2);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`roc_auc`](super::roc_auc), or a value outside [0, 1].
pub fn log_loss(truth: impl AsTruth, probabilities: impl AsVector<Elem = f64>) -> Result<f64> {
    mean_loss(&truth.as_truth(), probabilities.as_vector(), probability, |p, positive| {
        surprise(if positive { p } else { 1.0 - p })
    })
}

/// [`log_loss`] from a column of probabilities for each of `classes`, as `predict_proba` gives them.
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
/// Shapes that differ, a value outside [0, 1], or a label without a column.
pub fn multiclass_log_loss<L: Label>(
    truth: impl AsTruth<Label = L>,
    probabilities: &ArrayRef2<f64>,
    classes: impl AsVector<Elem = L>,
) -> Result<f64> {
    let rows =
        truth.as_truth().by_column(probabilities.view(), &classes.as_vector().to_vec(), probability)?;
    Ok(weighted_mean(
        rows.into_iter().map(|(row, class, weight)| (surprise(probabilities[[row, class]]), weight)),
    ))
}

/// The mean squared error of the probabilities of the positive class.
///
/// ```
/// use maxmargin::metrics::brier_score;
///
/// assert_eq!(brier_score([0, 1], [0.5, 1.0])?, 0.125);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`log_loss`].
pub fn brier_score(truth: impl AsTruth, probabilities: impl AsVector<Elem = f64>) -> Result<f64> {
    mean_loss(&truth.as_truth(), probabilities.as_vector(), probability, |p, positive| {
        (p - f64::from(positive)).powi(2)
    })
}

/// The mean of max(0, 1 − y · score), with y = ±1.
///
/// ```
/// use maxmargin::metrics::hinge_loss;
///
/// assert_eq!(hinge_loss([0, 1], [-2.0, 0.5])?, 0.25);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`roc_auc`](super::roc_auc).
pub fn hinge_loss(truth: impl AsTruth, scores: impl AsVector<Elem = f64>) -> Result<f64> {
    mean_loss(&truth.as_truth(), scores.as_vector(), any_number, |s, positive| {
        (1.0 - if positive { s } else { -s }).max(0.0)
    })
}
