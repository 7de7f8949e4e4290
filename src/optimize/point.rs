//! The objective, a point with all that the loss says about it, and searches along a line.

use rayon::prelude::*;

use super::{Design, Penalty};
use crate::linalg::vector::{add_scaled, dot};

/// Rows that the loss is given at a time.
const CHUNK_ROWS: usize = 2048;

/// A convex loss of each row's scores, with the row's cost included.
pub(crate) trait Loss: Sync {
    /// The scores of a row.
    fn outputs(&self) -> usize {
        1
    }

    /// The summed loss of some rows, from `first` on, with its first and second derivatives.
    ///
    /// With several outputs the loss is a softmax's: a row's Hessian is diag(q) − qqᵀ/Σq, and
    /// `curvatures` receives q.
    fn evaluate(&self, first: usize, scores: &[f64], slopes: &mut [f64], curvatures: &mut [f64]) -> f64;
}

/// Multiplies each row's `values` by its Hessian.
pub(super) fn apply_curvature(outputs: usize, curvatures: &[f64], values: &mut [f64]) {
    if outputs == 1 {
        return values.iter_mut().zip(curvatures).for_each(|(value, curvature)| *value *= curvature);
    }
    for (values, q) in values.chunks_mut(outputs).zip(curvatures.chunks(outputs)) {
        let mean = values.iter().zip(q).map(|(value, q)| value * q).sum::<f64>() / q.iter().sum::<f64>();
        values.iter_mut().zip(q).for_each(|(value, q)| *value = q * (*value - mean));
    }
}

#[derive(Clone, Default)]
pub(crate) struct Point {
    pub theta: Vec<f64>,
    pub scores: Vec<f64>,
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
    pub loss: f64,
    /// How the scores change along the direction that is being searched.
    along: Vec<f64>,
}

impl Point {
    /// The diagonal of each row's Hessian.
    pub(super) fn diagonal_curvatures(&self, outputs: usize) -> Vec<f64> {
        let mut diagonal = self.curvatures.clone();
        for row in diagonal.chunks_mut(outputs).filter(|_| outputs > 1) {
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|q| *q *= (1.0 - *q / total).max(f64::EPSILON));
        }
        diagonal
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Objective<'a> {
    pub design: &'a Design<'a>,
    pub loss: &'a dyn Loss,
    pub penalty: Penalty,
}

impl Objective<'_> {
    pub(crate) fn outputs(&self) -> usize {
        self.loss.outputs()
    }

    pub(crate) fn point(&self, theta: Vec<f64>) -> Point {
        let (k, rows) = (self.outputs(), self.design.rows());
        let [scores, slopes, curvatures, along] = [(); 4].map(|()| vec![0.0; rows * k]);
        let mut point = Point { theta, scores, slopes, curvatures, along, loss: 0.0 };
        if point.theta[k..].iter().any(|&weight| weight != 0.0) {
            self.design.multiply(&point.theta, &mut point.scores);
        } else {
            point.scores.chunks_mut(k).for_each(|scores| scores.copy_from_slice(&point.theta[..k]));
        }
        self.refresh(&mut point);
        point
    }

    /// Evaluates the loss anew, after it has changed.
    pub(crate) fn refresh(&self, point: &mut Point) {
        self.shift_scores(point, 0.0);
    }

    pub(crate) fn value(&self, point: &Point) -> f64 {
        point.loss + self.penalty.value(&point.theta[self.outputs()..])
    }

    /// Adds the ridge's part to Xᵀ·slopes, or to a product of the Hessian with `theta`.
    pub(crate) fn with_ridge(&self, mut sums: Vec<f64>, theta: &[f64]) -> Vec<f64> {
        add_scaled(&mut sums[self.outputs()..], self.penalty.ridge, &theta[self.outputs()..]);
        sums
    }

    /// The gradient of all but the lasso.
    pub(crate) fn gradient(&self, point: &Point) -> Vec<f64> {
        self.with_ridge(self.design.transposed(&point.slopes), &point.theta)
    }

    /// Moves the scores along the line, and returns the loss's first and second derivative there.
    fn shift_scores(&self, point: &mut Point, length: f64) -> [f64; 2] {
        let (k, size) = (self.outputs(), (CHUNK_ROWS / self.outputs()).max(64) * self.outputs());
        let derivatives = point.slopes.par_chunks_mut(size).zip(point.curvatures.par_chunks_mut(size));
        let chunks =
            point.scores.par_chunks_mut(size).zip(point.along.par_chunks(size)).zip(derivatives).enumerate();
        let sums = chunks.with_min_len(2).map(|(at, ((scores, along), (slopes, curvatures)))| {
            add_scaled(scores, length, along);
            let (loss, mut bent) =
                (self.loss.evaluate(at * size / k, scores, slopes, curvatures), along.to_vec());
            apply_curvature(k, curvatures, &mut bent);
            [loss, dot(slopes, along), dot(&bent, along)]
        });
        let sums: Vec<[f64; 3]> = sums.collect();
        let [loss, slope, curvature] = [0, 1, 2].map(|at| sums.iter().map(|sum| sum[at]).sum());
        point.loss = loss;
        [slope, curvature]
    }

    /// Adds `direction` to θ.
    pub(crate) fn advance(&self, point: &mut Point, direction: &[f64]) {
        self.design.multiply(direction, &mut point.along);
        self.shift_scores(point, 1.0);
        add_scaled(&mut point.theta, 1.0, direction);
    }

    /// Moves to near the minimum along `direction`, on which the smooth objective starts with
    /// `slope`: to where a share `flatness` of that slope is left. It reads the rows once, and then
    /// runs Newton's method on the cached scores. Returns the length of the step.
    pub(crate) fn search(&self, point: &mut Point, direction: &[f64], slope: f64, flatness: f64) -> f64 {
        const MAX_TRIALS: usize = 60;
        if slope >= 0.0 {
            return 0.0;
        }
        let (k, ridge, start) = (self.outputs(), self.penalty.ridge, point.loss);
        let (linear, square) = match ridge {
            0.0 => (0.0, 0.0),
            _ => (
                ridge * dot(&point.theta[k..], &direction[k..]),
                ridge * dot(&direction[k..], &direction[k..]),
            ),
        };
        self.design.multiply(direction, &mut point.along);
        let (mut low, mut high, mut length, mut next) = (0.0, f64::INFINITY, 0.0, 1.0);
        for trial in 0..=MAX_TRIALS {
            let [first, second] = self.shift_scores(point, next - length);
            length = next;
            let (first, second) = (first + linear + length * square, second + square);
            let rise = point.loss - start + length * (linear + length * square / 2.0);
            if trial == MAX_TRIALS
                || (first.abs() <= -flatness * slope && (first <= 0.0 || rise <= 1e-15 * start))
            {
                break;
            }
            if first < 0.0 {
                low = length
            } else {
                high = length
            }
            next = length - first / second;
            if trial + 1 == MAX_TRIALS || high - low <= 1e-10 * low {
                next = low;
            } else if !(next > low && next < high.min(4.0 * length)) {
                next = if high.is_infinite() {
                    4.0 * length
                } else if low > 0.0 {
                    low.midpoint(high)
                } else {
                    high / 8.0
                };
            }
            if next == length {
                break;
            }
        }
        add_scaled(&mut point.theta, length, direction);
        length
    }

    /// Halves a step along `direction` until the whole objective falls by a fair share of the
    /// `predicted` fall. A full step lands exactly on the zeros that it aims for. Returns the length.
    pub(crate) fn backtrack(&self, point: &mut Point, direction: &[f64], predicted: f64) -> f64 {
        let (start, origin, mut length) = (self.value(point), point.theta.clone(), 0.0);
        self.design.multiply(direction, &mut point.along);
        for next in (0..50).map(|halvings| 0.5f64.powi(halvings)).chain([0.0]) {
            self.shift_scores(point, next - length);
            length = next;
            point.theta.copy_from_slice(&origin);
            add_scaled(&mut point.theta, length, direction);
            if self.value(point) <= start * (1.0 + 1e-15) - 0.01 * length * predicted {
                break;
            }
        }
        if point.theta == origin { 0.0 } else { length }
    }
}
