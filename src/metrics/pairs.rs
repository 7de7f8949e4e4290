//! Counts exactly how many (positive, negative) pairs are ranked correctly (wins) or tied, without a full sort.
//!
//! Scores become integer keys and are partitioned into a few hundred buckets of about equal size. Pairs across buckets
//! need only the buckets' counts. Within a bucket, which fits in the CPU cache, the smaller class is sorted and
//! indexed, and the keys of the other are looked up. It takes at most 14 extra bytes per row.

use std::ops::Range;

use ndarray::ArrayView1;

use super::truth::any_number;
use crate::{error::Result, numeric::vector::evenly_spaced, util::parallel::InParallel};

/// Rows that one parallel task partitions into buckets. It bounds the task's scratch memory.
const CHUNK_ROWS: usize = 1 << 19;
/// The target number of rows in a bucket, so that a bucket's keys fit in the CPU cache.
const BUCKET_ROWS: usize = 1 << 14;
/// The maximum number of buckets, so that a bucket's index fits in a `u8`.
const MAX_BUCKETS: usize = 256;

/// An integer with the same sort order as `score`, and with −0 equal to 0.
#[inline]
fn key(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63)
}

/// Cells of equal width over a range of keys. Keys outside it fall in the first or the last.
#[derive(Clone, Copy)]
struct Cells {
    low: u64,
    shift: u32,
    last: u64,
}

impl Cells {
    /// At most `count` cells over `sorted`, which is not empty.
    fn new(sorted: &[u64], count: usize) -> Self {
        let (low, span) = (sorted[0], sorted[sorted.len() - 1] - sorted[0]);
        let shift = (u64::BITS - span.leading_zeros()).saturating_sub(count.max(2).ilog2());
        Self { low, shift, last: span >> shift }
    }

    #[inline]
    fn of(self, key: u64) -> usize {
        (key.saturating_sub(self.low) >> self.shift).min(self.last) as usize
    }

    /// The number of `sorted` keys before each cell, followed by the total number of keys.
    fn starts(self, sorted: &[u64]) -> Vec<usize> {
        starts(self.last as usize + 1, sorted.iter().map(|&key| self.of(key)))
    }
}

/// The offset at which each of `count` bins starts once `bins` is sorted, followed by the total length.
fn starts(count: usize, bins: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0; count + 1];
    bins.for_each(|bin| starts[bin + 1] += 1);
    (1..=count).for_each(|bin| starts[bin] += starts[bin - 1]);
    starts
}

/// The keys of some rows, grouped by bucket and then by class.
struct Chunk {
    keys: Vec<u64>,
    starts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct PairCounts {
    pub wins: u128,
    pub ties: u128,
    pub positives: u128,
    pub negatives: u128,
}

pub(super) fn count_pairs(
    scores: ArrayView1<'_, f64>,
    is_positive: impl Fn(usize) -> bool + Sync,
) -> Result<PairCounts> {
    let buckets = (scores.len() / BUCKET_ROWS).clamp(1, MAX_BUCKETS);
    let mut sample: Vec<u64> =
        evenly_spaced(scores.len(), 32 * buckets).map(|row| key(scores[row])).collect();
    sample.sort_unstable();
    let cells = Cells::new(&sample, 256 * buckets);
    let bucket_of_cell: Vec<u8> =
        cells.starts(&sample).iter().map(|before| (before * buckets / (sample.len() + 1)) as u8).collect();

    let partition = |rows: Range<usize>| {
        let mut has_nan = false;
        let bin = |row: usize| {
            has_nan |= scores[row].is_nan();
            2 * u16::from(bucket_of_cell[cells.of(key(scores[row]))]) + u16::from(is_positive(row))
        };
        let bins: Vec<u16> = rows.clone().map(bin).collect();
        let starts = starts(2 * buckets, bins.iter().map(|&bin| bin.into()));
        let (mut keys, mut next) = (vec![0; rows.len()], starts.clone());
        for (row, bin) in rows.zip(bins) {
            keys[next[usize::from(bin)]] = key(scores[row]);
            next[usize::from(bin)] += 1;
        }
        (!has_nan).then_some(Chunk { keys, starts })
    };
    let firsts = (0..scores.len()).step_by(CHUNK_ROWS).in_parallel();
    let chunks: Option<Vec<Chunk>> =
        firsts.map(|first| partition(first..scores.len().min(first + CHUNK_ROWS))).into_iter().collect();
    if chunks.is_none() {
        scores.iter().enumerate().try_for_each(|(row, &score)| any_number(row, score).map(drop))?;
    }
    let chunks = chunks.unwrap_or_default();

    let bin = |bin: usize| {
        chunks.iter().map(|chunk| &chunk.keys[chunk.starts[bin]..chunk.starts[bin + 1]]).collect::<Vec<_>>()
    };
    let within = (0..buckets).in_parallel().map(|at| count_within(&bin(2 * at + 1), &bin(2 * at)));
    Ok(within.into_iter().fold(PairCounts::default(), |below, bucket| PairCounts {
        wins: below.wins + bucket.wins + bucket.positives * below.negatives,
        ties: below.ties + bucket.ties,
        positives: below.positives + bucket.positives,
        negatives: below.negatives + bucket.negatives,
    }))
}

fn count_within(positive_keys: &[&[u64]], negative_keys: &[&[u64]]) -> PairCounts {
    let [positives, negatives] =
        [positive_keys, negative_keys].map(|parts| parts.iter().map(|keys| keys.len() as u128).sum());
    let (few, many) =
        if positives < negatives { (positive_keys, negative_keys) } else { (negative_keys, positive_keys) };
    let mut sorted = few.concat();
    if sorted.is_empty() {
        return PairCounts { wins: 0, ties: 0, positives, negatives };
    }
    sorted.sort_unstable();
    let (count, cells) = (sorted.len(), Cells::new(&sorted, sorted.len().min(1 << 16)));
    let starts = cells.starts(&sorted);
    /// Cells with at most this many keys, which is most of them, are searched by a branch-free scan.
    const WINDOW: usize = 6;
    let tally = |keys: &&[u64]| {
        let (mut below, mut up_to) = (0u128, 0u128);
        for &key in *keys {
            let (start, end) = (starts[cells.of(key)], starts[cells.of(key) + 1]);
            let (less, not_more) = if end - start <= WINDOW && start + WINDOW <= count {
                let window = &sorted[start..start + WINDOW];
                (
                    window.iter().filter(|&&other| other < key).count(),
                    window.iter().filter(|&&other| other <= key).count(),
                )
            } else {
                let cell = &sorted[start..end];
                (cell.partition_point(|&other| other < key), cell.partition_point(|&other| other <= key))
            };
            below += (start + less) as u128;
            up_to += (start + not_more) as u128;
        }
        (below, up_to)
    };
    let (below, up_to) = many.iter().map(tally).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
    let wins = if positives < negatives { positives * negatives - up_to } else { below };
    PairCounts { wins, ties: up_to - below, positives, negatives }
}
