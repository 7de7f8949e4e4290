//! The convex conjugate of the log loss, and the dual feasibility steps that the duality gap needs.
//!
//! A row's loss derivatives are cost · (p − the indicator of its class), for probabilities p. The conjugate is finite
//! if and only if p is a probability distribution, and is then cost · Σ p ln p. The derivative for a wrong class is
//! called its *mass* below.

use super::loss::LogLoss;
use crate::{
    optimize::{ExactLoss, Loss, Total, balance_signs_on_ranks},
    util::parallel::InParallel,
};

fn p_ln_p(p: f64) -> f64 {
    if p > 0.0 { p * p.ln() } else { 0.0 }
}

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

    fn conjugate(&self, row: usize, derivatives: &[f64], scale: f64) -> f64 {
        let cost = self.costs[row];
        let probability = |derivative: f64| (scale * derivative.abs() / cost).min(1.0);
        let own = if derivatives.len() == 1 { 0 } else { self.targets[row] };
        let wrong = probability(derivatives[own]);
        let wrong_terms = match derivatives {
            [_] => p_ln_p(wrong),
            _ => (0..derivatives.len())
                .filter(|&class| class != own)
                .map(|class| p_ln_p(probability(derivatives[class])))
                .sum(),
        };
        // The true class's term, in a form that stays accurate for a tiny mass.
        let own_term = if wrong < 1.0 { (1.0 - wrong) * (-wrong).ln_1p() } else { 0.0 };
        cost * (wrong_terms + own_term)
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use rand::RngExt;

    use super::*;
    use crate::{numeric::vector::dot, util::random::generator};

    const ROWS: usize = 40;

    fn loss(classes: usize) -> LogLoss {
        let (targets, costs) = (0..ROWS).map(|row| (row % classes, 0.5 + (row % 3) as f64)).unzip();
        LogLoss { classes, targets, costs }
    }

    /// Σ loss + Σ conjugate − derivatives·scores, which is never negative.
    fn fenchel_gap(loss: &LogLoss, scores: &[f64], derivatives: &[f64]) -> f64 {
        let rows = derivatives.chunks(loss.outputs()).enumerate();
        loss.total(scores) + rows.map(|(row, derivatives)| loss.conjugate(row, derivatives, 1.0)).sum::<f64>()
            - dot(derivatives, scores)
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
