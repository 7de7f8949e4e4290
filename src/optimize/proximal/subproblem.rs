//! Minimises the quadratic model of the loss plus the penalty, over a working set:
//!
//! ```text
//! gradient·d + ½ dᵀ(H + damping)d + penalty(start + d)
//! ```
//!
//! Coordinate descent with momentum finds which coordinates are 0, and roughly the others. Where a
//! certificate needs more, conjugate gradients then solve for the others, whose signs are known by then.

use rand::seq::SliceRandom;

use super::{quadratic::Quadratic, working_set::WorkingSet};
use crate::{
    Error, Result,
    classifier::progress::Monitor,
    linalg::{
        conjugate::{self, Status},
        vector::{dot, largest},
    },
    optimize::{
        penalty::{Penalty, soft_threshold},
        point::Objective,
        run::Aim,
    },
    random::generator,
};

/// The sweeps between two looks at the model's value, which costs about one.
const PERIOD: usize = 4;
/// Descent has settled once as many sweeps again would add at most this share to the fall; or the
/// second share, if the step may be the last.
const SETTLED_SHARE: f64 = 0.1;
const LAST_SETTLED_SHARE: f64 = 0.05;
/// A fall below this share of the tolerance need not be known well.
const TRIFLING_FALL: f64 = 1e-3;

/// The rounds of conjugate gradients and a sweep. Each may change which coordinates are 0.
const MAX_POLISH_ROUNDS: usize = 30;
/// The iterations of one round: these, and so many for each coordinate, up to a limit.
const BASE_ITERATIONS: usize = 20;
const ITERATIONS_PER_COORDINATE: usize = 4;
const MAX_ITERATIONS: usize = 1000;
/// The share of the damping that stays for the last step. What is left of it spoils the dual point.
const LAST_DAMPING_SHARE: f64 = 1e-4;
/// The lasso's conditions must hold to at least this share, however small the weights are.
const MAX_LASSO_VIOLATION: f64 = 1e-3;
/// Far from the minimum, the violations need only be worth this share of the fall.
const ROUGH_SHARE: f64 = 0.01;
/// The lengths that are tried for a step that would change signs.
const PROJECTED_LENGTHS: [f64; 3] = [1.0, 0.25, 0.06];

/// Coordinates are centred, which decouples the intercepts.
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
    reaches: Vec<f64>,
}

#[derive(Clone)]
pub(super) struct Iterate {
    /// start + d.
    values: Vec<f64>,
    /// What the quadratic keeps of H·d.
    state: Vec<f64>,
    /// How far the model had fallen at the last look.
    pub fall: f64,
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
        let centred = |(at, place): (usize, usize)| gradient[place] - means[at / k] * gradient[at % k];
        let subproblem = Self {
            quadratic,
            set,
            penalty: objective.penalty,
            monitor: objective.design.monitor,
            start: set.places().map(|place| theta[place]).collect(),
            gradient: set.places().enumerate().map(centred).collect(),
            diagonal: (0..damping.len()).map(|at| quadratic.diagonal(at)).collect(),
            reaches: (0..damping.len()).map(|at| quadratic.reach(at)).collect(),
            damping,
        };
        let Self { gradient, diagonal, damping, .. } = &subproblem;
        let is_finite = gradient.iter().chain(diagonal).chain(damping).all(|value| value.is_finite());
        if is_finite { Ok(subproblem) } else { Err(Error::Overflow { what: "the Hessian" }) }
    }

    /// The step to `iterate`, as a change of all of θ.
    pub(super) fn direction(&self, iterate: &Iterate, length: usize) -> Vec<f64> {
        let k = self.set.outputs;
        let mut direction = vec![0.0; length];
        for (at, place) in self.set.places().enumerate() {
            let change = iterate.values[at] - self.start[at];
            direction[place] += change;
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

    /// The model's derivative, without the lasso.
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
            self.quadratic.update(at, value - iterate.values[at], &mut iterate.state);
            iterate.values[at] = value;
        }
    }

    /// Minimises along each coordinate in turn.
    fn sweep(&self, order: &[usize], iterate: &mut Iterate) {
        for &at in order {
            let curvature = self.curvature(at);
            let pull = curvature * iterate.values[at] - self.slope(at, iterate);
            let best = if curvature > 0.0 {
                soft_threshold(pull, self.penalty_on(at).lasso) / curvature
            } else {
                0.0
            };
            let reach = self.reaches[at];
            self.set(at, best.max(self.start[at] - reach).min(self.start[at] + reach), iterate);
        }
    }

    /// How far the model has fallen.
    fn fall(&self, iterate: &Iterate) -> f64 {
        let separable_fall = |at: usize| {
            let Penalty { ridge, lasso } = self.penalty_on(at);
            let old = self.start[at];
            let new = iterate.values[at];
            let mean_slope =
                self.gradient[at] + self.damping[at] * (new - old) / 2.0 + ridge * old.midpoint(new);
            (old - new) * mean_slope + lasso * (old.abs() - new.abs())
        };
        let step: Vec<f64> = iterate.values.iter().zip(&self.start).map(|(new, old)| new - old).collect();
        (0..step.len()).map(separable_fall).sum::<f64>() - self.quadratic.form(&step, &iterate.state) / 2.0
    }

    /// Coordinate descent in random order, with Nesterov's momentum and the restarts of O'Donoghue and
    /// Candès (2015). Also tells whether it has settled. `enough` is the tolerance on the fall.
    pub(super) fn descend(&self, enough: f64) -> Result<(Iterate, bool)> {
        let mut iterate =
            Iterate { values: self.start.clone(), state: self.quadratic.zero_state(), fall: 0.0 };
        let mut last = iterate.clone();
        let mut best = iterate.clone();
        let mut order: Vec<usize> = (0..self.start.len()).collect();
        let mut random = generator(0);
        // The sweeps since the momentum last started. After a restart, a period goes without it.
        let mut run = 0.0f64;
        for sweeps in 1..=self.quadratic.max_sweeps() {
            // The sweep that follows restores exact zeros.
            extrapolate(&mut iterate, &mut last, (run - 1.0).max(0.0) / (run.max(0.0) + 2.0));
            order.shuffle(&mut random);
            self.sweep(&order, &mut iterate);
            run += 1.0;
            self.monitor.poll()?;
            if sweeps % PERIOD != 0 {
                continue;
            }
            iterate.fall = self.fall(&iterate);
            let gain = iterate.fall - best.fall;
            let had_momentum = run > 2.0;
            if gain < 0.0 && had_momentum {
                iterate.clone_from(&best);
                run = 2.0 - PERIOD as f64;
                continue;
            }
            best.clone_from(&iterate);
            let share = if best.fall <= enough { LAST_SETTLED_SHARE } else { SETTLED_SHARE };
            if gain * (sweeps / PERIOD) as f64 <= share * best.fall.max(TRIFLING_FALL * enough) {
                return Ok((best, true));
            }
        }
        Ok((best, false))
    }

    /// Improves `iterate` until its violations are harmless, and tells whether they are. If the step
    /// `is_last`, that means harmless to the certificate.
    pub(super) fn polish(&mut self, iterate: &mut Iterate, aim: Aim, is_last: bool) -> Result<bool> {
        if is_last {
            self.damping.iter_mut().for_each(|damping| *damping *= LAST_DAMPING_SHARE);
        }
        self.reaches.fill(f64::INFINITY);
        let order: Vec<usize> = (0..self.start.len()).collect();
        let allowed = aim.inexactness().max(if is_last { 0.0 } else { ROUGH_SHARE * iterate.fall });
        let mut is_solved = false;
        for _ in 0..MAX_POLISH_ROUNDS {
            let weight = iterate.values[self.set.outputs..].iter().map(|value| value.abs()).sum::<f64>();
            let is_harmless = |violations: &[f64]| self.are_harmless(violations, weight, allowed);
            let violations: Vec<f64> = order.iter().map(|&at| self.violation(at, iterate)).collect();
            is_solved = is_harmless(&violations);
            if is_solved {
                break;
            }
            if order.iter().any(|&at| iterate.values[at] == 0.0 && violations[at] != 0.0) {
                self.sweep(&order, iterate);
            }
            self.solve_on_support(iterate, &is_harmless)?;
        }
        iterate.fall = self.fall(iterate);
        Ok(is_solved)
    }

    /// The subgradient of the model that is nearest to 0.
    fn violation(&self, at: usize, iterate: &Iterate) -> f64 {
        let lasso = self.penalty_on(at).lasso;
        let slope = self.slope(at, iterate);
        if iterate.values[at] == 0.0 {
            soft_threshold(slope, lasso)
        } else {
            slope + lasso * iterate.values[at].signum()
        }
    }

    /// Whether violations add at most `allowed` to the duality gap, for weights of this 1-norm.
    fn are_harmless(&self, violations: &[f64], weight: f64, allowed: f64) -> bool {
        let Penalty { ridge, lasso } = self.penalty;
        if ridge > 0.0 {
            return dot(violations, violations) / (2.0 * ridge) <= allowed;
        }
        // The dual point shrinks by the worst one's share of the lasso, and loses that much of the penalty.
        let worst = largest(violations.iter().map(|violation| violation.abs()));
        2.0 * worst * weight <= allowed && worst <= MAX_LASSO_VIOLATION * lasso
    }

    /// With their signs fixed, the model is a quadratic in the coordinates that are not 0.
    fn solve_on_support(&self, iterate: &mut Iterate, is_harmless: &dyn Fn(&[f64]) -> bool) -> Result<()> {
        let is_free = |&at: &usize| iterate.values[at] != 0.0 || self.penalty_on(at).lasso == 0.0;
        let support: Vec<usize> =
            (0..self.start.len()).filter(is_free).filter(|&at| self.curvature(at) > 0.0).collect();
        let multiply = |v: &[f64]| {
            self.monitor.poll()?;
            let mut state = self.quadratic.zero_state();
            support.iter().zip(v).for_each(|(&at, &change)| self.quadratic.update(at, change, &mut state));
            let entry = |(&at, v): (&usize, &f64)| {
                self.quadratic.product(at, &state) + (self.damping[at] + self.penalty_on(at).ridge) * v
            };
            Ok(support.iter().zip(v).map(entry).collect())
        };
        let precondition = |values: &[f64], out: &mut [f64]| {
            for ((out, value), &at) in out.iter_mut().zip(values).zip(&support) {
                *out = value / self.curvature(at);
            }
        };
        let downhill = support.iter().map(|&at| -self.violation(at, iterate)).collect();
        let good_enough = |status: Status<'_>| is_harmless(status.residual);
        let cap = (BASE_ITERATIONS + ITERATIONS_PER_COORDINATE * support.len()).min(MAX_ITERATIONS);
        let step = conjugate::solve(downhill, multiply, precondition, good_enough, cap)?.solution;
        self.step_within_signs(iterate, &support, &step);
        Ok(())
    }

    /// Takes as much of `step` as lowers the model, and stops each coordinate at 0.
    fn step_within_signs(&self, iterate: &mut Iterate, support: &[usize], step: &[f64]) {
        // The length at which a coordinate reaches 0.
        let crossing = |at: usize, change: f64| {
            let value = iterate.values[at];
            if self.penalty_on(at).lasso > 0.0 && value * change < 0.0 {
                -value / change
            } else {
                f64::INFINITY
            }
        };
        let moved_by = |length: f64| {
            let mut moved = iterate.clone();
            for (&at, &change) in support.iter().zip(step) {
                let value =
                    if crossing(at, change) <= length { 0.0 } else { iterate.values[at] + length * change };
                self.set(at, value, &mut moved);
            }
            moved.fall = self.fall(&moved);
            moved
        };
        // Up to the first crossing, the model surely falls.
        let safe = support.iter().zip(step).map(|(&at, &change)| crossing(at, change)).fold(1.0, f64::min);
        let sure = moved_by(safe);
        let mut bolder = PROJECTED_LENGTHS.into_iter().filter(|&length| length > safe).map(moved_by);
        *iterate = bolder.find(|moved| moved.fall > sure.fall).unwrap_or(sure);
    }
}

/// Moves `now` on by `momentum` times its last move, and `last` to where `now` was.
fn extrapolate(now: &mut Iterate, last: &mut Iterate, momentum: f64) {
    for (now, last) in [(&mut now.values, &mut last.values), (&mut now.state, &mut last.state)] {
        for (now, last) in now.iter_mut().zip(last) {
            let before = std::mem::replace(last, *now);
            *now += momentum * (*now - before);
        }
    }
}
