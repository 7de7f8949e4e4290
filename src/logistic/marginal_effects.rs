//! Average marginal effects, with standard errors by the delta method.

use std::fmt;

use ndarray::{Array1, ArrayView1};

use super::{
    inference::Inference,
    terms::{parts_of, without_level},
};
use crate::{
    classifier::{samples::Rows, scores::log_sigmoid},
    error::{Error, Result},
    numeric::distributions::{critical_value, two_sided_p},
    util::print,
};

/// The highest power that is recognised in the name of a column. `PolynomialFeatures` makes no higher one.
const MAX_POWER: usize = 20;
/// The relative error that a product may have, which allows for one that was stored as `f32`.
const PRODUCT_ROUNDING: f64 = 1e-5;

/// How much the probability of the second class changes with each column, on average over the training rows, like R's
/// `margins`. It prints as a table.
///
/// For a column of 0s and 1s, it is the difference that a change from 0 to 1 makes. Columns named `term=level` are the levels
/// of one factor, and each is compared with the reference level. For any other column it is the derivative.
///
/// Columns named `a × b`, `a:b` or `a^2` change with `a`, and have no entry of their own. So set the
/// [names](super::Diagnostics::with_feature_names) first if the model has any. A variable that has splines, or that stands beside
/// its own logarithm, has no entry either: use [`PartialDependence`](crate::inspection::PartialDependence) for it.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let (x, y, counts) = (array![[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1], [30.0, 10.0, 10.0, 30.0]);
/// let mut model = LogisticRegression::new().with_c(f64::INFINITY);
/// model.fit_weighted(&x, y, counts)?;
/// let effects = model.diagnostics_weighted(&x, y, counts)?.marginal_effects()?;
/// assert!((effects.estimates()[0] - 0.5).abs() < 1e-6);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct MarginalEffects {
    names: Vec<String>,
    estimates: Array1<f64>,
    standard_errors: Array1<f64>,
    /// The class and the kind of standard errors, for the last line of the table.
    footer: String,
}

/// For each column, the columns whose product it is. A power repeats its column, and a plain column has only itself.
fn factors(names: &[String]) -> Result<Vec<Vec<usize>>> {
    let of_column = |(column, name): (usize, &String)| {
        let mut factors = Vec::new();
        for part in parts_of(name, names) {
            let power = part.rsplit_once('^').and_then(|(base, power)| {
                Some((base, power.parse().ok().filter(|power| (2..=MAX_POWER).contains(power))?))
            });
            let (base, power) = power.unwrap_or((part, 1));
            match names.iter().position(|other| other == base) {
                Some(found) if base != name => factors.extend(vec![found; power]),
                _ if part == name => factors.push(column),
                _ => {
                    let what =
                        format!("the column {name:?} changes with a variable that is not itself a column");
                    return Err(Error::unsupported(what, "add the main effect, or use `PartialDependence`"));
                }
            }
        }
        Ok(factors)
    };
    names.iter().enumerate().map(of_column).collect()
}

/// Whether the column `name` cannot change alone, because it is a spline, or because its logarithm is a column too.
fn has_curve(name: &str, names: &[String]) -> bool {
    let variable =
        |name: &'_ str| name.split("=spline ").next().unwrap_or(name).trim_end_matches(" (log)").to_string();
    name.contains("=spline ") || names.iter().any(|other| other != name && variable(other) == variable(name))
}

/// Checks that each column whose name says that it is a product has the values of that product.
fn check_products(rows: &Rows<'_>, factors: &[Vec<usize>], names: &[String]) -> Result<()> {
    let (mut reader, mut buffer) = (rows.x.reader(), Vec::new());
    for row in 0..rows.len() {
        let values = reader.row(row).dense(names.len(), &mut buffer);
        let differs = |&column: &usize| {
            let product: f64 = factors[column].iter().map(|&factor| values[factor]).product();
            (values[column] - product).abs() > PRODUCT_ROUNDING * product.abs()
        };
        if let Some(column) = (0..names.len()).find(differs) {
            let what =
                format!("the column {:?} is not the product of the columns in its name", names[column]);
            return Err(Error::unsupported(
                what,
                "scale the columns before multiplying them, or use `PartialDependence`",
            ));
        }
    }
    Ok(())
}

/// The fitted model, and the rows over which its effects are averaged.
struct Averager<'a> {
    rows: &'a Rows<'a>,
    /// The log-odds of each row.
    scores: &'a [f64],
    weights: ArrayView1<'a, f64>,
    factors: Vec<Vec<usize>>,
}

impl Averager<'_> {
    /// The weighted mean over the rows of the effect that `of_row` returns for a row's values and score. `of_row` also adds the
    /// gradient of that effect, with the intercept first, times the weight that it is given.
    fn mean(&self, of_row: impl Fn(&[f64], f64, f64, &mut [f64]) -> f64) -> (f64, Vec<f64>) {
        let total: f64 = self.rows.weights.iter().sum();
        let (mut reader, mut buffer) = (self.rows.x.reader(), Vec::new());
        let (mut effect, mut gradient) = (0.0, vec![0.0; self.weights.len() + 1]);
        for (row, weight) in self.rows.weights.iter().enumerate() {
            let values = reader.row(row).dense(self.weights.len(), &mut buffer);
            effect += weight / total * of_row(values, self.scores[row], weight / total, &mut gradient);
        }
        (effect, gradient)
    }

    /// The mean derivative of the probability with respect to `column`, and its gradient.
    fn slope(&self, column: usize) -> (f64, Vec<f64>) {
        let products = self.products_with(&[column]);
        self.mean(|values, score, weight, gradient| {
            let probability = log_sigmoid(score).exp();
            let density = probability * log_sigmoid(-score).exp();
            let mut slope = 0.0;
            for &product in &products {
                let factors = &self.factors[product];
                let power = factors.iter().filter(|&&factor| factor == column).count() as i32;
                let others: f64 = factors
                    .iter()
                    .filter(|&&factor| factor != column)
                    .map(|&factor| values[factor])
                    .product();
                let derivative = f64::from(power) * values[column].powi(power - 1) * others;
                slope += self.weights[product] * derivative;
                gradient[product + 1] += weight * density * derivative;
            }
            add_row(gradient, weight * density * (1.0 - 2.0 * probability) * slope, values);
            density * slope
        })
    }

    /// The mean probability if `column` is 1, minus that if it is 0, with the other `levels` at 0. Also its gradient.
    fn difference(&self, column: usize, levels: &[usize]) -> (f64, Vec<f64>) {
        let products = self.products_with(levels);
        self.mean(|values, score, weight, gradient| {
            let mut at = |level: f64, sign: f64| {
                let value = |factor: &usize| {
                    if levels.contains(factor) {
                        level * f64::from(*factor == column)
                    } else {
                        values[*factor]
                    }
                };
                let change = |&product: &usize| {
                    (product, self.factors[product].iter().map(value).product::<f64>() - values[product])
                };
                let score = score
                    + products
                        .iter()
                        .map(change)
                        .map(|(product, change)| self.weights[product] * change)
                        .sum::<f64>();
                let factor = sign * weight * (log_sigmoid(score) + log_sigmoid(-score)).exp();
                add_row(gradient, factor, values);
                products
                    .iter()
                    .map(change)
                    .for_each(|(product, change)| gradient[product + 1] += factor * change);
                sign * log_sigmoid(score).exp()
            };
            at(1.0, 1.0) + at(0.0, -1.0)
        })
    }

    /// The columns that have one of `columns` as a factor, which includes those themselves.
    fn products_with(&self, columns: &[usize]) -> Vec<usize> {
        (0..self.factors.len())
            .filter(|&product| self.factors[product].iter().any(|factor| columns.contains(factor)))
            .collect()
    }
}

/// Adds `factor` times the constant and the `values` to `gradient`.
fn add_row(gradient: &mut [f64], factor: f64, values: &[f64]) {
    gradient[0] += factor;
    gradient[1..].iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

impl MarginalEffects {
    /// The effects in the two-class fit `inference`, whose training `rows` have the log-odds `scores`.
    pub(super) fn new(inference: &Inference, rows: &Rows<'_>, scores: &[f64]) -> Result<Self> {
        let (all_names, first) = (inference.feature_names(), usize::from(inference.has_intercept));
        let weights = inference.estimates().slice_move(ndarray::s![first..]);
        let averager = Averager { rows, scores, weights, factors: factors(all_names)? };
        check_products(rows, &averager.factors, all_names)?;
        let mut is_indicator = vec![true; all_names.len()];
        let mut reader = rows.x.reader();
        (0..rows.len()).for_each(|row| {
            reader.row(row).for_each(|column, value| is_indicator[column] &= value == 0.0 || value == 1.0)
        });
        let plain = Vec::from_iter((0..all_names.len()).filter(|&column| {
            averager.factors[column] == [column] && !has_curve(&all_names[column], all_names)
        }));
        let (mut estimates, mut errors) = (Vec::new(), Vec::new());
        for &column in &plain {
            let is_level = |&other: &usize| {
                is_indicator[other] && without_level(&all_names[other]) == without_level(&all_names[column])
            };
            let levels = Vec::from_iter(plain.iter().copied().filter(is_level));
            let (effect, gradient) = if is_indicator[column] {
                averager.difference(column, &levels)
            } else {
                averager.slope(column)
            };
            let gradient = ArrayView1::from(&gradient[1 - first..]);
            estimates.push(effect);
            errors.push(gradient.dot(&inference.covariance().dot(&gradient)).sqrt());
        }
        Ok(Self {
            names: plain.iter().map(|&column| all_names[column].clone()).collect(),
            estimates: estimates.into(),
            standard_errors: errors.into(),
            footer: format!(
                "average change of the probability of {}, with {}",
                inference.class_names[1], inference.errors
            ),
        })
    }

    /// The name of each column that has an effect.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The average marginal effect of each of [`Self::names`].
    pub fn estimates(&self) -> ArrayView1<'_, f64> {
        self.estimates.view()
    }

    /// The standard error of each effect.
    pub fn standard_errors(&self) -> ArrayView1<'_, f64> {
        self.standard_errors.view()
    }

    /// The two-sided p-value of the Wald test that each effect is 0.
    pub fn p_values(&self) -> Array1<f64> {
        (&self.estimates / &self.standard_errors).mapv(two_sided_p)
    }

    /// The lower and upper bound of each effect's Wald confidence interval, at a `level` such as 0.95.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `level` is not strictly between 0 and 1.
    pub fn confidence_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        let z = critical_value(level)?;
        Ok(self
            .estimates
            .iter()
            .zip(&self.standard_errors)
            .map(|(effect, error)| (effect - z * error, effect + z * error))
            .collect())
    }
}

impl fmt::Display for MarginalEffects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["", "effect", "std. error", "p", "2.5%", "97.5%"].map(String::from).to_vec()];
        let (bounds, p_values) = (self.confidence_intervals(0.95).map_err(|_| fmt::Error)?, self.p_values());
        for (at, name) in self.names.iter().enumerate() {
            let cells =
                [self.estimates[at], self.standard_errors[at], p_values[at], bounds[at].0, bounds[at].1];
            rows.push([name.clone()].into_iter().chain(cells.map(print::number)).collect());
        }
        print::table(f, 1, &rows)?;
        write!(f, "\n\n{}", self.footer)
    }
}
