//! Tells whether one fit's columns lie in the span of another's, without the rows.
//!
//! Each row is added, with a random sign, to one of a few buckets (CountSketch). That is linear, so a combination of columns has the same
//! combination of their sketches. A column from other rows has not, unless there are so many columns that they span all buckets.

use rand::RngExt;

use crate::{
    numeric::vector::{add_scaled, dot},
    optimize::Design,
    util::random::generator,
};

const BUCKETS: usize = 64;
/// What may be left of a column outside the span, as a fraction of its length. It allows for a copy in `f32`.
const ROUNDING: f64 = 1e-5;
/// What is left of a column beyond the earlier ones is rounding below this fraction of its length.
const DEPENDENT: f64 = 1e-12;

/// For the intercept and each column. It is empty for a model that was saved without one.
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

    /// Whether nothing shows that a column of the `other` is outside the span of these.
    pub(super) fn spans(&self, other: &Self) -> bool {
        let mut units: Vec<Vec<f64>> = Vec::new();
        // What the units leave of a column, with a length of 1, unless it is less than this fraction of the column.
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
            units.extend(outside(&units, column, DEPENDENT));
        }
        other.0.iter().all(|column| outside(&units, column, ROUNDING).is_none())
    }
}
