//! Gradient descent.
//!
//! With a line search it descends in centred and scaled coordinates, and with a fixed step in the
//! raw ones. A small gradient says little, so whenever progress is slow a Newton direction is computed
//! to estimate the excess, and to give the certificate its dual point.
//!
//! Descent cannot cross the narrow valleys that far rows and dependent columns make. Where the line
//! search does not finish, Newton's method does. A fixed step is always left to itself.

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

/// A fixed step that has raised the objective this often is too long.
const MAX_RISES: usize = 20;
/// A relative rise of the objective that is more than rounding.
const REAL_RISE: f64 = 1e-12;
/// A loose search zigzags less than an exact one.
const ACCURACY: Accuracy = Accuracy { flatness: 0.5, expands: false };
/// The steps between two estimates: these, and one more for every so many that were taken.
const MIN_PAUSE: usize = 5;
const STEPS_PER_PAUSE: usize = 8;
/// The steps with a line search after which Newton's method takes over.
const PATIENCE: usize = 2000;

#[derive(Clone, Copy)]
pub(crate) struct FixedStep {
    /// As the user gave it.
    pub size: f64,
    /// What takes it from the user's spelling of the objective to this one.
    pub factor: f64,
}

pub(crate) struct Descent {
    fixed: Option<FixedStep>,
    scaling: Option<Preconditioner>,
    /// The length that the last search found.
    length: f64,
    rises: usize,
    steps: usize,
    next_estimate: usize,
    newton: Newton,
}

impl Descent {
    pub(crate) fn new(fixed: Option<FixedStep>) -> Self {
        let newton = Newton::new(NewtonSystem::Auto);
        Self { fixed, scaling: None, length: 1.0, rises: 0, steps: 0, next_estimate: 0, newton }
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
        self.rises += usize::from(after > before * (1.0 + REAL_RISE));
        if after.is_finite() && self.rises <= MAX_RISES {
            Ok(())
        } else {
            Err(Error::Diverged { step: step.size })
        }
    }

    /// Returns whether the point moved.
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
    fn step(&mut self, objective: &Objective<'_>, point: &mut Point, aim: InnerTolerance) -> Result<Step> {
        let before = objective.value(point);
        let moved = match self.fixed {
            Some(step) => self.take_fixed_step(objective, point, step).map(|()| true)?,
            None if aim.is_high_accuracy() || self.steps >= PATIENCE => {
                return self.newton.step(objective, point, aim);
            }
            None => self.search(objective, point)?,
        };
        self.steps += 1;
        let is_slow = before - objective.value(point) <= aim.suboptimality;
        if moved && !(is_slow && self.steps >= self.next_estimate) {
            return Ok(Step { suboptimality: None, dual: None, moved });
        }
        self.next_estimate = self.steps + MIN_PAUSE + self.steps / STEPS_PER_PAUSE;
        let newton = self.newton.direction(objective, point, aim)?;
        // No Newton step follows, so the estimate gets a margin of two.
        let suboptimality = newton.solved.then_some(newton.decrement);
        let dual = aim
            .wants_dual(suboptimality)
            .then(|| Line::new(objective, point, &newton.step).predicted_derivatives());
        Ok(Step { suboptimality, dual, moved })
    }
}
