//! Chooses between coordinate ascent and Newton's method, by their estimated costs in CPU cycles.
//!
//! Newton's method takes a predictable number of steps, so its cost is known in advance. That of coordinate ascent depends
//! on C and on how far the classes overlap, and ranges from a few passes to millions. So ascent goes first wherever it
//! might win, and must then earn each sweep: the work done and the fall of the duality gap give a projected cost, and
//! Newton's method takes over from the current weights once that is the higher.

use crate::{optimize::Design, svm::hinge::Loss};

/// The factorisations of the Hessian that the hinge typically costs, with the passes over the rows that go with each.
const HINGE_STEPS: (f64, f64) = (25.0, 2.5);
/// The factorisations of the Hessian that the squared hinge typically costs, with the passes that go with each.
const SQUARED_STEPS: (f64, f64) = (8.0, 3.0);
/// The fraction of the rows that typically have curvature under the hinge, and so add to its Hessian.
const HINGE_CURVED_FRACTION: f64 = 0.2;
/// The fraction of the rows that typically have curvature under the squared hinge.
const SQUARED_CURVED_FRACTION: f64 = 0.5;
/// The passes that the squared hinge typically costs by conjugate gradients, which need no factorisation.
const SQUARED_PASSES: f64 = 150.0;
/// The passes that the hinge may cost by conjugate gradients. It is too rough a loss for them to be fast.
const HINGE_PASSES: f64 = 50_000.0;
/// Ascent goes first if the Hessian costs more than this many passes. A failed trial is then a small part of the fit.
const EXPENSIVE_HESSIAN_PASSES: f64 = 2.0;
/// C is small if it is at most this over a typical ‖x‖². Ascent then needs only a few dozen sweeps.
const SMALL_C: f64 = 2.0;
/// With a cheap Hessian, ascent can win only on up to this many values. More do not stay in the CPU cache, and ascent reads
/// them in random order.
const MAX_CACHED_VALUES: usize = 2_000_000;
/// With more rows than this for each column, a hyperplane can rarely separate noisy classes (Cover, 1965).
const TALL_ROWS_PER_COLUMN: f64 = 2.0;
/// With more rows than this for each column, even clean classes nearly always overlap, and ascent is slow at a large C.
const VERY_TALL_ROWS_PER_COLUMN: f64 = 100.0;
/// Ascent always gets this fraction of the cost of Newton's method, because its first sweeps say little about later ones.
const TRIAL_FRACTION: f64 = 0.1;
/// The trial ends after at most this many passes' worth of work, which is enough to show any progress.
const MAX_TRIAL_PASSES: f64 = 500.0;
/// The trial has at least this many sweeps, because a projection needs the gaps of two that do not start from α = 0.
const MIN_TRIAL_SWEEPS: usize = 4;
/// The gap falls more slowly as it gets smaller. Each further fall by as much as the latest is projected to cost this
/// fraction more.
const SLOWDOWN: f64 = 0.15;

/// Whether coordinate ascent should go first, for this `loss` and `mean_cost` of a row.
pub(super) fn starts_with_ascent(design: &Design<'_>, loss: Loss, mean_cost: f64) -> bool {
    let is_hessian_expensive = design.factor_cycles(1.0) > EXPENSIVE_HESSIAN_PASSES * design.pass_cycles();
    let rows_per_column = design.all_rows() / design.width() as f64;
    // Conjugate gradients on the squared hinge need fewer passes than ascent needs sweeps, unless few rows are support
    // vectors.
    let has_conjugate_gradients = loss == Loss::SquaredHinge && design.is_sparse();
    let max_rows_per_column =
        if has_conjugate_gradients { TALL_ROWS_PER_COLUMN } else { VERY_TALL_ROWS_PER_COLUMN };
    if mean_cost * design.typical_square() <= SMALL_C {
        is_hessian_expensive || (loss == Loss::Hinge && design.stored <= MAX_CACHED_VALUES)
    } else {
        is_hessian_expensive
            && (rows_per_column <= max_rows_per_column || (loss == Loss::Hinge && design.is_wide()))
    }
}

/// The estimated cycles that Newton's method takes to the end.
fn newton_cycles(design: &Design<'_>, loss: Loss) -> f64 {
    let ((steps, passes), curved_fraction, max_passes) = match loss {
        Loss::Hinge => (HINGE_STEPS, HINGE_CURVED_FRACTION, HINGE_PASSES),
        Loss::SquaredHinge => (SQUARED_STEPS, SQUARED_CURVED_FRACTION, SQUARED_PASSES),
    };
    let pass = design.pass_cycles();
    (steps * (design.factor_cycles(curved_fraction) + passes * pass)).min(max_passes * pass)
}

/// The progress of an ascent, from which its remaining cost is projected.
pub(super) struct Projection {
    /// The cycles that ascent may always spend.
    trial: f64,
    /// The projected cycles above which Newton's method is cheaper.
    limit: f64,
    /// After each sweep, the cycles spent so far, and the logarithm of the smallest gap so far over the lower bound.
    history: Vec<(f64, f64)>,
}

impl Projection {
    pub(super) fn new(design: &Design<'_>, loss: Loss) -> Self {
        let newton = newton_cycles(design, loss);
        Self {
            trial: (TRIAL_FRACTION * newton).min(MAX_TRIAL_PASSES * design.pass_cycles()),
            limit: newton,
            history: Vec::new(),
        }
    }

    /// Records a sweep that cost these `cycles`, and ended at this relative duality `gap`.
    pub(super) fn record(&mut self, cycles: f64, gap: f64) {
        let (spent, best) = self.history.last().copied().unwrap_or((0.0, f64::INFINITY));
        // Relative to the objective, a gap stays near 1 for as long as it is large, which would hide its fall.
        let size = (gap / (1.0 - gap).max(f64::EPSILON)).ln();
        self.history.push((spent + cycles, best.min(size)));
    }

    /// Whether Newton's method is projected to reach the `tolerance` sooner, if the gap goes on falling as it did over
    /// the second half of the work so far.
    pub(super) fn favours_newton(&self, tolerance: f64) -> bool {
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
