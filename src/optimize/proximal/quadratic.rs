//! Two representations of the loss's Hessian H on a working set, for coordinate descent.
//!
//! Both centre the features. A *state* is a vector from which entries of H·step are cheap to compute. It is linear in
//! the step, so that steps and states can be extrapolated together.

use super::{columns::Columns, working_set::WorkingSet};
use crate::{
    error::Result,
    numeric::vector::{add_scaled, dot},
    optimize::{design::Design, gram::Precision, point::Point},
};

/// The diagonal of an `f32` Hessian is increased by this fraction, so that rounding leaves no direction of negative
/// curvature.
const SINGLE_INFLATION: f64 = 1e-6;
/// The diagonal of an `f64` Hessian is increased by this fraction, so that rounding leaves no direction of negative
/// curvature.
const DOUBLE_INFLATION: f64 = 1e-13;
/// The limit on sweeps of coordinate descent over an explicit Hessian. It is high because those sweeps are cheap.
const MAX_EXPLICIT_SWEEPS: usize = 3000;
/// The limit on sweeps of coordinate descent over the columns of the data, each of which reads the whole working set.
const MAX_IMPLICIT_SWEEPS: usize = 300;

pub(super) trait Quadratic: Sync {
    /// What was subtracted from each column of the design, the constant included.
    fn means(&self) -> &[f64];
    fn diagonal(&self, coordinate: usize) -> f64;
    /// The largest change of `coordinate` for which the quadratic model is trusted.
    fn trust_radius(&self, coordinate: usize) -> f64;
    fn max_sweeps(&self) -> usize;
    /// The mean number of values that updating one coordinate reads, and the length of a state.
    fn sizes(&self) -> (usize, usize);
    fn zero_state(&self) -> Vec<f64> {
        vec![0.0; self.sizes().1]
    }
    /// stepᵀ·H·step.
    fn form(&self, step: &[f64], state: &[f64]) -> f64;
    /// One entry of H·step.
    fn product(&self, coordinate: usize, state: &[f64]) -> f64;
    /// Updates `state` for adding `change` to one `coordinate` of the step.
    fn update(&self, coordinate: usize, change: f64, state: &mut [f64]);
}

/// The Hessian as a dense matrix, for one output and few columns. The state is H·step.
pub(super) struct Explicit {
    matrix: Vec<f64>,
    means: Vec<f64>,
}

impl Explicit {
    pub(super) fn new(design: &Design<'_>, point: &Point, precision: Precision) -> Result<Self> {
        let size = design.size();
        let (mut matrix, _) = design.gram(|row| point.curvatures[row], &[], precision)?;
        let sums = matrix[..size].to_vec();
        let mean = |at: usize| if at > 0 && sums[0] > 0.0 { sums[at] / sums[0] } else { 0.0 };
        let means: Vec<f64> = (0..size).map(mean).collect();
        let is_single = precision == Precision::Single && !design.is_sparse();
        let inflation = if is_single { SINGLE_INFLATION } else { DOUBLE_INFLATION };
        for i in 0..size {
            matrix[i * (size + 1)] *= 1.0 + inflation;
            for j in i..size {
                matrix[i * size + j] -= sums[i] * means[j];
                matrix[j * size + i] = matrix[i * size + j];
            }
        }
        Ok(Self { matrix, means })
    }
}

impl Quadratic for Explicit {
    fn means(&self) -> &[f64] {
        &self.means
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        self.matrix[coordinate * (self.means.len() + 1)]
    }

    fn trust_radius(&self, _: usize) -> f64 {
        f64::INFINITY
    }

    fn max_sweeps(&self) -> usize {
        MAX_EXPLICIT_SWEEPS
    }

    fn form(&self, step: &[f64], state: &[f64]) -> f64 {
        dot(step, state)
    }

    fn sizes(&self) -> (usize, usize) {
        (self.means.len(), self.means.len())
    }

    fn product(&self, coordinate: usize, state: &[f64]) -> f64 {
        state[coordinate]
    }

    fn update(&self, coordinate: usize, change: f64, state: &mut [f64]) {
        add_scaled(state, change, &self.matrix[coordinate * state.len()..][..state.len()]);
    }
}

/// The Hessian as the columns of the working set. With one output, each row is multiplied by the square root of its
/// curvature, and the state is the product of the columns with the step. With several, the state is X·step, followed
/// by each row's mean of that under its class probabilities.
pub(super) struct Implicit<'a> {
    columns: Columns,
    outputs: usize,
    curvatures: &'a [f64],
    diagonal_curvatures: Vec<f64>,
    probabilities: Vec<f64>,
    /// How far one coordinate may move any score.
    trust_radius: f64,
}

impl<'a> Implicit<'a> {
    pub(super) fn new(columns: &Columns, set: &WorkingSet, point: &'a Point, trust_radius: f64) -> Self {
        let outputs = set.outputs;
        let curvatures = &point.curvatures[..];
        let ones = vec![1.0; curvatures.len() / outputs];
        let chosen: Vec<usize> = set.columns().collect();
        if outputs == 1 {
            let roots: Vec<f64> = curvatures.iter().map(|curvature| curvature.sqrt()).collect();
            let columns = columns.select(&chosen, curvatures, &roots);
            return Self {
                columns,
                outputs,
                curvatures,
                diagonal_curvatures: ones,
                probabilities: Vec::new(),
                trust_radius,
            };
        }
        let normalised = |row: &'a [f64]| {
            let total: f64 = row.iter().sum();
            row.iter().map(move |q| q / total)
        };
        let probabilities = curvatures.chunks(outputs).flat_map(normalised).collect();
        let diagonal_curvatures = point.diagonal_curvatures(outputs);
        let traces: Vec<f64> = diagonal_curvatures.chunks(outputs).map(|row| row.iter().sum()).collect();
        let columns = columns.select(&chosen, &traces, &ones);
        Self { columns, outputs, curvatures, diagonal_curvatures, probabilities, trust_radius }
    }

    /// For each stored entry in the column of `coordinate`: its row, its index in a row-major array of scores, and
    /// its value.
    #[inline]
    fn entries(&self, coordinate: usize) -> impl Iterator<Item = (usize, usize, f64)> {
        let k = self.outputs;
        let output = coordinate % k;
        self.columns.column(coordinate / k).map(move |(row, value)| (row, row * k + output, value))
    }
}

impl Quadratic for Implicit<'_> {
    fn means(&self) -> &[f64] {
        &self.columns.means
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        self.entries(coordinate).map(|(_, at, value)| self.diagonal_curvatures[at] * value * value).sum()
    }

    fn trust_radius(&self, coordinate: usize) -> f64 {
        self.trust_radius / self.columns.max_magnitudes[coordinate / self.outputs]
    }

    fn max_sweeps(&self) -> usize {
        MAX_IMPLICIT_SWEEPS
    }

    fn sizes(&self) -> (usize, usize) {
        (self.columns.mean_length(), self.curvatures.len() + self.probabilities.len() / self.outputs)
    }

    fn form(&self, _: &[f64], state: &[f64]) -> f64 {
        if self.outputs == 1 {
            return dot(state, state);
        }
        let (changes, means) = state.split_at(self.curvatures.len());
        let terms = changes.iter().zip(self.curvatures).enumerate();
        terms.map(|(at, (change, q))| q * (change - means[at / self.outputs]).powi(2)).sum()
    }

    fn product(&self, coordinate: usize, state: &[f64]) -> f64 {
        if self.outputs == 1 {
            return self.columns.dot(coordinate, state);
        }
        let (changes, means) = state.split_at(self.curvatures.len());
        self.entries(coordinate)
            .map(|(row, at, value)| value * self.curvatures[at] * (changes[at] - means[row]))
            .sum()
    }

    fn update(&self, coordinate: usize, change: f64, state: &mut [f64]) {
        if self.outputs == 1 {
            return self.columns.add_to(coordinate, change, state);
        }
        let (changes, means) = state.split_at_mut(self.curvatures.len());
        for (row, at, value) in self.entries(coordinate) {
            changes[at] += change * value;
            means[row] += change * value * self.probabilities[at];
        }
    }
}
