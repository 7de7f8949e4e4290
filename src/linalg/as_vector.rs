//! A common view of the vector types that the crate accepts.

use ndarray::{ArrayBase, ArrayRef1, ArrayView1, CowArray, Data, Ix1};

use super::storage::Float;

/// Anything that can be read as a vector of labels, weights or scores: slices, `Vec`s, arrays,
/// one-dimensional ndarray arrays and views, and references to them.
#[diagnostic::on_unimplemented(note = "for the `Scores` of two classes, call `.into_binary()?`")]
pub trait AsVector {
    /// The type of the entries.
    type Elem;

    /// Borrows the entries.
    fn as_vector(&self) -> ArrayView1<'_, Self::Elem>;
}

impl<T> AsVector for [T] {
    type Elem = T;
    fn as_vector(&self) -> ArrayView1<'_, T> {
        self.into()
    }
}

impl<T, const N: usize> AsVector for [T; N] {
    type Elem = T;
    fn as_vector(&self) -> ArrayView1<'_, T> {
        self.as_slice().into()
    }
}

impl<T> AsVector for Vec<T> {
    type Elem = T;
    fn as_vector(&self) -> ArrayView1<'_, T> {
        self.as_slice().into()
    }
}

impl<T> AsVector for ArrayRef1<T> {
    type Elem = T;
    fn as_vector(&self) -> ArrayView1<'_, T> {
        self.view()
    }
}

impl<S: Data> AsVector for ArrayBase<S, Ix1> {
    type Elem = S::Elem;
    fn as_vector(&self) -> ArrayView1<'_, S::Elem> {
        self.view()
    }
}

impl<V: AsVector + ?Sized> AsVector for &V {
    type Elem = V::Elem;
    fn as_vector(&self) -> ArrayView1<'_, V::Elem> {
        (**self).as_vector()
    }
}

/// The numbers of `values` as `f64`. They are copied unless they are contiguous `f64` already.
pub(crate) fn as_f64<T: Float>(values: &impl AsVector<Elem = T>) -> CowArray<'_, f64, Ix1> {
    let values = values.as_vector();
    match values.to_slice().and_then(T::as_f64) {
        Some(borrowed) => borrowed.into(),
        None => values.mapv(T::to_f64).into(),
    }
}
