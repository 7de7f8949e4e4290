//! Decides the class of most rows in `f32`, which takes half the time.
//!
//! Each score comes with a worst-case bound on its error. A row is decided only if its class is the same for all scores
//! within those bounds, so it is the class that `f64` gives. The other rows are left for that.
//!
//! Bounds are counted in ε, which is two roundings (Higham, Accuracy and Stability, section 3.1). The spare half covers
//! the terms of second order, and the error of `f64` itself.

use std::borrow::Cow;

use super::machine::Machine;
use crate::{
    kernel::{
        cutoff::{negligible, squared_cutoff},
        expansion::{Batches, Expansion, LONGEST_SUM, Sum, Support, expand},
        function::{Function, Kind},
        magnitudes::{MODERATE, bound},
        points::Points,
        space::Space,
    },
    numeric::{simd::Real, vector::largest},
    tiles::{packed::Packed, strip::longest_sum},
};

/// Beside the additions of a product: rounding both rows, and the steps from the product to an exponent or a base.
const OTHER_ROUNDINGS: f64 = 10.0;
/// Of the exponential or the tanh, and of β and its product with the value.
const VALUE_ROUNDINGS: f64 = 10.0;
/// Up to this relative error, the terms of second order are small.
const MAX_RELATIVE_ERROR: f64 = 0.05;
/// What is written for a row that `f32` cannot decide.
const UNDECIDED: f64 = -1.0;

#[derive(Clone, Debug)]
pub(super) struct Screen {
    rows: Packed<f32>,
    /// Of the support vectors.
    largest_norm: f64,
    /// Each support vector, and its largest |β| in any machine.
    positions: Vec<usize>,
    sizes: Vec<f64>,
    /// Σ size · root, where a root is as in [`Magnitudes`](crate::kernel::magnitudes::Magnitudes).
    mass: f64,
}

/// What decides a row from its sums.
pub(super) struct Ballot<'a> {
    pub machines: &'a [Machine],
    pub constants: &'a [f64],
    pub classes: usize,
}

impl Screen {
    /// `None` if the numbers are beyond `f32`.
    pub(super) fn new(function: &Function, rows: &Packed<f64>, sums: &[Sum<'_>]) -> Option<Self> {
        let mut sizes = vec![0.0f64; rows.squares.len()];
        for (&at, beta) in
            sums.iter().flat_map(|(positions, coefficients)| positions.iter().zip(*coefficients))
        {
            sizes[at] = sizes[at].max(beta.abs());
        }
        let root = |&square: &f64| bound(function, square).sqrt();
        let mass = rows.squares.iter().map(root).zip(&sizes).map(|(root, size)| root * size).sum();
        let largest_square = largest(rows.squares.iter().copied());
        let scales =
            [largest_square, function.gamma, largest(sizes.iter().copied()), bound(function, largest_square)];
        let suits = function.kind != Kind::Linear && scales.iter().all(|scale| MODERATE.contains(scale));
        suits.then(|| Self {
            rows: rows.to_single(),
            largest_norm: largest_square.sqrt(),
            positions: (0..sizes.len()).collect(),
            sizes,
            mass,
        })
    }

    /// The class of each target, where `f32` can tell.
    pub(super) fn decide<'a>(
        &'a self,
        targets: &Space<'_>,
        (mut sums, batches): (Vec<Sum<'a>>, Option<&'a Batches>),
        ballot: &Ballot<'_>,
    ) -> Vec<Option<usize>> {
        let function = targets.function;
        // The error of an RBF value is relative to the value, so the first sum is Σ size · K.
        let weighed = if function.kind == Kind::Rbf { self.sizes.len() } else { 0 };
        sums.insert(0, (&self.positions[..weighed], &self.sizes[..weighed]));
        let points = Points::Packed { rows: Cow::Borrowed(&self.rows), by_differences: false };
        let decide_strip = |expansion: &mut Expansion<'_, f32>, out: &mut [f64]| {
            let mut errors = self.errors(function, &expansion.loaded);
            let mut votes = Votes::new(out.len(), ballot.classes);
            expansion.for_each(&mut |sum, values| match sum.checked_sub(1) {
                None => {
                    errors.iter_mut().zip(values).for_each(|(error, size)| error.fixed += error.share * *size)
                }
                Some(machine) => {
                    let scores = values.iter().map(|value| value + ballot.constants[machine]);
                    votes.add(
                        ballot.machines[machine].classes,
                        scores.zip(errors.iter().map(|error| error.fixed)),
                    );
                }
            });
            for (row, out) in out.iter_mut().enumerate() {
                *out = votes.sure_winner(row).map_or(UNDECIDED, |class| class as f64);
            }
        };
        let classes = expand(targets, &Support { points, sums, batches }, 1, &decide_strip);
        classes.iter().map(|&class| (class != UNDECIDED).then_some(class as usize)).collect()
    }

    fn errors(&self, function: &Function, targets: &Points<'_, f32>) -> Vec<ErrorBound> {
        let Points::Packed { rows, .. } = targets else { unreachable!("only formulas are screened") };
        let of_row = |(row, &square): (usize, &f64)| {
            let product = longest_sum(rows.terms(row), rows.is_sparse()) as f64 + OTHER_ROUNDINGS;
            self.error(function, square, product)
        };
        rows.squares.iter().enumerate().map(of_row).collect()
    }

    /// For a target with this ‖x‖², whose products have so many roundings.
    fn error(&self, function: &Function, square: f64, product: f64) -> ErrorBound {
        let epsilon = <f32 as Real>::EPSILON;
        let of_value = match function.kind {
            Kind::Rbf => {
                // A support vector with a larger norm than this is out of reach.
                let other = self.largest_norm.min(square.sqrt() + squared_cutoff::<f32>(function).sqrt());
                function.gamma * (square.sqrt() + other).powi(2) * (product + OTHER_ROUNDINGS) / 2.0
            }
            Kind::Polynomial(degree) => f64::from(degree) * product,
            _ => product,
        };
        let share = epsilon * (of_value + VALUE_ROUNDINGS + LONGEST_SUM as f64);
        // This also covers whatever underflows.
        let dropped = 2.0 * negligible::<f32>() * self.mass.max(1.0);
        match function.kind {
            _ if share > MAX_RELATIVE_ERROR || square > MODERATE.end => {
                ErrorBound { fixed: f64::INFINITY, share }
            }
            Kind::Rbf => ErrorBound { fixed: dropped, share },
            _ => {
                ErrorBound { fixed: dropped + share * bound(function, square).sqrt() * self.mass, share: 0.0 }
            }
        }
    }
}

/// A score errs by at most `fixed` + `share` · Σ size · K.
struct ErrorBound {
    fixed: f64,
    share: f64,
}

/// For each class and row, the pairs that the class surely wins, and those that it surely loses.
struct Votes {
    wins: Vec<Vec<u32>>,
    losses: Vec<Vec<u32>>,
}

impl Votes {
    fn new(rows: usize, classes: usize) -> Self {
        Self { wins: vec![vec![0; rows]; classes], losses: vec![vec![0; rows]; classes] }
    }

    /// Counts one pair, given its `(score, error)` for each row.
    fn add(&mut self, (first, second): (usize, usize), scores: impl Iterator<Item = (f64, f64)> + Clone) {
        for (winner, loser, sign) in [(second, first, 1.0), (first, second, -1.0)] {
            let counts = self.wins[winner].iter_mut().zip(&mut self.losses[loser]);
            for ((wins, losses), (score, error)) in counts.zip(scores.clone()) {
                let is_sure = u32::from(sign * score > error && score.is_finite());
                *wins += is_sure;
                *losses += is_sure;
            }
        }
    }

    /// The class with more sure votes than any other can get.
    fn sure_winner(&self, row: usize) -> Option<usize> {
        let classes = self.wins.len();
        let best = (0..classes).max_by_key(|&class| self.wins[class][row])?;
        let is_beaten = |class: usize| classes as u32 - 1 - self.losses[class][row] < self.wins[best][row];
        (0..classes).all(|class| class == best || is_beaten(class)).then_some(best)
    }
}
