//! The coefficients of logistic regression.

use std::fmt::Display;

use super::{
    Figure,
    panel::{Axis, GREY, Mark, Panel, colour},
};
use crate::{
    classifier::Classifier,
    error::{Error, Result, require_length},
    labels::classes::Label,
    logistic::{Inference, LogisticRegression},
    util::{print::number, sorting::sort_by_number},
};

/// The number of curves in a path plot that get a colour and a legend entry, one for each colour of the palette. They
/// are the curves with the largest coefficients.
const NAMED_CURVES: usize = 7;
/// The maximum number of curves in a path plot, which limits clutter and the size of the SVG.
const MAX_CURVES: usize = 200;
/// The maximum number of plots in one figure, which keeps it readable. A coefficient path has one for each class.
const MAX_PLOTS: usize = 12;
/// The number of plots side by side, which limits the width of the figure.
const PLOTS_IN_A_ROW: usize = 3;
/// The maximum number of coefficients in one interval plot. With more, their names would overlap.
const MAX_ROWS: usize = 26;

/// Plots each coefficient against the regularisation strength, such as C, for the models of a
/// [`path`](LogisticRegression::path). With more than two classes, each class gets a plot. The 200 largest coefficients
/// are drawn, and the 7 largest are named.
///
/// ```
/// use maxmargin::{datasets, plot, prelude::*};
///
/// let (x, y) = datasets::moons(100, 0.2, 0);
/// let path = LogisticRegression::new().with_l1_ratio(1.0).path(&x, &y, [0.01, 0.1, 1.0, 10.0])?;
/// assert!(plot::coefficient_path(&path, ["across", "up"])?.to_svg()?.contains("across"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::Empty`] if `path` has no model with a finite strength.
/// - [`Error::NotFitted`] if a model is not fitted.
/// - [`Error::LengthMismatch`] unless there is one name per column and the models' coefficients have the same shape.
/// - [`Error::InvalidParameter`] if the models give their strength by different parameters, such as C and λ.
/// - [`Error::TooLarge`] if there are more than 12 classes.
#[doc(alias("regularization_path", "plot.glmnet"))]
pub fn coefficient_path<L: Label + Display>(
    path: &[LogisticRegression<L>],
    feature_names: impl IntoIterator<Item = impl Display>,
) -> Result<Figure> {
    let names: Vec<String> = feature_names.into_iter().map(|name| name.to_string()).collect();
    let first = path.first().ok_or(Error::empty("models in the path"))?;
    let outputs = first.coefficients()?.nrows();
    if outputs > MAX_PLOTS {
        return Err(Error::too_large(
            "classes for a coefficient path",
            MAX_PLOTS,
            "plot the path of one class against the rest",
        ));
    }
    let parameter_name = first.regularization().parameter().0;
    let mut steps = Vec::new();
    for model in path {
        let coefficients = model.coefficients()?;
        require_length("feature names", names.len(), coefficients.ncols())?;
        require_length("rows of coefficients", coefficients.nrows(), outputs)?;
        let (own_parameter_name, strength) = model.regularization().parameter();
        crate::error::require(
            own_parameter_name == parameter_name,
            "the strength",
            model.regularization(),
            "given by the same parameter for every model of the path",
        )?;
        if strength.is_finite() {
            steps.push((strength, coefficients));
        }
    }
    sort_by_number(&mut steps, |step| step.0);
    let x = Axis::for_parameter(
        crate::classifier::description::symbol(parameter_name),
        steps.iter().map(|step| step.0),
    )?;
    let classes = first.classes()?;
    let plot = |output: usize| {
        let curve = |column: usize| {
            steps.iter().map(|(c, w)| (x.position(*c), w[[output, column]])).collect::<Vec<_>>()
        };
        let title = format!("Coefficients for {}", classes[classes.len() - outputs + output]);
        path_panel(&title, x.clone(), &names, curve).map(Figure::of)
    };
    Ok(Figure::grid((0..outputs).map(plot).collect::<Result<Vec<_>>>()?, PLOTS_IN_A_ROW))
}

fn path_panel(
    title: &str,
    x: Axis,
    names: &[String],
    curve: impl Fn(usize) -> Vec<(f64, f64)>,
) -> Result<Panel> {
    let size = |column| curve(column).iter().map(|point| point.1.abs()).fold(0.0, f64::max);
    let mut columns: Vec<(usize, f64)> = (0..names.len()).map(|column| (column, size(column))).collect();
    sort_by_number(&mut columns, |column| -column.1);
    columns.truncate(MAX_CURVES);
    let heights = columns.iter().flat_map(|&(column, _)| curve(column)).map(|point| point.1);
    let mut panel = Panel::new(title, x, Axis::around("Coefficient", heights.chain([0.0]))?);
    let (named, others) = columns.split_at(columns.len().min(NAMED_CURVES));
    named.iter().for_each(|&(column, _)| panel.add_curve(names[column].clone(), &curve(column)));
    if !others.is_empty() {
        let curves = others.iter().map(|&(column, _)| curve(column)).collect();
        panel.add(
            format!("{} others", names.len() - named.len()),
            Mark::Line { width: 0.6, dash: 0.0 },
            GREY,
            curves,
        );
        // Draw these beneath the named curves.
        panel.series.rotate_right(1);
    }
    Ok(panel)
}

/// Plots each named coefficient with its Wald confidence interval at a `level` such as 0.95. Intercepts are left out.
///
/// So that effects can be compared whatever their units, each is that of a change by one standard deviation of its column,
/// which the label states. For a column of 0s and 1s it is that of the change from 0 to 1.
///
/// ```
/// use maxmargin::{datasets, plot, prelude::*};
///
/// let (x, y) = datasets::moons(100, 0.3, 0);
/// let mut model = LogisticRegression::new().with_c(f64::INFINITY);
/// model.fit(&x, &y)?;
/// let inference = model.inference()?.with_feature_names(["across", "up"])?;
/// assert!(plot::coefficients(&inference, 0.95)?.to_svg()?.contains("95% interval"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidParameter`] unless `level` is above 0 and below 1, and [`Error::TooLarge`] if there are more than
/// 312 coefficients.
#[doc(alias("coefplot", "forest_plot"))]
pub fn coefficients(inference: &Inference, level: f64) -> Result<Figure> {
    let changes = Vec::from_iter((0..inference.estimates().len()).map(|at| inference.typical_change(at)));
    let intervals = inference.confidence_intervals(level)?.into_iter().zip(&changes);
    let intervals = Vec::from_iter(intervals.map(|((low, high), change)| (low * change, high * change)));
    let label = |(name, &change): (String, &f64)| {
        if change == 1.0 { name } else { format!("{name} (+{})", number(change)) }
    };
    let names = Vec::from_iter(inference.names().into_iter().zip(&changes).map(label));
    let shown: Vec<usize> = (0..names.len()).filter(|&at| !inference.is_intercept(at)).collect();
    if shown.len() > MAX_ROWS * MAX_PLOTS {
        return Err(Error::too_large(
            "coefficients to plot",
            MAX_ROWS * MAX_PLOTS,
            "print the table instead",
        ));
    }
    // All plots share one axis, so that their effects can be compared.
    let ends = || shown.iter().flat_map(|&at| [intervals[at].0, intervals[at].1]);
    let plot = |shown: &[usize]| {
        let mut y = Axis::named("", shown.iter().map(|&at| names[at].clone()).collect());
        y.range = (y.range.1, y.range.0);
        let zero = vec![(0.0, y.range.0), (0.0, y.range.1)];
        let mut panel =
            Panel::new("Coefficients", Axis::around("Change of the log-odds", ends().chain([0.0]))?, y);
        panel.add("no effect", Mark::Line { width: 0.8, dash: 0.0 }, GREY, vec![zero]);
        let rows = || shown.iter().enumerate().map(|(row, &at)| (row as f64, at));
        let bars = rows().map(|(row, at)| vec![(intervals[at].0, row), (intervals[at].1, row)]).collect();
        let name = format!("{}% interval", number(100.0 * level));
        panel.add(name, Mark::Line { width: 2.2, dash: 0.0 }, colour(0), bars);
        panel.add(
            "estimate",
            Mark::Dot(0),
            colour(3),
            vec![rows().map(|(row, at)| (inference.estimates()[at] * changes[at], row)).collect()],
        );
        Ok(Figure::of(panel))
    };
    Ok(Figure::grid(shown.chunks(MAX_ROWS).map(plot).collect::<Result<Vec<_>>>()?, PLOTS_IN_A_ROW))
}
