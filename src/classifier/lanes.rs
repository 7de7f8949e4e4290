//! Runs fits side by side, no more at a time than a memory budget was divided for.

use std::sync::Mutex;

use rayon::prelude::*;

use super::memo::lock;
use crate::Result;

const MAX_LANES: usize = 64;

/// How many fits of `rows` rows to run at once. Large fits get few lanes, and use the threads
/// themselves. It depends on the input alone, so each fit's share of the budget does too.
pub(crate) fn lane_count(budget_bytes: usize, rows: usize, fits: usize) -> usize {
    (budget_bytes / rows.saturating_mul(rows).max(1 << 20)).clamp(1, fits.clamp(1, MAX_LANES))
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
