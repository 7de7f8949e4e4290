//! Out-of-core and distributed training of linear models, without approximation.
//!
//! A [`Loader`] reads a [`Source`] once, into a [`Shard`]. [`fit_shard`](crate::Classifier::fit_shard) then reaches the
//! same optimum as a fit in memory, with the same convergence guarantee. With [`Loader::with_ranks`], each process
//! (*rank*) has its own shard, and all end with the same model.
//!
//! ```
//! use maxmargin::{datasets, metrics::Tally, prelude::*, shard::Loader};
//!
//! let mut chunks = (0..20).map(|seed| Ok(datasets::blobs(1000, &[[0.0, 0.0], [3.0, 3.0]], 1.0, seed)));
//! let shard = Loader::new().spool(&mut chunks)?;
//! let mut model = Pipeline::new(StandardScaler::new(), LogisticRegression::new());
//! assert!(model.fit_shard(&shard)?.converged());
//! assert!(Tally::of(&model, &shard)?.roc_auc()? > 0.99);
//! # Ok::<(), maxmargin::Error>(())
//! ```

pub(crate) mod chunk;
pub(crate) mod communicator;
pub(crate) mod loader;
pub(crate) mod local;
#[cfg(feature = "mpi")]
mod mpi;
pub(crate) mod sink;
pub(crate) mod source;

#[cfg(feature = "mpi")]
pub use self::mpi::World;
pub use self::{chunk::Chunk, communicator::AllReduce, loader::Loader, sink::Sink, source::Source};

use std::fmt;

use self::local::LocalShard;
use crate::{
    error::Result,
    labels::classes::{Classes, Label},
    linalg::{Matrix, features::Features},
};

/// This process's rows of a data set, on disk or in memory. A [`Loader`] creates one.
///
/// [`fit_shard`](crate::Classifier::fit_shard) trains a model on it, and a [`Tally`](crate::metrics::Tally) evaluates
/// one. With several processes (ranks), both treat the shards of all ranks as one data set, so every rank must call
/// them.
pub struct Shard<'a, L> {
    pub(crate) classes: Classes<L>,
    /// The total weight of each class, summed over all ranks.
    pub(crate) totals: Vec<f64>,
    pub(crate) local: LocalShard<'a>,
}

impl<L: Label> Shard<'_, L> {
    /// The class labels of all ranks together, in ascending order.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The number of rows on this rank.
    pub fn nrows(&self) -> usize {
        self.local.own_rows()
    }

    /// The number of rows on all ranks together.
    pub fn total_rows(&self) -> usize {
        self.local.total_rows
    }

    /// The number of columns, which is the same on all ranks.
    pub fn ncols(&self) -> usize {
        self.local.x().ncols()
    }

    /// Whether the rows are stored in sparse form.
    pub fn is_sparse(&self) -> bool {
        self.local.x().is_sparse()
    }

    /// Calls `visit` with this rank's rows in order, in chunks of a few megabytes. It does not wait for other ranks.
    ///
    /// ```
    /// use maxmargin::{datasets, prelude::*, shard::{Chunk, Loader}};
    ///
    /// let (x, y) = datasets::iris();
    /// let shard = Loader::new().spool(&mut Chunk::new(&x, &y))?;
    /// let mut model = LogisticRegression::new();
    /// model.fit_shard(&shard)?;
    /// let mut labels = Vec::new();
    /// shard.for_each_chunk(|chunk| {
    ///     labels.extend(model.predict(chunk.features())?);
    ///     Ok(())
    /// })?;
    /// assert_eq!(labels.len(), 150);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first error that `visit` returns, or [`Error::Io`](crate::Error::Io) if a temporary file cannot be read.
    pub fn for_each_chunk(&self, mut visit: impl FnMut(&Chunk<'_, L>) -> Result<()>) -> Result<()> {
        self.local.for_each_chunk(|rows, x| {
            let labels_and_weights = self
                .local
                .map_labels_and_weights(rows, |class, weight| (self.classes[class].clone(), weight));
            let (labels, weights): (Vec<L>, Vec<f64>) = labels_and_weights.into_iter().unzip();
            self.local.check_reads()?;
            visit(&Chunk::new(x, &labels).with_weights(&weights))
        })
    }

    /// A shard of the same rows, with `map` applied to the features of each chunk.
    pub(crate) fn mapped(&self, map: impl Fn(&Features<'_>) -> Result<Matrix>) -> Result<Self> {
        Ok(Self {
            classes: self.classes.clone(),
            totals: self.totals.clone(),
            local: self.local.mapped(map)?,
        })
    }
}

impl<L: Label> fmt::Debug for Shard<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard")
            .field("rows", &self.nrows())
            .field("columns", &self.ncols())
            .field("classes", &self.classes())
            .finish_non_exhaustive()
    }
}
