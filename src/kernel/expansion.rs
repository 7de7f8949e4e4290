//! The kernel expansions Σⱼ βⱼ K(xⱼ, x) that give a model's scores.
//!
//! The machines of a model share their support vectors, so each kernel value is computed once and then used by every
//! sum that contains it.
//!
//! With a local kernel, negligible values are set to 0, and batches with only such values are skipped. So a row's score
//! has the same bits whichever rows are scored with it.

use ndarray::{Array2, Axis};

use super::{
    cutoff::{negligible, squared_cutoff},
    points::Points,
    space::Space,
    tile::Tile,
};
use crate::{
    linalg::features::Features,
    numeric::{
        aligned::Aligned,
        simd::{Real, dispatch},
    },
    tiles::{
        boxes::{Axes, BoxTree},
        kd_tree::{kd_order, positions_in},
        strip::{BATCH, add_few_lines, add_lines, strip_width},
    },
    util::parallel::InParallel,
};

/// The maximum number of sums accumulated batch by batch. With more, the running totals would not stay in the CPU
/// cache, and most sums would have no term in a batch. All kernel values of a strip are then stored, and each sum is
/// computed in one pass.
const MAX_RUNNING_SUMS: usize = 400;
/// The approximate minimum number of sources, over all its strips, that make a parallel task worthwhile. A task has at
/// least one strip.
const TASK_SOURCES: usize = 64;
/// The maximum number of terms that are added in the precision of the kernel values, before the sum moves to `f64`.
pub(crate) const LONGEST_SUM: usize = BATCH;

/// One sum: the ascending positions of its points, and their coefficients.
pub(crate) type Sum<'a> = (&'a [usize], &'a [f64]);

/// A bounding box around each batch of points.
#[derive(Clone, Debug)]
pub(crate) struct Batches {
    axes: Axes,
    tree: BoxTree,
    /// The index of the first point of each batch.
    firsts: Vec<usize>,
}

impl Batches {
    /// Builds the boxes for `points`, which must be in k-d order.
    pub(crate) fn new(axes: Axes, points: &Features<'_>) -> Self {
        Self {
            tree: BoxTree::new(&axes, points, BATCH),
            axes,
            firsts: (0..points.nrows()).step_by(BATCH).collect(),
        }
    }
}

/// The support vectors, and the sums over them.
pub(crate) struct Support<'a, T: Real> {
    pub points: Points<'a, T>,
    pub sums: Vec<Sum<'a>>,
    /// The bounding boxes of the points, if the kernel is local.
    pub batches: Option<&'a Batches>,
}

/// One thread's state and buffers for computing the sums, for one strip of targets after another.
pub(crate) struct Expansion<'a, T: Real> {
    support: &'a Support<'a, T>,
    /// The indices 0, 1, 2, …, covering every point that any sum uses, and at least one strip's width.
    indices: &'a [usize],
    count: usize,
    tile: Tile<T>,
    /// The running totals, with a line for each sum.
    totals: Aligned<f64>,
    /// The kernel values, with a line for each point.
    values: Aligned<T>,
    targets: Space<'a>,
    pub loaded: Points<'a, T>,
}

impl<T: Real> Expansion<'_, T> {
    /// The number of targets in the current strip.
    pub(crate) fn rows(&self) -> usize {
        self.targets.len()
    }

    /// Calls `visit` for each sum in turn, with the sum's index and its value for each target.
    pub(crate) fn for_each(&mut self, visit: &mut dyn FnMut(usize, &mut [f64])) {
        self.tile.load(self.targets.function, &self.loaded, &self.indices[..self.rows()], false);
        if self.support.sums.len() <= MAX_RUNNING_SUMS {
            self.by_batches(visit);
        } else {
            self.by_sums(visit);
        }
    }

    /// The first point of each batch that may be within the cutoff radius of a target.
    fn near_batches(&self) -> Vec<usize> {
        let Some(Batches { axes, tree, firsts }) = self.support.batches else {
            return (0..self.count).step_by(BATCH).collect();
        };
        let bounds = axes.enclose(&self.targets.x, 0..self.rows());
        let near = tree.near(firsts, 0, &bounds, squared_cutoff::<T>(self.targets.function));
        near.into_iter().flatten().map(|batch| firsts[batch]).filter(|&first| first < self.count).collect()
    }

    /// For each batch that is not skipped, calls `visit` with the batch's first point and its lines of kernel values.
    fn for_each_batch(&mut self, mut visit: impl FnMut(usize, &[T])) {
        for first in self.near_batches() {
            let sources = &self.indices[first..self.count.min(first + BATCH)];
            let values =
                self.tile.evaluate(self.targets.function, &self.loaded, &self.support.points, sources);
            if self.support.batches.is_some() {
                let threshold = T::of(negligible::<T>());
                dispatch!(|_simd| for value in &mut *values {
                    *value = if *value < threshold { T::ZERO } else { *value };
                });
            }
            visit(first, values);
        }
    }

    fn by_batches(&mut self, visit: &mut dyn FnMut(usize, &mut [f64])) {
        let width = self.tile.width;
        let mut sums_left = self.support.sums.clone();
        let mut totals = std::mem::take(&mut self.totals);
        totals.reuse(sums_left.len() * width);
        totals.fill(0.0);
        self.for_each_batch(|first, values| {
            dispatch!(|simd| for (left, total) in sums_left.iter_mut().zip(totals.chunks_mut(width)) {
                let (positions, factors) = take_batch(left, first);
                if !positions.is_empty() {
                    let terms = positions.iter().zip(factors).map(|(at, &factor)| (at - first, factor));
                    add_few_lines(simd, total, values, terms);
                }
            })
        });
        totals.chunks_mut(width).enumerate().for_each(|(sum, total)| visit(sum, &mut total[..self.rows()]));
        self.totals = totals;
    }

    fn by_sums(&mut self, visit: &mut dyn FnMut(usize, &mut [f64])) {
        let width = self.tile.width;
        let mut values = std::mem::take(&mut self.values);
        values.reuse(self.count * width);
        if self.support.batches.is_some() {
            values.fill(T::ZERO);
        }
        self.for_each_batch(|first, lines| values[first * width..][..lines.len()].copy_from_slice(lines));
        let mut total = Aligned::zeros(width);
        for (sum, (positions, factors)) in self.support.sums.iter().enumerate() {
            total.fill(0.0);
            let terms = positions.iter().copied().zip(factors.iter().copied());
            dispatch!(|simd| add_lines(simd, &mut total, &values, terms));
            visit(sum, &mut total[..self.rows()]);
        }
        self.values = values;
    }
}

/// Removes from `left` the terms up to the end of the batch that begins at `first`, and returns those in that batch.
#[inline(always)]
fn take_batch<'a>(left: &mut Sum<'a>, first: usize) -> Sum<'a> {
    let (positions, factors) = *left;
    let has_skipped = positions.first().is_some_and(|&at| at < first);
    let start = if has_skipped { positions.partition_point(|&at| at < first) } else { 0 };
    let end = start + positions[start..].iter().take_while(|&&at| at < first + BATCH).count();
    *left = (&positions[end..], &factors[end..]);
    (&positions[start..end], &factors[start..end])
}

/// A function that writes the output for the targets of one strip.
pub(crate) type Fill<'a, T> = &'a (dyn Fn(&mut Expansion<'_, T>, &mut [f64]) + Sync);

/// Evaluates the sums of `support` at `targets`. Returns a row of `columns` values for each target, as written by
/// `fill`.
pub(crate) fn expand<T: Real>(
    targets: &Space<'_>,
    support: &Support<'_, T>,
    columns: usize,
    fill: Fill<'_, T>,
) -> Array2<f64> {
    let Some(batches) = support.batches.filter(|_| targets.len() > strip_width::<T>()) else {
        return expand_in_order(targets, support, columns, fill);
    };
    let order = kd_order(&targets.x, &batches.axes);
    expand_in_order(&targets.select(&order), support, columns, fill).select(Axis(0), &positions_in(&order))
}

fn expand_in_order<T: Real>(
    targets: &Space<'_>,
    support: &Support<'_, T>,
    columns: usize,
    fill: Fill<'_, T>,
) -> Array2<f64> {
    let width = strip_width::<T>();
    let count = support.sums.iter().filter_map(|sum| sum.0.last()).max().map_or(0, |last| last + 1);
    let indices: Vec<usize> = (0..count.max(width)).collect();
    let buffers = || (Tile::new(), Aligned::default(), Aligned::default());
    let mut output = vec![0.0; targets.len() * columns];
    let strips = output
        .chunks_mut(width * columns)
        .enumerate()
        .in_parallel()
        .with_min_len(1 + TASK_SOURCES / (count + 1));
    strips.for_each_init(
        || None,
        |kept, (strip, out)| {
            let (tile, totals, values) = kept.take().unwrap_or_else(buffers);
            let targets = targets.select(&Vec::from_iter((strip * width..).take(out.len() / columns)));
            let loaded = targets.points();
            let mut expansion =
                Expansion { support, indices: &indices, count, tile, totals, values, targets, loaded };
            fill(&mut expansion, out);
            *kept = Some((expansion.tile, expansion.totals, expansion.values));
        },
    );
    Array2::from_shape_vec((targets.len(), columns), output).expect("the length is rows × columns")
}
