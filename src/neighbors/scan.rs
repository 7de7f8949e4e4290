//! Brute-force search for the neighbours of one row, by its exact distance to every training row.

use std::cmp::Reverse;

use super::{
    distance::Distance,
    shortlist::{Neighbor, Tie, WEIGHT_ROUNDING},
    vote::Weighting,
};
use crate::{
    formula::{Routine, Work},
    linalg::{Matrix, Row},
};

/// The formula routine of a [`Knn`](super::Knn). It computes each class's fraction of the votes for one row.
pub(super) struct Scan {
    /// The training rows, after [`Distance::prepared`].
    pub x: Matrix,
    pub targets: Vec<usize>,
    pub weights: Vec<f64>,
    pub neighbors: usize,
    pub weighting: Weighting,
    pub distance: Distance,
}

impl Routine for Scan {
    #[cfg(feature = "onnx")]
    fn name(&self) -> &'static str {
        "`Knn`"
    }

    fn reserve(&self, work: &mut Work) {
        work.queue.reserve(self.targets.len());
        work.entries.reserve(self.targets.len());
    }

    fn run(&self, query: Row<'_>, work: &mut Work, fractions: &mut [f64]) {
        // Non-negative floats sort in the same order as their bit patterns.
        let key = |row| Reverse((self.distance.square(query, self.x.entries(row)).to_bits(), row));
        work.queue.extend((0..self.targets.len()).map(key));
        let k = self.neighbors as f64;
        let mut total = 0.0;
        let mut last = 0.0;
        while let Some(Reverse((bits, row))) = work.queue.pop() {
            let square = f64::from_bits(bits);
            if total < k * (1.0 - WEIGHT_ROUNDING) {
                total += self.weights[row];
                last = square;
            } else if square > Tie::end(last) {
                break;
            }
            work.entries.push((row, square));
        }
        let tie = Tie::new(last, k, work.entries.iter().map(|&(row, square)| (square, self.weights[row])));
        let neighbor = |&(row, square): &(usize, f64)| Neighbor {
            row,
            distance: self.distance.of_square(square),
            weight: tie.weight(square, self.weights[row]),
        };
        // A distance that overflows makes the vote fractions NaN.
        let checked = |neighbor: Neighbor| match neighbor.distance {
            f64::INFINITY => Neighbor { weight: f64::NAN, ..neighbor },
            _ => neighbor,
        };
        self.weighting.vote(work.entries.iter().map(neighbor).map(checked), &self.targets, fractions);
    }
}
