//! Hessian products for wide, sparse data, whose time goes into random access to the parameters.
//!
//! A product only chooses a direction, so it can use an `f32` copy of the rows. With the columns
//! renumbered by frequency as well, most of those accesses hit the cache.

use std::ops::Range;

use rayon::prelude::*;

use super::{design::Design, point::apply_curvature};
use crate::linalg::{
    CsrMatrix,
    aligned::Aligned,
    parts::part_count,
    simd::{Simd, dispatch, lanes},
    vector::{dot, sparse_add, sparse_dot},
};

/// The most that the Hessian's trace may exceed the ridge by, before `f32` errors drown the ridge.
const MAX_CONDITION: f64 = 1e6;
/// The largest ‖x‖² must be in this range, for `f32` to hold every product.
const MODERATE_SQUARES: Range<f64> = 1e-6..1e6;
/// The values that one task converts.
const TASK_VALUES: usize = 100_000;
/// The vectors of a row's scores that stay in registers at a time.
const GROUP_VECTORS: usize = 4;

pub(super) struct Compact {
    /// The features, in places from 1 on. Place 0 is the constant's.
    rows: CsrMatrix<f32>,
    constant: f32,
    /// The row of θ for each place.
    origins: Vec<usize>,
    /// The place of each row of θ.
    places: Vec<u32>,
    largest_square: f64,
}

/// The place of a column without values.
const EMPTY: u32 = u32::MAX;

/// What one product leaves for the next. New memory of this size costs as much as the product.
#[derive(Default)]
pub(super) struct Scratch {
    input: Aligned<f32>,
    parts: Vec<Aligned<f32>>,
}

/// With one output, each entry of the vector lies beside its sum, so that the second visit of a row
/// finds both in the cache. Places are then stored doubled.
fn spacing(outputs: usize) -> usize {
    if outputs == 1 { 2 } else { 1 }
}

impl Compact {
    pub(super) fn new(design: &Design<'_>, outputs: usize) -> Self {
        let mut counts = vec![0u32; design.width()];
        let mut largest_square = 0.0f64;
        let mut reader = design.reader();
        for row in 0..design.rows() {
            let row = reader.row(row);
            row.for_each(|column, _| counts[column] = counts[column].saturating_add(1));
            largest_square = largest_square.max(row.values.iter().map(|value| value * value).sum());
        }
        let mut origins: Vec<usize> =
            (0..=counts.len()).filter(|&at| at == 0 || counts[at - 1] > 0).collect();
        // The order of magnitude of the count is enough, and keeps neighbours together.
        origins[1..].sort_by_key(|&at| counts[at - 1].leading_zeros());
        let mut places = vec![EMPTY; design.size()];
        origins.iter().zip(0..).for_each(|(&at, place)| places[at] = place);
        let mut rows = CsrMatrix::with_capacity(origins.len() * spacing(outputs), design.stored);
        for row in 0..design.rows() {
            reader.row(row).for_each(|column, value| {
                rows.push(places[column + 1] as usize * spacing(outputs), value as f32)
            });
            rows.end_row();
        }
        Self { rows, constant: design.constant as f32, origins, places, largest_square }
    }

    /// Whether `f32` is precise enough for these curvatures.
    pub(super) fn suits(&self, curvatures: &[f64], ridge: f64) -> bool {
        MODERATE_SQUARES.contains(&self.largest_square)
            && self.largest_square * curvatures.iter().sum::<f64>() < MAX_CONDITION * ridge
    }

    /// product = Xᵀ·D·X·v.
    pub(super) fn hessian_product(
        &self,
        curvatures: &[f64],
        v: &[f64],
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        // A vector of length 1 is within the range of `f32`.
        let scale = dot(v, v).sqrt().max(f64::MIN_POSITIVE);
        match curvatures.len() / self.rows.nrows() {
            1 => self.product_for_one(curvatures, (v, scale), scratch, product),
            _ => self.product_for_many(curvatures, (v, scale), scratch, product),
        }
    }

    fn product_for_one(
        &self,
        curvatures: &[f64],
        (v, scale): (&[f64], f64),
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        let pairs = self.sum(1, 2 * self.origins.len(), &mut scratch.parts, |rows, pairs| {
            let inputs = self.origins.iter().map(|&origin| (v[origin] * scale.recip()) as f32);
            pairs
                .as_chunks_mut::<2>()
                .0
                .iter_mut()
                .zip(inputs)
                .for_each(|(pair, input)| *pair = [input, 0.0]);
            self.add_one(rows, curvatures, pairs);
        });
        product.fill(0.0);
        for (pair, &origin) in pairs.as_chunks::<2>().0.iter().zip(&self.origins) {
            product[origin] = scale * f64::from(pair[1]);
        }
    }

    fn product_for_many(
        &self,
        curvatures: &[f64],
        (v, scale): (&[f64], f64),
        scratch: &mut Scratch,
        product: &mut [f64],
    ) {
        let k = curvatures.len() / self.rows.nrows();
        let stride = dispatch!(|simd| k.next_multiple_of(lanes::<f32, _>(simd)));
        let task_rows = 1 + TASK_VALUES / stride;
        let Scratch { input, parts } = scratch;
        input.reuse(self.origins.len() * stride);
        input.par_chunks_mut(stride).zip(&self.origins).with_min_len(task_rows).for_each(|(out, origin)| {
            out.iter_mut()
                .zip(&v[origin * k..][..k])
                .for_each(|(out, value)| *out = (value * scale.recip()) as f32);
        });
        let sums = self.sum(k, input.len(), parts, |rows, sums| {
            sums.fill(0.0);
            self.add_many(rows, curvatures, stride, input, sums);
        });
        product.par_chunks_mut(k).zip(&self.places).with_min_len(task_rows).for_each(|(out, &place)| {
            if place == EMPTY {
                return out.fill(0.0);
            }
            out.iter_mut()
                .zip(&sums[place as usize * stride..])
                .for_each(|(out, &sum)| *out = scale * f64::from(sum));
        });
    }

    /// Has `set(rows, sums)` set `length` sums for each part of the rows, and adds those up.
    fn sum<'a>(
        &self,
        outputs: usize,
        length: usize,
        parts: &'a mut Vec<Aligned<f32>>,
        set: impl Fn(Range<usize>, &mut [f32]) + Sync,
    ) -> &'a [f32] {
        // A part's sums are cleared and added, at half the bytes of a value that is read.
        let overhead = 3 * (length / spacing(outputs)) / 2;
        let count = part_count(self.rows.values().len() * outputs, overhead);
        let start = |part: usize| part * self.rows.nrows() / count;
        parts.resize_with(count, Aligned::default);
        parts.par_iter_mut().enumerate().for_each(|(part, sums)| {
            sums.reuse(length);
            set(start(part)..start(part + 1), sums);
        });
        let (total, others) = parts.split_first_mut().expect("there is at least one part");
        total.par_chunks_mut(TASK_VALUES).enumerate().for_each(|(task, total)| {
            for other in &*others {
                total.iter_mut().zip(&other[task * TASK_VALUES..]).for_each(|(total, sum)| *total += sum);
            }
        });
        total
    }

    /// Inlined, its loop runs out of registers.
    #[inline(never)]
    fn add_one(&self, rows: Range<usize>, curvatures: &[f64], pairs: &mut [f32]) {
        for row in rows.filter(|&row| curvatures[row] != 0.0) {
            let (places, values) = self.rows.row(row);
            let factor =
                (self.constant * pairs[0] + sparse_dot(places, values, pairs)) * curvatures[row] as f32;
            pairs[1] += self.constant * factor;
            sparse_add(places, values, factor, &mut pairs[1..]);
        }
    }

    fn add_many(
        &self,
        rows: Range<usize>,
        curvatures: &[f64],
        stride: usize,
        input: &[f32],
        sums: &mut [f32],
    ) {
        let k = curvatures.len() / self.rows.nrows();
        let mut along = Aligned::<f32>::zeros(stride);
        let mut wide = vec![0.0; k];
        dispatch!(|simd| for row in rows.clone() {
            let along = &mut *along;
            let entries = self.rows.row(row);
            along.iter_mut().zip(input).for_each(|(along, intercept)| *along = self.constant * intercept);
            by_groups::<_, false>(simd, entries, along, input, &mut []);
            wide.iter_mut().zip(&*along).for_each(|(wide, &along)| *wide = along.into());
            apply_curvature(k, &curvatures[row * k..][..k], &mut wide);
            along.iter_mut().zip(&wide).for_each(|(along, &wide)| *along = wide as f32);
            sums.iter_mut().zip(&*along).for_each(|(sum, along)| *sum += self.constant * along);
            by_groups::<_, true>(simd, entries, along, &[], sums);
        });
    }
}

type Entries<'a> = (&'a [u32], &'a [f32]);

/// Adds value · `input[place]` to `own` for each entry; or, to scatter, value · `own` to `sums[place]`.
/// A few vectors of `own` at a time stay in registers.
#[inline(always)]
fn by_groups<S: Simd, const SCATTER: bool>(
    simd: S,
    entries: Entries<'_>,
    own: &mut [f32],
    input: &[f32],
    sums: &mut [f32],
) {
    let own = S::as_mut_simd_f32s(own).0;
    let input = S::as_simd_f32s(input).0;
    let sums = S::as_mut_simd_f32s(sums).0;
    let stride = own.len();
    for (at, own) in own.chunks_mut(GROUP_VECTORS).enumerate() {
        let place = (stride, GROUP_VECTORS * at);
        match own.len() {
            1 => group::<S, SCATTER, 1>(simd, entries, place, own, input, sums),
            2 => group::<S, SCATTER, 2>(simd, entries, place, own, input, sums),
            3 => group::<S, SCATTER, 3>(simd, entries, place, own, input, sums),
            _ => group::<S, SCATTER, GROUP_VECTORS>(simd, entries, place, own, input, sums),
        }
    }
}

#[inline(always)]
fn group<S: Simd, const SCATTER: bool, const N: usize>(
    simd: S,
    (places, values): Entries<'_>,
    (stride, offset): (usize, usize),
    own: &mut [S::f32s],
    input: &[S::f32s],
    sums: &mut [S::f32s],
) {
    let mut held: [S::f32s; N] = std::array::from_fn(|k| own[k]);
    for (&place, &value) in places.iter().zip(values) {
        let at = place as usize * stride + offset;
        let value = simd.splat_f32s(value);
        if SCATTER {
            for (sum, &held) in sums[at..at + N].iter_mut().zip(&held) {
                *sum = simd.mul_add_e_f32s(value, held, *sum);
            }
        } else {
            for (held, &input) in held.iter_mut().zip(&input[at..at + N]) {
                *held = simd.mul_add_e_f32s(value, input, *held);
            }
        }
    }
    own.copy_from_slice(&held);
}
