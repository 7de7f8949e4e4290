//! A *spool*: rows in a temporary file, which are read one page at a time.
//!
//! A page is a run of whole rows: their values and, if they are sparse, their offsets and columns. Values are written
//! as `f32` and columns as `u16` wherever that is lossless, which halves the size of most files.
//!
//! Each thread reads pages into its own buffer, and relies on the operating system's read-ahead. The file has no name,
//! so it is deleted when it is closed, even after a crash.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::{
    error::{Error, Result},
    linalg::row::Row,
};

/// A page is full when its values and rows add up to this. It then fits in the L2 cache, and is large enough to
/// amortise a system call.
pub(crate) const PAGE_ENTRIES: usize = 16_384;
const HINT: &str = "free some disk space there, or name another folder with `Loader::with_folder` or TMPDIR";

/// Consecutive rows in memory. `columns` is empty if they are dense.
#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    first_row: usize,
    /// The end offset of each row in `values`.
    pub ends: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
    /// The bytes of the page as they are in the file, stored as `u64` for alignment.
    written: Vec<u64>,
}

/// The location and encoding of a page in the file.
#[derive(Clone, Copy, Debug)]
struct Extent {
    first_row: usize,
    offset: u64,
    rows: usize,
    values: usize,
    has_short_values: bool,
    has_short_columns: bool,
}

#[derive(Debug)]
pub struct Spool {
    file: File,
    folder: PathBuf,
    bytes: u64,
    pages: Vec<Extent>,
    pub(crate) is_sparse: bool,
    pub(crate) rows: usize,
    pub(crate) width: usize,
    pub(crate) stored: usize,
    /// The error of the first read that failed.
    fault: OnceLock<(io::ErrorKind, String)>,
}

fn failure(action: &'static str, folder: &Path, kind: io::ErrorKind, cause: &str) -> Error {
    Error::Io { action, path: Some(folder.into()), cause: io::Error::new(kind, format!("{cause}; {HINT}")) }
}

fn write_failure(folder: &Path, cause: &io::Error) -> Error {
    failure("write a temporary file in", folder, cause.kind(), &cause.to_string())
}

impl Spool {
    pub(crate) fn new(folder: &Path, is_sparse: bool) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|cause| write_failure(folder, &cause))?;
        Ok(Self::in_file(file, folder, is_sparse))
    }

    fn in_file(file: File, folder: &Path, is_sparse: bool) -> Self {
        Self {
            file,
            folder: folder.into(),
            bytes: 0,
            pages: Vec::new(),
            is_sparse,
            rows: 0,
            width: 0,
            stored: 0,
            fault: OnceLock::new(),
        }
    }

    /// Moves the rows of `page` to the end of the file.
    pub(crate) fn append(&mut self, page: &mut Page) -> Result<()> {
        let singles: Vec<f32> = page.values.iter().map(|&value| value as f32).collect();
        let extent = Extent {
            first_row: self.rows,
            offset: self.bytes,
            rows: page.ends.len(),
            values: page.values.len(),
            has_short_values: singles
                .iter()
                .zip(&page.values)
                .all(|(&single, &value)| value == f64::from(single)),
            has_short_columns: page.columns.iter().all(|&column| column <= u16::MAX.into()),
        };
        let shorts: Vec<u16> = page.columns.iter().map(|&column| column as u16).collect();
        // The widest type comes first, so that every array is aligned when it is read.
        let bytes = [
            if extent.has_short_values { cast_slice(&singles) } else { cast_slice(&page.values) },
            if self.is_sparse { cast_slice(&page.ends) } else { &[] },
            if extent.has_short_columns { cast_slice(&shorts) } else { cast_slice::<_, u8>(&page.columns) },
        ]
        .concat();
        self.file.write_all(&bytes).map_err(|cause| write_failure(&self.folder, &cause))?;
        self.bytes += bytes.len() as u64;
        self.rows += extent.rows;
        self.stored = self.stored.saturating_add(extent.values);
        self.pages.push(extent);
        page.ends.clear();
        page.columns.clear();
        page.values.clear();
        Ok(())
    }

    /// Returns an error if any read has failed. A failed read yields rows of zeros, so any result computed since is
    /// invalid.
    pub(crate) fn check(&self) -> Result<()> {
        let fault = self.fault.get();
        fault.map_or(Ok(()), |(kind, cause)| {
            Err(failure("read a temporary file in", &self.folder, *kind, cause))
        })
    }

    /// Loads the page that contains `row` into `page`.
    #[cold]
    fn load(&self, row: usize, page: &mut Page) {
        let position = self.pages.partition_point(|extent| extent.first_row <= row) - 1;
        let extent = self.pages[position];
        let length =
            (self.pages.get(position + 1).map_or(self.bytes, |next| next.offset) - extent.offset) as usize;
        page.written.resize(length.div_ceil(size_of::<u64>()), 0);
        let bytes = &mut cast_slice_mut(&mut page.written)[..length];
        if let Err(cause) = read_at(&self.file, bytes, extent.offset) {
            self.fault.get_or_init(|| (cause.kind(), cause.to_string()));
            bytes.fill(0);
        }

        let mut bytes = &*bytes;
        page.first_row = extent.first_row;
        match extent.has_short_values {
            true => widen::<f32, _>(&mut bytes, extent.values, &mut page.values),
            false => widen::<f64, _>(&mut bytes, extent.values, &mut page.values),
        }
        if !self.is_sparse {
            page.ends.clear();
            return page.ends.extend((1..=extent.rows).map(|rows| (rows * self.width) as u32));
        }
        widen::<u32, _>(&mut bytes, extent.rows, &mut page.ends);
        match extent.has_short_columns {
            true => widen::<u16, _>(&mut bytes, extent.values, &mut page.columns),
            false => widen::<u32, _>(&mut bytes, extent.values, &mut page.columns),
        }
    }

    /// Reads `row`, with the caller's `page` as the buffer. It is fast only if the rows are read in order.
    #[inline(never)]
    pub(crate) fn row<'a>(&self, row: usize, page: &'a mut Option<Box<Page>>) -> Row<'a> {
        let page = page.get_or_insert_default();
        if row.wrapping_sub(page.first_row) >= page.ends.len() {
            self.load(row, page);
        }
        let position = row - page.first_row;
        let start = if position == 0 { 0 } else { page.ends[position - 1] as usize };
        let end = page.ends[position] as usize;
        Row { columns: self.is_sparse.then(|| &page.columns[start..end]), values: &page.values[start..end] }
    }
}

/// Consumes `count` numbers of type `Short` from the start of `bytes`, and replaces the contents of `out` with them.
fn widen<Short: Pod, Long: From<Short>>(bytes: &mut &[u8], count: usize, out: &mut Vec<Long>) {
    let (own, rest) = bytes.split_at(count * size_of::<Short>());
    out.clear();
    out.extend(cast_slice::<_, Short>(own).iter().map(|&number| Long::from(number)));
    *bytes = rest;
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

/// Reads under a global lock, because the threads share the file's seek position.
#[cfg(not(unix))]
fn read_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    use std::io::{Read, Seek};

    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = crate::util::sync::lock(&TURN);
    file.seek(io::SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(columns: [u32; 3], values: [f64; 3]) -> Page {
        Page { ends: vec![2, 2, 3], columns: columns.into(), values: values.into(), ..Page::default() }
    }

    #[test]
    fn short_and_long_numbers_come_back_exactly() {
        let mut spool = Spool::new(&std::env::temp_dir(), true).unwrap();
        let pages = [([0, 65_535, 1], [0.5, -2.0, 3.0]), ([0, 65_536, 1], [0.1, 1e300, 1e-320])];
        pages.iter().for_each(|&(columns, values)| spool.append(&mut page(columns, values)).unwrap());
        assert_eq!(spool.bytes, 3 * (4 + 4 + 2) + 3 * (8 + 4 + 4));
        let mut own = None;
        for (first, (columns, values)) in [(3, pages[1]), (0, pages[0])] {
            for (row, range) in [0..2, 2..2, 2..3].into_iter().enumerate() {
                let row = spool.row(first + row, &mut own);
                assert_eq!((row.columns.unwrap(), row.values), (&columns[range.clone()], &values[range]));
            }
        }
    }

    #[test]
    fn a_read_that_fails_is_remembered() {
        let mut spool = Spool::new(&std::env::temp_dir(), true).unwrap();
        spool.append(&mut page([0, 1, 0], [1.0; 3])).unwrap();
        spool.file.set_len(5).unwrap();
        assert!(spool.row(0, &mut None).values.is_empty());
        assert!(spool.check().unwrap_err().to_string().starts_with("cannot read a temporary file in"));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_names_the_folder_and_the_remedy() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let error = Spool::in_file(full, Path::new("scratch"), true).append(&mut page([0, 1, 0], [1.0; 3]));
        let message = error.unwrap_err().to_string();
        assert!(
            message.contains("in scratch: No space left") && message.contains("with_folder"),
            "{message}"
        );
    }
}
