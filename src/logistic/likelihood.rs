//! The likelihood of two classes, with or without Firth's penalty, and its maximum by Fisher scoring.
//!
//! Firth (1993) adds ½ ln det I to the log-likelihood, for the information I. That removes the first-order bias, and
//! leaves a finite maximum even where the classes are separated (Heinze and Schemper, 2002). Its score is that of
//! data in which each row has h/2 more weight in both classes, for its leverage h.
//!
//! The penalty is not concave, so there is no duality gap. What is checked is that the point is stationary: the score U
//! is computed anew from the coefficients and the rows, and ½ UᵀI⁻¹U is the gain that is still expected. The penalised
//! likelihood can have several peaks, among which [`peaks`](super::peaks) chooses.

use super::{information::Information, loss::LogLoss};
use crate::{
    classifier::scores::log_sigmoid,
    error::{Error, Result},
    numeric::vector::{add_scaled, dot},
    optimize::{Goal, Objective},
    progress::Watcher,
    report::{FitReport, StopReason},
};

/// The steps go on to this share of the tolerance, as they converge only linearly.
const AIM: f64 = 1e-4;
/// The halvings of a step after which it counts as lost in rounding.
const MAX_HALVINGS: usize = 40;
/// The relative rounding error of the likelihood.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy)]
pub(super) struct Likelihood<'a> {
    /// Without a penalty.
    pub objective: Objective<'a>,
    pub loss: &'a LogLoss,
    pub prior: Prior<'a>,
}

/// What draws the probabilities towards ½.
#[derive(Clone, Copy)]
pub(super) enum Prior<'a> {
    None,
    /// Firth's penalty.
    Firth,
    /// Each row has half of its number here as more weight in both classes. That is Firth's score for fixed leverages, and it is concave.
    Fixed(&'a [f64]),
}

impl Prior<'_> {
    pub(super) fn of(is_firth: bool) -> Self {
        if is_firth { Self::Firth } else { Self::None }
    }
}

/// A point with all that the likelihood says about it.
#[derive(Clone)]
pub(super) struct Evaluated {
    pub theta: Vec<f64>,
    /// Minus the log-likelihood and its penalty.
    pub value: f64,
    /// The slope of that along the direction that is held, if one is.
    pub held_slope: f64,
    step: Vec<f64>,
    pub expected_gain: f64,
    /// Of each row, under Firth's penalty.
    pub leverages: Vec<f64>,
}

impl Likelihood<'_> {
    /// The step keeps `held`·θ as it is.
    pub(super) fn evaluate(&self, theta: Vec<f64>, held: Option<&[f64]>) -> Result<Evaluated> {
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
        let downhill: Vec<f64> =
            design.transposed(&point.derivatives).into_iter().map(|slope| -slope).collect();
        let mut step = information.solve(&downhill);
        let mut held_slope = 0.0;
        if let Some(held) = held {
            let along = information.solve(held);
            held_slope = -dot(held, &step) / dot(held, &along);
            add_scaled(&mut step, held_slope, &along);
        }
        let expected_gain = dot(&downhill, &step).abs() / 2.0;
        Ok(Evaluated { theta: point.theta, value, held_slope, step, expected_gain, leverages })
    }

    /// The first of ever shorter steps that does not lose.
    fn advance(&self, from: &Evaluated, held: Option<&[f64]>) -> Result<Option<Evaluated>> {
        for length in (0..MAX_HALVINGS).map(|halvings| 0.5f64.powi(halvings as i32)) {
            let mut theta = from.theta.clone();
            add_scaled(&mut theta, length, &from.step);
            match self.evaluate(theta, held) {
                Ok(next) if next.value < from.value => return Ok(Some(next)),
                Ok(next)
                    if next.value <= from.value + ROUNDING * from.value.abs()
                        && next.expected_gain < from.expected_gain =>
                {
                    return Ok(Some(next));
                }
                // Far out, the rows lose their curvature.
                Ok(_) | Err(Error::Collinear { .. } | Error::Overflow { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// The maximum among the points that have the same `held`·θ as `theta`. The tolerance is for the gain.
    pub(super) fn maximise(
        &self,
        theta: Vec<f64>,
        held: Option<&[f64]>,
        goal: Goal,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Evaluated, FitReport)> {
        let mut now = self.evaluate(theta, held)?;
        let mut steps = 0;
        while now.expected_gain > AIM * goal.tolerance
            && steps < goal.max_iterations
            && let Some(next) = self.advance(&now, held)?
        {
            now = next;
            steps += 1;
            watcher.approach(steps, now.expected_gain, AIM * goal.tolerance)?;
        }
        let stop =
            if now.expected_gain <= goal.tolerance { StopReason::Converged } else { goal.shortfall(steps) };
        let report = FitReport::new(stop, steps).with_objective(now.value).with_optimality(now.expected_gain);
        Ok((now, report))
    }
}
