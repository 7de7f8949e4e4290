//! Plots of ROC, precision-recall and convergence curves.

use std::fmt::Display;

use super::{
    Figure,
    panel::{Axis, GREY, INK, Mark, Panel, Subject},
};
use crate::{
    error::{Error, Result},
    metrics::{OperatingPoint, PrecisionRecallCurve, RocCurve},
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
