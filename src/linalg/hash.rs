//! Quick hashes of rows, to find equal ones and to notice changed ones.

use rayon::prelude::*;

use super::{features::Features, row::Row, vector::evenly_spaced};
use crate::parallel::for_each_row;

/// 2⁶⁴ over the golden ratio, whose multiples differ in all their bits.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// The rows that one task hashes.
const TASK_ROWS: usize = 1024;

/// The same for equal rows, however they are stored: a zero of either sign adds nothing.
pub(crate) fn row_hash(row: Row<'_>) -> u64 {
    let mut sum = 0u64;
    row.for_each(|column, value| {
        let bits = (value + 0.0).to_bits();
        let odd_factor = (2 * column as u64 + 1).wrapping_mul(GOLDEN);
        // The fold and the rotation bring the exponent's bits to bear on the low ones.
        sum = sum.wrapping_add((bits ^ bits >> 32).wrapping_mul(odd_factor).rotate_left(29));
    });
    sum
}

/// The hash of each row, mixed with the row's `tag`, and its index. They ascend, so equal rows stand together.
pub(crate) fn sorted_hashes(x: &Features<'_>, tag: &(dyn Fn(usize) -> u64 + Sync)) -> Vec<(u64, usize)> {
    let mut hashes = vec![(0, 0); x.nrows()];
    for_each_row(
        &mut hashes,
        1,
        TASK_ROWS,
        || x.reader(),
        |reader, row, out| {
            out[0] = (row_hash(reader.row(row)) ^ tag(row), row);
        },
    );
    hashes.par_sort_unstable();
    hashes
}

/// A hash of a few of the `rows`, unless one is out of range.
pub(crate) fn sample_fingerprint(x: &Features<'_>, rows: &[usize]) -> Option<u64> {
    const SAMPLE_ROWS: usize = 64;
    let sample: Vec<usize> = evenly_spaced(rows.len(), SAMPLE_ROWS).map(|at| rows[at]).collect();
    Some(fingerprint(&x.select_rows(&sample).ok()?))
}

/// A hash of all rows, in their order.
pub(crate) fn fingerprint(x: &Features<'_>) -> u64 {
    let mut reader = x.reader();
    let mix = |hash: u64, row| (hash.rotate_left(29) ^ row_hash(reader.row(row))).wrapping_mul(GOLDEN);
    (0..x.nrows()).fold(x.ncols() as u64, mix)
}
