//! A step on some of the columns.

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

/// A description lists at most so many columns.
const LISTED_COLUMNS: usize = 6;

/// Applies a step to some columns, which it gets in the given order. With no columns, the step is left out.
/// A step that centres gets a dense copy of its columns, also where an earlier step has made the rows sparse.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::Columns};
///
/// let x = array![[7.0, 1.0], [8.0, 5.0]];
/// assert_eq!(Columns::new([1], StandardScaler::new()).fit_transform(&x)?.into_dense(), array![[7.0, -1.0], [8.0, 1.0]]);
/// assert_eq!(Columns::only([1], StandardScaler::new()).fit_transform(&x)?.into_dense(), array![[-1.0], [1.0]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Columns<S> {
    columns: Vec<usize>,
    step: S,
    passes_others: bool,
    /// That of the fit.
    width: Option<usize>,
}

impl<S> Columns<S> {
    /// Passes the other columns on. The step's outputs take the places of its inputs, and any more go to the end. So unless
    /// it drops columns, the others keep their positions. A selector can drop some, and so can an encoder with reference
    /// levels that meets one level alone: for those, join [`Self::only`] steps with `beside`.
    pub fn new(columns: impl IntoIterator<Item = usize>, step: S) -> Self {
        Self { columns: columns.into_iter().collect(), step, passes_others: true, width: None }
    }

    /// Drops the other columns. Put several of these [side by side](Transformer::beside) to prepare a table.
    pub fn only(columns: impl IntoIterator<Item = usize>, step: S) -> Self {
        Self { passes_others: false, ..Self::new(columns, step) }
    }

    /// The positions of the columns.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The step.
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

    fn suit(&self, width: usize) -> bool {
        let mut seen = HashSet::new();
        self.columns.iter().all(|&column| column < width && seen.insert(column))
    }

    /// The columns of the result, among the `width` inputs followed by so many `outputs` of the step.
    fn layout(&self, width: usize, outputs: usize) -> Vec<usize> {
        let mut sources: Vec<Option<usize>> = (0..width).map(Some).collect();
        for (at, &column) in self.columns.iter().enumerate() {
            sources[column] = (at < outputs).then_some(width + at);
        }
        sources.into_iter().flatten().chain(width + self.columns.len()..width + outputs).collect()
    }
}

impl<S: Transformer + Clone> Columns<S> {
    /// Calls `work` with the step's input, and has its errors name rows and columns as `x` does.
    fn with_input<T>(&self, x: &Features<'_>, mut work: impl FnMut(&Features<'_>) -> Result<T>) -> Result<T> {
        let input = select_columns(x, &self.columns)?;
        let input = input.as_features().watched_by(&x.monitor);
        let mut result = input.validate_for(self.step.accepts_missing()).and_then(|()| work(&input));
        if let Err(Error::NeedsDense) = result
            && input.is_sparse()
        {
            step_output(input.nrows(), input.ncols(), "centre fewer columns")?;
            result = work(&input.to_dense().as_features().watched_by(&x.monitor));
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
        require(self.suit(x.ncols()), "the list of columns", format_args!("{:?}", self.columns), &expected)?;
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

    /// The step's own columns are checked by what it accepts.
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
    columns.width.is_none_or(|width| columns.suit(width))
});
