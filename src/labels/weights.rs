//! Validation of sample weights.

use crate::error::{Error, Result, require_length};
use ndarray::ArrayView1;

/// Checks that there are `rows` weights, that each is finite and not negative, and that their sum is finite.
pub(crate) fn check_weights(weights: ArrayView1<'_, f64>, rows: usize) -> Result<()> {
    require_length("weights", weights.len(), rows)?;
    if let Some((row, &value)) = weights.iter().enumerate().find(|(_, w)| !(w.is_finite() && **w >= 0.0)) {
        return Err(Error::InvalidWeight { row, value });
    }
    let total = weights.sum();
    crate::error::require(total.is_finite(), "the total weight", total, "finite, so scale the weights down")
}

/// The weight that counts as one observation: 1, or the mean weight if that is smaller, as it is when the weights are
/// fractions rather than counts.
pub(crate) fn unit_weight(weights: &[f64]) -> f64 {
    (weights.iter().sum::<f64>() / weights.len() as f64).min(1.0)
}
