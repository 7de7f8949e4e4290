//! One thread's part of a sum of kernel rows, by each of the ways to get the values.

use super::{
    function::{Function, Points},
    tile::{BATCH, Tile},
};
use crate::linalg::{
    aligned::Aligned,
    simd::{PADDING, Real, Simd, dispatch, lanes, vectors, vectors_mut},
    strip::STRIP_VECTORS,
    vector::add_all,
};

/// Some targets, their sums, and their piece of each row that is kept.
pub(super) struct Portion<'a, T> {
    pub targets: &'a [usize],
    pub sums: &'a mut [f64],
    pub keep: Vec<&'a mut [T]>,
}

impl<T: Real> Portion<'_, T> {
    /// Adds rows that were kept earlier, in which the targets start at `first`. Longer sums than a
    /// batch would lose digits in `f32`.
    pub(super) fn add_stored(&mut self, stored: &[(T, &[T])], first: usize) {
        let mut partial = Aligned::default();
        for stored in stored.chunks(BATCH) {
            partial.reuse(self.targets.len().next_multiple_of(PADDING));
            dispatch!(|simd| {
                add_all(simd, &mut partial, stored.iter().map(|&(factor, row)| (factor, &row[first..])));
                for (sum, value) in self.sums.iter_mut().zip(&mut *partial) {
                    *sum += std::mem::replace(value, T::ZERO).wide();
                }
            });
        }
    }

    /// Adds rows of a table, in which `places` gives the column of each target.
    pub(super) fn add_gathered(&mut self, places: &[usize], rows: &[&[f32]], factors: &[T]) {
        let places: Vec<usize> = self.targets.iter().map(|&target| places[target]).collect();
        let (mut spare, mut keep) = (vec![T::ZERO; places.len()], self.keep.iter_mut());
        for (at, row) in rows.iter().enumerate() {
            let line = keep.next().map_or(&mut spare[..], |line| line);
            line.iter_mut().zip(&places).for_each(|(out, &place)| *out = T::of(row[place].into()));
            if let Some(factor) = factors.get(at) {
                dispatch!(|_simd| for (sum, value) in self.sums.iter_mut().zip(&*line) {
                    *sum += factor.wide() * value.wide();
                });
            }
        }
    }

    /// Computes the rows with the targets across the lanes.
    pub(super) fn add_computed(
        &mut self,
        tile: &mut Tile<T>,
        function: &Function,
        points: &Points<'_, T>,
        sources: &[usize],
        factors: &[T],
    ) {
        let width = tile.width;
        let mut partial = Aligned::zeros(width);
        for (strip, (targets, sums)) in
            self.targets.chunks(width).zip(self.sums.chunks_mut(width)).enumerate()
        {
            tile.load(function, points, targets);
            let (mut keep, mut factors) = (self.keep.iter_mut(), factors.chunks(BATCH));
            for sources in sources.chunks(BATCH) {
                let lines = tile.evaluate(function, points, points, sources);
                dispatch!(|simd| {
                    if let Some(factors) = factors.next() {
                        combine_lines(simd, lines, factors, &mut partial);
                        sums.iter_mut().zip(&*partial).for_each(|(sum, value)| *sum += value.wide());
                    }
                    for (line, row) in lines.chunks(width).zip(&mut keep) {
                        if targets.len() == width {
                            // A length that is known here spares a call for each short copy.
                            let line = vectors(simd, line).as_chunks::<STRIP_VECTORS>().0[0];
                            vectors_mut(simd, row).as_chunks_mut::<STRIP_VECTORS>().0[strip] = line;
                        } else {
                            row[strip * width..][..targets.len()].copy_from_slice(&line[..targets.len()]);
                        }
                    }
                });
            }
        }
    }

    /// Computes the rows with the sources across the lanes, which spares loading every target.
    pub(super) fn add_transposed(
        &mut self,
        tile: &mut Tile<T>,
        function: &Function,
        points: &Points<'_, T>,
        sources: &[usize],
        factors: &[T],
    ) {
        let width = tile.width;
        let (mut keep, mut factors) = (self.keep.chunks_mut(width), factors.chunks(width));
        for sources in sources.chunks(width) {
            tile.load(function, points, sources);
            let (keep, mut factors) =
                (keep.next().unwrap_or_default(), factors.next().unwrap_or_default().to_vec());
            factors.resize(factors.len().next_multiple_of(2 * width / STRIP_VECTORS), T::ZERO);
            for (batch, (targets, sums)) in
                self.targets.chunks(BATCH).zip(self.sums.chunks_mut(BATCH)).enumerate()
            {
                let lines = tile.evaluate(function, points, points, targets);
                dispatch!(|simd| {
                    let (width, factors) =
                        (STRIP_VECTORS * lanes::<T, _>(simd), vectors(simd, &factors).as_chunks().0);
                    for (sum, line) in sums.iter_mut().zip(vectors(simd, lines).as_chunks().0) {
                        *sum += combine_lanes::<T, _>(simd, line, factors).wide();
                    }
                    for (lane, row) in (0..width).zip(&mut *keep) {
                        // Lengths that are known here leave nothing in the loop but the copy.
                        if targets.len() == BATCH {
                            let (lines, out) = (&lines[..BATCH * width], &mut row[batch * BATCH..][..BATCH]);
                            for at in 0..BATCH {
                                out[at] = lines[at * width + lane];
                            }
                        } else {
                            let outputs = row[batch * BATCH..].iter_mut().zip(lines.chunks_exact(width));
                            outputs.for_each(|(out, line)| *out = line[lane]);
                        }
                    }
                });
            }
        }
    }
}

/// out = Σ factor · line.
#[inline(always)]
fn combine_lines<T: Real, S: Simd>(simd: S, lines: &[T], factors: &[T], out: &mut [T]) {
    let mut sums = [T::splat(simd, T::ZERO); STRIP_VECTORS];
    for (line, &factor) in vectors(simd, lines).as_chunks::<STRIP_VECTORS>().0.iter().zip(factors) {
        let factor = T::splat(simd, factor);
        for k in 0..STRIP_VECTORS {
            sums[k] = T::vfma(simd, factor, line[k], sums[k]);
        }
    }
    vectors_mut(simd, out).copy_from_slice(&sums);
}

/// Σ factor · value, over as many pairs of vectors as there are factors.
#[inline(always)]
fn combine_lanes<T: Real, S: Simd>(
    simd: S,
    line: &[T::Vector<S>; STRIP_VECTORS],
    factors: &[[T::Vector<S>; 2]],
) -> T {
    let mut sums = [T::splat(simd, T::ZERO); 2];
    for (values, factors) in line.as_chunks::<2>().0.iter().zip(factors) {
        for k in 0..2 {
            sums[k] = T::vfma(simd, factors[k], values[k], sums[k]);
        }
    }
    T::total(simd, T::vadd(simd, sums[0], sums[1]))
}
