//! Two ways to finish the last subproblem where its support is too large to factor, and conjugate gradients would have to start
//! again for each coordinate that reaches 0.

use super::{
    Iterate, Subproblem,
    polish::{MAX_FACTORED, MAX_ROUNDS},
};
use crate::{
    error::Result,
    numeric::{conjugate_gradients::Solved, vector::dot},
    optimize::run::InnerTolerance,
};

/// Once the zeros are known conjugate gradients get so many times their usual iterations, as starting again would lose all that they have found.
const FINAL_PATIENCE: usize = 20;

impl Subproblem<'_> {
    /// A short cut to the dual point of a lasso whose support is too large to factor. That point needs slopes that meet
    /// the lasso's conditions, but the step that leads to them may change signs. So no solve has to start again because
    /// a coordinate has reached 0. Returns where that step ends, and takes as much of it as improves `iterate`.
    pub(in crate::optimize::proximal) fn relax(
        &self,
        iterate: &mut Iterate,
        aim: InnerTolerance,
    ) -> Result<Option<Iterate>> {
        let mut support = self.support(iterate);
        if self.penalty.ridge > 0.0 || aim.is_high_accuracy() || support.len() <= MAX_FACTORED {
            return Ok(None);
        }
        let weight = self.weight(iterate);
        let is_harmless = |violations: &[f64]| self.harm(violations, weight, aim.inexactness()) <= 1.0;
        let mut pulls: Vec<f64> =
            support.iter().map(|&at| self.penalty_on(at).lasso * iterate.values[at].signum()).collect();
        let mut outside: Vec<usize> =
            (0..self.start.len()).filter(|at| support.binary_search(at).is_err()).collect();
        let mut relaxed = iterate.clone();
        let mut gain = 0.0;
        for _ in 0..MAX_ROUNDS {
            for at in outside.extract_if(.., |&mut at| self.slope(at, &relaxed).abs() > self.penalty.lasso) {
                support.push(at);
                pulls.push(-self.penalty.lasso * self.slope(at, &relaxed).signum());
            }
            let downhill: Vec<f64> =
                support.iter().zip(&pulls).map(|(&at, pull)| -self.slope(at, &relaxed) - pull).collect();
            if is_harmless(&downhill) {
                let step: Vec<f64> =
                    support.iter().map(|&at| relaxed.values[at] - iterate.values[at]).collect();
                self.step_within_signs(iterate, &support, &step);
                return Ok(Some(relaxed));
            }
            let solved = self.solve(&support, downhill.clone(), 1, &is_harmless)?;
            // The gap is at most what the relaxed model gains.
            gain += dot(&downhill, &solved.solution) / 2.0;
            if !(solved.reached && gain <= aim.inexactness()) {
                break;
            }
            support.iter().zip(solved.solution).for_each(|(&at, change)| self.add(at, change, &mut relaxed));
        }
        Ok(None)
    }

    /// The primal-dual active set method (Hintermüller, Ito and Kunisch, 2002). Rare columns often depend on one another, and
    /// then hundreds of coordinates must go to 0, which steps within the signs find one at a time. This sets all to 0 that a solve
    /// takes past it, and lets a sweep bring back any too many. The model may rise on the way, so only a better end is taken.
    pub(super) fn by_guessing_zeros(
        &self,
        iterate: &mut Iterate,
        is_harmless: &dyn Fn(&[f64]) -> bool,
    ) -> Result<()> {
        let all: Vec<usize> = (0..self.start.len()).collect();
        iterate.fall = self.fall(iterate);
        let mut trial = iterate.clone();
        let mut patience = 1;
        for _ in 0..MAX_ROUNDS {
            let support = self.support(&trial);
            let Solved { solution: step, reached, .. } =
                self.solve(&support, self.downhill(&support, &trial), patience, is_harmless)?;
            let changes = || support.iter().copied().zip(step.iter().copied());
            let crosses = |&(at, change): &(usize, f64)| self.crossing(&trial, at, change) <= 1.0;
            let crossers: Vec<_> = changes().filter(crosses).collect();
            if !crossers.is_empty() {
                crossers.into_iter().for_each(|(at, _)| self.set(at, 0.0, &mut trial));
                continue;
            }
            changes().for_each(|(at, change)| self.add(at, change, &mut trial));
            trial.fall = self.fall(&trial);
            if trial.fall > iterate.fall {
                iterate.clone_from(&trial);
            }
            if is_harmless(&self.downhill(&all, &trial)) || (!reached && patience > 1) {
                break;
            }
            patience = FINAL_PATIENCE;
            self.sweep(&all, &mut trial);
        }
        Ok(())
    }
}
