//! Nesterov's momentum between the sweeps of coordinate ascent, with the restarts of O'Donoghue and Candès (2015).
//!
//! At a large C, the α of overlapping rows climb to their bounds by many small steps in the same direction. Momentum
//! reduces the number of sweeps to about its square root.

use super::problem::TwoClass;
use crate::numeric::{simd::dispatch, vector::dot};

/// The dual variables α, with the intercept and the weights, and with Σ αᵢyᵢ.
pub(super) struct Iterate<'a> {
    pub alpha: &'a mut [f64],
    pub theta: &'a mut [f64],
    pub imbalance: &'a mut f64,
}

/// The last iterate before it was extrapolated.
pub(super) struct Momentum {
    alpha: Vec<f64>,
    weights: Vec<f64>,
    imbalance: f64,
    /// The number of extrapolations since the last restart.
    run: f64,
}

impl Momentum {
    pub(super) fn new(iterate: &Iterate<'_>) -> Self {
        Self {
            alpha: iterate.alpha.to_vec(),
            weights: iterate.theta[1..].to_vec(),
            imbalance: *iterate.imbalance,
            run: 0.0,
        }
    }

    /// Moves `iterate` further along its change since the last call, unless that change has made it worse. `rho` is the
    /// weight on the squared imbalance. Returns the change of the sum of the rows' conjugates.
    pub(super) fn extrapolate(&mut self, problem: TwoClass<'_>, iterate: Iterate<'_>, rho: f64) -> f64 {
        let TwoClass { design, signs, costs, loss, .. } = problem;
        let Iterate { alpha, theta, imbalance } = iterate;
        let (intercept, weights) = theta.split_at_mut(1);
        let moved = Vec::from_iter((0..alpha.len()).filter(|&row| alpha[row] != self.alpha[row]));
        let conjugate_change = |row: usize, old: f64, new: f64| {
            loss.conjugate(new, costs[row]) - loss.conjugate(old, costs[row])
        };
        let increase =
            moved.iter().map(|&row| conjugate_change(row, self.alpha[row], alpha[row])).sum::<f64>()
                + (dot(weights, weights) - dot(&self.weights, &self.weights)) / 2.0
                + (*imbalance - self.imbalance) * (intercept[0] + rho * imbalance.midpoint(self.imbalance));
        self.run = if increase > 0.0 { 0.0 } else { self.run + 1.0 };
        let factor = self.run / (self.run + 3.0);

        let advance =
            |value: &mut f64, last: &mut f64| *value += factor * (*value - std::mem::replace(last, *value));
        advance(imbalance, &mut self.imbalance);
        let (mut reader, mut change) = (design.reader(), 0.0);
        dispatch!(|simd| {
            weights.iter_mut().zip(&mut self.weights).for_each(|(weight, last)| advance(weight, last));
            for &row in &moved {
                advance(&mut alpha[row], &mut self.alpha[row]);
                let feasible = alpha[row].clamp(0.0, loss.largest_alpha(costs[row]));
                if feasible != alpha[row] {
                    let correction = signs[row] * (feasible - alpha[row]);
                    reader.row(row).add_to(simd, correction, weights);
                    *imbalance += design.constant * correction;
                    alpha[row] = feasible;
                }
                change += conjugate_change(row, self.alpha[row], feasible);
            }
        });
        change
    }
}
