//! Quick hashes of rows, to find equal ones and to notice changed ones.

use rayon::prelude::*;

use super::{features::Features, row::Row};
use crate::{numeric::vector::evenly_spaced, util::parallel::for_each_row};

/// 2⁶⁴ over the golden ratio, whose multiples differ in all their bits.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// The rows that one task hashes.
const TASK_ROWS: usize = 1024;

/// The same for equal rows, however they are stored: a zero of either sign adds nothing. A saved `LinearSvc` holds such a hash.
pub(crate) fn row_hash(row: Row<'_>) -> u64 {
    let mut sum = 0u64;
    row.for_each(|column, value| {
        // Terms that were linear in the column would give many rows of indicators the same sum.
        let spread = (column as u64 + 1).wrapping_mul(GOLDEN);
        let column_key = folded_product(spread, spread ^ GOLDEN) | 1;
        sum = sum.wrapping_add(folded_product((value + 0.0).to_bits(), column_key));
    });
    sum
}

/// Both halves of the whole product, so that high bits bear on low ones. It is 0 if either factor is.
#[inline(always)]
fn folded_product(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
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

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_hash_is_that_of_saved_models() {
        assert_eq!(row_hash([1.5, -0.0, -2.0][..].into()), 0x5ab4_3dc7_9c57_b8a8);
    }

    #[test]
    fn rows_of_indicators_and_small_numbers_have_distinct_hashes() {
        for (variables, levels) in [(16, 2), (7, 5), (4, 16), (2, 250)] {
            let count = usize::pow(levels, variables);
            let codes = |row: usize| (0..variables).map(move |variable| row / levels.pow(variable) % levels);
            let numbers = |row| Vec::from_iter(codes(row).map(|code| code as f64));
            let one_hot = |row| {
                codes(row).flat_map(|code| (0..levels).map(move |level| f64::from(level == code))).collect()
            };
            for values in [&numbers as &dyn Fn(usize) -> Vec<f64>, &one_hot] {
                let hashes: HashSet<u64> = (0..count).map(|row| row_hash(values(row)[..].into())).collect();
                assert_eq!(hashes.len(), count, "{variables} variables of {levels} levels");
            }
        }
    }
}
