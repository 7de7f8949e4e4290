//! Runs fits side by side, no more at a time than a memory budget was divided for.

use std::sync::Mutex;

use rayon::prelude::*;

use super::{memo::lock, samples::Rows};
use crate::Result;

/// The memory for kernel values that fits side by side share, unless a search has set less.
pub(crate) const DEFAULT_BUDGET_MEGABYTES: usize = 1024;
const MAX_LANES: usize = 64;

/// How many fits of `rows` rows to run at once. Large fits get few lanes, and use the threads
/// themselves. It depends on the input alone, so each fit's share of the budget does too.
pub(crate) fn lane_count(budget_bytes: usize, rows: usize, fits: usize) -> usize {
    (budget_bytes / rows.saturating_mul(rows).max(1 << 20)).clamp(1, fits.clamp(1, MAX_LANES))
}

/// For copies of a model that a wrapper fits on some of `rows`: the lanes, and each fit's memory.
pub(crate) fn divide_budget(rows: &Rows<'_>, fits: usize) -> (usize, Option<usize>) {
    let budget = rows.memo.cache_bytes.unwrap_or(DEFAULT_BUDGET_MEGABYTES << 20);
    let lanes = lane_count(budget, rows.len(), fits);
    (lanes, Some(budget / lanes))
}

/// Starts the jobs in order, and returns their results in order. After an error no job is started,
/// and the error of the earliest job is returned.
pub(crate) fn run_in_lanes<J: Send, T: Send>(
    lanes: usize,
    jobs: Vec<J>,
    run: impl Fn(J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let lane = |_| {
        let jobs = std::iter::from_fn(|| lock(&queue).next());
        jobs.map(|(at, job)| (at, run(job).inspect_err(|_| lock(&queue).by_ref().for_each(drop))))
            .collect::<Vec<_>>()
    };
    let mut results: Vec<_> =
        rayon::scope(|_| (0..lanes).into_par_iter().with_max_len(1).flat_map_iter(lane).collect());
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
