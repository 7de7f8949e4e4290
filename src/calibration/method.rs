//! The ways to calibrate.

/// How scores are mapped to probabilities. Both use Platt's targets, which are just inside 0 and 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Method {
    /// Platt's sigmoid. It needs few rows, and keeps the order of the scores.
    #[default]
    Sigmoid,
    /// The best rising function, joined up by lines. It needs a thousand rows or more.
    Isotonic,
}
