//! Chooses between coordinate ascent and Newton's method, by their estimated costs in CPU cycles.
//!
//! Ascent goes first wherever it might win, and passes to Newton's method once its `Projection` says that it will not.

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
pub(super) fn newton_cycles(design: &Design<'_>, loss: Loss) -> f64 {
    let ((steps, passes), curved_fraction, max_passes) = match loss {
        Loss::Hinge => (HINGE_STEPS, HINGE_CURVED_FRACTION, HINGE_PASSES),
        Loss::SquaredHinge => (SQUARED_STEPS, SQUARED_CURVED_FRACTION, SQUARED_PASSES),
    };
    let pass = design.pass_cycles();
    (steps * (design.factor_cycles(curved_fraction) + passes * pass)).min(max_passes * pass)
}
