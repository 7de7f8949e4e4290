//! The storage formats of features: dense or sparse, `f32` or `f64`, or the crate's own temporary file.

use ndarray::{ArrayBase, ArrayView2, Ix2, ViewRepr};

use super::{csr::CsrMatrix, disk::spool::Spool};

#[derive(Clone, Copy, Debug)]
pub enum Storage<'a> {
    Dense64(View<'a, f64>),
    Dense32(View<'a, f32>),
    Sparse64(&'a CsrMatrix<f64>),
    Sparse32(&'a CsrMatrix<f32>),
    Spooled(&'a Spool),
}

/// `ArrayView2` written out, because that alias would make a type that holds it invariant in `'a`.
type View<'a, T> = ArrayBase<ViewRepr<&'a T>, Ix2, T>;

/// `f32` or `f64`. The trait is sealed, because code outside the crate cannot name it.
pub trait Element: Sized {
    fn dense(x: ArrayView2<'_, Self>) -> Storage<'_>;
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_>;
}

impl Element for f64 {
    fn dense(x: ArrayView2<'_, Self>) -> Storage<'_> {
        Storage::Dense64(x)
    }
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_> {
        Storage::Sparse64(x)
    }
}

impl Element for f32 {
    fn dense(x: ArrayView2<'_, Self>) -> Storage<'_> {
        Storage::Dense32(x)
    }
    fn sparse(x: &CsrMatrix<Self>) -> Storage<'_> {
        Storage::Sparse32(x)
    }
}
