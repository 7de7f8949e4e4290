//! The two hinge losses.

/// The loss of a [`LinearSvc`](super::LinearSvc), as a function of the slack max(0, 1 − y f(x)).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Loss {
    /// The hinge loss: the slack itself.
    #[default]
    Hinge,
    /// The squared hinge loss: the square of the slack.
    #[doc(alias = "squared_hinge")]
    SquaredHinge,
}

impl Loss {
    /// The default tolerance on the relative duality gap. It is tighter for the smooth loss, where more digits cost
    /// little.
    pub(super) fn default_tolerance(self) -> f64 {
        match self {
            Self::Hinge => 1e-4,
            Self::SquaredHinge => 1e-6,
        }
    }

    #[inline]
    pub(super) fn value(self, margin: f64) -> f64 {
        // Unlike `max`, this propagates a NaN.
        let slack = if margin >= 1.0 { 0.0 } else { 1.0 - margin };
        match self {
            Self::Hinge => slack,
            Self::SquaredHinge => slack * slack,
        }
    }

    /// The upper bound on α for a row with this `cost`: the end of the range in which the conjugate is finite.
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

    /// The multiplier α and its derivative with respect to 1 − `margin`, when log barriers of weight `mu` replace the
    /// constraints on the slack.
    pub(super) fn with_barrier(self, margin: f64, cost: f64, mu: f64) -> [f64; 2] {
        let shortfall = 1.0 - margin;
        // shortfall + √(shortfall² + square), without cancellation.
        let soft_plus = |shortfall: f64, square: f64| {
            let root = (shortfall * shortfall + square).sqrt();
            if shortfall > 0.0 { shortfall + root } else { square / (root - shortfall) }
        };
        match self {
            Self::Hinge => {
                let width = 2.0 * mu / cost;
                let [slack, surplus] =
                    [shortfall, -shortfall].map(|side| (width + soft_plus(side, width * width)) / 2.0);
                [mu / surplus, mu / (slack * slack + surplus * surplus)]
            }
            Self::SquaredHinge => {
                let alpha = cost * soft_plus(shortfall, 2.0 * mu / cost);
                [alpha, (0.5 / cost + mu / (alpha * alpha)).recip()]
            }
        }
    }

    /// The number of constraints on each row's slack, each of which gets a log barrier.
    pub(super) fn barriers(self) -> usize {
        match self {
            Self::Hinge => 2,
            Self::SquaredHinge => 1,
        }
    }

    /// The α that maximises the dual along one coordinate, if the row's `margin` grows by `curvature` per unit of α.
    #[inline]
    pub(super) fn best_alpha(self, alpha: f64, cost: f64, margin: f64, curvature: f64) -> f64 {
        let step = match self {
            Self::Hinge => (1.0 - margin) / curvature,
            Self::SquaredHinge => (1.0 - margin - alpha / (2.0 * cost)) / (curvature + 0.5 / cost),
        };
        (alpha + step).max(0.0).min(self.largest_alpha(cost))
    }
}
