//! Cubic B-splines of each column, by the recursion of Cox and de Boor.

use super::{
    Transformer,
    output::{require_names, require_width},
    quantile_scaler::require_finite_range,
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{Arithmetic, Formula, Function, Operation, Step, Sum, Value},
    labels::weights::unit_weight,
    linalg::{Matrix, columns::Distribution, features::Features},
    util::{
        memory::{require_memory, step_output},
        parallel::for_each_row,
    },
};

const DEGREE: usize = 3;
/// The maximum number of knots. A curve with more follows the noise.
const MAX_KNOTS: usize = 100;
/// The number of rows that one parallel task transforms.
const TASK_ROWS: usize = 256;

/// Expands each column into cubic B-splines, so that a linear model can fit a smooth curve in it.
///
/// The knots are at evenly spaced quantiles of the training values, from the minimum to the maximum. With k knots a column
/// becomes k + 1 columns, those of R's `bs(x, df = k + 1)`. Beyond the training range the curve is constant. Knots that
/// coincide count once, and a column with too few distinct values for a curve, such as an indicator, is passed through. The
/// output is dense.
///
/// ```
/// use maxmargin::{metrics::accuracy, ndarray::Array2, prelude::*, preprocessing::Splines};
///
/// let x = Array2::from_shape_fn((100, 1), |(row, _)| row as f64);
/// let y = Vec::from_iter((0..100).map(|row| (30..70).contains(&row)));
/// let mut model = Pipeline::new(Splines::new(5), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// assert!(accuracy(&y, model.predict(&x)?)? > 0.9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("SplineTransformer", "bs", "GAM"))]
#[derive(Clone, Debug, PartialEq)]
pub struct Splines {
    knots: usize,
    /// The ascending knots of each column. A column without any is passed through.
    fitted: Option<Vec<Vec<f64>>>,
}

impl Splines {
    /// Creates an unfitted step with this number of `knots` for each column, from 2 to 100. Five suit most curves.
    pub fn new(knots: usize) -> Self {
        Self { knots, fitted: None }
    }

    /// The number of knots that was asked for.
    #[doc(alias = "n_knots")]
    pub fn knots(&self) -> usize {
        self.knots
    }

    fn fitted(&self) -> Result<&[Vec<f64>]> {
        self.fitted.as_deref().ok_or(Error::NotFitted)
    }

    /// The knots of a column with these distinct `values` and their weights, of which `unit` counts as one row.
    fn knots_of(&self, values: &[(f64, f64)], unit: f64) -> Vec<f64> {
        let mut total = 0.0;
        let ends = Vec::from_iter(values.iter().map(|value| {
            total += value.1 / unit;
            total
        }));
        let at_rank =
            |rank: f64| values[ends.partition_point(|&end| end <= rank + 0.5).min(values.len() - 1)].0;
        let quantile = |knot: usize| {
            let rank = (total - 1.0) * knot as f64 / (self.knots - 1) as f64;
            let low = at_rank(rank.floor());
            low + rank.fract() * (at_rank(rank.floor() + 1.0) - low)
        };
        let mut knots = Vec::from_iter((0..self.knots - 1).map(quantile).chain([values[values.len() - 1].0]));
        knots.dedup_by(|later, earlier| later <= earlier);
        // With the intercept, there must be a distinct value for each spline.
        if values.len() > output_count(&knots) && knots.len() > 1 { knots } else { Vec::new() }
    }
}

/// The number of output columns for a column with these `knots`. The first spline is left out, because all sum to 1.
fn output_count(knots: &[f64]) -> usize {
    if knots.is_empty() { 1 } else { knots.len() + DEGREE - 2 }
}

/// The interval on which spline `at` of this `degree` is not 0.
fn support(knots: &[f64], degree: usize, at: usize) -> (f64, f64) {
    (knots[at.saturating_sub(degree)], knots[(at + 1).min(knots.len() - 1)])
}

/// Writes the splines at `value` to `out`, which must hold zeros.
fn evaluate(knots: &[f64], value: f64, out: &mut [f64]) {
    let value = value.clamp(knots[0], knots[knots.len() - 1]);
    let first = knots.partition_point(|&knot| knot <= value).min(knots.len() - 1) - 1;
    let mut splines = [0.0; DEGREE + 1];
    splines[0] = 1.0;
    for degree in 0..DEGREE {
        // Each spline divides its value between two of the next degree.
        for at in (0..=degree).rev() {
            let (low, high) = support(knots, degree, first + at);
            splines[at + 1] += splines[at] * ((value - low) / (high - low));
            splines[at] *= (high - value) / (high - low);
        }
    }
    for (at, spline) in (first..).zip(splines).filter(|&(at, _)| at > 0) {
        out[at - 1] = spline;
    }
}

/// Appends the nodes that compute the splines of the single column `x`.
fn write_splines(formula: &mut Formula, x: Value, knots: &[f64]) -> Result<Value> {
    let hat = |at: usize| {
        let points = knots.iter().enumerate().filter(|knot| knot.0.abs_diff(at) <= 1);
        Function::Interpolate(points.map(|(index, &knot)| (knot, f64::from(index == at))).collect())
    };
    let hats = Vec::from_iter((0..knots.len()).map(|at| formula.map(x, hat(at))));
    let mut splines = formula.join(&hats)?;
    let (lowest, highest) = (knots[0], knots[knots.len() - 1]);
    let above_lowest =
        formula.map(x, Function::Interpolate(vec![(lowest, 0.0), (highest, highest - lowest)]));
    for degree in 1..DEGREE {
        let count = splines.width;
        let supports = || (0..count).map(|at| support(knots, degree, at));
        let copies = formula.select(above_lowest, vec![0; count]);
        let above_low = formula.each(copies, Arithmetic::Add, supports().map(|(low, _)| lowest - low))?;
        let fractions =
            formula.each(above_low, Arithmetic::Divide, supports().map(|(low, high)| high - low))?;
        let passed_on = formula.push(Operation::Product, &[splines, fractions], count);
        let both = formula.join(&[splines, passed_on])?;
        let sum = |at: usize| {
            let kept = [(at, 1.0), (count + at, -1.0)].into_iter().filter(|_| at < count);
            Sum::of(kept.chain((at > 0).then(|| (count + at - 1, 1.0))))
        };
        splines = formula.sums(both, (0..=count).map(sum));
    }
    // Rounding can leave a spline just below 0, which a model of counts would refuse.
    let splines = formula.select(splines, 1..splines.width);
    Ok(formula.map(splines, Function::Interpolate(vec![(0.0, 0.0), (1.0, 1.0)])))
}

impl Transformer for Splines {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        require(
            (2..=MAX_KNOTS).contains(&self.knots),
            "the number of knots",
            self.knots,
            &format!("from 2 to {MAX_KNOTS}"),
        )?;
        require_length("weights", weights.len(), x.nrows())?;
        require_memory("the knots", (self.knots + 8).saturating_mul(x.ncols()))?;
        let (mut columns, unit) = (Vec::with_capacity(x.ncols()), unit_weight(weights));
        Distribution::for_each_column(x, weights, |_, Distribution { values, .. }| {
            require_finite_range(&values)?;
            require_memory("the knots", values.len() + (self.knots + 4) * (x.ncols() - columns.len()))?;
            columns.push(self.knots_of(&values, unit));
            Ok(())
        })?;
        self.fitted = Some(columns);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.fitted.as_ref().map(Vec::len))?;
        let columns = self.fitted()?;
        let width = columns.iter().map(|knots| output_count(knots)).sum();
        let mut output = step_output(x.nrows(), width, "use fewer knots, or choose columns with `Columns`")?;
        let values = output.as_slice_mut().expect("a new array is contiguous");
        for_each_row(
            values,
            width,
            TASK_ROWS,
            || (x.reader(), Vec::new()),
            |(reader, buffer), row, mut rest| {
                for (knots, &value) in columns.iter().zip(reader.row(row).dense(columns.len(), buffer)) {
                    let out;
                    (out, rest) = rest.split_at_mut(output_count(knots));
                    if knots.is_empty() { out[0] = value } else { evaluate(knots, value, out) }
                }
            },
        );
        Ok(output.into())
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, self.fitted.as_ref().map(Vec::len))?;
        let mut names = Vec::new();
        for (name, knots) in input_names.iter().zip(self.fitted()?) {
            if knots.is_empty() {
                names.push(name.clone());
            } else {
                names.extend((1..=output_count(knots)).map(|spline| format!("{name}=spline {spline}")));
            }
        }
        Ok(names)
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::of(("Splines", self.knots))
    }

    fn describe(&self) -> Description {
        Description::new("Splines").with_parameter("knots", self.knots as f64)
    }
}

impl Step for Splines {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let columns = self.fitted()?;
        x.require_width(columns.len())?;
        require_memory("the formula of a model", columns.iter().map(|knots| 64 + 400 * knots.len()).sum())?;
        let expand = |(column, knots): (usize, &Vec<f64>)| {
            let own = formula.select(x, [column]);
            if knots.is_empty() { Ok(own) } else { write_splines(formula, own, knots) }
        };
        let parts = columns.iter().enumerate().map(expand).collect::<Result<Vec<_>>>()?;
        formula.join(&parts)
    }
}

saved!(Splines { knots: usize, fitted: Option<Vec<Vec<f64>>> }, |splines| {
    let is_valid = |knots: &Vec<f64>| knots.len() != 1 && knots.is_sorted_by(|a, b| a < b) && crate::util::saved::all_finite(knots);
    splines.fitted.iter().all(|columns| !columns.is_empty() && columns.iter().all(is_valid))
});
