//! Weighted means and variances of columns.

use std::ops::Range;

use super::features::Features;
use crate::numeric::{
    partial_sums::{added, part_count, reduce_parts},
    simd::dispatch,
};

pub(crate) struct Moments {
    pub means: Vec<f64>,
    /// The population variances, whose divisor is the total weight. A constant column has exactly 0.
    pub variances: Vec<f64>,
}

/// The index of a column's sum of deviations from the origin. Each row is weighted by its fraction of the total weight.
const DEVIATIONS: usize = 0;
/// The index of a column's sum of squared deviations, weighted in the same way.
const SQUARES: usize = 1;
/// The index of the number of rows that store a column. Only sparse rows need it.
const COUNT: usize = 2;
/// The index of the fraction of the total weight in the rows that store a column. Only sparse rows need it.
const FRACTION: usize = 3;
/// The number of sums per column.
const SUMS: usize = 4;

/// Values whose relative difference is below this differ only by rounding, as 0.3 and 0.1 + 0.2 do.
pub(crate) const ROUNDING_NOISE: f64 = 16.0 * f64::EPSILON;

impl Moments {
    pub(crate) fn is_constant(&self, column: usize) -> bool {
        self.variances[column].sqrt() <= ROUNDING_NOISE * self.means[column].abs()
    }

    /// Computes the moments in one pass. Values are measured from the row with the largest weight, which avoids
    /// cancellation in columns with a large offset.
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
            // Each row that does not store the column has a deviation of −origin.
            let has_zeros = x.is_sparse() && sum(COUNT) < x.nrows() as f64;
            let absent = if has_zeros { (1.0 - sum(FRACTION)).max(0.0) } else { 0.0 };
            let deviation = sum(DEVIATIONS) - absent * origin;
            let variance = sum(SQUARES) + absent * origin * origin - deviation * deviation;
            (origin + deviation, if variance.is_nan() { f64::INFINITY } else { variance.max(0.0) })
        });
        let (means, variances) = moments.unzip();
        Self { means, variances }
    }
}

/// The sums over the given `rows`, as `SUMS` consecutive blocks with one value per column.
fn sum_part(x: &Features<'_>, rows: Range<usize>, origin: &[f64], weights: &[f64], total: f64) -> Vec<f64> {
    let width = origin.len();
    let mut sums = vec![0.0; SUMS * width];
    let (deviations, rest) = sums.split_at_mut(width);
    let (squares, rest) = rest.split_at_mut(width);
    let (counts, fractions) = rest.split_at_mut(width);
    let mut reader = x.reader();
    dispatch!(|_simd| for index in rows.clone() {
        let row = reader.row(index);
        let fraction = weights[index] / total;
        if row.columns.is_none() {
            let sums = deviations.iter_mut().zip(squares.iter_mut());
            for ((deviations, squares), (value, origin)) in sums.zip(row.values.iter().zip(origin)) {
                *deviations += fraction * (value - origin);
                *squares += fraction * (value - origin) * (value - origin);
            }
            continue;
        }
        row.for_each(|column, value| {
            let deviation = value - origin[column];
            deviations[column] += fraction * deviation;
            squares[column] += fraction * deviation * deviation;
            counts[column] += 1.0;
            fractions[column] += fraction;
        });
    });
    sums
}
