//! Takes in the chunks that a source gives, and checks them.

use super::{
    Shard,
    chunk::Chunk,
    communicator::Communicator,
    local::{LocalShard, Location, NOTES},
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

/// The ranks ask after one another each time that they have read so many values: about once a second.
const VALUES_PER_CALL: usize = 1 << 23;

/// The rows of this rank so far.
pub(super) struct Taken<L> {
    pub(super) features: StoreBuilder,
    pub(super) notes: StoreBuilder,
    /// Ascending. Each has a *number*, in the order in which they came.
    pub(super) labels: Vec<(L, usize)>,
    /// The weight of each number.
    pub(super) totals: Vec<f64>,
}

impl<L: Label> Taken<L> {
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
        let numbers: Vec<usize> = classes.iter().map(|label| self.number_of(label)).collect::<Result<_>>()?;
        let mut notes = Array2::zeros((kept.len(), NOTES));
        for (position, &row) in kept.iter().enumerate() {
            let number = numbers[classes.rank(&y[row])];
            self.totals[number] += weight(row);
            notes[[position, 0]] = number as f64;
            notes[[position, 1]] = weight(row);
        }
        self.features.push(&x)?;
        self.notes.push(&notes.as_features())
    }

    fn number_of(&mut self, label: &L) -> Result<usize> {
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
        position: Location<'a>,
        communicator: &Communicator<'_>,
    ) -> Result<Shard<'a, L>> {
        let mut class_of_number = vec![0; self.labels.len().max(1)];
        let mut totals = vec![0.0; classes.len()];
        for (label, number) in &self.labels {
            class_of_number[*number] = classes.find(label, "give labels that can all be ordered")?;
            totals[class_of_number[*number]] = self.totals[*number];
        }
        communicator.sum(&mut totals);
        let notes = Arc::new(self.notes.finish(RowKind { is_sparse: false, width: NOTES })?);
        Ok(Shard {
            classes,
            totals,
            part: LocalShard::new(self.features, notes, class_of_number, position, communicator)?,
        })
    }
}

/// What a [`Source`] pushes its chunks into.
pub struct Sink<'a, L> {
    pub(super) taken: &'a mut Taken<L>,
    pub(crate) communicator: &'a Communicator<'a>,
    pub(super) tell: &'a mut dyn FnMut(f64, usize) -> Result<()>,
    pub(super) fraction: f64,
    /// With those of weight 0.
    pub(super) rows: usize,
    /// Since the ranks last asked after one another.
    pub(super) values: usize,
}

impl<L> fmt::Debug for Sink<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").field("rows", &self.rows).finish_non_exhaustive()
    }
}

impl<L: Label> Sink<'_, L> {
    /// The number of this rank, from 0.
    pub fn rank(&self) -> usize {
        self.communicator.rank()
    }

    /// How many ranks there are.
    pub fn rank_count(&self) -> usize {
        self.communicator.rank_count()
    }

    /// States the share of this rank's rows that is read once the next chunk is, for the progress callback.
    pub fn set_fraction(&mut self, fraction: f64) {
        self.fraction = fraction.clamp(0.0, 1.0);
    }

    /// Takes a chunk. Rows of weight 0 are dropped.
    ///
    /// # Errors
    /// As [`Loader::spool`], a cancellation, or a failure of another rank. Rows count from this rank's first.
    pub fn push(&mut self, chunk: &Chunk<'_, L>) -> Result<()> {
        self.taken.push(chunk).map_err(|error| error.after_rows(self.rows))?;
        self.rows += chunk.features().nrows();
        (self.tell)(self.fraction, self.rows)?;
        self.values += chunk.features().stored() + chunk.features().nrows();
        if self.values >= VALUES_PER_CALL {
            self.values = 0;
            self.communicator.is_any_busy(true)?;
        }
        Ok(())
    }
}
