//! A fitted model. It never changes, so threads can share it, and a failed fit leaves an estimator as it was.

use std::{collections::BTreeMap, path::PathBuf};

use maxmargin::{
    AnyLabel, AnyModel, AsFeatures, Error, Result, io,
    ndarray::{Array1, Array2, ArrayD},
    prelude::*,
    svm::OneClassSvm,
};
use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::{
    attributes::{self, Report, Value},
    error::exception,
    input::{Input, Label, Rows, Targets, Truth},
    parameters::{self, Settings},
    threads::run,
};

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "each is held once, by a Python object")]
pub enum Kind {
    Classifier(AnyModel<AnyLabel>),
    OneClass(OneClassSvm),
}

fn lacks(what: &str) -> Error {
    Error::other(format!("this model has no {what}"))
}

impl Kind {
    fn classifier(&self) -> Result<&AnyModel<AnyLabel>> {
        if let Self::Classifier(model) = self { Ok(model) } else { Err(lacks("classes")) }
    }

    /// The classifier, or the SVM inside it that `probability=True` has calibrated.
    pub fn uncalibrated(&self) -> Result<&AnyModel<AnyLabel>> {
        Ok(match self.classifier()? {
            AnyModel::Calibrated(wrapper) if matches!(wrapper.model(), AnyModel::Svc(_)) => wrapper.model(),
            model => model,
        })
    }

    fn read(file: &io::ModelFile) -> Result<Self> {
        // This keeps any step that was saved beside the model, and that the model would be wrong without.
        file.pipeline().map(Self::Classifier).or_else(|error| file.part().map(Self::OneClass).ok_or(error))
    }

    /// The output of the `method` for each row of `x`.
    fn output(&self, method: &str, x: &Rows<'_>) -> Result<ArrayD<f64>> {
        if let Self::OneClass(model) = self {
            let values = if method == "predict" {
                model.predict(x)?.mapv(f64::from)
            } else {
                model.decision_function(x)?
            };
            return Ok(values.into_dyn());
        }
        let values = match (method, self.uncalibrated()?) {
            ("predict", model) => {
                let indices = model.decision_function(x)?.predicted_indices();
                return Ok(Array1::from_iter(indices.into_iter().map(|class| class as f64)).into_dyn());
            }
            ("scores", model) => match model.decision_function(x)? {
                scores if scores.class_count() == 2 => return Ok(scores.into_binary()?.into_dyn()),
                scores => scores.into_matrix(),
            },
            ("probabilities", _) => self.classifier()?.predict_proba(x)?,
            ("pairs", AnyModel::Svc(model)) => model.pairwise_scores(x)?,
            ("transform", AnyModel::Lda(model)) => model.transform(x)?.into_dense(),
            ("joint", AnyModel::GaussianNb(model)) => model.joint_log_likelihoods(x)?,
            ("joint", AnyModel::MultinomialNb(model)) => model.joint_log_likelihoods(x)?,
            ("joint", AnyModel::BernoulliNb(model)) => model.joint_log_likelihoods(x)?,
            _ => return Err(lacks(method)),
        };
        Ok(values.into_dyn())
    }
}

/// Fits any classifier, with the weights of `truth` if it has any.
pub fn fit_classifier(
    model: &mut impl Classifier<AnyLabel>,
    x: impl AsFeatures,
    truth: &Truth<'_>,
) -> Result<()> {
    match truth.weights {
        Some(weights) => model.fit_weighted(x, truth.labels(), weights).map(drop),
        None => model.fit(x, truth.labels()).map(drop),
    }
}

#[pyclass(frozen, module = "maxmargin._native")]
pub struct Model(pub Kind);

/// A table of coefficients as text, with the names, the estimates, the standard errors and the p-values.
type Summary = (String, Vec<String>, Vec<f64>, Vec<f64>, Vec<f64>);
type Neighbors<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray2<i64>>);

#[pymethods]
impl Model {
    /// Loads the `bytes` of a model file.
    #[new]
    fn new(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        Self::read(py, bytes).map(|(model, _)| model)
    }

    /// The model in the `bytes` of a model file, and any note beside it.
    #[staticmethod]
    fn read(py: Python<'_>, bytes: &[u8]) -> PyResult<(Self, Option<String>)> {
        run(py, 1, |_| {
            let file = io::ModelFile::read(bytes)?;
            Ok((Self(Kind::read(&file)?), file.part()))
        })
    }

    /// Pickle stores the bytes of a model file.
    fn __getnewargs__(&self, py: Python<'_>) -> PyResult<(Vec<u8>,)> {
        let mut bytes = Vec::new();
        run(py, 1, |_| match &self.0 {
            Kind::Classifier(model) => io::write_model(model, &mut bytes),
            Kind::OneClass(model) => io::write_model(model, &mut bytes),
        })?;
        Ok((bytes,))
    }

    #[staticmethod]
    fn fit(settings: &Settings<'_>, x: Input<'_>, targets: Targets<'_>, threads: usize) -> PyResult<Self> {
        let (mut model, x, truth) = (parameters::model(settings)?, x.detached()?, targets.detached());
        run(settings.py(), threads, |interrupt| {
            let x = x.checked()?;
            let x = interrupt.watch(x.as_features());
            match (&mut model, truth.weights) {
                (Kind::Classifier(model), _) => fit_classifier(model, x, &truth),
                (Kind::OneClass(model), Some(weights)) => model.fit_weighted(x, weights).map(drop),
                (Kind::OneClass(model), None) => model.fit(x).map(drop),
            }
        })?;
        Ok(Self(model))
    }

    /// A naive Bayes model that has seen `x` too, after the rows of `earlier`.
    #[staticmethod]
    fn partial_fit(
        settings: &Settings<'_>,
        earlier: Option<&Self>,
        x: Input<'_>,
        targets: Targets<'_>,
        threads: usize,
    ) -> PyResult<Self> {
        let mut model =
            earlier.map_or_else(|| parameters::model(settings), |earlier| Ok(earlier.0.clone()))?;
        let (x, truth) = (x.detached()?, targets.detached());
        run(settings.py(), threads, |interrupt| {
            let (x, y) = (x.checked()?, truth.labels());
            let x = interrupt.watch(x.as_features());
            let weights = truth.weights.map_or_else(|| Array1::ones(y.len()), |weights| weights.to_owned());
            match &mut model {
                Kind::Classifier(AnyModel::GaussianNb(model)) => {
                    model.partial_fit_weighted(x, y, weights, &truth.classes)
                }
                Kind::Classifier(AnyModel::MultinomialNb(model)) => {
                    model.partial_fit_weighted(x, y, weights, &truth.classes)
                }
                Kind::Classifier(AnyModel::BernoulliNb(model)) => {
                    model.partial_fit_weighted(x, y, weights, &truth.classes)
                }
                _ => Err(lacks("partial_fit")),
            }
        })?;
        Ok(Self(model))
    }

    /// The linear model with these coefficients: a logistic one if it `has_probabilities`, and otherwise an SVM.
    #[staticmethod]
    fn from_coefficients(
        labels: Vec<Label>,
        coefficients: PyReadonlyArray2<'_, f64>,
        intercepts: PyReadonlyArray1<'_, f64>,
        has_probabilities: bool,
    ) -> PyResult<Self> {
        let classes = Vec::from_iter(labels.into_iter().map(|label| label.0));
        let (py, coefficients, intercepts) =
            (coefficients.py(), coefficients.as_array(), intercepts.as_array().to_owned());
        let coefficients = coefficients.as_standard_layout().into_owned();
        let model = run(py, 1, |_| match has_probabilities {
            true => {
                LogisticRegression::from_coefficients(classes, coefficients, intercepts).map(AnyModel::from)
            }
            false => LinearSvc::from_coefficients(classes, coefficients, intercepts).map(AnyModel::from),
        })?;
        Ok(Self(Kind::Classifier(model)))
    }

    fn output<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        x: Input<'_>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let x = x.detached()?;
        Ok(run(py, threads, |_| self.0.output(method, &x.checked()?))?.into_pyarray(py))
    }

    /// The distances and the indices of the nearest training rows of each row of `x`.
    fn neighbors<'py>(&self, py: Python<'py>, x: Input<'_>, threads: usize) -> PyResult<Neighbors<'py>> {
        let x = x.detached()?;
        let (distances, rows) = run(py, threads, |_| {
            let AnyModel::Knn(model) = self.0.classifier()? else { return Err(lacks("neighbours")) };
            let all = model.neighbors_of(x.checked()?)?;
            let shape = (all.len(), all.iter().map(Vec::len).min().unwrap_or(0));
            let distances = Array2::from_shape_fn(shape, |(row, rank)| all[row][rank].distance());
            Ok((distances, Array2::from_shape_fn(shape, |(row, rank)| all[row][rank].row() as i64)))
        })?;
        Ok((distances.into_pyarray(py), rows.into_pyarray(py)))
    }

    fn settings<'py>(&self, py: Python<'py>) -> PyResult<Settings<'py>> {
        parameters::of(py, &self.0)
    }

    fn attributes(&self, py: Python<'_>, threads: usize) -> PyResult<BTreeMap<&'static str, Value>> {
        run(py, threads, |_| attributes::of(&self.0)).map(BTreeMap::from_iter)
    }

    fn labels(&self) -> PyResult<Vec<Label>> {
        let classes = self.0.classifier().and_then(Classifier::classes).map_err(exception)?;
        Ok(classes.iter().cloned().map(Label).collect())
    }

    fn feature_count(&self, py: Python<'_>) -> PyResult<usize> {
        run(py, 1, |_| match &self.0 {
            Kind::Classifier(model) => model.feature_count(),
            Kind::OneClass(model) => model.feature_count(),
        })
    }

    fn report(&self) -> Option<Report> {
        let report = match &self.0 {
            Kind::Classifier(model) => model.report(),
            Kind::OneClass(model) => model.report(),
        };
        report.map(attributes::report)
    }

    /// The covariance of each class of a QDA.
    fn covariances<'py>(&self, py: Python<'py>, threads: usize) -> PyResult<Vec<Bound<'py, PyArray2<f64>>>> {
        let all = run(py, threads, |_| match self.0.classifier()? {
            AnyModel::Qda(model) => model.covariances(),
            _ => Err(lacks("covariances")),
        })?;
        Ok(all.into_iter().map(|covariance| covariance.into_pyarray(py)).collect())
    }

    /// The pooled covariance of an LDA, whose training rows these are.
    fn covariance_of<'py>(
        &self,
        py: Python<'py>,
        x: Input<'_>,
        targets: Targets<'_>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (x, truth) = (x.detached()?, targets.detached());
        let covariance = run(py, threads, |interrupt| match self.0.classifier()? {
            AnyModel::Lda(model) => {
                model.covariance_of(interrupt.watch(x.checked()?.as_features()), truth.labels())
            }
            _ => Err(lacks("covariance")),
        })?;
        Ok(covariance.into_pyarray(py))
    }

    fn summary(&self, py: Python<'_>, names: Vec<String>, threads: usize) -> PyResult<Summary> {
        run(py, threads, |_| {
            let AnyModel::LogisticRegression(model) = self.0.classifier()? else {
                return Err(lacks("summary"));
            };
            let table = model.inference()?.with_feature_names(names)?;
            let (errors, p_values) = (table.standard_errors().to_vec(), table.p_values().to_vec());
            Ok((table.to_string(), table.names(), table.estimates().to_vec(), errors, p_values))
        })
    }

    fn save(&self, py: Python<'_>, path: PathBuf, note: &str) -> PyResult<()> {
        run(py, 1, |_| match &self.0 {
            Kind::Classifier(model) => io::save_model(&(model, note), path),
            Kind::OneClass(model) => io::save_model(&(model, note), path),
        })
    }

    fn save_onnx(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        run(py, 1, |_| io::save_onnx(self.0.classifier()?, path))
    }
}
