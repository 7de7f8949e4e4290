//! Fits every candidate on every fold.
//!
//! Candidates that differ only in strength form a *family*. On one fold a family is a *chain*: it is
//! fitted by rising C, each fit starting from the last. The chains of a family share kernel values.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{Evaluation, Folds, Metric, Predictions};
use crate::{
    Classifier, Description, Error, Features, Label, Result, Samples,
    classifier::{
        held_out::{in_fold, with_fold},
        lanes::{DEFAULT_BUDGET_MEGABYTES, lane_count, run_in_lanes},
        memo::{Memo, Store},
        progress::{Callback, Monitor},
        samples::Rows,
    },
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
    let chain =
        |candidate: usize| descriptions[candidate].chain.as_ref().map(|(family, c)| (family, c.to_bits()));
    let mut order: Vec<usize> = (0..descriptions.len()).collect();
    order.sort_by_key(|&candidate| chain(candidate));
    order
        .chunk_by(|&a, &b| chain(a).zip(chain(b)).is_some_and(|(a, b)| a.0 == b.0))
        .map(<[usize]>::to_vec)
        .collect()
}

impl Runner {
    pub(super) fn budget_bytes<L>(&self, samples: &Samples<'_, L>) -> usize {
        self.cache_megabytes.saturating_mul(1 << 20).min(samples.rows.memo.cache_bytes.unwrap_or(usize::MAX))
    }

    pub(super) fn evaluate<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidates: &[C],
        samples: &Samples<'_, L>,
    ) -> Result<Vec<Evaluation>> {
        if self.metric.needs_probabilities() && !candidates.iter().all(C::supports_probabilities) {
            return Err(Error::NoProbabilities);
        }
        let (folds, descriptions) =
            (self.folds.divide(samples)?, candidates.iter().map(C::describe).collect::<Vec<_>>());
        let families = families(&descriptions);
        // Half of the budget is for what families share, a quarter for what chains do, and a
        // quarter for each fit's own cache. Rows too many to share leave it all to the caches.
        let (budget, rows) = (self.budget_bytes(samples), samples.rows.len());
        let lanes = lane_count(budget / 4, rows, families.len() * folds.len());
        let shares = 4 * rows * rows <= budget / 2;
        let mut chains = Vec::new();
        for family in &families {
            let store = shares.then(|| Store::new(budget / 2 / families.len().min(lanes + 1)));
            chains.extend((0..folds.len()).map(|fold| (family, fold, store.clone())));
        }
        let (monitor, fits) =
            (Monitor::new(&self.progress, candidates.len() * folds.len()), AtomicUsize::new(0));
        let run_chain = |(family, fold, store): (&Vec<usize>, usize, Option<Store>)| {
            let (held_out, pairwise) = (&folds[fold], candidates[family[0]].is_pairwise());
            with_fold(samples, held_out, pairwise, |Samples { classes, rows }, places, test| {
                let mut memo =
                    Memo::for_chain(budget / lanes / if shares { 4 } else { 1 }, family.len(), shares);
                memo.common = store.map(|store| (store, samples.rows.x.clone(), places.into()));
                let train = Samples { classes, rows: Rows { memo, ..rows } };
                let run = |&candidate: &usize| match self.fit_and_measure(
                    &candidates[candidate],
                    &train,
                    samples,
                    held_out,
                    test,
                ) {
                    Err(Error::Cancelled) => Err(Error::Cancelled),
                    outcome => {
                        monitor.watch(|watcher| watcher.tell(0.0, fits.fetch_add(1, Relaxed) + 1, None))?;
                        Ok((candidate, outcome.map_err(|error| in_fold(fold, error))))
                    }
                };
                family.iter().map(run).collect::<Result<Vec<_>>>()
            })
        };
        let outcomes = run_in_lanes(lanes, chains, run_chain)?;

        let blank =
            |description| Evaluation { description, values: Vec::new(), converged: true, error: None };
        let mut evaluations: Vec<Evaluation> = descriptions.into_iter().map(blank).collect();
        for (candidate, outcome) in outcomes.into_iter().flatten() {
            let evaluation = &mut evaluations[candidate];
            match outcome {
                _ if evaluation.error.is_some() => {}
                Ok((value, converged)) => {
                    evaluation.values.push(value);
                    evaluation.converged &= converged;
                }
                Err(error) => {
                    (evaluation.values, evaluation.converged, evaluation.error) =
                        (Vec::new(), false, Some(Arc::new(error)))
                }
            }
        }
        Ok(evaluations)
    }

    /// The value of the metric, and whether the fit converged.
    fn fit_and_measure<L: Label, C: Classifier<L> + Clone>(
        &self,
        candidate: &C,
        train: &Samples<'_, L>,
        all: &Samples<'_, L>,
        held_out: &[usize],
        test: &Features<'_>,
    ) -> Result<(f64, bool)> {
        let mut model = candidate.clone();
        let converged = model.fit_samples(train)?.converged();
        let (class_indices, weights) =
            held_out.iter().map(|&row| (all.rows.targets[row], all.rows.weights[row])).unzip();
        let scores = model.score_features(test)?.checked(held_out.len(), all.classes.len())?;
        let probabilities =
            self.metric.needs_probabilities().then(|| model.probabilities_of_features(test)).transpose()?;
        Ok((self.metric.measure(&Predictions { class_indices, weights, scores, probabilities })?, converged))
    }
}
