//! Inverts the pooled covariance of LDA, which may be singular, as a whitening matrix.

use std::collections::HashSet;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::{covariance::nearly_equal, residuals::row_products};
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
        vector::evenly_spaced,
        whitening::{Whitening, whiten},
    },
};

/// In a direction with no within-class variance, a difference of class means counts as real if it exceeds this many of
/// the column's standard deviations. A smaller one may be rounding error.
const MIN_UNEXPLAINED: f64 = 1e-6;
/// A column counts as collinear if the other columns leave less than this fraction of its variance unexplained.
pub(super) const MIN_INDEPENDENCE: f64 = 1e-10;
/// The lower collinearity threshold that applies if there are more distinct rows than columns. It keeps nearly
/// collinear columns that carry information, such as the start time and the end time of an event.
const MIN_TALL_INDEPENDENCE: f64 = 1e-13;
/// If less than this fraction of a column's variance is unexplained, the residual may be rounding in the data, which
/// can be much larger in later rows. It is kept only if the class means differ significantly along it.
const DOUBTFUL_INDEPENDENCE: f64 = 1e-6;
/// Class means differ significantly if their χ² statistic is this many standard deviations above what sampling alone
/// would give.
const SIGNIFICANT_DEVIATIONS: f64 = 15.0;
/// The number of rows that are sampled to estimate each column's interquartile range, when checking for extreme
/// outliers.
const SAMPLE_ROWS: usize = 200;

/// Computes a W for which WᵀW is the inverse of `covariance` or, if that is singular, its pseudo-inverse for
/// standardised columns. `offsets` are the class means minus their `centre`.
pub(super) fn whitener(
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

/// Computes a W for which WᵀW is the pseudo-inverse, for standardised columns, of the covariance AᵀA. The `factor` A has
/// fewer rows than columns, so the eigenvectors come from AAᵀ. `offsets` are the class means minus their centre.
pub(super) fn wide_whitener(
    rows: &Rows<'_>,
    mut factor: Array2<f64>,
    deviations: &Array1<f64>,
    offsets: &Array2<f64>,
) -> Result<Array2<f64>> {
    let poll: Poll<'_> = &|| rows.poll();
    let scales = deviations.mapv(|deviation| if deviation > 0.0 { deviation.recip() } else { 0.0 });
    factor *= &scales;
    let (variances, vectors) = eigenvectors(row_products(&factor, poll)?)?;
    let rank = variances.iter().take_while(|&&variance| variance > MIN_INDEPENDENCE * variances[0]).count();
    let combinations =
        &vectors.slice(s![..rank, ..]) / &ArrayView1::from(&variances[..rank]).insert_axis(Axis(1));
    let whitened_means = product(combinations.view(), product(factor.view(), (offsets * &scales).t()).view());
    let is_kept = |&at: &usize| {
        variances[at] >= DOUBTFUL_INDEPENDENCE
            || differ_significantly(&whitened_means.row(at).to_owned(), rows)
    };
    let kept = Vec::from_iter((0..rank).filter(is_kept));
    if kept.len() + offsets.nrows() < rows.len() {
        refuse_extreme_outliers(&rows.x, deviations)?;
    }
    Ok(cancellable_product(combinations.select(Axis(0), &kept).view(), factor.view(), poll)? * &scales)
}

/// Computes a W that whitens the covariance AᵀA + diag(`diagonal`) in the directions that the class means need. The
/// `factor` A has fewer rows than columns, so the inverse comes from Woodbury's identity. `offsets` are the class means
/// minus their centre.
pub(super) fn shrunk_whitener(
    mut factor: Array2<f64>,
    diagonal: &Array1<f64>,
    offsets: &Array2<f64>,
    poll: Poll<'_>,
) -> Result<Array2<f64>> {
    let scales = diagonal.mapv(|added| if added > 0.0 { added.sqrt().recip() } else { 0.0 });
    factor *= &scales;
    let offsets = offsets * &scales;
    let inner = row_products(&factor, poll)? + Array2::<f64>::eye(factor.nrows());
    let root = in_original_order(whiten(inner, 0.0, poll)?, factor.nrows());
    let along_rows = product(root.view(), product(factor.view(), offsets.t()).view());
    let solved = &offsets - product(product(along_rows.t(), root.view()).view(), factor.view());
    // The covariance of the solutions is computed as a sum of squares, so rounding cannot make it indefinite.
    let projected = product(factor.view(), solved.t());
    let covariance = row_products(&solved, poll)? + product(projected.t(), projected.view());
    let root = in_original_order(whiten(covariance, MIN_INDEPENDENCE, poll)?, offsets.nrows());
    Ok(product(root.view(), solved.view()) * &scales)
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
pub(super) fn perfect_separation_error(subject: &str) -> Error {
    let what = format!("{subject} is constant within each class but differs between them");
    Error::unsupported(
        what,
        "drop it if it leaks the label, or else scale the columns and use `with_shrinkage`",
    )
}
