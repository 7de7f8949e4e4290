//! Loads rows from disk into memory one batch at a time, so that coordinate ascent can visit them in random order.
//!
//! A batch consists of *runs* of neighbouring rows from all over the file, so it is well mixed even if the file is
//! sorted. Once shrinking has left only one batch, that stays in memory, and later sweeps read nothing from disk.

use rand::seq::SliceRandom;

use crate::{
    linalg::{Matrix, features::AsFeatures},
    optimize::Design,
    util::{random::Generator, sorting::sort_by_number},
};

/// The number of stored values in a run. That is four pages of the file, so little of what is read at its ends is
/// wasted.
const RUN_ENTRIES: f64 = 65_536.0;
/// The maximum number of runs in a batch, which limits a batch to 40 MB.
const BATCH_RUNS: usize = 48;

/// Splits `rows` into batches of randomly chosen runs. The rows within each batch are in ascending order.
pub(super) fn split_into_batches(
    design: &Design<'_>,
    mut rows: Vec<usize>,
    random: &mut Generator,
) -> Vec<Vec<usize>> {
    rows.sort_unstable();
    let mut runs = Vec::from_iter(rows.chunks((RUN_ENTRIES / design.entries_per_row()).ceil() as usize));
    runs.shuffle(random);
    // The batches are of about equal size, because a small last one would be poorly mixed.
    let batches = runs.len().div_ceil(BATCH_RUNS).max(1);
    let batch_runs = runs.len().div_ceil(batches).max(1);
    let join = |batch: &mut [&[usize]]| {
        sort_by_number(batch, |run| run[0] as f64);
        batch.concat()
    };
    runs.chunks_mut(batch_runs).map(join).collect()
}

/// A copy of some rows of a design.
pub(super) struct Batch {
    /// The ascending indices of the copied rows in the whole design.
    pub rows: Vec<usize>,
    x: Matrix,
}

impl Batch {
    /// Returns a batch that contains the ascending `rows`, and their positions in it. The `last` batch is reused if
    /// it contains them all.
    pub(super) fn containing(
        design: &Design<'_>,
        rows: Vec<usize>,
        last: Option<Self>,
    ) -> (Self, Vec<usize>) {
        let reused = last.and_then(|last| {
            let positions =
                rows.iter().map(|row| last.rows.binary_search(row).ok()).collect::<Option<_>>()?;
            Some((last, positions))
        });
        reused.unwrap_or_else(|| {
            let positions = (0..rows.len()).collect();
            (Self { x: design.copy_rows(&rows), rows }, positions)
        })
    }

    pub(super) fn design<'a>(&'a self, whole: &Design<'a>) -> Design<'a> {
        whole.with_features(self.x.as_features())
    }
}
