//! Scores that choose the right model: metrics in folds, searches, thresholds and calibration.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use maxmargin::{
    AnyModel, ClassWeights, Error,
    calibration::Method,
    datasets,
    metrics::{self, ConfusionMatrix, RocCurve, Truth},
    model_selection::{CrossValidation, Folds, Metric},
    multiclass::OneVsOne,
    ndarray::{Array2, s},
    prelude::*,
    preprocessing::{Imputer, MinMaxScaler, PolynomialFeatures},
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

#[test]
fn metrics_of_many_classes_agree_with_scikit_learn() {
    let (x, y) = datasets::iris();
    let x = x.slice(s![.., ..2]);
    let model = LogisticRegression::new().with_tolerance(1e-13);
    let metrics = [
        Metric::f1().with_positive("versicolor"),
        Metric::precision().with_positive("versicolor".to_string()),
        Metric::recall(),
    ];
    let validation = CrossValidation::new()
        .with_folds(Folds::assigned((0..150).map(|row| row % 5)))
        .with_metric(Metric::roc_auc());
    let evaluation = validation.clone().with_extra_metrics(metrics.clone()).evaluate(&model, x, &y).unwrap();
    let folds = validation.fit_folds(&model, x, &y).unwrap();
    let expected = fixture("steps");
    assert_close(evaluation.fold_values(), &expected("auc"), 1e-9);
    for ((name, extra), metric) in
        ["f1", "precision", "recall"].into_iter().zip(evaluation.extras()).zip(&metrics)
    {
        assert_close(extra.fold_values(), &expected(name), 1e-12);
        assert_eq!(folds.evaluate(metric).unwrap().fold_values(), extra.fold_values());
    }
    let probabilities = validation.out_of_fold_probabilities(&model, x, &y).unwrap();
    assert_eq!(
        probabilities.row(folds.held_out_rows()[2][1]),
        folds.models()[2].predict_proba(x).unwrap().row(7)
    );
    assert_fails(folds.evaluate(&Metric::f1().with_positive("rose")), "\"rose\" is not among the classes");
}

#[test]
fn the_first_class_as_the_positive_one_is_the_second_of_flipped_labels() {
    let (x, y) = noisy(120, 2, 1.0, 0);
    let flipped: Vec<usize> = y.iter().map(|class| 1 - class).collect();
    let model = LogisticRegression::new().with_tolerance(1e-13);
    let folds = Folds::assigned((0..120).map(|row| row % 4));
    let validation = |metric| CrossValidation::new().with_folds(folds.clone()).with_metric(metric);
    for metric in [
        Metric::f1(),
        Metric::precision(),
        Metric::recall(),
        Metric::average_precision(),
        Metric::roc_auc(),
        Metric::mcc(),
        Metric::cost(5.0, 1.0),
    ] {
        let named = validation(metric.clone().with_positive(0)).evaluate(&model, &x, &y).unwrap();
        assert_close(
            named.fold_values(),
            validation(metric).evaluate(&model, &x, &flipped).unwrap().fold_values(),
            1e-12,
        );
    }
    let [own, mirror] = [&y, &flipped].map(|y| fitted(model.clone(), &x, y));
    assert_close(&own.scores_for(&x, &0).unwrap(), &mirror.scores_for(&x, &1).unwrap(), 1e-6);
    assert_close(&own.probabilities_for(&x, &0).unwrap(), &mirror.probabilities_for(&x, &1).unwrap(), 1e-6);
    let tuned = TunedThreshold::new(model, Criterion::max_fpr(0.1)).with_folds(folds);
    assert_eq!(
        fitted(tuned.clone().with_positive(0), &x, &y).predict(&x).unwrap(),
        1 - fitted(tuned, &x, &flipped).predict(&x).unwrap()
    );
}

#[test]
fn an_undefined_fold_does_not_remove_the_best_candidate() {
    let y: Vec<bool> = (0..40).map(|row| row < 30 && row % 10 >= 7).collect();
    let x = Array2::from_shape_fn((40, 1), |(row, _)| (row % 10) as f64 * 0.1 + 2.0 * f64::from(y[row]));
    let alarmist =
        LogisticRegression::new().with_c(1e-5).with_class_weights(ClassWeights::given([(true, 50.0)]));
    let search = GridSearch::new([alarmist, LogisticRegression::new().with_c(100.0)]);
    let by_groups = Folds::grouped(4, (0..40).map(|row| row / 10));
    assert_fails(
        search.clone().with_metric(Metric::f1()).with_folds(by_groups).fit(&x, &y),
        "is as good as any",
    );
    let by_mcc = fitted(search.with_metric(Metric::mcc()), &x, &y);
    assert_eq!(
        Vec::from_iter(by_mcc.results().unwrap().iter().map(|result| result.mean().map(f64::round))),
        [Some(0.0), Some(1.0)]
    );
}

#[test]
fn a_mean_of_opposite_infinities_ranks_last() {
    let metric = Metric::custom("ratio", |fold| {
        let is_feeble = fold.positive_scores()?[0].abs() < 1e-4;
        Ok(if is_feeble { f64::INFINITY * (fold.weights().len() as f64 - 30.0) } else { 0.7 })
    });
    let (x, y) = noisy(60, 2, 1.0, 0);
    for higher_is_better in [true, false] {
        let search =
            GridSearch::new([1e-9, 1.0].map(|c| LogisticRegression::new().with_c(c).with_intercept(false)))
                .with_folds(Folds::assigned((0..60).map(|row| usize::from(row < 20))))
                .with_metric(metric.clone().with_higher_is_better(higher_is_better));
        assert_eq!(fitted(search, &x, &y).ranking().unwrap(), [1, 0]);
    }
}

#[test]
fn rounding_decides_no_edge() {
    let y: Vec<usize> = (0..20).map(|row| row % 2).collect();
    let scores: Vec<f64> = (0..20).map(f64::from).collect();
    for weight in [1.0, 0.05, 0.1, 1e-7, 1.0 / 3.0] {
        let weights = [weight; 20];
        let curve = RocCurve::new(Truth::new(&y).with_weights(&weights), &scores).unwrap();
        for tenths in 1..10 {
            let rate = f64::from(tenths) / 10.0;
            assert_close(
                &[curve.best_tpr(rate).unwrap().fpr(), curve.best_fpr(rate).unwrap().tpr()],
                &[rate; 2],
                1e-12,
            );
        }
    }
    // Each bin includes its upper edge.
    let probabilities: Vec<f64> = (1..=200).map(|step| f64::from(step) / 200.0).collect();
    let bins = metrics::calibration_curve(y.repeat(10), &probabilities, 100).unwrap();
    assert!(bins.len() == 100 && bins.iter().all(|bin| bin.weight() == 2.0));

    let noise = column(&[0.3, 0.1 + 0.2, 0.3]);
    for scaled in [StandardScaler::new().fit_transform(&noise), MinMaxScaler::new().fit_transform(&noise)] {
        assert_close(&scaled.unwrap().into_dense(), &[0.0; 3], 1e-15);
    }
}

#[test]
fn one_class_is_enough_where_the_value_is_defined() {
    let truth = |positive| Truth::new(&[1, 1]).with_positive(positive);
    assert_close(&[metrics::log_loss(truth(1), [0.5, 0.25]).unwrap()], &[1.0397207708], 1e-9);
    assert_eq!(metrics::brier_score(truth(0), [0.5, 0.0]).unwrap(), 0.125);
    assert_eq!(ConfusionMatrix::new(truth(2), [1, 1]).unwrap().binary().unwrap().specificity().unwrap(), 1.0);
    assert_fails(metrics::log_loss([1, 1], [0.5, 0.25]), "two classes");
    assert_fails(metrics::roc_auc(truth(1), [0.5, 0.25]), "two classes");
}

#[test]
fn folds_in_time_order_agree_with_scikit_learn_and_never_look_ahead() {
    let folds = Folds::in_time_order(4, 3);
    let (x, y) = overlapping(53, 2, 2, 1.0, 0);
    let both = folds.training_rows(&y).unwrap().into_iter().zip(folds.held_out_rows(&y).unwrap());
    let ends = both.flat_map(|(train, test)| {
        [train[train.len() - 1], test[0], test[test.len() - 1]].map(|row| row as f64)
    });
    assert_eq!(Vec::from_iter(ends), fixture("steps")("in_time"));

    let scores = CrossValidation::new()
        .with_folds(folds.clone())
        .out_of_fold_scores(&Svc::new(), &x, &y)
        .unwrap()
        .into_binary()
        .unwrap();
    let first = fitted(Svc::new(), x.slice(s![..10, ..]), &y[..10]);
    assert!(scores.slice(s![..13]).iter().all(|score| score.is_nan()));
    assert_eq!(scores.slice(s![13..23]), first.scores_for(x.slice(s![13..23, ..]), &1).unwrap());
    assert!(Calibrated::new(Svc::new()).with_folds(folds).fit(&x, &y).unwrap().converged());
    assert_fails(Folds::in_time_order(4, 12).held_out_rows(&y), "fold 0 has no earlier row");
}

#[test]
fn stratified_groups_stay_whole_and_share_out_a_rare_class() {
    let groups: Vec<usize> = (0..40).flat_map(|group| vec![group; 2 + group % 7]).collect();
    let y: Vec<bool> = groups.iter().map(|group| group % 8 == 0).collect();
    for seed in 0..10 {
        let folds = Folds::stratified_grouped(5, &groups).with_seed(seed).held_out_rows(&y).unwrap();
        assert_eq!((folds.len(), folds.concat().len()), (5, y.len()));
        for rows in folds {
            assert!(
                (0..y.len())
                    .all(|row| rows.contains(&row) == rows.iter().any(|&own| groups[own] == groups[row]))
            );
            assert!(rows.iter().any(|&row| y[row]) && rows.len().abs_diff(y.len() / 5) <= 8);
        }
    }
}

#[test]
fn cross_validation_shows_its_progress_and_can_be_cancelled() {
    let (x, y) = noisy(60, 2, 1.0, 0);
    let furthest = Arc::new(Mutex::new(0.0f64));
    let seen = furthest.clone();
    let watched = CrossValidation::new().with_progress(move |progress| {
        let mut seen = seen.lock().unwrap();
        *seen = seen.max(progress.fraction());
        ControlFlow::Continue(())
    });
    watched.fit_folds(&Svc::new(), &x, &y).unwrap();
    assert_eq!(*furthest.lock().unwrap(), 1.0);
    let cancelled = CrossValidation::new().with_progress(|_| ControlFlow::Break(()));
    assert!(matches!(cancelled.evaluate(&Svc::new(), &x, &y), Err(Error::Cancelled)));
    assert!(matches!(cancelled.out_of_fold_scores(&Svc::new(), &x, &y), Err(Error::Cancelled)));
    assert!(matches!(cancelled.learning_curve(&Svc::new(), &x, &y, [0.5]), Err(Error::Cancelled)));
}

#[test]
fn a_learning_curve_ends_at_the_cross_validation() {
    let (x, y) = noisy(200, 20, 0.5, 0);
    let validation = CrossValidation::new().with_training_values(true);
    let points = validation.learning_curve(&LinearSvc::new(), &x, &y, [0.1, 1.0]).unwrap();
    let whole = validation.evaluate(&LinearSvc::new(), &x, &y).unwrap();
    assert_eq!([points[0].rows(), points[1].rows()], [16.0, 160.0]);
    assert_eq!(points[1].evaluation().fold_values(), whole.fold_values());
    assert_eq!(
        points[1].evaluation().training().unwrap().fold_values(),
        whole.training().unwrap().fold_values()
    );
    assert_eq!(points[0].evaluation().training().unwrap().mean(), Some(1.0));
    assert!(points[0].evaluation().mean() < whole.mean());
}

#[test]
fn the_table_of_a_search_tells_all_candidates_apart() {
    let boxed = |model: &dyn Fn() -> Svc<usize>| Box::new(model()) as Box<dyn Classifier<usize>>;
    let custom = |scale: f64| Svc::new().with_kernel(Kernel::custom(move |a, b| scale * a[0] * b[0]));
    let candidates: [Box<dyn Classifier<usize>>; 12] = [
        boxed(&Svc::new),
        boxed(&|| Svc::new().with_class_weights(ClassWeights::balanced())),
        boxed(&|| Svc::new().with_class_weights(ClassWeights::given([(0, 2.0)]))),
        boxed(&|| Svc::new().with_tolerance(0.1)),
        boxed(&|| custom(1.0)),
        boxed(&|| custom(2.0)),
        Box::new(Pipeline::new(StandardScaler::new().then(PolynomialFeatures::new(2)), LinearSvc::new())),
        Box::new(Pipeline::new(StandardScaler::new().then(PolynomialFeatures::new(3)), LinearSvc::new())),
        Box::new(Calibrated::new(Svc::new())),
        Box::new(Calibrated::new(Svc::new()).with_method(Method::Isotonic)),
        Box::new(Thresholded::new(Svc::new(), 0.5)),
        Box::new(Thresholded::for_first_class(Svc::new(), 0.5)),
    ];
    let (x, y) = noisy(60, 2, 1.0, 0);
    let search = fitted(GridSearch::new(candidates).with_extra_metrics([Metric::f1()]), &x, &y);
    let table = search.to_string();
    assert!(
        table.contains("F1") && table.contains("(index 4)") && table.matches("(index").count() == 2,
        "{table}"
    );
    assert_eq!(search.results().unwrap()[7].description().parameter("degree"), Some(3.0));
}

#[test]
fn a_tuned_threshold_is_the_best_on_the_held_out_scores() {
    let (x, y) = noisy(300, 2, 1.0, 1);
    let model = LogisticRegression::new();
    let held_out = CrossValidation::new().out_of_fold_scores(&model, &x, &y).unwrap().into_binary().unwrap();
    let counts = |threshold| ConfusionMatrix::from_scores(&y, &held_out, threshold).unwrap();
    type Merit = fn(ConfusionMatrix<usize>) -> f64;
    let merits: [(Criterion, Merit); 6] = [
        (Criterion::accuracy(), |matrix| matrix.accuracy()),
        (Criterion::balanced_accuracy(), |matrix| matrix.balanced_accuracy()),
        (Criterion::f1(), |matrix| matrix.binary().unwrap().f1().unwrap()),
        (Criterion::mcc(), |matrix| matrix.mcc().unwrap_or(0.0)),
        (Criterion::cost(9.0, 1.0), |matrix| -9.0 * matrix.counts()[[1, 0]] - matrix.counts()[[0, 1]]),
        (Criterion::max_fpr(0.05), |matrix| {
            matrix.counts()[[1, 1]] * f64::from(matrix.binary().unwrap().fpr().unwrap() <= 0.05)
        }),
    ];
    for (criterion, merit) in merits {
        let tuned = fitted(TunedThreshold::new(model.clone(), criterion), &x, &y);
        let best =
            held_out.iter().map(|&threshold| merit(counts(threshold))).fold(f64::NEG_INFINITY, f64::max);
        let chosen = counts(tuned.threshold().unwrap());
        assert_eq!(tuned.held_out_fpr().unwrap(), chosen.binary().unwrap().fpr().unwrap());
        assert_close(&[merit(chosen)], &[best], 1e-12);
    }
}

#[test]
fn calibration_keeps_the_order_of_a_feeble_model() {
    let (x, y) = datasets::iris();
    let (x, y) = (x.slice(s![38..62, ..]), y.slice(s![38..62]));
    let model = fitted(Calibrated::new(Svc::new().with_c(0.01)), x, y);
    assert_eq!(metrics::roc_auc(y, model.scores_for(x, &"versicolor").unwrap()).unwrap(), 1.0);
}

#[test]
fn a_fitted_model_is_calibrated_on_new_rows_and_stays_as_it_is() {
    let (x, y) = noisy(4000, 1, 1.0, 0);
    let svm = fitted(LinearSvc::new(), x.slice(s![..50, ..]), &y[..50]);
    let mut calibrated = Calibrated::new(svm.clone());
    calibrated.calibrate(x.slice(s![50.., ..]), &y[50..]).unwrap();
    assert_eq!(scores(calibrated.model(), &x), scores(&svm, &x));
    let direct = fitted(LogisticRegression::new().with_c(f64::INFINITY), x.slice(s![50.., ..]), &y[50..]);
    assert_close(&calibrated.predict_proba(&x).unwrap(), &direct.predict_proba(&x).unwrap(), 2e-3);
    assert_fails(calibrated.calibrate(column(&[0.0, 1.0]), [0, 2]), "the label 2");
    assert_fails(Calibrated::new(LinearSvc::new()).calibrate(&x, &y), "not fitted");
}

#[test]
fn calibration_reads_a_softmax_by_its_probabilities() {
    let (x, y) = datasets::iris();
    let model = fitted(Calibrated::new(LogisticRegression::new()), &x, &y);
    let loss = metrics::multiclass_log_loss(&y, &model.predict_proba(&x).unwrap(), model.classes().unwrap())
        .unwrap();
    assert!(loss < 0.15, "{loss}");
}

#[cfg(feature = "io")]
#[test]
fn coupled_pairs_are_as_good_as_libsvm() {
    let table = maxmargin::io::CsvReader::new().read_path(path("data/vehicle.csv")).unwrap();
    let x = StandardScaler::new().fit_transform(table.features()).unwrap();
    let svc = Svc::new().with_c(30.0).with_kernel(Kernel::rbf().with_gamma(0.05));
    let model = Calibrated::new(svc).with_method(Method::Pairwise);
    let loss_on = |folds| {
        let validation = CrossValidation::new().with_metric(Metric::log_loss()).with_folds(folds);
        validation.evaluate(&model, &x, table.labels().unwrap()).unwrap()
    };
    // On these very folds LIBSVM has 0.3733 to 0.3745, by the seed of its inner folds.
    assert_close(&loss_on(Folds::stratified(5)).mean(), &[0.374], 0.003);
    // One division gives anything from 0.34 to 0.38, so the mean is taken over several.
    let loss = loss_on(Folds::stratified(5).with_repeats(8));
    assert!(loss.mean() < Some(0.36), "{loss}");
}

#[test]
fn a_named_class_merges_the_others_in_every_metric() {
    let (x, y) = datasets::iris();
    let folds =
        CrossValidation::new().fit_folds(&LogisticRegression::new(), x.slice(s![.., ..2]), &y).unwrap();
    let mean = |metric: Metric| folds.evaluate(&metric.with_positive("setosa")).unwrap().mean().unwrap();
    assert_close(&[mean(Metric::accuracy())], &[1.0 - mean(Metric::cost(1.0, 1.0))], 1e-12);
    // Setosa stands apart, and the other two overlap.
    assert!(mean(Metric::balanced_accuracy()) > 0.98 && mean(Metric::log_loss()) < 0.15);
}

#[test]
fn each_fold_keeps_the_threshold_that_it_tuned() {
    let (x, y) = overlapping(200, 2, 2, 0.5, 0);
    let model = TunedThreshold::new(LogisticRegression::new(), Criterion::f1());
    let scores = CrossValidation::new().out_of_fold_scores(&model, &x, &y).unwrap();
    let predicted = scores.predicted_indices();
    let folds = CrossValidation::new().fit_folds(&model, &x, &y).unwrap();
    for (model, rows) in folds.models().iter().zip(Folds::default().held_out_rows(&y).unwrap()) {
        let own = model.predict(&x).unwrap();
        assert!(rows.iter().all(|&row| own[row] == predicted[row]));
    }
    assert_fails(Folds::in_time_order(3, 0).with_repeats(2).held_out_rows(&y), "1 in time order");
}

#[test]
fn a_pair_that_always_says_the_same_still_votes() {
    // The last two classes cannot be told apart, so the best F1 calls all their rows positive.
    let y = Vec::from_iter((0..30).map(|row| row / 10));
    let x = column(&Vec::from_iter((0..30).map(|row| (row % 10) as f64 - if row < 10 { 20.0 } else { 0.0 })));
    let model =
        fitted(OneVsOne::new(TunedThreshold::new(LogisticRegression::new(), Criterion::f1())), &x, &y);
    assert_eq!(model.models().unwrap()[2].threshold().unwrap(), f64::NEG_INFINITY);
    assert!(scores(&model, &x).iter().all(|score| score.is_finite()));
    assert_eq!(model.predict(column(&[-15.0, 5.0])).unwrap().to_vec(), [0, 2]);
}

#[test]
fn a_search_takes_gaps_if_its_winner_does() {
    let (mut x, y) = datasets::moons(80, 0.05, 0);
    let candidates: [AnyModel<_>; 2] =
        [LinearSvc::new().into(), Pipeline::new(Imputer::mean(), Svc::new()).into()];
    let mut search = fitted(GridSearch::new(candidates), &x, &y);
    x[[3, 1]] = f64::NAN;
    assert_eq!(search.predict(&x).unwrap(), search.best().unwrap().predict(&x).unwrap());
    assert_fails(search.fit(&x, &y), "row 3, column 1");
}
