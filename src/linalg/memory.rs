//! Allocations whose size comes from the shape of the input and not from its bytes. Rust aborts where
//! the system refuses one, so these ask first.

use ndarray::Array2;

use crate::error::{Error, Result};

/// The most coefficients of one model. They take 8 GB.
pub(crate) const MAX_COEFFICIENTS: usize = 1 << 30;

const CURE: &str = "use fewer columns or classes, for instance by hashing the columns into fewer";

fn refused(what: &'static str, count: usize) -> Error {
    let megabytes = count.div_ceil((1 << 20) / size_of::<f64>());
    Error::OutOfMemory { what, megabytes, cure: CURE.into() }
}

/// Coefficients of 0. Pages that are never written take no memory.
pub(crate) fn zero_coefficients(rows: usize, columns: usize) -> Result<Array2<f64>> {
    let count = rows.saturating_mul(columns);
    if count > MAX_COEFFICIENTS {
        return Err(Error::TooLarge { what: "coefficients", limit: MAX_COEFFICIENTS, cure: CURE.into() });
    }
    let zeros = bytemuck::allocation::try_zeroed_vec(count).map_err(|()| refused("the model", count))?;
    Ok(Array2::from_shape_vec((rows, columns), zeros).expect("the length is rows × columns"))
}

/// Checks that the system would grant room for `count` numbers.
pub(crate) fn require_room(what: &'static str, count: usize) -> Result<()> {
    let mut probe = Vec::<f64>::new();
    probe.try_reserve_exact(count).map_err(|_| refused(what, count))?;
    // Without this the compiler may drop the request, as nothing uses the memory.
    std::hint::black_box(&probe);
    Ok(())
}
