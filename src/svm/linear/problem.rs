//! One class against the rest, in the primal and in the dual.
//!
//! The dual variable αᵢ ≥ 0 of a row is −yᵢ times its slope. With v = Σ αᵢyᵢxᵢ and Σ αᵢyᵢ = 0, the dual
//! objective is −Σ loss*(αᵢ) − penalty*(v).

use crate::{
    error::Result,
    numeric::partial_sums::sum_rows,
    optimize::{Certificate, Design, DualPoint, ExactLoss, Gap, Penalty},
    report::FitReport,
    svm::hinge::Loss,
};

/// A margin below this share of the rows' typical distance counts as none.
pub(in crate::svm) const MIN_MARGIN: f64 = 1e-6;

/// penalty + Σ cost · loss(sign · score).
#[derive(Clone, Copy)]
pub(in crate::svm) struct TwoClass<'a> {
    pub design: &'a Design<'a>,
    pub signs: &'a [f64],
    pub costs: &'a [f64],
    pub loss: Loss,
    pub penalty: Penalty,
}

/// θ with its dual variables, and what the certificate said about it.
pub(in crate::svm) struct Solution {
    pub theta: Vec<f64>,
    /// May be empty where the rows are not all in memory.
    pub alpha: Vec<f64>,
    pub report: FitReport,
}

impl TwoClass<'_> {
    pub(in crate::svm) fn rows(&self) -> usize {
        self.signs.len()
    }

    pub(in crate::svm) fn certificate(&self) -> Certificate<'_> {
        Certificate { design: self.design, loss: self, penalty: self.penalty }
    }

    /// A feasible point of the dual near α.
    pub(in crate::svm) fn dual_point(&self, alpha: &[f64]) -> DualPoint {
        self.certificate()
            .dual_point(alpha.iter().zip(self.signs).map(|(alpha, sign)| -sign * alpha).collect())
    }

    pub(in crate::svm) fn gap(&self, theta: &[f64], alpha: &[f64]) -> Result<Gap> {
        self.certificate().judge(theta, &self.dual_point(alpha))
    }

    /// The objective, for scores that a solver has at hand.
    pub(super) fn estimate(&self, theta: &[f64], scores: &[f64]) -> f64 {
        self.design.agreed(self.penalty.value(&theta[1..])) + self.design.total_of(self.total(scores))
    }

    /// In place of α: 1 for each row whose margin is at most 1 + `tolerance`, and 0 for the others.
    pub(in crate::svm) fn support_marks(&self, theta: &[f64], tolerance: f64) -> Vec<f64> {
        let scores = self.design.scores(theta);
        scores
            .iter()
            .zip(self.signs)
            .map(|(score, sign)| f64::from(sign * score <= 1.0 + tolerance))
            .collect()
    }

    pub(super) fn min_margin(&self, scores: &[f64]) -> f64 {
        scores.iter().zip(self.signs).map(|(score, sign)| score * sign).fold(f64::INFINITY, f64::min)
    }
}

impl ExactLoss for TwoClass<'_> {
    fn total(&self, scores: &[f64]) -> f64 {
        sum_rows(self.rows(), 1, |row| self.costs[row] * self.loss.value(self.signs[row] * scores[row]))
    }

    fn clip(&self, derivatives: &mut [f64]) {
        for ((slope, sign), &cost) in derivatives.iter_mut().zip(self.signs).zip(self.costs) {
            *slope = -sign * (-sign * *slope).max(0.0).min(self.loss.largest_alpha(cost));
        }
    }

    fn conjugate(&self, row: usize, derivatives: &[f64], scale: f64) -> f64 {
        self.loss.conjugate(scale * derivatives[0].abs(), self.costs[row])
    }
}
