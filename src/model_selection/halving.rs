//! The rounds of a search. A plain search has one. With successive halving (Jamieson and Talwalkar, 2016), each round gives
//! more training rows to fewer candidates, and the last uses all.

use std::sync::{Arc, Mutex};

use super::{
    evaluation::{Evaluation, Outcome},
    learning_curve::subset,
    runner::{Run, Runner},
};
use crate::{
    classifier::{Classifier, samples::Samples, search_cache::SearchCache},
    error::{Error, Result, require},
    labels::classes::Label,
    linalg::hash::fingerprint,
    shard::communicator::Communicator,
    util::{sorting::sort_by_number, sync::unlock},
};

/// The minimum number of rows in a round. On fewer, the best settings say little about those for all rows.
const MIN_ROWS: f64 = 200.0;
/// The minimum number of rows of the rarest class in a round.
const MIN_CLASS_ROWS: f64 = 20.0;

/// A hash of the features, and the class and the weight of each row.
type Identity = (u64, Vec<usize>, Vec<f64>);

/// What a cancelled search had finished.
#[derive(Clone, Debug, Default)]
pub(super) struct Checkpoint {
    data: Option<Arc<Identity>>,
    /// The outcomes of each round that had begun, by the candidates' positions in that round.
    rounds: Vec<Vec<Outcome>>,
    /// The latest result of each candidate that has one.
    pub results: Vec<Option<Evaluation>>,
}

fn identity<L: Label>(samples: &Samples<'_, L>) -> Identity {
    (fingerprint(samples.features()), samples.rows.targets.clone(), samples.rows.weights.clone())
}

/// The fraction of the training rows in each round.
fn fractions<L: Label>(factor: usize, candidates: usize, samples: &Samples<'_, L>) -> Vec<f64> {
    let mut counts = vec![0.0; samples.classes().len()];
    samples.class_indices().iter().for_each(|&class| counts[class] += 1.0);
    let rarest = counts.into_iter().fold(f64::INFINITY, f64::min);
    let min_fraction = (MIN_ROWS / samples.rows.len() as f64).max(MIN_CLASS_ROWS / rarest);
    // The last round still has a choice.
    let early_rounds = candidates.saturating_sub(1).max(1).ilog(factor);
    let early = (1..=early_rounds).rev().map(|before_last| (factor as f64).powi(-(before_last as i32)));
    early.filter(|&fraction| fraction >= min_fraction).chain([1.0]).collect()
}

/// Those of the candidates `alive` that go on, given their `costs`: the best one in `factor`, any that tie with those, and any
/// that have failed, perhaps only for lack of rows.
fn survivors(alive: &[usize], costs: &[f32], factor: usize) -> Vec<usize> {
    let mut sorted = Vec::from_iter(costs.iter().copied().filter(|cost| !cost.is_nan()));
    sort_by_number(&mut sorted, |&cost| cost.into());
    let limit = sorted.get(sorted.len().div_ceil(factor).saturating_sub(1)).copied().unwrap_or(f32::INFINITY);
    alive
        .iter()
        .zip(costs)
        .filter(|&(_, &cost)| cost.is_nan() || cost <= limit)
        .map(|(&candidate, _)| candidate)
        .collect()
}

/// Cross-validates `candidates`, by halving if there is a `factor`. It goes on from the `checkpoint` if that is of the same
/// data, and leaves one there if it fails. Returns the results, and a cache for a final fit under the same memory budget and
/// progress callback.
pub(super) fn evaluate<L: Label, C: Classifier<L> + Clone>(
    runner: &Runner,
    (candidates, factor): (&[C], Option<usize>),
    samples: &Samples<'_, L>,
    checkpoint: &mut Checkpoint,
    communicator: &Communicator<'_>,
) -> Result<(Vec<Evaluation>, SearchCache<'static>)> {
    factor.map_or(Ok(()), |factor| require(factor >= 2, "the factor of halving", factor, "at least 2"))?;
    if checkpoint.data.as_deref().is_none_or(|data| !communicator.is_alone() || *data != identity(samples)) {
        *checkpoint = Checkpoint::default();
    }
    checkpoint.results.resize(candidates.len(), None);
    let samples = &*runner.folds.cases(samples);
    let folds = runner.prepare(candidates, samples, factor, communicator)?;
    let fractions = factor.map_or(vec![1.0], |factor| fractions(factor, candidates.len(), samples));
    let factor = factor.unwrap_or(1);
    let fits: usize = (0..fractions.len() as u32)
        .map(|round| candidates.len().div_ceil(factor.pow(round)) * folds.len())
        .sum();
    let known: usize = checkpoint.rounds.iter().map(Vec::len).sum();
    let monitor =
        runner.monitor(fits.saturating_sub(known).max(1).div_ceil(communicator.rank_count()), samples);
    checkpoint.rounds.resize(fractions.len(), Vec::new());

    let (mut alive, fits) = (Vec::from_iter(0..candidates.len()), known.into());
    for (&fraction, outcomes) in fractions.iter().zip(&mut checkpoint.rounds) {
        let own = Vec::from_iter(alive.iter().map(|&candidate| candidates[candidate].clone()));
        let fold_rows = |fold: usize| {
            let training = folds[fold].training();
            let training = if fraction < 1.0 {
                subset(&samples.rows, &training, fraction, runner.folds.seed())
            } else {
                training
            };
            [training, folds[fold].held_out.clone()]
        };
        let finished = Mutex::new(std::mem::take(outcomes));
        let run = Run { monitor: &monitor, fits: &fits, finished: &finished, communicator };
        let evaluated = runner.evaluate_all(&own, samples, (folds.len(), &fold_rows), run);
        *outcomes = unlock(finished);
        let (results, failure): (Vec<_>, Option<Error>) = match evaluated {
            Ok(results) => (results.into_iter().map(Some).collect(), None),
            Err(error) => (runner.evaluations(&own, samples, outcomes.clone(), folds.len()), Some(error)),
        };
        let costs = Vec::from_iter(
            results.iter().flatten().map(|result| result.cost(runner.metric.higher_is_better())),
        );
        for (&candidate, result) in alive.iter().zip(results) {
            if let Some(mut result) = result {
                result.training_fraction = fraction;
                checkpoint.results[candidate] = Some(result);
            }
        }
        failure.map_or(Ok(()), Err)?;
        alive = survivors(&alive, &costs, factor);
    }
    let results = checkpoint.results.iter().flatten().cloned().collect();
    Ok((results, SearchCache::alone(runner.budget_bytes(samples), Some(monitor))))
}

impl Checkpoint {
    /// Marks this as being of `samples`, so that a search on the same rows goes on from it.
    pub(super) fn of<L: Label>(self, samples: &Samples<'_, L>) -> Self {
        Self { data: Some(Arc::new(identity(samples))), ..self }
    }
}
