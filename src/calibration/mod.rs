//! Probability calibration for any classifier.

mod curve;
mod map;
mod method;

use ndarray::{Array2, ArrayView1};

pub use self::method::Method;
use self::{curve::Curve, map::Input};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        priors::posterior_probabilities,
        refuse_threshold,
        samples::{Rows, Samples},
        samples_for,
        scores::Scores,
    },
    error::{Error, Result},
    formula::{self, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    report::{FitReport, StopReason},
    resampling::{cross_fit::CrossFit, folds::Folds, held_out::HeldOut},
};

/// Gives a model calibrated probabilities, learnt from its scores on held-out folds. The model itself is fitted on all
/// rows. With more than two classes, each is calibrated against the rest and the results are normalised, unless the
/// method is [`Method::Pairwise`].
///
/// It predicts the class with the highest calibrated probability. Its scores are the log-odds for two classes, and for
/// more classes the log-probabilities, up to a constant in each row. To use another threshold, wrap the `Calibrated`
/// model: a threshold inside it is an error.
///
/// With stratified folds, classes may have any number of rows. The only row of a class is never held out.
///
/// ```
/// use maxmargin::{datasets, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut model = Calibrated::new(Svc::new());
/// model.fit(&x, &y)?;
/// assert!(model.predict_proba(&x)?[[0, 0]] > 0.9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[doc(alias = "CalibratedClassifierCV")]
#[derive(Clone, Debug)]
pub struct Calibrated<C> {
    model: C,
    method: Method,
    folds: Folds,
    fitted: Option<Fitted>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Fitted {
    /// One curve for two classes, and otherwise one for each class or each pair of classes.
    curves: Vec<Curve>,
    #[cfg_attr(feature = "serde", serde(default))]
    input: Input,
    report: FitReport,
}

impl<C> Calibrated<C> {
    /// Wraps `model` for calibration, by default with Platt's sigmoid on five stratified folds.
    pub fn new(model: C) -> Self {
        Self { model, method: Method::default(), folds: Folds::default(), fitted: None }
    }

    /// Sets the calibration method. The default is [`Method::Sigmoid`].
    #[must_use]
    pub fn with_method(self, method: Method) -> Self {
        Self { method, fitted: None, ..self }
    }

    /// Sets the folds that give the held-out scores. The default is five stratified folds.
    #[doc(alias = "cv")]
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        Self { folds, fitted: None, ..self }
    }

    /// The calibration method.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The folds that give the held-out scores.
    pub fn folds(&self) -> &Folds {
        &self.folds
    }

    /// The wrapped model.
    #[doc(alias = "estimator")]
    pub fn model(&self) -> &C {
        &self.model
    }

    /// Consumes the wrapper and returns the wrapped model, without its calibration.
    pub fn into_model(self) -> C {
        self.model
    }

    pub(crate) fn converted<D>(self) -> Calibrated<D>
    where
        C: Into<D>,
    {
        let Self { model, method, folds, fitted } = self;
        Calibrated { model: model.into(), method, folds, fitted }
    }

    fn fitted(&self) -> Result<&Fitted> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }
}

impl<C> Calibrated<C> {
    /// Calibrates an already fitted model on rows that it was not trained on. The model is not refitted.
    ///
    /// ```
    /// use maxmargin::{datasets, prelude::*};
    ///
    /// let ((x, y), (new_x, new_y)) = (datasets::moons(200, 0.3, 0), datasets::moons(100, 0.3, 1));
    /// let mut svc = Svc::new();
    /// svc.fit(&x, &y)?;
    /// let mut calibrated = Calibrated::new(svc);
    /// calibrated.calibrate(&new_x, &new_y)?;
    /// assert_eq!(calibrated.predict_proba(&x)?.ncols(), 2);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::NotFitted`] if the wrapped model is not fitted.
    /// - The input errors of [`fit`](Classifier::fit), and [`Error::WidthMismatch`] if `x` has another number of
    ///   columns than the model's training data.
    /// - [`Error::UnknownClass`] if a label is not among the model's classes.
    /// - [`Error::Unsupported`] if one of the model's classes has no row, or if the model has its own threshold.
    /// - [`Error::InvalidScore`] if the model gives a score that is not finite.
    #[doc(alias("prefit", "FrozenEstimator"))]
    pub fn calibrate<L: Label>(&mut self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<()>
    where
        C: Classifier<L>,
    {
        self.calibrate_on(x.as_features(), y.as_vector(), None)
    }

    /// Calibrates an already fitted model on rows that it was not trained on, with a weight for each row. The model is
    /// not refitted.
    ///
    /// # Errors
    /// [`Error::InvalidWeight`] if a weight is negative or not finite, and the errors of [`Self::calibrate`], such as
    /// [`Error::NotFitted`] and [`Error::UnknownClass`].
    pub fn calibrate_weighted<L: Label>(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<()>
    where
        C: Classifier<L>,
    {
        self.calibrate_on(x.as_features(), y.as_vector(), Some(weights.as_vector()))
    }

    fn calibrate_on<L: Label>(
        &mut self,
        x: Features<'_>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
    ) -> Result<()>
    where
        C: Classifier<L>,
    {
        let classes = Classes::given(self.model.classes()?.to_vec())?;
        let samples = samples_for(&self.model, x, y, weights)?;
        let samples = samples.among(classes, "calibrate on rows of the model's classes")?;
        let rows = &samples.rows;
        refuse_threshold("Calibrated", &self.model, &rows.x)?;
        let input = Input::for_model(&self.model, self.method, rows.class_count);
        let all = HeldOut { rows: &Vec::from_iter(0..rows.len()), x: &rows.x, monitor: None };
        let curves = self.curves(
            input,
            &input.curve_inputs(&|x| input.values(&self.model, x, rows.class_count), rows, all)?,
            rows,
            samples.classes(),
        )?;
        let report = self.model.report().cloned().unwrap_or(FitReport::new(StopReason::Converged, 0));
        self.fitted = Some(Fitted { curves, input, report });
        Ok(())
    }

    fn curves(
        &self,
        input: Input,
        curve_inputs: &Array2<f64>,
        rows: &Rows<'_>,
        classes: &[impl Label],
    ) -> Result<Vec<Curve>> {
        if let Some(class) = (0..classes.len()).find(|class| !rows.targets.contains(class)) {
            let what = format!("no row to calibrate on has the class {:?}", classes[class]);
            return Err(Error::unsupported(what, "give some, or use folds that hold some out"));
        }
        input.curves(self.method, curve_inputs, rows)
    }
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for Calibrated<C> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let mut fit = CrossFit::new(&self.model, samples, &self.folds)?;
        refuse_threshold("Calibrated", &fit.model, samples.features())?;
        let Samples { classes, rows: all } = fit.samples.clone();
        let input = Input::for_model(&fit.model, self.method, classes.len());
        let (rows, curve_inputs) = fit.held_out(
            &self.folds,
            |model, x| input.values(model, x, classes.len()),
            |values, held_out| input.curve_inputs(values, &all, held_out),
        )?;
        let curves = self.curves(input, &curve_inputs, &rows, &classes)?;
        let CrossFit { model, report, .. } = fit;
        self.model = model;
        self.fitted = Some(Fitted { curves, input, report: report.clone() });
        Ok(report)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { curves, input, .. } = self.fitted()?;
        input.scores(&self.model, curves, x)
    }

    fn classes(&self) -> Result<&[L]> {
        self.fitted().and_then(|_| self.model.classes())
    }

    posterior_probabilities!();

    fn report(&self) -> Option<&FitReport> {
        Some(&self.fitted.as_ref()?.report)
    }

    fn fit_plan(&self, internal: Internal) -> FitPlan {
        self.model.fit_plan(internal).on_other_samples()
    }

    fn describe(&self) -> Description {
        self.model
            .describe()
            .wrapped_in("Calibrated")
            .with_option_if(self.method != Method::Sigmoid, format!("{:?}", self.method))
    }

    crate::classifier::forward::forward!([model]: is_pairwise, accepts_missing, accepts_records);
}

impl<C: formula::Model> formula::Model for Calibrated<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { curves, input, .. } = self.fitted()?;
        let inner = self.model.write(formula, x)?;
        let scores = input.write_scores(formula, &inner, curves)?;
        Ok(formula.posterior(scores))
    }
}

saved!(Calibrated<C> { model: C, method: Method, folds: Folds, fitted: Option<Fitted> }, |calibrated| {
    calibrated.fitted.as_ref().is_none_or(|fitted| !matches!(fitted.curves.len(), 0 | 2) && fitted.curves.iter().all(Curve::is_valid))
});
