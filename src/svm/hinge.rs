//! The two hinge losses.

use crate::optimize::dual::DualLoss;

/// The loss of a [`LinearSvc`](super::LinearSvc), as a function of the slack max(0, 1 − y f(x)).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Loss {
    /// The slack itself.
    #[default]
    Hinge,
    /// Its square.
    SquaredHinge,
}

impl DualLoss for Loss {
    #[inline]
    fn loss(&self, margin: f64) -> f64 {
        let slack = (1.0 - margin).max(0.0);
        if *self == Self::Hinge { slack } else { slack * slack }
    }

    #[inline]
    fn worth(&self, alpha: f64, cost: f64) -> f64 {
        if *self == Self::Hinge { alpha } else { alpha - alpha / (4.0 * cost) * alpha }
    }

    #[inline]
    fn best(&self, alpha: f64, cost: f64, margin: f64, curvature: f64) -> f64 {
        match self {
            Self::Hinge => (alpha + (1.0 - margin) / curvature).max(0.0).min(cost),
            Self::SquaredHinge => {
                (alpha + (1.0 - margin - alpha / (2.0 * cost)) / (curvature + 0.5 / cost)).max(0.0)
            }
        }
    }
}
