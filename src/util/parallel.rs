//! Parallel loops on the caller's rayon pool.
//!
//! rayon's own adapters compile its scheduler again for each loop, which would be a quarter of the crate's build time.
//! These loops call it through `dyn`, so it is compiled once. Each item costs a lock, so it should be at least a few
//! hundred cycles of work.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rayon::prelude::*;

use super::sync::{lock, unlock};

pub(crate) trait InParallel: Iterator<Item: Send> + Sized {
    /// Collects the items, so that they can be distributed over the threads.
    fn in_parallel(self) -> Parallel<Self::Item> {
        Parallel { items: self.map(|item| Mutex::new(Some(item))).collect(), grain: Grain::AtLeast(1) }
    }
}

impl<I: Iterator<Item: Send>> InParallel for I {}

/// The items of a parallel loop. The methods are named after rayon's. A task is a run of consecutive items, and `init`
/// creates its scratch state.
#[must_use]
pub(crate) struct Parallel<T> {
    items: Vec<Mutex<Option<T>>>,
    grain: Grain,
}

/// The limit on the number of items in one task.
#[derive(Clone, Copy)]
enum Grain {
    AtLeast(usize),
    AtMost(usize),
}

impl<T: Send> Parallel<T> {
    /// Sets the minimum number of items per task. Use it for cheap items.
    pub(crate) fn with_min_len(self, min_len: usize) -> Self {
        Self { grain: Grain::AtLeast(min_len.max(1)), ..self }
    }

    /// Sets the maximum number of items per task. Use it for items that differ greatly in cost.
    pub(crate) fn with_max_len(self, max_len: usize) -> Self {
        Self { grain: Grain::AtMost(max_len), ..self }
    }

    pub(crate) fn for_each(self, work: impl Fn(T) + Sync) {
        self.run(|| (), |(), _, item| work(item));
    }

    pub(crate) fn for_each_init<S>(self, init: impl Fn() -> S + Sync, work: impl Fn(&mut S, T) + Sync) {
        self.run(init, |scratch, _, item| work(scratch, item));
    }

    /// Applies `work` to each item, and returns the results in the order of the items.
    pub(crate) fn map<R: Send>(self, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        self.map_init(|| (), |(), item| work(item))
    }

    pub(crate) fn map_init<S, R: Send>(
        self,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> R + Sync,
    ) -> Vec<R> {
        let results = Results::new(self.items.len());
        self.run(init, |scratch, at, item| results.set(at, work(scratch, item)));
        results.into_vec()
    }

    /// Applies `work` to each item, and returns the error of the earliest item that fails. Later items may not run.
    pub(crate) fn try_for_each<E: Send>(self, work: impl Fn(T) -> Result<(), E> + Sync) -> Result<(), E> {
        self.try_run(|| (), |(), _, item| work(item))
    }

    pub(crate) fn try_for_each_init<S, E: Send>(
        self,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        self.try_run(init, |scratch, _, item| work(scratch, item))
    }

    pub(crate) fn find_map_first<R: Send>(self, find: impl Fn(T) -> Option<R> + Sync) -> Option<R> {
        self.try_for_each(|item| find(item).map_or(Ok(()), Err)).err()
    }

    /// Applies `work` to each item. Returns the results in the order of the items, or the error of the earliest item
    /// that fails.
    pub(crate) fn try_map<R: Send, E: Send>(
        self,
        work: impl Fn(T) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        let results = Results::new(self.items.len());
        self.try_run(|| (), |(), at, item| work(item).map(|result| results.set(at, result)))?;
        Ok(results.into_vec())
    }

    fn run<S>(self, init: impl Fn() -> S + Sync, work: impl Fn(&mut S, usize, T) + Sync) {
        for_each_task(self.items.len(), self.grain, &|task| {
            let mut scratch = init();
            for at in task {
                let item = lock(&self.items[at]).take().expect("each item is in one task");
                work(&mut scratch, at, item);
            }
        });
    }

    fn try_run<S, E: Send>(
        self,
        init: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, usize, T) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let first_failure = AtomicUsize::new(usize::MAX);
        let outcome = Mutex::new(Ok(()));
        self.run(init, |scratch, at, item| {
            if at < first_failure.load(Relaxed)
                && let Err(error) = work(scratch, at, item)
            {
                let mut outcome = lock(&outcome);
                if at < first_failure.fetch_min(at, Relaxed) {
                    *outcome = Err(error);
                }
            }
        });
        unlock(outcome)
    }
}

/// A slot for the result of each item.
struct Results<R>(Vec<Mutex<Option<R>>>);

impl<R> Results<R> {
    fn new(count: usize) -> Self {
        Self((0..count).map(|_| Mutex::new(None)).collect())
    }

    fn set(&self, at: usize, result: R) {
        *lock(&self.0[at]) = Some(result);
    }

    fn into_vec(self) -> Vec<R> {
        let mut all = Vec::with_capacity(self.0.len());
        for result in self.0 {
            all.push(unlock(result).expect("each item has run"));
        }
        all
    }
}

/// Calls `work` with the index and the values of each row of a row-major matrix. Each task but the last has at least
/// `task_rows` rows.
pub(crate) fn for_each_row<T: Send, S>(
    values: &mut [T],
    width: usize,
    task_rows: usize,
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize, &mut [T]) + Sync,
) {
    if values.is_empty() {
        return;
    }
    let rows = values.len() / width;
    let band_rows = rows.div_ceil((rows / task_rows).max(1));
    values.chunks_mut(band_rows * width).in_parallel().run(init, |scratch, band, values| {
        for (row, values) in values.chunks_mut(width).enumerate() {
            work(scratch, band * band_rows + row, values);
        }
    });
}

/// Splits `0..count` into ranges according to `grain`, and calls `task` on them in parallel.
fn for_each_task(count: usize, grain: Grain, task: &(dyn Fn(Range<usize>) + Sync)) {
    match grain {
        _ if count == 0 => {}
        Grain::AtLeast(min_len) => {
            let halve = |range: Range<usize>| {
                let middle = range.start + range.len() / 2;
                if range.len() / 2 < min_len {
                    (range, None)
                } else {
                    (range.start..middle, Some(middle..range.end))
                }
            };
            rayon::iter::split(0..count, halve).for_each(task);
        }
        Grain::AtMost(max_len) => {
            let tasks = (0..count.div_ceil(max_len)).into_par_iter().with_max_len(1);
            tasks.for_each(|at| task(at * max_len..count.min((at + 1) * max_len)));
        }
    }
}

/// Runs `first` and `second`, in parallel if a thread is idle.
pub(crate) fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    fn join_jobs(first: &mut dyn Job, second: &mut dyn Job) {
        rayon::join(|| first.run(), || second.run());
    }
    let (mut first, mut second) = (Once::new(first), Once::new(second));
    join_jobs(&mut first, &mut second);
    (first.into_result(), second.into_result())
}

/// Runs `work` on a thread of the pool, so that the parallel loops inside it need not each hand over to the pool.
pub(crate) fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    fn run_job(job: &mut dyn Job) {
        rayon::scope(|_| job.run());
    }
    let mut job = Once::new(work);
    run_job(&mut job);
    job.into_result()
}

/// A closure whose type and result type are erased.
trait Job: Send {
    fn run(&mut self);
}

struct Once<F, R> {
    work: Option<F>,
    result: Option<R>,
}

impl<F, R> Once<F, R> {
    fn new(work: F) -> Self {
        Self { work: Some(work), result: None }
    }

    fn into_result(self) -> R {
        self.result.expect("the job has run")
    }
}

impl<F: FnOnce() -> R + Send, R: Send> Job for Once<F, R> {
    fn run(&mut self) {
        self.result = self.work.take().map(|work| work());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_whatever_the_grain() {
        for count in [0, 1, 2, 7, 1000] {
            let squares = Vec::from_iter((0..count).map(|at: usize| at * at));
            for length in [1, 3, 5000] {
                assert_eq!((0..count).in_parallel().with_min_len(length).map(|at| at * at), squares);
                assert_eq!((0..count).in_parallel().with_max_len(length).map(|at| at * at), squares);
            }
        }
    }

    #[test]
    fn the_earliest_error_wins() {
        for _ in 0..50 {
            let check = |at: usize| if at >= 499 { Err(at) } else { Ok(at) };
            assert_eq!((0..1000).in_parallel().with_max_len(1).try_map(check), Err(499));
        }
    }

    #[test]
    fn each_row_is_visited_once_under_its_index() {
        for (rows, task_rows) in [(0, 4), (3, 4), (9, 4), (1001, 7)] {
            let mut values = vec![0; 3 * rows];
            for_each_row(
                &mut values,
                3,
                task_rows,
                || (),
                |(), row, out| out.iter_mut().for_each(|out| *out += row + 1),
            );
            assert!(values.iter().enumerate().all(|(at, &value)| value == at / 3 + 1));
        }
    }
}
