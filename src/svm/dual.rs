//! What every solver of a kernel SVM returns for one two-class problem.

use crate::report::FitReport;

/// The decision function f = Σ βⱼ K(xⱼ, ·) + intercept, scaled so that the margins are at ±1.
pub(super) struct Dual {
    pub beta: Vec<f64>,
    pub intercept: f64,
    /// The squared norm ‖w‖² in the kernel's feature space.
    pub squared_norm: f64,
    /// The C that bounds `beta`: each |β| is at most C times the row's weight.
    pub c: f64,
    /// A bound on how far the objective is above its minimum, relative to the objective.
    pub duality_gap: f64,
    /// For a linear kernel, the `(column, value)` entries of w, if β has too few digits to reproduce w. The intercept
    /// then applies to unshifted rows.
    pub weights: Option<Vec<(u32, f64)>>,
    pub report: FitReport,
}
