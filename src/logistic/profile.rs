//! The ends of a profile-likelihood interval.
//!
//! An end is where the best fit with one coefficient held there has lost z²/2 of log-likelihood. The root of twice the loss
//! is nearly linear in the coefficient, so Newton's method on that root needs few fits (Venables and Ripley, Modern
//! Applied Statistics with S, 8.4).

use super::{
    likelihood::{Evaluated, Likelihood},
    peaks::peaks,
};
use crate::{
    error::{Error, Result},
    numeric::vector::{add_scaled, dot},
    optimize::Goal,
    progress::Watcher,
};

/// For each fit with the coefficient held.
pub(super) const GOAL: Goal = Goal { tolerance: 1e-8, max_iterations: 500, floor: 0.0 };
/// How near the root must come to z.
const TOLERANCE: f64 = 1e-7;
/// The rounding error of a difference of two likelihoods, in ε of their size.
const LIKELIHOOD_ROUNDINGS: f64 = 8.0;
/// Enough to bisect several brackets down to that.
const MAX_FITS: usize = 200;
/// Roots that differ by more than this at one value of the coefficient belong to different peaks.
const JUMP: f64 = 1e-3;
/// Trials that are this near, relative to their distance from the best fit, count as at one value.
const CLOSED_BRACKET: f64 = 1e-4;
/// Until the end is bracketed, a trial goes at most this many times as far as the last.
const MAX_GROWTH: f64 = 2.0;

/// The outermost value of `held`·θ at which the root is `z`. The other coefficients are expected to follow `direction`, which leads
/// one standard error away from the first of the `known` peaks. That is the highest.
pub(super) fn end(
    likelihood: &Likelihood<'_>,
    known: &[Evaluated],
    held: &[f64],
    direction: &[f64],
    z: f64,
    watcher: &mut Watcher<'_>,
) -> Result<f64> {
    let best = &known[0];
    let pace = dot(held, direction);
    let root_of = |fit: &Evaluated| (2.0 * (fit.value - best.value)).max(0.0).sqrt();
    // A large likelihood is rounded too coarsely for the root to come nearer.
    let tolerance = TOLERANCE.max(LIKELIHOOD_ROUNDINGS * f64::EPSILON * best.value.abs() / z);
    // In standard errors: the furthest fit that is inside the interval, with its θ, and the nearest trial that went too far.
    let mut short = (0.0, best.theta.clone());
    for peak in known.iter().filter(|peak| root_of(peak) < z) {
        let distance = (dot(held, &peak.theta) - dot(held, &best.theta)) / pace;
        if distance > short.0 {
            short = (distance, peak.theta.clone());
        }
    }
    let mut far = f64::INFINITY;
    let mut distance = short.0 + z;
    for _ in 0..MAX_FITS {
        let mut theta = short.1.clone();
        add_scaled(&mut theta, distance - short.0, direction);
        let mut next = f64::NAN;
        match likelihood.maximise(theta, Some(held), GOAL, watcher) {
            Ok((mut fit, report)) if report.converged() || root_of(&fit) < z - tolerance => {
                if (root_of(&fit) - z).abs() <= tolerance {
                    // This is the end, unless the held likelihood has a higher peak here.
                    fit = peaks(likelihood, fit.theta, Some(held), GOAL, watcher)?.swap_remove(0).0;
                    if root_of(&fit) >= z - JUMP {
                        return Ok(dot(held, &fit.theta));
                    }
                    far = f64::INFINITY;
                }
                let root = root_of(&fit);
                next = distance + (z - root) * root / (fit.held_slope * pace);
                if root > z {
                    far = distance;
                } else {
                    // The profile is continuous. So a trial that was too far, and is this near, had ended on a lower peak.
                    if far - distance < CLOSED_BRACKET * distance && root < z - JUMP {
                        far = f64::INFINITY;
                    }
                    short = (distance, fit.theta);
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
        "the likelihood is too flat to find its end; use Wald's interval",
    ))
}
