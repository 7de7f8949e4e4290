//! Linear and quadratic discriminant analysis (James et al., *An Introduction to Statistical Learning*, section 4.4).
//!
//! Each class k is taken to be normal, with a mean μₖ, a covariance Σₖ and a prior πₖ. By Bayes' rule the logarithm of its
//! probability is, but for a constant in each row,
//!
//! ```text
//! ln πₖ − ½ ln |Σₖ| − ½ (x − μₖ)ᵀ Σₖ⁻¹ (x − μₖ)
//! ```
//!
//! [`Qda`] uses that as it is. [`Lda`] gives all classes one pooled Σ, which leaves a score that is linear in x.
//!
//! Covariances are unbiased, as in R's MASS: each class's divisor is its weight less one row. Where the weights of a class
//! are below 1 on the mean, that mean counts as a row.
//!
//! With few rows for the columns, *shrinkage* helps. A fixed share s gives (1 − s)Σ + s·(mean variance)·I, so the columns
//! should have like units. Automatic shrinkage pulls each class's correlations towards 0 by the share of Ledoit and Wolf
//! (2004), and needs no scaling. Both are as in scikit-learn.
//!
//! A fit reads the rows once, and costs rows × columns² + columns³. Sparse rows are taken as they are, but a covariance is
//! dense, so there may be at most 8,000 columns.

mod covariance;
mod lda;
mod pooled;
mod qda;

pub use self::{lda::Lda, qda::Qda};
