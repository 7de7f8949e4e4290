//! Runs fits side by side, no more at a time than a memory budget was divided for.

use std::sync::Mutex;

use crate::{
    classifier::{fit_plan::FitPlan, samples::Rows, search_cache::SearchCache},
    error::Result,
    util::{
        parallel::{InParallel, in_pool},
        sync::{lock, unlock},
    },
};

/// The memory for kernel values that fits side by side share, unless a search has set less.
pub(crate) const DEFAULT_BUDGET_MEGABYTES: usize = 1024;
/// Enough for any one machine's cores.
const MAX_WORKERS: usize = 64;
/// The least memory that a fit is given.
const MIN_BYTES: usize = 1 << 20;
/// What a lean fit needs: copies of the stored values, vectors as long as the rows and the columns for each class, and a
/// Hessian with its factor unless the columns are more than so many.
const BYTES_PER_VALUE: usize = 24;
const BYTES_PER_VECTOR_ENTRY: usize = 100;
const BYTES_PER_HESSIAN_ENTRY: usize = 16;
const MAX_HESSIAN_COLUMNS: usize = 8000;

/// How many fits of `rows` rows to run at once, if each is to have a byte for each pair of rows. Large
/// fits get few workers, and use the threads themselves. It depends on the input alone, so each fit's
/// share of the budget does too.
pub(crate) fn worker_count(budget_bytes: usize, rows: usize, fits: usize) -> usize {
    workers_for(budget_bytes, rows.saturating_mul(rows), fits)
}

/// How many fits on `rows` to run at once within the budget, if they keep no kernel values.
pub(crate) fn low_memory_worker_count(budget_bytes: usize, rows: &Rows<'_>, fits: usize) -> usize {
    let width = rows.x.ncols();
    let hessian = if width <= MAX_HESSIAN_COLUMNS { BYTES_PER_HESSIAN_ENTRY * width * width } else { 0 };
    let vectors = (rows.len() + width).saturating_mul(BYTES_PER_VECTOR_ENTRY * rows.class_count);
    let copies = rows.x.stored().saturating_mul(BYTES_PER_VALUE);
    workers_for(budget_bytes, hessian.saturating_add(vectors).saturating_add(copies), fits)
}

fn workers_for(budget_bytes: usize, wanted_bytes: usize, fits: usize) -> usize {
    (budget_bytes / wanted_bytes.max(MIN_BYTES)).clamp(1, fits.clamp(1, MAX_WORKERS))
}

/// For copies of a model with this `plan` that a wrapper fits on some of `rows`: the workers, and each fit's cache.
pub(crate) fn divide_budget(plan: &FitPlan, rows: &Rows<'_>, fits: usize) -> (usize, SearchCache<'static>) {
    let budget = rows.cache.cache_bytes.unwrap_or(DEFAULT_BUDGET_MEGABYTES << 20);
    let workers = if plan.is_low_memory {
        low_memory_worker_count(budget, rows, fits)
    } else {
        worker_count(budget, rows.len(), fits)
    };
    let mut cache = SearchCache::alone(budget / workers, rows.cache.monitor.clone());
    cache.keeps_choices = rows.cache.keeps_choices;
    (workers, cache)
}

/// Starts the jobs in order, and returns their results in order. After an error no job is started,
/// and the error of the earliest job is returned.
pub(crate) fn run_concurrently<J: Send, T: Send>(
    workers: usize,
    jobs: Vec<J>,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Mutex::new(Vec::from_iter(jobs.iter().map(|_| None)));
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let empty_queue = || lock(&queue).by_ref().for_each(drop);
    let work = |_| {
        for (at, job) in std::iter::from_fn(|| lock(&queue).next()) {
            let result = run(job).inspect_err(|_| empty_queue());
            lock(&results)[at] = Some(result);
        }
    };
    in_pool(|| (0..workers).in_parallel().with_max_len(1).for_each(work));
    // Jobs without a result come after one that has failed.
    unlock(results).into_iter().map_while(|result| result).collect()
}
