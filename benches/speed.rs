//! Criterion benchmarks on built-in and generated data. `benches/peers` compares with other libraries.

use std::{hint::black_box, time::Duration};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use maxmargin::{
    AnyModel, AsFeatures, Predictor, datasets,
    io::SvmlightFormat,
    linalg::CsrMatrix,
    logistic,
    metrics::{RocCurve, roc_auc},
    ndarray::{Array1, Array2},
    prelude::*,
    svm::{self, Loss, Subgradient},
};

fn tall(rows: usize) -> (Array2<f64>, Array1<usize>) {
    datasets::blobs(rows, &[[0.0; 30], [0.4; 30]], 1.0, 0)
}

/// Only the 2% largest of 4,000 columns are kept.
fn wide(rows: usize) -> (CsrMatrix, Array1<usize>) {
    let (x, y) =
        datasets::blobs(rows, &[[0.0; 4000], std::array::from_fn(|column| [0.1, -0.1][column % 2])], 1.0, 0);
    (CsrMatrix::from_dense(&x.mapv(|value| if value > 2.05 { value / 20.0 } else { 0.0 })).unwrap(), y)
}

fn fit(
    criterion: &mut Criterion,
    name: &str,
    model: impl Classifier<usize> + Clone,
    (x, y): &(impl AsFeatures, Array1<usize>),
) {
    criterion.bench_function(name, |bench| bench.iter(|| model.clone().fit(x, y).unwrap()));
}

fn kernel_svm(criterion: &mut Criterion) {
    let (x, y) = &tall(4000);
    let mut group = criterion.benchmark_group("kernel values");
    for (name, kernel) in [
        ("RBF", Kernel::rbf()),
        ("polynomial", Kernel::polynomial(3).with_gamma(0.03)),
        ("sigmoid", Kernel::sigmoid()),
    ] {
        let mut svc = Svc::new().with_kernel(kernel);
        svc.fit(x, y).unwrap();
        group.throughput(Throughput::Elements((y.len() * svc.support_indices().unwrap().len()) as u64));
        group.bench_function(name, |bench| bench.iter(|| svc.decision_function(x).unwrap()));
    }
    group.finish();
    let (digits, mut svc) = (datasets::digits(), Svc::new());
    fit(criterion, "svc/dense", Svc::new(), &tall(8000));
    fit(criterion, "svc/sparse", Svc::new(), &wide(2000));
    fit(criterion, "svc/ten classes", Svc::new(), &digits);
    svc.fit(&digits.0, &digits.1).unwrap();
    criterion
        .bench_function("svc/predict ten classes", |bench| bench.iter(|| svc.predict(&digits.0).unwrap()));
}

fn linear_models(criterion: &mut Criterion) {
    let (tall, wide) = (tall(50_000), wide(2000));
    use logistic::Solver::{Auto, GradientDescent, Newton, NewtonCg, ProximalNewton};
    for solver in [Auto, GradientDescent, Newton, NewtonCg, ProximalNewton] {
        fit(criterion, &format!("logistic/{solver:?}"), LogisticRegression::new().with_solver(solver), &tall);
    }
    fit(criterion, "logistic/wide", LogisticRegression::new().with_c(10.0), &wide);
    fit(criterion, "logistic/wide lasso", LogisticRegression::new().with_c(10.0).with_l1_ratio(1.0), &wide);
    let with = |solver| LinearSvc::new().with_solver(solver);
    fit(criterion, "linear svc/Newton", with(svm::Solver::Newton), &tall);
    fit(
        criterion,
        "linear svc/squared hinge",
        with(svm::Solver::Newton).with_loss(Loss::SquaredHinge),
        &tall,
    );
    fit(criterion, "linear svc/DualCoordinate", with(svm::Solver::DualCoordinate), &wide);
    fit(
        criterion,
        "linear svc/five passes",
        with(svm::Solver::Subgradient(Subgradient::stochastic())).with_max_iterations(5),
        &tall,
    );
}

/// A `Predictor` beside the least that a row can cost: a bare dot product, or its share of a batch on one thread.
fn one_row(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one row");
    let mut predict = |name: &str, mut model: AnyModel<usize>, (x, y): &(Array2<f64>, Array1<usize>)| {
        model.fit(x, y).unwrap();
        let predictor = Predictor::new(&model).unwrap();
        let (row, mut scratch) = (x.row(0).to_vec(), predictor.scratch());
        group.bench_function(name, |bench| {
            bench.iter(|| *predictor.predict(black_box(&row[..]), &mut scratch).unwrap())
        });
        model
    };
    let (hundred, thousand_rows) = (datasets::blobs(1000, &[[0.0; 100], [0.2; 100]], 1.0, 0), tall(1000).0);
    predict(
        "scaled linear",
        Pipeline::new(StandardScaler::new(), LogisticRegression::new()).into(),
        &hundred,
    );
    let svc = predict("RBF", Svc::new().into(), &tall(4000));
    let (row, weights) = (hundred.0.row(0), hundred.0.row(1));
    group.bench_function("dot product", |bench| bench.iter(|| black_box(row).dot(&black_box(weights))));
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    group.bench_function("RBF, a batch of 1000", |bench| {
        bench.iter(|| one_thread.install(|| svc.decision_function(&thousand_rows).unwrap()))
    });
}

fn workflow(criterion: &mut Criterion) {
    let grid = [0.5, 2.0, 8.0, 32.0].into_iter().flat_map(|c| {
        [0.003, 0.03].map(|gamma| Svc::new().with_c(c).with_kernel(Kernel::rbf().with_gamma(gamma)))
    });
    fit(criterion, "search", GridSearch::new(grid), &tall(2000));

    let (scores, y) = datasets::blobs(1_000_000, &[[0.0], [1.0]], 1.0, 0);
    criterion.bench_function("auc", |bench| bench.iter(|| roc_auc(&y, scores.column(0)).unwrap()));
    criterion
        .bench_function("roc curve", |bench| bench.iter(|| RocCurve::new(&y, scores.column(0)).unwrap()));

    let ((x, y), mut text) = (tall(20_000), Vec::new());
    SvmlightFormat::new().write(&x, &y, &mut text).unwrap();
    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Bytes(text.len() as u64));
    group.bench_function("svmlight", |bench| bench.iter(|| SvmlightFormat::new().read(&text[..]).unwrap()));
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = kernel_svm, linear_models, one_row, workflow
}
criterion_main!(benches);
