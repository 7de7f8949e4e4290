//! The copy of the rows that tile products read: shifted, in one precision, dense or sparse.
//!
//! Distances do not change when every row is shifted, and a shift by the columns' medians does two
//! jobs. It removes the offsets that would cancel in ‖a‖² + ‖b‖² − 2a·b, and it turns a column that
//! mostly has one value, such as a standardised indicator, back into zeros that can be skipped.

use rayon::prelude::*;

use super::{
    CsrMatrix, Row,
    features::Features,
    simd::{Real, dispatch},
    vector::{dot, spread},
};

/// Rows from which the medians and the density are estimated.
const SAMPLE_ROWS: usize = 63;
/// Below this share of non-zeros the sparse tile is the faster one.
const SPARSE_DENSITY: f64 = 0.4;

/// How rows are to be packed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    /// What is subtracted from each row: the ascending columns where that is not 0, with the value.
    pub shift: Vec<(u32, f64)>,
    pub sparse: bool,
}

impl Layout {
    /// Depends on the values alone, so every storage of one matrix gives the same model.
    pub(crate) fn of(x: &Features<'_>, centre: bool) -> Self {
        let sample = spread(x.nrows(), SAMPLE_ROWS);
        let (count, mut reader) = (sample.clone().count(), x.reader());
        let mut entries = Vec::new();
        for row in sample {
            entries.extend(reader.row(row).iter().filter(|entry| entry.1 != 0.0));
        }
        entries.sort_by_key(|entry| entry.0);
        let (mut shift, mut kept, mut values) = (Vec::new(), 0, Vec::new());
        for column in entries.chunk_by(|a, b| a.0 == b.0) {
            values.clear();
            values.extend(column.iter().map(|entry| entry.1));
            values.resize(count, 0.0);
            let median =
                if centre { *values.select_nth_unstable_by(count / 2, f64::total_cmp).1 } else { 0.0 };
            kept += values.iter().filter(|&&value| value != median).count();
            if median != 0.0 {
                shift.push((column[0].0 as u32, median));
            }
        }
        Self { shift, sparse: (kept as f64) < SPARSE_DENSITY * (count * x.ncols()) as f64 }
    }

    /// Visits the entries of `row` − shift that are not zero, by ascending column.
    #[inline(always)]
    pub(crate) fn for_each_shifted(&self, row: Row<'_>, mut visit: impl FnMut(usize, f64)) {
        let mut shift = &self.shift[..];
        row.for_each(|column, mut value| {
            while let [(at, amount), rest @ ..] = shift
                && *at as usize <= column
            {
                if *at as usize == column {
                    value -= amount
                } else {
                    visit(*at as usize, -amount)
                }
                shift = rest;
            }
            if value != 0.0 {
                visit(column, value);
            }
        });
        shift.iter().for_each(|&(at, amount)| visit(at as usize, -amount));
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Values<T> {
    /// Row-major.
    Dense(Vec<T>),
    Sparse(CsrMatrix<T>),
}

#[derive(Clone, Debug)]
pub(crate) struct Packed<T> {
    pub width: usize,
    pub values: Values<T>,
    /// ‖row‖² of each shifted row.
    pub squares: Vec<f64>,
}

impl<T: Real> Packed<T> {
    pub(crate) fn new(x: &Features<'_>, layout: &Layout) -> Self {
        let (width, mut squares) = (x.ncols(), vec![0.0; x.nrows()]);
        let mut origin = vec![0.0; if layout.sparse && x.is_sparse() { 0 } else { width }];
        layout
            .shift
            .iter()
            .take(origin.len())
            .for_each(|&(column, amount)| origin[column as usize] = -amount);
        let values = if layout.sparse {
            let (mut matrix, mut reader, mut entries) =
                (CsrMatrix::with_capacity(width, 0), x.reader(), Vec::new());
            for (row, square) in squares.iter_mut().enumerate() {
                let (row, mut count) = (reader.row(row), 0);
                entries.resize(entries.len().max(row.values.len() + layout.shift.len() + 1), (0, 0.0));
                // Which entries are zero cannot be predicted, so they are dropped without a branch.
                let mut keep = |column: usize, value: f64| {
                    entries[count] = (column, value);
                    count += usize::from(value != 0.0);
                };
                if row.columns.is_some() {
                    layout.for_each_shifted(row, keep);
                } else {
                    row.values
                        .iter()
                        .zip(&origin)
                        .enumerate()
                        .for_each(|(column, (value, origin))| keep(column, value + origin));
                }
                matrix.push_row(entries[..count].iter().map(|&(column, value)| (column, T::of(value))));
                *square = entries[..count].iter().map(|entry| entry.1 * entry.1).sum();
            }
            Values::Sparse(matrix)
        } else {
            let mut values = vec![T::ZERO; x.nrows() * width];
            values.par_chunks_mut(width).zip(&mut squares).enumerate().with_min_len(512).for_each_init(
                || (x.reader(), origin.clone()),
                |(reader, shifted), (row, (out, square))| {
                    shifted.copy_from_slice(&origin);
                    dispatch!(|simd| {
                        reader.row(row).add_to(simd, 1.0, shifted);
                        out.iter_mut().zip(&*shifted).for_each(|(out, &value)| *out = T::of(value));
                    });
                    *square = dot(shifted, shifted);
                },
            );
            Values::Dense(values)
        };
        Self { width, values, squares }
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.values, Values::Sparse(_))
    }

    /// Roughly, the multiplications in one product of two rows.
    pub(crate) fn product_cost(&self) -> f64 {
        match &self.values {
            Values::Dense(_) => self.width as f64,
            Values::Sparse(x) => 1.5 * x.values().len() as f64 / x.nrows().max(1) as f64,
        }
    }
}
