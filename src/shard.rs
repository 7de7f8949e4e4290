//! Exact linear models on more rows than memory holds, and on many machines.
//!
//! A [`Loader`] reads a [`Source`] once, into a [`Shard`]. [`fit_shard`](crate::Classifier::fit_shard) then reaches the same
//! proven optimum as a fit in memory. With [`Loader::with_ranks`], each process has a shard of its own, and all end with the
//! same model.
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

#[cfg(feature = "mpi")]
pub use crate::classifier::shard::mpi::World;
pub use crate::classifier::shard::{
    Shard,
    loader::{Loader, Sink},
    source::{Chunk, Source},
    team::AllReduce,
};
