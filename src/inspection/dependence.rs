//! Partial dependence (Friedman, 2001).

use std::{collections::BTreeMap, fmt};

use ndarray::{Array2, ArrayView2, Axis};

use super::table::{Cells, Table, column_count, column_names, refuse_kernel_matrix};
use crate::{
    classifier::{Classifier, admits},
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::features::{AsFeatures, Features},
    numeric::vector::evenly_spaced,
    records::dates,
    util::{memory::require_memory, print, sorting::sort_by_number},
};

/// The default maximum number of values at which the dependence is computed. It gives a smooth curve, and readable labels.
const DEFAULT_POINTS: usize = 20;

/// The mean prediction of the fitted `model` over the rows of `x`, when `column` is set to each of `values` in every row.
///
/// The result has a row for each value and a column for each class. It holds probabilities if the model has them, and
/// otherwise scores. For [`Records`](crate::Records), `column` is an index into their names. [`PartialDependence`] chooses
/// the values itself, and also takes categories and dates.
///
/// ```
/// use maxmargin::{datasets, inspection::partial_dependence, prelude::*};
///
/// let ((x, y), mut model) = (datasets::iris(), LogisticRegression::new());
/// model.fit(&x, &y)?;
/// let setosa = partial_dependence(&model, &x, 2, &[1.0, 6.0])?.column(0).to_owned();
/// assert!(setosa[0] > 0.5 && setosa[1] < 0.1);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// # Errors
/// - The errors of [`predict`](Classifier::predict), and [`Error::Empty`] if `x` has no rows.
/// - [`Error::InvalidParameter`] if `column` is out of range, or a value is one that the model does not accept.
/// - [`Error::Unsupported`] for a precomputed kernel, or a column of records that does not hold numbers.
pub fn partial_dependence<L: Label>(
    model: &impl Classifier<L>,
    x: impl AsFeatures,
    column: usize,
    values: &[f64],
) -> Result<Array2<f64>> {
    let x = x.as_features();
    let accepts_missing = check(model, &x, column)?;
    if let Some(value) =
        values.iter().find(|value| value.is_infinite() || (value.is_nan() && !accepts_missing))
    {
        return Err(Error::invalid_parameter("a value of the column", value, "finite"));
    }
    if x.records().is_ok() && x.numbers(&column_names(&x)[column]).is_err() {
        return Err(Error::unsupported(
            format!("column {column} does not hold numbers"),
            "use `PartialDependence`",
        ));
    }
    mean_predictions(model, &x, values.len(), &|table, at, predict| {
        table.with_column(column, Cells::Number(values[at]), predict)
    })
}

/// Validates the input. Returns whether it may have missing values.
fn check<L: Label>(model: &impl Classifier<L>, x: &Features<'_>, column: usize) -> Result<bool> {
    model.classes()?;
    refuse_kernel_matrix(model)?;
    let accepts_missing = admits(model, x)?;
    x.validate_for(accepts_missing)?;
    require(column < column_count(x), "the column", column, &format!("below {}", column_count(x)))?;
    if x.nrows() == 0 { Err(Error::empty("rows")) } else { Ok(accepts_missing) }
}

type Predict<'a> = &'a dyn Fn(&Features<'_>) -> Result<Vec<f64>>;
type Change<'a> = &'a (dyn Fn(&mut Table<'_>, usize, Predict<'_>) -> Result<Vec<f64>> + Sync);

/// A row of mean predictions for each of `count` changes to `x`. `change` makes one, and calls the function that it is given.
fn mean_predictions<L: Label>(
    model: &dyn Classifier<L>,
    x: &Features<'_>,
    count: usize,
    change: Change<'_>,
) -> Result<Array2<f64>> {
    let classes = model.classes()?.len();
    require_memory("the partial dependence", count.saturating_mul(3 * classes + 8))?;
    let predict = |x: &Features<'_>| {
        let all = if model.supports_probabilities() {
            model.probabilities_of_features(x)?
        } else {
            model.score_features(x)?.into_matrix()
        };
        require_length("classes with scores", all.ncols(), classes)?;
        Ok((all.sum_axis(Axis(0)) / x.nrows() as f64).to_vec())
    };
    let means = Table::for_each(x, count, &|table, at| change(table, at, &predict))?;
    Ok(Array2::from_shape_vec((count, classes), means.concat()).expect("there is a row for each change"))
}

#[derive(Clone, Debug)]
enum Target {
    Index(usize),
    Name(String),
}

/// Computes how the mean prediction of a model depends on one column, at values that the column has.
///
/// Those are evenly spaced quantiles for numbers and ISO 8601 dates, and otherwise the most frequent cells. Each takes one
/// prediction of all rows.
///
/// ```
/// use maxmargin::{Records, inspection::PartialDependence, prelude::*};
///
/// let records = Records::new().with_strings("town", ["Ayr", "Bath", "Ayr", "Bath"])?;
/// let mut model = Pipeline::new(TableEncoder::new(), LogisticRegression::new());
/// model.fit(&records, ["yes", "no", "yes", "no"])?;
/// let dependence = PartialDependence::of("town").evaluate(&model, &records)?;
/// assert_eq!(dependence.cells(), ["Ayr", "Bath"]);
/// assert!(dependence.means()[[0, 1]] > 0.5);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "PartialDependenceDisplay")]
#[derive(Clone, Debug)]
pub struct PartialDependence {
    column: Target,
    points: usize,
}

impl PartialDependence {
    /// The dependence on the column of [`Records`](crate::Records) with this `name`.
    pub fn of(name: impl Into<String>) -> Self {
        Self { column: Target::Name(name.into()), points: DEFAULT_POINTS }
    }

    /// The dependence on the `column` with this index.
    pub fn of_index(column: usize) -> Self {
        Self { column: Target::Index(column), points: DEFAULT_POINTS }
    }

    /// Sets the maximum number of values, which must be at least 2. The default is 20.
    #[doc(alias = "grid_resolution")]
    #[must_use]
    pub fn with_points(self, points: usize) -> Self {
        Self { points, ..self }
    }

    /// The maximum number of values.
    pub fn points(&self) -> usize {
        self.points
    }

    /// Computes the dependence of the fitted `model`, over the rows of `x`.
    ///
    /// # Errors
    /// - The errors of [`predict`](Classifier::predict), and [`Error::Empty`] if the column has no values.
    /// - [`Error::InvalidParameter`] if the index of the column or the number of points is out of range.
    /// - [`Error::Unsupported`] or [`Error::Parse`] if there is no column of that name.
    /// - [`Error::Unsupported`] for a precomputed kernel.
    pub fn evaluate<L: Label>(&self, model: &impl Classifier<L>, x: impl AsFeatures) -> Result<Dependence> {
        require(self.points >= 2, "the number of points", self.points, "at least 2")?;
        let x = x.as_features();
        let column = match &self.column {
            Target::Index(column) => *column,
            Target::Name(_) if !x.is_records() => {
                return Err(Error::unsupported("a matrix has no column names", "use `of_index`"));
            }
            Target::Name(name) => x.records()?.0.find_all(&[name])?[0],
        };
        check(model, &x, column)?;
        require_memory("the values of a column", 16 * x.nrows())?;
        let name = column_names(&x).swap_remove(column);
        let (rows, cells, numbers) = self.choose(&x, column, &name)?;
        let means = mean_predictions(model, &x, rows.len(), &|table, at, predict| {
            table.with_column(column, Cells::OfRows(&vec![rows[at]; x.nrows()]), predict)
        })?;
        let classes = model.classes()?.iter().map(|class| print::unquoted(&format!("{class:?}"))).collect();
        Ok(Dependence {
            name,
            cells,
            numbers,
            classes,
            means,
            has_probabilities: model.supports_probabilities(),
        })
    }

    /// Rows whose cells in `column` stand for it, with those cells as text, and as numbers if they are.
    #[allow(clippy::type_complexity, reason = "the parts are named above")]
    fn choose(
        &self,
        x: &Features<'_>,
        column: usize,
        name: &str,
    ) -> Result<(Vec<usize>, Vec<String>, Option<Vec<f64>>)> {
        let of_matrix = || Vec::from_iter((0..x.nrows()).map(|row| x.get(row, column)));
        let numbers = if x.is_records() { x.numbers(name).ok() } else { Some(of_matrix()) };
        let (rows, cells, numbers) = if let Some(numbers) = numbers {
            let rows = self.quantile_rows(&numbers);
            let numbers = Vec::from_iter(rows.iter().map(|&row| numbers[row]));
            (rows, numbers.iter().map(f64::to_string).collect(), Some(numbers))
        } else {
            let texts = x.strings(Some(name))?;
            let missing = x.records().ok().map(|(records, _)| records.missing_words(None));
            let is_missing =
                |text: &str| text.is_empty() || missing.is_some_and(|words| words.contain(text, true));
            let day = |text: &&str| if is_missing(text) { Some(f64::NAN) } else { dates::days(text, None) };
            let days = texts.iter().map(day).collect::<Option<Vec<f64>>>();
            let rows = days.map_or_else(|| self.frequent_rows(&texts), |days| self.quantile_rows(&days));
            let cells = rows
                .iter()
                .map(|&row| if texts[row].is_empty() { "(missing)" } else { texts[row] }.into())
                .collect();
            (rows, cells, None)
        };
        if rows.is_empty() { Err(Error::empty("values in the column")) } else { Ok((rows, cells, numbers)) }
    }

    /// A row for each distinct one of `values` if they are few, and otherwise for the middles of equal parts of them.
    fn quantile_rows(&self, values: &[f64]) -> Vec<usize> {
        let mut sorted = Vec::from_iter((0..values.len()).filter(|&row| !values[row].is_nan()));
        sort_by_number(&mut sorted, |&row| values[row]);
        let mut rows = sorted.clone();
        rows.dedup_by_key(|row| values[*row]);
        if rows.len() <= self.points {
            return rows;
        }
        let middles = |rows: &[usize]| {
            let middle = |at: usize| rows[at + rows.len() / self.points / 2];
            let mut chosen = Vec::from_iter(evenly_spaced(rows.len(), self.points).map(middle));
            chosen.dedup_by_key(|row| values[*row]);
            chosen
        };
        let of_all = middles(&sorted);
        if 2 * of_all.len() > self.points {
            return of_all;
        }
        // Most rows share a few values, as in a column that is mostly 0. The others need points too.
        let mut chosen = [of_all, middles(&rows)].concat();
        sort_by_number(&mut chosen, |&row| values[row]);
        chosen.dedup_by_key(|row| values[*row]);
        evenly_spaced(chosen.len(), self.points).map(|at| chosen[at]).collect()
    }

    /// A row for each of the most frequent `texts`, in the order of the texts.
    fn frequent_rows(&self, texts: &[&str]) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for (row, text) in texts.iter().enumerate() {
            counts.entry(text).or_insert((row, 0.0)).1 += 1.0;
        }
        let mut all = Vec::from_iter(counts.into_values().enumerate());
        sort_by_number(&mut all, |&(_, (_, count))| -count);
        all.truncate(self.points);
        sort_by_number(&mut all, |&(position, _)| position as f64);
        all.into_iter().map(|(_, (row, _))| row).collect()
    }
}

/// The [partial dependence](PartialDependence) of a model on one column. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Dependence {
    name: String,
    cells: Vec<String>,
    numbers: Option<Vec<f64>>,
    pub(crate) classes: Vec<String>,
    means: Array2<f64>,
    has_probabilities: bool,
}

impl Dependence {
    /// Sets the name of the column. Records have theirs already.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The name of the column.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The values that the column was given, as text.
    pub fn cells(&self) -> &[String] {
        &self.cells
    }

    /// The values that the column was given, if they are numbers.
    #[doc(alias = "grid_values")]
    pub fn numbers(&self) -> Option<&[f64]> {
        self.numbers.as_deref()
    }

    /// The mean prediction, with a row for each value and a column for each class.
    #[doc(alias = "average")]
    pub fn means(&self) -> ArrayView2<'_, f64> {
        self.means.view()
    }

    /// Whether the means are probabilities. Otherwise they are scores.
    pub fn has_probabilities(&self) -> bool {
        self.has_probabilities
    }
}

impl fmt::Display for Dependence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.has_probabilities { "probability" } else { "score" };
        let header = self.classes.iter().map(|class| format!("{unit} of {class}"));
        let mut rows = vec![Vec::from_iter([self.name.clone()].into_iter().chain(header))];
        for (cell, means) in self.cells.iter().zip(self.means.outer_iter()) {
            rows.push(
                [cell.clone()].into_iter().chain(means.iter().map(|mean| format!("{mean:.4}"))).collect(),
            );
        }
        print::table(f, 1, &rows)
    }
}
