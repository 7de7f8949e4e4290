//! The automatic γ.
//!
//! It is scikit-learn's `gamma="scale"`: 1/(number of columns × variance of all entries). An outlier such as the code
//! 999,999,999, or a column with a large offset such as a year, can make that so small that an RBF kernel is about 1
//! for every pair of rows. Such a model cannot tell rows apart. γ then comes from each column's own variance, without
//! its outliers.

use super::function::Kind;
use crate::{
    error::{Error, Result},
    linalg::{columns::Distribution, features::Features, moments::Moments},
    numeric::{
        quantile::{ascending, quantile},
        vector::evenly_spaced,
    },
};

/// An RBF kernel counts as flat (nearly constant) if γ times the sum of the columns' variances, without outliers, is
/// below this. On scaled columns that product is 1.
const FLAT: f64 = 1e-3;
/// The number of rows sampled for a cheap first test of whether the kernel may be flat.
const SAMPLE_ROWS: usize = 64;
/// The quantile of the sample's squared distances that the first test uses. It is low so that outliers do not affect
/// it.
const SAMPLE_QUANTILE: f64 = 0.25;
/// The columns are examined only if γ times the sample's low quantile of squared distances is below this. It is well
/// above [`FLAT`], so that the sample does not decide the result.
const MAYBE_FLAT: f64 = 0.02;
/// A value is an outlier if its distance from the column's median exceeds this multiple of the median of all non-zero
/// such distances.
const OUTLIER_FACTOR: f64 = 30.0;
/// A column is mostly constant if less than this fraction of the weight differs from its median. All the values that
/// differ may then be outliers.
const MOSTLY_CONSTANT: f64 = 0.25;
/// A mostly constant column is ignored if its typical distance from the median exceeds this multiple of the usual one
/// over the columns.
const OUTLIER_COLUMN_FACTOR: f64 = 1000.0;

/// Computes the automatic γ. `x` has only the columns in use, and `width` is the number of columns including the empty
/// ones.
pub(super) fn automatic_gamma(kind: &Kind, x: &Features<'_>, width: usize, weights: &[f64]) -> Result<f64> {
    let mut variance = variance_of_entries(x, width, weights);
    if *kind == Kind::Rbf && low_squared_distance(x) < MAYBE_FLAT * variance {
        let robust = robust_variance(x, weights)?;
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
    // Measuring from the first column's mean makes the centre exact when all means are equal.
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

/// The summed variances of the columns, without their outliers.
fn robust_variance(x: &Features<'_>, weights: &[f64]) -> Result<f64> {
    let mut columns = Vec::new();
    Distribution::for_each_column(x, weights, |_, column| {
        columns.extend(Spread::of(&column.values));
        Ok(())
    })?;
    let distances = ascending(columns.iter().map(|column| (column.distance, column.off_median)));
    let usual = quantile(&distances, 0.5).unwrap_or(0.0);
    let is_all_outliers = |column: &Spread| {
        column.off_median < MOSTLY_CONSTANT && column.distance > OUTLIER_COLUMN_FACTOR * usual
    };
    Ok(columns.iter().filter(|column| !is_all_outliers(column)).map(|column| column.variance).sum())
}

/// The spread of a column that is not constant.
struct Spread {
    /// The fraction of the weight that is not at the median.
    off_median: f64,
    /// The median distance from the column's median, among the values that differ from it.
    distance: f64,
    /// The variance without the outliers.
    variance: f64,
}

impl Spread {
    /// The spread of a column given as ascending `(value, weight)` pairs, or `None` if it is constant.
    fn of(values: &[(f64, f64)]) -> Option<Self> {
        let median = quantile(values, 0.5)?;
        let distances = values.iter().map(|&(value, weight)| ((value - median).abs(), weight));
        let distances = ascending(distances.filter(|distance| distance.0 > 0.0));
        let distance = quantile(&distances, 0.5)?;
        let [mut total, mut sum, mut squares] = [0.0; 3];
        for &(value, weight) in
            values.iter().filter(|value| (value.0 - median).abs() <= OUTLIER_FACTOR * distance)
        {
            total += weight;
            sum += weight * (value - median);
            squares += weight * (value - median).powi(2);
        }
        let weight_of = |values: &[(f64, f64)]| values.iter().map(|value| value.1).sum::<f64>();
        Some(Self {
            off_median: weight_of(&distances) / weight_of(values),
            distance,
            variance: squares / total - (sum / total).powi(2),
        })
    }
}
