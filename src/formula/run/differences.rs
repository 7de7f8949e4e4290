//! An RBF kernel computed from the differences between a row and each point. It is slower than `Panels`, and is used
//! where the points' norms are so large that ‖a‖² + ‖b‖² − 2a·b would suffer cancellation.

use std::sync::Arc;

use crate::{
    formula::{Points, Routine, Work},
    linalg::{CsrMatrix, Row},
};

pub(super) struct Differences {
    pub points: Arc<Points>,
    /// The shifted points, with a column for each of `points.columns`.
    pub rows: CsrMatrix,
    pub gamma: f64,
}

impl Routine for Differences {
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str {
        "differences"
    }

    fn reserve(&self, work: &mut Work) {
        work.entries.reserve(self.points.columns.len());
    }

    fn run(&self, row: Row<'_>, Work { entries, .. }: &mut Work, out: &mut [f64]) {
        let Points { layout, columns, .. } = &*self.points;
        // The row's sum of squares over the columns in which every point is 0.
        let mut outside = 0.0;
        layout.for_each_shifted(row, |column, value| match columns.binary_search(&column) {
            Ok(position) => entries.push((position, value)),
            Err(_) => outside += value * value,
        });
        for (point, out) in out.iter_mut().enumerate() {
            *out = (-self.gamma * (outside + squared_distance(entries, self.rows.row(point)))).exp();
        }
    }
}

/// The squared distance between two sparse rows, each sorted by position.
fn squared_distance(entries: &[(usize, f64)], (positions, values): (&[u32], &[f64])) -> f64 {
    let mut entries = entries.iter().peekable();
    let mut sum = 0.0;
    for (&position, value) in positions.iter().zip(values) {
        while let Some((_, alone)) = entries.next_if(|entry| entry.0 < position as usize) {
            sum += alone * alone;
        }
        let other = entries.next_if(|entry| entry.0 == position as usize).map_or(0.0, |entry| entry.1);
        sum += (value - other).powi(2);
    }
    sum + entries.map(|(_, alone)| alone * alone).sum::<f64>()
}
