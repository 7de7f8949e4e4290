//! Maximises g·d − ½ dᵀHd subject to box constraints, from a feasible point, with the sums of some groups of variables
//! fixed.
//!
//! It factors H as LLᵀ and moves towards the optimum. A variable that reaches a bound is fixed there, and the others
//! continue. This is the primal active-set method (Nocedal and Wright, section 16.5), except that it never frees a
//! variable. The callers do that with their own cheap steps.
//!
//! In the coordinates y = Lᵀd, the Newton step is L⁻¹g, and keeping aᵀd = 0 means projecting out L⁻¹a. The *image* of a
//! vector a is L⁻¹a. A fixed variable is removed from the factor by Givens rotations (Gill, Golub, Murray and Saunders,
//! 1974), which are applied to the images too.

use super::{
    cholesky::Poll,
    gemm::factor_in_place,
    simd::{Simd, dispatch},
    vector::{add_rows, add_scaled, dot, dot_with},
};
use crate::error::Result;

/// The ridges that are added to the scaled diagonal, because H may be singular. The second is tried if the
/// factorisation fails with the first. If it fails with both, the matrix is not positive semi-definite.
const RIDGES: [f64; 2] = [1e-13, 1e-10];

pub(crate) struct BoxedQuadratic {
    /// The symmetric matrix H, with both triangles filled in.
    pub matrix: Vec<f64>,
    pub gradient: Vec<f64>,
    pub start: Vec<f64>,
    pub bounds: Vec<(f64, f64)>,
    /// The indices of the variables in each group whose sum is fixed.
    pub groups: Vec<Vec<usize>>,
}

impl BoxedQuadratic {
    /// Returns the final values of the variables. It returns `None` if there are no variables, if H cannot be factored,
    /// or if rounding leaves the result no better than the start.
    pub(crate) fn maximise(mut self, poll: Poll<'_>) -> Result<Option<Vec<f64>>> {
        let size = self.start.len();
        if size == 0 {
            return Ok(None);
        }
        let Some(factor) = Factor::new(&self.matrix, size, poll)? else { return Ok(None) };
        // A group's sum is fixed, so its mean gradient does not affect the step and would only cost precision.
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

/// The Cholesky factor of H, scaled to a unit diagonal so that large-scale variables do not dominate the others.
struct Factor {
    /// The factor L, in the lower triangle of a column-major matrix.
    lower: Vec<f64>,
    scales: Vec<f64>,
    /// The variables that are still in the factor, in ascending order. The entries of the others are stale.
    kept: Vec<usize>,
}

impl Factor {
    fn new(matrix: &[f64], size: usize, poll: Poll<'_>) -> Result<Option<Self>> {
        let diagonal = || matrix.iter().step_by(size + 1).copied();
        // A variable without curvature has no scale of its own.
        let min_diagonal = diagonal().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(1.0);
        let scales: Vec<f64> = diagonal().map(|value| value.max(min_diagonal).sqrt().recip()).collect();
        for ridge in RIDGES {
            let mut lower = matrix.to_vec();
            for (column, values) in lower.chunks_mut(size).enumerate() {
                values.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale * scales[column]);
                values[column] += ridge;
            }
            if factor_in_place(&mut lower, size, poll)? {
                return Ok(Some(Self { lower, scales, kept: (0..size).collect() }));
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

    /// L⁻ᵀ·values, with 0 for each variable that has been removed.
    fn backward(&self, values: &[f64]) -> Vec<f64> {
        let size = values.len();
        let mut solution = vec![0.0; size];
        dispatch!(|simd| for &at in self.kept.iter().rev() {
            let column = &self.lower[at * size..][..size];
            solution[at] = (values[at] - dot_with(simd, &column[at + 1..], &solution[at + 1..])) / column[at];
        });
        solution.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        solution
    }

    /// Removes `variable` from the factor, by rotating its column into the later ones. Each of `images` is rotated too,
    /// so that it remains L⁻¹ times its vector.
    fn remove(&mut self, variable: usize, images: &mut [Vec<f64>]) {
        let size = self.scales.len();
        let position = self.kept.partition_point(|&at| at < variable);
        self.kept.remove(position);
        let (earlier, later) = self.lower.split_at_mut((variable + 1) * size);
        let spare = &mut earlier[variable * size..];
        dispatch!(|simd| for &at in &self.kept[position..] {
            let column = &mut later[(at - variable - 1) * size..][..size];
            let length = (column[at] * column[at] + spare[at] * spare[at]).sqrt();
            let rotation = [column[at] / length, spare[at] / length];
            rotate(simd, rotation, &mut column[at..], &mut spare[at..]);
            for image in &mut *images {
                [image[at], image[variable]] = rotated(rotation, image[at], image[variable]);
            }
        });
        images.iter_mut().for_each(|image| image[variable] = 0.0);
    }
}

#[inline(always)]
fn rotated([cosine, sine]: [f64; 2], a: f64, b: f64) -> [f64; 2] {
    [cosine * a + sine * b, cosine * b - sine * a]
}

#[inline(always)]
fn rotate<S: Simd>(simd: S, rotation: [f64; 2], a: &mut [f64], b: &mut [f64]) {
    let (cosine, sine) = (simd.splat_f64s(rotation[0]), simd.splat_f64s(rotation[1]));
    // Splitting into vectors from the end gives successive calls the same boundaries, so the loads of one call are
    // forwarded from the stores of the previous one.
    let ((a_rest, a), (b_rest, b)) = (S::as_mut_rsimd_f64s(a), S::as_mut_rsimd_f64s(b));
    for (a, b) in a_rest.iter_mut().zip(b_rest) {
        [*a, *b] = rotated(rotation, *a, *b);
    }
    for (a, b) in a.iter_mut().zip(b) {
        let first = simd.mul_add_e_f64s(cosine, *a, simd.mul_f64s(sine, *b));
        *b = simd.sub_f64s(simd.mul_f64s(cosine, *b), simd.mul_f64s(sine, *a));
        *a = first;
    }
}

/// The state of the active-set iteration.
struct Path<'a> {
    problem: &'a BoxedQuadratic,
    factor: Factor,
    values: Vec<f64>,
    /// The variables of each group that are not fixed at a bound.
    moving: Vec<Vec<usize>>,
    /// L⁻¹ times each group's indicator vector, followed by L⁻¹ times the remaining gradient.
    images: Vec<Vec<f64>>,
}

impl<'a> Path<'a> {
    fn new(factor: Factor, problem: &'a BoxedQuadratic) -> Self {
        let indicator = |group: &Vec<usize>| {
            let mut indicator = vec![0.0; problem.start.len()];
            group.iter().for_each(|&at| indicator[at] = 1.0);
            indicator
        };
        let vectors = problem.groups.iter().map(indicator).chain([problem.gradient.clone()]);
        let images = vectors.map(|vector| factor.forward(vector)).collect();
        Self { problem, factor, values: problem.start.clone(), moving: problem.groups.clone(), images }
    }

    /// Projects the images of the groups out of the gradient's image. The result is the Newton step in the coordinates
    /// y.
    fn project(&mut self) -> &mut [f64] {
        let (step, groups) = self.images.split_last_mut().expect("the gradient has an image");
        let mut normals: Vec<Vec<f64>> = Vec::new();
        for (image, _) in groups.iter().zip(&self.moving).filter(|(_, moving)| !moving.is_empty()) {
            let mut normal = image.clone();
            project_out(&mut normal, &normals);
            let length = dot(&normal, &normal).sqrt();
            normal.iter_mut().for_each(|value| *value /= length);
            normals.push(normal);
        }
        project_out(step, &normals);
        step
    }

    /// The remaining Newton step, corrected so that it keeps the sum of each group exactly.
    fn direction(&mut self) -> Vec<f64> {
        let step = self.project().to_vec();
        let mut direction = self.factor.backward(&step);
        // The error in a group's sum is removed mostly from the variables where that changes the gradient least.
        let weight = |at: usize| self.factor.scales[at].powi(2);
        for moving in &self.moving {
            let correction = moving.iter().map(|&at| direction[at]).sum::<f64>()
                / moving.iter().map(|&at| weight(at)).sum::<f64>();
            moving.iter().for_each(|&at| {
                direction[at] -= if moving.len() > 1 { correction * weight(at) } else { direction[at] }
            });
        }
        direction
    }

    /// Moves to the optimum, or to the first bound on the way and fixes that variable there. Returns whether to
    /// continue.
    fn advance(&mut self) -> bool {
        let direction = self.direction();
        if !direction.iter().all(|value| value.is_finite()) {
            return false;
        }
        let bounds = &self.problem.bounds;
        let bound = |at: usize| if direction[at] > 0.0 { bounds[at].1 } else { bounds[at].0 };
        let max_step = |at: usize| (bound(at) - self.values[at]) / direction[at];
        let moving = (0..direction.len()).filter(|&at| direction[at] != 0.0);
        let nearer =
            |best: (f64, _), at: usize| if max_step(at) < best.0 { (max_step(at), Some(at)) } else { best };
        let (length, blocking) = moving.fold((1.0, None), nearer);
        for ((value, change), (lower, upper)) in self.values.iter_mut().zip(&direction).zip(bounds) {
            *value = (*value + length * change).clamp(*lower, *upper);
        }
        let Some(at) = blocking else { return false };
        self.values[at] = bound(at);
        self.moving.iter_mut().for_each(|moving| moving.retain(|&other| other != at));
        if let Some(gradient) = self.images.last_mut() {
            gradient.iter_mut().for_each(|value| *value *= 1.0 - length);
        }
        self.factor.remove(at, &mut self.images);
        true
    }
}

/// Removes from `vector` its components along the orthonormal `normals`. Gram–Schmidt is run twice, because the vectors
/// may be nearly dependent.
fn project_out(vector: &mut [f64], normals: &[Vec<f64>]) {
    for normal in normals.iter().chain(normals) {
        add_scaled(vector, -dot(vector, normal), normal);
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
        // The last matrix is singular, and is solved with a tiny ridge. That leaves five correct digits.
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
