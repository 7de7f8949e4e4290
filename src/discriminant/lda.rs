//! Linear discriminant analysis as users see it.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::{
    covariance::{Shrinkage, covariance_settings},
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
        settings::{fit_keeping, fitted_accessors},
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
    util::parallel::in_pool,
};

/// Linear discriminant analysis: normal classes with one covariance. See the [module](super) for the mathematics.
///
/// Constant and collinear columns are fine, and so are more columns than rows: the model works in the directions in
/// which the rows of a class vary. That leaves out a direction in which they vary only by rounding, as fractions that sum to 1 do,
/// unless the means clearly differ along it. A column that is constant within each class but differs between them is an error that asks
/// for shrinkage. Priors do not change the pooled covariance.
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
/// It is also a [step](crate::preprocessing::Transformer) that projects the rows. Its classes are then the indices of the
/// pipeline's.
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
    /// An output for each discriminant.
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
    /// No shrinkage, and the priors of the data.
    pub fn new() -> Self {
        Self::default()
    }

    fit_keeping!(Fitted<L>);
    prior_settings!();
    covariance_settings!();

    /// Sets the most columns of [`Self::transform`]. There are never more than the columns, or the classes less one.
    #[must_use]
    pub fn with_components(self, components: usize) -> Self {
        self.changed(|lda| lda.components = Some(components))
    }

    /// The most columns of [`Self::transform`], if that was set.
    pub fn components(&self) -> Option<usize> {
        self.components
    }

    /// w: one row for two classes, or else a row for each class.
    ///
    /// # Errors
    /// No fit.
    pub fn coefficients(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.model.coefficients.view())
    }

    /// b, for each row of [`Self::coefficients`].
    ///
    /// # Errors
    /// No fit.
    pub fn intercepts(&self) -> Result<ArrayView1<'_, f64>> {
        Ok(self.fitted()?.model.intercepts.view())
    }

    /// Fisher's discriminants as rows, the best first. The classes have a pooled variance of 1 along each.
    ///
    /// # Errors
    /// No fit.
    pub fn discriminants(&self) -> Result<ArrayView2<'_, f64>> {
        Ok(self.fitted()?.projection.coefficients.view())
    }

    /// The share of the variance between the classes that each discriminant has.
    ///
    /// # Errors
    /// No fit.
    pub fn variance_shares(&self) -> Result<&[f64]> {
        Ok(&self.fitted()?.variance_shares)
    }

    /// The place of each row along the [discriminants](Self::discriminants), measured from the mean of the classes.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function).
    pub fn transform(&self, x: impl AsFeatures) -> Result<Matrix> {
        let x = x.as_features();
        x.validate().and_then(|()| self.project(&x))
    }

    pub(crate) fn project(&self, x: &Features<'_>) -> Result<Matrix> {
        Ok(self.fitted()?.projection.scores(x)?.into())
    }

    // A step has methods of these names too, and a call would not know which is meant.

    /// [`Classifier::fit`].
    ///
    /// # Errors
    /// As that.
    pub fn fit(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<FitReport> {
        Classifier::fit(self, x, y)
    }

    /// [`Classifier::fit_weighted`].
    ///
    /// # Errors
    /// As that.
    pub fn fit_weighted(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<FitReport> {
        Classifier::fit_weighted(self, x, y, weights)
    }

    /// All settings, which a search compares.
    pub(crate) fn settings(&self) -> (Option<Vec<f64>>, Shrinkage, Option<usize>) {
        let Self { priors, shrinkage, components, fitted: _ } = self;
        (priors.0.clone(), *shrinkage, *components)
    }

    /// [`Classifier::describe`].
    pub fn describe(&self) -> Description {
        let description = self.shrinkage.describe(Description::new("Lda"));
        self.priors.describe(description.with_some("components", self.components.map(|count| count as f64)))
    }
}

/// The scores, without what all classes have in common.
fn linear_model(pooled: &Pooled, priors: &[f64]) -> Result<LinearModel> {
    let mut coefficients = product(pooled.white_means.view(), pooled.whitener.view());
    let at_centre = |(mean, &prior): (ArrayView1<'_, f64>, &f64)| log_prior(prior) - mean.dot(&mean) / 2.0;
    let mut at_centre: Array1<f64> = pooled.white_means.outer_iter().zip(priors).map(at_centre).collect();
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
        let priors = self.priors.of_classes(&samples.classes).shares(&rows.class_totals())?;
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
