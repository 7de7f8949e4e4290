//! Merges duplicate rows. Data with few distinct values has many, and one weighted row can replace all its copies.

use crate::{
    linalg::{Row, features::Features, hash::sorted_hashes},
    numeric::vector::group_sums,
};

/// A β within this relative distance of its upper bound, or of 0, differs from it only by rounding and is set to it.
const ROUNDING_FRACTION: f64 = 1e-13;

fn entries(row: Row<'_>) -> impl Iterator<Item = (usize, f64)> {
    row.iter().filter(|entry| entry.1 != 0.0)
}

/// For each row, the index of the first row with the same features and the same `side`. A hash collision only causes a
/// missed merge.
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

/// The distinct rows of a problem, and the position of every original row among them.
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

    /// Distributes each distinct row's `beta` over its copies, filling them in turn, each up to its entry of `caps`.
    pub(super) fn distribute(&self, mut beta: Vec<f64>, caps: &[f64]) -> Vec<f64> {
        // If a merged row is at its bound, every copy must be at its own, even where rounding would leave a copy of
        // small weight short.
        let reaches = |(beta, cap): (&f64, f64)| beta.abs() >= cap * (1.0 - ROUNDING_FRACTION);
        let is_full: Vec<bool> = beta.iter().zip(self.sums(caps)).map(reaches).collect();
        let signs: Vec<f64> = beta.iter().map(|beta| beta.signum()).collect();
        let copy_beta = |(&position, &cap): (&usize, &f64)| {
            let left = beta[position].abs();
            // A β that misses its bound or 0 only by rounding must not be mistaken for a free support vector.
            let taken = if is_full[position] || left >= cap * (1.0 - ROUNDING_FRACTION) { cap } else { left };
            beta[position] = if left - taken <= ROUNDING_FRACTION * taken { 0.0 } else { left - taken };
            signs[position] * taken
        };
        self.positions.iter().zip(caps).map(copy_beta).collect()
    }
}
