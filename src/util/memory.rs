//! Asks the system for memory before it is needed, since Rust aborts the process where an allocation is refused.
//!
//! Each job that allocates in proportion to its input first states about how much it will hold at once. `tests/memory` runs every kind of
//! job under many caps, and so finds a statement that is too low.

use ndarray::Array2;

use crate::error::{Error, Result};

/// The most coefficients of one model. They take 8 GB.
pub(crate) const MAX_COEFFICIENTS: usize = 1 << 30;

/// The most values that a step may make of its input, where it makes many of one. They take 8 GB.
pub(crate) const MAX_OUTPUT_VALUES: usize = 1 << 30;

/// Less than this is not asked for, as asking takes a microsecond.
const FEW_NUMBERS: usize = 1 << 13;
/// A request is larger by itself over this, for the small allocations that follow it.
const MARGIN_DIVISOR: usize = 8;

const HINT: &str = "use fewer columns or classes, for instance by hashing the columns into fewer";
const HINT_FOR_WORK: &str = "give it more memory, or use fewer rows, columns or classes, for instance by hashing the columns into fewer";

fn refused(what: &'static str, count: usize, hint: &str) -> Error {
    let megabytes = count.div_ceil((1 << 20) / size_of::<f64>());
    Error::OutOfMemory { what, megabytes, cure: hint.into() }
}

/// Pages that are never written take no memory.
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

/// Checks that the system would grant so many 8-byte numbers, and a little more.
pub(crate) fn require_memory(what: &'static str, count: usize) -> Result<()> {
    if count < FEW_NUMBERS {
        return Ok(());
    }
    let mut probe = Vec::<f64>::new();
    let with_margin = count.saturating_add(count / MARGIN_DIVISOR + FEW_NUMBERS);
    probe.try_reserve_exact(with_margin).map_err(|_| refused(what, count, HINT_FOR_WORK))?;
    // Without this the compiler may drop the request, as nothing uses the memory.
    std::hint::black_box(&probe);
    Ok(())
}

/// Checks the memory for a score of each row and output, for a copy of those, and for the labels.
pub(crate) fn require_scores(rows: usize, outputs: usize) -> Result<()> {
    require_memory("the scores", rows.saturating_mul(2 * outputs.max(2) + 1))
}
