//! The outer loop in one precision: select, solve the block, update, and know when to stop.

use super::{
    Form, Limits,
    block::Block,
    problem::{State, Violation},
    residuals::{DEAR_COST, Residuals},
    select::Selector,
};
use crate::{
    Result, StopReason,
    classifier::progress::Watcher,
    linalg::{simd::Real, vector::largest},
    svm::kernel::{function::Magnitudes, gram::Gram},
};

/// The solver aims at this share of the tolerance, which leaves the rest for rounding.
const AIM: f64 = 0.9;
/// For dear values it leaves this many times the noise, so that the audit has few rows to recompute,
/// but it aims at no less than this share.
const AUDIT_ROOM: f64 = 8.0;
const LEAST_AIM: f64 = 0.4;
/// A block is solved until its gap is this share of the gap of all rows.
const BLOCK_GOAL: f64 = 0.07;
/// The sizes of a block: at first, at most, and at most among many cheap rows.
const BLOCK_ROWS: [usize; 3] = [64, 512, 1024];
/// One block takes all active rows if they are as few as the first of these, or as few as the
/// second and at most twice a block.
const WHOLE_ROWS: [usize; 2] = [320, 640];
/// The most that a block overshoots by, and the earlier moves of a row at which it is half of that.
const OVERSHOOT: f64 = 0.7;
const OVERSHOOT_MOVES: f64 = 12.0;
/// The gap to which a sample is solved.
const SAMPLE_GAP: f64 = 1.0;
/// The rounding error, as a share of the margin, at which `f32` is given up.
const SINGLE_NOISE_LIMIT: f64 = 0.05;

pub(super) struct Rounds<'a, 'b, T: Real> {
    gram: &'b Gram<'a, T>,
    roots: &'b [f64],
    limits: Limits,
    selector: Selector,
    block: Block<T>,
    residuals: Residuals<'a, 'b, T>,
    /// The rows of the next block.
    size: usize,
    /// Σ βⱼ² Kⱼⱼ, from which the rounding error of a residual is estimated.
    energy: f64,
    largest_root: f64,
}

impl<'a, 'b, T: Real> Rounds<'a, 'b, T> {
    /// Also sets the residuals of `state`, from the `sums` Kβ if they are known.
    pub(super) fn new(
        gram: &'b Gram<'a, T>,
        magnitudes: &'b Magnitudes,
        state: &mut State<'_>,
        sums: Option<Vec<f64>>,
        limits: Limits,
    ) -> Self {
        let (roots, support) =
            (&magnitudes.roots[..], state.beta.iter().filter(|&&beta| beta != 0.0).count());
        Self {
            gram,
            roots,
            limits,
            selector: Selector::default(),
            block: Block::new(),
            residuals: Residuals::new(gram, state, sums, limits.cache_bytes),
            size: support.next_multiple_of(BLOCK_ROWS[0]).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]),
            energy: state.beta.iter().zip(roots).map(|(beta, root)| (beta * root).powi(2)).sum(),
            largest_root: largest(roots.iter().copied()),
        }
    }

    /// Iterates until the residuals, as computed, meet the tolerance. They are all current afterwards.
    pub(super) fn run(&mut self, state: &mut State<'_>, watcher: &mut Watcher<'_>) -> Result<StopReason> {
        let rows = state.beta.len();
        let cap = self.limits.max_iterations.unwrap_or((100_000 * rows).min(10_000_000).max(1000 * rows));
        let mut stuck = false;
        loop {
            let violation = state.violation(self.active().iter().copied());
            let (noise, limit) = (self.noise(), self.limits.tolerance * violation.unit);
            let room = if T::SINGLE && self.gram.cost > DEAR_COST { AUDIT_ROOM * noise } else { 0.0 };
            let wanted = (AIM * limit).min((limit - room).max(LEAST_AIM * limit));
            // In `f32` the audit deals with rounding, as long as the answer is roughly right.
            let goal = wanted.max(noise * if T::SINGLE { 1e-3 } else { 8.0 });
            let hopeless = T::SINGLE && violation.unit > 0.0 && noise > SINGLE_NOISE_LIMIT * violation.unit;
            let stop = if violation.gap <= goal {
                Some(if goal <= wanted { StopReason::Converged } else { StopReason::Stalled })
            } else if state.iterations >= cap {
                Some(StopReason::IterationLimit)
            } else {
                (stuck || hopeless || self.hulls_touch(state)).then_some(StopReason::Stalled)
            };
            if self.residuals.parking.is_sampling() && (stop.is_some() || violation.gap <= SAMPLE_GAP) {
                self.residuals.grow_sample(state, &violation)?;
            } else if let Some(stop) = stop {
                if self.residuals.parking.is_empty() {
                    return Ok(stop);
                }
                self.residuals.release(state)?;
            } else {
                let measure = violation.gap / violation.unit.max(0.0);
                watcher.approach(state.iterations, measure, self.limits.tolerance)?;
                self.residuals.park(state, &violation);
                stuck = !self.round(state, &violation, goal, cap)?;
            }
        }
    }

    /// About how far rounding has moved a residual.
    pub(super) fn noise(&self) -> f64 {
        T::EPSILON * self.largest_root * self.energy.max(0.0).sqrt()
    }

    fn active(&self) -> &[usize] {
        &self.residuals.parking.active
    }

    fn hulls_touch(&self, state: &State<'_>) -> bool {
        matches!(state.problem.form, Form::HardMargin { least_norm }
            if state.squared_norm(self.active().iter().copied()) <= least_norm * least_norm)
    }

    /// Returns whether any β moved.
    fn round(&mut self, state: &mut State<'_>, violation: &Violation, goal: f64, cap: usize) -> Result<bool> {
        let active = self.active().len();
        let whole = active <= (2 * self.size).clamp(WHOLE_ROWS[0], WHOLE_ROWS[1]);
        let Residuals { parking, cache, .. } = &self.residuals;
        let set = self.selector.select(state, parking, violation, if whole { active } else { self.size });
        // Rows that move again and again are creeping along a valley, where overshooting pays.
        let moves = if whole { 0.0 } else { self.residuals.mean_moves(&set) };
        self.block.load(state, &set, violation, 1.0 + OVERSHOOT * moves / (moves + OVERSHOOT_MOVES));
        self.block.fill(self.gram, cache, parking);
        let max_steps = (cap - state.iterations).min(100 * set.len());
        state.iterations += self.block.solve((BLOCK_GOAL * violation.gap).max(goal / 2.0), max_steps);

        if whole {
            self.block.update(self.gram, state)?;
        }
        let mut moved = Vec::new();
        for (row, new) in self.block.solution() {
            let old = state.beta[row];
            if new != old {
                moved.push((row, new - old));
                self.energy += (new * self.roots[row]).powi(2) - (old * self.roots[row]).powi(2);
                state.set(row, new);
            }
        }
        let ([least, most, most_if_cheap], count) = (BLOCK_ROWS, moved.len());
        if !whole {
            let most =
                if self.gram.cost < DEAR_COST && active > 6 * most_if_cheap { most_if_cheap } else { most };
            self.size = (2 * count).next_multiple_of(least).clamp(least, most);
            self.residuals.update(state, moved, violation)?;
        }
        Ok(count > 0)
    }
}
