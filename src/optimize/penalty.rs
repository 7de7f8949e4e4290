//! The elastic-net penalty.

use crate::{
    classifier::settings::{Resolved, Strength},
    error::{Error, Result, require_fraction},
    numeric::vector::dot,
};

/// The penalty ridge/2 · ‖w‖² + lasso · ‖w‖₁.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Penalty {
    pub ridge: f64,
    pub lasso: f64,
}

impl Penalty {
    pub(crate) const NONE: Self = Self { ridge: 0.0, lasso: 0.0 };

    /// The penalty for `l1_ratio`, scaled for an objective whose loss is multiplied by `settings.c`.
    pub(crate) fn new(settings: &Resolved, l1_ratio: f64) -> Result<Self> {
        require_fraction("the L1 ratio", l1_ratio)?;
        // λ multiplies (1 − r)‖w‖² + r‖w‖₁, and dividing by 2λ halves both terms.
        let lasso_factor = if let Strength::C(_) = settings.regularization.0 { 1.0 } else { 0.5 };
        Ok(Self { ridge: 1.0 - l1_ratio, lasso: lasso_factor * l1_ratio })
    }

    /// Returns [`Error::Unsupported`] for an infinite `c` or an L1 penalty. Their solvers need all rows in memory, so
    /// they cannot fit a shard.
    pub(crate) fn check_for_shard(self, c: f64) -> Result<()> {
        if c.is_infinite() {
            Err(Error::unsupported(
                "a fit with C = ∞ needs all its rows in memory",
                "set a finite C, or use `fit`",
            ))
        } else if self.lasso > 0.0 {
            Err(Error::unsupported(
                "an L1 penalty needs all rows in memory",
                "set the L1 ratio to 0, or use `fit`",
            ))
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_none(self) -> bool {
        self.ridge == 0.0 && self.lasso == 0.0
    }

    /// The penalty of `weights`. A term whose factor is 0 adds 0, even if its norm overflows.
    pub(crate) fn value(self, weights: &[f64]) -> f64 {
        let ridge = if self.ridge > 0.0 { self.ridge / 2.0 * dot(weights, weights) } else { 0.0 };
        ridge + if self.lasso > 0.0 { self.lasso * weights.iter().map(|w| w.abs()).sum::<f64>() } else { 0.0 }
    }
}

/// Moves `value` towards 0 by `amount`, and stops at 0.
#[inline]
pub(crate) fn soft_threshold(value: f64, amount: f64) -> f64 {
    value - value.max(-amount).min(amount)
}
