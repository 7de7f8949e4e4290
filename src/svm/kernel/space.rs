//! Rows, with all that is needed to evaluate the kernel on them.

use std::borrow::Cow;

use super::{
    function::Function, magnitudes::Magnitudes, matrix::KernelMatrix, points::Points, shared::Shared,
};
use crate::{
    classifier::progress::Monitor,
    error::Result,
    linalg::{
        features::Features,
        packed::{Layout, Packed},
        simd::Real,
    },
};

#[derive(Clone)]
pub(crate) struct Space<'a> {
    pub function: &'a Function,
    pub layout: &'a Layout,
    pub x: Features<'a>,
    /// For a precomputed kernel, the column that belongs to each row.
    pub columns: Vec<usize>,
    pub shared: Option<Shared<'a>>,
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
        Self { function, layout, x, columns: Vec::new(), shared: None, monitor }
    }

    pub(crate) fn len(&self) -> usize {
        self.x.nrows()
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            x: self.x.select(rows),
            columns: rows.iter().filter_map(|&row| self.columns.get(row).copied()).collect(),
            shared: self.shared.as_ref().map(|shared| shared.select(rows)),
            ..*self
        }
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
        let matrix = KernelMatrix::new(self.function, self.points(), self.monitor);
        match &self.shared {
            Some(shared) if T::SINGLE => Ok((matrix.reading(shared), shared.magnitudes()?)),
            _ => Magnitudes::of(&matrix.points, self.function).map(|magnitudes| (matrix, magnitudes)),
        }
    }
}
