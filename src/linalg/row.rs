//! Access to one row at a time. The code that uses it sees dense or sparse `f64` rows, and never strides.

use crate::{
    error::{Error, Result, require_length},
    numeric::{
        simd::{Simd, dispatch},
        vector::{add_rows, dot_with, sparse_add, sparse_dot},
    },
};

/// A borrowed row of `f64`, dense or sparse. It is read from [`Features`](crate::Features), or passed to a
/// [`Predictor`](crate::Predictor).
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The column of each value, in ascending order, or `None` for a dense row.
    pub(crate) columns: Option<&'a [u32]>,
    pub(crate) values: &'a [f64],
}

impl<'a, T: AsRef<[f64]> + ?Sized> From<&'a T> for Row<'a> {
    /// A dense row.
    #[inline]
    fn from(values: &'a T) -> Self {
        Self { columns: None, values: values.as_ref() }
    }
}

impl<'a> Row<'a> {
    /// A row that has the `values` in these `columns`, and zeros elsewhere. Columns count from 0.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] if `columns` and `values` differ in length, and [`Error::MalformedMatrix`] if the
    /// columns are not strictly ascending.
    #[inline]
    pub fn sparse(columns: &'a [u32], values: &'a [f64]) -> Result<Self> {
        require_length("columns", columns.len(), values.len())?;
        if !columns.is_sorted_by(|a, b| a < b) {
            return Err(Error::malformed(
                "the columns of the row do not ascend; sort them and add up duplicates",
            ));
        }
        Ok(Self { columns: Some(columns), values })
    }

    /// The stored values: all of them for a dense row.
    #[inline(always)]
    pub fn values(self) -> &'a [f64] {
        self.values
    }

    /// The column and value of each stored entry, by ascending column.
    pub fn iter(self) -> impl Iterator<Item = (usize, f64)> + 'a {
        let column = move |at: usize| self.columns.map_or(at, |columns| columns[at] as usize);
        self.values.iter().enumerate().map(move |(at, &value)| (column(at), value))
    }

    /// The dot product with `weights`.
    ///
    /// # Panics
    /// If `weights` is too short for one of the row's columns.
    #[inline]
    pub fn dot(self, weights: &[f64]) -> f64 {
        dispatch!(|simd| self.dot_with(simd, weights))
    }

    #[inline(always)]
    pub(crate) fn dot_with<S: Simd>(self, simd: S, weights: &[f64]) -> f64 {
        match self.columns {
            Some(columns) => sparse_dot(columns, self.values, weights),
            None => dot_with(simd, self.values, weights),
        }
    }

    /// The value in one column.
    pub(crate) fn get(self, column: usize) -> f64 {
        let position = self.columns.map_or(Ok(column), |columns| columns.binary_search(&(column as u32)));
        position.map_or(0.0, |at| self.values[at])
    }

    /// Writes the row to `out` in dense form. The length of `out` must be the width of the row.
    pub(crate) fn write_to(self, out: &mut [f64]) {
        if self.columns.is_none() {
            return out.copy_from_slice(self.values);
        }
        out.fill(0.0);
        self.for_each(|column, value| out[column] = value);
    }

    /// All `width` values of the row. A sparse row is expanded into `buffer`.
    pub(crate) fn dense<'b>(self, width: usize, buffer: &'b mut Vec<f64>) -> &'b [f64]
    where
        'a: 'b,
    {
        if self.columns.is_none() {
            return self.values;
        }
        buffer.resize(width, 0.0);
        self.write_to(buffer);
        buffer
    }

    /// out += factor · row.
    #[inline(always)]
    pub(crate) fn add_to<S: Simd>(self, simd: S, factor: f64, out: &mut [f64]) {
        match self.columns {
            Some(columns) => sparse_add(columns, self.values, factor, out),
            None => add_rows(simd, out, [factor], [self.values]),
        }
    }

    /// Calls `visit` with the column and value of each stored entry. Unlike [`Self::iter`], it branches on the storage
    /// once, outside the loop.
    #[inline(always)]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        match self.columns {
            Some(columns) => {
                for (&column, &value) in columns.iter().zip(self.values) {
                    visit(column as usize, value);
                }
            }
            None => {
                for (column, &value) in self.values.iter().enumerate() {
                    visit(column, value);
                }
            }
        }
    }
}
