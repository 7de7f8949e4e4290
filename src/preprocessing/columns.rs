//! Applies a step to a subset of the columns.

use std::collections::HashSet;

use super::{
    Transformer,
    combined::{fit_by_learning, fit_step},
    output::{require_names, require_width, transformed},
};
use crate::{
    classifier::{
        description::Description,
        fit_plan::{Internal, StepPlan},
    },
    error::{Error, Result, require},
    formula::{Formula, Step, Value},
    linalg::{
        Matrix,
        columns::{join_two, select_columns},
        features::{AsFeatures, Features},
    },
    util::memory::{require_memory, step_output},
};

/// The maximum number of column indices that a description lists. With more it gives their count, to stay short.
const LISTED_COLUMNS: usize = 6;

/// Applies a step to a subset of the columns, like one entry of scikit-learn's `ColumnTransformer`.
///
/// The step receives the columns in the order given. If the list is empty, the step is skipped. A step that centres
/// receives a dense copy of its columns, even if an earlier step has made the rows sparse.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::Columns};
///
/// let x = array![[7.0, 1.0], [8.0, 5.0]];
/// assert_eq!(Columns::new([1], StandardScaler::new()).fit_transform(&x)?.into_dense(), array![[7.0, -1.0], [8.0, 1.0]]);
/// assert_eq!(Columns::only([1], StandardScaler::new()).fit_transform(&x)?.into_dense(), array![[-1.0], [1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("ColumnTransformer", "make_column_transformer"))]
#[derive(Clone, Debug)]
pub struct Columns<S> {
    columns: Vec<usize>,
    step: S,
    passes_others: bool,
    /// The number of input columns in the fit, or `None` before a fit.
    width: Option<usize>,
}

impl<S> Columns<S> {
    /// Applies `step` to the `columns` with these indices, and passes the other columns through.
    ///
    /// The step's outputs replace its inputs one for one, in the order of `columns`, and any extra outputs are
    /// appended. So the other columns keep their positions, unless the step has fewer outputs than inputs.
    ///
    /// That can happen with a [`FeatureSelector`](super::FeatureSelector). It can also happen with a
    /// [`OneHotEncoder`](super::OneHotEncoder) that uses reference levels, because a column with a single level in
    /// training has no output. For these, combine [`Self::only`] steps with [`beside`](Transformer::beside).
    #[doc(alias = "passthrough")]
    pub fn new(columns: impl IntoIterator<Item = usize>, step: S) -> Self {
        Self { columns: columns.into_iter().collect(), step, passes_others: true, width: None }
    }

    /// Applies `step` to the `columns` with these indices, and drops the other columns. To treat the columns of a table
    /// in different ways, combine several of these with [`beside`](Transformer::beside).
    pub fn only(columns: impl IntoIterator<Item = usize>, step: S) -> Self {
        Self { passes_others: false, ..Self::new(columns, step) }
    }

    /// The indices of the input columns that the step is applied to.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The step that is applied to the chosen columns.
    pub fn step(&self) -> &S {
        &self.step
    }

    pub(crate) fn converted<T>(self) -> Columns<T>
    where
        S: Into<T>,
    {
        let Self { columns, step, passes_others, width } = self;
        Columns { columns, step: step.into(), passes_others, width }
    }

    /// Whether the chosen columns are distinct and all below `width`.
    fn has_valid_columns(&self, width: usize) -> bool {
        let mut seen = HashSet::new();
        self.columns.iter().all(|&column| column < width && seen.insert(column))
    }

    /// The source of each column of the result. A source is an index into the `width` input columns followed by the
    /// step's `outputs` output columns.
    fn layout(&self, width: usize, outputs: usize) -> Vec<usize> {
        let mut sources: Vec<Option<usize>> = (0..width).map(Some).collect();
        for (at, &column) in self.columns.iter().enumerate() {
            sources[column] = (at < outputs).then_some(width + at);
        }
        sources.into_iter().flatten().chain(width + self.columns.len()..width + outputs).collect()
    }
}

impl<S: Transformer + Clone> Columns<S> {
    /// Calls `work` on the chosen columns of `x`, and retries on a dense copy if it needs dense input. An error about a
    /// non-finite value gets the row and column indices of `x`.
    fn with_input<T>(&self, x: &Features<'_>, mut work: impl FnMut(&Features<'_>) -> Result<T>) -> Result<T> {
        let input = select_columns(x, &self.columns)?;
        let input = input.as_features().with_monitor(&x.monitor);
        let mut result = input.validate_for(self.step.accepts_missing()).and_then(|()| work(&input));
        if let Err(Error::NeedsDense) = result
            && input.is_sparse()
        {
            step_output(input.nrows(), input.ncols(), "centre fewer columns")?;
            result = work(&input.to_dense().as_features().with_monitor(&x.monitor));
        }
        if let Err(Error::NonFiniteFeature { row, column, .. }) = &mut result
            && *row < x.nrows()
        {
            *row = x.storage_row(*row);
            *column = self.columns.get(*column).copied().unwrap_or(*column);
        }
        result
    }

    fn learn(&mut self, x: &Features<'_>, classes: Option<&[usize]>, weights: &[f64]) -> Result<()> {
        let expected = format!("distinct, and below the width of {}", x.ncols());
        require(
            self.has_valid_columns(x.ncols()),
            "the list of columns",
            format_args!("{:?}", self.columns),
            &expected,
        )?;
        let mut step = self.step.clone();
        if !self.columns.is_empty() {
            self.with_input(x, |input| fit_step(&mut step, input, classes, weights))?;
        }
        self.step = step;
        self.width = Some(x.ncols());
        Ok(())
    }
}

impl<S: Transformer + Clone> Transformer for Columns<S> {
    fit_by_learning!();

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.width)?;
        let output = match self.columns[..] {
            [] => select_columns(x, &[])?,
            _ => self.with_input(x, |input| transformed(&self.step, input, true))?,
        };
        if !self.passes_others {
            return Ok(output);
        }
        require_memory("the order of a step's columns", 4 * (x.ncols() + output.ncols()))?;
        let layout = self.layout(x.ncols(), output.ncols());
        select_columns(&join_two(x, &output)?.as_features(), &layout)
    }

    /// Always `true`. NaN in the chosen columns is rejected later, if the inner step does not accept it.
    fn accepts_missing(&self) -> bool {
        true
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, self.width)?;
        let own: Vec<String> = self.columns.iter().map(|&column| input_names[column].clone()).collect();
        let outputs = if own.is_empty() { own } else { self.step.output_names(&own)? };
        if !self.passes_others {
            return Ok(outputs);
        }
        let all = [input_names, &outputs].concat();
        Ok(self.layout(input_names.len(), outputs.len()).into_iter().map(|at| all[at].clone()).collect())
    }

    fn fit_plan(&self, internal: Internal) -> StepPlan {
        StepPlan::of_parts(
            ("Columns", self.columns.clone(), self.passes_others),
            [self.step.fit_plan(internal)],
        )
    }

    fn describe(&self) -> Description {
        let step = self.step.describe();
        let only = if self.passes_others { "" } else { "only " };
        let name = match self.columns.len() {
            ..=LISTED_COLUMNS => format!("({step}) on {only}{:?}", self.columns),
            count => format!("({step}) on {only}{count} columns"),
        };
        Description::of_steps(name, vec![step])
    }
}

impl<S: Step> Step for Columns<S> {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        x.require_width(self.width.ok_or(Error::NotFitted)?)?;
        let own = formula.select(x, self.columns.iter().copied());
        let output = if self.columns.is_empty() { own } else { self.step.write_step(formula, own)? };
        if !self.passes_others {
            return Ok(output);
        }
        let all = formula.join(&[x, output])?;
        require_memory("the order of a step's columns", 2 * all.width)?;
        Ok(formula.select(all, self.layout(x.width, output.width)))
    }
}

saved!(Columns<S> { columns: Vec<usize>, step: S, passes_others: bool, width: Option<usize> }, |columns| {
    columns.width.is_none_or(|width| columns.has_valid_columns(width))
});
