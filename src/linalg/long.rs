//! Sums and updates over vectors as long as a wide model, which the threads share out.
//!
//! The chunks are fixed, so rounding is too.

use rayon::prelude::*;

use super::vector;

/// The values that one task takes. They make some microseconds of work.
pub(crate) const CHUNK: usize = 8192;

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let sums: Vec<f64> =
        a.par_chunks(CHUNK).zip(b.par_chunks(CHUNK)).map(|(a, b)| vector::dot(a, b)).collect();
    sums.iter().sum()
}

/// out += factor · values.
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, values: &[f64]) {
    out.par_chunks_mut(CHUNK)
        .zip(values.par_chunks(CHUNK))
        .for_each(|(out, values)| vector::add_scaled(out, factor, values));
}

/// Sets each entry of `out` to `change(entry, value)`.
pub(crate) fn update(out: &mut [f64], values: &[f64], change: impl Fn(f64, f64) -> f64 + Sync) {
    out.par_chunks_mut(CHUNK).zip(values.par_chunks(CHUNK)).for_each(|(out, values)| {
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = change(*out, value));
    });
}

/// The length of a chunk that is a whole number of rows of this width.
pub(crate) fn chunk_of_rows(width: usize) -> usize {
    CHUNK.div_ceil(width) * width
}
