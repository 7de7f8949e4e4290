//! How far an RBF kernel reaches, and which rows lie within that.
//!
//! A kernel is *narrow* for some rows if most pairs of them are beyond its reach. Sums then skip the sources that a box
//! proves to be so far from a whole strip of targets. Each skipped value is below [`negligible`], and whoever bounds
//! the error of such a sum adds that much for each unit of |β|.

use super::function::{Function, Kind};
use crate::{
    linalg::features::Features,
    numeric::{simd::Real, vector::evenly_spaced},
    tiles::boxes::{Axes, BoxTree},
};

/// The rows from which the share of near pairs is estimated.
const SAMPLE_ROWS: usize = 96;
/// The largest share of near pairs at which skipping pays for its boxes.
const MAX_NEAR_FRACTION: f64 = 0.4;
/// The rows that share the smallest box. With 64 axes, the boxes then take 85 bytes a row.
const LEAF_ROWS: usize = 16;
/// γ times the squared diagonal of a cell, at most. Cells are of use if they have so many rows on average.
const CELL_EXPONENT: f64 = 1.0;
const MIN_CELL_ROWS: usize = 2;
/// So few sources are computed without a closer look, which would cost as much.
const FEW_SOURCES: usize = 12;

/// A kernel value below this counts as 0. It is a small part of one rounding of a value near 1.
pub(crate) fn negligible<T: Real>() -> f64 {
    T::EPSILON / 128.0
}

/// Beyond this squared distance a value is negligible, even as it is computed.
pub(crate) fn squared_cutoff<T: Real>(function: &Function) -> f64 {
    -(negligible::<T>() / 2.0).ln() / function.gamma
}

/// The axes on which the kernel is narrow for these rows, and the share of pairs within its reach in `f32`.
pub(crate) fn local_axes(function: &Function, x: &Features<'_>) -> Option<(Axes, f64)> {
    let axes = (function.kind == Kind::Rbf).then(|| Axes::of(x))?;
    let points: Vec<_> = evenly_spaced(x.nrows(), SAMPLE_ROWS).map(|row| axes.enclose(x, [row])).collect();
    let reach = squared_cutoff::<f32>(function);
    let near_earlier =
        |at: usize| points[..at].iter().filter(|other| other.squared_distance(&points[at]) <= reach).count();
    let near: usize = (0..points.len()).map(near_earlier).sum();
    let near_fraction = near as f64 / (points.len() * (points.len() - 1) / 2) as f64;
    (near_fraction <= MAX_NEAR_FRACTION).then_some((axes, near_fraction))
}

/// Where the rows of a problem with a narrow kernel lie.
pub(crate) struct LocalKernel {
    pub tree: BoxTree,
    pub near_fraction: f64,
    /// Rows with the same *cell* have nearly the same kernel values. `None` if few rows share one.
    pub cells: Option<Vec<u32>>,
}

impl LocalKernel {
    /// `x` is in k-d order.
    pub(crate) fn new(function: &Function, axes: &Axes, x: &Features<'_>, near_fraction: f64) -> Self {
        let tree = BoxTree::new(axes, x, LEAF_ROWS);
        let cells = tree.cells(x.nrows(), CELL_EXPONENT / function.gamma);
        let are_shared = cells.chunk_by(u32::eq).count() * MIN_CELL_ROWS <= cells.len();
        Self { tree, near_fraction, cells: are_shared.then_some(cells) }
    }

    /// The places among the ascending `sources` of those that may reach one of the targets.
    pub(super) fn reaching<T: Real>(
        &self,
        function: &Function,
        sources: &[usize],
        targets: &[usize],
    ) -> Vec<usize> {
        debug_assert!(sources.is_sorted());
        let near =
            self.tree.near(sources, FEW_SOURCES, &self.tree.around(targets), squared_cutoff::<T>(function));
        near.into_iter().flatten().collect()
    }
}
