//! The part of a shard that does not depend on the label type. Solvers see only this.

use std::{ops::Range, path::PathBuf, sync::Arc};

use super::communicator::{AllReduce, Communicator, run_on_all_ranks};
use crate::{
    error::{Error, Result},
    linalg::{
        Matrix,
        constant::ConstantColumns,
        disk::store::{RowKind, Store, StoreBuilder},
        features::{AsFeatures, Features},
    },
};

/// The number of columns in the store of labels and weights: each row has its label ID and its weight.
pub(super) const LABEL_AND_WEIGHT_COLUMNS: usize = 2;
/// The size of the chunks that are passed to callers, in values plus rows: enough work for all threads, in a few
/// megabytes.
const CHUNK_ENTRIES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Location<'a> {
    pub link: Option<&'a dyn AllReduce>,
    /// The folder for temporary files, or `None` to keep the rows in memory.
    pub folder: Option<PathBuf>,
}

pub(crate) struct LocalShard<'a> {
    features: Store,
    labels_and_weights: Arc<Store>,
    /// The class index of each label ID. IDs number this rank's labels in the order in which they were first read.
    class_of_id: Vec<usize>,
    location: Location<'a>,
    /// Whether this rank has any rows. If not, it has one placeholder row of zeros, which goes through every loop but
    /// contributes to no sum.
    pub has_rows: bool,
    /// The number of rows on all ranks together.
    pub total_rows: usize,
}

impl<'a> LocalShard<'a> {
    /// Finishes the store of `features`, with a width that all ranks agree on. Every rank must call this.
    pub(super) fn new(
        features: StoreBuilder,
        labels_and_weights: Arc<Store>,
        class_of_id: Vec<usize>,
        location: Location<'a>,
        communicator: &Communicator<'_>,
    ) -> Result<Self> {
        let own = features.kind().map(|kind| vec![f64::from(kind.is_sparse), kind.width as f64]);
        let all = communicator.gather(&own.unwrap_or_default());
        let total_rows = communicator.sum_of(features.rows as f64) as usize;
        communicator.check()?;
        let kind = |numbers: &Vec<f64>| {
            Some(RowKind { is_sparse: *numbers.first()? > 0.0, width: numbers[1] as usize })
        };
        let mut kinds = all.iter().filter_map(kind);
        let first = kinds.next().ok_or(Error::empty("rows, or none of positive weight"))?;
        let kind = kinds.try_fold(first, RowKind::join)?;
        if kind.width == 0 {
            return Err(Error::empty("columns"));
        }
        let has_rows = features.rows > 0;
        Ok(Self {
            features: features.finish(kind)?,
            labels_and_weights,
            class_of_id,
            location,
            has_rows,
            total_rows,
        })
    }

    pub(crate) fn x(&self) -> Features<'_> {
        self.features.as_features()
    }

    /// The number of rows on this rank, not counting a placeholder.
    pub(crate) fn own_rows(&self) -> usize {
        if self.has_rows { self.x().nrows() } else { 0 }
    }

    /// `map(class, weight)` for each of the given `rows`. A placeholder row has class 0 and a weight of 1.
    pub(crate) fn map_labels_and_weights<T>(
        &self,
        rows: Range<usize>,
        map: impl Fn(usize, f64) -> T,
    ) -> Vec<T> {
        let labels_and_weights = self.labels_and_weights.as_features();
        let mut reader = labels_and_weights.reader();
        let map_row = |row| match *reader.row(row).values() {
            [id, weight] if weight > 0.0 => map(self.class_of_id[id as usize], weight),
            _ => map(0, 1.0),
        };
        rows.map(map_row).collect()
    }

    pub(crate) fn map_all_labels_and_weights<T>(&self, map: impl Fn(usize, f64) -> T) -> Vec<T> {
        self.map_labels_and_weights(0..self.x().nrows(), map)
    }

    /// The columns that have the same nonzero value in every row of every rank.
    pub(crate) fn nonzero_constants(&self, communicator: &Communicator<'_>) -> ConstantColumns {
        let own = ConstantColumns::nonzero(&self.x());
        // A rank without rows sends nothing. Any other starts with a marker, so that an empty list differs from no
        // rows.
        let mut message = Vec::new();
        if self.has_rows {
            message.push(1.0);
            message.extend(own.values().iter().flat_map(|&(column, value)| [column.into(), value]));
        }
        let of_rank = |message: &Vec<f64>| {
            let values = message.get(1..)?.chunks(2).map(|entry| (entry[0] as u32, entry[1])).collect();
            Some(ConstantColumns::with_values(own.width(), values))
        };
        let all = communicator.gather(&message);
        all.iter().filter_map(of_rank).reduce(|a, b| a.shared_with(&b)).unwrap_or_default()
    }

    pub(crate) fn check_reads(&self) -> Result<()> {
        self.x().check_reads().and_then(|()| self.labels_and_weights.as_features().check_reads())
    }

    /// Runs `job` on every rank. If it fails on any, or a row could not be read, all return the same error.
    pub(crate) fn run_on_all_ranks<T>(&self, job: impl FnOnce(&Communicator<'_>) -> Result<T>) -> Result<T> {
        run_on_all_ranks(self.location.link, |communicator| {
            let outcome = job(communicator);
            self.check_reads().and(outcome)
        })
    }

    /// Calls `visit` with the row range and an in-memory copy of each chunk of this rank's rows.
    pub(crate) fn for_each_chunk(
        &self,
        mut visit: impl FnMut(Range<usize>, &Features<'_>) -> Result<()>,
    ) -> Result<()> {
        let x = self.x();
        let size = (CHUNK_ENTRIES / (1 + x.stored() / x.nrows())).max(1);
        for first in (0..self.own_rows()).step_by(size) {
            let rows = first..self.own_rows().min(first + size);
            let chunk = x.select(&Vec::from_iter(rows.clone())).to_matrix();
            self.check_reads()?;
            visit(rows, &chunk.as_features())?;
        }
        Ok(())
    }

    /// A shard of the same rows, with `map` applied to the features of each chunk. It is on disk if this one is.
    pub(super) fn mapped(&self, map: impl Fn(&Features<'_>) -> Result<Matrix>) -> Result<Self> {
        self.run_on_all_ranks(|communicator| {
            let mut features = StoreBuilder::new(self.location.folder.clone());
            self.for_each_chunk(|rows, x| {
                features.push(&map(x).map_err(|error| error.after_rows(rows.start))?.as_features())
            })?;
            Self::new(
                features,
                self.labels_and_weights.clone(),
                self.class_of_id.clone(),
                self.location.clone(),
                communicator,
            )
        })
    }
}
