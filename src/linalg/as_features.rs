//! The types that can be read as [`Features`], and as one [`Row`].

use ndarray::{ArrayBase, ArrayRef2, ArrayView1, ArrayView2, Axis, Data, Ix1, Ix2, IxDyn};

use super::{
    csr::CsrMatrix,
    features::{AsFeatures, Features},
    row::Row,
    storage::{Element, Float, Holder, Raw, Storage},
};
use crate::{
    error::{Result, require_length},
    records::frame::Records,
};

impl<T: Element> AsFeatures for ArrayRef2<T> {
    fn as_features(&self) -> Features<'_> {
        Features::new(T::dense(self.view()))
    }
}

impl<S: Data<Elem: Element>> AsFeatures for ArrayBase<S, Ix2> {
    fn as_features(&self) -> Features<'_> {
        (**self).as_features()
    }
}

/// A single row.
impl<S: Data<Elem: Element>> AsFeatures for ArrayBase<S, Ix1> {
    fn as_features(&self) -> Features<'_> {
        Features::new(Element::dense(self.view().insert_axis(Axis(0))))
    }
}

/// The array must have two dimensions.
impl<S: Data<Elem: Element>> AsFeatures for ArrayBase<S, IxDyn> {
    fn as_features(&self) -> Features<'_> {
        Features::new(self.view().into_dimensionality().map(Element::dense).unwrap_or_else(|_| {
            let reason = format!("it has the shape {:?}; reshape it to rows × columns", self.shape());
            Holder::malformed(self.shape().first().copied().unwrap_or(1), reason)
        }))
    }
}

impl<T: Float> AsFeatures for CsrMatrix<T> {
    fn as_features(&self) -> Features<'_> {
        Features::borrowed(T::sparse(self))
    }
}

/// Rows of equal length. They are copied.
impl<T: Element> AsFeatures for [Vec<T>] {
    fn as_features(&self) -> Features<'_> {
        let width = self.first().map_or(0, Vec::len);
        Features::new(match self.iter().position(|row| row.len() != width) {
            None => Holder::copy_of((self.len(), width), self.iter().flatten().map(|value| value.to_f64())),
            Some(row) => {
                let reason = format!(
                    "row {row} has {} values but row 0 has {width}; make them equally long",
                    self[row].len()
                );
                Holder::malformed(self.len(), reason)
            }
        })
    }
}

impl<T: Element, const N: usize> AsFeatures for [[T; N]] {
    fn as_features(&self) -> Features<'_> {
        Features::new(T::dense(ArrayView2::from(self)))
    }
}

impl AsFeatures for Records {
    fn as_features(&self) -> Features<'_> {
        Features::borrowed(Storage::Raw(Raw::Records(self)))
    }
}

/// Documents: one column of text without a name.
impl AsFeatures for [String] {
    fn as_features(&self) -> Features<'_> {
        Features::borrowed(Storage::Raw(Raw::Strings(self)))
    }
}

/// Documents: one column of text without a name.
impl AsFeatures for [&str] {
    fn as_features(&self) -> Features<'_> {
        Features::borrowed(Storage::Raw(Raw::Strs(self)))
    }
}

impl<T> AsFeatures for Vec<T>
where
    [T]: AsFeatures,
{
    fn as_features(&self) -> Features<'_> {
        self.as_slice().as_features()
    }
}

impl<T, const N: usize> AsFeatures for [T; N]
where
    [T]: AsFeatures,
{
    fn as_features(&self) -> Features<'_> {
        self.as_slice().as_features()
    }
}

/// Anything that can be read as one row of features, for a [`Predictor`](crate::Predictor): a slice, an array, a `Vec`
/// or a one-dimensional ndarray of numbers, a sparse [`Row`], or [`Features`] with one row.
pub trait AsRow {
    /// Borrows the row if it has contiguous `f64` values, and otherwise converts it in `buffer`.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`](crate::Error::LengthMismatch) for [`Features`] that do not have exactly one row.
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>>;
}

fn converted<'a, T: Element>(values: ArrayView1<'a, T>, buffer: &'a mut Vec<f64>) -> Row<'a> {
    if let Some(values) = values.to_slice().and_then(T::as_f64) {
        return values.into();
    }
    buffer.clear();
    buffer.extend(values.iter().map(|value| value.to_f64()));
    buffer.as_slice().into()
}

impl AsRow for Row<'_> {
    #[inline]
    fn as_row<'a>(&'a self, _: &'a mut Vec<f64>) -> Result<Row<'a>> {
        Ok(*self)
    }
}

impl AsRow for Features<'_> {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        require_length("rows", self.nrows(), 1)?;
        buffer.resize(self.ncols(), 0.0);
        self.reader().row(0).write_to(buffer);
        Ok(buffer.as_slice().into())
    }
}

impl<T: Element> AsRow for [T] {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        Ok(converted(self.into(), buffer))
    }
}

impl<T: Element, const N: usize> AsRow for [T; N] {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        self.as_slice().as_row(buffer)
    }
}

impl<T: Element> AsRow for Vec<T> {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        self.as_slice().as_row(buffer)
    }
}

impl<S: Data<Elem: Element>> AsRow for ArrayBase<S, Ix1> {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        Ok(converted(self.view(), buffer))
    }
}

impl<R: AsRow + ?Sized> AsRow for &R {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        (**self).as_row(buffer)
    }
}

impl<R: AsRow + ?Sized> AsRow for Box<R> {
    fn as_row<'a>(&'a self, buffer: &'a mut Vec<f64>) -> Result<Row<'a>> {
        (**self).as_row(buffer)
    }
}
