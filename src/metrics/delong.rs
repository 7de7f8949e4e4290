//! The uncertainty of an AUC, after DeLong, DeLong and Clarke-Pearson (1988), in O(n log n).
//!
//! A row's *placement* is the fraction of the other class against which it is ranked correctly. The AUC is the mean
//! placement of either class, and its variance follows from the variances of the placements.

use super::{
    AsTruth,
    losses::weighted_mean,
    ranking::Ranking,
    truth::{Scored, any_number},
};
use crate::{
    error::{Error, Result},
    linalg::{
        as_vector::{AsVector, as_f64},
        storage::Float,
    },
    numeric::distributions::{critical_value, two_sided_p},
};

/// An AUC with its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AucInterval {
    auc: f64,
    standard_error: f64,
    half_width: f64,
}

impl AucInterval {
    /// The area under the ROC curve.
    pub fn auc(&self) -> f64 {
        self.auc
    }

    /// The standard error of the AUC, by DeLong's method.
    pub fn standard_error(&self) -> f64 {
        self.standard_error
    }

    /// The lower and upper bound of the confidence interval, clipped to [0, 1].
    pub fn bounds(&self) -> (f64, f64) {
        ((self.auc - self.half_width).max(0.0), (self.auc + self.half_width).min(1.0))
    }
}

/// DeLong's test of whether two AUCs on the same rows differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AucComparison {
    difference: f64,
    standard_error: f64,
}

impl AucComparison {
    /// The first AUC minus the second.
    pub fn difference(&self) -> f64 {
        self.difference
    }

    /// The standard error of the difference between the two AUCs.
    pub fn standard_error(&self) -> f64 {
        self.standard_error
    }

    /// The z statistic: the difference between the AUCs divided by its standard error. It is 0 if the AUCs are equal,
    /// as they are when both sets of scores rank the rows the same way.
    pub fn z_value(&self) -> f64 {
        if self.difference == 0.0 { 0.0 } else { self.difference / self.standard_error }
    }

    /// The two-sided p-value for the null hypothesis that the two AUCs are equal.
    pub fn p_value(&self) -> f64 {
        two_sided_p(self.z_value())
    }
}

/// The AUC with DeLong's confidence interval at a `level` such as 0.95. Weights are frequency weights: a weight of k
/// counts as k rows.
///
/// ```
/// let interval = maxmargin::metrics::auc_interval([0, 0, 1, 0, 1, 1], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 0.95)?;
/// assert!(interval.bounds().0 < interval.auc());
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight.
/// - [`Error::LengthMismatch`] if the inputs differ in length.
/// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::OneClass`] if all rows have the same label.
/// - [`Error::NotBinary`] if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`] if the label named as positive does not occur.
/// - [`Error::InvalidParameter`] unless `level` is above 0 and below 1.
/// - [`Error::Undefined`] if a class has only one row, or a total weight of at most 1.
#[doc(alias("ci.auc", "delong"))]
pub fn auc_interval(
    truth: impl AsTruth,
    scores: impl AsVector<Elem: Float>,
    level: f64,
) -> Result<AucInterval> {
    let z = critical_value(level)?;
    let (auc, standard_error) =
        mean_and_error(&placements(truth.as_truth().scored(as_f64(&scores).view(), any_number)?))?;
    Ok(AucInterval { auc, standard_error, half_width: z * standard_error })
}

/// DeLong's paired test of whether two sets of scores for the same rows, `first` and `second`, have different AUCs.
///
/// ```
/// let (truth, first, second) = ([0, 0, 1, 1], [1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]);
/// let test = maxmargin::metrics::compare_aucs(truth, first, second)?;
/// assert!(test.difference() == 0.25 && test.p_value() > 0.05);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if there is no row of positive weight.
/// - [`Error::LengthMismatch`] if the inputs differ in length.
/// - [`Error::InvalidLabel`] or [`Error::InvalidWeight`] if a label is NaN, or a weight is negative or not finite.
/// - [`Error::InvalidScore`] if a score is NaN.
/// - [`Error::OneClass`] if all rows have the same label.
/// - [`Error::NotBinary`] if there are more than two classes and none is named as positive.
/// - [`Error::UnknownClass`] if the label named as positive does not occur.
/// - [`Error::Undefined`] if a class has only one row, or a total weight of at most 1.
#[doc(alias("roc.test", "delong"))]
pub fn compare_aucs(
    truth: impl AsTruth,
    first: impl AsVector<Elem: Float>,
    second: impl AsVector<Elem: Float>,
) -> Result<AucComparison> {
    let truth = truth.as_truth();
    let mut rows = placements(truth.scored(as_f64(&first).view(), any_number)?);
    let others = placements(truth.scored(as_f64(&second).view(), any_number)?);
    rows.iter_mut().zip(others).for_each(|(row, other)| row.score -= other.score);
    let (difference, standard_error) = mean_and_error(&rows)?;
    Ok(AucComparison { difference, standard_error })
}

/// Replaces each score by its placement.
fn placements(mut rows: Vec<Scored>) -> Vec<Scored> {
    let ranking = Ranking::new(rows.clone());
    let points = ranking.points();
    for row in &mut rows {
        let at = points[1..].partition_point(|point| point.threshold() > row.score);
        let (above, with) = (points[at], points[at + 1]);
        row.score = if row.is_positive() {
            1.0 - above.fpr().midpoint(with.fpr())
        } else {
            above.tpr().midpoint(with.tpr())
        };
    }
    rows
}

fn mean_and_error(rows: &[Scored]) -> Result<(f64, f64)> {
    let (mut mean, mut variance) = (0.0, 0.0);
    for positive in [false, true] {
        let class =
            rows.iter().filter(|row| row.is_positive() == positive).map(|row| (row.score, row.weight()));
        let count: f64 = class.clone().map(|row| row.1).sum();
        if count <= 1.0 {
            return Err(Error::undefined(
                "DeLong's variance",
                "a class has a total weight of at most one row",
            ));
        }
        mean = weighted_mean(class.clone());
        variance +=
            weighted_mean(class.map(|(value, weight)| ((value - mean).powi(2), weight))) / (count - 1.0);
    }
    Ok((mean, variance.sqrt()))
}
