//! A smooth objective, and a point with all that the loss says about it.

use super::{design::Design, penalty::Penalty};
use crate::{
    numeric::parallel_vector::{add_scaled, chunk_of_rows},
    util::parallel::InParallel,
};

/// The scores that the loss is given at a time. With all that goes with them, they fit in the cache.
const CHUNK_SCORES: usize = 2048;
const MIN_CHUNK_ROWS: usize = 64;

/// A convex, differentiable loss of each row's scores, with the row's cost included.
pub(crate) trait Loss: Sync {
    /// The scores of a row.
    fn outputs(&self) -> usize {
        1
    }

    /// The summed loss of some rows, from `first` on, with its first and second derivatives.
    ///
    /// With several outputs the loss is a softmax's: a row's Hessian is diag(q) − qqᵀ/Σq, and
    /// `curvatures` receives q.
    fn evaluate(&self, first: usize, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64;

    /// The scores in a chunk: a whole number of rows.
    fn chunk_length(&self) -> usize {
        (CHUNK_SCORES / self.outputs()).max(MIN_CHUNK_ROWS) * self.outputs()
    }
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

/// Adding one amount to all classes changes no softmax, so rows of θ can be kept summing to 0.
pub(super) fn centre(outputs: usize, theta: &mut [f64]) {
    if outputs > 1 {
        theta.chunks_mut(chunk_of_rows(outputs)).in_parallel().for_each(|rows| {
            for row in rows.chunks_mut(outputs) {
                let mean = row.iter().sum::<f64>() / outputs as f64;
                row.iter_mut().for_each(|value| *value -= mean);
            }
        });
    }
}

#[derive(Clone, Default)]
pub(crate) struct Point {
    pub theta: Vec<f64>,
    /// X·θ, but for the rounding of the steps that led here.
    pub scores: Vec<f64>,
    pub derivatives: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// Of all ranks.
    pub loss: f64,
}

impl Point {
    /// The diagonal of each row's Hessian.
    pub(crate) fn diagonal_curvatures(&self, outputs: usize) -> Vec<f64> {
        let mut diagonal = self.curvatures.clone();
        if outputs > 1 {
            for row in diagonal.chunks_mut(outputs) {
                let total: f64 = row.iter().sum();
                row.iter_mut().for_each(|q| *q *= (1.0 - *q / total).max(f64::EPSILON));
            }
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

    pub(crate) fn point(&self, mut theta: Vec<f64>) -> Point {
        self.design.agree(&mut theta);
        let scores = self.design.scores(&theta);
        let [derivatives, curvatures] = [(); 2].map(|()| vec![0.0; scores.len()]);
        let mut point = Point { theta, scores, derivatives, curvatures, loss: 0.0 };
        self.refresh(&mut point);
        point
    }

    /// Computes the scores anew from θ. The old ones are let go first.
    pub(crate) fn recompute(&self, point: &mut Point) {
        let theta = std::mem::take(point).theta;
        *point = self.point(theta);
    }

    /// Evaluates the loss anew, after it has changed.
    pub(crate) fn refresh(&self, point: &mut Point) {
        let length = self.loss.chunk_length();
        let outputs = point.derivatives.chunks_mut(length).zip(point.curvatures.chunks_mut(length));
        let chunks = point.scores.chunks(length).zip(outputs).enumerate().in_parallel().with_min_len(2);
        let losses = chunks.map(|(chunk, (scores, (derivatives, curvatures)))| {
            self.loss.evaluate(chunk * length / self.outputs(), scores, derivatives, curvatures)
        });
        point.loss = self.design.total_of(losses.iter().sum());
    }

    pub(crate) fn value(&self, point: &Point) -> f64 {
        point.loss + self.penalty_at(point)
    }

    pub(crate) fn penalty_at(&self, point: &Point) -> f64 {
        self.design.agreed(self.penalty.value(&point.theta[self.outputs()..]))
    }

    /// Adds the ridge's part to Xᵀ·slopes, or to a product of the Hessian with `theta`.
    pub(crate) fn with_ridge(&self, mut sums: Vec<f64>, theta: &[f64]) -> Vec<f64> {
        add_scaled(&mut sums[self.outputs()..], self.penalty.ridge, &theta[self.outputs()..]);
        sums
    }

    /// The gradient of all but the lasso.
    pub(crate) fn gradient(&self, point: &Point) -> Vec<f64> {
        self.with_ridge(self.design.transposed(&point.derivatives), &point.theta)
    }

    /// Centres as much of a softmax's θ as that does not make worse: the lasso prefers a median of 0.
    pub(crate) fn centre(&self, theta: &mut [f64]) {
        let length = if self.penalty.lasso > 0.0 { self.outputs() } else { theta.len() };
        centre(self.outputs(), &mut theta[..length]);
    }
}
