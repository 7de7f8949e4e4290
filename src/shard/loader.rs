//! Reads a source into a shard.

use std::{fmt, ops::ControlFlow, path::PathBuf, str::FromStr};

use super::{
    Shard,
    communicator::{AllReduce, Communicator, together},
    local::Location,
    sink::{Sink, Taken},
    source::Source,
};
use crate::{
    error::{Error, Result},
    labels::classes::{Classes, Label},
    linalg::disk::store::StoreBuilder,
    progress::{Callback, Monitor, Progress, Watcher},
};

/// How labels travel between ranks.
struct LabelFormat<L> {
    write: fn(&L) -> String,
    read: fn(&str) -> Option<L>,
}

/// Reads a [`Source`] into a [`Shard`], on disk or in memory.
///
/// On ranks, all must make the same calls. If one fails, all return the same error.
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
    /// For one process, with temporary files in `TMPDIR` or else, on Linux, in `/var/tmp`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the folder for the temporary files. It should be on a real disk, as `/tmp` often is not.
    #[must_use]
    pub fn with_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets a callback that hears of each chunk, and cancels by returning `Break`. Its iterations are this rank's rows so far.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { progress: Callback::new(callback), ..self }
    }

    /// Makes the shard one of several, which are fitted together. The ranks tell one another their labels as text.
    #[must_use]
    pub fn with_ranks(self, ranks: &'a dyn AllReduce) -> Self
    where
        L: fmt::Display + FromStr,
    {
        let spelling = LabelFormat { write: L::to_string, read: |text| text.parse().ok() };
        Self { ranks: Some((ranks, spelling)), ..self }
    }

    /// Keeps the rows in a temporary file, which has no name and goes with the shard.
    ///
    /// # Errors
    /// The source's error, a feature that is not finite, a NaN label, a bad weight, no rows on any rank, or a full disk.
    pub fn spool(&self, source: &mut impl Source<Label = L>) -> Result<Shard<'a, L>> {
        self.load(source, Some(self.folder.clone().unwrap_or_else(folder_on_disk)))
    }

    /// Keeps a copy of the rows in memory.
    ///
    /// # Errors
    /// As [`Self::spool`], but with no memory in place of a full disk.
    pub fn hold(&self, source: &mut impl Source<Label = L>) -> Result<Shard<'a, L>> {
        self.load(source, None)
    }

    fn load(&self, source: &mut impl Source<Label = L>, folder: Option<PathBuf>) -> Result<Shard<'a, L>> {
        let position = Location { link: self.ranks.as_ref().map(|ranks| ranks.0), folder };
        together(position.link, |communicator| {
            let mut taken = Taken {
                features: StoreBuilder::new(position.folder.clone()),
                notes: StoreBuilder::new(position.folder.clone()),
                labels: Vec::new(),
                totals: Vec::new(),
            };
            Monitor::new(&self.progress, 1, None).watch(|watcher| {
                let mut tell = |fraction, rows| Watcher::tell(watcher, fraction, rows, None);
                let mut sink = Sink {
                    taken: &mut taken,
                    communicator,
                    tell: &mut tell,
                    fraction: 0.0,
                    rows: 0,
                    values: 0,
                };
                source.read_into(&mut sink)
            })?;
            while communicator.is_any_busy(false)? {}

            let classes = self.all_classes(communicator, &taken.labels)?;
            source.check_classes(&classes)?;
            taken.into_shard(classes, position.clone(), communicator)
        })
    }

    fn all_classes(&self, communicator: &Communicator<'_>, own: &[(L, usize)]) -> Result<Classes<L>> {
        let Some((_, LabelFormat { write, read })) = self.ranks.as_ref().filter(|_| !communicator.is_alone())
        else {
            return Classes::of(own.iter().map(|(label, _)| label).enumerate());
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

/// The folder for large temporary files. Many Linux systems keep the usual one in memory, and this one on disk.
fn folder_on_disk() -> PathBuf {
    const ON_DISK: &str = "/var/tmp";
    let is_free_to_choose = cfg!(target_os = "linux") && std::env::var_os("TMPDIR").is_none();
    if is_free_to_choose && tempfile::tempfile_in(ON_DISK).is_ok() {
        ON_DISK.into()
    } else {
        std::env::temp_dir()
    }
}
