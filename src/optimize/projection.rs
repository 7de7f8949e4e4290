//! Decides when dual coordinate ascent should pass to Newton's method.
//!
//! Newton's method takes a predictable number of steps, so its cost is known in advance. That of coordinate ascent depends
//! on C and on how far the classes overlap, and ranges from a few passes to millions. So ascent must earn each sweep: the
//! work done and the fall of the duality gap give a projected cost, and Newton's method takes over from the current weights
//! once that is the higher.

use super::design::Design;

/// Ascent always gets this fraction of the cost of Newton's method, because its first sweeps say little about later ones.
const TRIAL_FRACTION: f64 = 0.1;
/// The trial ends after at most this many passes' worth of work, which is enough to show any progress.
const MAX_TRIAL_PASSES: f64 = 500.0;
/// The trial has at least this many sweeps, because a projection needs the gaps of two that do not start from α = 0.
const MIN_TRIAL_SWEEPS: usize = 4;
/// The gap falls more slowly as it gets smaller. Each further fall by as much as the latest is projected to cost this
/// fraction more.
const SLOWDOWN: f64 = 0.15;

/// The progress of an ascent, from which its remaining cost is projected.
pub(crate) struct Projection {
    /// The cycles that ascent may always spend.
    trial: f64,
    /// The projected cycles above which Newton's method is cheaper.
    limit: f64,
    /// After each sweep, the cycles spent so far, and the logarithm of the smallest gap so far over the lower bound.
    history: Vec<(f64, f64)>,
}

impl Projection {
    /// The projection for an ascent on `design`, where Newton's method would take `newton` cycles.
    pub(crate) fn new(design: &Design<'_>, newton: f64) -> Self {
        Self {
            trial: (TRIAL_FRACTION * newton).min(MAX_TRIAL_PASSES * design.pass_cycles()),
            limit: newton,
            history: Vec::new(),
        }
    }

    /// Records a sweep that cost these `cycles`, and ended at this relative duality `gap`.
    pub(crate) fn record(&mut self, cycles: f64, gap: f64) {
        let (spent, best) = self.history.last().copied().unwrap_or((0.0, f64::INFINITY));
        // Relative to the objective, a gap stays near 1 for as long as it is large, which would hide its fall.
        let size = (gap / (1.0 - gap).max(f64::EPSILON)).ln();
        self.history.push((spent + cycles, best.min(size)));
    }

    /// Whether Newton's method is projected to reach the `tolerance` sooner, if the gap goes on falling as it did over
    /// the second half of the work so far.
    pub(crate) fn favours_newton(&self, tolerance: f64) -> bool {
        let Some(&(spent, size)) = self.history.last() else { return false };
        if spent < self.trial || self.history.len() < MIN_TRIAL_SWEEPS {
            return false;
        }
        let middle = self.history.partition_point(|earlier| earlier.0 <= spent / 2.0).saturating_sub(1);
        let (spent_before, size_before) = self.history[middle];
        // An estimate below the tolerance that no certificate has confirmed still leaves some way to go.
        let left = (size - tolerance.ln()).max(1.0);
        let fall = if size_before > size { size_before - size } else { 0.0 };
        let falls = left / fall;
        falls * (1.0 + SLOWDOWN * falls) * (spent - spent_before) > self.limit || spent > self.limit
    }
}
