//! The perceptron (Rosenblatt, 1958), with averaging (Freund and Schapire, 1999) and with a kernel.
//!
//! It passes over the rows again and again. A row with the sign y is a *mistake* if y·f(x) is at most 0 but for rounding, and then
//!
//! ```text
//! w ← w + y·x        b ← b + y
//! ```
//!
//! With a kernel, f(x) = Σ βⱼ K(xⱼ, x) + b, and a mistake adds y to its row's β. If the rows lie within R of the origin
//! and some boundary through it leaves a margin γ, there are at most (R/γ)² mistakes (Novikoff, 1962).
//!
//! If no boundary parts the classes, the mistakes never end and the last w is no better than any earlier one. The *averaged*
//! perceptron returns the mean of w over all visits, which settles down.
//!
//! A row of weight k is visited k times, as its copies would be. Only where the weights add up to many times the rows does a visit
//! stand for several. A pass costs the stored values, or with a kernel rows × mistakes.

mod basis;
mod model;
mod passes;
mod training;

pub use self::model::Perceptron;
