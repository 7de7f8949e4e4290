//! The decision regions of a classifier on two features.

use std::fmt::Display;

use ndarray::Array2;

use super::{
    Figure,
    panel::{Axis, Cell, GREY, INK, Mark, Panel, Point, colour, tint},
};
use crate::{
    classifier::{Classifier, fit_plan::Internal, samples::Samples},
    error::{Error, Result},
    labels::classes::Label,
    linalg::{as_vector::AsVector, features::AsFeatures},
    numeric::vector::evenly_spaced,
};

/// The number of points along each side of the grid on which the model is evaluated. It sets the resolution of the
/// regions, and the cost grows with its square.
const GRID: usize = 190;
/// The maximum number of rows that are drawn, which limits the size of the SVG.
const MAX_DOTS: usize = 3000;

/// Plots the decision region of each class for a model of two features, with up to 3,000 rows of `x` drawn on top.
///
/// For a two-class SVM the margins are drawn too. An SVM's support vectors are circled if `x` is its training input.
///
/// ```
/// use maxmargin::{datasets, plot, prelude::*};
///
/// let ((x, y), mut svc) = (datasets::moons(100, 0.2, 0), Svc::new());
/// svc.fit(&x, &y)?;
/// assert!(plot::decision_regions(&svc, &x, &y)?.to_svg()?.contains("support vector"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - [`Error::NotFitted`] if `model` is not fitted.
/// - [`Error::Unsupported`] unless `x` has exactly two columns.
/// - [`Error::UnknownClass`] if a label is not among the model's classes.
/// - [`Error::Empty`], [`Error::LengthMismatch`] or [`Error::NonFiniteFeature`] if `x` is empty, differs from `y` in
///   length or has a value that is not finite.
/// - Any other error from [`decision_function`](Classifier::decision_function).
#[doc(alias("DecisionBoundaryDisplay", "decision_boundary"))]
pub fn decision_regions<L: Label + Display>(
    model: &impl Classifier<L>,
    x: impl AsFeatures,
    y: impl AsVector<Elem = L>,
) -> Result<Figure> {
    let (classes, samples) =
        (model.classes()?, Samples::of_any_classes(x.as_features(), y.as_vector(), None, false)?);
    if samples.features().ncols() != 2 {
        let what = format!("decision regions need 2 features, not {}", samples.features().ncols());
        return Err(Error::unsupported(what, "fit a model on two of the columns"));
    }
    if let Some(label) = samples.classes().iter().find(|label| !classes.contains(label)) {
        return Err(Error::UnknownClass {
            label: format!("{label:?}"),
            cure: "plot only rows of the model's classes".into(),
        });
    }
    let (x, y) = (samples.features().to_dense(), y.as_vector());
    let range = |column| Axis::around("", x.column(column).iter().copied()).map(|axis| axis.range);
    let ranges = [range(0)?, range(1)?];
    let along =
        |axis: usize, at: f64| ranges[axis].0 + (ranges[axis].1 - ranges[axis].0) * (at + 0.5) / GRID as f64;
    let position = |(column, row): Point| (along(0, column), along(1, row));
    let grid = Array2::from_shape_fn((GRID * GRID, 2), |(at, axis)| {
        along(axis, [at % GRID, at / GRID][axis] as f64)
    });
    let scores = match model.decision_function(&grid) {
        // A model of counts rejects negative features, and the grid extends slightly beyond the rows.
        Err(Error::Unsupported { .. }) if x.iter().all(|&value| value >= 0.0) => {
            model.decision_function(grid.mapv(|value| value.max(0.0)))
        }
        scores => scores,
    }?;

    let mut panel = Panel::new(
        "Decision regions",
        Axis::numeric("Feature 0", ranges[0]),
        Axis::numeric("Feature 1", ranges[1]),
    );
    for (row, predicted) in scores.predicted_indices().chunks(GRID).enumerate() {
        let (mut start, row) = (-0.5, row as f64);
        for run in predicted.chunk_by(|a, b| a == b) {
            let corners = [(start, row - 0.5), (start + run.len() as f64, row + 0.5)];
            panel.cells.push(Cell {
                corners: corners.map(position),
                colour: tint(colour(run[0]), 0.2),
                text: None,
            });
            start = corners[1].0;
        }
    }
    let drawn: Vec<usize> = evenly_spaced(x.nrows(), MAX_DOTS).collect();
    let dots = |keep: &dyn Fn(usize) -> bool| {
        vec![drawn.iter().filter(|&&row| keep(row)).map(|&row| (x[[row, 0]], x[[row, 1]])).collect()]
    };
    for (index, class) in classes.iter().enumerate() {
        panel.add(class.to_string(), Mark::Dot(index), colour(index), dots(&|row| y[row] == *class));
    }
    let support = model.support_rows_in(samples.features(), Internal);
    if let Some(threshold) = scores.threshold() {
        let values = scores.into_binary()?.to_vec();
        let lines = |levels: &[f64]| {
            levels
                .iter()
                .flat_map(|&level| contour(&values, level))
                .map(|ends| ends.into_iter().map(position).collect())
                .collect()
        };
        panel.add("boundary", Mark::Line { width: 1.8, dash: 0.0 }, INK, lines(&[threshold]));
        if support.is_some() {
            panel.add("margins", Mark::Line { width: 1.0, dash: 0.0 }, GREY, lines(&[-1.0, 1.0]));
        }
    }
    if let Some(support) = support.filter(|rows| !rows.is_empty()) {
        panel.add("support vector", Mark::Ring, INK, dots(&|row| support.contains(&row)));
    }
    Ok(Figure::of(panel))
}

/// Paths along which the grid of `values` crosses `level`, by marching squares.
fn contour(values: &[f64], level: f64) -> Vec<Vec<Point>> {
    let crossing = |[a, b]: [(usize, usize); 2]| {
        let [from, to] = [a, b].map(|(column, row)| values[row * GRID + column] - level);
        let fraction = from / (from - to);
        let between = |a: usize, b: usize| a as f64 + fraction * (b - a) as f64;
        ((from >= 0.0) != (to >= 0.0) && fraction.is_finite()).then(|| (between(a.0, b.0), between(a.1, b.1)))
    };
    let mut segments = Vec::new();
    for (column, row) in (0..GRID - 1).flat_map(|row| (0..GRID - 1).map(move |column| (column, row))) {
        let [a, b, c, d] = [(column, row), (column + 1, row), (column + 1, row + 1), (column, row + 1)];
        let points: Vec<Point> = [[a, b], [b, c], [d, c], [a, d]].into_iter().filter_map(crossing).collect();
        segments.extend_from_slice(points.as_chunks::<2>().0);
    }
    // Neighbouring squares compute a shared crossing identically, so their segments meet exactly.
    let mut paths = Vec::new();
    while let Some(first) = segments.pop() {
        let mut path = first.to_vec();
        for _ in 0..2 {
            while let Some(&end) = path.last()
                && let Some(next) = segments.iter().rposition(|segment| segment.contains(&end))
            {
                let [a, b] = segments.remove(next);
                path.push(if a == end { b } else { a });
            }
            path.reverse();
        }
        paths.push(path);
    }
    paths
}
