//! Gradient descent.
//!
//! With a line search it descends in centred and scaled coordinates, and with a fixed step in the
//! raw ones. A small gradient proves nothing, so whenever progress is slow the Newton decrement is
//! computed to judge convergence. It is never used to step.

use super::{
    Method, Objective, Point, Step,
    newton::{Linear, Newton},
    preconditioner::Preconditioner,
};
use crate::{Error, Result, classifier::progress::Watcher, linalg::vector::dot};

/// A fixed step that has raised the objective this often is too long.
const MAX_RISES: usize = 20;

pub(crate) struct Descent {
    /// The step as the caller gave it, and the factor that takes it to this objective.
    fixed: Option<(f64, f64)>,
    scaling: Option<Preconditioner>,
    /// The length that the last search found.
    length: f64,
    rises: usize,
    steps: usize,
    next_check: usize,
}

impl Descent {
    pub(crate) fn new(fixed: Option<(f64, f64)>) -> Self {
        Self { fixed, scaling: None, length: 1.0, rises: 0, steps: 0, next_check: 0 }
    }
}

impl Method for Descent {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        enough: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Step> {
        let (before, gradient) = (objective.value(point), objective.gradient(point));
        let mut direction = gradient.clone();
        let mut moved = true;
        if let Some((step, factor)) = self.fixed {
            direction.iter_mut().for_each(|value| *value *= -step * factor);
            objective.advance(point, &direction);
            let after = objective.value(point);
            self.rises += usize::from(after > before * (1.0 + 1e-12));
            if !after.is_finite() || self.rises > MAX_RISES {
                return Err(Error::Diverged { step });
            }
        } else {
            let scaling = match &mut self.scaling {
                Some(scaling) => scaling,
                none => none.insert(Preconditioner::diagonal(objective, point, 0.0)?),
            };
            scaling.apply(objective.outputs(), &gradient, &mut direction);
            direction.iter_mut().for_each(|value| *value *= -self.length);
            self.length *= objective.search(point, &direction, dot(&gradient, &direction), 0.5);
            moved = self.length > 0.0;
        }
        self.steps += 1;
        if moved && (self.steps < self.next_check || before - objective.value(point) > enough) {
            return Ok(Step { excess: None, moved });
        }
        self.next_check = self.steps + 5 + self.steps / 8;
        let newton = Newton::new(Linear::Auto).direction(objective, point, f64::INFINITY, watcher)?;
        // No Newton step follows, so the estimate gets a margin of two.
        Ok(Step { excess: newton.trusted.then_some(newton.decrement), moved })
    }
}
