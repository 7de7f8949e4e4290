//! The proof that a linear model has converged: a duality gap.
//!
//! Write the objective as P(θ) = Σ lossᵢ(fᵢ) + penalty(w), with scores f = Xw + b. For any derivatives u,
//! the definition of the convex conjugate gives lossᵢ(fᵢ) ≥ uᵢ·fᵢ − lossᵢ*(uᵢ). If Σuᵢ = 0, the free
//! intercept drops out of the sum of these, and with v = Xᵀu
//!
//! ```text
//! P(θ) ≥ −Σ lossᵢ*(uᵢ) − penalty*(−v)      for every θ.
//! ```
//!
//! That is weak duality (Boyd and Vandenberghe, Convex Optimization, section 5.2). It holds however u
//! was found, so a solver may propose any. Here the proposal is made feasible, and both sides are
//! computed in `f64` from the rows and from the coefficients that the user gets. No score of the
//! solver's is used.
//!
//! - With a ridge, penalty* is finite everywhere.
//! - With the lasso alone, it is 0 where every |vⱼ| is at most the lasso's factor, and else infinite. So u
//!   is scaled down until that holds.
//! - With no penalty, v must be 0. In floating point it cannot be, so each vⱼ may be as large as the
//!   rounding error of its own sum. The bound is then exact for features that differ from the given ones
//!   by no more than that relative error.
//!
//! The argument rests on Σuᵢ·fᵢ = v·w. What rounding leaves of that identity is taken off the bound, so
//! a gap that `f64` cannot resolve is not taken for closed.

use super::{
    design::Design,
    penalty::{Penalty, soft_threshold},
};
use crate::{
    error::{Error, Result},
    numeric::{
        partial_sums::sum_rows,
        vector::{dot, largest},
    },
    report::{FitReport, StopReason},
};

/// The constant part of the error bound of a sum, in units of ε times the summed magnitudes of its terms.
const SUM_ROUNDING: f64 = 16.0;
/// What each row adds to the error bound of a sum, in units of ε times the summed magnitudes of its terms. The worst
/// case is ½ (Higham, Accuracy and Stability, section 4.2).
const SUM_ROUNDING_PER_ROW: f64 = 0.25;
/// The cost of one conjugate, in values read, for dividing a sum among threads. A logarithm takes about this long.
const CONJUGATE_WORK: usize = 10;
/// The number of rows whose conjugates are summed at a time. Their intermediate values stay in the CPU cache.
const CHUNK_ROWS: usize = 256;

/// A convex loss as the user states it, with each row's cost included, and its conjugate.
pub(crate) trait ExactLoss: Sync {
    /// The total loss of this rank's rows at these `scores`.
    fn total(&self, scores: &[f64]) -> f64;

    /// Clips each row's `derivatives` to the range in which its conjugate is finite. That range includes 0.
    fn clip(&self, derivatives: &mut [f64]);

    /// Makes the `derivatives` of each output sum to 0 over all ranks, and keeps them where the conjugate is finite.
    fn balance(&self, derivatives: &mut [f64], total: Total<'_>) {
        balance_signs_on_ranks(derivatives, total);
    }

    /// The sum of loss*(`scale` · derivatives) over the rows from index `first` on whose `derivatives` are given.
    fn conjugate(&self, first: usize, derivatives: &[f64], scale: f64) -> f64;
}

/// A function that replaces this rank's sums by the sums over all ranks.
pub(crate) type Total<'a> = &'a dyn Fn(&mut [f64]);

/// Scales down either the positive or the negative `values`, whichever have the larger total, so that all sum to 0.
pub(crate) fn balance_signs(values: &mut [f64]) {
    balance_signs_on_ranks(values, &|_| ());
}

/// Scales down either the positive or the negative `values`, so that they sum to 0 over all ranks. `total` sums over
/// the ranks.
pub(crate) fn balance_signs_on_ranks(values: &mut [f64], total: Total<'_>) {
    let positive = sum_rows(values.len(), 1, |row| values[row].max(0.0));
    let negative = sum_rows(values.len(), 1, |row| -values[row].min(0.0));
    let mut sums = [positive, negative];
    total(&mut sums);
    let [positive, negative] = sums;
    let common = positive.min(negative);
    let factor = |total: f64| if total > common { common / total } else { 1.0 };
    let factors = [factor(negative), factor(positive)];
    values.iter_mut().for_each(|value| *value *= factors[usize::from(*value > 0.0)]);
}

/// A duality gap: the value of the objective, and a lower bound on its minimum.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub objective: f64,
    pub bound: f64,
}

impl Gap {
    pub(crate) const UNKNOWN: Self = Self { objective: f64::INFINITY, bound: 0.0 };

    /// The gap relative to the objective. A bound above the objective can only come from rounding, and counts as a
    /// gap too.
    pub(crate) fn relative(self) -> f64 {
        if self.objective == self.bound { 0.0 } else { (1.0 - self.bound / self.objective).abs() }
    }

    pub(crate) fn is_within(self, tolerance: f64) -> bool {
        self.relative() <= tolerance
    }

    /// The report of a fit that ends with this gap. Its stop reason is [`StopReason::Converged`] if the gap is within
    /// `tolerance`, and `otherwise` if not. No other function turns a duality gap into that reason.
    pub(crate) fn report(self, tolerance: f64, iterations: usize, otherwise: StopReason) -> FitReport {
        let stop = if self.is_within(tolerance) { StopReason::Converged } else { otherwise };
        FitReport::new(stop, iterations).with_objective(self.objective).with_optimality(self.relative())
    }
}

/// A feasible point u of the dual, and the lower bound that it gives.
pub(crate) struct DualPoint {
    /// The loss derivatives. The dual point u is `scale` times these.
    pub derivatives: Vec<f64>,
    /// Xᵀ·derivatives, in the layout of θ.
    pub sums: Vec<f64>,
    scale: f64,
    /// The lower bound on the objective, before the rounding error is subtracted.
    pub bound: f64,
}

/// Computes duality gaps for one problem, independently of the solver's cached values.
pub(crate) struct Certificate<'a> {
    pub design: &'a Design<'a>,
    pub loss: &'a dyn ExactLoss,
    pub penalty: Penalty,
}

impl Certificate<'_> {
    /// A feasible dual point near the proposed `derivatives`. It reads the rows once, or twice if there is no
    /// penalty.
    pub(crate) fn dual_point(&self, mut derivatives: Vec<f64>) -> DualPoint {
        let rows = self.design.rows();
        let k = derivatives.len() / rows;
        derivatives
            .iter_mut()
            .filter(|derivative| !derivative.is_finite())
            .for_each(|derivative| *derivative = 0.0);
        self.loss.clip(&mut derivatives);
        if self.design.has_intercept() {
            self.loss.balance(&mut derivatives, &|sums| self.design.total(sums));
        }
        let sums = self.design.transposed(&derivatives);
        let (scale, penalty_conjugate) = self.penalty_conjugate(&derivatives, &sums, k);
        let conjugate = |chunk: usize| {
            let first = chunk * CHUNK_ROWS;
            self.loss.conjugate(first, &derivatives[first * k..rows.min(first + CHUNK_ROWS) * k], scale)
        };
        let conjugates = sum_rows(rows.div_ceil(CHUNK_ROWS), CONJUGATE_WORK * CHUNK_ROWS * k, conjugate);
        let bound = -self.design.total_of(conjugates) - penalty_conjugate;
        DualPoint { derivatives, sums, scale, bound }
    }

    /// Returns the factor on the derivatives that makes penalty*(−v) finite, and the value of that conjugate after
    /// scaling.
    fn penalty_conjugate(&self, derivatives: &[f64], sums: &[f64], outputs: usize) -> (f64, f64) {
        let Penalty { ridge, lasso } = self.penalty;
        let v = &sums[outputs..];
        if !v.iter().all(|v| v.is_finite()) {
            (0.0, 0.0)
        } else if ridge > 0.0 {
            (1.0, sum_rows(v.len(), 1, |at| soft_threshold(v[at], lasso).powi(2)) / (2.0 * ridge))
        } else if lasso > 0.0 {
            ((lasso / largest(v.iter().map(|v| v.abs()))).min(1.0), 0.0)
        } else {
            let relative_error =
                f64::EPSILON * (SUM_ROUNDING + SUM_ROUNDING_PER_ROW * self.design.all_rows());
            let magnitudes = self.design.transposed_magnitudes(derivatives);
            let vanishes =
                v.iter().zip(&magnitudes[outputs..]).all(|(v, size)| v.abs() <= relative_error * size);
            (f64::from(vanishes), 0.0)
        }
    }

    /// The duality gap between `dual` and the model that the user would get from `theta`. It reads the rows once.
    pub(crate) fn evaluate(&self, theta: &[f64], dual: &DualPoint) -> Result<Gap> {
        self.evaluate_with_scores(theta, dual).map(|(gap, _)| gap)
    }

    /// Reduces `dual` to its bound, less the rounding error that [`Self::evaluate`] finds for `theta`. The result
    /// stores nothing per row.
    pub(crate) fn bound_only(&self, theta: &[f64], dual: DualPoint) -> Result<DualPoint> {
        if dual.derivatives.is_empty() {
            return Ok(dual);
        }
        let bound = self.evaluate(theta, &dual)?.bound;
        Ok(DualPoint { derivatives: Vec::new(), scale: 0.0, bound, ..dual })
    }

    /// The duality gap between `dual` and the model that the user would get from `theta`, and that model's scores.
    pub(crate) fn evaluate_with_scores(&self, theta: &[f64], dual: &DualPoint) -> Result<(Gap, Vec<f64>)> {
        let k = self.design.outputs_of(theta);
        let scores = self.design.scores(&self.design.as_stated(theta));
        let products = sum_rows(dual.derivatives.len(), 1, |at| dual.derivatives[at] * scores[at]);
        let mut sums = [self.loss.total(&scores), products];
        self.design.total(&mut sums);
        let [loss, by_rows] = sums;
        let objective = loss + self.design.agreed(self.penalty.value(&theta[k..]));
        if !objective.is_finite() {
            return Err(Error::Overflow { what: "the objective" });
        }
        // Without a penalty the bound has taken v to be 0.
        let by_columns = if self.penalty.is_none() { 0.0 } else { dot(&dual.sums[k..], &theta[k..]) };
        let bound = self.design.agreed(dual.bound - dual.scale * (by_rows - by_columns).abs());
        // No loss or penalty is negative, so 0 is always a bound. It also replaces a bound that is NaN.
        Ok((Gap { objective, bound: bound.max(0.0) }, scores))
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;
    use ndarray::{Array2, array};
    use rand::RngExt;

    use super::*;
    use crate::{
        linalg::features::AsFeatures, optimize::OffsetLimit, progress::Monitor, util::random::generator,
    };

    /// ½(f − y)², whose minima are known in closed form.
    struct Squares(Vec<f64>);

    impl ExactLoss for Squares {
        fn total(&self, scores: &[f64]) -> f64 {
            scores.iter().zip(&self.0).map(|(f, y)| (f - y).powi(2) / 2.0).sum()
        }
        fn clip(&self, _: &mut [f64]) {}
        fn conjugate(&self, first: usize, derivatives: &[f64], scale: f64) -> f64 {
            derivatives
                .iter()
                .zip(&self.0[first..])
                .map(|(u, y)| (scale * u).powi(2) / 2.0 + scale * u * y)
                .sum()
        }
    }

    const Y: [f64; 3] = [1.0, 0.0, 5.0];
    /// Each penalty with its best w and its minimum, for x = −1, 0, 1. The best intercept is 2.
    const OPTIMA: [(Penalty, f64, f64); 4] = [
        (Penalty::NONE, 2.0, 3.0),
        (Penalty { ridge: 2.0, lasso: 0.0 }, 1.0, 5.0),
        (Penalty { ridge: 0.0, lasso: 2.0 }, 1.0, 6.0),
        (Penalty { ridge: 2.0, lasso: 2.0 }, 0.5, 6.5),
    ];

    fn gap(x: &Array2<f64>, penalty: Penalty, theta: [f64; 2], derivatives: Vec<f64>) -> Gap {
        let monitor = Monitor::default();
        let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
        let certificate = Certificate { design: &design, loss: &Squares(Y.into()), penalty };
        certificate.evaluate(&theta, &certificate.dual_point(derivatives)).unwrap()
    }

    fn derivatives_at(w: f64) -> Vec<f64> {
        [-1.0, 0.0, 1.0].iter().zip(Y).map(|(x, y)| 2.0 + w * x - y).collect()
    }

    #[test]
    fn the_gap_closes_at_the_minimum_and_only_there() {
        let x = array![[-1.0], [0.0], [1.0]];
        for (penalty, w, minimum) in OPTIMA {
            let closed = gap(&x, penalty, [2.0, w], derivatives_at(w));
            assert_relative_eq!(closed.objective, minimum);
            assert!(closed.report(1e-15, 1, StopReason::Stalled).converged());
            let open = gap(&x, penalty, [2.0, w + 0.01], derivatives_at(w));
            assert!(!open.report(1e-6, 1, StopReason::Stalled).converged());
        }
    }

    #[test]
    fn no_proposal_lifts_the_bound_above_the_minimum() {
        let x = array![[-1.0], [0.0], [1.0]];
        let mut random = generator(0);
        for (penalty, w, minimum) in OPTIMA {
            for size in [1e-9, 1e-3, 1.0, 1e200, f64::NAN] {
                for _ in 0..100 {
                    let derivatives =
                        derivatives_at(w).iter().map(|u| u + size * random.random_range(-1.0..1.0)).collect();
                    assert!(gap(&x, penalty, [0.0, 0.0], derivatives).bound <= minimum * (1.0 + 1e-15));
                }
            }
        }
    }

    #[test]
    fn an_intercept_that_the_user_cannot_be_given_does_not_pass() {
        // With this offset, an `f64` intercept has no fractional digits, and the optimal one ends in ½.
        let offset = 2f64.powi(53) - 1.0;
        let x = array![[offset - 1.0], [offset], [offset + 1.0]];
        let penalty = Penalty { ridge: 2.0 / 3.0, lasso: 0.0 };
        assert!(gap(&(&x - offset), penalty, [2.0, 1.5], derivatives_at(1.5)).is_within(1e-14));
        assert!(!gap(&x, penalty, [2.0, 1.5], derivatives_at(1.5)).is_within(1e-2));
    }
}
