//! The weights of subgradient descent and their running average, at a cost of O(non-zeros) for each step.
//!
//! The weights are `scale · values`, so the ridge penalty shrinks only one number. Their weighted sum over the steps
//! is `sums + mass · values`, so each change to `values` comes with a compensating change to `sums`. The L1 penalty
//! is applied lazily: its shrinkage accumulates in one number, and is applied to a weight when that is next read.

use crate::optimize::soft_threshold;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Iterate {
    pub values: Vec<f64>,
    pub scale: f64,
    pub intercept: f64,
    pub steps: u64,
    sums: Vec<f64>,
    intercept_sum: f64,
    mass: f64,
    /// The sum of the averaging weights of all steps.
    total: f64,
    /// The L1 shrinkage that has accumulated since the last flush, in the units of `values`.
    owed: f64,
    /// For each weight, how much of `owed` has been applied to it. Empty without an L1 penalty.
    paid: Vec<f64>,
}

impl Iterate {
    pub(super) fn new(size: usize, lasso: bool) -> Self {
        Self {
            values: vec![0.0; size],
            scale: 1.0,
            intercept: 0.0,
            steps: 0,
            sums: vec![0.0; size],
            intercept_sum: 0.0,
            mass: 0.0,
            total: 0.0,
            owed: 0.0,
            paid: vec![0.0; if lasso { size } else { 0 }],
        }
    }

    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self, size: usize) -> bool {
        self.values.len() == size
            && self.sums.len() == size
            && [0, size].contains(&self.paid.len())
            && self.steps < 1 << 62
    }

    pub(super) fn has_lasso(&self) -> bool {
        !self.paid.is_empty()
    }

    /// The two vectors to update, each with its factor. Adding factor · row to both adds `amount` · row to `values`,
    /// and leaves the running sum unchanged.
    #[inline(always)]
    pub(super) fn targets(&mut self, amount: f64) -> [(f64, &mut [f64]); 2] {
        [(amount, &mut self.values), (-self.mass * amount, &mut self.sums)]
    }

    /// Applies the pending L1 shrinkage to the weight at index `at`.
    #[inline]
    pub(super) fn apply_lasso(&mut self, at: usize) {
        let change = soft_threshold(self.values[at], self.owed - self.paid[at]) - self.values[at];
        self.values[at] += change;
        self.sums[at] -= self.mass * change;
        self.paid[at] = self.owed;
    }

    /// Ends a step: applies the penalty, and adds the iterate to the running average. `ridge` and `lasso` are already
    /// multiplied by the step size.
    #[inline]
    pub(super) fn end_step(&mut self, ridge: f64, lasso: f64) {
        self.owed += lasso / self.scale;
        self.scale /= 1.0 + ridge;
        self.steps += 1;
        // With weight t² on step t, the poor early iterates are soon forgotten.
        let weight = (self.steps as f64).powi(2);
        self.mass += weight * self.scale;
        self.intercept_sum += weight * self.intercept;
        self.total += weight;
    }

    /// Applies all pending updates to every weight and resets the scale to 1, in O(columns).
    pub(super) fn flush(&mut self) {
        (0..self.paid.len()).for_each(|at| self.apply_lasso(at));
        for (value, sum) in self.values.iter_mut().zip(&mut self.sums) {
            *sum += self.mass * *value;
            *value *= self.scale;
        }
        self.paid.fill(0.0);
        self.scale = 1.0;
        self.mass = 0.0;
        self.owed = 0.0;
    }

    /// Multiplies the weight at index `at`, and its average, by `factor`. The iterate must be flushed.
    pub(super) fn multiply(&mut self, at: usize, factor: f64) {
        self.values[at] *= factor;
        self.sums[at] *= factor;
    }

    /// The intercept followed by the weights, or their running averages if `averaged`. The iterate must be flushed.
    pub(super) fn theta(&self, averaged: bool) -> Vec<f64> {
        let (first, rest, total) = if averaged {
            (self.intercept_sum, &self.sums, self.total)
        } else {
            (self.intercept, &self.values, 1.0)
        };
        [first].iter().chain(rest).map(|value| value / total).collect()
    }
}
