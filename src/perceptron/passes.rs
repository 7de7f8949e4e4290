//! The passes over the rows of one two-class problem.

use rand::seq::SliceRandom;

use super::basis::Basis;
use crate::{
    error::{Error, Result},
    linalg::{features::Features, hash::sorted_hashes},
    progress::Watcher,
    report::{FitReport, StopReason},
    util::random::generator,
};

/// The rows of a block. With a kernel, a pass computes so many values for each row beside those of the mistakes.
const BLOCK_ROWS: usize = 64;
/// A margin of this share of all that was added to it may be 0 but for rounding, and so is a mistake.
const ROUNDING_FRACTION: f64 = 1e-12;

/// A shuffled pass has about this many visits for each row at most, or the second number if that is more. Larger weights make heavier visits.
const MAX_VISITS_PER_ROW: usize = 8;
const MIN_VISIT_LIMIT: usize = 4096;

/// A row, and the weight with which it is visited.
type Visit = (usize, f64);

/// The settings that the passes need.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Options {
    pub averaging: bool,
    pub intercept: bool,
    pub shuffling: bool,
    pub seed: u64,
    pub max_iterations: usize,
}

/// Two classes, with signs of ±1.
pub(super) struct TwoClass<'a> {
    pub x: &'a Features<'a>,
    pub signs: &'a [f64],
    pub weights: &'a [f64],
}

pub(super) struct Trained {
    /// The weights, and then the intercept.
    pub theta: Vec<f64>,
    /// In each pass.
    pub mistakes: Vec<usize>,
    pub report: FitReport,
}

/// θ, and what gives its mean over the visits.
struct Iterate {
    theta: Vec<f64>,
    /// Σ step · the visits before it. The mean of θ lacks that much of each step. It is empty without averaging.
    delays: Vec<f64>,
    visits: f64,
    /// Σ |step| · root for the weights, and Σ |step| for the intercept.
    travel: [f64; 2],
}

impl Iterate {
    /// The margin that a row with this root must exceed.
    fn min_margin(&self, root: f64) -> f64 {
        ROUNDING_FRACTION * (root * self.travel[0] + self.travel[1])
    }

    /// The θ that the user gets.
    fn model(&self) -> Vec<f64> {
        let mut theta = self.theta.clone();
        theta.iter_mut().zip(&self.delays).for_each(|(value, delay)| *value -= delay / self.visits);
        theta
    }
}

impl TwoClass<'_> {
    pub(super) fn solve(
        &self,
        basis: &mut impl Basis,
        options: &Options,
        watcher: &mut Watcher<'_>,
    ) -> Result<Trained> {
        let zeros = |is_needed: bool| vec![0.0; if is_needed { basis.size() + 1 } else { 0 }];
        let mut iterate =
            Iterate { theta: zeros(true), delays: zeros(options.averaging), visits: 0.0, travel: [0.0; 2] };
        let mut visits: Vec<Visit> = if options.shuffling {
            self.single_visits()
        } else {
            self.weights.iter().copied().enumerate().collect()
        };
        let mut random = generator(options.seed);
        let mut mistakes = Vec::new();
        let mut stop = StopReason::IterationLimit;
        while mistakes.len() < options.max_iterations && stop != StopReason::Converged {
            if options.shuffling {
                visits.shuffle(&mut random);
            }
            let count = self.pass(basis, &visits, f64::from(options.intercept), &mut iterate, watcher)?;
            mistakes.push(count);
            watcher.tell(mistakes.len() as f64 / options.max_iterations as f64, mistakes.len(), None)?;
            if count == 0 && self.is_parted_by(basis, &iterate)? {
                stop = StopReason::Converged;
            }
        }
        Ok(Trained { theta: iterate.model(), report: FitReport::new(stop, mistakes.len()), mistakes })
    }

    /// The visits of a pass, before they are shuffled. They are in the order of the rows' hashes, so the order of the input does not
    /// matter. A row of weight k is visited k times, as its copies would be: if it were visited once, its weight would hardly count.
    fn single_visits(&self) -> Vec<Visit> {
        let limit = (MAX_VISITS_PER_ROW * self.weights.len()).max(MIN_VISIT_LIMIT);
        let unit = (self.weights.iter().sum::<f64>() / limit as f64).max(1.0);
        let visits = |(_, row): (u64, usize)| {
            let count = (self.weights[row] / unit).ceil().max(1.0);
            std::iter::repeat_n((row, self.weights[row] / count), count as usize)
        };
        sorted_hashes(self.x, &|row| u64::from(self.signs[row] > 0.0)).into_iter().flat_map(visits).collect()
    }

    /// Returns the mistakes. `constant` is the intercept's feature.
    fn pass(
        &self,
        basis: &mut impl Basis,
        visits: &[Visit],
        constant: f64,
        iterate: &mut Iterate,
        watcher: &Watcher<'_>,
    ) -> Result<usize> {
        let last = basis.size();
        let mut mistakes = 0usize;
        for block in visits.chunks(BLOCK_ROWS) {
            watcher.poll()?;
            basis.begin(&Vec::from_iter(block.iter().map(|visit| visit.0)))?;
            for (position, &(row, weight)) in block.iter().enumerate() {
                let margin = self.signs[row]
                    * (basis.score(position, row, &iterate.theta[..last]) + iterate.theta[last]);
                let root = basis.roots()[row];
                let shortfall = iterate.min_margin(root) - margin;
                if !shortfall.is_finite() {
                    return Err(Error::Overflow { what: "a score" });
                }
                if shortfall >= 0.0 {
                    // The row's visits are mistakes until its margin is positive.
                    let gain = basis.square(position, row) + constant;
                    let needed = if gain > 0.0 { (shortfall / gain).floor() + 1.0 } else { f64::INFINITY };
                    let count = needed.min(weight);
                    mistakes = mistakes.saturating_add(count.ceil() as usize);

                    let step = self.signs[row] * count;
                    let delay = iterate.visits + (count - 1.0).max(0.0) / 2.0;
                    iterate.travel[0] += count * root;
                    iterate.travel[1] += count * constant;
                    basis.follow(position, row, step);
                    for (sums, factor) in [(&mut iterate.theta, step), (&mut iterate.delays, step * delay)] {
                        if let Some((intercept, weights)) = sums.split_last_mut() {
                            basis.add(row, factor, weights);
                            *intercept += constant * factor;
                        }
                    }
                }
                iterate.visits += weight;
            }
        }
        Ok(mistakes)
    }

    /// The certificate: whether the model has every row on its own side, however its scores are rounded. Half of the least
    /// margin is enough for that, and a clean pass of the plain perceptron surely has so much.
    fn is_parted_by(&self, basis: &mut impl Basis, iterate: &Iterate) -> Result<bool> {
        let theta = iterate.model();
        let (intercept, weights) = theta.split_last().expect("θ has an intercept");
        let scores = basis.fresh_scores(weights)?;
        let is_clear = |row: usize| {
            self.signs[row] * (scores[row] + intercept) > iterate.min_margin(basis.roots()[row]) / 2.0
        };
        Ok((0..scores.len()).all(is_clear))
    }
}
