//! The linear SVM, the subgradient solver, and the remaining forms of the SVM.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use maxmargin::{
    AsFeatures, Error, Regularization, StopReason, datasets,
    ndarray::{Array2, s},
    prelude::*,
    svm::{Loss, Schedule, Solver, Subgradient},
};
use proptest::prelude::*;

use crate::common::*;

fn tight<L: maxmargin::Label>(c: f64) -> LinearSvc<L> {
    LinearSvc::new().with_c(c).with_tolerance(1e-11)
}

fn objective<L: maxmargin::Label>(model: &impl Classifier<L>) -> f64 {
    model.report().unwrap().objective().unwrap()
}

#[test]
fn linear_lab_and_its_geometry() {
    let (x, y) = lab("linear");
    let svm = fitted(tight(10.0), &x, &y);
    assert_close(
        svm.coefficients().unwrap().iter().chain(svm.intercepts().unwrap()),
        &[1.08967, 1.04271, -1.24403],
        1e-4,
    );
    assert_eq!(svm.support_counts().unwrap(), [24, 25]);
    let margin = svm.margins().unwrap()[0];
    assert_close(
        &[2.0 / margin / margin + 10.0 * svm.slacks(&x, &y).unwrap().sum()],
        &[objective(&svm)],
        1e-9,
    );
    assert_close(&svm.distances(&x).unwrap(), &(&scores(&svm, &x).column(1) * margin / 2.0), 1e-12);
    for solver in [Solver::Newton, Solver::DualCoordinate] {
        let far = fitted(tight(10.0).with_solver(solver), column(&[1000.0, 1002.0]), [0, 1]);
        assert_close(
            far.coefficients().unwrap().iter().chain(far.intercepts().unwrap()),
            &[1.0, -1001.0],
            1e-3,
        );
    }
}

#[test]
fn unscaled_columns_converge() {
    let (x, y) = datasets::breast_cancer();
    for loss in [Loss::Hinge, Loss::SquaredHinge] {
        for (c, ratio) in [(1.0, 0.0), (1e3, 0.0), (1.0, 0.5), (1.0, 1.0)] {
            let report = LinearSvc::new().with_loss(loss).with_c(c).with_l1_ratio(ratio).fit(&x, &y).unwrap();
            assert!(report.converged(), "{loss:?}, C = {c}, ratio {ratio}: {report}");
        }
    }
}

#[test]
fn extreme_magnitudes_give_a_finite_model_or_an_error() {
    for size in [3e120, 5e-200, 1e308] {
        for solver in [Solver::Newton, Solver::DualCoordinate, Solver::Subgradient(Subgradient::default())] {
            let (x, mut model) =
                (column(&[0.0, size]), LinearSvc::new().with_solver(solver).with_max_iterations(200));
            match model.fit(&x, [0, 1]) {
                Ok(_) => assert!(scores(&model, &x).iter().all(|score| score.is_finite())),
                Err(error) => assert!(matches!(error, Error::Overflow { .. }), "{error}"),
            }
        }
    }
}

#[test]
fn hard_margin() {
    let (x, y) = datasets::blobs(500, &[[0.0, 0.0], [9.0, 1.0]], 1.0, 0);
    let by_smo =
        fitted(Svc::new().with_kernel(Kernel::linear()).with_c(f64::INFINITY).with_tolerance(1e-9), &x, &y);
    for hard in [tight(f64::INFINITY), tight(1.0).with_error_budget(0.0)] {
        assert_close(&scores(&fitted(hard, &x, &y), &x), &scores(&by_smo, &x), 1e-4);
    }
    let (wide, classes) = overlapping(200, 3000, 2, 0.02, 0);
    assert!(
        fitted(LinearSvc::new().with_c(f64::INFINITY), sparse(&wide), &classes)
            .slacks(&wide, &classes)
            .unwrap()
            .sum()
            < 1e-9
    );
    assert_fails(tight(f64::INFINITY).fit(column(&[0.0, 1.0, 2.0]), [0, 1, 0]), "not separable");
    let (x, y) = overlapping(3000, 6, 2, 1.0, 0);
    assert_fails(tight(f64::INFINITY).fit(&x, &y), "set a finite C");
}

#[test]
fn an_error_budget_finds_the_c_that_spends_it() {
    let (x, y) = lab("linear");
    let by_c = fitted(tight(0.1), &x, &y);
    let budget = by_c.slacks(&x, &y).unwrap().sum();
    let by_budget = fitted(LinearSvc::new().with_error_budget(budget), &x, &y);
    assert!(by_budget.slacks(&x, &y).unwrap().sum() <= budget + 1e-9);
    assert_close(&by_budget.margins().unwrap(), &by_c.margins().unwrap(), 1e-3);
    assert_fails(
        LinearSvc::new().with_error_budget(5.0).fit(&x, &y),
        "the least slack that a boundary leaves",
    );
    assert_fails(LinearSvc::new().with_error_budget(500.0).fit(&x, &y), "below 100");
}

#[test]
fn an_error_budget_blames_the_iteration_limit_that_cut_its_search_short() {
    let (x, y) = lab("linear");
    let budget = fitted(tight(1.0), &x, &y).slacks(&x, &y).unwrap().sum();
    let limited = |limit| {
        LinearSvc::new()
            .with_error_budget(budget)
            .with_solver(Solver::DualCoordinate)
            .with_max_iterations(limit)
    };
    assert_fails(limited(1).fit(&x, &y), "more iterations");
    // Whether an unfinished fit meets the budget is a matter of chance, but either result must name the limit.
    for limit in [10, 40, 100] {
        match limited(limit).fit(&x, &y) {
            Ok(report) => assert_eq!(report.stop_reason(), StopReason::IterationLimit),
            error => assert_fails(error, "more iterations"),
        }
    }
    assert!(limited(100_000).fit(&x, &y).unwrap().converged());
}

#[test]
fn newton_takes_over_from_a_slow_ascent_within_the_limit_and_counts_on() {
    // The Hessian is expensive enough for ascent to go first, which would need thousands of sweeps.
    let (x, y) = noisy(1500, 100, 3.0, 0);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = heard.clone();
    let mut svm = LinearSvc::new().with_c(1000.0).with_max_iterations(700).with_progress(move |progress| {
        listener.lock().unwrap().push(progress.iterations());
        ControlFlow::Continue(())
    });
    let report = svm.fit(&x, &y).unwrap();
    assert!(report.converged() && report.iterations() < 200, "{report}");
    let heard = heard.lock().unwrap();
    assert!(heard.is_sorted() && heard.last() == Some(&report.iterations()), "{heard:?}");
}

#[test]
fn the_subgradient_solver_comes_within_one_percent_and_its_bound_is_true() {
    let configs =
        [Subgradient::stochastic(), Subgradient::stochastic().with_batch_size(16), Subgradient::full_batch()];
    let check = |found: &dyn Classifier<i32>, optimum: f64| {
        let (report, objective) = (found.report().unwrap(), found.report().unwrap().objective().unwrap());
        assert!(
            objective <= 1.01 * optimum
                && objective * (1.0 - report.optimality().unwrap()) <= optimum * (1.0 + 1e-9),
            "{report}"
        );
    };
    for solver in configs.map(Solver::Subgradient) {
        let (x, y) = lab("linear");
        for c in [10.0, 0.01] {
            let mut svm = LinearSvc::new().with_c(c).with_solver(solver.clone());
            svm.fit(&x, &y).unwrap();
            assert_close(
                &[2.0 / svm.margins().unwrap()[0].powi(2) + c * svm.slacks(&x, &y).unwrap().sum()],
                &[objective(&svm)],
                1e-9,
            );
            check(&svm, objective(&fitted(tight(c), &x, &y)));
        }
        let (x, y) = lab("radial");
        for kernel in [Kernel::rbf().with_gamma(1.0), Kernel::linear()] {
            let exact = Svc::new().with_kernel(kernel);
            let mut svc = exact.clone().with_solver(solver.clone());
            svc.fit(&x, &y).unwrap();
            assert_close(
                &[2.0 / svc.margins().unwrap()[0].powi(2) + svc.slacks(&x, &y).unwrap().sum()],
                &[objective(&svc)],
                1e-8,
            );
            check(&svc, objective(&fitted(exact.with_tolerance(1e-9), &x, &y)));
        }
    }
}

#[test]
fn subgradient_steps_follow_the_seed_and_the_schedule() {
    let (x, y) = lab("linear");
    let after = |config: Subgradient, passes| {
        let mut svm = LinearSvc::new().with_solver(Solver::Subgradient(config)).with_max_iterations(passes);
        svm.fit(&x, &y).map(|_| svm.coefficients().unwrap().to_owned())
    };
    let seeded = |seed| after(Subgradient::stochastic().with_seed(seed), 3).unwrap();
    assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2));
    // From 0 every row is inside the margin, and the ridge of 1/(C·m) is applied implicitly.
    let expected = x.t().dot(&y.mapv(f64::from)) / 100.0 * 0.5 / (1.0 + 0.5 / 100.0);
    assert_close(
        &after(Subgradient::full_batch().with_schedule(Schedule::constant(0.5)), 1).unwrap(),
        &expected,
        1e-14,
    );
    assert_fails(after(Subgradient::stochastic().with_batch_size(0), 1), "batch size");
    let reckless = Solver::Subgradient(Subgradient::stochastic().with_schedule(Schedule::constant(1e308)));
    assert_fails(LinearSvc::new().with_l1_ratio(1.0).with_solver(reckless).fit(&x, &y), "diverged");
}

#[test]
fn the_lasso_leaves_exact_zeros() {
    let (x, y) = overlapping(300, 20, 2, 0.5, 0);
    let lasso = LinearSvc::new().with_c(0.05).with_l1_ratio(1.0);
    let mut rough = lasso.clone().with_solver(Solver::Subgradient(Subgradient::full_batch()));
    rough.fit(sparse(&x), &y).unwrap();
    let (exact, squared) =
        (fitted(lasso.clone(), &x, &y), fitted(lasso.with_loss(Loss::SquaredHinge).with_c(0.02), &x, &y));
    assert!(objective(&rough) <= 1.01 * objective(&exact));
    for svm in [rough, exact, squared] {
        assert!(
            (3..20).contains(&svm.coefficients().unwrap().iter().filter(|&&w| w == 0.0).count()),
            "{svm}"
        );
    }
}

#[test]
fn chunks_approach_the_fit_of_all_rows() {
    let (x, y) = overlapping(3000, 5, 3, 0.8, 0);
    let stated = Solver::Subgradient(Subgradient::stochastic().with_total_weight(3000.0));
    let mean = LinearSvc::new().with_regularization(Regularization::mean_lambda(1.0 / 600.0));
    let optimum = objective(&fitted(tight(0.1), &x, &y));
    for mut svm in [mean.clone(), LinearSvc::new().with_c(0.1).with_solver(stated)] {
        svm.partial_fit(x.slice(s![..1, ..]), &y[..1], [0, 1, 2]).unwrap();
        for first in (0..30).map(|chunk| chunk % 6 * 500) {
            let report = svm.partial_fit(
                sparse(&x.slice(s![first..first + 500, ..]).to_owned()),
                &y[first..first + 500],
                [2, 1, 0],
            );
            assert_eq!(report.unwrap().optimality(), None);
        }
        assert!(
            svm.coefficients().unwrap().mapv(|w| w * w / 2.0).sum() + 0.1 * svm.slacks(&x, &y).unwrap().sum()
                < 1.01 * optimum
        );
        assert_fails(svm.partial_fit(&x, &y, [0, 1, 2, 3]), "start a new model");
    }
    assert_fails(mean.clone().partial_fit(&x, &y, [0, 1]), "label 2 is not among the classes");
    assert_fails(LinearSvc::new().partial_fit(&x, &y, [0, 1, 2]), "mean_lambda");
}

#[test]
fn nu_svc_agrees_with_libsvm() {
    let ((x, y), get) = (lab("radial"), fixture("models"));
    let nu = |nu| Svc::new().with_kernel(Kernel::rbf().with_gamma(0.7)).with_nu(nu).with_tolerance(1e-9);
    let svc = fitted(nu(0.35), &x, &y);
    assert_close(scores(&svc, &x).column(1), &get("nu_scores"), 1e-4);
    assert!(svc.support_indices().unwrap().iter().map(|&row| row as f64).eq(get("nu_support")));
    assert_fails(nu(0.6).fit(&x, &y), "at most 0.5000");
    assert_fails(nu(0.0).fit(&x, &y), "nu is 0");
    assert_fails(nu(0.05).with_kernel(Kernel::linear()).fit(&x, &y), "raise nu");
    // Large enough for single precision.
    let (x, y) = datasets::moons(2000, 0.3, 0);
    let large = fitted(Svc::new().with_nu(0.3), &x, &y);
    let inside = large.slacks(&x, &y).unwrap().iter().filter(|&&slack| slack > 1e-3).count();
    assert!(inside <= 600 && large.support_indices().unwrap().len() >= 600);
}

#[test]
fn precomputed_and_custom_kernels_match_the_built_in_one() {
    let ((x, y), svc) = (lab("three_classes"), Svc::new().with_tolerance(1e-9));
    let mut weights = vec![1.0; y.len()];
    weights[3] = 0.0;
    let scores_with = |kernel, input: &dyn AsFeatures| {
        let mut svc = svc.clone().with_kernel(kernel);
        svc.fit_weighted(input, &y, &weights).map(|_| scores(&svc, input))
    };
    let (mut gram, expected) =
        (x.dot(&x.t()).mapv(|dot| (1.0 + dot).powi(2)), scores_with(Kernel::polynomial(2), &x).unwrap());
    assert_close(&scores_with(Kernel::precomputed(), &gram).unwrap(), &expected, 1e-5);
    assert_close(
        &scores_with(Kernel::custom(|a, b| (1.0 + a[0] * b[0] + a[1] * b[1]).powi(2)), &x).unwrap(),
        &expected,
        1e-5,
    );
    assert_fails(scores_with(Kernel::precomputed(), &x), "must be square, but this is 250 × 2");
    assert_fails(scores_with(Kernel::custom(|_, _| f64::NAN), &x), "kernel");
    gram[[9, 5]] += 1.0;
    assert_fails(scores_with(Kernel::precomputed(), &gram), "entries (9, 5) and (5, 9) differ");
}

/// Shapes that split the sums, the Gram matrix and the sparse products among threads.
#[test]
fn large_shapes_give_the_same_bits_on_any_number_of_threads() {
    for (rows, width, density) in [(30_000, 4, 1.0), (1000, 230, 1.0), (400, 2500, 0.02)] {
        let (x, y) = overlapping(rows, width, 3, density, 0);
        for (loss, ratio) in [(Loss::Hinge, 0.0), (Loss::SquaredHinge, 0.0), (Loss::SquaredHinge, 1.0)] {
            let model = || LinearSvc::new().with_c(0.1).with_loss(loss).with_l1_ratio(ratio);
            let fit =
                || if density < 1.0 { fitted(model(), sparse(&x), &y) } else { fitted(model(), &x, &y) };
            let [one, three] = [1, 3].map(|threads| on_threads(threads, fit));
            assert_close(
                one.coefficients().unwrap(),
                three.coefficients().unwrap(),
                if LAPACK { 1e-2 } else { 0.0 },
            );
        }
    }
}

proptest! {
    #![proptest_config(cases(30))]

    #[test]
    fn smo_and_both_exact_solvers_agree(
        (rows, width, log_c) in (6..200usize, 1..30usize, -2.0..1.0),
        (is_sparse, intercept, seed) in (any::<bool>(), any::<bool>(), any::<u64>()),
    ) {
        let ((x, y), weights, c) = (overlapping(rows, width, 2, 0.6, seed), random_weights(rows, seed), 10f64.powf(log_c));
        let csr = sparse(&x);
        let input: &dyn AsFeatures = if is_sparse { &csr } else { &x };
        let solve = |mut svm: LinearSvc<usize>| {
            let report = svm.fit_weighted(input, &y, &weights).unwrap();
            assert!(report.converged(), "{svm}");
            (objective(&svm), svm.coefficients().unwrap().to_owned())
        };
        let agree = |a: &(f64, Array2<f64>), b: &(f64, Array2<f64>)| {
            assert_close(&[a.0 / b.0], &[1.0], 1e-7);
            assert_close(&a.1, &b.1, 2e-3);
        };
        let mut smo = Svc::new().with_kernel(Kernel::linear()).with_c(c).with_tolerance(1e-9);
        smo.fit_weighted(input, &y, &weights).unwrap();
        for loss in [Loss::Hinge, Loss::SquaredHinge] {
            let svm = LinearSvc::new().with_c(c).with_loss(loss).with_intercept(intercept).with_tolerance(1e-9);
            let newton = solve(svm.clone().with_solver(Solver::Newton));
            agree(&newton, &solve(svm.with_solver(Solver::DualCoordinate)));
            if intercept && loss == Loss::Hinge {
                agree(&newton, &(objective(&smo), smo.coefficients().unwrap().to_owned()));
            }
        }
    }
}

#[test]
fn a_strong_ridge_does_not_drown_the_average() {
    let (x, y) = datasets::moons(1000, 0.2, 0);
    let strong = LinearSvc::new().with_regularization(Regularization::mean_lambda(1.0));
    let steps = Subgradient::stochastic().with_schedule(Schedule::constant(0.5));
    let report =
        strong.clone().with_solver(Solver::Subgradient(steps)).with_max_iterations(20).fit(&x, &y).unwrap();
    assert!(report.objective().unwrap() < 1.2 * objective(&fitted(strong, &x, &y)), "{report}");
}

#[test]
fn a_stream_means_the_same_c_under_class_weights() {
    let (x, y) = overlapping(1000, 4, 2, 1.0, 0);
    let svm = LinearSvc::new().with_c(0.002).with_class_weights(maxmargin::ClassWeights::given([(1, 2.0)]));
    let mut stream =
        svm.clone().with_solver(Solver::Subgradient(Subgradient::stochastic().with_total_weight(1000.0)));
    (0..50).for_each(|_| drop(stream.partial_fit(&x, &y, [0, 1]).unwrap()));
    assert_close(stream.coefficients().unwrap(), fitted(svm, &x, &y).coefficients().unwrap(), 0.02);
}

#[test]
fn the_strongest_features_of_each_class_are_those_that_mark_it() {
    // Each class has a column of its own, and the last column says nothing.
    let y = [0, 1, 2, 0, 1, 2];
    let x = maxmargin::ndarray::Array2::from_shape_fn((6, 4), |(row, column)| f64::from(column == y[row]));
    let names = ["a", "b", "c", "blank"];
    let mut model = LinearSvc::new();
    model.fit(&x, y).unwrap();
    for class in 0..3 {
        let weight = model.coefficients().unwrap()[[class, class]];
        assert_eq!(model.strongest_features(&class, &names, 9).unwrap(), [(names[class], weight)]);
    }
    assert!(model.strongest_features(&3, &names, 1).is_err());
    assert!(model.strongest_features(&0, &names[1..], 1).is_err());
}
