//! The calibration curve, which compares predicted probabilities with observed frequencies.

use super::{
    AsTruth,
    losses::weighted_mean,
    truth::{Scored, probability},
};
use crate::{
    error::{Result, require},
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
};

/// One bin of a [`calibration_curve`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CalibrationBin {
    predicted: f64,
    observed: f64,
    weight: f64,
}

impl CalibrationBin {
    /// The mean predicted probability of the rows in the bin.
    #[doc(alias = "prob_pred")]
    pub fn predicted(&self) -> f64 {
        self.predicted
    }

    /// The fraction of the rows in the bin that are positive.
    #[doc(alias = "prob_true")]
    pub fn observed(&self) -> f64 {
        self.observed
    }

    /// The number of rows in the bin, or their total weight.
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

/// The calibration curve, or reliability diagram, of the `probabilities` of the positive class. It divides [0, 1] into
/// `bins` bins of equal width, each of which includes its upper edge, and returns the non-empty ones.
///
/// ```
/// let curve = maxmargin::metrics::calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], 2)?;
/// assert_eq!((curve[0].predicted(), curve[0].observed()), (0.25, 0.5));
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
/// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if `bins` is 0.
#[doc(alias = "reliability_diagram")]
pub fn calibration_curve(
    truth: impl AsTruth,
    probabilities: impl AsVector<Elem: Float>,
    bins: usize,
) -> Result<Vec<CalibrationBin>> {
    require(bins > 0, "the number of bins", bins, "at least 1")?;
    let mut rows = truth.as_truth().scored_allowing_one_class(as_f64(&probabilities).view(), probability)?;
    rows.sort_by(|a, b| a.score.total_cmp(&b.score));
    let bin = |row: &Scored| {
        // The product can round across a bin edge, so compare the score with the nearest edge itself.
        let near = (row.score * bins as f64).round().max(1.0);
        if row.score <= near / bins as f64 { near } else { near + 1.0 }
    };
    let summary = |rows: &[Scored]| CalibrationBin {
        predicted: weighted_mean(rows.iter().map(|row| (row.score, row.weight()))),
        observed: weighted_mean(rows.iter().map(|row| (f64::from(row.is_positive()), row.weight()))),
        weight: rows.iter().map(|row| row.weight()).sum(),
    };
    Ok(rows.chunk_by(|a, b| bin(a) == bin(b)).map(summary).collect())
}
