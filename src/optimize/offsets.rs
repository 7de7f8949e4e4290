//! Finds the columns whose values lie far from 0, for how little they vary.
//!
//! Medians and trimmed deviations judge that, so that one far cell neither hides an offset nor makes one.

use crate::{linalg::features::Features, numeric::vector::evenly_spaced};

/// The rows from which offsets are estimated.
pub(super) const SAMPLE_ROWS: usize = 256;
/// Only a column with this share of its values on one side of 0 can be far from 0.
const ONE_SIDED_FRACTION: f64 = 0.75;
/// The share of the values that the deviation is taken from: those nearest to the median.
const KEPT_FRACTION: f64 = 0.9;
/// A constant up to this size is nearly always a rare indicator that was standardised.
const HARMLESS_CONSTANT: f64 = 1.0;

/// How many deviations from 0 a column may lie and not be shifted. Shifted rows are slower to read.
#[derive(Clone, Copy)]
pub(crate) struct OffsetLimit(f64);

impl OffsetLimit {
    /// For methods whose steps a shift does not change, so that an offset only costs them digits.
    pub(crate) const ROUNDING: Self = Self(10.0);
    /// For coordinate ascent, which slows down with the square of the offset.
    pub(crate) const CONDITIONING: Self = Self(1.5);
}

/// The ascending columns that are past the limit, with their medians.
pub(super) fn offsets(x: &Features<'_>, limit: OffsetLimit) -> Vec<(u32, f64)> {
    let rows: Vec<usize> = evenly_spaced(x.nrows(), SAMPLE_ROWS).collect();
    let columns = one_sided_columns(x, &rows);
    let mut samples = vec![0.0; columns.len() * rows.len()];
    let mut reader = x.reader();
    for (position, &row) in rows.iter().enumerate() {
        let mut next = 0;
        reader.row(row).for_each(|column, value| {
            while columns.get(next).is_some_and(|&wanted| (wanted as usize) < column) {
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
    let least = (ONE_SIDED_FRACTION * rows.len() as f64).ceil() as u16;
    (0..)
        .zip(counts)
        .filter(|(_, counts)| counts[0].max(counts[1]) >= least)
        .map(|(column, _)| column)
        .collect()
}

/// The median, if it is past the limit.
fn offset(values: &mut [f64], limit: OffsetLimit) -> Option<f64> {
    let median = *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
    if median.abs() <= HARMLESS_CONSTANT && values.contains(&0.0) {
        // An indicator that is mostly 1.
        return None;
    }
    values.iter_mut().for_each(|value| *value = (*value - median).abs());
    let kept = ((KEPT_FRACTION * values.len() as f64) as usize).max(1);
    values.select_nth_unstable_by(kept - 1, f64::total_cmp);
    let relative_variance =
        values[..kept].iter().map(|value| (value / median).powi(2)).sum::<f64>() / kept as f64;
    let is_far = if relative_variance == 0.0 {
        median.abs() > HARMLESS_CONSTANT
    } else {
        limit.0 * relative_variance.sqrt() < 1.0
    };
    is_far.then_some(median)
}
