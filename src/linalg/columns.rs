//! Column operations on matrices: selecting columns, joining matrices side by side, and the distribution of each
//! column.

use rayon::prelude::*;

use super::{
    csr::{CsrMatrix, check_width},
    features::{AsFeatures, Features},
    matrix::Matrix,
};
use crate::{
    error::Result,
    util::memory::{require_memory, step_output, zeros},
};

/// With more than this many columns per stored value, a binary search for each value is faster than building a lookup
/// table of all columns.
const COLUMNS_PER_SEARCH: usize = 16;

/// A copy of the given distinct `columns` of `x`, in the given order. The copy is sparse if `x` is.
pub(crate) fn select_columns(x: &Features<'_>, columns: &[usize]) -> Result<Matrix> {
    let mut reader = x.reader();
    if !x.is_sparse() {
        let mut copy = zeros("a copy of some columns", x.nrows(), columns.len(), "use fewer rows at a time")?;
        for (row, mut out) in copy.outer_iter_mut().enumerate() {
            let values = reader.row(row).values();
            out.iter_mut().zip(columns).for_each(|(out, &column)| *out = values[column]);
        }
        return Ok(copy.into());
    }
    let is_sorted = columns.is_sorted();
    let searches = is_sorted && x.stored() < x.ncols() / COLUMNS_PER_SEARCH;
    // For each column, its position in the output plus 1, or 0 if it is not selected.
    require_memory("a copy of some columns", if searches { 0 } else { x.ncols() / 2 })?;
    let mut positions = vec![0u32; if searches { 0 } else { x.ncols() }];
    if !searches {
        for (&column, position) in columns.iter().zip(1..) {
            positions[column] = position;
        }
    }
    let position = |column: usize| {
        if searches {
            columns.binary_search(&column).ok()
        } else {
            (positions[column] as usize).checked_sub(1)
        }
    };

    let mut copy = CsrMatrix::with_capacity(columns.len(), 0);
    let mut entries = Vec::new();
    for row in 0..x.nrows() {
        entries.clear();
        reader
            .row(row)
            .for_each(|column, value| entries.extend(position(column).map(|position| (position, value))));
        if !is_sorted {
            entries.sort_unstable_by_key(|entry| entry.0);
        }
        copy.reserve_row(entries.len())?;
        copy.push_row(entries.iter().copied());
    }
    Ok(copy.into())
}

/// Joins two matrices with the same rows side by side. The result is sparse if a sparse input has any columns.
pub(crate) fn join_two(left: &impl AsFeatures, right: &impl AsFeatures) -> Result<Matrix> {
    let parts = &[left.as_features(), right.as_features()];
    let rows = parts[0].nrows();
    let width = parts.iter().map(Features::ncols).sum();
    check_width(width)?;
    let mut readers: Vec<_> = parts.iter().map(Features::reader).collect();
    let mut for_each = |row: usize, visit: &mut dyn FnMut(usize, f64)| {
        let mut first = 0;
        for (reader, part) in readers.iter_mut().zip(parts) {
            reader.row(row).for_each(|column, value| visit(first + column, value));
            first += part.ncols();
        }
    };
    if parts.iter().any(|part| part.is_sparse() && part.ncols() > 0) {
        let mut joined = CsrMatrix::reserved(width, rows, parts.iter().map(Features::stored).sum())?;
        for row in 0..rows {
            for_each(row, &mut |column, value| {
                if value != 0.0 {
                    joined.push(column, value)
                }
            });
            joined.end_row();
        }
        return Ok(joined.into());
    }
    let mut joined = step_output(rows, width, "use fewer columns")?;
    (0..rows).for_each(|row| for_each(row, &mut |column, value| joined[[row, column]] = value));
    Ok(joined.into())
}

/// The product of each column of `left` with each of `right`, with those of `left` varying fastest. It is sparse if either is.
pub(crate) fn column_products(left: &Matrix, right: &Matrix) -> Result<Matrix> {
    let (left, right) = (left.as_features(), right.as_features());
    let width = left.ncols().saturating_mul(right.ncols());
    check_width(width)?;
    let is_sparse = left.is_sparse() || right.is_sparse();
    let mut dense = step_output(if is_sparse { 0 } else { left.nrows() }, width, "use fewer columns")?;
    let mut sparse = CsrMatrix::with_capacity(width, 0);
    let (mut left_reader, mut right_reader) = (left.reader(), right.reader());
    for row in 0..left.nrows() {
        let (first, second) = (left_reader.row(row), right_reader.row(row));
        if is_sparse {
            sparse.reserve_row(first.values.len() * second.values.len())?;
        }
        for (j, b) in second.iter() {
            for (i, a) in first.iter() {
                if is_sparse {
                    sparse.push(j * left.ncols() + i, a * b)
                } else {
                    dense[[row, j * left.ncols() + i]] = a * b
                }
            }
        }
        if is_sparse {
            sparse.end_row();
        }
    }
    Ok(if is_sparse { sparse.into() } else { dense.into() })
}

/// The number of dense columns that are gathered and sorted in one pass over the rows. Four `f64` are half a cache
/// line.
const BLOCK_COLUMNS: usize = 4;

/// A column, a value in it, and the weight of its row.
type Entry = (u32, f64, f64);

/// The distinct values of one column.
pub(crate) struct Distribution {
    /// The distinct values in ascending order, each with its total weight.
    pub values: Vec<(f64, f64)>,
    /// The total weight of the rows whose value is missing (NaN).
    pub missing: f64,
}

impl Distribution {
    /// Calls `visit` with the index and the distribution of each column of `x`, in order. The implicit zeros of sparse
    /// rows are counted.
    pub(crate) fn for_each_column(
        x: &Features<'_>,
        weights: &[f64],
        mut visit: impl FnMut(usize, Self) -> Result<()>,
    ) -> Result<()> {
        let total: f64 = weights.iter().sum();
        // Dense rows are read for a few columns at a time, and sparse ones once for all.
        let block = if x.is_sparse() { x.ncols() } else { BLOCK_COLUMNS };
        let mut reader = x.reader();
        for first in (0..x.ncols()).step_by(block) {
            x.poll()?;
            let columns = first..x.ncols().min(first + block);
            let count = if x.is_sparse() { x.stored() } else { x.nrows() * columns.len() };
            require_memory("the values of the columns", 3 * count + 4 * x.nrows())?;
            let mut entries: Vec<Entry> = Vec::with_capacity(count);
            for (row, &weight) in weights.iter().enumerate() {
                let mut add = |column: usize, value: f64| {
                    entries.extend((value != 0.0).then_some((column as u32, value, weight)))
                };
                match reader.row(row) {
                    row if x.is_sparse() => row.for_each(add),
                    row => columns.clone().for_each(|column| add(column, row.values()[column])),
                }
            }
            entries.par_sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2))
            });
            let mut rest = &entries[..];
            for column in columns {
                let own;
                (own, rest) =
                    rest.split_at(rest.iter().take_while(|entry| entry.0 as usize == column).count());
                visit(column, Self::of(own, (own.len() < weights.len()).then_some(total)))?;
            }
        }
        Ok(())
    }

    /// Builds the distribution from a column's sorted nonzero `entries`. If the column has zeros, `total` is the weight
    /// of all rows.
    fn of(entries: &[Entry], total: Option<f64>) -> Self {
        let weight = |entries: &[Entry]| entries.iter().map(|entry| entry.2).sum::<f64>();
        let runs = entries.chunk_by(|a, b| a.1 == b.1).map(|run| (run[0].1, weight(run)));
        let missing = runs.clone().filter(|run| run.0.is_nan()).map(|run| run.1).sum();
        let mut values = Vec::from_iter(runs.filter(|run| !run.0.is_nan()));
        if let Some(total) = total {
            let zeros = (total - weight(entries)).max(f64::MIN_POSITIVE);
            values.insert(values.partition_point(|run| run.0 < 0.0), (0.0, zeros));
        }
        Self { values, missing }
    }
}
