//! The mean and the covariance of each class, with shrinkage.

use ndarray::{Array1, Array2};

use crate::{
    classifier::{
        description::Description,
        samples::{Rows, rows_by_class},
    },
    error::{Error, Result, require_fraction},
    labels::weights::unit_weight,
    linalg::moments::{Moments, ROUNDING_NOISE},
    numeric::partial_sums::{part_count, reduce_parts},
    optimize::{Design, OffsetLimit},
    progress::Monitor,
};

/// The maximum number of columns. At this size one covariance matrix takes 512 MB.
pub(super) const MAX_COLUMNS: usize = 8000;
/// A column counts as constant if centring reduces its sum of squares to this fraction or less, as the remainder is
/// rounding error.
const MIN_CENTRED_FRACTION: f64 = 1e-11;
/// The maximum relative rounding error of a mean. Means that differ by no more than this count as equal.
const MEAN_ROUNDING: f64 = 1e-11;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Shrinkage {
    Fixed(f64),
    Automatic,
}

impl Shrinkage {
    /// The fixed shrinkage intensity, or `None` if it is automatic.
    pub(super) fn intensity(self) -> Option<f64> {
        if let Self::Fixed(intensity) = self { Some(intensity) } else { None }
    }

    pub(super) fn validate(self) -> Result<()> {
        self.intensity().map_or(Ok(()), |intensity| require_fraction("the shrinkage", intensity))
    }

    pub(super) fn describe(self, description: Description) -> Description {
        match self {
            Self::Fixed(intensity) => description.with_default("shrinkage", intensity, 0.0),
            Self::Automatic => description.with_option("automatic shrinkage"),
        }
    }
}

/// Defines the shrinkage setters and getters, and `means`. The model needs a field `shrinkage`, and its fitted state
/// needs the fields `means` and `shrinkages`.
macro_rules! covariance_settings {
    () => {
        /// Sets a fixed shrinkage `intensity` s from 0 to 1, which replaces each covariance Σ by (1 − s)Σ + s·(mean
        /// variance)·I. The default is 0. See the [module documentation](super).
        #[doc(alias = "reg_param")]
        #[must_use]
        pub fn with_shrinkage(self, intensity: f64) -> Self {
            self.changed(|model| model.shrinkage = Shrinkage::Fixed(intensity))
        }

        /// Makes `fit` choose the shrinkage intensity of each class by the Ledoit–Wolf formula, like scikit-learn's
        /// `shrinkage="auto"`.
        #[doc(alias = "ledoit_wolf")]
        #[must_use]
        pub fn with_automatic_shrinkage(self) -> Self {
            self.changed(|model| model.shrinkage = Shrinkage::Automatic)
        }

        /// The fixed shrinkage intensity, or `None` if it is automatic.
        pub fn shrinkage(&self) -> Option<f64> {
            self.shrinkage.intensity()
        }

        /// The shrinkage intensity that the fit used for each class.
        ///
        /// # Errors
        /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
        pub fn fitted_shrinkages(&self) -> Result<&[f64]> {
            Ok(&self.fitted()?.shrinkages)
        }

        /// The column means, with one row per class.
        ///
        /// # Errors
        /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
        #[doc(alias = "means_")]
        pub fn means(&self) -> Result<ndarray::ArrayView2<'_, f64>> {
            Ok(self.fitted()?.means.view())
        }
    };
}
pub(super) use covariance_settings;

/// The mean and the scatter matrix of one class.
pub(super) struct Scatter {
    pub mean: Array1<f64>,
    /// The scatter matrix Σ weight · (x − mean)(x − mean)ᵀ, after shrinkage.
    pub matrix: Array2<f64>,
    /// The divisor that turns `matrix` into an unbiased covariance.
    pub divisor: f64,
    pub shrinkage: f64,
    /// Whether each column varies within the class.
    pub varies: Vec<bool>,
}

/// Computes the [`Scatter`] of each class lazily, so that a caller need hold only one at a time.
pub(super) fn scatters<'a>(
    rows: &'a Rows<'_>,
    shrinkage: Shrinkage,
) -> Result<impl Iterator<Item = Result<Scatter>> + 'a> {
    let scatter = scatter_of(rows, shrinkage)?;
    Ok(rows_by_class(&rows.targets, rows.class_count).into_iter().map(move |members| scatter(&members)))
}

/// A function that computes the [`Scatter`] of the given members of `rows`.
pub(super) fn scatter_of<'a>(
    rows: &'a Rows<'_>,
    shrinkage: Shrinkage,
) -> Result<impl Fn(&[usize]) -> Result<Scatter> + 'a> {
    shrinkage.validate()?;
    if rows.x.ncols() > MAX_COLUMNS {
        let hint = "select fewer, or use `LogisticRegression` or naive Bayes";
        return Err(Error::too_large("columns for a covariance", MAX_COLUMNS, hint));
    }
    let monitor = Monitor::new(&Default::default(), 1, rows.cache.monitor.clone());
    let overall = (shrinkage == Shrinkage::Automatic).then(|| Moments::of(&rows.x, &rows.weights).variances);
    Ok(move |members: &[usize]| {
        let weights: Vec<f64> = members.iter().map(|&row| rows.weights[row]).collect();
        let design = Design::new(rows.x.select(members), true, OffsetLimit::ROUNDING, &monitor);
        let mut scatter = Scatter::new(&design, &weights)?;
        match &overall {
            Some(variances) => scatter.shrink_correlations(&design, &weights, variances),
            None => scatter.shrink(shrinkage.intensity().unwrap_or(0.0)),
        }
        Ok(scatter)
    })
}

/// The Ledoit–Wolf intensity for the standardised columns of one class, and the diagonal that its scatter matrix is
/// shrunk towards.
///
/// `squares` is the diagonal of that matrix, `norm` the sum of the squared correlations, and `fourth_moment` the mean
/// of ‖standardised row‖⁴. A column that is constant in this class takes its scale from its `overall` variance.
pub(super) fn automatic_intensity(
    squares: &Array1<f64>,
    norm: f64,
    fourth_moment: f64,
    weights: &[f64],
    overall: &[f64],
) -> (f64, Array1<f64>) {
    let total: f64 = weights.iter().sum();
    let varying = squares.iter().filter(|&&square| square > 0.0).count() as f64;
    let mean_variance = varying / squares.len() as f64;
    // The intensity is the variance of the correlations, divided by their squared distance from the target.
    let distance = norm - varying * mean_variance;
    let variance = (fourth_moment - norm) * unit_weight(weights) / total;
    let intensity = if distance > 0.0 { (variance / distance).clamp(0.0, 1.0) } else { 0.0 };
    let unit = |at: usize| if squares[at] > 0.0 { squares[at] } else { total * overall[at] };
    (intensity, Array1::from_shape_fn(squares.len(), |at| mean_variance * unit(at)))
}

impl Scatter {
    /// Computes the scatter of the rows of `design`. The design has already subtracted large column offsets, so
    /// centring its Gram matrix causes little cancellation.
    fn new(design: &Design<'_>, weights: &[f64]) -> Result<Self> {
        let size = design.size();
        let gram = design.hessian(weights)?;
        let (total, sums) = (gram[0], &gram[1..size]);
        let mut mean = Array1::from_iter(sums.iter().map(|sum| sum / total));
        let product = |i: usize, j: usize| gram[(i + 1) * size + j + 1];
        let centred = |i: usize, j: usize| product(i, j) - sums[i] * mean[j];
        if !(0..mean.len()).all(|at| centred(at, at).is_finite()) {
            return Err(Error::Overflow { what: "the covariance" });
        }
        let mut offsets = Array1::zeros(mean.len());
        design.shift().iter().for_each(|&(column, offset)| offsets[column as usize] = offset);
        let varies = |at: usize| {
            let noise = total * (ROUNDING_NOISE * (mean[at] + offsets[at])).powi(2);
            centred(at, at) > noise.max(MIN_CENTRED_FRACTION * product(at, at))
        };
        let varies: Vec<bool> = (0..mean.len()).map(varies).collect();
        let entry =
            |(i, j): (usize, usize)| if varies[i] && varies[j] { centred(i.min(j), i.max(j)) } else { 0.0 };
        let matrix = Array2::from_shape_fn((mean.len(), mean.len()), entry);
        mean += &offsets;
        Ok(Self { mean, matrix, divisor: total - unit_weight(weights), shrinkage: 0.0, varies })
    }

    fn shrink(&mut self, intensity: f64) {
        let target = self.matrix.diag().mean().unwrap_or(0.0);
        self.shrink_towards(intensity, &Array1::from_elem(self.mean.len(), target));
    }

    fn shrink_towards(&mut self, intensity: f64, diagonal: &Array1<f64>) {
        self.matrix *= 1.0 - intensity;
        self.matrix.diag_mut().scaled_add(intensity, diagonal);
        self.shrinkage = intensity;
    }

    /// Applies Ledoit–Wolf shrinkage to the standardised columns. A column that is constant in this class takes its
    /// scale from its `overall` variance in all classes.
    fn shrink_correlations(&mut self, design: &Design<'_>, weights: &[f64], overall: &[f64]) {
        let total: f64 = weights.iter().sum();
        let squares = self.matrix.diag().to_owned();
        let scales = squares.mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
        let correlation = |((i, j), value): ((usize, usize), &f64)| value * scales[i] * scales[j];
        let norm: f64 = self.matrix.indexed_iter().map(|entry| correlation(entry).powi(2)).sum();
        let fourth_moment = self.fourth_moment(design, weights, &(&scales * total.sqrt())) / total;
        let (intensity, target) = automatic_intensity(&squares, norm, fourth_moment, weights, overall);
        self.shrink_towards(intensity, &target);
    }

    /// The sum of weight · ‖scales · (x − mean)‖⁴ over the rows of `design`.
    fn fourth_moment(&self, design: &Design<'_>, weights: &[f64], scales: &Array1<f64>) -> f64 {
        let mut mean = self.mean.clone();
        design.shift().iter().for_each(|&(column, offset)| mean[column as usize] -= offset);
        let square = |column: usize, value: f64| (scales[column] * (value - mean[column])).powi(2);
        let of_zeros: f64 = (0..mean.len()).map(|column| square(column, 0.0)).sum();
        let sum_part = |rows: std::ops::Range<usize>| {
            let mut reader = design.reader();
            let term = |row: usize| {
                let changes =
                    reader.row(row).iter().map(|(column, value)| square(column, value) - square(column, 0.0));
                weights[row] * (of_zeros + changes.sum::<f64>()).powi(2)
            };
            rows.map(term).sum::<f64>()
        };
        reduce_parts(0..weights.len(), part_count(design.stored, 0), &sum_part, &|a, b| a + b)
    }
}

/// Whether the means `a` and `b` differ by no more than rounding error.
pub(super) fn nearly_equal(a: f64, b: f64) -> bool {
    (a - b).abs() <= MEAN_ROUNDING * a.abs()
}
