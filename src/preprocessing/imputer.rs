//! Filling in missing values.

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{Formula, Function, Operation, Step, Value},
    linalg::{
        Matrix,
        columns::{Distribution, join_two, select_columns},
        constant::ConstantColumns,
        features::{AsFeatures, Features},
        need::require_copy,
    },
    numeric::quantile::{WEIGHT_ROUNDING, quantile},
    util::memory::require_memory,
};

/// The peak memory of a fit for each column, in 8-byte numbers. It is used to check the memory in advance.
const NUMBERS_PER_COLUMN: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Strategy {
    Mean,
    Median,
    MostFrequent,
    Constant(f64),
}

/// The result of fitting one column.
#[derive(Clone, Copy, Default)]
struct Summary {
    /// The value to fill in, or `None` if all training values are missing.
    fill: Option<f64>,
    has_missing: bool,
}

impl Strategy {
    fn summaries(self, x: &Features<'_>, weights: &[f64]) -> Result<Vec<Summary>> {
        let fill: fn(&[(f64, f64)]) -> Option<f64> = match self {
            Self::Mean => return Ok(means(x, weights)),
            Self::Constant(value) => {
                let constant = |column: Summary| Summary { fill: column.fill.and(Some(value)), ..column };
                return Ok(means(x, weights).into_iter().map(constant).collect());
            }
            Self::Median => |values| quantile(values, 0.5),
            Self::MostFrequent => |values| {
                let is_more_frequent =
                    |best: &(f64, f64), next: &(f64, f64)| next.1 > best.1 * (1.0 + WEIGHT_ROUNDING);
                values
                    .iter()
                    .reduce(|best, next| if is_more_frequent(best, next) { next } else { best })
                    .map(|found| found.0)
            },
        };
        let mut summaries = Vec::with_capacity(x.ncols());
        Distribution::for_each_column(x, weights, |_, Distribution { values, missing }| {
            summaries.push(Summary { fill: fill(&values), has_missing: missing > 0.0 });
            Ok(())
        })?;
        Ok(summaries)
    }
}

/// The summary of each column, with the weighted mean of its known values as the fill. It takes one pass over `x`.
fn means(x: &Features<'_>, weights: &[f64]) -> Vec<Summary> {
    /// Running sums for one column. Values are taken relative to the first known value, so that the mean of a constant
    /// column is exact.
    #[derive(Clone, Copy, Default)]
    struct Sums {
        first: Option<f64>,
        sum: f64,
        known_weight: f64,
        missing_weight: f64,
        rows: usize,
    }
    let total: f64 = weights.iter().sum();
    let (mut columns, mut reader) = (vec![Sums::default(); x.ncols()], x.reader());
    for (row, weight) in weights.iter().map(|weight| weight / total).enumerate() {
        reader.row(row).for_each(|column, value| {
            let sums = &mut columns[column];
            sums.rows += 1;
            if value.is_nan() {
                sums.missing_weight += weight;
            } else {
                sums.sum += weight * (value - *sums.first.get_or_insert(value));
                sums.known_weight += weight;
            }
        });
    }
    let summary = |Sums { first, sum, known_weight, missing_weight, rows }| {
        // Sparse rows leave their zeros out.
        let has_zeros = rows < weights.len();
        let zero_weight =
            if has_zeros { (1.0 - known_weight - missing_weight).max(f64::MIN_POSITIVE) } else { 0.0 };
        let mean = |first: f64| (first + sum / known_weight) * (known_weight / (known_weight + zero_weight));
        Summary { fill: first.map(mean).or(has_zeros.then_some(0.0)), has_missing: missing_weight > 0.0 }
    };
    columns.into_iter().map(summary).collect()
}

/// Replaces each missing value (NaN) by a value learnt for its column, like scikit-learn's `SimpleImputer`.
///
/// A column that has only NaNs in training is kept, but nothing is known about its values. So every row of it is set to
/// 0, or to the value given to [`Imputer::constant`], even where later input has a number.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::Imputer};
///
/// let filled = Imputer::median().with_indicators(true).fit_transform(&array![[1.0], [f64::NAN], [5.0]])?;
/// assert_eq!(filled.into_dense(), array![[1.0, 0.0], [3.0, 1.0], [5.0, 0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("SimpleImputer", "impute", "fillna"))]
#[derive(Clone, Debug, PartialEq)]
pub struct Imputer {
    strategy: Strategy,
    indicators: bool,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    fills: Vec<f64>,
    /// The columns that get a missing-value indicator, in ascending order.
    indicated: Vec<usize>,
    /// The columns that had only NaNs in training, in ascending order.
    #[cfg_attr(feature = "serde", serde(default))]
    unknown: Vec<usize>,
}

impl Fitted {
    /// The columns that had only NaNs in training, with their fill values.
    fn unknown_columns(&self) -> ConstantColumns {
        let values = self.unknown.iter().map(|&column| (column as u32, self.fills[column]));
        ConstantColumns::with_values(self.fills.len(), values.collect())
    }
}

impl Imputer {
    fn of(strategy: Strategy) -> Self {
        Self { strategy, indicators: false, fitted: None }
    }

    /// Creates an imputer that fills in each column's training mean.
    pub fn mean() -> Self {
        Self::of(Strategy::Mean)
    }

    /// Creates an imputer that fills in each column's training median.
    pub fn median() -> Self {
        Self::of(Strategy::Median)
    }

    /// Creates an imputer that fills in each column's most frequent training value, which suits category codes. Ties go
    /// to the smallest value.
    #[doc(alias = "mode")]
    pub fn most_frequent() -> Self {
        Self::of(Strategy::MostFrequent)
    }

    /// Creates an imputer that fills in `value`, which must be finite.
    #[doc(alias = "fill_value")]
    pub fn constant(value: f64) -> Self {
        Self::of(Strategy::Constant(value))
    }

    /// Sets whether to append an indicator column for each column that has a NaN in training. The indicator is 1 where
    /// the value was missing, and 0 elsewhere. The default is `false`.
    #[doc(alias("add_indicator", "MissingIndicator"))]
    #[must_use]
    pub fn with_indicators(self, indicators: bool) -> Self {
        Self { indicators, fitted: None, ..self }
    }

    /// Whether missing-value indicator columns are appended to the output.
    pub fn indicators(&self) -> bool {
        self.indicators
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The value that replaces NaN in each column.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "statistics_")]
    pub fn fills(&self) -> Result<&[f64]> {
        Ok(&self.fitted()?.fills)
    }
}

impl Transformer for Imputer {
    fn fit_features(&mut self, x: &Features<'_>, weights: &[f64]) -> Result<()> {
        if let Strategy::Constant(value) = self.strategy {
            require(value.is_finite(), "the value to fill in", value, "finite")?;
        }
        require_length("weights", weights.len(), x.nrows())?;
        require_memory("an imputer", NUMBERS_PER_COLUMN * x.ncols())?;
        let summaries = self.strategy.summaries(x, weights)?;
        let columns = |test: &dyn Fn(Summary) -> bool| {
            (0..x.ncols()).filter(|&column| test(summaries[column])).collect()
        };
        let for_unknown = if let Strategy::Constant(value) = self.strategy { value } else { 0.0 };
        self.fitted = Some(Fitted {
            fills: summaries.iter().map(|column| column.fill.unwrap_or(for_unknown) + 0.0).collect(),
            indicated: columns(&|column| self.indicators && column.has_missing),
            unknown: columns(&|column| column.fill.is_none()),
        });
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let fitted @ Fitted { fills, indicated, .. } = self.fitted()?;
        require_width(x, Some(fills.len()))?;
        require_copy(x)?;
        let filled = x.map_values(|column, value| if value.is_nan() { fills[column] } else { value });
        let filled = fitted.unknown_columns().restore(&filled.as_features())?.into_copy().unwrap_or(filled);
        if indicated.is_empty() {
            return Ok(filled);
        }
        let mut indicators = select_columns(x, indicated)?;
        indicators
            .change_rows(|_, values| values.iter_mut().for_each(|value| *value = value.is_nan().into()));
        join_two(&filled, &indicators)
    }

    fn accepts_missing(&self) -> bool {
        true
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        let Fitted { fills, indicated, .. } = self.fitted()?;
        require_names(input_names, Some(fills.len()))?;
        let indicators = indicated.iter().map(|&column| format!("{} missing", input_names[column]));
        Ok(input_names.iter().cloned().chain(indicators).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { strategy, indicators, fitted: _ } = self;
        StepPlan::low_memory(("Imputer", *strategy, *indicators))
    }

    fn describe(&self) -> Description {
        let description = Description::new("Imputer");
        let description = match self.strategy {
            Strategy::Mean => description.with_option("mean"),
            Strategy::Median => description.with_option("median"),
            Strategy::MostFrequent => description.with_option("most frequent"),
            Strategy::Constant(value) => description.with_parameter("constant", value),
        };
        description.with_option_if(self.indicators, "indicators")
    }
}

impl Step for Imputer {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        let fitted @ Fitted { fills, indicated, .. } = self.fitted()?;
        let filled = formula.push(Operation::Fill(fills.clone()), &[x.require_width(fills.len())?], x.width);
        let filled = formula.restore(filled, &fitted.unknown_columns())?;
        let with_missing = formula.select(x, indicated.iter().copied());
        let indicators = formula.map(with_missing, Function::IsMissing);
        formula.join(&[filled, indicators])
    }
}

saved!(Imputer { strategy: Strategy, indicators: bool, fitted: Option<Fitted> }, |imputer| {
    imputer.fitted.iter().all(|Fitted { fills, indicated, unknown }| {
        crate::util::saved::all_finite(fills) && [indicated, unknown].iter().all(|columns| crate::util::saved::ascend_below(columns, fills.len()))
    })
});
