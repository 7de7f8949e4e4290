//! Finds the columns whose offset from 0 is large compared with their spread.
//!
//! It uses medians and trimmed standard deviations, so that one outlier neither hides an offset nor creates one.

use crate::{linalg::features::Features, numeric::vector::evenly_spaced};

/// The number of rows from which offsets are estimated. A rough offset is enough.
pub(super) const SAMPLE_ROWS: usize = 256;
/// The number of rows whose signs decide which columns are examined. Few centred columns look one-sided in so many.
const SIGN_SAMPLE_ROWS: usize = 41;
/// A column is examined only if this fraction of its values is on one side of 0. No other can have a large offset.
const ONE_SIDED_FRACTION: f64 = 0.75;
/// The fraction of the values, those nearest to the median, from which the deviation is computed. The rest may be
/// outliers.
const KEPT_FRACTION: f64 = 0.9;
/// A column that is constant in the sample is not shifted if its magnitude is at most this. It is nearly always a
/// rare indicator that was standardised.
const MAX_UNSHIFTED_CONSTANT: f64 = 1.0;

/// How many standard deviations from 0 a column may lie before it is shifted. Shifted rows are slower to read.
#[derive(Clone, Copy)]
pub(crate) struct OffsetLimit(f64);

impl OffsetLimit {
    /// The limit for methods whose steps are invariant to a shift, so that an offset only costs precision.
    pub(crate) const ROUNDING: Self = Self(10.0);
    /// The limit for coordinate ascent, which slows down with the square of the offset.
    pub(crate) const CONDITIONING: Self = Self(1.5);
}

/// The columns of `x` whose offset exceeds `limit`, in ascending order, each with its median.
pub(super) fn offsets(x: &Features<'_>, limit: OffsetLimit) -> Vec<(u32, f64)> {
    let rows: Vec<usize> = evenly_spaced(x.nrows(), SAMPLE_ROWS).collect();
    let columns = one_sided_columns(x, &Vec::from_iter(evenly_spaced(x.nrows(), SIGN_SAMPLE_ROWS)));
    let mut samples = vec![0.0; columns.len() * rows.len()];
    let mut reader = x.reader();
    for (position, &row) in rows.iter().enumerate().take_while(|_| !columns.is_empty()) {
        let (row, mut next) = (reader.row(row), 0);
        if row.columns.is_none() {
            let samples = samples[position..].iter_mut().step_by(rows.len());
            samples.zip(&columns).for_each(|(sample, &column)| *sample = row.values[column as usize]);
            continue;
        }
        row.for_each(|column, value| {
            while columns.get(next).is_some_and(|&candidate| (candidate as usize) < column) {
                next += 1;
            }
            if columns.get(next) == Some(&(column as u32)) {
                samples[next * rows.len() + position] = value;
            }
        });
    }
    let with_offset = |(column, values)| Some((column, offset(values, limit)?));
    columns.into_iter().zip(samples.chunks_mut(rows.len())).filter_map(with_offset).collect()
}

fn one_sided_columns(x: &Features<'_>, rows: &[usize]) -> Vec<u32> {
    let mut counts = vec![[0u16; 2]; x.ncols()];
    let mut reader = x.reader();
    for &row in rows {
        reader.row(row).for_each(|column, value| {
            counts[column][0] += u16::from(value < 0.0);
            counts[column][1] += u16::from(value > 0.0);
        });
    }
    let min_count = (ONE_SIDED_FRACTION * rows.len() as f64).ceil() as u16;
    (0..)
        .zip(counts)
        .filter(|(_, counts)| counts[0].max(counts[1]) >= min_count)
        .map(|(column, _)| column)
        .collect()
}

/// The median of a column's `values`, if that exceeds `limit`. It overwrites `values`.
fn offset(values: &mut [f64], limit: OffsetLimit) -> Option<f64> {
    let median = *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
    if median.abs() <= MAX_UNSHIFTED_CONSTANT && values.contains(&0.0) {
        // An indicator that is mostly 1.
        return None;
    }
    values.iter_mut().for_each(|value| *value = (*value - median).abs());
    let kept = ((KEPT_FRACTION * values.len() as f64) as usize).max(1);
    values.select_nth_unstable_by(kept - 1, f64::total_cmp);
    let relative_variance =
        values[..kept].iter().map(|value| (value / median).powi(2)).sum::<f64>() / kept as f64;
    let has_offset = if relative_variance == 0.0 {
        median.abs() > MAX_UNSHIFTED_CONSTANT
    } else {
        limit.0 * relative_variance.sqrt() < 1.0
    };
    has_offset.then_some(median)
}
