//! Keeps the quadratic model from sending a coordinate further than it can be believed.
//!
//! A coordinate may have next to no curvature where the loss is flat. So each is given a share of the
//! curvature that it would have on average rows, as in the method of Levenberg and Marquardt. The share
//! falls after each full step, and rises after each short one.

use super::working_set::WorkingSet;
use crate::{
    numeric::vector::largest,
    optimize::{design::Design, point::Point, preconditioner::MIN_CENTRED_FRACTION},
};

const FIRST_FRACTION: f64 = 1e-2;
const MIN_FRACTION: f64 = 1e-14;
const MAX_FRACTION: f64 = 1.0;
/// The factors on the share after a full step, after a short one, and near the minimum.
const AFTER_FULL_STEP: f64 = 0.3;
const AFTER_SHORT_STEP: f64 = 3.0;
const NEAR_MINIMUM: f64 = 1e-3;
/// With a larger share than this, the model's fall says too little about the excess.
const SLIGHT_FRACTION: f64 = 1e-4;
/// With a larger share than this, the rounding of an `f32` Hessian does not show.
const SINGLE_FRACTION: f64 = 1e-5;
/// A row on a straight part of its loss counts as having this share of its slope as curvature.
const SLOPE_FRACTION: f64 = 1e-3;
/// How far one coordinate may move any score in a step. A rare feature's curvature comes from a few
/// rows, and is gone once their scores have moved that far.
const REACH: f64 = 3.0;
/// Below this share the reach grows as the share falls, or one far row would hold its columns back.
const SHARE_AT_FULL_REACH: f64 = 1e-4;
/// In a careful step, rows with scores beyond this count for less and less.
const FAR_SCORE: f64 = 10.0;

pub(super) struct Damping {
    share: f64,
    /// The sum of squares of each column, centred if there is an intercept.
    squares: Vec<f64>,
}

impl Default for Damping {
    fn default() -> Self {
        Self { share: FIRST_FRACTION, squares: Vec::new() }
    }
}

impl Damping {
    pub(super) fn is_slight(&self) -> bool {
        self.share <= SLIGHT_FRACTION
    }

    pub(super) fn hides_single_precision(&self) -> bool {
        self.share > SINGLE_FRACTION
    }

    pub(super) fn reach(&self) -> f64 {
        REACH * (SHARE_AT_FULL_REACH / self.share).max(1.0)
    }

    /// The curvature to add for each coordinate.
    pub(super) fn diagonal(
        &mut self,
        design: &Design<'_>,
        point: &Point,
        set: &WorkingSet,
        careful: bool,
    ) -> Vec<f64> {
        if careful {
            // A far row that lies far on its own side must not make its columns stiff.
            let weight = |scores: &[f64]| {
                let score = largest(scores.iter().map(|score| score.abs()));
                1.0 / (1.0 + (score / FAR_SCORE).powi(2))
            };
            self.squares =
                centred_squares(design, &point.scores.chunks(set.outputs).map(weight).collect::<Vec<_>>());
        } else if self.squares.is_empty() {
            self.squares = centred_squares(design, &vec![1.0; design.rows()]);
        }
        let rows = point.curvatures.iter().zip(&point.derivatives);
        let total: f64 = rows.map(|(curvature, slope)| curvature.max(SLOPE_FRACTION * slope.abs())).sum();
        let curvature = self.share * total / point.derivatives.len() as f64;
        set.positions().map(|position| curvature * self.squares[position / set.outputs]).collect()
    }

    pub(super) fn adapt(&mut self, length: f64, is_near_minimum: bool) {
        let is_short = length > 0.0 && length < 1.0;
        // Near the minimum the damping must fall to a slight one, whatever the step was.
        let factor = if is_short && (self.is_slight() || !is_near_minimum) {
            AFTER_SHORT_STEP
        } else if is_near_minimum {
            NEAR_MINIMUM
        } else if length == 0.0 {
            AFTER_SHORT_STEP
        } else {
            AFTER_FULL_STEP
        };
        self.share = (self.share * factor).clamp(MIN_FRACTION, MAX_FRACTION);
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
