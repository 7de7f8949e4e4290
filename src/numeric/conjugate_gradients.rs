//! Preconditioned conjugate gradients (Nocedal and Wright, Numerical Optimization, algorithm 5.3).

use super::parallel_vector::{add_scaled, dot, update};
use crate::error::Result;

/// The iteration stops when the squared residual has fallen to this fraction of its initial value, because what remains
/// is rounding error.
const MIN_RESIDUAL_FRACTION: f64 = 1e-26;

/// An approximate solution s of A·s = b.
pub(crate) struct Solved {
    pub solution: Vec<f64>,
    pub iterations: usize,
    /// Whether the stopping test was met, or the residual fell to rounding error.
    pub reached: bool,
}

/// The progress of the iteration, as passed to the stopping test.
pub(crate) struct Status<'a> {
    /// b·s, which is twice the decrease of the quadratic ½ sᵀAs − b·s.
    pub gain: f64,
    /// The last iteration's increase in `gain`, times the number of iterations so far. It estimates the gain from
    /// doubling the number of iterations.
    pub expected_gain: f64,
    pub residual: &'a [f64],
    /// rᵀM⁻¹r for the residual r, as a fraction of its initial value.
    pub fraction_left: f64,
}

/// Solves A·s = b from s = 0, until `good_enough` returns `true` or `max_iterations` is reached.
///
/// `residual` is b. `multiply(v, out)` sets `out` to A·v, and `precondition(r, out)` sets `out` to M⁻¹r.
pub(crate) fn solve(
    mut residual: Vec<f64>,
    mut multiply: impl FnMut(&[f64], &mut Vec<f64>) -> Result<()>,
    precondition: impl Fn(&[f64], &mut [f64]),
    good_enough: impl Fn(Status<'_>) -> bool,
    max_iterations: usize,
) -> Result<Solved> {
    let mut solution = vec![0.0; residual.len()];
    let mut preconditioned = vec![0.0; residual.len()];
    precondition(&residual, &mut preconditioned);
    let mut direction = preconditioned.clone();
    let mut product = vec![0.0; residual.len()];
    let first_size = dot(&residual, &preconditioned);
    let mut size = first_size;
    let mut gain = 0.0;
    let mut iterations = 0;
    let mut reached = first_size <= 0.0;
    while !reached && iterations < max_iterations {
        multiply(&direction, &mut product)?;
        let length = size / dot(&direction, &product);
        if !(length > 0.0 && length.is_finite()) {
            // Rounding has left no curvature along this direction.
            break;
        }
        add_scaled(&mut solution, length, &direction);
        add_scaled(&mut residual, -length, &product);
        gain += length * size;
        iterations += 1;

        precondition(&residual, &mut preconditioned);
        let next_size = dot(&residual, &preconditioned);
        let beta = next_size / size;
        update(&mut direction, &preconditioned, |old, new| new + beta * old);
        let expected_gain = length * size * iterations as f64;
        let fraction_left = next_size / first_size;
        reached = fraction_left <= MIN_RESIDUAL_FRACTION
            || good_enough(Status { gain, expected_gain, residual: &residual, fraction_left });
        size = next_size;
    }
    // If no step was taken, the first direction is still a descent direction.
    Ok(Solved { solution: if iterations == 0 { direction } else { solution }, iterations, reached })
}
