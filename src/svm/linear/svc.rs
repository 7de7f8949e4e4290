//! [`LinearSvc`], the public interface of the linear SVM.

use std::fmt;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::training::{Options, Trained, train};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        linear_model::{LinearModel, linear_settings},
        pairs::against_rest,
        samples::Samples,
        scores::Scores,
        settings::{Settings, common_settings},
        training_rows::TrainingRows,
    },
    error::{Error, Result, require_near_optimum},
    formula::{self, Formula, Outputs, Value},
    labels::classes::{Classes, Label},
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
        hash::sample_fingerprint,
    },
    report::FitReport,
    shard::Shard,
    svm::{Loss, Solver, geometry, subgradient::stream::Stream},
    util::parallel::in_pool,
};

/// A linear support vector classifier, for any number of rows or columns.
///
/// It minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · loss, where r is the L1 ratio. The intercept is not
/// penalised. C = ∞ gives the hard margin. More than two classes are handled one-vs-rest.
///
/// Its counterpart in scikit-learn is `LinearSVC`, whose default loss is the squared hinge. Here it is the hinge.
///
/// The optimality measure is the duality gap: a proven bound on how far the objective is above its
/// minimum, relative to the objective.
///
/// ```
/// use maxmargin::{ndarray::array, prelude::*};
///
/// let mut svm = LinearSvc::new().with_c(f64::INFINITY);
/// svm.fit(&array![[1000.0], [1002.0]], ["near", "over"])?;
/// assert!((svm.margins()?[0] - 2.0).abs() < 1e-6);
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "LinearSVC", alias = "SGDClassifier", alias = "LiblineaR", alias = "liblinear")]
pub struct LinearSvc<L> {
    pub(crate) settings: Settings<L>,
    pub(crate) options: Options,
    pub(crate) fitted: Option<Fitted<L>>,
}

/// The fitted state of a [`LinearSvc`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(bound(deserialize = "L: Label + serde::Deserialize<'de>")))]
pub(crate) struct Fitted<L> {
    pub classes: Classes<L>,
    pub model: LinearModel,
    pub report: Option<FitReport>,
    /// The row indices of the support vectors, and their number in each class. Only `fit` records them.
    pub support: Option<(Vec<usize>, Vec<usize>)>,
    /// A fingerprint of the support vectors, by which a plot checks that it was given the training rows.
    #[cfg_attr(feature = "serde", serde(default))]
    pub support_hash: Option<u64>,
    /// The solver's state between calls of `partial_fit`.
    pub stream: Option<Stream>,
}

impl<L> Fitted<L> {
    /// A fitted state that has only `classes` and `model`: no report, support vectors or stream.
    pub(crate) fn given(classes: Classes<L>, model: LinearModel) -> Self {
        Self { classes, model, report: None, support: None, support_hash: None, stream: None }
    }
}

impl<L> Default for LinearSvc<L> {
    fn default() -> Self {
        let options = Options {
            solver: Solver::Auto,
            loss: Loss::Hinge,
            l1_ratio: 0.0,
            intercept: true,
            error_budget: None,
        };
        Self { settings: Settings::default(), options, fitted: None }
    }
}

impl<L: Label> LinearSvc<L> {
    /// Creates an unfitted model with the hinge loss, an L2 penalty with C = 1, an intercept, and an exact solver.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a model that is ready to predict from known `coefficients` and `intercepts`.
    ///
    /// `classes` must be in ascending order. `coefficients` has a column for each feature. With two classes it has
    /// one row, and a positive score means the second class. With more, it has a row for each class. `intercepts` has
    /// one value for each of those rows.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `classes` is not strictly ascending, `coefficients` has no columns, or a
    ///   coefficient or intercept is not finite.
    /// - [`Error::LengthMismatch`] if the number of rows of `coefficients`, or of `intercepts`, does not suit the
    ///   number of classes.
    /// - [`Error::Empty`] or [`Error::OneClass`] if there are fewer than two classes, and [`Error::TooLarge`] if
    ///   there are too many.
    /// - [`Error::InvalidLabel`] if a class is NaN or cannot be ordered.
    pub fn from_coefficients(
        classes: impl AsVector<Elem = L>,
        coefficients: Array2<f64>,
        intercepts: Array1<f64>,
    ) -> Result<Self> {
        let (classes, model) = LinearModel::given(classes, coefficients, intercepts)?;
        Ok(Self { fitted: Some(Fitted::given(classes, model)), ..Self::new() })
    }

    common_settings!(error_budget);
    linear_settings!();

    /// Sets the loss function: [`Loss::Hinge`] (the default) or [`Loss::SquaredHinge`].
    #[must_use]
    #[doc(alias = "hinge", alias = "squared_hinge")]
    pub fn with_loss(self, loss: Loss) -> Self {
        self.changed(|svm| svm.options.loss = loss)
    }

    /// Fits, for each decision boundary, the widest margin whose weighted slacks sum to at most `budget`.
    ///
    /// The budget replaces C, until C is set again. A budget of 0 gives the hard margin. Any other budget needs a
    /// search over C, and an iteration limit applies to each fit of that search separately.
    #[must_use]
    pub fn with_error_budget(self, budget: f64) -> Self {
        self.changed(|svm| svm.options.error_budget = Some(budget))
    }

    /// The loss function that the fit minimises.
    pub fn loss(&self) -> Loss {
        self.options.loss
    }

    /// The limit on the weighted sum of slacks, if [`with_error_budget`](Self::with_error_budget) has set one.
    pub fn error_budget(&self) -> Option<f64> {
        self.options.error_budget
    }

    /// The relative duality gap that counts as converged. The default is 1e-4 for the hinge, 1e-6 for the squared
    /// hinge, and 1e-2 for the subgradient solver.
    #[doc(alias = "tol")]
    pub fn tolerance(&self) -> f64 {
        self.settings.tolerance.unwrap_or(match self.options.solver {
            Solver::Subgradient(_) => crate::svm::subgradient::TOLERANCE,
            _ => self.loss().default_tolerance(),
        })
    }

    fn support(&self) -> Result<&(Vec<usize>, Vec<usize>)> {
        let unknown = || {
            Error::unsupported(
                "this model has not seen all its training rows at once",
                "use `slacks` on the rows",
            )
        };
        self.fitted()?.support.as_ref().ok_or_else(unknown)
    }

    /// The ascending indices of the training rows that are support vectors of at least one decision boundary. The
    /// model keeps no copy of the rows themselves.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit, and [`Error::Unsupported`] if the model was not fitted on all its rows in
    /// memory: for example, if it comes from `partial_fit`, `fit_shard` or `from_coefficients`.
    #[doc(alias = "support_")]
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(&self.support()?.0)
    }

    /// The number of support vectors in each class.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit, and [`Error::Unsupported`] if the model was not fitted on all its rows in
    /// memory: for example, if it comes from `partial_fit`, `fit_shard` or `from_coefficients`.
    #[doc(alias = "n_support_", alias = "nSV")]
    pub fn support_counts(&self) -> Result<Vec<usize>> {
        Ok(self.support()?.1.clone())
    }

    /// The width 2/‖w‖ of the margin of each decision boundary. It is infinite where w is 0.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before a fit.
    pub fn margins(&self) -> Result<Array1<f64>> {
        Ok(self.coefficients()?.map_axis(Axis(1), |weights| 2.0 / weights.dot(&weights).sqrt()))
    }

    /// Returns [`Error::NotConverged`] for a fit that stopped by itself with a large duality gap. The subgradient
    /// solver is approximate by design, so its fits are always accepted.
    fn require_near_optimum(&self, report: &FitReport) -> Result<()> {
        match self.options.solver {
            Solver::Subgradient(_) => Ok(()),
            _ => require_near_optimum(report, report.optimality(), self.max_iterations()),
        }
    }

    fn boundary_scores(&self, x: Features<'_>) -> Result<Array2<f64>> {
        let model = &self.fitted()?.model;
        x.validate().and_then(|()| model.scores(&x))
    }

    /// The signed distance f(x)/‖w‖ from each row of `x` to each decision boundary, with a column for each boundary.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before a fit.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the training data.
    /// - [`Error::NonFiniteFeature`] if `x` has a NaN or an infinite value.
    /// - [`Error::Undefined`] if w is 0 for some boundary.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the scores do not fit in memory.
    pub fn distances(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        geometry::distances(self.boundary_scores(x.as_features())?, &self.margins()?)
    }

    /// The slack max(0, 1 − y f(x)) of each row of `x`, given its label in `y`, with a column for each decision
    /// boundary.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before a fit.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the training data.
    /// - [`Error::NonFiniteFeature`] if `x` has a NaN or an infinite value.
    /// - [`Error::LengthMismatch`] if `y` does not have one label for each row.
    /// - [`Error::UnknownClass`] if a label is not one of the model's classes.
    /// - [`Error::Overflow`] if a score overflows, and [`Error::OutOfMemory`] if the scores do not fit in memory.
    pub fn slacks(&self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<Array2<f64>> {
        let classes = &self.fitted()?.classes;
        let first = against_rest(classes.len()).start;
        geometry::slacks(self.boundary_scores(x.as_features())?, y.as_vector(), classes, |class, at| {
            Some(class == first + at)
        })
    }

    /// Updates the model with one chunk of a stream, by one pass of the subgradient solver (SGD) over the rows `x` and
    /// their labels `y`. `classes` lists every label that the stream can have, and must be the same in every call.
    ///
    /// The regularisation must be given as a [`mean_lambda`](crate::Regularization::mean_lambda), unless the solver
    /// has been given the stream's [total weight](super::super::Subgradient::with_total_weight).
    /// A column on a far larger scale than the others, such as a timestamp, is learnt and penalised as if it had their
    /// scale. One chunk cannot show how near the optimum is, so the report has no optimality measure.
    ///
    /// ```
    /// use maxmargin::{Regularization, datasets, metrics::accuracy, prelude::*};
    ///
    /// let chunk = |seed| datasets::blobs(500, &[[0.0, 0.0], [4.0, 4.0]], 1.0, seed);
    /// let mut svm = LinearSvc::new().with_regularization(Regularization::mean_lambda(1e-3));
    /// for (x, y) in (0..10).map(chunk) {
    ///     svm.partial_fit(&x, &y, [0, 1])?;
    /// }
    /// let (x, y) = chunk(10);
    /// assert!(accuracy(&y, svm.predict(&x)?)? > 0.98);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Error::Empty`], [`Error::LengthMismatch`], [`Error::NonFiniteFeature`] or [`Error::InvalidLabel`] if the
    ///   chunk is empty, has the wrong number of labels, has a feature that is not finite, or has a NaN label.
    /// - [`Error::WidthMismatch`] if `x` has a different number of columns than the first chunk.
    /// - [`Error::UnknownClass`] if a label is not in `classes`, and [`Error::OneClass`] if that has only one class.
    /// - [`Error::InvalidParameter`] if a setting is out of range.
    /// - [`Error::Unsupported`] if a setting needs all rows at once or another solver, or if the model was fitted in
    ///   another way or with other `classes`. A stream that is sorted by class also gives this error, because the
    ///   model would forget the earlier classes.
    /// - [`Error::Diverged`] or [`Error::Overflow`] if the coefficients overflow, with a given or with the automatic
    ///   step size.
    /// - [`Error::Cancelled`] if the progress callback cancels the fit, and [`Error::OutOfMemory`] if memory runs out.
    pub fn partial_fit(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        classes: impl AsVector<Elem = L>,
    ) -> Result<FitReport> {
        self.learn_chunk(Samples::chunk(x.as_features(), y.as_vector(), None, classes.as_vector())?)
    }

    /// Updates the model with one chunk of a stream, by one pass of the subgradient solver (SGD) over the rows `x`,
    /// their labels `y` and their sample `weights`. `classes` lists every label that the stream can have, and must be
    /// the same in every call. [`partial_fit`](Self::partial_fit) describes the settings that a stream needs.
    ///
    /// # Errors
    /// [`Error::InvalidWeight`] if a weight is negative or not finite, [`Error::LengthMismatch`] if there is not one
    /// weight for each row, and every error of [`partial_fit`](Self::partial_fit).
    #[doc(alias = "sample_weight")]
    pub fn partial_fit_weighted(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        classes: impl AsVector<Elem = L>,
    ) -> Result<FitReport> {
        self.learn_chunk(Samples::chunk(
            x.as_features(),
            y.as_vector(),
            Some(weights.as_vector()),
            classes.as_vector(),
        )?)
    }

    fn learn_chunk(&mut self, chunk: Samples<'_, L>) -> Result<FitReport> {
        let config = match &self.options.solver {
            Solver::Subgradient(config) => config.clone(),
            Solver::Auto => Default::default(),
            _ => {
                return Err(Error::unsupported(
                    "only the subgradient solver learns from chunks",
                    "use `Solver::Subgradient`",
                ));
            }
        };
        let settings = self.settings.resolve_chunk(&chunk, self.tolerance())?;
        let stream = match &self.fitted {
            None => None,
            Some(Fitted { stream: Some(stream), classes, .. }) if *classes == chunk.classes => {
                Some(stream.clone())
            }
            Some(_) => return Err(Error::not_this_stream()),
        };
        Options { solver: Solver::Subgradient(config.clone()), ..self.options }.validate(&settings)?;
        let (stream, model, report) =
            Stream::learn(stream, &chunk, &settings, &config, self.l1_ratio(), self.has_intercept())?;
        let fitted = Fitted::given(chunk.classes, model);
        self.fitted = Some(Fitted { report: Some(report.clone()), stream: Some(stream), ..fitted });
        Ok(report)
    }
}

impl<L: Label> Classifier<L> for LinearSvc<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let samples = &*self.settings.class_weights.kept(samples)?;
        let settings = self.settings.resolve(samples, self.tolerance())?;
        let rows = &samples.rows;
        let options = &self.options;
        let name = |error, class| samples.classes.against_rest_context(error, class);
        let Trained { model, support, report } =
            in_pool(|| train(&TrainingRows::in_memory(rows), settings, options, &name))?;
        self.require_near_optimum(&report)?;
        let mut counts = vec![0; rows.class_count];
        support.iter().for_each(|&row| counts[rows.targets[row]] += 1);
        let support_hash = sample_fingerprint(&rows.x, &support);
        let support = Some((support.into_iter().map(|row| rows.origins[row]).collect(), counts));
        self.fitted = Some(Fitted {
            classes: samples.classes.clone(),
            model,
            report: Some(report.clone()),
            support,
            support_hash,
            stream: None,
        });
        Ok(report.warn_if_unconverged("LinearSvc"))
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let Trained { model, report, .. } = shard.local.run_on_all_ranks(|communicator| {
            let settings =
                self.settings.resolve_on_shard(shard, communicator, self.tolerance(), &self.options)?;
            let rows = TrainingRows::on_shard(&shard.local, communicator, shard.classes.len());
            train(&rows, settings, &self.options, &|error, class| {
                shard.classes.against_rest_context(error, class)
            })
        })?;
        self.require_near_optimum(&report)?;
        self.fitted =
            Some(Fitted { report: Some(report.clone()), ..Fitted::given(shard.classes.clone(), model) });
        Ok(report.warn_if_unconverged("LinearSvc"))
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let Fitted { classes, model, .. } = self.fitted()?;
        Ok(Scores::from_columns(model.scores(x)?).with_file_order(&classes.file_order))
    }

    fn support_rows_in(&self, x: &Features<'_>, _: Internal) -> Option<&[usize]> {
        let rows = self.support_indices().ok()?;
        let hash = sample_fingerprint(x, rows);
        Some(if hash.is_some() && self.fitted().ok()?.support_hash == hash { rows } else { &[] })
    }

    fn fit_plan(&self, _: Internal) -> FitPlan {
        let key = self.error_budget().is_none().then(|| self.options.path_key());
        FitPlan { path: self.settings.path_position(key), ..FitPlan::low_memory() }
    }

    fn describe(&self) -> Description {
        let name = match self.loss() {
            Loss::Hinge => "LinearSvc",
            Loss::SquaredHinge => "LinearSvc (squared hinge)",
        };
        let description = match (Description::new(name), self.error_budget()) {
            (description, Some(budget)) => description.with_parameter("error_budget", budget),
            (description, None) => self.settings.describe(description),
        };
        self.settings
            .describe_rest(description, self.options.solver.option())
            .with_default("l1_ratio", self.l1_ratio(), 0.0)
            .with_option_if(!self.options.intercept, "no intercept")
    }

    crate::classifier::settings::fitted_accessors!();
}

/// Prints the settings on one line, followed by the outcome of the fit if the model is fitted.
impl<L: Label> fmt::Display for LinearSvc<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summarize(f)
    }
}

impl<L: Label> formula::Model for LinearSvc<L> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        let Fitted { classes, model, .. } = self.fitted()?;
        Ok(Outputs::new(formula.linear(x, model)?, &classes.file_order))
    }
}

saved!(LinearSvc<L: Label> { settings: Settings<L>, options: Options, fitted: Option<Fitted<L>> }, |svm| {
    svm.fitted.iter().all(|Fitted { classes, model, support, stream, .. }| {
        model.validate(classes.len()).is_ok()
            && support.iter().all(|support| support.1.len() == classes.len())
            && stream.iter().all(|stream| stream.is_valid(model))
    })
});
