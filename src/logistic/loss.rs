//! The logistic and the softmax loss.

use std::borrow::Cow;

use crate::{
    classifier::linear_model::LinearModel,
    numeric::{
        math::{exp_all, ln_1p, ln_1p_all},
        simd::{PADDING, Simd, dispatch},
        vector::dot_with,
    },
    optimize::Loss,
};

/// The log loss (cross-entropy). Each row contributes its cost · −ln(the probability of its true class).
pub(super) struct LogLoss {
    pub classes: usize,
    pub targets: Vec<usize>,
    pub costs: Vec<f64>,
    /// For two classes, a fixed amount that is added to each row's score. It is empty if there is none.
    pub offsets: Vec<f64>,
}

impl LogLoss {
    pub(super) fn select(&self, rows: &[usize]) -> Self {
        let (targets, costs) = rows.iter().map(|&row| (self.targets[row], self.costs[row])).unzip();
        let offsets = rows.iter().filter_map(|&row| self.offsets.get(row).copied()).collect();
        Self { classes: self.classes, targets, costs, offsets }
    }

    /// The `scores` of the rows from index `first` on, with their offsets.
    pub(super) fn with_offsets<'a>(&self, first: usize, scores: &'a [f64]) -> Cow<'a, [f64]> {
        if self.offsets.is_empty() {
            return scores.into();
        }
        scores.iter().zip(&self.offsets[first..]).map(|(score, offset)| score + offset).collect()
    }

    /// The best intercept of a model that has only the offsets, given the `log_odds` of the second class in all rows.
    pub(super) fn intercept_beside_offsets(&self, log_odds: f64) -> f64 {
        /// Bisection narrows the bracket to rounding error in this many steps.
        const BISECTIONS: usize = 60;
        let (lowest, highest) =
            self.offsets.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &offset| {
                (low.min(offset), high.max(offset))
            });
        let (mut low, mut high) = (log_odds - highest, log_odds - lowest);
        let [mut derivatives, mut curvatures] = [(); 2].map(|()| vec![0.0; self.offsets.len()]);
        for _ in 0..BISECTIONS {
            let middle = low.midpoint(high);
            self.evaluate(0, &vec![middle; self.offsets.len()], &mut derivatives, &mut curvatures);
            if derivatives.iter().sum::<f64>() > 0.0 { high = middle } else { low = middle }
        }
        low.midpoint(high)
    }

    #[inline(always)]
    fn binary<S: Simd>(
        &self,
        simd: S,
        first: usize,
        scores: &[f64],
        derivatives: &mut [f64],
        curvatures: &mut [f64],
    ) -> f64 {
        let count = scores.len();
        // Slicing to visibly equal lengths lets the compiler remove the bounds checks and vectorise.
        let targets = &self.targets[first..][..count];
        let costs = &self.costs[first..][..count];
        let derivatives = &mut derivatives[..count];
        let curvatures = &mut curvatures[..count];
        // The odds of the less likely class are at most 1, so nothing overflows.
        let mut odds: Vec<f64> = scores.iter().map(|score| -score.abs()).collect();
        odds.resize(count.next_multiple_of(PADDING), 0.0);
        exp_all(simd, &mut odds);
        let mut losses = odds.clone();
        for value in S::as_mut_simd_f64s(&mut losses).0 {
            *value = ln_1p(simd, *value);
        }
        let odds = &odds[..count];
        let losses = &mut losses[..count];
        for row in 0..count {
            let sign = if targets[row] == 1 { 1.0 } else { -1.0 };
            let margin = sign * scores[row];
            let likelier = 1.0 / (1.0 + odds[row]);
            let wrong = if margin < 0.0 { likelier } else { odds[row] * likelier };
            losses[row] += if margin < 0.0 { -margin } else { 0.0 };
            derivatives[row] = -sign * costs[row] * wrong;
            curvatures[row] = costs[row] * odds[row] * likelier * likelier;
        }
        dot_with(simd, losses, costs)
    }

    #[inline(always)]
    fn softmax<S: Simd>(
        &self,
        simd: S,
        first: usize,
        scores: &[f64],
        derivatives: &mut [f64],
        curvatures: &mut [f64],
    ) -> f64 {
        let k = self.classes;
        let (targets, costs) = (&self.targets[first..][..scores.len() / k], &self.costs[first..]);
        let mut exponentials = vec![0.0; scores.len().next_multiple_of(PADDING)];
        let mut sum = 0.0;
        for (row, (scores, out)) in scores.chunks_exact(k).zip(exponentials.chunks_exact_mut(k)).enumerate() {
            let max_score =
                scores.iter().fold(f64::NEG_INFINITY, |most, &score| if score > most { score } else { most });
            out.iter_mut().zip(scores).for_each(|(out, score)| *out = score - max_score);
            sum += costs[row] * (max_score - scores[targets[row]]);
        }
        exp_all(simd, &mut exponentials);
        // Each row's total minus 1, whose logarithm is the rest of its loss.
        let mut excesses = vec![0.0; targets.len().next_multiple_of(PADDING)];
        let outputs = derivatives.chunks_exact_mut(k).zip(curvatures.chunks_exact_mut(k));
        for (row, (exponentials, (derivatives, curvatures))) in
            exponentials.chunks_exact_mut(k).zip(outputs).enumerate()
        {
            // The other classes are summed separately, so that a tiny loss and derivative stay accurate.
            let own = exponentials[targets[row]];
            let mut others = 0.0;
            for (class, &exponential) in exponentials.iter().enumerate() {
                others += if class == targets[row] { 0.0 } else { exponential };
            }
            let factor = costs[row] / (own + others);
            for ((derivative, curvature), exponential) in
                derivatives.iter_mut().zip(curvatures.iter_mut()).zip(exponentials)
            {
                *derivative = factor * *exponential;
                *curvature = *derivative;
            }
            derivatives[targets[row]] = -factor * others;
            excesses[row] = own - 1.0 + others;
        }
        ln_1p_all(simd, &mut excesses);
        sum + dot_with(simd, &excesses[..targets.len()], costs)
    }
}

impl Loss for LogLoss {
    fn outputs(&self) -> usize {
        LinearModel::outputs(self.classes)
    }

    fn evaluate(&self, first: usize, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64 {
        let scores = &*self.with_offsets(first, scores);
        dispatch!(|simd| match self.classes {
            2 => self.binary(simd, first, scores, derivatives, curvatures),
            _ => self.softmax(simd, first, scores, derivatives, curvatures),
        })
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;
    use crate::{
        linalg::{CsrMatrix, features::AsFeatures},
        numeric::simd::on_every_isa,
        optimize::{Design, Newton, Objective, OffsetLimit, Penalty},
        progress::Monitor,
    };

    fn check_derivatives(x: &dyn AsFeatures, classes: usize) {
        let monitor = Monitor::default();
        let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
        let (targets, costs) = (0..design.rows()).map(|row| (row % classes, 1.0 + (row % 4) as f64)).unzip();
        let loss = LogLoss { classes, targets, costs, offsets: Vec::new() };
        let objective =
            Objective { design: &design, loss: &loss, penalty: Penalty { ridge: 0.7, lasso: 0.0 } };
        let theta: Vec<f64> = (0..5 * loss.outputs()).map(|at| (at as f64).sin() / 3.0).collect();
        let point = objective.point(theta.clone());
        let (factor, gradient) = Newton::exact(&objective, &point).unwrap();
        for (at, &derivative) in gradient.iter().enumerate() {
            let unit: Vec<f64> = (0..theta.len()).map(|other| f64::from(other == at)).collect();
            let [below, above] = [-1e-5, 1e-5]
                .map(|h| objective.point(theta.iter().zip(&unit).map(|(t, u)| t + h * u).collect()));
            assert_relative_eq!(
                derivative,
                (objective.value(&above) - objective.value(&below)) / 2e-5,
                max_relative = 1e-6
            );
            let mut column = objective.with_ridge(design.hessian_product(&point.curvatures, &unit), &unit);
            for ((exact, above), below) in
                column.iter().zip(objective.gradient(&above)).zip(objective.gradient(&below))
            {
                assert_relative_eq!(*exact, (above - below) / 2e-5, epsilon = 1e-5);
            }
            // Solving with the dense Hessian inverts the product, up to a common shift of the intercepts.
            factor.solve(&mut column);
            for other in loss.outputs()..theta.len() {
                assert_relative_eq!(column[other], unit[other], epsilon = 1e-7);
            }
        }
    }

    #[test]
    fn derivatives_agree_with_finite_differences() {
        let x = crate::datasets::iris().0.mapv(|value| if value > 3.0 { 0.0 } else { value });
        let sparse = CsrMatrix::from_dense(&(&x + &ndarray::array![1.0, 0.0, 0.0, 0.0])).unwrap();
        on_every_isa(|| {
            for classes in [2, 3] {
                check_derivatives(&x.mapv(f64::cos), classes);
                check_derivatives(&sparse, classes);
            }
        });
    }
}
