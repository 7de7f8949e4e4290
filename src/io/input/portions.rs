//! Divides a list of files among ranks.
//!
//! The files are treated as one sequence of bytes, and each rank gets an equal range of it. Some files, such as
//! compressed ones, can be read only from their start. Every rank whose range overlaps such a file reads all of it, and
//! parses a fraction of its pieces in proportion to the overlap.

use std::{
    fs::{self, File},
    io::Seek,
    ops::Range,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, Result},
    linalg::hash::GOLDEN,
    shard::communicator::Communicator,
    util::atomic_file::read_error,
};

/// A list of files that are read as one data set.
#[derive(Clone, Debug)]
pub(crate) struct FileList {
    pub paths: Vec<PathBuf>,
    /// Whether every rank has the same list, instead of its own.
    pub is_shared: bool,
}

/// The byte range of one file that is assigned to this rank.
pub(crate) struct RankPortion<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub bytes: Range<u64>,
    /// The fraction of this rank's work that is done at the start and at the end of this portion.
    progress: Range<f64>,
}

impl FileList {
    pub(crate) fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), is_shared: true }
    }

    /// This rank's portions of the files, in order.
    pub(crate) fn portions(&self, communicator: &Communicator<'_>) -> Result<Vec<RankPortion<'_>>> {
        let is_divided = self.is_shared && !communicator.is_alone();
        let size = |path: &PathBuf| size_of_file(path, is_divided).map_err(|error| error.in_file(path));
        let sizes: Vec<u64> = self.paths.iter().map(size).collect::<Result<_>>()?;
        if is_divided {
            communicator.require_same(
                "the sizes of the files to be divided among the ranks",
                &format!("{sizes:?}"),
            )?;
        }
        let total: u64 = sizes.iter().sum();
        let edge =
            |rank: usize| (u128::from(total) * rank as u128 / communicator.rank_count() as u128) as u64;
        let own =
            if is_divided { edge(communicator.rank())..edge(communicator.rank() + 1) } else { 0..total };
        let fraction = |byte: u64| (byte - own.start) as f64 / (own.end - own.start).max(1) as f64;

        let mut portions = Vec::new();
        let mut start = 0;
        for (path, size) in self.paths.iter().zip(sizes) {
            let [from, to] = [start, start + size].map(|byte| byte.clamp(own.start, own.end));
            // A pipe reports no size, but must still be read.
            if from < to || !(is_divided || path.is_file()) {
                let bytes = from - start..to - start;
                portions.push(RankPortion { path, size, bytes, progress: fraction(from)..fraction(to) });
            }
            start += size;
        }
        Ok(portions)
    }
}

fn size_of_file(path: &Path, is_divided: bool) -> Result<u64> {
    let metadata = fs::metadata(path).map_err(read_error)?;
    if metadata.is_dir() {
        return Err(Error::unsupported("it is a folder", "name the files in it"));
    }
    if is_divided && !metadata.is_file() {
        let hint = "name a plain file, or give each rank its own and use `with_sharing(false)`";
        return Err(Error::unsupported("a pipe cannot be divided among ranks", hint));
    }
    Ok(metadata.len())
}

impl RankPortion<'_> {
    pub(crate) fn is_whole(&self) -> bool {
        self.bytes == (0..self.size)
    }

    /// Whether the piece with this `index` belongs to this rank. Multiples of the golden ratio map the indices evenly
    /// onto the file's bytes, so the number of pieces need not be known.
    pub(crate) fn has_piece(&self, index: usize) -> bool {
        let position = (u128::from((index as u64).wrapping_mul(GOLDEN)) * u128::from(self.size)) >> u64::BITS;
        self.is_whole() || self.bytes.contains(&(position as u64))
    }

    /// The fraction of this rank's work that is done, from the position of `file` within the byte range `read`.
    pub(crate) fn fraction(&self, mut file: &File, read: &Range<u64>) -> f64 {
        let done = file.stream_position().unwrap_or(0).saturating_sub(read.start);
        let fraction_read = (done as f64 / (read.end - read.start).max(1) as f64).min(1.0);
        self.progress.start + fraction_read * (self.progress.end - self.progress.start)
    }
}
