//! A sum of kernel rows, sorted by where their values come from and go to.

/// Terms of Σⱼ factorⱼ · K(target, j).
pub(crate) struct Terms<'a, T> {
    /// Rows to compute, and their factors. Without factors they are only kept.
    pub sources: Vec<usize>,
    pub factors: Vec<f64>,
    /// Where to keep the first of those rows.
    pub keep: Vec<&'a mut [T]>,
    /// Factors with rows that were kept earlier. Each is as long as the padded targets.
    pub stored: Vec<(f64, &'a [T])>,
}

impl<T> Terms<'_, T> {
    pub(crate) fn computed(terms: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let (sources, factors) = terms.into_iter().unzip();
        Self { sources, factors, keep: Vec::new(), stored: Vec::new() }
    }
}
