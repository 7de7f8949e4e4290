//! Scaling by ranks.

use super::{Transformer, output::require_width};
use crate::{
    classifier::fit_plan::{Internal, StepPlan},
    error::{Error, Result, require_length},
    formula::{Formula, Function, Step, Value},
    labels::weights::unit_weight,
    linalg::{Matrix, columns::Distribution, features::Features, need::require_copy},
    numeric::math::interpolated,
    util::memory::{require_memory, step_output},
};

/// A column keeps about this many of its quantiles, as in scikit-learn. Between them, the error is below the inverse of this.
const QUANTILES: f64 = 1000.0;

/// Replaces each value by its rank among the training values of its column, scaled to the range from 0 to 1. Unlike other
/// scalers, it is not affected by outliers or skewed columns.
///
/// Equal values get their middle rank, except that the minimum gets 0 and the maximum 1. Values in between are interpolated,
/// and those beyond the training range get 0 or 1. Sparse input stays sparse if 0 is the minimum of each column.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::QuantileScaler};
///
/// let scaled = QuantileScaler::new().fit_transform(&array![[1.0], [2.0], [1e9]])?;
/// assert_eq!(scaled.into_dense(), array![[0.0], [0.5], [1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("QuantileTransformer", "RobustScaler", "ecdf"))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuantileScaler {
    /// For each column, some of its values in ascending order, each with its scaled rank.
    fitted: Option<Vec<Vec<(f64, f64)>>>,
}

impl QuantileScaler {
    /// Creates an unfitted scaler.
    pub fn new() -> Self {
        Self::default()
    }

    fn fitted(&self) -> Result<&[Vec<(f64, f64)>]> {
        self.fitted.as_deref().ok_or(Error::NotFitted)
    }
}

/// Returns an error unless the differences of a column's distinct `values`, which are ascending, can be computed.
pub(super) fn require_finite_range(values: &[(f64, f64)]) -> Result<()> {
    let is_finite = (values[values.len() - 1].0 - values[0].0).is_finite();
    if is_finite { Ok(()) } else { Err(Error::Overflow { what: "the range of a feature" }) }
}

/// The knots for a column with these distinct `values` and their weights.
fn knots(values: &[(f64, f64)], unit: f64) -> Vec<(f64, f64)> {
    let total: f64 = values.iter().map(|value| value.1).sum();
    let mut below = 0.0;
    let mut all = Vec::with_capacity(values.len());
    for &(value, weight) in values {
        all.push((value, ((below + (weight - unit) / 2.0) / (total - unit)).clamp(0.0, 1.0)));
        below += weight;
    }
    let last = all.len() - 1;
    all[last].1 = 1.0;
    all[0].1 = 0.0;
    // A knot is dropped only if both its neighbours are near, so that a value with many ties keeps them.
    let step = |at: usize| (QUANTILES * all[at].1).floor();
    let is_kept =
        |&at: &usize| at == 0 || at == last || step(at) > step(at - 1) || step(at + 1) > step(at) + 1.0;
    (0..all.len()).filter(is_kept).map(|at| all[at]).collect()
}

impl Transformer for QuantileScaler {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        require_length("weights", weights.len(), x.nrows())?;
        let kept =
            (x.nrows() + 1).min(2 * QUANTILES as usize).saturating_mul(x.ncols()).min(x.stored() + x.ncols());
        require_memory("the quantiles", 4 * kept + 12 * x.ncols() + 8 * x.nrows())?;
        let (mut columns, unit) = (Vec::with_capacity(x.ncols()), unit_weight(weights));
        Distribution::for_each_column(x, weights, |_, Distribution { values, .. }| {
            require_finite_range(&values)?;
            require_memory(
                "the quantiles",
                4 * values.len() + 4 * kept / x.ncols() * (x.ncols() - columns.len()),
            )?;
            columns.push(knots(&values, unit));
            Ok(())
        })?;
        self.fitted = Some(columns);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.fitted.as_ref().map(Vec::len))?;
        let columns = self.fitted()?;
        if x.is_sparse() && columns.iter().any(|knots| interpolated(knots, 0.0) != 0.0) {
            let mut out = step_output(x.nrows(), x.ncols(), "use `MaxAbsScaler`, which keeps the zeros")?;
            let mut reader = x.reader();
            for (row, mut out) in out.outer_iter_mut().enumerate() {
                reader.row(row).for_each(|column, value| out[column] = value);
                out.iter_mut().zip(columns).for_each(|(value, knots)| *value = interpolated(knots, *value));
            }
            return Ok(out.into());
        }
        require_copy(x)?;
        Ok(x.map_values(|column, value| interpolated(&columns[column], value)))
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of("QuantileScaler")
    }
}

impl Step for QuantileScaler {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let columns = self.fitted()?;
        x.require_width(columns.len())?;
        require_memory("the formula of a model", columns.iter().map(|knots| 2 * knots.len() + 64).sum())?;
        let scale = |(column, knots): (usize, &Vec<(f64, f64)>)| {
            let own = formula.select(x, [column]);
            formula.map(own, Function::Interpolate(knots.clone()))
        };
        let parts = Vec::from_iter(columns.iter().enumerate().map(scale));
        formula.join(&parts)
    }
}

saved!(QuantileScaler { fitted: Option<Vec<Vec<(f64, f64)>>> }, |scaler| {
    let is_valid = |knots: &Vec<(f64, f64)>| {
        !knots.is_empty() && knots.is_sorted_by(|a, b| a.0 < b.0) && knots.iter().all(|knot| (knot.0 + knot.1).is_finite())
    };
    scaler.fitted.iter().all(|columns| !columns.is_empty() && columns.iter().all(is_valid))
});
