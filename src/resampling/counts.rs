//! Tables of counts in cross-validation.
//!
//! Such a table has a row for each combination of features and class, whose weight is the number of cases. A fold that
//! held out a whole row would train only on the other classes of those features, and so rate the held-out class as the
//! least likely. The cases are therefore distributed over the folds as if they were separate rows.

use crate::{classifier::samples::Rows, linalg::hash::sorted_hashes};

/// A row may always be split into this many pieces, however many rows there are, so that it can span several folds.
const MIN_PIECES: usize = 10;
/// Rows are split into more than `MIN_PIECES` pieces only while the total stays within this number, which limits the
/// cost of the fits.
const MAX_TOTAL_PIECES: usize = 20_000;

/// Splits the rows into pieces of equal weight if they are a table of counts: the weights are whole numbers with a mean
/// of at least 2, and at least half of the weight is on features that occur with several classes. Returns `None` for
/// other weighted rows, because a piece in the training set would leak the label of a held-out piece.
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
