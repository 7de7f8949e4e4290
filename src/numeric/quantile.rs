//! Quantiles of weighted values. A weight of k counts as k copies.

use super::simd::{Real, Simd, dispatch, lanes, vectors_mut};

/// The number of columns that a sorting network sorts side by side, in the lanes of a few SIMD vectors.
const SORTED_COLUMNS: usize = 16;

use crate::util::sorting::sort_by_number;

/// Sums of weights that differ by less than this fraction count as equal, so that rounding error does not decide a tie.
pub(crate) const WEIGHT_ROUNDING: f64 = 1e-12;

/// The value below which this `fraction` of the total weight lies, or `None` if there are no values. If that point
/// falls between two values, the result is their mean. `values` are `(value, weight)` pairs, sorted by value.
pub(crate) fn quantile(values: &[(f64, f64)], fraction: f64) -> Option<f64> {
    let total: f64 = values.iter().map(|value| value.1).sum();
    let first_past = |fraction: f64| {
        let mut sum = 0.0;
        let found = values.iter().find(|value| {
            sum += value.1;
            sum >= fraction * total
        });
        found.or(values.last()).map(|value| value.0)
    };
    Some(first_past(fraction - WEIGHT_ROUNDING)?.midpoint(first_past(fraction + WEIGHT_ROUNDING)?))
}

/// Sorts `(value, weight)` pairs by value, as [`quantile`] requires.
pub(crate) fn ascending(values: impl IntoIterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let mut values = Vec::from_iter(values);
    sort_by_number(&mut values, |value| value.0);
    values
}

/// The upper median of each column of the row-major `values`, which have a few dozen rows of this `width` and no NaN.
///
/// It uses Batcher's merge exchange (Knuth, The Art of Computer Programming, 5.2.2), whose comparisons do not depend on
/// the values, and so can be made for many columns at once.
pub(crate) fn column_medians(values: &[f64], width: usize) -> Vec<f64> {
    let count = values.len() / width;
    let mut pairs = Vec::new();
    let top = count.next_power_of_two() / 2;
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let (mut span, mut side, mut distance) = (top, 0, bit);
        while distance > 0 {
            pairs.extend(
                (0..count - distance).filter(|low| low & bit == side).map(|low| (low, low + distance)),
            );
            (span, side, distance) = (span / 2, bit, span - bit);
        }
    }
    let mut medians = vec![0.0; width];
    let mut block = vec![[0.0; SORTED_COLUMNS]; count];
    for (index, out) in medians.chunks_mut(SORTED_COLUMNS).enumerate() {
        for (line, row) in block.iter_mut().zip(values.chunks(width)) {
            line[..out.len()].copy_from_slice(&row[index * SORTED_COLUMNS..][..out.len()]);
        }
        dispatch!(|simd| sort_lanes(simd, block.as_flattened_mut(), &pairs));
        out.copy_from_slice(&block[count / 2][..out.len()]);
    }
    medians
}

/// Orders each pair of lines of `block` in turn, lane by lane.
#[inline(always)]
fn sort_lanes<S: Simd>(simd: S, block: &mut [f64], pairs: &[(usize, usize)]) {
    let (vectors, length) = (vectors_mut(simd, block), SORTED_COLUMNS / lanes::<f64, S>(simd));
    for &(low, high) in pairs {
        let (lower, upper) = vectors.split_at_mut(high * length);
        for (a, b) in lower[low * length..][..length].iter_mut().zip(&mut upper[..length]) {
            (*a, *b) = (f64::vmin(simd, *a, *b), f64::vmax(simd, *a, *b));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::util::random::generator;

    #[test]
    fn the_network_finds_the_median_for_any_number_of_rows() {
        let mut random = generator(0);
        for (count, width) in (1..70).map(|count| (count, 37)) {
            let values = Vec::from_iter((0..count * width).map(|_| f64::from(random.random_range(-50..50))));
            for (column, median) in column_medians(&values, width).into_iter().enumerate() {
                let mut own = Vec::from_iter(values[column..].iter().step_by(width).copied());
                own.sort_by(f64::total_cmp);
                assert_eq!(median, own[count / 2]);
            }
        }
    }
}
