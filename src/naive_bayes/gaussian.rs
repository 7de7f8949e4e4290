//! Naive Bayes for continuous features.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Zip};

use super::model::{Likelihood, naive_bayes};
use crate::{
    classifier::{
        description::Description,
        priors::Priors,
        samples::{Rows, rows_by_class},
    },
    error::{Error, Result, require_positive},
    formula::{Formula, Value},
    labels::classes::Label,
    linalg::{
        Row,
        features::Features,
        moments::{Moments, ROUNDING_NOISE},
    },
    numeric::{
        simd::{Simd, dispatch},
        vector::largest,
    },
    tiles::packed::Layout,
    util::{
        memory::zero_coefficients,
        parallel::{InParallel, for_each_row},
    },
};

/// The default fraction of the largest column variance that is added to every variance. It is scikit-learn's.
const DEFAULT_SMOOTHING: f64 = 1e-9;
/// The default smoothing adds at most this fraction of a column's own variance. Otherwise the variance of a large-scale
/// column, such as a timestamp, would swamp all other columns.
const MAX_ADDED_FRACTION: f64 = 1e-3;
/// A column whose standard deviation is at most this may be pure rounding error, such as a difference that should be 0.
/// It gets the full smoothing, which suppresses its effect.
const MIN_DEVIATION: f64 = 1e-12;
/// The number of rows that one parallel task scores, so that scheduling costs little per row.
const TASK_ROWS: usize = 128;

/// Naive Bayes for continuous features, which it models as normally distributed within each class. See the [module
/// documentation](super) for the mathematics.
///
/// As in scikit-learn, the smoothing is relative to the column with the largest variance. However, the default
/// smoothing never adds more than a thousandth of a column's own variance, so the columns need no scaling.
///
/// ```
/// use maxmargin::{datasets, metrics::accuracy, naive_bayes::GaussianNb, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut model = GaussianNb::new();
/// model.fit(&x, &y)?;
/// assert_eq!(accuracy(&y, model.predict(&x)?)?, 0.96);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "naiveBayes")]
#[derive(Clone, Debug)]
pub struct GaussianNb<L> {
    options: Options,
    priors: Priors,
    fitted: Option<Fitted<L>>,
}

type Fitted<L> = super::model::Fitted<L, Statistics, Scorer>;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Options {
    smoothing: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { smoothing: DEFAULT_SMOOTHING }
    }
}

impl Options {
    fn describe(&self, description: Description) -> Description {
        description.with_default("smoothing", self.smoothing, DEFAULT_SMOOTHING)
    }
}

/// The means and the variances of the columns, with one row per class.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Statistics {
    means: Array2<f64>,
    variances: Array2<f64>,
    /// Whether [`MAX_ADDED_FRACTION`] applies.
    #[cfg_attr(feature = "serde", serde(default))]
    limits_smoothing: bool,
}

impl<L: Label> GaussianNb<L> {
    /// Sets the `fraction` of the largest column variance that is added to every variance. It must be positive, because
    /// a column may be constant within a class. The default is 1e-9, and then a column that varies gets at most a
    /// thousandth of its own variance. Any other value has no such limit.
    #[doc(alias = "var_smoothing")]
    #[must_use]
    pub fn with_smoothing(self, fraction: f64) -> Self {
        self.changed(|model| model.options.smoothing = fraction)
    }

    /// The fraction of the largest column variance that is added to every variance: see
    /// [`with_smoothing`](Self::with_smoothing).
    pub fn smoothing(&self) -> f64 {
        self.options.smoothing
    }

    /// The mean of each column, with one row per class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "theta_")]
    pub fn means(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.statistics.means.view())
    }

    /// The variance of each column before smoothing, with one row per class. The divisor is the total weight of the
    /// class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "var_")]
    pub fn variances(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.statistics.variances.view())
    }

    /// What the smoothing adds to the variance of each column, in every class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "epsilon_")]
    pub fn added_variances(&self) -> Result<ArrayView1<'_, f64>> {
        Ok(self.fitted()?.scorer(&self.options)?.added.view())
    }
}

/// Updates `mean` and `variance` with the moments of other rows, which have this `fraction` of the combined weight
/// (Chan, Golub and LeVeque, 1979).
fn merge_moments(mean: &mut f64, variance: &mut f64, [other_mean, other_variance]: [f64; 2], fraction: f64) {
    let step = other_mean - *mean;
    *variance += fraction * (other_variance - *variance + (1.0 - fraction) * step * step);
    *mean += fraction * step;
}

#[derive(Clone, Debug)]
struct Scorer {
    means: Array2<f64>,
    /// The smoothing of each column's variance.
    added: Array1<f64>,
    /// 1/(2σ²) for each class and column, after smoothing.
    half_precision: Array2<f64>,
    /// The log-likelihood of each class at its mean.
    log_normalisers: Vec<f64>,
    /// The column shifts for sparse rows. A sparse row's score is computed as a correction to the score of a row of
    /// zeros, so columns with a large offset are centred first to avoid cancellation.
    layout: Layout,
    shifted_means: Array2<f64>,
    at_zero: Vec<f64>,
}

impl Scorer {
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, row: Row<'_>, out: &mut [f64]) {
        if row.columns.is_some() {
            out.copy_from_slice(&self.at_zero);
            return self.layout.for_each_shifted(row, |column, value| {
                for (class, out) in out.iter_mut().enumerate() {
                    *out -= self.half_precision[[class, column]]
                        * value
                        * (value - 2.0 * self.shifted_means[[class, column]]);
                }
            });
        }
        let (values, last_values) = S::as_simd_f64s(row.values);
        for (class, out) in out.iter_mut().enumerate() {
            let [(means, last_means), (half_precision, last_half_precision)] =
                [&self.means, &self.half_precision].map(|table| {
                    S::as_simd_f64s(table.row(class).to_slice().expect("the table is row-major"))
                });
            let mut sum = simd.splat_f64s(0.0);
            for ((&value, &mean), &half_precision) in values.iter().zip(means).zip(half_precision) {
                let step = simd.sub_f64s(value, mean);
                sum = simd.mul_add_e_f64s(simd.mul_f64s(step, step), half_precision, sum);
            }
            let last = (0..last_values.len())
                .map(|at| (last_values[at] - last_means[at]).powi(2) * last_half_precision[at]);
            *out = self.log_normalisers[class] - simd.reduce_sum_f64s(sum) - last.sum::<f64>();
        }
    }
}

impl Likelihood for Options {
    type Statistics = Statistics;
    type Scorer = Scorer;

    fn gather(&self, rows: &Rows<'_>) -> Result<Statistics> {
        require_positive("the smoothing", self.smoothing)?;
        let zeros = || zero_coefficients(rows.class_count, rows.x.ncols());
        let mut statistics = Statistics {
            means: zeros()?,
            variances: zeros()?,
            limits_smoothing: self.smoothing == DEFAULT_SMOOTHING,
        };
        let [means, variances] = [&mut statistics.means, &mut statistics.variances]
            .map(|table| table.as_slice_mut().expect("the table is row-major").chunks_mut(rows.x.ncols()));
        let classes = rows_by_class(&rows.targets, rows.class_count).into_iter().zip(means.zip(variances));
        classes.filter(|(members, _)| !members.is_empty()).in_parallel().for_each(
            |(members, (means, variances))| {
                let weights: Vec<f64> = members.iter().map(|&row| rows.weights[row]).collect();
                let moments = Moments::of(&rows.x.select(&members), &weights);
                means.copy_from_slice(&moments.means);
                variances.copy_from_slice(&moments.variances);
            },
        );
        let is_finite = statistics.variances.iter().all(|variance| variance.is_finite());
        if is_finite { Ok(statistics) } else { Err(Error::Overflow { what: "a variance" }) }
    }

    fn merge(
        (earlier, earlier_totals): (&Statistics, &[f64]),
        (later, later_totals): (&mut Statistics, &[f64]),
    ) {
        for (class, (&earlier_total, later_total)) in earlier_totals.iter().zip(later_totals).enumerate() {
            if earlier_total <= 0.0 {
                continue;
            }
            let fraction = earlier_total / (earlier_total + later_total);
            Zip::from(later.means.row_mut(class))
                .and(later.variances.row_mut(class))
                .and(earlier.means.row(class))
                .and(earlier.variances.row(class))
                .for_each(|mean, variance, &other_mean, &other_variance| {
                    merge_moments(mean, variance, [other_mean, other_variance], fraction)
                });
        }
    }

    fn scorer(
        &self,
        Statistics { means, variances, limits_smoothing }: &Statistics,
        totals: &[f64],
    ) -> Result<Scorer> {
        let [mut overall_means, mut overall_variances] = [(); 2].map(|()| Array1::zeros(means.ncols()));
        let mut weight = 0.0;
        for (class, total) in totals.iter().enumerate().filter(|(_, total)| **total > 0.0) {
            weight += total;
            Zip::from(&mut overall_means)
                .and(&mut overall_variances)
                .and(means.row(class))
                .and(variances.row(class))
                .for_each(|mean, variance, &other_mean, &other_variance| {
                    merge_moments(mean, variance, [other_mean, other_variance], total / weight)
                });
        }
        // If every column is constant, any positive variance gives probabilities equal to the priors.
        let added = Some(self.smoothing * largest(overall_variances.iter().copied()))
            .filter(|&added| added > 0.0)
            .unwrap_or(1.0);
        let added_to = |(&mean, &variance): (&f64, &f64)| {
            let varies = variance.sqrt() > (ROUNDING_NOISE * mean.abs()).max(MIN_DEVIATION);
            if *limits_smoothing && varies { added.min(MAX_ADDED_FRACTION * variance) } else { added }
        };
        let added = Array1::from_iter(overall_means.iter().zip(&overall_variances).map(added_to));
        let half_precision = (variances + &added).mapv_into(|variance| 0.5 / variance);
        let log_normaliser = |half_precision: ArrayView1<'_, f64>| {
            half_precision.iter().map(|value| (value / std::f64::consts::PI).ln() / 2.0).sum()
        };
        let log_normalisers: Vec<f64> = half_precision.outer_iter().map(log_normaliser).collect();

        let has_large_offset =
            |&column: &usize| overall_means[column].abs() > f64::sqrt(overall_variances[column]);
        let shift: Vec<(u32, f64)> = (0..means.ncols())
            .filter(has_large_offset)
            .map(|column| (column as u32, overall_means[column]))
            .collect();
        let mut shifted_means = means.clone();
        shift.iter().for_each(|&(column, amount)| {
            shifted_means.column_mut(column as usize).mapv_inplace(|mean| mean - amount)
        });
        let at_zero = |class: usize| {
            log_normalisers[class] - shifted_means.row(class).pow2().dot(&half_precision.row(class))
        };
        let at_zero = (0..totals.len()).map(at_zero).collect();
        Ok(Scorer {
            means: means.clone(),
            added,
            half_precision,
            log_normalisers,
            layout: Layout { shift, sparse: true },
            shifted_means,
            at_zero,
        })
    }

    fn log_likelihoods(&self, scorer: &Scorer, x: &Features<'_>) -> Result<Array2<f64>> {
        let classes = scorer.log_normalisers.len();
        let mut scores = Array2::zeros((x.nrows(), classes));
        let rows = scores.as_slice_mut().expect("the scores are row-major");
        for_each_row(
            rows,
            classes,
            TASK_ROWS,
            || x.reader(),
            |reader, row, out| dispatch!(|simd| scorer.score(simd, reader.row(row), out)),
        );
        Ok(scores)
    }

    fn write(&self, scorer: &Scorer, formula: &mut Formula, x: Value) -> Result<Value> {
        let of_class = |class: usize| {
            let factors =
                scorer.half_precision.row(class).iter().map(|half_precision| -half_precision).collect();
            formula.quadratic(x, scorer.means.row(class), None, (factors, scorer.log_normalisers[class]))
        };
        let likelihoods = (0..scorer.log_normalisers.len()).map(of_class).collect::<Result<Vec<_>>>()?;
        formula.join(&likelihoods)
    }
}

naive_bayes!(GaussianNb);

saved!(GaussianNb<L: Label> { options: Options, priors: Priors, fitted: Option<Fitted<L>> }, |model| {
    model.fitted.iter().all(|fitted| fitted.is_valid(&[&fitted.statistics.means, &fitted.statistics.variances]))
});
