//! Predicts the class of most rows in `f32`, which takes half the time.
//!
//! Each score comes with a worst-case bound on its error. A row is decided only if its class is the same for all scores
//! within those bounds, so it is the class that `f64` gives. The other rows are left to `f64`.
//!
//! Bounds are counted in ε, which is two roundings (Higham, Accuracy and Stability, section 3.1). The spare half covers
//! the second-order terms, and the error of `f64` itself.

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

/// The roundings in a dot product apart from its additions: rounding both rows, and the steps from the product to an
/// exponent or a base.
const OTHER_ROUNDINGS: f64 = 10.0;
/// The roundings of the exponential or the tanh, and of β and its product with the kernel value.
const VALUE_ROUNDINGS: f64 = 10.0;
/// A row with a larger relative error than this is left undecided, because second-order terms are then too large.
const MAX_RELATIVE_ERROR: f64 = 0.05;
/// What is written for a row that `f32` cannot decide.
const UNDECIDED: f64 = -1.0;

#[derive(Clone, Debug)]
pub(super) struct Screen {
    rows: Packed<f32>,
    /// The largest norm of a support vector.
    largest_norm: f64,
    /// The position of each support vector: 0, 1, 2, ….
    positions: Vec<usize>,
    /// The largest |β| of each support vector in any machine.
    sizes: Vec<f64>,
    /// Σ size · √K(x, x) over the support vectors, with K(x, x) bounded by [`bound`].
    mass: f64,
}

/// The machines and their constant terms, which turn a row's kernel sums into one-vs-one votes.
pub(super) struct VotingRule<'a> {
    pub machines: &'a [Machine],
    pub constants: &'a [f64],
    pub classes: usize,
}

impl Screen {
    /// Prepares the `f32` copy of the support vectors `rows`. Returns `None` for the linear kernel, or if the
    /// magnitudes do not suit `f32`.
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

    /// The class of each target, or `None` for a target that `f32` cannot decide.
    pub(super) fn decide<'a>(
        &'a self,
        targets: &Space<'_>,
        (mut sums, batches): (Vec<Sum<'a>>, Option<&'a Batches>),
        voting_rule: &VotingRule<'_>,
    ) -> Vec<Option<usize>> {
        let function = targets.function;
        // The error of an RBF value is relative to the value, so the first sum is Σ size · K.
        let weighed = if function.kind == Kind::Rbf { self.sizes.len() } else { 0 };
        sums.insert(0, (&self.positions[..weighed], &self.sizes[..weighed]));
        let points = Points::Packed { rows: Cow::Borrowed(&self.rows), by_differences: false };
        let decide_strip = |expansion: &mut Expansion<'_, f32>, out: &mut [f64]| {
            let mut errors = self.errors(function, &expansion.loaded);
            let mut votes = Votes::new(out.len(), voting_rule.classes);
            expansion.for_each(&mut |sum, values| match sum.checked_sub(1) {
                None => errors
                    .iter_mut()
                    .zip(values)
                    .for_each(|(error, size)| error.fixed += error.relative * *size),
                Some(machine) => {
                    let scores = values.iter().map(|value| value + voting_rule.constants[machine]);
                    votes.add(
                        voting_rule.machines[machine].classes,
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

    /// The error bound for a target whose ‖x‖² is `square`, and whose dot products have `product` roundings.
    fn error(&self, function: &Function, square: f64, product: f64) -> ErrorBound {
        let epsilon = <f32 as Real>::EPSILON;
        let of_value = match function.kind {
            Kind::Rbf => {
                // A support vector with a larger norm than this is beyond the cutoff radius.
                let other = self.largest_norm.min(square.sqrt() + squared_cutoff::<f32>(function).sqrt());
                function.gamma * (square.sqrt() + other).powi(2) * (product + OTHER_ROUNDINGS) / 2.0
            }
            Kind::Polynomial(degree) => f64::from(degree) * product,
            _ => product,
        };
        let relative = epsilon * (of_value + VALUE_ROUNDINGS + LONGEST_SUM as f64);
        // This also covers whatever underflows.
        let dropped = 2.0 * negligible::<f32>() * self.mass.max(1.0);
        match function.kind {
            _ if relative > MAX_RELATIVE_ERROR || square > MODERATE.end => {
                ErrorBound { fixed: f64::INFINITY, relative }
            }
            Kind::Rbf => ErrorBound { fixed: dropped, relative },
            _ => ErrorBound {
                fixed: dropped + relative * bound(function, square).sqrt() * self.mass,
                relative: 0.0,
            },
        }
    }
}

/// The error of a score is at most `fixed` + `relative` · Σ size · K.
struct ErrorBound {
    fixed: f64,
    relative: f64,
}

/// For each class and row, the number of pairs that the class certainly wins, and the number that it certainly loses.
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

    /// The class with more certain votes for `row` than any other class can get, if there is one.
    fn sure_winner(&self, row: usize) -> Option<usize> {
        let classes = self.wins.len();
        let best = (0..classes).max_by_key(|&class| self.wins[class][row])?;
        let is_beaten = |class: usize| classes as u32 - 1 - self.losses[class][row] < self.wins[best][row];
        (0..classes).all(|class| class == best || is_beaten(class)).then_some(best)
    }
}
