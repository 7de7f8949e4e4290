//! The two-class problem of one class against the rest, in the primal and in the dual.
//!
//! The dual variable αᵢ ≥ 0 of a row is −yᵢ times its loss derivative. With v = Σ αᵢyᵢxᵢ and Σ αᵢyᵢ = 0, the dual
//! objective is −Σ loss*(αᵢ) − penalty*(v), where * marks the convex conjugate.

use crate::{
    error::Result,
    numeric::partial_sums::sum_rows,
    optimize::{Certificate, Design, DualPoint, ExactLoss, Gap, Penalty},
    report::FitReport,
    svm::hinge::Loss,
};

/// A margin narrower than this fraction of the typical length of a row counts as none: the classes are not separable.
pub(in crate::svm) const MIN_MARGIN: f64 = 1e-6;

/// The problem of minimising penalty + Σ cost · loss(sign · score) over the rows of `design`.
#[derive(Clone, Copy)]
pub(in crate::svm) struct TwoClass<'a> {
    pub design: &'a Design<'a>,
    pub signs: &'a [f64],
    pub costs: &'a [f64],
    pub loss: Loss,
    pub penalty: Penalty,
}

/// The parameters θ that a solver found, with their dual variables and the report of the fit.
pub(in crate::svm) struct Solution {
    pub theta: Vec<f64>,
    /// The dual variable of each row. It may be empty if the rows are not all in memory.
    pub alpha: Vec<f64>,
    pub report: FitReport,
    /// The loss derivatives that gave the report's lower bound, if they are not those of `alpha`.
    pub dual: Option<Vec<f64>>,
}

impl TwoClass<'_> {
    pub(in crate::svm) fn rows(&self) -> usize {
        self.signs.len()
    }

    pub(in crate::svm) fn certificate(&self) -> Certificate<'_> {
        Certificate { design: self.design, loss: self, penalty: self.penalty }
    }

    /// A feasible point of the dual near `alpha`.
    pub(in crate::svm) fn dual_point(&self, alpha: &[f64]) -> DualPoint {
        self.certificate()
            .dual_point(alpha.iter().zip(self.signs).map(|(alpha, sign)| -sign * alpha).collect())
    }

    pub(in crate::svm) fn gap(&self, theta: &[f64], alpha: &[f64]) -> Result<Gap> {
        self.certificate().evaluate(theta, &self.dual_point(alpha))
    }

    /// The objective at `theta`, from the solver's cached `scores`, which may have accumulated rounding errors.
    pub(super) fn estimate(&self, theta: &[f64], scores: &[f64]) -> f64 {
        self.design.agreed(self.penalty.value(&theta[1..])) + self.design.total_of(self.total(scores))
    }

    /// A substitute for α that marks the support vectors of `theta`: 1 for each row whose margin is at most 1 +
    /// `tolerance`, and 0 for the others.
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
        for ((derivative, sign), &cost) in derivatives.iter_mut().zip(self.signs).zip(self.costs) {
            *derivative = -sign * (-sign * *derivative).max(0.0).min(self.loss.largest_alpha(cost));
        }
    }

    fn conjugate(&self, first: usize, derivatives: &[f64], scale: f64) -> f64 {
        let rows = derivatives.iter().zip(&self.costs[first..]);
        rows.map(|(derivative, &cost)| self.loss.conjugate(scale * derivative.abs(), cost)).sum()
    }
}
