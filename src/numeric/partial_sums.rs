//! Parallel sums over fixed ranges of rows. The ranges depend only on the input, so rounding does not depend on the
//! number of threads.

use std::ops::Range;

use crate::util::parallel::{InParallel, join};

/// The minimum work in one part, in values read. Less is not worth a parallel task.
const MIN_WORK: usize = 20_000;
/// The minimum ratio of a part's work to the overhead of setting up and merging its result, to keep that overhead
/// small.
const WORK_PER_OVERHEAD: usize = 4;
/// The maximum number of parts in a sum: enough to occupy the cores of one machine.
const MAX_PARTS: usize = 64;
/// The number of values in one parallel task when two vectors are added.
const TASK_VALUES: usize = 1 << 16;

/// How many parts to split a sum into, when the whole costs `work` and each part's result costs
/// `overhead` to set up and add. It is a power of two.
pub(crate) fn part_count(work: usize, overhead: usize) -> usize {
    let affordable = work / (WORK_PER_OVERHEAD * overhead + MIN_WORK);
    1 << affordable.clamp(1, MAX_PARTS).ilog2()
}

/// Maps `parts` equal ranges of `rows` in parallel, and merges the results in a fixed order.
pub(crate) fn reduce_parts<R: Send>(
    rows: Range<usize>,
    parts: usize,
    map: &(impl Fn(Range<usize>) -> R + Sync),
    merge: &(impl Fn(R, R) -> R + Sync),
) -> R {
    if parts < 2 {
        return map(rows);
    }
    let middle = rows.start + rows.len() / 2;
    let (left, right) = join(
        || reduce_parts(rows.start..middle, parts / 2, map, merge),
        || reduce_parts(middle..rows.end, parts / 2, map, merge),
    );
    merge(left, right)
}

/// The element-wise sum a + b, which reuses the storage of `a`.
pub(crate) fn added(mut a: Vec<f64>, b: Vec<f64>) -> Vec<f64> {
    a.chunks_mut(TASK_VALUES).zip(b.chunks(TASK_VALUES)).in_parallel().for_each(|(a, b)| {
        a.iter_mut().zip(b).for_each(|(a, b)| *a += b);
    });
    a
}

/// Σ `term(row)`, for terms that each cost about as much as reading `work` values.
pub(crate) fn sum_rows(rows: usize, work: usize, term: impl Fn(usize) -> f64 + Sync) -> f64 {
    /// Sums are taken in runs of this many terms, which keeps the rounding error of long ones small.
    const RUN: usize = 256;
    let sum_part = |part: Range<usize>| {
        let run = |first: usize| (first..part.end.min(first + RUN)).map(&term).sum::<f64>();
        part.clone().step_by(RUN).map(run).sum::<f64>()
    };
    reduce_parts(0..rows, part_count(rows * work, 0), &sum_part, &|a, b| a + b)
}
