//! Inference that needs the training rows: robust standard errors, tests of terms, profile intervals and residuals.

use std::hash::Hash;

use ndarray::{Array1, ArrayView1};

use super::{
    inference::{Errors, Inference},
    information::Information,
    likelihood::{Likelihood, Prior},
    local_maxima::local_maxima,
    loss::LogLoss,
    marginal_effects::MarginalEffects,
    profile,
    ratio_test::{RatioTest, TermTests},
    regression::LogisticRegression,
    terms::{Term, outermost_terms},
    training::{Options, train},
};
use crate::{
    classifier::{
        linear_model::LinearModel,
        samples::{Rows, Samples},
        scores::log_sigmoid,
        settings::Resolved,
        training_rows::TrainingRows,
    },
    error::{Error, Result, require, require_length},
    labels::classes::Label,
    linalg::{
        as_vector::AsVector,
        columns::select_columns,
        features::{AsFeatures, Features},
    },
    numeric::{distributions::critical_value, vector::dot},
    optimize::{Design, Objective, OffsetLimit, Penalty, Point},
    progress::Monitor,
    resampling::folds::numbered,
};

/// The relative tolerance within which the given rows must reproduce the fit's log-likelihood to be accepted as the
/// training rows.
const LOSS_TOLERANCE: f64 = 1e-7;
/// A leverage that is nearer to 1 than this is 1 but for rounding.
const MIN_LEVERAGE_REMAINDER: f64 = 1e-10;

/// A fitted [`LogisticRegression`] together with its training rows. It gives robust and clustered standard errors,
/// profile intervals, tests of terms, residuals and leverages.
///
/// Sample weights count as numbers of rows (frequency weights), but class weights do not. For a fit with class weights,
/// use the robust or the clustered standard errors: likelihood-ratio tests and profile intervals return an error.
/// Per-row results are 0 for a row of weight 0.
///
/// ```
/// use maxmargin::{datasets, prelude::*};
///
/// let (x, y) = datasets::moons(200, 0.3, 0);
/// let mut model = LogisticRegression::new().with_c(f64::INFINITY);
/// model.fit(&x, &y)?;
/// let diagnostics = model.diagnostics(&x, &y)?.with_feature_names(["across", "up"])?;
/// println!("{}\n{}", diagnostics.robust()?, diagnostics.term_tests()?);
/// assert!((diagnostics.leverages()?.sum() - 3.0).abs() < 1e-9);
/// # Ok::<(), maxmargin::Error>(())
/// ```
pub struct Diagnostics<'a> {
    rows: Rows<'a>,
    settings: Resolved,
    options: Options,
    model: &'a LinearModel,
    inference: Inference,
}

impl std::fmt::Debug for Diagnostics<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Diagnostics").field("inference", &self.inference).finish_non_exhaustive()
    }
}

impl<L: Label> LogisticRegression<L> {
    /// Prepares the [`Diagnostics`] of an unpenalised fit or of Firth's fit: the results that
    /// [`inference`](Self::inference) cannot give without the training data. `x` and `y` must be that data.
    ///
    /// # Errors
    /// - [`Error::NotFitted`] before `fit`.
    /// - [`Error::Unsupported`] if the fit has a finite C, did not converge or has no stored standard errors.
    /// - [`Error::TooLarge`] if (columns + 1) × (classes − 1) is more than 2,001.
    /// - [`Error::Collinear`] if a column is constant or a linear combination of earlier columns.
    /// - [`Error::WidthMismatch`], [`Error::UnknownClass`] or [`Error::Unsupported`] if the columns, the labels or the
    ///   log-likelihood show that `x` and `y` are not the training data.
    pub fn diagnostics<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(x.as_features(), y.as_vector(), None, None)
    }

    /// Prepares the [`Diagnostics`] of a fit with sample weights. `x`, `y` and `weights` must be those of the fit.
    ///
    /// # Errors
    /// [`Error::InvalidWeight`] if a weight is negative or not finite, [`Error::LengthMismatch`] if there is not one
    /// weight per row, and the errors of [`Self::diagnostics`] for a fit without inference or for other data than the
    /// fit's.
    pub fn diagnostics_weighted<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(x.as_features(), y.as_vector(), Some(weights.as_vector()), None)
    }

    /// Prepares the [`Diagnostics`] of a [fit with offsets](Self::fit_with_offsets). `x`, `y` and `offsets` must be those of
    /// the fit.
    ///
    /// # Errors
    /// The errors of [`Self::diagnostics`], and those of [`Self::fit_with_offsets`] for invalid offsets.
    pub fn diagnostics_with_offsets<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(x.as_features(), y.as_vector(), None, Some(offsets.as_vector()))
    }

    /// Prepares the [`Diagnostics`] of a fit with sample weights and offsets. All arguments must be those of the fit.
    ///
    /// # Errors
    /// The errors of [`Self::diagnostics_weighted`], and those of [`Self::fit_with_offsets`] for invalid offsets.
    pub fn diagnostics_weighted_with_offsets<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        offsets: impl AsVector<Elem = f64>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(
            x.as_features(),
            y.as_vector(),
            Some(weights.as_vector()),
            Some(offsets.as_vector()),
        )
    }

    fn diagnostics_on<'a>(
        &'a self,
        x: Features<'a>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
        offsets: Option<ArrayView1<'_, f64>>,
    ) -> Result<Diagnostics<'a>> {
        let inference = self.weighted_inference()?;
        let fitted = self.fitted.as_ref().ok_or(Error::NotFitted)?;
        x.check_width(fitted.model.coefficients.ncols())?;
        let samples = Samples::checked(x, y, weights, false)?;
        let samples = self.class_weights().kept(&samples)?.into_owned();
        let classes = fitted.classes.clone().with_dropped(samples.classes.dropped.iter());
        let samples = samples.among(classes, "give the rows of the fit")?;
        let settings = self.settings.resolve(&samples, self.tolerance())?;
        let options = offsets.map_or_else(
            || Ok(self.options.clone()),
            |offsets| self.options.with_offsets(offsets, &samples.rows),
        )?;
        let mut diagnostics =
            Diagnostics { rows: samples.rows, settings, options, model: &fitted.model, inference };
        let loss = diagnostics.at_fit(|_, point| Ok(point.loss))?;
        if (loss + diagnostics.inference.log_likelihood()).abs() > LOSS_TOLERANCE * loss {
            return Err(Error::unsupported(
                "these are not the rows that the model was fitted on",
                "give the training rows, with their labels, weights and offsets",
            ));
        }
        if diagnostics.inference.has_class_weights() {
            diagnostics.inference = diagnostics.robust()?;
        }
        Ok(diagnostics)
    }
}

impl Diagnostics<'_> {
    /// Sets the names of the columns. [`Self::term_tests`] tests together all columns that are named `term` or
    /// `term=level` for the same `term`.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] if there is not one name per column.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        Ok(Self { inference: self.inference.with_feature_names(names)?, ..self })
    }

    /// The coefficient table. It has model-based standard errors, or [robust](Self::robust) ones if the fit has class
    /// weights.
    pub fn inference(&self) -> &Inference {
        &self.inference
    }

    /// Calls `work` with the likelihood of the training rows and its point at the fitted coefficients.
    fn at_fit<T>(&self, work: impl FnOnce(Likelihood<'_>, Point) -> Result<T>) -> Result<T> {
        let Self { rows, settings, options, model, .. } = self;
        let monitor = Monitor::new(&settings.progress, 1, None);
        let design = &Design::new(rows.x.clone(), options.intercept, OffsetLimit::ROUNDING, &monitor);
        let loss = &LogLoss {
            classes: rows.class_count,
            targets: rows.targets.clone(),
            costs: settings.weights.clone(),
            offsets: options.offsets.clone(),
        };
        let objective = Objective { design, loss, penalty: Penalty::NONE };
        let point = objective.point(design.shifted(&model.theta(0..design.width())));
        work(Likelihood { objective, loss, prior: Prior::of(options.firth) }, point)
    }

    fn sandwich(&self, clusters: Option<&[usize]>) -> Result<ndarray::Array2<f64>> {
        self.at_fit(|likelihood, point| {
            Information::new(likelihood.objective.design, &point.curvatures)?.sandwich(
                &point.derivatives,
                &self.rows.weights,
                clusters,
            )
        })
    }

    /// The coefficient table with Huber–White (HC0) standard errors, which do not assume that the model is correctly
    /// specified.
    ///
    /// With class weights, the table describes the coefficients of the reweighted fit, which differ from those of the
    /// unweighted data.
    ///
    /// # Errors
    /// [`Error::Cancelled`] if the progress callback cancels the computation.
    #[doc(alias("vcovHC", "sandwich", "HC0"))]
    pub fn robust(&self) -> Result<Inference> {
        Ok(self.inference.with_covariance(self.sandwich(None)?, Errors::Robust))
    }

    /// The coefficient table with HC3 standard errors, the default of R's `vcovHC`. They are [robust](Self::robust) ones in
    /// which each residual is divided by 1 minus its leverage, which is more accurate in small samples. A row with a weight
    /// above 1 counts as that many rows, each with its part of the leverage.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes, and [`Error::Undefined`] if a row has a leverage of 1.
    #[doc(alias = "HC3")]
    pub fn robust_hc3(&self) -> Result<Inference> {
        self.require_two_classes()?;
        let covariance = self.at_fit(|likelihood, mut point| {
            let information = Information::new(likelihood.objective.design, &point.curvatures)?;
            for (row, leverage) in information.leverages(&point.curvatures)?.into_iter().enumerate() {
                let remainder = 1.0 - leverage / self.rows.weights[row].max(1.0);
                if remainder < MIN_LEVERAGE_REMAINDER {
                    let reason = format!("row {} has a leverage of 1; use `robust`", self.rows.origins[row]);
                    return Err(Error::undefined("HC3", reason));
                }
                point.derivatives[row] /= remainder;
            }
            information.sandwich(&point.derivatives, &self.rows.weights, None)
        })?;
        Ok(self.inference.with_covariance(covariance, Errors::Hc3))
    }

    /// The average marginal effect of each column on the probability of the second class, with standard errors from
    /// [`Self::inference`]. [`MarginalEffects`] says how the names of the columns are used.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes, and [`Error::Unsupported`] if a product or a power has a factor that
    /// is not itself a column, or was scaled after it was multiplied.
    #[doc(alias("margins", "get_margeff", "avg_slopes"))]
    pub fn marginal_effects(&self) -> Result<MarginalEffects> {
        self.require_two_classes()?;
        self.at_fit(|likelihood, point| {
            MarginalEffects::new(&self.inference, &self.rows, &likelihood.loss.with_offsets(0, &point.scores))
        })
    }

    /// The coefficient table with cluster-robust standard errors, for rows that may be correlated within a cluster.
    ///
    /// `clusters` gives the cluster of each row. With G clusters, the covariance is multiplied by G/(G − 1), as in R's
    /// `sandwich::vcovCL`.
    ///
    /// # Errors
    /// [`Error::LengthMismatch`] if `clusters` does not have one entry per row, and [`Error::InvalidParameter`] if
    /// there are fewer than two clusters.
    #[doc(alias = "vcovCL")]
    pub fn clustered(&self, clusters: impl IntoIterator<Item = impl Hash + Eq>) -> Result<Inference> {
        let all = numbered(clusters);
        require_length("clusters", all.len(), self.rows.input_rows)?;
        let clusters = numbered(self.rows.origins.iter().map(|&row| all[row]));
        let count = clusters.iter().max().map_or(0, |last| last + 1);
        require(count >= 2, "the number of clusters", count, "at least 2")?;
        Ok(self.inference.with_covariance(
            self.sandwich(Some(&clusters))? * (count as f64 / (count - 1) as f64),
            Errors::Clustered(count),
        ))
    }

    /// The likelihood-ratio test of whether the `columns` with these indices improve the fit. It refits the model
    /// without them.
    ///
    /// # Errors
    /// - [`Error::InvalidParameter`] if `columns` is empty or has an index out of range.
    /// - [`Error::Unsupported`] for Firth's fit, for class weights, or if the fit without the columns does not
    ///   converge.
    pub fn test_columns(&self, columns: &[usize]) -> Result<RatioTest> {
        self.inference.refuse_firth()?;
        self.inference.refuse_class_weights("a likelihood-ratio test")?;
        let width = self.rows.x.ncols();
        let are_valid = !columns.is_empty() && columns.iter().all(|&column| column < width);
        require(
            are_valid,
            "the list of columns",
            format_args!("{columns:?}"),
            &format!("one or more column indices below {width}"),
        )?;
        let others: Vec<usize> = (0..width).filter(|column| !columns.contains(column)).collect();
        let mut deviance = self.inference.null_deviance();
        if !others.is_empty() {
            let x = select_columns(&self.rows.x, &others)?;
            let rows = Rows { x: x.as_features(), ..self.rows.clone() };
            let report =
                train(&TrainingRows::in_memory(&rows), self.settings.clone(), &self.options, None)?.report;
            let not_converged = || {
                Error::unsupported(
                    format!("the fit without the columns {columns:?} {report}"),
                    "the test needs a converged fit, so centre the columns or raise `with_max_iterations`",
                )
            };
            deviance = 2.0 * report.objective().filter(|_| report.converged()).ok_or_else(not_converged)?;
        }
        let degrees_of_freedom = (width - others.len()) * (self.rows.class_count - 1);
        Ok(RatioTest { statistic: (deviance - self.inference.deviance()).max(0.0), degrees_of_freedom })
    }

    /// A likelihood-ratio test for each term, where a term is one column or all the dummy columns of one categorical
    /// variable. As in R's `drop1`, a term that is part of an interaction is not tested.
    ///
    /// Terms are recognised from the column names: `column=level` for a dummy, and `a × b` or `a:b` for an interaction.
    /// If a level itself contains ` × `, use [`Self::test_columns`].
    ///
    /// # Errors
    /// [`Error::Unsupported`] for Firth's fit, for class weights, or if the fit without some term does not converge.
    #[doc(alias = "drop1")]
    pub fn term_tests(&self) -> Result<TermTests> {
        let test = |term: Term| Ok((term.name(), self.test_columns(&term.columns)?));
        outermost_terms(self.inference.feature_names())
            .into_iter()
            .map(test)
            .collect::<Result<_>>()
            .map(TermTests)
    }

    fn require_two_classes(&self) -> Result<()> {
        let classes = self.rows.class_count;
        if classes == 2 {
            Ok(())
        } else {
            Err(Error::NotBinary { classes, cure: "fit one class against the rest for this".into() })
        }
    }

    /// The profile-likelihood confidence interval of each estimate at a `level` such as 0.95, as R's `confint` gives
    /// them.
    ///
    /// They are more accurate than Wald intervals for small samples or large effects. For Firth's fit, they are based
    /// on the penalised likelihood.
    ///
    /// # Errors
    /// - [`Error::NotBinary`] for more than two classes.
    /// - [`Error::Unsupported`] if the fit has class weights.
    /// - [`Error::InvalidParameter`] if `level` is not strictly between 0 and 1.
    /// - [`Error::Undefined`] if the likelihood is too flat for an endpoint to be found.
    #[doc(alias = "confint")]
    pub fn profile_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        self.require_two_classes()?;
        self.inference.refuse_class_weights("a profile interval")?;
        let z = critical_value(level)?;
        self.at_fit(|likelihood, point| {
            let design = likelihood.objective.design;
            let information = Information::new(design, &point.curvatures)?;
            design.monitor.watch(|watcher| {
                watcher.aside(|watcher| {
                    // A second search, from θ = 0, finds the local maxima on the other side of the fit.
                    let mut maxima = local_maxima(&likelihood, point.theta, None, profile::GOAL, watcher)?;
                    if self.options.firth {
                        maxima.extend(local_maxima(
                            &likelihood,
                            vec![0.0; design.size()],
                            None,
                            profile::GOAL,
                            watcher,
                        )?);
                    }
                    let maxima = Vec::from_iter(maxima.into_iter().map(|(maximum, _)| maximum));
                    let interval = |at: usize| {
                        let constraint = design.unshifted_coefficient(at);
                        let along = information.solve(&constraint);
                        let error = dot(&constraint, &along).sqrt();
                        let mut end = |side: f64| {
                            let direction: Vec<f64> =
                                along.iter().map(|value| side * value / error).collect();
                            profile::endpoint(&likelihood, &maxima, &constraint, &direction, z, watcher)
                        };
                        Ok((end(-1.0)?, end(1.0)?))
                    };
                    (usize::from(!design.has_intercept())..design.size()).map(interval).collect()
                })
            })
        })
    }

    /// Expands `values`, one per row of positive weight, to one per input row. Rows of weight 0 get 0.
    fn for_input_rows(&self, values: impl IntoIterator<Item = f64>) -> Array1<f64> {
        let mut all = Array1::zeros(self.rows.input_rows);
        self.rows.origins.iter().zip(values).for_each(|(&row, value)| all[row] = value);
        all
    }

    /// Computes `size(margin, weight)` for each row, and negates it for the rows of the first class.
    fn residuals(&self, size: fn(f64, f64) -> f64) -> Result<Array1<f64>> {
        self.require_two_classes()?;
        self.at_fit(|likelihood, point| {
            let scores = likelihood.loss.with_offsets(0, &point.scores).into_owned();
            let rows = self.rows.signs(1).into_iter().zip(scores).zip(&self.settings.weights);
            Ok(self.for_input_rows(rows.map(|((sign, score), &weight)| sign * size(sign * score, weight))))
        })
    }

    /// The response residual of each row: its label, as 0 or 1, minus the predicted probability of the second class.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes.
    #[doc(alias("residuals", "resid_response"))]
    pub fn response_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, _| log_sigmoid(-margin).exp())
    }

    /// The Pearson residual of each row: √weight · (y − p)/√(p(1 − p)), for its label y as 0 or 1 and its predicted
    /// probability p.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes.
    #[doc(alias = "resid_pearson")]
    pub fn pearson_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, weight| weight.sqrt() * (-margin / 2.0).exp())
    }

    /// The deviance residual of each row: the signed square root of its contribution to the deviance.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes.
    #[doc(alias("residuals", "resid_deviance"))]
    pub fn deviance_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, weight| (-2.0 * weight * log_sigmoid(margin)).sqrt())
    }

    /// The leverage of each row: the diagonal of the hat matrix. The leverages sum to the number of parameters.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes.
    #[doc(alias = "hatvalues")]
    pub fn leverages(&self) -> Result<Array1<f64>> {
        self.require_two_classes()?;
        self.at_fit(|likelihood, point| {
            Ok(self.for_input_rows(
                Information::new(likelihood.objective.design, &point.curvatures)?
                    .leverages(&point.curvatures)?,
            ))
        })
    }

    /// Cook's distance of each row: an approximation of how far the estimates would move if the row were left out.
    ///
    /// # Errors
    /// [`Error::NotBinary`] for more than two classes.
    #[doc(alias = "cooks.distance")]
    pub fn cooks_distances(&self) -> Result<Array1<f64>> {
        let leverages = self.leverages()?;
        let scaled = self.pearson_residuals()? / (1.0 - &leverages);
        Ok(&scaled * &scaled * leverages / self.inference.estimates().len() as f64)
    }
}
