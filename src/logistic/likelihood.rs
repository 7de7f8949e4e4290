//! The two-class likelihood, with or without Firth's penalty, and its maximisation by Fisher scoring.
//!
//! Firth (1993) adds ½ ln det I to the log-likelihood, where I is the Fisher information. That removes the first-order
//! bias, and gives a finite maximum even if the classes are separated (Heinze and Schemper, 2002). The score function
//! equals that of data in which each row has an extra weight of h/2 in both classes, where h is its leverage.
//!
//! The penalty is not concave, so there is no duality gap. Convergence means only that the point is stationary: the
//! score U is recomputed from the coefficients and the rows, and ½ UᵀI⁻¹U is the expected remaining gain. The penalised
//! likelihood can have several local maxima, and [`local_maxima`](super::local_maxima) chooses among them.

use super::{information::Information, loss::LogLoss};
use crate::{
    classifier::scores::log_sigmoid,
    error::{Error, Result},
    numeric::vector::{add_scaled, dot},
    optimize::{Goal, Objective},
    progress::Watcher,
    report::{FitReport, StopReason},
};

/// Iteration continues until the expected gain is below this fraction of the tolerance, because Fisher scoring
/// converges only linearly.
const INNER_TOLERANCE_FRACTION: f64 = 1e-4;
/// The number of step lengths (1, ½, ¼, …) that the line search tries. After that, any gain is lost in rounding error.
const MAX_HALVINGS: usize = 40;
/// The relative rounding error of the log-likelihood. A step that worsens it by no more than this is accepted if it
/// reduces the expected gain.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy)]
pub(super) struct Likelihood<'a> {
    /// The objective of the plain likelihood, with no L1 or L2 penalty.
    pub objective: Objective<'a>,
    pub loss: &'a LogLoss,
    pub prior: Prior<'a>,
}

/// The penalty that pulls the probabilities towards ½.
#[derive(Clone, Copy)]
pub(super) enum Prior<'a> {
    None,
    /// Firth's penalty.
    Firth,
    /// Each row gets half of its entry as extra weight in both classes. This gives Firth's score function for fixed
    /// leverages, and a concave likelihood.
    Fixed(&'a [f64]),
}

impl Prior<'_> {
    pub(super) fn of(is_firth: bool) -> Self {
        if is_firth { Self::Firth } else { Self::None }
    }
}

/// A value of θ, with the objective, the Fisher scoring step and the leverages there.
#[derive(Clone)]
pub(super) struct Evaluated {
    pub theta: Vec<f64>,
    /// The negative penalised log-likelihood.
    pub value: f64,
    /// The derivative of `value` with respect to the constrained quantity (the Lagrange multiplier). It is 0 without a
    /// constraint.
    pub multiplier: f64,
    step: Vec<f64>,
    pub expected_gain: f64,
    /// The leverage of each row under Firth's penalty. It is empty for the other priors.
    pub leverages: Vec<f64>,
}

impl Likelihood<'_> {
    /// Evaluates the likelihood and the Fisher scoring step at `theta`. With a `constraint`, the step leaves
    /// `constraint`·θ unchanged.
    pub(super) fn evaluate(&self, theta: Vec<f64>, constraint: Option<&[f64]>) -> Result<Evaluated> {
        let design = self.objective.design;
        let mut point = self.objective.point(theta);
        let mut value = point.loss;
        let mut leverages = Vec::new();
        let added = match self.prior {
            Prior::None => &[][..],
            Prior::Firth => {
                let information = Information::new(design, &point.curvatures)?;
                value -= information.log_determinant() / 2.0;
                leverages = information.leverages(&point.curvatures)?;
                &leverages
            }
            Prior::Fixed(added) => {
                let both = |(added, &score): (&f64, &f64)| added * (log_sigmoid(score) + log_sigmoid(-score));
                value -= added.iter().zip(&point.scores).map(both).sum::<f64>() / 2.0;
                added
            }
        };
        for (row, added) in added.iter().enumerate() {
            point.derivatives[row] += added * (log_sigmoid(point.scores[row]).exp() - 0.5);
            point.curvatures[row] *= 1.0 + added / self.loss.costs[row];
        }
        let information = Information::new(design, &point.curvatures)?;
        let negative_gradient: Vec<f64> =
            design.transposed(&point.derivatives).into_iter().map(|derivative| -derivative).collect();
        let mut step = information.solve(&negative_gradient);
        let mut multiplier = 0.0;
        if let Some(constraint) = constraint {
            let along = information.solve(constraint);
            multiplier = -dot(constraint, &step) / dot(constraint, &along);
            add_scaled(&mut step, multiplier, &along);
        }
        let expected_gain = dot(&negative_gradient, &step).abs() / 2.0;
        Ok(Evaluated { theta: point.theta, value, multiplier, step, expected_gain, leverages })
    }

    /// Halves the step at `from` until it improves the likelihood, or reduces the expected gain with the likelihood
    /// unchanged up to rounding. Returns `None` if no step length does.
    fn line_search(&self, from: &Evaluated, constraint: Option<&[f64]>) -> Result<Option<Evaluated>> {
        for length in (0..MAX_HALVINGS).map(|halvings| 0.5f64.powi(halvings as i32)) {
            let mut theta = from.theta.clone();
            add_scaled(&mut theta, length, &from.step);
            match self.evaluate(theta, constraint) {
                Ok(next) if next.value < from.value => return Ok(Some(next)),
                Ok(next)
                    if next.value <= from.value + ROUNDING * from.value.abs()
                        && next.expected_gain < from.expected_gain =>
                {
                    return Ok(Some(next));
                }
                // With very large scores the curvatures vanish, and the information becomes singular.
                Ok(_) | Err(Error::Collinear { .. } | Error::Overflow { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Finds a local maximum by Fisher scoring from `theta`. With a `constraint`, it keeps `constraint`·θ fixed. The
    /// tolerance of `goal` applies to the expected gain.
    pub(super) fn maximise(
        &self,
        theta: Vec<f64>,
        constraint: Option<&[f64]>,
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Evaluated, FitReport)> {
        let mut current = self.evaluate(theta, constraint)?;
        let mut steps = 0;
        while current.expected_gain > INNER_TOLERANCE_FRACTION * goal.tolerance
            && steps < goal.max_iterations
            && let Some(next) = self.line_search(&current, constraint)?
        {
            current = next;
            steps += 1;
            watcher.approach(steps, current.expected_gain, INNER_TOLERANCE_FRACTION * goal.tolerance)?;
        }
        let stop = if current.expected_gain <= goal.tolerance {
            StopReason::Converged
        } else {
            goal.stop_reason(steps)
        };
        let report =
            FitReport::new(stop, steps).with_objective(current.value).with_optimality(current.expected_gain);
        Ok((current, report))
    }
}
