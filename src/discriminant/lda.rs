//! The public [`Lda`] type: its settings, fitting, prediction and projection.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::{
    covariance::{Shrinkage, covariance_settings, scatters},
    pooled::Pooled,
};
use crate::{
    classifier::{
        Classifier,
        description::{Description, display_description},
        fit_plan::{FitPlan, Internal},
        linear_model::LinearModel,
        priors::{Priors, log_prior, posterior_probabilities, prior_settings},
        samples::Samples,
        scores::Scores,
        settings::{fitted_accessors, fitted_state},
    },
    error::{Result, require},
    formula::{self, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{
        Matrix,
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    numeric::gemm::product,
    report::FitReport,
    util::{memory::require_memory, parallel::in_pool},
};

/// Linear discriminant analysis: normally distributed classes with one pooled covariance. See the [module
/// documentation](super) for the mathematics.
///
/// Constant columns, collinear columns and more columns than rows are all accepted, because the model uses only the
/// directions that have within-class variance. A direction whose variance is only rounding error, such as the sum of
/// fractions that add up to 1, is left out unless the class means clearly differ along it. A column that is constant
/// within each class but differs between classes is an error, whose message suggests shrinkage. Priors do not change
/// the pooled covariance.
///
/// ```
/// use maxmargin::{datasets, discriminant::Lda, metrics::accuracy, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut lda = Lda::new();
/// lda.fit(&x, &y)?;
/// assert_eq!(accuracy(&y, lda.predict(&x)?)?, 0.98);
/// assert_eq!(lda.transform(&x)?.ncols(), 2);
/// # Ok::<(), maxmargin::Error>(())
/// ```
///
/// It is also a [pipeline step](crate::preprocessing::Transformer) that projects the rows onto the discriminants. Its
/// own classes are then the indices of the pipeline's classes.
///
/// ```
/// use maxmargin::{datasets, discriminant::Lda, metrics::accuracy, neighbors::Knn, prelude::*};
///
/// let (x, y) = datasets::digits();
/// let mut model = Pipeline::new(Lda::new(), Knn::new());
/// model.fit(&x, &y)?;
/// assert!(accuracy(&y, model.predict(&x)?)? > 0.97);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "LinearDiscriminantAnalysis")]
#[derive(Clone, Debug)]
pub struct Lda<L> {
    priors: Priors,
    shrinkage: Shrinkage,
    components: Option<usize>,
    fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
struct Fitted<L> {
    classes: Classes<L>,
    means: Array2<f64>,
    shrinkages: Vec<f64>,
    model: LinearModel,
    /// The projection of `transform`, with one output per discriminant.
    projection: LinearModel,
    variance_shares: Vec<f64>,
    report: Option<FitReport>,
}

impl<L> Default for Lda<L> {
    fn default() -> Self {
        Self { priors: Priors::default(), shrinkage: Shrinkage::Fixed(0.0), components: None, fitted: None }
    }
}

impl<L: Label> Lda<L> {
    /// Creates an unfitted model with no shrinkage, and with priors estimated from the training data.
    pub fn new() -> Self {
        Self::default()
    }

    fitted_state!(Fitted<L>);
    prior_settings!();
    covariance_settings!();

    /// Sets the maximum number of columns that [`Self::transform`] returns. It never returns more than the number of
    /// input columns, or the number of classes minus one.
    #[doc(alias = "n_components")]
    #[must_use]
    pub fn with_components(self, components: usize) -> Self {
        self.changed(|lda| lda.components = Some(components))
    }

    /// The maximum number of columns that [`Self::transform`] returns, if one was set.
    pub fn components(&self) -> Option<usize> {
        self.components
    }

    /// The coefficients w of the linear scores: one row for two classes, and otherwise one row per class.
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    #[doc(alias = "coef_")]
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.model.coefficients.view())
    }

    /// The intercept b for each row of [`Self::coefficients`].
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    #[doc(alias = "intercept_")]
    pub fn intercepts(&self) -> Result<ArrayView1<'_, f64>> {
        Ok(self.fitted()?.model.intercepts.view())
    }

    /// Fisher's discriminant directions as rows, in descending order of between-class variance. The pooled within-class
    /// variance is 1 along each.
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    #[doc(alias("scalings_", "scaling"))]
    pub fn discriminants(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.projection.coefficients.view())
    }

    /// The fraction of the between-class variance that each discriminant explains.
    ///
    /// # Errors
    /// [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    #[doc(alias = "explained_variance_ratio_")]
    pub fn variance_shares(&self) -> Result<&[f64]> {
        Ok(&self.fitted()?.variance_shares)
    }

    /// Projects each row of `x` onto the [discriminants](Self::discriminants). The origin is the mean of the class
    /// means, weighted by the priors.
    ///
    /// # Errors
    /// - [`Error::NotFitted`](crate::Error::NotFitted) before `fit`.
    /// - [`Error::WidthMismatch`](crate::Error::WidthMismatch) if `x` has a different number of columns from the
    ///   training data.
    /// - [`Error::NonFiniteFeature`](crate::Error::NonFiniteFeature) if a value of `x` is NaN or infinite, and
    ///   [`Error::Overflow`](crate::Error::Overflow) if a result overflows.
    pub fn transform(&self, x: impl AsFeatures) -> Result<Matrix> {
        let x = x.as_features();
        x.validate().and_then(|()| self.project(&x))
    }

    /// The pooled within-class covariance of the rows `x` with the labels `y`, after this model's shrinkage. A fit does not keep
    /// it, because it can be far larger than the model.
    ///
    /// # Errors
    /// The errors of [`Self::fit`] for invalid data, and [`Error::TooLarge`](crate::Error::TooLarge) for more than 8,000 columns.
    #[doc(alias = "covariance_")]
    pub fn covariance_of(&self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<Array2<f64>> {
        let rows = &Samples::new(x.as_features(), y)?.rows;
        let (mut scatters, width) = (scatters(rows, self.shrinkage)?, rows.x.ncols());
        require_memory("the covariance", 4 * width * width + 4 * rows.len())?;
        let (sum, divisor) =
            scatters.try_fold((Array2::zeros((width, width)), 0.0), |(sum, divisor), scatter| {
                scatter.map(|scatter| (sum + scatter.matrix, divisor + scatter.divisor))
            })?;
        Ok(sum / divisor.max(1.0))
    }

    pub(crate) fn project(&self, x: &Features<'_>) -> Result<Matrix> {
        Ok(self.fitted()?.projection.scores(x)?.into())
    }

    // `Classifier` and `Transformer` both have methods with these names. Inherent methods make a call unambiguous.

    /// Fits the model to the rows of `x` and their labels `y`, by calling [`Classifier::fit`].
    ///
    /// # Errors
    /// - [`Error::LengthMismatch`](crate::Error::LengthMismatch),
    ///   [`Error::NonFiniteFeature`](crate::Error::NonFiniteFeature),
    ///   [`Error::InvalidLabel`](crate::Error::InvalidLabel) or [`Error::OneClass`](crate::Error::OneClass) if the data
    ///   is invalid.
    /// - [`Error::InvalidParameter`](crate::Error::InvalidParameter) if the shrinkage, the number of components or a
    ///   prior is out of range, and [`Error::LengthMismatch`](crate::Error::LengthMismatch) if there is not one prior
    ///   per class.
    /// - [`Error::TooLarge`](crate::Error::TooLarge) if both the columns and the rows number more than 8,000.
    /// - [`Error::Unsupported`](crate::Error::Unsupported) if no class has two different rows, if a column or a
    ///   combination of columns is constant within each class but differs between them, or if extreme outliers make
    ///   columns look collinear.
    pub fn fit(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<FitReport> {
        Classifier::fit(self, x, y)
    }

    /// Fits the model to `x` and `y` with one of `weights` for each row, by calling [`Classifier::fit_weighted`].
    ///
    /// # Errors
    /// [`Error::InvalidWeight`](crate::Error::InvalidWeight) if a weight is negative or not finite,
    /// [`Error::LengthMismatch`](crate::Error::LengthMismatch) if there is not one weight per row, and the errors of
    /// [`Self::fit`] for invalid data, invalid settings or a degenerate covariance.
    pub fn fit_weighted(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<FitReport> {
        Classifier::fit_weighted(self, x, y, weights)
    }

    /// The priors, the shrinkage and the number of components, which a search compares between candidates.
    pub(crate) fn settings(&self) -> (Option<Vec<f64>>, Shrinkage, Option<usize>) {
        let Self { priors, shrinkage, components, fitted: _ } = self;
        (priors.0.clone(), *shrinkage, *components)
    }

    /// The name and the settings of the model, as [`Classifier::describe`] returns them.
    pub fn describe(&self) -> Description {
        let description = self.shrinkage.describe(Description::new("Lda"));
        self.priors.describe(description.with_some("components", self.components.map(|count| count as f64)))
    }
}

/// Builds the linear class scores, leaving out the terms that are equal for all classes.
fn linear_model(pooled: &Pooled, priors: &[f64]) -> Result<LinearModel> {
    let mut coefficients = product(pooled.whitened_means.view(), pooled.whitener.view());
    let at_centre = |(mean, &prior): (ArrayView1<'_, f64>, &f64)| log_prior(prior) - mean.dot(&mean) / 2.0;
    let mut at_centre: Array1<f64> = pooled.whitened_means.outer_iter().zip(priors).map(at_centre).collect();
    if priors.len() == 2 {
        coefficients = &coefficients.slice(s![1.., ..]) - &coefficients.slice(s![..1, ..]);
        at_centre = &at_centre.slice(s![1..]) - at_centre[0];
    }
    let intercepts = at_centre - coefficients.dot(&pooled.centre);
    LinearModel::new(coefficients, intercepts).finite()
}

impl<L: Label> Classifier<L> for Lda<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        require(self.components != Some(0), "the number of components", 0, "at least 1")?;
        let rows = &samples.rows;
        let priors = self.priors.of_classes(&samples.classes).probabilities(&rows.class_totals())?;
        let pooled = in_pool(|| Pooled::new(rows, self.shrinkage, &priors))?;
        let model = linear_model(&pooled, &priors)?;
        let count = rows.x.ncols().min(rows.class_count - 1).min(self.components.unwrap_or(usize::MAX));
        let (discriminants, variance_shares) = pooled.discriminants(&priors, count)?;
        let offsets = -discriminants.dot(&pooled.centre);
        self.fitted = Some(Fitted {
            classes: samples.classes.clone(),
            model,
            projection: LinearModel::new(discriminants, offsets).finite()?,
            variance_shares,
            means: pooled.means,
            shrinkages: pooled.shrinkages,
            report: Some(FitReport::closed_form()),
        });
        Ok(FitReport::closed_form())
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        Ok(Scores::from_columns(self.fitted()?.model.scores(x)?))
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan::low_memory()
    }

    fn describe(&self) -> Description {
        Self::describe(self)
    }

    posterior_probabilities!();
    fitted_accessors!();
}

impl<L: Label> formula::Model for Lda<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let scores = formula.linear(x, &self.fitted()?.model)?;
        Ok(formula.posterior(scores))
    }
}

impl<L: Label> formula::Step for Lda<L> {
    fn write_step(&self, formula: &mut Formula, x: Value) -> Result<Value> {
        formula.linear(x, &self.fitted()?.projection)
    }
}

display_description!(Lda);

saved!(Lda<L: Label> { priors: Priors, shrinkage: Shrinkage, components: Option<usize>, fitted: Option<Fitted<L>> }, |lda| {
    lda.fitted.iter().all(|Fitted { classes, means, model, projection, variance_shares, .. }| {
        let width = model.coefficients.ncols();
        model.validate(classes.len()).is_ok()
            && means.dim() == (classes.len(), width)
            && !variance_shares.is_empty()
            && projection.coefficients.dim() == (variance_shares.len(), width)
            && projection.intercepts.len() == variance_shares.len()
    })
});
