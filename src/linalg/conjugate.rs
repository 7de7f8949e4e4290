//! Preconditioned conjugate gradients.

use super::vector::{add_scaled, dot};
use crate::Result;

/// An approximate solution s of A·s = b.
pub(crate) struct Solved {
    pub solution: Vec<f64>,
    pub iterations: usize,
    /// Whether the residual became as small as was asked.
    pub reached: bool,
}

/// How far an iteration has come.
pub(crate) struct Status<'a> {
    /// b·s.
    pub gain: f64,
    /// What the last step added to that, times the number of steps.
    pub pace: f64,
    pub residual: &'a [f64],
    /// The square of the preconditioned residual, now and at the start.
    pub sizes: (f64, f64),
}

/// Iterates until the status is `good_enough`.
pub(crate) fn solve(
    mut residual: Vec<f64>,
    mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    precondition: impl Fn(&[f64], &mut [f64]),
    good_enough: impl Fn(Status<'_>) -> bool,
    max_iterations: usize,
) -> Result<Solved> {
    let [mut solution, mut preconditioned] = [(); 2].map(|()| vec![0.0; residual.len()]);
    precondition(&residual, &mut preconditioned);
    let (mut direction, first) = (preconditioned.clone(), dot(&residual, &preconditioned));
    let (mut size, mut gain, mut iterations, mut reached) = (first, 0.0, 0, first <= 0.0);
    while !reached && iterations < max_iterations {
        let product = multiply(&direction)?;
        let length = size / dot(&direction, &product);
        if !(length > 0.0 && length.is_finite()) {
            break;
        }
        add_scaled(&mut solution, length, &direction);
        add_scaled(&mut residual, -length, &product);
        precondition(&residual, &mut preconditioned);
        let next = dot(&residual, &preconditioned);
        direction
            .iter_mut()
            .zip(&preconditioned)
            .for_each(|(direction, z)| *direction = z + next / size * *direction);
        (gain, iterations) = (gain + length * size, iterations + 1);
        let status = Status {
            gain,
            pace: length * size * iterations as f64,
            residual: &residual,
            sizes: (next, first),
        };
        reached = next <= 1e-24 * first || good_enough(status);
        size = next;
    }
    Ok(Solved { solution: if iterations == 0 { direction } else { solution }, iterations, reached })
}
