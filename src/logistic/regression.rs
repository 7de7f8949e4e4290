//! Logistic regression as users see it.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::{
    Inference, Solver,
    inference::{Kind, Statistics},
    separation::MAX_EXACT_SIZE,
    stream::Stream,
    training::{Options, Trained, is_small_enough, train},
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        linear_model::{LinearModel, linear_settings},
        samples::Samples,
        scores::{Scores, log_probabilities, log_sigmoid},
        settings::{Settings, common_settings},
        training_rows::TrainingRows,
    },
    error::{Error, Result, require_near_optimum},
    formula::{self, Formula, Function, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    report::FitReport,
    shard::Shard,
    util::parallel::in_pool,
};

/// Logistic regression, with a softmax for more than two classes.
///
/// It minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · −ln(probability of the true class),
/// with a free intercept. C = ∞ means no penalty. Columns need no scaling to converge, though the
/// penalty itself depends on their units.
///
/// The optimality measure is the duality gap: a proven bound on how far the objective is above its
/// minimum, relative to the objective.
///
/// ```
/// use maxmargin::{datasets, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let mut model = LogisticRegression::new().with_c(10.0);
/// assert!(model.fit(&x, &y)?.converged());
/// assert!(model.predict_proba(&x)?[[0, 0]] > 0.99);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LogisticRegression<L> {
    pub(crate) settings: Settings<L>,
    pub(crate) options: Options,
    pub(crate) fitted: Option<Fitted<L>>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
pub(crate) struct Fitted<L> {
    pub classes: Classes<L>,
    pub model: LinearModel,
    pub report: Option<FitReport>,
    pub statistics: Option<Statistics>,
    /// Whether each class has a sigmoid of its own, as in a model from LIBLINEAR, and not a softmax.
    pub one_vs_rest: bool,
    /// What `partial_fit` carries from chunk to chunk.
    #[cfg_attr(feature = "serde", serde(default))]
    pub stream: Option<Stream>,
}

impl<L> Fitted<L> {
    /// With nothing known of how the model came about.
    pub(crate) fn given(classes: Classes<L>, model: LinearModel) -> Self {
        Self { classes, model, report: None, statistics: None, one_vs_rest: false, stream: None }
    }
}

impl<L> Default for LogisticRegression<L> {
    fn default() -> Self {
        let options = Options {
            solver: Solver::Auto,
            step_size: None,
            l1_ratio: 0.0,
            intercept: true,
            warm_start: None,
            firth: false,
        };
        Self { settings: Settings::default(), options, fitted: None }
    }
}

impl<L: Label> LogisticRegression<L> {
    /// An L2 penalty with C = 1, and an intercept.
    pub fn new() -> Self {
        Self::default()
    }

    /// A model that is ready to predict. `classes` ascend. There is one row of coefficients and one
    /// intercept for two classes, or else one for each class.
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*};
    ///
    /// let model = LogisticRegression::from_coefficients(["no", "yes"], array![[2.0]], array![-1.0])?;
    /// assert_eq!(model.predict(&array![[0.0], [1.0]])?, array!["no", "yes"]);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// Classes that do not ascend, shapes that do not fit, or a value that is not finite.
    pub fn from_coefficients(
        classes: impl AsVector<Elem = L>,
        coefficients: Array2<f64>,
        intercepts: Array1<f64>,
    ) -> Result<Self> {
        let (classes, model) = LinearModel::given(classes, coefficients, intercepts)?;
        Ok(Self { fitted: Some(Fitted::given(classes, model)), ..Self::new() })
    }

    common_settings!(firth);
    linear_settings!();

    /// Sets whether this is Firth's fit of two classes, until C is set again. Its penalty, half the log of the determinant of the
    /// information, takes the place of any other: turning it on sets C = ∞. It has less bias where rows are few, and is
    /// finite where the classes are separated.
    ///
    /// The penalty is not concave, so [`FitReport::converged`] proves only a stationary point. Where a row has a high leverage there can be
    /// several, and the fit keeps the best of those that it reaches from nine starts. The optimality measure is the gain
    /// of log-likelihood that one more step is expected to bring.
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*};
    ///
    /// let mut model = LogisticRegression::new().with_firth(true);
    /// model.fit(&array![[0.0], [0.0], [1.0], [1.0]], [0, 0, 1, 1])?;
    /// assert!((model.inference()?.odds_ratios()[1] - 25.0).abs() < 1e-4);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[must_use]
    pub fn with_firth(self, firth: bool) -> Self {
        let model = if firth { self.with_c(f64::INFINITY) } else { self };
        model.changed(|model| model.options.firth = firth)
    }

    /// Whether this is Firth's fit.
    pub fn firth(&self) -> bool {
        self.options.firth
    }

    /// Gives [`Solver::GradientDescent`] a fixed step in place of its line search. The step
    /// multiplies the gradient of the objective as the [`Regularization`](crate::Regularization)
    /// spells it, so with `mean_lambda` it is the usual learning rate.
    #[must_use]
    pub fn with_step_size(self, step_size: f64) -> Self {
        self.changed(|model| model.options.step_size = Some(step_size))
    }

    /// Starts a fit from these values, shaped as for [`Self::from_coefficients`]. Without a fixed step,
    /// they are passed over where they fit worse than no coefficients at all. Firth's fit ignores them, and `partial_fit`
    /// refuses them.
    #[must_use]
    pub fn with_warm_start(self, coefficients: Array2<f64>, intercepts: Array1<f64>) -> Self {
        self.changed(|model| model.options.warm_start = Some(LinearModel::new(coefficients, intercepts)))
    }

    /// The fixed step of gradient descent, if one was set.
    pub fn step_size(&self) -> Option<f64> {
        self.options.step_size
    }

    /// The relative duality gap that counts as converged. The default is 1e-6, and 1e-10
    /// without a penalty, where the digits of the coefficients are what is wanted. For Firth's fit it bounds the gain
    /// that one more step is expected to bring.
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance.unwrap_or(if self.regularization().to_c(1.0).is_finite() {
            1e-6
        } else {
            1e-10
        })
    }

    /// The natural logarithms of [`predict_proba`](Classifier::predict_proba), which stay finite
    /// where a probability rounds to 0.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function).
    pub fn predict_log_proba(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        self.log_probabilities(self.decision_function(x)?)
    }

    fn log_probabilities(&self, scores: Scores) -> Result<Array2<f64>> {
        let sigmoids = self.fitted()?.one_vs_rest && scores.class_count() > 2;
        Ok(log_probabilities(if sigmoids {
            Scores::per_class(scores.into_matrix().mapv_into(log_sigmoid))
        } else {
            scores
        }))
    }

    /// Standard errors, tests, intervals and measures of fit.
    ///
    /// # Errors
    /// Unless this is a converged fit with C = ∞ or Firth's, with (columns + 1) × (classes − 1) at most 2,001; or if a
    /// column depends on the others. Class weights are refused too, as they add no rows: [`Diagnostics::robust`](super::Diagnostics::robust) is
    /// right for those.
    pub fn inference(&self) -> Result<Inference> {
        let inference = self.weighted_inference()?;
        inference.refuse_class_weights("the usual standard errors").map(|()| inference)
    }

    /// The table as if every weight were a count of rows.
    pub(super) fn weighted_inference(&self) -> Result<Inference> {
        let Fitted { classes, model, report, statistics, .. } = self.fitted()?;
        let (what, hint) = match (statistics, report) {
            (Some(statistics), _) => {
                return Inference::new(
                    model,
                    classes,
                    statistics,
                    Kind { is_firth: self.options.firth, has_class_weights: self.class_weights().reweigh() },
                );
            }
            (_, None) => (
                "the model was not fitted here, so it has no standard errors".into(),
                "fit it `with_c(f64::INFINITY)`",
            ),
            _ if self.regularization().to_c(1.0).is_finite() => {
                ("inference needs a fit without a penalty".into(), "fit `with_c(f64::INFINITY)`")
            }
            _ if !is_small_enough(model.coefficients.ncols(), classes.len()) => {
                return Err(Error::too_large(
                    "estimates for inference, with the intercepts",
                    MAX_EXACT_SIZE,
                    "select columns or merge classes first",
                ));
            }
            (_, Some(report)) if !report.converged() => (
                format!("inference needs the optimum, but the fit {report}"),
                "centre a column before taking its powers, and fit again",
            ),
            _ => {
                ("the model was saved without the standard errors of its many classes".into(), "fit it again")
            }
        };
        Err(Error::unsupported(what, hint))
    }

    /// A fitted copy of this model for each value of C. Each fit starts from the one before, which
    /// is quickest if the values ascend.
    ///
    /// ```
    /// use maxmargin::{datasets, prelude::*};
    ///
    /// let (x, y) = datasets::iris();
    /// let path = LogisticRegression::new().with_l1_ratio(1.0).path(&x, &y, [0.001, 0.1, 10.0])?;
    /// assert!(path[0].coefficients()?.iter().all(|&w| w == 0.0));
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`fit`](Classifier::fit).
    pub fn path(
        &self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        c_values: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<Self>> {
        self.path_on_samples(&Samples::new(x.as_features(), y)?, c_values)
    }

    /// [`Self::path`], with a weight for each row.
    ///
    /// # Errors
    /// As [`fit_weighted`](Classifier::fit_weighted).
    pub fn path_weighted(
        &self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        c_values: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<Self>> {
        self.path_on_samples(&Samples::weighted(x.as_features(), y, weights)?, c_values)
    }

    fn path_on_samples(
        &self,
        samples: &Samples<'_, L>,
        c_values: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<Self>> {
        let mut models: Vec<Self> = Vec::new();
        for c in c_values {
            let mut model = self.clone().with_c(c);
            model.fit_from(
                samples,
                models.last().and_then(|last| last.fitted.as_ref()).map(|last| &last.model),
            )?;
            models.push(model);
        }
        Ok(models)
    }

    fn fit_from(&mut self, samples: &Samples<'_, L>, start: Option<&LinearModel>) -> Result<FitReport> {
        let samples = &*self.settings.class_weights.kept(samples)?;
        let settings = self.settings.resolve(samples, self.tolerance())?;
        let start = start.or(self.options.warm_start.as_ref());
        let rows = &samples.rows;
        let options = &self.options;
        let trained = in_pool(|| train(&TrainingRows::in_memory(rows), settings, options, start))?;
        self.keep(&samples.classes, trained)
    }

    fn keep(
        &mut self,
        classes: &Classes<L>,
        Trained { model, report, statistics }: Trained,
    ) -> Result<FitReport> {
        require_near_optimum(&report, report.optimality(), self.max_iterations())?;
        self.fitted = Some(Fitted {
            report: Some(report.clone()),
            statistics,
            ..Fitted::given(classes.clone(), model)
        });
        Ok(report.warned("LogisticRegression"))
    }

    /// Learns from one more chunk of a stream. `classes` are all the labels that the stream can have, and must be the same in
    /// every call.
    ///
    /// The model comes near to the fit of all rows so far, so rows that come again count twice. It remembers the earlier chunks
    /// by their curvature: all of it up to 500 coefficients, and only its diagonal beyond. The diagonal is completed for the intercept and
    /// for columns that dwarf the others, such as a timestamp.
    /// Nothing shows how near the optimum is, so the report has no optimality measure. [`fit_shard`](Classifier::fit_shard) is exact.
    ///
    /// ```
    /// use maxmargin::{datasets, metrics::accuracy, prelude::*};
    ///
    /// let chunk = |seed| datasets::blobs(500, &[[0.0, 0.0], [4.0, 4.0]], 1.0, seed);
    /// let mut model = LogisticRegression::new();
    /// for (x, y) in (0..10).map(chunk) {
    ///     model.partial_fit(&x, &y, [0, 1])?;
    /// }
    /// let (x, y) = chunk(10);
    /// assert!(accuracy(&y, model.predict(&x)?)? > 0.98);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// Bad input, a label that is not among `classes`, settings that need all rows at once, or a
    /// model that was fitted in another way. A stream that is sorted by class is refused, as the model would forget the earlier classes.
    pub fn partial_fit(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        classes: impl AsVector<Elem = L>,
    ) -> Result<FitReport> {
        self.learn_chunk(Samples::chunk(x.as_features(), y.as_vector(), None, classes.as_vector())?)
    }

    /// [`Self::partial_fit`], with a weight for each row.
    ///
    /// # Errors
    /// As [`Self::partial_fit`], or a weight that is negative or not finite.
    pub fn partial_fit_weighted(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        classes: impl AsVector<Elem = L>,
    ) -> Result<FitReport> {
        let weights = Some(weights.as_vector());
        self.learn_chunk(Samples::chunk(x.as_features(), y.as_vector(), weights, classes.as_vector())?)
    }

    fn learn_chunk(&mut self, chunk: Samples<'_, L>) -> Result<FitReport> {
        let settings = self.settings.resolve_chunk(&chunk, self.tolerance())?;
        let earlier = match &self.fitted {
            None => None,
            Some(Fitted { stream: Some(stream), classes, .. }) if *classes == chunk.classes => Some(stream),
            Some(_) => return Err(Error::not_this_stream()),
        };
        let (stream, model, report) = Stream::learn(earlier, &chunk, settings, &self.options)?;
        let fitted = Fitted::given(chunk.classes, model);
        self.fitted = Some(Fitted { report: Some(report.clone()), stream: Some(stream), ..fitted });
        Ok(report)
    }
}

impl<L: Label> Classifier<L> for LogisticRegression<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        self.fit_from(samples, None)
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let trained = shard.part.together(|communicator| {
            let settings =
                self.settings.resolve_on_shard(shard, communicator, self.tolerance(), &self.options)?;
            let rows = TrainingRows::on_shard(&shard.part, communicator, shard.classes.len());
            train(&rows, settings, &self.options, self.options.warm_start.as_ref())
        })?;
        self.keep(&shard.classes, trained)
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { classes, model, .. } = self.fitted()?;
        Ok(Scores::from_columns(model.scores(x)?).with_file_order(&classes.file_order))
    }

    fn probabilities_of_features(&self, x: &Features<'_>) -> Result<Array2<f64>> {
        Ok(self.log_probabilities(self.score_features(x)?)?.mapv_into(f64::exp))
    }

    fn supports_probabilities(&self) -> bool {
        true
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        FitPlan { path: self.settings.path_position(self.options.path_key()), ..FitPlan::low_memory() }
    }

    fn describe(&self) -> Description {
        let description = self.settings.describe(Description::new("LogisticRegression"));
        let solver =
            Some(self.solver()).filter(|solver| **solver != Solver::Auto).map(|solver| format!("{solver:?}"));
        self.settings
            .describe_rest(description, solver)
            .with_default("l1_ratio", self.l1_ratio(), 0.0)
            .with_some("step_size", self.step_size())
            .with_option_if(!self.options.intercept, "no intercept")
            .with_option_if(self.options.firth, "Firth")
    }

    crate::classifier::settings::fitted_accessors!();
}

/// The settings on one line and then, if there is a fit, how it ended.
impl<L: Label> fmt::Display for LogisticRegression<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summarize(f)
    }
}

impl<L: Label> formula::Model for LogisticRegression<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { classes, model, one_vs_rest, .. } = self.fitted()?;
        let scores = formula.linear(x, model)?;
        let has_sigmoids = *one_vs_rest && classes.len() > 2;
        let logarithms = if has_sigmoids { formula.map(scores, Function::LogSigmoid) } else { scores };
        Ok(Outputs {
            probabilities: Some(formula.softmax(logarithms)),
            ..Outputs::new(scores, &classes.file_order)
        })
    }
}

saved!(LogisticRegression<L: Label> { settings: Settings<L>, options: Options, fitted: Option<Fitted<L>> }, |regression| {
    regression.fitted.iter().all(|Fitted { classes, model, statistics, stream, .. }| {
        model.validate(classes.len()).is_ok()
            && statistics.iter().all(|statistics| statistics.is_valid(model))
            && stream.iter().all(|stream| stream.is_valid(model))
    })
});
