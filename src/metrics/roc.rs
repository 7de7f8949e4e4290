//! The ROC curve, and the choice of a threshold from it.

use super::{AsTruth, Counts, OperatingPoint, ranking::Ranking, truth::any_number};
use crate::{
    error::{Error, Result, require, require_fraction, require_positive},
    linalg::as_vector::AsVector,
};

/// What rounding can do to a rate that is a ratio of long sums of weights, and to a cost. The unit of the weights must
/// not decide on which side of a limit a point falls.
const RATE_ROUNDING: f64 = 1e-9;
const COST_ROUNDING: f64 = 1e-11;

/// Rates of 0 and 1 are exact.
fn rounding(rate: f64) -> f64 {
    RATE_ROUNDING * rate.min(1.0 - rate)
}

/// The true against the false positive rate, for every threshold.
///
/// Where several corners or costs are equally good, the highest threshold is chosen.
///
/// ```
/// use maxmargin::metrics::RocCurve;
///
/// let curve = RocCurve::new([0, 0, 1, 0, 1, 1], [0.1, 0.2, 0.3, 0.6, 0.7, 0.9])?;
/// assert_eq!(curve.best_tpr(0.0)?.threshold(), 0.7);
/// assert_eq!(curve.lowest_cost(10.0, 1.0)?.threshold(), 0.3);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RocCurve {
    points: Vec<OperatingPoint>,
}

impl RocCurve {
    /// The curve of scores that are meant to be higher for the positive class.
    ///
    /// # Errors
    /// As [`roc_auc`](super::roc_auc).
    pub fn new(truth: impl AsTruth, scores: impl AsVector<Elem = f64>) -> Result<Self> {
        Ok(Self { points: Ranking::new(truth.as_truth().scored(scores.as_vector(), any_number)?).points() })
    }

    /// The points from (0, 0) to (1, 1), by falling threshold.
    pub fn points(&self) -> &[OperatingPoint] {
        &self.points
    }

    /// The area under the curve, by trapezoids.
    pub fn auc(&self) -> f64 {
        self.area_up_to(1.0)
    }

    /// The area up to a false positive rate of `max_fpr`. It is at most `max_fpr`.
    ///
    /// # Errors
    /// A limit outside (0, 1].
    pub fn partial_auc(&self, max_fpr: f64) -> Result<f64> {
        require(max_fpr > 0.0 && max_fpr <= 1.0, "the FPR limit", max_fpr, "above 0 and at most 1")?;
        Ok(self.area_up_to(max_fpr))
    }

    /// [`Self::partial_auc`], rescaled after McClish so that chance gives ½ and perfection 1.
    ///
    /// # Errors
    /// A limit outside (0, 1].
    pub fn standardized_partial_auc(&self, max_fpr: f64) -> Result<f64> {
        let chance = max_fpr * max_fpr / 2.0;
        Ok(0.5 + 0.5 * (self.partial_auc(max_fpr)? - chance) / (max_fpr - chance))
    }

    fn area_up_to(&self, limit: f64) -> f64 {
        let steps = self.points.array_windows().filter(|[a, b]| a.fpr() < limit && a.fpr() < b.fpr());
        let area = |[a, b]: &[OperatingPoint; 2]| {
            let width = b.fpr().min(limit) - a.fpr();
            width * (a.tpr() + (b.tpr() - a.tpr()) * width / (b.fpr() - a.fpr()) / 2.0)
        };
        steps.map(area).sum()
    }

    /// The first point of least cost. Costs that differ only by rounding are equal.
    fn least(&self, cost: impl Fn(&OperatingPoint) -> f64) -> OperatingPoint {
        let better =
            |best, point| if cost(point) < cost(best) * (1.0 - COST_ROUNDING) { point } else { best };
        *self.points.iter().fold(&self.points[0], better)
    }

    /// The corner by Youden's J: the point with the largest TPR − FPR.
    pub fn youden(&self) -> OperatingPoint {
        self.least(|point| point.counts.false_negatives / point.totals.0 + point.fpr())
    }

    /// The corner as the point nearest to (0, 1).
    pub fn nearest_to_corner(&self) -> OperatingPoint {
        self.least(|point| (point.counts.false_negatives / point.totals.0).hypot(point.fpr()))
    }

    /// The point with the highest TPR among those whose FPR is at most `max_fpr`.
    ///
    /// # Errors
    /// A limit outside [0, 1].
    pub fn best_tpr(&self, max_fpr: f64) -> Result<OperatingPoint> {
        require_fraction("the FPR limit", max_fpr)?;
        let within = self.points.partition_point(|point| point.fpr() <= max_fpr + rounding(max_fpr));
        Ok(self.first_to_reach(self.points[within - 1].tpr()))
    }

    /// The point with the lowest FPR among those whose TPR is at least `min_tpr`.
    ///
    /// # Errors
    /// A limit outside [0, 1].
    pub fn best_fpr(&self, min_tpr: f64) -> Result<OperatingPoint> {
        require_fraction("the TPR limit", min_tpr)?;
        Ok(self.first_to_reach(min_tpr - rounding(min_tpr)))
    }

    /// The point with the highest `merit`, such as [`Counts::f1`]. Points where that is [undefined](Error::Undefined) are
    /// passed over.
    ///
    /// # Errors
    /// If it is nowhere defined, or fails otherwise.
    pub fn best_by(&self, merit: impl Fn(&Counts) -> Result<f64>) -> Result<OperatingPoint> {
        let mut best: Option<(f64, OperatingPoint)> = None;
        for point in &self.points {
            let value = match merit(&point.counts) {
                Err(Error::Undefined { .. }) => f64::NAN,
                value => value?,
            };
            let beats =
                |most: f64| value > most && (most.is_infinite() || value - most > COST_ROUNDING * most.abs());
            if best.map_or(!value.is_nan(), |(most, _)| beats(most)) {
                best = Some((value, *point));
            }
        }
        best.map(|(_, point)| point)
            .ok_or_else(|| Error::undefined("the best threshold", "the merit has a value at none"))
    }

    fn first_to_reach(&self, min_tpr: f64) -> OperatingPoint {
        let first = self.points.partition_point(|point| point.tpr() < min_tpr);
        let first = &self.points[first..];
        // Further points at the same FPR gain true positives for nothing.
        first[first.partition_point(|point| point.fpr() <= first[0].fpr()) - 1]
    }

    /// The point at which misses and false alarms, at the given cost each, cost the least in all.
    ///
    /// # Errors
    /// A cost that is not positive and finite.
    pub fn lowest_cost(&self, miss: f64, false_alarm: f64) -> Result<OperatingPoint> {
        require_positive("the cost of a miss", miss)?;
        require_positive("the cost of a false alarm", false_alarm)?;
        Ok(self
            .least(|point| miss * point.counts.false_negatives + false_alarm * point.counts.false_positives))
    }
}
