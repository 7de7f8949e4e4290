//! The proof that a linear model has converged: a duality gap.
//!
//! Write the objective as P(θ) = Σ lossᵢ(fᵢ) + penalty(w), with scores f = Xw + b. For any slopes u,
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
//!   by no more than that share.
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

/// The rounding error of a sum, as a share of its terms' magnitudes: this many ε, and as many more for
/// each row. The worst case is ½ for each (Higham, Accuracy and Stability, section 4.2).
const SUM_ROUNDING: f64 = 16.0;
const SUM_ROUNDING_PER_ROW: f64 = 0.25;
/// A logarithm takes about as long as reading this many values.
const CONJUGATE_WORK: usize = 10;

/// A convex loss as the user states it, with each row's cost included, and its conjugate.
pub(crate) trait ExactLoss: Sync {
    /// The sum over this rank's rows.
    fn total(&self, scores: &[f64]) -> f64;

    /// Moves each row's slopes to where its conjugate is finite. That range includes 0.
    fn clip(&self, derivatives: &mut [f64]);

    /// Makes the slopes of each output sum to 0 over all ranks, and keeps them in that range.
    fn balance(&self, derivatives: &mut [f64], total: Total<'_>) {
        balance_signs_on_ranks(derivatives, total);
    }

    /// loss*(`scale` · `derivatives`) for one row.
    fn conjugate(&self, row: usize, derivatives: &[f64], scale: f64) -> f64;
}

/// Turns this rank's sums into those of all.
pub(crate) type Total<'a> = &'a dyn Fn(&mut [f64]);

/// Scales down the values of the heavier sign, so that all sum to 0.
pub(crate) fn balance_signs(values: &mut [f64]) {
    balance_signs_on_ranks(values, &|_| ());
}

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

/// An objective, and a number that no objective is below.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub objective: f64,
    pub bound: f64,
}

impl Gap {
    pub(crate) const UNKNOWN: Self = Self { objective: f64::INFINITY, bound: 0.0 };

    /// A bound above the objective can only be rounding, and counts as a gap too.
    pub(crate) fn relative(self) -> f64 {
        if self.objective == self.bound { 0.0 } else { (1.0 - self.bound / self.objective).abs() }
    }

    pub(crate) fn is_within(self, tolerance: f64) -> bool {
        self.relative() <= tolerance
    }

    /// The one place where a duality gap becomes [`StopReason::Converged`].
    pub(crate) fn report(self, tolerance: f64, iterations: usize, otherwise: StopReason) -> FitReport {
        let stop = if self.is_within(tolerance) { StopReason::Converged } else { otherwise };
        FitReport::new(stop, iterations).with_objective(self.objective).with_optimality(self.relative())
    }
}

/// Feasible slopes, and the bound that they give.
pub(crate) struct DualPoint {
    /// u, but for the factor `scale`.
    pub derivatives: Vec<f64>,
    /// Xᵀ·slopes, shaped as θ.
    pub sums: Vec<f64>,
    scale: f64,
    /// Before rounding is taken off.
    pub bound: f64,
}

pub(crate) struct Certificate<'a> {
    pub design: &'a Design<'a>,
    pub loss: &'a dyn ExactLoss,
    pub penalty: Penalty,
}

impl Certificate<'_> {
    /// A feasible point near the proposed slopes. It reads the rows once.
    pub(crate) fn dual_point(&self, mut derivatives: Vec<f64>) -> DualPoint {
        let rows = self.design.rows();
        let k = derivatives.len() / rows;
        derivatives.iter_mut().filter(|slope| !slope.is_finite()).for_each(|slope| *slope = 0.0);
        self.loss.clip(&mut derivatives);
        if self.design.has_intercept() {
            self.loss.balance(&mut derivatives, &|sums| self.design.total(sums));
        }
        let sums = self.design.transposed(&derivatives);
        let (scale, penalty_conjugate) = self.penalty_conjugate(&derivatives, &sums, k);
        let conjugate = |row: usize| self.loss.conjugate(row, &derivatives[row * k..][..k], scale);
        let bound = -self.design.total_of(sum_rows(rows, CONJUGATE_WORK * k, conjugate)) - penalty_conjugate;
        DualPoint { derivatives, sums, scale, bound }
    }

    /// The factor on the slopes that makes penalty*(−v) finite, and its value then.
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
            let share = f64::EPSILON * (SUM_ROUNDING + SUM_ROUNDING_PER_ROW * self.design.all_rows());
            let magnitudes = self.design.transposed_magnitudes(derivatives);
            let vanishes = v.iter().zip(&magnitudes[outputs..]).all(|(v, size)| v.abs() <= share * size);
            (f64::from(vanishes), 0.0)
        }
    }

    /// The gap of the model that `theta` stands for. It reads the rows once.
    pub(crate) fn judge(&self, theta: &[f64], dual: &DualPoint) -> Result<Gap> {
        self.judge_with_scores(theta, dual).map(|(gap, _)| gap)
    }

    /// The bound of `dual` with its rounding taken off, as [`Self::judge`] finds it for `theta`. It keeps nothing for each row.
    pub(crate) fn settled(&self, theta: &[f64], dual: DualPoint) -> Result<DualPoint> {
        if dual.derivatives.is_empty() {
            return Ok(dual);
        }
        let bound = self.judge(theta, &dual)?.bound;
        Ok(DualPoint { derivatives: Vec::new(), scale: 0.0, bound, ..dual })
    }

    /// [`Self::judge`], with the scores that it computed.
    pub(crate) fn judge_with_scores(&self, theta: &[f64], dual: &DualPoint) -> Result<(Gap, Vec<f64>)> {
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
        // No loss or penalty is negative. This also stands in for a bound that is NaN.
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
        fn conjugate(&self, row: usize, derivatives: &[f64], scale: f64) -> f64 {
            let u = scale * derivatives[0];
            u * u / 2.0 + u * self.0[row]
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
        certificate.judge(&theta, &certificate.dual_point(derivatives)).unwrap()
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
        // Beside this offset an intercept has no fraction, and the best one ends in ½.
        let offset = 2f64.powi(53) - 1.0;
        let x = array![[offset - 1.0], [offset], [offset + 1.0]];
        let penalty = Penalty { ridge: 2.0 / 3.0, lasso: 0.0 };
        assert!(gap(&(&x - offset), penalty, [2.0, 1.5], derivatives_at(1.5)).is_within(1e-14));
        assert!(!gap(&x, penalty, [2.0, 1.5], derivatives_at(1.5)).is_within(1e-2));
    }
}
