//! A design stored column by column, for coordinate descent.

use super::Design;

/// The constant, and then the features. A column that is more than half full is centred, as the
/// intercept would otherwise slow its every step.
pub(super) struct Columns {
    starts: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
    /// What was subtracted from each column.
    pub means: Vec<f64>,
    /// The largest absolute value in each column.
    pub peaks: Vec<f64>,
}

impl Columns {
    pub(super) fn new(design: &Design<'_>) -> Self {
        let (count, size, mut reader) = (design.rows(), design.width() + 1, design.reader());
        let (mut lengths, mut means) = (vec![0; size], vec![0.0; size]);
        for row in 0..count {
            reader.row(row).for_each(|column, value| {
                lengths[column + 1] += 1;
                means[column + 1] += value / count as f64;
            });
        }
        lengths[0] = count;
        let is_full: Vec<bool> = lengths.iter().map(|&length| 2 * length > count).collect();
        let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for column in 0..size {
            means[column] *= design.constant * f64::from(is_full[column]);
            let length = if is_full[column] { count } else { lengths[column] };
            rows.extend(0..length as u32);
            values.resize(rows.len(), if column == 0 { design.constant } else { -means[column] });
            starts.push(rows.len());
        }
        let mut next = starts.clone();
        for row in 0..count {
            reader.row(row).for_each(|column, value| {
                let at = if is_full[column + 1] { starts[column + 1] + row } else { next[column + 1] };
                next[column + 1] += 1;
                rows[at] = row as u32;
                values[at] += value;
            });
        }
        let peak = |&[start, end]: &[usize; 2]| {
            crate::linalg::vector::largest(values[start..end].iter().map(|value| value.abs()))
        };
        Self { peaks: starts.array_windows().map(peak).collect(), starts, rows, values, means }
    }

    pub(super) fn dot(&self, column: usize, dense: &[f64]) -> f64 {
        let entries = self.starts[column]..self.starts[column + 1];
        crate::linalg::vector::sparse_dot(&self.rows[entries.clone()], &self.values[entries], dense)
    }

    pub(super) fn add_to(&self, column: usize, factor: f64, dense: &mut [f64]) {
        let entries = self.starts[column]..self.starts[column + 1];
        crate::linalg::vector::sparse_add(&self.rows[entries.clone()], &self.values[entries], factor, dense);
    }

    /// The given columns, with each value times its row's factor.
    pub(super) fn scaled(&self, set: &[usize], factors: &[f64]) -> Self {
        let length = set.iter().map(|&column| self.starts[column + 1] - self.starts[column]).sum();
        let (mut starts, mut rows, mut values) =
            (vec![0], Vec::with_capacity(length), Vec::with_capacity(length));
        for &column in set {
            rows.extend_from_slice(&self.rows[self.starts[column]..self.starts[column + 1]]);
            values.extend(self.column(column).map(|(row, value)| value * factors[row]));
            starts.push(rows.len());
        }
        let [means, peaks] =
            [&self.means, &self.peaks].map(|all| set.iter().map(|&column| all[column]).collect());
        Self { starts, rows, values, means, peaks }
    }

    #[inline]
    pub(super) fn column(&self, column: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.starts[column]..self.starts[column + 1];
        self.rows[entries.clone()].iter().map(|&row| row as usize).zip(self.values[entries].iter().copied())
    }
}
