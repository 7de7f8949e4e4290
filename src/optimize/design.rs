//! The rows as the linear solvers see them: a constant for the intercept, then the features.
//!
//! A column whose offset dwarfs its spread would cancel against the intercept in every sum. Such
//! columns are shifted as each row is read, which changes nothing but the intercept.

use super::LinearModel;
use crate::{
    Features,
    linalg::{Row, RowReader, moments::Moments, packed::Layout, vector::spread},
};

/// Rows from which offsets are estimated.
const SAMPLE_ROWS: usize = 256;
/// A column is shifted if its mean is more than this many standard deviations from 0.
const OFFSET_LIMIT: f64 = 8.0;

#[derive(Clone)]
pub(crate) struct Design<'a> {
    x: Features<'a>,
    layout: Layout,
    /// The ascending columns of `x` that are in use and, for sparse rows, the place of each column
    /// of `x` among them. `None` means all.
    subset: Option<(Vec<usize>, Vec<u32>)>,
    /// 1, or 0 for a model without an intercept.
    pub constant: f64,
    /// The stored values of all rows.
    pub stored: usize,
}

const UNUSED: u32 = u32::MAX;

impl<'a> Design<'a> {
    pub(crate) fn new(x: Features<'a>, intercept: bool) -> Self {
        let mut shift = Vec::new();
        if intercept {
            let rows: Vec<usize> = spread(x.nrows(), SAMPLE_ROWS).collect();
            let Moments { means, variances } = Moments::of(&x.select(&rows), &vec![1.0; rows.len()]);
            // A small constant in the sample is nearly always a rare indicator that was standardised.
            let far = |&(column, mean): &(u32, f64)| match variances[column as usize] {
                0.0 => mean.abs() > 1.0,
                variance => mean.abs() > OFFSET_LIMIT * variance.sqrt(),
            };
            shift.extend((0..).zip(means).filter(far));
        }
        Self::shifted(x, intercept, shift)
    }

    pub(crate) fn shifted(x: Features<'a>, intercept: bool, shift: Vec<(u32, f64)>) -> Self {
        let (stored, layout) = (x.stored(), Layout { shift, sparse: x.is_sparse() });
        Self { x, layout, subset: None, constant: f64::from(intercept), stored }
    }

    pub(crate) fn shift(&self) -> &[(u32, f64)] {
        &self.layout.shift
    }

    pub(crate) fn rows(&self) -> usize {
        self.x.nrows()
    }

    /// The number of features.
    pub(crate) fn width(&self) -> usize {
        self.subset.as_ref().map_or(self.x.ncols(), |subset| subset.0.len())
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.layout.sparse
    }

    /// Whether a Hessian is so dear that coordinate ascent on the dual should be tried first.
    pub(crate) fn is_wide(&self) -> bool {
        self.gram_cost(0.2) > 100.0 * self.pass_cost()
    }

    pub(crate) fn with_rows(&self, rows: &[usize]) -> Self {
        let x = self.x.select(rows);
        Self { stored: x.stored(), x, ..self.clone() }
    }

    /// The given ascending features only.
    pub(crate) fn with_columns(&self, columns: Vec<usize>) -> Self {
        let mut places = vec![UNUSED; if self.is_sparse() { self.width() } else { 0 }];
        if self.is_sparse() {
            columns.iter().zip(0..).for_each(|(&column, place)| places[column] = place);
        }
        Self { subset: Some((columns, places)), ..self.clone() }
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        let plain = self.subset.is_none() && self.shift().is_empty();
        Reader {
            x: &self.x,
            rows: self.x.reader(),
            plain,
            layout: &self.layout,
            subset: self.subset.as_ref(),
            columns: Vec::new(),
            values: Vec::new(),
        }
    }

    /// The mean of ‖x‖² over a sample of the rows.
    pub(crate) fn mean_square(&self) -> f64 {
        let (rows, mut reader) = (spread(self.rows(), 16 * SAMPLE_ROWS), self.reader());
        let count = rows.clone().count() as f64;
        rows.map(|row| reader.row(row).values.iter().map(|value| value * value).sum::<f64>() / count).sum()
    }

    /// The model that θ stands for on the rows as they were given.
    pub(crate) fn model(&self, theta: &[f64]) -> LinearModel {
        let outputs = theta.len() / (self.width() + 1);
        let coefficients = ndarray::Array2::from_shape_fn((outputs, self.width()), |(output, column)| {
            theta[(column + 1) * outputs + output]
        });
        self.unshifted(coefficients, |output| theta[output])
    }

    /// The same, from a θ of one column for each output.
    pub(crate) fn stacked(&self, thetas: &[Vec<f64>]) -> LinearModel {
        let coefficients =
            ndarray::Array2::from_shape_fn((thetas.len(), self.width()), |(output, column)| {
                thetas[output][column + 1]
            });
        self.unshifted(coefficients, |output| thetas[output][0])
    }

    fn unshifted(&self, coefficients: ndarray::Array2<f64>, intercept: impl Fn(usize) -> f64) -> LinearModel {
        let intercepts = coefficients
            .outer_iter()
            .enumerate()
            .map(|(output, weights)| intercept(output) - self.offset(weights));
        LinearModel { intercepts: intercepts.collect(), coefficients }
    }

    /// The inverse of [`Self::model`].
    pub(crate) fn theta(&self, model: &LinearModel) -> Vec<f64> {
        let outputs = model.intercepts.iter().zip(model.coefficients.outer_iter());
        let intercepts =
            outputs.map(|(intercept, weights)| self.constant * (intercept + self.offset(weights)));
        intercepts.chain(model.coefficients.t().iter().copied()).collect()
    }

    fn offset(&self, weights: ndarray::ArrayView1<'_, f64>) -> f64 {
        self.shift().iter().map(|&(column, by)| weights[column as usize] * by).sum()
    }
}

/// Lends out the features of each row of a [`Design`].
pub(crate) struct Reader<'a> {
    x: &'a Features<'a>,
    rows: RowReader<'a>,
    plain: bool,
    layout: &'a Layout,
    subset: Option<&'a (Vec<usize>, Vec<u32>)>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Reader<'_> {
    #[inline(always)]
    pub(crate) fn row(&mut self, index: usize) -> Row<'_> {
        if self.plain { self.rows.row(index) } else { self.altered(index) }
    }

    /// Announces a row that will soon be read.
    #[inline(always)]
    pub(crate) fn prefetch(&self, index: usize) {
        self.x.prefetch(index);
    }

    #[inline(never)]
    fn altered(&mut self, index: usize) -> Row<'_> {
        let Self { rows, layout, subset, columns, values, .. } = self;
        let row = rows.row(index);
        if row.columns.is_some() {
            let (most, mut count) = (row.values.len() + layout.shift.len() + 1, 0);
            columns.resize(most, 0);
            values.resize(most, 0.0);
            layout.for_each_shifted(row, |column, value| {
                let place = subset.map_or(column as u32, |subset| subset.1[column]);
                (columns[count], values[count]) = (place, value);
                count += usize::from(place != UNUSED);
            });
            return Row { columns: Some(&columns[..count]), values: &values[..count] };
        }
        values.clear();
        values.extend_from_slice(row.values);
        layout.shift.iter().for_each(|&(column, by)| values[column as usize] -= by);
        if let Some((kept, _)) = subset {
            kept.iter().enumerate().for_each(|(place, &column)| values[place] = values[column]);
            values.truncate(kept.len());
        }
        Row { columns: None, values }
    }
}
