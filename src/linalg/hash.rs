//! Fast hashes of rows, to find duplicate rows and to detect changed data.

use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;

use super::{features::Features, row::Row};
use crate::{numeric::vector::evenly_spaced, util::parallel::for_each_row};

/// 2⁶⁴ divided by the golden ratio. Multiplying by it spreads consecutive integers over all 64 bits.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// The minimum number of rows that one parallel task hashes: enough to outweigh the cost of scheduling it.
const TASK_ROWS: usize = 1024;

/// A hash of `row` that is independent of its storage, because zeros of either sign contribute nothing. A saved
/// `LinearSvc` contains such a hash, so this function must not change.
pub(crate) fn row_hash(row: Row<'_>) -> u64 {
    let mut sum = 0u64;
    row.for_each(|column, value| {
        // If the terms were linear in the column, many rows of indicator variables would have the same sum.
        let spread = (column as u64 + 1).wrapping_mul(GOLDEN);
        let column_key = folded_product(spread, spread ^ GOLDEN) | 1;
        sum = sum.wrapping_add(folded_product((value + 0.0).to_bits(), column_key));
    });
    sum
}

/// The XOR of the two halves of the 128-bit product, so that high input bits affect low output bits. It is 0 if either
/// factor is.
#[inline(always)]
fn folded_product(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// A (hash, row index) pair for each row of `x`, sorted so that equal rows are adjacent. Each hash is XORed with
/// `tag(row)`.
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

/// A hash of up to 64 evenly spaced entries of `rows` in `x`, or `None` if one of those is out of range.
pub(crate) fn sample_fingerprint(x: &Features<'_>, rows: &[usize]) -> Option<u64> {
    /// The number of rows that are hashed, which keeps the cost independent of the size of the data.
    const SAMPLE_ROWS: usize = 64;
    let sample: Vec<usize> = evenly_spaced(rows.len(), SAMPLE_ROWS).map(|at| rows[at]).collect();
    Some(fingerprint(&x.select_rows(&sample).ok()?))
}

/// A hash of all rows of `x` that depends on their order.
pub(crate) fn fingerprint(x: &Features<'_>) -> u64 {
    if x.is_records() {
        return text_fingerprint(x);
    }
    let mut reader = x.reader();
    let mix = |hash: u64, row| (hash.rotate_left(29) ^ row_hash(reader.row(row))).wrapping_mul(GOLDEN);
    (0..x.nrows()).fold(x.ncols() as u64, mix)
}

/// A hash of all cells of the records or documents `x`.
fn text_fingerprint(x: &Features<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    if let Ok((records, _)) = x.records() {
        for column in &records.columns {
            (0..x.nrows()).for_each(|row| column.cell(x.storage_row(row)).hash(&mut hasher));
        }
    } else {
        x.strings(None).ok().hash(&mut hasher);
    }
    hasher.finish()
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
