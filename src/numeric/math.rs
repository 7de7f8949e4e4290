//! Elementary functions. The SIMD versions are accurate to a few units in the last place (ULP).

use super::simd::{Real, Simd};

/// A Chebyshev approximation of (2^f − 1)/f on [−½, ½] for `f32`, with the coefficient of the highest power first.
const SINGLE: [f64; 5] = [
    0.0013381302537320797,
    0.009666368515385448,
    0.05550381013796457,
    0.2402234903802036,
    std::f64::consts::LN_2,
];
/// A Chebyshev approximation of (2^f − 1)/f on [−½, ½] for `f64`, with the coefficient of the highest power first.
const DOUBLE: [f64; 10] = [
    7.070977866508138e-9,
    1.0205905413765595e-7,
    1.3215451633221434e-6,
    1.5252672924850737e-5,
    0.00015403530424776529,
    0.0013333558200794592,
    0.009618129107618665,
    0.05550410866465167,
    0.24022650695910075,
    0.6931471805599462,
];

/// [`exp2`] clamps its argument from below at minus this limit. The result there is far below rounding error, but large
/// enough that products of results avoid subnormal numbers, which are slow.
#[inline(always)]
pub(crate) fn exponent_limit<T: Real>() -> f64 {
    if T::SINGLE { 64.0 } else { 500.0 }
}

/// 2^t, for t up to [`exponent_limit`].
#[inline(always)]
pub(crate) fn exp2<T: Real, S: Simd>(simd: S, t: T::Vector<S>) -> T::Vector<S> {
    // Adding this rounds to a whole number, and leaves that number in the lowest bits.
    let rounder = T::splat(simd, T::of(1.5 / T::EPSILON));
    let t = T::vmax(simd, t, T::splat(simd, T::of(-exponent_limit::<T>())));
    let whole = T::vadd(simd, t, rounder);
    let fraction = T::vsub(simd, t, T::vsub(simd, whole, rounder));
    let terms: &[f64] = if T::SINGLE { &SINGLE } else { &DOUBLE };
    let mut sum = T::splat(simd, T::of(terms[0]));
    for &term in &terms[1..] {
        sum = T::vfma(simd, sum, fraction, T::splat(simd, T::of(term)));
    }
    T::add_exponent::<S>(T::vfma(simd, sum, fraction, T::splat(simd, T::of(1.0))), whole)
}

/// Replaces each x in `values` by e^x, for x ≤ 0. The length must be a multiple of
/// [`PADDING`](crate::numeric::simd::PADDING).
#[inline(always)]
pub(crate) fn exp_all<S: Simd>(simd: S, values: &mut [f64]) {
    for value in S::as_mut_simd_f64s(values).0 {
        *value = exp2::<f64, S>(simd, simd.mul_f64s(*value, simd.splat_f64s(std::f64::consts::LOG2_E)));
    }
}

/// ln(1 + x) for x from 0 to 1, by the series of 2 artanh(x/(2 + x)).
#[inline(always)]
pub(crate) fn ln_1p<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let ratio = simd.div_f64s(x, simd.add_f64s(x, simd.splat_f64s(2.0)));
    let square = simd.mul_f64s(ratio, ratio);
    // Even and odd terms are summed apart, which halves the chain of dependent operations.
    let fourth = simd.mul_f64s(square, square);
    let [mut even, mut odd] = [simd.splat_f64s(0.0); 2];
    for k in [7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0, 0.0] {
        even = simd.mul_add_e_f64s(even, fourth, simd.splat_f64s(2.0 / (4.0 * k + 1.0)));
        odd = simd.mul_add_e_f64s(odd, fourth, simd.splat_f64s(2.0 / (4.0 * k + 3.0)));
    }
    simd.mul_f64s(ratio, simd.mul_add_e_f64s(odd, square, even))
}

/// tanh(x), to an absolute error of a few ε.
#[inline(always)]
pub(crate) fn tanh<T: Real, S: Simd>(simd: S, x: T::Vector<S>) -> T::Vector<S> {
    let one = T::splat(simd, T::of(1.0));
    let t = T::vmul(simd, x, T::splat(simd, T::of(2.0 * std::f64::consts::LOG2_E)));
    let e = exp2::<T, S>(simd, T::vmin(simd, t, T::splat(simd, T::of(exponent_limit::<T>()))));
    T::vdiv(simd, T::vsub(simd, e, one), T::vadd(simd, e, one))
}

/// Sublinear scaling: 1 + ln n for a count n. A negative hashed count keeps its sign, and a value between −1 and 1 is
/// unchanged.
pub(crate) fn sublinear_log(count: f64) -> f64 {
    if count.abs() > 1.0 { count.signum() * (1.0 + count.abs().ln()) } else { count }
}

/// Linear interpolation at `x` between `(x, y)` `knots`, which are sorted by x. It is constant outside them.
pub(crate) fn interpolated(knots: &[(f64, f64)], x: f64) -> f64 {
    let above = knots.partition_point(|knot| knot.0 < x);
    let ((left, low), (right, high)) = (knots[above.saturating_sub(1)], knots[above.min(knots.len() - 1)]);
    if left < right { low + (high - low) * ((x - left) / (right - left)) } else { low }
}

/// Splits a positive, normal `value` into ln 2 times its binary exponent, and its mantissa minus 1.
#[inline(always)]
fn split_logarithm(value: f64) -> (f64, f64) {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    // The lowest bits of this number count in units of 1, which turns an exponent's bits into a float without a cast.
    const UNITS: f64 = (1u64 << MANTISSA_BITS) as f64;
    const BIAS: f64 = (f64::MAX_EXP - 1) as f64;
    let exponent = f64::from_bits(value.to_bits() >> MANTISSA_BITS | UNITS.to_bits()) - (UNITS + BIAS);
    let mantissa = f64::from_bits(value.to_bits() & ((1 << MANTISSA_BITS) - 1) | 1f64.to_bits());
    (exponent * std::f64::consts::LN_2, mantissa - 1.0)
}

/// Replaces each of the `values` x ≥ 0 by ln(1 + x). Their number must be a multiple of the SIMD padding.
#[inline(always)]
pub(crate) fn ln_1p_all<S: Simd>(simd: S, values: &mut [f64]) {
    let mut of_exponents = vec![0.0; values.len()];
    for (value, of_exponent) in values.iter_mut().zip(&mut of_exponents) {
        // A NaN stays as it is.
        (*of_exponent, *value) = if *value > 1.0 { split_logarithm(1.0 + *value) } else { (0.0, *value) };
    }
    for (value, &of_exponent) in
        S::as_mut_simd_f64s(values).0.iter_mut().zip(S::as_simd_f64s(&of_exponents).0)
    {
        *value = simd.add_f64s(of_exponent, ln_1p(simd, *value));
    }
}

/// Replaces each of the `probabilities` p by p ln p. The absolute error is a few ULP of p, and so is the relative error
/// where p is at most ½. Their number must be a multiple of the SIMD padding.
#[inline(always)]
pub(crate) fn p_ln_p_all<S: Simd>(simd: S, probabilities: &mut [f64]) {
    let mut logarithms = probabilities.to_vec();
    for value in &mut logarithms {
        *value = split_logarithm(*value).1;
    }
    for value in S::as_mut_simd_f64s(&mut logarithms).0 {
        *value = ln_1p(simd, *value);
    }
    for (p, of_mantissa) in probabilities.iter_mut().zip(logarithms) {
        *p *= split_logarithm(*p).0 + of_mantissa;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::simd::{dispatch, on_every_isa, vectors_mut};

    fn worst_error<T: Real>() -> f64 {
        let input: Vec<T> = (0..4096).map(|i| T::of(f64::from(i) / 37.0 - 60.0)).collect();
        let mut output = input.clone();
        dispatch!(|simd| for v in vectors_mut(simd, &mut output) {
            *v = exp2::<T, _>(simd, *v);
        });
        input.iter().zip(output).map(|(t, e)| (e.wide() / t.wide().exp2() - 1.0).abs()).fold(0.0, f64::max)
    }

    #[test]
    fn p_ln_p_is_accurate() {
        let input =
            Vec::from_iter((0..4095).map(|at| (-f64::from(at).powi(2) / 30_000.0).exp()).chain([0.0]));
        on_every_isa(|| {
            let mut output = input.clone();
            dispatch!(|simd| p_ln_p_all(simd, &mut output));
            for (&p, found) in input.iter().zip(output) {
                let exact = if p > 0.0 { p * p.ln() } else { 0.0 };
                assert!((found - exact).abs() <= 1e-15 * exact.abs().max(p), "{p}");
            }
        });
    }

    #[test]
    fn exp2_is_accurate() {
        for (single, double) in on_every_isa(|| (worst_error::<f32>(), worst_error::<f64>())) {
            assert!(single < 4e-7 && double < 1e-15, "{single} {double}");
        }
    }
}
