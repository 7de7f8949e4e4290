//! Two ways to finish the last subproblem when its support is too large to factor. Plain conjugate gradients would
//! have to restart for each coordinate that reaches 0.

use super::{Iterate, Subproblem, polish::MAX_ROUNDS};
use crate::{
    error::Result,
    numeric::{conjugate_gradients::Solved, vector::dot},
    optimize::run::InnerTolerance,
};

/// Once the zeros are known, conjugate gradients get this many times their usual iterations, because a restart would
/// lose their progress.
const FINAL_ITERATION_FACTOR: usize = 20;

/// The smallest support for which [`Subproblem::relax`] is tried. A smaller one is cheap to factor if it has to be.
pub(in crate::optimize::proximal) const MIN_RELAXED: usize = 1500;

impl Subproblem<'_> {
    /// A faster way to the dual point of a lasso whose support is expensive to factor. That point needs derivatives
    /// that satisfy the lasso's optimality conditions, but the step that predicts them is allowed to change signs. So
    /// no solve has to restart because a coordinate has reached 0.
    ///
    /// Returns the end of that step, and moves `iterate` as far along it as improves the model. Returns `None` if the
    /// method does not apply or does not reach the inner tolerance.
    pub(in crate::optimize::proximal) fn relax(
        &self,
        iterate: &mut Iterate,
        inner_tolerance: InnerTolerance,
    ) -> Result<Option<Iterate>> {
        let mut support = self.support(iterate);
        if self.penalty.ridge > 0.0 || inner_tolerance.is_high_accuracy() || support.len() < MIN_RELAXED {
            return Ok(None);
        }
        let l1_norm = self.l1_norm(iterate);
        let is_acceptable =
            |violations: &[f64]| self.gap_ratio(violations, l1_norm, inner_tolerance.inexactness()) <= 1.0;
        let mut lasso_terms: Vec<f64> =
            support.iter().map(|&at| self.penalty_on(at).lasso * iterate.values[at].signum()).collect();
        let mut outside: Vec<usize> =
            (0..self.start.len()).filter(|at| support.binary_search(at).is_err()).collect();
        let mut relaxed = iterate.clone();
        let mut gain = 0.0;
        for _ in 0..MAX_ROUNDS {
            for at in outside.extract_if(.., |&mut at| self.slope(at, &relaxed).abs() > self.penalty.lasso) {
                support.push(at);
                lasso_terms.push(-self.penalty.lasso * self.slope(at, &relaxed).signum());
            }
            let negative_gradient: Vec<f64> = support
                .iter()
                .zip(&lasso_terms)
                .map(|(&at, lasso_term)| -self.slope(at, &relaxed) - lasso_term)
                .collect();
            if is_acceptable(&negative_gradient) {
                let step: Vec<f64> =
                    support.iter().map(|&at| relaxed.values[at] - iterate.values[at]).collect();
                self.step_within_signs(iterate, &support, &step);
                return Ok(Some(relaxed));
            }
            let solved = self.solve(&support, negative_gradient.clone(), 1, &is_acceptable)?;
            // The gap is at most what the relaxed model gains.
            gain += dot(&negative_gradient, &solved.solution) / 2.0;
            if !(solved.reached && gain <= inner_tolerance.inexactness()) {
                break;
            }
            support.iter().zip(solved.solution).for_each(|(&at, change)| self.add(at, change, &mut relaxed));
        }
        Ok(None)
    }

    /// Improves `iterate` by the primal-dual active set method (Hintermüller, Ito and Kunisch, 2002).
    ///
    /// Rare columns are often linearly dependent, and then hundreds of coordinates must go to 0. Sign-preserving
    /// steps find those one at a time. This method sets every coordinate to 0 that a solve would take across 0, and a
    /// sweep restores any that should not be 0. The model may increase on the way, so `iterate` is replaced only by a
    /// better point.
    pub(super) fn by_active_set(
        &self,
        iterate: &mut Iterate,
        is_acceptable: &dyn Fn(&[f64]) -> bool,
    ) -> Result<()> {
        let all: Vec<usize> = (0..self.start.len()).collect();
        iterate.decrease = self.decrease(iterate);
        let mut trial = iterate.clone();
        let mut iteration_factor = 1;
        for _ in 0..MAX_ROUNDS {
            let support = self.support(&trial);
            let Solved { solution: step, reached, .. } = self.solve(
                &support,
                self.negative_gradient(&support, &trial),
                iteration_factor,
                is_acceptable,
            )?;
            let changes = || support.iter().copied().zip(step.iter().copied());
            let crosses = |&(at, change): &(usize, f64)| self.crossing(&trial, at, change) <= 1.0;
            let crossers: Vec<_> = changes().filter(crosses).collect();
            if !crossers.is_empty() {
                crossers.into_iter().for_each(|(at, _)| self.set(at, 0.0, &mut trial));
                continue;
            }
            changes().for_each(|(at, change)| self.add(at, change, &mut trial));
            trial.decrease = self.decrease(&trial);
            if trial.decrease > iterate.decrease {
                iterate.clone_from(&trial);
            }
            if is_acceptable(&self.negative_gradient(&all, &trial)) || (!reached && iteration_factor > 1) {
                break;
            }
            iteration_factor = FINAL_ITERATION_FACTOR;
            self.sweep(&all, &mut trial);
        }
        Ok(())
    }
}
