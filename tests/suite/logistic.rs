//! Logistic regression against known answers, its optimality conditions and statsmodels.

use maxmargin::{
    Error, Regularization, StopReason, datasets,
    linalg::CsrMatrix,
    logistic::Solver,
    ndarray::{Array2, Axis, array, concatenate},
    prelude::*,
};
use proptest::prelude::*;

use crate::common::*;

const SOLVERS: [Solver; 5] =
    [Solver::Auto, Solver::GradientDescent, Solver::Newton, Solver::NewtonCg, Solver::ProximalNewton];
const X: [f64; 8] = [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0];
const Y: [usize; 8] = [0, 0, 0, 1, 0, 1, 1, 1];

fn unpenalised<L: maxmargin::Label>() -> LogisticRegression<L> {
    LogisticRegression::new().with_c(f64::INFINITY)
}

fn line(model: &LogisticRegression<usize>) -> [f64; 2] {
    [model.coefficients().unwrap().sum(), model.intercepts().unwrap()[0]]
}

#[test]
fn every_solver_finds_the_log_odds_in_any_units() {
    let (w, b) = (9f64.ln(), -3f64.ln());
    for solver in SOLVERS {
        let model = || unpenalised().with_solver(solver.clone()).with_tolerance(1e-13);
        for (factor, offset) in [(1.0, 0.0), (1e6, 0.0), (1e-6, 0.0), (1.0, 1e6)] {
            let x = column(&X) * factor + offset;
            for [slope, intercept] in [line(&fitted(model(), &x, Y)), line(&fitted(model(), sparse(&x), Y))] {
                assert_close(&[slope * factor, intercept + slope * offset], &[w, b], 1e-5);
            }
        }
        let mut weighted = model();
        weighted.fit_weighted(column(&[1.0, 1.0, 0.0, 0.0]), [1, 0, 1, 0], [3.0, 1.0, 1.0, 3.0]).unwrap();
        assert_close(&line(&weighted), &[w, b], 1e-5);
    }
    assert_close(
        &fitted(unpenalised(), column(&X), Y).inference().unwrap().standard_errors(),
        &[1.154701, 1.632993],
        1e-6,
    );
    for extra in [0, 1] {
        let model = fitted(unpenalised(), column(&[&[0.5][..], &X].concat()), [&[extra][..], &Y].concat());
        assert!(model.classes().unwrap() == [0, 1] && line(&model)[0] > 0.0);
    }
}

#[test]
fn the_intercept_is_free_and_optional() {
    let (x, y) = (column(&[0.0; 5]), [1, 1, 1, 1, 0]);
    assert_close(&line(&fitted(LogisticRegression::new().with_c(1e-6), &x, y)), &[0.0, 4f64.ln()], 1e-9);
    let through_zero = fitted(unpenalised().with_intercept(false), column(&X), Y);
    assert_close(&line(&through_zero), &[3f64.ln(), 0.0], 1e-6);
    assert_eq!(through_zero.inference().unwrap().estimates().len(), 1);
}

#[test]
fn separation_is_an_error_whichever_solver_runs() {
    let (complete, quasi, y) =
        (column(&[-2.0, -1.0, 1.0, 2.0]), column(&[-1.0, 0.0, 0.0, 1.0]), [0, 0, 1, 1]);
    // An indicator that only one class has, among overlapping columns.
    let (noise, classes) = overlapping(200, 3, 2, 1.0, 0);
    let rare = concatenate![
        Axis(1),
        noise,
        Array2::from_shape_fn((200, 1), |(row, _)| f64::from(row == 1 || row == 7))
    ];
    let (iris, species) = datasets::iris();
    for solver in SOLVERS {
        let model = unpenalised::<usize>().with_solver(solver.clone()).with_max_iterations(2000);
        assert_fails(
            model.clone().fit(&complete, y),
            "(complete separation), so the unpenalised coefficients are infinite; set a finite C",
        );
        assert_fails(model.clone().fit(&quasi, y), "quasi-complete");
        assert_fails(model.clone().fit(&rare, &classes), "quasi-complete");
        assert_fails(model.clone().fit(&iris, species.mapv(str::len)), "quasi-complete");
        assert!(model.clone().fit(&noise, &classes).unwrap().converged());
    }
    assert_close(&line(&fitted(LogisticRegression::new(), &complete, y)), &[1.006594, 0.0], 1e-6);
}

#[test]
fn collinear_columns_fit_and_inference_names_them() {
    let model = fitted(unpenalised(), concatenate![Axis(1), column(&X), column(&X)], Y);
    assert_close(&line(&model), &[9f64.ln(), -3f64.ln()], 1e-6);
    assert!(matches!(model.inference(), Err(Error::Collinear { column: 1, .. })));
    assert_fails(
        fitted(unpenalised(), concatenate![Axis(1), column(&[5.0; 8]), column(&X)], Y).inference(),
        "column 0 is constant",
    );
    assert_fails(fitted(LogisticRegression::new(), column(&X), Y).inference(), "without a penalty");
}

#[test]
fn inference_agrees_with_statsmodels() {
    let ((x, y), get) = (datasets::breast_cancer(), fixture("models"));
    let table = fitted(unpenalised().with_tolerance(1e-12), x.select(Axis(1), &[0, 1, 4, 9]), &y)
        .inference()
        .unwrap();
    let check = |key: &str, found: Vec<f64>| {
        let ratios: Vec<f64> = found.iter().zip(get(key)).map(|(found, expected)| found / expected).collect();
        assert_close(&ratios, &vec![1.0; get(key).len()], 1e-7);
    };
    check("estimates", table.estimates().to_vec());
    check("covariance", table.covariance().iter().copied().collect());
    check("z", table.z_values().to_vec());
    check("p", table.p_values().to_vec());
    check(
        "intervals",
        table.confidence_intervals(0.9).unwrap().into_iter().flat_map(<[f64; 2]>::from).collect(),
    );
    check("criteria", vec![table.log_likelihood(), table.null_deviance(), table.aic(), table.bic()]);
    assert!(table.with_feature_names(["radius", "b", "c", "d"]).unwrap().to_string().contains("\nradius "));
}

#[test]
fn probabilities_do_not_overflow() {
    let model = LogisticRegression::from_coefficients(
        [0, 1, 2],
        array![[0.0], [0.0], [1.0]],
        array![-900.0, -901.0, -902.0],
    )
    .unwrap();
    assert_close(&model.predict_proba(column(&[0.0])).unwrap(), &[0.665241, 0.244728, 0.090031], 1e-6);
    assert_close(&model.predict_log_proba(column(&[5002.0])).unwrap(), &[-5000.0, -5001.0, 0.0], 1e-9);
    assert_fails(LogisticRegression::from_coefficients([1, 0], array![[0.0]], array![0.0]), "ascending");
    assert_fails(
        LogisticRegression::from_coefficients([0, 1, 2], array![[0.0]], array![0.0]),
        "1 rows of coefficients where 3",
    );
}

#[test]
fn extreme_magnitudes_give_a_finite_model_or_an_error() {
    for size in [3e120, 5e-200, 1e308] {
        for solver in SOLVERS {
            let (x, mut model) = (
                column(&[0.0, size]),
                LogisticRegression::new().with_solver(solver.clone()).with_max_iterations(500),
            );
            match model.fit(&x, [0, 1]) {
                Ok(_) => assert!(scores(&model, &x).iter().all(|score| score.is_finite())),
                Err(error) => assert!(matches!(error, Error::Overflow { .. }), "{error}"),
            }
        }
    }
}

#[test]
fn a_fixed_step_follows_the_textbook_or_diverges() {
    let descent = LogisticRegression::new()
        .with_solver(Solver::GradientDescent)
        .with_regularization(Regularization::mean_lambda(0.1));
    let mut one_step = descent.clone().with_step_size(0.5).with_max_iterations(1);
    assert_eq!(one_step.fit(column(&X), Y).unwrap().stop_reason(), StopReason::IterationLimit);
    // The mean gradient at 0 is (4 · ½ − 3)/8.
    assert_close(&line(&one_step), &[0.5 / 8.0, 0.0], 1e-15);
    let history = fitted(descent.clone().with_step_size(0.5), column(&X), Y)
        .report()
        .unwrap()
        .objective_history()
        .to_vec();
    assert!(history.len() > 5 && history.is_sorted_by(|a, b| a >= b));
    assert_fails(descent.with_step_size(50.0).fit(column(&X), Y), "diverged with a step of 50");
}

#[test]
fn lambda_multiplies_the_whole_elastic_net() {
    let (x, y) = overlapping(80, 6, 2, 1.0, 0);
    let net = LogisticRegression::new().with_tolerance(1e-12);
    // 2 (½‖w‖² + ½‖w‖₁) is 3 (⅔ · ½‖w‖² + ⅓‖w‖₁).
    let by_lambda =
        fitted(net.clone().with_l1_ratio(0.5).with_regularization(Regularization::sum_lambda(2.0)), &x, &y);
    assert_close(
        &scores(&by_lambda, &x),
        &scores(&fitted(net.with_l1_ratio(1.0 / 3.0).with_c(1.0 / 3.0), &x, &y), &x),
        1e-6,
    );
}

#[test]
fn warm_starts_and_paths_reach_the_same_optimum_sooner() {
    let (x, y) = datasets::breast_cancer();
    let cold = fitted(LogisticRegression::new(), &x, &y);
    let start = LogisticRegression::new()
        .with_warm_start(cold.coefficients().unwrap().to_owned(), cold.intercepts().unwrap().to_owned());
    assert_fails(start.clone().fit(column(&X), ["a", "b"].repeat(4)), "1 columns but the fit had 30");
    assert_eq!(fitted(start, &x, &y).report().unwrap().iterations(), 1);
    let path = LogisticRegression::new().path(&x, &y, [0.25, 0.5, 1.0]).unwrap();
    assert_close(&scores(&path[2], &x), &scores(&cold, &x), 1e-3);
    assert!(path[2].report().unwrap().iterations() < cold.report().unwrap().iterations());
}

#[test]
fn a_huge_hessian_is_refused_and_auto_needs_none() {
    let x = CsrMatrix::new((2, 1_000_000), vec![0, 1, 2], vec![0, 999_999], vec![1.0; 2]).unwrap();
    assert_fails(LogisticRegression::new().with_solver(Solver::Newton).fit(&x, [0, 1]), "use `Solver::Auto`");
    assert_eq!(fitted(LogisticRegression::new(), &x, [0, 1]).predict(&x).unwrap(), array![0, 1]);
    assert_fails(
        LogisticRegression::new().with_solver(Solver::Newton).with_l1_ratio(1.0).fit(&x, [0, 1]),
        "cannot fit an L1",
    );
}

/// The largest violation of the optimality conditions, with the gradient computed naively.
fn violation(model: &LogisticRegression<usize>, x: &Array2<f64>, y: &[usize], c: f64) -> f64 {
    let (mut residuals, r) = (model.predict_proba(x).unwrap(), model.l1_ratio());
    y.iter().enumerate().for_each(|(row, &class)| residuals[[row, class]] -= 1.0);
    if residuals.ncols() == 2 {
        residuals.remove_index(Axis(1), 0);
    }
    let (gradient, w) = (c * residuals.t().dot(x), model.coefficients().unwrap());
    let weights = gradient
        .iter()
        .zip(w)
        .map(|(g, &w)| if w == 0.0 { g.abs() - r } else { (g + (1.0 - r) * w + r * w.signum()).abs() });
    weights.chain(residuals.sum_axis(Axis(0)).mapv(|sum| (c * sum).abs())).fold(0.0, f64::max)
}

/// Shapes that take the sampled start, the banded Gram matrix, and the compact sparse product.
#[test]
fn large_shapes_are_optimal_on_any_number_of_threads() {
    for (rows, width, classes, density) in
        [(30_000, 4, 2, 1.0), (600, 230, 2, 1.0), (400, 2500, 2, 0.02), (400, 2500, 11, 0.02)]
    {
        let (x, y) = overlapping(rows, width, classes, density, 0);
        for ratio in [0.0, 1.0] {
            let [one, three] = [1, 3].map(|threads| {
                let model = LogisticRegression::new().with_l1_ratio(ratio).with_tolerance(1e-11);
                let fit =
                    || if density < 1.0 { fitted(model, sparse(&x), &y) } else { fitted(model, &x, &y) };
                on_threads(threads, fit)
            });
            assert!(violation(&one, &x, &y, 1.0) < 1e-3, "{rows} × {width}, {ratio}");
            assert_close(
                one.coefficients().unwrap(),
                three.coefficients().unwrap(),
                if LAPACK { 1e-6 } else { 0.0 },
            );
        }
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn all_solvers_agree_and_are_optimal(
        (rows, width, classes) in (12..150usize, 1..12usize, 2..5usize),
        (log_c, is_sparse, seed) in (-2.0..1.5, any::<bool>(), any::<u64>()),
        ratio in prop::sample::select(vec![0.4, 1.0]),
    ) {
        let ((x, y), c) = (overlapping(rows, width, classes, 0.6, seed), 10f64.powf(log_c));
        let fit = |model: LogisticRegression<usize>| if is_sparse { fitted(model.with_c(c), sparse(&x), &y) } else { fitted(model.with_c(c), &x, &y) };
        for (ratio, solvers) in [(0.0, &SOLVERS[..]), (ratio, &SOLVERS[..1])] {
            let model = LogisticRegression::new().with_l1_ratio(ratio);
            let exact = fit(model.clone().with_tolerance(1e-13));
            prop_assert!(violation(&exact, &x, &y, c) < 1e-4);
            for solver in solvers {
                let objectives = [&fit(model.clone().with_solver(solver.clone())), &exact].map(|model| model.report().unwrap().objective().unwrap());
                prop_assert!((objectives[0] / objectives[1] - 1.0).abs() <= 1e-6, "{solver:?}: {objectives:?}");
            }
        }
    }
}

/// Short texts have many rare words that depend on one another, so the support is both large and singular.
#[test]
fn a_lasso_with_thousands_of_weights_meets_its_conditions() {
    use rand::RngExt;
    const ROWS: usize = 2800;
    const WORDS: usize = 12_000;
    const C: f64 = 10.0;
    let mut random = generator(0);
    for longest in [8, 40] {
        let mut text = |_| {
            let words = (0..random.random_range(1..longest))
                .map(|_| (WORDS as f64 * random.random::<f64>().powi(3)) as u32);
            words.collect::<std::collections::BTreeSet<u32>>()
        };
        let texts: Vec<_> = (0..ROWS).map(&mut text).collect();
        let starts = (0..=ROWS).map(|row| texts[..row].iter().map(|words| words.len()).sum()).collect();
        let columns: Vec<u32> = texts.iter().flatten().copied().collect();
        let values = vec![1.0; columns.len()];
        let x = maxmargin::linalg::CsrMatrix::new((ROWS, WORDS), starts, columns, values).unwrap();
        let y: Vec<bool> = (0..ROWS).map(|_| random.random_bool(0.5)).collect();

        let model = fitted(LogisticRegression::new().with_l1_ratio(1.0).with_c(C), &x, &y);
        let weights = model.coefficients().unwrap();
        assert!(weights.iter().filter(|&&weight| weight != 0.0).count() > 1500);
        let mut pulls = vec![0.0; WORDS];
        for ((words, &label), probability) in
            texts.iter().zip(&y).zip(model.probabilities_for(&x, &true).unwrap())
        {
            words.iter().for_each(|&word| pulls[word as usize] += C * (f64::from(label) - probability));
        }
        for (pull, &weight) in pulls.into_iter().zip(weights) {
            let violation = if weight == 0.0 { pull.abs() - 1.0 } else { (pull - weight.signum()).abs() };
            assert!(violation < 0.02, "{violation}");
        }
    }
}

#[test]
fn each_fit_of_a_fine_path_has_the_optimum_of_a_fit_alone() {
    for (rows, width, classes, density) in
        [(200, 8, 2, 1.0), (40, 300, 2, 1.0), (120, 30, 4, 1.0), (300, 200, 3, 0.04)]
    {
        let (x, y) = overlapping(rows, width, classes, density, 3);
        // It rises, repeats a value, falls and jumps.
        let c_values = Vec::from_iter((0..25).chain([24, 23, 22, 40]).map(|step| 0.05 * 1.2f64.powi(step)));
        for l1_ratio in [0.0, 0.5, 1.0] {
            let model = LogisticRegression::new().with_l1_ratio(l1_ratio);
            let path = model.path(&x, &y, c_values.clone()).unwrap();
            for (found, &c) in path.iter().zip(&c_values).step_by(4) {
                let (found, alone) = (found.report().unwrap(), model.clone().with_c(c).fit(&x, &y).unwrap());
                let ratio = found.objective().unwrap() / alone.objective().unwrap();
                assert!(found.converged() && (ratio - 1.0).abs() < 1e-6, "{found}, and alone {alone}");
            }
        }
    }
}
