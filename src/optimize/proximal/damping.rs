//! Damping, which keeps each coordinate within the region where the quadratic model is accurate.
//!
//! A coordinate may have almost no curvature where the loss is flat. So each gets an extra fraction of the curvature
//! that it would have if all rows had the mean curvature, as in the Levenberg–Marquardt method. This *damping
//! fraction* decreases after each full step, and increases after each short one.

use super::working_set::WorkingSet;
use crate::{
    numeric::vector::largest,
    optimize::{design::Design, point::Point, preconditioner::MIN_CENTRED_FRACTION},
};

/// The damping fraction of the first step.
const FIRST_FRACTION: f64 = 1e-2;
/// The minimum damping fraction, which keeps the curvature of a flat coordinate positive.
const MIN_FRACTION: f64 = 1e-14;
/// The maximum damping fraction, at which the damping equals the curvature on average rows.
const MAX_FRACTION: f64 = 1.0;
/// The factor on the damping fraction after a full step, which shows that the model was accurate.
const AFTER_FULL_STEP: f64 = 0.3;
/// The factor on the damping fraction after a step that the line search had to shorten.
const AFTER_SHORT_STEP: f64 = 3.0;
/// The factor on the damping fraction near the minimum, where it must soon fall to [`SLIGHT_FRACTION`].
const NEAR_MINIMUM: f64 = 1e-3;
/// The maximum damping fraction at which the model's decrease is a useful estimate of the suboptimality.
const SLIGHT_FRACTION: f64 = 1e-4;
/// Above this damping fraction, the rounding error of an `f32` Hessian does not matter.
const SINGLE_FRACTION: f64 = 1e-5;
/// In the mean curvature, each row counts as at least this fraction of its absolute derivative, so that rows on a
/// linear part of the loss still give some damping.
const DERIVATIVE_FRACTION: f64 = 1e-3;
/// The trust radius: how far one coordinate may move any score in one step. A rare feature's curvature comes from a
/// few rows, and vanishes once their scores have moved that far.
const TRUST_RADIUS: f64 = 3.0;
/// Below this damping fraction, the trust radius grows in inverse proportion to it. Otherwise one outlier would keep
/// the steps of its columns short.
const RADIUS_GROWTH_FRACTION: f64 = 1e-4;
/// In high-accuracy mode, rows whose scores exceed this in magnitude count less and less towards the damping.
const OUTLIER_SCORE: f64 = 10.0;

pub(super) struct Damping {
    fraction: f64,
    /// The sum of squares of each column, centred if there is an intercept.
    squares: Vec<f64>,
}

impl Default for Damping {
    fn default() -> Self {
        Self { fraction: FIRST_FRACTION, squares: Vec::new() }
    }
}

impl Damping {
    /// Sets the damping for a start that is already near the minimum.
    pub(super) fn start_near_minimum(&mut self) {
        self.fraction = SINGLE_FRACTION.midpoint(SLIGHT_FRACTION);
    }

    pub(super) fn is_slight(&self) -> bool {
        self.fraction <= SLIGHT_FRACTION
    }

    pub(super) fn hides_single_precision(&self) -> bool {
        self.fraction > SINGLE_FRACTION
    }

    /// How far one coordinate may move any score in one step, at the current damping.
    pub(super) fn trust_radius(&self) -> f64 {
        TRUST_RADIUS * (RADIUS_GROWTH_FRACTION / self.fraction).max(1.0)
    }

    /// The curvature to add for each coordinate.
    pub(super) fn diagonal(
        &mut self,
        design: &Design<'_>,
        point: &Point,
        set: &WorkingSet,
        is_high_accuracy: bool,
    ) -> Vec<f64> {
        let rows = point.curvatures.iter().zip(&point.derivatives);
        let total: f64 =
            rows.map(|(curvature, derivative)| curvature.max(DERIVATIVE_FRACTION * derivative.abs())).sum();
        let curvature = self.fraction * total / point.derivatives.len() as f64;
        if is_high_accuracy {
            // An outlier that lies far on the correct side of the boundary must not add much damping to its columns.
            let weight = |scores: &[f64]| {
                let score = largest(scores.iter().map(|score| score.abs()));
                1.0 / (1.0 + (score / OUTLIER_SCORE).powi(2))
            };
            self.squares =
                centred_squares(design, &point.scores.chunks(set.outputs).map(weight).collect::<Vec<_>>());
        } else if set.features.is_empty() {
            return vec![curvature * design.constant * design.rows() as f64; set.outputs];
        } else if self.squares.is_empty() {
            self.squares = centred_squares(design, &vec![1.0; design.rows()]);
        }
        set.positions().map(|position| curvature * self.squares[position / set.outputs]).collect()
    }

    /// Updates the damping fraction after a step of this `length`, where 1 is a full step.
    pub(super) fn adapt(&mut self, length: f64, is_near_minimum: bool) {
        let is_short = length > 0.0 && length < 1.0;
        // Near the minimum, the damping must fall until it is slight, whatever the step length was.
        let factor = if is_short && (self.is_slight() || !is_near_minimum) {
            AFTER_SHORT_STEP
        } else if is_near_minimum {
            NEAR_MINIMUM
        } else if length == 0.0 {
            AFTER_SHORT_STEP
        } else {
            AFTER_FULL_STEP
        };
        self.fraction = (self.fraction * factor).clamp(MIN_FRACTION, MAX_FRACTION);
    }
}

fn centred_squares(design: &Design<'_>, weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    let centred = |(square, sum): (f64, f64)| {
        (square - design.constant * sum * sum / total).max(MIN_CENTRED_FRACTION * square)
    };
    let mut squares: Vec<f64> =
        design.diagonal(weights).into_iter().zip(design.transposed(weights)).map(centred).collect();
    squares[0] = design.constant * total;
    squares
}
