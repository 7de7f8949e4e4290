//! Fits from disk and on ranks, against the same fits in memory.

use std::{
    ops::{ControlFlow, Range},
    sync::atomic::Ordering::Relaxed,
};

use maxmargin::{
    AsFeatures, ClassWeights, Error, FitReport, Regularization, Result,
    linalg::{CsrMatrix, Matrix},
    logistic,
    metrics::{ConfusionMatrix, Tally, Truth, multiclass_log_loss, roc_auc},
    model_selection::{Folds, Metric},
    ndarray::{Array2, array, s},
    prelude::*,
    preprocessing::{Imputer, MaxAbsScaler, MinMaxScaler},
    shard::{Chunk, Loader, Shard, Sink, Source},
    svm::{self, Loss},
};
use proptest::prelude::*;

use crate::{common::*, threads_as_ranks::*};

type Model = Box<dyn Classifier<usize>>;

#[derive(Clone)]
struct Data {
    x: Matrix,
    y: Vec<usize>,
    weights: Vec<f64>,
}

impl Data {
    /// The rows are sorted by class, so that most ranks lack some. A few have a weight of 0.
    fn new(rows: usize, width: usize, classes: usize, density: f64, seed: u64) -> Self {
        let (mut x, y) = overlapping(rows, width, classes, density, seed);
        x.column_mut(0).mapv_inplace(|value| value + 1e4);
        let order: Vec<usize> = (0..classes).flat_map(|class| (class..rows).step_by(classes)).collect();
        let x = x.select(maxmargin::ndarray::Axis(0), &order);
        let mut weights = random_weights(rows, seed);
        weights.iter_mut().skip(5).step_by(17).for_each(|weight| *weight = 0.0);
        let x = if density < 1.0 { sparse(&x).into() } else { x.into() };
        Self { x, y: order.iter().map(|&row| y[row]).collect(), weights }
    }

    fn fit(&self, mut model: Model) -> (Model, FitReport) {
        let report = model.fit_weighted(&self.x, &self.y, &self.weights).unwrap();
        (model, report)
    }

    fn source(&self, rows: Range<usize>) -> Slices<'_> {
        Slices(self, rows)
    }

    /// `cuts` are where each rank's rows end. Odd ranks hold their rows, and even ones spool them.
    fn shard<'a>(&self, cuts: &[usize], rank: &'a Rank<'_>) -> Shard<'a, usize> {
        let start = rank.number.checked_sub(1).map_or(0, |before| cuts[before]);
        let source = &mut self.source(start..cuts[rank.number]);
        let loader = Loader::new().with_ranks(rank);
        if rank.number % 2 == 1 { loader.hold(source) } else { loader.spool(source) }.unwrap()
    }
}

/// Some rows, in chunks of 700.
struct Slices<'a>(&'a Data, Range<usize>);

impl Source for Slices<'_> {
    type Label = usize;

    fn read_into(&mut self, sink: &mut Sink<'_, usize>) -> Result<()> {
        let Data { x, y, weights } = self.0;
        for rows in Vec::from_iter(self.1.clone()).chunks(700) {
            let range = rows[0]..rows[0] + rows.len();
            let x = x.as_features().select_rows(rows)?;
            sink.push(&Chunk::new(&x, &y[range.clone()]).with_weights(&weights[range]))?;
        }
        Ok(())
    }
}

/// Each with its tolerance.
fn models(c: f64) -> Vec<(Model, f64)> {
    let logistic = || LogisticRegression::new().with_c(c);
    let svm = || LinearSvc::new().with_c(c);
    vec![
        (Box::new(logistic()), 1e-6),
        (Box::new(logistic().with_solver(logistic::Solver::NewtonCg).with_intercept(false)), 1e-6),
        (
            Box::new(
                logistic().with_solver(logistic::Solver::Newton).with_class_weights(ClassWeights::balanced()),
            ),
            1e-6,
        ),
        (Box::new(svm()), 1e-4),
        (
            Box::new(
                svm()
                    .with_loss(Loss::SquaredHinge)
                    .with_regularization(Regularization::mean_lambda(1e-3 / c)),
            ),
            1e-6,
        ),
    ]
}

#[track_caller]
fn assert_same_optimum(found: &FitReport, expected: &FitReport, tolerance: f64) {
    assert!(found.converged() && expected.converged(), "{found}, and in memory {expected}");
    approx::assert_relative_eq!(
        found.objective().unwrap(),
        expected.objective().unwrap(),
        max_relative = tolerance
    );
}

/// Also that all ranks end with the same bits.
fn check_on_ranks(data: &Data, cuts: &[usize], models: Vec<(Model, f64)>) {
    for (model, tolerance) in models {
        let expected = data.fit(model.clone()).1;
        let fits = on_ranks(cuts.len(), |rank| {
            let mut model = model.clone();
            let report = model.fit_shard(&data.shard(cuts, rank)).unwrap();
            (report, scores(&model, &data.x))
        });
        assert_same_optimum(&fits[0].0, &expected, tolerance);
        assert!(fits.iter().all(|fit| *fit == fits[0]), "{}", model.describe());
    }
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn any_division_of_the_rows_reaches_the_optimum_in_memory(
        seed in 0..1000u64,
        classes in 2..4usize,
        is_sparse: bool,
        log_c in -3.0..3.0f64,
        mut cuts in prop::collection::vec(prop_oneof![Just(0), Just(1), Just(300), 0..300usize], 0..4),
    ) {
        cuts.push(300);
        cuts.sort_unstable();
        let data = Data::new(300, 8, classes, if is_sparse { 0.4 } else { 1.0 }, seed);
        check_on_ranks(&data, &cuts, models(10f64.powf(log_c)));
    }
}

#[test]
fn tall_and_wide_rows_reach_it_too() {
    // These take the rough fit, the banded Gram matrix, and conjugate gradients.
    for (rows, width, classes, density) in [(30_000, 5, 2, 1.0), (600, 210, 2, 1.0), (400, 3000, 3, 0.01)] {
        let data = Data::new(rows, width, classes, density, 0);
        let mut models = models(0.5);
        models.drain(1..3);
        check_on_ranks(&data, &[rows / 3, rows, rows], models);
    }
}

#[test]
fn coordinate_ascent_reaches_it_from_disk() {
    // The first rows make one batch, and the second two.
    for (rows, width, density, c) in [(400, 3000, 0.01, 0.5), (8000, 500, 1.0, 0.002)] {
        let data = Data::new(rows, width, 2, density, 0);
        let mut model = LinearSvc::new().with_c(c).with_solver(svm::Solver::DualCoordinate);
        let expected = data.fit(Box::new(model.clone())).1;
        let found = model.fit_shard(&Loader::new().spool(&mut data.source(0..rows)).unwrap()).unwrap();
        assert_same_optimum(&found, &expected, 1e-4);
        assert!(found.iterations() <= 2 * expected.iterations(), "{found}, and in memory {expected}");
    }
}

#[test]
fn logistic_regression_from_disk_equals_the_fit_in_memory_up_to_rounding() {
    for (classes, density) in [(2, 1.0), (3, 1.0), (2, 0.5)] {
        let data = Data::new(30_000, 6, classes, density, 1);
        let (expected, report) = data.fit(Box::new(LogisticRegression::new()));
        let shard = Loader::new().spool(&mut data.source(0..30_000)).unwrap();
        let [one, three] = [1, 3].map(|threads| {
            let mut model = LogisticRegression::new();
            assert_eq!(
                on_threads(threads, || model.fit_shard(&shard)).unwrap().iterations(),
                report.iterations()
            );
            scores(&model, &data.x)
        });
        assert_eq!(one, three);
        assert_close(&one, &scores(&expected, &data.x), 1e-9);
    }
}

#[test]
fn a_rank_with_fewer_columns_is_ordinary() {
    let x = array![[1.0, 0.0, 0.0], [2.0, 0.0, 0.0], [0.5, 0.0, 1.0], [0.0, 3.0, 2.0]];
    let y = [0, 1, 1, 0];
    let expected = fitted(LogisticRegression::new(), &x, y);
    let parts = [sparse(&x.slice(s![..2, ..1]).to_owned()), sparse(&x.slice(s![2.., ..]).to_owned())];
    on_ranks(2, |rank| {
        let own = &mut Chunk::new(&parts[rank.number], &y[2 * rank.number..][..2]);
        let shard = Loader::new().with_ranks(rank).spool(own).unwrap();
        assert_eq!((shard.nrows(), shard.total_rows(), shard.ncols()), (2, 4, 3));
        let mut model = LogisticRegression::new();
        model.fit_shard(&shard).unwrap();
        assert_close(&scores(&model, &x), &scores(&expected, &x), 1e-6);
    });
}

#[test]
fn a_newton_step_sends_a_hessian_and_no_rows() {
    let data = Data::new(6000, 10, 2, 1.0, 2);
    on_ranks(2, |rank| {
        let shard = data.shard(&[3000, 6000], rank);
        let sent = |iterations| {
            let before = rank.values_sent.load(Relaxed);
            LogisticRegression::new().with_max_iterations(iterations).fit_shard(&shard).unwrap();
            rank.values_sent.load(Relaxed) - before
        };
        let step = sent(2) - sent(1);
        assert!((11 * 12..11 * 14 + 200).contains(&step), "{step}");
    });
}

#[test]
fn scalers_learn_from_the_rows_of_all_ranks() {
    fn check(step: impl Transformer + Clone, data: &Data) {
        let mut expected = step.clone();
        expected.fit_weighted(&data.x, &data.weights).unwrap();
        on_ranks(4, |rank| {
            let mut step = step.clone();
            step.fit_shard(&data.shard(&[0, 1, 120, 200], rank)).unwrap();
            let [found, expected] =
                [&step, &expected].map(|step| step.transform(&data.x).unwrap().into_dense());
            assert_close(&found, &expected, 1e-6);
        });
    }
    let mut dense = Data::new(200, 4, 2, 1.0, 3);
    let mut x = dense.x.into_dense();
    x.column_mut(1).fill(0.1);
    dense.x = x.into();
    check(StandardScaler::new(), &dense);
    check(MinMaxScaler::new().with_range(-1.0, 2.0).then(MaxAbsScaler::new()), &dense);
    let sparse = Data::new(200, 4, 2, 0.3, 3);
    check(StandardScaler::new().with_centering(false), &sparse);
    check(MaxAbsScaler::new(), &sparse);
    check_on_ranks(
        &dense,
        &[0, 90, 200],
        vec![(Box::new(Pipeline::new(StandardScaler::new(), LinearSvc::new())), 1e-4)],
    );
}

#[test]
fn chunks_come_back_in_order_and_a_tally_has_the_metrics_of_all_rows() {
    for classes in [2, 3] {
        let mut data = Data::new(3000, 3, classes, 1.0, 4);
        // Rounded rows tie.
        data.x = data.x.into_dense().mapv(f64::round).into();
        let model = data.fit(Box::new(LogisticRegression::new())).0;
        let truth = Truth::new(&data.y).with_weights(&data.weights);
        let matrix = ConfusionMatrix::new(&truth, model.predict(&data.x).unwrap()).unwrap();
        let loss =
            multiclass_log_loss(&truth, &model.predict_proba(&data.x).unwrap(), model.classes().unwrap())
                .unwrap();
        let auc = roc_auc(&truth, model.scores_for(&data.x, &1).unwrap()).ok();
        let labels = on_ranks(3, |rank| {
            let shard = data.shard(&[0, 2000, 3000], rank);
            let tally = Tally::of(&model, &shard).unwrap();
            assert_close(tally.confusion_matrix().counts(), matrix.counts(), 1e-9);
            assert_close(&[tally.log_loss().unwrap()], &[loss], 1e-12);
            assert_close(&tally.roc_auc().ok(), &auc, 1e-12);
            let mut labels = Vec::new();
            let read = shard.for_each_chunk(|chunk| {
                labels.extend(chunk.labels().iter().copied());
                Ok(())
            });
            read.map(|()| labels).unwrap()
        });
        let kept = data.y.iter().zip(&data.weights).filter(|row| *row.1 > 0.0).map(|row| *row.0);
        assert_eq!(labels.concat(), Vec::from_iter(kept));
    }
}

#[test]
fn what_cannot_work_on_a_shard_says_so() {
    let data = Data::new(40, 3, 2, 1.0, 5);
    let shard = Loader::new().spool(&mut data.source(0..40)).unwrap();
    let logistic = LogisticRegression::new;
    let refusals: [(Model, &str); 9] = [
        (Box::new(logistic().with_l1_ratio(0.5)), "an L1 penalty needs all rows"),
        (Box::new(logistic().with_c(f64::INFINITY)), "set a finite C"),
        (Box::new(logistic().with_firth(true)), "set a finite C"),
        (
            Box::new(logistic().with_solver(logistic::Solver::GradientDescent)),
            "GradientDescent cannot fit a shard",
        ),
        (Box::new(LinearSvc::new().with_c(f64::INFINITY)), "set a finite C"),
        (Box::new(LinearSvc::new().with_error_budget(1.0)), "an error budget needs"),
        (
            Box::new(LinearSvc::new().with_solver(svm::Solver::Subgradient(Default::default()))),
            "cannot fit a shard",
        ),
        (Box::new(Svc::new()), "needs all its rows in memory"),
        (Box::new(Pipeline::new(Imputer::median(), logistic())), "use `transform_shard`"),
    ];
    refusals.into_iter().for_each(|(mut model, words)| assert_fails(model.fit_shard(&shard), words));
    on_ranks(2, |rank| {
        let mut ascent = LinearSvc::new().with_solver(svm::Solver::DualCoordinate);
        assert_fails(ascent.fit_shard(&data.shard(&[20, 40], rank)), "cannot be spread over ranks");
        let mut scaler = StandardScaler::new().with_centering(rank.number == 0);
        assert_fails(scaler.fit_shard(&data.shard(&[20, 40], rank)), "the settings of the scaler differ");
    });

    let one_class = Loader::new().hold(&mut data.source(0..5)).unwrap();
    assert_fails(logistic().fit_shard(&one_class), "at least two classes");
    assert_fails(Loader::new().hold(&mut data.source(0..0)), "no rows");
    let chunk = |x: Matrix| Ok((x, [0]));
    let mut widths = [Array2::zeros((1, 2)).into(), Array2::zeros((1, 3)).into()].map(chunk).into_iter();
    assert_fails(Loader::new().spool(&mut widths), "some chunks have 2 columns and others 3");
    let mut kinds = [Array2::zeros((1, 1)).into(), CsrMatrix::from_dense(&array![[1.0]]).unwrap().into()]
        .map(chunk)
        .into_iter();
    assert_fails(Loader::new().spool(&mut kinds), "dense and others sparse");
    let mut gap = [array![[1.0]].into(), array![[f64::NAN]].into()].map(chunk).into_iter();
    assert_fails(Loader::new().spool(&mut gap), "row 1, column 0");
}

#[test]
fn a_fault_on_one_rank_ends_all_with_the_same_error() {
    let data = Data::new(400, 4, 3, 1.0, 6);
    let folder = tempfile::tempdir().unwrap();
    let load = |rank: &Rank<'_>| {
        let own = if rank.number == 1 { folder.path().join("absent") } else { folder.path().into() };
        Loader::new().with_ranks(rank).with_folder(own).spool(&mut data.source(0..400)).map(drop)
    };
    assert_all_fail(on_ranks(3, load), "rank 1: cannot write a temporary file in");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let cuts = [100, 250, 400];
    let fit = |rank: &Rank<'_>| {
        LinearSvc::new().with_c(1.0 + (rank.number / 2) as f64).fit_shard(&data.shard(&cuts, rank))
    };
    assert_all_fail(on_ranks(3, fit), "settings of the model differ between rank 0 and rank 2");
    let fit = |rank: &Rank<'_>| LinearSvc::new().with_c(-1.0).fit_shard(&data.shard(&cuts, rank));
    assert!(on_ranks(3, fit).iter().all(|fit| matches!(fit, Err(Error::InvalidParameter { .. }))));
    let differ = |rank: &Rank<'_>| match (rank.number, data.shard(&cuts, rank)) {
        (0, shard) => MaxAbsScaler::new().fit_shard(&shard),
        (_, shard) => StandardScaler::new().fit_shard(&shard),
    };
    assert_all_fail(on_ranks(3, differ), "the settings of the scaler differ");
    let differ = |rank: &Rank<'_>| match (rank.number, data.shard(&cuts, rank)) {
        (0, shard) => maxmargin::preprocessing::UnitRows::new().transform_shard(&shard).map(drop),
        (_, shard) => StandardScaler::new().fit_shard(&shard),
    };
    assert_all_fail(on_ranks(3, differ), "not doing the same job");

    let ends = try_on_ranks(2, |rank| {
        let mut chunks =
            (0..rank.number).map(|_| -> Result<(Array2<f64>, [u8; 0])> { panic!("as the test wants") });
        Loader::new().with_ranks(rank).hold(&mut chunks).map(drop)
    });
    let [Ok(first), Err(_)] = &ends[..] else { panic!("only rank 1 panics") };
    assert!(matches!(first, Err(Error::Rank { rank: 1, .. })));
}

#[test]
fn a_cancel_on_one_rank_at_any_step_ends_all() {
    let data = Data::new(400, 4, 3, 1.0, 7);
    for (canceller, step) in [(0, 1), (1, 2), (2, 3)] {
        let ends = on_ranks(3, |rank| {
            let is_canceller = rank.number == canceller;
            let callback =
                move |progress: &maxmargin::Progress| match is_canceller && progress.iterations() >= step {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                };
            let shard = data.shard(&[100, 250, 400], rank);
            let mut logistic =
                LogisticRegression::new().with_solver(logistic::Solver::NewtonCg).with_progress(callback);
            let ends = [
                logistic.fit_shard(&shard).map(drop),
                LinearSvc::new().with_progress(callback).fit_shard(&shard).map(drop),
                Loader::new().with_ranks(rank).with_progress(callback).hold(&mut data.source(0..9)).map(drop),
                GridSearch::new([1.0, 2.0, 3.0].map(|c| Svc::new().with_c(c)))
                    .with_progress(callback)
                    .fit_on_ranks(&data.x, &data.y, rank)
                    .map(drop),
            ];
            assert!(logistic.coefficients().is_err());
            // The ranks are still in step.
            assert!(LogisticRegression::new().fit_shard(&shard).unwrap().converged());
            ends
        });
        assert!(ends.iter().flatten().all(|end| matches!(end, Err(Error::Cancelled))), "{ends:?}");
    }
}

#[test]
fn a_search_on_ranks_has_the_results_of_one_process() {
    let data = Data::new(150, 4, 2, 1.0, 8);
    let svms = [0.1, 1.0, -1.0]
        .map(|c| Box::new(Pipeline::new(StandardScaler::new(), Svc::new().with_c(c))) as Model);
    let candidates = svms.into_iter().chain([Box::new(maxmargin::neighbors::Knn::new()) as Model]);
    let search =
        GridSearch::new(candidates).with_folds(Folds::stratified(3)).with_extra_metrics([Metric::roc_auc()]);
    let mut expected = search.clone();
    expected.fit_weighted(&data.x, &data.y, &data.weights).unwrap();
    for count in [2, 13] {
        on_ranks(count, |rank| {
            let mut search = search.clone();
            search.fit_weighted_on_ranks(&data.x, &data.y, &data.weights, rank).unwrap();
            for (found, expected) in search.results().unwrap().iter().zip(expected.results().unwrap()) {
                assert_eq!(found.fold_values(), expected.fold_values());
                assert_eq!(found.extras()[0].fold_values(), expected.extras()[0].fold_values());
            }
            assert!(search.results().unwrap()[2].error().unwrap().to_string().contains("C is -1"));
            assert_eq!(scores(&search, &data.x), scores(&expected, &data.x));
        });
    }
    let other_rows = |rank: &Rank<'_>| {
        search.clone().fit_on_ranks(&Data::new(30, 2, 2, 1.0, rank.number as u64).x, &data.y[60..90], rank)
    };
    assert_all_fail(on_ranks(2, other_rows), "the rows of the search differ");
}
