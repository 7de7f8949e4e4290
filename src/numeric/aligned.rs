//! A buffer that starts on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use super::simd::Real;

/// The size of a cache line, to which the start of a buffer is aligned.
const LINE_BYTES: usize = 64;

pub(crate) struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Real> Aligned<T> {
    pub(crate) fn zeros(len: usize) -> Self {
        let storage = vec![T::ZERO; len + LINE_BYTES / size_of::<T>()];
        let start = storage.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        Self { storage, start, len }
    }

    /// Sets the length to `len`, and reallocates only if the buffer is too small. The contents are then zeros or stale
    /// values.
    pub(crate) fn reuse(&mut self, len: usize) {
        if self.start + len > self.storage.len() {
            *self = Self::zeros(len.max(self.len + self.len / 2));
        }
        self.len = len;
    }
}

impl<T: Real> Default for Aligned<T> {
    fn default() -> Self {
        Self { storage: Vec::new(), start: 0, len: 0 }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}
