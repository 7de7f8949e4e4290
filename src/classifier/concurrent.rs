//! Runs fits side by side, no more at a time than a memory budget was divided for.

use std::sync::Mutex;

use rayon::prelude::*;

use super::{memo::Memo, samples::Rows};
use crate::{error::Result, sync::lock};

/// The memory for kernel values that fits side by side share, unless a search has set less.
pub(crate) const DEFAULT_BUDGET_MEGABYTES: usize = 1024;
/// Enough for any one machine's cores.
const MAX_WORKERS: usize = 64;
/// The least memory that a fit is given.
const LEAST_BYTES: usize = 1 << 20;

/// How many fits of `rows` rows to run at once, if each is to have a byte for each pair of rows. Large
/// fits get few workers, and use the threads themselves. It depends on the input alone, so each fit's
/// share of the budget does too.
pub(crate) fn worker_count(budget_bytes: usize, rows: usize, fits: usize) -> usize {
    let wanted_bytes = rows.saturating_mul(rows).max(LEAST_BYTES);
    (budget_bytes / wanted_bytes).clamp(1, fits.clamp(1, MAX_WORKERS))
}

/// For copies of a model that a wrapper fits on some of `rows`: the workers, and each fit's memo.
pub(crate) fn divide_budget(rows: &Rows<'_>, fits: usize) -> (usize, Memo<'static>) {
    let budget = rows.memo.cache_bytes.unwrap_or(DEFAULT_BUDGET_MEGABYTES << 20);
    let workers = worker_count(budget, rows.len(), fits);
    (workers, Memo::alone(budget / workers, rows.memo.monitor.clone()))
}

/// Starts the jobs in order, and returns their results in order. After an error no job is started,
/// and the error of the earliest job is returned.
pub(crate) fn run_concurrently<J: Send, T: Send>(
    workers: usize,
    jobs: Vec<J>,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let empty_queue = || lock(&queue).by_ref().for_each(drop);
    let work = |_| {
        let jobs = std::iter::from_fn(|| lock(&queue).next());
        jobs.map(|(at, job)| (at, run(job).inspect_err(|_| empty_queue()))).collect::<Vec<_>>()
    };
    // The scope moves the caller into the pool once, and not for each parallel loop of a fit.
    let mut results: Vec<_> =
        rayon::scope(|_| (0..workers).into_par_iter().with_max_len(1).flat_map_iter(work).collect());
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
