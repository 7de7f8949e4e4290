//! Plots of importances, partial dependence and contributions.

use super::{
    DEFAULT_SIZE, Figure,
    panel::{Axis, INK, Mark, Panel, colour},
};
use crate::{
    error::{Result, require},
    inspection::{Dependence, Explanation, Importances},
    util::{print::number, sorting::sort_by_number},
};

/// The maximum number of bars in a plot. The rest matter less.
const MAX_BARS: usize = 20;
/// The height that each bar gets, in pixels.
const BAR_SPACING: u32 = 26;
/// A plot is as high as this many bars at least, so that it has room for its labels.
const MIN_BARS: u32 = 4;
const BAR: Mark = Mark::Line { width: 14.0, dash: 0.0 };
const THIN: Mark = Mark::Line { width: 0.8, dash: 0.0 };

/// An empty chart of horizontal bars with these `names`, from the top down, whose axis reaches all `ends`.
fn bar_chart(title: &str, label: &str, names: Vec<String>, ends: impl Iterator<Item = f64>) -> Result<Panel> {
    let mut y = Axis::named("", names);
    y.range = (y.range.1, y.range.0);
    Ok(Panel::new(title, Axis::around(label, ends.filter(|end| end.is_finite()).chain([0.0]))?, y))
}

fn sized(panel: Panel) -> Figure {
    let height = BAR_SPACING * MIN_BARS.max(panel.y.names.len() as u32);
    Figure::of(panel).with_size(DEFAULT_SIZE.0, height)
}

/// Plots the permutation importances of the 20 most important columns, with their standard deviations over the shuffles.
///
/// ```
/// use maxmargin::{datasets, inspection::PermutationImportance, plot, prelude::*};
///
/// let ((x, y), mut model) = (datasets::moons(100, 0.2, 0), Svc::new());
/// model.fit(&x, &y)?;
/// let importances = PermutationImportance::new().evaluate(&model, &x, &y)?.with_feature_names(["across", "up"])?;
/// assert!(plot::importances(&importances)?.to_svg()?.contains("across"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::Overflow`](crate::Error::Overflow) if the range of the importances overflows.
pub fn importances(importances: &Importances) -> Result<Figure> {
    let (means, deviations) = (importances.means(), importances.standard_deviations());
    let shown = Vec::from_iter(
        importances.ranking().into_iter().filter(|&column| deviations[column].is_finite()).take(MAX_BARS),
    );
    let ends = |&column: &usize| [means[column] - deviations[column], means[column] + deviations[column]];
    let names = shown.iter().map(|&column| importances.names()[column].clone()).collect();
    let label = format!("How much worse the {} gets if the column is shuffled", importances.metric_name());
    let mut panel = bar_chart("Permutation importance", &label, names, shown.iter().flat_map(ends))?;
    let lines = |ends: &dyn Fn(&usize) -> [f64; 2]| {
        shown
            .iter()
            .zip(0..)
            .map(|(column, row)| ends(column).map(|end| (end, f64::from(row))).into())
            .collect()
    };
    panel.add("mean", BAR, colour(5), lines(&|&column| [0.0, means[column]]));
    panel.add("± one standard deviation", THIN, INK, lines(&ends));
    Ok(sized(panel))
}

/// Plots a partial dependence: a curve for a column of numbers, and otherwise a dot for each category. Of two classes, only the
/// second is drawn.
///
/// ```
/// use maxmargin::{datasets, inspection::PartialDependence, plot, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// let dependence = PartialDependence::of_index(2).evaluate(&model, &x)?.with_name("petal length");
/// assert!(plot::partial_dependence(&dependence)?.to_svg()?.contains("setosa"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::Overflow`](crate::Error::Overflow) if the range of the values overflows.
pub fn partial_dependence(dependence: &Dependence) -> Result<Figure> {
    let (means, classes) = (dependence.means(), &dependence.classes);
    let drawn = usize::from(classes.len() == 2)..classes.len();
    let x = match dependence.numbers() {
        Some(numbers) => Axis::around(dependence.name(), numbers.iter().copied())?,
        None => Axis::named(dependence.name(), dependence.cells().to_vec()),
    };
    let label = if dependence.has_probabilities() { "Mean probability" } else { "Mean score" };
    // With 0 on the axis, a small change looks small.
    let y = Axis::around(label, drawn.clone().flat_map(|class| means.column(class).to_vec()).chain([0.0]))?;
    let mut panel = Panel::new("Partial dependence", x, y);
    for (series, class) in drawn.enumerate() {
        let position = |at: usize| dependence.numbers().map_or(at as f64, |numbers| numbers[at]);
        let points = Vec::from_iter((0..means.nrows()).map(|at| (position(at), means[[at, class]])));
        if dependence.numbers().is_some() {
            panel.add_curve(classes[class].clone(), &points);
            panel.add_bars(colour(series), Vec::new(), points);
        } else {
            panel.add(&classes[class], Mark::Dot(series), colour(series), vec![points]);
        }
    }
    Ok(Figure::of(panel))
}

/// Plots the contributions to the score of one `row` of an explanation, the largest first. Beyond 20, the others are added up.
///
/// ```
/// use maxmargin::{datasets, inspection::Contributions, plot, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// let explanation = Contributions::new(&model, &x)?.explain(&x, &"setosa")?;
/// assert!(plot::contributions(&explanation, 0)?.to_svg()?.contains("setosa"));
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// [`Error::InvalidParameter`](crate::Error::InvalidParameter) if `row` is out of range.
#[doc(alias = "waterfall")]
pub fn contributions(explanation: &Explanation, row: usize) -> Result<Figure> {
    let rows = explanation.values().nrows();
    require(row < rows, "the row", row, &format!("below {rows}"))?;
    let mut bars =
        Vec::from_iter(explanation.names().iter().cloned().zip(explanation.values().row(row).to_vec()));
    sort_by_number(&mut bars, |bar| -bar.1.abs());
    let score = explanation.baseline() + bars.iter().map(|bar| bar.1).sum::<f64>();
    if bars.len() > MAX_BARS {
        let others = bars.split_off(MAX_BARS - 1);
        bars.push((format!("{} others", others.len()), others.iter().map(|bar| bar.1).sum()));
    }
    let title = format!("Score of {}: {}", explanation.class_name(), number(score));
    let label = format!("Contribution, from a mean score of {}", number(explanation.baseline()));
    let mut panel = bar_chart(
        &title,
        &label,
        bars.iter().map(|bar| bar.0.clone()).collect(),
        bars.iter().map(|bar| bar.1),
    )?;
    for (name, sign, series) in [("raises it", 1.0, 0), ("lowers it", -1.0, 1)] {
        let own = bars.iter().zip(0..).filter(|(bar, _)| sign * bar.1 > 0.0);
        panel.add(
            name,
            BAR,
            colour(series),
            own.map(|(bar, row)| vec![(0.0, f64::from(row)), (bar.1, f64::from(row))]).collect(),
        );
    }
    Ok(sized(panel))
}
