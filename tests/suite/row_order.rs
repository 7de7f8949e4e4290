//! Repeated rows, sorted tables and drifting streams.

use maxmargin::{
    Regularization,
    ndarray::{Array2, Axis, s},
    neighbors::Knn,
    perceptron::Perceptron,
    prelude::*,
};
use rand::RngExt;

use crate::common::*;

fn accuracy(model: &impl Classifier<usize>, x: &Array2<f64>, y: &[usize]) -> f64 {
    maxmargin::metrics::accuracy(y, model.predict(x).unwrap()).unwrap()
}

/// Three yes/no columns, and a tenth of the labels wrong.
#[test]
fn an_averaged_perceptron_learns_from_few_distinct_rows() {
    let rows = |seed| {
        table(2000, seed, |_, random| {
            let x = Vec::from_iter((0..3).map(|_| f64::from(random.random_bool(0.5))));
            let class = (x.iter().sum::<f64>() > 1.5) != random.random_bool(0.1);
            (x, class.into())
        })
    };
    for seed in 0..5 {
        let model = Perceptron::new().with_averaging(true).with_max_iterations(30).with_seed(seed);
        assert!(test_accuracy(model, &rows(1), &rows(2)) > 0.87);
    }
}

#[test]
fn neighbours_that_tie_share_their_votes() {
    let (x, y) = (column(&[0.0, 1.0, 1.0, 1.0, 1.0, 5.0]), [0, 0, 1, 1, 1, 0]);
    for rows in [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]] {
        let model = fitted(Knn::new().with_neighbors(3), x.select(Axis(0), &rows), rows.map(|row| y[row]));
        // The nearest row has one vote, and four rows share the other two.
        assert_close(&model.predict_proba(column(&[0.0])).unwrap(), &[0.5, 0.5], 1e-12);
    }
}

/// The first error of a logistic stream, which a linear SVM's must equal.
fn stream(y: &[usize], chunk_rows: usize) -> maxmargin::Result<()> {
    let x = noisy(y.len(), 3, 0.5, 2).0;
    let classes = Vec::from_iter(0..=*y.iter().max().unwrap());
    let chunks = || x.axis_chunks_iter(Axis(0), chunk_rows).zip(y.chunks(chunk_rows));
    let (mut logistic, mut svm) =
        (LogisticRegression::new(), LinearSvc::new().with_regularization(Regularization::mean_lambda(1e-3)));
    let of_logistic = chunks().try_for_each(|(x, y)| logistic.partial_fit(x, y, &classes).map(drop));
    let of_svm = chunks().try_for_each(|(x, y)| svm.partial_fit(x, y, &classes).map(drop));
    assert_eq!(format!("{of_logistic:?}"), format!("{of_svm:?}"));
    of_logistic
}

#[test]
fn a_stream_that_is_sorted_by_class_is_refused() {
    let labels = |class: fn(usize) -> usize| Vec::from_iter((0..2000).map(class));
    assert_fails(stream(&labels(|row| row / 1000), 10), "sorted by class");
    assert_fails(stream(&labels(|row| row / 200), 300), "sorted by class");
    assert_fails(stream(&labels(|row| usize::from(row >= 1940)), 500), "sorted by class");
    assert_fails(stream(&labels(|row| usize::from(row >= 1000 || row == 3)), 100), "sorted by class");
    // One chunk, chunks that are each sorted, a rare class, and a class that starts late.
    stream(&labels(|row| row / 1000), 2000).unwrap();
    stream(&labels(|row| row % 200 / 100), 200).unwrap();
    stream(&labels(|row| usize::from(row % 500 > 497)), 10).unwrap();
    stream(&labels(|row| row % if row < 1000 { 2 } else { 3 }), 10).unwrap();
}

/// The best accuracy is 0.85.
#[test]
fn a_timestamp_does_not_ruin_the_stream_of_a_linear_svm() {
    for (seed, chunk_rows) in [(1, 1), (2, 1), (3, 5), (4, 10), (5, 100)] {
        let (mut x, y) = noisy(5000, 3, 0.5, seed);
        x.column_mut(2).iter_mut().enumerate().for_each(|(row, time)| *time = 1.7e9 + 60.0 * row as f64);
        let mut model = LinearSvc::new().with_regularization(Regularization::mean_lambda(1e-3));
        for (x, y) in x.axis_chunks_iter(Axis(0), chunk_rows).zip(y.chunks(chunk_rows)) {
            model.partial_fit(x, y, [0, 1]).unwrap();
        }
        let found = accuracy(&model, &x, &y);
        assert!(found > 0.82, "{found} in chunks of {chunk_rows}");
    }
}

#[test]
fn a_timestamp_does_not_ruin_a_wide_logistic_stream() {
    const WIDTH: usize = 600;
    let (mut x, y) = table(3000, 1, |_, random| {
        let (mut counts, mut score) = (vec![0.0; WIDTH], -1.0);
        for _ in 0..10 {
            let word = random.random_range(1..WIDTH);
            counts[word] += 1.0;
            score += [1.0, -1.0][word % 2];
        }
        (counts, random.random_bool(1.0 / (1.0 + f64::exp(-score))).into())
    });
    let streamed = |x: &Array2<f64>| {
        let mut model = LogisticRegression::new();
        for first in (0..y.len()).step_by(10) {
            model.partial_fit(x.slice(s![first..first + 10, ..]), &y[first..first + 10], [0, 1]).unwrap();
        }
        accuracy(&model, x, &y)
    };
    let without = streamed(&x);
    x.column_mut(0).iter_mut().enumerate().for_each(|(row, time)| *time = 1.7e9 + 60.0 * row as f64);
    assert!(streamed(&x) > without - 0.02);
}
