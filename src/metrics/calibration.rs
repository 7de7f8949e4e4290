//! Whether probabilities mean what they say.

use super::{
    AsTruth,
    losses::weighted_mean,
    truth::{Scored, probability},
};
use crate::{
    error::{Result, require},
    linalg::as_vector::AsVector,
};

/// One bin of a [`calibration_curve`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CalibrationBin {
    predicted: f64,
    observed: f64,
    weight: f64,
}

impl CalibrationBin {
    /// The mean predicted probability.
    pub fn predicted(&self) -> f64 {
        self.predicted
    }

    /// The share of rows that are positive.
    pub fn observed(&self) -> f64 {
        self.observed
    }

    /// The number of rows, or their weight.
    pub fn weight(&self) -> f64 {
        self.weight
    }
}

/// Divides [0, 1] into `bins` equal bins, each with its upper edge, and returns those that have rows.
///
/// ```
/// let curve = maxmargin::metrics::calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.75, 1.0], 2)?;
/// assert_eq!((curve[0].predicted(), curve[0].observed()), (0.25, 0.5));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`log_loss`](super::log_loss), or no bins.
pub fn calibration_curve(
    truth: impl AsTruth,
    probabilities: impl AsVector<Elem = f64>,
    bins: usize,
) -> Result<Vec<CalibrationBin>> {
    require(bins > 0, "the number of bins", bins, "at least 1")?;
    let mut rows = truth.as_truth().scored_singly(probabilities.as_vector(), probability)?;
    rows.sort_by(|a, b| a.score.total_cmp(&b.score));
    let bin = |row: &Scored| {
        // The product can round across an edge, so the edges on either side have the last word.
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
