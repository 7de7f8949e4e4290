//! Generators of synthetic data. The labels cycle through the classes from row to row.

use std::f64::consts::{PI, TAU};

use ndarray::{Array1, Array2};
use rand::RngExt;

use crate::util::random::{Generator, generator};

/// Generates `rows` points in Gaussian clusters, one class around each of the `centres`, with the standard deviation
/// `noise`. If `centres` is empty, the result has no rows.
///
/// ```
/// let (x, y) = maxmargin::datasets::blobs(90, &[[0.0, 0.0], [4.0, 0.0], [2.0, 3.0]], 0.5, 7);
/// assert_eq!((x.dim(), y[4]), ((90, 2), 1));
/// ```
#[doc(alias = "make_blobs")]
pub fn blobs<const D: usize>(
    rows: usize,
    centres: &[[f64; D]],
    noise: f64,
    seed: u64,
) -> (Array2<f64>, Array1<usize>) {
    generate(if centres.is_empty() { 0 } else { rows }, centres.len(), noise, seed, |class, _| centres[class])
}

/// Generates `rows` points on two interleaving half circles, one per class, with Gaussian noise of the standard
/// deviation `noise`.
///
/// ```
/// use maxmargin::datasets;
///
/// assert_eq!(datasets::moons(100, 0.1, 7).0.dim(), (100, 2));
/// ```
#[doc(alias = "make_moons")]
pub fn moons(rows: usize, noise: f64, seed: u64) -> (Array2<f64>, Array1<usize>) {
    generate(rows, 2, noise, seed, |class, along| {
        let (sin, cos) = (PI * along).sin_cos();
        if class == 0 { [cos, sin] } else { [1.0 - cos, 0.5 - sin] }
    })
}

/// Generates `rows` points on two concentric circles, of radius 1 (class 0) and ½ (class 1), with Gaussian noise of the
/// standard deviation `noise`.
///
/// ```
/// assert_eq!(maxmargin::datasets::circles(100, 0.05, 7).0.dim(), (100, 2));
/// ```
#[doc(alias = "make_circles")]
pub fn circles(rows: usize, noise: f64, seed: u64) -> (Array2<f64>, Array1<usize>) {
    generate(rows, 2, noise, seed, |class, along| {
        let ((sin, cos), radius) = ((TAU * along).sin_cos(), [1.0, 0.5][class]);
        [radius * cos, radius * sin]
    })
}

/// Generates `rows` noisy points. `position` maps a class and a uniform random number in [0, 1) to the point before
/// noise is added.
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

/// Draws a standard normal number by the Box–Muller method.
fn normal(random: &mut Generator) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}
