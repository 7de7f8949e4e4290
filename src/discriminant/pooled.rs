//! The pooled covariance of LDA, and the directions that separate the classes best.

use ndarray::{Array1, Array2, Axis};

use super::{
    covariance::{MAX_COLUMNS, Shrinkage, nearly_equal, scatter_of},
    residuals::{LowRank, append_residuals},
    whitener::{MIN_INDEPENDENCE, perfect_separation_error, shrunk_whitener, whitener, wide_whitener},
};
use crate::{
    classifier::samples::{Rows, rows_by_class},
    error::{Error, Result},
    numeric::{
        eigen::eigenvectors,
        gemm::{mirrored, product, upper_gram},
        vector::{add_scaled, largest},
    },
    util::memory::require_memory,
};

/// A discriminant with at most this fraction of the largest between-class variance is treated as rounding error.
const MIN_VARIANCE_FRACTION: f64 = 1e-12;

/// The number of columns × columns matrices that a fit holds at once, for its memory estimate.
const MATRICES: usize = 9;
/// Classes with fewer rows than this are pooled before their products are formed. A matrix for each would cost more than
/// the products do.
const SMALL_CLASS_ROWS: usize = 256;

/// The class means and the whitening transform of the pooled covariance.
pub(super) struct Pooled {
    pub means: Array2<f64>,
    pub shrinkages: Vec<f64>,
    /// The mean of the class means, weighted by the priors.
    pub centre: Array1<f64>,
    /// The whitening matrix W. Its rows are uncorrelated directions with a within-class variance of 1, and WᵀW times a
    /// difference of class means is the inverse of the covariance times it.
    pub whitener: Array2<f64>,
    /// W(mean − centre) for each class.
    pub whitened_means: Array2<f64>,
}

impl Pooled {
    pub(super) fn new(rows: &Rows<'_>, shrinkage: Shrinkage, priors: &[f64]) -> Result<Self> {
        shrinkage.validate()?;
        if rows.len() < rows.x.ncols() && rows.len() <= MAX_COLUMNS {
            let low_rank = LowRank::new(rows, shrinkage)?;
            let deviations = low_rank.variances().sqrt();
            let LowRank { factor, diagonal, means, shrinkages } = low_rank;
            let varying = deviations.iter().filter(|&&deviation| deviation > 0.0).count();
            if varying > rows.len() || rows.x.ncols() > MAX_COLUMNS {
                return Self::whitened(means, shrinkages, priors, &deviations, |offsets, _| {
                    // A shrinkage as small as rounding error leaves the covariance singular.
                    let counts = |(added, deviation): (&f64, &f64)| {
                        *deviation > 0.0 && *added > MIN_INDEPENDENCE * deviation * deviation
                    };
                    if diagonal.iter().zip(&deviations).any(counts) {
                        shrunk_whitener(factor, &diagonal, offsets, &|| rows.poll())
                    } else {
                        wide_whitener(rows, factor, &deviations, offsets)
                    }
                });
            }
        }
        let (covariance, means, shrinkages) = covariance(rows, shrinkage)?;
        let deviations = covariance.diag().sqrt();
        Self::whitened(means, shrinkages, priors, &deviations, |offsets, centre| {
            whitener(rows, &covariance, offsets, centre)
        })
    }

    /// Checks the pooled standard `deviations`, and calls `whitener` with the class means minus their centre, and with
    /// that centre.
    fn whitened(
        means: Array2<f64>,
        shrinkages: Vec<f64>,
        priors: &[f64],
        deviations: &Array1<f64>,
        whitener: impl FnOnce(&Array2<f64>, &Array1<f64>) -> Result<Array2<f64>>,
    ) -> Result<Self> {
        // Measured from one of them, equal means differ by exactly 0.
        let from_first = &means - &means.row(0);
        let centre_from_first = Array1::from(priors.to_vec()).dot(&from_first);
        let offsets = from_first - &centre_from_first;
        let centre = centre_from_first + means.row(0);
        if deviations.iter().all(|&deviation| deviation == 0.0) {
            return Err(Error::unsupported(
                "no class has two rows that differ, so there is no covariance",
                "give more rows",
            ));
        }
        let separates = |&((_, column), &offset): &((usize, usize), &f64)| {
            deviations[column] == 0.0 && !nearly_equal(centre[column], centre[column] + offset)
        };
        if let Some(((_, column), _)) = offsets.indexed_iter().find(separates) {
            return Err(perfect_separation_error(&format!("column {column}")));
        }
        let whitener = whitener(&offsets, &centre)?;
        let whitened_means = product(whitener.view(), offsets.t()).t().as_standard_layout().into_owned();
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
        let mut fractions = vec![0.0; count];
        let exceeds_rounding = |&at: &usize| variances[at] > MIN_VARIANCE_FRACTION * variances[0];
        let all_positions = product(directions.view(), self.whitened_means.t());
        let mut units: Vec<Array1<f64>> = Vec::new();
        for at in (0..count.min(variances.len())).take_while(exceeds_rounding) {
            let direction = directions.row(at);
            // The sign is arbitrary. Make it positive for the last class that is at least half as far from the centre
            // as the furthest class.
            let positions = all_positions.row(at);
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
        let mut rows = Array2::zeros((count, self.whitener.nrows()));
        rows.outer_iter_mut().zip(&units).for_each(|(mut out, unit)| out.assign(unit));
        Ok((product(rows.view(), self.whitener.view()), fractions))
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

/// The pooled covariance, and the mean and the shrinkage intensity of each class.
fn covariance(rows: &Rows<'_>, shrinkage: Shrinkage) -> Result<(Array2<f64>, Array2<f64>, Vec<f64>)> {
    let width = rows.x.ncols();
    let scatter_of = scatter_of(rows, shrinkage)?;
    let per_column = MATRICES * width + 8 * rows.class_count + 4 * SMALL_CLASS_ROWS.min(rows.len());
    require_memory("the covariance", per_column * width + 4 * rows.len())?;
    let mut covariance = Array2::zeros((width, width));
    let mut means = Array2::zeros((rows.class_count, width));
    let mut shrinkages = Vec::new();
    let mut divisor = 0.0;
    let mut residuals = Vec::new();
    let [mut of_small, mut products] = [(); 2].map(|()| vec![0.0; width * width]);
    for (class, members) in rows_by_class(&rows.targets, rows.class_count).iter().enumerate() {
        let (mean, own_divisor, intensity) = match shrinkage {
            Shrinkage::Fixed(intensity) if members.len() < SMALL_CLASS_ROWS => {
                let (mean, divisor) = append_residuals(rows, members, &mut residuals)?;
                (mean, divisor, intensity)
            }
            _ => {
                let scatter = scatter_of(members)?;
                covariance += &scatter.matrix;
                (scatter.mean, scatter.divisor, scatter.shrinkage)
            }
        };
        means.row_mut(class).assign(&mean);
        divisor += own_divisor;
        shrinkages.push(intensity);
        if residuals.len() >= SMALL_CLASS_ROWS * width
            || (class + 1 == rows.class_count && !residuals.is_empty())
        {
            rows.poll()?;
            upper_gram(&mut products, &residuals, width, 1.0);
            add_scaled(&mut of_small, 1.0, &products);
            residuals.clear();
        }
    }
    let (of_small, intensity) = (mirrored(of_small, width), shrinkage.intensity().unwrap_or(0.0));
    covariance.scaled_add(1.0 - intensity, &of_small);
    let added = intensity * of_small.diag().sum() / width as f64;
    covariance.diag_mut().mapv_inplace(|square| square + added);
    if !covariance.diag().iter().all(|square| square.is_finite()) {
        return Err(Error::Overflow { what: "the covariance" });
    }
    // With one row in each class, the covariance is 0, and so is the divisor.
    Ok((covariance / divisor.max(f64::MIN_POSITIVE), means, shrinkages))
}
