//! The mean and the covariance of each class, with shrinkage.

use ndarray::{Array1, Array2};

use crate::{
    classifier::{
        description::Description,
        samples::{Rows, rows_by_class},
    },
    error::{Error, Result, require_fraction},
    labels::weights::one_row,
    linalg::moments::{Moments, ROUNDING_NOISE},
    numeric::partial_sums::{part_count, reduce_parts},
    optimize::{Design, OffsetLimit},
    progress::Monitor,
};

/// A covariance then takes 512 MB.
const MAX_COLUMNS: usize = 8000;
/// A sum of squares that centring cuts to this share is all rounding.
const MIN_CENTRED_FRACTION: f64 = 1e-11;
/// The most that a mean is off by, as a share of it.
const MEAN_ROUNDING: f64 = 1e-11;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Shrinkage {
    Fixed(f64),
    Automatic,
}

impl Shrinkage {
    pub(super) fn share(self) -> Option<f64> {
        if let Self::Fixed(share) = self { Some(share) } else { None }
    }

    pub(super) fn describe(self, description: Description) -> Description {
        match self {
            Self::Fixed(share) => description.with_default("shrinkage", share, 0.0),
            Self::Automatic => description.with_option("automatic shrinkage"),
        }
    }
}

/// The setters and getters of a model with the field `shrinkage`, whose fit has `means` and `shrinkages`.
macro_rules! covariance_settings {
    () => {
        /// Sets the share, from 0 to 1, by which covariances are [shrunk](super). The default is 0.
        #[must_use]
        pub fn with_shrinkage(self, share: f64) -> Self {
            self.changed(|model| model.shrinkage = Shrinkage::Fixed(share))
        }

        /// Lets `fit` choose the shrinkage of each class, by the formula of Ledoit and Wolf.
        #[must_use]
        pub fn with_automatic_shrinkage(self) -> Self {
            self.changed(|model| model.shrinkage = Shrinkage::Automatic)
        }

        /// The shrinkage, unless it is automatic.
        pub fn shrinkage(&self) -> Option<f64> {
            self.shrinkage.share()
        }

        /// The shrinkage that each class got.
        ///
        /// # Errors
        /// No fit.
        pub fn fitted_shrinkages(&self) -> Result<&[f64]> {
            Ok(&self.fitted()?.shrinkages)
        }

        /// The mean of each class, as a row.
        ///
        /// # Errors
        /// No fit.
        pub fn means(&self) -> Result<ndarray::ArrayView2<'_, f64>> {
            Ok(self.fitted()?.means.view())
        }
    };
}
pub(super) use covariance_settings;

/// One class.
pub(super) struct Scatter {
    pub mean: Array1<f64>,
    /// Σ weight · (x − mean)(x − mean)ᵀ, shrunk.
    pub matrix: Array2<f64>,
    /// What turns that into a covariance.
    pub divisor: f64,
    pub shrinkage: f64,
    /// Whether each column varies within the class.
    pub varies: Vec<bool>,
}

/// The scatter of one class after the other.
pub(super) fn scatters<'a>(
    rows: &'a Rows<'_>,
    shrinkage: Shrinkage,
) -> Result<impl Iterator<Item = Result<Scatter>> + 'a> {
    shrinkage.share().map_or(Ok(()), |share| require_fraction("the shrinkage", share))?;
    if rows.x.ncols() > MAX_COLUMNS {
        let hint = "select fewer, or use `LogisticRegression` or naive Bayes";
        return Err(Error::too_large("columns for a covariance", MAX_COLUMNS, hint));
    }
    let monitor = Monitor::new(&Default::default(), 1, rows.cache.monitor.clone());
    let overall = (shrinkage == Shrinkage::Automatic).then(|| Moments::of(&rows.x, &rows.weights).variances);
    Ok(rows_by_class(&rows.targets, rows.class_count).into_iter().map(move |members| {
        let weights: Vec<f64> = members.iter().map(|&row| rows.weights[row]).collect();
        let design = Design::new(rows.x.select(&members), true, OffsetLimit::ROUNDING, &monitor);
        let mut scatter = Scatter::new(&design, &weights)?;
        match &overall {
            Some(variances) => scatter.shrink_correlations(&design, &weights, variances),
            None => scatter.shrink(shrinkage.share().unwrap_or(0.0)),
        }
        Ok(scatter)
    }))
}

impl Scatter {
    /// The design has taken off the offsets, so that little cancels when its Gram matrix is centred.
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
        Ok(Self { mean, matrix, divisor: total - one_row(weights), shrinkage: 0.0, varies })
    }

    fn shrink(&mut self, share: f64) {
        let target = self.matrix.diag().mean().unwrap_or(0.0);
        self.shrink_towards(share, &Array1::from_elem(self.mean.len(), target));
    }

    fn shrink_towards(&mut self, share: f64, diagonal: &Array1<f64>) {
        self.matrix *= 1.0 - share;
        self.matrix.diag_mut().scaled_add(share, diagonal);
        self.shrinkage = share;
    }

    /// Ledoit and Wolf's shrinkage of the standardised columns. A column that is constant in this class has its
    /// `overall` variance for a unit.
    fn shrink_correlations(&mut self, design: &Design<'_>, weights: &[f64], overall: &[f64]) {
        let total: f64 = weights.iter().sum();
        let squares = self.matrix.diag().to_owned();
        let scales = squares.mapv(|square| if square > 0.0 { square.sqrt().recip() } else { 0.0 });
        let varying = squares.iter().filter(|&&square| square > 0.0).count() as f64;
        let mean_variance = varying / squares.len() as f64;

        // The share is the variance of the correlations, over their squared distance from the target.
        let correlation = |((i, j), value): ((usize, usize), &f64)| value * scales[i] * scales[j];
        let norm: f64 = self.matrix.indexed_iter().map(|entry| correlation(entry).powi(2)).sum();
        let distance = norm - varying * mean_variance;
        let fourth_moment = self.fourth_moment(design, weights, &(&scales * total.sqrt())) / total;
        let variance = (fourth_moment - norm) * one_row(weights) / total;
        let share = if distance > 0.0 { (variance / distance).clamp(0.0, 1.0) } else { 0.0 };

        let unit = |at: usize| if squares[at] > 0.0 { squares[at] } else { total * overall[at] };
        self.shrink_towards(share, &Array1::from_shape_fn(squares.len(), |at| mean_variance * unit(at)));
    }

    /// Σ weight · ‖scales · (x − mean)‖⁴.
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

/// Whether two means differ by no more than the rounding of their sums.
pub(super) fn is_alike(a: f64, b: f64) -> bool {
    (a - b).abs() <= MEAN_ROUNDING * a.abs()
}
