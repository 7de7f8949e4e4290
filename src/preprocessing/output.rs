//! Checks on the input and output of a step. A step written outside this crate may return anything.

use super::Transformer;
use crate::{
    classifier::fit_plan::Internal,
    error::{Error, Result, require_length},
    linalg::{
        Matrix,
        features::{AsFeatures, Features},
    },
};

/// Transforms `x` with `step`, and checks that the output has one row for each input row and finite values. NaN is
/// allowed if `accepts_missing` is set, which means that the consumer of the output accepts missing values.
pub(super) fn transformed(
    step: &impl Transformer,
    x: &Features<'_>,
    accepts_missing: bool,
) -> Result<Matrix> {
    x.poll()?;
    checked_output(step, x, step.transform_features(x)?, accepts_missing)
}

/// Fits `step` on `x`, and returns its output for `x`, with the checks of [`transformed`].
pub(super) fn fit_transformed(
    step: &mut impl Transformer,
    x: &Features<'_>,
    (classes, weights): (Option<&[usize]>, &[f64]),
    accepts_missing: bool,
) -> Result<Matrix> {
    let output = step.fit_and_transform(x, classes, weights, Internal)?;
    checked_output(step, x, output, accepts_missing)
}

fn checked_output(
    step: &dyn Transformer,
    x: &Features<'_>,
    output: Matrix,
    accepts_missing: bool,
) -> Result<Matrix> {
    x.poll()?;
    require_length("rows from the step", output.nrows(), x.nrows())?;
    let mut checked = output.as_features().validate_for(accepts_missing);
    if let Err(Error::NonFiniteFeature { row, column, .. }) = &mut checked {
        // Report the row and, where the step passes the column through, the column of the user's input.
        let numbers: Vec<String> = (0..x.ncols()).map(|column| column.to_string()).collect();
        let names = step.output_names(&numbers).unwrap_or_default();
        if let (Ok((records, _)), Some(name)) = (x.records(), names.get(*column)) {
            let reason = "the value is missing; fill it in, or put an `Imputer` after the step";
            return Err(records.origin(x.storage_row(*row)).error(name, reason));
        }
        *column = names.get(*column).and_then(|name| name.parse().ok()).unwrap_or(*column);
        *row = x.storage_row(*row);
    }
    checked.map(|()| output)
}

/// Checks that a step is fitted and that `x` has the same width as in the fit. `fitted` is that width, if any.
pub(super) fn require_width(x: &Features<'_>, fitted: Option<usize>) -> Result<()> {
    x.check_width(fitted.ok_or(Error::NotFitted)?)
}

/// Checks that a step is fitted and that there is one name for each input column. `fitted` is the number of input
/// columns in the fit, if any.
pub(super) fn require_names(names: &[String], fitted: Option<usize>) -> Result<()> {
    require_length("names of columns", names.len(), fitted.ok_or(Error::NotFitted)?)
}
