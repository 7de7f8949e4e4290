//! The svmlight or LIBSVM data format: `label [qid:n] index:value … # comment`.

pub(crate) mod files;

use std::{
    io::{Read, Write},
    path::Path,
};

use ndarray::Array1;

use super::input::lines::{Lines, label_number, number, words};
use crate::{
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::{CsrMatrix, MAX_COLUMNS, as_vector::AsVector, features::AsFeatures},
    util::{
        atomic_file::{read_file, write_buffered, write_file},
        memory::require_memory,
        print::quoted,
    },
};

/// The length of the shortest entry with its separator, as in ` 1:2`. It bounds the number of entries on a line, so
/// that their memory can be reserved first.
const MIN_ENTRY_BYTES: usize = 4;
/// The error message for an index of 0 when indices should start at 1.
const INDEX_ZERO: &str = "it has the index 0; if indices start at 0, read it through a `SvmlightFormat` \
    `with_index_base(0)`, and if that is the serial number of a precomputed kernel, `with_serial_column(true)`";

/// Reads the features and labels of an svmlight (LIBSVM) data file whose indices start at 1. The file may be compressed
/// with gzip.
///
/// [`SvmlightFormat`] has the options, such as the number of columns that a test file needs.
///
/// ```
/// use maxmargin::{datasets, io};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("file");
/// let (x, y) = datasets::moons(20, 0.1, 0);
/// io::SvmlightFormat::new().write_path(&x, &y, &path)?;
/// assert_eq!(io::load_svmlight(&path)?.0.to_dense(), x);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Parse`] if a line is invalid.
/// - [`Error::Empty`] if there are no rows.
/// - [`Error::Io`] if the file cannot be read.
#[doc(alias = "load_svmlight_file")]
pub fn load_svmlight(path: impl AsRef<Path>) -> Result<(CsrMatrix, Array1<f64>)> {
    SvmlightFormat::new().read_path(path)
}

/// Options for reading and writing data in the svmlight (LIBSVM) format. Comments and `qid` are skipped.
///
/// ```
/// use maxmargin::{io::SvmlightFormat, ndarray::array};
///
/// let (train, _) = SvmlightFormat::new().read(&b"+1 1:2 4:7 # a comment"[..])?;
/// let (test, labels) = SvmlightFormat::new().with_width(train.ncols()).read(&b"0 2:5"[..])?;
/// assert_eq!((test.to_dense(), labels), (array![[0.0, 5.0, 0.0, 0.0]], array![0.0]));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SvmlightFormat {
    pub(crate) index_base: usize,
    pub(crate) width: Option<usize>,
    drops_extra_columns: bool,
    has_serial_column: bool,
}

impl Default for SvmlightFormat {
    fn default() -> Self {
        Self { index_base: 1, width: None, drops_extra_columns: false, has_serial_column: false }
    }
}

impl SvmlightFormat {
    /// Creates the default format: indices start at 1, and the largest index in the file gives the number of columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the index of the first column: 1 (the default), or 0 as in the files that scikit-learn writes.
    #[doc(alias = "zero_based")]
    #[must_use]
    pub fn with_index_base(self, index_base: usize) -> Self {
        Self { index_base, ..self }
    }

    /// Sets the number of columns. An index beyond it is an error, unless
    /// [`with_extra_columns_dropped`](Self::with_extra_columns_dropped) is set.
    #[doc(alias = "n_features")]
    #[must_use]
    pub fn with_width(self, width: usize) -> Self {
        Self { width: Some(width), ..self }
    }

    /// Sets whether an entry whose index is beyond the [width](Self::with_width), such as a word unseen in training, is
    /// dropped instead of being an error.
    #[must_use]
    pub fn with_extra_columns_dropped(self, drops_extra_columns: bool) -> Self {
        Self { drops_extra_columns, ..self }
    }

    /// Sets whether each row starts with `0:serial number`, as in LIBSVM's data files for a precomputed kernel.
    ///
    /// The serial number is skipped when reading and added when writing. The other indices must start at 1. A training
    /// file must contain all the training rows, in the order of their serial numbers.
    #[must_use]
    pub fn with_serial_column(self, has_serial_column: bool) -> Self {
        Self { has_serial_column, ..self }
    }

    /// Reads the features and labels of the svmlight file at `path`, which may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`] if a line is invalid.
    /// - [`Error::Empty`] if there are no rows.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if the file cannot be read.
    pub fn read_path(&self, path: impl AsRef<Path>) -> Result<(CsrMatrix, Array1<f64>)> {
        read_file(path.as_ref(), |file| self.read(file))
    }

    /// Reads features and labels in the svmlight format from `source`, which may be compressed with gzip.
    ///
    /// # Errors
    /// - [`Error::Parse`] if a line is invalid.
    /// - [`Error::Empty`] if there are no rows.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if reading from `source` fails.
    pub fn read(&self, source: impl Read) -> Result<(CsrMatrix, Array1<f64>)> {
        self.validate()?;
        self.read_rows(&mut Lines::new(source)?, usize::MAX)?.ok_or(Error::empty("rows in the file"))
    }

    /// Returns an iterator that reads `rows` rows of `source` at a time, for data that does not fit in memory.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `rows` is 0, if the index base or the width is invalid, or if no width is set.
    ///   Without a width, the chunks could have different numbers of columns.
    /// - [`Error::Parse`] if `source` is in a recognised format other than text or gzip, such as zip.
    /// - [`Error::Io`] if reading from `source` fails.
    pub fn chunks<R: Read>(&self, source: R, rows: usize) -> Result<SvmlightChunks<R>> {
        self.validate()?;
        require(rows > 0, "the size of a chunk", rows, "at least 1")?;
        require(self.width.is_some(), "the width", "not set", "given by `with_width` to read in chunks")?;
        Ok(SvmlightChunks { format: self.clone(), lines: Some(Lines::new(source)?), rows })
    }

    /// Writes the features `x` and the labels `y` to an svmlight file. An existing file is replaced only on success.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] if `x` and `y` have different numbers of rows.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Unsupported`] if a label is not a number.
    /// - [`Error::Unsupported`] if the file name ends in `.bz2`, `.xz`, `.zst` or `.zip`.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if the file cannot be written.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    #[doc(alias = "dump_svmlight_file")]
    pub fn write_path(
        &self,
        x: impl AsFeatures,
        y: impl AsVector<Elem: Label>,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        write_file(path.as_ref(), |out| self.write(x, y, out))
    }

    /// Writes the features `x` and the labels `y` to `out` in the svmlight format. Zeros are omitted, and every value
    /// reads back exactly.
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`] if `x` and `y` have different numbers of rows.
    /// - [`Error::NonFiniteFeature`] if a feature is NaN or infinite.
    /// - [`Error::Unsupported`] if a label is not a number.
    /// - [`Error::InvalidParameter`] if the format's width or index base is invalid.
    /// - [`Error::Io`] if writing to `out` fails.
    /// - [`Error::OutOfMemory`] if the system refuses the memory.
    pub fn write(&self, x: impl AsFeatures, y: impl AsVector<Elem: Label>, out: impl Write) -> Result<()> {
        let (x, y) = (x.as_features(), y.as_vector());
        self.validate()?;
        require_length("labels", y.len(), x.nrows())?;
        x.validate()?;
        require_memory("the labels", 3 * y.len())?;
        let number = |(row, label)| {
            let what = || format!("the label {label:?} of row {row} is not a number, as svmlight needs");
            label_number(label).ok_or_else(|| Error::unsupported(what(), "number the classes"))
        };
        let (labels, mut reader) =
            (y.iter().enumerate().map(number).collect::<Result<Vec<_>>>()?, x.reader());
        write_buffered(out, |out| {
            labels.iter().enumerate().try_for_each(|(row, label)| {
                write!(out, "{label}")?;
                if self.has_serial_column {
                    write!(out, " 0:{}", row + 1)?;
                }
                write_entries(out, reader.row(row).iter(), self.index_base)
            })
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(
            self.index_base == 1 || !self.has_serial_column,
            "the index base",
            self.index_base,
            "1 after a serial column",
        )?;
        require(self.index_base <= 1, "the index base", self.index_base, "0 or 1")?;
        let width = self.width.unwrap_or(0);
        require(width <= MAX_COLUMNS, "the width", width, &format!("at most {MAX_COLUMNS}"))
    }

    /// Reads up to `max_rows` rows from `lines`. Returns `None` if there are none left.
    pub(crate) fn read_rows(
        &self,
        lines: &mut Lines<impl Read>,
        max_rows: usize,
    ) -> Result<Option<(CsrMatrix, Array1<f64>)>> {
        let mut x = CsrMatrix::with_capacity(0, 0);
        let mut labels = Vec::new();
        while labels.len() < max_rows && lines.advance()? {
            let text = lines.text();
            if !(x.reserve_row(text.len() / MIN_ENTRY_BYTES).is_ok() && labels.try_reserve(1).is_ok()) {
                return Err(lines.out_of_memory());
            }
            let mut words = words(&text[..memchr::memchr(b'#', text).unwrap_or(text.len())]).peekable();
            if let Some(label) = words.next() {
                labels.push(parse_label(label).map_err(|reason| lines.error(reason))?);
                words.next_if(|word| word.starts_with(b"qid:"));
                words.next_if(|word| self.has_serial_column && word.starts_with(b"0:"));
                self.read_entries(words, &mut x).map_err(|reason| lines.error(reason))?;
            }
        }
        x.fit_width(self.width.unwrap_or(0));
        Ok((!labels.is_empty()).then(|| (x, labels.into())))
    }

    /// Parses the `index:value` words of one row, and appends the row to `x`. The error is a message without a line
    /// number.
    pub(crate) fn read_entries<'a>(
        &self,
        words: impl Iterator<Item = &'a [u8]>,
        x: &mut CsrMatrix,
    ) -> Result<(), String> {
        let mut min_index = self.index_base;
        for word in words {
            let digits = word.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let (index @ [_, ..], [b':', value @ ..]) = word.split_at(digits) else {
                return Err(format!(
                    "{} is not of the form index:value, with a whole index; correct it",
                    quoted(word)
                ));
            };
            let index = index
                .iter()
                .fold(0usize, |n, digit| n.saturating_mul(10).saturating_add((digit - b'0').into()));
            if index < self.index_base {
                return Err(INDEX_ZERO.into());
            }
            if index < min_index {
                return Err(format!(
                    "{} does not come after index {}; sort the indices, each once",
                    quoted(word),
                    min_index - 1
                ));
            }
            let (column, value) = (index - self.index_base, number(value)?);
            min_index = index.saturating_add(1);
            match self.width {
                Some(width) if column >= width && self.drops_extra_columns => {}
                Some(width) if column >= width => {
                    let hint = "raise the width or, for data, use `with_extra_columns_dropped(true)`";
                    return Err(format!("{} is past the width of {width}; {hint}", quoted(word)));
                }
                None if column >= MAX_COLUMNS => {
                    return Err(format!(
                        "{} is past the limit of {MAX_COLUMNS} columns; renumber them",
                        quoted(word)
                    ));
                }
                _ => x.push(column, value),
            }
        }
        x.end_row();
        Ok(())
    }
}

fn parse_label(word: &[u8]) -> Result<f64, String> {
    // Adding 0 turns a label of -0 into 0.
    number(word).map(|label| label + 0.0).map_err(|reason| match word {
        _ if word.contains(&b':') => {
            format!("it starts with {} and so has no label; put one first", quoted(word))
        }
        _ if word.contains(&b',') => {
            format!("{} looks like several labels, or like CSV; give one label", quoted(word))
        }
        _ => format!("the label {reason}"),
    })
}

/// Writes the `index:value` words of a row, and ends the line.
pub(crate) fn write_entries(
    out: &mut dyn Write,
    entries: impl Iterator<Item = (usize, f64)>,
    index_base: usize,
) -> std::io::Result<()> {
    for (column, value) in entries.filter(|entry| entry.1 != 0.0) {
        write!(out, " {}:{value:?}", column + index_base)?;
    }
    writeln!(out)
}

/// An iterator over chunks of svmlight rows, returned by [`SvmlightFormat::chunks`]. It ends after the first error.
#[derive(Debug)]
pub struct SvmlightChunks<R> {
    format: SvmlightFormat,
    lines: Option<Lines<R>>,
    rows: usize,
}

impl<R: Read> Iterator for SvmlightChunks<R> {
    type Item = Result<(CsrMatrix, Array1<f64>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.format.read_rows(self.lines.as_mut()?, self.rows).inspect_err(|_| self.lines = None).transpose()
    }
}
