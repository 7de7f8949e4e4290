//! Tables of counts in cross-validation.
//!
//! Such a table has a row for each combination of features and class, whose weight is the number of cases. A fold that held out a whole row
//! would train on that combination's other classes alone, and so predict the held-out class least of all. So the cases are dealt out to the
//! folds, as if they were rows.

use crate::{classifier::samples::Rows, linalg::hash::sorted_hashes};

/// A row is cut into at most so many pieces, or into more as long as all rows together give at most the second number.
const MIN_PIECES: usize = 10;
const MAX_TOTAL_PIECES: usize = 20_000;

/// The rows cut into pieces of equal weight, if they are a table of counts: the weights are whole numbers, and most of the weight lies on
/// features that occur with several classes. Other weighted rows stay whole, as a piece in training would give away one that is held out.
pub(super) fn as_cases<'a>(rows: &Rows<'a>) -> Option<Rows<'a>> {
    let total: f64 = rows.weights.iter().sum();
    if total < 2.0 * rows.len() as f64 || rows.weights.iter().any(|weight| weight.fract() != 0.0) {
        return None;
    }
    let hashes = sorted_hashes(&rows.x, &|_| 0);
    let has_several_classes =
        |equal: &&[(u64, usize)]| equal.iter().any(|row| rows.targets[row.1] != rows.targets[equal[0].1]);
    let shared = hashes.chunk_by(|a, b| a.0 == b.0).filter(has_several_classes).flatten();
    if shared.map(|row| rows.weights[row.1]).sum::<f64>() < total / 2.0 {
        return None;
    }
    let max_pieces = (MAX_TOTAL_PIECES / rows.len()).max(MIN_PIECES);
    let pieces = |row: usize| (rows.weights[row] as usize).min(max_pieces);
    let origins = Vec::from_iter((0..rows.len()).flat_map(|row| std::iter::repeat_n(row, pieces(row))));
    let weights = origins.iter().map(|&row| rows.weights[row] / pieces(row) as f64).collect();
    Some(Rows { weights, cache: rows.cache.for_other_rows(), ..rows.select(&origins) })
}
