//! Helpers for mutexes and for lazily initialised values.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::error::Result;

/// Locks `mutex` and ignores poisoning, because a panic leaves none of the crate's locked data half-changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Consumes `mutex` and returns its value, ignoring poisoning.
pub(crate) fn unlock<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// The value of `cell`, which is first computed by `make` if it is empty. Unlike `get_or_init`, it holds no lock while
/// `make` runs. That could deadlock, because a thread that waits for the pool inside `make` can steal a task that needs
/// the same cell.
pub(crate) fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
