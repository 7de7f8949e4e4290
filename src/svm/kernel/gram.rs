//! Parts of the kernel matrix of the training rows, and their products with vectors.

use crate::classifier::memo::lock;
use std::sync::Mutex;

use rayon::prelude::*;

use super::{
    function::{Function, Points},
    shared::{GATHER_COST, Shared},
    tile::{BATCH, Tile},
};
use crate::linalg::{
    aligned::Aligned,
    simd::{PADDING, Real, Simd, dispatch, vectors, vectors_mut},
    strip::{STRIP_VECTORS, strip_width},
    vector::add_all,
};

/// Below this many cycles, waking another thread costs more than it saves.
const TASK_CYCLES: f64 = 40_000.0;
/// Roughly, the cycles that it takes to read one stored kernel value.
pub(crate) const READ_COST: f64 = 0.6;

pub(crate) struct Gram<'a, T: Real> {
    function: &'a Function,
    points: Points<'a, T>,
    /// Roughly, the cycles that it takes to compute one value.
    pub cost: f64,
    idle: Mutex<Vec<Tile<T>>>,
    shared: Option<&'a Shared>,
}

/// Terms of Σⱼ factorⱼ · K(target, j).
pub(crate) struct Terms<'a, T> {
    /// Rows to compute, and their factors.
    pub sources: Vec<usize>,
    pub factors: Vec<T>,
    /// Where to keep the first of those rows. Each is as long as the padded targets.
    pub keep: Vec<&'a mut [T]>,
    /// Factors with rows that were kept earlier.
    pub stored: Vec<(T, &'a [T])>,
}

impl<T: Real> Terms<'_, T> {
    pub(crate) fn computed(terms: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let (sources, factors) = terms.into_iter().map(|(source, factor)| (source, T::of(factor))).unzip();
        Self { sources, factors, keep: Vec::new(), stored: Vec::new() }
    }
}

impl<'a, T: Real> Gram<'a, T> {
    pub(crate) fn new(function: &'a Function, points: Points<'a, T>) -> Self {
        Self { function, cost: points.cost(function), points, idle: Mutex::default(), shared: None }
    }

    /// Reads `f32` values from the table of a search, if there is one, instead of computing them.
    pub(crate) fn with_shared(self, shared: Option<&'a Shared>) -> Self {
        if shared.is_some() && T::SINGLE { Self { shared, cost: GATHER_COST, ..self } } else { self }
    }

    /// The number of rows that cost as much to compute as it does to load their targets.
    pub(crate) fn break_even(&self) -> usize {
        (self.points.load_cost() / self.cost) as usize
    }

    /// The sum of `terms` for each target.
    pub(crate) fn sum(&self, targets: &[usize], terms: Terms<'_, T>) -> Vec<f64> {
        let Terms { sources, factors, keep, stored } = terms;
        let cycles = self.cost * sources.len() as f64 + READ_COST * stored.len() as f64;
        // Lanes never mix, so the split may depend on the threads without changing any bit.
        let share = targets.len().div_ceil(2 * rayon::current_num_threads()).min(2048);
        let chunk =
            share.max((TASK_CYCLES / (cycles + 1.0)) as usize).max(1).next_multiple_of(strip_width::<T>());
        let mut kept: Vec<Vec<&mut [T]>> =
            targets.chunks(chunk).map(|_| Vec::with_capacity(keep.len())).collect();
        for row in keep {
            kept.iter_mut().zip(row.chunks_mut(chunk)).for_each(|(kept, piece)| kept.push(piece));
        }
        let (mut sums, table) =
            (vec![0.0; targets.len()], self.shared.map(|shared| (shared.rows(&sources), &shared.places)));
        let tasks = sums.par_chunks_mut(chunk).zip(targets.par_chunks(chunk)).zip(kept).enumerate();
        tasks.for_each(|(task, ((sums, targets), mut kept))| {
            if !stored.is_empty() {
                let mut partial = Aligned::zeros(targets.len().next_multiple_of(PADDING));
                let rows = stored.iter().map(|&(factor, row)| (factor, &row[task * chunk..]));
                dispatch!(|simd| add_all(simd, &mut partial, rows));
                sums.iter_mut().zip(&*partial).for_each(|(sum, value)| *sum = value.wide());
            }
            if let Some((rows, places)) = &table {
                add_gathered(
                    &targets.iter().map(|&target| places[target]).collect::<Vec<_>>(),
                    rows,
                    &factors,
                    &mut kept,
                    sums,
                );
            } else if !sources.is_empty() {
                self.add_computed(targets, &sources, &factors, &mut kept, sums);
            }
        });
        sums
    }

    fn add_computed(
        &self,
        targets: &[usize],
        sources: &[usize],
        factors: &[T],
        keep: &mut [&mut [T]],
        sums: &mut [f64],
    ) {
        let idle = || lock(&self.idle);
        let mut tile = idle().pop().unwrap_or_else(Tile::new);
        let width = tile.width;
        let mut partial = Aligned::zeros(width);
        for (strip, (targets, sums)) in targets.chunks(width).zip(sums.chunks_mut(width)).enumerate() {
            tile.load(self.function, &self.points, targets);
            let mut keep = keep.iter_mut();
            for (sources, factors) in sources.chunks(BATCH).zip(factors.chunks(BATCH)) {
                let lines = tile.evaluate(self.function, &self.points, &self.points, sources);
                dispatch!(|simd| {
                    combine(simd, lines, factors, &mut partial);
                    sums.iter_mut().zip(&*partial).for_each(|(sum, value)| *sum += value.wide());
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
        idle().push(tile);
    }
}

fn add_gathered<T: Real>(
    places: &[usize],
    rows: &[&[f32]],
    factors: &[T],
    keep: &mut [&mut [T]],
    sums: &mut [f64],
) {
    let (mut spare, mut keep) = (vec![T::ZERO; places.len()], keep.iter_mut());
    for (row, factor) in rows.iter().zip(factors) {
        let line = keep.next().map_or(&mut spare[..], |line| line);
        line.iter_mut().zip(places).for_each(|(out, &place)| *out = T::of(row[place].into()));
        if *factor != T::ZERO {
            dispatch!(|_simd| sums
                .iter_mut()
                .zip(&*line)
                .for_each(|(sum, value)| *sum += factor.wide() * value.wide()));
        }
    }
}

/// out = Σ factor · line.
#[inline(always)]
fn combine<T: Real, S: Simd>(simd: S, lines: &[T], factors: &[T], out: &mut [T]) {
    let mut sums = [T::splat(simd, T::ZERO); STRIP_VECTORS];
    for (line, &factor) in vectors(simd, lines).as_chunks::<STRIP_VECTORS>().0.iter().zip(factors) {
        let factor = T::splat(simd, factor);
        for k in 0..STRIP_VECTORS {
            sums[k] = T::vfma(simd, factor, line[k], sums[k]);
        }
    }
    vectors_mut(simd, out).copy_from_slice(&sums);
}
