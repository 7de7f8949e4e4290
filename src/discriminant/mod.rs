//! Linear and quadratic discriminant analysis (James et al., *An Introduction to Statistical Learning*, section 4.4).
//!
//! Each class k is modelled as a normal distribution, with a mean μₖ, a covariance Σₖ and a prior πₖ. By Bayes' rule,
//! the logarithm of its probability is, up to a constant for each row,
//!
//! ```text
//! ln πₖ − ½ ln |Σₖ| − ½ (x − μₖ)ᵀ Σₖ⁻¹ (x − μₖ)
//! ```
//!
//! [`Qda`] uses this formula directly. [`Lda`] gives all classes one pooled Σ, which makes the score linear in x.
//!
//! Covariances are unbiased, as in R's MASS: each class's divisor is its total weight minus one row. If the mean weight
//! in a class is below 1, that mean counts as one row.
//!
//! *Shrinkage* helps if there are few rows for the number of columns. A fixed intensity s gives (1 − s)Σ + s·(mean
//! variance)·I, so the columns should have similar scales. Automatic shrinkage pulls each class's correlations towards
//! 0 with the intensity of Ledoit and Wolf (2004), and needs no scaling. Both are as in scikit-learn.
//!
//! A fit reads the rows once, and takes time proportional to rows × columns² + columns³. Sparse input is used without
//! conversion, but a covariance matrix is dense, so the limit is 8,000 columns. With fewer rows than columns, `Lda`
//! works in the span of the rows, and the rows and columns change places in that time and that limit.

mod covariance;
mod lda;
mod pooled;
mod qda;
mod residuals;
mod whitener;

pub use self::{lda::Lda, qda::Qda};
