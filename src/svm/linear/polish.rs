//! Improves the dual point of an inexactly solved round of the augmented Lagrangian. Its error is largest in exactly
//! the directions that coordinate ascent on the free rows corrects.

use super::{ascent::polish, problem::TwoClass};
use crate::{numeric::vector::evenly_spaced, optimize::Point};

/// The maximum number of rows whose α is polished. This many suffice, and they stay in the CPU cache between sweeps.
const POLISHED_ROWS: usize = 8000;
/// The maximum number of stored values in the polished rows of a shard, because those rows are copied into memory.
const MAX_COPIED_ENTRIES: f64 = 1e6;
/// Polishing reads at most as many rows as this many passes over the whole problem, so that it stays cheap.
const PASSES: usize = 2;

/// The loss derivatives of `point`, with those of a sample of the free rows improved by up to `max_sweeps` of
/// coordinate ascent.
pub(super) fn polished_derivatives(problem: TwoClass<'_>, point: &Point, max_sweeps: usize) -> Vec<f64> {
    let TwoClass { design, signs, costs, .. } = problem;
    let rows = chosen_rows(problem, point);
    let sums: Vec<f64> = design.transposed(&point.derivatives).iter().map(|sum| -sum).collect();
    let data_of = |row: usize| [signs[row], costs[row], point.derivatives[row].abs()];
    let sweep = |design: &_, [signs, costs, alpha]: [Vec<f64>; 3]| {
        let few = TwoClass { design, signs: &signs, costs: &costs, ..problem };
        let sweeps = (PASSES * problem.design.all_rows() as usize / (few.rows() + 1)).min(max_sweeps);
        polish(few, alpha, sums, point.theta[0], sweeps)
    };
    let alpha = if design.is_in_memory() {
        sweep(
            &design.with_rows(&rows),
            [0, 1, 2].map(|at| rows.iter().map(|&row| data_of(row)[at]).collect()),
        )
    } else {
        // Every rank polishes the chosen rows of all ranks, because their α depend on one another.
        let pool = design.pool(&rows, data_of);
        sweep(&design.of_pool(&pool), [0, 1, 2].map(|at| pool.row_data.column(at).to_vec()))
            .split_off(pool.first_own)
    };
    let mut derivatives = point.derivatives.clone();
    rows.into_iter().zip(alpha).for_each(|(row, alpha)| derivatives[row] = -signs[row] * alpha);
    derivatives
}

/// This rank's part of an evenly spaced sample of the free rows: those with positive curvature at `point`.
fn chosen_rows(TwoClass { design, .. }: TwoClass<'_>, point: &Point) -> Vec<usize> {
    let free = (0..design.rows()).filter(|&row| design.has_rows() && point.curvatures[row] > 0.0);
    let count = free.clone().count();
    let max_rows =
        if design.is_in_memory() { f64::INFINITY } else { MAX_COPIED_ENTRIES / design.entries_per_row() };
    let fraction = count as f64 / design.total_of(count as f64).max(1.0);
    let sample_size = (fraction * max_rows.min(POLISHED_ROWS as f64)).ceil() as usize;
    let mut positions = evenly_spaced(count, sample_size).peekable();
    free.enumerate()
        .filter(|(position, _)| positions.next_if_eq(position).is_some())
        .map(|(_, row)| row)
        .collect()
}
