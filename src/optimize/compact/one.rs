//! Compact Hessian products for one output. Reading the rows is the bottleneck, so each is read once for both X·v and
//! Xᵀ·u.
//!
//! Each entry of v is stored beside the matching entry of the result, as a *pair*, so that the second visit of a row
//! finds both in the CPU cache.

use std::ops::Range;

use super::renumbered::{Renumbered, Scratch};
use crate::{
    numeric::{
        aligned::Aligned,
        parallel_vector::CHUNK,
        partial_sums::part_count,
        vector::{sparse_add, sparse_dot},
    },
    optimize::design::Design,
    util::parallel::InParallel,
};

/// The number of values in a pair.
const PAIR: usize = 2;

pub(super) struct OneOutput(Renumbered);

impl OneOutput {
    pub(super) fn new(design: &Design<'_>, counts: &[usize]) -> Self {
        Self(Renumbered::new(design, counts, PAIR))
    }

    pub(super) fn hessian_product(
        &self,
        curvatures: &[f64],
        (v, scale): (&[f64], f64),
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        scratch.resize_with(1 + self.part_count(), Aligned::default);
        let (input, parts) = scratch.split_at_mut(1);
        let input = &mut input[0];
        input.reuse(PAIR * self.0.origins.len());
        input.chunks_mut(PAIR * CHUNK).zip(self.0.origins.chunks(CHUNK)).in_parallel().for_each(
            |(pairs, origins)| {
                for (pair, &origin) in pairs.as_chunks_mut::<PAIR>().0.iter_mut().zip(origins) {
                    *pair = [(v[origin] * scale.recip()) as f32, 0.0];
                }
            },
        );
        let pairs = self.sum(parts, |rows, pairs| {
            pairs.copy_from_slice(input);
            self.add_products(rows, curvatures, pairs);
        });
        self.write_half(pairs, 1, scale, product);
    }

    pub(super) fn sums_and_squares(&self, weights: &[f64]) -> [Vec<f64>; 2] {
        let mut parts = Vec::from_iter((0..self.part_count()).map(|_| Aligned::default()));
        let pairs = self.sum(&mut parts, |rows, pairs| {
            for row in rows {
                let (positions, values) = self.0.rows.row(row);
                for (&position, &value) in positions.iter().zip(values) {
                    let term = weights[row] as f32 * value;
                    let pair = &mut pairs[position as usize..][..PAIR];
                    pair[0] += term;
                    pair[1] += term * value;
                }
            }
        });
        [0, 1].map(|half| {
            let mut sums = vec![0.0; self.0.positions.len()];
            self.write_half(pairs, half, 1.0, &mut sums);
            sums
        })
    }

    fn part_count(&self) -> usize {
        part_count(self.0.rows.values().len(), self.0.origins.len())
    }

    /// Calls `set(rows, pairs)` to fill one buffer of `parts` for each range of rows, and returns the sum of the
    /// buffers.
    fn sum<'a>(
        &self,
        parts: &'a mut [Aligned<f32>],
        set: impl Fn(Range<usize>, &mut [f32]) + Sync,
    ) -> &'a [f32] {
        let count = parts.len();
        let start = |part: usize| part * self.0.rows.nrows() / count;
        parts.iter_mut().enumerate().in_parallel().for_each(|(part, pairs)| {
            pairs.reuse(PAIR * self.0.origins.len());
            set(start(part)..start(part + 1), pairs);
        });
        let (total, others) = parts.split_first_mut().expect("there is at least one part");
        total.chunks_mut(PAIR * CHUNK).enumerate().in_parallel().for_each(|(task, total)| {
            for other in &*others {
                total.iter_mut().zip(&other[task * PAIR * CHUNK..]).for_each(|(total, sum)| *total += sum);
            }
        });
        total
    }

    /// out = scale · one `half` of each pair, in the order of θ.
    fn write_half(&self, pairs: &[f32], half: usize, scale: f64, out: &mut [f64]) {
        let pairs = pairs.as_chunks::<PAIR>().0;
        out.chunks_mut(CHUNK).zip(self.0.positions.chunks(CHUNK)).in_parallel().for_each(
            |(out, positions)| {
                for (out, &position) in out.iter_mut().zip(positions) {
                    *out = pairs.get(position as usize).map_or(0.0, |pair| scale * f64::from(pair[half]));
                }
            },
        );
    }

    /// Adds the terms of Xᵀ·D·X·v for these `rows` to the second half of each pair. If it is inlined, its loop runs
    /// out of registers.
    #[inline(never)]
    fn add_products(&self, rows: Range<usize>, curvatures: &[f64], pairs: &mut [f32]) {
        for row in rows.filter(|&row| curvatures[row] != 0.0) {
            let (positions, values) = self.0.rows.row(row);
            let factor = sparse_dot(positions, values, pairs) * curvatures[row] as f32;
            sparse_add(positions, values, factor, &mut pairs[1..]);
        }
    }
}
