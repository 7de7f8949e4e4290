//! The choice of solver, for both kinds of SVM.

use super::Subgradient;

/// How an SVM is fitted. All solvers minimise the same objective.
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
    /// An exact solver: SMO for an [`Svc`](super::Svc), and whichever suits the shape of the data
    /// for a [`LinearSvc`](super::LinearSvc).
    #[default]
    Auto,
    /// Linear only: an augmented Lagrangian with semismooth Newton steps, for tall data.
    Newton,
    /// Linear only: coordinate ascent on the dual, for wide and sparse data with an L2 penalty. Where
    /// it stays slow, as on unscaled columns, Newton's method finishes the fit.
    DualCoordinate,
    /// Subgradient descent on the hinge loss: approximate, but it can learn from a stream.
    Subgradient(Subgradient),
}

impl Solver {
    /// For a description: `None` for the default.
    pub(super) fn option(&self) -> Option<String> {
        match self {
            Self::Auto => None,
            Self::Subgradient(_) => Some("Subgradient".into()),
            solver => Some(format!("{solver:?}")),
        }
    }
}
