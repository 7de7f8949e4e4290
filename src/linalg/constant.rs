//! The columns that were constant in the training data.
//!
//! A model has learnt nothing about such a column, so later values in it must change no score. Before a model scores
//! rows, it restores the training value in each constant column.

use super::{
    csr::CsrMatrix,
    features::{AsFeatures, Features},
    matrix::Matrix,
    need::require_copy,
    used_columns::nonzero_columns,
};
use crate::error::Result;

/// With at most this many columns per stored value, a lookup table of all columns is faster than a binary search for
/// each value.
const COLUMNS_PER_LOOKUP: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct ConstantColumns {
    width: usize,
    /// The half-open range of each run of columns that were 0 in every row, in ascending order.
    empty: Vec<(u32, u32)>,
    /// The nonzero constant columns with their values, in ascending order.
    values: Vec<(u32, f64)>,
}

impl ConstantColumns {
    /// Finds the constant columns of `x`, which must have at least one row.
    pub(crate) fn of(x: &Features<'_>) -> Self {
        let mut values = unchanged_entries(x, true);
        let mut empty: Vec<(u32, u32)> = Vec::new();
        if x.is_sparse() {
            let mut start = 0;
            for used in nonzero_columns(x).into_iter().chain([x.ncols() as u32]) {
                empty.extend((start < used).then_some((start, used)));
                start = used + 1;
            }
        } else {
            for &(column, _) in values.iter().filter(|entry| entry.1 == 0.0) {
                match empty.last_mut() {
                    Some((_, end)) if *end == column => *end += 1,
                    _ => empty.push((column, column + 1)),
                }
            }
        }
        values.retain(|entry| entry.1 != 0.0);
        Self { width: x.ncols(), empty, values }
    }

    /// Finds only the constant columns of `x` whose value is not 0. That is enough for a model that uses new rows only
    /// through their dot products with training rows.
    pub(crate) fn nonzero(x: &Features<'_>) -> Self {
        Self::with_values(x.ncols(), unchanged_entries(x, false))
    }

    pub(crate) fn with_values(width: usize, values: Vec<(u32, f64)>) -> Self {
        Self { width, empty: Vec::new(), values }
    }

    /// The columns whose constant is not 0, with that constant.
    pub(crate) fn values(&self) -> &[(u32, f64)] {
        &self.values
    }

    /// Every constant column with its value.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        let empty = self.empty.iter().flat_map(|&(start, end)| start..end).map(|column| (column, 0.0));
        empty.chain(self.values.iter().copied()).map(|(column, value)| (column as usize, value))
    }

    /// Whether no column is constant.
    pub(crate) fn is_none(&self) -> bool {
        self.empty.is_empty() && self.values.is_empty()
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    /// The columns that are constant in both `self` and `other`, with the same value.
    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        let mut empty = Vec::new();
        for &(start, end) in &self.empty {
            let later = &other.empty[other.empty.partition_point(|run| run.1 <= start)..];
            let overlapping = later.iter().take_while(|run| run.0 < end);
            empty.extend(overlapping.map(|run| (run.0.max(start), run.1.min(end))));
        }
        let is_shared = |entry: &&(u32, f64)| {
            other
                .values
                .binary_search_by_key(&entry.0, |own| own.0)
                .is_ok_and(|at| other.values[at].1 == entry.1)
        };
        Self { width: self.width, empty, values: self.values.iter().filter(is_shared).copied().collect() }
    }

    /// `x` with the training value in each constant column. It is copied only if some row has a different value.
    pub(crate) fn restore<'a>(&self, x: &Features<'a>) -> Result<Restored<'a>> {
        let mut restored = Restored { original: x.clone(), copy: None };
        if !self.is_none() {
            x.check_width(self.width)?;
            restored.copy = if x.is_sparse() { self.sparse_copy(x) } else { self.dense_copy(x) }?;
        }
        Ok(restored)
    }

    /// A dense copy of `x` with the constants restored, or `None` if no value would change.
    fn dense_copy(&self, x: &Features<'_>) -> Result<Option<Matrix>> {
        let differs = |row| self.iter().any(|(column, value)| x.get(row, column) != value);
        let restore = |row: &mut [f64]| self.iter().for_each(|(column, value)| row[column] = value);
        (0..x.nrows()).any(differs).then(|| require_copy(x).map(|()| x.map_dense(restore).into())).transpose()
    }

    /// A sparse copy of `x` with the constants restored, or `None` if no value would change.
    fn sparse_copy(&self, x: &Features<'_>) -> Result<Option<Matrix>> {
        let mut table = Vec::new();
        if x.stored() >= self.width / COLUMNS_PER_LOOKUP {
            table = vec![false; self.width];
            self.empty.iter().for_each(|&(start, end)| table[start as usize..end as usize].fill(true));
        }
        let was_empty = |column: usize| match table.get(column) {
            Some(&was_empty) => was_empty,
            None => {
                let run = self.empty.get(self.empty.partition_point(|run| run.1 as usize <= column));
                run.is_some_and(|run| run.0 as usize <= column)
            }
        };
        let mut reader = x.reader();
        let differs = |row| {
            let row = reader.row(row);
            self.values.iter().any(|&(column, value)| row.get(column as usize) != value)
                || row.iter().any(|(column, _)| was_empty(column))
        };
        if !(0..x.nrows()).any(differs) {
            return Ok(None);
        }
        let mut copy =
            CsrMatrix::reserved(self.width, x.nrows(), x.stored() + self.values.len() * x.nrows())?;
        for row in 0..x.nrows() {
            let mut constants =
                self.values.iter().map(|&(column, value)| (column as usize, value)).peekable();
            for (column, value) in reader.row(row).iter().filter(|entry| !was_empty(entry.0)) {
                let mut is_constant = false;
                while let Some((constant, value)) = constants.next_if(|constant| constant.0 <= column) {
                    copy.push(constant, value);
                    is_constant = constant == column;
                }
                if !is_constant {
                    copy.push(column, value);
                }
            }
            constants.for_each(|(column, value)| copy.push(column, value));
            copy.end_row();
        }
        Ok(Some(copy.into()))
    }

    /// Whether columns that were read from a file are in order and in range.
    #[cfg(feature = "serde")]
    pub(crate) fn is_valid(&self) -> bool {
        self.empty.is_sorted_by(|a, b| a.1 <= b.0)
            && self.empty.iter().all(|&(start, end)| start < end && end as usize <= self.width)
            && self.values.is_sorted_by(|a, b| a.0 < b.0)
            && self.values.iter().all(|&(column, value)| (column as usize) < self.width && value.is_finite())
    }
}

/// Rows with the training value in each constant column.
pub(crate) struct Restored<'a> {
    original: Features<'a>,
    copy: Option<Matrix>,
}

impl Restored<'_> {
    pub(crate) fn features(&self) -> Features<'_> {
        self.copy.as_ref().map_or_else(|| self.original.clone(), AsFeatures::as_features)
    }

    /// The copy, if one had to be made.
    pub(crate) fn into_copy(self) -> Option<Matrix> {
        self.copy
    }
}

/// The stored entries of the first row that every other row has too, including zeros only if `keeps_zeros`. In most
/// data no candidate is left after a few rows, and the scan stops there.
fn unchanged_entries(x: &Features<'_>, keeps_zeros: bool) -> Vec<(u32, f64)> {
    let mut reader = x.reader();
    let first = reader.row(0).iter().filter(|entry| keeps_zeros || entry.1 != 0.0);
    let mut entries: Vec<(u32, f64)> = first.map(|(column, value)| (column as u32, value)).collect();
    for row in 1..x.nrows() {
        if entries.is_empty() {
            break;
        }
        let row = reader.row(row);
        entries.retain(|&(column, value)| row.get(column as usize) == value);
    }
    entries
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn constants_are_found_and_restored_in_either_storage() {
        let training = array![[0.0, 0.0, 7.0, 1.0, 0.0, 2.0], [0.0, 0.0, 7.0, 0.0, 0.0, 2.0]];
        let later = array![[1.0, 0.0, 0.0, 5.0, 3.0, 4.0], [0.0, 2.0, 9.0, 0.0, 0.0, 0.0]];
        let sparse = |x| CsrMatrix::from_dense(x).unwrap();
        let constants = ConstantColumns::of(&training.as_features());
        assert_eq!(constants, ConstantColumns::of(&sparse(&training).as_features()));
        let expected = array![[0.0, 0.0, 7.0, 5.0, 0.0, 2.0], [0.0, 0.0, 7.0, 0.0, 0.0, 2.0]];
        for later in [later.as_features(), sparse(&later).as_features()] {
            assert_eq!(constants.restore(&later).unwrap().features().to_dense(), expected);
        }
        assert!(constants.restore(&training.as_features()).unwrap().copy.is_none());

        let other = ConstantColumns::of(&array![[1.0, 0.0, 7.0, 0.0, 0.0, 3.0]].as_features());
        assert!(constants.shared_with(&other).iter().eq([(1, 0.0), (4, 0.0), (2, 7.0)]));
    }
}
