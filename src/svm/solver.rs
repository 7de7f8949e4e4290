//! The choice of solver, for both kinds of SVM.

use super::Subgradient;

/// The algorithm that fits an SVM. All solvers minimise the same objective.
///
/// ```
/// use maxmargin::{datasets, prelude::*, svm::Solver};
///
/// let (x, y) = datasets::moons(50, 0.1, 0);
/// assert!(LinearSvc::new().with_solver(Solver::DualCoordinate).fit(&x, &y)?.converged());
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Solver {
    /// The default, an exact solver: SMO for an [`Svc`](super::Svc), and whichever suits the shape of the data for a
    /// [`LinearSvc`](super::LinearSvc).
    #[default]
    Auto,
    /// An augmented Lagrangian method with semismooth Newton steps, for data with many more rows than columns. Only for
    /// [`LinearSvc`](super::LinearSvc).
    Newton,
    /// Coordinate ascent on the dual, for wide and sparse data with an L2 penalty. If it converges slowly, as on
    /// unscaled columns, Newton's method finishes the fit. Only for [`LinearSvc`](super::LinearSvc).
    #[doc(alias = "dual", alias = "liblinear")]
    DualCoordinate,
    /// Stochastic subgradient descent (SGD) on the hinge loss. It is approximate, but can learn from a stream.
    #[doc(alias = "SGD")]
    Subgradient(Subgradient),
}

impl Solver {
    /// The solver's name in a model's description, or `None` for the default.
    pub(super) fn option(&self) -> Option<String> {
        match self {
            Self::Auto => None,
            Self::Subgradient(_) => Some("Subgradient".into()),
            solver => Some(format!("{solver:?}")),
        }
    }
}
