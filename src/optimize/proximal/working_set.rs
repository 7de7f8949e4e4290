//! Chooses the features that a step may change: those with non-zero weights, and those whose gradient most exceeds
//! the L1 penalty's factor. Beyond a minimum, the set can at most double in a step, as in Celer (Massias, Gramfort
//! and Salmon, 2018).

use crate::numeric::vector::largest;

/// This many features may always enter in one step, so that a small set grows quickly.
const MIN_ENTERING: usize = 64;
/// One feature in this many may always enter in one step, so that the set grows quickly on wide data.
const FEATURES_PER_ENTERING: usize = 64;
/// A feature may enter once its gradient exceeds this fraction of the L1 penalty's factor. It could pass that factor
/// during the step, which would spoil the dual point.
const NEAR_FRACTION: f64 = 0.99;

pub(super) struct WorkingSet {
    /// The indices of the features in the set, in ascending order.
    pub features: Vec<usize>,
    pub outputs: usize,
    /// Whether the set has every feature that violates the optimality conditions.
    pub is_complete: bool,
}

impl WorkingSet {
    pub(super) fn choose(theta: &[f64], gradient: &[f64], outputs: usize, lasso: f64) -> Self {
        let mut features = Vec::new();
        let mut candidates = Vec::new();
        let all = theta.chunks(outputs).zip(gradient.chunks(outputs)).skip(1);
        for (feature, (weights, gradient)) in all.enumerate() {
            let max_gradient = largest(gradient.iter().map(|value| value.abs()));
            if weights.iter().any(|&weight| weight != 0.0) {
                features.push(feature);
            } else if max_gradient > NEAR_FRACTION * lasso {
                candidates.push((max_gradient, feature));
            }
        }
        let max_entering =
            features.len().max(MIN_ENTERING).max(theta.len() / outputs / FEATURES_PER_ENTERING);
        let is_complete =
            candidates.iter().filter(|&&(max_gradient, _)| max_gradient > lasso).count() <= max_entering;
        if candidates.len() > max_entering {
            candidates.select_nth_unstable_by(max_entering, |a, b| b.0.total_cmp(&a.0));
        }
        features.extend(candidates.iter().take(max_entering).map(|&(_, feature)| feature));
        features.sort_unstable();
        Self { features, outputs, is_complete }
    }

    /// The set's columns in the design: the constant, which is column 0, and then the features.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        [0].into_iter().chain(self.features.iter().map(|feature| feature + 1))
    }

    /// The index in θ of each coordinate of the subproblem.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.columns().flat_map(|column| column * self.outputs..(column + 1) * self.outputs)
    }
}
