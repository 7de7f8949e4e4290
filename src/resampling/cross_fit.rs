//! Out-of-fold scores for a wrapper that learns from them, on the scale of the final model.
//!
//! A calibration curve or a threshold is learnt from the folds' models, but applied to the final model, which is fitted
//! on all rows. The scores of all these models must therefore be comparable. Two things ensure that:
//!
//! - The final model is fitted first, and a search inside it refits only its best candidate on the folds.
//! - A fold's scores are shifted and scaled to match the final model's, if that removes most of their difference. This
//!   happens under a strong penalty, where the coefficients grow with the number of rows, and where one more row in a
//!   class moves the intercept by more than the scores vary.

use ndarray::{Array2, ArrayView1, ArrayViewMut1};

use super::{
    folds::{Fold, Folds},
    held_out::{HeldOut, averaged, for_each_fold},
};
use crate::{
    classifier::{
        Classifier,
        samples::{Rows, Samples, rows_by_class},
    },
    error::{Result, require_length},
    labels::classes::Label,
    linalg::{features::Features, need::MemoryEstimate},
    numeric::{
        quantile::{ascending, quantile},
        vector::evenly_spaced,
    },
    report::FitReport,
    util::sorting::sort_by_number,
};

/// The approximate number of a fold's training rows on which its model is compared with the final model. It limits the
/// cost of the comparison.
const COMPARED_ROWS: usize = 256;
/// The range of the scores is measured between these quantiles, so that outliers do not count. The difference between
/// two models is the upper quantile of the absolute differences of their scores.
const QUANTILES: [f64; 2] = [0.1, 0.9];
/// A fold's scores are rescaled only if they differ from the final model's by more than this fraction of their range.
/// Smaller differences are the noise that cross-validation is meant to show.
const MIN_DIFFERENCE: f64 = 0.1;
/// A fold's scores are rescaled only if at most this fraction of the difference remains afterwards. Otherwise the
/// difference is not mainly one of shift and scale.
const MAX_RESIDUAL_FRACTION: f64 = 0.5;
/// Scores that differ by less than this fraction of their magnitude count as tied, since they differ only by rounding.
const TIE_FRACTION: f64 = 1e-10;

/// Computes a matrix, such as the scores of each class, with a row for each row of the features.
pub(crate) type Values<'a> = &'a dyn Fn(&Features<'_>) -> Result<Array2<f64>>;

pub(crate) struct CrossFit<'a, L, C> {
    /// The final model, fitted on all rows.
    pub model: C,
    pub report: FitReport,
    /// The samples whose class is one of the model's classes.
    pub samples: Samples<'a, L>,
}

impl<'a, L: Label, C: Classifier<L> + Clone> CrossFit<'a, L, C> {
    /// Fits a copy of `model` on all rows.
    pub(crate) fn new(model: &C, samples: &Samples<'a, L>, folds: &Folds) -> Result<Self> {
        let mut model = model.clone();
        let report = model.fit_samples(samples)?;
        MemoryEstimate::per_row(12).require("the labels and weights", samples.features())?;
        // A class weight of 0 removes a class from the model.
        let classes = model.classes()?;
        let mut samples = folds.cases(&samples.of_classes(|class| classes.contains(class))?).into_owned();
        samples.rows.cache.refits_best_only = true;
        Ok(Self { model, report, samples })
    }

    /// Fits the folds, and returns the held-out rows with their out-of-fold values. `values` computes a model's values,
    /// and `gather` reduces those of a fold's held-out rows to the matrix that is kept. Afterwards, `self.report`
    /// covers all the fits.
    pub(crate) fn held_out(
        &mut self,
        folds: &Folds,
        values: impl Fn(&C, &Features<'_>) -> Result<Array2<f64>> + Sync,
        gather: impl Fn(Values<'_>, HeldOut<'_>) -> Result<Array2<f64>> + Sync,
    ) -> Result<(Rows<'a>, Array2<f64>)> {
        let Self { model, samples, .. } = &*self;
        let all = &samples.rows;
        let (mut folds, single_rows) = folds.divide_for_pooling(samples)?;
        let (mut gathered, reports) = for_each_fold(model, samples, &folds, |own, [held_out, training]| {
            let (compared, weights) = compared_rows(all, training.rows);
            let of_fold = values(&own, &training.x.select(&compared))?;
            let of_all =
                values(model, &all.x.select(&Vec::from_iter(compared.iter().map(|&at| training.rows[at]))))?;
            require_length("scores", of_fold.len(), of_all.len())?;
            let columns = of_fold.columns().into_iter().zip(of_all.columns());
            let matching = |(own, target)| all.poll().map(|()| Affine::matching(own, target, &weights));
            let maps = columns.map(matching).collect::<Result<Vec<_>>>()?;
            let matched = |x: &Features<'_>| {
                let mut values = values(&own, x)?;
                for (mut column, map) in values.columns_mut().into_iter().zip(&maps) {
                    if let Some(map) = map {
                        column.mapv_inplace(|value| map.apply(value));
                    }
                }
                Ok(values)
            };
            gather(&matched, held_out)
        })?;
        // The only row of a class cannot be held out, so the final model scores it.
        if !single_rows.is_empty() {
            let rows = HeldOut { rows: &single_rows, x: &all.x.select(&single_rows), monitor: None };
            gathered.push(gather(&|x| values(model, x), rows)?);
            folds.push(Fold::holding_out(single_rows, all.len()));
        }
        let (rows, mut gathered) = averaged(&folds, &gathered, all.len())?;
        gathered.columns_mut().into_iter().for_each(merge_ties);
        let rows = all.select(&rows);
        self.report = self.report.clone().after_folds(reports);
        Ok((rows, gathered))
    }
}

/// Merges scores that differ only by rounding, as those of the rows on an SVM's margin do. A curve or a threshold could
/// otherwise separate them, and predictions would depend on the order of summation.
fn merge_ties(mut scores: ArrayViewMut1<'_, f64>) {
    let mut order = Vec::from_iter(0..scores.len());
    sort_by_number(&mut order, |&row| scores[row].abs());
    let Some(median_size) = order.get(order.len() / 2).map(|&row| scores[row].abs()) else { return };
    sort_by_number(&mut order, |&row| scores[row]);
    let mut first = f64::NAN;
    for row in order {
        if scores[row] - first < TIE_FRACTION * scores[row].abs().max(median_size) {
            scores[row] = first;
        }
        first = scores[row];
    }
}

/// A sample of positions in `training`, with weights that give every class the same total weight.
fn compared_rows(all: &Rows<'_>, training: &[usize]) -> (Vec<usize>, Vec<f64>) {
    let targets: Vec<usize> = training.iter().map(|&row| all.targets[row]).collect();
    let mut compared = Vec::new();
    let mut weights = Vec::new();
    for members in rows_by_class(&targets, all.class_count) {
        let chosen: Vec<usize> = evenly_spaced(members.len(), COMPARED_ROWS.div_ceil(all.class_count))
            .map(|at| members[at])
            .collect();
        let total: f64 = chosen.iter().map(|&at| all.weights[training[at]]).sum();
        weights.extend(chosen.iter().map(|&at| all.weights[training[at]] / total));
        compared.extend(chosen);
    }
    (compared, weights)
}

/// The affine map that takes `from` to `to` and multiplies distances by `factor`.
struct Affine {
    from: f64,
    to: f64,
    factor: f64,
}

impl Affine {
    /// The map that gives the `own` scores the range of the `target` scores, or `None` unless they differ substantially
    /// and the map removes most of the difference.
    fn matching(own: ArrayView1<'_, f64>, target: ArrayView1<'_, f64>, weights: &[f64]) -> Option<Self> {
        let quantiles = |values: &mut dyn Iterator<Item = f64>| {
            let values = ascending(values.zip(weights.iter().copied()));
            QUANTILES.map(|fraction| quantile(&values, fraction).unwrap_or(f64::NAN))
        };
        let [from, own_top] = quantiles(&mut own.iter().copied());
        let [to, target_top] = quantiles(&mut target.iter().copied());
        let range = target_top - to;
        // Scores that are all the same can only be shifted.
        let factor = if own_top == from && range == 0.0 { 1.0 } else { range / (own_top - from) };
        let map = Self { from, to, factor };
        let difference = |map: &dyn Fn(f64) -> f64| {
            quantiles(&mut own.iter().zip(target).map(|(&own, target)| (map(own) - target).abs()))[1]
        };
        let before = difference(&|value| value);
        let helps = before > MIN_DIFFERENCE * range
            && difference(&|value| map.apply(value)) <= MAX_RESIDUAL_FRACTION * before;
        (factor.is_normal() && helps).then_some(map)
    }

    fn apply(&self, value: f64) -> f64 {
        self.to + self.factor * (value - self.from)
    }
}
