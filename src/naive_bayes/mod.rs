//! Naive Bayes (Manning, Raghavan and Schütze, *Introduction to Information Retrieval*, chapter 13).
//!
//! The columns are taken to be independent within each class k. Its score is then the logarithm of its probability, but for a
//! constant in each row:
//!
//! ```text
//! ln πₖ + Σⱼ ln p(xⱼ | k)
//! ```
//!
//! | Model | For | ln p(xⱼ \| k) |
//! |---|---|---|
//! | [`GaussianNb`] | Measurements | −½ ln σ²ₖⱼ − (xⱼ − μₖⱼ)²/(2σ²ₖⱼ) |
//! | [`MultinomialNb`] | Counts, or TF-IDF | xⱼ ln θₖⱼ, where θₖⱼ = (countₖⱼ + α)/Σᵢ (countₖᵢ + α) |
//! | [`BernoulliNb`] | Present or absent | ln θₖⱼ or ln(1 − θₖⱼ), where θₖⱼ = (rows with itₖⱼ + α)/(rowsₖ + 2α) |
//!
//! A fit reads the stored values once. `partial_fit` gives the same model from chunks, but for rounding. The defaults are
//! scikit-learn's. The columns are rarely independent, so the probabilities are too sure: `Calibrated` mends that.

mod bernoulli;
mod counts;
mod gaussian;
mod model;
mod multinomial;

pub use self::{bernoulli::BernoulliNb, gaussian::GaussianNb, multinomial::MultinomialNb};
