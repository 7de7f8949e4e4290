//! Minimises the quadratic model of the loss plus the penalty, over a working set:
//!
//! ```text
//! gradient·d + ½ dᵀ(H + damping)d + penalty(start + d)
//! ```
//!
//! Coordinate descent with momentum finds which coordinates are 0, and approximate values for the others. Where more
//! accuracy is needed, `polish` follows.

mod large_support;
mod newton_step;
mod polish;

use std::sync::OnceLock;

use rand::seq::SliceRandom;

pub(super) use self::large_support::MIN_RELAXED;
use super::{quadratic::Quadratic, working_set::WorkingSet};
use crate::{
    error::{Error, Result},
    optimize::{
        penalty::{Penalty, soft_threshold},
        point::Objective,
    },
    progress::{Monitor, Work},
    util::random::generator,
};

/// The number of sweeps between evaluations of the model, each of which costs about one sweep.
const PERIOD: usize = 4;
/// Sweeps skip the coordinates that are firmly at 0, except for one sweep in this many.
const SHRINKING_PERIOD: usize = 8;
/// A coordinate is firmly at 0 if its slope is below this fraction of the L1 penalty's factor.
const NEAR_FRACTION: f64 = 0.9;
/// Descent stops once as many sweeps again would add at most this fraction to the model's decrease.
const SETTLED_FRACTION: f64 = 0.1;
/// The stricter fraction at which descent stops if the decrease is within the tolerance, since that step may be the
/// last.
const LAST_SETTLED_FRACTION: f64 = 0.05;
/// The limit on sweeps while the decrease is within the tolerance. Conjugate gradients finish such a step faster.
const MAX_LAST_SWEEPS: usize = 120;
/// A decrease below this fraction of the tolerance need not be computed accurately.
const NEGLIGIBLE_DECREASE: f64 = 1e-3;

/// The penalised quadratic model on a working set. Its features are centred, which decouples them from the
/// intercepts.
pub(super) struct Subproblem<'a> {
    quadratic: &'a dyn Quadratic,
    set: &'a WorkingSet,
    penalty: Penalty,
    monitor: &'a Monitor,
    start: Vec<f64>,
    gradient: Vec<f64>,
    /// The diagonal of H.
    diagonal: Vec<f64>,
    damping: Vec<f64>,
    trust_radii: Vec<f64>,
    /// Whether a sparse factor of the Hessian exists. It is unknown until the diagonal has failed as a preconditioner.
    has_sparse_factor: OnceLock<bool>,
}

#[derive(Clone)]
pub(super) struct Iterate {
    /// start + d.
    values: Vec<f64>,
    /// The part of d that is lost in rounding `values`. It changes no weight, but the dual point needs it.
    remainders: Vec<f64>,
    /// The vector from which the [`Quadratic`] computes H·d.
    state: Vec<f64>,
    /// How much the subproblem's objective had fallen from its start, when it was last evaluated.
    pub decrease: f64,
}

impl<'a> Subproblem<'a> {
    pub(super) fn new(
        objective: &Objective<'a>,
        quadratic: &'a dyn Quadratic,
        set: &'a WorkingSet,
        theta: &[f64],
        gradient: &[f64],
        damping: Vec<f64>,
    ) -> Result<Self> {
        let k = set.outputs;
        let means = quadratic.means();
        let centred = |(at, position): (usize, usize)| gradient[position] - means[at / k] * gradient[at % k];
        let subproblem = Self {
            quadratic,
            set,
            penalty: objective.penalty,
            monitor: objective.design.monitor,
            start: set.positions().map(|position| theta[position]).collect(),
            gradient: set.positions().enumerate().map(centred).collect(),
            diagonal: (0..damping.len()).map(|at| quadratic.diagonal(at)).collect(),
            trust_radii: (0..damping.len()).map(|at| quadratic.trust_radius(at)).collect(),
            damping,
            has_sparse_factor: OnceLock::new(),
        };
        let Self { gradient, diagonal, damping, .. } = &subproblem;
        let is_finite = gradient.iter().chain(diagonal).chain(damping).all(|value| value.is_finite());
        if is_finite { Ok(subproblem) } else { Err(Error::Overflow { what: "the Hessian" }) }
    }

    /// The step from the start to `iterate`, as a change of all of θ, which has this `length`.
    pub(super) fn direction(&self, iterate: &Iterate, length: usize) -> Vec<f64> {
        let k = self.set.outputs;
        let mut direction = vec![0.0; length];
        for (at, position) in self.set.positions().enumerate() {
            let change = iterate.values[at] - self.start[at] + iterate.remainders[at];
            direction[position] += change;
            direction[at % k] -= self.quadratic.means()[at / k] * change;
        }
        direction
    }

    fn penalty_on(&self, at: usize) -> Penalty {
        if at < self.set.outputs { Penalty::NONE } else { self.penalty }
    }

    fn curvature(&self, at: usize) -> f64 {
        self.diagonal[at] + self.damping[at] + self.penalty_on(at).ridge
    }

    /// The model's derivative with respect to coordinate `at`, without the L1 term.
    fn slope(&self, at: usize, iterate: &Iterate) -> f64 {
        let value = iterate.values[at];
        let damping = self.damping[at] * (value - self.start[at]);
        self.gradient[at]
            + self.quadratic.product(at, &iterate.state)
            + damping
            + self.penalty_on(at).ridge * value
    }

    fn set(&self, at: usize, value: f64, iterate: &mut Iterate) {
        if value != iterate.values[at] {
            let change = value - iterate.values[at] - std::mem::take(&mut iterate.remainders[at]);
            self.quadratic.update(at, change, &mut iterate.state);
            iterate.values[at] = value;
        }
    }

    /// Minimises along each coordinate in turn.
    fn sweep(&self, order: &[usize], iterate: &mut Iterate) {
        self.monitor.count(Work::CoordinateSteps, order.len());
        for &at in order {
            self.minimise_along(at, iterate);
        }
    }

    /// Minimises along coordinate `at`. Returns whether it is not 0, or may soon leave 0.
    #[inline]
    fn minimise_along(&self, at: usize, iterate: &mut Iterate) -> bool {
        let (curvature, lasso) = (self.curvature(at), self.penalty_on(at).lasso);
        let unthresholded = curvature * iterate.values[at] - self.slope(at, iterate);
        let best = if curvature > 0.0 { soft_threshold(unthresholded, lasso) / curvature } else { 0.0 };
        let trust_radius = self.trust_radii[at];
        self.set(at, best.max(self.start[at] - trust_radius).min(self.start[at] + trust_radius), iterate);
        iterate.values[at] != 0.0 || unthresholded.abs() >= NEAR_FRACTION * lasso
    }

    /// The model's decrease from the start to `iterate`.
    fn decrease(&self, iterate: &Iterate) -> f64 {
        let separable_decrease = |at: usize| {
            let Penalty { ridge, lasso } = self.penalty_on(at);
            let old = self.start[at];
            let new = iterate.values[at];
            let mean_slope =
                self.gradient[at] + self.damping[at] * (new - old) / 2.0 + ridge * old.midpoint(new);
            (old - new) * mean_slope + lasso * (old.abs() - new.abs())
        };
        let step: Vec<f64> = iterate.values.iter().zip(&self.start).map(|(new, old)| new - old).collect();
        (0..step.len()).map(separable_decrease).sum::<f64>()
            - self.quadratic.form(&step, &iterate.state) / 2.0
    }

    /// Runs coordinate descent in random order, with Nesterov's momentum and the restarts of O'Donoghue and Candès
    /// (2015). `tolerance` is the outer method's absolute tolerance on the decrease. Returns the best iterate, and
    /// whether descent converged before its limit on sweeps.
    pub(super) fn descend(&self, tolerance: f64) -> Result<(Iterate, bool)> {
        let remainders = vec![0.0; self.start.len()];
        let mut iterate = Iterate {
            values: self.start.clone(),
            remainders,
            state: self.quadratic.zero_state(),
            decrease: 0.0,
        };
        let mut last = iterate.clone();
        let mut best = iterate.clone();
        let mut order = Vec::new();
        let mut random = generator(0);
        // The number of sweeps since the momentum last started. Momentum applies from 2 on. A restart sets this to 2
        // − PERIOD, so that the next period is plain descent, which cannot increase the model and so cannot restart
        // again.
        let mut run = 0.0f64;
        for sweeps in 1..=self.quadratic.max_sweeps() {
            if sweeps % SHRINKING_PERIOD == 1 {
                order.clear();
                order.extend(0..self.start.len());
            }
            // The sweep that follows restores exact zeros.
            extrapolate(&mut iterate, &mut last, (run - 1.0).max(0.0) / (run.max(0.0) + 2.0));
            order.shuffle(&mut random);
            self.monitor.count(Work::CoordinateSteps, order.len());
            // Momentum moves a coordinate that has just become 0 once more.
            order.retain(|&at| self.minimise_along(at, &mut iterate) || last.values[at] != 0.0);
            run += 1.0;
            self.monitor.poll()?;
            if sweeps % PERIOD != 0 && sweeps != PERIOD / 2 {
                continue;
            }
            iterate.decrease = self.decrease(&iterate);
            let gain = iterate.decrease - best.decrease;
            let had_momentum = run > 2.0;
            if gain < 0.0 && had_momentum {
                iterate.clone_from(&best);
                last.clone_from(&best);
                run = 2.0 - PERIOD as f64;
                continue;
            }
            best.clone_from(&iterate);
            if best.decrease <= tolerance && sweeps >= MAX_LAST_SWEEPS {
                return Ok((best, true));
            }
            let fraction = if best.decrease <= tolerance { LAST_SETTLED_FRACTION } else { SETTLED_FRACTION };
            if gain * (sweeps / PERIOD).max(2) as f64
                <= fraction * best.decrease.max(NEGLIGIBLE_DECREASE * tolerance)
            {
                return Ok((best, true));
            }
        }
        Ok((best, false))
    }
}

/// Advances `current` by `momentum` times its last move, and sets `last` to the old `current`.
fn extrapolate(current: &mut Iterate, last: &mut Iterate, momentum: f64) {
    for (current, last) in [(&mut current.values, &mut last.values), (&mut current.state, &mut last.state)] {
        for (current, last) in current.iter_mut().zip(last) {
            let before = std::mem::replace(last, *current);
            *current += momentum * (*current - before);
        }
    }
}
