//! A sum of kernel rows, sorted by where their values come from and go to.

/// Terms of Σⱼ factorⱼ · K(target, j).
pub(crate) struct Terms<'a, T> {
    /// The rows to compute.
    pub sources: Vec<usize>,
    /// The factor of each source. If it is empty, the rows are only stored, and not summed.
    pub factors: Vec<f64>,
    /// Buffers in which to store the kernel rows of the first `keep.len()` sources.
    pub keep: Vec<&'a mut [T]>,
    /// The `(factor, kernel row)` terms whose rows were stored earlier. Each row is as long as the padded targets.
    pub stored: Vec<(f64, &'a [T])>,
}

impl<T> Terms<'_, T> {
    pub(crate) fn computed(terms: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let (sources, factors) = terms.into_iter().unzip();
        Self { sources, factors, keep: Vec::new(), stored: Vec::new() }
    }
}
