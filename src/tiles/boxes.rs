//! Bounding boxes around rows, which prove that rows are far apart.
//!
//! A box spans only some columns, its *axes*. The distance on those columns is at most the full distance, so the
//! distance between two boxes is a lower bound on that between their rows. Boxes are small if their rows are in [k-d
//! order](crate::tiles::kd_tree).

use std::ops::Range;

use crate::{
    linalg::{Row, features::Features, moments::Moments},
    numeric::{
        simd::{Simd, dispatch},
        vector::evenly_spaced,
    },
    util::parallel::InParallel,
};

/// The maximum number of axes. In more dimensions than this, boxes nearly always touch.
pub(crate) const MAX_AXES: usize = 64;
/// Coordinates are padded to a multiple of this, so that they fill whole SIMD vectors of `f64`.
const PADDING: usize = 8;
/// The number of rows sampled to estimate the columns' variances.
const SAMPLE_ROWS: usize = 256;
/// The number of children of each inner node of a [`BoxTree`].
const BRANCHES: usize = 4;
/// The minimum number of rows that one parallel task encloses in boxes, to cover the task's overhead.
const TASK_ROWS: usize = 1024;

/// The columns that boxes span: up to [`MAX_AXES`] of those with the largest variance.
#[derive(Clone, Debug)]
pub(crate) struct Axes {
    /// The axis of each column, or `u8::MAX` for a column that is not an axis.
    positions: Vec<u8>,
    count: usize,
}

impl Axes {
    pub(crate) fn of(x: &Features<'_>) -> Self {
        let mut columns: Vec<usize> = (0..x.ncols()).collect();
        if columns.len() > MAX_AXES {
            let sample = x.select(&Vec::from_iter(evenly_spaced(x.nrows(), SAMPLE_ROWS)));
            let Moments { variances, .. } = Moments::of(&sample, &vec![1.0; sample.nrows()]);
            columns.select_nth_unstable_by(MAX_AXES, |&a, &b| variances[b].total_cmp(&variances[a]));
            columns.truncate(MAX_AXES);
        }
        let mut positions = vec![u8::MAX; x.ncols()];
        columns.iter().zip(0..).for_each(|(&column, position)| positions[column] = position);
        Self { positions, count: columns.len() }
    }

    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// Writes the coordinates of `row` on the axes to `out`, padded with zeros.
    #[inline(always)]
    pub(crate) fn project(&self, row: Row<'_>, out: &mut [f64]) {
        out.fill(0.0);
        row.for_each(|column, value| {
            if let Some(out) = out.get_mut(usize::from(self.positions[column])) {
                *out = value;
            }
        });
    }

    /// The smallest box around the given `rows` of `x`.
    pub(crate) fn enclose(&self, x: &Features<'_>, rows: impl IntoIterator<Item = usize>) -> Bounds {
        let length = self.count.next_multiple_of(PADDING);
        let mut bounds = Bounds([vec![f64::INFINITY; length], vec![f64::NEG_INFINITY; length]].concat());
        let mut point = [0.0; MAX_AXES];
        let mut reader = x.reader();
        dispatch!(|simd| for row in rows {
            self.project(reader.row(row), &mut point[..length]);
            bounds.include(simd, [&point[..length]; 2]);
        });
        bounds
    }
}

/// A box: its lowest coordinates, and then its highest.
#[derive(Clone, Debug)]
pub(crate) struct Bounds(Vec<f64>);

impl Bounds {
    #[inline(always)]
    fn corners(&self) -> [&[f64]; 2] {
        self.0.split_at(self.0.len() / 2).into()
    }

    #[inline(always)]
    fn include<S: Simd>(&mut self, simd: S, [low, high]: [&[f64]; 2]) {
        let (own_low, own_high) = self.0.split_at_mut(low.len());
        for (own, &other) in S::as_mut_simd_f64s(own_low).0.iter_mut().zip(S::as_simd_f64s(low).0) {
            *own = simd.min_f64s(*own, other);
        }
        for (own, &other) in S::as_mut_simd_f64s(own_high).0.iter_mut().zip(S::as_simd_f64s(high).0) {
            *own = simd.max_f64s(*own, other);
        }
    }

    fn around(boxes: &[Self]) -> Self {
        let mut all = boxes[0].clone();
        dispatch!(|simd| for other in &boxes[1..] {
            all.include(simd, other.corners());
        });
        all
    }

    fn squared_diagonal(&self) -> f64 {
        let [low, high] = self.corners();
        low.iter().zip(high).map(|(low, high)| (high - low).powi(2)).sum()
    }

    /// The minimum squared distance between a point in this box and one in `other`.
    pub(crate) fn squared_distance(&self, other: &Self) -> f64 {
        dispatch!(|simd| self.squared_distance_with(simd, other))
    }

    #[inline(always)]
    fn is_within_radius<S: Simd>(&self, simd: S, others: &[Self], squared_radii: &[f64]) -> bool {
        for (other, &squared_radius) in others.iter().zip(squared_radii) {
            if self.squared_distance_with(simd, other) <= squared_radius {
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn squared_distance_with<S: Simd>(&self, simd: S, other: &Self) -> f64 {
        let (low, high) = S::as_simd_f64s(&self.0).0.split_at(self.0.len() / S::F64_LANES / 2);
        let (other_low, other_high) = S::as_simd_f64s(&other.0).0.split_at(low.len());
        let zero = simd.splat_f64s(0.0);
        let mut sum = zero;
        for ((&low, &high), (&other_low, &other_high)) in
            low.iter().zip(high).zip(other_low.iter().zip(other_high))
        {
            let separation = simd.max_f64s(simd.sub_f64s(low, other_high), simd.sub_f64s(other_low, high));
            let separation = simd.max_f64s(separation, zero);
            sum = simd.mul_add_e_f64s(separation, separation, sum);
        }
        simd.reduce_sum_f64s(sum)
    }
}

/// A box around each *leaf* of consecutive rows, and boxes around those.
#[derive(Clone, Debug)]
pub(crate) struct BoxTree {
    leaf_rows: usize,
    /// The leaves first, and the root last.
    levels: Vec<Vec<Bounds>>,
}

impl BoxTree {
    pub(crate) fn new(axes: &Axes, x: &Features<'_>, leaf_rows: usize) -> Self {
        let leaf = |first: usize| axes.enclose(x, first..x.nrows().min(first + leaf_rows));
        let firsts =
            (0..x.nrows()).step_by(leaf_rows).in_parallel().with_min_len(TASK_ROWS.div_ceil(leaf_rows));
        let mut levels: Vec<Vec<Bounds>> = vec![firsts.map(leaf)];
        while let Some(level) = levels.last().filter(|level| level.len() > 1) {
            levels.push(level.chunks(BRANCHES).map(Bounds::around).collect());
        }
        Self { leaf_rows, levels }
    }

    /// A box around `rows` and all rows between them, built from a few boxes of each level. `rows` must not be empty.
    pub(crate) fn around(&self, rows: &[usize]) -> Bounds {
        let (first, last) =
            rows.iter().fold((usize::MAX, 0), |(first, last), &row| (first.min(row), last.max(row)));
        let mut nodes = first / self.leaf_rows..last / self.leaf_rows + 1;
        let mut all = self.levels[0][nodes.start].clone();
        dispatch!(|simd| for level in &self.levels {
            // Whole sets of branches are left to the level above.
            let parents = nodes.start.div_ceil(BRANCHES)..nodes.end / BRANCHES;
            let left = if parents.is_empty() {
                nodes.end..nodes.end
            } else {
                parents.start * BRANCHES..parents.end * BRANCHES
            };
            for bounds in level[nodes.start..left.start].iter().chain(&level[left.end..nodes.end]) {
                all.include(simd, bounds.corners());
            }
            if parents.is_empty() {
                break;
            }
            nodes = parents;
        });
        all
    }

    /// Assigns each of the `rows` rows to a cell: the largest box around it whose squared diagonal is at most
    /// `squared_diagonal`. A cell is identified by its first row. A row without such a box is its own cell.
    pub(crate) fn cells(&self, rows: usize, squared_diagonal: f64) -> Vec<u32> {
        let mut cells: Vec<u32> = (0..rows as u32).collect();
        for (level, boxes) in (0..).zip(&self.levels) {
            let nodes = cells.chunks_mut(self.leaf_rows * BRANCHES.pow(level)).zip(boxes);
            for (cell, _) in nodes.filter(|(_, bounds)| bounds.squared_diagonal() <= squared_diagonal) {
                cell.fill(cell[0]);
            }
        }
        cells
    }

    /// Calls `visit` with the row range of each leaf that is within the search radius of one of `points`, and with the
    /// squared radius of each point. The radii start infinite. Near leaves come first, so that `visit` can reduce them.
    /// The last leaf's range may extend past the last row.
    pub(crate) fn visit_near(&self, points: &[Bounds], mut visit: impl FnMut(Range<usize>, &mut [f64])) {
        let typical = &points[points.len() / 2];
        let mut squared_radii = vec![f64::INFINITY; points.len()];
        // Each entry is a node's squared distance from the typical point, its level, and its index in that level.
        let mut open = vec![(0.0, self.levels.len() - 1, 0)];
        while let Some((_, level, node)) = open.pop() {
            let bounds = &self.levels[level][node];
            if !dispatch!(|simd| bounds.is_within_radius(simd, points, &squared_radii)) {
                continue;
            }
            if level == 0 {
                visit(node * self.leaf_rows..(node + 1) * self.leaf_rows, &mut squared_radii);
                continue;
            }
            let first = open.len();
            let children = self.levels[level - 1].iter().enumerate().skip(node * BRANCHES).take(BRANCHES);
            open.extend(children.map(|(child, bounds)| (bounds.squared_distance(typical), level - 1, child)));
            open[first..].sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        }
    }

    /// The ranges of positions in the ascending `rows` of those that may lie within `squared_distance` of `bounds`. A
    /// node with at most `few` of the rows is taken whole.
    pub(crate) fn near(
        &self,
        rows: &[usize],
        few: usize,
        bounds: &Bounds,
        squared_distance: f64,
    ) -> Vec<Range<usize>> {
        let mut near = Vec::new();
        // Each entry is a node's level, its index in that level, and the positions of its rows.
        let mut open = vec![(self.levels.len() - 1, 0, 0..rows.len())];
        dispatch!(|simd| while let Some((level, node, mut positions)) = open.pop() {
            if positions.is_empty()
                || self.levels[level][node].squared_distance_with(simd, bounds) > squared_distance
            {
                continue;
            }
            if level == 0 || positions.len() <= few {
                near.push(positions);
                continue;
            }
            // The last child goes on the stack first, so that positions come out ascending.
            let child_rows = self.leaf_rows * BRANCHES.pow(level as u32 - 1);
            for child in (node * BRANCHES..(node + 1) * BRANCHES).rev() {
                let start = positions.start
                    + rows[positions.clone()].partition_point(|&row| row < child * child_rows);
                open.push((level - 1, child, start..positions.end));
                positions.end = start;
            }
        });
        near
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;
    use rand::RngExt;

    use super::*;
    use crate::{
        linalg::features::AsFeatures, numeric::simd::on_every_isa, tiles::kd_tree::kd_order,
        util::random::generator,
    };

    #[test]
    fn every_near_row_is_found_and_most_far_ones_are_not() {
        const ROWS: usize = 3000;
        const LEAF_ROWS: usize = 7;
        const SQUARED_DISTANCE: f64 = 0.01;
        let mut random = generator(0);
        // The last two columns hold nearly all of the spread.
        for width in [2, 11, 90] {
            let spread = |column: usize| if column + 2 < width { 0.001 } else { 1.0 };
            let x = Array2::from_shape_fn((ROWS, width), |(_, column)| {
                1e9 + spread(column) * random.random::<f64>()
            });
            on_every_isa(|| {
                let axes = Axes::of(&x.as_features());
                let order = kd_order(&x.as_features(), &axes);
                let tree = BoxTree::new(&axes, &x.as_features().select(&order), LEAF_ROWS);
                let some: Vec<usize> = (0..ROWS).step_by(3).collect();
                for queries in [0..1, 1234..1300, ROWS - 30..ROWS] {
                    let near =
                        tree.near(&some, 2, &tree.around(&Vec::from_iter(queries.clone())), SQUARED_DISTANCE);
                    let found: Vec<usize> = near.into_iter().flatten().collect();
                    let distance = |a: usize, b: usize| (&x.row(order[a]) - &x.row(order[b])).pow2().sum();
                    let is_near = |at: &usize| {
                        queries.clone().any(|query| distance(some[*at], query) <= SQUARED_DISTANCE)
                    };
                    assert!((0..some.len()).filter(is_near).all(|at| found.contains(&at)));
                    assert!(found.is_sorted() && found.len() < some.len() / 2, "{}", found.len());
                }
            });
        }
    }
}
