//! What every solver of a kernel SVM returns for one two-class problem.

use crate::report::FitReport;

/// f = Σ βⱼ K(xⱼ, ·) + intercept, scaled so that the margins are at ±1.
pub(super) struct Dual {
    pub beta: Vec<f64>,
    pub intercept: f64,
    /// ‖w‖².
    pub squared_norm: f64,
    /// The C that bounds this β.
    pub c: f64,
    /// A bound on how far the objective is above its minimum, relative to the objective.
    pub duality_gap: f64,
    /// For a linear kernel, the column and value of each entry of w, if β has too few digits to give it. The intercept is then for rows
    /// that are not shifted.
    pub weights: Option<Vec<(u32, f64)>>,
    pub report: FitReport,
}
