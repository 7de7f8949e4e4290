//! The size of each row's kernel values, and of their rounding errors.
//!
//! Errors are counted in *roundings*: the relative error of one rounded operation, in the root mean
//! square. Errors of different operations add as independent ones do.

use super::{
    function::{Function, Kind},
    points::Points,
};
use crate::{
    error::{Error, Result},
    numeric::{simd::Real, vector::largest},
    tiles::{
        packed::{CANCELLATION_LIMIT, Packed},
        strip::product_roundings,
    },
};

/// The error, in roundings, of the SIMD exponential and tanh, including that of their polynomial approximations.
const EXPONENTIAL_ROUNDINGS: f64 = 2.5;
/// The error, in roundings per unit of γ‖x‖², of an RBF exponent apart from its dot product: two squares and two sums.
const EXPONENT_ROUNDINGS: f64 = 2.5;
/// A kernel bound of this size or more counts as an overflow, because sums of kernel values, and their squares, need
/// headroom.
const LARGEST_VALUE: f64 = 1e290;
/// `f32` is tried only if the largest ‖x‖², γ and the largest kernel value are all in this range.
pub(crate) const MODERATE: std::ops::Range<f64> = 1e-8..1e8;
/// The minimum mean γ‖x‖² for trying `f32`. Below it all kernel values are near 1, and the curvature between two rows
/// is lost in rounding.
const MIN_MEAN_EXPONENT: f64 = 1e-3;
/// The maximum mean γ‖x‖² for trying `f32` with an RBF or sigmoid kernel. Above it most exponents have lost their
/// digits.
const MAX_MEAN_EXPONENT: f64 = 100.0;

pub(crate) struct Magnitudes {
    /// √K(x, x) for each row, or an upper bound on it (see [`bound`]). |K(i, j)| is at most `sqrt_diagonal[i] * sqrt_diagonal[j]`.
    pub sqrt_diagonal: Vec<f64>,
    /// Each row's rounding factor: for every j, the error of K(i, j) is at most `roundings[i]` roundings of
    /// `sqrt_diagonal[i] * sqrt_diagonal[j]`.
    pub roundings: Vec<f64>,
    /// Whether `f32` has enough range and precision to be worth trying.
    pub suits_single: bool,
}

impl Magnitudes {
    pub(crate) fn of<T: Real>(points: &Points<'_, T>, function: &Function) -> Result<Self> {
        let (bounds, roundings): (Vec<f64>, Vec<f64>) = match points {
            Points::Packed { rows, .. } => {
                let of_row = |(row, &square): (usize, &f64)| {
                    let product = product_roundings(rows.terms(row), rows.is_sparse());
                    (bound(function, square), roundings(function, square, product))
                };
                rows.squares.iter().enumerate().map(of_row).unzip()
            }
            // Precomputed and custom values are taken as given.
            Points::Plain { x, columns } => {
                let diagonal = |row: usize| match &function.kind {
                    Kind::Custom(closure) => {
                        let dense = x.select(&[row]).to_dense().into_raw_vec_and_offset().0;
                        closure.0(&dense, &dense)
                    }
                    _ => x.get(row, columns[row]),
                };
                (0..x.nrows()).map(|row| (diagonal(row).abs(), 1.0)).unzip()
            }
        };
        if !bounds.iter().all(|bound| *bound < LARGEST_VALUE) {
            return Err(Error::Overflow { what: "the kernel" });
        }
        let suits_single = match points {
            Points::Packed { rows, by_differences: false } => suits_single(function, rows, &bounds),
            _ => false,
        };
        Ok(Self { sqrt_diagonal: bounds.into_iter().map(f64::sqrt).collect(), roundings, suits_single })
    }
}

/// An upper bound on |K(x, x)| for a row whose ‖x‖² is `square`. It is the square of the row's entry in
/// [`Magnitudes::sqrt_diagonal`].
pub(crate) fn bound(function: &Function, square: f64) -> f64 {
    match function.kind {
        Kind::Polynomial(degree) => (function.gamma * square + function.coef0.abs()).powi(degree as i32),
        Kind::Rbf if square.is_finite() => 1.0,
        // The value is at most 1, but its error grows with both rows.
        Kind::Sigmoid => 1.0 + function.gamma * square + function.coef0.abs(),
        _ => square,
    }
}

/// The rounding factor of a row whose ‖x‖² is `square`. `product` is the error of a·b, in roundings of ‖a‖‖b‖.
fn roundings(function: &Function, square: f64, product: f64) -> f64 {
    match function.kind {
        Kind::Rbf => {
            // A row j with a much larger norm is far away, and its error vanishes with K(i, j). If a nearby row exceeds
            // the limit, distances are computed from differences and nothing cancels.
            let exponent = (function.gamma * square).min(CANCELLATION_LIMIT);
            combined(EXPONENTIAL_ROUNDINGS, exponent * combined(EXPONENT_ROUNDINGS, 2.0 * product))
        }
        Kind::Sigmoid => combined(EXPONENTIAL_ROUNDINGS, product),
        Kind::Polynomial(degree) => f64::from(degree) * combined(product, 1.0),
        _ => product,
    }
}

/// The error from two independent errors of moderate size.
fn combined(a: f64, b: f64) -> f64 {
    (a * a + b * b).sqrt()
}

fn suits_single<T>(function: &Function, rows: &Packed<T>, bounds: &[f64]) -> bool {
    let sizes = [largest(rows.squares.iter().copied()), function.gamma, largest(bounds.iter().copied())];
    let mean_exponent = function.gamma * rows.squares.iter().sum::<f64>() / bounds.len() as f64;
    let keeps_digits = match function.kind {
        Kind::Linear => true,
        Kind::Polynomial(_) => mean_exponent > MIN_MEAN_EXPONENT,
        _ => (MIN_MEAN_EXPONENT..MAX_MEAN_EXPONENT).contains(&mean_exponent),
    };
    keeps_digits && sizes.iter().all(|size| MODERATE.contains(size))
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;

    use ndarray::Array2;
    use rand::RngExt;

    use super::*;
    use crate::{
        kernel::matrix::KernelMatrix, linalg::features::AsFeatures, numeric::simd::on_every_isa,
        progress::Monitor, util::random::generator,
    };

    const ROWS: usize = 96;

    fn all_values<T: Real>(x: &Array2<f64>, function: &Function) -> (Vec<T>, Magnitudes) {
        let x = x.as_features();
        let points = Points::packed(function, Cow::Owned(Packed::new(&x, &function.layout(&x))));
        let magnitudes = Magnitudes::of(&points, function).unwrap();
        let all: Vec<usize> = (0..ROWS).collect();
        let mut values = vec![T::ZERO; ROWS * ROWS];
        let monitor = Monitor::default();
        KernelMatrix::new(function, points, &monitor)
            .rows(&all, all.clone(), values.chunks_mut(ROWS).collect())
            .unwrap();
        (values, magnitudes)
    }

    /// Two tight clusters far apart: the case in which values are large and norms cancel most.
    #[test]
    fn the_errors_of_single_precision_are_within_their_bounds() {
        let mut random = generator(0);
        for (width, density) in [(1, 1.0), (20, 1.0), (128, 1.0), (700, 1.0), (2000, 0.1)] {
            let centres = Array2::from_shape_simple_fn((3, width), || {
                f64::from(random.random_bool(density)) * random.random_range(0.5..3.0)
            });
            let x = Array2::from_shape_fn((ROWS, width), |(row, column)| {
                centres[[row % 3, column]] * random.random_range(0.99..1.01)
            });
            for kind in [Kind::Linear, Kind::Rbf, Kind::Polynomial(4), Kind::Sigmoid] {
                for gamma in [0.01, 1.0, 30.0] {
                    let function = Function { kind: kind.clone(), gamma: gamma / width as f64, coef0: 0.5 };
                    let (exact, _) = all_values::<f64>(&x, &function);
                    for (values, Magnitudes { sqrt_diagonal, roundings, .. }) in
                        on_every_isa(|| all_values::<f32>(&x, &function))
                    {
                        let error_ratio = |at: usize| {
                            let bound = f32::ROUNDING
                                * roundings[at / ROWS]
                                * sqrt_diagonal[at / ROWS]
                                * sqrt_diagonal[at % ROWS];
                            if bound > 0.0 { (values[at].wide() - exact[at]) / bound } else { 0.0 }
                        };
                        let mean_square = (0..exact.len()).map(|at| error_ratio(at).powi(2)).sum::<f64>()
                            / exact.len() as f64;
                        let worst = largest((0..exact.len()).map(|at| error_ratio(at).abs()));
                        assert!(
                            mean_square < 1.0 && worst < 5.0,
                            "{function:?}, {width}: {mean_square}, {worst}"
                        );
                    }
                }
            }
        }
    }
}
