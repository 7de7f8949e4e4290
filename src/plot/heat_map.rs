//! Heat maps of confusion matrices and grid searches.

use std::fmt::Display;

use super::{
    Figure,
    panel::{Axis, Cell, Mark, Panel, colour, tint},
};
use crate::{
    classifier::description::symbol,
    error::{Error, Result},
    labels::classes::Label,
    metrics::ConfusionMatrix,
    model_selection::{Evaluation, GridSearch},
    util::{print, sorting::sort_by_number},
};

/// The maximum number of cells along a side of a heat map. More would each be under two pixels wide.
const MAX_SIDE: usize = 200;
/// The maximum number of cells along a side for which the cells show their values. With more, the text would be too
/// small to read.
const MAX_WRITTEN_SIDE: usize = 20;

/// Draws a heat map with its first row at the top. `cell(row, column)` gives the intensity of the colour, from 0 to 1,
/// and the text. A cell without an intensity is left white. `ends` labels the lightest and the darkest colour in the legend.
fn heat_map(
    title: &str,
    x: Axis,
    mut y: Axis,
    ends: [String; 2],
    cell: impl Fn(usize, usize) -> (Option<f64>, String),
) -> Result<Figure> {
    let (rows, columns) = (y.names.len(), x.names.len());
    if rows.max(columns) > MAX_SIDE {
        return Err(Error::too_large(
            "cells along a side of the heat map",
            MAX_SIDE,
            "print the table instead",
        ));
    }
    y.range = (y.range.1, y.range.0);
    let (mut panel, shade) =
        (Panel::new(title, x, y), |strength: f64| tint(colour(0), 0.12 + 0.88 * strength));
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let ((strength, text), (x, y)) = (cell(row, column), (column as f64, row as f64));
        let text = (rows.max(columns) <= MAX_WRITTEN_SIDE).then_some(text);
        panel.cells.push(Cell {
            corners: [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)],
            colour: strength.map_or(tint(colour(0), 0.0), shade),
            text,
        });
    }
    for (name, strength) in ends.into_iter().zip([0.0, 1.0]) {
        panel.add(name, Mark::Line { width: 12.0, dash: 0.0 }, shade(strength), Vec::new());
    }
    Ok(Figure::of(panel))
}

/// Plots a confusion matrix as a heat map of counts, each coloured by its fraction of the true class.
///
/// ```
/// use maxmargin::{metrics::ConfusionMatrix, plot};
///
/// let matrix = ConfusionMatrix::new(["cat", "dog", "dog"], ["cat", "cat", "dog"])?;
/// assert!(plot::confusion_matrix(&matrix)?.to_svg()?.contains("dog"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::TooLarge`] if there are more than 200 classes.
#[doc(alias = "ConfusionMatrixDisplay")]
pub fn confusion_matrix<L: Label + Display>(matrix: &ConfusionMatrix<L>) -> Result<Figure> {
    let (names, counts) = (matrix.classes().iter().map(L::to_string).collect::<Vec<_>>(), matrix.counts());
    let (x, y) = (Axis::named("Predicted class", names.clone()), Axis::named("True class", names));
    heat_map(
        "Confusion matrix",
        x,
        y,
        ["none of the class".into(), "all of the class".into()],
        |row, column| {
            let count = counts[[row, column]];
            (Some(if count > 0.0 { count / counts.row(row).sum() } else { 0.0 }), print::count(count))
        },
    )
}

/// Plots a fitted search's mean metric as a heat map over the first two parameters that vary, such as C and γ. Where
/// several candidates share a cell, the best is shown. An asterisk marks a candidate that did not converge. A cell that was
/// not tried is blank, and one that halving dropped early says so.
///
/// ```
/// use maxmargin::{datasets, model_selection::rbf_grid, plot, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut search = GridSearch::new(rbf_grid());
/// search.fit(&x, &y)?;
/// assert!(plot::grid_search(&search)?.to_svg()?.contains("γ"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`] if `search` is not fitted.
/// - [`Error::Unsupported`] if the candidates have fewer than two parameters in common, not counting those that all
///   leave at the default.
/// - [`Error::TooLarge`] if a plotted parameter has more than 200 distinct values.
pub fn grid_search<C>(search: &GridSearch<C>) -> Result<Figure> {
    let (results, metric) = (search.results()?, search.metric());
    let values = |name: &str| {
        let mut values: Vec<f64> =
            results.iter().map(|result| result.description().parameter(name)).collect::<Option<_>>()?;
        sort_by_number(&mut values, |&value| value);
        values.dedup();
        Some(values)
    };
    let mut axes: Vec<_> = results[0]
        .description()
        .parameter_names()
        .into_iter()
        .filter_map(|name| Some((name, values(name)?)))
        .collect();
    sort_by_number(&mut axes, |axis| f64::from(axis.1.len() == 1));
    // A parameter that every candidate leaves at its default does not get an axis.
    axes.retain(|(name, values)| values.len() > 1 || !results[0].description().is_at_default(name));
    let [down, across, ..] = &axes[..] else {
        return Err(Error::unsupported(
            "a heat map needs two parameters that all candidates have",
            "print the search instead",
        ));
    };
    let best_fraction = results[search.best_index()?].training_fraction();
    let final_mean =
        |result: &Evaluation| result.mean().filter(|_| result.training_fraction() == best_fraction);
    let sign = if metric.higher_is_better() { 1.0 } else { -1.0 };
    let mut signed_means: Vec<f64> =
        results.iter().filter_map(|result| Some(sign * final_mean(result)?)).collect();
    sort_by_number(&mut signed_means, |&signed_mean| signed_mean);
    // The colours span the better three quarters, where the differences matter.
    let (low, high) = (signed_means[signed_means.len() / 4], signed_means[signed_means.len() - 1]);
    let [x, y] = [across, down]
        .map(|(name, values)| Axis::named(symbol(name), values.iter().copied().map(print::number).collect()));
    let ends = [format!("{:.4} or worse", sign * low), format!("{:.4}", sign * high)];
    heat_map(&format!("Cross-validated {}", results[0].metric_name()), x, y, ends, |row, column| {
        let position = [Some(down.1[row]), Some(across.1[column])];
        let here = || {
            results.iter().filter(|result| {
                [down.0, across.0].map(|name| result.description().parameter(name)) == position
            })
        };
        match here()
            .filter_map(|result| Some((sign * final_mean(result)?, result.converged())))
            .max_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((signed_mean, converged)) => {
                let strength =
                    if signed_mean >= high { 1.0 } else { ((signed_mean - low) / (high - low)).max(0.0) };
                (Some(strength), format!("{:.3}{}", sign * signed_mean, if converged { "" } else { "*" }))
            }
            None if here().any(|result| result.error().is_none()) => (None, "dropped".into()),
            None => (None, if here().next().is_some() { "failed" } else { "" }.into()),
        }
    })
}
