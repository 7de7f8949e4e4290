//! Proximal Newton for the lasso and the elastic net (Lee, Sun and Saunders, 2014).
//!
//! Each step minimises the loss's quadratic model plus the penalty, by coordinate descent with
//! momentum, on a working set: the features in use and those that most want to enter. Once no
//! feature outside the set wants to, the fall that the model predicts estimates the excess.

use rand::seq::SliceRandom;

use super::{
    Method, Objective, Penalty, Point, Step,
    columns::Columns,
    gram::Precision,
    quadratic::{Explicit, Implicit, Quadratic},
    soft_threshold,
};
use crate::{Error, Result, classifier::progress::Watcher, linalg::vector::largest, random::generator};

/// The fewest features that may enter in one step.
const ENTERING: usize = 64;
const MAX_EXPLICIT_COLUMNS: usize = 2000;

/// A coordinate may have next to no curvature where the loss is flat, and the model would send it
/// far away. So each is lent a share of the curvature that it would have on average rows. The share
/// starts here, falls after each full step, and rises after each short one.
const DAMPING: f64 = 1e-2;

/// With more damping than this, the model's fall says too little about the excess.
const TRUSTED_DAMPING: f64 = 1e-4;

pub(crate) struct Proximal {
    damping: f64,
    /// The sum of squares of each column, centred if there is an intercept.
    squares: Vec<f64>,
    columns: Option<Columns>,
}

impl Default for Proximal {
    fn default() -> Self {
        Self { damping: DAMPING, squares: Vec::new(), columns: None }
    }
}

/// The features of the working set, and whether it has all that want to move.
fn working_set(theta: &[f64], gradient: &[f64], outputs: usize, lasso: f64) -> (Vec<usize>, bool) {
    let (mut set, mut waiting) = (Vec::new(), Vec::new());
    for (column, (weights, slopes)) in theta.chunks(outputs).zip(gradient.chunks(outputs)).skip(1).enumerate()
    {
        let pull = largest(slopes.iter().map(|slope| slope.abs()));
        if weights.iter().any(|&weight| weight != 0.0) {
            set.push(column);
        } else if pull > lasso {
            waiting.push((pull, column));
        }
    }
    let room = set.len().max(ENTERING).max(theta.len() / outputs / 64);
    let complete = waiting.len() <= room;
    if !complete {
        waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
    }
    set.extend(waiting.iter().take(room).map(|&(_, column)| column));
    set.sort_unstable();
    (set, complete)
}

impl Method for Proximal {
    fn step(
        &mut self,
        objective: &Objective<'_>,
        point: &mut Point,
        enough: f64,
        watcher: &mut Watcher<'_>,
    ) -> Result<Step> {
        let (k, gradient) = (objective.outputs(), objective.design.transposed(&point.slopes));
        let (set, complete) = working_set(&point.theta, &gradient, k, objective.penalty.lasso);
        let places: Vec<usize> =
            (0..k).chain(set.iter().flat_map(|column| (column + 1) * k..(column + 2) * k)).collect();
        let design = objective.design;
        if self.squares.is_empty() {
            let ones = vec![1.0; design.rows()];
            let centred = |(square, sum): (f64, f64)| {
                (square - design.constant * sum * sum / ones.len() as f64).max(1e-12 * square)
            };
            self.squares =
                design.diagonal(&ones).into_iter().zip(design.transposed(&ones)).map(centred).collect();
            self.squares[0] = design.constant * ones.len() as f64;
        }
        let explicit = k == 1
            && if design.is_sparse() {
                !design.is_wide() && set.len() <= 300
            } else {
                set.len() <= MAX_EXPLICIT_COLUMNS
            };
        let quadratic: &dyn Quadratic = if explicit {
            &Explicit::new(
                &design.with_columns(set),
                point,
                if self.damping > 1e-5 { Precision::Single } else { Precision::Double },
            )
        } else {
            let columns = self.columns.get_or_insert_with(|| Columns::new(design));
            &Implicit::new(
                columns,
                &places.iter().step_by(k).map(|place| place / k).collect::<Vec<_>>(),
                point,
                k,
            )
        };
        let means = quadratic.means();
        let typical = point
            .curvatures
            .iter()
            .zip(&point.slopes)
            .map(|(curvature, slope)| curvature.max(1e-3 * slope.abs()))
            .sum::<f64>();
        let lent: Vec<f64> = places
            .iter()
            .map(|place| self.damping * typical / point.slopes.len() as f64 * self.squares[place / k])
            .collect();
        let model = Model {
            quadratic,
            penalty: objective.penalty,
            outputs: k,
            start: places.iter().map(|&place| point.theta[place]).collect(),
            slopes: places
                .iter()
                .enumerate()
                .map(|(at, &place)| gradient[place] - means[at / k] * gradient[at % k])
                .collect(),
            diagonal: lent.iter().enumerate().map(|(at, lent)| quadratic.diagonal(at) + lent).collect(),
            reaches: (0..places.len()).map(|at| quadratic.reach(at)).collect(),
            lent,
        };
        if !model.diagonal.iter().chain(&model.slopes).all(|value| value.is_finite()) {
            return Err(Error::Overflow { what: "the Hessian" });
        }
        let (values, predicted, reached) =
            model.minimize(enough, if explicit { 3000 } else { 300 }, watcher)?;

        let mut direction = vec![0.0; point.theta.len()];
        for (at, &place) in places.iter().enumerate() {
            let change = values[at] - model.start[at];
            direction[place] += change;
            direction[at % k] -= means[at / k] * change;
        }
        let (length, trusted) = (
            objective.backtrack(point, &direction, predicted),
            complete && reached && self.damping <= TRUSTED_DAMPING,
        );
        let (moved, near) = (length > 0.0 || self.damping > TRUSTED_DAMPING, predicted <= 10.0 * enough);
        self.damping = (self.damping
            * if near {
                1e-3
            } else if length == 1.0 {
                0.3
            } else {
                3.0
            })
        .clamp(1e-10, 1.0);
        Ok(Step { excess: trusted.then_some(predicted), moved })
    }
}

/// slopes·d + ½ dᵀHd + penalty(start + d), in centred coordinates.
struct Model<'a> {
    quadratic: &'a dyn Quadratic,
    penalty: Penalty,
    /// So many coordinates at the front are intercepts.
    outputs: usize,
    start: Vec<f64>,
    slopes: Vec<f64>,
    diagonal: Vec<f64>,
    /// The part of the diagonal that the quadratic does not know of.
    lent: Vec<f64>,
    reaches: Vec<f64>,
}

impl Model<'_> {
    fn slope(&self, at: usize, values: &[f64], state: &[f64]) -> f64 {
        self.slopes[at] + self.quadratic.product(at, state) + self.lent[at] * (values[at] - self.start[at])
    }

    /// Minimises along each coordinate in turn.
    fn sweep(&self, order: &[usize], values: &mut [f64], state: &mut [f64]) {
        for &at in order {
            let Penalty { ridge, lasso } = if at < self.outputs { Penalty::NONE } else { self.penalty };
            let (old, curvature) = (values[at], self.diagonal[at] + ridge);
            let pull = soft_threshold(self.diagonal[at] * old - self.slope(at, values, state), lasso);
            let (best, reach) = (if curvature > 0.0 { pull / curvature } else { 0.0 }, self.reaches[at]);
            values[at] = best.max(self.start[at] - reach).min(self.start[at] + reach);
            if values[at] != old {
                self.quadratic.update(at, values[at] - old, state);
            }
        }
    }

    /// How far the model has fallen.
    fn fall(&self, values: &[f64], state: &[f64]) -> f64 {
        let term = |at: usize| {
            let Penalty { ridge, lasso } = if at < self.outputs { Penalty::NONE } else { self.penalty };
            let (old, new) = (self.start[at], values[at]);
            let slope = self.slopes[at] + self.lent[at] * (new - old) / 2.0 + ridge * old.midpoint(new);
            (old - new) * slope + lasso * (old.abs() - new.abs())
        };
        let step: Vec<f64> = values.iter().zip(&self.start).map(|(new, old)| new - old).collect();
        (0..values.len()).map(term).sum::<f64>() - self.quadratic.form(&step, state) / 2.0
    }

    /// The minimiser, the fall to it, and whether it was reached within `max_sweeps`.
    fn minimize(
        &self,
        enough: f64,
        max_sweeps: usize,
        watcher: &mut Watcher<'_>,
    ) -> Result<(Vec<f64>, f64, bool)> {
        /// Sweeps between looks at the model's value.
        const PERIOD: usize = 4;
        let (mut values, mut state) = (self.start.clone(), self.quadratic.zero_state());
        let (mut last_values, mut last_state) = (values.clone(), state.clone());
        let (mut order, mut best): (Vec<usize>, _) =
            ((0..values.len()).collect(), (values.clone(), state.clone(), 0.0));
        let (mut run, mut random) = (0.0f64, generator(0));
        for sweeps in 1..=max_sweeps {
            // Nesterov's extrapolation. The sweep that follows restores exact zeros.
            let momentum = (run - 1.0).max(0.0) / (run.max(0.0) + 2.0);
            for (now, last) in [(&mut values, &mut last_values), (&mut state, &mut last_state)] {
                now.iter_mut()
                    .zip(last)
                    .for_each(|(now, last)| (*now, *last) = (*now + momentum * (*now - *last), *now));
            }
            order.shuffle(&mut random);
            self.sweep(&order, &mut values, &mut state);
            run += 1.0;
            if sweeps % PERIOD == 0 {
                watcher.poll()?;
                let fall = self.fall(&values, &state);
                let gain = fall - best.2;
                if gain < 0.0 && run > 2.0 {
                    // The momentum overshot: start again from the best point, without it.
                    (values, state, run) = (best.0.clone(), best.1.clone(), 2.0 - PERIOD as f64);
                    continue;
                }
                best = (values.clone(), state.clone(), fall);
                let share = if fall <= enough { 0.05 } else { 0.1 };
                if gain * (sweeps / PERIOD) as f64 <= share * fall.max(1e-3 * enough) {
                    return Ok((values, fall, true));
                }
            }
        }
        Ok((best.0, best.2, false))
    }
}
