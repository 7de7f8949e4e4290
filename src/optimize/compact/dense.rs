//! Compact Hessian products for dense rows, with the columns across the SIMD lanes.
//!
//! A few rows at a time are multiplied by v and then added to the result, while they are still in the L1 cache.

use std::ops::Range;

use crate::{
    numeric::{
        aligned::Aligned,
        partial_sums::{added, part_count, reduce_parts},
        simd::{PADDING, Simd, dispatch, vectors, vectors_mut},
        vector::{dot_with, largest},
    },
    optimize::{design::Design, point::apply_curvature},
    util::{memory::require_memory, pages::Pages, parallel::InParallel},
};

/// The number of rows that are multiplied at a time.
const TILE_ROWS: usize = 4;
/// The maximum number of outputs that are multiplied at a time. With [`TILE_ROWS`], their sums fill the registers of AVX2.
const TILE_OUTPUTS: usize = 3;
/// The number of rows that one parallel task copies.
const TASK_ROWS: usize = 256;
/// The overhead of allocating and adding one partial sum, in values read for each entry.
const READS_PER_ENTRY: usize = 16;

pub(super) struct Dense {
    /// Each row starts with the constant, and is padded with zeros to the stride.
    values: Pages,
    rows: usize,
    size: usize,
    stride: usize,
    outputs: usize,
}

impl Dense {
    /// Returns the copy and the largest ‖x‖², or `None` if memory is short.
    pub(super) fn new(design: &Design<'_>, outputs: usize) -> Option<(Self, f64)> {
        let (rows, size) = (design.rows(), design.size());
        let stride = size.next_multiple_of(PADDING);
        require_memory("a copy of the rows", rows * stride + 2 * design.working_memory(outputs)).ok()?;
        let mut values = Pages::new(rows * stride * size_of::<f32>())?;
        let copy = |(task, out): (usize, &mut [f32])| {
            let (mut reader, mut largest_square) = (design.reader(), 0.0f64);
            dispatch!(|simd| for (row, out) in (task * TASK_ROWS..).zip(out.chunks_mut(stride)) {
                let values = reader.row(row).values;
                out[0] = design.constant as f32;
                out[1..].iter_mut().zip(values).for_each(|(out, &value)| *out = value as f32);
                largest_square = largest_square.max(dot_with(simd, values, values));
            });
            largest_square
        };
        let squares = values.values_mut()[..rows * stride]
            .chunks_mut(TASK_ROWS * stride)
            .enumerate()
            .in_parallel()
            .map(copy);
        Some((Self { values, rows, size, stride, outputs }, largest(squares)))
    }

    pub(super) fn hessian_product(&self, curvatures: &[f64], (v, scale): (&[f64], f64), product: &mut [f64]) {
        let Self { stride, outputs: k, .. } = *self;
        let mut input = Aligned::<f32>::zeros(k * stride);
        for (column, v) in v.chunks(k).enumerate() {
            (0..k).for_each(|output| input[output * stride + column] = (v[output] / scale) as f32);
        }
        let sums = self.sum(k, &|rows, sums| {
            let curved = Vec::from_iter(rows.filter(|&row| k > 1 || curvatures[row] != 0.0));
            let mut along = vec![0.0; TILE_ROWS * k];
            dispatch!(|simd| for rows in curved.chunks(TILE_ROWS) {
                let tile = self.tile(simd, rows);
                multiply(simd, tile, &input, &mut along);
                for (&row, along) in rows.iter().zip(along.chunks_mut(k)) {
                    apply_curvature(k, &curvatures[row * k..][..k], along);
                }
                along[rows.len() * k..].fill(0.0);
                add_transposed(simd, tile, &along, sums);
            });
        });
        self.write(&sums, scale, product);
    }

    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        let Self { stride, outputs: k, .. } = *self;
        let both = self.sum(2 * k, &|rows, both| {
            let (sums, squares) = both.split_at_mut(k * stride);
            dispatch!(|_simd| for row in rows.clone() {
                let lines = sums.chunks_mut(stride).zip(squares.chunks_mut(stride));
                for ((sums, squares), &weight) in
                    lines.zip(&weights[row * k..]).filter(|(_, weight)| **weight != 0.0)
                {
                    for ((sum, square), value) in sums.iter_mut().zip(squares).zip(self.row(row)) {
                        *sum += weight as f32 * value;
                        *square += weight as f32 * value * value;
                    }
                }
            });
        });
        [0, 1].map(|half| {
            let mut out = vec![0.0; self.size * k];
            self.write(&both[half * k * stride..], 1.0, &mut out);
            out
        })
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[f32] {
        &self.values.values()[row * self.stride..][..self.stride]
    }

    /// The given `rows`, with the last repeated if they are too few.
    #[inline(always)]
    fn tile<S: Simd>(&self, simd: S, rows: &[usize]) -> [&[S::f32s]; TILE_ROWS] {
        let mut tile = [&[][..]; TILE_ROWS];
        for (at, values) in tile.iter_mut().enumerate() {
            *values = vectors(simd, self.row(rows[at.min(rows.len() - 1)]));
        }
        tile
    }

    /// Sums `add(rows, sums)` over ranges of rows, for this many `lines` of sums, each as long as the stride.
    fn sum(&self, lines: usize, add: &(dyn Fn(Range<usize>, &mut [f32]) + Sync)) -> Vec<f64> {
        let part = |rows: Range<usize>| {
            let mut sums = Aligned::zeros(lines * self.stride);
            add(rows, &mut sums);
            sums.iter().map(|&sum| f64::from(sum)).collect()
        };
        let parts = part_count(self.rows * self.stride * lines, READS_PER_ENTRY * lines * self.stride);
        reduce_parts(0..self.rows, parts, &part, &added)
    }

    /// Writes a line of `sums` for each output to `out`, in the layout of θ and multiplied by `scale`.
    fn write(&self, sums: &[f64], scale: f64, out: &mut [f64]) {
        for (column, out) in out.chunks_mut(self.outputs).enumerate() {
            out.iter_mut()
                .enumerate()
                .for_each(|(output, out)| *out = scale * sums[output * self.stride + column]);
        }
    }
}

type Tile<'a, S> = [&'a [<S as Simd>::f32s]; TILE_ROWS];

/// Writes the product of each row of `tile` with each line of `input` to `along`, row by row.
#[inline(always)]
fn multiply<S: Simd>(simd: S, tile: Tile<'_, S>, input: &[f32], along: &mut [f64]) {
    let (length, k) = (tile[0].len(), along.len() / TILE_ROWS);
    for (group, input) in vectors(simd, input).chunks(TILE_OUTPUTS * length).enumerate() {
        let along = &mut along[group * TILE_OUTPUTS..];
        match k - group * TILE_OUTPUTS {
            1 => multiply_group::<S, 1>(simd, tile, input, along, k),
            2 => multiply_group::<S, 2>(simd, tile, input, along, k),
            _ => multiply_group::<S, TILE_OUTPUTS>(simd, tile, input, along, k),
        }
    }
}

#[inline(always)]
fn multiply_group<S: Simd, const N: usize>(
    simd: S,
    mut tile: Tile<'_, S>,
    input: &[S::f32s],
    along: &mut [f64],
    k: usize,
) {
    let length = tile[0].len();
    let mut lines = [&input[..0]; N];
    for (output, line) in lines.iter_mut().enumerate() {
        *line = &input[output * length..][..length];
    }
    // When it can see that the lengths are equal, the compiler drops the bounds checks below.
    for row in &mut tile {
        *row = &row[..length];
    }
    let mut sums = [[simd.splat_f32s(0.0); N]; TILE_ROWS];
    for at in 0..length {
        for row in 0..TILE_ROWS {
            for output in 0..N {
                sums[row][output] = simd.mul_add_e_f32s(tile[row][at], lines[output][at], sums[row][output]);
            }
        }
    }
    for row in 0..TILE_ROWS {
        for output in 0..N {
            along[row * k + output] = simd.reduce_sum_f32s(sums[row][output]).into();
        }
    }
}

/// Adds the rows of `tile` to each line of `sums`, times their `factors` for that line's output.
#[inline(always)]
fn add_transposed<S: Simd>(simd: S, mut tile: Tile<'_, S>, factors: &[f64], sums: &mut [f32]) {
    let (length, k) = (tile[0].len(), factors.len() / TILE_ROWS);
    for row in &mut tile {
        *row = &row[..length];
    }
    for (output, sums) in vectors_mut(simd, sums).chunks_exact_mut(length).enumerate() {
        let mut own = [simd.splat_f32s(0.0); TILE_ROWS];
        for row in 0..TILE_ROWS {
            own[row] = simd.splat_f32s(factors[row * k + output] as f32);
        }
        for (at, sum) in sums[..length].iter_mut().enumerate() {
            for row in 0..TILE_ROWS {
                *sum = simd.mul_add_e_f32s(own[row], tile[row][at], *sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::{
        linalg::features::AsFeatures, numeric::simd::on_every_isa, optimize::OffsetLimit, progress::Monitor,
    };

    #[test]
    fn products_agree_with_those_in_double_precision() {
        let x = Array2::from_shape_fn((203, 37), |(row, column)| ((row * row + column * 7) as f64).sin());
        let monitor = Monitor::default();
        let design = Design::new(x.as_features(), true, OffsetLimit::ROUNDING, &monitor);
        on_every_isa(|| {
            for k in [1, 5, 7] {
                let curvatures = Vec::from_iter((0..203 * k).map(|at| (at % 3) as f64));
                let v = Vec::from_iter((0..38 * k).map(|at| (at as f64).cos()));
                let copy = Dense::new(&design, k).unwrap().0;
                let mut product = v.clone();
                copy.hessian_product(&curvatures, (&v, 2.0), &mut product);
                let [sums, squares] = copy.sums_and_squares(&curvatures);
                let exact = [
                    design.hessian_product(&curvatures, &v),
                    design.transposed(&curvatures),
                    design.diagonal(&curvatures),
                ];
                approx::assert_abs_diff_eq!(
                    &[product, sums, squares].concat()[..],
                    &exact.concat()[..],
                    epsilon = 2e-3
                );
            }
        });
    }
}
