//! The endpoints of a profile-likelihood interval.
//!
//! An endpoint is a value of one coefficient at which the best fit of the other coefficients has a log-likelihood z²/2
//! below the maximum. The square root of twice that drop, called the *root* here, is nearly linear in the coefficient.
//! So Newton's method on the root needs few fits (Venables and Ripley, Modern Applied Statistics with S, 8.4).

use super::{
    likelihood::{Evaluated, Likelihood},
    local_maxima::local_maxima,
};
use crate::{
    error::{Error, Result},
    numeric::vector::{add_scaled, dot},
    optimize::Goal,
    progress::Watcher,
};

/// The stopping rule of each fit of the likelihood that a profile needs.
pub(super) const GOAL: Goal = Goal { tolerance: 1e-8, max_iterations: 500, floor: 0.0 };
/// An endpoint is accepted when the root is within this distance of z.
const TOLERANCE: f64 = 1e-7;
/// The rounding error of a difference of two log-likelihoods, in multiples of machine epsilon times their size. It
/// widens [`TOLERANCE`] where that could not be reached.
const LIKELIHOOD_ROUNDINGS: f64 = 8.0;
/// The maximum number of fits per endpoint. It is enough to bisect several brackets down to [`TOLERANCE`].
const MAX_FITS: usize = 200;
/// Two roots at the same value of the coefficient belong to different local maxima if they differ by more than this.
const ROOT_JUMP: f64 = 1e-3;
/// Two trial values count as equal if they differ by less than this fraction of their distance from the best fit.
const CLOSED_BRACKET: f64 = 1e-4;
/// The maximum factor by which the distance from the best fit grows between trials, which limits extrapolation until
/// the endpoint is bracketed.
const MAX_GROWTH: f64 = 2.0;

/// Finds one endpoint of a profile interval: the outermost value of `constraint`·θ at which the root equals `z`.
///
/// `maxima` are the known local maxima of the likelihood, the highest first. `direction` is the expected change in θ
/// when the coefficient moves one standard error from that maximum towards the endpoint.
pub(super) fn endpoint(
    likelihood: &Likelihood<'_>,
    maxima: &[Evaluated],
    constraint: &[f64],
    direction: &[f64],
    z: f64,
    watcher: &mut Watcher<'_>,
) -> Result<f64> {
    let best = &maxima[0];
    let signed_error = dot(constraint, direction);
    let root_of = |fit: &Evaluated| (2.0 * (fit.value - best.value)).max(0.0).sqrt();
    // The rounding error of a large log-likelihood limits how close the root can come to z.
    let tolerance = TOLERANCE.max(LIKELIHOOD_ROUNDINGS * f64::EPSILON * best.value.abs() / z);
    // Distances are in standard errors. `inside` is the furthest fit within the interval, with its θ, and `outside` is
    // the nearest trial beyond the endpoint.
    let mut inside = (0.0, best.theta.clone());
    for maximum in maxima.iter().filter(|maximum| root_of(maximum) < z) {
        let distance = (dot(constraint, &maximum.theta) - dot(constraint, &best.theta)) / signed_error;
        if distance > inside.0 {
            inside = (distance, maximum.theta.clone());
        }
    }
    let mut outside = f64::INFINITY;
    let mut distance = inside.0 + z;
    for _ in 0..MAX_FITS {
        let mut theta = inside.1.clone();
        add_scaled(&mut theta, distance - inside.0, direction);
        let mut next = f64::NAN;
        match likelihood.maximise(theta, Some(constraint), GOAL, watcher) {
            Ok((mut fit, report)) if report.converged() || root_of(&fit) < z - tolerance => {
                if (root_of(&fit) - z).abs() <= tolerance {
                    // This is the endpoint, unless the constrained likelihood has a higher local maximum here.
                    fit = local_maxima(likelihood, fit.theta, Some(constraint), GOAL, watcher)?
                        .swap_remove(0)
                        .0;
                    if root_of(&fit) >= z - ROOT_JUMP {
                        return Ok(dot(constraint, &fit.theta));
                    }
                    outside = f64::INFINITY;
                }
                let root = root_of(&fit);
                next = distance + (z - root) * root / (fit.multiplier * signed_error);
                if root > z {
                    outside = distance;
                } else {
                    // The profile is continuous. So a trial this close that seemed to be outside the interval had
                    // converged to a lower local maximum.
                    if outside - distance < CLOSED_BRACKET * distance && root < z - ROOT_JUMP {
                        outside = f64::INFINITY;
                    }
                    inside = (distance, fit.theta);
                }
            }
            Ok(_) | Err(Error::Collinear { .. }) => outside = distance,
            Err(error) => return Err(error),
        }
        let limit = outside.min(MAX_GROWTH * distance);
        distance = if next > inside.0 && next < limit {
            next
        } else if outside.is_finite() {
            inside.0.midpoint(outside)
        } else {
            limit
        };
    }
    Err(Error::undefined(
        "a profile interval",
        "the likelihood is too flat to find its end; use Wald's interval",
    ))
}
