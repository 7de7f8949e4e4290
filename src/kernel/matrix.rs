//! Parts of the kernel matrix of the training rows, and their products with vectors.
//!
//! The rows that are summed are *sources*, and the columns are *targets*. A kernel value has the same bits whichever of
//! its two rows is the source, and sums are always accumulated in `f64`. The certificate relies on both.

use std::sync::Mutex;

use super::{
    cutoff::LocalKernel,
    function::Function,
    points::Points,
    portion::{Portion, Sources},
    terms::Terms,
    tile::Tile,
};
use crate::{
    error::Result,
    numeric::{cycles, simd::Real},
    progress::{Monitor, Work},
    tiles::strip::strip_width,
    util::{parallel::InParallel, sync::lock},
};

/// The number of tasks per thread, so that one delayed thread does not delay the others.
const TASKS_PER_THREAD: usize = 2;
/// The maximum number of targets in a task, so that their sums stay in the L1 cache.
const MAX_TASK_TARGETS: usize = 1024;
/// The maximum number of strips in a task when distant rows are skipped. It is small because their costs differ widely.
const TASK_STRIPS: usize = 8;
/// The sources are laid across the SIMD lanes only if there are over this many times as many targets.
const TARGETS_PER_SOURCE: usize = 4;

/// A table of kernel rows that is computed elsewhere, and covers a superset of this matrix's rows.
pub(crate) trait Table: Sync {
    /// The table's column for each row.
    fn positions(&self) -> &[usize];
    fn rows(&self, sources: &[usize]) -> Result<Vec<&[f32]>>;
}

pub(crate) struct KernelMatrix<'a, T: Real> {
    function: &'a Function,
    pub points: Points<'a, T>,
    /// The cycles that it takes to get one value.
    pub cycles: f64,
    /// Tiles that no task is using.
    idle: Mutex<Vec<Tile<T>>>,
    table: Option<&'a dyn Table>,
    local: Option<&'a LocalKernel>,
    monitor: &'a Monitor,
}

impl<'a, T: Real> KernelMatrix<'a, T> {
    pub(crate) fn new(function: &'a Function, points: Points<'a, T>, monitor: &'a Monitor) -> Self {
        Self {
            function,
            cycles: points.value_cycles(function),
            points,
            idle: Mutex::default(),
            table: None,
            local: None,
            monitor,
        }
    }

    pub(super) fn reading(self, table: &'a dyn Table) -> Self {
        Self { table: Some(table), cycles: cycles::GATHER, ..self }
    }

    pub(super) fn skipping_by(self, local: Option<&'a LocalKernel>) -> Self {
        Self { local, cycles: self.cycles * local.map_or(1.0, |local| local.near_fraction), ..self }
    }

    pub(crate) fn skips(&self) -> bool {
        self.local.is_some()
    }

    pub(crate) fn is_expensive(&self) -> bool {
        self.cycles > cycles::EXPENSIVE_KERNEL_VALUE
    }

    /// Writes the kernel values between each of `sources` and all `targets` into that source's entry of `lines`.
    pub(crate) fn rows(&self, targets: &[usize], sources: Vec<usize>, lines: Vec<&mut [T]>) -> Result<()> {
        self.add(targets, Terms { sources, keep: lines, ..Terms::computed([]) }, &mut [])
    }

    /// Writes the kernel values between all pairs of `rows` to `out`, whose lines are `stride` apart. Expensive values are
    /// computed for one triangle only.
    pub(crate) fn square(&self, rows: &[usize], out: &mut [T], stride: usize) -> Result<()> {
        let lines = out.chunks_mut(stride).collect();
        if !self.is_expensive() || self.skips() {
            return self.rows(rows, rows.to_vec(), lines);
        }
        let (Self { function, points, monitor, .. }, width) = (self, strip_width::<T>());
        let strips = Portion::divide(rows, &mut [], lines, width).into_iter().enumerate();
        strips.in_parallel().with_max_len(1).try_for_each(|(at, mut strip)| {
            strip.skip_rows(at * width);
            let sources = Sources { function, points, rows: &rows[at * width..], factors: &[], monitor };
            monitor.count(Work::KernelValues, strip.targets.len() * sources.rows.len());
            self.with_tile(|tile| strip.add_computed(tile, &sources))
        })?;
        for i in width..rows.len() {
            (0..i - i % width).for_each(|j| out[j * stride + i] = out[i * stride + j]);
        }
        Ok(())
    }

    /// The sum of `terms` for each target.
    pub(crate) fn sum(&self, targets: &[usize], terms: Terms<'_, T>) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; targets.len()];
        self.add(targets, terms, &mut sums).map(|()| sums)
    }

    /// Adds `terms` to `sums`, which has an entry for each target, or is empty if the terms have no factors.
    fn add(&self, targets: &[usize], terms: Terms<'_, T>, sums: &mut [f64]) -> Result<()> {
        match self.local.filter(|_| terms.stored.is_empty()) {
            Some(local) => self.add_nearby(targets, terms, local, sums),
            None => self.add_all(targets, terms, sums),
        }
    }

    /// Adds `terms` to `sums` for a local kernel. Each strip of targets uses only the sources that may be within the
    /// cutoff radius.
    fn add_nearby(
        &self,
        targets: &[usize],
        terms: Terms<'_, T>,
        local: &LocalKernel,
        sums: &mut [f64],
    ) -> Result<()> {
        let Terms { sources, factors, keep, .. } = terms;
        let mut order: Vec<usize> = (0..sources.len()).collect();
        order.sort_by_key(|&at| sources[at]);
        let ascending: Vec<usize> = order.iter().map(|&at| sources[at]).collect();
        let Self { function, points, monitor, .. } = self;
        let strips = Portion::divide(targets, sums, keep, strip_width::<T>());
        strips.into_iter().in_parallel().with_max_len(TASK_STRIPS).try_for_each(|mut strip| {
            let mut near = local.within_cutoff::<T>(function, &ascending, strip.targets);
            near.iter_mut().for_each(|at| *at = order[*at]);
            strip.keep_only(&mut near);
            let rows: Vec<usize> = near.iter().map(|&at| sources[at]).collect();
            let factors: Vec<f64> = near.iter().filter_map(|&at| factors.get(at).copied()).collect();
            monitor.count(Work::KernelValues, strip.targets.len() * rows.len());
            let sources = Sources { function, points, rows: &rows, factors: &factors, monitor };
            if rows.is_empty() { Ok(()) } else { self.with_tile(|tile| strip.add_computed(tile, &sources)) }
        })
    }

    fn with_tile(&self, work: impl FnOnce(&mut Tile<T>) -> Result<()>) -> Result<()> {
        let mut tile = lock(&self.idle).pop().unwrap_or_else(Tile::new);
        work(&mut tile).map(|()| lock(&self.idle).push(tile))
    }

    fn add_all(&self, targets: &[usize], terms: Terms<'_, T>, sums: &mut [f64]) -> Result<()> {
        let transposes = self.transposes(targets.len(), &terms);
        let length = self.task_length(targets.len(), &terms);
        let Terms { sources, factors, keep, stored } = terms;
        let portions = Portion::divide(targets, sums, keep, length);
        let table =
            self.table.map(|table| table.rows(&sources).map(|rows| (rows, table.positions()))).transpose()?;
        if table.is_none() {
            self.monitor.count(Work::KernelValues, targets.len() * sources.len());
        }
        let Self { function, points, monitor, .. } = self;
        let sources = Sources { function, points, rows: &sources, factors: &factors, monitor };
        portions.into_iter().enumerate().in_parallel().with_max_len(1).try_for_each(|(task, mut portion)| {
            portion.add_stored(&stored, task * length);
            if let Some((rows, positions)) = &table {
                portion.add_gathered(positions, rows, &factors);
            } else if !sources.rows.is_empty() {
                let add = if transposes { Portion::add_transposed } else { Portion::add_computed };
                self.with_tile(|tile| add(&mut portion, tile, &sources))?;
            }
            Ok(())
        })
    }

    /// Whether it is cheaper to lay the sources across the lanes, and transpose the values that are kept.
    fn transposes(&self, targets: usize, terms: &Terms<'_, T>) -> bool {
        let sources = terms.sources.len();
        let transposing = cycles::GATHER * terms.keep.len() as f64;
        let idle_lanes = self.cycles * self.points.spare_lanes(sources) as f64;
        TARGETS_PER_SOURCE * sources < targets && transposing + idle_lanes < self.points.load_cycles()
    }

    /// The number of targets in one task. Each target's sum is independent, so this may depend on the number of threads
    /// without changing any result.
    fn task_length(&self, targets: usize, terms: &Terms<'_, T>) -> usize {
        let target_cycles =
            self.cycles * terms.sources.len() as f64 + cycles::READ * terms.stored.len() as f64;
        let min_length = (cycles::TASK / (target_cycles + 1.0)) as usize;
        let even_length =
            targets.div_ceil(TASKS_PER_THREAD * rayon::current_num_threads()).min(MAX_TASK_TARGETS);
        even_length.max(min_length).max(1).next_multiple_of(strip_width::<T>())
    }
}
