//! The columns of sparse rows that hold anything.
//!
//! Hashed features and identifiers leave most columns empty. Solvers and scorers work on a copy with
//! the others renumbered, so that time and memory go with the columns in use.

use super::{
    csr::CsrMatrix,
    features::{AsFeatures, Features},
};

/// Among fewer columns than this, the empty ones cost next to nothing.
const MIN_WIDTH: usize = 64;
/// With a larger share of the columns in use, the copy would cost more than it saves.
const MAX_USED_FRACTION: f64 = 0.75;
/// With more columns than this for each stored value, sorting beats a bit for each column.
const SORTED_COLUMNS_PER_VALUE: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct UsedColumns {
    /// Ascending.
    columns: Vec<u32>,
    /// Where the columns of each *bucket* start. A bucket has the columns that agree but for their last
    /// `bucket_bits` bits, and holds about one that is used.
    bucket_starts: Vec<u32>,
    bucket_bits: u32,
}

impl UsedColumns {
    /// `None` unless enough columns are empty to make a narrower copy worthwhile.
    pub(crate) fn of(x: &Features<'_>) -> Option<Self> {
        if !x.is_sparse() || x.ncols() < MIN_WIDTH {
            return None;
        }
        let mut columns = at_most(x, (MAX_USED_FRACTION * x.ncols() as f64) as usize)?;
        if columns.is_empty() {
            // Every solver expects a column.
            columns.push(0);
        }
        let bucket_bits = (x.ncols() / columns.len()).ilog2();
        let mut bucket_starts = vec![0; (x.ncols() >> bucket_bits) + 2];
        for column in &columns {
            bucket_starts[(column >> bucket_bits) as usize + 1] += 1;
        }
        for bucket in 1..bucket_starts.len() {
            bucket_starts[bucket] += bucket_starts[bucket - 1];
        }
        Some(Self { columns, bucket_starts, bucket_bits })
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    #[inline]
    fn position(&self, column: usize) -> Option<usize> {
        let bucket = column >> self.bucket_bits;
        let start = self.bucket_starts[bucket] as usize;
        let end = self.bucket_starts[bucket + 1] as usize;
        self.columns[start..end].binary_search(&(column as u32)).ok().map(|within| start + within)
    }

    /// The used columns of `x`, renumbered.
    pub(crate) fn narrow(&self, x: &Features<'_>) -> CsrMatrix {
        self.copy(x, false)
    }

    /// The same, and one more column with the length of all that is left out of each row. Products
    /// and distances to rows that have only used columns then stay as they were.
    pub(crate) fn narrow_with_rest(&self, x: &Features<'_>) -> CsrMatrix {
        self.copy(x, true)
    }

    fn copy(&self, x: &Features<'_>, keeps_rest: bool) -> CsrMatrix {
        let mut copy = CsrMatrix::with_capacity(self.len() + usize::from(keeps_rest), x.stored());
        let mut reader = x.reader();
        for row in 0..x.nrows() {
            let mut rest = 0.0;
            reader.row(row).for_each(|column, value| match self.position(column) {
                Some(position) => copy.push(position, value),
                None => rest += value * value,
            });
            if keeps_rest && rest > 0.0 {
                copy.push(self.len(), f64::sqrt(rest).min(f64::MAX));
            }
            copy.end_row();
        }
        copy
    }
}

/// Features, without their empty columns if there are many.
pub(crate) struct WithoutEmptyColumns<'a> {
    original: Features<'a>,
    narrow: Option<(UsedColumns, CsrMatrix)>,
}

impl<'a> WithoutEmptyColumns<'a> {
    pub(crate) fn of(x: &Features<'a>) -> Self {
        let narrow = UsedColumns::of(x).map(|used| {
            let copy = used.narrow(x);
            (used, copy)
        });
        Self { original: x.clone(), narrow }
    }

    /// With every column kept.
    pub(crate) fn whole(x: &Features<'a>) -> Self {
        Self { original: x.clone(), narrow: None }
    }

    pub(crate) fn features(&self) -> Features<'_> {
        self.narrow.as_ref().map_or_else(|| self.original.clone(), |(_, copy)| copy.as_features())
    }

    /// The original column in each place.
    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.features().ncols()).map(|index| self.column(index))
    }

    /// The original column that has this index among the used ones.
    pub(crate) fn column(&self, index: usize) -> usize {
        self.narrow.as_ref().map_or(index, |(used, _)| used.columns[index] as usize)
    }
}

/// The ascending columns in which some row of `x` is not 0.
pub(super) fn nonzero_columns(x: &Features<'_>) -> Vec<u32> {
    at_most(x, x.ncols() - 1).unwrap_or_else(|| (0..x.ncols() as u32).collect())
}

/// The ascending columns in which some row is not 0, unless they are seen to be more than `max_count`.
fn at_most(x: &Features<'_>, max_count: usize) -> Option<Vec<u32>> {
    if x.ncols() / SORTED_COLUMNS_PER_VALUE > x.stored() {
        Some(by_sorting(x))
    } else {
        by_marking(x, max_count)
    }
}

fn by_sorting(x: &Features<'_>) -> Vec<u32> {
    let mut columns = Vec::with_capacity(x.stored());
    let mut reader = x.reader();
    for row in 0..x.nrows() {
        columns.extend(reader.row(row).iter().filter(|entry| entry.1 != 0.0).map(|entry| entry.0 as u32));
    }
    columns.sort_unstable();
    columns.dedup();
    columns
}

fn by_marking(x: &Features<'_>, max_count: usize) -> Option<Vec<u32>> {
    let mut marks = vec![0u64; x.ncols().div_ceil(64)];
    let mut count = 0;
    let mut reader = x.reader();
    for row in 0..x.nrows() {
        reader.row(row).for_each(|column, value| {
            let word = &mut marks[column / 64];
            let bit = u64::from(value != 0.0) << (column % 64);
            count += usize::from(!*word & bit != 0);
            *word |= bit;
        });
        if count > max_count {
            return None;
        }
    }
    let mut columns = Vec::with_capacity(count);
    for (mut word, first) in marks.into_iter().zip((0..).step_by(64)) {
        while word != 0 {
            columns.push(first + word.trailing_zeros());
            word &= word - 1;
        }
    }
    Some(columns)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn columns_are_renumbered_and_unknown_ones_keep_their_length() {
        // One width is searched by marking, and the other by sorting.
        for width in [100, 1_000_000] {
            let last = width as u32 - 1;
            let matrix =
                |columns, values| CsrMatrix::new((2, width), vec![0, 3, 4], columns, values).unwrap();
            let known = matrix(vec![3, 70, last, 70], vec![1.0, 2.0, 3.0, 4.0]);
            let used = UsedColumns::of(&known.as_features()).unwrap();
            assert!(WithoutEmptyColumns::of(&known.as_features()).columns().eq([3, 70, width - 1]));
            assert_eq!(
                used.narrow(&known.as_features()).to_dense(),
                array![[1.0, 2.0, 3.0], [0.0, 4.0, 0.0]]
            );
            let new = matrix(vec![0, 70, 71, last], vec![3.0, 1.0, 4.0, 2.0]);
            assert_eq!(
                used.narrow_with_rest(&new.as_features()).to_dense(),
                array![[0.0, 1.0, 0.0, 5.0], [0.0, 0.0, 2.0, 0.0]]
            );
        }
    }
}
