//! Folds, scalers, cross-validation, search and calibration.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use maxmargin::{
    Error, Features, FitReport, Result, Samples, Scores, datasets,
    metrics::{accuracy, log_loss},
    model_selection::{CrossValidation, Folds, Metric, train_test_split},
    multiclass::{OneVsOne, OneVsRest},
    ndarray::{Axis, array},
    prelude::*,
    preprocessing::{MaxAbsScaler, MinMaxScaler, UnitRows},
};

use crate::common::*;

#[test]
fn folds_partition_the_rows() {
    let y: Vec<bool> = (0..53).map(|row| row % 5 == 0).collect();
    let grouped = Folds::grouped(4, (0..53).map(|row| row / 3));
    for (folds, count) in
        [(Folds::default(), 5), (Folds::plain(3), 3), (grouped.clone(), 4), (Folds::leave_one_out(), 53)]
    {
        let repeated = folds.with_repeats(2).held_out_rows(&y).unwrap();
        assert_eq!(repeated.len(), 2 * count);
        for mut rows in repeated.chunks(count).map(<[_]>::concat) {
            rows.sort_unstable();
            assert!(rows.into_iter().eq(0..53));
        }
        assert_eq!(repeated[..count] == repeated[count..], count == 53);
    }
    let stratified = |seed| Folds::default().with_seed(seed).held_out_rows(&y).unwrap();
    assert!(stratified(1).iter().all(|fold| (2..=3).contains(&fold.iter().filter(|&&row| y[row]).count())));
    assert!(stratified(1) == stratified(1) && stratified(1) != stratified(2));
    assert!(
        grouped
            .held_out_rows(&y)
            .unwrap()
            .iter()
            .all(|fold| fold.iter().all(|row| fold.contains(&(row / 3 * 3))))
    );
    assert_eq!(Folds::assigned([9, 2, 2, 9]).held_out_rows([0, 0, 1, 1]).unwrap(), [[1, 2], [0, 3]]);
}

#[test]
fn scalers() {
    let x = array![[0.1, 0.0, -4.0], [0.1, 3.0, 0.0], [0.1, 0.0, 0.0]];
    let standard = StandardScaler::new().fit_transform(&x + 1e9).unwrap().into_dense();
    assert_close(
        standard.std_axis(Axis(0), 0.0).iter().chain(&standard.sum_axis(Axis(0))),
        &[0.0, 1.0, 1.0, 0.0, 0.0, 0.0],
        1e-6,
    );
    assert_eq!(MinMaxScaler::new().fit_transform(&x).unwrap().into_dense().row(0), array![0.0, 0.0, 0.0]);
    assert_fails(StandardScaler::new().fit(sparse(&x)), "MaxAbsScaler");
    assert_fails(MinMaxScaler::new().fit(sparse(&x)), "MaxAbsScaler");
    fn keeps_zeros(mut step: impl Transformer, x: &maxmargin::ndarray::Array2<f64>) {
        let (dense, thin) = (step.fit_transform(x).unwrap(), step.fit_transform(sparse(x)).unwrap());
        assert_close(&thin.as_sparse().unwrap().to_dense(), dense.as_dense().unwrap(), 1e-14);
    }
    keeps_zeros(StandardScaler::new().with_centering(false), &x);
    keeps_zeros(MaxAbsScaler::new(), &x);
    keeps_zeros(UnitRows::new(), &x);
}

type Scaled = Pipeline<StandardScaler, Svc<usize>>;

/// Records the pipeline that it fitted, with the rows that it was given.
#[derive(Clone, Debug)]
struct Spy(Scaled, Arc<Mutex<Vec<Seen>>>);
type Seen = (Vec<usize>, Scaled);

impl Classifier<usize> for Spy {
    fn fit_samples(&mut self, samples: &Samples<'_, usize>) -> Result<FitReport> {
        let report = self.0.fit_samples(samples)?;
        self.1.lock().unwrap().push((samples.row_indices().to_vec(), self.0.clone()));
        Ok(report)
    }
    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        self.0.score_features(x)
    }
    fn classes(&self) -> Result<&[usize]> {
        self.0.classes()
    }
}

#[test]
fn held_out_rows_do_not_leak_into_their_fold() {
    let (mut x, y) = overlapping(90, 4, 2, 1.0, 0);
    let without_row_0 = |x: &maxmargin::ndarray::Array2<f64>| {
        let spy = Spy(Pipeline::new(StandardScaler::new(), Svc::new()), Arc::default());
        CrossValidation::new()
            .with_folds(Folds::assigned((0..90).map(|row| row % 3)))
            .evaluate(&spy, x, &y)
            .unwrap();
        let mut fits = spy.1.lock().unwrap().clone();
        fits.sort_by_key(|(rows, _)| rows.contains(&0));
        fits.into_iter()
            .map(|(_, fit)| (fit.step().clone(), fit.model().machines().unwrap().to_vec()))
            .collect::<Vec<_>>()
    };
    let before = without_row_0(&x);
    x.slice_mut(maxmargin::ndarray::s![..;3, ..]).mapv_inplace(|value| 100.0 * value + 7.0);
    let after = without_row_0(&x);
    assert!(before[0] == after[0] && before[1].0 != after[1].0);
}

#[test]
fn cross_validation_is_a_weighted_fit_and_measure_on_each_fold() {
    let ((x, y), weights) = (overlapping(120, 4, 2, 1.0, 0), random_weights(120, 0));
    let (validation, model) = (CrossValidation::new().with_weights(&weights), LogisticRegression::new());
    let pooled = validation.out_of_fold_scores(&model, &x, &y).unwrap().into_binary().unwrap();
    let metrics = [
        Metric::accuracy,
        Metric::balanced_accuracy,
        Metric::f1,
        Metric::mcc,
        Metric::roc_auc,
        Metric::average_precision,
        Metric::log_loss,
    ];
    let found =
        metrics.map(|metric| validation.clone().with_metric(metric()).evaluate(&model, &x, &y).unwrap());
    for (fold, rows) in Folds::default().held_out_rows(&y).unwrap().iter().enumerate() {
        use maxmargin::metrics::*;
        let masked = |held| {
            (0..120)
                .map(|row| if rows.contains(&row) == held { weights[row] } else { 0.0 })
                .collect::<Vec<_>>()
        };
        let (mut model, test_weights) = (model.clone(), masked(true));
        model.fit_weighted(&x, &y, masked(false)).unwrap();
        let (truth, s) =
            (&Truth::new(&y).with_weights(&test_weights), scores(&model, &x).column(1).to_owned());
        assert_eq!(pooled.select(Axis(0), rows), s.select(Axis(0), rows));
        let matrix = ConfusionMatrix::from_scores(truth, &s, 0.0).unwrap();
        let p = model.predict_proba(&x).unwrap();
        let rest = [
            matrix.binary().unwrap().f1(),
            matrix.mcc(),
            roc_auc(truth, &s),
            average_precision(truth, &s),
            log_loss(truth, p.column(1)),
        ];
        let expected =
            [&[matrix.accuracy(), matrix.balanced_accuracy()][..], &rest.map(Result::unwrap)].concat();
        assert_close(found.iter().map(|evaluation| &evaluation.fold_values()[fold]), &expected, 1e-12);
    }
}

/// Wide enough that kernel values are shared.
#[test]
fn a_search_scores_as_cold_fits_do_on_any_number_of_threads() {
    fn check<C: Classifier<usize> + Clone>(make: impl Fn(f64) -> C + Sync) {
        let (x, y) = overlapping(660, 90, 3, 1.0, 0);
        let summed = Metric::custom("mean score", |fold| {
            Ok(fold.scores().clone().into_matrix().fract().abs().mean().unwrap())
        });
        let [one, three] = [1, 3].map(|threads| {
            let search = GridSearch::new([4.0, 0.25, 1.0].map(&make))
                .with_folds(Folds::stratified(4))
                .with_metric(summed.clone());
            let search = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| fitted(search, &x, &y));
            search.results().unwrap().iter().map(|result| result.mean().unwrap()).collect::<Vec<_>>()
        });
        let validation = CrossValidation::new().with_folds(Folds::stratified(4)).with_metric(summed);
        assert_close(
            &one,
            &[4.0, 0.25, 1.0].map(|c| validation.evaluate(&make(c), &x, &y).unwrap().mean().unwrap()),
            1e-3,
        );
        assert_close(&one, &three, if LAPACK { 1e-9 } else { 0.0 });
    }
    check(|c| Svc::new().with_c(c).with_kernel(Kernel::rbf().with_gamma(0.01)));
    check(|c| Pipeline::new(StandardScaler::new(), Svc::new().with_c(c)));
    check(|c| LogisticRegression::new().with_c(c / 10.0));
    check(|c| LinearSvc::new().with_c(c / 100.0).with_tolerance(1e-8));
}

#[test]
fn a_search_ranks_mixed_models_and_outlives_a_failure() {
    let (x, y) = datasets::circles(150, 0.1, 0);
    let candidates: [Box<dyn Classifier<usize>>; 4] = [
        Box::new(LogisticRegression::new()),
        Box::new(Svc::new().with_c(-1.0)),
        Box::new(Svc::new().with_c(3.0)),
        Box::new(Svc::new().with_max_iterations(1)),
    ];
    let fractions = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&fractions);
    let search = GridSearch::new(candidates).with_progress(move |progress| {
        log.lock().unwrap().push(progress.fraction());
        ControlFlow::Continue(())
    });
    let search = fitted(search, &x, &y);
    assert_eq!((search.best_index().unwrap(), search.results().unwrap()[1].mean()), (2, None));
    assert_eq!(scores(&search, &x), scores(&fitted(Svc::new().with_c(3.0), &x, &y), &x));
    let table = search.to_string();
    assert!(
        table.lines().nth(1).unwrap().ends_with("Svc (RBF), C = 3") && table.contains("did not converge"),
        "{table}"
    );
    assert!(table.lines().rfind(|line| line.contains("Svc")).unwrap().contains("failed: fold 0: C is -1"));
    assert!(fractions.lock().unwrap().contains(&1.0));
    assert!(matches!(search.with_progress(|_| ControlFlow::Break(())).fit(&x, &y), Err(Error::Cancelled)));
}

#[test]
fn mistakes_are_named_before_any_fit() {
    let (x, y) = (column(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), ["a", "a", "a", "b", "b", "b", "c"]);
    let untouchable = Svc::new().with_progress(|_| panic!("a fit was started"));
    let search = |folds| GridSearch::new([untouchable.clone()]).with_folds(folds);
    assert_fails(search(Folds::plain(8)).fit(&x, y), "at most the 7 rows");
    assert_fails(search(Folds::grouped(3, [0, 0, 0, 1, 1, 1, 1])).fit(&x, y), "at most the 2 groups");
    assert_fails(search(Folds::stratified(3)).fit(&x, y), "the 1 rows of the class \"c\"");
    assert_fails(search(Folds::plain(3)).fit(&x, y), "holds out every row of the class");
    assert_fails(search(Folds::assigned([0, 1])).fit(&x, y), "2 fold numbers where 7");
    assert_fails(search(Folds::default()).with_metric(Metric::log_loss()).fit(&x, y), "Calibrated");
    assert_fails(GridSearch::<Svc<_>>::new([]).fit(&x, y), "no candidates");
    assert_fails(
        GridSearch::new([Svc::new().with_c(0.0)])
            .with_folds(Folds::stratified(2))
            .fit(&x, [0, 1, 0, 1, 0, 1, 0]),
        "C is 0",
    );
    let by_row = CrossValidation::new().with_folds(Folds::leave_one_out()).with_metric(Metric::roc_auc());
    assert_fails(by_row.evaluate(&Svc::new(), &x, [0, 1, 0, 1, 0, 1, 0]), "fold 0: a ranking is undefined");
}

#[test]
fn wrappers_cut_a_kernel_matrix_both_ways() {
    let (x, y) = overlapping(90, 4, 3, 1.0, 0);
    let weights: Vec<f64> = (0..90).map(|row| f64::from(row % 7)).collect();
    let nested = |kernel: Kernel, input: &dyn maxmargin::AsFeatures| {
        let pairs = |c| OneVsOne::new(Svc::new().with_kernel(kernel.clone()).with_c(c).with_tolerance(1e-9));
        let mut model =
            GridSearch::new([0.01, 1.0].map(|c| Calibrated::new(pairs(c)))).with_metric(Metric::log_loss());
        model.fit_weighted(input, &y, &weights).unwrap();
        model.predict_proba(input).unwrap()
    };
    assert_close(&nested(Kernel::precomputed(), &x.dot(&x.t())), &nested(Kernel::linear(), &x), 1e-5);
}

#[test]
fn the_multiclass_wrappers_match_the_built_in_handling() {
    let (x, y) = overlapping(120, 4, 4, 1.0, 0);
    let kernel = Kernel::rbf().with_gamma(0.5);
    let pairs = fitted(OneVsOne::new(Svc::new().with_kernel(kernel.clone()).with_tolerance(1e-9)), &x, &y);
    assert_close(
        &scores(&pairs, &x),
        &scores(&fitted(Svc::new().with_kernel(kernel).with_tolerance(1e-9), &x, &y), &x),
        1e-7,
    );
    assert_close(
        &scores(&fitted(OneVsRest::new(LinearSvc::new()), &x, &y), &x),
        &scores(&fitted(LinearSvc::new(), &x, &y), &x),
        1e-12,
    );
}

#[test]
fn calibration_recovers_known_probabilities() {
    // For unit Gaussians at −1 and 1, the log-odds are 2x.
    let (x, y) = datasets::blobs(6000, &[[-1.0], [1.0]], 1.0, 0);
    let split = train_test_split(&x, &y, 0.5, 0).unwrap();
    let best = log_loss(
        &split.y_test,
        split.x_test.as_dense().unwrap().column(0).mapv(|x| 1.0 / (1.0 + (-2.0 * x).exp())),
    )
    .unwrap();
    for method in [maxmargin::calibration::Method::Sigmoid, maxmargin::calibration::Method::Isotonic] {
        let model =
            fitted(Calibrated::new(LinearSvc::new()).with_method(method), &split.x_train, &split.y_train);
        assert!(
            log_loss(&split.y_test, model.predict_proba(&split.x_test).unwrap().column(1)).unwrap()
                < 1.04 * best
        );
        assert_close(
            &[accuracy(&split.y_test, model.predict(&split.x_test).unwrap()).unwrap()],
            &[0.8413],
            0.02,
        );
    }
}

#[test]
fn capped_fits_in_a_search_start_cold() {
    let (x, y) = datasets::breast_cancer();
    let capped = [1.0, 2.0].map(|c| LogisticRegression::new().with_c(c).with_max_iterations(1));
    let alone = CrossValidation::new().with_metric(Metric::log_loss()).evaluate(&capped[1], &x, &y).unwrap();
    let mut search = GridSearch::new(capped).with_metric(Metric::log_loss());
    search.fit(&x, &y).unwrap();
    assert_eq!(search.results().unwrap()[1].fold_values(), alone.fold_values());
}

#[test]
fn wrappers_keep_thresholds_seeds_and_far_rows() {
    let (x, y) = datasets::moons(60, 0.2, 0);
    let cautious = maxmargin::threshold::Thresholded::new(Svc::new(), 0.7);
    assert_eq!(CrossValidation::new().out_of_fold_scores(&cautious, &x, &y).unwrap().threshold(), Some(0.7));
    let uneven =
        Folds::grouped(2, (0..60usize).map(usize::isqrt)).with_repeats(10).held_out_rows(&y).unwrap();
    assert!(uneven.chunks(2).any(|split| split != &uneven[..2]));
    let (x, y) = datasets::iris();
    let (model, far) = (fitted(OneVsRest::new(LogisticRegression::new()), &x, &y), &x * -1e4);
    let raw = |row: usize, class: usize| scores(&model.models().unwrap()[class], &far)[[row, 1]];
    for (row, class) in model.decision_function(&far).unwrap().predicted_indices().into_iter().enumerate() {
        assert!((0..3).all(|other| raw(row, other) <= raw(row, class)));
    }
}

#[test]
fn a_search_takes_boxed_steps_and_names_parameters_as_their_setters_do() {
    let (x, y) = datasets::iris();
    let steps: [Box<dyn Transformer>; 2] =
        [Box::new(StandardScaler::new()), Box::new(maxmargin::preprocessing::MaxAbsScaler::new())];
    let svc = Svc::new().with_nu(0.3).with_c(2.0).with_kernel(Kernel::rbf().with_gamma(0.5));
    let search = fitted(GridSearch::new(steps.map(|step| Pipeline::new(step, svc.clone()))), &x, &y);
    let description = search.results().unwrap()[1].description();
    assert_eq!(description.to_string(), "MaxAbsScaler → Svc (RBF), C = 2, γ = 0.5");
    assert_eq!(["c", "gamma", "nu"].map(|name| description.parameter(name)), [Some(2.0), Some(0.5), None]);
}
