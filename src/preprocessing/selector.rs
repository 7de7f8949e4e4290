//! Feature selection: keeps a subset of the columns.

use super::{
    Transformer,
    combined::fit_by_learning,
    output::{require_names, require_width},
    relevance::{chi_squared, f_statistics, lasso_magnitudes},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require, require_length},
    formula::{Formula, Step, Value},
    linalg::{
        Matrix, columns::select_columns, features::Features, moments::Moments, need::MemoryEstimate,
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

/// Selects columns by a rule that is applied to the training data, and keeps them in their original order.
///
/// Every rule except [`by_variance`](Self::by_variance) needs the class labels, so fit the selector in a
/// [`Pipeline`](super::Pipeline) or with [`fit_labelled`](Transformer::fit_labelled).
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
#[doc(alias("SelectKBest", "feature_selection"))]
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
    /// Creates a selector that keeps the columns whose variance is above `threshold`. A threshold of 0 drops only the
    /// constant columns.
    #[doc(alias = "VarianceThreshold")]
    pub fn by_variance(threshold: f64) -> Self {
        Self { rule: Rule::Variance(threshold), fitted: None }
    }

    /// Creates a selector that keeps the `count` columns with the largest ANOVA F statistic between the classes, or all
    /// columns if there are fewer. Ties go to the earlier column.
    #[doc(alias("f_classif", "anova"))]
    pub fn by_f_test(count: usize) -> Self {
        Self { rule: Rule::FTest(count), fitted: None }
    }

    /// Creates a selector that keeps the `count` columns with the largest χ² statistic against the classes, or all
    /// columns if there are fewer. Ties go to the earlier column. It is for counts and other features that are never
    /// negative.
    #[doc(alias = "chi2")]
    pub fn by_chi_squared(count: usize) -> Self {
        Self { rule: Rule::ChiSquared(count), fitted: None }
    }

    /// Creates a selector that keeps the columns with a non-zero coefficient in an L1-penalised logistic regression.
    /// `c` is the inverse strength of the penalty, so a smaller value tends to keep fewer. Scale the columns first.
    #[doc(alias = "SelectFromModel")]
    pub fn by_lasso(c: f64) -> Self {
        Self { rule: Rule::Lasso(c), fitted: None }
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The indices of the columns that are kept, in ascending order.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias = "get_support")]
    pub fn selected(&self) -> Result<&[usize]> {
        Ok(&self.fitted()?.selected)
    }

    /// The score of each input column. Depending on the rule, it is the variance, the F or χ² statistic, or the largest
    /// absolute lasso coefficient.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    #[doc(alias("scores_", "variances_"))]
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
            Rule::Variance(threshold) => {
                require(threshold >= 0.0, "the variance threshold", threshold, "at least 0")?;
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
            Rule::Lasso(c) => lasso_magnitudes(x, classes()?, weights, c),
        }
    }

    fn learn(&mut self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<()> {
        require_length("weights", weights.len(), x.nrows())?;
        MemoryEstimate::per_row(4)
            .per_column(10)
            .copies(x.is_sparse().into())
            .plus(2 * x.ncols())
            .require("a selector", x)?;
        let used = WithoutEmptyColumns::of(x);
        let mut scores = vec![0.0; x.ncols()];
        used.columns()
            .zip(self.score(&used.features().with_monitor(&x.monitor), classes, weights)?)
            .for_each(|(column, score)| scores[column] = score);
        if !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::Overflow { what: "the spread of a column" });
        }
        require_memory("the ranks of the columns", 5 * scores.len())?;
        let above = |threshold: f64| (0..scores.len()).filter(|&column| scores[column] > threshold).collect();
        let (selected, hint): (Vec<usize>, _) = match self.rule {
            Rule::Variance(threshold) => (above(threshold), "lower the variance threshold"),
            Rule::Lasso(_) => (above(0.0), "raise its C"),
            Rule::FTest(count) | Rule::ChiSquared(count) => {
                (best(&scores, count), "give it at least one column")
            }
        };
        if selected.is_empty() {
            return Err(Error::unsupported("the selector keeps no column", hint));
        }
        self.fitted = Some(Fitted { scores, selected });
        Ok(())
    }
}

/// The indices of the `count` highest `scores`, in ascending order. Scores are compared as `f32`, so that rounding
/// error does not decide a tie.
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
            Rule::Variance(threshold) => ("variance", "least_variance", threshold),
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
