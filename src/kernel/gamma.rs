//! The automatic γ.
//!
//! It is scikit-learn's: one over the variance of all entries times the columns. An outlier such as the code 999,999,999, or a column with
//! a large offset such as a year, can make that so small that an RBF kernel is about 1 for every pair of rows. Such a model tells no rows
//! apart. γ then comes from each column's own variance, without its outliers.

use super::function::Kind;
use crate::{
    error::{Error, Result},
    linalg::{
        columns::Distribution,
        features::Features,
        moments::Moments,
        quantile::{ascending, quantile},
        vector::evenly_spaced,
    },
};

/// An RBF kernel is flat if γ times the columns' summed variances, without outliers, is below this. On scaled columns that product is 1.
const FLAT: f64 = 1e-3;
/// The columns are examined only if γ times a low quantile of the squared distances in a sample of the rows is below the last number. That is
/// well above [`FLAT`], so the sample does not decide.
const SAMPLE_ROWS: usize = 64;
const SAMPLE_QUANTILE: f64 = 0.25;
const MAYBE_FLAT: f64 = 0.02;
/// A value is an outlier if its distance from the median is so many times this quantile of all such distances that are not 0.
const OUTLIER_FACTOR: f64 = 10.0;
const SPREAD_QUANTILE: f64 = 0.8;

/// `x` has the columns that are in use, of `width` in all.
pub(super) fn automatic_gamma(kind: &Kind, x: &Features<'_>, width: usize, weights: &[f64]) -> Result<f64> {
    let mut variance = variance_of_entries(x, width, weights);
    if *kind == Kind::Rbf && low_squared_distance(x) < MAYBE_FLAT * variance {
        let robust: f64 =
            Distribution::of_columns(x, weights).map(|column| robust_variance(&column.values)).sum();
        if robust > 0.0 && robust < FLAT * variance {
            variance = robust;
        }
    }
    let gamma = if variance == 0.0 { 1.0 } else { 1.0 / variance };
    if gamma.is_normal() { Ok(gamma) } else { Err(Error::Overflow { what: "the automatic gamma" }) }
}

/// The variance of all entries, times the number of columns.
fn variance_of_entries(x: &Features<'_>, width: usize, weights: &[f64]) -> f64 {
    let Moments { means, variances } = Moments::of(x, weights);
    let empty = (width - means.len()) as f64;
    // Measured from the first column's mean, equal means have exactly that as their own.
    let from_first = means.iter().map(|mean| mean - means[0]).sum::<f64>() - empty * means[0];
    let centre = means[0] + from_first / width as f64;
    let around_centre = |(mean, variance): (&f64, f64)| variance + (mean - centre).powi(2);
    let of_empty = if empty > 0.0 { empty * centre * centre } else { 0.0 };
    means.iter().zip(variances).map(around_centre).sum::<f64>() + of_empty
}

/// A low quantile of the squared distances between different rows of a sample, or 0 if they are all equal.
fn low_squared_distance(x: &Features<'_>) -> f64 {
    let rows: Vec<usize> = evenly_spaced(x.nrows(), SAMPLE_ROWS).collect();
    let [mut first, mut second] = [x.reader(), x.reader()];
    let square = |pair: &[usize]| {
        let (a, b) = (first.row(pair[0]), second.row(pair[1]));
        let in_first = a.iter().filter(|entry| entry.1 != 0.0).map(|(column, value)| value - b.get(column));
        let in_second_alone = b.iter().filter(|entry| a.get(entry.0) == 0.0).map(|entry| entry.1);
        (in_first.chain(in_second_alone).map(|difference| difference * difference).sum::<f64>(), 1.0)
    };
    quantile(&ascending(rows.windows(2).map(square).filter(|square| square.0 > 0.0)), SAMPLE_QUANTILE)
        .unwrap_or(0.0)
}

/// The variance of a column without its outliers. `values` ascend, and each comes with its weight.
fn robust_variance(values: &[(f64, f64)]) -> f64 {
    let median = quantile(values, 0.5).unwrap_or(0.0);
    let distances = values.iter().map(|&(value, weight)| ((value - median).abs(), weight));
    let Some(spread) = quantile(&ascending(distances.filter(|distance| distance.0 > 0.0)), SPREAD_QUANTILE)
    else {
        return 0.0;
    };
    let [mut total, mut sum, mut squares] = [0.0; 3];
    for &(value, weight) in values.iter().filter(|value| (value.0 - median).abs() <= OUTLIER_FACTOR * spread)
    {
        total += weight;
        sum += weight * (value - median);
        squares += weight * (value - median).powi(2);
    }
    squares / total - (sum / total).powi(2)
}
