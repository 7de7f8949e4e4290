//! Support vector machines, logistic regression and the other classical classifiers, with the metrics, tuning, plots
//! and file formats that go with them.
//!
//! Every model is a [`Classifier`]: set it up with `with_…` calls, `fit` it, and `predict`. Every fit
//! returns a [`FitReport`] that says whether it reached the optimum.
//!
//! ```
//! use maxmargin::{datasets, metrics::accuracy, model_selection::train_test_split, prelude::*};
//!
//! let (x, y) = datasets::breast_cancer();
//! let split = train_test_split(&x, &y, 0.25, 0)?;
//! let mut model = Pipeline::new(StandardScaler::new(), Svc::new().with_c(3.0));
//! assert!(model.fit(&split.x_train, &split.y_train)?.converged());
//! assert!(accuracy(&split.y_test, model.predict(&split.x_test)?)? > 0.94);
//! # Ok::<(), maxmargin::Error>(())
//! ```
//!
//! - Main models: [`svm`] and [`logistic`].
//! - Baseline models: [`discriminant`], [`naive_bayes`], [`neighbors`] and [`perceptron`].
//! - Pipelines and wrappers around a model: [`preprocessing`], [`calibration`], [`multiclass`] and [`threshold`].
//! - Features from tables and documents: [`Records`], [`preprocessing::TableEncoder`] and [`text`].
//! - Cross-validation, grid search and evaluation: [`model_selection`] and [`metrics`].
//! - Explanations and prediction sets: [`inspection`] and [`conformal`].
//! - Training on data that is on disk or on many machines: [`shard`].
//! - Deployment: [`AnyModel`] holds a model of any kind, and a [`Predictor`] scores one row at a time.
//!
//! Without optimisation the solvers are very slow. To keep them fast in your debug builds, add:
//!
//! ```toml
//! [profile.dev.package.maxmargin]
//! opt-level = 3
//! ```
#![deny(unsafe_code)]
#![warn(missing_docs, clippy::missing_errors_doc)]

#[macro_use]
mod util;

mod any;
pub mod calibration;
mod classifier;
pub mod conformal;
pub mod datasets;
pub mod discriminant;
mod error;
mod formula;
pub mod inspection;
#[cfg(feature = "model-files")]
pub mod io;
mod kernel;
mod labels;
pub mod linalg;
pub mod logistic;
pub mod metrics;
pub mod model_selection;
pub mod multiclass;
pub mod naive_bayes;
pub mod neighbors;
mod numeric;
mod optimize;
pub mod perceptron;
#[cfg(feature = "plot")]
pub mod plot;
pub mod preprocessing;
mod progress;
mod records;
mod report;
mod resampling;
pub mod shard;
pub mod svm;
pub mod text;
pub mod threshold;
mod tiles;
#[cfg(test)]
mod work_tests;

pub use ndarray;

pub use crate::{
    any::{AnyModel, AnyStep, Predictor},
    classifier::{
        Classifier,
        description::Description,
        samples::Samples,
        scores::Scores,
        settings::{ClassWeights, Regularization},
    },
    error::{Error, Result},
    formula::run::{Scratch, record::RowBuffer},
    labels::{
        any_label::AnyLabel,
        classes::{IntoLabel, Label},
    },
    linalg::{
        as_features::AsRow,
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    progress::Progress,
    records::frame::Records,
    report::{FitReport, StopReason},
};

/// The traits, the models and the usual wrappers, for a glob import.
pub mod prelude {
    pub use crate::{
        Classifier,
        calibration::Calibrated,
        logistic::LogisticRegression,
        model_selection::GridSearch,
        preprocessing::{Pipeline, StandardScaler, TableEncoder, Transformer},
        svm::{Kernel, LinearSvc, Svc},
    };
}

/// Checks at compile time that these public types are `Send` and `Sync`. Losing either trait would break users' code.
const _: () = {
    use {metrics::*, model_selection::*};
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Error, FitReport, Scores, Description, Progress, Samples<'_, u8>, linalg::Matrix)>();
    is_shareable::<(Folds, Metric, Evaluation, CrossValidation, Predictions, logistic::Inference)>();
    is_shareable::<(ConfusionMatrix<u8>, RocCurve, PrecisionRecallCurve, Truth<'_, u8>)>();
    is_shareable::<(svm::OneClassSvm, neighbors::Neighbor, Tally<u8>)>();
    is_shareable::<(shard::Shard<'_, u8>, shard::Loader<'_, u8>, shard::Chunk<'_, u8>)>();
    is_shareable::<(AnyModel<AnyLabel>, AnyStep, Predictor<u8>, Scratch, RowBuffer, Records)>();
    #[cfg(feature = "io")]
    is_shareable::<(
        io::ModelFile,
        io::CsvReader,
        io::CsvSchema,
        io::Table,
        io::SvmlightFormat,
        io::CsvFiles,
        io::SvmlightFiles,
    )>();
    #[cfg(feature = "plot")]
    is_shareable::<plot::Figure>();
};

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "io", feature = "plot"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/data.md")]
#[doc = include_str!("../docs/choosing.md")]
#[doc = include_str!("../docs/explaining.md")]
#[doc = include_str!("../docs/large.md")]
struct Manual;

#[cfg(all(doctest, feature = "onnx"))]
#[doc = include_str!("../docs/shipping.md")]
struct Shipping;
