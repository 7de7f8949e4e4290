//! Counts the terms of many documents, in batches that are processed in parallel.

use super::analyzer::{Analyzer, Splitter};
use crate::{
    error::{Error, Result},
    linalg::CsrMatrix,
    util::{memory::require_memory, parallel::InParallel},
};

/// The size at which a batch is closed, in bytes of text times the number of n-gram lengths. A batch is one parallel
/// task.
const BATCH_BYTES: usize = 1 << 19;
/// The number of batches that are processed before their results are collected. It bounds the memory for results.
const BATCHES_PER_ROUND: usize = 32;
/// The limit for one call on the bytes of text times the number of n-gram lengths. That product bounds the number of
/// terms, so the count of a term fits in a `u32`.
const MAX_WORK: usize = u32::MAX as usize;

/// Runs `work` on each batch of the `documents` in parallel, and passes the results to `collect` in document order.
///
/// `numbers_per_byte` bounds the memory that `work` needs, in 8-byte numbers for each byte of text and each n-gram
/// length.
pub(super) fn in_batches<T: Send>(
    analyzer: &Analyzer,
    documents: &[impl AsRef<str>],
    numbers_per_byte: usize,
    work: impl Fn(&mut Splitter<'_>, &[&str]) -> Result<T> + Sync,
    mut collect: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    analyzer.validate()?;
    require_memory("the documents", 2 * documents.len())?;
    let documents: Vec<&str> = documents.iter().map(AsRef::as_ref).collect();
    let lengths = analyzer.lengths.1 - analyzer.lengths.0 + 1;
    if documents.iter().map(|document| document.len()).sum::<usize>().saturating_mul(lengths) >= MAX_WORK {
        let hint = "narrow the range of n-grams, or transform fewer documents at a time";
        return Err(Error::too_large("bytes of text times lengths of n-gram", MAX_WORK, hint));
    }
    let mut bytes = 0;
    let batches: Vec<&[&str]> = documents
        .split_inclusive(|document| {
            bytes += lengths * document.len() + 1;
            let is_full = bytes >= BATCH_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        })
        .collect();
    let stop_words = analyzer.normal_stop_words();
    for round in batches.chunks(BATCHES_PER_ROUND) {
        let bytes: usize = round.iter().copied().flatten().map(|document| lengths * document.len() + 1).sum();
        require_memory("the terms of the documents", numbers_per_byte * bytes)?;
        let results: Vec<Result<T>> =
            round.iter().in_parallel().map(|batch| work(&mut analyzer.splitter(&stop_words), batch));
        results.into_iter().try_for_each(|result| collect(result?))?;
    }
    Ok(())
}

/// Appends a row to `matrix` that holds the sum of the `(column, value)` `entries` for each column. Clears `entries`.
fn push_sums(matrix: &mut CsrMatrix, entries: &mut Vec<(u32, i32)>) -> Result<()> {
    entries.sort_unstable_by_key(|entry| entry.0);
    matrix.reserve_row(entries.len())?;
    for run in entries.chunk_by(|a, b| a.0 == b.0) {
        let sum: f64 = run.iter().map(|entry| f64::from(entry.1)).sum();
        if sum != 0.0 {
            matrix.push(run[0].0 as usize, sum);
        }
    }
    matrix.end_row();
    entries.clear();
    Ok(())
}

/// Builds the document-term matrix, with `width` columns. `position` maps a term to its column and to the value that it
/// adds there, or to `None` if the term is ignored.
pub(super) fn count(
    analyzer: &Analyzer,
    documents: &[impl AsRef<str>],
    width: usize,
    position: impl Fn(&str) -> Option<(u32, i32)> + Sync,
) -> Result<CsrMatrix> {
    let count_batch = |splitter: &mut Splitter<'_>, batch: &[&str]| {
        let mut matrix = CsrMatrix::with_capacity(width, 0);
        let mut entries = Vec::new();
        for document in batch {
            splitter.for_each_term(document, |term| entries.extend(position(term)));
            push_sums(&mut matrix, &mut entries)?;
        }
        Ok(matrix)
    };
    let mut all = CsrMatrix::with_capacity(width, 0);
    // A character n-gram takes one number in a list that grows by doubling, and one for its start in the text.
    in_batches(analyzer, documents, 4, count_batch, |matrix| all.append(&matrix))?;
    Ok(all)
}
