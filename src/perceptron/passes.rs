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

/// The number of rows in a block. With a kernel, a pass computes this many kernel values per row in addition to those
/// for the mistakes, so blocks are kept small.
const BLOCK_ROWS: usize = 64;
/// A margin counts as a mistake if it is at most this fraction of the summed magnitudes of all updates to it, because
/// it may then be 0 up to rounding error.
const ROUNDING_FRACTION: f64 = 1e-12;

/// The approximate maximum of the mean number of visits per row in a shuffled pass, which bounds its cost. If the
/// weights would need more, each visit carries more weight.
const MAX_VISITS_PER_ROW: usize = 8;
/// A shuffled pass may always have this many visits, so that a small data set with large weights still gets one visit
/// per unit of weight.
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

/// A two-class problem. `signs` has the label of each row as ±1.
pub(super) struct TwoClass<'a> {
    pub x: &'a Features<'a>,
    pub signs: &'a [f64],
    pub weights: &'a [f64],
}

pub(super) struct Trained {
    /// The weights, and then the intercept.
    pub theta: Vec<f64>,
    /// The number of mistakes in each pass.
    pub mistakes: Vec<usize>,
    pub report: FitReport,
}

/// The current θ, and the sums from which its mean over all visits is computed.
struct Iterate {
    theta: Vec<f64>,
    /// The sum of each update to θ times the number of visits before it. The mean of θ is θ − `delays`/`visits`. It is
    /// empty without averaging.
    delays: Vec<f64>,
    visits: f64,
    /// The accumulated step lengths, which scale the rounding error: Σ |step| · row norm for the weights, and Σ |step|
    /// for the intercept.
    step_lengths: [f64; 2],
}

impl Iterate {
    /// The margin that a row with this `norm` must exceed to count as correctly classified.
    fn min_margin(&self, norm: f64) -> f64 {
        ROUNDING_FRACTION * (norm * self.step_lengths[0] + self.step_lengths[1])
    }

    /// The θ of the returned model: the mean over all visits with averaging, and otherwise the current θ.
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
        let mut iterate = Iterate {
            theta: zeros(true),
            delays: zeros(options.averaging),
            visits: 0.0,
            step_lengths: [0.0; 2],
        };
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
            watcher.report(mistakes.len() as f64 / options.max_iterations as f64, mistakes.len(), None)?;
            if count == 0 && self.is_separated_by(basis, &iterate)? {
                stop = StopReason::Converged;
            }
        }
        Ok(Trained { theta: iterate.model(), report: FitReport::new(stop, mistakes.len()), mistakes })
    }

    /// Lists the visits of one pass, before shuffling. They are sorted by the hashes of the rows, so the input order
    /// does not matter.
    ///
    /// A row of weight k is visited k times, as k copies of it would be. With a single visit, its weight would have
    /// little effect.
    fn single_visits(&self) -> Vec<Visit> {
        let limit = (MAX_VISITS_PER_ROW * self.weights.len()).max(MIN_VISIT_LIMIT);
        let unit = (self.weights.iter().sum::<f64>() / limit as f64).max(1.0);
        let visits = |(_, row): (u64, usize)| {
            let count = (self.weights[row] / unit).ceil().max(1.0);
            std::iter::repeat_n((row, self.weights[row] / count), count as usize)
        };
        sorted_hashes(self.x, &|row| u64::from(self.signs[row] > 0.0)).into_iter().flat_map(visits).collect()
    }

    /// Makes one pass over `visits`, updates `iterate`, and returns the number of mistakes. `constant` is the
    /// intercept's feature value: 1, or 0 without an intercept.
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
            basis.begin_block(&Vec::from_iter(block.iter().map(|visit| visit.0)))?;
            for (position, &(row, weight)) in block.iter().enumerate() {
                let margin = self.signs[row]
                    * (basis.score(position, row, &iterate.theta[..last]) + iterate.theta[last]);
                let norm = basis.norms()[row];
                let shortfall = iterate.min_margin(norm) - margin;
                if !shortfall.is_finite() {
                    return Err(Error::Overflow { what: "a score" });
                }
                if shortfall >= 0.0 {
                    // A visit of weight k acts as k visits in a row, each a mistake until the margin is positive.
                    let gain = basis.squared_norm(position, row) + constant;
                    let needed = if gain > 0.0 { (shortfall / gain).floor() + 1.0 } else { f64::INFINITY };
                    let count = needed.min(weight);
                    mistakes = mistakes.saturating_add(count.ceil() as usize);

                    let step = self.signs[row] * count;
                    let delay = iterate.visits + (count - 1.0).max(0.0) / 2.0;
                    iterate.step_lengths[0] += count * norm;
                    iterate.step_lengths[1] += count * constant;
                    basis.record_step(position, row, step);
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

    /// The convergence check: whether the returned model classifies every row correctly, however its scores are
    /// rounded.
    ///
    /// Half of the minimum margin is enough to guarantee that, and the plain perceptron always has that much after a
    /// pass without mistakes.
    fn is_separated_by(&self, basis: &mut impl Basis, iterate: &Iterate) -> Result<bool> {
        let theta = iterate.model();
        let (intercept, weights) = theta.split_last().expect("θ has an intercept");
        let scores = basis.recompute_scores(weights)?;
        let is_clear = |row: usize| {
            self.signs[row] * (scores[row] + intercept) > iterate.min_margin(basis.norms()[row]) / 2.0
        };
        Ok((0..scores.len()).all(is_clear))
    }
}
