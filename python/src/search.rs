//! The crate's grid search, whose candidates share kernel values and start from one another's solutions.

use std::ops::ControlFlow;

use maxmargin::{
    metrics::{Average, Counts},
    model_selection::{Evaluation, Folds, Metric},
    prelude::*,
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{
    input::{Input, Label, Targets},
    model::{Kind, Model, fit_classifier},
    parameters::{self, Settings},
    threads::run,
};

/// The metric with scikit-learn's `name`. `positive` is the class that precision, recall and F1 are of.
fn metric(name: &str, positive: Option<Label>) -> PyResult<Metric> {
    let averaged =
        |average| Metric::custom(name, move |fold| fold.confusion_matrix()?.average(average, Counts::f1));
    let metric = match name {
        "accuracy" => Metric::accuracy(),
        "balanced_accuracy" => Metric::balanced_accuracy(),
        "roc_auc" => Metric::roc_auc(),
        "average_precision" => Metric::average_precision(),
        "f1" => Metric::f1(),
        "f1_macro" => averaged(Average::Macro),
        "f1_weighted" => averaged(Average::Weighted),
        "precision" => Metric::precision(),
        "recall" => Metric::recall(),
        "matthews_corrcoef" => Metric::mcc(),
        _ => return Err(PyValueError::new_err(format!("{name} is no metric"))),
    };
    Ok(match positive {
        Some(label) => metric.with_positive(label.0),
        None => metric,
    })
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
    scoring: (String, Option<Label>),
    threads: usize,
) -> PyResult<(Vec<Outcome>, Vec<usize>, Model)> {
    let candidates: Vec<_> = candidates.iter().map(parameters::classifier).collect::<PyResult<_>>()?;
    let search = GridSearch::new(candidates)
        .with_folds(Folds::assigned(folds))
        .with_metric(metric(&scoring.0, scoring.1)?);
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
