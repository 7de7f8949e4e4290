//! Owned features, dense or sparse.

use std::sync::OnceLock;

use ndarray::Array2;

use super::{
    CsrMatrix, Row,
    features::{AsFeatures, Features},
    storage,
};
use crate::numeric::vector::length_or_one;

/// An owned feature matrix, dense or sparse. Data splits and preprocessing steps return this type. Its values are
/// `f64`, except that a split of dense `f32` rows keeps them as `f32`.
///
/// ```
/// use maxmargin::{linalg::Matrix, ndarray::array};
///
/// assert_eq!(Matrix::from(array![[1.0, 2.0]]).into_dense(), array![[1.0, 2.0]]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Matrix(Storage);

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Storage {
    Dense(Array2<f64>),
    Sparse(CsrMatrix<f64>),
    Single(Single),
}

/// Dense `f32` rows.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
struct Single {
    values: Array2<f32>,
    /// A copy in `f64`, made only if it is asked for.
    #[cfg_attr(feature = "serde", serde(skip))]
    double: OnceLock<Array2<f64>>,
}

impl Single {
    fn double(&self) -> &Array2<f64> {
        self.double.get_or_init(|| self.values.mapv(f64::from))
    }
}

impl PartialEq for Single {
    fn eq(&self, other: &Self) -> bool {
        self.values == other.values
    }
}

impl Matrix {
    /// The number of rows.
    pub fn nrows(&self) -> usize {
        self.as_features().nrows()
    }

    /// The number of columns.
    pub fn ncols(&self) -> usize {
        self.as_features().ncols()
    }

    /// The array, if the storage is dense. For `f32` rows, the first call makes a copy in `f64`.
    pub fn as_dense(&self) -> Option<&Array2<f64>> {
        match &self.0 {
            Storage::Dense(x) => Some(x),
            Storage::Single(x) => Some(x.double()),
            Storage::Sparse(_) => None,
        }
    }

    /// The sparse matrix, if the storage is sparse.
    pub fn as_sparse(&self) -> Option<&CsrMatrix<f64>> {
        if let Storage::Sparse(x) = &self.0 { Some(x) } else { None }
    }

    /// A view of the row at `index`, which a model or a [`Predictor`](crate::Predictor) can score.
    ///
    /// # Panics
    /// If `index` is out of range.
    pub fn row(&self, index: usize) -> Features<'_> {
        assert!(index < self.nrows(), "there is no row {index} among {}", self.nrows());
        self.as_features().select(&[index])
    }

    /// The values of one row. A dense matrix must have contiguous rows, as all that the crate creates do.
    pub(crate) fn entries(&self, row: usize) -> Row<'_> {
        match &self.0 {
            Storage::Single(x) => {
                x.double().row(row).to_slice().expect("the crate makes rows contiguous").into()
            }
            Storage::Dense(x) => x.row(row).to_slice().expect("the crate makes rows contiguous").into(),
            Storage::Sparse(x) => {
                let (columns, values) = x.row(row);
                Row { columns: Some(columns), values }
            }
        }
    }

    /// Calls `change` with the values of each row, and with their columns if the storage is sparse.
    pub(crate) fn change_rows(&mut self, mut change: impl FnMut(Option<&[u32]>, &mut [f64])) {
        match &mut self.0 {
            Storage::Dense(x) => x
                .outer_iter_mut()
                .for_each(|row| change(None, row.into_slice().expect("the crate makes rows contiguous"))),
            Storage::Sparse(x) => x.change_rows(|columns, values| change(Some(columns), values)),
            Storage::Single(x) => {
                *self = x.values.mapv(f64::from).into();
                self.change_rows(change)
            }
        }
    }

    /// This matrix as the input of the next step, which can be cancelled with the step whose input was `earlier`.
    pub(crate) fn watched_like(&self, earlier: &Features<'_>) -> Features<'_> {
        self.as_features().with_monitor(&earlier.monitor)
    }

    /// Converts the matrix to a dense array. A matrix that is already dense is not copied.
    #[doc(alias = "toarray")]
    pub fn into_dense(self) -> Array2<f64> {
        match self.0 {
            Storage::Dense(x) => x,
            Storage::Sparse(x) => x.to_dense(),
            Storage::Single(x) => x.values.mapv(f64::from),
        }
    }
}

impl Features<'_> {
    /// An owned `f64` copy of the features, which is sparse if this view is.
    pub fn to_matrix(&self) -> Matrix {
        if self.is_sparse() { self.map_sparse(|_, _, value| value).into() } else { self.to_dense().into() }
    }

    /// An owned copy of the features. Dense `f32` rows stay `f32`.
    pub(crate) fn to_compact_matrix(&self) -> Matrix {
        let storage::Storage::Dense32(x) = self.storage() else { return self.to_matrix() };
        let values = Array2::from_shape_fn((self.nrows(), self.ncols()), |(row, column)| {
            x[[self.storage_row(row), column]]
        });
        Matrix(Storage::Single(Single { values, double: OnceLock::new() }))
    }

    /// A copy with `change(column, value)` in place of each stored value. It is sparse if this view is.
    pub(crate) fn map_values(&self, change: impl Fn(usize, f64) -> f64 + Sync) -> Matrix {
        if self.is_sparse() {
            return self.map_sparse(|_, column, value| change(column, value)).into();
        }
        self.map_dense(|row| {
            row.iter_mut().enumerate().for_each(|(column, value)| *value = change(column, *value))
        })
        .into()
    }

    /// A copy with each row scaled to a Euclidean norm of 1, unless it is all zeros.
    pub(crate) fn unit_rows(&self) -> Matrix {
        if self.is_sparse() {
            let mut reader = self.reader();
            let lengths: Vec<f64> =
                (0..self.nrows()).map(|row| length_or_one(reader.row(row).values())).collect();
            return self.map_sparse(|row, _, value| value / lengths[row]).into();
        }
        let scale_row = |row: &mut [f64]| {
            let length = length_or_one(row);
            row.iter_mut().for_each(|value| *value /= length);
        };
        self.map_dense(scale_row).into()
    }
}

impl From<Array2<f64>> for Matrix {
    fn from(x: Array2<f64>) -> Self {
        Self(Storage::Dense(x))
    }
}

impl From<CsrMatrix<f64>> for Matrix {
    fn from(x: CsrMatrix<f64>) -> Self {
        Self(Storage::Sparse(x))
    }
}

impl AsFeatures for Matrix {
    fn as_features(&self) -> Features<'_> {
        match &self.0 {
            Storage::Dense(x) => x.as_features(),
            Storage::Sparse(x) => x.as_features(),
            Storage::Single(x) => x.values.as_features(),
        }
    }
}
