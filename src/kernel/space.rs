//! Rows, with all that is needed to evaluate the kernel on them.

use std::borrow::Cow;

use super::{
    cutoff::{LocalKernel, negligible},
    function::Function,
    magnitudes::Magnitudes,
    matrix::KernelMatrix,
    points::Points,
    shared::Shared,
};
use crate::{
    error::Result,
    linalg::features::Features,
    numeric::simd::Real,
    progress::Monitor,
    tiles::packed::{Layout, Packed},
};

#[derive(Clone)]
pub(crate) struct Space<'a> {
    pub function: &'a Function,
    pub layout: &'a Layout,
    pub x: Features<'a>,
    /// For a precomputed kernel, the column that belongs to each row.
    pub columns: Vec<usize>,
    pub shared: Option<Shared<'a>>,
    /// The spatial index, if the kernel is local and the rows are in k-d order. Sums then skip negligible values.
    pub local: Option<&'a LocalKernel>,
    /// Counts the work on these rows, and may cancel it.
    pub monitor: &'a Monitor,
}

impl<'a> Space<'a> {
    pub(crate) fn new(
        function: &'a Function,
        layout: &'a Layout,
        x: Features<'a>,
        monitor: &'a Monitor,
    ) -> Self {
        Self { function, layout, x, columns: Vec::new(), shared: None, local: None, monitor }
    }

    pub(crate) fn len(&self) -> usize {
        self.x.nrows()
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            x: self.x.select(rows),
            columns: rows.iter().filter_map(|&row| self.columns.get(row).copied()).collect(),
            shared: self.shared.as_ref().map(|shared| shared.select(rows)),
            local: None,
            ..*self
        }
    }

    /// The estimated fraction of pairs of rows within the cutoff radius, which sums cannot skip. It is 1 unless the
    /// kernel is local.
    pub(crate) fn near_fraction(&self) -> f64 {
        self.local.map_or(1.0, |local| local.near_fraction)
    }

    /// An upper bound on what a sum in precision `T` skips, per unit of |β|.
    pub(crate) fn skipped<T: Real>(&self) -> f64 {
        self.local.map_or(0.0, |_| negligible::<T>())
    }

    pub(crate) fn points<T: Real>(&self) -> Points<'a, T> {
        if self.function.kind.is_formula() {
            Points::packed(self.function, Cow::Owned(Packed::new(&self.x, self.layout)))
        } else {
            Points::Plain { x: self.x.clone(), columns: self.columns.clone() }
        }
    }

    /// The kernel matrix, and the magnitudes of its values. In `f32` it reads the table of a search, if
    /// there is one.
    pub(crate) fn matrix<T: Real>(&self) -> Result<(KernelMatrix<'_, T>, Magnitudes)> {
        let matrix = KernelMatrix::new(self.function, self.points(), self.monitor).skipping_by(self.local);
        match &self.shared {
            Some(shared) if T::SINGLE => Ok((matrix.reading(shared), shared.magnitudes()?)),
            _ => Magnitudes::of(&matrix.points, self.function).map(|magnitudes| (matrix, magnitudes)),
        }
    }
}
