//! Checks that memory is available before it is needed, because Rust aborts the process when an allocation fails.
//!
//! Each operation that allocates in proportion to its input first checks an estimate of its peak use. `tests/memory`
//! runs every kind of operation under many memory limits, and so detects an estimate that is too low.

use ndarray::Array2;

use crate::error::{Error, Result};

/// The maximum number of coefficients in one model. They take 8 GB.
pub(crate) const MAX_COEFFICIENTS: usize = 1 << 30;

/// The maximum number of values in the output of a step that expands its input. They take 8 GB.
pub(crate) const MAX_OUTPUT_VALUES: usize = 1 << 30;

/// Requests for fewer 8-byte numbers than this are not checked, because a check takes a microsecond.
const MIN_CHECKED_NUMBERS: usize = 1 << 13;
/// A request is increased by its size divided by this, as a margin for the small allocations that follow it.
const MARGIN_DIVISOR: usize = 8;

const HINT: &str = "use fewer columns or classes, for instance by hashing the columns into fewer";
const HINT_FOR_WORK: &str = "give it more memory, or use fewer rows, columns or classes, for instance by hashing the columns into fewer";

fn refused(what: &'static str, count: usize, hint: &str) -> Error {
    let megabytes = count.div_ceil((1 << 20) / size_of::<f64>());
    Error::OutOfMemory { what, megabytes, cure: hint.into() }
}

/// A matrix of zeros, or [`Error::OutOfMemory`] with `what` and `hint`. Pages that are never written take no physical
/// memory.
pub(crate) fn zeros(what: &'static str, rows: usize, columns: usize, hint: &str) -> Result<Array2<f64>> {
    let count = rows.saturating_mul(columns);
    require_memory(what, count).map_err(|_| refused(what, count, hint))?;
    let zeros = bytemuck::allocation::try_zeroed_vec(count).map_err(|()| refused(what, count, hint))?;
    Ok(Array2::from_shape_vec((rows, columns), zeros).expect("the length is rows × columns"))
}

pub(crate) fn zero_coefficients(rows: usize, columns: usize) -> Result<Array2<f64>> {
    if rows.saturating_mul(columns) > MAX_COEFFICIENTS {
        return Err(Error::too_large("coefficients", MAX_COEFFICIENTS, HINT));
    }
    zeros("the model", rows, columns, HINT)
}

pub(crate) fn step_output(rows: usize, columns: usize, hint: &str) -> Result<Array2<f64>> {
    if rows.saturating_mul(columns) > MAX_OUTPUT_VALUES {
        return Err(Error::too_large("values in a step's output", MAX_OUTPUT_VALUES, hint));
    }
    zeros("a step's output", rows, columns, hint)
}

/// Checks that `count` 8-byte numbers, plus a margin, can be allocated. `what` names their use in the error.
pub(crate) fn require_memory(what: &'static str, count: usize) -> Result<()> {
    if count < MIN_CHECKED_NUMBERS {
        return Ok(());
    }
    let mut probe = Vec::<f64>::new();
    let with_margin = count.saturating_add(count / MARGIN_DIVISOR + MIN_CHECKED_NUMBERS);
    probe.try_reserve_exact(with_margin).map_err(|_| refused(what, count, HINT_FOR_WORK))?;
    // Without this the compiler may remove the allocation, because nothing uses the memory.
    std::hint::black_box(&probe);
    Ok(())
}

/// Checks the memory for a score of each row and output, for a copy of those, and for the labels.
pub(crate) fn require_scores(rows: usize, outputs: usize) -> Result<()> {
    require_memory("the scores", rows.saturating_mul(2 * outputs.max(2) + 1))
}

/// Appends `count` zeros to `values`, without spare capacity, and returns them. `what` names their use in the error.
#[cfg(feature = "io")]
pub(crate) fn grow<'a>(what: &'static str, values: &'a mut Vec<f64>, count: usize) -> Result<&'a mut [f64]> {
    let start = values.len();
    values.try_reserve_exact(count).map_err(|_| refused(what, start.saturating_add(count), HINT_FOR_WORK))?;
    values.resize(start + count, 0.0);
    require_memory(what, MIN_CHECKED_NUMBERS).map(|()| &mut values[start..])
}
