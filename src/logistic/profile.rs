//! The ends of a profile-likelihood interval.
//!
//! An end is where the best fit with one coefficient held there has lost z²/2 of log-likelihood. The root of twice the loss
//! is nearly linear in the coefficient, so Newton's method on that root needs few fits (Venables and Ripley, Modern
//! Applied Statistics with S, 8.4).

use super::likelihood::{Evaluated, Likelihood};
use crate::{
    classifier::progress::Watcher,
    error::{Error, Result},
    linalg::vector::{add_scaled, dot},
    optimize::Goal,
};

/// For each fit with the coefficient held.
pub(super) const GOAL: Goal = Goal { tolerance: 1e-8, max_iterations: 500, floor: 0.0 };
/// How near the root must come to z.
const TOLERANCE: f64 = 1e-7;
/// The rounding error of a difference of two likelihoods, in ε of their size.
const LIKELIHOOD_ROUNDINGS: f64 = 8.0;
/// Enough to bisect a bracket down to that.
const MAX_FITS: usize = 60;
/// Until the end is bracketed, a trial goes at most this many times as far as the last.
const MAX_GROWTH: f64 = 2.0;

/// The value of `held`·θ at which the root is `z`. The other coefficients are expected to follow `direction`, which leads
/// one standard error away from the `best` fit.
pub(super) fn end(
    likelihood: &Likelihood<'_>,
    best: &Evaluated,
    held: &[f64],
    direction: &[f64],
    z: f64,
    watcher: &mut Watcher<'_>,
) -> Result<f64> {
    let pace = dot(held, direction);
    // A large likelihood is rounded too coarsely for the root to come nearer.
    let tolerance = TOLERANCE.max(LIKELIHOOD_ROUNDINGS * f64::EPSILON * best.value.abs() / z);
    // In standard errors: the furthest trial that fell short, with its fit, and the nearest that went too far.
    let mut short = (0.0, best.theta.clone());
    let mut far = f64::INFINITY;
    let mut distance = z;
    for _ in 0..MAX_FITS {
        let mut theta = short.1.clone();
        add_scaled(&mut theta, distance - short.0, direction);
        let mut next = f64::NAN;
        match likelihood.maximise(theta, Some(held), GOAL, watcher) {
            Ok((fit, report)) if report.converged() => {
                let root = (2.0 * (fit.value - best.value)).max(0.0).sqrt();
                next = distance + (z - root) * root / (fit.held_slope * pace);
                if (root - z).abs() <= tolerance {
                    return Ok(dot(held, &fit.theta));
                } else if root < z {
                    short = (distance, fit.theta);
                } else {
                    far = distance;
                }
            }
            Ok(_) | Err(Error::Collinear { .. }) => far = distance,
            Err(error) => return Err(error),
        }
        let limit = far.min(MAX_GROWTH * distance);
        distance = if next > short.0 && next < limit {
            next
        } else if far.is_finite() {
            short.0.midpoint(far)
        } else {
            limit
        };
    }
    Err(Error::undefined(
        "a profile interval",
        "the likelihood does not fall far enough; use Wald's interval, or Firth's fit",
    ))
}
