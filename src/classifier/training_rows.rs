//! The rows that a linear solver is trained on. Rows in memory are treated as the shard of a single rank, so that each
//! model needs only one `train` function.

use super::{samples::Rows, search_cache::SearchCache};
use crate::{
    linalg::{constant::ConstantColumns, features::Features, used_columns::WithoutEmptyColumns},
    shard::{
        communicator::{ALONE, Communicator},
        local::LocalShard,
    },
};

pub(crate) struct TrainingRows<'a> {
    /// The features of this rank's rows.
    pub x: Features<'a>,
    pub class_count: usize,
    /// The search cache. It is empty for a shard, where fits share no work.
    pub cache: SearchCache<'a>,
    pub communicator: &'a Communicator<'a>,
    source: Source<'a>,
}

enum Source<'a> {
    /// The class of each row.
    Memory(&'a [usize]),
    Shard(&'a LocalShard<'a>),
}

impl<'a> TrainingRows<'a> {
    pub(crate) fn in_memory(rows: &'a Rows<'_>) -> Self {
        let Rows { x, class_count, targets, cache, .. } = rows;
        Self {
            x: x.clone(),
            class_count: *class_count,
            cache: cache.clone(),
            communicator: &ALONE,
            source: Source::Memory(targets),
        }
    }

    pub(crate) fn on_shard(
        part: &'a LocalShard<'a>,
        communicator: &'a Communicator<'a>,
        class_count: usize,
    ) -> Self {
        Self {
            x: part.x(),
            class_count,
            cache: SearchCache::default(),
            communicator,
            source: Source::Shard(part),
        }
    }

    /// Whether the rows may be on disk or on other ranks, so that a solver can use them only through sums over all
    /// rows.
    pub(crate) fn is_shard(&self) -> bool {
        matches!(self.source, Source::Shard(_))
    }

    /// Whether this rank has any rows. If not, `x` is one placeholder row of zeros.
    pub(crate) fn has_rows(&self) -> bool {
        match self.source {
            Source::Memory(_) => true,
            Source::Shard(part) => part.has_rows,
        }
    }

    /// `map(class)` for each of this rank's rows.
    pub(crate) fn map_classes<T>(&self, map: impl Fn(usize) -> T) -> Vec<T> {
        match self.source {
            Source::Memory(classes) => classes.iter().map(|&class| map(class)).collect(),
            Source::Shard(part) => part.map_all_labels_and_weights(|class, _| map(class)),
        }
    }

    /// The features in their best layout, and without their empty columns. A shard is left as it is, because either
    /// change would need a copy of its rows.
    pub(crate) fn without_empty_columns(&self) -> WithoutEmptyColumns<'a> {
        if self.is_shard() {
            WithoutEmptyColumns::whole(&self.x)
        } else {
            WithoutEmptyColumns::of_copy(&self.x, self.x.copy_in_best_layout())
        }
    }

    /// The columns that have the same nonzero value in every row of every rank.
    pub(crate) fn nonzero_constants(&self) -> ConstantColumns {
        match self.source {
            Source::Memory(_) => ConstantColumns::nonzero(&self.x),
            Source::Shard(part) => part.nonzero_constants(self.communicator),
        }
    }
}
