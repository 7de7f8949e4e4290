//! Tests whether one fit's columns lie in the span of another's, without keeping the rows.
//!
//! Each row is added, with a random sign, to one of a few buckets (CountSketch). The sketch is linear, so the sketch of
//! a linear combination of columns is the same combination of their sketches. The sketch of a column from different
//! rows lies outside that span, unless there are so many columns that their sketches span all buckets.

use rand::RngExt;

use crate::{
    numeric::vector::{add_scaled, dot},
    optimize::Design,
    util::random::generator,
};

/// The length of each column's sketch. A model with this many independent columns spans every sketch, so the test then
/// detects nothing.
const BUCKETS: usize = 64;
/// A column counts as inside a span if its residual is at most this fraction of its norm. This allows for a copy of the
/// data in `f32`.
const ROUNDING: f64 = 1e-5;
/// A column is left out of the orthonormal basis if its residual after the earlier columns is at most this fraction of
/// its norm, as such a residual is rounding error.
const DEPENDENT: f64 = 1e-12;

/// The CountSketch of the intercept and of each column. It is empty for a model that was saved without one.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Sketch(Vec<Vec<f64>>);

impl Sketch {
    pub(super) fn of(design: &Design<'_>) -> Self {
        let mut columns = vec![vec![0.0; BUCKETS]; design.size()];
        let (mut reader, mut random) = (design.reader(), generator(0));
        for row in 0..design.rows() {
            let (bucket, sign) = (random.random_range(0..BUCKETS), if random.random() { 1.0 } else { -1.0 });
            columns[0][bucket] += sign * f64::from(design.has_intercept());
            reader.row(row).for_each(|column, value| columns[column + 1][bucket] += sign * value);
        }
        Self(columns)
    }

    /// Whether every column of `other` may lie in the span of these columns. It is also true if a sketch is missing.
    pub(super) fn spans(&self, other: &Self) -> bool {
        let mut units: Vec<Vec<f64>> = Vec::new();
        // The normalised residual of a column after projecting out the orthonormal `units`, or `None` if its norm is at
        // most this fraction of the column's.
        let outside = |units: &[Vec<f64>], column: &[f64], fraction: f64| {
            let mut rest = column.to_vec();
            for unit in units.iter().chain(units) {
                let along = dot(unit, &rest);
                add_scaled(&mut rest, -along, unit);
            }
            let length = dot(&rest, &rest).sqrt();
            (length > fraction * dot(column, column).sqrt())
                .then(|| Vec::from_iter(rest.iter().map(|value| value / length)))
        };
        if self.0.is_empty() || self.0.iter().chain(&other.0).any(|column| column.len() != BUCKETS) {
            return true;
        }
        for column in &self.0 {
            if let Some(unit) = outside(&units, column, DEPENDENT) {
                units.push(unit);
            }
        }
        other.0.iter().all(|column| outside(&units, column, ROUNDING).is_none())
    }
}
