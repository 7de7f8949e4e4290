//! The nonempty columns of a sparse matrix.
//!
//! Hashed features and identifiers leave most columns empty. Solvers and scorers work on a copy in which the nonempty
//! columns are renumbered, so that time and memory are proportional to the columns in use.

use super::{
    csr::CsrMatrix,
    features::{AsFeatures, Features},
    layout::WorkingCopy,
};

/// The minimum width at which empty columns are removed. In a narrower matrix they cost almost nothing.
const MIN_WIDTH: usize = 64;
/// Empty columns are removed only if at most this fraction of the columns is in use. Otherwise the copy would cost more
/// than it saves.
const MAX_USED_FRACTION: f64 = 0.75;
/// With more than this many columns per stored value, sorting the column indices is faster than a bit set of all
/// columns.
const SORTED_COLUMNS_PER_VALUE: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct UsedColumns {
    /// The original indices of the used columns, in ascending order.
    columns: Vec<u32>,
    /// The start of each bucket in `columns`. A bucket has the column indices that differ only in their lowest
    /// `bucket_bits` bits, and contains about one used column.
    bucket_starts: Vec<u32>,
    bucket_bits: u32,
}

impl UsedColumns {
    /// Finds the used columns of `x`. Returns `None` unless enough columns are empty to make a copy without them
    /// worthwhile.
    pub(crate) fn of(x: &Features<'_>) -> Option<Self> {
        if !x.is_sparse() || x.ncols() < MIN_WIDTH {
            return None;
        }
        let mut columns = nonzero_columns_up_to(x, (MAX_USED_FRACTION * x.ncols() as f64) as usize)?;
        if columns.is_empty() {
            // Every solver expects at least one column.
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

    /// A copy of `x` with only the used columns, renumbered.
    pub(crate) fn narrow(&self, x: &Features<'_>) -> CsrMatrix {
        self.copy(x, false)
    }

    /// A copy of `x` with the used columns renumbered, and one extra column with the Euclidean norm of each row's other
    /// values. This preserves dot products with, and distances to, rows that have only used columns.
    pub(crate) fn compact_with_rest(&self, x: &Features<'_>) -> CsrMatrix {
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
    copy: Option<WorkingCopy>,
    used: Option<UsedColumns>,
}

impl<'a> WithoutEmptyColumns<'a> {
    pub(crate) fn of(x: &Features<'a>) -> Self {
        Self::whole(x).narrowed()
    }

    /// Wraps `x` without removing any column.
    pub(crate) fn whole(x: &Features<'a>) -> Self {
        Self { original: x.clone(), copy: None, used: None }
    }

    /// Wraps `x`, or instead a `copy` of it in another layout.
    pub(crate) fn of_copy(x: &Features<'a>, copy: Option<WorkingCopy>) -> Self {
        Self { copy, ..Self::whole(x) }.narrowed()
    }

    fn narrowed(self) -> Self {
        let Some(used) = UsedColumns::of(&self.features()) else { return self };
        Self {
            copy: Some(WorkingCopy::Matrix(used.narrow(&self.features()).into())),
            used: Some(used),
            ..self
        }
    }

    pub(crate) fn features(&self) -> Features<'_> {
        self.copy.as_ref().map_or_else(|| self.original.clone(), AsFeatures::as_features)
    }

    /// The original index of each column of [`Self::features`].
    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.features().ncols()).map(|index| self.column(index))
    }

    /// The original index of the column at `index` in [`Self::features`].
    pub(crate) fn column(&self, index: usize) -> usize {
        self.used.as_ref().map_or(index, |used| used.columns[index] as usize)
    }
}

/// The columns in which some row of `x` is not 0, in ascending order.
pub(super) fn nonzero_columns(x: &Features<'_>) -> Vec<u32> {
    nonzero_columns_up_to(x, x.ncols() - 1).unwrap_or_else(|| (0..x.ncols() as u32).collect())
}

/// The columns in which some row of `x` is not 0, in ascending order. It may stop early and return `None` if there are
/// more than `max_count`.
fn nonzero_columns_up_to(x: &Features<'_>, max_count: usize) -> Option<Vec<u32>> {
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
                used.compact_with_rest(&new.as_features()).to_dense(),
                array![[0.0, 1.0, 0.0, 5.0], [0.0, 0.0, 2.0, 0.0]]
            );
        }
    }
}
