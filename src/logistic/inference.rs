//! Standard errors, tests and intervals for the unpenalised two-class model.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use crate::{
    error::{Error, Result, require_length},
    linalg::normal::{critical_value, two_sided_p},
    optimize::{LinearModel, Newton, Objective, Point},
    text,
};

/// A column that earlier ones explain to within this share is taken to depend on them.
const LEAST_INDEPENDENCE: f64 = 1e-11;

/// What a fit keeps for inference.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Statistics {
    /// With the intercept first, if there is one. Empty if a column is dependent.
    covariance: Array2<f64>,
    dependent_column: Option<usize>,
    loss: f64,
    null_loss: f64,
    total_weight: f64,
}

impl Statistics {
    #[cfg(feature = "serde")]
    pub(super) fn is_sound(&self, model: &LinearModel) -> bool {
        let (outputs, width) = model.coefficients.dim();
        let sized = [(width, width), (width + 1, width + 1)].contains(&self.covariance.dim());
        outputs == 1 && (sized || self.dependent_column.is_some())
    }

    pub(super) fn new(
        objective: &Objective<'_>,
        point: &Point,
        null_loss: f64,
        total_weight: f64,
    ) -> Result<Self> {
        let (factor, _) = Newton::exact(objective, point)?;
        let dependent_column = factor.independence().skip(1).position(|share| share < LEAST_INDEPENDENCE);
        let mut covariance = Array2::zeros((0, 0));
        if dependent_column.is_none() {
            covariance = factor.inverse();
            // Undoes the design's shift, which moved the intercept: first in rows, then in columns.
            for _ in 0..2 {
                for &(column, by) in objective.design.shift() {
                    let other = covariance.row(column as usize + 1).to_owned();
                    covariance.row_mut(0).scaled_add(-by, &other);
                }
                covariance.swap_axes(0, 1);
            }
            let first = usize::from(objective.design.constant == 0.0);
            covariance = covariance.slice_move(s![first.., first..]);
        }
        Ok(Self { covariance, dependent_column, loss: point.loss, null_loss, total_weight })
    }
}

/// What R's `summary(glm(…))` tells about a fit. It prints as a table.
///
/// Every vector has the intercept first, if there is one, and then the columns. Tests and intervals
/// are Wald's, and weights count as numbers of rows.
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
#[derive(Clone, Debug)]
pub struct Inference {
    estimates: Array1<f64>,
    has_intercept: bool,
    column_names: Vec<String>,
    statistics: Statistics,
}

impl Inference {
    pub(super) fn new(model: &LinearModel, statistics: &Statistics) -> Result<Self> {
        if let Some(column) = statistics.dependent_column {
            return Err(Error::Collinear { column });
        }
        let width = model.coefficients.ncols();
        let has_intercept = statistics.covariance.nrows() > width;
        Ok(Self {
            estimates: model
                .intercepts
                .iter()
                .filter(|_| has_intercept)
                .chain(&model.coefficients)
                .copied()
                .collect(),
            has_intercept,
            column_names: (0..width).map(|column| format!("x{column}")).collect(),
            statistics: statistics.clone(),
        })
    }

    /// Names the columns in the printed table.
    ///
    /// # Errors
    /// If there is not one name for each column.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        let column_names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        require_length("feature names", column_names.len(), self.column_names.len())?;
        Ok(Self { column_names, ..self })
    }

    /// The intercept and the coefficients.
    pub fn estimates(&self) -> ArrayView1<'_, f64> {
        self.estimates.view()
    }

    /// The inverse of the Hessian.
    pub fn covariance(&self) -> ArrayView2<'_, f64> {
        self.statistics.covariance.view()
    }

    /// The roots of the covariance's diagonal.
    pub fn standard_errors(&self) -> Array1<f64> {
        self.covariance().diag().mapv(f64::sqrt)
    }

    /// Each estimate over its standard error.
    pub fn z_values(&self) -> Array1<f64> {
        &self.estimates / self.standard_errors()
    }

    /// Two-sided p-values.
    pub fn p_values(&self) -> Array1<f64> {
        self.z_values().mapv(two_sided_p)
    }

    /// The lower and upper bound of each estimate, at a `level` such as 0.95. Their exponentials
    /// bound the odds ratio.
    ///
    /// # Errors
    /// A level that is not between 0 and 1.
    pub fn confidence_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        let half_widths = self.standard_errors() * critical_value(level)?;
        Ok(self
            .estimates
            .iter()
            .zip(half_widths)
            .map(|(estimate, half)| (estimate - half, estimate + half))
            .collect())
    }

    /// The exponential of each estimate.
    pub fn odds_ratios(&self) -> Array1<f64> {
        self.estimates.mapv(f64::exp)
    }

    /// The log-likelihood of the fit.
    pub fn log_likelihood(&self) -> f64 {
        -self.statistics.loss
    }

    /// −2 times the log-likelihood.
    pub fn deviance(&self) -> f64 {
        2.0 * self.statistics.loss
    }

    /// The deviance of the model without any column.
    pub fn null_deviance(&self) -> f64 {
        2.0 * self.statistics.null_loss
    }

    /// Akaike's information criterion.
    pub fn aic(&self) -> f64 {
        self.deviance() + 2.0 * self.estimates.len() as f64
    }

    /// The Bayesian information criterion.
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
        let names = self
            .has_intercept
            .then(|| "(intercept)".to_string())
            .into_iter()
            .chain(self.column_names.clone());
        let bounds = self.confidence_intervals(0.95).map_err(|_| fmt::Error)?;
        for (name, ((&estimate, error), (low, high))) in
            names.zip(self.estimates.iter().zip(self.standard_errors()).zip(bounds))
        {
            let z = estimate / error;
            let cells = [estimate, error, z, two_sided_p(z), low, high, estimate.exp()].map(text::number);
            rows.push([&[name][..], &cells].concat());
        }
        text::table(f, 1, &rows)?;
        write!(f, "\n\nlog-likelihood {:.2}, deviance {:.2}, ", self.log_likelihood(), self.deviance())?;
        write!(f, "null deviance {:.2}, AIC {:.2}, BIC {:.2}", self.null_deviance(), self.aic(), self.bic())
    }
}
