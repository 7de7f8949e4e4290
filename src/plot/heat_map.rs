//! Tables as coloured cells.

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
    model_selection::GridSearch,
    util::{print, sorting::sort_by_number},
};

const MAX_SIDE: usize = 200;
/// With more cells along a side than this, their numbers would be too small to read.
const MAX_WRITTEN_SIDE: usize = 20;

/// `cell(row, column)` gives the strength of the colour, from 0 to 1, and the text. Rows run down.
/// The legend names the lightest and the darkest colour.
fn heat_map(
    title: &str,
    x: Axis,
    mut y: Axis,
    ends: [String; 2],
    cell: impl Fn(usize, usize) -> (f64, String),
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
        (Panel::new(title, x, y), |strength: f64| tint(colour(0), 0.06 + 0.94 * strength));
    for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
        let ((strength, text), (x, y)) = (cell(row, column), (column as f64, row as f64));
        let text = (rows.max(columns) <= MAX_WRITTEN_SIDE).then_some(text);
        panel.cells.push(Cell {
            corners: [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)],
            colour: shade(strength),
            text,
        });
    }
    for (name, strength) in ends.into_iter().zip([0.0, 1.0]) {
        panel.add(name, Mark::Line { width: 12.0, dash: 0.0 }, shade(strength), Vec::new());
    }
    Ok(Figure::of(panel))
}

/// The counts of a confusion matrix, each coloured by its share of its true class.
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
/// More than 200 classes.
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
            (if count > 0.0 { count / counts.row(row).sum() } else { 0.0 }, print::count(count))
        },
    )
}

/// A fitted search's mean metric over the first two parameters that vary, such as C and γ. Where
/// several candidates share a cell, it shows the best. A star marks one that did not converge.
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
/// No fit, or candidates that do not all have two parameters.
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
    // A parameter at its default makes no axis, unless some candidate has another value.
    axes.retain(|(name, values)| values.len() > 1 || !results[0].description().is_at_default(name));
    let [down, across, ..] = &axes[..] else {
        return Err(Error::unsupported(
            "a heat map needs two parameters that all candidates have",
            "print the search instead",
        ));
    };
    let sign = if metric.higher_is_better() { 1.0 } else { -1.0 };
    let mut merits: Vec<f64> = results.iter().filter_map(|result| Some(sign * result.mean()?)).collect();
    sort_by_number(&mut merits, |&merit| merit);
    // The colours span the better three quarters, where the differences matter.
    let (low, high) = (merits[merits.len() / 4], merits[merits.len() - 1]);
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
            .filter_map(|result| Some((sign * result.mean()?, result.converged())))
            .max_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((merit, converged)) => {
                let strength = if merit >= high { 1.0 } else { ((merit - low) / (high - low)).max(0.0) };
                (strength, format!("{:.3}{}", sign * merit, if converged { "" } else { "*" }))
            }
            None => (0.0, if here().next().is_some() { "failed" } else { "" }.into()),
        }
    })
}
