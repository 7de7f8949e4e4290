//! Choosing among models by cross-validation.

use std::ops::ControlFlow;

use super::{
    Evaluation, Folds, Metric,
    halving::{self, Checkpoint},
    runner::Runner,
};
use crate::{
    classifier::{
        Classifier, admits, description::Description, fit_plan::Internal, forward::forward, samples::Samples,
        samples_for,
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
    shard::communicator::{ALONE, AllReduce, Communicator, run_on_all_ranks},
    svm::{Kernel, Svc},
    util::sorting::sort_by_number,
};

/// The usual grid of SVMs with an RBF kernel, for scaled features: every combination of C = 2⁻¹, 2¹, …, 2¹¹ and γ =
/// 2⁻¹¹, 2⁻⁹, …, 2¹.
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

/// Cross-validates a list of candidate models, refits the best on all rows, and then predicts with it. Of equally good
/// candidates, the earliest is chosen. `Display` prints the results as a ranked table.
///
/// Inside `Calibrated` or `TunedThreshold`, the search runs once, on all rows, and only the best candidate is refitted
/// on that wrapper's folds.
///
/// To compare models of different types, convert each to an [`AnyModel`](crate::AnyModel). Box models from outside the
/// crate as `Box<dyn Classifier<_>>`, which cannot be saved.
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
#[doc(alias("GridSearchCV", "tune"))]
#[derive(Clone, Debug)]
pub struct GridSearch<C> {
    candidates: Vec<C>,
    pub(super) runner: Runner,
    halving: Option<usize>,
    /// What the last search had finished, if it was cancelled.
    checkpoint: Checkpoint,
    fitted: Option<Fitted<C>>,
}

#[derive(Clone, Debug)]
struct Fitted<C> {
    results: Vec<Evaluation>,
    best_index: usize,
    best: C,
}

impl<C> GridSearch<C> {
    /// A search over `candidates`, by default for the best accuracy on five stratified folds.
    #[doc(alias = "param_grid")]
    pub fn new(candidates: impl IntoIterator<Item = C>) -> Self {
        Self {
            candidates: candidates.into_iter().collect(),
            runner: Runner::default(),
            halving: None,
            checkpoint: Checkpoint::default(),
            fitted: None,
        }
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
        GridSearch {
            candidates,
            runner: self.runner,
            halving: self.halving,
            checkpoint: self.checkpoint,
            fitted: self.fitted.map(convert),
        }
    }

    fn changed(mut self, change: impl FnOnce(&mut Runner)) -> Self {
        change(&mut self.runner);
        Self { fitted: None, checkpoint: Checkpoint::default(), ..self }
    }

    /// Searches by successive halving, which is much faster for many candidates and many rows. All candidates are first
    /// fitted on a small part of each fold's training rows. The best one in `factor` go on to a round with `factor` times as
    /// many rows, until the last round uses all. A usual factor is 3, and it must be at least 2.
    ///
    /// A candidate that needs many rows to do well can be dropped too early. So no round has fewer than 200 rows, or 20 of
    /// any class, and candidates that tie or fail in an early round go on.
    ///
    /// ```
    /// use maxmargin::{datasets, model_selection::rbf_grid, prelude::*};
    ///
    /// let ((x, y), mut search) = (datasets::moons(900, 0.3, 0), GridSearch::new(rbf_grid()).with_halving(4));
    /// search.fit(&x, &y)?;
    /// assert!(search.results()?.iter().filter(|result| result.training_fraction() == 1.0).count() < 20);
    /// # Ok::<(), maxmargin::Error>(())
    /// ```
    #[doc(alias("HalvingGridSearchCV", "HalvingRandomSearchCV"))]
    #[must_use]
    pub fn with_halving(self, factor: usize) -> Self {
        Self { halving: Some(factor), ..self.changed(|_| ()) }
    }

    /// The factor of successive halving, if that is used.
    pub fn halving(&self) -> Option<usize> {
        self.halving
    }

    /// The candidates that a cancelled search had finished on all folds, each with its index. After a search that ran to its
    /// end, it has all candidates.
    ///
    /// Call `fit` again with the same rows to go on where the search was cancelled. Any setter but
    /// [`with_progress`](Self::with_progress) discards what was finished.
    pub fn finished_results(&self) -> Vec<(usize, &Evaluation)> {
        match &self.fitted {
            Some(fitted) if self.checkpoint.results.is_empty() => fitted.results.iter().enumerate().collect(),
            _ => self
                .checkpoint
                .results
                .iter()
                .enumerate()
                .filter_map(|(at, result)| Some((at, result.as_ref()?)))
                .collect(),
        }
    }

    /// Sets how the rows are divided into folds. The default is five stratified folds.
    #[doc(alias = "cv")]
    #[must_use]
    pub fn with_folds(self, folds: Folds) -> Self {
        self.changed(|runner| runner.folds = folds)
    }

    /// Sets the metric by which the best candidate is chosen. The default is accuracy.
    #[doc(alias = "scoring")]
    #[must_use]
    pub fn with_metric(self, metric: Metric) -> Self {
        self.changed(|runner| runner.metric = metric)
    }

    /// Sets further metrics to compute from the same fits, for the printed table and [`Evaluation::extras`]. They do
    /// not affect which candidate is chosen.
    #[must_use]
    pub fn with_extra_metrics(self, metrics: impl IntoIterator<Item = Metric>) -> Self {
        self.changed(|runner| runner.extra_metrics = metrics.into_iter().collect())
    }

    /// Sets whether the metric is also computed on each fold's training rows, for [`Evaluation::training`].
    #[doc(alias = "return_train_score")]
    #[must_use]
    pub fn with_training_values(self, measures_training: bool) -> Self {
        self.changed(|runner| runner.measures_training = measures_training)
    }

    /// Caps the memory for the cached kernel values of all fits together, in megabytes. The default is 1024.
    #[doc(alias = "cache_size")]
    #[must_use]
    pub fn with_cache_megabytes(self, megabytes: usize) -> Self {
        self.changed(|runner| runner.cache_megabytes = megabytes)
    }

    /// Sets a callback that is called after each fit, and that cancels the remaining work by returning `Break`. During
    /// a long fit it is also called a few times a second with unchanged values, so that it can cancel that fit too.
    /// A cancelled search keeps its [finished results](Self::finished_results), and can go on from them.
    #[doc(alias = "verbose")]
    #[must_use]
    pub fn with_progress(
        mut self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.runner.progress = Callback::new(callback);
        Self { fitted: None, ..self }
    }

    /// The candidates, as they were passed to [`Self::new`].
    pub fn candidates(&self) -> &[C] {
        &self.candidates
    }

    /// How the rows are divided into folds.
    pub fn folds(&self) -> &Folds {
        &self.runner.folds
    }

    /// The metric by which the best candidate is chosen.
    pub fn metric(&self) -> &Metric {
        &self.runner.metric
    }

    /// The cap on the memory for cached kernel values, in megabytes.
    pub fn cache_megabytes(&self) -> usize {
        self.runner.cache_megabytes
    }

    fn fitted(&self) -> Result<&Fitted<C>> {
        self.fitted.as_ref().ok_or(Error::NotFitted)
    }

    /// The cross-validation result of each candidate, in the order of the candidates.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "cv_results_")]
    pub fn results(&self) -> Result<&[Evaluation]> {
        Ok(&self.fitted()?.results)
    }

    /// The index of the best candidate.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "best_index_")]
    pub fn best_index(&self) -> Result<usize> {
        Ok(self.fitted()?.best_index)
    }

    /// The best candidate, fitted on all rows.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias("best_estimator_", "best_params_"))]
    pub fn best(&self) -> Result<&C> {
        Ok(&self.fitted()?.best)
    }

    /// Consumes the search and returns the best candidate, fitted on all rows.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    pub fn into_best(self) -> Result<C> {
        Ok(self.fitted.ok_or(Error::NotFitted)?.best)
    }

    /// The indices of the candidates from best to worst, with those that failed last.
    ///
    /// # Errors
    /// [`Error::NotFitted`] before `fit`.
    #[doc(alias = "rank_test_score")]
    pub fn ranking(&self) -> Result<Vec<usize>> {
        Ok(self.ranked(self.results()?))
    }

    /// Runs the search like [`fit`](Classifier::fit), with the fits of the folds distributed over `ranks`. Every rank
    /// must be given all the rows, and gets the same results as a search in one process. Each rank then refits the best
    /// candidate itself.
    ///
    /// On each fold, candidates that differ only in C run on the same rank, because each is warm-started from the
    /// previous one.
    ///
    /// # Errors
    /// - The errors of [`fit`](Classifier::fit).
    /// - [`Error::Unsupported`] if the rows, candidates, folds or metrics differ between ranks.
    /// - [`Error::Rank`] if only some ranks fail, or if they fail with different errors.
    pub fn fit_on_ranks<L: Label>(
        &mut self,
        x: impl AsFeatures,
        y: impl AsVector<Elem = L>,
        ranks: &dyn AllReduce,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        self.search_on_ranks(samples_for(self, x.as_features(), y.as_vector(), None), ranks)
    }

    /// Runs the search with its fits distributed over `ranks`, like [`Self::fit_on_ranks`], with a weight for each row.
    ///
    /// # Errors
    /// - The errors of [`fit`](Classifier::fit).
    /// - [`Error::InvalidWeight`] if a weight is negative or not finite.
    /// - [`Error::Unsupported`] if the rows, weights, candidates, folds or metrics differ between ranks.
    /// - [`Error::Rank`] if only some ranks fail, or if they fail with different errors.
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
        self.search_on_ranks(samples_for(self, x.as_features(), y.as_vector(), weights), ranks)
    }

    fn search_on_ranks<L: Label>(
        &mut self,
        samples: Result<Samples<'_, L>>,
        ranks: &dyn AllReduce,
    ) -> Result<FitReport>
    where
        C: Classifier<L> + Clone,
    {
        let (fitted, report) = run_on_all_ranks(Some(ranks), |communicator| {
            self.search(&samples?, &mut Checkpoint::default(), communicator)
        })?;
        self.fitted = Some(fitted);
        Ok(report)
    }

    fn search<L: Label>(
        &self,
        samples: &Samples<'_, L>,
        checkpoint: &mut Checkpoint,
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
        // After an earlier search, the rows were validated only for its best candidate, which may accept missing
        // values.
        if self.fitted.is_some() {
            let accepts_missing = self.candidates.iter().map(|candidate| admits(candidate, &samples.rows.x));
            samples.rows.x.validate_for(!accepts_missing.collect::<Result<Vec<_>>>()?.contains(&false))?;
        }
        let (mut results, cache) = halving::evaluate(
            &self.runner,
            (&self.candidates, self.halving),
            samples,
            checkpoint,
            communicator,
        )?;
        let best_index = self.ranked(&results)[0];
        if results[best_index].error().is_some() {
            // The checkpoint holds the same errors.
            *checkpoint = Checkpoint::default();
            results.swap_remove(best_index).into_result()?;
        }
        self.require_comparable_candidates(&results, &results[best_index])?;
        let mut best = self.candidates[best_index].clone();
        let mut samples = samples.clone();
        samples.rows.cache = cache;
        let report = best.fit_samples(&samples)?;
        Ok((Fitted { results, best_index, best }, report))
    }

    /// Fails if a candidate with an undefined metric on some folds is, on average, at least as good as `best` on the
    /// others. The metric may be undefined just because the candidate makes no mistake there, so the two cannot be
    /// ranked.
    fn require_comparable_candidates(&self, results: &[Evaluation], best: &Evaluation) -> Result<()> {
        let sign = if self.metric().higher_is_better() { 1.0 } else { -1.0 };
        for rival in results {
            let values = rival.partial_values.iter().zip(best.fold_values());
            let leads: Vec<f64> =
                values.map(|(own, best)| sign * (own - best)).filter(|lead| !lead.is_nan()).collect();
            if let Some(error) = rival.error()
                && !leads.is_empty()
                && leads.iter().sum::<f64>() >= 0.0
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

    pub(super) fn ranked(&self, results: &[Evaluation]) -> Vec<usize> {
        let mut order: Vec<usize> = (0..results.len()).collect();
        sort_by_number(&mut order, |&at| results[at].cost(self.metric().higher_is_better()).into());
        // Means from different numbers of rows cannot be compared.
        sort_by_number(&mut order, |&at| {
            results[at].mean().map_or(0.0, |_| -results[at].training_fraction())
        });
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
    /// Cross-validates the candidates and refits the best. A candidate that fails, for instance with
    /// [`Error::NotConverged`], is skipped. If all fail, the first candidate's error is returned. [`Error::Undefined`]
    /// is returned if a candidate may be the best but its metric is undefined on some folds.
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        if samples.rows.cache.refits_best_only
            && let Some(fitted) = &mut self.fitted
        {
            return fitted.best.fit_samples(samples);
        }
        let mut checkpoint = std::mem::take(&mut self.checkpoint);
        let searched = self.search(samples, &mut checkpoint, &ALONE);
        if matches!(searched, Err(Error::Cancelled)) {
            self.checkpoint = checkpoint.of(samples);
        }
        let (fitted, report) = searched?;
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

    fn accepts_records(&self) -> bool {
        self.best().map_or_else(|_| self.candidates.iter().all(C::accepts_records), C::accepts_records)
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
            .with_some("halving", self.halving.map(|factor| factor as f64))
    }
}

impl<C: formula::Model> formula::Model for GridSearch<C> {
    fn write(&self, formula: &mut Formula, x: Value) -> Result<Outputs> {
        self.best()?.write(formula, x)
    }
}

/// A search is saved as its best model, and loads as that model's type.
#[cfg(feature = "serde")]
impl<C: serde::Serialize> serde::Serialize for GridSearch<C> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.best().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}
