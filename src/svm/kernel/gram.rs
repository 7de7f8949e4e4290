//! Parts of the kernel matrix of the training rows, and their products with vectors.

use std::sync::Mutex;

use rayon::prelude::*;

use super::{
    function::{Function, Points},
    portion::Portion,
    shared::{GATHER_COST, Shared},
    terms::Terms,
    tile::Tile,
};
use crate::{
    classifier::memo::lock,
    linalg::{simd::Real, strip::strip_width},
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

impl<'a, T: Real> Gram<'a, T> {
    pub(crate) fn new(function: &'a Function, points: Points<'a, T>) -> Self {
        Self { function, cost: points.cost(function), points, idle: Mutex::default(), shared: None }
    }

    /// Reads `f32` values from the table of a search, if there is one, instead of computing them.
    pub(crate) fn with_shared(self, shared: Option<&'a Shared>) -> Self {
        if shared.is_some() && T::SINGLE { Self { shared, cost: GATHER_COST, ..self } } else { self }
    }

    /// How many more rows can be computed along with `count` at no cost.
    pub(crate) fn spare_lanes(&self, count: usize) -> usize {
        self.points.lanes_for(count) - count
    }

    /// Writes the kernel values between each source and the targets into its line.
    pub(crate) fn rows(&self, targets: &[usize], sources: Vec<usize>, lines: Vec<&mut [T]>) {
        self.sum(targets, Terms { sources, keep: lines, ..Terms::computed([]) });
    }

    /// Whether it is cheaper to lay the sources across the lanes, and transpose the values that are kept.
    fn transposes(&self, targets: usize, terms: &Terms<'_, T>) -> bool {
        let sources = terms.sources.len();
        let extra = GATHER_COST * terms.keep.len() as f64 + self.cost * self.spare_lanes(sources) as f64;
        4 * sources < targets && extra < self.points.load_cost()
    }

    /// The sum of `terms` for each target.
    pub(crate) fn sum(&self, targets: &[usize], terms: Terms<'_, T>) -> Vec<f64> {
        let transposes = self.transposes(targets.len(), &terms);
        let Terms { sources, factors, keep, stored } = terms;
        let cycles = self.cost * sources.len() as f64 + READ_COST * stored.len() as f64;
        // Targets never mix, so the split may depend on the threads without changing any bit.
        let share = targets.len().div_ceil(2 * rayon::current_num_threads()).min(1024);
        let chunk =
            share.max((TASK_CYCLES / (cycles + 1.0)) as usize).max(1).next_multiple_of(strip_width::<T>());
        let mut sums = vec![0.0; targets.len()];
        let mut portions: Vec<_> = (targets.chunks(chunk).zip(sums.chunks_mut(chunk)))
            .map(|(targets, sums)| Portion { targets, sums, keep: Vec::with_capacity(keep.len()) })
            .collect();
        for row in keep {
            portions
                .iter_mut()
                .zip(row.chunks_mut(chunk))
                .for_each(|(portion, piece)| portion.keep.push(piece));
        }
        let table = self.shared.map(|shared| (shared.rows(&sources), &shared.places));
        portions.into_par_iter().enumerate().with_max_len(1).for_each(|(task, mut portion)| {
            portion.add_stored(&stored, task * chunk);
            if let Some((rows, places)) = &table {
                portion.add_gathered(places, rows, &factors);
            } else if !sources.is_empty() {
                let mut tile = lock(&self.idle).pop().unwrap_or_else(Tile::new);
                if transposes {
                    portion.add_transposed(&mut tile, self.function, &self.points, &sources, &factors);
                } else {
                    portion.add_computed(&mut tile, self.function, &self.points, &sources, &factors);
                }
                lock(&self.idle).push(tile);
            }
        });
        sums
    }
}
