//! The convex conjugate of the log loss, and the dual feasibility steps that the duality gap needs.
//!
//! A row's loss derivatives are cost · (p − the indicator of its class), for probabilities p. The conjugate is finite
//! if and only if p is a probability distribution, and is then cost · Σ p ln p. An offset subtracts its product with the derivative.
//! The derivative for a wrong class is
//! called its *mass* below.

use super::loss::LogLoss;
use crate::{
    numeric::{
        math::{ln_1p, p_ln_p_all},
        simd::{PADDING, Simd, dispatch},
        vector::dot,
    },
    optimize::{ExactLoss, Loss, Total, balance_signs_on_ranks},
    util::parallel::InParallel,
};

impl ExactLoss for LogLoss {
    fn total(&self, scores: &[f64]) -> f64 {
        let length = self.chunk_length();
        let chunk_loss = |(chunk, scores): (usize, &[f64])| {
            let [mut derivatives, mut curvatures] = [(); 2].map(|()| vec![0.0; scores.len()]);
            self.evaluate(chunk * length / self.outputs(), scores, &mut derivatives, &mut curvatures)
        };
        scores.chunks(length).enumerate().in_parallel().map(chunk_loss).iter().sum()
    }

    fn clip(&self, derivatives: &mut [f64]) {
        let rows = derivatives.chunks_mut(self.outputs()).zip(&self.targets).zip(&self.costs);
        for ((derivatives, &own), &cost) in rows {
            if let [derivative] = derivatives {
                let sign = 1.0 - 2.0 * own as f64;
                *derivative = sign * (sign * *derivative).max(0.0).min(cost);
                continue;
            }
            derivatives[own] = 0.0;
            derivatives.iter_mut().for_each(|mass| *mass = mass.max(0.0).min(cost));
            let total: f64 = derivatives.iter().sum();
            if total > cost {
                derivatives.iter_mut().for_each(|mass| *mass *= cost / total);
            }
            derivatives[own] = -total.min(cost);
        }
    }

    /// Makes the `derivatives` of each class sum to 0 over the rows.
    ///
    /// A class with a positive sum is predicted too often. Every row gives up the same fraction of its mass for such a
    /// class, and that mass goes to the other classes in proportion to their deficits.
    fn balance(&self, derivatives: &mut [f64], total: Total<'_>) {
        let k = self.outputs();
        if k == 1 {
            return balance_signs_on_ranks(derivatives, total);
        }
        let mut surpluses = vec![0.0; k];
        let mut masses = vec![0.0; k];
        for row in derivatives.chunks(k) {
            for (class, derivative) in row.iter().enumerate() {
                surpluses[class] += derivative;
                masses[class] += derivative.max(0.0);
            }
        }
        total(&mut surpluses);
        total(&mut masses);
        let total_deficit: f64 = surpluses.iter().map(|surplus| -surplus.min(0.0)).sum();
        if total_deficit == 0.0 {
            return;
        }
        let fraction = |(&surplus, mass): (&f64, &f64)| if surplus > 0.0 { surplus / mass } else { 0.0 };
        let given_fractions: Vec<f64> = surpluses.iter().zip(&masses).map(fraction).collect();
        let received_fractions: Vec<f64> =
            surpluses.iter().map(|surplus| -surplus.min(0.0) / total_deficit).collect();
        for row in derivatives.chunks_mut(k) {
            let mut freed = 0.0;
            for (derivative, fraction) in row.iter_mut().zip(&given_fractions) {
                let given = fraction * derivative.max(0.0);
                *derivative -= given;
                freed += given;
            }
            row.iter_mut()
                .zip(&received_fractions)
                .for_each(|(derivative, fraction)| *derivative += fraction * freed);
        }
    }

    fn conjugate(&self, first: usize, derivatives: &[f64], scale: f64) -> f64 {
        let k = self.outputs();
        let costs = &self.costs[first..][..derivatives.len() / k];
        dispatch!(|simd| {
            let mut masses = vec![0.0; derivatives.len().next_multiple_of(PADDING)];
            // The probability of all wrong classes together.
            let mut wrong = vec![0.0; costs.len().next_multiple_of(PADDING)];
            let probability = |derivative: f64, cost: f64| {
                let probability = scale * derivative.abs() / cost;
                if probability < 1.0 { probability } else { 1.0 }
            };
            if k == 1 {
                for (mass, (&derivative, &cost)) in masses.iter_mut().zip(derivatives.iter().zip(costs)) {
                    *mass = probability(derivative, cost);
                }
                wrong.copy_from_slice(&masses);
            } else {
                for (row, (masses, derivatives)) in
                    masses.chunks_mut(k).zip(derivatives.chunks(k)).enumerate()
                {
                    for (mass, &derivative) in masses.iter_mut().zip(derivatives) {
                        *mass = probability(derivative, costs[row]);
                    }
                    wrong[row] = std::mem::take(&mut masses[self.targets[first + row]]);
                }
            }
            p_ln_p_all(simd, &mut masses);
            let mut terms = own_terms(simd, &wrong);
            if k == 1 {
                terms.iter_mut().zip(&masses).for_each(|(term, mass)| *term += mass);
            } else {
                terms
                    .iter_mut()
                    .zip(masses.chunks(k))
                    .for_each(|(term, masses)| *term += masses.iter().sum::<f64>());
            }
            let of_offsets =
                if self.offsets.is_empty() { 0.0 } else { scale * dot(derivatives, &self.offsets[first..]) };
            dot(costs, &terms) - of_offsets
        })
    }
}

/// p ln p for the probability p of each row's true class, given that of the `wrong` ones. It stays accurate where that is
/// tiny.
#[inline(always)]
fn own_terms<S: Simd>(simd: S, wrong: &[f64]) -> Vec<f64> {
    let (mut terms, mut logarithms) = (wrong.to_vec(), wrong.to_vec());
    for (term, odds) in terms.iter_mut().zip(&mut logarithms) {
        *term = 1.0 - *term;
        *odds = if *odds < 0.5 { *odds / *term } else { 0.0 };
    }
    p_ln_p_all(simd, &mut terms);
    for value in S::as_mut_simd_f64s(&mut logarithms).0 {
        *value = ln_1p(simd, *value);
    }
    for (term, (&wrong, logarithm)) in terms.iter_mut().zip(wrong.iter().zip(logarithms)) {
        *term = if wrong < 0.5 { (wrong - 1.0) * logarithm } else { *term };
    }
    terms
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    const ROWS: usize = 40;

    fn loss(classes: usize) -> LogLoss {
        let (targets, costs) = (0..ROWS).map(|row| (row % classes, 0.5 + (row % 3) as f64)).unzip();
        LogLoss { classes, targets, costs, offsets: Vec::new() }
    }

    /// Σ loss + Σ conjugate − derivatives·scores, which is never negative.
    fn fenchel_gap(loss: &LogLoss, scores: &[f64], derivatives: &[f64]) -> f64 {
        loss.total(scores) + loss.conjugate(0, derivatives, 1.0) - dot(derivatives, scores)
    }

    #[test]
    fn the_conjugate_touches_the_loss_at_its_slopes_and_any_proposal_becomes_feasible() {
        let mut random = generator(0);
        for loss in [2, 3, 7].map(loss) {
            let k = loss.outputs();
            let scores: Vec<f64> = (0..ROWS * k).map(|_| random.random_range(-9.0..9.0)).collect();
            let mut derivatives = vec![0.0; ROWS * k];
            loss.evaluate(0, &scores, &mut derivatives, &mut vec![0.0; ROWS * k]);
            assert_abs_diff_eq!(fenchel_gap(&loss, &scores, &derivatives), 0.0, epsilon = 1e-11);

            derivatives.iter_mut().for_each(|derivative| *derivative += random.random_range(-2.0..2.0));
            loss.clip(&mut derivatives);
            loss.balance(&mut derivatives, &|_| ());
            for output in 0..k {
                assert_abs_diff_eq!(
                    derivatives.iter().skip(output).step_by(k).sum::<f64>(),
                    0.0,
                    epsilon = 1e-12
                );
            }
            let mut clipped = derivatives.clone();
            loss.clip(&mut clipped);
            assert_abs_diff_eq!(&clipped[..], &derivatives[..], epsilon = 1e-14);
            assert!(fenchel_gap(&loss, &scores, &derivatives) > 0.0);
        }
    }
}
