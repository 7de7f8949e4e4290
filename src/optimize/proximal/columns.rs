//! A design stored column by column, for coordinate descent.

use std::ops::Range;

use crate::{
    numeric::vector::{largest, sparse_add, sparse_dot},
    optimize::design::Design,
};

/// The columns of a design: the constant, followed by the features.
pub(super) struct Columns {
    starts: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
    /// What was subtracted from each column.
    pub means: Vec<f64>,
    /// The largest absolute value in each column.
    pub max_magnitudes: Vec<f64>,
    has_intercept: bool,
}

impl Columns {
    /// Copies `design` by columns. A column that is more than half full is stored densely, so that it can be centred.
    pub(super) fn new(design: &Design<'_>) -> Self {
        let count = design.rows();
        let mut reader = design.reader();
        let mut lengths = vec![0; design.size()];
        lengths[0] = count;
        (0..count).for_each(|row| reader.row(row).for_each(|column, _| lengths[column + 1] += 1));
        let is_dense: Vec<bool> = lengths.iter().map(|&length| 2 * length > count).collect();

        let mut starts = vec![0];
        let mut rows = Vec::new();
        for (&length, &is_dense) in lengths.iter().zip(&is_dense) {
            rows.extend(0..if is_dense { count } else { length } as u32);
            starts.push(rows.len());
        }
        let mut values = vec![0.0; rows.len()];
        values[..count].fill(design.constant);
        let mut next = starts.clone();
        for row in 0..count {
            reader.row(row).for_each(|column, value| {
                let at = if is_dense[column + 1] { starts[column + 1] + row } else { next[column + 1] };
                next[column + 1] += 1;
                rows[at] = row as u32;
                values[at] = value;
            });
        }
        let max_magnitude =
            |&[start, end]: &[usize; 2]| largest(values[start..end].iter().map(|value| value.abs()));
        let max_magnitudes = starts.array_windows().map(max_magnitude).collect();
        Self {
            starts,
            rows,
            values,
            means: vec![0.0; lengths.len()],
            max_magnitudes,
            has_intercept: design.has_intercept(),
        }
    }

    pub(super) fn mean_length(&self) -> usize {
        self.values.len() / self.means.len()
    }

    #[inline]
    fn entries(&self, column: usize) -> Range<usize> {
        self.starts[column]..self.starts[column + 1]
    }

    pub(super) fn dot(&self, column: usize, dense: &[f64]) -> f64 {
        sparse_dot(&self.rows[self.entries(column)], &self.values[self.entries(column)], dense)
    }

    pub(super) fn add_to(&self, column: usize, factor: f64, dense: &mut [f64]) {
        sparse_add(&self.rows[self.entries(column)], &self.values[self.entries(column)], factor, dense);
    }

    #[inline]
    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = (usize, f64)> {
        let rows = self.rows[self.entries(column)].iter().map(|&row| row as usize);
        rows.zip(self.values[self.entries(column)].iter().copied())
    }

    /// Copies the given `columns`, with each value multiplied by its row's entry of `factors`. Dense columns are
    /// first centred at their mean under the row `weights`, because their correlation with the intercept would slow
    /// every step.
    pub(super) fn select(&self, columns: &[usize], weights: &[f64], factors: &[f64]) -> Self {
        let total: f64 = weights.iter().sum();
        let mean = |&column: &usize| {
            let is_centred = self.has_intercept && column > 0 && self.entries(column).len() == weights.len();
            if is_centred && total > 0.0 { self.dot(column, weights) / total } else { 0.0 }
        };
        let means: Vec<f64> = columns.iter().map(mean).collect();
        let length = columns.iter().map(|&column| self.entries(column).len()).sum();
        let mut starts = vec![0];
        let mut rows = Vec::with_capacity(length);
        let mut values = Vec::with_capacity(length);
        for (&column, mean) in columns.iter().zip(&means) {
            rows.extend_from_slice(&self.rows[self.entries(column)]);
            values.extend(self.column(column).map(|(row, value)| (value - mean) * factors[row]));
            starts.push(rows.len());
        }
        let max_magnitudes = columns.iter().map(|&column| self.max_magnitudes[column]).collect();
        Self { starts, rows, values, means, max_magnitudes, has_intercept: self.has_intercept }
    }
}
