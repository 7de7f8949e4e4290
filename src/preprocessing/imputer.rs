//! Filling in missing values.

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::description::Description,
    error::{Error, Result, require, require_length},
    formula::{Formula, Function, Operation, Step, Value},
    linalg::{
        Matrix,
        columns::{Distribution, join_two, select_columns},
        constant::ConstantColumns,
        features::{AsFeatures, Features},
        memory::require_room,
        quantile::{WEIGHT_ROUNDING, quantile},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Strategy {
    Mean,
    Median,
    MostFrequent,
    Constant(f64),
}

impl Strategy {
    fn fill(self, distribution: &Distribution) -> f64 {
        let values = &distribution.values;
        let total: f64 = values.iter().map(|value| value.1).sum();
        let value = |found: Option<&(f64, f64)>| found.map_or(0.0, |found| found.0);
        match self {
            Self::Constant(value) => value,
            Self::Mean => values.iter().map(|(value, weight)| weight / total * value).sum::<f64>() + 0.0,
            Self::Median => quantile(values, 0.5).unwrap_or(0.0),
            Self::MostFrequent => value(
                values
                    .iter()
                    .reduce(|best, next| if next.1 > best.1 * (1.0 + WEIGHT_ROUNDING) { next } else { best }),
            ),
        }
    }
}

/// Replaces each NaN by a value that it learns for the column. A column that has only NaNs in training gets 0, or the
/// constant, in every row, as nothing is known about its values.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::Imputer};
///
/// let filled = Imputer::median().with_indicators(true).fit_transform(&array![[1.0], [f64::NAN], [5.0]])?;
/// assert_eq!(filled.into_dense(), array![[1.0, 0.0], [3.0, 1.0], [5.0, 0.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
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
    /// The ascending columns that get an indicator.
    indicated: Vec<usize>,
    /// The ascending columns that had only NaNs.
    #[cfg_attr(feature = "serde", serde(default))]
    unknown: Vec<usize>,
}

impl Fitted {
    /// The columns that had only NaNs, with their fills.
    fn unknown_columns(&self) -> ConstantColumns {
        let values = self.unknown.iter().map(|&column| (column as u32, self.fills[column]));
        ConstantColumns::with_values(self.fills.len(), values.collect())
    }
}

impl Imputer {
    fn of(strategy: Strategy) -> Self {
        Self { strategy, indicators: false, fitted: None }
    }

    /// Fills in the mean.
    pub fn mean() -> Self {
        Self::of(Strategy::Mean)
    }

    /// Fills in the median.
    pub fn median() -> Self {
        Self::of(Strategy::Median)
    }

    /// Fills in the commonest value, as suits codes of categories. Of equally common ones, the smallest.
    pub fn most_frequent() -> Self {
        Self::of(Strategy::MostFrequent)
    }

    /// Fills in this value.
    pub fn constant(value: f64) -> Self {
        Self::of(Strategy::Constant(value))
    }

    /// Sets whether each column with a NaN in training gets one more at the end, which is 1 where the value was missing.
    #[must_use]
    pub fn with_indicators(self, indicators: bool) -> Self {
        Self { indicators, fitted: None, ..self }
    }

    /// Whether there are such columns.
    pub fn indicators(&self) -> bool {
        self.indicators
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// What is filled into each column.
    ///
    /// # Errors
    /// No fit.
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
        require_room("an imputer", x.ncols())?;
        let mut fitted =
            Fitted { fills: Vec::with_capacity(x.ncols()), indicated: Vec::new(), unknown: Vec::new() };
        for (column, distribution) in Distribution::of_columns(x, weights).enumerate() {
            fitted.fills.push(self.strategy.fill(&distribution));
            fitted.unknown.extend(distribution.values.is_empty().then_some(column));
            fitted.indicated.extend((self.indicators && distribution.missing > 0.0).then_some(column));
        }
        self.fitted = Some(fitted);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        let fitted @ Fitted { fills, indicated, .. } = self.fitted()?;
        require_width(x, Some(fills.len()))?;
        let filled = x.map_values(|column, value| if value.is_nan() { fills[column] } else { value });
        let filled = fitted.unknown_columns().restore(&filled.as_features())?.into_copy().unwrap_or(filled);
        if indicated.is_empty() {
            return Ok(filled);
        }
        join_two(
            &filled,
            &select_columns(x, indicated).as_features().map_values(|_, value| value.is_nan().into()),
        )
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

    fn describe(&self) -> Description {
        let description = Description::lean("Imputer").complete();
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
        let with_gaps = formula.select(x, indicated.iter().copied());
        let indicators = formula.map(with_gaps, Function::IsMissing);
        formula.join(&[filled, indicators])
    }
}

saved!(Imputer { strategy: Strategy, indicators: bool, fitted: Option<Fitted> }, |imputer| {
    imputer.fitted.iter().all(|Fitted { fills, indicated, unknown }| {
        crate::saved::all_finite(fills) && [indicated, unknown].iter().all(|columns| crate::saved::ascend_below(columns, fills.len()))
    })
});
