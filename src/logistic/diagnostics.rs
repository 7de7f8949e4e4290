//! The inference that needs the training rows again.

use std::hash::Hash;

use ndarray::{Array1, ArrayView1};

use super::{
    inference::{Errors, Inference},
    information::Information,
    likelihood::{Likelihood, Prior},
    loss::LogLoss,
    peaks::peaks,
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

/// The training rows give the log-likelihood of the fit to within this share.
const SAME_LOSS: f64 = 1e-7;

/// A model with its training rows: other standard errors and intervals, tests of terms, residuals and leverage.
///
/// The rows' weights count as numbers of rows, but class weights do not. With those, the robust and the clustered table are right, and
/// ratio tests and profile intervals are refused. What is given for each row is 0 for one of weight 0.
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
    options: &'a Options,
    model: &'a LinearModel,
    inference: Inference,
}

impl std::fmt::Debug for Diagnostics<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Diagnostics").field("inference", &self.inference).finish_non_exhaustive()
    }
}

impl<L: Label> LogisticRegression<L> {
    /// What [`inference`](Self::inference) cannot tell without the training rows, which `x` and `y` must be.
    ///
    /// # Errors
    /// As that, or other rows than those of the fit.
    pub fn diagnostics<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(x.as_features(), y.as_vector(), None)
    }

    /// [`Self::diagnostics`], for a fit with these weights.
    ///
    /// # Errors
    /// As that.
    pub fn diagnostics_weighted<'a>(
        &'a self,
        x: &'a impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
    ) -> Result<Diagnostics<'a>> {
        self.diagnostics_on(x.as_features(), y.as_vector(), Some(weights.as_vector()))
    }

    fn diagnostics_on<'a>(
        &'a self,
        x: Features<'a>,
        y: ArrayView1<'_, L>,
        weights: Option<ArrayView1<'_, f64>>,
    ) -> Result<Diagnostics<'a>> {
        let inference = self.weighted_inference()?;
        let fitted = self.fitted.as_ref().ok_or(Error::NotFitted)?;
        x.check_width(fitted.model.coefficients.ncols())?;
        let samples = Samples::checked(x, y, weights, false)?;
        let samples = self.class_weights().kept(&samples)?.into_owned();
        let classes = fitted.classes.clone().with_dropped(samples.classes.dropped.iter());
        let samples = samples.among(classes, "give the rows of the fit")?;
        let settings = self.settings.resolve(&samples, self.tolerance())?;
        let mut diagnostics = Diagnostics {
            rows: samples.rows,
            settings,
            options: &self.options,
            model: &fitted.model,
            inference,
        };
        let loss = diagnostics.at_fit(|_, point| Ok(point.loss))?;
        if (loss + diagnostics.inference.log_likelihood()).abs() > SAME_LOSS * loss {
            return Err(Error::unsupported(
                "these are not the rows that the model was fitted on",
                "give those, with their labels and weights",
            ));
        }
        if diagnostics.inference.has_class_weights() {
            diagnostics.inference = diagnostics.robust()?;
        }
        Ok(diagnostics)
    }
}

impl Diagnostics<'_> {
    /// Names the columns. Those called `term=level` or `term`, for one `term`, are tested together.
    ///
    /// # Errors
    /// If there is not one name for each column.
    pub fn with_feature_names(self, names: impl IntoIterator<Item = impl ToString>) -> Result<Self> {
        Ok(Self { inference: self.inference.with_feature_names(names)?, ..self })
    }

    /// The usual table or, for a fit with class weights, the [robust](Self::robust) one.
    pub fn inference(&self) -> &Inference {
        &self.inference
    }

    fn at_fit<T>(&self, work: impl FnOnce(Likelihood<'_>, Point) -> Result<T>) -> Result<T> {
        let Self { rows, settings, options, model, .. } = self;
        let monitor = Monitor::new(&settings.progress, 1, None);
        let design = &Design::new(rows.x.clone(), options.intercept, OffsetLimit::ROUNDING, &monitor);
        let loss = &LogLoss {
            classes: rows.class_count,
            targets: rows.targets.clone(),
            costs: settings.weights.clone(),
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

    /// The table with Huber and White's standard errors (HC0), which hold also where the model is not the true one.
    ///
    /// # Errors
    /// Only a cancellation.
    pub fn robust(&self) -> Result<Inference> {
        Ok(self.inference.with_covariance(self.sandwich(None)?, Errors::Robust))
    }

    /// The table for rows that may depend on the others of their cluster. `clusters` has one for each row. With G of them, the
    /// covariance has the factor G/(G − 1), as in R's `sandwich::vcovCL`.
    ///
    /// # Errors
    /// Not one for each row, or fewer than two clusters.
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

    /// The likelihood-ratio test of whether these columns add anything to the others.
    ///
    /// # Errors
    /// No column or one out of range, Firth's fit, class weights, or a smaller fit that does not converge.
    pub fn test_columns(&self, columns: &[usize]) -> Result<RatioTest> {
        self.inference.refuse_firth()?;
        self.inference.refuse_class_weights("a likelihood-ratio test")?;
        let width = self.rows.x.ncols();
        let are_valid = !columns.is_empty() && columns.iter().all(|&column| column < width);
        require(
            are_valid,
            "the list of columns",
            format_args!("{columns:?}"),
            &format!("some of those below {width}"),
        )?;
        let others: Vec<usize> = (0..width).filter(|column| !columns.contains(column)).collect();
        let mut deviance = self.inference.null_deviance();
        if !others.is_empty() {
            let x = select_columns(&self.rows.x, &others)?;
            let rows = Rows { x: x.as_features(), ..self.rows.clone() };
            let report =
                train(&TrainingRows::in_memory(&rows), self.settings.clone(), self.options, None)?.report;
            let what = || {
                Error::unsupported(
                    format!("the fit without the columns {columns:?} {report}"),
                    "there is no test",
                )
            };
            deviance = 2.0 * report.objective().filter(|_| report.converged()).ok_or_else(what)?;
        }
        let degrees_of_freedom = (width - others.len()) * (self.rows.class_count - 1);
        Ok(RatioTest { statistic: (deviance - self.inference.deviance()).max(0.0), degrees_of_freedom })
    }

    /// That test for each term: a column, or all the dummies of one category. As in R's `drop1`, a term that is part of an interaction is not
    /// tested. Terms are told from names of the form `column=level`, and `a × b` or `a:b`; where a level itself has a ` × `, use [`Self::test_columns`].
    ///
    /// # Errors
    /// As [`Self::test_columns`].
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

    /// The profile-likelihood interval of each estimate, as R's `confint` gives them. They are better than Wald's where rows are few
    /// or effects are large. For Firth's fit they are of the penalised likelihood.
    ///
    /// # Errors
    /// More than two classes, class weights, a level that is not between 0 and 1, or a likelihood that is too flat to have an end.
    pub fn profile_intervals(&self, level: f64) -> Result<Vec<(f64, f64)>> {
        self.require_two_classes()?;
        self.inference.refuse_class_weights("a profile interval")?;
        let z = critical_value(level)?;
        self.at_fit(|likelihood, point| {
            let design = likelihood.objective.design;
            let information = Information::new(design, &point.curvatures)?;
            design.monitor.watch(|watcher| {
                watcher.aside(|watcher| {
                    // A search from 0 finds the peaks on the other side of the fit.
                    let mut known = peaks(&likelihood, point.theta, None, profile::GOAL, watcher)?;
                    if self.options.firth {
                        known.extend(peaks(
                            &likelihood,
                            vec![0.0; design.size()],
                            None,
                            profile::GOAL,
                            watcher,
                        )?);
                    }
                    let known = Vec::from_iter(known.into_iter().map(|(peak, _)| peak));
                    let interval = |at: usize| {
                        let held = design.stated_coefficient(at);
                        let along = information.solve(&held);
                        let error = dot(&held, &along).sqrt();
                        let mut end = |side: f64| {
                            let direction: Vec<f64> =
                                along.iter().map(|value| side * value / error).collect();
                            profile::end(&likelihood, &known, &held, &direction, z, watcher)
                        };
                        Ok((end(-1.0)?, end(1.0)?))
                    };
                    (usize::from(!design.has_intercept())..design.size()).map(interval).collect()
                })
            })
        })
    }

    /// Spreads a value for each sample over the rows of the input.
    fn for_input_rows(&self, values: impl IntoIterator<Item = f64>) -> Array1<f64> {
        let mut all = Array1::zeros(self.rows.input_rows);
        self.rows.origins.iter().zip(values).for_each(|(&row, value)| all[row] = value);
        all
    }

    /// `size(margin, weight)` for each row, with the sign of its label.
    fn residuals(&self, size: fn(f64, f64) -> f64) -> Result<Array1<f64>> {
        self.require_two_classes()?;
        self.at_fit(|_, point| {
            let rows = self.rows.signs(1).into_iter().zip(point.scores).zip(&self.settings.weights);
            Ok(self.for_input_rows(rows.map(|((sign, score), &weight)| sign * size(sign * score, weight))))
        })
    }

    /// Each row's label, as 0 or 1, less its probability.
    ///
    /// # Errors
    /// More than two classes.
    pub fn response_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, _| log_sigmoid(-margin).exp())
    }

    /// The same in standard deviations.
    ///
    /// # Errors
    /// More than two classes.
    pub fn pearson_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, weight| weight.sqrt() * (-margin / 2.0).exp())
    }

    /// The signed root of each row's part of the deviance.
    ///
    /// # Errors
    /// More than two classes.
    pub fn deviance_residuals(&self) -> Result<Array1<f64>> {
        self.residuals(|margin, weight| (-2.0 * weight * log_sigmoid(margin)).sqrt())
    }

    /// The diagonal of the hat matrix. It sums to the number of parameters.
    ///
    /// # Errors
    /// More than two classes.
    pub fn leverages(&self) -> Result<Array1<f64>> {
        self.require_two_classes()?;
        self.at_fit(|likelihood, point| {
            Ok(self.for_input_rows(
                Information::new(likelihood.objective.design, &point.curvatures)?
                    .leverages(&point.curvatures)?,
            ))
        })
    }

    /// About how far the estimates would move without each row.
    ///
    /// # Errors
    /// More than two classes.
    pub fn cooks_distances(&self) -> Result<Array1<f64>> {
        let leverages = self.leverages()?;
        let scaled = self.pearson_residuals()? / (1.0 - &leverages);
        Ok(&scaled * &scaled * leverages / self.inference.estimates().len() as f64)
    }
}
