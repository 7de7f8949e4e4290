//! Line searches. The rows are read once for each direction, and every trial then works on cached scores.

use super::point::{Objective, Point, apply_curvature};
use crate::{
    numeric::{
        parallel_vector,
        vector::{add_scaled, dot},
    },
    util::parallel::InParallel,
};

/// The limit on trials in a search. Bisection alone narrows a bracket to [`NARROWEST`] in fewer.
const MAX_TRIALS: usize = 70;
/// A search ends once the width of its bracket is at most this fraction of the bracket's lower end.
const NARROWEST: f64 = 1e-10;
/// The maximum factor by which a trial lengthens the step, since the curvature may not hold far ahead.
const EXPANSION: f64 = 4.0;
/// The factor by which a step that is too long is first cut. It is squared for each further cut.
const FIRST_CUT: f64 = 8.0;
/// The relative rounding error of an objective. An increase smaller than this does not reject a step.
const ROUNDING: f64 = 1e-15;
/// The fraction of its predicted decrease that a full step must achieve (Armijo's rule).
const SUFFICIENT_DECREASE: f64 = 0.01;
/// A score that changes by at most this fraction of 1 + |score| counts as unchanged, since that is near rounding
/// error.
const MIN_MOVE: f64 = 1e-14;

/// How near to the minimum along the line a search must come.
#[derive(Clone, Copy)]
pub(super) struct Accuracy {
    /// The fraction of the initial slope that may remain at the accepted length.
    pub flatness: f64,
    /// Whether to ignore the curvature until the minimum is bracketed. One outlier can have a huge curvature that
    /// decays along the line, and would keep every step short.
    pub expands: bool,
}

impl Accuracy {
    /// The default accuracy, which Nocedal and Wright (section 3.1) advise where trials are cheap.
    pub(super) const NORMAL: Self = Self { flatness: 0.1, expands: false };
    /// The accuracy for high-accuracy mode.
    pub(super) const HIGH: Self = Self { flatness: 1e-3, expands: true };

    pub(super) fn of(is_high_accuracy: bool) -> Self {
        if is_high_accuracy { Self::HIGH } else { Self::NORMAL }
    }
}

/// The objective at one step length.
#[derive(Clone, Copy)]
struct Trial {
    length: f64,
    /// The change of the objective from the start of the line.
    increase: f64,
    /// The derivative along the line. At a kink of the L1 penalty, it is the derivative from the right.
    slope: f64,
    curvature: f64,
}

/// A point that is about to move along a direction.
pub(super) struct Line<'a> {
    objective: &'a Objective<'a>,
    point: &'a mut Point,
    direction: &'a [f64],
    /// X·direction. The point keeps its initial scores until the step is taken.
    along: Vec<f64>,
    first_loss: f64,
    /// The ridge term's derivative along the line, at the start.
    ridge_slope: f64,
    /// The ridge term's second derivative along the line.
    ridge_curvature: f64,
}

impl<'a> Line<'a> {
    pub(super) fn new(objective: &'a Objective<'a>, point: &'a mut Point, direction: &'a [f64]) -> Self {
        let mut along = vec![0.0; point.scores.len()];
        objective.design.multiply(direction, &mut along);
        let k = objective.outputs();
        let ridge = objective.penalty.ridge;
        let times_ridge = |values: &[f64]| {
            if ridge > 0.0 { ridge * parallel_vector::dot(&values[k..], &direction[k..]) } else { 0.0 }
        };
        let mut products = [times_ridge(&point.theta), times_ridge(direction)];
        objective.design.agree(&mut products);
        let [ridge_slope, ridge_curvature] = products;
        Self { objective, first_loss: point.loss, point, direction, along, ridge_slope, ridge_curvature }
    }

    /// The loss derivatives after a full step, as the quadratic model of the loss predicts them. For a Newton step
    /// they satisfy the optimality conditions of the penalty exactly, which makes them a far better dual point than
    /// the true derivatives there.
    ///
    /// `curvatures` are those of the model, if they differ from the point's.
    pub(super) fn predicted_derivatives(&self, curvatures: Option<&[f64]>) -> Vec<f64> {
        let mut derivatives = self.along.clone();
        apply_curvature(
            self.objective.outputs(),
            curvatures.unwrap_or(&self.point.curvatures),
            &mut derivatives,
        );
        parallel_vector::add_scaled(&mut derivatives, 1.0, &self.point.derivatives);
        derivatives
    }

    /// Takes the full step, whatever it does to the objective.
    pub(super) fn advance(mut self) {
        self.trial(1.0);
        self.finish(1.0);
    }

    /// Moves to near the minimum, given the objective's `slope` at the start. Returns the length of the
    /// step, or 0 if it changed nothing.
    pub(super) fn search(mut self, slope: f64, accuracy: Accuracy) -> f64 {
        if slope >= 0.0 {
            return 0.0;
        }
        let full = self.trial(1.0);
        let length = self.find_minimum(full, slope, accuracy);
        self.finish(length)
    }

    /// Takes the full step if that achieves enough of the `predicted` decrease, and otherwise searches for the
    /// minimum. Returns the step length, or 0 if nothing changed. A full step is preferred because it sets weights to
    /// exactly 0.
    pub(super) fn prefer_full_step(mut self, predicted: f64, accuracy: Accuracy) -> f64 {
        let full = self.trial(1.0);
        let decreases = full.increase <= self.noise() - SUFFICIENT_DECREASE * predicted;
        let decreases_further =
            accuracy.expands && full.slope < -accuracy.flatness * predicted - self.noise();
        let length =
            if decreases && !decreases_further { 1.0 } else { self.find_minimum(full, -predicted, accuracy) };
        self.finish(length)
    }

    fn noise(&self) -> f64 {
        ROUNDING * self.first_loss
    }

    /// Moves θ and the scores by a step of this `length`, which must be the last one tried. Returns `length`, or 0 if
    /// the step changed nothing beyond rounding.
    fn finish(self, length: f64) -> f64 {
        if length == 0.0 {
            return 0.0;
        }
        let design = self.objective.design;
        parallel_vector::add_scaled(&mut self.point.theta, length, self.direction);
        design.agree(&mut self.point.theta);
        let has_moved = |(old, change): (&f64, &f64)| (length * change).abs() > MIN_MOVE * (1.0 + old.abs());
        let any_moved =
            design.total_of(self.point.scores.iter().zip(&self.along).any(has_moved).into()) > 0.0;
        // Using the same chunks as the trial reproduces its scores exactly.
        let size = self.objective.loss.chunk_length();
        let chunks = self.point.scores.chunks_mut(size).zip(self.along.chunks(size));
        chunks.in_parallel().with_min_len(2).for_each(|(scores, along)| add_scaled(scores, length, along));
        let penalty_decreased = length * self.ridge_slope < -self.noise();
        if penalty_decreased || any_moved { length } else { 0.0 }
    }

    /// Finds the minimum by Newton's method on the slope, safeguarded by a bracket. The last trial is always at the
    /// length that it returns.
    fn find_minimum(&mut self, mut trial: Trial, first_slope: f64, accuracy: Accuracy) -> f64 {
        let mut bracket = Bracket::default();
        for _ in 0..MAX_TRIALS {
            let is_flat = trial.slope.abs() <= -accuracy.flatness * first_slope;
            if is_flat && (trial.slope <= 0.0 || trial.increase <= self.noise()) {
                return trial.length;
            }
            match bracket.next_length(trial, accuracy.expands) {
                Some(length) => trial = self.trial(length),
                None => break,
            }
        }
        // The minimum is at a kink. The row that causes it adds curvature to the next direction only beyond the kink.
        if bracket.high.is_finite() && self.trial(bracket.high).increase <= self.noise() {
            return bracket.high;
        }
        // The objective is convex, so it decreases all the way to the bracket's lower end.
        self.trial(bracket.low).length
    }

    fn trial(&mut self, length: f64) -> Trial {
        let [slope, curvature] = self.evaluate(length);
        let [lasso_increase, lasso_slope] = self.lasso(length);
        let ridge_increase = length * (self.ridge_slope + length * self.ridge_curvature / 2.0);
        Trial {
            length,
            increase: self.point.loss - self.first_loss + ridge_increase + lasso_increase,
            slope: slope + self.ridge_slope + length * self.ridge_curvature + lasso_slope,
            curvature: curvature + self.ridge_curvature,
        }
    }

    /// Evaluates the loss at this length, and returns its slope and curvature along the line.
    fn evaluate(&mut self, length: f64) -> [f64; 2] {
        let loss = self.objective.loss;
        let size = loss.chunk_length();
        let Point { scores, derivatives, curvatures, .. } = &mut *self.point;
        let inputs = scores.chunks(size).zip(self.along.chunks(size));
        let outputs = derivatives.chunks_mut(size).zip(curvatures.chunks_mut(size));
        let chunks = inputs.zip(outputs).enumerate().in_parallel().with_min_len(2);
        let sums = chunks.map(|(chunk, ((first_scores, along), (derivatives, curvatures)))| {
            // Each trial starts from the initial scores, so that a very long one leaves no rounding error behind.
            let mut scores = first_scores.to_vec();
            if length != 0.0 {
                add_scaled(&mut scores, length, along);
            }
            let value = loss.evaluate(chunk * size / loss.outputs(), &scores, derivatives, curvatures);
            let mut curved = along.to_vec();
            apply_curvature(loss.outputs(), curvatures, &mut curved);
            [value, dot(derivatives, along), dot(&curved, along)]
        });

        let mut totals = [0, 1, 2].map(|at| sums.iter().map(|sum| sum[at]).sum());
        self.objective.design.total(&mut totals);
        let [value, slope, curvature] = totals;
        self.point.loss = value;
        [slope, curvature]
    }

    /// The change of the L1 penalty over a step of this `length`, and its derivative from the right there.
    fn lasso(&self, length: f64) -> [f64; 2] {
        let lasso = self.objective.penalty.lasso;
        if lasso == 0.0 {
            return [0.0; 2];
        }
        let mut increase = 0.0;
        let mut slope = 0.0;
        for (old, change) in self.point.theta.iter().zip(self.direction).skip(self.objective.outputs()) {
            let new = old + length * change;
            increase += new.abs() - old.abs();
            slope += if new == 0.0 { change.abs() } else { new.signum() * change };
        }
        [lasso * increase, lasso * slope]
    }
}

/// An interval of step lengths that contains the minimum.
struct Bracket {
    low: f64,
    high: f64,
    cut: f64,
    /// How far the last two trials moved, the latest first.
    moves: [f64; 2],
}

impl Default for Bracket {
    fn default() -> Self {
        Self { low: 0.0, high: f64::INFINITY, cut: FIRST_CUT, moves: [f64::INFINITY; 2] }
    }
}

impl Bracket {
    /// Narrows the bracket by `trial`, and returns the next length to try, or `None` if the bracket is too narrow.
    fn next_length(&mut self, trial: Trial, expands: bool) -> Option<f64> {
        // A NaN slope comes from overflow, so it means that the step is too long.
        if trial.slope < 0.0 {
            self.low = trial.length;
        } else {
            self.high = trial.length;
        }
        if self.high - self.low <= NARROWEST * self.low {
            return None;
        }
        let newton = trial.length - trial.slope / trial.curvature;
        let is_inside = newton > self.low && newton < self.high.min(EXPANSION * trial.length);
        // In the tail of an exponential, Newton's steps keep the same short length instead of converging.
        let is_converging = (newton - trial.length).abs() < self.moves[1] / 2.0;
        let is_trusted = is_inside && is_converging && !(expands && self.high.is_infinite());
        let next = if is_trusted { newton } else { self.split() };
        self.moves = [(next - trial.length).abs(), self.moves[0]];
        (next > self.low).then_some(next)
    }

    fn split(&mut self) -> f64 {
        if self.high.is_infinite() {
            EXPANSION * self.low
        } else if self.low == 0.0 {
            let next = self.high / self.cut;
            self.cut *= self.cut;
            next
        } else if self.high > EXPANSION * self.low {
            self.low.sqrt() * self.high.sqrt()
        } else {
            self.low.midpoint(self.high)
        }
    }
}
