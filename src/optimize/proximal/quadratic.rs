//! Two representations of the loss's Hessian H on a working set, for coordinate descent.
//!
//! Both centre the features. A *state* is a vector from which entries of H·step are cheap to compute. It is linear in
//! the step, so that steps and states can be extrapolated together.

use super::working_set::WorkingSet;
use crate::{
    error::Result,
    numeric::{
        gemm::mirrored,
        simd::{Simd, dispatch},
        sparse_cholesky::Entries,
        vector::{add_scaled, dot},
    },
    optimize::{
        columns::{Columns, transposed},
        design::Design,
        gram::Precision,
        point::Point,
    },
    util::memory::require_memory,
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
/// Columns that are denser than this nearly all share a row, so their Hessian has no sparse factor.
const MAX_ROOT_DENSITY: f64 = 0.02;
/// With more classes than this, the dense part of the Hessian's factor is too large.
const MAX_ROOT_OUTPUTS: usize = 5;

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
    /// The columns of a sparse A for which H on these `coordinates` is AᵀA, if H has that form.
    fn sparse_root(&self, _coordinates: &[usize]) -> Option<Vec<Entries>> {
        None
    }
}

/// The Hessian as a dense matrix, for few coordinates. The state is H·step.
pub(super) struct Explicit {
    matrix: Vec<f64>,
    /// The number of coordinates.
    size: usize,
    means: Vec<f64>,
}

impl Explicit {
    pub(super) fn new(
        design: &Design<'_>,
        set: &WorkingSet,
        point: &Point,
        precision: Precision,
    ) -> Result<Self> {
        let k = set.outputs;
        let size = (set.features.len() + 1) * k;
        let mut matrix = match k {
            1 => {
                mirrored(design.gram_of(&set.features, &point.curvatures, precision)?, size)
                    .into_raw_vec_and_offset()
                    .0
            }
            _ => design.softmax_gram_of(&set.features, &point.curvatures, precision)?,
        };
        let is_single = precision == Precision::Single && !design.is_sparse();
        let inflation = if is_single { SINGLE_INFLATION } else { DOUBLE_INFLATION };
        (0..size).for_each(|at| matrix[at * (size + 1)] *= 1.0 + inflation);
        // Each column's sum, with the rows weighted by the traces of their Hessians.
        let sum = |column: usize| (0..k).map(|class| matrix[class * size + column * k + class]).sum::<f64>();
        let mean = |column: usize| if column > 0 && sum(0) > 0.0 { sum(column) / sum(0) } else { 0.0 };
        let means: Vec<f64> = (0..size / k).map(mean).collect();
        // Centring subtracts a multiple of its class's intercept from each coordinate, in the rows and in the columns.
        let (intercepts, weights) = matrix.split_at_mut(k * size);
        for (line, at) in weights.chunks_mut(size).zip(k..) {
            add_scaled(line, -means[at / k], &intercepts[at % k * size..][..size]);
        }
        for line in matrix.chunks_mut(size) {
            let (intercepts, weights) = line.split_at_mut(k);
            for (class, intercept) in intercepts.iter().enumerate() {
                weights[class.min(size - k)..]
                    .iter_mut()
                    .step_by(k)
                    .zip(&means[1..])
                    .for_each(|(value, mean)| *value -= mean * intercept);
            }
        }
        Ok(Self { matrix: mirrored(matrix, size).into_raw_vec_and_offset().0, size, means })
    }
}

impl Quadratic for Explicit {
    fn means(&self) -> &[f64] {
        &self.means
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        self.matrix[coordinate * (self.size + 1)]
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
        (self.size, self.size)
    }

    fn product(&self, coordinate: usize, state: &[f64]) -> f64 {
        state[coordinate]
    }

    fn update(&self, coordinate: usize, change: f64, state: &mut [f64]) {
        add_scaled(state, change, &self.matrix[coordinate * state.len()..][..state.len()]);
    }
}

/// The Hessian as the columns of the working set. With one output, each row is multiplied by the square root of its
/// curvature, and the state is the product of the columns with the step. With several, the state is X·step for one
/// output after the other, followed by each row's mean of those under its class probabilities.
pub(super) struct Implicit {
    columns: Columns,
    rows: usize,
    outputs: usize,
    /// With several outputs, the curvatures of all rows for one output after the other.
    curvatures: Vec<f64>,
    /// The class probabilities, in the order of `curvatures`.
    probabilities: Vec<f64>,
    /// How far one coordinate may move any score.
    trust_radius: f64,
}

impl Implicit {
    pub(super) fn new(columns: &Columns, set: &WorkingSet, point: &Point, trust_radius: f64) -> Self {
        let outputs = set.outputs;
        let rows = point.curvatures.len() / outputs;
        let chosen: Vec<usize> = set.columns().collect();
        if outputs == 1 {
            let roots: Vec<f64> = point.curvatures.iter().map(|curvature| curvature.sqrt()).collect();
            let columns = columns.select(&chosen, &point.curvatures, &roots);
            return Self {
                columns,
                rows,
                outputs,
                curvatures: Vec::new(),
                probabilities: Vec::new(),
                trust_radius,
            };
        }
        let curvatures = transposed(&point.curvatures, outputs);
        let totals = Vec::from_iter(point.curvatures.chunks(outputs).map(|row| row.iter().sum::<f64>()));
        let (mut probabilities, mut traces) = (curvatures.clone(), vec![0.0; rows]);
        for own in probabilities.chunks_mut(rows) {
            for (value, (total, trace)) in own.iter_mut().zip(totals.iter().zip(&mut traces)) {
                let curvature = std::mem::replace(value, *value / total);
                *trace += own_curvature(curvature, *value);
            }
        }
        let columns = columns.select(&chosen, &traces, &vec![1.0; rows]);
        Self { columns, rows, outputs, curvatures, probabilities, trust_radius }
    }

    /// The range of the rows for the output of `coordinate`, in a state and in the curvatures.
    #[inline]
    fn range(&self, coordinate: usize) -> std::ops::Range<usize> {
        let first = coordinate % self.outputs * self.rows;
        first..first + self.rows
    }
}

/// The diagonal entry of a softmax's Hessian for a class with this `curvature` and `probability`.
#[inline(always)]
fn own_curvature(curvature: f64, probability: f64) -> f64 {
    curvature * if 1.0 - probability > f64::EPSILON { 1.0 - probability } else { f64::EPSILON }
}

/// Σ `values` · `weights` · (`changes` − `means`).
#[inline(always)]
fn weighted_differences<S: Simd>(simd: S, slices: [&[f64]; 4]) -> f64 {
    let [values, weights, changes, means] = slices.map(|slice| S::as_simd_f64s(slice));
    let mut sums = [simd.splat_f64s(0.0); 2];
    for ((&value, &weight), (&change, &mean)) in
        values.0.iter().zip(weights.0).zip(changes.0.iter().zip(means.0))
    {
        sums = [
            sums[1],
            simd.mul_add_e_f64s(simd.mul_f64s(value, weight), simd.sub_f64s(change, mean), sums[0]),
        ];
    }
    let rest = (0..values.1.len()).map(|at| values.1[at] * weights.1[at] * (changes.1[at] - means.1[at]));
    simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1])) + rest.sum::<f64>()
}

impl Quadratic for Implicit {
    fn means(&self) -> &[f64] {
        &self.columns.means
    }

    fn diagonal(&self, coordinate: usize) -> f64 {
        let column = self.columns.column(coordinate / self.outputs);
        if self.outputs == 1 {
            return dot(column.values, column.values);
        }
        let (curvatures, probabilities) =
            (&self.curvatures[self.range(coordinate)], &self.probabilities[self.range(coordinate)]);
        if column.columns.is_none() {
            let terms = column.values.iter().zip(curvatures.iter().zip(probabilities));
            let terms = terms
                .map(|(value, (&curvature, &probability))| value * own_curvature(curvature, probability));
            return dot(&Vec::from_iter(terms), column.values);
        }
        let mut sum = 0.0;
        column
            .for_each(|row, value| sum += own_curvature(curvatures[row], probabilities[row]) * value * value);
        sum
    }

    fn trust_radius(&self, coordinate: usize) -> f64 {
        self.trust_radius / self.columns.max_magnitudes[coordinate / self.outputs]
    }

    fn max_sweeps(&self) -> usize {
        MAX_IMPLICIT_SWEEPS
    }

    fn sparse_root(&self, coordinates: &[usize]) -> Option<Vec<Entries>> {
        let (length, k) = (self.columns.mean_length(), self.outputs);
        let is_sparse = k <= MAX_ROOT_OUTPUTS && length as f64 <= MAX_ROOT_DENSITY * self.rows as f64;
        let column_of = |&coordinate: &usize| -> Entries {
            let column = self.columns.column(coordinate / k);
            if k == 1 {
                return column.iter().collect();
            }
            // A softmax's A has a row for each row and class: the root of that curvature, times the class's change
            // less the mean change.
            let (own, probabilities) = (coordinate % k, &self.probabilities[self.range(coordinate)]);
            let of_class = |class: usize| {
                column.iter().map(move |(row, value)| {
                    let at = class * self.rows + row;
                    (at, value * self.curvatures[at].sqrt() * (f64::from(class == own) - probabilities[row]))
                })
            };
            (0..k).flat_map(of_class).collect()
        };
        let has_memory = || require_memory("a factor", 2 * k * k * length * self.columns.means.len()).is_ok();
        (is_sparse && has_memory()).then(|| coordinates.iter().map(column_of).collect())
    }

    fn sizes(&self) -> (usize, usize) {
        (self.columns.mean_length(), self.curvatures.len() + self.rows)
    }

    fn form(&self, _: &[f64], state: &[f64]) -> f64 {
        if self.outputs == 1 {
            return dot(state, state);
        }
        let (changes, means) = state.split_at(self.curvatures.len());
        let of_output = |(changes, curvatures): (&[f64], &[f64])| {
            let differences = Vec::from_iter(changes.iter().zip(means).map(|(change, mean)| change - mean));
            dispatch!(|simd| weighted_differences(simd, [&differences, curvatures, changes, means]))
        };
        changes.chunks(self.rows).zip(self.curvatures.chunks(self.rows)).map(of_output).sum()
    }

    fn product(&self, coordinate: usize, state: &[f64]) -> f64 {
        if self.outputs == 1 {
            return self.columns.column(coordinate).dot(state);
        }
        let (column, range) = (self.columns.column(coordinate / self.outputs), self.range(coordinate));
        let (curvatures, changes, means) =
            (&self.curvatures[range.clone()], &state[range], &state[self.curvatures.len()..]);
        if column.columns.is_none() {
            return dispatch!(|simd| weighted_differences(simd, [column.values, curvatures, changes, means]));
        }
        let (curvatures, changes) = (&curvatures[..means.len()], &changes[..means.len()]);
        let mut sum = 0.0;
        column.for_each(|row, value| sum += value * curvatures[row] * (changes[row] - means[row]));
        sum
    }

    fn update(&self, coordinate: usize, change: f64, state: &mut [f64]) {
        if self.outputs == 1 {
            return self.columns.add_to(coordinate, change, state);
        }
        let (column, range) = (self.columns.column(coordinate / self.outputs), self.range(coordinate));
        let (changes, means) = state.split_at_mut(self.curvatures.len());
        let (changes, probabilities) = (&mut changes[range.clone()], &self.probabilities[range]);
        if column.columns.is_some() {
            return column.for_each(|row, value| {
                changes[row] += change * value;
                means[row] += change * value * probabilities[row];
            });
        }
        let rows = changes.iter_mut().zip(means).zip(column.values.iter().zip(probabilities));
        dispatch!(|_simd| for ((own, mean), (value, probability)) in rows {
            *own += change * value;
            *mean += change * value * probability;
        });
    }
}
