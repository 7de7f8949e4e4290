//! Reads a source into a shard.

use std::{fmt, ops::ControlFlow, path::PathBuf, str::FromStr};

use super::{
    Shard,
    communicator::{AllReduce, Communicator, run_on_all_ranks},
    local::Location,
    sink::{LoadedRows, Sink},
    source::Source,
};
use crate::{
    error::{Error, Result},
    labels::classes::{Classes, Label},
    linalg::disk::store::StoreBuilder,
    progress::{Callback, Monitor, Progress, Watcher},
};

/// Converts labels to and from text, for sending between ranks.
struct LabelFormat<L> {
    write: fn(&L) -> String,
    read: fn(&str) -> Option<L>,
}

/// Reads a [`Source`] into a [`Shard`], on disk or in memory.
///
/// With [`with_ranks`](Self::with_ranks), every rank must make the same calls. If one fails, all return the same error.
pub struct Loader<'a, L> {
    folder: Option<PathBuf>,
    progress: Callback,
    ranks: Option<(&'a dyn AllReduce, LabelFormat<L>)>,
}

impl<L> Default for Loader<'_, L> {
    fn default() -> Self {
        Self { folder: None, progress: Callback::default(), ranks: None }
    }
}

impl<L> fmt::Debug for Loader<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl<'a, L: Label> Loader<'a, L> {
    /// A loader for a single process. Its temporary files go in `TMPDIR` if that is set. Otherwise they go in
    /// `/var/tmp` on Linux if it is writable, and else in the system's temporary folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the folder for the temporary files. It should be on a real disk: `/tmp` is often in memory.
    #[must_use]
    pub fn with_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets a `callback` that is called after each chunk, and cancels loading by returning `Break`.
    /// [`Progress::iterations`] is the number of rows that this rank has read.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Callback::new(callback), ..self }
    }

    /// Distributes the data set over the processes of `ranks`. Each loads its own shard, and the shards are fitted
    /// together. Labels are sent between ranks as text, so they must round-trip through `Display` and `FromStr`.
    #[must_use]
    pub fn with_ranks(self, ranks: &'a dyn AllReduce) -> Self
    where
        L: fmt::Display + FromStr,
    {
        let format = LabelFormat { write: L::to_string, read: |text| text.parse().ok() };
        Self { ranks: Some((ranks, format)), ..self }
    }

    /// Reads `source` into a shard on disk. The temporary files have no names, and are deleted with the shard.
    ///
    /// # Errors
    /// - Any error of `source`.
    /// - [`Error::LengthMismatch`], [`Error::NonFiniteFeature`], [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if
    ///   a chunk is invalid.
    /// - [`Error::Unsupported`] if the chunks mix dense and sparse rows, or dense rows of different widths.
    /// - [`Error::Empty`] if there are no columns, or no rank has a row of positive weight.
    /// - [`Error::TooLarge`] for more than 10,000 classes or 100,000,000 columns.
    /// - [`Error::Io`] if a temporary file cannot be written, as on a full disk.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    /// - [`Error::Rank`] if loading fails on some ranks only, or with different errors.
    #[doc(alias = "out_of_core")]
    pub fn spool(&self, source: &mut impl Source<Label = L>) -> Result<Shard<'a, L>> {
        self.load(source, Some(self.folder.clone().unwrap_or_else(folder_on_disk)))
    }

    /// Reads `source` into a shard that keeps a copy of the rows in memory.
    ///
    /// # Errors
    /// - Any error of `source`.
    /// - [`Error::LengthMismatch`], [`Error::NonFiniteFeature`], [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if
    ///   a chunk is invalid.
    /// - [`Error::Unsupported`] if the chunks mix dense and sparse rows, or dense rows of different widths.
    /// - [`Error::Empty`] if there are no columns, or no rank has a row of positive weight.
    /// - [`Error::TooLarge`] for more than 10,000 classes or 100,000,000 columns.
    /// - [`Error::OutOfMemory`] if the rows do not fit in memory.
    /// - [`Error::Cancelled`] if the progress callback cancels.
    /// - [`Error::Rank`] if loading fails on some ranks only, or with different errors.
    pub fn hold(&self, source: &mut impl Source<Label = L>) -> Result<Shard<'a, L>> {
        self.load(source, None)
    }

    fn load(&self, source: &mut impl Source<Label = L>, folder: Option<PathBuf>) -> Result<Shard<'a, L>> {
        let location = Location { link: self.ranks.as_ref().map(|ranks| ranks.0), folder };
        run_on_all_ranks(location.link, |communicator| {
            let mut loaded = LoadedRows {
                features: StoreBuilder::new(location.folder.clone()),
                labels_and_weights: StoreBuilder::new(location.folder.clone()),
                labels: Vec::new(),
                totals: Vec::new(),
            };
            Monitor::new(&self.progress, 1, None).watch(|watcher| {
                let mut report_progress = |fraction, rows| Watcher::report(watcher, fraction, rows, None);
                let mut sink = Sink {
                    loaded: &mut loaded,
                    communicator,
                    report_progress: &mut report_progress,
                    fraction: 0.0,
                    rows: 0,
                    values: 0,
                };
                source.read_into(&mut sink)
            })?;
            while communicator.is_any_busy(false)? {}

            let classes = self.all_classes(communicator, &loaded.labels)?;
            source.check_classes(&classes)?;
            loaded.into_shard(classes, location.clone(), communicator)
        })
    }

    /// The classes of all ranks. `own` has this rank's labels, each with its ID.
    fn all_classes(&self, communicator: &Communicator<'_>, own: &[(L, usize)]) -> Result<Classes<L>> {
        let LabelFormat { write, read } = match &self.ranks {
            Some((_, format)) if !communicator.is_alone() => format,
            _ => return Classes::of(own.iter().map(|(label, _)| label).enumerate()),
        };
        let mut list = String::new();
        for (label, _) in own {
            let text = write(label);
            if read(&text).as_ref() != Some(label) || text.contains('\0') {
                let what = format!("the label {label:?} does not read back from its text, as ranks need");
                return Err(Error::unsupported(what, "number the classes"));
            }
            list += &text;
            list.push('\0');
        }
        let lists = communicator.gather_texts(&list);
        communicator.check()?;
        let labels: Vec<L> =
            lists.iter().flat_map(|list| list.split_terminator('\0')).filter_map(read).collect();
        Classes::of(labels.iter().enumerate())
    }
}

/// The default folder for large temporary files. Many Linux systems keep `/tmp` in memory, and `/var/tmp` on disk.
fn folder_on_disk() -> PathBuf {
    const ON_DISK: &str = "/var/tmp";
    let is_free_to_choose = cfg!(target_os = "linux") && std::env::var_os("TMPDIR").is_none();
    if is_free_to_choose && tempfile::tempfile_in(ON_DISK).is_ok() {
        ON_DISK.into()
    } else {
        std::env::temp_dir()
    }
}
