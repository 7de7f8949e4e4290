//! The distance between two rows. The result is bit-identical for dense and sparse storage.

use crate::{
    linalg::{Matrix, Row, features::Features},
    numeric::simd::dispatch,
};

/// The number of partial sums. Column j is added to sum j mod `SUMS`, so that SIMD can update several at once while
/// sparse rows keep the same order of additions.
const SUMS: usize = 8;
/// Unit rows with a squared distance of at most this are parallel up to rounding error, and get a distance of 0.
const PARALLEL_SQUARE: f64 = 1e-30;

/// The distance measure of a [`Knn`](super::Knn).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Distance {
    /// The Euclidean distance ‖a − b‖.
    #[default]
    Euclidean,
    /// 1 minus the cosine of the angle between two rows, which suits text. A row of zeros is at a distance of 1 from
    /// every row.
    Cosine,
}

impl Distance {
    /// Transforms the rows of `x` so that the search can use their squared Euclidean distance. For the cosine it scales
    /// them to unit length. It returns `None` if the rows need no change.
    pub(super) fn prepared(self, x: &Features<'_>) -> Option<Matrix> {
        (self == Self::Cosine).then(|| x.unit_rows())
    }

    /// The amount to add to the squared norm of a prepared `row`. It is 1 for a row of zeros under the cosine distance,
    /// which is treated as a unit vector orthogonal to all other rows, and otherwise 0.
    pub(super) fn extra_square(self, row: Row<'_>) -> f64 {
        f64::from(self == Self::Cosine && row.values.iter().all(|&value| value == 0.0))
    }

    /// The squared Euclidean distance between the prepared rows `a` and `b`.
    pub(super) fn square(self, a: Row<'_>, b: Row<'_>) -> f64 {
        let of_differences = || sum_pairs(a, b, |a, b| (a - b) * (a - b));
        if self == Self::Euclidean {
            return of_differences();
        }
        // With the dot product, all rows that have no column in common tie exactly. It suffers from cancellation only
        // at small angles, where differences are used instead.
        let cosine = sum_pairs(a, b, |a, b| a * b);
        let square = if cosine < 0.5 { 2.0 * (1.0 - cosine) } else { of_differences() };
        if square <= PARALLEL_SQUARE { 0.0 } else { square }
    }

    /// Converts the squared distance of two prepared rows to this distance measure.
    pub(super) fn of_square(self, square: f64) -> f64 {
        match self {
            Self::Euclidean => square.sqrt(),
            Self::Cosine => square / 2.0,
        }
    }
}

/// Σⱼ `term(aⱼ, bⱼ)` over the columns. `term(0, 0)` must be 0.
fn sum_pairs(a: Row<'_>, b: Row<'_>, term: impl Fn(f64, f64) -> f64) -> f64 {
    let mut sums = [0.0; SUMS];
    if a.columns.is_none() && b.columns.is_none() {
        let ((a, last_a), (b, last_b)) = (a.values.as_chunks::<SUMS>(), b.values.as_chunks::<SUMS>());
        dispatch!(|_simd| for (a, b) in a.iter().zip(b) {
            for k in 0..SUMS {
                sums[k] += term(a[k], b[k]);
            }
        });
        sums.iter_mut().zip(last_a.iter().zip(last_b)).for_each(|(sum, (&a, &b))| *sum += term(a, b));
    } else if let (Some(columns), Some(other_columns)) = (a.columns, b.columns) {
        let (mut i, mut j) = (0, 0);
        // Which row has the next column is unpredictable, so the loop has no branch on that.
        while i < columns.len() && j < other_columns.len() {
            let column = columns[i].min(other_columns[j]);
            let (in_a, in_b) = (columns[i] == column, other_columns[j] == column);
            let value = |values: &[f64], at: usize, is_in: bool| {
                f64::from_bits(values[at].to_bits() * u64::from(is_in))
            };
            sums[column as usize % SUMS] += term(value(a.values, i, in_a), value(b.values, j, in_b));
            i += usize::from(in_a);
            j += usize::from(in_b);
        }
        (i..columns.len()).for_each(|i| sums[columns[i] as usize % SUMS] += term(a.values[i], 0.0));
        (j..other_columns.len())
            .for_each(|j| sums[other_columns[j] as usize % SUMS] += term(0.0, b.values[j]));
    } else {
        let [mut a, mut b] = [a, b].map(|row| row.iter().peekable());
        while let Some(column) = [a.peek(), b.peek()].into_iter().flatten().map(|entry| entry.0).min() {
            let [a, b] = [&mut a, &mut b]
                .map(|row| row.next_if(|entry| entry.0 == column).map_or(0.0, |entry| entry.1));
            sums[column % SUMS] += term(a, b);
        }
    }
    sums.iter().sum()
}
