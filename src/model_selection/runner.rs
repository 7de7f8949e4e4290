//! Fits every candidate on every fold.
//!
//! Candidates that differ only in strength form a *family*. On one fold a family is a *chain*: it is
//! fitted by rising C, each fit starting from the last. The chains of a family share kernel values.
//! Candidates with the same steps take them over, fitted, from their *leader*.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{
    evaluation::{Evaluation, Outcome, measured},
    metric::Metric,
    predictions::Predictions,
    ranks::{pooled, require_same_job, while_in_touch},
};
use crate::{
    classifier::{
        Classifier,
        description::Description,
        memo::{CommonTable, Memo, TableStore},
        samples::{Rows, Samples},
    },
    error::{Error, Result},
    labels::classes::Label,
    progress::{Callback, Monitor},
    resampling::{
        concurrent::{DEFAULT_BUDGET_MEGABYTES, lean_worker_count, run_concurrently, worker_count},
        folds::Folds,
        held_out::{HeldOut, in_fold, require_all_classes, with_rows},
    },
    shard::communicator::Team,
    util::sorting::sort_by_number,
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

/// A leader's fitted models are kept for so many folds, as each may be as large as the data. Later folds fit each step anew.
const MAX_KEPT_FOLDS: usize = 25;

/// The indices of the candidates in each family, by rising C.
fn families(descriptions: &[Description]) -> Vec<Vec<usize>> {
    let kinship = |candidate: usize| descriptions[candidate].kinship.as_ref();
    let are_kin = |a, b| kinship(a).zip(kinship(b)).is_some_and(|(a, b)| a.family == b.family);
    let mut families: Vec<Vec<usize>> = Vec::new();
    for candidate in 0..descriptions.len() {
        match families.iter_mut().find(|family| are_kin(family[0], candidate)) {
            Some(family) => family.push(candidate),
            None => families.push(vec![candidate]),
        }
    }
    let strength = |candidate: usize| kinship(candidate).map_or(0.0, |kinship| kinship.strength);
    families.iter_mut().for_each(|family| sort_by_number(family, |&at| strength(at)));
    families
}

/// How the memory for kernel values is divided: half for the tables that families share, a quarter for
/// those of chains, and a quarter for each fit's own cache. Rows too many for a table leave all to the caches.
struct Budget {
    workers: usize,
    /// For each family that is being fitted, if tables are used at all.
    family_bytes: Option<usize>,
    /// For each worker's cache, and as much again for its chain's table.
    worker_bytes: usize,
}

impl Budget {
    fn new(bytes: usize, rows: usize, families: usize, folds: usize) -> Self {
        let workers = worker_count(bytes / 4, rows, families * folds);
        let has_tables = rows.saturating_mul(rows).saturating_mul(size_of::<f32>()) <= bytes / 2;
        // Chains start in order, so at most one more family than there are workers is unfinished.
        let family_bytes = has_tables.then(|| bytes / 2 / families.min(workers + 1));
        let worker_bytes = if has_tables { bytes / 4 } else { bytes } / workers;
        Self { workers, family_bytes, worker_bytes }
    }

    /// For fits that keep no kernel values.
    fn lean(bytes: usize, rows: &Rows<'_>, chains: usize) -> Self {
        let workers = lean_worker_count(bytes, rows, chains);
        Self { workers, family_bytes: None, worker_bytes: bytes / workers }
    }
}

/// For each candidate, the earliest to be fitted that has the same steps, if that is another.
fn step_leaders(descriptions: &[Description], families: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut leaders = vec![None; descriptions.len()];
    let mut distinct: Vec<usize> = Vec::new();
    for &candidate in families.iter().flatten() {
        let own = &descriptions[candidate];
        // The leading steps whose descriptions are complete, as only those equal themselves.
        let all = own.common_steps(own);
        leaders[candidate] =
            distinct.iter().copied().find(|&other| all > 0 && own.common_steps(&descriptions[other]) == all);
        if leaders[candidate].is_none() && all > 0 {
            distinct.push(candidate);
        }
    }
    leaders
}

/// One family on one fold.
struct Chain<'a> {
    family: &'a [usize],
    fold: usize,
    family_table: Option<TableStore>,
}

/// The rows that each fold trains on and holds out.
pub(super) type Divisions<'a> = &'a (dyn Fn(usize) -> [Vec<usize>; 2] + Sync);

/// One evaluation in progress.
struct Evaluator<'a, L, C> {
    /// With the index of the positive class, if it is named.
    metrics: Vec<(&'a Metric, Option<usize>)>,
    measures_training: bool,
    candidates: &'a [C],
    samples: &'a Samples<'a, L>,
    divisions: Divisions<'a>,
    budget: Budget,
    leaders: Vec<Option<usize>>,
    /// For each candidate that leads others, its fitted model of each fold.
    kept: Vec<Vec<OnceLock<C>>>,
    monitor: &'a Arc<Monitor>,
    fits: AtomicUsize,
}

impl Runner {
    fn budget_bytes<L>(&self, samples: &Samples<'_, L>) -> usize {
        self.cache_megabytes.saturating_mul(1 << 20).min(samples.rows.memo.cache_bytes.unwrap_or(usize::MAX))
    }

    pub(super) fn monitor<L>(&self, fits: usize, samples: &Samples<'_, L>) -> Arc<Monitor> {
        Arc::new(Monitor::new(&self.progress, fits, samples.rows.memo.monitor.clone()))
    }

    fn check_probabilities<L: Label, C: Classifier<L>>(&self, candidates: &[C]) -> Result<()> {
        let are_needed = self.metrics().any(Metric::needs_probabilities);
        if are_needed && !candidates.iter().all(C::supports_probabilities) {
            return Err(Error::NoProbabilities);
        }
        Ok(())
    }

    /// How each candidate did, and the memo for one more fit under the same budget and callback.
    pub(super) fn evaluate<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
        team: &Team<'_>,
    ) -> Result<(Vec<Evaluation>, Memo<'static>)> {
        self.check_probabilities(candidates)?;
        let samples = &*self.folds.cases(samples);
        let folds = self.folds.divide(samples)?;
        if !team.is_alone() {
            let held_out: Vec<_> = folds.iter().map(|fold| &fold.held_out).collect();
            let metrics: Vec<_> = self.metrics().map(Metric::name).collect();
            require_same_job(team, candidates, samples, &(held_out, metrics, self.measures_training))?;
        }
        let monitor = self.monitor((candidates.len() * folds.len()).div_ceil(team.rank_count()), samples);
        let divisions = |fold: usize| [folds[fold].training(), folds[fold].held_out.clone()];
        let evaluations = self.evaluate_on(candidates, samples, (folds.len(), &divisions), &monitor, team)?;
        Ok((evaluations, Memo::alone(self.budget_bytes(samples), Some(monitor))))
    }

    /// The same for any folds, given by their number and their rows.
    pub(super) fn evaluate_on<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
        (folds, divisions): (usize, Divisions<'_>),
        monitor: &Arc<Monitor>,
        team: &Team<'_>,
    ) -> Result<Vec<Evaluation>> {
        self.check_probabilities(candidates)?;
        let with_positive = |metric| Ok((metric, Metric::positive_among(metric, samples.classes())?));
        let descriptions: Vec<_> = candidates.iter().map(C::describe).collect();
        let families = families(&descriptions);
        let leaders = step_leaders(&descriptions, &families);
        let places = |candidate| {
            (0..if leaders.contains(&Some(candidate)) { folds.min(MAX_KEPT_FOLDS) } else { 0 })
                .map(|_| OnceLock::new())
                .collect()
        };
        let bytes = self.budget_bytes(samples);
        let budget = if descriptions.iter().all(|description| description.is_lean) {
            Budget::lean(bytes, &samples.rows, families.len() * folds)
        } else {
            Budget::new(bytes, samples.rows.len(), families.len(), folds)
        };
        let evaluator = Evaluator {
            metrics: self.metrics().map(with_positive).collect::<Result<_>>()?,
            measures_training: self.measures_training,
            candidates,
            samples,
            divisions,
            budget,
            kept: (0..candidates.len()).map(places).collect(),
            leaders,
            monitor,
            fits: 0.into(),
        };
        let (rank, rank_count) = (team.rank(), team.rank_count());
        let own = while_in_touch(team, monitor, || evaluator.run_share(&families, folds, rank, rank_count))?;
        let mut all = pooled(team, own)?;
        sort_by_number(&mut all, |outcome| outcome.fold as f64);
        let mut outcomes: Vec<Vec<Outcome>> = candidates.iter().map(|_| Vec::new()).collect();
        all.into_iter().for_each(|outcome| outcomes[outcome.candidate].push(outcome));
        let names: Vec<String> = self.metrics().map(|metric| metric.name_among(samples.classes())).collect();
        Ok(descriptions
            .into_iter()
            .zip(outcomes)
            .map(|(description, outcomes)| self.evaluation(description, outcomes, &names))
            .collect())
    }

    fn metrics(&self) -> impl Iterator<Item = &Metric> {
        [&self.metric].into_iter().chain(&self.extra_metrics)
    }

    /// `names` are those of the main metric and of the extra ones.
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
    /// Runs this rank's chains. The ranks take them in turn.
    fn run_share(
        &self,
        families: &[Vec<usize>],
        folds: usize,
        rank: usize,
        rank_count: usize,
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        let mut turns = (0..rank_count).cycle();
        // Families that take over a fitted step wait for those that fit it.
        for follows in [false, true] {
            let mut chains = Vec::new();
            for family in families.iter().filter(|family| self.leaders[family[0]].is_some() == follows) {
                let table = self.budget.family_bytes.map(TableStore::new);
                let own_folds = (0..folds).filter(|_| turns.next() == Some(rank));
                chains.extend(own_folds.map(|fold| Chain { family, fold, family_table: table.clone() }));
            }
            let done = run_concurrently(self.budget.workers, chains, |chain| self.run(chain))?;
            outcomes.extend(done.into_iter().flatten());
        }
        Ok(outcomes)
    }

    /// Only a cancellation is an error of the whole chain.
    fn run(&self, chain: Chain<'_>) -> Result<Vec<Outcome>> {
        let pairwise = self.candidates[chain.family[0]].is_pairwise();
        let [training, held_out] = (self.divisions)(chain.fold);
        with_rows(self.samples, &training, &held_out, pairwise, |Samples { classes, rows }, test| {
            let train = Samples { classes, rows: Rows { memo: self.memo(&chain, &training), ..rows } };
            let parts = || {
                [(&held_out, test), (&training, train.features())].map(|(rows, x)| HeldOut {
                    rows,
                    x,
                    monitor: Some(self.monitor),
                })
            };
            let mut outcomes = Vec::new();
            for &candidate in chain.family {
                let outcome = match self.fit_and_measure(candidate, chain.fold, &train, parts()) {
                    Err(Error::Cancelled) => return Err(Error::Cancelled),
                    Err(error) => Outcome {
                        candidate,
                        fold: chain.fold,
                        values: vec![Err(in_fold(chain.fold, error).into()); self.metrics.len() + 1],
                        converged: false,
                    },
                    Ok(outcome) => outcome,
                };
                let fits = self.fits.fetch_add(1, Relaxed) + 1;
                self.monitor.watch(|watcher| watcher.tell(0.0, fits, None))?;
                outcomes.push(outcome);
            }
            Ok(outcomes)
        })
    }

    /// `places` are those of the chain's training rows among all.
    fn memo(&self, chain: &Chain<'_>, places: &[usize]) -> Memo<'a> {
        let mut memo = Memo::alone(self.budget.worker_bytes, Some(self.monitor.clone()));
        if chain.family.len() > 1 {
            memo = memo.chained();
            memo.chain_table = chain.family_table.as_ref().map(|_| TableStore::new(self.budget.worker_bytes));
        }
        let common = |store| CommonTable { store, x: self.samples.rows.x.clone(), places: places.into() };
        memo.common_table = chain.family_table.clone().map(common);
        memo
    }

    fn fit_and_measure(
        &self,
        candidate: usize,
        fold: usize,
        train: &Samples<'_, L>,
        [held_out, training]: [HeldOut<'_>; 2],
    ) -> Result<Outcome> {
        let mut model = self.candidates[candidate].clone();
        let report = match self.leaders[candidate].and_then(|leader| self.kept[leader].get(fold)?.get()) {
            Some(earlier) => model.fit_samples_after(train, earlier),
            None => model.fit_samples(train),
        }?;
        require_all_classes(&model, self.samples)?;
        let wants_probabilities = self.metrics.iter().any(|(metric, _)| metric.needs_probabilities());
        let measure = |rows, metrics: &[(&Metric, Option<usize>)]| {
            let predictions = Predictions::new(&model, &self.samples.rows, rows, wants_probabilities)?;
            let values = metrics
                .iter()
                .map(|(metric, positive)| measured(fold, metric.measure(&predictions, *positive)));
            Result::<_>::Ok(values.collect::<Vec<_>>())
        };
        let mut values = measure(held_out, &self.metrics)?;
        if self.measures_training {
            values.extend(measure(training, &self.metrics[..1])?);
        }
        if let Some(place) = self.kept[candidate].get(fold) {
            place.get_or_init(|| model);
        }
        Ok(Outcome { candidate, fold, values, converged: report.converged() })
    }
}
