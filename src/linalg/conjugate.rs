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

/// `forcing(b·s)` is the share to which the preconditioned residual must fall.
pub(crate) fn solve(
    mut residual: Vec<f64>,
    mut multiply: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    precondition: impl Fn(&[f64], &mut [f64]),
    forcing: impl Fn(f64) -> f64,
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
        // A small residual alone can hide flat directions, so the last step must have gained little too.
        let share = forcing(gain);
        reached = next <= 1e-24 * first
            || (next <= share * share * first && length * size * iterations as f64 <= 2.0 * share * gain);
        size = next;
    }
    Ok(Solved { solution: if iterations == 0 { direction } else { solution }, iterations, reached })
}
