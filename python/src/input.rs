//! NumPy arrays, SciPy matrices and labels, as the crate takes them. Dense features are borrowed, in any layout.

use maxmargin::{
    AnyLabel, AsFeatures, Features, Result,
    linalg::CsrMatrix,
    ndarray::{ArrayView1, ArrayView2},
};
use numpy::{Element, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::{IntoPyObjectExt, exceptions::PyMemoryError, prelude::*, types::PyBool};

/// The shape, the row starts, the columns and the values of a CSR matrix.
type Parts<'py, T> =
    ((usize, usize), PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, T>);

#[derive(FromPyObject)]
pub enum Input<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    SparseDouble(Parts<'py, f64>),
    SparseSingle(Parts<'py, f32>),
}

/// An [`Input`] that can be used without the GIL.
pub enum Rows<'a> {
    Double(ArrayView2<'a, f64>),
    Single(ArrayView2<'a, f32>),
    SparseDouble(CsrMatrix<f64>),
    SparseSingle(CsrMatrix<f32>),
}

/// The parts of a CSR matrix, which are checked later, on the pool.
pub struct Unchecked<'a>(Box<dyn FnOnce() -> Result<Rows<'a>> + Send + 'a>);

fn copy<T: Element + Copy>(array: &PyReadonlyArray1<'_, T>) -> PyResult<Vec<T>> {
    let (values, mut copy) = (array.as_slice()?, Vec::new());
    copy.try_reserve_exact(values.len())
        .map_err(|_| PyMemoryError::new_err("there is no memory for a copy of X"))?;
    copy.extend_from_slice(values);
    Ok(copy)
}

impl Input<'_> {
    pub fn detached(&self) -> PyResult<Unchecked<'_>> {
        macro_rules! sparse {
            ($variant:ident, $parts:expr) => {{
                let (shape, starts, columns, values) =
                    ($parts.0, copy(&$parts.1)?, copy(&$parts.2)?, copy(&$parts.3)?);
                Box::new(move || CsrMatrix::new(shape, starts, columns, values).map(Rows::$variant))
            }};
        }
        let dense = |rows| Box::new(move || Ok(rows));
        Ok(Unchecked(match self {
            Self::Double(x) => dense(Rows::Double(x.as_array())),
            Self::Single(x) => dense(Rows::Single(x.as_array())),
            Self::SparseDouble(parts) => sparse!(SparseDouble, parts),
            Self::SparseSingle(parts) => sparse!(SparseSingle, parts),
        }))
    }
}

impl<'a> Unchecked<'a> {
    pub fn checked(self) -> Result<Rows<'a>> {
        self.0()
    }
}

impl AsFeatures for Rows<'_> {
    fn as_features(&self) -> Features<'_> {
        match self {
            Self::Double(x) => x.as_features(),
            Self::Single(x) => x.as_features(),
            Self::SparseDouble(x) => x.as_features(),
            Self::SparseSingle(x) => x.as_features(),
        }
    }
}

/// A `bool`, an `int`, a `float` or a `str`.
#[derive(Clone)]
pub struct Label(pub AnyLabel);

impl FromPyObject<'_, '_> for Label {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if value.is_instance_of::<PyBool>() {
            return Ok(Self(value.extract::<bool>()?.into()));
        }
        let integer = value
            .extract::<i64>()
            .map(AnyLabel::from)
            .or_else(|_| value.extract::<u64>().map(AnyLabel::from));
        let number = integer.or_else(|_| value.extract::<f64>().map(AnyLabel::from));
        number.or_else(|_| value.extract::<String>().map(AnyLabel::from)).map(Self)
    }
}

impl<'py> IntoPyObject<'py> for Label {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match (self.0.as_bool(), self.0.as_f64(), self.0.as_str()) {
            (Some(value), ..) => value.into_bound_py_any(py),
            (_, Some(value), _) => value.into_bound_py_any(py),
            (.., Some(value)) => value.into_bound_py_any(py),
            _ => self.0.to_string().parse::<i128>()?.into_bound_py_any(py),
        }
    }
}

/// The labels and the weights of the training rows. A label is given by its index among `classes`.
#[derive(FromPyObject)]
pub struct Targets<'py> {
    labels: Vec<Label>,
    indices: PyReadonlyArray1<'py, usize>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
}

/// [`Targets`] that can be used without the GIL.
pub struct Truth<'a> {
    pub classes: Vec<AnyLabel>,
    indices: ArrayView1<'a, usize>,
    pub weights: Option<ArrayView1<'a, f64>>,
}

impl Targets<'_> {
    pub fn detached(&self) -> Truth<'_> {
        Truth {
            classes: self.labels.iter().map(|label| label.0.clone()).collect(),
            indices: self.indices.as_array(),
            weights: self.weights.as_ref().map(PyReadonlyArray1::as_array),
        }
    }
}

impl Truth<'_> {
    pub fn labels(&self) -> Vec<AnyLabel> {
        self.indices.iter().map(|&class| self.classes[class].clone()).collect()
    }
}
