//! The steps and passes of subgradient descent, over features or over a kernel.

use rand::seq::SliceRandom;

use super::{Subgradient, iterate::Iterate};
use crate::{
    classifier::settings::Resolved,
    error::{Error, Result},
    linalg::hash::GOLDEN,
    numeric::simd::{Simd, dispatch},
    optimize::{Gap, Penalty},
    progress::{Monitor, Watcher},
    report::StopReason,
    svm::linear::problem::Solution,
    util::random::generator,
};

/// The number of rows that a [`Basis`] prepares at a time, so that it can load or compute their values together.
const BLOCK_ROWS: usize = 256;
/// Between blocks, the scale of the weights is reset to 1 once it is below this. The running average loses one digit
/// for each factor of ten by which the scale falls.
const MIN_SCALE: f64 = 1e-3;
/// Within a block, the scale may fall by a factor of e to this power, which is about 1/[`MIN_SCALE`].
const MAX_BLOCK_DECAY: f64 = 7.0;
/// The first step size of the automatic schedule is about the inverse of this fraction of the mean ‖x‖².
const FIRST_STEP_FRACTION: f64 = 0.25;
/// The intercept moves like the weight of a column of average size, whose mean square is the mean ‖x‖² over the
/// number of columns. That number is capped at this, so that the intercept still moves on wide data.
const MAX_COUNTED_COLUMNS: f64 = 100.0;
/// The intercept's step size is at least this over √t. It has no ridge penalty that would call for a decay of 1/t.
const MIN_INTERCEPT_STEP: f64 = 0.1;
/// The default limit on the steps of a fit, which bounds the time for small batches.
const MAX_STEPS: usize = 10_000_000;
/// The default limit on the rows that a fit reads, which bounds the time for large batches.
const MAX_ROWS_READ: usize = 200_000_000;
/// The default limit allows at least this many passes, however large the data is.
const MIN_PASSES: usize = 20;
/// The default limit allows at most this many passes, however small the data is.
const MAX_PASSES: usize = 10_000;
/// The number of passes before the duality gap is first checked. A check has to read all rows.
const FIRST_CHECK: usize = 8;
/// The interval between checks of the gap is the passes so far divided by this, so that checks become rarer.
const CHECK_INTERVAL_DIVISOR: usize = 4;

/// The vectors that the weights multiply: the rows of a linear model, or the rows of a kernel matrix.
pub(super) trait Basis {
    /// Prepares the next block of `rows`. `stepping` says whether steps are taken within the block.
    fn prepare(&mut self, rows: &[usize], iterate: &Iterate, stepping: bool) -> Result<()>;
    /// The dot product of `iterate.values` with `row`, which is at `position` in the block.
    fn product<S: Simd>(&mut self, simd: S, position: usize, row: usize, iterate: &mut Iterate) -> f64;
    /// Adds `amount` times `row`, which is at `position` in the block, to `iterate.values`.
    fn add<S: Simd>(&mut self, simd: S, position: usize, row: usize, amount: f64, iterate: &mut Iterate);
}

/// One two-class problem, with the settings for passes of subgradient descent over it.
pub(super) struct Passes<'a> {
    pub config: &'a Subgradient,
    pub signs: &'a [f64],
    /// Each row's weight is its cost over `mean_cost`.
    pub costs: &'a [f64],
    pub mean_cost: f64,
    /// The penalty, scaled for an objective that has the mean of the losses.
    pub penalty: Penalty,
    /// The mean ‖x‖² of the rows.
    pub square: f64,
    /// The number of columns.
    pub columns: f64,
    /// 1, or 0 without an intercept.
    pub constant: f64,
    pub monitor: &'a Monitor,
}

impl Passes<'_> {
    pub(super) fn averages(&self) -> bool {
        self.config.averaging.unwrap_or(self.penalty.lasso == 0.0)
    }

    /// The step sizes at step `t`, for the weights and for the intercept.
    #[inline]
    fn step_sizes(&self, t: f64) -> (f64, f64) {
        if let Some((step, power)) = self.config.schedule.0 {
            return (step / t.powf(power), step / t.powf(power));
        }
        let damping = FIRST_STEP_FRACTION * self.square * (1.0 + t / self.columns).sqrt();
        let length = 1.0 / (self.penalty.ridge * t + damping);
        let like_a_column = length * self.square / self.columns.min(MAX_COUNTED_COLUMNS);
        (length, like_a_column.max(MIN_INTERCEPT_STEP / t.sqrt()))
    }

    fn batch_size(&self) -> usize {
        self.config.batch_size.unwrap_or(usize::MAX).min(self.signs.len())
    }

    /// The number of rows in a block. It is a whole number of batches, and few enough that a user's schedule keeps
    /// within [`MAX_BLOCK_DECAY`].
    fn block_rows(&self, iterate: &Iterate) -> usize {
        let (length, _) = self.step_sizes(iterate.steps as f64 + 1.0);
        let decay =
            if self.config.schedule.0.is_some() { (length * self.penalty.ridge).ln_1p() } else { 0.0 };
        (BLOCK_ROWS / self.batch_size()).min((MAX_BLOCK_DECAY / decay) as usize).max(1) * self.batch_size()
    }

    /// Makes one pass over the rows, in an order that depends on the seed and on the number of steps so far. It
    /// leaves `iterate` flushed, and adds `mark` to `inside[row]` for each row that was inside the margin when
    /// visited.
    pub(super) fn pass(
        &self,
        basis: &mut impl Basis,
        iterate: &mut Iterate,
        inside: &mut [f64],
        mark: f64,
    ) -> Result<()> {
        let mut order: Vec<usize> = (0..self.signs.len()).collect();
        if self.batch_size() < order.len() {
            order.shuffle(&mut generator(self.config.seed.wrapping_add(iterate.steps.wrapping_mul(GOLDEN))));
        }
        for block in order.chunks(self.block_rows(iterate)) {
            self.monitor.poll()?;
            basis.prepare(block, iterate, block.len() > self.batch_size())?;
            self.step_through(block, basis, iterate)
                .into_iter()
                .for_each(|position| inside[block[position]] += mark);
            if iterate.scale < MIN_SCALE {
                iterate.flush();
            }
        }
        iterate.flush();
        match self.config.schedule.0 {
            _ if iterate.theta(true).iter().all(|value| value.is_finite()) => Ok(()),
            Some((step, _)) => Err(Error::Diverged { step }),
            None => Err(Error::Overflow { what: "the solution" }),
        }
    }

    /// Takes a step for each batch of `block`, and returns the positions in it of the rows that were inside the
    /// margin.
    fn step_through(&self, block: &[usize], basis: &mut impl Basis, iterate: &mut Iterate) -> Vec<usize> {
        let size = self.batch_size();
        let unit = 1.0 / (self.mean_cost * size as f64);
        // These are read ahead for the whole block, so that no step waits for memory.
        let signed_weights: Vec<f64> =
            block.iter().map(|&row| self.signs[row] * self.costs[row] * unit).collect();
        let mut violators = Vec::with_capacity(block.len());
        dispatch!(|simd| for first in (0..block.len()).step_by(size) {
            let earlier = violators.len();
            for (position, &row) in block.iter().enumerate().skip(first).take(size) {
                let score = basis.product(simd, position, row, iterate) * iterate.scale + iterate.intercept;
                if signed_weights[position].signum() * score < 1.0 {
                    violators.push(position);
                }
            }
            let (length, intercept_length) = self.step_sizes(iterate.steps as f64 + 1.0);
            for &position in &violators[earlier..] {
                basis.add(
                    simd,
                    position,
                    block[position],
                    length * signed_weights[position] / iterate.scale,
                    iterate,
                );
                iterate.intercept += self.constant * intercept_length * signed_weights[position];
            }
            // A last batch with fewer rows takes a proportionally shorter step.
            let fraction = (block.len() - first).min(size) as f64 / size as f64;
            iterate.end_step(fraction * length * self.penalty.ridge, fraction * length * self.penalty.lasso);
        });
        violators
    }

    /// Makes passes until the duality gap is within the tolerance, or the iteration limit is reached.
    /// `evaluate_gap(theta, alpha)` computes the gap.
    pub(super) fn run(
        &self,
        basis: &mut impl Basis,
        mut iterate: Iterate,
        settings: &Resolved,
        watcher: &mut Watcher<'_>,
        mut evaluate_gap: impl FnMut(&[f64], &[f64]) -> Result<Gap>,
    ) -> Result<Solution> {
        self.config.validate()?;
        let rows = self.signs.len();
        let default_limit = (MAX_STEPS / rows.div_ceil(self.batch_size())).min(MAX_ROWS_READ / rows);
        let cap = settings.max_iterations.unwrap_or(default_limit.clamp(MIN_PASSES, MAX_PASSES));
        // The fraction of passes in which a row was inside the margin estimates its α over its cost. Later passes
        // have more weight.
        let mut inside = vec![0.0; rows];
        let mut marks = 0.0;
        let mut bound = 0.0f64;
        let mut next_check = FIRST_CHECK;
        let mut passes = 0;
        loop {
            passes += 1;
            marks += passes as f64;
            self.pass(basis, &mut iterate, &mut inside, passes as f64)?;
            watcher.report(passes as f64 / cap as f64, passes, None)?;
            if passes < next_check.min(cap) {
                continue;
            }
            next_check = passes + passes / CHECK_INTERVAL_DIVISOR;
            let alpha: Vec<f64> =
                inside.iter().zip(self.costs).map(|(inside, cost)| cost * (inside / marks)).collect();
            let theta = iterate.theta(self.averages());
            let gap = evaluate_gap(&theta, &alpha)?;
            bound = bound.max(gap.bound);
            let gap = Gap { bound, ..gap };
            if gap.is_within(settings.tolerance) || passes == cap {
                let report = gap.report(settings.tolerance, passes, StopReason::IterationLimit);
                return Ok(Solution { theta, alpha, report, dual: None });
            }
        }
    }
}
