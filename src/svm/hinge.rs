//! The two hinge losses.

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

impl Loss {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Hinge => "hinge",
            Self::SquaredHinge => "squared hinge",
        }
    }

    /// The relative duality gap. For a smooth loss the last digits are cheap.
    pub(super) fn default_tolerance(self) -> f64 {
        match self {
            Self::Hinge => 1e-4,
            Self::SquaredHinge => 1e-6,
        }
    }

    #[inline]
    pub(super) fn value(self, margin: f64) -> f64 {
        // Unlike `max`, this passes a NaN on.
        let slack = if margin >= 1.0 { 0.0 } else { 1.0 - margin };
        match self {
            Self::Hinge => slack,
            Self::SquaredHinge => slack * slack,
        }
    }

    /// The end of the range in which the conjugate is finite.
    #[inline]
    pub(super) fn largest_alpha(self, cost: f64) -> f64 {
        match self {
            Self::Hinge => cost,
            Self::SquaredHinge => f64::INFINITY,
        }
    }

    /// The convex conjugate of cost · loss, at a slope of −α.
    #[inline]
    pub(super) fn conjugate(self, alpha: f64, cost: f64) -> f64 {
        match self {
            Self::Hinge => -alpha,
            Self::SquaredHinge => alpha / (4.0 * cost) * alpha - alpha,
        }
    }

    /// The α that is best for the dual, if the row's margin grows by `curvature` for each unit that α does.
    #[inline]
    pub(super) fn best_alpha(self, alpha: f64, cost: f64, margin: f64, curvature: f64) -> f64 {
        let step = match self {
            Self::Hinge => (1.0 - margin) / curvature,
            Self::SquaredHinge => (1.0 - margin - alpha / (2.0 * cost)) / (curvature + 0.5 / cost),
        };
        (alpha + step).max(0.0).min(self.largest_alpha(cost))
    }
}
