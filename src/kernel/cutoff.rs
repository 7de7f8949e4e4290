//! The cutoff radius of an RBF kernel, and the rows that lie within it.
//!
//! A kernel is *local* for a set of rows if most pairs of them are beyond its cutoff radius, which happens when γ is
//! large. Sums then skip the sources whose bounding box is beyond that radius from a whole strip of targets. Each
//! skipped value is below [`negligible`], so an error bound for such a sum must add that much per unit of |β|.

use super::function::{Function, Kind};
use crate::{
    linalg::features::Features,
    numeric::{simd::Real, vector::evenly_spaced},
    tiles::boxes::{Axes, BoxTree},
};

/// The number of rows sampled to estimate the fraction of pairs within the cutoff radius.
const SAMPLE_ROWS: usize = 96;
/// The maximum fraction of pairs within the cutoff radius at which skipping pays for its bounding boxes.
const MAX_NEAR_FRACTION: f64 = 0.4;
/// The number of rows in a leaf of the box tree. With 64 axes, the boxes then take 85 bytes per row.
const LEAF_ROWS: usize = 16;
/// The maximum of γ times the squared diagonal of a cell, so that the rows of a cell have similar kernel values.
const CELL_EXPONENT: f64 = 1.0;
/// The minimum mean number of rows per cell for cells to be useful.
const MIN_CELL_ROWS: usize = 2;
/// A tree node with at most this many sources is computed whole, because searching it would cost as much.
const FEW_SOURCES: usize = 12;

/// The kernel value below which a local kernel counts as 0. It is a small fraction of the rounding error of a value
/// near 1.
pub(crate) fn negligible<T: Real>() -> f64 {
    T::EPSILON / 128.0
}

/// The squared cutoff radius. Beyond it a kernel value is negligible, even with its rounding error.
pub(crate) fn squared_cutoff<T: Real>(function: &Function) -> f64 {
    -(negligible::<T>() / 2.0).ln() / function.gamma
}

/// If the kernel is local for the rows of `x`, the axes for their bounding boxes and the estimated fraction of pairs
/// within the `f32` cutoff radius. Otherwise `None`.
pub(crate) fn local_axes(function: &Function, x: &Features<'_>) -> Option<(Axes, f64)> {
    let axes = (function.kind == Kind::Rbf).then(|| Axes::of(x))?;
    let points: Vec<_> = evenly_spaced(x.nrows(), SAMPLE_ROWS).map(|row| axes.enclose(x, [row])).collect();
    let squared_radius = squared_cutoff::<f32>(function);
    let near_earlier = |at: usize| {
        points[..at].iter().filter(|other| other.squared_distance(&points[at]) <= squared_radius).count()
    };
    let near: usize = (0..points.len()).map(near_earlier).sum();
    let near_fraction = near as f64 / (points.len() * (points.len() - 1) / 2) as f64;
    (near_fraction <= MAX_NEAR_FRACTION).then_some((axes, near_fraction))
}

/// The spatial index of the rows of a problem with a local kernel.
pub(crate) struct LocalKernel {
    pub tree: BoxTree,
    pub near_fraction: f64,
    /// The *cell* of each row. Rows in the same cell have nearly the same kernel values. `None` if few rows share a
    /// cell.
    pub cells: Option<Vec<u32>>,
}

impl LocalKernel {
    /// Builds the index for `x`, whose rows must be in k-d order.
    pub(crate) fn new(function: &Function, axes: &Axes, x: &Features<'_>, near_fraction: f64) -> Self {
        let tree = BoxTree::new(axes, x, LEAF_ROWS);
        let cells = tree.cells(x.nrows(), CELL_EXPONENT / function.gamma);
        let are_shared = cells.chunk_by(u32::eq).count() * MIN_CELL_ROWS <= cells.len();
        Self { tree, near_fraction, cells: are_shared.then_some(cells) }
    }

    /// The positions in the ascending `sources` of the rows that may be within the cutoff radius of one of the
    /// `targets`.
    pub(super) fn within_cutoff<T: Real>(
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
