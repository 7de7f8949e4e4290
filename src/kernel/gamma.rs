//! The automatic γ.
//!
//! It is scikit-learn's: one over the variance of all entries times the columns. An outlier such as the code 999,999,999, or a column with
//! a large offset such as a year, can make that so small that an RBF kernel is about 1 for every pair of rows. Such a model tells no rows
//! apart. γ then comes from each column's own variance, without its outliers.

use super::function::Kind;
use crate::{
    error::{Error, Result},
    linalg::{columns::Distribution, features::Features, moments::Moments},
    numeric::{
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
/// A value is an outlier if its distance from the median is so many times the median of all such distances that are not 0.
const OUTLIER_FACTOR: f64 = 30.0;
/// In a column that is off its median in less than this fraction of the rows, all those values may be outliers. They are if their
/// distances are so many times those of the other columns.
const MOSTLY_CONSTANT: f64 = 0.25;
const OUTLIER_COLUMN_FACTOR: f64 = 1000.0;

/// `x` has the columns that are in use, of `width` in all.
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

/// Of a column that is not constant.
struct Spread {
    /// The fraction of the weight that is not at the median, and its median distance from that.
    off_median: f64,
    distance: f64,
    /// Without the outliers.
    variance: f64,
}

impl Spread {
    /// `values` ascend, and each comes with its weight.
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
