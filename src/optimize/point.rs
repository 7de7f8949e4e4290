//! A smooth objective, and a point θ with its cached scores, loss and derivatives.

use super::{design::Design, penalty::Penalty};
use crate::{
    numeric::parallel_vector::{add_scaled, chunk_of_rows},
    util::parallel::InParallel,
};

/// The number of scores that a loss evaluates at a time. With their derivatives and curvatures, they fit in the CPU
/// cache.
const CHUNK_SCORES: usize = 2048;
/// The minimum number of rows in a chunk, so that chunks do not become tiny when there are many outputs.
const MIN_CHUNK_ROWS: usize = 64;

/// A convex, differentiable loss of each row's scores, with the row's cost included.
pub(crate) trait Loss: Sync {
    /// The number of scores of each row.
    fn outputs(&self) -> usize {
        1
    }

    /// Returns the total loss of the rows from index `first` on whose `scores` are given, and writes its first and
    /// second derivatives to `derivatives` and `curvatures`.
    ///
    /// With several outputs the loss is a softmax's: a row's Hessian is diag(q) − qqᵀ/Σq, and
    /// `curvatures` receives q.
    fn evaluate(&self, first: usize, scores: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64;

    /// The number of scores in a chunk, which holds a whole number of rows.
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

/// Centres each row of `theta` to sum to 0, if there are several `outputs`. Adding the same amount to all classes
/// does not change a softmax.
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

/// The parameters θ, with the scores, the loss and its derivatives there.
#[derive(Clone, Default)]
pub(crate) struct Point {
    pub theta: Vec<f64>,
    /// X·θ, apart from the rounding errors that earlier steps have accumulated.
    pub scores: Vec<f64>,
    pub derivatives: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// The total loss over the rows of all ranks.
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

    /// Recomputes the scores and the loss of `point` from its θ. The old vectors are freed first, to save memory.
    pub(crate) fn recompute(&self, point: &mut Point) {
        let theta = std::mem::take(point).theta;
        *point = self.point(theta);
    }

    /// Re-evaluates the loss and its derivatives at the cached scores of `point`, after the loss function has
    /// changed.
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

    /// Adds the ridge term, ridge · `theta`, to `sums`, except for the intercepts. `sums` is Xᵀ·derivatives, or the
    /// product of the loss's Hessian with `theta`.
    pub(crate) fn with_ridge(&self, mut sums: Vec<f64>, theta: &[f64]) -> Vec<f64> {
        add_scaled(&mut sums[self.outputs()..], self.penalty.ridge, &theta[self.outputs()..]);
        sums
    }

    /// The gradient of the objective at `point`, without the L1 term.
    pub(crate) fn gradient(&self, point: &Point) -> Vec<f64> {
        self.with_ridge(self.design.transposed(&point.derivatives), &point.theta)
    }

    /// Centres a softmax's `theta` over the classes. With an L1 penalty it centres only the intercepts, because that
    /// penalty is smallest at a median of 0, not a mean of 0.
    pub(crate) fn centre(&self, theta: &mut [f64]) {
        let length = if self.penalty.lasso > 0.0 { self.outputs() } else { theta.len() };
        centre(self.outputs(), &mut theta[..length]);
    }
}
