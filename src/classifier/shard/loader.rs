//! Reads a source into a shard.

use std::{fmt, ops::ControlFlow, path::PathBuf, str::FromStr, sync::Arc};

use ndarray::Array2;

use super::{
    Shard,
    part::{NOTES, Part, Place},
    source::{Chunk, Source},
    team::{AllReduce, Team, together},
};
use crate::{
    classifier::{
        classes::{Classes, Label, MAX_CLASSES},
        samples::check_weights,
    },
    error::{Error, Result, require_length},
    linalg::{
        features::AsFeatures,
        store::{RowKind, StoreBuilder},
    },
    progress::{Callback, Monitor, Progress, Watcher},
};

/// The ranks ask after one another each time that they have read so many values: about once a second.
const VALUES_PER_CALL: usize = 1 << 23;

/// How labels travel between ranks.
struct Spelling<L> {
    write: fn(&L) -> String,
    read: fn(&str) -> Option<L>,
}

/// Reads a [`Source`] into a [`Shard`], on disk or in memory.
///
/// On ranks, all must make the same calls. If one fails, all return the same error.
pub struct Loader<'a, L> {
    folder: Option<PathBuf>,
    progress: Callback,
    ranks: Option<(&'a dyn AllReduce, Spelling<L>)>,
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
        let spelling = Spelling { write: L::to_string, read: |text| text.parse().ok() };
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
        let place = Place { link: self.ranks.as_ref().map(|ranks| ranks.0), folder };
        together(place.link, |team| {
            let mut taken = Taken {
                features: StoreBuilder::new(place.folder.clone()),
                notes: StoreBuilder::new(place.folder.clone()),
                labels: Vec::new(),
                totals: Vec::new(),
            };
            Monitor::new(&self.progress, 1, None).watch(|watcher| {
                let mut tell = |fraction, rows| Watcher::tell(watcher, fraction, rows, None);
                let mut sink =
                    Sink { taken: &mut taken, team, tell: &mut tell, fraction: 0.0, rows: 0, values: 0 };
                source.read_into(&mut sink)
            })?;
            while team.is_any_busy(false)? {}

            let classes = self.all_classes(team, &taken.labels)?;
            source.check_classes(&classes)?;
            taken.into_shard(classes, place.clone(), team)
        })
    }

    fn all_classes(&self, team: &Team<'_>, own: &[(L, usize)]) -> Result<Classes<L>> {
        let Some((_, Spelling { write, read })) = self.ranks.as_ref().filter(|_| !team.is_alone()) else {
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
        let lists = team.gather_texts(&list);
        team.check()?;
        let labels: Vec<L> =
            lists.iter().flat_map(|list| list.split_terminator('\0')).filter_map(read).collect();
        Classes::of(labels.iter().enumerate())
    }
}

/// The rows of this rank so far.
struct Taken<L> {
    features: StoreBuilder,
    notes: StoreBuilder,
    /// Ascending. Each has a *number*, in the order in which they came.
    labels: Vec<(L, usize)>,
    /// The weight of each number.
    totals: Vec<f64>,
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
        for (place, &row) in kept.iter().enumerate() {
            let number = numbers[classes.rank(&y[row])];
            self.totals[number] += weight(row);
            notes[[place, 0]] = number as f64;
            notes[[place, 1]] = weight(row);
        }
        self.features.push(&x)?;
        self.notes.push(&notes.as_features())
    }

    fn number_of(&mut self, label: &L) -> Result<usize> {
        let place = self.labels.partition_point(|(other, _)| other < label);
        if self.labels.get(place).is_none_or(|(other, _)| other != label) {
            self.labels.insert(place, (label.clone(), self.totals.len()));
            self.totals.push(0.0);
            if self.labels.len() > MAX_CLASSES {
                return Err(Classes::<L>::too_many());
            }
        }
        Ok(self.labels[place].1)
    }

    fn into_shard<'a>(self, classes: Classes<L>, place: Place<'a>, team: &Team<'_>) -> Result<Shard<'a, L>> {
        let mut class_of_number = vec![0; self.labels.len().max(1)];
        let mut totals = vec![0.0; classes.len()];
        for (label, number) in &self.labels {
            class_of_number[*number] = classes.find(label, "give labels that can all be ordered")?;
            totals[class_of_number[*number]] = self.totals[*number];
        }
        team.sum(&mut totals);
        let notes = Arc::new(self.notes.finish(RowKind { is_sparse: false, width: NOTES })?);
        Ok(Shard { classes, totals, part: Part::new(self.features, notes, class_of_number, place, team)? })
    }
}

/// What a [`Source`] pushes its chunks into.
pub struct Sink<'a, L> {
    taken: &'a mut Taken<L>,
    pub(crate) team: &'a Team<'a>,
    tell: &'a mut dyn FnMut(f64, usize) -> Result<()>,
    fraction: f64,
    /// With those of weight 0.
    rows: usize,
    /// Since the ranks last asked after one another.
    values: usize,
}

impl<L> fmt::Debug for Sink<'_, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink").field("rows", &self.rows).finish_non_exhaustive()
    }
}

impl<L: Label> Sink<'_, L> {
    /// The number of this rank, from 0.
    pub fn rank(&self) -> usize {
        self.team.rank()
    }

    /// How many ranks there are.
    pub fn rank_count(&self) -> usize {
        self.team.rank_count()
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
            self.team.is_any_busy(true)?;
        }
        Ok(())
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
