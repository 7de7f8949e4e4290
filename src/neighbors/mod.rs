//! Nearest neighbours (Cover and Hart, 1967).
//!
//! The probability of a class is its share of the votes of the k training rows that are nearest:
//!
//! ```text
//! P(class | x) = Σ voteᵢ · [yᵢ = class] / Σ voteᵢ,      voteᵢ = weightᵢ, or weightᵢ/distanceᵢ
//! ```
//!
//! A row of weight 2 is two neighbours. Rows are taken until their weights sum to k, and those at the last distance share what is left.
//!
//! The search is exact. Products in `f32`, and for up to 64 columns boxes around the rows, only rule out rows that are
//! surely too far. The others get their distance from the differences in `f64`, so it is right however far from the origin
//! they lie. At worst that costs queries × rows × columns in time. The memory is 12 bytes for each value of dense training
//! rows, or 20 for the cosine, and does not grow with queries × rows.

mod distance;
mod index;
mod knn;
mod scan;
mod shortlist;
mod vote;

pub use self::{distance::Distance, knn::Knn, shortlist::Neighbor, vote::Weighting};
