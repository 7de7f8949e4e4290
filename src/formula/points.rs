//! Fixed rows, such as support vectors, with which a formula compares its input.

use std::sync::Arc;

use crate::{
    error::Result,
    linalg::{CsrMatrix, Matrix, features::AsFeatures},
    tiles::packed::{CANCELLATION_LIMIT, Layout},
    util::memory::require_memory,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Measure {
    /// The dot product.
    Product,
    /// exp(−γd) for this γ, where d is the squared distance.
    Rbf(f64),
}

pub(crate) struct Points {
    pub measure: Measure,
    /// Holds a shift that is subtracted from both the input and the points, to avoid cancellation in distances.
    pub layout: Layout,
    /// The columns in which some shifted point is not 0, ascending.
    pub columns: Vec<usize>,
    /// The model's own rows, which are not shifted.
    pub rows: Arc<Matrix>,
    /// The squared norm of each point, after the shift.
    pub squares: Vec<f64>,
    /// The number of non-zero values in the points, after the shift.
    entries: usize,
}

impl Points {
    /// Whether squared distances must be computed from differences, because ‖a‖² + ‖b‖² − 2a·b would lose too many
    /// digits to cancellation for an RBF kernel with this `gamma`.
    pub(crate) fn needs_differences(&self, gamma: f64) -> bool {
        self.squares.iter().any(|square| gamma * square > CANCELLATION_LIMIT)
    }

    /// The shifted points, with a column for each of `columns`.
    pub(crate) fn shifted(&self) -> Result<CsrMatrix> {
        let mut shifted = CsrMatrix::reserved(self.columns.len(), self.rows.nrows(), self.entries)?;
        for row in 0..self.rows.nrows() {
            self.layout.for_each_shifted(self.rows.entries(row), |column, value| {
                if value != 0.0 {
                    shifted.push(self.columns.partition_point(|&used| used < column), value);
                }
            });
            shifted.end_row();
        }
        Ok(shifted)
    }

    pub(super) fn new(rows: &Arc<Matrix>, measure: Measure) -> Result<Self> {
        require_memory(
            "the formula of a model",
            rows.nrows() + rows.ncols() + Layout::working_memory(&rows.as_features()),
        )?;
        let layout = Layout::of(&rows.as_features(), measure != Measure::Product);
        let (mut is_used, mut squares, mut entries) = (vec![false; rows.ncols()], vec![0.0; rows.nrows()], 0);
        for (row, square) in squares.iter_mut().enumerate() {
            layout.for_each_shifted(rows.entries(row), |column, value| {
                *square += value * value;
                entries += usize::from(value != 0.0);
                is_used[column] |= value != 0.0;
            });
        }
        let columns = (0..rows.ncols()).filter(|&column| is_used[column]).collect();
        Ok(Self { measure, layout, columns, rows: rows.clone(), squares, entries })
    }
}
