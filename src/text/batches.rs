//! Counts the terms of many documents, in batches that threads share out.

use super::analyzer::{Analyzer, Splitter};
use crate::{
    error::{Error, Result},
    linalg::CsrMatrix,
    util::{memory::require_memory, parallel::InParallel},
};

/// A batch has about this many bytes of text for each length of n-gram.
const BATCH_BYTES: usize = 1 << 19;
/// The batches that are held at a time.
const WAVE_BATCHES: usize = 32;
/// The most bytes of text times lengths of n-gram in one call. For characters, that is the number of terms.
const MAX_WORK: usize = u32::MAX as usize;

/// Runs `work` on each batch of the documents, and gives the results to `collect` in their order. A result takes at most so many 8-byte
/// numbers for each byte of its text.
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
            bytes *= usize::from(!is_full);
            is_full
        })
        .collect();
    let stop_words = analyzer.normal_stop_words();
    for wave in batches.chunks(WAVE_BATCHES) {
        let bytes: usize = wave.iter().copied().flatten().map(|document| lengths * document.len() + 1).sum();
        require_memory("the terms of the documents", numbers_per_byte * bytes)?;
        let results: Vec<Result<T>> =
            wave.iter().in_parallel().map(|batch| work(&mut analyzer.splitter(&stop_words), batch));
        results.into_iter().try_for_each(|result| collect(result?))?;
    }
    Ok(())
}

/// Appends a row in which each of the `(column, value)` entries has been added to its column.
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

/// The matrix in which each term adds a value to a column, as `position` gives them.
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
