//! Keeping only some of the columns.

use super::{
    Transformer,
    combined::fit_by_learning,
    output::{require_names, require_width},
    relevance::{chi_squared, f_statistics, lasso_sizes},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{Formula, Step, Value},
    linalg::{
        Matrix, columns::select_columns, features::Features, moments::Moments, need::Need,
        used_columns::WithoutEmptyColumns,
    },
    util::{memory::require_memory, sorting::sort_by_number},
};

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Rule {
    Variance(f64),
    FTest(usize),
    ChiSquared(usize),
    Lasso(f64),
}

/// Keeps the columns that a rule chooses in training, in their order. All rules but the variance need the classes, which a
/// [`Pipeline`](super::Pipeline) or [`fit_labelled`](Transformer::fit_labelled) gives.
///
/// ```
/// use maxmargin::{datasets, prelude::*, preprocessing::FeatureSelector};
///
/// let (x, y) = datasets::iris();
/// let mut model = Pipeline::new(FeatureSelector::by_f_test(2), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// assert_eq!(model.step().selected()?, [2, 3]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureSelector {
    rule: Rule,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    scores: Vec<f64>,
    selected: Vec<usize>,
}

impl FeatureSelector {
    /// Keeps the columns whose variance is above `least`. With 0, that drops the constant ones.
    pub fn by_variance(least: f64) -> Self {
        Self { rule: Rule::Variance(least), fitted: None }
    }

    /// Keeps the `count` columns with the largest F statistic between the classes, or all if there are fewer. Of equally good
    /// ones, the first.
    pub fn by_f_test(count: usize) -> Self {
        Self { rule: Rule::FTest(count), fitted: None }
    }

    /// The same by χ², for counts and other columns that are never negative.
    pub fn by_chi_squared(count: usize) -> Self {
        Self { rule: Rule::ChiSquared(count), fitted: None }
    }

    /// Keeps the columns that a logistic regression with an L1 penalty and this C uses. Scale the columns first.
    pub fn by_lasso(c: f64) -> Self {
        Self { rule: Rule::Lasso(c), fitted: None }
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The columns that are kept, ascending.
    ///
    /// # Errors
    /// No fit.
    pub fn selected(&self) -> Result<&[usize]> {
        Ok(&self.fitted()?.selected)
    }

    /// For each column of the input: its variance, its statistic, or its largest absolute coefficient.
    ///
    /// # Errors
    /// No fit.
    pub fn scores(&self) -> Result<&[f64]> {
        Ok(&self.fitted()?.scores)
    }

    fn score(&self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<Vec<f64>> {
        let classes = || {
            let classes = classes.ok_or_else(|| {
                Error::unsupported(
                    "this selector needs the classes",
                    "put it in a `Pipeline`, or use `fit_labelled`",
                )
            })?;
            require_length("labels", classes.len(), x.nrows()).map(|()| classes)
        };
        match self.rule {
            Rule::Variance(least) => {
                require(least >= 0.0, "the least variance", least, "at least 0")?;
                let moments = Moments::of(x, weights);
                Ok((0..x.ncols())
                    .map(|column| if moments.is_constant(column) { 0.0 } else { moments.variances[column] })
                    .collect())
            }
            Rule::FTest(0) | Rule::ChiSquared(0) => {
                Err(Error::invalid_parameter("the number of columns to keep", 0, "at least 1"))
            }
            Rule::FTest(_) => Ok(f_statistics(x, classes()?, weights)),
            Rule::ChiSquared(_) => chi_squared(x, classes()?, weights),
            Rule::Lasso(c) => lasso_sizes(x, classes()?, weights, c),
        }
    }

    fn learn(&mut self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<()> {
        require_length("weights", weights.len(), x.nrows())?;
        Need::per_row(4)
            .per_column(10)
            .copies(x.is_sparse().into())
            .plus(2 * x.ncols())
            .require("a selector", x)?;
        let used = WithoutEmptyColumns::of(x);
        let mut scores = vec![0.0; x.ncols()];
        used.columns()
            .zip(self.score(&used.features().watched_by(&x.monitor), classes, weights)?)
            .for_each(|(column, score)| scores[column] = score);
        if !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::Overflow { what: "the spread of a column" });
        }
        require_memory("the ranks of the columns", 4 * scores.len())?;
        let above = |least: f64| (0..scores.len()).filter(|&column| scores[column] > least).collect();
        let (selected, hint): (Vec<usize>, _) = match self.rule {
            Rule::Variance(least) => (above(least), "lower the least variance"),
            Rule::Lasso(_) => (above(0.0), "raise its C"),
            Rule::FTest(count) | Rule::ChiSquared(count) => (best(&scores, count), "give it some"),
        };
        if selected.is_empty() {
            return Err(Error::unsupported("the selector keeps no column", hint));
        }
        self.fitted = Some(Fitted { scores, selected });
        Ok(())
    }
}

/// The ascending places of the `count` highest scores. Those that differ only by rounding are equal.
fn best(scores: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    sort_by_number(&mut order, |&column| -f64::from(scores[column] as f32));
    order.truncate(count);
    order.sort_unstable();
    order
}

impl Transformer for FeatureSelector {
    fit_by_learning!();

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, Some(self.scores()?.len()))?;
        select_columns(x, self.selected()?)
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, Some(self.scores()?.len()))?;
        Ok(self.selected()?.iter().map(|&column| input_names[column].clone()).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        let Self { rule, fitted: _ } = self;
        StepPlan::of(("FeatureSelector", *rule))
    }

    fn describe(&self) -> Description {
        let (rule, parameter, value) = match self.rule {
            Rule::Variance(least) => ("variance", "least_variance", least),
            Rule::FTest(count) => ("F test", "columns", count as f64),
            Rule::ChiSquared(count) => ("χ²", "columns", count as f64),
            Rule::Lasso(c) => ("lasso", "lasso_c", c),
        };
        Description::new(format!("FeatureSelector ({rule})")).with_parameter(parameter, value)
    }
}

impl Step for FeatureSelector {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        Ok(formula.select(x.require_width(self.scores()?.len())?, self.selected()?.iter().copied()))
    }
}

saved!(FeatureSelector { rule: Rule, fitted: Option<Fitted> }, |selector| {
    selector.fitted.iter().all(|fitted| crate::util::saved::ascend_below(&fitted.selected, fitted.scores.len()))
});
