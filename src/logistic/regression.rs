//! The public [`LogisticRegression`] type: its settings, fitting and prediction.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::{
    Inference, Solver,
    inference::{Kind, Statistics},
    separation::MAX_EXACT_SIZE,
    stream::Stream,
    training::{Options, Trained, Trainer, is_small_enough, train, with_trainer},
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        linear_model::{LinearModel, linear_settings},
        samples::Samples,
        scores::{Scores, log_probabilities, log_sigmoid},
        settings::{Regularization, Settings, common_settings},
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

/// Logistic regression: binary for two classes, and multinomial (softmax) for more.
///
/// It minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · −ln(probability of the true class), where r is the [L1
/// ratio](Self::with_l1_ratio). The intercept is not penalised, and C = ∞ means no penalty. The solvers converge
/// without scaled columns, but the penalty itself depends on the units of the columns.
///
/// The optimality measure is the relative duality gap: a proven bound on how far the objective is above its minimum, as
/// a fraction of the objective.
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
#[doc(alias("glm", "glmnet", "multinom", "logit", "MaxEnt"))]
#[derive(Clone, Debug)]
pub struct LogisticRegression<L> {
    pub(crate) settings: Settings<L>,
    pub(crate) options: Options,
    pub(crate) fitted: Option<Fitted<L>>,
}

/// The fitted state of a [`LogisticRegression`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
pub(crate) struct Fitted<L> {
    pub classes: Classes<L>,
    pub model: LinearModel,
    pub report: Option<FitReport>,
    pub statistics: Option<Statistics>,
    /// Whether each class has its own sigmoid, as in a model imported from LIBLINEAR. Otherwise a softmax is used.
    pub one_vs_rest: bool,
    /// The state that `partial_fit` carries from one chunk to the next.
    #[cfg_attr(feature = "serde", serde(default))]
    pub stream: Option<Stream>,
}

impl<L> Fitted<L> {
    /// Wraps the classes and the coefficients of a model, with no fit report, statistics or stream state.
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
            offsets: Vec::new(),
        };
        Self { settings: Settings::default(), options, fitted: None }
    }
}

impl<L: Label> LogisticRegression<L> {
    /// Creates an unfitted model with an L2 penalty, C = 1 and an intercept.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a model that is ready to predict from known parameters.
    ///
    /// `classes` must be in ascending order. For two classes, give one row of `coefficients` and one value in
    /// `intercepts`. For more classes, give one of each per class.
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
    /// - [`Error::InvalidParameter`] if `classes` are not strictly ascending, `coefficients` has no columns, or a value
    ///   is NaN or infinite.
    /// - [`Error::OneClass`] if there is only one class.
    /// - [`Error::LengthMismatch`] if the number of coefficient rows or of intercepts does not match the classes.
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

    /// Sets whether to use Firth's penalised likelihood, which needs two classes. It has less bias in small samples,
    /// and gives finite coefficients even if the classes are separated.
    ///
    /// Firth's penalty is half the log-determinant of the Fisher information. It replaces any other penalty: turning it
    /// on sets C = ∞, and setting C afterwards turns it off.
    ///
    /// The penalty is not concave, so [`FitReport::converged`] proves only a stationary point. If a row has a high
    /// leverage there can be several, and the fit keeps the best that it reaches from nine starting points. The
    /// optimality measure is the increase in log-likelihood that is expected from one more step.
    ///
    /// ```
    /// use maxmargin::{ndarray::array, prelude::*};
    ///
    /// let mut model = LogisticRegression::new().with_firth(true);
    /// model.fit(&array![[0.0], [0.0], [1.0], [1.0]], [0, 0, 1, 1])?;
    /// assert!((model.inference()?.odds_ratios()[1] - 25.0).abs() < 1e-4);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias("logistf", "brglm"))]
    #[must_use]
    pub fn with_firth(self, firth: bool) -> Self {
        let model = if firth { self.with_c(f64::INFINITY) } else { self };
        model.changed(|model| model.options.firth = firth)
    }

    /// Whether the model uses Firth's penalised likelihood. See [`Self::with_firth`].
    pub fn firth(&self) -> bool {
        self.options.firth
    }

    /// Makes [`Solver::GradientDescent`] use a fixed `step_size` instead of a line search.
    ///
    /// The step size multiplies the gradient of the objective, in the parameterisation that was chosen with
    /// [`Regularization`](crate::Regularization). With `mean_lambda` it is therefore the usual learning rate.
    #[doc(alias("learning_rate", "eta0"))]
    #[must_use]
    pub fn with_step_size(self, step_size: f64) -> Self {
        self.changed(|model| model.options.step_size = Some(step_size))
    }

    /// Sets the `coefficients` and `intercepts` from which a fit starts. They have one row and one value for two
    /// classes, and otherwise one of each per class.
    ///
    /// Unless a fixed step size is set, they are ignored if they fit worse than a model with no coefficients. Firth's
    /// fit always ignores them, and `partial_fit` returns an error if they are set.
    #[doc(alias("warm_start", "coef_init"))]
    #[must_use]
    pub fn with_warm_start(self, coefficients: Array2<f64>, intercepts: Array1<f64>) -> Self {
        self.changed(|model| model.options.warm_start = Some(LinearModel::new(coefficients, intercepts)))
    }

    /// The fixed step size of gradient descent, if one was set.
    pub fn step_size(&self) -> Option<f64> {
        self.options.step_size
    }

    /// The relative duality gap at which a fit counts as converged.
    ///
    /// The default is 1e-6 with a penalty, and 1e-10 without one, because an unpenalised fit is usually run for precise
    /// coefficients. For Firth's fit, the tolerance bounds the increase in log-likelihood that is expected from one
    /// more step.
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance.unwrap_or(if self.regularization().to_c(1.0).is_finite() {
            1e-6
        } else {
            1e-10
        })
    }

    /// The natural logarithm of each class's probability for each row of `x`. It stays finite where
    /// [`predict_proba`](Classifier::predict_proba) rounds to 0.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns from the training data.
    /// - [`Error::NonFiniteFeature`] if a value of `x` is NaN or infinite, and [`Error::Overflow`] if a score
    ///   overflows.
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

    /// The standard errors, Wald tests, confidence intervals and goodness-of-fit measures of an unpenalised fit (C = ∞)
    /// or of Firth's fit.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::Unsupported`] if the fit has a finite C or did not converge, or if the model was built from
    ///   coefficients or loaded without its standard errors.
    /// - [`Error::Unsupported`] if the fit has class weights, because the usual standard errors would count them as
    ///   extra rows. Use [`Diagnostics::robust`](super::Diagnostics::robust) instead.
    /// - [`Error::TooLarge`] if (columns + 1) × (classes − 1) is more than 2,001.
    /// - [`Error::Collinear`] if a column is constant or a linear combination of earlier columns.
    #[doc(alias = "summary")]
    pub fn inference(&self) -> Result<Inference> {
        let inference = self.weighted_inference()?;
        inference.refuse_class_weights("the usual standard errors").map(|()| inference)
    }

    /// Builds the inference table, treating all weights, including class weights, as counts of rows.
    pub(super) fn weighted_inference(&self) -> Result<Inference> {
        let Fitted { classes, model, report, statistics, .. } = self.fitted()?;
        let (what, hint) = match (statistics, report) {
            (Some(statistics), _) => {
                return Inference::new(
                    model,
                    classes,
                    statistics,
                    Kind {
                        is_firth: self.options.firth,
                        has_class_weights: self.class_weights().is_nonuniform(),
                    },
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

    /// Fits a regularisation path: one fitted copy of this model for each C in `c_values`. Each fit starts from the
    /// previous solution, which is fastest if the values are in ascending order.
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
    /// The first error that [`fit`](Classifier::fit) gives for any C. These include [`Error::LengthMismatch`],
    /// [`Error::NonFiniteFeature`] and [`Error::OneClass`] for invalid data, [`Error::InvalidParameter`] for a C or
    /// another setting out of range, [`Error::Separation`] for separated classes with C = ∞, and
    /// [`Error::NotConverged`] for a fit that stops far from the optimum.
    #[doc(alias("regularization_path", "Cs"))]
    pub fn path(
        &self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        c_values: impl IntoIterator<Item = f64>,
    ) -> Result<Vec<Self>> {
        self.path_on_samples(&Samples::new(x.as_features(), y)?, c_values)
    }

    /// Fits one copy of this model for each C in `c_values`, with one of `weights` for each row. Each fit starts from
    /// the previous solution, which is fastest if the values are in ascending order.
    ///
    /// # Errors
    /// [`Error::InvalidWeight`] if a weight is negative or not finite, [`Error::LengthMismatch`] if there is not one
    /// weight per row, and the errors of [`Self::path`] for invalid data, invalid settings or a failed fit.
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
        let samples = &*self.settings.class_weights.kept(samples)?;
        let rows = TrainingRows::in_memory(&samples.rows);
        let mut models = Vec::from_iter(c_values.into_iter().map(|c| self.clone().with_c(c)));
        let is_unpenalised = |model: &Self| model.settings.regularization == Regularization::c(f64::INFINITY);
        let mut start = self.options.warm_start.clone();
        for models in models.chunk_by_mut(|a, b| is_unpenalised(a) == is_unpenalised(b)) {
            let (options, is_unpenalised) = (models[0].options.clone(), is_unpenalised(&models[0]));
            let fit_all = |trainer: &mut Trainer<'_>| {
                models.iter_mut().try_for_each(|model| {
                    let trained =
                        trainer.fit(model.settings.resolve(samples, model.tolerance())?, start.as_ref())?;
                    model.keep(&samples.classes, trained).map(drop)
                })
            };
            in_pool(|| with_trainer(&rows, &options, is_unpenalised, fit_all))?;
            start = models.last().and_then(|last| last.fitted.as_ref()).map(|last| last.model.clone());
        }
        Ok(models)
    }

    /// Stores a trained model, unless its solver stopped by itself far from the optimum.
    pub(super) fn keep(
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
        Ok(report.warn_if_unconverged("LogisticRegression"))
    }

    /// Updates the model with one more chunk of a stream. `classes` lists every label that the stream can contain, and
    /// must be the same in every call.
    ///
    /// The result approximates a fit on all rows seen so far, so a row that is passed twice counts twice. Earlier
    /// chunks are summarised by the Hessian of their loss: the full matrix for up to 500 parameters, and only its
    /// diagonal beyond that. The diagonal is supplemented by the Hessian's rows for the intercept and for columns of a
    /// much larger scale than the others, such as a timestamp.
    ///
    /// The distance from the optimum is unknown, so the report has no optimality measure. For an exact fit, use
    /// [`fit_shard`](Classifier::fit_shard).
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
    /// - [`Error::UnknownClass`] if a label is not in `classes`.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns from the earlier chunks.
    /// - [`Error::LengthMismatch`], [`Error::NonFiniteFeature`] or [`Error::InvalidLabel`] if the chunk is invalid.
    /// - [`Error::Unsupported`] for C = ∞, an L1 penalty, balanced class weights, a solver other than [`Solver::Auto`],
    ///   a step size or a warm start.
    /// - [`Error::Unsupported`] if the model was not fitted by `partial_fit` with the same `classes`, or if the stream
    ///   is sorted by class, which would make the model forget the earlier classes.
    pub fn partial_fit(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        classes: impl AsVector<Elem = L>,
    ) -> Result<FitReport> {
        self.learn_chunk(Samples::chunk(x.as_features(), y.as_vector(), None, classes.as_vector())?)
    }

    /// Updates the model with one more chunk of a stream, with one of `weights` for each row. `classes` lists every
    /// label that the stream can contain. [`Self::partial_fit`] describes the method.
    ///
    /// # Errors
    /// [`Error::InvalidWeight`] if a weight is negative or not finite, [`Error::LengthMismatch`] if there is not one
    /// weight per row, and the errors of [`Self::partial_fit`] for an invalid chunk or unsupported settings.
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
        let samples = &*self.settings.class_weights.kept(samples)?;
        let settings = self.settings.resolve(samples, self.tolerance())?;
        let (rows, options) = (TrainingRows::in_memory(&samples.rows), &self.options);
        let trained = in_pool(|| train(&rows, settings, options, options.warm_start.as_ref()))?;
        self.keep(&samples.classes, trained)
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let trained = shard.local.run_on_all_ranks(|communicator| {
            let settings =
                self.settings.resolve_on_shard(shard, communicator, self.tolerance(), &self.options)?;
            let rows = TrainingRows::on_shard(&shard.local, communicator, shard.classes.len());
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

/// Prints the settings on one line, followed by the fit report if there is one.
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
