//! Fits every candidate on every fold.
//!
//! Candidates that differ only in strength form a *family*. On one fold a family is a *chain*: it is
//! fitted by rising C, each fit starting from the last. The chains of a family share kernel values.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use ndarray::{Array2, Axis};

use super::{Evaluation, Folds, Metric, Predictions};
use crate::{
    classifier::{
        Classifier,
        classes::Label,
        concurrent::{DEFAULT_BUDGET_MEGABYTES, run_concurrently, worker_count},
        description::Description,
        held_out::{in_blocks, in_fold, watched_scores, with_fold},
        memo::{CommonTable, Memo, TableStore},
        progress::{Callback, Monitor},
        samples::{Rows, Samples},
    },
    error::{Error, Result},
    linalg::features::Features,
};

#[derive(Clone, Debug)]
pub(super) struct Runner {
    pub folds: Folds,
    pub metric: Metric,
    pub cache_megabytes: usize,
    pub progress: Callback,
}

impl Default for Runner {
    fn default() -> Self {
        Self {
            folds: Folds::default(),
            metric: Metric::default(),
            cache_megabytes: DEFAULT_BUDGET_MEGABYTES,
            progress: Callback::default(),
        }
    }
}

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
    families.iter_mut().for_each(|family| family.sort_by(|&a, &b| strength(a).total_cmp(&strength(b))));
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
}

/// One family on one fold.
struct Chain<'a> {
    family: &'a [usize],
    fold: usize,
    held_out: &'a [usize],
    family_table: Option<TableStore>,
}

/// The value of the metric on one fold, and whether the fit converged.
type Outcome = Result<(f64, bool)>;

/// One evaluation in progress.
struct Evaluator<'a, L, C> {
    metric: &'a Metric,
    candidates: &'a [C],
    samples: &'a Samples<'a, L>,
    budget: Budget,
    monitor: Arc<Monitor>,
    fits: AtomicUsize,
}

impl Runner {
    fn budget_bytes<L>(&self, samples: &Samples<'_, L>) -> usize {
        self.cache_megabytes.saturating_mul(1 << 20).min(samples.rows.memo.cache_bytes.unwrap_or(usize::MAX))
    }

    /// How each candidate did, and the memo for one more fit under the same budget and callback.
    pub(super) fn evaluate<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
    ) -> Result<(Vec<Evaluation>, Memo<'static>)> {
        if self.metric.needs_probabilities() && !candidates.iter().all(C::supports_probabilities) {
            return Err(Error::NoProbabilities);
        }
        let folds = self.folds.divide(samples)?;
        let descriptions: Vec<_> = candidates.iter().map(C::describe).collect();
        let families = families(&descriptions);
        let budget = Budget::new(self.budget_bytes(samples), samples.rows.len(), families.len(), folds.len());
        let mut chains = Vec::new();
        for family in &families {
            let table = budget.family_bytes.map(TableStore::new);
            for (fold, held_out) in folds.iter().enumerate() {
                chains.push(Chain { family, fold, held_out, family_table: table.clone() });
            }
        }
        let outer = samples.rows.memo.monitor.clone();
        let monitor = Arc::new(Monitor::new(&self.progress, candidates.len() * folds.len(), outer));
        let evaluator =
            Evaluator { metric: &self.metric, candidates, samples, budget, monitor, fits: 0.into() };
        let outcomes = run_concurrently(evaluator.budget.workers, chains, |chain| evaluator.run(chain))?;

        let blank =
            |description| Evaluation { description, values: Vec::new(), converged: true, error: None };
        let mut evaluations: Vec<Evaluation> = descriptions.into_iter().map(blank).collect();
        outcomes
            .into_iter()
            .flatten()
            .for_each(|(candidate, outcome)| record(&mut evaluations[candidate], outcome));
        Ok((evaluations, Memo::alone(self.budget_bytes(samples), Some(evaluator.monitor))))
    }
}

/// Adds a fold. The first error takes the place of all values.
fn record(evaluation: &mut Evaluation, outcome: Outcome) {
    match outcome {
        _ if evaluation.error.is_some() => {}
        Ok((value, converged)) => {
            evaluation.values.push(value);
            evaluation.converged &= converged;
        }
        Err(error) => {
            evaluation.values.clear();
            evaluation.converged = false;
            evaluation.error = Some(Arc::new(error));
        }
    }
}

impl<'a, L: Label, C: Classifier<L> + Clone> Evaluator<'a, L, C> {
    /// Only a cancellation is an error of the whole chain.
    fn run(&self, chain: Chain<'_>) -> Result<Vec<(usize, Outcome)>> {
        let pairwise = self.candidates[chain.family[0]].is_pairwise();
        with_fold(self.samples, chain.held_out, pairwise, |Samples { classes, rows }, places, test| {
            let train = Samples { classes, rows: Rows { memo: self.memo(&chain, places), ..rows } };
            let mut outcomes = Vec::new();
            for &candidate in chain.family {
                let outcome = self.fit_and_measure(&self.candidates[candidate], &train, chain.held_out, test);
                if let Err(Error::Cancelled) = outcome {
                    return Err(Error::Cancelled);
                }
                let fits = self.fits.fetch_add(1, Relaxed) + 1;
                self.monitor.watch(|watcher| watcher.tell(0.0, fits, None))?;
                outcomes.push((candidate, outcome.map_err(|error| in_fold(chain.fold, error))));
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
        candidate: &C,
        train: &Samples<'_, L>,
        held_out: &[usize],
        test: &Features<'_>,
    ) -> Outcome {
        let mut model = candidate.clone();
        let converged = model.fit_samples(train)?.converged();
        let all = &self.samples.rows;
        let (class_indices, weights) =
            held_out.iter().map(|&row| (all.targets[row], all.weights[row])).unzip();
        let scores = watched_scores(&model, test, all.class_count, Some(&self.monitor))?;
        let probabilities =
            self.metric.needs_probabilities().then(|| self.probabilities(&model, test)).transpose()?;
        Ok((self.metric.measure(&Predictions { class_indices, weights, scores, probabilities })?, converged))
    }

    fn probabilities(&self, model: &C, x: &Features<'_>) -> Result<Array2<f64>> {
        let blocks = in_blocks(x, Some(&self.monitor), |x| model.probabilities_of_features(x))?;
        ndarray::concatenate(Axis(0), &blocks.iter().map(|block| block.view()).collect::<Vec<_>>())
            .map_err(Error::other)
    }
}
