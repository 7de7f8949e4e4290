//! Maximises g·d − ½ dᵀHd over a box, from a point inside it, with the sums of some groups fixed.
//!
//! It factors H as LLᵀ and heads for the optimum. Each variable that meets a bound on the way is held there,
//! and the others go on: the primal active-set method (Nocedal and Wright, section 16.5), but that it never
//! frees a variable. Its callers do that by their own cheap steps.
//!
//! In the coordinates y = Lᵀd, the Newton step is L⁻¹g, and keeping aᵀd = 0 is a projection off L⁻¹a. Group
//! sums and held variables are both such constraints, so the factor is never changed.

use super::{
    cholesky::Poll,
    dense::factor_in_place,
    simd::dispatch,
    vector::{add_rows, add_scaled, dot, dot_with},
};
use crate::error::Result;

/// What is added to the scaled diagonal, as H may be singular. The second is tried if rounding defeats the
/// first, and a matrix that defeats both is not positive semi-definite.
const RIDGES: [f64; 2] = [1e-13, 1e-10];

pub(crate) struct BoxedQuadratic {
    /// H, whole.
    pub matrix: Vec<f64>,
    pub gradient: Vec<f64>,
    pub start: Vec<f64>,
    pub bounds: Vec<(f64, f64)>,
    /// The variables of each group.
    pub groups: Vec<Vec<usize>>,
}

impl BoxedQuadratic {
    /// The values at the end, unless rounding leaves it in doubt that they are better than the start.
    pub(crate) fn maximise(mut self, poll: Poll<'_>) -> Result<Option<Vec<f64>>> {
        let size = self.start.len();
        if size == 0 {
            return Ok(None);
        }
        let Some(factor) = Factor::new(&self.matrix, size, poll)? else { return Ok(None) };
        // A group's mean gradient moves nothing, and would only cost digits.
        for group in &self.groups {
            let mean = group.iter().map(|&at| self.gradient[at]).sum::<f64>() / group.len() as f64;
            group.iter().for_each(|&at| self.gradient[at] -= mean);
        }
        let mut path = Path::new(factor, &self);
        while path.advance() {
            poll()?;
        }
        let step: Vec<f64> = path.values.iter().zip(&self.start).map(|(new, old)| new - old).collect();
        let curvature: f64 =
            self.matrix.chunks(size).zip(&step).map(|(line, change)| change * dot(line, &step)).sum();
        Ok((dot(&self.gradient, &step) > curvature / 2.0).then_some(path.values))
    }
}

/// The Cholesky factor of H, scaled to a unit diagonal so that large variables do not drown the others.
struct Factor {
    /// Column-major, in the lower triangle.
    lower: Vec<f64>,
    scales: Vec<f64>,
}

impl Factor {
    fn new(matrix: &[f64], size: usize, poll: Poll<'_>) -> Result<Option<Self>> {
        let diagonal = || matrix.iter().step_by(size + 1).copied();
        // A variable without curvature has no scale of its own.
        let least = diagonal().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(1.0);
        let scales: Vec<f64> = diagonal().map(|value| value.max(least).sqrt().recip()).collect();
        for ridge in RIDGES {
            let mut lower = matrix.to_vec();
            for (column, values) in lower.chunks_mut(size).enumerate() {
                values.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale * scales[column]);
                values[column] += ridge;
            }
            if factor_in_place(&mut lower, size, poll)? {
                return Ok(Some(Self { lower, scales }));
            }
        }
        Ok(None)
    }

    /// L⁻¹·values.
    fn forward(&self, mut values: Vec<f64>) -> Vec<f64> {
        values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        dispatch!(|simd| for (at, column) in self.lower.chunks(values.len()).enumerate() {
            if values[at] != 0.0 {
                let value = values[at] / column[at];
                values[at] = value;
                add_rows(simd, &mut values[at + 1..], [-value], [&column[at + 1..]]);
            }
        });
        values
    }

    /// L⁻ᵀ·values.
    fn backward(&self, mut values: Vec<f64>) -> Vec<f64> {
        dispatch!(|simd| for (at, column) in self.lower.chunks(values.len()).enumerate().rev() {
            values[at] = (values[at] - dot_with(simd, &column[at + 1..], &values[at + 1..])) / column[at];
        });
        values.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        values
    }
}

/// The way to the optimum.
struct Path<'a> {
    problem: &'a BoxedQuadratic,
    factor: Factor,
    values: Vec<f64>,
    is_held: Vec<bool>,
    /// An orthonormal basis of the constraints, and what is left of the Newton step, both in y.
    constraints: Vec<Vec<f64>>,
    remaining: Vec<f64>,
}

impl<'a> Path<'a> {
    fn new(factor: Factor, problem: &'a BoxedQuadratic) -> Self {
        let mut path = Self {
            problem,
            remaining: factor.forward(problem.gradient.clone()),
            factor,
            values: problem.start.clone(),
            is_held: vec![false; problem.start.len()],
            constraints: Vec::new(),
        };
        problem.groups.iter().filter(|group| !group.is_empty()).for_each(|group| path.keep_sum_of(group));
        path
    }

    /// Adds the constraint that these variables keep their sum.
    fn keep_sum_of(&mut self, variables: &[usize]) {
        let mut indicator = vec![0.0; self.values.len()];
        variables.iter().for_each(|&at| indicator[at] = 1.0);
        let mut normal = self.factor.forward(indicator);
        // Gram–Schmidt is done twice, as the vectors are nearly dependent.
        for other in self.constraints.iter().chain(&self.constraints) {
            let overlap = dot(&normal, other);
            add_scaled(&mut normal, -overlap, other);
        }
        let length = dot(&normal, &normal).sqrt();
        normal.iter_mut().for_each(|value| *value /= length);
        let overlap = dot(&self.remaining, &normal);
        add_scaled(&mut self.remaining, -overlap, &normal);
        self.constraints.push(normal);
    }

    /// The rest of the Newton step, made to keep the constraints exactly.
    fn direction(&self) -> Vec<f64> {
        let mut direction = self.factor.backward(self.remaining.clone());
        direction
            .iter_mut()
            .zip(&self.is_held)
            .filter(|(_, is_held)| **is_held)
            .for_each(|(value, _)| *value = 0.0);
        // A group's excess is taken from where that changes the gradient least.
        let weight = |at: usize| self.factor.scales[at].powi(2);
        for group in &self.problem.groups {
            let moving: Vec<usize> = group.iter().copied().filter(|&at| !self.is_held[at]).collect();
            let excess = moving.iter().map(|&at| direction[at]).sum::<f64>()
                / moving.iter().map(|&at| weight(at)).sum::<f64>();
            moving.iter().for_each(|&at| {
                direction[at] -= if moving.len() > 1 { excess * weight(at) } else { direction[at] }
            });
        }
        direction
    }

    /// Moves to the first bound and holds that variable, or to the optimum. Returns whether there is more to do.
    fn advance(&mut self) -> bool {
        let direction = self.direction();
        if !direction.iter().all(|value| value.is_finite()) {
            return false;
        }
        let bounds = &self.problem.bounds;
        let bound = |at: usize| if direction[at] > 0.0 { bounds[at].1 } else { bounds[at].0 };
        let room = |at: usize| (bound(at) - self.values[at]) / direction[at];
        let moving = (0..direction.len()).filter(|&at| direction[at] != 0.0);
        let blocking = moving.min_by(|&a, &b| room(a).total_cmp(&room(b))).filter(|&at| room(at) < 1.0);
        let length = blocking.map_or(1.0, room);
        for ((value, change), (lower, upper)) in self.values.iter_mut().zip(&direction).zip(bounds) {
            *value = (*value + length * change).clamp(*lower, *upper);
        }
        let Some(at) = blocking else { return false };
        self.values[at] = bound(at);
        self.is_held[at] = true;
        self.remaining.iter_mut().for_each(|value| *value *= 1.0 - length);
        self.keep_sum_of(&[at]);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn maximise(matrix: [f64; 9], gradient: [f64; 3], groups: Vec<Vec<usize>>) -> Option<Vec<f64>> {
        let bounds = vec![(-1.0, 1.0); 3];
        let problem = BoxedQuadratic {
            matrix: matrix.into(),
            gradient: gradient.into(),
            start: vec![0.0; 3],
            bounds,
            groups,
        };
        problem.maximise(&|| Ok(())).unwrap()
    }

    #[test]
    fn bounds_and_sums_are_kept_and_flat_directions_run_to_a_bound() {
        let identity = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
        // The last matrix is singular, and is solved with a trace of damping. That leaves five digits.
        for (matrix, gradient, groups, optimum) in [
            (identity, [5.0, 0.5, -0.25], vec![], [1.0, 0.5, -0.25]),
            (identity, [5.0, 0.5, 0.0], vec![vec![0, 1, 2]], [1.0, -0.25, -0.75]),
            ([1.0; 9], [0.3, 0.2, 0.1], vec![], [1.0, 0.2, -1.0]),
        ] {
            approx::assert_abs_diff_eq!(
                &maximise(matrix, gradient, groups).unwrap()[..],
                &optimum[..],
                epsilon = 1e-4
            );
        }
        assert_eq!(maximise(identity.map(|value| -value), [1.0; 3], vec![]), None);
    }
}
