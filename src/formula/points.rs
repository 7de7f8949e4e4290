//! Fixed rows, such as support vectors, with which a formula compares its input.

use std::sync::Arc;

use super::{Formula, Operation, Value};
use crate::{
    error::Result,
    linalg::{
        CsrMatrix,
        features::Features,
        packed::{CANCELLATION_LIMIT, Layout},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    Product,
    /// exp(−γd) for this γ, where d is the squared distance.
    Rbf(f64),
}

pub(crate) struct Points {
    pub measure: Measure,
    /// Its shift is subtracted from the input, and has been from the points. It keeps a distance from cancelling.
    pub layout: Layout,
    /// The columns in which some point is not 0, ascending.
    pub columns: Vec<usize>,
    /// A row for each point, and a column for each of `columns`.
    pub rows: CsrMatrix,
    /// ‖point‖².
    pub squares: Vec<f64>,
}

impl Points {
    /// Whether a squared distance must come from differences, as ‖a‖² + ‖b‖² − 2a·b would cancel.
    pub(crate) fn needs_differences(&self, gamma: f64) -> bool {
        self.squares.iter().any(|square| gamma * square > CANCELLATION_LIMIT)
    }
}

impl Formula {
    /// A column for each row of `points`.
    pub(crate) fn compare(&mut self, x: Value, points: &Features<'_>, measure: Measure) -> Result<Value> {
        x.require_width(points.ncols())?;
        let layout = Layout::of(points, measure != Measure::Product);
        let mut shifted = CsrMatrix::with_capacity(points.ncols(), 0);
        let mut reader = points.reader();
        for row in 0..points.nrows() {
            layout.for_each_shifted(reader.row(row), |column, value| shifted.push(column, value));
            shifted.end_row();
        }
        let mut columns: Vec<usize> = shifted.columns().iter().map(|&column| column as usize).collect();
        columns.sort_unstable();
        columns.dedup();
        let place = |&column: &u32| columns.partition_point(|&used| used < column as usize) as u32;
        let rows = CsrMatrix::from_parts(
            columns.len(),
            shifted.row_starts().to_vec(),
            shifted.columns().iter().map(place).collect(),
            shifted.values().to_vec(),
        );
        let squares = (0..rows.nrows()).map(|row| rows.row(row).1.iter().map(|value| value * value).sum());
        let squares = squares.collect();
        let points_node = Operation::Compare(Arc::new(Points { measure, layout, columns, rows, squares }));
        Ok(self.push(points_node, &[x], points.nrows()))
    }
}
