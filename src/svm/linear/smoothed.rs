//! The smooth loss that Newton's method minimises for every form of the linear SVM.
//!
//! Its derivative is −y · cost · clip(α/cost + σ(1 − y f), 0, cap). Its curvature is σ · cost on the *free* rows,
//! where nothing is clipped, and 0 on the others. With α = 0, σ = 2 and no cap, it is the squared hinge. With a cap
//! of 1, it is the augmented Lagrangian of the hinge, for the multipliers α and the penalty parameter σ.

use super::problem::TwoClass;
use crate::{
    numeric::{simd::dispatch, vector::dot},
    optimize::{Loss, Method, Newton, NewtonSystem, Objective, Point, Proximal},
};

/// The Hessian is factored at every step if that costs at most this many passes over the rows. The free rows change
/// from step to step, so an old factor is of little use.
const CHEAP_FACTOR_PASSES: f64 = 30.0;
/// The curvature that is added for the intercept, as a fraction of σ times the minimum cost. It keeps the Newton step
/// finite when no row is free.
const INTERCEPT_DAMPING: f64 = 1e-6;

pub(super) struct Smoothed<'a> {
    pub problem: TwoClass<'a>,
    pub alpha: Vec<f64>,
    pub sigma: f64,
    cap: f64,
}

impl<'a> Smoothed<'a> {
    pub(super) fn new(problem: TwoClass<'a>, sigma: f64, cap: f64) -> Self {
        Self { problem, alpha: vec![0.0; problem.rows()], sigma, cap }
    }

    pub(super) fn objective(&self) -> Objective<'_> {
        Objective { design: self.problem.design, loss: self, penalty: self.problem.penalty }
    }
}

/// The multipliers α at `point`: the absolute values of its loss derivatives.
pub(super) fn multipliers(point: &Point) -> Vec<f64> {
    point.derivatives.iter().map(|derivative| derivative.abs()).collect()
}

impl Loss for Smoothed<'_> {
    fn evaluate(&self, first: usize, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64 {
        let Self { sigma, cap, .. } = *self;
        let [signs, costs, alpha] =
            [self.problem.signs, self.problem.costs, &self.alpha].map(|all| &all[first..][..scores.len()]);
        let mut losses = vec![0.0; scores.len()];
        dispatch!(|_simd| {
            let rows = scores.iter().zip(signs).zip(costs.iter().zip(alpha));
            let outputs = losses.iter_mut().zip(derivatives.iter_mut().zip(curvatures.iter_mut()));
            for (((score, sign), (cost, alpha)), (loss, (derivative, curvature))) in rows.zip(outputs) {
                let unclipped = alpha / cost + sigma * (1.0 - sign * score);
                // Unlike `clamp`, these comparisons compile to vector instructions.
                let positive = if unclipped < 0.0 { 0.0 } else { unclipped };
                let clipped = if positive > cap { cap } else { positive };
                *loss = clipped * (unclipped - clipped / 2.0);
                *derivative = -sign * cost * clipped;
                *curvature = if unclipped == clipped { sigma * cost } else { 0.0 };
            }
        });
        dot(&losses, costs) / sigma
    }
}

/// The solver of the smoothed problem: proximal Newton with an L1 penalty, and otherwise Newton's method.
pub(super) enum Inner {
    Newton(Newton),
    Proximal(Proximal),
}

impl Inner {
    pub(super) fn new(problem: TwoClass<'_>) -> Self {
        if problem.penalty.lasso > 0.0 {
            Self::Proximal(Proximal::default())
        } else {
            Self::Newton(Newton::new(NewtonSystem::Auto).with_cheap_factor(CHEAP_FACTOR_PASSES))
        }
    }

    /// Returns the solver, with its intercept damping set for the current σ of `smoothed`.
    pub(super) fn method_for(&mut self, smoothed: &Smoothed<'_>) -> &mut dyn Method {
        match self {
            Self::Newton(newton) => {
                let TwoClass { design, costs, .. } = smoothed.problem;
                let min_cost = design.minimum(costs.iter().copied().fold(f64::INFINITY, f64::min));
                newton.damp_intercept(INTERCEPT_DAMPING * smoothed.sigma * min_cost);
                newton
            }
            Self::Proximal(proximal) => proximal,
        }
    }
}
