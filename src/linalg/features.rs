//! A common view of the matrix types that the crate accepts as features.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::AtomicUsize},
};

use ndarray::{Array2, Axis};

use super::{
    CsrMatrix,
    csr::check_width,
    disk::spool::Page,
    row::Row,
    storage::{Holder, Storage},
};
use crate::{
    error::{Error, Result},
    numeric::simd::{dispatch, prefetch},
    progress::{Callback, Monitor},
    util::parallel::{InParallel, for_each_row},
};

/// A borrowed matrix with a row for each sample: dense or sparse, `f32` or `f64`, any strides. It can also hold
/// [records](Self::is_records), for a step that turns them into numbers.
///
/// You need it only to write a classifier or a preprocessing step of your own.
///
/// ```
/// use maxmargin::{AsFeatures, ndarray::array};
///
/// let x = array![[1.0f32, 2.0], [3.0, 4.0]];
/// assert_eq!(x.as_features().reader().row(1).dot(&[1.0, 10.0]), 43.0);
/// ```
#[derive(Clone, Debug)]
pub struct Features<'a> {
    holder: Holder<'a>,
    /// The indices of the storage's rows that are in this view, or `None` for all rows.
    pub(super) rows: Option<Arc<[usize]>>,
    /// The monitor that can cancel a fit on these features: the user's, or that of the search that passed them to a step.
    pub(crate) monitor: Option<Arc<Monitor>>,
    /// Set if these are exactly the training rows or the held-out rows of a fold, in a search whose candidates share
    /// a step. A selection of the rows does not inherit it.
    pub(crate) fold: Option<FoldPart>,
}

/// Identifies one part of a fold, so that a pipeline can keep its step's output for it.
#[derive(Clone, Debug)]
pub(crate) struct FoldPart {
    pub is_held_out: bool,
    /// The memory that the search still allows for such outputs.
    pub free_bytes: Arc<AtomicUsize>,
}

/// The number of rows that one parallel task checks or converts: enough to outweigh the cost of scheduling it.
const TASK_ROWS: usize = 2048;
/// The number of contiguous values that one parallel task checks, for the same reason.
const TASK_VALUES: usize = 1 << 17;

impl<'a> Features<'a> {
    pub(super) fn new(holder: Holder<'a>) -> Self {
        Self { holder, rows: None, monitor: None, fold: None }
    }

    pub(in crate::linalg) fn borrowed(storage: Storage<'a>) -> Self {
        Self::new(Holder::Borrowed(storage))
    }

    #[inline(always)]
    pub(super) fn storage(&self) -> Storage<'_> {
        self.holder.storage()
    }

    pub(crate) fn storage_dim(&self) -> (usize, usize) {
        match self.storage() {
            Storage::Dense64(x) => x.dim(),
            Storage::Dense32(x) => x.dim(),
            Storage::Sparse64(x) => x.dim(),
            Storage::Sparse32(x) => x.dim(),
            Storage::Spooled(spool) => (spool.rows, spool.width),
            Storage::Raw(raw) => (raw.nrows(), 0),
        }
    }

    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.rows.as_ref().map_or(self.storage_dim().0, |rows| rows.len())
    }

    /// The number of columns. It is 0 for [records](Self::is_records).
    pub fn ncols(&self) -> usize {
        self.storage_dim().1
    }

    /// Whether the matrix is stored in sparse form.
    #[doc(alias = "issparse")]
    pub fn is_sparse(&self) -> bool {
        match self.storage() {
            Storage::Dense64(_) | Storage::Dense32(_) | Storage::Raw(_) => false,
            Storage::Sparse64(_) | Storage::Sparse32(_) => true,
            Storage::Spooled(spool) => spool.is_sparse,
        }
    }

    /// Whether the rows are [`Records`](crate::Records) or documents. They then have no numeric columns, and are read
    /// with [`strings`](Self::strings) and [`numbers`](Self::numbers).
    pub fn is_records(&self) -> bool {
        matches!(self.storage(), Storage::Raw(_))
    }

    /// A reader that returns each row as `f64` values, whatever the storage.
    pub fn reader(&self) -> RowReader<'_> {
        RowReader::new(self.storage(), self.rows.as_deref())
    }

    /// A view of the given `rows`, in the given order. The feature values are not copied.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if a row index is out of range.
    pub fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        match rows.iter().find(|&&row| row >= self.nrows()) {
            Some(row) => Err(Error::invalid_parameter("a row index", row, format!("below {}", self.nrows()))),
            None => Ok(self.select(rows)),
        }
    }

    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        Self {
            rows: Some(rows.iter().map(|&row| self.storage_row(row)).collect()),
            fold: None,
            ..self.clone()
        }
    }

    /// Lets a fit on these features be cancelled, whatever the model. The fit calls `is_cancelled` a few times a second, from
    /// any thread, and stops with [`Error::Cancelled`] once it is true.
    #[must_use]
    pub fn with_cancellation(self, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let callback =
            Callback::new(
                move |_| if is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
            );
        Self { monitor: Some(Arc::new(Monitor::new(&callback, 1, None))), ..self }
    }

    pub(crate) fn with_monitor(self, monitor: &Option<Arc<Monitor>>) -> Self {
        Self { monitor: monitor.clone(), ..self }
    }

    /// Fails if the work on these features has been cancelled.
    pub(crate) fn poll(&self) -> Result<()> {
        self.monitor.as_ref().map_or(Ok(()), |monitor| monitor.poll())
    }

    /// The index in the underlying matrix of this view's `row`.
    pub(crate) fn storage_row(&self, row: usize) -> usize {
        self.rows.as_ref().map_or(row, |rows| rows[row])
    }

    /// Whether these are selected rows, which need not be adjacent in memory.
    #[inline(always)]
    pub(crate) fn is_subset(&self) -> bool {
        self.rows.is_some()
    }

    /// Prefetches the start of `row` into the CPU cache. The hardware prefetcher loads the rest.
    #[inline(always)]
    pub(crate) fn prefetch(&self, row: usize) {
        #[inline(always)]
        fn start<T>(values: &[T]) {
            prefetch(&values[..values.len().min(1024 / size_of::<T>())]);
        }
        let row = self.storage_row(row);
        match self.storage() {
            Storage::Dense64(x) => start(x.row(row).to_slice().unwrap_or_default()),
            Storage::Dense32(x) => start(x.row(row).to_slice().unwrap_or_default()),
            Storage::Sparse64(x) => _ = (start(x.row(row).0), start(x.row(row).1)),
            Storage::Sparse32(x) => _ = (start(x.row(row).0), start(x.row(row).1)),
            Storage::Spooled(_) | Storage::Raw(_) => {}
        }
    }

    /// The value at `row` and `column`.
    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        fn find<T: Copy + Into<f64>>((columns, values): (&[u32], &[T]), column: usize) -> f64 {
            columns.binary_search(&(column as u32)).map_or(0.0, |at| values[at].into())
        }
        let row = self.storage_row(row);
        match self.storage() {
            Storage::Dense64(x) => x[[row, column]],
            Storage::Dense32(x) => x[[row, column]].into(),
            Storage::Sparse64(x) => find(x.row(row), column),
            Storage::Sparse32(x) => find(x.row(row), column),
            Storage::Spooled(spool) => spool.row(row, &mut None).get(column),
            Storage::Raw(_) => f64::NAN,
        }
    }

    /// A dense `f64` copy of the features.
    #[doc(alias = "toarray")]
    pub fn to_dense(&self) -> Array2<f64> {
        if !self.is_strided() {
            return self.map_dense(|_| ());
        }
        let mut copy = Array2::zeros((self.nrows(), self.ncols()));
        self.gather_all(copy.as_slice_mut().expect("a new array is contiguous"));
        copy
    }

    /// A dense, row-major copy in which `change` has been applied to each row.
    pub(crate) fn map_dense(&self, change: impl Fn(&mut [f64]) + Sync) -> Array2<f64> {
        let rows = self.nrows();
        let width = self.ncols();
        let mut values = vec![0.0; rows * width];
        for_each_row(
            &mut values,
            width,
            TASK_ROWS,
            || self.reader(),
            |reader, row, out| {
                reader.row(row).for_each(|column, value| out[column] = value);
                change(out);
            },
        );
        Array2::from_shape_vec((rows, width), values).expect("the length is rows × width")
    }

    /// A sparse copy with `change(row, column, value)` in place of each stored value.
    pub(crate) fn map_sparse(&self, change: impl Fn(usize, usize, f64) -> f64) -> CsrMatrix<f64> {
        let mut copy = CsrMatrix::with_capacity(self.ncols(), self.stored());
        let mut reader = self.reader();
        for row in 0..self.nrows() {
            reader.row(row).for_each(|column, value| copy.push(column, change(row, column, value)));
            copy.end_row();
        }
        copy
    }

    /// The number of stored values. It is an estimate for a subset of the rows of a temporary file.
    pub(crate) fn stored(&self) -> usize {
        let starts = match self.storage() {
            Storage::Sparse64(x) => x.row_starts(),
            Storage::Sparse32(x) => x.row_starts(),
            Storage::Spooled(spool) if self.rows.is_none() => return spool.stored,
            Storage::Spooled(spool) => return spool.stored.div_ceil(spool.rows) * self.nrows(),
            _ => return self.nrows() * self.ncols(),
        };
        match &self.rows {
            Some(rows) => rows.iter().map(|&row| starts[row + 1] - starts[row]).sum(),
            None => starts[self.nrows()],
        }
    }

    /// Checks that the features have `expected` columns, normally the number in the training data.
    ///
    /// # Errors
    /// [`Error::WidthMismatch`] if the number of columns is different.
    pub fn check_width(&self, expected: usize) -> Result<()> {
        let found = self.ncols();
        if found == expected { Ok(()) } else { Err(Error::WidthMismatch { expected, found }) }
    }

    /// Checks that every value is finite. The row index in the error refers to the underlying matrix, not to this view.
    pub(crate) fn validate(&self) -> Result<()> {
        if self.is_records() {
            return Err(Error::needs_numbers("this model"));
        }
        self.validate_by(|value| value.is_finite())
    }

    /// Checks that every value is finite, but allows NaN and records if `accepts_missing` is true.
    pub(crate) fn validate_for(&self, accepts_missing: bool) -> Result<()> {
        if accepts_missing { self.validate_by(|value| !value.is_infinite()) } else { self.validate() }
    }

    fn validate_by(&self, is_valid: impl Fn(f64) -> bool + Sync) -> Result<()> {
        self.holder.check()?;
        check_width(self.ncols())?;
        if self.is_all_finite() {
            return Ok(());
        }
        let bad = self.first_invalid(is_valid);
        bad.map_or(Ok(()), |(row, column, value)| Err(Error::NonFiniteFeature { row, column, value }))
    }

    /// A quick test, in the order of the memory, that every value is finite. It is `false` for a few rows of a larger
    /// matrix, or if the values are not contiguous.
    fn is_all_finite(&self) -> bool {
        fn check<T: Copy + Into<f64> + Sync>(values: Option<&[T]>) -> bool {
            let is_finite = |values: &[T]| {
                // A fold without an early exit lets the compiler vectorise the loop.
                dispatch!(|_simd| values
                    .iter()
                    .fold(true, |ok, &value| ok & (value.into().abs() <= f64::MAX)))
            };
            values.is_some_and(|values| match values.len() {
                0..=TASK_VALUES => is_finite(values),
                _ => !values.chunks(TASK_VALUES).in_parallel().map(is_finite).contains(&false),
            })
        }
        2 * self.nrows() >= self.storage_dim().0
            && match self.storage() {
                Storage::Dense64(x) => check(x.to_slice_memory_order()),
                Storage::Dense32(x) => check(x.to_slice_memory_order()),
                Storage::Sparse64(x) => check(Some(x.values())),
                Storage::Sparse32(x) => check(Some(x.values())),
                Storage::Spooled(_) | Storage::Raw(_) => false,
            }
    }

    /// The first stored value that fails `is_valid`, as (row in the underlying matrix, column, value).
    pub(crate) fn first_invalid(&self, is_valid: impl Fn(f64) -> bool + Sync) -> Option<(usize, usize, f64)> {
        let find = |task: usize| {
            let mut reader = self.reader();
            let mut rows = task * TASK_ROWS..self.nrows().min((task + 1) * TASK_ROWS);
            // A fold without an early exit lets the compiler vectorise the loop.
            let row =
                rows.find(|&row| !reader.row(row).values().iter().fold(true, |ok, &v| ok & is_valid(v)))?;
            let (column, value) = reader.row(row).iter().find(|&(_, value)| !is_valid(value))?;
            Some((self.storage_row(row), column, value))
        };
        (0..self.nrows().div_ceil(TASK_ROWS)).in_parallel().find_map_first(find)
    }

    /// The dot product of each row with each row of `weights`, which is in standard layout.
    pub(crate) fn times_transposed(&self, weights: &ndarray::ArrayRef2<f64>) -> Array2<f64> {
        let count = weights.nrows();
        let weights = weights.as_slice().expect("the layout is standard");
        let mut values = vec![0.0; self.nrows() * count];
        for_each_row(
            &mut values,
            count,
            TASK_ROWS / 8,
            || self.reader(),
            |reader, row, out| {
                let row = reader.row(row);
                out.iter_mut()
                    .zip(weights.chunks(self.ncols()))
                    .for_each(|(out, weights)| *out = row.dot(weights));
            },
        );
        Array2::from_shape_vec((self.nrows(), count), values).expect("the length is rows × count")
    }
}

/// Anything that can be read as [`Features`]: ndarray's arrays and views, [`CsrMatrix`],
/// [`Matrix`](super::Matrix), nested vectors and arrays, [`Records`](crate::Records), lists of documents, and references
/// to them. Floats are borrowed. Integers and `Vec<Vec<_>>` are copied.
#[diagnostic::on_unimplemented(note = "make a matrix with `Array2::from_shape_vec((rows, columns), values)`")]
pub trait AsFeatures {
    /// Borrows the matrix.
    fn as_features(&self) -> Features<'_>;
}

impl AsFeatures for Features<'_> {
    fn as_features(&self) -> Features<'_> {
        self.clone()
    }
}

impl<X: AsFeatures + ?Sized> AsFeatures for &X {
    fn as_features(&self) -> Features<'_> {
        (**self).as_features()
    }
}

/// Reads the rows of [`Features`] one at a time. A row of contiguous `f64` is borrowed, and any other is converted in a
/// buffer that the reader owns.
#[derive(Debug)]
pub struct RowReader<'a> {
    storage: Storage<'a>,
    rows: Option<&'a [usize]>,
    buffer: Vec<f64>,
    page: Option<Box<Page>>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(storage: Storage<'a>, rows: Option<&'a [usize]>) -> Self {
        Self { storage, rows, buffer: Vec::new(), page: None }
    }

    /// The row at `index`. It is valid until the next call.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    pub fn row(&mut self, index: usize) -> Row<'_> {
        let index = self.rows.map_or(index, |rows| rows[index]);
        match self.storage {
            Storage::Dense64(x) => match x.index_axis_move(Axis(0), index).to_slice() {
                Some(values) => Row { columns: None, values },
                None => self.converted(None, x.row(index)),
            },
            Storage::Dense32(x) => match x.row(index).to_slice() {
                Some(values) => self.converted(None, values),
                None => self.converted(None, x.row(index)),
            },
            Storage::Sparse64(x) => {
                let (columns, values) = x.row(index);
                Row { columns: Some(columns), values }
            }
            Storage::Sparse32(x) => {
                let (columns, values) = x.row(index);
                self.converted(Some(columns), values)
            }
            Storage::Spooled(spool) => spool.row(index, &mut self.page),
            Storage::Raw(_) => Row { columns: None, values: &[] },
        }
    }

    #[inline(never)]
    fn converted<'b, T: Copy + Into<f64> + 'b>(
        &mut self,
        columns: Option<&'a [u32]>,
        values: impl IntoIterator<Item = &'b T>,
    ) -> Row<'_> {
        self.buffer.clear();
        self.buffer.extend(values.into_iter().map(|&value| value.into()));
        Row { columns, values: &self.buffer }
    }
}
