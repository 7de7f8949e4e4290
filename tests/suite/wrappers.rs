//! A wrapper keeps what its model can do, and a validation says what it measured.

use maxmargin::{
    AnyModel,
    calibration::Method,
    datasets,
    discriminant::Qda,
    metrics::ConfusionMatrix,
    model_selection::{CrossValidation, Folds, Metric},
    multiclass::OneVsRest,
    naive_bayes::GaussianNb,
    ndarray::{Array2, Axis, array},
    neighbors::Knn,
    prelude::*,
    preprocessing::{Columns, OneHotEncoder},
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

/// One row in seven is positive.
fn rare_positives(rows: usize, seed: u64) -> (Array2<f64>, Vec<usize>) {
    table(rows, seed, |row, random| {
        let class = usize::from(row % 7 == 0);
        ((0..4).map(|_| normal(random) + 0.9 * class as f64).collect(), class)
    })
}

/// A few of its scores are in the billions. Alone it gets 0.96.
#[test]
fn calibration_keeps_the_accuracy_of_naive_bayes() {
    let (x, y) = datasets::digits();
    let rows = Vec::from_iter((0..y.len()).filter(|&row| [2, 3].contains(&y[row])));
    let [training, test] = [0, 1].map(|first| {
        let rows = Vec::from_iter(rows[first..].iter().copied().step_by(2));
        (x.select(Axis(0), &rows), y.select(Axis(0), &rows).to_vec())
    });
    for method in [Method::Sigmoid, Method::Isotonic, Method::Pairwise] {
        assert!(
            test_accuracy(Calibrated::new(GaussianNb::new()).with_method(method), &training, &test) > 0.92
        );
    }
}

#[test]
fn calibration_takes_a_class_with_fewer_rows_than_folds() {
    for method in [Method::Sigmoid, Method::Isotonic, Method::Pairwise] {
        let (x, y) = clusters(&[20, 20, 3]);
        let p = fitted(Calibrated::new(Svc::new()).with_method(method), &x, &y).predict_proba(&x).unwrap();
        assert!(p[[0, 0]] > 0.7 && p[[20, 1]] > 0.7 && p[[42, 2]] > p[[0, 2]], "{method:?}");
    }
}

/// The candidates tie in AUC, and the scales of their scores differ by a factor of 100.
#[test]
fn a_threshold_around_a_search_is_tuned_for_the_winner() {
    for seed in 1..5 {
        let (training, test) = (rare_positives(703, seed), rare_positives(7000, 0));
        let grid = [1e-3, 1e-2, 0.1, 1.0, 10.0].map(|c| LogisticRegression::new().with_c(c));
        let search = GridSearch::new(grid).with_metric(Metric::roc_auc());
        let model = fitted(TunedThreshold::new(search, Criterion::max_fpr(0.05)), &training.0, &training.1);
        let matrix = ConfusionMatrix::new(&test.1, model.predict(&test.0).unwrap()).unwrap();
        let counts = matrix.counts();
        assert!(counts[[1, 1]] > 400.0 && counts[[0, 1]] < 600.0, "{matrix}");
    }
}

#[test]
fn a_threshold_inside_another_wrapper_is_kept_or_refused() {
    let (x, y) = rare_positives(200, 1);
    let inner = || Thresholded::new(LogisticRegression::new(), -2.0);
    let refused: [AnyModel<usize>; 3] = [
        Calibrated::new(inner()).into(),
        Thresholded::new(inner(), 1.0).into(),
        TunedThreshold::new(Pipeline::new(StandardScaler::new(), inner()), Criterion::f1()).into(),
    ];
    for mut model in refused {
        assert_fails(model.fit(&x, &y), "threshold");
    }
    let against_rest = OneVsRest::new(Thresholded::new(LogisticRegression::new(), -2.0));
    let expected = fitted(inner(), &x, &y).predict(&x).unwrap();
    assert_eq!(fitted(against_rest, &x, &y).predict(&x).unwrap(), expected);
    assert_eq!(fitted(GridSearch::new([inner()]), &x, &y).predict(&x).unwrap(), expected);
}

#[test]
fn a_threshold_on_a_probability_cuts_the_probabilities() {
    let (x, y) = rare_positives(200, 1);
    let models: [AnyModel<usize>; 3] =
        [LogisticRegression::new().into(), Knn::new().into(), Calibrated::new(Svc::new()).into()];
    for model in models {
        let second = fitted(Thresholded::at_probability(model.clone(), 0.2), &x, &y);
        let first = fitted(Thresholded::for_first_class_at_probability(model.clone(), 0.8), &x, &y);
        let p = second.predict_proba(&x).unwrap();
        assert_eq!(second.predict(&x).unwrap(), p.column(1).mapv(|p| usize::from(p >= 0.2)));
        assert_eq!(first.predict(&x).unwrap(), p.column(0).mapv(|p| usize::from(p < 0.8)));
        assert!(second.describe().to_string().contains("on the probability of 1"));

        let tuned = fitted(TunedThreshold::new(model, Criterion::f1()), &x, &y);
        let threshold = tuned.probability_threshold().unwrap();
        assert_eq!(tuned.predict(&x).unwrap(), p.column(1).mapv(|p| usize::from(p >= threshold)));
    }
    assert_fails(Thresholded::at_probability(Svc::new(), 0.2).fit(&x, &y), "Calibrated");
    assert_fails(Thresholded::at_probability(Knn::new(), 20.0).fit(&x, &y), "the probability");
}

/// Table 4.5 of "An Introduction to Statistical Learning".
#[cfg(feature = "io")]
#[test]
fn a_probability_of_a_fifth_finds_195_defaulters() {
    let (x, y) = credit_default();
    let x = x.select(Axis(1), &[0, 1]);
    let model = fitted(Thresholded::at_probability(maxmargin::discriminant::Lda::new(), 0.2), &x, &y);
    let matrix = ConfusionMatrix::new(&y, model.predict(&x).unwrap()).unwrap();
    assert_eq!(matrix.counts(), array![[9432.0, 235.0], [138.0, 195.0]]);
}

#[test]
fn a_mean_over_classes_is_undefined_on_a_fold_that_lacks_one() {
    let x = Array2::from_shape_fn((40, 1), |(row, _)| (row % 4) as f64);
    let y = Vec::from_iter((0..40).map(|row| row >= 36));
    let validation =
        CrossValidation::new().with_folds(Folds::leave_one_out()).with_metric(Metric::balanced_accuracy());
    assert_fails(validation.evaluate(&LogisticRegression::new(), &x, &y), "undefined");
}

#[test]
fn a_metric_of_one_class_names_it() {
    let x = Array2::from_shape_fn((50, 1), |(row, _)| (row % 5) as f64);
    let y = Vec::from_iter((0..50).map(|row| if row < 5 { "ill" } else { "well" }));
    let evaluation = CrossValidation::new()
        .with_metric(Metric::f1())
        .evaluate(&LogisticRegression::new(), &x, &y)
        .unwrap();
    assert!(evaluation.metric_name().contains("well") && evaluation.to_string().contains("well"));
}

#[test]
fn a_learning_curve_keeps_the_points_that_have_enough_rows() {
    let (x, y) = datasets::iris();
    let points = CrossValidation::new().learning_curve(&Qda::new(), &x, &y, [0.1, 0.5, 1.0]).unwrap();
    assert!(points[0].evaluation().error().is_some() && points[2].evaluation().mean() > Some(0.9));
}

#[test]
fn some_columns_can_be_centred_after_an_encoder() {
    let mut step = Columns::new([0], OneHotEncoder::new()).then(Columns::new([1], StandardScaler::new()));
    let output = step.fit_transform(&array![[0.0, 10.0], [1.0, 30.0]]).unwrap();
    assert_eq!(output.into_dense().column(1), array![-1.0, 1.0]);
}

/// Most of its probabilities are 0, whose log-odds would set the slope of a plain sigmoid.
#[test]
fn calibration_keeps_the_accuracy_of_neighbours_among_many_classes() {
    let rows =
        |seed| table(400, seed, |row, random| (vec![1.5 * (row % 5) as f64 + normal(random)], row % 5));
    let knn = || Knn::new().with_neighbors(15);
    let bare = test_accuracy(knn(), &rows(1), &rows(2));
    assert!(
        test_accuracy(Calibrated::new(knn()).with_method(Method::Sigmoid), &rows(1), &rows(2)) > bare - 0.03
    );
}

#[test]
fn calibration_keeps_the_accuracy_on_many_small_classes() {
    let rows = |count, seed| {
        table(count, seed, |row, random| {
            (
                vec![(row % 6) as f64 + 0.25 * normal(random), (row % 30 / 6) as f64 + 0.25 * normal(random)],
                row % 30,
            )
        })
    };
    let (svc, training, test) = (|| Svc::new().with_c(10.0), rows(150, 1), rows(1500, 2));
    let bare = test_accuracy(svc(), &training, &test);
    for method in [Method::Sigmoid, Method::Pairwise] {
        assert!(
            test_accuracy(Calibrated::new(svc()).with_method(method), &training, &test) > bare - 0.04,
            "{method:?}"
        );
    }
}

/// The passengers of the Titanic by class, sex and age, as R's `Titanic` counts them. A logistic regression gets 0.778 of them right.
#[test]
fn folds_share_out_the_cases_of_a_table_of_counts() {
    let died = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3];
    let survived = [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20];
    let counts = Vec::from_iter(died.into_iter().chain(survived).map(f64::from));
    let cell = |row: usize| [row % 4 == 1, row % 4 == 2, row % 4 == 3, row / 4 % 2 == 1, row / 8 % 2 == 1];
    let (x, y) = (
        Array2::from_shape_fn((32, 5), |(row, column)| f64::from(cell(row)[column])),
        Vec::from_iter((0..32).map(|row| row / 16)),
    );
    let validated =
        CrossValidation::new().with_weights(&counts).evaluate(&LogisticRegression::new(), &x, &y).unwrap();
    assert_close(&validated.mean(), &[0.778], 0.01);

    let wrapped: [AnyModel<usize>; 3] = [
        Calibrated::new(LogisticRegression::new()).into(),
        TunedThreshold::new(LogisticRegression::new(), Criterion::accuracy()).into(),
        GridSearch::new([1e-4, 1.0].map(|c| LogisticRegression::new().with_c(c))).into(),
    ];
    for mut model in wrapped {
        model.fit_weighted(&x, &y, &counts).unwrap();
        let predicted = model.predict(&x).unwrap();
        let right: f64 = (0..32).filter(|&row| predicted[row] == y[row]).map(|row| counts[row]).sum();
        assert!(right > 0.77 * 2201.0, "{}", model.describe());
    }
}
