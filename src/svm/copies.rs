//! Divides the solution for merged duplicate rows among their copies.

use crate::linalg::copies::Merged;

/// A β within this relative distance of its upper bound, or of 0, differs from it only by rounding and is set to it.
const ROUNDING_FRACTION: f64 = 1e-13;

impl Merged {
    /// Distributes each distinct row's `beta` over its copies, filling them in turn, each up to its entry of `caps`.
    pub(super) fn distribute(&self, mut beta: Vec<f64>, caps: &[f64]) -> Vec<f64> {
        // If a merged row is at its bound, every copy must be at its own, even where rounding would leave a copy of
        // small weight short.
        let reaches = |(beta, cap): (&f64, f64)| beta.abs() >= cap * (1.0 - ROUNDING_FRACTION);
        let is_full: Vec<bool> = beta.iter().zip(self.sums(caps)).map(reaches).collect();
        let signs: Vec<f64> = beta.iter().map(|beta| beta.signum()).collect();
        let copy_beta = |(&position, &cap): (&usize, &f64)| {
            let left = beta[position].abs();
            // A β that misses its bound or 0 only by rounding must not be mistaken for a free support vector.
            let taken = if is_full[position] || left >= cap * (1.0 - ROUNDING_FRACTION) { cap } else { left };
            beta[position] = if left - taken <= ROUNDING_FRACTION * taken { 0.0 } else { left - taken };
            signs[position] * taken
        };
        self.positions.iter().zip(caps).map(copy_beta).collect()
    }
}
