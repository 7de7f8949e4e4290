//! Converts between an unfitted model and the dictionary of its settings. The key `kind` names the model.

use maxmargin::{
    AnyLabel, AnyModel, ClassWeights,
    calibration::Method,
    discriminant::{Lda, Qda},
    logistic::Solver,
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    neighbors::{Distance, Knn, Weighting},
    prelude::*,
    svm::{Loss, OneClassSvm},
};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyDict};

use crate::{input::Label, model::Kind};

pub type Settings<'py> = Bound<'py, PyDict>;

/// The setting with this `name`, unless it is absent or `None`.
fn get<'py, T: FromPyObjectOwned<'py>>(settings: &Settings<'py>, name: &str) -> PyResult<Option<T>> {
    let value = settings.get_item(name)?.filter(|value| !value.is_none());
    value.map(|value| value.extract().map_err(Into::into)).transpose()
}

fn text(settings: &Settings<'_>, name: &str) -> PyResult<String> {
    Ok(get(settings, name)?.unwrap_or_default())
}

/// Calls each setter whose setting is given.
macro_rules! set {
    ($model:expr, $settings:expr, $($name:literal => $setter:ident $(: $type:ty)?),*) => {{
        let mut model = $model;
        $(if let Some(value) = get$(::<$type>)?($settings, $name)? { model = model.$setter(value) })*
        model
    }};
}

/// Sets what the SVMs and logistic regression share.
macro_rules! penalised {
    ($model:expr, $settings:expr) => {
        set!($model, $settings, "C" => with_c, "tolerance" => with_tolerance, "max_iter" => with_max_iterations)
            .with_class_weights(class_weights($settings)?)
    };
}

macro_rules! discriminant {
    ($model:expr, $settings:expr) => {{
        let model = set!($model, $settings, "priors" => with_priors: Vec<f64>);
        match get($settings, "shrinkage") {
            Ok(intensity) => model.with_shrinkage(intensity.unwrap_or(0.0)),
            Err(_) => model.with_automatic_shrinkage(),
        }
    }};
}

macro_rules! naive_bayes {
    ($model:expr, $settings:expr) => {
        set!($model, $settings, "priors" => with_priors: Vec<f64>, "smoothing" => with_smoothing)
    };
}

fn class_weights(settings: &Settings<'_>) -> PyResult<ClassWeights<AnyLabel>> {
    if text(settings, "class_weight").is_ok_and(|name| name == "balanced") {
        return Ok(ClassWeights::balanced());
    }
    let given: Vec<(Label, f64)> = get(settings, "class_weight")?.unwrap_or_default();
    Ok(ClassWeights::given(given.into_iter().map(|(label, factor)| (label.0, factor))))
}

fn kernel(settings: &Settings<'_>) -> PyResult<Kernel> {
    let kernel = match text(settings, "kernel")?.as_str() {
        "linear" => return Ok(Kernel::linear()),
        "precomputed" => return Ok(Kernel::precomputed()),
        "poly" => {
            set!(Kernel::polynomial(get(settings, "degree")?.unwrap_or(3)), settings, "coef0" => with_coef0)
        }
        "sigmoid" => set!(Kernel::sigmoid(), settings, "coef0" => with_coef0),
        _ => Kernel::rbf(),
    };
    Ok(set!(kernel.with_automatic_gamma(), settings, "gamma" => with_gamma))
}

fn logistic(settings: &Settings<'_>) -> PyResult<LogisticRegression<AnyLabel>> {
    let solver = match text(settings, "solver")?.as_str() {
        "newton-cholesky" => Solver::Newton,
        "newton-cg" => Solver::NewtonCg,
        _ => Solver::Auto,
    };
    let model = penalised!(LogisticRegression::new().with_solver(solver), settings);
    let model = set!(model, settings, "l1_ratio" => with_l1_ratio, "fit_intercept" => with_intercept);
    let start: Option<(PyReadonlyArray2<'_, f64>, PyReadonlyArray1<'_, f64>)> = get(settings, "start")?;
    Ok(match start {
        Some((coefficients, intercepts)) => {
            model.with_warm_start(coefficients.as_array().to_owned(), intercepts.as_array().to_owned())
        }
        None => model,
    })
}

/// The unfitted classifier with these `settings`.
pub fn classifier(settings: &Settings<'_>) -> PyResult<AnyModel<AnyLabel>> {
    Ok(match text(settings, "kind")?.as_str() {
        "Svc" => {
            let model = penalised!(Svc::new().with_kernel(kernel(settings)?), settings);
            let model = set!(model, settings, "nu" => with_nu, "cache_size" => with_cache_megabytes);
            match get(settings, "probability")? {
                Some(true) => Calibrated::new(model).with_method(Method::Pairwise).into(),
                _ => model.into(),
            }
        }
        "LinearSvc" => {
            let loss = if text(settings, "loss")? == "hinge" { Loss::Hinge } else { Loss::SquaredHinge };
            let model = penalised!(LinearSvc::new().with_loss(loss), settings);
            set!(model, settings, "l1_ratio" => with_l1_ratio, "fit_intercept" => with_intercept).into()
        }
        "LogisticRegression" => logistic(settings)?.into(),
        "Lda" => {
            set!(discriminant!(Lda::new(), settings), settings, "n_components" => with_components).into()
        }
        "Qda" => discriminant!(Qda::new(), settings).into(),
        "GaussianNb" => naive_bayes!(GaussianNb::new(), settings).into(),
        "MultinomialNb" => naive_bayes!(MultinomialNb::new(), settings).into(),
        "BernoulliNb" => {
            set!(naive_bayes!(BernoulliNb::new(), settings), settings, "binarize" => with_cutoff).into()
        }
        "Knn" => {
            let is_cosine = text(settings, "metric")? == "cosine";
            let is_uniform = text(settings, "weights")? == "uniform";
            let model = Knn::new()
                .with_distance(if is_cosine { Distance::Cosine } else { Distance::Euclidean })
                .with_weighting(if is_uniform { Weighting::Uniform } else { Weighting::Distance });
            set!(model, settings, "n_neighbors" => with_neighbors).into()
        }
        other => return Err(PyValueError::new_err(format!("{other} is no classifier"))),
    })
}

/// The unfitted model with these `settings`.
pub fn model(settings: &Settings<'_>) -> PyResult<Kind> {
    if text(settings, "kind")? != "OneClassSvm" {
        return classifier(settings).map(Kind::Classifier);
    }
    Ok(Kind::OneClass(set!(OneClassSvm::new().with_kernel(kernel(settings)?), settings, "nu" => with_nu,
        "tolerance" => with_tolerance, "max_iter" => with_max_iterations, "cache_size" => with_cache_megabytes)))
}

/// The settings of a loaded `model`.
pub fn of<'py>(py: Python<'py>, model: &Kind) -> PyResult<Settings<'py>> {
    let out = PyDict::new(py);
    macro_rules! put {
        ($($name:literal: $value:expr),*) => {{ $(out.set_item($name, $value)?;)* }};
    }
    macro_rules! put_penalised {
        ($model:expr) => {{
            put!("tolerance": $model.tolerance(), "max_iter": $model.max_iterations());
            // A strength that was given as λ is C only together with the training rows.
            put!("C": $model.describe().parameter("c"));
            let pair = |(label, factor): &(AnyLabel, f64)| (Label(label.clone()), *factor);
            match $model.class_weights().given_factors() {
                Some(given) => put!("class_weight": Vec::from_iter(given.iter().map(pair))),
                None => put!("class_weight": "balanced"),
            }
        }};
    }
    macro_rules! put_discriminant {
        ($model:expr) => {{
            put!("priors": $model.priors());
            match $model.shrinkage() {
                Some(intensity) => put!("shrinkage": Some(intensity).filter(|&intensity| intensity > 0.0)),
                None => put!("shrinkage": "auto"),
            }
        }};
    }
    let put_kernel = |set: &Kernel, fitted: maxmargin::Result<&Kernel>| {
        let fitted = fitted.map_err(crate::error::exception)?;
        let name = match (fitted.degree(), fitted.coef0(), fitted.gamma()) {
            (Some(_), ..) => "poly",
            (_, Some(_), _) => "sigmoid",
            (.., Some(_)) => "rbf",
            _ if *fitted == Kernel::linear() => "linear",
            _ => "precomputed",
        };
        put!("kernel": name, "degree": set.degree(), "coef0": set.coef0(), "gamma": set.gamma());
        PyResult::Ok(())
    };
    let classifier = match model {
        Kind::Classifier(classifier) => classifier,
        Kind::OneClass(model) => {
            put!("kind": "OneClassSvm", "nu": model.nu(), "tolerance": model.tolerance(), "max_iter": model.max_iterations());
            return put_kernel(model.kernel(), model.fitted_kernel()).map(|()| out);
        }
    };
    let inner = model.uncalibrated().unwrap_or(classifier);
    put!("kind": inner.kind());
    match inner {
        AnyModel::Svc(model) => {
            put_penalised!(model);
            put!("nu": model.nu(), "probability": classifier.supports_probabilities());
            put_kernel(model.kernel(), model.fitted_kernel())?;
        }
        AnyModel::LinearSvc(model) => {
            put_penalised!(model);
            put!("loss": if model.loss() == Loss::Hinge { "hinge" } else { "squared_hinge" });
            put!("l1_ratio": model.l1_ratio(), "fit_intercept": model.has_intercept());
        }
        AnyModel::LogisticRegression(model) => {
            put_penalised!(model);
            put!("l1_ratio": model.l1_ratio(), "fit_intercept": model.has_intercept());
        }
        AnyModel::Lda(model) => {
            put_discriminant!(model);
            put!("n_components": model.components());
        }
        AnyModel::Qda(model) => put_discriminant!(model),
        AnyModel::GaussianNb(model) => put!("priors": model.priors(), "smoothing": model.smoothing()),
        AnyModel::MultinomialNb(model) => put!("priors": model.priors(), "smoothing": model.smoothing()),
        AnyModel::BernoulliNb(model) => {
            put!("priors": model.priors(), "smoothing": model.smoothing(), "binarize": model.cutoff());
        }
        AnyModel::Knn(model) => {
            put!("metric": if model.distance() == Distance::Cosine { "cosine" } else { "minkowski" });
            put!("weights": if model.weighting() == Weighting::Uniform { "uniform" } else { "distance" });
            put!("n_neighbors": model.neighbors());
        }
        _ => {}
    }
    Ok(out)
}
