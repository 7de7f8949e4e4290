//! Weighted means and variances of columns.

use std::ops::Range;

use super::features::Features;
use crate::numeric::{
    partial_sums::{added, part_count, reduce_parts},
    simd::dispatch,
};

pub(crate) struct Moments {
    pub means: Vec<f64>,
    /// With the total weight as the divisor. Exactly 0 for a constant column.
    pub variances: Vec<f64>,
}

/// The sums that are kept for each column. All but the count are weighted by the rows' shares of the
/// total weight, and the last two are needed only for sparse rows.
const STEPS: usize = 0;
const SQUARES: usize = 1;
const COUNT: usize = 2;
const SHARE: usize = 3;
const SUMS: usize = 4;

/// Values that differ by less than this share of their size differ by rounding, as 0.3 and 0.1 + 0.2 do.
pub(crate) const ROUNDING_NOISE: f64 = 16.0 * f64::EPSILON;

impl Moments {
    pub(crate) fn is_constant(&self, column: usize) -> bool {
        self.variances[column].sqrt() <= ROUNDING_NOISE * self.means[column].abs()
    }

    /// One pass. Values are measured as steps from the heaviest row, so that offsets do not cancel.
    pub(crate) fn of(x: &Features<'_>, weights: &[f64]) -> Self {
        let width = x.ncols();
        let total: f64 = weights.iter().sum();
        let heaviest = (0..x.nrows()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
        let mut origin = vec![0.0; width];
        x.reader().row(heaviest).for_each(|column, value| origin[column] = value);

        let part = |rows| sum_part(x, rows, &origin, weights, total);
        let sums = reduce_parts(0..x.nrows(), part_count(x.stored(), SUMS * width), &part, &added);

        let moments = origin.iter().enumerate().map(|(column, origin)| {
            let sum = |kind: usize| sums[kind * width + column];
            // Each row that does not store the column has a step of −origin.
            let has_zeros = x.is_sparse() && sum(COUNT) < x.nrows() as f64;
            let absent = if has_zeros { (1.0 - sum(SHARE)).max(0.0) } else { 0.0 };
            let step = sum(STEPS) - absent * origin;
            let variance = sum(SQUARES) + absent * origin * origin - step * step;
            (origin + step, if variance.is_nan() { f64::INFINITY } else { variance.max(0.0) })
        });
        let (means, variances) = moments.unzip();
        Self { means, variances }
    }
}

/// The sums over some rows: one kind after the other, each for all columns.
fn sum_part(x: &Features<'_>, rows: Range<usize>, origin: &[f64], weights: &[f64], total: f64) -> Vec<f64> {
    let width = origin.len();
    let mut sums = vec![0.0; SUMS * width];
    let (steps, rest) = sums.split_at_mut(width);
    let (squares, rest) = rest.split_at_mut(width);
    let (counts, shares) = rest.split_at_mut(width);
    let mut reader = x.reader();
    dispatch!(|_simd| for index in rows.clone() {
        let row = reader.row(index);
        let share = weights[index] / total;
        if row.columns.is_none() {
            let sums = steps.iter_mut().zip(squares.iter_mut());
            for ((steps, squares), (value, origin)) in sums.zip(row.values.iter().zip(origin)) {
                *steps += share * (value - origin);
                *squares += share * (value - origin) * (value - origin);
            }
            continue;
        }
        row.for_each(|column, value| {
            let step = value - origin[column];
            steps[column] += share * step;
            squares[column] += share * step * step;
            counts[column] += 1.0;
            shares[column] += share;
        });
    });
    sums
}
