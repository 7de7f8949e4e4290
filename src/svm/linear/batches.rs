//! Brings rows from disk into memory a *batch* at a time, where coordinate ascent can visit them in any order.
//!
//! A batch is made of *runs* from all over the file, so it has a mix of rows even if the file is sorted. Once
//! shrinking has left one batch only, that stays in memory, and sweeps read nothing.

use rand::seq::SliceRandom;

use crate::{
    linalg::{Matrix, features::AsFeatures},
    optimize::Design,
    util::random::Generator,
};

/// The values of a run. That is four pages of the file, so little is read in vain at its ends.
const RUN_ENTRIES: f64 = 65_536.0;
/// The runs of a batch, which then takes at most 40 MB.
const BATCH_RUNS: usize = 48;

/// Deals the rows out to batches, in each of which they ascend.
pub(super) fn deal(design: &Design<'_>, mut rows: Vec<usize>, random: &mut Generator) -> Vec<Vec<usize>> {
    rows.sort_unstable();
    let mut runs = Vec::from_iter(rows.chunks((RUN_ENTRIES / design.entries_per_row()).ceil() as usize));
    runs.shuffle(random);
    // The batches are of one size, as a small last one would be poorly mixed.
    let batches = runs.len().div_ceil(BATCH_RUNS).max(1);
    let batch_runs = runs.len().div_ceil(batches).max(1);
    let join = |batch: &mut [&[usize]]| {
        batch.sort_unstable_by_key(|run| run[0]);
        batch.concat()
    };
    runs.chunks_mut(batch_runs).map(join).collect()
}

/// A copy of some rows of a design.
pub(super) struct Batch {
    /// Ascending.
    pub rows: Vec<usize>,
    x: Matrix,
}

impl Batch {
    /// A batch that has these ascending rows, and their places in it. It is the `last` one, if that will do.
    pub(super) fn having(design: &Design<'_>, rows: Vec<usize>, last: Option<Self>) -> (Self, Vec<usize>) {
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
