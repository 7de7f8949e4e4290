//! k-nearest neighbours (Cover and Hart, 1967).
//!
//! The probability of a class is its fraction of the votes of the k nearest training rows:
//!
//! ```text
//! P(class | x) = Σ voteᵢ · [yᵢ = class] / Σ voteᵢ,      voteᵢ = weightᵢ, or weightᵢ/distanceᵢ
//! ```
//!
//! A row of weight 2 counts as two neighbours. Rows are taken until their weights sum to k, and the rows that tie at
//! the last distance divide the remaining weight.
//!
//! The search is exact. Dot products in `f32` and, for up to 64 columns, bounding boxes are used only to rule out rows
//! that are certainly too distant. The distances of the other rows are computed from differences in `f64`, so they are
//! accurate however far the data lies from the origin.
//!
//! In the worst case, the time is proportional to queries × rows × columns. The memory is 12 bytes per value of dense
//! training data, or 20 for the cosine distance, and does not grow with queries × rows.

mod distance;
mod index;
mod knn;
mod scan;
mod shortlist;
mod vote;

pub use self::{distance::Distance, knn::Knn, shortlist::Neighbor, vote::Weighting};
