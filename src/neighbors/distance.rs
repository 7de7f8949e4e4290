//! The distance of two rows, with the same bits however they are stored.

use crate::{
    linalg::{Matrix, Row, features::Features},
    numeric::simd::dispatch,
};

/// Column j adds to the sum j modulo this, and a vector of the CPU takes several of those at once.
const SUMS: usize = 8;
/// Rows of length 1 whose square is at most this are parallel but for rounding.
const PARALLEL_SQUARE: f64 = 1e-30;

/// How near two rows are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Distance {
    /// ‖a − b‖.
    #[default]
    Euclidean,
    /// 1 less the cosine of their angle, which suits text. A row of zeros is at a distance of 1 from every row.
    Cosine,
}

impl Distance {
    /// The rows as a search takes them, if that is another way. Its *square* is then their squared Euclidean distance.
    pub(super) fn prepared(self, x: &Features<'_>) -> Option<Matrix> {
        (self == Self::Cosine).then(|| x.unit_rows())
    }

    /// What a prepared row's square has beyond its columns. For the cosine, a row of zeros has length 1 in a direction of its own.
    pub(super) fn hidden_square(self, row: Row<'_>) -> f64 {
        f64::from(self == Self::Cosine && row.values.iter().all(|&value| value == 0.0))
    }

    /// The square of two prepared rows.
    pub(super) fn square(self, a: Row<'_>, b: Row<'_>) -> f64 {
        let of_differences = || sum_pairs(a, b, |a, b| (a - b) * (a - b));
        if self == Self::Euclidean {
            return of_differences();
        }
        // Rows with no column in common tie exactly this way. Only for a small angle would it cancel.
        let cosine = sum_pairs(a, b, |a, b| a * b);
        let square = if cosine < 0.5 { 2.0 * (1.0 - cosine) } else { of_differences() };
        if square <= PARALLEL_SQUARE { 0.0 } else { square }
    }

    pub(super) fn of_square(self, square: f64) -> f64 {
        match self {
            Self::Euclidean => square.sqrt(),
            Self::Cosine => square / 2.0,
        }
    }
}

/// Σ term(aⱼ, bⱼ), for a term that is 0 where both are.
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
