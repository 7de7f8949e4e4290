//! Metrics for predictions and scores, from this crate's models or from any other source.
//!
//! Every function takes the true labels first. With plain labels, each row has a weight of 1 and the larger label is
//! the positive class. Pass a [`Truth`] to set either. An undefined metric is an error, not a NaN or a 0.
//!
//! ```
//! use maxmargin::metrics::{Truth, roc_auc};
//!
//! let (labels, scores) = (["ill", "well", "ill", "well"], [0.9, 0.2, 0.4, 0.6]);
//! assert_eq!(roc_auc(Truth::new(&labels).with_positive("ill"), scores)?, 0.75);
//! assert_eq!(roc_auc(labels, scores)?, 0.25); // "well" sorts last
//! # Ok::<(), maxmargin::Error>(())
//! ```

mod auc;
mod calibration;
mod confusion;
mod counts;
mod delong;
mod losses;
mod pairs;
mod point;
mod precision_recall;
mod ranking;
mod roc;
mod tally;
mod top_k;
mod truth;

pub use self::{
    auc::{Ties, one_vs_one_auc, one_vs_rest_auc, pairwise_auc, roc_auc},
    calibration::{CalibrationBin, calibration_curve},
    confusion::{Average, ConfusionMatrix, accuracy},
    counts::Counts,
    delong::{AucComparison, AucInterval, auc_interval, compare_aucs},
    losses::{brier_score, hinge_loss, log_loss, multiclass_log_loss},
    point::OperatingPoint,
    precision_recall::{PrecisionRecallCurve, average_precision},
    roc::RocCurve,
    tally::Tally,
    top_k::top_k_accuracy,
    truth::{AsTruth, Truth},
};
