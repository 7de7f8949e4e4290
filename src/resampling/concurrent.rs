//! Runs fits concurrently, with the number of simultaneous fits limited by a memory budget.

use std::sync::Mutex;

use crate::{
    classifier::{fit_plan::FitPlan, samples::Rows, search_cache::SearchCache},
    error::Result,
    util::{
        parallel::{InParallel, in_pool},
        sync::{lock, unlock},
    },
};

/// The default memory budget that concurrent fits share for kernel values. A search can set another.
pub(crate) const DEFAULT_BUDGET_MEGABYTES: usize = 1024;
/// The maximum number of concurrent fits, which is meant to cover the cores of one machine.
const MAX_WORKERS: usize = 64;
/// The minimum memory assumed for a fit, so that the budget is not divided into uselessly small parts.
const MIN_BYTES: usize = 1 << 20;
/// Estimated bytes per stored feature value, for the copies made by a fit without a kernel cache.
const BYTES_PER_VALUE: usize = 24;
/// Estimated bytes per class for each row and each column, for the work vectors of a fit without a kernel cache.
const BYTES_PER_VECTOR_ENTRY: usize = 100;
/// Bytes per entry of the Hessian: one `f64` for the matrix and one for its factor.
const BYTES_PER_HESSIAN_ENTRY: usize = 16;
/// With more columns than this, a fit is assumed to form no Hessian, so the memory estimate leaves it out.
const MAX_HESSIAN_COLUMNS: usize = 8000;

/// The number of fits on `rows` rows to run concurrently, allowing each fit one byte per pair of rows. Large fits get
/// few workers, and use the threads internally. The count does not depend on the number of threads, so neither does
/// each fit's part of the budget.
pub(crate) fn worker_count(budget_bytes: usize, rows: usize, fits: usize) -> usize {
    workers_for(budget_bytes, rows.saturating_mul(rows), fits)
}

/// The number of fits on `rows` to run concurrently within the budget, if they cache no kernel values.
pub(crate) fn low_memory_worker_count(budget_bytes: usize, rows: &Rows<'_>, fits: usize) -> usize {
    let width = rows.x.ncols();
    let hessian = if width <= MAX_HESSIAN_COLUMNS { BYTES_PER_HESSIAN_ENTRY * width * width } else { 0 };
    let vectors = (rows.len() + width).saturating_mul(BYTES_PER_VECTOR_ENTRY * rows.class_count);
    let copies = rows.x.stored().saturating_mul(BYTES_PER_VALUE);
    workers_for(budget_bytes, hessian.saturating_add(vectors).saturating_add(copies), fits)
}

fn workers_for(budget_bytes: usize, bytes_per_fit: usize, fits: usize) -> usize {
    (budget_bytes / bytes_per_fit.max(MIN_BYTES)).clamp(1, fits.clamp(1, MAX_WORKERS))
}

/// The number of workers and each fit's cache, for a wrapper that fits `fits` copies of a model with this `plan` on
/// subsets of `rows`.
pub(crate) fn divide_budget(plan: &FitPlan, rows: &Rows<'_>, fits: usize) -> (usize, SearchCache<'static>) {
    let budget = rows.cache.cache_bytes.unwrap_or(DEFAULT_BUDGET_MEGABYTES << 20);
    let workers = if plan.is_low_memory {
        low_memory_worker_count(budget, rows, fits)
    } else {
        worker_count(budget, rows.len(), fits)
    };
    let mut cache = SearchCache::alone(budget / workers, rows.cache.monitor.clone());
    cache.refits_best_only = rows.cache.refits_best_only;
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
