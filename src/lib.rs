//! Docs.
#![deny(unsafe_code)]
#![warn(missing_docs)]

#[macro_use]
mod saved;

pub mod calibration;
mod classifier;
pub mod datasets;
mod error;
#[cfg(any(feature = "io", feature = "plot"))]
mod files;
#[cfg(feature = "io")]
pub mod io;
pub mod linalg;
pub mod logistic;
pub mod metrics;
pub mod model_selection;
pub mod multiclass;
mod optimize;
#[cfg(feature = "plot")]
pub mod plot;
pub mod preprocessing;
mod random;
pub mod svm;
mod text;
pub mod threshold;

pub use ndarray;

pub use crate::{
    classifier::{
        Classifier,
        classes::{Label, MAX_CLASSES},
        description::Description,
        progress::Progress,
        report::{FitReport, StopReason},
        samples::Samples,
        scores::Scores,
        settings::{ClassWeights, Regularization},
        vector::AsVector,
    },
    error::{Error, Result},
    linalg::features::{AsFeatures, Features},
};

/// The traits, the models and the usual wrappers, for a glob import.
pub mod prelude {
    pub use crate::{
        Classifier,
        calibration::Calibrated,
        logistic::LogisticRegression,
        model_selection::GridSearch,
        preprocessing::{Pipeline, StandardScaler, Transformer},
        svm::{Kernel, LinearSvc, Svc},
    };
}
