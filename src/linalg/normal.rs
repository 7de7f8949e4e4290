//! The standard normal distribution, for tests and confidence intervals.

use crate::error::{Result, require};

/// The probability of a value further from 0 than `z`.
pub(crate) fn two_sided_p(z: f64) -> f64 {
    libm::erfc(z.abs() / std::f64::consts::SQRT_2)
}

/// The z for which [−z, z] has the probability `level`.
pub(crate) fn critical_value(level: f64) -> Result<f64> {
    require(level > 0.0 && level < 1.0, "the confidence level", level, "above 0 and below 1, such as 0.95")?;
    let halve = |(low, high): (f64, f64), _| {
        let middle = low.midpoint(high);
        if two_sided_p(middle) > 1.0 - level { (middle, high) } else { (low, middle) }
    };
    Ok((0..64).fold((0.0, 10.0), halve).1)
}
