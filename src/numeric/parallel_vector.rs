//! Parallel sums and updates over long vectors, such as the coefficients of a wide model.
//!
//! The chunks have a fixed size, so rounding does not depend on the number of threads.

use super::vector;
use crate::util::parallel::InParallel;

/// The number of values in one parallel task. They make a few microseconds of work.
pub(crate) const CHUNK: usize = 8192;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let sums = a.chunks(CHUNK).zip(b.chunks(CHUNK)).in_parallel().map(|(a, b)| vector::dot(a, b));
    sums.iter().sum()
}

/// out += factor · values.
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    out.chunks_mut(CHUNK)
        .zip(values.chunks(CHUNK))
        .in_parallel()
        .for_each(|(out, values)| vector::add_scaled(out, factor, values));
}

/// Sets each entry of `out` to `change(entry, value)`.
pub(crate) fn update(out: &mut [f64], values: &[f64], change: impl Fn(f64, f64) -> f64 + Sync) {
    out.chunks_mut(CHUNK).zip(values.chunks(CHUNK)).in_parallel().for_each(|(out, values)| {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = change(*out, value));
    });
}

/// [`CHUNK`], rounded up to a whole number of rows of `width` values.
pub(crate) fn chunk_of_rows(width: usize) -> usize {
    CHUNK.div_ceil(width) * width
}
