//! Gradient descent.
//!
//! With a line search it works in centred and scaled coordinates, and with a fixed step in the original ones. A small
//! gradient does not show that the minimum is near. So whenever progress is slow, a Newton direction is computed to
//! estimate the suboptimality, and to give the certificate its dual point.
//!
//! Gradient descent stalls on the ill-conditioned problems that outliers and collinear columns cause. If the version
//! with a line search does not converge, Newton's method takes over. It never takes over from a fixed step.

use super::{
    line::{Accuracy, Line},
    newton::{Newton, NewtonSystem},
    point::{Objective, Point},
    preconditioner::Preconditioner,
    run::{InnerTolerance, Method, Step},
};
use crate::{
    error::{Error, Result},
    numeric::vector::dot,
};

/// A fixed step that increases the objective more often than this is too large, and the fit has diverged.
const MAX_INCREASES: usize = 20;
/// The minimum relative increase of the objective that counts as more than rounding error.
const MIN_REAL_INCREASE: f64 = 1e-12;
/// The accuracy of the line search. Gradient descent zigzags less with a loose search than with an exact one.
const ACCURACY: Accuracy = Accuracy { flatness: 0.5, expands: false };
/// The minimum number of steps between two estimates of the suboptimality, each of which costs a Newton direction.
const MIN_ESTIMATE_INTERVAL: usize = 5;
/// The interval between estimates grows by one step for every this many steps taken, so that long fits estimate less
/// often.
const ESTIMATE_INTERVAL_DIVISOR: usize = 8;
/// The number of steps with a line search after which descent counts as too slow, and Newton's method takes over.
const PATIENCE: usize = 2000;

/// A constant step size that the user has set.
#[derive(Clone, Copy)]
pub(crate) struct FixedStep {
    /// The step size as the user gave it.
    pub size: f64,
    /// The factor that converts `size` from the user's scaling of the objective (C or λ) to the solver's.
    pub factor: f64,
}

pub(crate) struct Descent {
    fixed: Option<FixedStep>,
    scaling: Option<Preconditioner>,
    /// The step length that the last line search found.
    length: f64,
    increases: usize,
    steps: usize,
    next_estimate: usize,
    newton: Newton,
}

impl Descent {
    pub(crate) fn new(fixed: Option<FixedStep>) -> Self {
        let newton = Newton::new(NewtonSystem::Auto);
        Self { fixed, scaling: None, length: 1.0, increases: 0, steps: 0, next_estimate: 0, newton }
    }

    fn take_fixed_step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        step: FixedStep,
    ) -> Result<()> {
        let before = objective.value(point);
        let mut direction = objective.gradient(point);
        direction.iter_mut().for_each(|value| *value *= -step.size * step.factor);
        Line::new(objective, point, &direction).advance();
        let after = objective.value(point);
        self.increases += usize::from(after > before * (1.0 + MIN_REAL_INCREASE));
        if after.is_finite() && self.increases <= MAX_INCREASES {
            Ok(())
        } else {
            Err(Error::Diverged { step: step.size })
        }
    }

    /// Takes one preconditioned gradient step with a line search. Returns whether the point moved.
    fn search(&mut self, objective: &Objective<'_>, point: &mut Point) -> Result<bool> {
        let scaling = match &mut self.scaling {
            Some(scaling) => scaling,
            none => none.insert(Preconditioner::diagonal(objective, point, 0.0, None)?),
        };
        let gradient = objective.gradient(point);
        let mut direction = vec![0.0; gradient.len()];
        scaling.apply(objective.outputs(), &gradient, &mut direction);
        direction.iter_mut().for_each(|value| *value *= -self.length);
        self.length *= Line::new(objective, point, &direction).search(dot(&gradient, &direction), ACCURACY);
        Ok(self.length > 0.0)
    }
}

impl Method for Descent {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        inner_tolerance: InnerTolerance,
    ) -> Result<Step> {
        let before = objective.value(point);
        let moved = match self.fixed {
            Some(step) => self.take_fixed_step(objective, point, step).map(|()| true)?,
            None if inner_tolerance.is_high_accuracy() || self.steps >= PATIENCE => {
                return self.newton.step(objective, point, inner_tolerance);
            }
            None => self.search(objective, point)?,
        };
        self.steps += 1;
        let is_slow = before - objective.value(point) <= inner_tolerance.suboptimality;
        if moved && !(is_slow && self.steps >= self.next_estimate) {
            return Ok(Step { suboptimality: None, dual: None, moved });
        }
        self.next_estimate = self.steps + MIN_ESTIMATE_INTERVAL + self.steps / ESTIMATE_INTERVAL_DIVISOR;
        let newton = self.newton.direction(objective, point, inner_tolerance)?;
        // The Newton step is not taken, so the usual estimate of half the decrement is doubled for safety.
        let suboptimality = newton.solved.then_some(newton.decrement);
        let dual = inner_tolerance
            .needs_dual(suboptimality)
            .then(|| Line::new(objective, point, &newton.step).predicted_derivatives(None));
        Ok(Step { suboptimality, dual, moved })
    }
}
