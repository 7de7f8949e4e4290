//! Plots of a cross-validated metric against the number of training rows or against a parameter.

use super::{
    Figure,
    panel::{Axis, GREY, Mark, Panel, colour},
};
use crate::{
    classifier::description::symbol,
    error::{Error, Result},
    model_selection::{Evaluation, GridSearch, LearningPoint},
    util::sorting::sort_by_number,
};

/// Plots the mean over the folds at each of `positions`, with error bars of ± one standard deviation.
fn metric_curves(title: &str, label: &str, mut positions: Vec<(f64, &Evaluation)>) -> Result<Figure> {
    sort_by_number(&mut positions, |position| position.0);
    let curve = |pick: fn(&Evaluation) -> Option<&Evaluation>| {
        let point = |&(x, evaluation): &(f64, &Evaluation)| {
            let evaluation = pick(evaluation)?;
            Some([x, evaluation.mean()?, evaluation.standard_deviation()?])
        };
        positions
            .iter()
            .filter_map(point)
            .filter(|point| point.iter().all(|value| value.is_finite()))
            .collect::<Vec<_>>()
    };
    let curves = [("held out", curve(|own| Some(own))), ("training", curve(Evaluation::training))];
    if curves[0].1.is_empty() {
        return Err(Error::empty("finite values to plot"));
    }
    let points = || curves.iter().flat_map(|(_, points)| points);
    let x = Axis::for_parameter(label, points().map(|point| point[0]))?;
    let ends = points().flat_map(|[_, mean, deviation]| [mean - deviation, mean + deviation]);
    let mut panel = Panel::new(title, x, Axis::around(positions[0].1.metric_name(), ends)?);
    for (series, (name, points)) in curves.iter().enumerate().filter(|(_, curve)| !curve.1.is_empty()) {
        let positioned: Vec<_> =
            points.iter().map(|&[x, mean, deviation]| (panel.x.position(x), mean, deviation)).collect();
        let bars =
            positioned.iter().map(|&(x, mean, deviation)| vec![(x, mean - deviation), (x, mean + deviation)]);
        let means: Vec<_> = positioned.iter().map(|&(x, mean, _)| (x, mean)).collect();
        panel.add_curve(name.to_string(), &means);
        panel.add_bars(colour(series), bars.collect(), means);
    }
    panel.add(
        "± one standard deviation over the folds",
        Mark::Line { width: 0.8, dash: 0.0 },
        GREY,
        Vec::new(),
    );
    Ok(Figure::of(panel))
}

/// Plots a learning curve: the metric on held-out and on training rows, against the number of training rows.
///
/// ```
/// use maxmargin::{datasets, model_selection::CrossValidation, plot, prelude::*};
///
/// let (x, y) = datasets::moons(200, 0.3, 0);
/// let points = CrossValidation::new().learning_curve(&Svc::new(), &x, &y, [0.1, 0.3, 1.0])?;
/// assert!(plot::learning_curve(&points)?.to_svg()?.contains("held out"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::Empty`] if no point has a finite value.
#[doc(alias = "LearningCurveDisplay")]
pub fn learning_curve(points: &[LearningPoint]) -> Result<Figure> {
    metric_curves(
        "Learning curve",
        "Training rows",
        points.iter().map(|point| (point.rows(), point.evaluation())).collect(),
    )
}

/// Plots a fitted search's metric against one [parameter](crate::Description::parameter). The metric on the training
/// rows is shown too if the search used [`with_training_values`](GridSearch::with_training_values). Where several
/// candidates have the same value of the parameter, the best is shown.
///
/// ```
/// use maxmargin::{datasets, plot, prelude::*};
///
/// let (x, y) = datasets::moons(200, 0.3, 0);
/// let mut search = GridSearch::new([0.01, 1.0, 100.0].map(|c| Svc::new().with_c(c))).with_training_values(true);
/// search.fit(&x, &y)?;
/// assert!(plot::validation_curve(&search, "c")?.to_svg()?.contains("training"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`] if `search` is not fitted.
/// - [`Error::Unsupported`] if no candidate has `parameter`.
/// - [`Error::Empty`] if no candidate with that parameter has a finite result.
#[doc(alias = "ValidationCurveDisplay")]
pub fn validation_curve<C>(search: &GridSearch<C>, parameter: &str) -> Result<Figure> {
    let results = search.results()?;
    let mut positions: Vec<(f64, &Evaluation)> = Vec::new();
    for result in search.ranking()?.into_iter().map(|at| &results[at]) {
        if let Some(value) = result.description().parameter(parameter)
            && positions.iter().all(|position| position.0 != value)
        {
            positions.push((value, result));
        }
    }
    if positions.is_empty() {
        let known = results[0].description().parameter_names();
        return Err(Error::unsupported(
            format!("no candidate has the parameter {parameter:?}"),
            &format!("choose among {known:?}"),
        ));
    }
    metric_curves("Validation curve", symbol(parameter), positions)
}
