//! Searches from several starting points for the highest local maximum of Firth's penalised likelihood.
//!
//! A row with a high leverage, such as an outlier, can create a local maximum: the determinant of the information is
//! large as long as that row's probability is near ½, which keeps the coefficients near 0. So the fit also starts from
//! larger coefficients, and from fits in which such rows do not pull the probabilities towards ½. On 500 small, skewed
//! samples, starting from the null model alone missed the highest known maximum 73 times, and these starting points
//! missed it once.

use super::likelihood::{Evaluated, Likelihood, Prior};
use crate::{
    error::{Error, Result},
    numeric::vector::{add_scaled, dot, largest},
    optimize::Goal,
    progress::Watcher,
    report::FitReport,
};

/// Other local maxima are sought only if some leverage reaches this, at the first maximum or at θ = 0. In the 500
/// samples of the module's documentation, a second maximum occurred only with a leverage above ½.
const MIN_LEVERAGE: f64 = 0.4;
/// The θ of the first local maximum is multiplied by each of these to get starting points with larger coefficients.
const MULTIPLES: [f64; 4] = [2.0, 4.0, 8.0, 16.0];
/// The number of starting points that come from exempting high-leverage rows from the penalty. Each exempts one more
/// row than the last.
const RELEASED_ROWS: usize = 4;

/// Returns the local maximum that is reached from `theta` and any others that are found, with the highest first. If
/// there is a `constraint`, all of them have the same value of `constraint`·θ as `theta`.
pub(super) fn local_maxima(
    likelihood: &Likelihood<'_>,
    theta: Vec<f64>,
    constraint: Option<&[f64]>,
    goal: Goal,
    watcher: &mut Watcher<'_>,
) -> Result<Vec<(Evaluated, FitReport)>> {
    let mut found = vec![likelihood.maximise(theta, constraint, goal, watcher)?];
    let first = found[0].0.clone();
    if first.leverages.is_empty() {
        return Ok(found);
    }
    let at_zero = likelihood.evaluate(vec![0.0; first.theta.len()], None)?.leverages;
    if largest(first.leverages.iter().chain(&at_zero).copied()) < MIN_LEVERAGE {
        return Ok(found);
    }
    let mut try_maximise = |likelihood: &Likelihood<'_>, theta: Vec<f64>| {
        match watcher.aside(|watcher| likelihood.maximise(theta, constraint, goal, watcher)) {
            // With very large scores the curvatures vanish, and the information becomes singular.
            Err(Error::Collinear { .. } | Error::Overflow { .. }) => Ok(None),
            maximum => maximum.map(Some),
        }
    };
    for multiple in MULTIPLES {
        let mut theta: Vec<f64> = first.theta.iter().map(|value| multiple * value).collect();
        if let Some(constraint) = constraint {
            add_scaled(
                &mut theta,
                (1.0 - multiple) * dot(constraint, &first.theta) / dot(constraint, constraint),
                constraint,
            );
        }
        found.extend(try_maximise(likelihood, theta)?);
    }

    // The leverages sum to the number of parameters. Spreading that sum over the rows in proportion to their weights
    // gives a concave likelihood that is close to Firth's.
    let costs = &likelihood.loss.costs;
    let per_weight = first.leverages.iter().sum::<f64>() / costs.iter().sum::<f64>();
    let mut added: Vec<f64> = costs.iter().map(|cost| per_weight * cost).collect();
    let mut leverages = first.leverages;
    for _ in 0..RELEASED_ROWS {
        let penalised_rows = (0..added.len()).filter(|&row| added[row] > 0.0);
        let Some(row) = penalised_rows.max_by(|&a, &b| leverages[a].total_cmp(&leverages[b])) else { break };
        added[row] = 0.0;
        let concave = Likelihood { prior: Prior::Fixed(&added), ..*likelihood };
        if let Some((start, _)) = try_maximise(&concave, first.theta.clone())?
            && let Some(maximum) = try_maximise(likelihood, start.theta)?
        {
            leverages.clone_from(&maximum.0.leverages);
            found.push(maximum);
        }
    }
    // Another maximum replaces the first only if it is higher by more than the tolerance.
    let is_higher = |at: &usize| found[*at].0.value < first.value - goal.tolerance;
    if let Some(highest) =
        (1..found.len()).filter(is_higher).min_by(|&a, &b| found[a].0.value.total_cmp(&found[b].0.value))
    {
        found.swap(0, highest);
    }
    Ok(found)
}
