//! Weighted means and variances of columns, and sums over fixed parts of the rows.

use std::ops::Range;

use rayon::prelude::*;

use super::{features::Features, simd::dispatch};

/// How many parts to split a sum into, when the whole costs `work` and each part's result costs
/// `overhead` to set up and add. It depends on the input alone, so rounding does too.
pub(crate) fn part_count(work: usize, overhead: usize) -> usize {
    1 << (work / (4 * overhead + 20_000)).clamp(1, 64).ilog2()
}

/// Maps `parts` equal ranges of `0..rows` in parallel, and merges the results in a fixed order.
pub(crate) fn reduce_parts<R: Send>(
    rows: Range<usize>,
    parts: usize,
    map: &(impl Fn(Range<usize>) -> R + Sync),
    merge: &(impl Fn(R, R) -> R + Sync),
) -> R {
    if parts < 2 {
        return map(rows);
    }
    let middle = rows.start + rows.len() / 2;
    let (left, right) = rayon::join(
        || reduce_parts(rows.start..middle, parts / 2, map, merge),
        || reduce_parts(middle..rows.end, parts / 2, map, merge),
    );
    merge(left, right)
}

/// a + b, in the place of `a`.
pub(crate) fn added(mut a: Vec<f64>, b: Vec<f64>) -> Vec<f64> {
    a.par_chunks_mut(1 << 16).zip(b.par_chunks(1 << 16)).for_each(|(a, b)| {
        a.iter_mut().zip(b).for_each(|(a, b)| *a += b);
    });
    a
}

pub(crate) struct Moments {
    pub means: Vec<f64>,
    /// With the total weight as the divisor. Exactly 0 for a constant column.
    pub variances: Vec<f64>,
}

impl Moments {
    /// One pass. Values are measured from the heaviest row, so that offsets do not cancel.
    pub(crate) fn of(x: &Features<'_>, weights: &[f64]) -> Self {
        let (width, total) = (x.ncols(), weights.iter().sum::<f64>());
        let heaviest = (0..x.nrows()).max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
        let mut origin = vec![0.0; width];
        x.reader().row(heaviest).for_each(|column, value| origin[column] = value);
        let sum_part = |rows: Range<usize>| {
            let (mut sums, mut reader) = (vec![0.0; 4 * width], x.reader());
            let (dense, sparse) = sums.split_at_mut(2 * width);
            let ((first, second), (counts, shares)) = (dense.split_at_mut(width), sparse.split_at_mut(width));
            dispatch!(|_simd| for index in rows.clone() {
                let (row, share) = (reader.row(index), weights[index] / total);
                if row.columns.is_none() {
                    let sums = first.iter_mut().zip(second.iter_mut());
                    for ((first, second), (value, origin)) in sums.zip(row.values.iter().zip(&origin)) {
                        *first += share * (value - origin);
                        *second += share * (value - origin) * (value - origin);
                    }
                    continue;
                }
                row.for_each(|column, value| {
                    let step = value - origin[column];
                    first[column] += share * step;
                    second[column] += share * step * step;
                    counts[column] += 1.0;
                    shares[column] += share;
                });
            });
            sums
        };
        let sums = reduce_parts(0..x.nrows(), part_count(x.stored(), 4 * width), &sum_part, &added);
        let moments = origin.iter().enumerate().map(|(column, origin)| {
            let [first, second, count, share] = [0, 1, 2, 3].map(|k| sums[k * width + column]);
            let absent = if x.is_sparse() && count < x.nrows() as f64 { (1.0 - share).max(0.0) } else { 0.0 };
            let step = first - absent * origin;
            let variance = second + absent * origin * origin - step * step;
            (origin + step, if variance.is_nan() { f64::INFINITY } else { variance.max(0.0) })
        });
        let (means, variances) = moments.unzip();
        Self { means, variances }
    }
}
