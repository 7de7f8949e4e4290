//! Standard errors, tests and intervals for the unpenalised model.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::{
    information::{Information, contrasts},
    loss::LogLoss,
    ratio_test::RatioTest,
    sketch::Sketch,
};
use crate::{
    classifier::linear_model::LinearModel,
    error::{Error, Result, require_length},
    labels::classes::{Label, index_among},
    numeric::{
        distributions::{critical_value, two_sided_p},
        gemm::product,
    },
    optimize::{Design, Point},
    util::print,
};

/// The relative tolerance for rounding error when two fits are compared. Their total weights and null losses must agree
/// within it to count as the same rows, and the smaller model's loss may be lower by at most this fraction.
const ROUNDING: f64 = 1e-8;

/// The statistics that a fit stores, so that inference does not need the training rows.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Statistics {
    /// The covariance of the estimates, in the order of [`Inference::estimates`]. It is empty if a column is collinear.
    covariance: Array2<f64>,
    dependent_column: Option<usize>,
    loss: f64,
    null_loss: f64,
    total_weight: f64,
    #[cfg_attr(feature = "serde", serde(default))]
    sketch: Sketch,
    /// A typical change of each column: 1 for an indicator, and otherwise its standard deviation. It may be empty.
    #[cfg_attr(feature = "serde", serde(default))]
    #[cfg_attr(
        not(any(feature = "plot", feature = "serde")),
        expect(dead_code, reason = "only a plot reads it")
    )]
    typical_changes: Vec<f64>,
}

/// How a fit differs from plain maximum likelihood.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kind {
    pub is_firth: bool,
    pub has_class_weights: bool,
}

/// The kind of standard errors in a table.
#[derive(Clone, Copy, Debug)]
pub(super) enum Errors {
    Model,
    Robust,
    Hc3,
    /// Cluster-robust standard errors, with the number of clusters.
    Clustered(usize),
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model => write!(f, "model-based standard errors"),
            Self::Robust => write!(f, "robust standard errors (HC0)"),
            Self::Hc3 => write!(f, "robust standard errors (HC3)"),
            Self::Clustered(count) => write!(f, "standard errors for {count} clusters"),
        }
    }
}

impl Statistics {
    #[cfg(feature = "serde")]
    pub(super) fn is_valid(&self, model: &LinearModel) -> bool {
        let (outputs, width) = model.coefficients.dim();
        let sizes = [width, width + 1].map(|size| size * contrasts(outputs));
        sizes.map(|size| (size, size)).contains(&self.covariance.dim()) || self.dependent_column.is_some()
    }

    pub(super) fn new(design: &Design<'_>, point: &Point, null_loss: f64, loss: &LogLoss) -> Result<Self> {
        let (covariance, dependent_column) = match Information::new(design, &point.curvatures) {
            Err(Error::Collinear { column }) => (Array2::zeros((0, 0)), Some(column)),
            information => (information?.covariance(), None),
        };
        Ok(Self {
            covariance,
            dependent_column,
            loss: point.loss,
            null_loss,
            total_weight: loss.costs.iter().sum(),
            sketch: Sketch::of(design),
            typical_changes: typical_changes(design, &loss.costs),
        })
    }
}

fn typical_changes(design: &Design<'_>, weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    let others = design.transposed_map(weights, |value| f64::from(value != 0.0 && value != 1.0));
    let (sums, squares) = (design.transposed(weights), design.diagonal(weights));
    let deviation = |at: usize| (squares[at] / total - (sums[at] / total).powi(2)).sqrt();
    let change = |at: usize| {
        Some(deviation(at)).filter(|deviation| others[at] > 0.0 && deviation.is_normal()).unwrap_or(1.0)
    };
    (1..design.size()).map(change).collect()
}

/// The coefficient table and goodness-of-fit measures of a logistic regression, like R's `summary(glm(…))`. It prints
/// as a table.
///
/// Every vector has the intercept first, if there is one, and then one entry per column. With more than two classes,
/// the first class is the [reference](Self::with_reference_class), as in R's `multinom`: that layout is repeated for each other class, with its
/// differences from the reference.
///
/// Tests and intervals are Wald's, and sample weights count as numbers of rows. [`Diagnostics`](super::Diagnostics) has
/// robust standard errors, profile intervals and residuals.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let mut model = LogisticRegression::new().with_c(f64::INFINITY);
/// model.fit_weighted(&array![[0.0], [0.0], [1.0], [1.0]], [0, 1, 0, 1], [3.0, 1.0, 1.0, 3.0])?;
/// let inference = model.inference()?.with_feature_names(["treated"])?;
/// assert!((inference.odds_ratios()[1] - 9.0).abs() < 1e-6);
/// println!("{inference}");
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "summary.glm")]
#[derive(Clone, Debug)]
pub struct Inference {
    estimates: Array1<f64>,
    pub(super) has_intercept: bool,
    column_names: Vec<String>,
    /// The names of the classes, in the model's order.
    pub(super) class_names: Vec<String>,
    /// The index of the reference class.
    reference: usize,
    kind: Kind,
    pub(super) errors: Errors,
    statistics: Statistics,
}

impl Inference {
    pub(super) fn new(
        model: &LinearModel,
        classes: &[impl Label],
        statistics: &Statistics,
        kind: Kind,
    ) -> Result<Self> {
        if let Some(column) = statistics.dependent_column {
            return Err(Error::Collinear { column });
        }
        let (outputs, width) = model.coefficients.dim();
        let has_intercept = statistics.covariance.nrows() > width * contrasts(outputs);
        let of_output = |output: usize| -> Array1<f64> {
            let intercept = has_intercept.then_some(model.intercepts[output]);
            intercept.into_iter().chain(model.coefficients.row(output).iter().copied()).collect()
        };
        let estimates = match outputs {
            1 => of_output(0),
            _ => (1..outputs).flat_map(|output| of_output(output) - of_output(0)).collect(),
        };
        let name = |class| print::unquoted(&format!("{class:?}"));
        Ok(Self {
            estimates,
            has_intercept,
            column_names: (0..width).map(|column| format!("x{column}")).collect(),
            class_names: classes.iter().map(name).collect(),
            reference: 0,
            kind,
            errors: Errors::Model,
            statistics: statistics.clone(),
        })
    }

    pub(super) fn with_covariance(&self, covariance: Array2<f64>, errors: Errors) -> Self {
        let mut other = Self { errors, ..self.clone() };
        other.statistics.covariance = covariance;
        other
    }

    pub(super) fn feature_names(&self) -> &[String] {
        &self.column_names
    }

    #[cfg(feature = "plot")]
    pub(crate) fn is_intercept(&self, at: usize) -> bool {
        self.has_intercept && at.is_multiple_of(self.column_names.len() + 1)
    }

    pub(super) fn refuse_firth(&self) -> Result<()> {
        let what = "Firth's fit does not maximise the likelihood, so it has no likelihood-ratio test";
        if self.kind.is_firth {
            Err(Error::unsupported(what, "use `Diagnostics::profile_intervals`"))
        } else {
            Ok(())
        }
    }

    pub(super) fn has_class_weights(&self) -> bool {
        self.kind.has_class_weights
    }

    /// Returns an error if the fit has class weights. `what` names the result that would wrongly count them as rows.
    pub(super) fn refuse_class_weights(&self, what: &str) -> Result<()> {
        if self.kind.has_class_weights {
            let what = format!("class weights add no rows, so {what} would be wrong");
            return Err(Error::unsupported(what, "use `Diagnostics::robust`, or fit without class weights"));
        }
        Ok(())
    }

    /// The indices of the classes that have estimates, in their order.
    pub(super) fn other_classes(&self) -> impl Iterator<Item = usize> {
        (0..self.class_names.len()).filter(|&class| class != self.reference)
    }

    /// A typical change of the column of estimate `at`: 1 for an indicator, and otherwise its standard deviation.
    #[cfg(feature = "plot")]
    pub(crate) fn typical_change(&self, at: usize) -> f64 {
        let first = usize::from(self.has_intercept);
        let column = (at % (self.column_names.len() + first)).checked_sub(first);
        column.and_then(|column| self.statistics.typical_changes.get(column).copied()).unwrap_or(1.0)
    }

    /// The same fit with `class` as the reference class, like `relevel` in R. Each other class then has the log-odds against
    /// it.
    ///
    /// # Errors
    /// [`Error::UnknownClass`] if the model has no such class.
    #[doc(alias = "relevel")]
    pub fn with_reference_class(self, class: impl Label) -> Result<Self> {
        let reference = index_among(&self.class_names, print::unquoted(&format!("{class:?}")).as_str())?;
        let (count, size) = (self.estimates.len(), self.estimates.len() / (self.class_names.len() - 1));
        let mut change = Array2::zeros((count, count));
        for (new, class) in (0..self.class_names.len()).filter(|&class| class != reference).enumerate() {
            for (old, other) in self.other_classes().enumerate() {
                let factor = f64::from(other == class) - f64::from(other == reference);
                (0..size).for_each(|at| change[[new * size + at, old * size + at]] = factor);
            }
        }
        let covariance = product(product(change.view(), self.covariance()).view(), change.t());
        Ok(Self {
            estimates: change.dot(&self.estimates),
            reference,
            ..self.with_covariance(covariance, self.errors)
        })
    }

    /// The name of each estimate. With more than two classes, each has the form `class: column`.
    pub fn names(&self) -> Vec<String> {
        let columns =
            || self.has_intercept.then(|| "(intercept)".into()).into_iter().chain(self.column_names.clone());
        if self.class_names.len() == 2 {
            return columns().collect();
        }
        self.other_classes()
            .map(|class| &self.class_names[class])
            .flat_map(|class| columns().map(move |column| format!("{class}: {column}")))
            .collect()
    }

    /// The likelihood-ratio test of this model against a `smaller` one, which was fitted on the same rows with a subset
    /// of the columns.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if either model is Firth's fit or has class weights, or if the models are not nested.
    /// They are not nested if `smaller` has at least as many parameters, fits better, was fitted on different rows, or
    /// has a column that this model lacks.
    #[doc(alias("anova", "lrtest"))]
    pub fn likelihood_ratio_test(&self, smaller: &Self) -> Result<RatioTest> {
        self.refuse_firth().and(smaller.refuse_firth())?;
        [self, smaller].iter().try_for_each(|fit| fit.refuse_class_weights("a likelihood-ratio test"))?;
        let [own, other] = [&self.statistics, &smaller.statistics];
        let differ = |a: f64, b: f64| (a - b).abs() > ROUNDING * a;
        let has_other_rows = differ(own.total_weight, other.total_weight)
            || self.class_names.len() != smaller.class_names.len()
            || (self.has_intercept == smaller.has_intercept && differ(own.null_loss, other.null_loss));
        let degrees_of_freedom = self.estimates.len().saturating_sub(smaller.estimates.len());
        let (what, hint) = if has_other_rows {
            ("the two models were fitted on different rows", "drop the rows with a missing value from both")
        } else if degrees_of_freedom == 0 || other.loss < own.loss * (1.0 - ROUNDING) {
            (
                "the smaller model is not nested in this one",
                "call this on the larger, which must have the same rows and all the columns of the other",
            )
        } else if !self.statistics.sketch.spans(&smaller.statistics.sketch) {
            (
                "the smaller model has a column that this one lacks, or was fitted on different rows",
                "fit both on the same rows in the same order, and give the larger every column of the smaller",
            )
        } else {
            return Ok(RatioTest { statistic: 2.0 * (other.loss - own.loss).max(0.0), degrees_of_freedom });
        };
        Err(Error::unsupported(what, hint))
    }

    /// Sets the names of the columns, for the printed table and [`Self::names`].
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] if there is not one name per column.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let column_names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        require_length("feature names", column_names.len(), self.column_names.len())?;
        Ok(Self { column_names, ..self })
    }

    /// The estimated intercept, if there is one, and coefficients, in the order of [`Self::names`].
    #[doc(alias("coef", "params"))]
    pub fn estimates(&self) -> ArrayView1<'_, f64> {
        self.estimates.view()
    }

    /// The covariance matrix of the estimates: the inverse of the Hessian, or the sandwich estimate for a robust or
    /// clustered table.
    #[doc(alias("vcov", "cov_params"))]
    pub fn covariance(&self) -> ArrayView2<'_, f64> {
        self.statistics.covariance.view()
    }

    /// The standard error of each estimate: the square root of its diagonal entry in [`Self::covariance`].
    #[doc(alias = "bse")]
    pub fn standard_errors(&self) -> Array1<f64> {
        self.covariance().diag().mapv(f64::sqrt)
    }

    /// The Wald z statistic of each estimate: the estimate divided by its standard error.
    pub fn z_values(&self) -> Array1<f64> {
        &self.estimates / self.standard_errors()
    }

    /// The two-sided p-value of the Wald test that each estimate is 0.
    pub fn p_values(&self) -> Array1<f64> {
        self.z_values().mapv(two_sided_p)
    }

    /// The lower and upper bound of each estimate's Wald confidence interval, at a `level` such as 0.95.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `level` is not strictly between 0 and 1.
    #[doc(alias("confint.default", "conf_int"))]
    pub fn confidence_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        let half_widths = self.standard_errors() * critical_value(level)?;
        Ok(self
            .estimates
            .iter()
            .zip(half_widths)
            .map(|(estimate, half)| (estimate - half, estimate + half))
            .collect())
    }

    /// The odds ratio of each estimate, which is its exponential.
    pub fn odds_ratios(&self) -> Array1<f64> {
        self.estimates.mapv(f64::exp)
    }

    /// The lower and upper bound of each odds ratio's Wald confidence interval, at a `level` such as 0.95.
    ///
    /// # Errors
    /// [`Error::InvalidParameter`] if `level` is not strictly between 0 and 1.
    pub fn odds_ratio_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        Ok(self.confidence_intervals(level)?.into_iter().map(|(low, high)| (low.exp(), high.exp())).collect())
    }

    /// The log-likelihood of the fit.
    #[doc(alias = "logLik")]
    pub fn log_likelihood(&self) -> f64 {
        -self.statistics.loss
    }

    /// The residual deviance of the fit: −2 times the log-likelihood.
    pub fn deviance(&self) -> f64 {
        2.0 * self.statistics.loss
    }

    /// The deviance of the null model, which uses none of the columns.
    pub fn null_deviance(&self) -> f64 {
        2.0 * self.statistics.null_loss
    }

    /// Akaike's information criterion: the deviance plus twice the number of estimates.
    pub fn aic(&self) -> f64 {
        self.deviance() + 2.0 * self.estimates.len() as f64
    }

    /// The Bayesian information criterion: the deviance plus ln(total weight) times the number of estimates.
    pub fn bic(&self) -> f64 {
        self.deviance() + self.statistics.total_weight.ln() * self.estimates.len() as f64
    }
}

impl fmt::Display for Inference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![
            ["", "estimate", "std. error", "z", "p", "2.5%", "97.5%", "odds ratio"]
                .map(String::from)
                .to_vec(),
        ];
        let names = self.names().into_iter();
        let bounds = self.confidence_intervals(0.95).map_err(|_| fmt::Error)?;
        for (name, ((&estimate, error), (low, high))) in
            names.zip(self.estimates.iter().zip(self.standard_errors()).zip(bounds))
        {
            let z = estimate / error;
            let cells = [estimate, error, z, two_sided_p(z), low, high].map(print::number);
            rows.push([&[name][..], &cells, &[print::ratio(estimate.exp())]].concat());
        }
        print::table(f, 1, &rows)?;
        let others =
            if self.class_names.len() == 2 { &self.class_names[1 - self.reference] } else { "each class" };
        write!(f, "\n\nlog-odds of {others} against {}, ", self.class_names[self.reference])?;
        write!(f, "with {}", self.errors)?;
        if self.kind.has_class_weights {
            // With class weights, the likelihood is not a measure of fit, so it is not printed.
            return write!(f, "\n{} estimates, with class weights", self.estimates.len());
        }
        write!(
            f,
            "\n{} rows, {} estimates",
            print::count(self.statistics.total_weight),
            self.estimates.len()
        )?;
        write!(f, "\nlog-likelihood {:.2}, deviance {:.2}, ", self.log_likelihood(), self.deviance())?;
        write!(f, "null deviance {:.2}, AIC {:.2}, BIC {:.2}", self.null_deviance(), self.aic(), self.bic())
    }
}
