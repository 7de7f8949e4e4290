//! Plots of ROC, precision-recall, calibration, threshold and convergence curves.

use std::fmt::Display;

use super::{
    Figure,
    panel::{Axis, GREY, INK, Mark, Panel, Subject, colour},
};
use crate::{
    error::{Error, Result},
    metrics::{CalibrationBin, Counts, OperatingPoint, PrecisionRecallCurve, RocCurve},
    report::FitReport,
    util::print::number,
};

fn unit_square(subject: Subject, title: &str, x: &str, y: &str) -> Panel {
    Panel { subject, ..Panel::new(title, Axis::numeric(x, (-0.02, 1.02)), Axis::numeric(y, (-0.02, 1.02))) }
}

/// Plots ROC curves, given as (name, curve) pairs, with their AUCs in the legend.
///
/// ```
/// use maxmargin::{metrics::RocCurve, plot};
///
/// let curve = RocCurve::new([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.7])?;
/// assert!(plot::roc([("alarm", &curve)]).with_title("Night shift").to_svg()?.contains("Night shift"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "RocCurveDisplay")]
pub fn roc<'a>(curves: impl IntoIterator<Item = (impl Display, &'a RocCurve)>) -> Figure {
    let mut panel = unit_square(Subject::Roc, "ROC curve", "False positive rate", "True positive rate");
    for (name, curve) in curves {
        let points: Vec<_> = curve.points().iter().map(|point| (point.fpr(), point.tpr())).collect();
        panel.add_curve(format!("{name} (AUC {:.3})", curve.auc()), &points);
    }
    panel.add("chance", Mark::Line { width: 0.8, dash: 0.0 }, GREY, vec![vec![(0.0, 0.0), (1.0, 1.0)]]);
    Figure::of(panel)
}

/// Plots precision-recall curves, given as (name, curve) pairs, as step functions with their average precisions in the
/// legend.
///
/// ```
/// use maxmargin::{metrics::PrecisionRecallCurve, plot};
///
/// let curve = PrecisionRecallCurve::new([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.7])?;
/// assert!(plot::precision_recall([("alarm", &curve)]).to_svg()?.contains("alarm"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "PrecisionRecallDisplay")]
pub fn precision_recall<'a>(
    curves: impl IntoIterator<Item = (impl Display, &'a PrecisionRecallCurve)>,
) -> Figure {
    let mut panel = unit_square(Subject::PrecisionRecall, "Precision-recall curve", "Recall", "Precision");
    for (name, curve) in curves {
        let mut before = 0.0;
        let step =
            |(recall, precision)| [(std::mem::replace(&mut before, recall), precision), (recall, precision)];
        let points: Vec<_> = curve.recalls_and_precisions().flat_map(step).collect();
        panel.add_curve(format!("{name} (AP {:.3})", curve.average_precision()), &points);
    }
    Figure::of(panel)
}

/// Plots calibration curves, given as pairs of a name and the bins from
/// [`calibration_curve`](crate::metrics::calibration_curve). Each bin has Wilson's 95% interval, which is wide if it has few
/// rows.
///
/// ```
/// use maxmargin::{metrics::calibration_curve, plot};
///
/// let bins = calibration_curve([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.7], 2)?;
/// assert!(plot::calibration([("alarm", &bins)]).to_svg()?.contains("alarm"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias("CalibrationDisplay", "reliability_diagram"))]
pub fn calibration(curves: impl IntoIterator<Item = (impl Display, impl AsRef<[CalibrationBin]>)>) -> Figure {
    /// The square of the normal quantile for a 95% interval.
    const Z_SQUARE: f64 = 3.841_458_820_694_124;
    let bar = |bin: &CalibrationBin| {
        let (observed, added) = (bin.observed(), Z_SQUARE / bin.weight());
        let half_width = (added * (observed * (1.0 - observed) + added / 4.0)).sqrt();
        Vec::from(
            [-half_width, half_width]
                .map(|side| (bin.predicted(), (observed + added / 2.0 + side) / (1.0 + added))),
        )
    };
    let mut panel = unit_square(Subject::Other, "Calibration", "Predicted probability", "Observed fraction");
    for (series, (name, bins)) in curves.into_iter().enumerate() {
        let points = Vec::from_iter(bins.as_ref().iter().map(|bin| (bin.predicted(), bin.observed())));
        panel.add_curve(name.to_string(), &points);
        panel.add_bars(colour(series), bins.as_ref().iter().map(bar).collect(), points);
    }
    panel.add("perfect", Mark::Line { width: 0.8, dash: 3.0 }, GREY, vec![vec![(0.0, 0.0), (1.0, 1.0)]]);
    panel.add("95% interval", Mark::Line { width: 0.8, dash: 0.0 }, GREY, Vec::new());
    Figure::of(panel)
}

/// Plots the true positive rate, the false positive rate, the precision and F1 against the threshold. The threshold has the
/// unit of the scores from which the `curve` was made.
///
/// ```
/// use maxmargin::{metrics::RocCurve, plot};
///
/// let curve = RocCurve::new([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.7])?;
/// assert!(plot::thresholds(&curve)?.to_svg()?.contains("precision"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::Empty`] if no score is finite.
#[doc(alias = "DiscriminationThreshold")]
pub fn thresholds(curve: &RocCurve) -> Result<Figure> {
    let points = Vec::from_iter(curve.points().iter().rev().filter(|point| point.threshold().is_finite()));
    let x = Axis::around(
        "Threshold: a score at or above it is positive",
        points.iter().map(|point| point.threshold()),
    )?;
    let mut panel = Panel::new("Rates at each threshold", x, Axis::numeric("Rate", (-0.02, 1.02)));
    let rates: [fn(&Counts) -> Result<f64>; 4] = [Counts::tpr, Counts::fpr, Counts::precision, Counts::f1];
    for (name, rate) in ["TPR (recall)", "FPR", "precision", "F1"].into_iter().zip(rates) {
        let mut steps = Vec::new();
        for (at, point) in points.iter().enumerate() {
            // A rate holds from just above the next lower score.
            let ends = [points[at.saturating_sub(1)].threshold(), point.threshold()];
            steps.extend(rate(&point.counts()).into_iter().flat_map(|rate| ends.map(|end| (end, rate))));
        }
        panel.add_curve(name.into(), &steps);
    }
    Ok(Figure::of(panel))
}

/// Plots the convergence of fits, given as (name, report) pairs: the relative difference between the objective after
/// each iteration and the lowest objective of all the fits, on logarithmic axes.
///
/// ```
/// use maxmargin::{datasets, plot, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let report = LogisticRegression::new().fit(&x, &y)?;
/// assert!(plot::convergence([("Newton", &report)])?.to_svg()?.contains("Newton"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::Empty`] if there are no reports, or if one has an empty
/// [`objective_history`](FitReport::objective_history).
pub fn convergence<'a>(reports: impl IntoIterator<Item = (impl Display, &'a FitReport)>) -> Result<Figure> {
    let histories: Vec<_> =
        reports.into_iter().map(|(name, report)| (name, report.objective_history())).collect();
    if histories.is_empty() || histories.iter().any(|(_, history)| history.is_empty()) {
        return Err(Error::empty("recorded objectives for a curve"));
    }
    let values = || histories.iter().flat_map(|(_, history)| history.iter().copied());
    let best = values().fold(f64::INFINITY, f64::min);
    let height = |objective: f64| (objective / best - 1.0).max(1e-10).log10().min(20.0);
    let longest = histories.iter().map(|(_, history)| history.len()).max().unwrap_or(1);
    let x = Axis::numeric("log₁₀ (1 + iteration)", (0.0, (longest as f64 + 1.0).log10()));
    let y = Axis::numeric(
        "log₁₀ of the relative suboptimality",
        (-10.2, values().map(height).fold(0.0, f64::max) + 0.2),
    );
    let mut panel = Panel::new("Convergence", x, y);
    for (name, history) in &histories {
        let points: Vec<_> = history
            .iter()
            .enumerate()
            .map(|(at, &value)| ((at as f64 + 1.0).log10(), height(value)))
            .collect();
        panel.add_curve(name.to_string(), &points);
    }
    Ok(Figure::of(panel))
}

pub(super) fn mark(panel: &mut Panel, point: &OperatingPoint) {
    let (position, rates) = match (panel.subject, point.counts().precision()) {
        (Subject::Roc, _) => ((point.fpr(), point.tpr()), ["FPR", "TPR"]),
        (Subject::PrecisionRecall, Ok(precision)) => ((point.tpr(), precision), ["recall", "precision"]),
        _ => return,
    };
    let name = format!(
        "threshold {}: {} {:.3}, {} {:.3}",
        number(point.threshold()),
        rates[0],
        position.0,
        rates[1],
        position.1
    );
    let earlier = panel.series.iter().filter(|series| matches!(series.mark, Mark::Target)).count();
    panel.add(
        name,
        Mark::Target,
        if earlier == 0 { INK } else { super::panel::colour(earlier + 2) },
        vec![vec![position]],
    );
}
