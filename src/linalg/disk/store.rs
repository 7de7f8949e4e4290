//! Rows that arrive in chunks, and are kept in memory or in a [`Spool`].

use std::path::PathBuf;

use ndarray::Array2;

use super::spool::{PAGE_ENTRIES, Page, Spool};
use crate::{
    error::{Error, Result},
    linalg::{
        CsrMatrix, Matrix, Row,
        features::{AsFeatures, Features},
        storage::Storage,
    },
};

#[derive(Debug)]
pub(crate) enum Store {
    Held(Matrix),
    Spooled(Spool),
}

impl AsFeatures for Store {
    fn as_features(&self) -> Features<'_> {
        match self {
            Self::Held(x) => x.as_features(),
            Self::Spooled(spool) => Features::borrowed(Storage::Spooled(spool)),
        }
    }
}

impl Features<'_> {
    /// Whether the rows are on disk, where only sequential reading is fast. Such features never reach code outside the
    /// crate.
    pub(crate) fn is_spooled(&self) -> bool {
        matches!(self.storage(), Storage::Spooled(_))
    }

    /// Fails if any row could not be read from disk.
    pub(crate) fn check_reads(&self) -> Result<()> {
        if let Storage::Spooled(spool) = self.storage() { spool.check() } else { Ok(()) }
    }
}

enum Destination {
    Dense(Vec<f64>),
    Sparse(CsrMatrix),
    Disk(Spool, Page),
}

/// The storage form and width that all rows of a store have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RowKind {
    pub is_sparse: bool,
    pub width: usize,
}

impl RowKind {
    pub(crate) fn of(x: &Features<'_>) -> Self {
        Self { is_sparse: x.is_sparse(), width: x.ncols() }
    }

    /// The kind that can hold rows of both kinds. Sparse rows may differ in width, but dense rows may not.
    pub(crate) fn join(self, other: Self) -> Result<Self> {
        if self.is_sparse != other.is_sparse {
            let hint = "give all in one form, with `to_dense` or `CsrMatrix::from_dense`";
            return Err(Error::unsupported("some chunks are dense and others sparse", hint));
        }
        if !self.is_sparse && self.width != other.width {
            let what = format!("some chunks have {} columns and others {}", self.width, other.width);
            return Err(Error::unsupported(what, "give all the same columns in the same order"));
        }
        Ok(Self { width: self.width.max(other.width), ..self })
    }
}

pub(crate) struct StoreBuilder {
    /// The folder for the temporary file, or `None` to keep the rows in memory.
    folder: Option<PathBuf>,
    /// The rows so far, or `None` before the first.
    content: Option<(RowKind, Destination)>,
    pub rows: usize,
}

fn out_of_memory(values: usize) -> Error {
    let megabytes = values.div_ceil((1 << 20) / size_of::<f64>());
    Error::OutOfMemory { what: "holding the rows", megabytes, cure: "use `Loader::spool`".into() }
}

impl StoreBuilder {
    pub(crate) fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, content: None, rows: 0 }
    }

    pub(crate) fn kind(&self) -> Option<RowKind> {
        self.content.as_ref().map(|content| content.0)
    }

    pub(crate) fn push(&mut self, x: &Features<'_>) -> Result<()> {
        let destination = self.destination(RowKind::of(x))?;
        let mut reader = x.reader();
        (0..x.nrows()).try_for_each(|row| destination.push(reader.row(row)))?;
        self.rows += x.nrows();
        Ok(())
    }

    fn destination(&mut self, kind: RowKind) -> Result<&mut Destination> {
        let content = match self.content.take() {
            Some(content) => content,
            None => (kind, Destination::new(self.folder.as_ref(), kind.is_sparse)?),
        };
        let (own, destination) = self.content.insert(content);
        *own = own.join(kind)?;
        Ok(destination)
    }

    /// Finishes the store. An empty one gets a placeholder row of zeros, because all code that reads rows expects at
    /// least one.
    pub(crate) fn finish(mut self, kind: RowKind) -> Result<Store> {
        let rows = self.rows.max(1);
        if self.rows == 0 {
            let zeros = vec![0.0; if kind.is_sparse { 0 } else { kind.width }];
            self.destination(kind)?.push(Row { columns: kind.is_sparse.then_some(&[]), values: &zeros })?;
        }
        Ok(match self.content.expect("there is a row").1 {
            Destination::Dense(values) => {
                let x = Array2::from_shape_vec((rows, kind.width), values);
                Store::Held(x.expect("dense rows are equally long").into())
            }
            Destination::Sparse(x) => Store::Held(x.with_width(kind.width).into()),
            Destination::Disk(mut spool, mut page) => {
                if !page.ends.is_empty() {
                    spool.append(&mut page)?;
                }
                spool.width = kind.width;
                Store::Spooled(spool)
            }
        })
    }
}

impl Destination {
    fn new(folder: Option<&PathBuf>, is_sparse: bool) -> Result<Self> {
        Ok(match folder {
            Some(folder) => Self::Disk(Spool::new(folder, is_sparse)?, Page::default()),
            None if is_sparse => Self::Sparse(CsrMatrix::with_capacity(0, 0)),
            None => Self::Dense(Vec::new()),
        })
    }

    fn push(&mut self, row: Row<'_>) -> Result<()> {
        match self {
            Self::Dense(values) => {
                values.try_reserve(row.values.len()).map_err(|_| out_of_memory(values.len()))?;
                values.extend_from_slice(row.values);
            }
            Self::Sparse(x) => {
                x.reserve_row(row.values.len()).map_err(|_| out_of_memory(x.values().len()))?;
                row.for_each(|column, value| x.push(column, value));
                x.end_row();
            }
            Self::Disk(spool, page) => {
                page.values.extend_from_slice(row.values);
                page.columns.extend_from_slice(row.columns.unwrap_or_default());
                page.ends.push(page.values.len() as u32);
                if page.values.len() + page.ends.len() >= PAGE_ENTRIES {
                    spool.append(page)?;
                }
            }
        }
        Ok(())
    }
}
