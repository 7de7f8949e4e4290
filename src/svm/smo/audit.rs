//! Checks that a solution found with rounded kernel values solves the exact problem.
//!
//! Some sentinel rows are recomputed in `f64`. Their errors, with a safety factor, give every row an
//! allowance. Each row that could break the tolerance within its allowance is recomputed too, and
//! if one of those turns out to have exceeded it, all allowances grow and the check is repeated.

use super::problem::State;
use crate::{linalg::vector::spread, svm::kernel::function::Magnitudes};

/// Sentinels among the support vectors, and as many again among all rows.
const SENTINELS: usize = 32;
/// The allowance, over the largest error that was seen.
const SAFETY: f64 = 3.0;

pub(super) struct Audit {
    /// How the rows' errors compare.
    scales: Vec<f64>,
    /// The most that each residual is taken to be wrong by.
    allowances: Vec<f64>,
    sentinels: Vec<usize>,
}

impl Audit {
    pub(super) fn new(magnitudes: &Magnitudes) -> Self {
        let scale = |(root, amplification): (&f64, &f64)| (root * amplification).max(f64::MIN_POSITIVE);
        let scales: Vec<f64> = magnitudes.roots.iter().zip(&magnitudes.amplifications).map(scale).collect();
        Self { allowances: vec![0.0; scales.len()], scales, sentinels: Vec::new() }
    }

    /// Corrects the residuals that matter, and tells whether the tolerance still holds.
    /// `exact_sums(beta, rows)` is Kβ on those rows.
    pub(super) fn confirms(
        &mut self,
        state: &mut State<'_>,
        tolerance: f64,
        exact_sums: impl Fn(&[f64], &[usize]) -> Vec<f64>,
    ) -> bool {
        let count = state.beta.len();
        if self.sentinels.is_empty() {
            let support: Vec<usize> = (0..count).filter(|&row| state.beta[row] != 0.0).collect();
            self.sentinels = spread(support.len(), SENTINELS).map(|at| support[at]).collect();
            self.sentinels.extend(spread(count, SENTINELS));
            self.sentinels.sort_unstable();
            self.sentinels.dedup();
        }
        let (mut exact, mut suspects) = (vec![false; count], self.sentinels.clone());
        loop {
            let mut growth = 0.0f64;
            for (&row, sum) in suspects.iter().zip(exact_sums(&state.beta, &suspects)) {
                let residual = state.problem.linear_term(row) - sum;
                let error = (residual - state.residuals[row]).abs();
                if error > self.allowances[row] {
                    growth = growth.max((SAFETY * error - self.allowances[row]) / self.scales[row]);
                }
                (state.residuals[row], self.allowances[row], exact[row]) = (residual, 0.0, true);
            }
            (0..count)
                .filter(|&row| !exact[row])
                .for_each(|row| self.allowances[row] += growth * self.scales[row]);

            let violation = state.violation(0..count);
            let (limit, levels) = (tolerance * violation.unit, violation.groups.map(|group| group.level()));
            let suspect = |&row: &usize| {
                let ([rising, falling], level) = (state.offers(row), levels[state.problem.group(row)]);
                !exact[row] && (rising - level).max(level - falling) + self.allowances[row] > limit / 2.0
            };
            suspects = (0..count).filter(suspect).collect();
            if suspects.is_empty() {
                return violation.gap <= limit;
            }
        }
    }
}
