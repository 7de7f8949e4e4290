//! Logistic regression, for prediction and for inference.

mod conjugate;
mod cross_terms;
mod diagnostics;
mod inference;
mod information;
mod likelihood;
mod loss;
mod peaks;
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
    ratio_test::{RatioTest, TermTests},
    regression::LogisticRegression,
};

/// How a [`LogisticRegression`] is fitted. All solvers reach the same optimum: where one cannot get there
/// by itself, Newton's method finishes the fit. Only a fixed step is left to itself.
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
    /// Whatever is quickest for the shape of the data and the penalty.
    #[default]
    Auto,
    /// Gradient descent, with a line search or [a fixed step](LogisticRegression::with_step_size).
    GradientDescent,
    /// Newton's method with the whole Hessian, also known as IRLS. It takes up to 8,000 parameters.
    Newton,
    /// Newton's method with conjugate gradients, which needs no Hessian.
    NewtonCg,
    /// Proximal Newton on a working set: the solver for an L1 penalty.
    ProximalNewton,
}
