//! Equal rows. Data with few distinct values has many, and one weighted row can stand for them all.

use crate::{
    linalg::{Row, features::Features, hash::sorted_hashes},
    numeric::vector::group_sums,
};

/// A β within this share of a cap, or of 0, is there but for rounding.
const ROUNDING_FRACTION: f64 = 1e-13;

fn entries(row: Row<'_>) -> impl Iterator<Item = (usize, f64)> {
    row.iter().filter(|entry| entry.1 != 0.0)
}

/// For each row, the first row with the same features and the same `side`. A collision of hashes costs
/// only a missed merge.
pub(super) fn first_copies(x: &Features<'_>, side: &(dyn Fn(usize) -> bool + Sync)) -> Vec<usize> {
    let keys = sorted_hashes(x, &|row| u64::from(side(row)));
    let mut firsts: Vec<usize> = (0..x.nrows()).collect();
    let [mut own, mut other] = [(); 2].map(|()| x.reader());
    for run in keys.chunk_by(|a, b| a.0 == b.0) {
        let first = run[0].1;
        for &(_, row) in &run[1..] {
            if side(row) == side(first) && entries(own.row(row)).eq(entries(other.row(first))) {
                firsts[row] = first;
            }
        }
    }
    firsts
}

/// The distinct rows, and the place among them of each row.
pub(super) struct Merged {
    pub rows: Vec<usize>,
    positions: Vec<usize>,
}

impl Merged {
    pub(super) fn new(firsts: Vec<usize>) -> Self {
        let rows: Vec<usize> = (0..firsts.len()).filter(|&row| firsts[row] == row).collect();
        let mut positions = firsts;
        let mut next = 0;
        for row in 0..positions.len() {
            let is_first = positions[row] == row;
            positions[row] = if is_first { next } else { positions[positions[row]] };
            next += usize::from(is_first);
        }
        Self { rows, positions }
    }

    /// The sum of `values` over the copies of each distinct row.
    pub(super) fn sums(&self, values: &[f64]) -> Vec<f64> {
        group_sums(&self.positions, values, self.rows.len())
    }

    /// Shares out each distinct row's β by filling its copies in turn, each up to its cap.
    pub(super) fn share_out(&self, mut beta: Vec<f64>, caps: &[f64]) -> Vec<f64> {
        // The copies of a row at its bound must all be at theirs, whatever rounding leaves for a light one.
        let reaches = |(beta, cap): (&f64, f64)| beta.abs() >= cap * (1.0 - ROUNDING_FRACTION);
        let is_full: Vec<bool> = beta.iter().zip(self.sums(caps)).map(reaches).collect();
        let signs: Vec<f64> = beta.iter().map(|beta| beta.signum()).collect();
        let share = |(&position, &cap): (&usize, &f64)| {
            let left = beta[position].abs();
            // What only rounding keeps from a cap or from 0 must not pass for a free row.
            let taken = if is_full[position] || left >= cap * (1.0 - ROUNDING_FRACTION) { cap } else { left };
            beta[position] = if left - taken <= ROUNDING_FRACTION * taken { 0.0 } else { left - taken };
            signs[position] * taken
        };
        self.positions.iter().zip(caps).map(share).collect()
    }
}
