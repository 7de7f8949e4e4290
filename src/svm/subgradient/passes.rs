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

/// Rows that a basis is told of in advance.
const BLOCK_ROWS: usize = 256;
/// The scale of the weights is reset once it is below this, between blocks. The average loses a digit for each
/// factor of ten by which it falls, so within a block it may fall by about as much: e to the second number.
const MIN_SCALE: f64 = 1e-3;
const MAX_BLOCK_DECAY: f64 = 7.0;
/// The first automatic step is the inverse of this share of the mean ‖x‖².
const FIRST_STEP_FRACTION: f64 = 0.25;
/// The intercept steps like the weight of a column of average size, but of one among at most so many;
const MAX_COUNTED_COLUMNS: f64 = 100.0;
/// and by at least this over √t, as it has no ridge that would call for 1/t.
const MIN_INTERCEPT_STEP: f64 = 0.1;
/// The solver's own cap: so many steps or so many rows read, but a number of passes in this range.
const MAX_STEPS: usize = 10_000_000;
const MAX_ROWS_READ: usize = 200_000_000;
const MIN_PASSES: usize = 20;
const MAX_PASSES: usize = 10_000;
/// The gap is first checked after so many passes, and then after one more for every so many.
const FIRST_CHECK: usize = 8;
const PASSES_PER_PAUSE: usize = 4;

/// What the weights multiply.
pub(super) trait Basis {
    /// Announces the rows that come next. Steps are taken between them only if `stepping`.
    fn prepare(&mut self, rows: &[usize], iterate: &Iterate, stepping: bool) -> Result<()>;
    /// The product of `iterate.values` with the row in this place of the block.
    fn product<S: Simd>(&mut self, simd: S, position: usize, row: usize, iterate: &mut Iterate) -> f64;
    /// Adds `amount` times a row of the block to `iterate.values`.
    fn add<S: Simd>(&mut self, simd: S, position: usize, row: usize, amount: f64, iterate: &mut Iterate);
}

pub(super) struct Passes<'a> {
    pub config: &'a Subgradient,
    pub signs: &'a [f64],
    /// Each row's weight is its cost over `mean_cost`.
    pub costs: &'a [f64],
    pub mean_cost: f64,
    /// The penalty of the objective that has the mean loss.
    pub penalty: Penalty,
    /// The mean ‖x‖², and the number of columns.
    pub square: f64,
    pub columns: f64,
    /// 1, or 0 without an intercept.
    pub constant: f64,
    pub monitor: &'a Monitor,
}

impl Passes<'_> {
    pub(super) fn averages(&self) -> bool {
        self.config.averaging.unwrap_or(self.penalty.lasso == 0.0)
    }

    /// The lengths of step t for the weights and for the intercept.
    #[inline]
    fn lengths(&self, t: f64) -> (f64, f64) {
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

    /// The rows of a block: whole batches, and not so many that a given schedule lets the scale fall too far.
    fn block_rows(&self, iterate: &Iterate) -> usize {
        let (length, _) = self.lengths(iterate.steps as f64 + 1.0);
        let decay =
            if self.config.schedule.0.is_some() { (length * self.penalty.ridge).ln_1p() } else { 0.0 };
        (BLOCK_ROWS / self.batch_size()).min((MAX_BLOCK_DECAY / decay) as usize).max(1) * self.batch_size()
    }

    /// One pass over the rows, in an order that the seed and the steps so far give. It leaves `iterate`
    /// settled, and adds `mark` to `inside` for each row that was met inside the margin.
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
                iterate.settle();
            }
        }
        iterate.settle();
        match self.config.schedule.0 {
            _ if iterate.theta(true).iter().all(|value| value.is_finite()) => Ok(()),
            Some((step, _)) => Err(Error::Diverged { step }),
            None => Err(Error::Overflow { what: "the solution" }),
        }
    }

    /// Takes a step for each batch of a block, and returns the places of the rows that were inside the margin.
    fn step_through(&self, block: &[usize], basis: &mut impl Basis, iterate: &mut Iterate) -> Vec<usize> {
        let size = self.batch_size();
        let unit = 1.0 / (self.mean_cost * size as f64);
        // These are read ahead for the whole block, so that no step waits for memory.
        let pulls: Vec<f64> = block.iter().map(|&row| self.signs[row] * self.costs[row] * unit).collect();
        let mut violators = Vec::with_capacity(block.len());
        dispatch!(|simd| for first in (0..block.len()).step_by(size) {
            let earlier = violators.len();
            for (position, &row) in block.iter().enumerate().skip(first).take(size) {
                let score = basis.product(simd, position, row, iterate) * iterate.scale + iterate.intercept;
                if pulls[position].signum() * score < 1.0 {
                    violators.push(position);
                }
            }
            let (length, intercept_length) = self.lengths(iterate.steps as f64 + 1.0);
            for &position in &violators[earlier..] {
                basis.add(simd, position, block[position], length * pulls[position] / iterate.scale, iterate);
                iterate.intercept += self.constant * intercept_length * pulls[position];
            }
            // A last, short batch takes a step that is as much shorter.
            let share = (block.len() - first).min(size) as f64 / size as f64;
            iterate.end_step(share * length * self.penalty.ridge, share * length * self.penalty.lasso);
        });
        violators
    }

    /// Passes until the gap is closed. `judge(theta, alpha)` is the certificate.
    pub(super) fn run(
        &self,
        basis: &mut impl Basis,
        mut iterate: Iterate,
        settings: &Resolved,
        watcher: &mut Watcher<'_>,
        mut judge: impl FnMut(&[f64], &[f64]) -> Result<Gap>,
    ) -> Result<Solution> {
        self.config.validate()?;
        let rows = self.signs.len();
        let own_cap = (MAX_STEPS / rows.div_ceil(self.batch_size())).min(MAX_ROWS_READ / rows);
        let cap = settings.max_iterations.unwrap_or(own_cap.clamp(MIN_PASSES, MAX_PASSES));
        // How often a row was inside the margin is its α over its cost. Later passes count for more.
        let mut inside = vec![0.0; rows];
        let mut marks = 0.0;
        let mut bound = 0.0f64;
        let mut next_check = FIRST_CHECK;
        let mut passes = 0;
        loop {
            passes += 1;
            marks += passes as f64;
            self.pass(basis, &mut iterate, &mut inside, passes as f64)?;
            watcher.tell(passes as f64 / cap as f64, passes, None)?;
            if passes < next_check.min(cap) {
                continue;
            }
            next_check = passes + passes / PASSES_PER_PAUSE;
            let alpha: Vec<f64> =
                inside.iter().zip(self.costs).map(|(inside, cost)| cost * (inside / marks)).collect();
            let theta = iterate.theta(self.averages());
            let gap = judge(&theta, &alpha)?;
            bound = bound.max(gap.bound);
            let gap = Gap { bound, ..gap };
            if gap.is_within(settings.tolerance) || passes == cap {
                let report = gap.report(settings.tolerance, passes, StopReason::IterationLimit);
                return Ok(Solution { theta, alpha, report });
            }
        }
    }
}
