//! Fits every candidate on every fold.
//!
//! Candidates that differ only in regularisation strength form a regularisation path. A *job* fits one path on one
//! fold, in ascending order of C, with each fit warm-started from the previous one. The jobs of a path share kernel
//! values. Candidates with the same preprocessing steps reuse the fitted steps of the first such candidate, their *step
//! source*.

use std::collections::HashSet;
use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{
    evaluation::{Evaluation, Outcome, measured},
    metric::Metric,
    predictions::Predictions,
    ranks::{gather_outcomes, require_same_job, run_polling_ranks},
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        fit_plan::{FitPlan, Internal},
        samples::{Rows, Samples},
        search_cache::{CommonTable, SearchCache, TableStore},
    },
    error::{Error, Result},
    labels::classes::Label,
    linalg::features::{Features, FoldPart},
    progress::{Callback, Monitor},
    resampling::{
        concurrent::{DEFAULT_BUDGET_MEGABYTES, low_memory_worker_count, run_concurrently, worker_count},
        folds::{Fold, Folds},
        held_out::{HeldOut, in_fold, require_all_classes, with_rows},
    },
    shard::communicator::{ALONE, Communicator},
    util::{sorting::sort_by_number, sync::lock},
};

#[derive(Clone, Debug)]
pub(super) struct Runner {
    pub folds: Folds,
    pub metric: Metric,
    pub extra_metrics: Vec<Metric>,
    pub measures_training: bool,
    pub cache_megabytes: usize,
    pub progress: Callback,
}

impl Default for Runner {
    fn default() -> Self {
        Self {
            folds: Folds::default(),
            metric: Metric::default(),
            extra_metrics: Vec::new(),
            measures_training: false,
            cache_megabytes: DEFAULT_BUDGET_MEGABYTES,
            progress: Callback::default(),
        }
    }
}

/// The maximum number of folds for which a step source's fitted model is kept, since each may be as large as the data.
/// On later folds, every candidate fits its own steps.
const MAX_KEPT_FOLDS: usize = 25;
/// The outputs of shared steps may take the memory budget divided by this, besides the budget for kernel values.
const OUTPUT_BUDGET_DIVISOR: usize = 2;

/// The indices of the candidates on each regularisation path, in ascending order of C. A candidate that is on no path
/// forms a path of its own.
fn paths(plans: &[FitPlan]) -> Vec<Vec<usize>> {
    let position = |candidate: usize| plans[candidate].path.as_ref();
    let same_path = |a, b| position(a).zip(position(b)).is_some_and(|(a, b)| a.key == b.key);
    let mut paths: Vec<Vec<usize>> = Vec::new();
    for candidate in 0..plans.len() {
        match paths.iter_mut().find(|path| same_path(path[0], candidate)) {
            Some(path) => path.push(candidate),
            None => paths.push(vec![candidate]),
        }
    }
    for path in &mut paths {
        sort_by_number(path, |&candidate| position(candidate).map_or(0.0, |position| position.c));
    }
    paths
}

/// How the memory for kernel values is divided: half for the tables that all folds of a path share, a quarter for the
/// tables of single jobs, and a quarter for each fit's own cache. If a table of all rows does not fit in its half, all
/// of the memory goes to the caches.
struct Budget {
    workers: usize,
    /// Bytes for the shared table of each path in progress, or `None` if no tables are used.
    path_bytes: Option<usize>,
    /// Bytes for each worker's cache. The table of its job gets the same amount again.
    worker_bytes: usize,
}

impl Budget {
    fn new(bytes: usize, rows: usize, paths: usize, folds: usize) -> Self {
        let workers = worker_count(bytes / 4, rows, paths * folds);
        let has_tables = rows.saturating_mul(rows).saturating_mul(size_of::<f32>()) <= bytes / 2;
        // Jobs start in order, so at most one more path than there are workers is unfinished.
        let path_bytes = has_tables.then(|| bytes / 2 / paths.min(workers + 1));
        let worker_bytes = if has_tables { bytes / 4 } else { bytes } / workers;
        Self { workers, path_bytes, worker_bytes }
    }

    /// The budget for fits that cache no kernel values.
    fn low_memory(bytes: usize, rows: &Rows<'_>, jobs: usize) -> Self {
        let workers = low_memory_worker_count(bytes, rows, jobs);
        Self { workers, path_bytes: None, worker_bytes: bytes / workers }
    }
}

/// For each candidate, the first candidate in fitting order that has the same preprocessing steps, or `None` if there
/// is no earlier one.
fn step_sources(plans: &[FitPlan], paths: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut step_sources = vec![None; plans.len()];
    let mut distinct: Vec<usize> = Vec::new();
    for &candidate in paths.iter().flatten() {
        let own = &plans[candidate];
        // The number of leading steps that can be shared at all.
        let all = own.common_steps(own);
        step_sources[candidate] =
            distinct.iter().copied().find(|&other| all > 0 && own.common_steps(&plans[other]) == all);
        if step_sources[candidate].is_none() && all > 0 {
            distinct.push(candidate);
        }
    }
    step_sources
}

/// The fits of one regularisation path on one fold.
struct Job<'a> {
    path: &'a [usize],
    fold: usize,
    common_table: Option<TableStore>,
}

/// Returns the training rows and the held-out rows of a fold, given its index.
pub(super) type FoldRows<'a> = &'a (dyn Fn(usize) -> [Vec<usize>; 2] + Sync);

/// Where an evaluation reports to.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub monitor: &'a Arc<Monitor>,
    /// The number of fits so far.
    pub fits: &'a AtomicUsize,
    /// Each outcome is added here when it is known. One that is here already is not computed again.
    pub finished: &'a Mutex<Vec<Outcome>>,
    pub communicator: &'a Communicator<'a>,
}

/// One evaluation in progress.
struct Evaluator<'a, L, C> {
    /// The main metric and the extra ones, each with the index of its positive class if it names one.
    metrics: Vec<(&'a Metric, Option<usize>)>,
    measures_training: bool,
    candidates: &'a [C],
    samples: &'a Samples<'a, L>,
    fold_rows: FoldRows<'a>,
    budget: Budget,
    step_sources: Vec<Option<usize>>,
    /// For each candidate that is a step source, its fitted model on each fold.
    kept: Vec<Vec<OnceLock<C>>>,
    /// The memory that is still free for keeping the outputs of shared steps.
    output_bytes: Arc<AtomicUsize>,
    monitor: &'a Arc<Monitor>,
    /// The outcomes so far, which start with those of an earlier, cancelled run.
    finished: &'a Mutex<Vec<Outcome>>,
    /// The candidate and the fold of each outcome from that run.
    known: HashSet<(usize, usize)>,
    fits: &'a AtomicUsize,
}

impl Runner {
    pub(super) fn budget_bytes<L>(&self, samples: &Samples<'_, L>) -> usize {
        self.cache_megabytes.saturating_mul(1 << 20).min(samples.rows.cache.cache_bytes.unwrap_or(usize::MAX))
    }

    pub(super) fn monitor<L>(&self, fits: usize, samples: &Samples<'_, L>) -> Arc<Monitor> {
        Arc::new(Monitor::new(&self.progress, fits, samples.rows.cache.monitor.clone()))
    }

    fn check_probabilities<L: Label, C: Classifier<L>>(&self, candidates: &[C]) -> Result<()> {
        let are_needed = self.metrics().any(Metric::needs_probabilities);
        if are_needed && !candidates.iter().all(C::supports_probabilities) {
            return Err(Error::NoProbabilities);
        }
        Ok(())
    }

    /// Divides `samples` into folds, after checking that all ranks have the same job, including the `other` settings.
    pub(super) fn prepare<L: Label, C: Classifier<L>>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
        other: Option<usize>,
        communicator: &Communicator<'_>,
    ) -> Result<Vec<Fold>> {
        self.check_probabilities(candidates)?;
        let folds = self.folds.divide(samples)?;
        if !communicator.is_alone() {
            let held_out: Vec<_> = folds.iter().map(|fold| &fold.held_out).collect();
            let metrics: Vec<_> = self.metrics().map(Metric::name).collect();
            require_same_job(
                communicator,
                candidates,
                samples,
                &(held_out, metrics, self.measures_training, other),
            )?;
        }
        Ok(folds)
    }

    /// Cross-validates one `model` on explicit folds: `folds` is their number, and `fold_rows` gives their rows.
    pub(super) fn evaluate<L: Label, C: Classifier<L> + Clone>(
        &self,
        model: &C,
        samples: &Samples<'_, L>,
        folds: (usize, FoldRows<'_>),
        monitor: &Arc<Monitor>,
    ) -> Result<Evaluation> {
        let run = Run { monitor, fits: &0.into(), finished: &Mutex::default(), communicator: &ALONE };
        Ok(self.evaluate_all(std::slice::from_ref(model), samples, folds, run)?.remove(0))
    }

    /// Cross-validates `candidates` on explicit folds: `folds` is their number, and `fold_rows` gives their rows.
    pub(super) fn evaluate_all<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
        (folds, fold_rows): (usize, FoldRows<'_>),
        Run { monitor, fits, finished, communicator }: Run<'_>,
    ) -> Result<Vec<Evaluation>> {
        self.check_probabilities(candidates)?;
        let with_positive = |metric| Ok((metric, Metric::positive_among(metric, samples.classes())?));
        let plans: Vec<_> = candidates.iter().map(|candidate| candidate.fit_plan(Internal)).collect();
        let paths = paths(&plans);
        let step_sources = step_sources(&plans, &paths);
        let slots = |candidate| {
            (0..if step_sources.contains(&Some(candidate)) { folds.min(MAX_KEPT_FOLDS) } else { 0 })
                .map(|_| OnceLock::new())
                .collect()
        };
        let bytes = self.budget_bytes(samples);
        let budget = if plans.iter().all(|plan| plan.is_low_memory) {
            Budget::low_memory(bytes, &samples.rows, paths.len() * folds)
        } else {
            Budget::new(bytes, samples.rows.len(), paths.len(), folds)
        };
        let evaluator = Evaluator {
            metrics: self.metrics().map(with_positive).collect::<Result<_>>()?,
            measures_training: self.measures_training,
            candidates,
            samples,
            fold_rows,
            budget,
            kept: (0..candidates.len()).map(slots).collect(),
            step_sources,
            output_bytes: Arc::new((bytes / OUTPUT_BUDGET_DIVISOR).into()),
            monitor,
            finished,
            known: lock(finished).iter().map(|outcome| (outcome.candidate, outcome.fold)).collect(),
            fits,
        };
        let (rank, rank_count) = (communicator.rank(), communicator.rank_count());
        run_polling_ranks(communicator, monitor, || {
            evaluator.run_rank_jobs(&paths, folds, rank, rank_count)
        })?;
        let all = gather_outcomes(communicator, lock(finished).clone())?;
        Ok(self.evaluations(candidates, samples, all, folds).into_iter().flatten().collect())
    }

    /// The result of each of `candidates`, if `all` has its outcomes on this number of `folds`.
    pub(super) fn evaluations<L: Label>(
        &self,
        candidates: &[impl Classifier<L>],
        samples: &Samples<'_, L>,
        mut all: Vec<Outcome>,
        folds: usize,
    ) -> Vec<Option<Evaluation>> {
        sort_by_number(&mut all, |outcome| outcome.fold as f64);
        let mut outcomes: Vec<Vec<Outcome>> = candidates.iter().map(|_| Vec::new()).collect();
        all.into_iter().for_each(|outcome| outcomes[outcome.candidate].push(outcome));
        let names: Vec<String> = self.metrics().map(|metric| metric.name_among(samples.classes())).collect();
        let both = candidates.iter().zip(outcomes);
        both.map(|(candidate, own)| {
            (own.len() == folds).then(|| self.evaluation(candidate.describe(), own, &names))
        })
        .collect()
    }

    fn metrics(&self) -> impl Iterator<Item = &Metric> {
        [&self.metric].into_iter().chain(&self.extra_metrics)
    }

    /// Combines one candidate's `outcomes` on all folds. `names` has the name of the main metric, then those of the
    /// extra ones.
    fn evaluation(&self, description: Description, outcomes: Vec<Outcome>, names: &[String]) -> Evaluation {
        let converged = outcomes.iter().all(|outcome| outcome.converged);
        let mut folds: Vec<_> = outcomes.into_iter().map(|outcome| outcome.values.into_iter()).collect();
        let mut next = |name: &String| {
            Evaluation::new(
                description.clone(),
                name.clone(),
                folds.iter_mut().filter_map(Iterator::next).collect(),
                converged,
            )
        };
        let mut evaluation = next(&names[0]);
        evaluation.extras = names[1..].iter().map(&mut next).collect();
        evaluation.training = self.measures_training.then(|| next(&names[0]).into());
        evaluation
    }
}

impl<'a, L: Label, C: Classifier<L> + Clone> Evaluator<'a, L, C> {
    /// Runs this rank's jobs. Jobs are assigned to the ranks in round-robin order.
    fn run_rank_jobs(
        &self,
        paths: &[Vec<usize>],
        folds: usize,
        rank: usize,
        rank_count: usize,
    ) -> Result<()> {
        let mut turns = (0..rank_count).cycle();
        // Paths that reuse fitted steps run after the paths that fit those steps.
        for reuses_steps in [false, true] {
            let mut jobs = Vec::new();
            for path in paths.iter().filter(|path| self.step_sources[path[0]].is_some() == reuses_steps) {
                let table = self.budget.path_bytes.map(TableStore::new);
                for fold in 0..folds {
                    if turns.next() == Some(rank) {
                        jobs.push(Job { path, fold, common_table: table.clone() });
                    }
                }
            }
            run_concurrently(self.budget.workers, jobs, |job| self.run(job))?;
        }
        Ok(())
    }

    /// Fits and evaluates the candidates of `job`. A candidate's error is recorded in its outcome. The job itself fails
    /// only on cancellation, or if the fold's rows cannot be selected.
    fn run(&self, job: Job<'_>) -> Result<()> {
        let pairwise = self.candidates[job.path[0]].is_pairwise();
        let [training, held_out] = (self.fold_rows)(job.fold);
        with_rows(self.samples, &training, &held_out, pairwise, |Samples { classes, rows }, test| {
            let (x, test) = (self.marked(&job, &rows.x, false), &self.marked(&job, test, true));
            let train = Samples { classes, rows: Rows { x, cache: self.cache(&job, &training), ..rows } };
            let parts = || {
                [(&held_out, test), (&training, train.features())].map(|(rows, x)| HeldOut {
                    rows,
                    x,
                    monitor: Some(self.monitor),
                })
            };
            for &candidate in
                job.path.iter().filter(|&&candidate| !self.known.contains(&(candidate, job.fold)))
            {
                let outcome = match self.fit_and_measure(candidate, job.fold, &train, parts()) {
                    Err(Error::Cancelled) => return Err(Error::Cancelled),
                    Err(error) => Outcome {
                        candidate,
                        fold: job.fold,
                        values: vec![Err(in_fold(job.fold, error).into()); self.metrics.len() + 1],
                        converged: false,
                    },
                    Ok(outcome) => outcome,
                };
                lock(self.finished).push(outcome);
                let fits = self.fits.fetch_add(1, Relaxed) + 1;
                self.monitor.watch(|watcher| watcher.report(0.0, fits, None))?;
            }
            Ok(())
        })
    }

    /// `x`, marked as a part of the fold of `job` if the job's steps are shared, so that their output is kept.
    fn marked<'x>(&self, job: &Job<'_>, x: &Features<'x>, is_held_out: bool) -> Features<'x> {
        let source = self.step_sources[job.path[0]].unwrap_or(job.path[0]);
        let mut x = x.clone();
        x.fold = (job.fold < self.kept[source].len())
            .then(|| FoldPart { is_held_out, free_bytes: self.output_bytes.clone() });
        x
    }

    /// The cache for the fits of `job`. `positions` are the indices of its training rows among all samples.
    fn cache(&self, job: &Job<'_>, positions: &[usize]) -> SearchCache<'a> {
        let mut cache = SearchCache::alone(self.budget.worker_bytes, Some(self.monitor.clone()));
        if job.path.len() > 1 {
            cache = cache.with_warm_starts();
            cache.path_table = job.common_table.as_ref().map(|_| TableStore::new(self.budget.worker_bytes));
        }
        let common =
            |store| CommonTable { store, x: self.samples.rows.x.clone(), positions: positions.into() };
        cache.common_table = job.common_table.clone().map(common);
        cache
    }

    fn fit_and_measure(
        &self,
        candidate: usize,
        fold: usize,
        train: &Samples<'_, L>,
        [held_out, training]: [HeldOut<'_>; 2],
    ) -> Result<Outcome> {
        let mut model = self.candidates[candidate].clone();
        let report = match self.step_sources[candidate].and_then(|source| self.kept[source].get(fold)?.get())
        {
            Some(earlier) => model.fit_samples_after(train, earlier, Internal),
            None => model.fit_samples(train),
        }?;
        require_all_classes(&model, self.samples)?;
        let needs_probabilities = self.metrics.iter().any(|(metric, _)| metric.needs_probabilities());
        let measure = |rows, metrics: &[(&Metric, Option<usize>)]| {
            let predictions = Predictions::new(&model, &self.samples.rows, rows, needs_probabilities)?;
            let values = metrics
                .iter()
                .map(|(metric, positive)| measured(fold, metric.measure(&predictions, *positive)));
            Result::<_>::Ok(values.collect::<Vec<_>>())
        };
        let mut values = measure(held_out, &self.metrics)?;
        if self.measures_training {
            values.extend(measure(training, &self.metrics[..1])?);
        }
        if let Some(slot) = self.kept[candidate].get(fold) {
            slot.get_or_init(|| model);
        }
        Ok(Outcome { candidate, fold, values, converged: report.converged() })
    }
}
