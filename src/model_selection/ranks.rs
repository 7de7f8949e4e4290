//! A search on several ranks. Each rank has all the rows and runs some of the fits.

use std::{
    fmt::Debug,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use super::evaluation::{Outcome, measured};
use crate::{
    classifier::{Classifier, samples::Samples},
    error::{Error, Result},
    labels::classes::Label,
    linalg::hash::fingerprint,
    progress::Monitor,
    shard::communicator::Communicator,
};

/// The time between checks for a failure on another rank while fits are running. It bounds how long such a failure goes
/// unnoticed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn require_same_job<L: Label, C: Classifier<L>>(
    communicator: &Communicator<'_>,
    candidates: &[C],
    samples: &Samples<'_, L>,
    settings: &impl Debug,
) -> Result<()> {
    let rows =
        (fingerprint(samples.features()), samples.classes(), samples.class_indices(), samples.weights());
    communicator.require_same("the rows of the search", &format!("{rows:?}"))?;
    let descriptions: Vec<String> =
        candidates.iter().map(|candidate| candidate.describe().to_string()).collect();
    communicator.require_same(
        "the candidates, folds or metrics of the search",
        &format!("{:?}", (descriptions, settings)),
    )
}

/// Runs `work` in the thread pool while this thread polls the other ranks. A failure on one of them cancels `monitor`.
pub(super) fn run_polling_ranks<T: Send>(
    communicator: &Communicator<'_>,
    monitor: &Monitor,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    if communicator.is_alone() {
        return work();
    }
    let (sender, receiver) = mpsc::channel();
    let outcome = rayon::in_place_scope(|scope| {
        scope.spawn(move |_| _ = sender.send(work()));
        loop {
            // This thread may be the pool's only one.
            if rayon::current_num_threads() == 1 {
                rayon::yield_now();
            }
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                // `work` has panicked, and the scope will resume the panic.
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Cancelled),
                Err(RecvTimeoutError::Timeout) if communicator.is_any_busy(true).is_err() => monitor.cancel(),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    })?;
    while communicator.is_any_busy(false)? {}
    Ok(outcome)
}

/// The tag sent before a metric's value if it was computed.
const VALUE: f64 = 0.0;
/// The tag sent if the metric was undefined.
const UNDEFINED: f64 = 1.0;
/// The tag sent for any other error.
const FAILED: f64 = 2.0;

/// Gathers the outcomes of all ranks. Errors are sent as text, but [`Error::Undefined`] keeps its variant, because the
/// ranking of the candidates depends on it.
pub(super) fn gather_outcomes(communicator: &Communicator<'_>, own: Vec<Outcome>) -> Result<Vec<Outcome>> {
    if communicator.is_alone() {
        return Ok(own);
    }
    let mut numbers = Vec::new();
    let mut reasons = String::new();
    for Outcome { candidate, fold, values, converged } in own {
        numbers.extend([candidate as f64, fold as f64, converged.into(), values.len() as f64]);
        for value in values {
            let (kind, reason) = match value.as_ref().map_err(|error| cause(error)) {
                Ok(_) => (VALUE, String::new()),
                Err(Error::Undefined { reason, .. }) => (UNDEFINED, reason.clone()),
                Err(error) => (FAILED, error.to_string()),
            };
            numbers.extend([kind, value.unwrap_or(0.0)]);
            reasons += &reason.replace('\0', " ");
            reasons.push('\0');
        }
    }
    let all_numbers = communicator.gather(&numbers);
    let all_reasons = communicator.gather_texts(&reasons);
    communicator.check()?;

    let mut outcomes = Vec::new();
    for (rank, (numbers, reasons)) in all_numbers.iter().zip(&all_reasons).enumerate() {
        let mut reasons = reasons.split('\0');
        let mut rest = &numbers[..];
        while let [candidate, fold, converged, count, after @ ..] = rest {
            let pairs;
            (pairs, rest) = after.split_at(2 * *count as usize);
            let fold = *fold as usize;
            let value = |(pair, reason): (&[f64], &str)| match pair[0] {
                VALUE => Ok(pair[1]),
                UNDEFINED => Err(Error::undefined("the metric", reason)),
                _ => Err(Error::Rank { rank, reason: reason.into() }),
            };
            let values =
                pairs.chunks(2).zip(&mut reasons).map(value).map(|value| measured(fold, value)).collect();
            outcomes.push(Outcome {
                candidate: *candidate as usize,
                fold,
                values,
                converged: *converged > 0.0,
            });
        }
    }
    Ok(outcomes)
}

fn cause(error: &Error) -> &Error {
    if let Error::Fold { cause, .. } = error { cause } else { error }
}
