//! The uncertainty of an AUC, after DeLong, DeLong and Clarke-Pearson (1988), in O(n log n).
//!
//! A row's *placement* is the share of the other class that it is ranked rightly against. The AUC
//! is the mean placement of either class, and its variance follows from theirs.

use super::{
    AsTruth,
    losses::weighted_mean,
    ranking::Ranking,
    truth::{Scored, any_number},
};
use crate::{
    error::{Error, Result},
    linalg::as_vector::AsVector,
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
    /// The AUC.
    pub fn auc(&self) -> f64 {
        self.auc
    }

    /// Its standard error.
    pub fn standard_error(&self) -> f64 {
        self.standard_error
    }

    /// The lower and upper end, clipped to [0, 1].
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
    /// The first AUC less the second.
    pub fn difference(&self) -> f64 {
        self.difference
    }

    /// The standard error of the difference.
    pub fn standard_error(&self) -> f64 {
        self.standard_error
    }

    /// The difference in standard errors. It is 0 for scores that rank the rows alike.
    pub fn z_value(&self) -> f64 {
        if self.difference == 0.0 { 0.0 } else { self.difference / self.standard_error }
    }

    /// The two-sided p-value.
    pub fn p_value(&self) -> f64 {
        two_sided_p(self.z_value())
    }
}

/// DeLong's confidence interval at a `level` such as 0.95. Weights count as numbers of rows.
///
/// ```
/// let interval = maxmargin::metrics::auc_interval([0, 0, 1, 0, 1, 1], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 0.95)?;
/// assert!(interval.bounds().0 < interval.auc());
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`roc_auc`](super::roc_auc), or a class with fewer than two rows.
pub fn auc_interval(
    truth: impl AsTruth,
    scores: impl AsVector<Elem = f64>,
    level: f64,
) -> Result<AucInterval> {
    let z = critical_value(level)?;
    let (auc, standard_error) =
        mean_and_error(&placements(truth.as_truth().scored(scores.as_vector(), any_number)?))?;
    Ok(AucInterval { auc, standard_error, half_width: z * standard_error })
}

/// DeLong's paired test of two sets of scores for the same rows.
///
/// ```
/// let (truth, first, second) = ([0, 0, 1, 1], [1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]);
/// let test = maxmargin::metrics::compare_aucs(truth, first, second)?;
/// assert!(test.difference() == 0.25 && test.p_value() > 0.05);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// As [`auc_interval`].
pub fn compare_aucs(
    truth: impl AsTruth,
    first: impl AsVector<Elem = f64>,
    second: impl AsVector<Elem = f64>,
) -> Result<AucComparison> {
    let truth = truth.as_truth();
    let mut rows = placements(truth.scored(first.as_vector(), any_number)?);
    let others = placements(truth.scored(second.as_vector(), any_number)?);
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
