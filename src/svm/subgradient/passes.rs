//! The steps and passes of subgradient descent, over features or over a kernel.

use rand::seq::SliceRandom;

use super::{Subgradient, iterate::Iterate};
use crate::{
    Error, Result, StopReason,
    classifier::{progress::Watcher, settings::Resolved},
    linalg::simd::{Simd, dispatch},
    optimize::{
        Penalty,
        dual::{Certified, gap_report, relative_gap},
    },
    random::generator,
};

/// Rows that a basis is told of in advance.
pub(super) const BLOCK_ROWS: usize = 256;

/// What the weights multiply.
pub(super) trait Basis {
    /// Announces the rows that come next. Steps are taken between them only if `stepping`.
    fn prepare(&mut self, rows: &[usize], iterate: &Iterate, stepping: bool);
    /// The product of `iterate.values` with the row in this place of the block.
    fn product<S: Simd>(&mut self, simd: S, place: usize, row: usize, iterate: &mut Iterate) -> f64;
    /// Adds `amount` times a row of the block to `iterate.values`.
    fn add<S: Simd>(&mut self, simd: S, place: usize, row: usize, amount: f64, iterate: &mut Iterate);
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
        let length = 1.0 / (self.penalty.ridge * t + self.square * 0.25 * (1.0 + t / self.columns).sqrt());
        // The intercept has no ridge, so its steps do not shrink as fast.
        (length, (length * self.square / self.columns.min(100.0)).max(0.1 / t.sqrt()))
    }

    /// One pass over the rows, in the order that `seed` gives. It leaves `iterate` settled, and adds
    /// `mark` to `inside` for each row that was met inside the margin.
    pub(super) fn pass(
        &self,
        basis: &mut impl Basis,
        iterate: &mut Iterate,
        inside: &mut [f64],
        mark: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<()> {
        let mut order: Vec<usize> = (0..self.signs.len()).collect();
        let size = self.config.batch_size.unwrap_or(order.len()).min(order.len());
        if size < order.len() {
            order.shuffle(&mut generator(
                self.config.seed.wrapping_add(iterate.steps.wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            ));
        }
        let (mut violators, mut pulls) = (Vec::new(), Vec::new());
        // The scale is reset only between blocks, and the average loses a digit for each factor of
        // ten by which it falls within one.
        let decay = self
            .config
            .schedule
            .0
            .map_or(0.0, |_| (self.lengths(iterate.steps as f64 + 1.0).0 * self.penalty.ridge).ln_1p());
        let unit = 1.0 / (self.mean_cost * size as f64);
        let steps = (BLOCK_ROWS / size).min((7.0 / decay) as usize).max(1);
        for (at, block) in order.chunks(steps * size).enumerate() {
            basis.prepare(block, iterate, block.len() > size);
            // Read ahead for the whole block, so that no step waits for memory.
            pulls.clear();
            pulls.extend(block.iter().map(|&row| self.signs[row] * self.costs[row] * unit));
            violators.clear();
            dispatch!(|simd| for first in (0..block.len()).step_by(size) {
                let earlier = violators.len();
                for (place, &row) in block.iter().enumerate().skip(first).take(size) {
                    let score = basis.product(simd, place, row, iterate) * iterate.scale + iterate.intercept;
                    if pulls[place].signum() * score < 1.0 {
                        violators.push((place, row));
                    }
                }
                // A last, short batch takes a step that is as much shorter.
                let share = (block.len() - first).min(size) as f64 / size as f64;
                let (length, intercept_length) = self.lengths(iterate.steps as f64 + 1.0);
                for &(place, row) in &violators[earlier..] {
                    let pull = pulls[place];
                    basis.add(simd, place, row, length * pull / iterate.scale, iterate);
                    iterate.intercept += self.constant * intercept_length * pull;
                }
                iterate.end_step(share * length * self.penalty.ridge, share * length * self.penalty.lasso);
            });
            violators.iter().for_each(|&(_, row)| inside[row] += mark);
            if iterate.scale < 1e-3 {
                iterate.settle();
            }
            if at % 64 == 63 {
                watcher.poll()?;
            }
        }
        iterate.settle();
        match self.config.schedule.0 {
            _ if iterate.theta(true).iter().all(|value| value.is_finite()) => Ok(()),
            Some((step, _)) => Err(Error::Diverged { step }),
            None => Err(Error::Overflow { what: "the solution" }),
        }
    }

    /// Passes until the gap is closed. `bounds(theta, alpha)` gives the primal and a dual bound.
    pub(super) fn run(
        &self,
        basis: &mut impl Basis,
        mut iterate: Iterate,
        settings: &Resolved,
        watcher: &mut Watcher<'_>,
        mut bounds: impl FnMut(&[f64], &[f64]) -> (f64, f64),
    ) -> Result<Certified> {
        self.config.validate()?;
        let (rows, size) = (self.signs.len(), self.config.batch_size.unwrap_or(usize::MAX));
        let cap = settings
            .max_iterations
            .unwrap_or((10_000_000 / rows.div_ceil(size)).min(200_000_000 / rows).clamp(20, 10_000));
        let (mut inside, mut marks, mut bound, mut passes, mut next_check) =
            (vec![0.0; rows], 0.0, 0.0f64, 0, 8);
        loop {
            passes += 1;
            marks += passes as f64;
            self.pass(basis, &mut iterate, &mut inside, passes as f64, watcher)?;
            watcher.tell(passes as f64 / cap as f64, passes, None)?;
            if passes == next_check.min(cap) {
                let alpha: Vec<f64> =
                    inside.iter().zip(self.costs).map(|(inside, cost)| cost * (inside / marks)).collect();
                let theta = iterate.theta(self.averages());
                let (primal, dual) = bounds(&theta, &alpha);
                (bound, next_check) = (bound.max(dual), passes + passes / 4);
                if primal < bound * (1.0 - 1e-6) {
                    return Err(Error::unsupported(
                        "the kernel is not positive definite, so the objective has no minimum",
                        "use `Solver::Auto`",
                    ));
                }
                let gap = relative_gap(primal, bound);
                if gap <= settings.tolerance || passes == cap {
                    let report =
                        gap_report(primal, gap, settings.tolerance, passes, StopReason::IterationLimit);
                    return Ok(Certified { theta, alpha, report });
                }
            }
        }
    }
}
