//! How a fit ended.

use std::fmt;

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum StopReason {
    /// The optimality measure is within the tolerance.
    Converged,
    /// The solver reached its iteration limit before it converged.
    IterationLimit,
    /// Rounding error prevents further progress, or makes it impossible to verify that the tolerance is met.
    Stalled,
}

/// How a fit ended: whether it converged, after how many iterations, and with what objective.
///
/// If a fit consists of several problems, such as one per pair of classes, their iterations and objectives are summed.
/// The report has their largest optimality measure, and is converged only if all of them are.
///
/// ```
/// use maxmargin::{StopReason, datasets, prelude::*};
///
/// let (x, y) = datasets::moons(200, 0.2, 0);
/// let report = Svc::new().with_max_iterations(3).fit(&x, &y)?;
/// assert!(!report.converged());
/// assert_eq!(report.stop_reason(), StopReason::IterationLimit);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct FitReport {
    stop_reason: StopReason,
    iterations: usize,
    objective: Option<f64>,
    optimality: Option<f64>,
    objective_history: Vec<f64>,
}

impl FitReport {
    /// A report with this `stop_reason` and number of `iterations`, and no objective or optimality measure.
    pub fn new(stop_reason: StopReason, iterations: usize) -> Self {
        Self { stop_reason, iterations, objective: None, optimality: None, objective_history: Vec::new() }
    }

    /// The report of a model with a closed-form solution: converged, after one iteration.
    pub(crate) fn closed_form() -> Self {
        Self::new(StopReason::Converged, 1)
    }

    /// Sets the final value of the objective function.
    #[must_use]
    pub fn with_objective(self, objective: f64) -> Self {
        Self { objective: Some(objective), ..self }
    }

    /// Sets the optimality measure: the value that the solver compares with its tolerance.
    #[must_use]
    pub fn with_optimality(self, optimality: f64) -> Self {
        Self { optimality: Some(optimality), ..self }
    }

    /// Sets the values of the objective function at the start and after each iteration.
    #[must_use]
    pub fn with_objective_history(self, objective_history: Vec<f64>) -> Self {
        Self { objective_history, ..self }
    }

    pub(crate) fn with_stop_reason(self, stop_reason: StopReason) -> Self {
        Self { stop_reason, ..self }
    }

    /// Adds the `iterations` of a solver that worked on the problem before this one.
    pub(crate) fn after(self, iterations: usize) -> Self {
        Self { iterations: iterations + self.iterations, ..self }
    }

    /// Whether the optimum was reached, to within the tolerance. This crate's models verify that for the exact model
    /// that the fit returned. For Firth's logistic regression, it guarantees only a stationary point.
    pub fn converged(&self) -> bool {
        self.stop_reason == StopReason::Converged
    }

    /// Why the solver stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop_reason
    }

    /// The number of iterations. An iteration is a pair update for SMO, a pass over the rows for the subgradient
    /// solver, the dual solvers and the perceptron, and a step for the other solvers. It is 1 for a model with a
    /// closed-form solution.
    #[doc(alias("n_iter_", "iter"))]
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// The objective of the returned model: penalty + C · Σ weight · loss. With C = ∞ it is the
    /// penalty alone for an SVM, and the summed loss alone for logistic regression.
    pub fn objective(&self) -> Option<f64> {
        self.objective
    }

    /// The measure that is compared with the tolerance, or `None` if the solver has none. Each
    /// model's documentation says which it is.
    pub fn optimality(&self) -> Option<f64> {
        self.optimality
    }

    /// The objective at the start and after each iteration. It is empty for solvers that work on
    /// the dual, and for a fit made of several problems.
    #[doc(alias = "loss_curve_")]
    pub fn objective_history(&self) -> &[f64] {
        &self.objective_history
    }

    /// Combines the `reports` of the problems that make up one fit.
    pub(crate) fn combine(reports: impl IntoIterator<Item = Self>) -> Self {
        let merged = reports.into_iter().reduce(|a, b| Self {
            stop_reason: if a.converged() { b.stop_reason } else { a.stop_reason },
            iterations: a.iterations + b.iterations,
            objective: a.objective.zip(b.objective).map(|(a, b)| a + b),
            optimality: a.optimality.zip(b.optimality).map(|(a, b)| a.max(b)),
            objective_history: Vec::new(),
        });
        merged.unwrap_or(Self::new(StopReason::Converged, 0))
    }

    /// Combines the report of a final fit with the reports of the `folds` that it depends on. The result is converged
    /// only if all of them are.
    pub(crate) fn after_folds(self, folds: Vec<Self>) -> Self {
        if self.converged() { self.with_stop_reason(Self::combine(folds).stop_reason) } else { self }
    }

    /// Logs a warning that names `model` if the fit has not converged, and returns the report.
    pub(crate) fn warn_if_unconverged(self, model: &str) -> Self {
        if !self.converged() {
            log::warn!("{model} {self}");
        }
        self
    }
}

impl fmt::Display for FitReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.stop_reason {
            StopReason::Converged => "converged",
            StopReason::IterationLimit => "did not converge: it reached the limit",
            StopReason::Stalled => "did not converge: rounding stalled it",
        };
        write!(f, "{outcome} after {} iterations", self.iterations)?;
        if let Some(objective) = self.objective {
            write!(f, ", objective {objective:.6e}")?;
        }
        // Without an optimality measure, as for one chunk of a stream, no tolerance was missed and no hint applies.
        let Some(optimality) = self.optimality else { return Ok(()) };
        let hint = match self.stop_reason {
            StopReason::Converged => "",
            StopReason::IterationLimit => {
                "; scale the features, replace outliers such as codes for missing values, regularise more (a lower C), or allow more iterations"
            }
            StopReason::Stalled => {
                "; scale the features, replace outliers such as codes for missing values, regularise more (a lower C), or allow a larger tolerance"
            }
        };
        write!(f, ", optimality {optimality:.1e}{hint}")
    }
}
