//! Maximises g·d − ½ dᵀHd over a box, from a point inside it, with the sums of some groups fixed.
//!
//! It factors H as LLᵀ and heads for the optimum. Each variable that meets a bound on the way is held there,
//! and the others go on: the primal active-set method (Nocedal and Wright, section 16.5), but that it never
//! frees a variable. Its callers do that by their own cheap steps.
//!
//! In the coordinates y = Lᵀd, the Newton step is L⁻¹g, and keeping aᵀd = 0 is a projection off L⁻¹a. A held variable
//! leaves the factor by Givens rotations (Gill, Golub, Murray and Saunders, 1974), which turn those vectors too.

use super::{
    cholesky::Poll,
    gemm::factor_in_place,
    simd::{Simd, dispatch},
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
    /// The variables that are still in it, ascending. The entries of the others mean nothing.
    kept: Vec<usize>,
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

    /// L⁻ᵀ·values, with 0 for a variable that has left.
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

    /// Takes a variable out, by rotating its column into the later ones. Each of `images` stays L⁻¹ of its vector.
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
    // Counted from the end, the vectors of one call are those of the next, whose loads then find them in the store buffer.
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

/// The way to the optimum.
struct Path<'a> {
    problem: &'a BoxedQuadratic,
    factor: Factor,
    values: Vec<f64>,
    /// The variables of each group that are not held.
    moving: Vec<Vec<usize>>,
    /// L⁻¹ of each group's indicator, and last of what is left of the gradient.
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

    /// Projects the gradient's image off those of the groups. What is left is the Newton step in y.
    fn project(&mut self) -> &mut [f64] {
        let (step, groups) = self.images.split_last_mut().expect("the gradient has an image");
        let mut normals: Vec<Vec<f64>> = Vec::new();
        for (image, _) in groups.iter().zip(&self.moving).filter(|(_, moving)| !moving.is_empty()) {
            let mut normal = image.clone();
            project_off(&mut normal, &normals);
            let length = dot(&normal, &normal).sqrt();
            normal.iter_mut().for_each(|value| *value /= length);
            normals.push(normal);
        }
        project_off(step, &normals);
        step
    }

    /// The rest of the Newton step, made to keep the sums exactly.
    fn direction(&mut self) -> Vec<f64> {
        let step = self.project().to_vec();
        let mut direction = self.factor.backward(&step);
        // A group's excess is taken from where that changes the gradient least.
        let weight = |at: usize| self.factor.scales[at].powi(2);
        for moving in &self.moving {
            let suboptimality = moving.iter().map(|&at| direction[at]).sum::<f64>()
                / moving.iter().map(|&at| weight(at)).sum::<f64>();
            moving.iter().for_each(|&at| {
                direction[at] -= if moving.len() > 1 { suboptimality * weight(at) } else { direction[at] }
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
        let nearer = |best: (f64, _), at: usize| if room(at) < best.0 { (room(at), Some(at)) } else { best };
        let (length, blocking) = moving.fold((1.0, None), nearer);
        for ((value, change), (lower, upper)) in self.values.iter_mut().zip(&direction).zip(bounds) {
            *value = (*value + length * change).clamp(*lower, *upper);
        }
        let Some(at) = blocking else { return false };
        self.values[at] = bound(at);
        self.moving.iter_mut().for_each(|moving| moving.retain(|&other| other != at));
        self.images.last_mut().into_iter().flatten().for_each(|value| *value *= 1.0 - length);
        self.factor.remove(at, &mut self.images);
        true
    }
}

/// Gram–Schmidt is done twice, as the vectors may be nearly dependent.
fn project_off(vector: &mut [f64], normals: &[Vec<f64>]) {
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
