//! The pooled covariance of LDA, and the directions that separate the classes best.

use std::collections::HashSet;

use ndarray::{Array1, Array2, Axis};

use super::covariance::{Shrinkage, nearly_equal, scatters};
use crate::{
    classifier::samples::Rows,
    error::{Error, Result},
    labels::weights::unit_weight,
    linalg::{columns::Distribution, features::Features, hash::row_hash},
    numeric::{
        cholesky::Poll,
        eigen::eigenvectors,
        gemm::{cancellable_product, product},
        quantile::quantile,
        vector::{evenly_spaced, largest},
        whitening::{Whitening, whiten},
    },
    util::memory::require_memory,
};

/// In a direction with no within-class variance, a difference of class means counts as real if it exceeds this many of
/// the column's standard deviations. A smaller one may be rounding error.
const MIN_UNEXPLAINED: f64 = 1e-6;
/// A column counts as collinear if the other columns leave less than this fraction of its variance unexplained.
const MIN_INDEPENDENCE: f64 = 1e-10;
/// The lower collinearity threshold that applies if there are more distinct rows than columns. It keeps nearly
/// collinear columns that carry information, such as the start time and the end time of an event.
const MIN_TALL_INDEPENDENCE: f64 = 1e-13;
/// If less than this fraction of a column's variance is unexplained, the residual may be rounding in the data, which
/// can be much larger in later rows. It is kept only if the class means differ significantly along it.
const DOUBTFUL_INDEPENDENCE: f64 = 1e-6;
/// Class means differ significantly if their χ² statistic is this many standard deviations above what sampling alone
/// would give.
const SIGNIFICANT_DEVIATIONS: f64 = 15.0;
/// A discriminant with at most this fraction of the largest between-class variance is treated as rounding error.
const MIN_VARIANCE_FRACTION: f64 = 1e-12;

/// The number of columns × columns matrices that a fit holds at once, for its memory estimate.
const MATRICES: usize = 9;
/// The number of rows that are sampled to estimate each column's interquartile range, when checking for extreme
/// outliers.
const SAMPLE_ROWS: usize = 200;

/// The class means and the whitening transform of the pooled covariance.
pub(super) struct Pooled {
    pub means: Array2<f64>,
    pub shrinkages: Vec<f64>,
    /// The mean of the class means, weighted by the priors.
    pub centre: Array1<f64>,
    /// The whitening matrix W, with one row for each direction that has within-class variance. WᵀW is the inverse of
    /// the covariance in that subspace.
    pub whitener: Array2<f64>,
    /// W(mean − centre) for each class.
    pub whitened_means: Array2<f64>,
}

impl Pooled {
    pub(super) fn new(rows: &Rows<'_>, shrinkage: Shrinkage, priors: &[f64]) -> Result<Self> {
        let width = rows.x.ncols();
        let scatters = scatters(rows, shrinkage)?;
        require_memory("the covariance", (MATRICES * width + 8 * rows.class_count) * width + 4 * rows.len())?;
        let mut covariance = Array2::zeros((width, width));
        let mut means = Array2::zeros((rows.class_count, width));
        let mut shrinkages = Vec::new();
        let mut divisor = 0.0;
        for (scatter, mut mean) in scatters.zip(means.outer_iter_mut()) {
            let scatter = scatter?;
            covariance += &scatter.matrix;
            divisor += scatter.divisor;
            mean.assign(&scatter.mean);
            shrinkages.push(scatter.shrinkage);
        }
        // Measured from one of them, equal means differ by exactly 0.
        let from_first = &means - &means.row(0);
        let centre_from_first = Array1::from(priors.to_vec()).dot(&from_first);
        let offsets = from_first - &centre_from_first;
        let centre = centre_from_first + means.row(0);
        if covariance.diag().iter().all(|&square| square == 0.0) {
            return Err(Error::unsupported(
                "no class has two rows that differ, so there is no covariance",
                "give more rows",
            ));
        }
        covariance /= divisor;

        let whitener = whitener(rows, &covariance, &offsets, &centre)?;
        let whitened_means = product(offsets.view(), whitener.t());
        Ok(Self { means, shrinkages, centre, whitener, whitened_means })
    }

    /// Returns the first `count` of Fisher's discriminants as rows, and the fraction of the between-class variance that
    /// each explains.
    ///
    /// The pooled within-class variance is 1 along each. If fewer than `count` directions have within-class variance,
    /// the remaining discriminants are 0.
    pub(super) fn discriminants(&self, priors: &[f64], count: usize) -> Result<(Array2<f64>, Vec<f64>)> {
        let roots = Array1::from_iter(priors.iter().map(|prior| prior.sqrt())).insert_axis(Axis(1));
        let weighted_means = &self.whitened_means * &roots;
        // MᵀM and MMᵀ have the same non-zero eigenvalues, so decompose the smaller one.
        let (variances, directions) = if weighted_means.nrows() < weighted_means.ncols() {
            let (variances, vectors) = eigenvectors(product(weighted_means.view(), weighted_means.t()))?;
            (variances, product(vectors.view(), weighted_means.view()))
        } else {
            eigenvectors(product(weighted_means.t(), weighted_means.view()))?
        };
        let mut discriminants = Array2::zeros((count, self.centre.len()));
        let mut fractions = vec![0.0; count];
        let exceeds_rounding = |&at: &usize| variances[at] > MIN_VARIANCE_FRACTION * variances[0];
        let mut units: Vec<Array1<f64>> = Vec::new();
        for at in (0..count.min(variances.len())).take_while(exceeds_rounding) {
            let direction = directions.row(at);
            // The sign is arbitrary. Make it positive for the last class that is at least half as far from the centre
            // as the furthest class.
            let positions = self.whitened_means.dot(&direction);
            let furthest = largest(positions.iter().map(|position| position.abs()));
            let sign = positions
                .iter()
                .rfind(|position| position.abs() >= furthest / 2.0)
                .map_or(1.0, |position| position.signum());
            units.push(&direction * (sign / direction.dot(&direction).sqrt()));
            fractions[at] = variances[at] / variances.iter().sum::<f64>();
        }
        // If the means span fewer than `count` directions, fill up with any directions uncorrelated with those.
        while units.len() < count.min(self.whitener.nrows()) {
            units.push(orthogonal_unit(&units, self.whitener.nrows()));
        }
        discriminants
            .outer_iter_mut()
            .zip(&units)
            .for_each(|(mut out, unit)| out.assign(&unit.dot(&self.whitener)));
        Ok((discriminants, fractions))
    }
}

/// A unit vector orthogonal to the orthonormal `units`: the normalised residual of the coordinate axis that they
/// explain least.
fn orthogonal_unit(units: &[Array1<f64>], dimension: usize) -> Array1<f64> {
    let explained = |axis: usize| units.iter().map(|unit| unit[axis].powi(2)).sum::<f64>();
    let axis = (0..dimension).min_by(|&a, &b| explained(a).total_cmp(&explained(b))).unwrap_or(0);
    let mut rest = Array1::from_shape_fn(dimension, |at| f64::from(at == axis));
    units.iter().for_each(|unit| rest.scaled_add(-unit[axis], unit));
    &rest / rest.dot(&rest).sqrt()
}

/// Computes a W for which WᵀW is the inverse of `covariance` or, if that is singular, its pseudo-inverse for
/// standardised columns. `offsets` are the class means minus their `centre`.
fn whitener(
    rows: &Rows<'_>,
    covariance: &Array2<f64>,
    offsets: &Array2<f64>,
    centre: &Array1<f64>,
) -> Result<Array2<f64>> {
    let (x, poll): (_, Poll<'_>) = (&rows.x, &|| rows.poll());
    let deviations = covariance.diag().sqrt();
    let exceeds_rounding = |column: usize, difference: f64| {
        difference.abs() > MIN_UNEXPLAINED * deviations[column]
            && !nearly_equal(centre[column], centre[column] + difference)
    };
    let mut differences = offsets.indexed_iter().map(|((_, column), &value)| (column, value));
    if let Some((column, _)) =
        differences.find(|&(column, value)| deviations[column] == 0.0 && exceeds_rounding(column, value))
    {
        return Err(perfect_separation_error(&format!("column {column}")));
    }
    let varying = deviations.iter().filter(|&&deviation| deviation > 0.0).count();
    let is_tall = has_distinct_rows(x, varying + offsets.nrows());
    let min_independence = if is_tall { MIN_TALL_INDEPENDENCE } else { MIN_INDEPENDENCE };
    let whitening = whiten(covariance.clone(), min_independence, poll)?;
    let fractions = Vec::from_iter(
        whitening
            .order
            .iter()
            .zip(whitening.inverse_factor.diag())
            .map(|(&column, entry)| (entry * deviations[column]).powi(-2)),
    );
    let of_some_columns = in_original_order(whitening, x.ncols());
    let is_kept = |&at: &usize| {
        fractions[at] >= DOUBTFUL_INDEPENDENCE
            || differ_significantly(&offsets.dot(&of_some_columns.row(at)), rows)
    };
    let kept: Vec<usize> = (0..fractions.len()).filter(is_kept).collect();
    if kept.len() == varying {
        return Ok(of_some_columns);
    }

    refuse_extreme_outliers(x, &deviations)?;
    let factor = cancellable_product(of_some_columns.view(), covariance.view(), poll)?;
    // With fewer rows than columns, every difference of means has a part outside the range of the covariance, so only
    // tall data is checked.
    if is_tall {
        let unexplained =
            offsets - product(product(offsets.view(), of_some_columns.t()).view(), factor.view());
        if let Some(((_, column), _)) =
            unexplained.indexed_iter().find(|&((_, column), &value)| exceeds_rounding(column, value))
        {
            return Err(perfect_separation_error(&format!("a combination of columns with column {column}")));
        }
    }
    // If AᵀA is the correlation matrix, (AAᵀ)⁻¹A uses all columns symmetrically, not only the independent ones.
    let scales = deviations.mapv(|deviation| if deviation > 0.0 { deviation.recip() } else { 0.0 });
    let factor = factor.select(Axis(0), &kept) * &scales;
    let root = in_original_order(
        whiten(cancellable_product(factor.view(), factor.t(), poll)?, 0.0, poll)?,
        kept.len(),
    );
    Ok(cancellable_product(root.t(), cancellable_product(root.view(), factor.view(), poll)?.view(), poll)?
        * &scales)
}

/// Returns an error if two or more columns have extreme outliers, such as the missing-value code 999,999,999. These
/// make the columns look collinear, because the covariance has no significant digits left for the other rows.
fn refuse_extreme_outliers(x: &Features<'_>, deviations: &Array1<f64>) -> Result<()> {
    let sample = x.select(&Vec::from_iter(evenly_spaced(x.nrows(), SAMPLE_ROWS)));
    let mut dominated = Vec::new();
    Distribution::for_each_column(
        &sample,
        &vec![1.0; sample.nrows()],
        |column, Distribution { values, .. }| {
            let [low, high] = [0.25, 0.75].map(|fraction| quantile(&values, fraction).unwrap_or(0.0));
            let is_dominated = !nearly_equal(low, high)
                && (high - low).powi(2) < MIN_TALL_INDEPENDENCE * deviations[column].powi(2);
            if is_dominated {
                dominated.push(column);
            }
            Ok(())
        },
    )?;
    match dominated[..] {
        [first, second, ..] => Err(Error::unsupported(
            format!(
                "columns {first} and {second} have outliers so large that the covariance loses the other values"
            ),
            "if they are codes for missing values, replace them by NaN and use an `Imputer`",
        )),
        _ => Ok(()),
    }
}

/// Whether the class `means` differ by far more than sampling would explain, given a within-class variance of 1.
fn differ_significantly(means: &Array1<f64>, rows: &Rows<'_>) -> bool {
    let counts = Array1::from(rows.class_totals()) / unit_weight(&rows.weights);
    let centre = means.dot(&counts) / counts.sum();
    let degrees_of_freedom = (means.len() - 1) as f64;
    (means - centre).pow2().dot(&counts)
        > degrees_of_freedom + SIGNIFICANT_DEVIATIONS * (2.0 * degrees_of_freedom).sqrt()
}

/// Expands the inverse factor of a [`Whitening`] to `width` columns, in the original order of the variables.
fn in_original_order(Whitening { order, inverse_factor }: Whitening, width: usize) -> Array2<f64> {
    let mut all = Array2::zeros((order.len(), width));
    order.iter().zip(inverse_factor.columns()).for_each(|(&at, column)| all.column_mut(at).assign(&column));
    all
}

fn has_distinct_rows(x: &Features<'_>, count: usize) -> bool {
    let mut reader = x.reader();
    let mut hashes = HashSet::new();
    (0..x.nrows()).any(|row| hashes.insert(row_hash(reader.row(row))) && hashes.len() == count)
}

/// The error for a `subject` that has no within-class variance but differs between classes. It separates the classes
/// perfectly, and restricting the model to the range of the covariance would silently ignore it.
fn perfect_separation_error(subject: &str) -> Error {
    let what = format!("{subject} is constant within each class but differs between them");
    Error::unsupported(
        what,
        "drop it if it leaks the label, or else scale the columns and use `with_shrinkage`",
    )
}
