//! Mends the dual point of a loose round of the augmented Lagrangian. It suffers most in just the directions that
//! coordinate ascent on the free rows takes.

use super::{ascent::polish, problem::TwoClass};
use crate::{numeric::vector::evenly_spaced, optimize::Point};

/// The most rows whose α are polished. These suffice, and stay in the cache from sweep to sweep.
const POLISHED_ROWS: usize = 8000;
/// From a shard they are copied, so they are fewer if they would have more values than this.
const MAX_COPIED_ENTRIES: f64 = 1e6;
/// Polishing reads at most this many rows for each row of the problem, in at most so many sweeps.
const PASSES: usize = 2;
const MAX_SWEEPS: usize = 30;

/// The slopes of the point, with those of some free rows improved.
pub(super) fn polished_derivatives(problem: TwoClass<'_>, point: &Point) -> Vec<f64> {
    let TwoClass { design, signs, costs, .. } = problem;
    let rows = chosen_rows(problem, point);
    let sums: Vec<f64> = design.transposed(&point.derivatives).iter().map(|sum| -sum).collect();
    let note = |row: usize| [signs[row], costs[row], point.derivatives[row].abs()];
    let sweep = |design: &_, [signs, costs, alpha]: [Vec<f64>; 3]| {
        let few = TwoClass { design, signs: &signs, costs: &costs, ..problem };
        let sweeps = (PASSES * problem.design.all_rows() as usize / (few.rows() + 1)).min(MAX_SWEEPS);
        polish(few, alpha, sums, point.theta[0], sweeps)
    };
    let alpha = if design.is_whole() {
        sweep(&design.with_rows(&rows), [0, 1, 2].map(|at| rows.iter().map(|&row| note(row)[at]).collect()))
    } else {
        // Every rank polishes the rows of all, as they act on one another.
        let pool = design.pool(&rows, note);
        sweep(&design.of_pool(&pool), [0, 1, 2].map(|at| pool.notes.column(at).to_vec()))
            .split_off(pool.first_own)
    };
    let mut derivatives = point.derivatives.clone();
    rows.into_iter().zip(alpha).for_each(|(row, alpha)| derivatives[row] = -signs[row] * alpha);
    derivatives
}

/// This rank's share of an even sample of the free rows.
fn chosen_rows(TwoClass { design, .. }: TwoClass<'_>, point: &Point) -> Vec<usize> {
    let free = (0..design.rows()).filter(|&row| design.has_rows() && point.curvatures[row] > 0.0);
    let count = free.clone().count();
    let room = if design.is_whole() { f64::INFINITY } else { MAX_COPIED_ENTRIES / design.entries_per_row() };
    let share = count as f64 / design.total_of(count as f64).max(1.0);
    let wanted = (share * room.min(POLISHED_ROWS as f64)).ceil() as usize;
    let mut positions = evenly_spaced(count, wanted).peekable();
    free.enumerate()
        .filter(|(position, _)| positions.next_if_eq(position).is_some())
        .map(|(_, row)| row)
        .collect()
}
