//! Successive halving, a search that goes on after a cancellation, and the results as text.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use maxmargin::{metrics, model_selection::Metric, ndarray::array, neighbors::Knn, prelude::*};

use crate::common::*;

fn candidates() -> [Knn<usize>; 10] {
    [1, 2, 3, 4, 5, 7, 9, 15, 25, 41].map(|neighbors| Knn::new().with_neighbors(neighbors))
}

/// Accuracy, which counts the fits that it measures.
fn counting(count: &Arc<AtomicUsize>) -> Metric {
    let count = count.clone();
    Metric::custom("=accuracy", move |predictions| {
        count.fetch_add(1, Relaxed);
        Ok(predictions.confusion_matrix()?.accuracy())
    })
}

fn means<C>(search: &GridSearch<C>) -> Vec<Option<f64>> {
    search.results().unwrap().iter().map(|result| result.mean()).collect()
}

#[test]
fn halving_gives_all_rows_only_to_the_best() {
    let (x, y) = noisy(2000, 2, 1.0, 0);
    let plain = fitted(GridSearch::new(candidates()), &x, &y);
    let halved = fitted(GridSearch::new(candidates()).with_halving(3), &x, &y);
    let results = halved.results().unwrap();
    let finalists = Vec::from_iter((0..10).filter(|&at| results[at].training_fraction() == 1.0));
    assert!(finalists.len() <= 3 && finalists.contains(&halved.best_index().unwrap()) && finalists[0] >= 6);
    assert!(finalists.iter().all(|&at| means(&halved)[at] == means(&plain)[at]));
    assert_fails(GridSearch::new(candidates()).with_halving(1).fit(&x, &y), "at least 2");
}

#[test]
fn a_cancelled_search_goes_on_without_repeating_a_fit() {
    let (x, y) = noisy(700, 2, 1.0, 0);
    for halves in [false, true] {
        let count = Arc::new(AtomicUsize::new(0));
        let search = GridSearch::new(candidates()).with_metric(counting(&count));
        let search = if halves { search.with_halving(3) } else { search };
        let (whole, fits) = (fitted(search.clone(), &x, &y), count.swap(0, Relaxed));

        let seen = count.clone();
        let mut search = search.with_progress(move |_| {
            if seen.load(Relaxed) >= 47 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        assert_fails(on_threads(1, || search.fit(&x, &y)), "cancelled");
        assert!(!search.finished_results().is_empty() && search.results().is_err());
        let search = search.with_progress(|_| ControlFlow::Continue(()));
        assert_eq!(means(&fitted(search.clone(), &x, &y)), means(&whole));
        assert!(count.swap(0, Relaxed) <= fits + 1);

        // Other rows start afresh.
        fitted(search, &x + 1.0, &y);
        assert_eq!(count.load(Relaxed), fits);
    }
}

#[test]
fn results_are_csv_in_which_text_is_no_formula_and_an_edge_is_noted() {
    let (x, y) = noisy(300, 2, 1.0, 0);
    let search = GridSearch::new([1, 3, 31].map(|neighbors| Knn::new().with_neighbors(neighbors)));
    assert_fails(search.write_csv(Vec::new()), "not fitted");
    let (search, mut csv) = (fitted(search.with_metric(counting(&Arc::default())), &x, &y), Vec::new());
    search.write_csv(&mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    assert!(csv.contains(",\"'=accuracy mean\",") && csv.lines().count() == 4, "{csv}");
    assert!(csv.lines().last().unwrap().starts_with("2,1,"), "{csv}");
    assert_eq!(search.parameters_at_edge().unwrap(), [("neighbors", 31.0)]);
    assert!(search.to_string().contains("edge of the grid"));
}

#[test]
fn top_k_accuracy_and_the_brier_score_are_metrics_of_a_search() {
    let scores = array![[0.5, 0.3, 0.2], [0.3, 0.4, 0.3], [0.2, 0.4, 0.3], [0.7, 0.2, 0.1]];
    assert_eq!(metrics::top_k_accuracy([0, 1, 2, 2], &scores, [0, 1, 2], 2).unwrap(), 0.75);

    let (x, y) = overlapping(150, 3, 3, 1.0, 0);
    let of = |metric| {
        means(&fitted(
            GridSearch::new([1e-9, 1.0].map(|c| LogisticRegression::new().with_c(c))).with_metric(metric),
            &x,
            &y,
        ))
    };
    assert_eq!(of(Metric::top_k(1))[1], of(Metric::accuracy())[1]);
    assert_eq!(of(Metric::top_k(3)), [Some(1.0); 2]);
    let brier = of(Metric::brier());
    assert!((brier[0].unwrap() - 2.0 / 3.0).abs() < 0.01 && brier[1] < brier[0], "{brier:?}");
}
