//! The order of the leaves of a k-d tree, in which consecutive rows are near each other.
//!
//! Each cell is split at the midpoint of its longest side (Maneewongvatana and Mount, 1999). Unlike a split at the
//! median, that falls between clusters, and between the two values of an indicator. The order affects only speed.

use super::boxes::Axes;
use crate::{
    linalg::features::Features,
    numeric::vector::evenly_spaced,
    util::parallel::{for_each_row, join},
};

/// A cell with at most this many rows is a leaf, and is not split.
const LEAF_ROWS: usize = 16;
/// The number of rows sampled to estimate the extent or variance of a cell along each axis.
const SAMPLE_ROWS: usize = 128;
/// From this depth on, cells are split at the median. Otherwise a heavy tail would be split off one row at a time.
const MAX_DEPTH: usize = 80;
/// The minimum number of rows that is worth a parallel task.
const TASK_ROWS: usize = 2048;

/// The indices of the rows of `x` in k-d order on `axes`.
pub(crate) fn kd_order(x: &Features<'_>, axes: &Axes) -> Vec<usize> {
    let mut order: Vec<usize> = (0..x.nrows()).collect();
    if order.len() > LEAF_ROWS {
        Coordinates::new(x, axes).sort(&mut order, 0);
    }
    order
}

/// The indices of the rows of `x` in a k-d order that splits by rank, so that every aligned run of `leaf_rows` times a
/// power of 2 is one cell. Boxes around such runs are tighter, because none straddles a split.
pub(crate) fn aligned_kd_order(x: &Features<'_>, axes: &Axes, leaf_rows: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..x.nrows()).collect();
    if order.len() > leaf_rows {
        Coordinates::new(x, axes).sort_aligned(&mut order, leaf_rows);
    }
    order
}

/// The position of each row in `order`, which is the inverse permutation.
pub(crate) fn positions_in(order: &[usize]) -> Vec<usize> {
    let mut positions = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &row)| positions[row] = position);
    positions
}

fn on_both_sides(rows: &mut [usize], cut: usize, sort: impl Fn(&mut [usize]) + Sync) {
    let is_large = rows.len() >= TASK_ROWS;
    let (low, high) = rows.split_at_mut(cut);
    if is_large {
        join(|| sort(low), || sort(high));
    } else {
        sort(low);
        sort(high);
    }
}

/// The rows' coordinates on the axes, in row-major order. They are relative to the first row, so that `f32` is enough.
struct Coordinates {
    values: Vec<f32>,
    axes: usize,
}

impl Coordinates {
    fn new(x: &Features<'_>, axes: &Axes) -> Self {
        let mut origin = vec![0.0; axes.len()];
        axes.project(x.reader().row(0), &mut origin);
        let mut values = vec![0.0; x.nrows() * axes.len()];
        for_each_row(
            &mut values,
            axes.len(),
            TASK_ROWS,
            || (x.reader(), origin.clone()),
            |(reader, point), row, out| {
                axes.project(reader.row(row), point);
                for (out, (value, origin)) in out.iter_mut().zip(point.iter().zip(&origin)) {
                    *out = (value - origin) as f32;
                }
            },
        );
        Self { values, axes: axes.len() }
    }

    fn of(&self, row: usize) -> &[f32] {
        &self.values[row * self.axes..][..self.axes]
    }

    fn sort(&self, rows: &mut [usize], depth: usize) {
        if rows.len() <= LEAF_ROWS {
            return;
        }
        let (axis, middle) = self.longest_side(rows);
        let mut below = 0;
        for at in 0..rows.len() {
            // Every row is swapped and only those below are counted, which avoids a branch.
            let is_below = self.of(rows[at])[axis] < middle;
            rows.swap(at, below);
            below += usize::from(is_below);
        }
        if below == 0 || below == rows.len() || depth >= MAX_DEPTH {
            below = rows.len() / 2;
            self.cut_at_rank(rows, axis, below);
        }
        on_both_sides(rows, below, |side| self.sort(side, depth + 1));
    }

    fn sort_aligned(&self, rows: &mut [usize], leaf_rows: usize) {
        if rows.len() > leaf_rows {
            let below = leaf_rows << ((rows.len() - 1) / leaf_rows).ilog2();
            self.cut_at_rank(rows, self.widest_axis(rows), below);
            on_both_sides(rows, below, |side| self.sort_aligned(side, leaf_rows));
        }
    }

    fn cut_at_rank(&self, rows: &mut [usize], axis: usize, rank: usize) {
        rows.select_nth_unstable_by(rank, |&a, &b| self.of(a)[axis].total_cmp(&self.of(b)[axis]));
    }

    /// The axis with the largest variance in a sample of `rows`.
    fn widest_axis(&self, rows: &[usize]) -> usize {
        let sample = evenly_spaced(rows.len(), SAMPLE_ROWS).map(|at| self.of(rows[at]));
        let count = rows.len().min(SAMPLE_ROWS) as f32;
        let [mut sums, mut squares] = [(); 2].map(|()| vec![0.0; self.axes]);
        for row in sample {
            for ((sum, square), (value, first)) in
                sums.iter_mut().zip(&mut squares).zip(row.iter().zip(self.of(rows[0])))
            {
                *sum += value - first;
                *square += (value - first) * (value - first);
            }
        }
        let spread = |axis: usize| squares[axis] - sums[axis] * sums[axis] / count;
        (0..self.axes).max_by(|&a, &b| f32::total_cmp(&spread(a), &spread(b))).unwrap_or(0)
    }

    /// The axis along which a sample of `rows` extends furthest, and the midpoint of that extent.
    fn longest_side(&self, rows: &[usize]) -> (usize, f32) {
        let mut low = self.of(rows[0]).to_vec();
        let mut high = low.clone();
        for at in evenly_spaced(rows.len(), SAMPLE_ROWS) {
            for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(self.of(rows[at])) {
                *low = low.min(value);
                *high = high.max(value);
            }
        }
        let side = |axis: usize| high[axis] - low[axis];
        let axis = (0..self.axes).max_by(|&a, &b| side(a).total_cmp(&side(b))).unwrap_or(0);
        (axis, low[axis].midpoint(high[axis]))
    }
}
