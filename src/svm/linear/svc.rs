//! The linear SVM as users see it.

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
/// It minimises (1 − r)/2 · ‖w‖² + r · ‖w‖₁ + C · Σ weight · loss, with a free intercept. C = ∞ asks
/// for the hard margin. Many classes are handled one-vs-rest.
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
pub struct LinearSvc<L> {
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
    /// The rows of the support vectors, and their number in each class.
    pub support: Option<(Vec<usize>, Vec<usize>)>,
    /// By this, a plot knows the support vectors again.
    #[cfg_attr(feature = "serde", serde(default))]
    pub support_hash: Option<u64>,
    pub stream: Option<Stream>,
}

impl<L> Fitted<L> {
    /// With nothing known of how the model came about.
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
    /// The hinge loss, an L2 penalty with C = 1, an intercept, and an exact solver.
    pub fn new() -> Self {
        Self::default()
    }

    /// A model that is ready to predict. See
    /// [`LogisticRegression::from_coefficients`](crate::logistic::LogisticRegression::from_coefficients).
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

    common_settings!(error_budget);
    linear_settings!();

    /// Sets the loss.
    #[must_use]
    pub fn with_loss(self, loss: Loss) -> Self {
        self.changed(|svm| svm.options.loss = loss)
    }

    /// Asks for the widest margin whose weighted slacks sum to at most `budget`, for each boundary.
    /// This takes the place of C, until that is set again. A budget of 0 is the hard margin. Any other
    /// takes a search over C, and an iteration limit holds for each fit of that.
    #[must_use]
    pub fn with_error_budget(self, budget: f64) -> Self {
        self.changed(|svm| svm.options.error_budget = Some(budget))
    }

    /// The loss.
    pub fn loss(&self) -> Loss {
        self.options.loss
    }

    /// The error budget, if one was set.
    pub fn error_budget(&self) -> Option<f64> {
        self.options.error_budget
    }

    /// The relative duality gap that counts as converged. The default is 1e-4 for the hinge, 1e-6
    /// for the squared hinge, and 1e-2 for the subgradient solver.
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

    /// The rows of the training input that are support vectors of some boundary, ascending. The
    /// model keeps no copy of them.
    ///
    /// # Errors
    /// Unless the model comes from `fit`.
    pub fn support_indices(&self) -> Result<&[usize]> {
        Ok(&self.support()?.0)
    }

    /// The number of support vectors in each class.
    ///
    /// # Errors
    /// Unless the model comes from `fit`.
    pub fn support_counts(&self) -> Result<Vec<usize>> {
        Ok(self.support()?.1.clone())
    }

    /// The width 2/‖w‖ of each boundary's margin.
    ///
    /// # Errors
    /// No fit.
    pub fn margins(&self) -> Result<Array1<f64>> {
        Ok(self.coefficients()?.map_axis(Axis(1), |weights| 2.0 / weights.dot(&weights).sqrt()))
    }

    /// The subgradient solver is approximate by design, so its fits are always kept.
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

    /// The signed distance f(x)/‖w‖ to each boundary.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function), or a model without a margin.
    pub fn distances(&self, x: impl AsFeatures) -> Result<Array2<f64>> {
        geometry::distances(self.boundary_scores(x.as_features())?, &self.margins()?)
    }

    /// The slack max(0, 1 − y f(x)) of each row for each boundary.
    ///
    /// # Errors
    /// As [`decision_function`](Classifier::decision_function), or labels that do not fit the rows or the classes.
    pub fn slacks(&self, x: impl AsFeatures, y: impl AsVector<Elem = L>) -> Result<Array2<f64>> {
        let classes = &self.fitted()?.classes;
        let first = against_rest(classes.len()).start;
        geometry::slacks(self.boundary_scores(x.as_features())?, y.as_vector(), classes, |class, at| {
            Some(class == first + at)
        })
    }

    /// Makes one pass of the subgradient solver over a chunk of a stream. `classes` are all the
    /// labels that the stream can have, and must be the same in every call.
    ///
    /// The strength must be a [`mean_lambda`](crate::Regularization::mean_lambda), or else the
    /// solver must be told the stream's [total weight](super::super::Subgradient::with_total_weight).
    /// A column that dwarfs the others, such as a timestamp, is learnt and penalised as if it had their size.
    /// No chunk shows how near the optimum is, so the report has no optimality measure.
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
        Ok(report.warned("LinearSvc"))
    }

    fn fit_shard(&mut self, shard: &Shard<'_, L>) -> Result<FitReport> {
        let Trained { model, report, .. } = shard.part.together(|communicator| {
            let settings =
                self.settings.resolve_on_shard(shard, communicator, self.tolerance(), &self.options)?;
            let rows = TrainingRows::on_shard(&shard.part, communicator, shard.classes.len());
            train(&rows, settings, &self.options, &|error, class| {
                shard.classes.against_rest_context(error, class)
            })
        })?;
        self.require_near_optimum(&report)?;
        self.fitted =
            Some(Fitted { report: Some(report.clone()), ..Fitted::given(shard.classes.clone(), model) });
        Ok(report.warned("LinearSvc"))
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

/// The settings on one line and then, if there is a fit, how it ended.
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
