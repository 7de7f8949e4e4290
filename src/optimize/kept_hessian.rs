//! The Hessian of a loss with one output, kept from one Newton step to the next.
//!
//! Near the minimum few curvatures change by much, and under a hinge most do not change at all. So the matrix is updated
//! only for the rows whose curvature has changed. It is then the exact Hessian of a model with slightly different
//! curvatures, from which a step can predict a dual point as well as from the true ones.

use super::{
    design::Design,
    gram::Precision,
    point::{Objective, Point},
};
use crate::{error::Result, numeric::vector::add_scaled, util::memory::require_memory};

/// A row keeps its old curvature while that is within this fraction of the new one. Newton's method then still gains about
/// three digits of the objective in each step.
const MAX_CHANGE: f64 = 0.1;
/// The matrix is formed afresh if more than this fraction of the rows with curvature have changed, because an update reads
/// rows out of order.
const MAX_CHANGED_FRACTION: f64 = 0.6;
/// Subtracting a row leaves its rounding error behind. So the matrix is formed afresh once all that has been added to a
/// diagonal entry exceeds this multiple of what is left, unless the ridge hides the error.
const MAX_CANCELLATION: f64 = 4.0;
/// A ridge hides the rounding error of `f32` in terms up to this many times its size.
const HIDDEN_BY_RIDGE: f64 = 1e5;
/// A Hessian is kept only if its rows cost at least this many cycles. On smaller problems, exact steps cost little and end
/// nearer to the minimum.
const MIN_CYCLES: f64 = 2e6;

pub(super) struct KeptHessian {
    /// The upper triangle of XᵀDX.
    pub matrix: Vec<f64>,
    /// The diagonal of D.
    pub curvatures: Vec<f64>,
    /// For each diagonal entry of the matrix, the sum of all that has been added to it.
    added: Vec<f64>,
}

impl KeptHessian {
    /// Whether the rows of `objective` cost enough to keep its Hessian, and there is memory for it.
    pub(super) fn pays(objective: &Objective<'_>) -> bool {
        let design = objective.design;
        let of_factor = design.factor_cycles(0.0);
        objective.outputs() == 1
            && objective.penalty.ridge > 0.0
            && design.is_in_memory()
            && design.factor_cycles(1.0) - of_factor >= of_factor.max(MIN_CYCLES)
            && require_memory("the Hessian", 4 * (design.size().pow(2) + design.rows())).is_ok()
    }

    /// The Hessian at `point`, by an update of the `last` one if that is cheaper. It also returns Xᵀ·derivatives.
    pub(super) fn at(
        objective: &Objective<'_>,
        point: &Point,
        last: Option<Self>,
        precision: Precision,
    ) -> Result<(Self, Vec<f64>)> {
        let design = objective.design;
        if let Some(mut kept) = last
            && kept.update(design, &point.curvatures, precision)?
            && kept.is_accurate(objective.penalty.ridge)
        {
            return Ok((kept, design.transposed(&point.derivatives)));
        }
        let (matrix, sums) = design.gram(|row| point.curvatures[row], &point.derivatives, precision)?;
        let added = matrix.iter().step_by(design.size() + 1).copied().collect();
        Ok((Self { matrix, curvatures: point.curvatures.clone(), added }, sums))
    }

    /// Updates the matrix for the rows whose `curvatures` have changed. Returns `false` if there are too many.
    fn update(&mut self, design: &Design<'_>, curvatures: &[f64], precision: Precision) -> Result<bool> {
        let has_changed = |(new, old): &(&f64, &f64)| (*new - *old).abs() > MAX_CHANGE * *new;
        let changed = curvatures.iter().zip(&self.curvatures).filter(has_changed).count();
        let curved = curvatures.iter().filter(|&&curvature| curvature > 0.0).count();
        if changed as f64 > MAX_CHANGED_FRACTION * curved as f64 {
            return Ok(false);
        }
        let rows = Vec::from_iter(
            (0..curvatures.len()).filter(|&row| has_changed(&(&curvatures[row], &self.curvatures[row]))),
        );
        for sign in [1.0, -1.0] {
            let changes = rows.iter().map(|&row| (row, sign * (curvatures[row] - self.curvatures[row])));
            let (rows, weights): (Vec<usize>, Vec<f64>) = changes.filter(|change| change.1 > 0.0).unzip();
            if rows.is_empty() {
                continue;
            }
            let change = design.with_rows(&rows).partial_gram(&weights, precision)?;
            add_scaled(&mut self.matrix, sign, &change);
            if sign > 0.0 {
                let diagonal = change.iter().step_by(design.size() + 1);
                self.added.iter_mut().zip(diagonal).for_each(|(added, change)| *added += change);
            }
        }
        rows.into_iter().for_each(|row| self.curvatures[row] = curvatures[row]);
        Ok(true)
    }

    fn is_accurate(&self, ridge: f64) -> bool {
        let mut diagonal = self.matrix.iter().step_by(self.added.len() + 1).zip(&self.added);
        // The intercept has no ridge.
        diagonal.next().is_some_and(|(left, &added)| added <= MAX_CANCELLATION * left)
            && diagonal.all(|(left, &added)| added <= MAX_CANCELLATION * left + HIDDEN_BY_RIDGE * ridge)
    }
}
