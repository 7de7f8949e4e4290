//! Top-k accuracy.

use ndarray::ArrayRef2;

use super::truth::{AsTruth, any_number};
use crate::{
    error::{Result, require},
    labels::classes::Label,
    linalg::as_vector::AsVector,
};

/// The fraction of rows whose true class is among the `k` with the highest scores. `scores` has a column for each of
/// `classes`. Classes that tie for the last places share them, so the order of the classes does not matter.
///
/// ```
/// use maxmargin::{metrics::top_k_accuracy, ndarray::array};
///
/// let scores = array![[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]];
/// assert_eq!(top_k_accuracy([1, 0], &scores, [0, 1, 2], 2)?, 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if `k` is 0.
/// - [`Error::Empty`](crate::Error::Empty) if there is no row of positive weight.
/// - [`Error::LengthMismatch`](crate::Error::LengthMismatch) if the matrix does not have one row per label and one column
///   per class.
/// - [`Error::UnknownClass`](crate::Error::UnknownClass) if a label is not in `classes`.
/// - [`Error::InvalidScore`](crate::Error::InvalidScore) if a score is NaN.
#[doc(alias = "top_k_accuracy_score")]
pub fn top_k_accuracy<L: Label>(
    truth: impl AsTruth<Label = L>,
    scores: &ArrayRef2<f64>,
    classes: impl AsVector<Elem = L>,
    k: usize,
) -> Result<f64> {
    require(k > 0, "k", k, "at least 1")?;
    let rows = truth.as_truth().by_column(scores.view(), &classes.as_vector().to_vec(), any_number)?;
    let hit = |&(row, class, weight): &(usize, usize, f64)| {
        let own = scores[[row, class]];
        let higher = scores.row(row).iter().filter(|&&score| score > own).count();
        let equal = scores.row(row).iter().filter(|&&score| score == own).count();
        weight * k.saturating_sub(higher).min(equal) as f64 / equal as f64
    };
    Ok(rows.iter().map(hit).sum::<f64>() / rows.iter().map(|row| row.2).sum::<f64>())
}
