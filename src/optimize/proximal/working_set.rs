//! Chooses the features that a step may move: those in use, and those whose gradient most exceeds the
//! lasso. The set can at most double in a step, as in Celer (Massias, Gramfort and Salmon, 2018).

use crate::numeric::vector::largest;

/// So many features may always enter, or one in so many of all, if that is more.
const MIN_ENTERING: usize = 64;
const FEATURES_PER_ENTERING: usize = 64;
/// A feature whose gradient is this near to the lasso may pass it during the step, which would spoil the dual point.
const NEAR_FRACTION: f64 = 0.99;

pub(super) struct WorkingSet {
    /// Ascending.
    pub features: Vec<usize>,
    pub outputs: usize,
    /// Whether it has every feature that wants to move.
    pub is_complete: bool,
}

impl WorkingSet {
    pub(super) fn choose(theta: &[f64], gradient: &[f64], outputs: usize, lasso: f64) -> Self {
        let mut features = Vec::new();
        let mut waiting = Vec::new();
        let all = theta.chunks(outputs).zip(gradient.chunks(outputs)).skip(1);
        for (feature, (weights, gradient)) in all.enumerate() {
            let pull = largest(gradient.iter().map(|value| value.abs()));
            if weights.iter().any(|&weight| weight != 0.0) {
                features.push(feature);
            } else if pull > NEAR_FRACTION * lasso {
                waiting.push((pull, feature));
            }
        }
        let room = features.len().max(MIN_ENTERING).max(theta.len() / outputs / FEATURES_PER_ENTERING);
        let is_complete = waiting.iter().filter(|&&(pull, _)| pull > lasso).count() <= room;
        if waiting.len() > room {
            waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
        }
        features.extend(waiting.iter().take(room).map(|&(_, feature)| feature));
        features.sort_unstable();
        Self { features, outputs, is_complete }
    }

    /// The columns of the design, of which the constant is column 0.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        [0].into_iter().chain(self.features.iter().map(|feature| feature + 1))
    }

    /// The place in θ of each *coordinate* of the subproblem.
    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.columns().flat_map(|column| column * self.outputs..(column + 1) * self.outputs)
    }
}
