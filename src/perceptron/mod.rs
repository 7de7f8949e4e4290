//! The perceptron (Rosenblatt, 1958), with averaging (Freund and Schapire, 1999) and with a kernel.
//!
//! Training makes repeated passes (epochs) over the rows. A row with the label y = ±1 is a *mistake* if y·f(x) ≤ 0, up
//! to rounding error. Each mistake updates the model:
//!
//! ```text
//! w ← w + y·x        b ← b + y
//! ```
//!
//! With a kernel, f(x) = Σ βⱼ K(xⱼ, x) + b, and a mistake adds y to its row's β. If the rows lie within a distance R of
//! the origin, and some boundary through the origin has a margin γ, there are at most (R/γ)² mistakes (Novikoff, 1962).
//!
//! If the classes are not separable, the mistakes never stop, and the last w is no better than any earlier one. The
//! *averaged* perceptron returns the mean of w over all visits to a row, which stabilises.
//!
//! A row of weight k is visited k times per pass, as k copies of it would be. One visit stands for several only if the
//! total weight is many times the number of rows. The cost of a pass is proportional to the number of stored values or,
//! with a kernel, to rows × mistakes.

mod basis;
mod model;
mod passes;
mod training;

pub use self::model::Perceptron;
