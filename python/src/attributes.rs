//! What a fitted model has learnt, as arrays in scikit-learn's layout.

use maxmargin::{
    AnyLabel, AnyModel, FitReport, Result,
    linalg::{CsrMatrix, Matrix},
    ndarray::{Array1, Array2, ArrayD, ArrayRef, Dimension, arr0},
    prelude::*,
};
use numpy::{IntoPyArray, PyArray1};
use pyo3::{IntoPyObjectExt, prelude::*};

use crate::model::Kind;

pub enum Value {
    Numbers(ArrayD<f64>),
    Indices(Vec<usize>),
    Sparse(CsrMatrix),
}

/// A sparse matrix becomes its shape, its row starts, its columns and its values.
impl<'py> IntoPyObject<'py> for Value {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let indices = |indices: &[usize]| PyArray1::from_iter(py, indices.iter().map(|&index| index as i64));
        match self {
            Self::Numbers(numbers) => numbers.into_pyarray(py).into_bound_py_any(py),
            Self::Indices(values) => indices(&values).into_bound_py_any(py),
            Self::Sparse(x) => (
                x.dim(),
                indices(x.row_starts()),
                PyArray1::from_slice(py, x.columns()),
                PyArray1::from_slice(py, x.values()),
            )
                .into_bound_py_any(py),
        }
    }
}

pub type Attributes = Vec<(&'static str, Value)>;

fn array<D: Dimension>(values: &ArrayRef<f64, D>) -> Value {
    Value::Numbers(values.to_owned().into_dyn())
}

fn list(values: &[f64]) -> Value {
    array(&Array1::from(values.to_vec()))
}

fn matrix(x: &Matrix) -> Value {
    x.as_sparse()
        .map_or_else(|| Value::Numbers(x.clone().into_dense().into_dyn()), |x| Value::Sparse(x.clone()))
}

/// The attributes of a kernel SVM. As in LIBSVM, the support vectors are grouped by class, and with three or more classes the
/// first class of a pair is the positive one. `support_vectors` keeps the crate's order, and `order` rearranges it.
fn of_svc(model: &Svc<AnyLabel>) -> Result<Attributes> {
    let (rows, machines, class_count) = (model.support_indices()?, model.machines()?, model.classes()?.len());
    let sign = if class_count == 2 { 1.0 } else { -1.0 };
    let (mut classes, mut dual) = (vec![0; rows.len()], Array2::zeros((class_count - 1, rows.len())));
    for machine in machines {
        let (first, second) = machine.classes();
        for (row, &coefficient) in machine.support_indices().iter().zip(machine.dual_coefficients()) {
            let at = rows.partition_point(|other| other < row);
            let (class, line) = if coefficient > 0.0 { (second, first) } else { (first, second - 1) };
            (classes[at], dual[[line, at]]) = (class, sign * coefficient);
        }
    }
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_key(|&at| classes[at]);
    let mut all = vec![
        ("order", Value::Indices(order)),
        ("support", Value::Indices(rows.to_vec())),
        ("counts", Value::Indices(model.support_counts()?)),
        ("dual", array(&dual)),
        ("intercepts", array(&(&model.intercepts()? * sign))),
        (
            "iterations",
            Value::Indices(machines.iter().map(|machine| machine.iterations().unwrap_or(0)).collect()),
        ),
    ];
    all.extend(of_kernel(model.fitted_kernel()?, model.support_vectors()));
    if *model.fitted_kernel()? == Kernel::linear() {
        all.push(("coefficients", array(&(&model.coefficients()? * sign))));
    }
    Ok(all)
}

fn of_kernel(kernel: &Kernel, support_vectors: Result<&Matrix>) -> Attributes {
    let mut all = vec![("gamma", array(&arr0(kernel.gamma().unwrap_or(0.0))))];
    all.extend(support_vectors.map(|rows| ("support_vectors", matrix(rows))));
    all
}

pub fn of(model: &Kind) -> Result<Attributes> {
    macro_rules! linear {
        ($model:expr $(, $more:expr)*) => {
            vec![("coefficients", array(&$model.coefficients()?)), ("intercepts", array(&$model.intercepts()?)) $(, $more)*]
        };
    }
    macro_rules! naive_bayes {
        ($model:expr $(, $more:expr)*) => {
            vec![("totals", list($model.class_totals()?)), ("priors", list(&$model.fitted_priors()?)) $(, $more)*]
        };
    }
    if let Kind::OneClass(model) = model {
        let mut all = of_kernel(model.fitted_kernel()?, model.support_vectors());
        all.push(("support", Value::Indices(model.support_indices()?.to_vec())));
        all.extend([("dual", list(model.dual_coefficients()?)), ("intercepts", list(&[model.intercept()?]))]);
        return Ok(all);
    }
    Ok(match model.uncalibrated()? {
        AnyModel::Svc(model) => of_svc(model)?,
        AnyModel::LinearSvc(model) => linear!(model),
        AnyModel::LogisticRegression(model) => linear!(model),
        AnyModel::Lda(model) => linear!(
            model,
            ("means", array(&model.means()?)),
            ("discriminants", array(&model.discriminants()?)),
            ("shares", list(model.variance_shares()?))
        ),
        AnyModel::Qda(model) => vec![("means", array(&model.means()?))],
        AnyModel::GaussianNb(model) => naive_bayes!(
            model,
            ("means", array(&model.means()?)),
            ("variances", array(&model.variances()?)),
            ("added", array(&model.added_variances()?))
        ),
        AnyModel::MultinomialNb(model) => naive_bayes!(model, ("counts", array(&model.counts()?))),
        AnyModel::BernoulliNb(model) => naive_bayes!(model, ("counts", array(&model.counts()?))),
        _ => Vec::new(),
    })
}

/// The fields of Python's `Report`, in their order.
pub type Report = (bool, usize, Option<f64>, Option<f64>, String);

pub fn report(report: &FitReport) -> Report {
    (report.converged(), report.iterations(), report.objective(), report.optimality(), report.to_string())
}
