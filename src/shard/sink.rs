//! Receives the chunks from a source, and validates them.

use super::{
    Shard,
    chunk::Chunk,
    communicator::Communicator,
    local::{LABEL_AND_WEIGHT_COLUMNS, LocalShard, Location},
};
use crate::{
    error::{Result, require_length},
    labels::{
        classes::{Classes, Label, MAX_CLASSES},
        weights::check_weights,
    },
    linalg::{
        disk::store::{RowKind, StoreBuilder},
        features::AsFeatures,
    },
};
use ndarray::Array2;
use std::{fmt, sync::Arc};

/// The number of values that a rank reads between checks for a failure on another rank: about one check a second.
const VALUES_PER_CHECK: usize = 1 << 23;

/// The rows that this rank has loaded so far.
pub(super) struct LoadedRows<L> {
    pub(super) features: StoreBuilder,
    pub(super) labels_and_weights: StoreBuilder,
    /// The distinct labels in ascending order, each with its ID. IDs are assigned as the labels are first read.
    pub(super) labels: Vec<(L, usize)>,
    /// The total weight of each label ID.
    pub(super) totals: Vec<f64>,
}

impl<L: Label> LoadedRows<L> {
    fn push(&mut self, chunk: &Chunk<'_, L>) -> Result<()> {
        let (x, y) = (chunk.features(), chunk.labels());
        require_length("labels", y.len(), x.nrows())?;
        chunk.weights().map_or(Ok(()), |weights| check_weights(weights, x.nrows()))?;
        let weight = |row: usize| chunk.weights().map_or(1.0, |weights| weights[row]);
        let kept: Vec<usize> = (0..x.nrows()).filter(|&row| weight(row) > 0.0).collect();
        if kept.is_empty() {
            return Ok(());
        }
        let x = if kept.len() < x.nrows() { x.select(&kept) } else { x.clone() };
        x.validate()?;

        let classes = Classes::of(kept.iter().map(|&row| (row, &y[row])))?;
        let ids: Vec<usize> = classes.iter().map(|label| self.id_of(label)).collect::<Result<_>>()?;
        let mut labels_and_weights = Array2::zeros((kept.len(), LABEL_AND_WEIGHT_COLUMNS));
        for (position, &row) in kept.iter().enumerate() {
            let id = ids[classes.rank(&y[row])];
            self.totals[id] += weight(row);
            labels_and_weights[[position, 0]] = id as f64;
            labels_and_weights[[position, 1]] = weight(row);
        }
        self.features.push(&x)?;
        self.labels_and_weights.push(&labels_and_weights.as_features())
    }

    fn id_of(&mut self, label: &L) -> Result<usize> {
        let position = self.labels.partition_point(|(other, _)| other < label);
        if self.labels.get(position).is_none_or(|(other, _)| other != label) {
            self.labels.insert(position, (label.clone(), self.totals.len()));
            self.totals.push(0.0);
            if self.labels.len() > MAX_CLASSES {
                return Err(Classes::<L>::too_many());
            }
        }
        Ok(self.labels[position].1)
    }

    pub(super) fn into_shard<'a>(
        self,
        classes: Classes<L>,
        location: Location<'a>,
        communicator: &Communicator<'_>,
    ) -> Result<Shard<'a, L>> {
        let mut class_of_id = vec![0; self.labels.len().max(1)];
        let mut totals = vec![0.0; classes.len()];
        for (label, id) in &self.labels {
            class_of_id[*id] = classes.find(label, "give labels that can all be ordered")?;
            totals[class_of_id[*id]] = self.totals[*id];
        }
        communicator.sum(&mut totals);
        let labels_and_weights = Arc::new(
            self.labels_and_weights.finish(RowKind { is_sparse: false, width: LABEL_AND_WEIGHT_COLUMNS })?,
        );
        Ok(Shard {
            classes,
            totals,
            local: LocalShard::new(self.features, labels_and_weights, class_of_id, location, communicator)?,
        })
    }
}

/// The receiver into which a [`Source`](super::Source) pushes its chunks.
pub struct Sink<'a, L> {
    pub(super) loaded: &'a mut LoadedRows<L>,
    pub(crate) communicator: &'a Communicator<'a>,
    pub(super) report_progress: &'a mut dyn FnMut(f64, usize) -> Result<()>,
    pub(super) fraction: f64,
    /// The number of rows pushed so far, including those of weight 0.
    pub(super) rows: usize,
    /// The number of values pushed since the last check for a failure on another rank.
    pub(super) values: usize,
}

impl<L> fmt::Debug for Sink<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").field("rows", &self.rows).finish_non_exhaustive()
    }
}

impl<L: Label> Sink<'_, L> {
    /// The index of this rank (process), counting from 0.
    pub fn rank(&self) -> usize {
        self.communicator.rank()
    }

    /// The number of ranks (processes) that are loading the data set.
    pub fn rank_count(&self) -> usize {
        self.communicator.rank_count()
    }

    /// Sets the `fraction` of this rank's rows that will have been read after the next chunk, for the progress
    /// callback.
    pub fn set_fraction(&mut self, fraction: f64) {
        self.fraction = fraction.clamp(0.0, 1.0);
    }

    /// Validates `chunk`, and appends its rows to the shard. Rows of weight 0 are dropped.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`](crate::Error::LengthMismatch),
    ///   [`Error::NonFiniteFeature`](crate::Error::NonFiniteFeature),
    ///   [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::InvalidWeight`](crate::Error::InvalidWeight)
    ///   if the chunk is invalid. Row indices count from this rank's first row.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if the chunk's storage or dense width differs from that of
    ///   earlier chunks.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) for more than 10,000 classes or 100,000,000 columns.
    /// - [`Error::Io`](crate::Error::Io) or [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the rows cannot be
    ///   stored.
    /// - [`Error::Cancelled`](crate::Error::Cancelled) if the progress callback cancels, or if another rank has failed.
    ///   The loader then reports that rank's error instead.
    pub fn push(&mut self, chunk: &Chunk<'_, L>) -> Result<()> {
        self.loaded.push(chunk).map_err(|error| error.after_rows(self.rows))?;
        self.rows += chunk.features().nrows();
        (self.report_progress)(self.fraction, self.rows)?;
        self.values += chunk.features().stored() + chunk.features().nrows();
        if self.values >= VALUES_PER_CHECK {
            self.values = 0;
            self.communicator.is_any_busy(true)?;
        }
        Ok(())
    }
}
