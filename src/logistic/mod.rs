//! Logistic regression, for prediction and for inference.

mod ascent;
mod conjugate;
mod cross_terms;
mod diagnostics;
mod inference;
mod information;
mod likelihood;
mod local_maxima;
mod loss;
mod marginal_effects;
mod offsets;
mod path;
mod predictions;
mod profile;
mod ratio_test;
pub(crate) mod regression;
mod separation;
mod sketch;
mod stream;
mod terms;
mod training;

pub use self::{
    diagnostics::Diagnostics,
    inference::Inference,
    marginal_effects::MarginalEffects,
    ratio_test::{RatioTest, TermTests},
    regression::LogisticRegression,
};

/// The algorithm that fits a [`LogisticRegression`].
///
/// All solvers reach the same optimum: if the chosen one cannot converge by itself, Newton's method finishes the fit.
/// The exception is gradient descent with a fixed step size, which has no such fallback.
///
/// ```
/// use maxmargin::{datasets, logistic::Solver, prelude::*};
///
/// let (x, y) = datasets::iris();
/// assert!(LogisticRegression::new().with_solver(Solver::Newton).fit(&x, &y)?.converged());
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Solver {
    /// Chooses the fastest solver for the shape of the data and the penalty.
    #[default]
    Auto,
    /// Gradient descent, with a line search or [a fixed step](LogisticRegression::with_step_size).
    GradientDescent,
    /// Newton's method with the full Hessian, also known as IRLS. It is limited to 8,000 parameters.
    #[doc(alias("IRLS", "newton-cholesky"))]
    Newton,
    /// Newton's method with conjugate gradients, which never forms the Hessian.
    #[doc(alias = "newton-cg")]
    NewtonCg,
    /// Proximal Newton on a working set: the solver for an L1 penalty.
    ProximalNewton,
}
