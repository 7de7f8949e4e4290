//! Checks what goes into a step and what comes out of it, as a step from outside the crate may do anything.

use super::Transformer;
use crate::{
    error::{Error, Result, require_length},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
};

/// The step's output, checked as input is. NaN passes if what follows `accepts_missing` values.
pub(super) fn transformed(
    step: &impl Transformer,
    x: &Features<'_>,
    accepts_missing: bool,
) -> Result<Matrix> {
    x.poll()?;
    let output = step.transform_features(x)?;
    x.poll()?;
    require_length("rows from the step", output.nrows(), x.nrows())?;
    let mut checked = output.as_features().validate_for(accepts_missing);
    if let Err(Error::NonFiniteFeature { row, column, .. }) = &mut checked {
        // The user knows the value by its place in the input.
        let numbers: Vec<String> = (0..x.ncols()).map(|column| column.to_string()).collect();
        let names = step.output_names(&numbers).unwrap_or_default();
        *column = names.get(*column).and_then(|name| name.parse().ok()).unwrap_or(*column);
        *row = x.storage_row(*row);
    }
    checked.map(|()| output)
}

/// The width of a step's fit, which `x` must have.
pub(super) fn require_width(x: &Features<'_>, fitted: Option<usize>) -> Result<()> {
    x.check_width(fitted.ok_or(Error::NotFitted)?)
}

/// The same for the names of the columns.
pub(super) fn require_names(names: &[String], fitted: Option<usize>) -> Result<()> {
    require_length("names of columns", names.len(), fitted.ok_or(Error::NotFitted)?)
}
