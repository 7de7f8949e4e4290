//! Handles large-scale columns in coordinate ascent: the few columns of wide data whose values are far larger than
//! those of all the others, such as a year beside text features.
//!
//! Untreated, they make all rows nearly parallel, and ascent converges slowly. So their weights are found in the same
//! way as the intercept, by the proximal method of multipliers (Rockafellar, 1976). At the optimum, a weight equals
//! its column's *sum*, Σ αᵢyᵢxᵢ. Within a sweep, the weight moves only a small fraction of the way from its value
//! after the last sweep to that sum.

use std::borrow::Cow;

use super::problem::TwoClass;
use crate::{
    error::Result,
    linalg::Row,
    numeric::{
        cholesky::Cholesky,
        vector::{add_scaled, dot, evenly_spaced},
    },
    optimize::Design,
    util::sorting::sort_by_number,
};

/// The number of rows from which the scales of the columns are estimated, which saves a pass over all.
const SAMPLE_ROWS: usize = 256;
/// The maximum number of large-scale columns. It is small because each is looked up in every row whose α changes.
const MAX_COLUMNS: usize = 16;
/// A column is large-scale if its mean square exceeds this fraction of the total over all columns except the
/// [`MAX_COLUMNS`] largest.
const LARGE_SCALE_FRACTION: f64 = 0.5;

struct Column {
    index: usize,
    mean_square: f64,
    /// The fraction of the way from `start` to `sum` that the weight moves.
    fraction: f64,
    /// The weight at the end of the last sweep.
    start: f64,
    /// Σ αᵢyᵢxᵢ over this column.
    sum: f64,
}

impl Column {
    fn weight(&self) -> f64 {
        self.start + self.fraction * (self.sum - self.start)
    }
}

#[derive(Default)]
pub(super) struct LargeScaleColumns(Vec<Column>);

impl LargeScaleColumns {
    /// Finds the large-scale columns of `design`, for an ascent that starts at 0. Also returns the mean ‖x‖² over the
    /// other columns. Returns `None` if there is no such column, or if the design is not [wide](Design::is_wide).
    pub(super) fn find(design: &Design<'_>) -> Option<(Self, f64)> {
        if !design.is_wide() {
            return None;
        }
        let rows = evenly_spaced(design.rows(), SAMPLE_ROWS);
        let count = rows.clone().count() as f64;
        let mut squares = vec![0.0; design.width()];
        let mut reader = design.reader();
        for row in rows {
            reader.row(row).for_each(|column, value| squares[column] += value * value / count);
        }
        let mut squares = Vec::from_iter(squares.into_iter().enumerate().filter(|column| column.1 > 0.0));
        if squares.len() <= MAX_COLUMNS {
            return None;
        }
        let (largest, ..) = squares.select_nth_unstable_by(MAX_COLUMNS, |a, b| b.1.total_cmp(&a.1));
        sort_by_number(largest, |&(_, square)| -square);
        let total_after = |count: usize| squares.iter().skip(count).map(|column| column.1).sum::<f64>();
        let threshold = LARGE_SCALE_FRACTION * total_after(MAX_COLUMNS);
        if threshold <= 0.0 {
            return None;
        }
        let large = squares.iter().take(MAX_COLUMNS).take_while(|column| column.1 > threshold);
        let columns = Vec::from_iter(large.map(|&(index, mean_square)| Column {
            index,
            mean_square,
            fraction: 1.0,
            start: 0.0,
            sum: 0.0,
        }));
        let other_square = total_after(columns.len());
        (!columns.is_empty()).then_some((Self(columns), other_square))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets each column's fraction so that it adds at most `rho` to the curvature of an average row, and updates
    /// `weights`.
    pub(super) fn set_rho(&mut self, rho: f64, weights: &mut [f64]) {
        for column in &mut self.0 {
            column.fraction = (rho / column.mean_square).min(1.0);
            weights[column.index] = column.weight();
        }
    }

    /// The ‖x‖² of `row`, with the term of each large-scale column multiplied by that column's fraction.
    pub(super) fn square(&self, row: Row<'_>) -> f64 {
        let fraction =
            |index| self.0.iter().find(|column| column.index == index).map_or(1.0, |column| column.fraction);
        row.iter().map(|(index, value)| fraction(index) * value * value).sum()
    }

    /// Updates the sums and corrects the large-scale entries of `weights`, after the caller has added `change` ·
    /// `row` to all weights.
    #[inline]
    pub(super) fn follow(&mut self, row: Row<'_>, change: f64, weights: &mut [f64]) {
        for column in &mut self.0 {
            column.sum += change * row.get(column.index);
            weights[column.index] = column.weight();
        }
    }

    /// Makes the current weights the start of the next sweep. Returns how far that moves a typical score.
    pub(super) fn end_sweep(&mut self, weights: &mut [f64]) -> f64 {
        let mut distance = 0.0;
        for column in &mut self.0 {
            column.start = column.weight();
            weights[column.index] = column.weight();
            distance += (column.weight() - column.start).abs() * column.mean_square.sqrt();
        }
        distance
    }

    /// The α nearest to `alpha` at which each column's sum equals its weight, and the `imbalance` Σ αᵢyᵢ is 0. The
    /// dual bound loses the square of any difference between sum and weight, which is large for a large-scale column.
    /// Each α changes in proportion to its distance from its nearer bound.
    pub(super) fn balanced<'a>(
        &self,
        problem: TwoClass<'_>,
        alpha: &'a [f64],
        imbalance: f64,
    ) -> Result<Cow<'a, [f64]>> {
        if self.is_empty() {
            return Ok(alpha.into());
        }
        let TwoClass { design, signs, costs, loss, .. } = problem;
        let size = 1 + self.0.len();
        let distance_to_bound = |row: usize| alpha[row].min(loss.largest_alpha(costs[row]) - alpha[row]);
        let for_each_free = |visit: &mut dyn FnMut(usize, &[f64])| {
            let mut reader = design.reader();
            let mut values = vec![design.constant; size];
            for index in (0..problem.rows()).filter(|&row| distance_to_bound(row) > 0.0) {
                let row = reader.row(index);
                values[1..]
                    .iter_mut()
                    .zip(&self.0)
                    .for_each(|(value, column)| *value = row.get(column.index));
                visit(index, &values);
            }
        };
        let mut gram = vec![0.0; size * size];
        for_each_free(&mut |row, values| {
            gram.chunks_mut(size)
                .zip(values)
                .for_each(|(line, value)| add_scaled(line, distance_to_bound(row) * value, values));
        });
        let mut factors = vec![-imbalance];
        factors.extend(self.0.iter().map(|column| column.weight() - column.sum));
        Cholesky::new(&gram, size, &|| Ok(()))?.solve(&mut factors);
        let mut balanced = alpha.to_vec();
        for_each_free(&mut |row, values| {
            balanced[row] += signs[row] * distance_to_bound(row) * dot(&factors, values).clamp(-1.0, 1.0)
        });
        Ok(balanced.into())
    }
}
