//! Files in the svmlight format, as the source of a shard.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
    path::PathBuf,
};

use crate::{
    error::{Error, Result},
    io::{
        SvmlightFormat,
        input::{
            lines::Lines,
            pieces::{Piece, Pieces, last_line_end},
            portions::{FileList, RankPortion},
            source::{is_plain, text_of},
        },
    },
    shard::{chunk::Chunk, sink::Sink, source::Source},
    util::atomic_file::{read_error, read_file},
};

/// The size of the pieces of text that are parsed in parallel. One takes a few milliseconds to parse.
const PIECE_BYTES: usize = 1 << 20;

/// A list of svmlight files that is a [`Source`] for a shard. [`SvmlightFormat::files`] returns it.
#[derive(Clone, Debug)]
pub struct SvmlightFiles {
    format: SvmlightFormat,
    files: FileList,
}

impl SvmlightFormat {
    /// Returns the svmlight files at `paths` as a data source for a [`Loader`](crate::shard::Loader).
    ///
    /// The files may be of any size, and may be compressed with gzip. With several ranks, each rank gets an equal range
    /// of their bytes.
    ///
    /// ```
    /// use maxmargin::{datasets, io::SvmlightFormat, prelude::*, shard::Loader};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("file");
    /// let (x, y) = datasets::moons(200, 0.1, 0);
    /// SvmlightFormat::new().write_path(&x, &y, &path)?;
    /// let shard = Loader::new().spool(&mut SvmlightFormat::new().files([&path]))?;
    /// assert!(LinearSvc::new().fit_shard(&shard)?.converged());
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    pub fn files(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> SvmlightFiles {
        SvmlightFiles { format: self.clone(), files: FileList::new(paths) }
    }
}

impl SvmlightFiles {
    /// Sets whether all ranks name the same files and divide the rows among themselves, which is the default. If
    /// `is_shared` is false, each rank reads all of the files that it names.
    #[must_use]
    pub fn with_sharing(mut self, is_shared: bool) -> Self {
        self.files.is_shared = is_shared;
        self
    }

    /// Reads this rank's `portion` of `file` into `sink`.
    fn read_portion(
        &self,
        portion: &RankPortion<'_>,
        mut file: &File,
        sink: &mut Sink<'_, f64>,
    ) -> Result<()> {
        let own_lines =
            if portion.is_whole() { None } else { own_lines(portion, file).map_err(read_error)? };
        let Some(bytes) = own_lines else {
            let fraction = || portion.fraction(file, &(0..portion.size));
            return self.read_text(text_of(file, None)?, |piece| portion.has_piece(piece), fraction, sink);
        };
        file.seek(SeekFrom::Start(bytes.start)).map_err(read_error)?;
        let text = file.take(bytes.end - bytes.start);
        match self.read_text(text, |_| true, || portion.fraction(file, &bytes), sink) {
            // The earlier lines are counted only when an error message needs a line number.
            Err(error @ Error::Parse { .. }) => {
                Err(error.after_lines(lines_before(file, bytes.start).map_err(read_error)?))
            }
            other => other,
        }
    }

    /// Parses the pieces of `text` whose indices are `wanted` into `sink`. `fraction` gives the progress to report.
    fn read_text(
        &self,
        text: impl Read,
        wanted: impl Fn(usize) -> bool,
        fraction: impl Fn() -> f64,
        sink: &mut Sink<'_, f64>,
    ) -> Result<()> {
        let parse = |piece: Piece| {
            let rows = Lines::new(&piece.text[..])
                .and_then(|mut lines| self.format.read_rows(&mut lines, usize::MAX));
            rows.map_err(|error| error.after_lines(piece.lines_before))
        };
        Pieces::new(text, PIECE_BYTES).parse_all(last_line_end, wanted, parse, |rows| {
            sink.set_fraction(fraction());
            rows.map_or(Ok(()), |(x, y)| sink.push(&Chunk::new(&x, &y)))
        })
    }
}

impl Source for SvmlightFiles {
    type Label = f64;

    fn read_into(&mut self, sink: &mut Sink<'_, f64>) -> Result<()> {
        self.format.validate()?;
        let portions = self.files.portions(sink.communicator)?;
        portions
            .iter()
            .try_for_each(|portion| read_file(portion.path, |file| self.read_portion(portion, &file, sink)))
    }
}

/// The byte range of the lines that start within `portion`, or `None` if the file is compressed or not UTF-8, and so
/// must be read from its start.
fn own_lines(portion: &RankPortion<'_>, file: &File) -> io::Result<Option<Range<u64>>> {
    let mut reader = BufReader::new(file);
    if !is_plain(reader.fill_buf()?) {
        return reader.rewind().map(|()| None);
    }
    let mut next_line = |byte: u64| {
        let Some(before) = byte.checked_sub(1) else { return Ok(0) };
        reader.seek(SeekFrom::Start(before))?;
        reader.skip_until(b'\n').map(|skipped| before + skipped as u64)
    };
    Ok(Some(next_line(portion.bytes.start)?..next_line(portion.bytes.end)?))
}

/// The number of lines in `file` before the offset `byte`.
fn lines_before(mut file: &File, byte: u64) -> io::Result<usize> {
    file.rewind()?;
    let mut reader = BufReader::with_capacity(PIECE_BYTES, file.take(byte));
    let mut lines = 0;
    while reader.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    Ok(lines)
}
