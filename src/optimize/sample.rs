//! Importance samples of the rows, which stand in for tall data where a rough answer is enough.
//!
//! A uniform sample misses the few rows in which a rare column is not 0, and then knows nothing of its weight. So rows
//! are drawn by their leverage (Ma, Mahoney and Yu, 2015), and each is weighted by the inverse of its probability.

use rand::RngExt;

use super::design::Design;
use crate::{
    numeric::simd::{Simd, dispatch},
    progress::Work,
    util::{parallel::for_each_row, random::generator},
};

/// The number of rows from which the mean square of each column is estimated.
const SCALE_ROWS: usize = 1000;
/// The part of a row's probability that does not depend on its leverage, which bounds the weights.
const UNIFORM_FRACTION: f64 = 0.3;
/// Leverages are capped at this, because a column that is 0 in all rows examined would make them infinite.
const MAX_LEVERAGE: f64 = 1e4;
/// The number of stored values that one parallel task reads.
const TASK_VALUES: f64 = 32_768.0;

/// Some rows, in ascending order, each with the number of rows that it stands for.
pub(crate) struct Sample {
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
}

impl Sample {
    /// Draws about the given `fraction` of the rows, which have these `leverages`.
    pub(crate) fn by_leverage(leverages: &[f64], fraction: f64) -> Self {
        let probability =
            |leverage: &f64| fraction * (UNIFORM_FRACTION + (1.0 - UNIFORM_FRACTION) * leverage);
        Self::with_probabilities(leverages.iter().map(probability))
    }

    /// Draws each row with its probability. One above 1 counts as 1.
    pub(super) fn with_probabilities(probabilities: impl Iterator<Item = f64>) -> Self {
        let mut random = generator(0);
        let drawn =
            probabilities.enumerate().filter(|&(_, probability)| random.random::<f64>() < probability);
        let (rows, weights) = drawn.map(|(row, probability)| (row, probability.recip().max(1.0))).unzip();
        Self { rows, weights }
    }

    /// The `costs` of the rows in the sample, times their weights.
    pub(crate) fn weighted(&self, costs: &[f64]) -> Vec<f64> {
        self.rows.iter().zip(&self.weights).map(|(&row, weight)| weight * costs[row]).collect()
    }
}

impl Design<'_> {
    /// An approximate leverage for each row: its mean square, once each column is scaled to a mean square of 1. It covers
    /// only this rank's rows.
    pub(crate) fn leverages(&self) -> Vec<f64> {
        self.monitor.count(Work::RowsRead, self.rows());
        let mut random = generator(0);
        let mut scales = vec![0.0; self.width()];
        let mut reader = self.reader();
        let mut rows = Vec::from_iter((0..SCALE_ROWS).map(|_| random.random_range(0..self.rows())));
        // Rows on disk are read fastest in order.
        rows.sort_unstable();
        for row in rows {
            reader.row(row).for_each(|column, value| scales[column] += value * value / SCALE_ROWS as f64);
        }
        scales.iter_mut().for_each(|scale| *scale = (*scale * self.width() as f64).recip().min(f64::MAX));

        let task_rows = (TASK_VALUES / self.entries_per_row()) as usize + 1;
        let mut leverages = vec![0.0; self.rows()];
        for_each_row(
            &mut leverages,
            1,
            task_rows,
            || self.reader(),
            |reader, row, out| {
                let row = reader.row(row);
                let sum = match row.columns {
                    Some(_) => row.iter().map(|(column, value)| value * value * scales[column]).sum(),
                    None => dispatch!(|simd| scaled_square(simd, row.values, &scales)),
                };
                out[0] = sum.min(MAX_LEVERAGE);
            },
        );
        leverages
    }
}

/// Σ value² · scale.
#[inline(always)]
fn scaled_square<S: Simd>(simd: S, values: &[f64], scales: &[f64]) -> f64 {
    let ((values, last_values), (scales, last_scales)) = (S::as_simd_f64s(values), S::as_simd_f64s(scales));
    let mut sums = simd.splat_f64s(0.0);
    for (&value, &scale) in values.iter().zip(scales) {
        sums = simd.mul_add_e_f64s(simd.mul_f64s(value, value), scale, sums);
    }
    let mut sum = simd.reduce_sum_f64s(sums);
    for (value, scale) in last_values.iter().zip(last_scales) {
        sum += value * value * scale;
    }
    sum
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::{linalg::features::AsFeatures, optimize::OffsetLimit, progress::Monitor};

    #[test]
    fn a_sample_has_the_rows_of_a_rare_column_and_the_weight_of_all() {
        const ROWS: usize = 40_000;
        let value = |(row, column)| {
            if column == 0 { f64::from(row % 9000 == 77) } else { ((row * column) as f64).sin() }
        };
        let (x, monitor) = (Array2::from_shape_fn((ROWS, 6), value), Monitor::default());
        let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
        let sample = Sample::by_leverage(&design.leverages(), 0.1);
        assert!((77..ROWS).step_by(9000).all(|row| sample.rows.contains(&row)));
        assert!(sample.rows.len() < ROWS / 8);
        approx::assert_relative_eq!(sample.weights.iter().sum::<f64>(), ROWS as f64, max_relative = 0.05);
    }
}
