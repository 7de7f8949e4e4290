//! The pooled covariance of LDA, and the directions that part the classes best.

use std::collections::HashSet;

use ndarray::{Array1, Array2, Axis};

use super::covariance::{Shrinkage, is_alike, scatters};
use crate::{
    classifier::samples::Rows,
    error::{Error, Result},
    labels::weights::one_row,
    linalg::{columns::Distribution, features::Features, hash::row_hash},
    numeric::{
        cholesky::Poll,
        eigen::eigenvectors,
        gemm::{product, watched_product},
        quantile::quantile,
        vector::{evenly_spaced, largest},
        whitening::{Whitening, whiten},
    },
    util::memory::require_memory,
};

/// Means that lie so many deviations apart, in a direction without any spread, do not do so by rounding.
const MIN_UNEXPLAINED: f64 = 1e-6;
/// A column counts as a combination of others if they leave less than this share of its variance.
const MIN_INDEPENDENCE: f64 = 1e-10;
/// With more rows than columns it can be kept down to this share, as the end of an event must be beside its start.
const MIN_TALL_INDEPENDENCE: f64 = 1e-13;
/// Below this share, what is left of a column may be the rounding of the data, which later rows can have much more of. It is kept only if
/// the means differ along it by this many standard deviations of the χ² that sampling alone would give.
const DOUBTFUL_INDEPENDENCE: f64 = 1e-6;
const SIGNIFICANT_DEVIATIONS: f64 = 15.0;
/// A direction with less than this share of the largest variance between the classes is rounding.
const MIN_VARIANCE_FRACTION: f64 = 1e-12;

/// The matrices of columns × columns that a fit holds at once.
const MATRICES: usize = 9;
/// The rows from which the usual spread of a column is taken.
const SAMPLE_ROWS: usize = 200;

pub(super) struct Pooled {
    pub means: Array2<f64>,
    pub shrinkages: Vec<f64>,
    /// The mean of the means, under the priors.
    pub centre: Array1<f64>,
    /// W, with a row for each direction in which the rows of a class vary. WᵀW is the inverse of the covariance there.
    pub whitener: Array2<f64>,
    /// W(mean − centre) for each class.
    pub white_means: Array2<f64>,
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
        let white_means = product(offsets.view(), whitener.t());
        Ok(Self { means, shrinkages, centre, whitener, white_means })
    }

    /// Fisher's `count` discriminants as rows, and the share of the variance between the classes that each has. The rows of
    /// a class have a variance of 1 along each. Any beyond the directions in which the rows vary are 0.
    pub(super) fn discriminants(&self, priors: &[f64], count: usize) -> Result<(Array2<f64>, Vec<f64>)> {
        let roots = Array1::from_iter(priors.iter().map(|prior| prior.sqrt())).insert_axis(Axis(1));
        let spread = &self.white_means * &roots;
        // MᵀM and MMᵀ have the same eigenvalues, so the smaller one serves.
        let (variances, directions) = if spread.nrows() < spread.ncols() {
            let (variances, vectors) = eigenvectors(product(spread.view(), spread.t()))?;
            (variances, product(vectors.view(), spread.view()))
        } else {
            eigenvectors(product(spread.t(), spread.view()))?
        };
        let mut discriminants = Array2::zeros((count, self.centre.len()));
        let mut shares = vec![0.0; count];
        let is_real = |&at: &usize| variances[at] > MIN_VARIANCE_FRACTION * variances[0];
        let mut units: Vec<Array1<f64>> = Vec::new();
        for at in (0..count.min(variances.len())).take_while(is_real) {
            let direction = directions.row(at);
            // The sign is free. The last of the classes that lie far out gets the positive side.
            let positions = self.white_means.dot(&direction);
            let furthest = largest(positions.iter().map(|position| position.abs()));
            let sign = positions
                .iter()
                .rfind(|position| position.abs() >= furthest / 2.0)
                .map_or(1.0, |position| position.signum());
            units.push(&direction * (sign / direction.dot(&direction).sqrt()));
            shares[at] = variances[at] / variances.iter().sum::<f64>();
        }
        // Where the means span fewer directions, any others serve that are uncorrelated with those.
        while units.len() < count.min(self.whitener.nrows()) {
            units.push(orthogonal_unit(&units, self.whitener.nrows()));
        }
        discriminants
            .outer_iter_mut()
            .zip(&units)
            .for_each(|(mut out, unit)| out.assign(&unit.dot(&self.whitener)));
        Ok((discriminants, shares))
    }
}

/// A vector of length 1 that is orthogonal to the orthonormal `units`: what they leave of the axis that they explain least.
fn orthogonal_unit(units: &[Array1<f64>], dimension: usize) -> Array1<f64> {
    let explained = |axis: usize| units.iter().map(|unit| unit[axis].powi(2)).sum::<f64>();
    let axis = (0..dimension).min_by(|&a, &b| explained(a).total_cmp(&explained(b))).unwrap_or(0);
    let mut rest = Array1::from_shape_fn(dimension, |at| f64::from(at == axis));
    units.iter().for_each(|unit| rest.scaled_add(-unit[axis], unit));
    &rest / rest.dot(&rest).sqrt()
}

/// W for which WᵀW is the inverse of the covariance or, if that is singular, the pseudo-inverse for standardised columns.
/// `offsets` are the means of the classes, less their `centre`.
fn whitener(
    rows: &Rows<'_>,
    covariance: &Array2<f64>,
    offsets: &Array2<f64>,
    centre: &Array1<f64>,
) -> Result<Array2<f64>> {
    let (x, poll): (_, Poll<'_>) = (&rows.x, &|| rows.poll());
    let deviations = covariance.diag().sqrt();
    let is_real = |column: usize, difference: f64| {
        difference.abs() > MIN_UNEXPLAINED * deviations[column]
            && !is_alike(centre[column], centre[column] + difference)
    };
    let mut differences = offsets.indexed_iter().map(|((_, column), &value)| (column, value));
    if let Some((column, _)) =
        differences.find(|&(column, value)| deviations[column] == 0.0 && is_real(column, value))
    {
        return Err(gives_class_away(&format!("column {column}")));
    }
    let varying = deviations.iter().filter(|&&deviation| deviation > 0.0).count();
    let is_tall = has_distinct_rows(x, varying + offsets.nrows());
    let least_share = if is_tall { MIN_TALL_INDEPENDENCE } else { MIN_INDEPENDENCE };
    let whitening = whiten(covariance.clone(), least_share, poll)?;
    let shares = Vec::from_iter(
        whitening
            .order
            .iter()
            .zip(whitening.inverse_factor.diag())
            .map(|(&column, entry)| (entry * deviations[column]).powi(-2)),
    );
    let of_some_columns = spread_out(whitening, x.ncols());
    let is_kept = |&at: &usize| {
        shares[at] >= DOUBTFUL_INDEPENDENCE
            || differ_significantly(&offsets.dot(&of_some_columns.row(at)), rows)
    };
    let kept: Vec<usize> = (0..shares.len()).filter(is_kept).collect();
    if kept.len() == varying {
        return Ok(of_some_columns);
    }

    refuse_hidden_columns(x, &deviations)?;
    let factor = watched_product(of_some_columns.view(), covariance.view(), poll)?;
    // With fewer rows than columns, every difference of means has a part outside the range.
    if is_tall {
        let unexplained =
            offsets - product(product(offsets.view(), of_some_columns.t()).view(), factor.view());
        if let Some(((_, column), _)) =
            unexplained.indexed_iter().find(|&((_, column), &value)| is_real(column, value))
        {
            return Err(gives_class_away(&format!("a combination of columns with column {column}")));
        }
    }
    // If AᵀA is the correlation matrix, (AAᵀ)⁻¹A reads all columns alike, and not only the independent ones.
    let scales = deviations.mapv(|deviation| if deviation > 0.0 { deviation.recip() } else { 0.0 });
    let factor = factor.select(Axis(0), &kept) * &scales;
    let root = spread_out(whiten(watched_product(factor.view(), factor.t(), poll)?, 0.0, poll)?, kept.len());
    Ok(watched_product(root.t(), watched_product(root.view(), factor.view(), poll)?.view(), poll)? * &scales)
}

/// Rows that hold a code such as 999,999,999 in several columns make those look collinear, as the covariance has no digits left for the other rows.
fn refuse_hidden_columns(x: &Features<'_>, deviations: &Array1<f64>) -> Result<()> {
    let sample = x.select(&Vec::from_iter(evenly_spaced(x.nrows(), SAMPLE_ROWS)));
    let mut hidden = Vec::new();
    Distribution::for_each_column(
        &sample,
        &vec![1.0; sample.nrows()],
        |column, Distribution { values, .. }| {
            let [low, high] = [0.25, 0.75].map(|fraction| quantile(&values, fraction).unwrap_or(0.0));
            let is_hidden = !is_alike(low, high)
                && (high - low).powi(2) < MIN_TALL_INDEPENDENCE * deviations[column].powi(2);
            hidden.extend(is_hidden.then_some(column));
            Ok(())
        },
    )?;
    match hidden[..] {
        [first, second, ..] => Err(Error::unsupported(
            format!(
                "columns {first} and {second} have outliers so large that the covariance loses the other values"
            ),
            "if they are codes for missing values, replace them by NaN and use an `Imputer`",
        )),
        _ => Ok(()),
    }
}

/// Whether the `means` of the classes differ by far more than sampling would make them, for a variance of 1 within the classes.
fn differ_significantly(means: &Array1<f64>, rows: &Rows<'_>) -> bool {
    let counts = Array1::from(rows.class_totals()) / one_row(&rows.weights);
    let centre = means.dot(&counts) / counts.sum();
    let degrees_of_freedom = (means.len() - 1) as f64;
    (means - centre).pow2().dot(&counts)
        > degrees_of_freedom + SIGNIFICANT_DEVIATIONS * (2.0 * degrees_of_freedom).sqrt()
}

/// The inverse factor, with a column for each of `width` variables in their own order.
fn spread_out(Whitening { order, inverse_factor }: Whitening, width: usize) -> Array2<f64> {
    let mut all = Array2::zeros((order.len(), width));
    order.iter().zip(inverse_factor.columns()).for_each(|(&at, column)| all.column_mut(at).assign(&column));
    all
}

fn has_distinct_rows(x: &Features<'_>, count: usize) -> bool {
    let mut reader = x.reader();
    let mut hashes = HashSet::new();
    (0..x.nrows()).any(|row| hashes.insert(row_hash(reader.row(row))) && hashes.len() == count)
}

/// A difference of means in a direction without spread parts the classes perfectly, and the range of the covariance would hide it.
fn gives_class_away(subject: &str) -> Error {
    let what = format!("{subject} is constant within each class but differs between them");
    Error::unsupported(
        what,
        "drop it if it gives the label away, or else scale the columns and use `with_shrinkage`",
    )
}
