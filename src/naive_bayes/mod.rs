//! Naive Bayes (Manning, Raghavan and Schütze, *Introduction to Information Retrieval*, chapter 13).
//!
//! The columns are assumed to be independent within each class k. With the prior πₖ, the score of the class is the
//! logarithm of its probability, up to a constant for each row:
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
//! A fit reads the stored values once. `partial_fit` builds the same model from chunks, up to rounding error. The
//! defaults are scikit-learn's. Columns are rarely independent, so the probabilities are usually overconfident: wrap
//! the model in `Calibrated` to correct them.

mod bernoulli;
mod counts;
mod gaussian;
mod model;
mod multinomial;

pub use self::{bernoulli::BernoulliNb, gaussian::GaussianNb, multinomial::MultinomialNb};
