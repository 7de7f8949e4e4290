//! The logarithm, for columns with a long tail.

use super::{
    Transformer,
    output::{require_names, require_width},
};
use crate::{
    classifier::fit_plan::{Internal, StepPlan},
    error::{Error, Result},
    formula::{Condition, Formula, Function, Step, Value},
    linalg::{Matrix, features::Features, need::require_copy},
};

/// Replaces each value x by ln(1 + x), which shortens the long tail of counts and amounts. Zeros stay zeros, so sparse
/// input stays sparse.
///
/// A value of −1 or less is an error. Choose the columns that have none with [`Columns`](super::Columns).
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*, preprocessing::Logarithm};
///
/// assert_eq!(Logarithm::new().fit_transform(&array![[0.0, 1.0]])?.into_dense(), array![[0.0, 2f64.ln()]]);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("log1p", "step_log"))]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logarithm {
    width: Option<usize>,
}

impl Logarithm {
    /// Creates an unfitted step.
    pub fn new() -> Self {
        Self::default()
    }
}

fn require_in_domain(x: &Features<'_>) -> Result<()> {
    match x.first_invalid(|value| Condition::AboveMinusOne.holds(value)) {
        Some((row, column, value)) => Err(Error::no_logarithm(row, column, value)),
        None => Ok(()),
    }
}

impl Transformer for Logarithm {
    fn fit_features(&mut self, x: &Features<'_>, _: &[f64]) -> Result<()> {
        require_in_domain(x)?;
        self.width = Some(x.ncols());
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        require_width(x, self.width)?;
        require_in_domain(x)?;
        require_copy(x)?;
        Ok(x.map_values(|_, value| value.ln_1p()))
    }

    fn output_names(&self, input_names: &[String]) -> Result<Vec<String>> {
        require_names(input_names, self.width)?;
        Ok(input_names.iter().map(|name| format!("{name} (log)")).collect())
    }

    fn fit_plan(&self, _: Internal) -> StepPlan {
        StepPlan::low_memory("Logarithm")
    }
}

impl Step for Logarithm {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        x.require_width(self.width.ok_or(Error::NotFitted)?)?;
        let checked = formula.require(x, Condition::AboveMinusOne);
        Ok(formula.map(checked, Function::Ln1p))
    }
}

saved!(Logarithm { width: Option<usize> });
