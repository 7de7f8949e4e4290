//! Docs.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod classifier;
mod error;
pub mod linalg;
mod random;
pub mod svm;
mod text;

pub use ndarray;

pub use crate::{
    classifier::{
        Classifier,
        classes::{Label, MAX_CLASSES},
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

/// The trait, the models and [`Kernel`](svm::Kernel), for a glob import.
pub mod prelude {
    pub use crate::{
        Classifier,
        svm::{Kernel, Svc},
    };
}
