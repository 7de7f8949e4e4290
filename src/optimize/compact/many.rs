//! Compact Hessian products for several outputs, which are laid out across the SIMD lanes.
//!
//! X·v is computed by rows, and Xᵀ·u from a second copy that is stored by columns. Each sum then belongs to one task
//! and stays in registers, so the work divides among any number of threads. A *line* is a row of either copy.

use std::{convert::identity, ops::Range};

use super::renumbered::{Renumbered, Scratch};
use crate::{
    linalg::CsrMatrix,
    numeric::{
        aligned::Aligned,
        parallel_vector::chunk_of_rows,
        simd::{Simd, dispatch, lanes},
    },
    optimize::{design::Design, point::apply_curvature},
    util::parallel::{for_each_row, join},
};

/// The maximum number of stored values in a parallel task of several lines. Larger ranges are split to balance the
/// threads.
const TASK_VALUES: usize = 20_000;
/// The overhead of one line in the size of a task, counted in stored values.
const VALUES_PER_LINE: usize = 8;
/// The number of SIMD vectors of a line's sums that are kept in registers at a time.
const GROUP_VECTORS: usize = 4;

pub(super) struct ManyOutputs {
    renumbered: Renumbered,
    /// The transpose of the design.
    columns: CsrMatrix<f32>,
    outputs: usize,
    /// The number of outputs, padded to whole SIMD vectors.
    stride: usize,
}

impl ManyOutputs {
    pub(super) fn new(design: &Design<'_>, counts: &[usize], outputs: usize) -> Self {
        let (renumbered, columns) = join(|| Renumbered::new(design, counts, 1), || transpose(design, counts));
        let stride = dispatch!(|simd| outputs.next_multiple_of(lanes::<f32, _>(simd)));
        Self { renumbered, columns, outputs, stride }
    }

    pub(super) fn hessian_product(
        &self,
        curvatures: &[f64],
        (v, scale): (&[f64], f64),
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        let Self { renumbered: Renumbered { rows, origins, .. }, outputs: k, stride, .. } = self;
        scratch.resize_with(2, Aligned::default);
        let [by_position, by_row] = &mut scratch[..] else { unreachable!("there are two buffers") };
        self.pack_f32(
            origins.len(),
            |position| &v[origins[position] * k..][..*k],
            scale.recip(),
            by_position,
        );

        by_row.reuse(rows.nrows() * stride);
        split_into_tasks(rows, 0..rows.nrows(), by_row, &|lines, sums| {
            multiply(rows, lines.clone(), identity, by_position, sums);
            let mut wide = vec![0.0; lines.len() * k];
            self.unpack_f64(sums, 1.0, &mut wide);
            apply_curvature(*k, &curvatures[lines.start * k..lines.end * k], &mut wide);
            for (sums, wide) in sums.chunks_mut(*stride).zip(wide.chunks(*k)) {
                sums.iter_mut().zip(wide).for_each(|(sum, &wide)| *sum = wide as f32);
            }
        });
        self.multiply_columns(identity, by_row, scale, product);
    }

    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        let k = self.outputs;
        let mut by_row = Aligned::default();
        self.pack_f32(weights.len() / k, |row| &weights[row * k..][..k], 1.0, &mut by_row);
        let [mut sums, mut squares] = [(); 2].map(|()| vec![0.0; self.columns.nrows() * k]);
        self.multiply_columns(identity, &by_row, 1.0, &mut sums);
        self.multiply_columns(|value| value * value, &by_row, 1.0, &mut squares);
        [sums, squares]
    }

    /// out = scale · map(X)ᵀ·by_row.
    fn multiply_columns(
        &self,
        map: impl Fn(f32) -> f32 + Copy + Sync,
        by_row: &[f32],
        scale: f64,
        out: &mut [f64],
    ) {
        split_into_tasks(&self.columns, 0..self.columns.nrows(), out, &|lines, out| {
            let mut sums = Aligned::zeros(lines.len() * self.stride);
            multiply(&self.columns, lines, map, by_row, &mut sums);
            self.unpack_f64(&sums, scale, out);
        });
    }

    /// Writes `count` rows, each given by `row` and multiplied by `factor`, to `out` in `f32`, padded to the stride.
    fn pack_f32<'a>(
        &self,
        count: usize,
        row: impl Fn(usize) -> &'a [f64] + Sync,
        factor: f64,
        out: &mut Aligned<f32>,
    ) {
        out.reuse(count * self.stride);
        let task_rows = chunk_of_rows(self.stride) / self.stride;
        for_each_row(
            out,
            self.stride,
            task_rows,
            || (),
            |(), at, out| {
                out.iter_mut().zip(row(at)).for_each(|(out, value)| *out = (factor * value) as f32);
            },
        );
    }

    /// Converts padded `f32` rows of `values` to unpadded `f64` rows in `out`, multiplied by `factor`.
    fn unpack_f64(&self, values: &[f32], factor: f64, out: &mut [f64]) {
        for (out, values) in out.chunks_mut(self.outputs).zip(values.chunks(self.stride)) {
            out.iter_mut().zip(values).for_each(|(out, &value)| *out = factor * f64::from(value));
        }
    }
}

fn transpose(design: &Design<'_>, counts: &[usize]) -> CsrMatrix<f32> {
    let mut starts = vec![0];
    counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
    let mut rows = vec![0; starts[counts.len()]];
    let mut values = vec![0.0; rows.len()];
    let mut next = starts.clone();
    let mut reader = design.reader();
    for row in 0..design.rows() {
        let mut push = |column: usize, value: f64| {
            rows[next[column]] = row as u32;
            values[next[column]] = value as f32;
            next[column] += 1;
        };
        push(0, design.constant);
        reader.row(row).for_each(|column, value| push(column + 1, value));
    }
    CsrMatrix::from_parts(design.rows(), starts, rows, values)
}

/// Splits the `lines` of `matrix`, and `out` with them, in halves until each part is one task, and runs `work` on the
/// parts in parallel.
fn split_into_tasks<T: Send>(
    matrix: &CsrMatrix<f32>,
    lines: Range<usize>,
    out: &mut [T],
    work: &(impl Fn(Range<usize>, &mut [T]) + Sync),
) {
    let starts = matrix.row_starts();
    let values = starts[lines.end] - starts[lines.start] + VALUES_PER_LINE * lines.len();
    if lines.len() < 2 || values <= TASK_VALUES {
        return work(lines, out);
    }
    let middle = lines.start + lines.len() / 2;
    let (left, right) = out.split_at_mut(out.len() / lines.len() * (middle - lines.start));
    join(
        || split_into_tasks(matrix, lines.start..middle, left, work),
        || split_into_tasks(matrix, middle..lines.end, right, work),
    );
}

/// out = map(some `lines` of the matrix)·input.
fn multiply(
    matrix: &CsrMatrix<f32>,
    lines: Range<usize>,
    map: impl Fn(f32) -> f32 + Copy,
    input: &[f32],
    out: &mut [f32],
) {
    let stride = out.len() / lines.len();
    dispatch!(|simd| for (out, line) in out.chunks_mut(stride).zip(lines) {
        by_groups(simd, matrix.row(line), map, input, out);
    });
}

type Entries<'a> = (&'a [u32], &'a [f32]);

#[inline(always)]
fn by_groups<S: Simd>(
    simd: S,
    entries: Entries<'_>,
    map: impl Fn(f32) -> f32 + Copy,
    input: &[f32],
    out: &mut [f32],
) {
    let out = S::as_mut_simd_f32s(out).0;
    let stride = out.len();
    for (at, out) in out.chunks_mut(GROUP_VECTORS).enumerate() {
        let input = (&S::as_simd_f32s(input).0[GROUP_VECTORS * at..], stride);
        match out.len() {
            1 => group::<S, 1>(simd, entries, map, input, out),
            2 => group::<S, 2>(simd, entries, map, input, out),
            3 => group::<S, 3>(simd, entries, map, input, out),
            _ => group::<S, GROUP_VECTORS>(simd, entries, map, input, out),
        }
    }
}

#[inline(always)]
fn group<S: Simd, const N: usize>(
    simd: S,
    (positions, values): Entries<'_>,
    map: impl Fn(f32) -> f32,
    (input, stride): (&[S::f32s], usize),
    out: &mut [S::f32s],
) {
    let mut sums = [simd.splat_f32s(0.0); N];
    for (&position, &value) in positions.iter().zip(values) {
        let value = simd.splat_f32s(map(value));
        for (sum, &input) in sums.iter_mut().zip(&input[position as usize * stride..][..N]) {
            *sum = simd.mul_add_e_f32s(value, input, *sum);
        }
    }
    out.copy_from_slice(&sums);
}
