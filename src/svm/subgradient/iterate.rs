//! The weights of subgradient descent and their running average, at O(non-zeros) a step.
//!
//! The weights are `scale · values`, so the ridge shrinks one number. Their weighted sum over the
//! steps is `sums + mass · values`, which a change to `values` keeps true by changing `sums` too.
//! The lasso adds up what every weight owes, and a weight pays when it is next read.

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
    total: f64,
    owed: f64,
    /// What each weight has paid. Empty without a lasso.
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

    /// For `values` to gain `amount` times a row, each of these vectors must gain its factor times it.
    #[inline(always)]
    pub(super) fn targets(&mut self, amount: f64) -> [(f64, &mut [f64]); 2] {
        [(amount, &mut self.values), (-self.mass * amount, &mut self.sums)]
    }

    #[inline]
    pub(super) fn pay(&mut self, at: usize) {
        let change = soft_threshold(self.values[at], self.owed - self.paid[at]) - self.values[at];
        self.values[at] += change;
        self.sums[at] -= self.mass * change;
        self.paid[at] = self.owed;
    }

    /// Ends a step: applies the penalty, already times the step's length, and counts the iterate.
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

    /// Brings every weight up to date and the scale back to 1, in O(columns).
    pub(super) fn settle(&mut self) {
        (0..self.paid.len()).for_each(|at| self.pay(at));
        for (value, sum) in self.values.iter_mut().zip(&mut self.sums) {
            *sum += self.mass * *value;
            *value *= self.scale;
        }
        self.paid.fill(0.0);
        self.scale = 1.0;
        self.mass = 0.0;
        self.owed = 0.0;
    }

    /// Multiplies one weight of a settled iterate, and its average.
    pub(super) fn multiply(&mut self, at: usize, factor: f64) {
        self.values[at] *= factor;
        self.sums[at] *= factor;
    }

    /// The intercept and then the weights, of a settled iterate.
    pub(super) fn theta(&self, averaged: bool) -> Vec<f64> {
        let (first, rest, total) = if averaged {
            (self.intercept_sum, &self.sums, self.total)
        } else {
            (self.intercept, &self.values, 1.0)
        };
        [first].iter().chain(rest).map(|value| value / total).collect()
    }
}
