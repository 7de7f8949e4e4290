//! *Heavy* columns for coordinate ascent: a few of wide data that outweigh all the others, as a year beside a text does.
//!
//! Left as they are, they make all rows nearly parallel, and ascent crawls. So their weights are found as the intercept is, by
//! the proximal method of multipliers (Rockafellar, 1976). At the optimum a weight equals its column's *sum*, Σ αᵢyᵢxᵢ. Within a
//! sweep it goes only a small share of the way there, from where the last sweep left it.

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

/// The rows from which the sizes of the columns are estimated.
const SAMPLE_ROWS: usize = 256;
/// Each heavy column is looked up in every row that moves, so there are at most so many.
const MAX_COLUMNS: usize = 16;
/// A column is heavy if its squares are above this share of those of all but the largest columns together.
const LARGE_SCALE_FRACTION: f64 = 0.5;

struct Column {
    index: usize,
    mean_square: f64,
    /// The share of the way from `start` to `sum` that the weight goes.
    share: f64,
    /// The weight at the end of the last sweep.
    start: f64,
    sum: f64,
}

impl Column {
    fn weight(&self) -> f64 {
        self.start + self.share * (self.sum - self.start)
    }
}

#[derive(Default)]
pub(super) struct LargeScaleColumns(Vec<Column>);

impl LargeScaleColumns {
    /// For an ascent from 0, with the mean ‖x‖² of the other columns, unless none is heavy. Data that is not wide has none.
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
        sort_by_number(&mut squares, |&(_, square)| -square);
        let total_after = |count: usize| squares.iter().skip(count).map(|column| column.1).sum::<f64>();
        let least = Some(LARGE_SCALE_FRACTION * total_after(MAX_COLUMNS)).filter(|&least| least > 0.0)?;
        let heavy = squares.iter().take(MAX_COLUMNS).take_while(|column| column.1 > least);
        let columns = Vec::from_iter(heavy.map(|&(index, mean_square)| Column {
            index,
            mean_square,
            share: 1.0,
            start: 0.0,
            sum: 0.0,
        }));
        let light_square = total_after(columns.len());
        (!columns.is_empty()).then_some((Self(columns), light_square))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lets each column add `rho` to the curvature of a row, on average.
    pub(super) fn set_rho(&mut self, rho: f64, weights: &mut [f64]) {
        for column in &mut self.0 {
            column.share = (rho / column.mean_square).min(1.0);
            weights[column.index] = column.weight();
        }
    }

    /// ‖x‖², of which each heavy column counts by its share.
    pub(super) fn square(&self, row: Row<'_>) -> f64 {
        let share =
            |index| self.0.iter().find(|column| column.index == index).map_or(1.0, |column| column.share);
        row.iter().map(|(index, value)| share(index) * value * value).sum()
    }

    /// Corrects the `weights`, to which `change` times the `row` has been added in full.
    #[inline]
    pub(super) fn follow(&mut self, row: Row<'_>, change: f64, weights: &mut [f64]) {
        for column in &mut self.0 {
            column.sum += change * row.get(column.index);
            weights[column.index] = column.weight();
        }
    }

    /// Starts the next sweep from the present weights. Returns how far that moves a typical score.
    pub(super) fn end_sweep(&mut self, weights: &mut [f64]) -> f64 {
        let mut distance = 0.0;
        for column in &mut self.0 {
            column.start = column.weight();
            weights[column.index] = column.weight();
            distance += (column.weight() - column.start).abs() * column.mean_square.sqrt();
        }
        distance
    }

    /// The nearest α at which each sum is its weight, and the `imbalance` is 0. A dual bound loses the square of what a sum is
    /// off, which is much in large units. Each row moves in proportion to its distance from a bound.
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
        let room = |row: usize| alpha[row].min(loss.largest_alpha(costs[row]) - alpha[row]);
        let for_each_free = |visit: &mut dyn FnMut(usize, &[f64])| {
            let mut reader = design.reader();
            let mut values = vec![design.constant; size];
            for index in (0..problem.rows()).filter(|&row| room(row) > 0.0) {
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
                .for_each(|(line, value)| add_scaled(line, room(row) * value, values));
        });
        let mut factors = vec![-imbalance];
        factors.extend(self.0.iter().map(|column| column.weight() - column.sum));
        Cholesky::new(&gram, size, &|| Ok(()))?.solve(&mut factors);
        let mut balanced = alpha.to_vec();
        for_each_free(&mut |row, values| {
            balanced[row] += signs[row] * room(row) * dot(&factors, values).clamp(-1.0, 1.0)
        });
        Ok(balanced.into())
    }
}
