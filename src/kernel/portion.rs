//! One task's part of a sum of kernel rows, with a method for each way of getting the values.

use super::{function::Function, points::Points, tile::Tile};
use crate::{
    error::Result,
    numeric::{
        aligned::Aligned,
        simd::{PADDING, Real, Simd, dispatch, lanes, vectors, vectors_mut, widen},
    },
    progress::Monitor,
    tiles::strip::{BATCH, STRIP_VECTORS, add_lines, panel_width},
};

/// The number of cached rows that are added at a time, with one read and one write of the sums.
const STORED_ROWS: usize = 8;
/// The number of batches between two checks for cancellation.
const POLL_BATCHES: usize = 64;

/// Rows whose kernel values are to be computed.
pub(super) struct Sources<'a, T: Real> {
    pub function: &'a Function,
    pub points: &'a Points<'a, T>,
    pub rows: &'a [usize],
    /// The factor of each row in the sum. It is empty if the values are only stored, and not summed.
    pub factors: &'a [f64],
    pub monitor: &'a Monitor,
}

/// A range of targets, with their sums and their piece of each kernel row that is to be stored.
pub(super) struct Portion<'a, T> {
    pub targets: &'a [usize],
    /// The sum for each target. It is empty if the values are only stored, and not summed.
    sums: &'a mut [f64],
    keep: Vec<&'a mut [T]>,
}

impl<'a, T: Real> Portion<'a, T> {
    /// Splits the `targets` (the rows whose kernel sums are computed), their `sums`, and each kernel row that is to be
    /// stored (`keep`) into portions of at most `length` targets.
    pub(super) fn divide(
        targets: &'a [usize],
        sums: &'a mut [f64],
        keep: Vec<&'a mut [T]>,
        length: usize,
    ) -> Vec<Self> {
        let mut sums = sums.chunks_mut(length);
        let portion = |targets| Self {
            targets,
            sums: sums.next().unwrap_or_default(),
            keep: Vec::with_capacity(keep.len()),
        };
        let mut portions: Vec<_> = targets.chunks(length).map(portion).collect();
        for row in keep {
            portions
                .iter_mut()
                .zip(row.chunks_mut(length))
                .for_each(|(portion, piece)| portion.keep.push(piece));
        }
        portions
    }

    /// Restricts the rows to be stored to the sources at `positions`, and fills the others with zeros. If any rows are
    /// to be stored, it sorts `positions`.
    pub(super) fn keep_only(&mut self, positions: &mut [usize]) {
        if self.keep.is_empty() {
            return;
        }
        positions.sort_unstable();
        let near = positions.iter().filter_map(|&at| self.keep.get_mut(at).map(std::mem::take)).collect();
        std::mem::replace(&mut self.keep, near).into_iter().for_each(|far| far.fill(T::ZERO));
    }

    /// Leaves the first `count` of the rows to be stored as they are.
    pub(super) fn skip_rows(&mut self, count: usize) {
        self.keep.drain(..count);
    }

    /// Adds the `(factor, cached row)` terms in `stored`. This portion's targets start at column `first` of those rows.
    pub(super) fn add_stored(&mut self, stored: &[(f64, &[T])], first: usize) {
        if stored.is_empty() {
            return;
        }
        let mut partial = Aligned::zeros(self.targets.len().next_multiple_of(PADDING));
        let (groups, rest) = stored.as_chunks::<STORED_ROWS>();
        dispatch!(|simd| {
            for group in groups {
                add_wide(simd, &mut partial, group, first);
            }
            for &term in rest {
                add_wide(simd, &mut partial, &[term], first);
            }
        });
        self.sums.iter_mut().zip(&*partial).for_each(|(sum, value)| *sum += value);
    }

    /// Adds rows of a table, in which `positions` gives the column of each target.
    pub(super) fn add_gathered(&mut self, positions: &[usize], rows: &[&[f32]], factors: &[f64]) {
        let positions: Vec<usize> = self.targets.iter().map(|&target| positions[target]).collect();
        let mut scratch = vec![T::ZERO; positions.len()];
        let mut keep = self.keep.iter_mut();
        for (at, row) in rows.iter().enumerate() {
            let line = keep.next().map_or(&mut scratch[..], |line| line);
            line.iter_mut().zip(&positions).for_each(|(out, &position)| *out = T::of(row[position].into()));
            if let Some(factor) = factors.get(at) {
                dispatch!(|_simd| for (sum, value) in self.sums.iter_mut().zip(&*line) {
                    *sum += factor * value.wide();
                });
            }
        }
    }

    /// Computes and adds the kernel rows of `sources`, with the targets across the SIMD lanes.
    pub(super) fn add_computed(&mut self, tile: &mut Tile<T>, sources: &Sources<'_, T>) -> Result<()> {
        let Sources { function, points, .. } = *sources;
        let width = tile.width;
        let mut partial = Aligned::zeros(width);
        for (strip, targets) in self.targets.chunks(width).enumerate() {
            tile.load(function, points, targets, true);
            partial.fill(0.0);
            for (batch, rows) in sources.rows.chunks(BATCH).enumerate() {
                if batch % POLL_BATCHES == 0 {
                    sources.monitor.poll()?;
                }
                let lines = tile.evaluate(function, points, points, rows);
                let factors = sources.factors.get(batch * BATCH..).unwrap_or_default();
                let keep = self.keep.get_mut(batch * BATCH..).unwrap_or_default();
                dispatch!(|simd| {
                    add_lines(
                        simd,
                        &mut partial,
                        lines,
                        factors.iter().copied().take(rows.len()).enumerate(),
                    );
                    keep_lines(simd, lines, keep, strip, targets.len());
                });
            }
            self.sums.iter_mut().skip(strip * width).zip(&*partial).for_each(|(sum, value)| *sum += value);
        }
        Ok(())
    }

    /// Computes and adds the kernel rows of `sources`, with the sources across the SIMD lanes, which avoids loading
    /// every target.
    pub(super) fn add_transposed(&mut self, tile: &mut Tile<T>, sources: &Sources<'_, T>) -> Result<()> {
        let Sources { function, points, .. } = *sources;
        let width = tile.width;
        for (strip, rows) in sources.rows.chunks(width).enumerate() {
            sources.monitor.poll()?;
            tile.load(function, points, rows, true);
            let mut factors: Vec<f64> =
                sources.factors.iter().skip(strip * width).take(width).copied().collect();
            factors.resize(factors.len().next_multiple_of(panel_width::<T>()), 0.0);
            let keep = self.keep.chunks_mut(width).nth(strip).unwrap_or_default();
            for (batch, targets) in self.targets.chunks(BATCH).enumerate() {
                let lines = tile.evaluate(function, points, points, targets);
                let sums = self.sums.get_mut(batch * BATCH..).unwrap_or_default();
                dispatch!(|simd| {
                    for (sum, line) in sums.iter_mut().zip(lines.chunks_exact(width)) {
                        *sum += combine_lanes(simd, line, &factors);
                    }
                    keep_lanes(simd, lines, keep, batch, targets.len());
                });
            }
        }
        Ok(())
    }
}

/// out += Σ factor · row, from the column `first` on.
#[inline(always)]
fn add_wide<T: Real, S: Simd, const N: usize>(
    simd: S,
    out: &mut [f64],
    terms: &[(f64, &[T]); N],
    first: usize,
) {
    let step = lanes::<f64, S>(simd);
    let out = vectors_mut(simd, out);
    let mut factors = [simd.splat_f64s(0.0); N];
    let mut rows = [&[][..]; N];
    for k in 0..N {
        factors[k] = simd.splat_f64s(terms[k].0);
        rows[k] = &terms[k].1[first..][..out.len() * step];
    }
    for (at, out) in out.iter_mut().enumerate() {
        let mut sum = *out;
        for k in 0..N {
            sum = simd.mul_add_e_f64s(factors[k], widen(simd, &rows[k][at * step..]), sum);
        }
        *out = sum;
    }
}

/// Σ factor · value, over whole pairs of vectors.
#[inline(always)]
fn combine_lanes<T: Real, S: Simd>(simd: S, line: &[T], factors: &[f64]) -> f64 {
    let step = lanes::<f64, S>(simd);
    let mut sums = [simd.splat_f64s(0.0); 2];
    for (values, factors) in line.chunks_exact(2 * step).zip(vectors(simd, factors).as_chunks::<2>().0) {
        for k in 0..2 {
            sums[k] = simd.mul_add_e_f64s(factors[k], widen(simd, &values[k * step..]), sums[k]);
        }
    }
    simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1]))
}

/// Copies each of `lines`, which has `targets` values, into the columns of its row in `keep` that belong to `strip`.
#[inline(always)]
fn keep_lines<T: Real, S: Simd>(simd: S, lines: &[T], keep: &mut [&mut [T]], strip: usize, targets: usize) {
    let width = STRIP_VECTORS * lanes::<T, S>(simd);
    for (line, row) in lines.chunks(width).zip(keep) {
        if targets == width {
            // A length known at compile time avoids a call for each short copy.
            let line = vectors(simd, line).as_chunks::<STRIP_VECTORS>().0[0];
            vectors_mut(simd, row).as_chunks_mut::<STRIP_VECTORS>().0[strip] = line;
        } else {
            row[strip * width..][..targets].copy_from_slice(&line[..targets]);
        }
    }
}

/// Copies each lane of the first `targets` lines into the columns of its row in `keep` that belong to `batch`.
#[inline(always)]
fn keep_lanes<T: Real, S: Simd>(simd: S, lines: &[T], keep: &mut [&mut [T]], batch: usize, targets: usize) {
    let width = STRIP_VECTORS * lanes::<T, S>(simd);
    for (lane, row) in (0..width).zip(keep) {
        // Lengths known at compile time leave nothing in the loop but the copy.
        if targets == BATCH {
            let lines = &lines[..BATCH * width];
            let out = &mut row[batch * BATCH..][..BATCH];
            for at in 0..BATCH {
                out[at] = lines[at * width + lane];
            }
        } else {
            let outputs = row[batch * BATCH..].iter_mut().zip(lines.chunks_exact(width));
            outputs.for_each(|(out, line)| *out = line[lane]);
        }
    }
}
