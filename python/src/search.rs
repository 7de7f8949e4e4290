//! The crate's grid search, whose candidates share kernel values and start from one another's solutions.

use std::ops::ControlFlow;

use maxmargin::{
    model_selection::{Evaluation, Folds, Metric},
    prelude::*,
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    input::{Input, Targets},
    model::{Kind, Model, fit_classifier},
    parameters::{self, Settings},
    threads::run,
};

/// The metric with scikit-learn's `name`.
fn metric(name: &str) -> PyResult<Metric> {
    let all = [
        ("accuracy", Metric::accuracy()),
        ("balanced_accuracy", Metric::balanced_accuracy()),
        ("roc_auc", Metric::roc_auc()),
        ("average_precision", Metric::average_precision()),
        ("f1", Metric::f1()),
        ("precision", Metric::precision()),
        ("recall", Metric::recall()),
        ("matthews_corrcoef", Metric::mcc()),
    ];
    let found = all.iter().find(|entry| entry.0 == name).map(|entry| entry.1.clone());
    let names = || all.each_ref().map(|entry| entry.0).join(", ");
    found.ok_or_else(|| PyValueError::new_err(format!("scoring is {name:?}; it must be one of {}", names())))
}

/// The value on each fold, the mean, and any error of one candidate.
type Outcome = (Vec<f64>, Option<f64>, Option<String>);

/// Cross-validates the `candidates` on `folds`, which has the fold of each row. Returns their outcomes, their ranking, and the
/// best one, refitted on all rows.
#[pyfunction]
pub fn search(
    py: Python<'_>,
    candidates: Vec<Settings<'_>>,
    x: Input<'_>,
    targets: Targets<'_>,
    folds: Vec<usize>,
    scoring: &str,
    threads: usize,
) -> PyResult<(Vec<Outcome>, Vec<usize>, Model)> {
    let candidates: Vec<_> = candidates.iter().map(parameters::classifier).collect::<PyResult<_>>()?;
    let search = GridSearch::new(candidates).with_folds(Folds::assigned(folds)).with_metric(metric(scoring)?);
    let (x, truth) = (x.detached()?, targets.detached());
    run(py, threads, |interrupt| {
        let interrupt = interrupt.clone();
        let mut search = search.with_progress(move |_| {
            if interrupt.is_set() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        fit_classifier(&mut search, x.checked()?, &truth)?;
        let outcome = |result: &Evaluation| {
            (result.fold_values().to_vec(), result.mean(), result.error().map(ToString::to_string))
        };
        let outcomes = search.results()?.iter().map(outcome).collect();
        Ok((outcomes, search.ranking()?, Model(Kind::Classifier(search.into_best()?))))
    })
}
