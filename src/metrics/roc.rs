//! The ROC curve, and the choice of a threshold from it.

use super::{AsTruth, Counts, OperatingPoint, ranking::Ranking, truth::any_number};
use crate::{
    error::{Error, Result, require, require_fraction, require_positive},
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
};

/// Relative tolerance for comparing a rate with a limit. A rate is a ratio of long sums of weights, and its rounding
/// error, which changes with the scale of the weights, must not decide on which side of the limit a point falls.
const RATE_ROUNDING: f64 = 1e-9;
/// Relative tolerance within which the costs or objective values of two points count as equal, so that rounding error
/// does not decide between them.
const COST_ROUNDING: f64 = 1e-11;

/// The tolerance for comparisons with `rate`. It is 0 at rates of 0 and 1, which are exact.
fn rounding(rate: f64) -> f64 {
    RATE_ROUNDING * rate.min(1.0 - rate)
}

/// The ROC curve: the true positive rate (TPR) against the false positive rate (FPR), for every threshold.
///
/// Where several points are equally good by a corner criterion or by cost, the highest threshold is chosen.
///
/// ```
/// use maxmargin::metrics::RocCurve;
///
/// let curve = RocCurve::new([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.6, 0.7, 0.9])?;
/// assert_eq!(curve.best_tpr(0.0)?.threshold(), 0.7);
/// assert_eq!(curve.lowest_cost(10.0, 1.0)?.threshold(), 0.3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "roc_curve")]
#[derive(Clone, Debug, PartialEq)]
pub struct RocCurve {
    points: Vec<OperatingPoint>,
}

impl RocCurve {
    /// Computes the ROC curve of `scores`, where a higher score indicates the positive class.
    ///
    /// # Errors
    /// - [`Error::Empty`] if there is no row of positive weight.
    /// - [`Error::LengthMismatch`] if the inputs differ in length.
    /// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
    /// - [`Error::InvalidScore`] if a score is NaN.
    /// - [`Error::OneClass`] if all rows have the same label.
    /// - [`Error::NotBinary`] if there are more than two classes and none is named as positive.
    /// - [`Error::UnknownClass`] if the label named as positive does not occur.
    pub fn new(truth: impl AsTruth, scores: impl AsVector<Elem: Float>) -> Result<Self> {
        Ok(Self {
            points: Ranking::new(truth.as_truth().scored(as_f64(&scores).view(), any_number)?).points(),
        })
    }

    /// The points from (0, 0) to (1, 1), in descending order of threshold.
    pub fn points(&self) -> &[OperatingPoint] {
        &self.points
    }

    /// The area under the ROC curve, by the trapezoidal rule.
    pub fn auc(&self) -> f64 {
        self.area_up_to(1.0)
    }

    /// The area under the ROC curve up to a false positive rate of `max_fpr`. The area is at most `max_fpr`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `max_fpr` is outside (0, 1].
    pub fn partial_auc(&self, max_fpr: f64) -> Result<f64> {
        require(max_fpr > 0.0 && max_fpr <= 1.0, "the FPR limit", max_fpr, "above 0 and at most 1")?;
        Ok(self.area_up_to(max_fpr))
    }

    /// The [partial AUC](Self::partial_auc) up to `max_fpr` with McClish's correction, so that a random ranking gives ½
    /// and a perfect one gives 1.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `max_fpr` is outside (0, 1].
    #[doc(alias("max_fpr", "mcclish"))]
    pub fn standardized_partial_auc(&self, max_fpr: f64) -> Result<f64> {
        let diagonal_area = max_fpr * max_fpr / 2.0;
        Ok(0.5 + 0.5 * (self.partial_auc(max_fpr)? - diagonal_area) / (max_fpr - diagonal_area))
    }

    fn area_up_to(&self, limit: f64) -> f64 {
        let steps = self.points.array_windows().filter(|[a, b]| a.fpr() < limit && a.fpr() < b.fpr());
        let area = |[a, b]: &[OperatingPoint; 2]| {
            let width = b.fpr().min(limit) - a.fpr();
            width * (a.tpr() + (b.tpr() - a.tpr()) * width / (b.fpr() - a.fpr()) / 2.0)
        };
        steps.map(area).sum()
    }

    /// The first point with the minimum `cost`. Costs that differ only by rounding count as equal.
    fn min_cost_point(&self, cost: impl Fn(&OperatingPoint) -> f64) -> OperatingPoint {
        let better =
            |best, point| if cost(point) < cost(best) * (1.0 - COST_ROUNDING) { point } else { best };
        *self.points.iter().fold(&self.points[0], better)
    }

    /// The point that maximises Youden's J, which is TPR − FPR.
    pub fn youden(&self) -> OperatingPoint {
        self.min_cost_point(|point| point.counts.false_negatives / point.totals.0 + point.fpr())
    }

    /// The point nearest to the top left corner of the ROC plot, (0, 1).
    #[doc(alias = "closest.topleft")]
    pub fn nearest_to_corner(&self) -> OperatingPoint {
        self.min_cost_point(|point| (point.counts.false_negatives / point.totals.0).hypot(point.fpr()))
    }

    /// The point with the highest TPR among those whose FPR is at most `max_fpr`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `max_fpr` is outside [0, 1].
    pub fn best_tpr(&self, max_fpr: f64) -> Result<OperatingPoint> {
        require_fraction("the FPR limit", max_fpr)?;
        let within = self.points.partition_point(|point| point.fpr() <= max_fpr + rounding(max_fpr));
        Ok(self.first_to_reach(self.points[within - 1].tpr()))
    }

    /// The point with the lowest FPR among those whose TPR is at least `min_tpr`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `min_tpr` is outside [0, 1].
    pub fn best_fpr(&self, min_tpr: f64) -> Result<OperatingPoint> {
        require_fraction("the TPR limit", min_tpr)?;
        Ok(self.first_to_reach(min_tpr - rounding(min_tpr)))
    }

    /// The point that maximises `objective`, such as [`Counts::f1`]. Points where `objective` is NaN or returns
    /// [`Error::Undefined`] are skipped.
    ///
    /// # Errors
    /// [`Error::Undefined`] if `objective` is undefined at every point. Any other error from `objective` is passed on.
    pub fn best_by(&self, objective: impl Fn(&Counts) -> Result<f64>) -> Result<OperatingPoint> {
        let mut best: Option<(f64, OperatingPoint)> = None;
        for point in &self.points {
            let value = match objective(&point.counts) {
                Err(Error::Undefined { .. }) => f64::NAN,
                value => value?,
            };
            let beats = |best_value: f64| {
                value > best_value
                    && (best_value.is_infinite() || value - best_value > COST_ROUNDING * best_value.abs())
            };
            if best.map_or(!value.is_nan(), |(best_value, _)| beats(best_value)) {
                best = Some((value, *point));
            }
        }
        best.map(|(_, point)| point).ok_or_else(|| {
            Error::undefined("the best threshold", "the objective has no value at any threshold")
        })
    }

    fn first_to_reach(&self, min_tpr: f64) -> OperatingPoint {
        let first = self.points.partition_point(|point| point.tpr() < min_tpr);
        let first = &self.points[first..];
        // Later points with the same FPR have more true positives and no more false positives.
        first[first.partition_point(|point| point.fpr() <= first[0].fpr()) - 1]
    }

    /// The point with the minimum total cost, where each false negative costs `miss` and each false positive costs
    /// `false_alarm`.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] unless both costs are positive and finite.
    pub fn lowest_cost(&self, miss: f64, false_alarm: f64) -> Result<OperatingPoint> {
        require_positive("the cost of a miss", miss)?;
        require_positive("the cost of a false alarm", false_alarm)?;
        Ok(self.min_cost_point(|point| {
            miss * point.counts.false_negatives + false_alarm * point.counts.false_positives
        }))
    }
}
