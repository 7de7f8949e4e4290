//! The standard normal distribution and χ², for tests and confidence intervals.

use crate::error::{Result, require};

/// The two-sided p-value of `z`: the probability that a standard normal variable is further from 0 than `z`.
pub(crate) fn two_sided_p(z: f64) -> f64 {
    libm::erfc(z.abs() / std::f64::consts::SQRT_2)
}

/// The probability that a χ² variable exceeds `statistic`. Starting from one or two degrees of freedom, every two more
/// add one term of a Poisson series.
pub(crate) fn chi_squared_p(statistic: f64, degrees_of_freedom: usize) -> f64 {
    let half = statistic / 2.0;
    let base_case = if degrees_of_freedom % 2 == 1 { two_sided_p(statistic.sqrt()) } else { (-half).exp() };
    let term = |below: usize| {
        let power = below as f64 / 2.0;
        (power * half.ln() - half - libm::lgamma(power + 1.0)).exp()
    };
    (base_case + (2 - degrees_of_freedom % 2..degrees_of_freedom).step_by(2).map(term).sum::<f64>()).min(1.0)
}

/// The z for which a standard normal variable lies in [−z, z] with the probability `level`.
pub(crate) fn critical_value(level: f64) -> Result<f64> {
    require(level > 0.0 && level < 1.0, "the confidence level", level, "above 0 and below 1, such as 0.95")?;
    let halve = |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if two_sided_p(middle) > 1.0 - level { (middle, high) } else { (low, middle) }
    };
    Ok((0..64).fold((0.0, 10.0), halve).1)
}
