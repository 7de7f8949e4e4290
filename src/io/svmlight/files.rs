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

/// A piece takes some milliseconds to parse.
const PIECE_BYTES: usize = 1 << 20;

/// The [`Source`] that [`SvmlightFormat::files`] returns.
#[derive(Clone, Debug)]
pub struct SvmlightFiles {
    format: SvmlightFormat,
    files: FileList,
}

impl SvmlightFormat {
    /// The rows of some files, of any size and perhaps compressed with gzip, for a [`Loader`](crate::shard::Loader). Ranks share
    /// out their bytes.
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
    /// Sets whether all ranks name the same files and share them out, as by default. Otherwise each reads all that it names.
    #[must_use]
    pub fn with_sharing(mut self, is_shared: bool) -> Self {
        self.files.is_shared = is_shared;
        self
    }

    fn read_share(&self, share: &RankPortion<'_>, mut file: &File, sink: &mut Sink<'_, f64>) -> Result<()> {
        let own_lines = if share.is_whole() { None } else { own_lines(share, file).map_err(read_error)? };
        let Some(bytes) = own_lines else {
            let fraction = || share.fraction(file, &(0..share.size));
            return self.read_text(text_of(file, None)?, |piece| share.has_piece(piece), fraction, sink);
        };
        file.seek(SeekFrom::Start(bytes.start)).map_err(read_error)?;
        let text = file.take(bytes.end - bytes.start);
        match self.read_text(text, |_| true, || share.fraction(file, &bytes), sink) {
            // The lines above are counted only when a message needs them.
            Err(error @ Error::Parse { .. }) => {
                Err(error.after_lines(lines_before(file, bytes.start).map_err(read_error)?))
            }
            other => other,
        }
    }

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
        let shares = self.files.shares(sink.communicator)?;
        shares.iter().try_for_each(|share| read_file(share.path, |file| self.read_share(share, &file, sink)))
    }
}

/// The bytes of the lines that start within the share, unless the file cannot be entered in the middle.
fn own_lines(share: &RankPortion<'_>, file: &File) -> io::Result<Option<Range<u64>>> {
    let mut reader = BufReader::new(file);
    if !is_plain(reader.fill_buf()?) {
        return reader.rewind().map(|()| None);
    }
    let mut next_line = |byte: u64| {
        let Some(before) = byte.checked_sub(1) else { return Ok(0) };
        reader.seek(SeekFrom::Start(before))?;
        reader.skip_until(b'\n').map(|skipped| before + skipped as u64)
    };
    Ok(Some(next_line(share.bytes.start)?..next_line(share.bytes.end)?))
}

fn lines_before(mut file: &File, byte: u64) -> io::Result<usize> {
    file.rewind()?;
    let mut reader = BufReader::with_capacity(PIECE_BYTES, file.take(byte));
    let mut lines = 0;
    while reader.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    Ok(lines)
}
