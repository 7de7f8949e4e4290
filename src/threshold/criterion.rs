//! What a threshold is chosen for.

use std::{fmt, sync::Arc};

use crate::{
    error::{Error, Result},
    metrics::{Counts, OperatingPoint, RocCurve},
    util::print::number,
};

type Merit = dyn Fn(&Counts) -> Result<f64> + Send + Sync;

/// How a [`TunedThreshold`](super::TunedThreshold) chooses among the points of the ROC curve. Of equally good
/// points, it takes the one that calls the fewest rows positive. But [`Self::min_tpr`] takes the most true positives that
/// cost no further false alarm.
///
/// ```
/// use maxmargin::{metrics::RocCurve, threshold::Criterion};
///
/// let curve = RocCurve::new([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.6, 0.7, 0.9])?;
/// assert_eq!(Criterion::max_fpr(0.0).choose(&curve)?.threshold(), 0.7);
/// assert_eq!(Criterion::custom("F2", |counts| counts.f_beta(2.0)).choose(&curve)?.threshold(), 0.3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Criterion(Kind);

#[derive(Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Kind {
    BalancedAccuracy,
    F1,
    Mcc,
    Cost {
        miss: f64,
        false_alarm: f64,
    },
    MaxFpr(f64),
    MinTpr(f64),
    Custom {
        name: String,
        #[cfg_attr(feature = "serde", serde(skip))]
        merit: Option<Arc<Merit>>,
    },
}

impl Criterion {
    /// The fewest mistakes.
    pub fn accuracy() -> Self {
        Self::cost(1.0, 1.0)
    }

    /// The best mean recall of the two classes, which is Youden's J.
    pub fn balanced_accuracy() -> Self {
        Self(Kind::BalancedAccuracy)
    }

    /// The best F1 score.
    pub fn f1() -> Self {
        Self(Kind::F1)
    }

    /// The best Matthews' correlation coefficient.
    pub fn mcc() -> Self {
        Self(Kind::Mcc)
    }

    /// The least cost, at so much for each miss and each false alarm.
    pub fn cost(miss: f64, false_alarm: f64) -> Self {
        Self(Kind::Cost { miss, false_alarm })
    }

    /// The most true positives, with at most this rate of false alarms.
    pub fn max_fpr(rate: f64) -> Self {
        Self(Kind::MaxFpr(rate))
    }

    /// The fewest false alarms, with at least this recall.
    pub fn min_tpr(rate: f64) -> Self {
        Self(Kind::MinTpr(rate))
    }

    /// The highest `merit`. Points where it is [undefined](Error::Undefined) are passed over. The function is not
    /// saved, so a loaded model predicts but needs it again for a new fit.
    pub fn custom(
        name: impl Into<String>,
        merit: impl Fn(&Counts) -> Result<f64> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Custom { name: name.into(), merit: Some(Arc::new(merit)) })
    }

    /// The best point of a curve.
    ///
    /// # Errors
    /// A rate or a cost out of range, or a merit that fails or is nowhere defined.
    pub fn choose(&self, curve: &RocCurve) -> Result<OperatingPoint> {
        match &self.0 {
            Kind::BalancedAccuracy => Ok(curve.youden()),
            Kind::F1 => curve.best_by(Counts::f1),
            Kind::Mcc => curve.best_by(Counts::mcc),
            Kind::Cost { miss, false_alarm } => curve.lowest_cost(*miss, *false_alarm),
            Kind::MaxFpr(rate) => curve.best_tpr(*rate),
            Kind::MinTpr(rate) => curve.best_fpr(*rate),
            Kind::Custom { merit: Some(merit), .. } => curve.best_by(&**merit),
            Kind::Custom { name, merit: None } => Err(Error::unsupported(
                format!("the function of the criterion {name:?} was not saved"),
                "set it again with `with_criterion`",
            )),
        }
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::BalancedAccuracy => write!(f, "balanced accuracy"),
            Kind::F1 => write!(f, "F1"),
            Kind::Mcc => write!(f, "MCC"),
            Kind::Cost { miss, false_alarm } => {
                write!(f, "costs of {} to {}", number(*miss), number(*false_alarm))
            }
            Kind::MaxFpr(rate) => write!(f, "FPR ≤ {}", number(*rate)),
            Kind::MinTpr(rate) => write!(f, "TPR ≥ {}", number(*rate)),
            Kind::Custom { name, .. } => f.write_str(name),
        }
    }
}

impl fmt::Debug for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Criterion({self})")
    }
}
