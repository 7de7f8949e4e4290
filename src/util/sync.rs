//! Locks, and values that are made once.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::Result;

/// Nothing behind the crate's locks is left half-changed by a panic, so poison is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// Unlike `get_or_init`, it holds no lock while `make` runs. A thread that waits for the pool in there can be
/// handed another call for the same cell.
pub(crate) fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
