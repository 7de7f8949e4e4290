//! Synthetic data. The classes take turns from row to row.

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2};
use rand::RngExt;

use crate::util::random::{Generator, generator};

/// A Gaussian cloud around each centre, with the standard deviation `noise`. Without centres there
/// are no rows.
///
/// ```
/// let (x, y) = maxmargin::datasets::blobs(90, &[[0.0, 0.0], [4.0, 0.0], [2.0, 3.0]], 0.5, 7);
/// assert_eq!((x.dim(), y[4]), ((90, 2), 1));
/// ```
pub fn blobs<const D: usize>(
    rows: usize,
    centres: &[[f64; D]],
    noise: f64,
    seed: u64,
) -> (Array2<f64>, Array1<usize>) {
    generate(if centres.is_empty() { 0 } else { rows }, centres.len(), noise, seed, |class, _| centres[class])
}

/// Two interlocking half circles, blurred by Gaussian `noise`.
///
/// ```
/// use maxmargin::datasets;
///
/// assert_eq!(datasets::moons(100, 0.1, 7).0.dim(), (100, 2));
/// ```
pub fn moons(rows: usize, noise: f64, seed: u64) -> (Array2<f64>, Array1<usize>) {
    generate(rows, 2, noise, seed, |class, along| {
        let (sin, cos) = (PI * along).sin_cos();
        if class == 0 { [cos, sin] } else { [1.0 - cos, 0.5 - sin] }
    })
}

/// A circle of radius 1 (class 0) around one of radius ½ (class 1), blurred by Gaussian `noise`.
///
/// ```
/// assert_eq!(maxmargin::datasets::circles(100, 0.05, 7).0.dim(), (100, 2));
/// ```
pub fn circles(rows: usize, noise: f64, seed: u64) -> (Array2<f64>, Array1<usize>) {
    generate(rows, 2, noise, seed, |class, along| {
        let ((sin, cos), radius) = ((TAU * along).sin_cos(), [1.0, 0.5][class]);
        [radius * cos, radius * sin]
    })
}

/// `position` is given the class and a uniform number in [0, 1).
fn generate<const D: usize>(
    rows: usize,
    classes: usize,
    noise: f64,
    seed: u64,
    position: impl Fn(usize, f64) -> [f64; D],
) -> (Array2<f64>, Array1<usize>) {
    let (mut random, mut x) = (generator(seed), Array2::zeros((rows, D)));
    let y: Array1<usize> = (0..rows).map(|row| row % classes).collect();
    for (mut row, &class) in x.outer_iter_mut().zip(&y) {
        let point = position(class, random.random());
        row.iter_mut().zip(point).for_each(|(out, value)| *out = value + noise * normal(&mut random));
    }
    (x, y)
}

/// By the method of Box and Muller.
fn normal(random: &mut Generator) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}
