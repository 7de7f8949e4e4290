//! The storage formats of features: dense or sparse, `f32` or `f64`, the crate's own temporary file, or raw records.

use std::sync::Arc;

use ndarray::{Array2, ArrayBase, ArrayView2, Ix2, ViewRepr};

use super::{csr::CsrMatrix, disk::spool::Spool};
use crate::{
    error::{Error, Result},
    records::frame::Records,
    util::memory::zeros,
};

/// Borrowed rows.
#[derive(Clone, Copy, Debug)]
pub enum Storage<'a> {
    Dense64(View<'a, f64>),
    Dense32(View<'a, f32>),
    Sparse64(&'a CsrMatrix<f64>),
    Sparse32(&'a CsrMatrix<f32>),
    Spooled(&'a Spool),
    /// Rows without numeric columns. Code that does not expect them finds no number in them, and so no wrong one.
    Raw(Raw<'a>),
}

/// Rows that a step must turn into numbers.
#[derive(Clone, Copy, Debug)]
pub enum Raw<'a> {
    Records(&'a Records),
    /// Documents, which are one column without a name.
    Strings(&'a [String]),
    Strs(&'a [&'a str]),
}

impl Raw<'_> {
    pub(super) fn nrows(self) -> usize {
        match self {
            Self::Records(records) => records.nrows(),
            Self::Strings(documents) => documents.len(),
            Self::Strs(documents) => documents.len(),
        }
    }
}

/// `ArrayView2` written out, because that alias would make a type that holds it invariant in `'a`.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix2, T>;

/// Where the rows of a view are kept.
#[derive(Clone, Debug)]
pub enum Holder<'a> {
    Borrowed(Storage<'a>),
    /// An `f64` copy of rows that cannot be borrowed, such as nested vectors or integers.
    Copied(Arc<Array2<f64>>),
    /// Input that is no matrix. It has no columns, and validation reports the reason.
    Invalid {
        rows: usize,
        error: Arc<Error>,
    },
}

impl Holder<'_> {
    /// Copies a matrix of this `shape` from its `values`, in row-major order.
    pub(super) fn copy_of(shape: (usize, usize), values: impl Iterator<Item = f64>) -> Self {
        match zeros("a copy of the rows", shape.0, shape.1, "give the rows as an `Array2` of `f32` or `f64`")
        {
            Ok(mut copy) => {
                copy.iter_mut().zip(values).for_each(|(out, value)| *out = value);
                Self::Copied(Arc::new(copy))
            }
            Err(error) => Self::Invalid { rows: shape.0, error: Arc::new(error) },
        }
    }

    pub(super) fn malformed(rows: usize, reason: String) -> Self {
        Self::Invalid { rows, error: Arc::new(Error::malformed(reason)) }
    }

    #[inline(always)]
    pub(super) fn storage(&self) -> Storage<'_> {
        match self {
            Self::Borrowed(storage) => *storage,
            Self::Copied(copy) => Storage::Dense64(copy.view()),
            Self::Invalid { rows, .. } => {
                Storage::Dense64(ArrayView2::from_shape((*rows, 0), &[]).expect("no columns need no values"))
            }
        }
    }

    /// Fails if the input is no matrix.
    pub(super) fn check(&self) -> Result<()> {
        let Self::Invalid { error, .. } = self else { return Ok(()) };
        Err(match &**error {
            Error::MalformedMatrix { reason } => Error::malformed(reason.clone()),
            &Error::OutOfMemory { what, megabytes, ref cure } => {
                Error::OutOfMemory { what, megabytes, cure: cure.clone() }
            }
            other => Error::other(other.to_string()),
        })
    }
}

/// A number in a matrix of features: a float, an integer or a `bool`. The trait is sealed, because code outside the
/// crate cannot name it.
pub trait Element: Copy + 'static {
    fn to_f64(self) -> f64;

    /// Borrows `x` if it has floats, and copies it otherwise.
    fn dense(x: ArrayView2<'_, Self>) -> Holder<'_> {
        Holder::copy_of(x.dim(), x.iter().map(|value| value.to_f64()))
    }

    /// The same slice, if its type is `f64`.
    fn as_f64(_: &[Self]) -> Option<&[f64]> {
        None
    }
}

/// `f32` or `f64`.
pub trait Float: Element {
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_>;
}

impl Element for f64 {
    #[inline]
    fn to_f64(self) -> f64 {
        self
    }
    fn dense(x: ArrayView2<'_, Self>) -> Holder<'_> {
        Holder::Borrowed(Storage::Dense64(x))
    }
    #[inline]
    fn as_f64(values: &[Self]) -> Option<&[f64]> {
        Some(values)
    }
}

impl Element for f32 {
    #[inline]
    fn to_f64(self) -> f64 {
        self.into()
    }
    fn dense(x: ArrayView2<'_, Self>) -> Holder<'_> {
        Holder::Borrowed(Storage::Dense32(x))
    }
}

impl Element for bool {
    #[inline]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

macro_rules! integer_elements {
    ($($integer:ty)*) => {$(
        impl Element for $integer {
            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

integer_elements!(u8 u16 u32 u64 usize i8 i16 i32 i64);

impl Float for f64 {
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_> {
        Storage::Sparse64(x)
    }
}

impl Float for f32 {
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_> {
        Storage::Sparse32(x)
    }
}
