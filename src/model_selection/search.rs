//! Choosing among models by cross-validation.

use std::{fmt, ops::ControlFlow};

use super::{Evaluation, Folds, Metric, runner::Runner};
use crate::{
    classifier::{
        Classifier, description::Description, fit_plan::Internal, forward::forward, samples::Samples,
    },
    error::{Error, Result},
    formula::{self, Formula, Outputs, Value},
    labels::classes::Label,
    linalg::{
        as_vector::AsVector,
        features::{AsFeatures, Features},
    },
    progress::{Callback, Progress},
    report::FitReport,
    shard::communicator::{ALONE, AllReduce, Communicator, together},
    svm::{Kernel, Svc},
    util::{print, sorting::sort_by_number},
};

/// The usual grid for an RBF kernel on scaled features: C = 2⁻¹, 2¹, …, 2¹¹ by γ = 2⁻¹¹, 2⁻⁹, …, 2¹.
///
/// ```
/// use maxmargin::{model_selection::rbf_grid, prelude::*};
///
/// let search = GridSearch::new(rbf_grid::<bool>().map(|svc| Pipeline::new(StandardScaler::new(), svc)));
/// assert_eq!(search.candidates().len(), 49);
/// ```
pub fn rbf_grid<L: Label>() -> impl Iterator<Item = Svc<L>> {
    let powers = |from: i32| (0..7).map(move |step| 2f64.powi(from + 2 * step));
    powers(-1).flat_map(move |c| {
        powers(-11).map(move |gamma| Svc::new().with_c(c).with_kernel(Kernel::rbf().with_gamma(gamma)))
    })
}

/// Cross-validates any configured models, and then acts as the best of them, fitted on all rows.
/// Of equally good candidates the earliest wins. It prints as a ranked table.
///
/// Inside `Calibrated` or `TunedThreshold` it chooses once, on all rows, and only the winner is fitted in that wrapper's folds.
///
/// To compare models of different kinds, make each an [`AnyModel`](crate::AnyModel). Box those from outside the crate as
/// `Box<dyn Classifier<_>>`, which cannot be saved.
///
/// ```
/// use maxmargin::{datasets, model_selection::Metric, prelude::*};
///
/// let (x, y) = datasets::iris();
/// let candidates = [0.001, 1.0, 100.0].map(|c| LogisticRegression::new().with_c(c));
/// let mut search = GridSearch::new(candidates).with_metric(Metric::log_loss());
/// search.fit(&x, &y)?;
/// assert_ne!(search.best_index()?, 0);
/// println!("{search}");
/// # Ok::<(), maxmargin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GridSearch<C> {
    candidates: Vec<C>,
    runner: Runner,
    fitted: Option<Fitted<C>>,
}

#[derive(Clone, Debug)]
struct Fitted<C> {
    results: Vec<Evaluation>,
    best_index: usize,
    best: C,
}

impl<C> GridSearch<C> {
    /// A search by accuracy on five stratified folds.
    pub fn new(candidates: impl IntoIterator<Item = C>) -> Self {
        Self { candidates: candidates.into_iter().collect(), runner: Runner::default(), fitted: None }
    }

    pub(crate) fn converted<D>(self) -> GridSearch<D>
    where
        C: Into<D>,
    {
        let convert = |Fitted { results, best_index, best }: Fitted<C>| Fitted {
            results,
            best_index,
            best: best.into(),
        };
        let candidates = self.candidates.into_iter().map(Into::into).collect();
        GridSearch { candidates, runner: self.runner, fitted: self.fitted.map(convert) }
    }

    fn changed(mut self, change: impl FnOnce(&mut Runner)) -> Self {
        change(&mut self.runner);
        Self { fitted: None, ..self }
    }

    /// Sets the folds.
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        self.changed(|runner| runner.folds = folds)
    }

    /// Sets the metric.
    #[must_use]
    pub fn with_metric(self, metric: Metric) -> Self {
        self.changed(|runner| runner.metric = metric)
    }

    /// Sets more metrics to take from the same fits, for the table and [`Evaluation::extras`]. They choose nothing.
    #[must_use]
    pub fn with_extra_metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        self.changed(|runner| runner.extra_metrics = metrics.into_iter().collect())
    }

    /// Sets whether the metric is also taken on each fold's training rows, for [`Evaluation::training`].
    #[must_use]
    pub fn with_training_values(self, measures_training: bool) -> Self {
        self.changed(|runner| runner.measures_training = measures_training)
    }

    /// Caps the memory for the kernel values of all fits together. The default is 1024.
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|runner| runner.cache_megabytes = megabytes)
    }

    /// Sets a callback that hears of each finished fit, and cancels the search by returning `Break`. During
    /// long fits it hears the same again a few times a second, so that it can cancel those too.
    #[must_use]
    pub fn with_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.changed(|runner| runner.progress = Callback::new(callback))
    }

    /// The candidates, as they were given.
    pub fn candidates(&self) -> &[C] {
        &self.candidates
    }

    /// The folds.
    pub fn folds(&self) -> &Folds {
        &self.runner.folds
    }

    /// The metric.
    pub fn metric(&self) -> &Metric {
        &self.runner.metric
    }

    /// The cap on the memory for kernel values.
    pub fn cache_megabytes(&self) -> usize {
        self.runner.cache_megabytes
    }

    fn fitted(&self) -> Result<&Fitted<C>> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// How each candidate did, in the order of the candidates.
    ///
    /// # Errors
    /// No fit.
    pub fn results(&self) -> Result<&[Evaluation]> {
        Ok(&self.fitted()?.results)
    }

    /// The index of the best candidate.
    ///
    /// # Errors
    /// No fit.
    pub fn best_index(&self) -> Result<usize> {
        Ok(self.fitted()?.best_index)
    }

    /// The best candidate, fitted on all rows.
    ///
    /// # Errors
    /// No fit.
    pub fn best(&self) -> Result<&C> {
        Ok(&self.fitted()?.best)
    }

    /// The same, owned.
    ///
    /// # Errors
    /// No fit.
    pub fn into_best(self) -> Result<C> {
        Ok(self.fitted.ok_or(Error::NotFitted)?.best)
    }

    /// The indices of the candidates from best to worst, with those that failed last.
    ///
    /// # Errors
    /// No fit.
    pub fn ranking(&self) -> Result<Vec<usize>> {
        Ok(self.ranked(self.results()?))
    }

    /// [`fit`](Classifier::fit), with the fits of the folds spread over ranks. Each rank is given all the rows, and ends with the
    /// results of a search in one process. Each then fits the best candidate for itself.
    ///
    /// Candidates that differ only in C stay together on each fold, as each starts from the last.
    ///
    /// # Errors
    /// As `fit`, rows or settings that differ between the ranks, or a failure on any rank.
    pub fn fit_on_ranks<L: Label>(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        ranks: &dyn AllReduce,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        self.search_on_ranks(
            Samples::checked(x.as_features(), y.as_vector(), None, self.accepts_missing()),
            ranks,
        )
    }

    /// [`Self::fit_on_ranks`], with a weight for each row.
    ///
    /// # Errors
    /// As that, or a weight that is negative or not finite.
    pub fn fit_weighted_on_ranks<L: Label>(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        weights: impl AsVector<Elem = f64>,
        ranks: &dyn AllReduce,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        let weights = Some(weights.as_vector());
        self.search_on_ranks(
            Samples::checked(x.as_features(), y.as_vector(), weights, self.accepts_missing()),
            ranks,
        )
    }

    fn search_on_ranks<L: Label>(
        &mut self,
        samples: Result<Samples<'_, L>>,
        ranks: &dyn AllReduce,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        let (fitted, report) = together(Some(ranks), |communicator| self.search(&samples?, communicator))?;
        self.fitted = Some(fitted);
        Ok(report)
    }

    fn search<L: Label>(
        &self,
        samples: &Samples<'_, L>,
        communicator: &Communicator<'_>,
    ) -> Result<(Fitted<C>, FitReport)>
    where
        C: Classifier<L> + Clone,
    {
        if self.candidates.is_empty() {
            return Err(Error::empty("candidates"));
        }
        if self.candidates.iter().any(|candidate| candidate.is_pairwise() != self.is_pairwise()) {
            return Err(Error::unsupported(
                "only some candidates take a kernel matrix",
                "search those apart from the others",
            ));
        }
        // The rows may have been checked for the winner of an earlier search alone.
        if self.fitted.is_some() && !self.candidates.iter().all(C::accepts_missing) {
            samples.rows.x.validate()?;
        }
        let (mut results, cache) = self.runner.evaluate(&self.candidates, samples, communicator)?;
        let best_index = self.ranked(&results)[0];
        if results[best_index].error().is_some() {
            results.swap_remove(0).into_result()?;
        }
        self.refuse_unranked_rivals(&results, &results[best_index])?;
        let mut best = self.candidates[best_index].clone();
        let mut samples = samples.clone();
        samples.rows.cache = cache;
        let report = best.fit_samples(&samples)?;
        Ok((Fitted { results, best_index, best }, report))
    }

    /// A candidate may lack a value on some folds just because it makes no mistake there. If it is as good as the
    /// `best` on the others, nobody can say which is better.
    fn refuse_unranked_rivals(&self, results: &[Evaluation], best: &Evaluation) -> Result<()> {
        let sign = if self.metric().higher_is_better() { 1.0 } else { -1.0 };
        for rival in results {
            let values = rival.partial_values.iter().zip(best.fold_values());
            let leads: Vec<f64> =
                values.map(|(own, best)| sign * (own - best)).filter(|lead| !lead.is_nan()).collect();
            if let Some(error) =
                rival.error().filter(|_| !leads.is_empty() && leads.iter().sum::<f64>() >= 0.0)
            {
                return Err(Error::undefined(
                    "the best candidate",
                    format!(
                        "\"{}\" is as good as any on the folds where it has a value, but not on all ({error}); use folds that have \
                     every class, such as `Folds::stratified_grouped`, or a metric that is always defined",
                        rival.description
                    ),
                ));
            }
        }
        Ok(())
    }

    fn ranked(&self, results: &[Evaluation]) -> Vec<usize> {
        let sign = if self.metric().higher_is_better() { -1.0 } else { 1.0 };
        // Means that differ only by rounding are equal.
        let cost = |at: usize| results[at].mean().map_or(f32::NAN, |mean| (sign * mean + 0.0) as f32);
        let mut order: Vec<usize> = (0..results.len()).collect();
        sort_by_number(&mut order, |&at| cost(at).into());
        order
    }
}

macro_rules! in_best {
    ($search:expr, $best:ident => $call:expr) => {{
        let $best = $search.best()?;
        $call
    }};
}

impl<L: Label, C: Classifier<L> + Clone> Classifier<L> for GridSearch<C> {
    /// A candidate that fails, as one does with [`Error::NotConverged`], is passed over. If all do, the first one's error is returned. It is an error
    /// too if one may be the best, but the metric is undefined on some of its folds.
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        if let Some(fitted) = self.fitted.as_mut().filter(|_| samples.rows.cache.keeps_choices) {
            return fitted.best.fit_samples(samples);
        }
        let (fitted, report) = self.search(samples, &ALONE)?;
        self.fitted = Some(fitted);
        Ok(report)
    }

    forward!((in_best): score_features, predict_features, probabilities_of_features, pair_scores_of_features, classes);

    fn supports_probabilities(&self) -> bool {
        self.best()
            .map_or_else(|_| self.candidates.iter().all(C::supports_probabilities), C::supports_probabilities)
    }

    fn accepts_missing(&self) -> bool {
        self.best().map_or_else(|_| self.candidates.iter().all(C::accepts_missing), C::accepts_missing)
    }

    fn is_pairwise(&self) -> bool {
        self.candidates.first().is_some_and(C::is_pairwise)
    }

    fn support_rows_in(&self, x: &Features<'_>, internal: Internal) -> Option<&[usize]> {
        self.best().ok()?.support_rows_in(x, internal)
    }

    fn report(&self) -> Option<&FitReport> {
        self.best().ok()?.report()
    }

    fn describe(&self) -> Description {
        Description::new("GridSearch")
            .with_parameter("candidates", self.candidates.len() as f64)
            .with_option(format!("by {}", self.metric().name()))
    }
}

impl<C: formula::Model> formula::Model for GridSearch<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        self.best()?.write(formula, x)
    }
}

/// The ranked table. A precision, as in `{search:.5}`, shows only so many rows.
impl<C> fmt::Display for GridSearch<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(results) = self.results() else {
            return write!(f, "GridSearch of {} candidates", self.candidates.len());
        };
        let names: Vec<String> = results.iter().map(|result| result.description.to_string()).collect();
        let others = |result: &'_ Evaluation| {
            result.extras().iter().chain(result.training()).map(Evaluation::summary).collect::<Vec<_>>()
        };
        let mut header = vec!["rank", results[0].metric_name()];
        header.extend(results[0].extras().iter().map(Evaluation::metric_name));
        header.extend(self.runner.measures_training.then_some("in training"));
        header.push("candidate");
        let mut rows: Vec<Vec<String>> = vec![header.into_iter().map(String::from).collect()];
        for (rank, at) in
            self.ranked(results).into_iter().take(f.precision().unwrap_or(usize::MAX)).enumerate()
        {
            let result = &results[at];
            // Closures and outside models may differ in ways that they do not print.
            let has_twin = names.iter().filter(|name| **name == names[at]).count() > 1;
            let name = if has_twin { format!("{} (index {at})", names[at]) } else { names[at].clone() };
            rows.push(
                [
                    vec![(rank + 1).to_string(), result.summary()],
                    others(result),
                    vec![name, result.warning()],
                ]
                .concat(),
            );
        }
        print::table(f, usize::MAX, &rows)
    }
}

/// A search is saved as its best model, and loads as that model's type.
#[cfg(feature = "serde")]
impl<C: serde::Serialize> serde::Serialize for GridSearch<C> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.best().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}
