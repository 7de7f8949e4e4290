//! Merges duplicate rows. Data with few distinct values has many, and one weighted row can replace all its copies.

use super::{Row, features::Features, hash::sorted_hashes};
use crate::numeric::vector::{evenly_spaced, group_sums};

/// The number of rows in which [`has_many_copies`] looks for duplicates. If there are many among so few, the distinct rows
/// number a few thousand at most.
const SAMPLE_ROWS: usize = 512;
/// Rows have many copies if at least one in this many of the sample is a duplicate.
const ROWS_PER_DUPLICATE: usize = 16;

/// Whether a sample shows that most rows of `x` have several copies.
pub(crate) fn has_many_copies(x: &Features<'_>) -> bool {
    let sample = Vec::from_iter(evenly_spaced(x.nrows(), SAMPLE_ROWS.min(x.nrows() / 8)));
    let hashes = sorted_hashes(&x.select(&sample), &|_| 0);
    hashes.array_windows().filter(|[a, b]| a.0 == b.0).count() * ROWS_PER_DUPLICATE > sample.len()
}

fn entries(row: Row<'_>) -> impl Iterator<Item = (usize, f64)> {
    row.iter().filter(|entry| entry.1 != 0.0)
}

/// For each row, the index of the first row with the same features and the same `class`. A hash collision only causes a
/// missed merge.
pub(crate) fn first_copies(x: &Features<'_>, class: &(dyn Fn(usize) -> usize + Sync)) -> Vec<usize> {
    let keys = sorted_hashes(x, &|row| class(row) as u64);
    let mut firsts: Vec<usize> = (0..x.nrows()).collect();
    let [mut own, mut other] = [(); 2].map(|()| x.reader());
    for run in keys.chunk_by(|a, b| a.0 == b.0) {
        let first = run[0].1;
        for &(_, row) in &run[1..] {
            if class(row) == class(first) && entries(own.row(row)).eq(entries(other.row(first))) {
                firsts[row] = first;
            }
        }
    }
    firsts
}

/// The distinct rows of a problem, and the position of every original row among them.
pub(crate) struct Merged {
    pub rows: Vec<usize>,
    pub positions: Vec<usize>,
}

impl Merged {
    pub(crate) fn new(firsts: Vec<usize>) -> Self {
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
    pub(crate) fn sums(&self, values: &[f64]) -> Vec<f64> {
        group_sums(&self.positions, values, self.rows.len())
    }
}
