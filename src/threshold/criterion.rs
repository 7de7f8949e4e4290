//! The criteria by which a threshold is chosen.

use std::{fmt, sync::Arc};

use crate::{
    error::{Error, Result},
    metrics::{Counts, OperatingPoint, RocCurve},
    util::print::number,
};

type Objective = dyn Fn(&Counts) -> Result<f64> + Send + Sync;

/// How a [`TunedThreshold`](super::TunedThreshold) chooses among the points of the ROC curve. Of equally good points,
/// it takes the one with the fewest predicted positives. The exception is [`Self::min_tpr`], which takes the highest
/// TPR among the points with the lowest admissible FPR.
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
        merit: Option<Arc<Objective>>,
    },
}

impl Criterion {
    /// Maximises the accuracy.
    pub fn accuracy() -> Self {
        Self::cost(1.0, 1.0)
    }

    /// Maximises the mean recall of the two classes, which is equivalent to maximising Youden's J.
    #[doc(alias = "youden")]
    pub fn balanced_accuracy() -> Self {
        Self(Kind::BalancedAccuracy)
    }

    /// Maximises the F1 score.
    pub fn f1() -> Self {
        Self(Kind::F1)
    }

    /// Maximises Matthews' correlation coefficient.
    #[doc(alias = "matthews_corrcoef")]
    pub fn mcc() -> Self {
        Self(Kind::Mcc)
    }

    /// Minimises the total cost, where each false negative costs `miss` and each false positive costs `false_alarm`.
    pub fn cost(miss: f64, false_alarm: f64) -> Self {
        Self(Kind::Cost { miss, false_alarm })
    }

    /// Maximises the true positive rate, subject to a false positive rate of at most `rate`.
    pub fn max_fpr(rate: f64) -> Self {
        Self(Kind::MaxFpr(rate))
    }

    /// Minimises the false positive rate, subject to a true positive rate (recall) of at least `rate`.
    pub fn min_tpr(rate: f64) -> Self {
        Self(Kind::MinTpr(rate))
    }

    /// Maximises `objective`. Points where it returns [`Error::Undefined`] are skipped.
    ///
    /// The function is not saved with the model. A loaded model can predict, but needs the criterion to be set again
    /// before it is refitted.
    pub fn custom(
        name: impl Into<String>,
        objective: impl Fn(&Counts) -> Result<f64> + Send + Sync + 'static,
    ) -> Self {
        Self(Kind::Custom { name: name.into(), merit: Some(Arc::new(objective)) })
    }

    /// The best point of `curve` by this criterion.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if a rate is outside [0, 1], or a cost is not positive and finite.
    /// - [`Error::Undefined`] if the objective is undefined at every point. Any other error from a custom objective is
    ///   passed on.
    /// - [`Error::Unsupported`] for a custom criterion that was loaded from a file, since its function is not saved.
    pub fn choose(&self, curve: &RocCurve) -> Result<OperatingPoint> {
        match &self.0 {
            Kind::BalancedAccuracy => Ok(curve.youden()),
            Kind::F1 => curve.best_by(Counts::f1),
            Kind::Mcc => curve.best_by(Counts::mcc),
            Kind::Cost { miss, false_alarm } => curve.lowest_cost(*miss, *false_alarm),
            Kind::MaxFpr(rate) => curve.best_tpr(*rate),
            Kind::MinTpr(rate) => curve.best_fpr(*rate),
            Kind::Custom { merit: Some(objective), .. } => curve.best_by(&**objective),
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
