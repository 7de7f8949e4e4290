//! The log loss as the certificate sees it.
//!
//! A row's slopes are cost · (p − the indicator of its class), for probabilities p. The conjugate is
//! finite exactly if p is a distribution, and is then cost · Σ p ln p. The slope of a wrong class is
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
            let [mut slopes, mut curvatures] = [(); 2].map(|()| vec![0.0; scores.len()]);
            self.evaluate(chunk * length / self.outputs(), scores, &mut slopes, &mut curvatures)
        };
        scores.chunks(length).enumerate().in_parallel().map(chunk_loss).iter().sum()
    }

    fn clip(&self, slopes: &mut [f64]) {
        let rows = slopes.chunks_mut(self.outputs()).zip(&self.targets).zip(&self.costs);
        for ((slopes, &own), &cost) in rows {
            if let [slope] = slopes {
                let sign = 1.0 - 2.0 * own as f64;
                *slope = sign * (sign * *slope).max(0.0).min(cost);
                continue;
            }
            slopes[own] = 0.0;
            slopes.iter_mut().for_each(|mass| *mass = mass.max(0.0).min(cost));
            let total: f64 = slopes.iter().sum();
            if total > cost {
                slopes.iter_mut().for_each(|mass| *mass *= cost / total);
            }
            slopes[own] = -total.min(cost);
        }
    }

    /// A class whose slopes sum to more than 0 is predicted too often. Each row gives up the same share of
    /// its mass for such a class, and that goes to the other classes in proportion to what they lack.
    fn balance(&self, slopes: &mut [f64], total: Total<'_>) {
        let k = self.outputs();
        if k == 1 {
            return balance_signs_on_ranks(slopes, total);
        }
        let mut surpluses = vec![0.0; k];
        let mut masses = vec![0.0; k];
        for row in slopes.chunks(k) {
            for (class, slope) in row.iter().enumerate() {
                surpluses[class] += slope;
                masses[class] += slope.max(0.0);
            }
        }
        total(&mut surpluses);
        total(&mut masses);
        let total_lack: f64 = surpluses.iter().map(|surplus| -surplus.min(0.0)).sum();
        if total_lack == 0.0 {
            return;
        }
        let share = |(&surplus, mass): (&f64, &f64)| if surplus > 0.0 { surplus / mass } else { 0.0 };
        let given_shares: Vec<f64> = surpluses.iter().zip(&masses).map(share).collect();
        let received_shares: Vec<f64> =
            surpluses.iter().map(|surplus| -surplus.min(0.0) / total_lack).collect();
        for row in slopes.chunks_mut(k) {
            let mut freed = 0.0;
            for (slope, share) in row.iter_mut().zip(&given_shares) {
                let given = share * slope.max(0.0);
                *slope -= given;
                freed += given;
            }
            row.iter_mut().zip(&received_shares).for_each(|(slope, share)| *slope += share * freed);
        }
    }

    fn conjugate(&self, row: usize, slopes: &[f64], scale: f64) -> f64 {
        let cost = self.costs[row];
        let probability = |slope: f64| (scale * slope.abs() / cost).min(1.0);
        let own = if slopes.len() == 1 { 0 } else { self.targets[row] };
        let wrong = probability(slopes[own]);
        let wrong_terms = match slopes {
            [_] => p_ln_p(wrong),
            _ => (0..slopes.len())
                .filter(|&class| class != own)
                .map(|class| p_ln_p(probability(slopes[class])))
                .sum(),
        };
        // The true class's term, in a form that keeps the digits of a tiny mass.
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

    /// Σ loss + Σ conjugate − slopes·scores, which is never negative.
    fn fenchel_gap(loss: &LogLoss, scores: &[f64], slopes: &[f64]) -> f64 {
        let rows = slopes.chunks(loss.outputs()).enumerate();
        loss.total(scores) + rows.map(|(row, slopes)| loss.conjugate(row, slopes, 1.0)).sum::<f64>()
            - dot(slopes, scores)
    }

    #[test]
    fn the_conjugate_touches_the_loss_at_its_slopes_and_any_proposal_becomes_feasible() {
        let mut random = generator(0);
        for loss in [2, 3, 7].map(loss) {
            let k = loss.outputs();
            let scores: Vec<f64> = (0..ROWS * k).map(|_| random.random_range(-9.0..9.0)).collect();
            let mut slopes = vec![0.0; ROWS * k];
            loss.evaluate(0, &scores, &mut slopes, &mut vec![0.0; ROWS * k]);
            assert_abs_diff_eq!(fenchel_gap(&loss, &scores, &slopes), 0.0, epsilon = 1e-11);

            slopes.iter_mut().for_each(|slope| *slope += random.random_range(-2.0..2.0));
            loss.clip(&mut slopes);
            loss.balance(&mut slopes, &|_| ());
            for output in 0..k {
                assert_abs_diff_eq!(slopes.iter().skip(output).step_by(k).sum::<f64>(), 0.0, epsilon = 1e-12);
            }
            let mut clipped = slopes.clone();
            loss.clip(&mut clipped);
            assert_abs_diff_eq!(&clipped[..], &slopes[..], epsilon = 1e-14);
            assert!(fenchel_gap(&loss, &scores, &slopes) > 0.0);
        }
    }
}
