//! Ordinary dirty data with known optima, on which a solver's own estimate of its progress misleads it.

use maxmargin::{
    Error, datasets, logistic,
    model_selection::CrossValidation,
    ndarray::{Array1, Array2, array},
    prelude::*,
};
use rand::RngExt;

use crate::common::*;

const SOLVERS: [logistic::Solver; 5] = {
    use logistic::Solver::*;
    [Auto, GradientDescent, Newton, NewtonCg, ProximalNewton]
};

/// ½‖w‖² + C · loss, from the model's own probabilities.
fn objective(model: &LogisticRegression<usize>, x: &Array2<f64>, y: &[usize], c: f64) -> f64 {
    let logs = model.predict_log_proba(x).unwrap();
    let loss: f64 = y.iter().enumerate().map(|(row, &class)| -logs[[row, class]]).sum();
    model.coefficients().unwrap().mapv(|w| w * w).sum() / 2.0 + c * loss
}

#[track_caller]
fn assert_minimum(model: &LogisticRegression<usize>, x: &Array2<f64>, y: &[usize], c: f64, minimum: f64) {
    let report = model.report().unwrap();
    assert!(report.converged(), "{report}");
    approx::assert_relative_eq!(objective(model, x, y, c), minimum, max_relative = 2e-6);
    approx::assert_relative_eq!(report.objective().unwrap(), minimum, max_relative = 2e-6);
}

/// Eight rows whose log odds differ by ln 9, and a far one on its right side.
fn with_far_row(far: f64) -> (Array2<f64>, [usize; 9]) {
    (column(&[0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, far]), [0, 0, 0, 1, 0, 1, 1, 1, 1])
}

#[test]
fn a_far_value_does_not_hide_the_other_rows() {
    for solver in SOLVERS {
        let (x, y) = with_far_row(999_999.0);
        let model = fitted(LogisticRegression::new().with_solver(solver.clone()), &x, y);
        assert_minimum(&model, &x, &y, 1.0, 5.211330);
        assert_close(model.coefficients().unwrap(), &[0.668720], 1e-3);

        let (x, y) = with_far_row(1e10);
        let model = fitted(LogisticRegression::new().with_solver(solver).with_c(f64::INFINITY), &x, y);
        assert_close(model.coefficients().unwrap(), &[9f64.ln()], 1e-4);
    }
}

#[test]
fn a_far_cell_among_many_rows_changes_nothing() {
    let (mut x, mut y) = noisy(1000, 3, 1.0, 0);
    x[[0, 0]] = 50.0;
    y[0] = 1;
    let minimum = objective(&fitted(LogisticRegression::new(), &x, &y), &x, &y, 1.0);
    x[[0, 0]] = 9_999_999.0;
    for solver in SOLVERS {
        assert_minimum(&fitted(LogisticRegression::new().with_solver(solver), &x, &y), &x, &y, 1.0, minimum);
    }
}

#[test]
fn a_start_from_other_data_reaches_the_minimum() {
    let x = datasets::iris().0;
    let y: Vec<usize> = (0..150).map(|row| row / 50).collect();
    let old = fitted(LogisticRegression::new(), &x, &y);
    let warm = LogisticRegression::new()
        .with_warm_start(old.coefficients().unwrap().to_owned(), old.intercepts().unwrap().to_owned());
    let millimetres = x * 10.0;
    assert_minimum(&fitted(warm, &millimetres, &y), &millimetres, &y, 1.0, 7.387135);
}

#[test]
fn a_falling_path_reaches_the_minimum() {
    let x = Array2::from_shape_fn((50, 1), |(row, _)| row as f64);
    let y: Vec<usize> = (0..50).map(|row| row / 10).collect();
    let path = LogisticRegression::new().path(&x, &y, [1e4, 0.01]).unwrap();
    assert_minimum(&path[1], &x, &y, 0.01, 0.4219128);
}

#[test]
fn an_inexact_step_is_not_taken_for_the_last() {
    let (x, y) = noisy(40, 150, 1.0, 2);
    let mut random = generator(2);
    let x = x + Array1::from_shape_simple_fn(150, || 10f64.powf(random.random_range(0.0..5.0)));
    let model = LogisticRegression::new().with_intercept(false);
    let exact = fitted(model.clone().with_solver(logistic::Solver::Newton), &x, &y);
    assert_minimum(&fitted(model, &x, &y), &x, &y, 1.0, objective(&exact, &x, &y, 1.0));
}

#[test]
fn a_lasso_softmax_converges_with_a_far_row() {
    let (mut x, y) = overlapping(300, 5, 3, 1.0, 0);
    x.row_mut(0).mapv_inplace(|value| 1000.0 * value);
    assert!(LogisticRegression::new().with_l1_ratio(1.0).fit(&x, &y).unwrap().converged());
}

#[test]
fn an_elastic_net_svm_reports_the_objective_of_its_coefficients() {
    let x = array![
        1.44776466,
        0.1263847,
        0.69838297,
        -0.66065099,
        0.01318387,
        -0.09879191,
        -0.27563981,
        0.70782346
    ];
    let signs = array![-1.0, 1.0, -1.0, 1.0, 1.0, 1.0, 1.0, -1.0];
    let c = 5.3943729;
    let model = LinearSvc::new().with_c(c).with_l1_ratio(0.5).with_tolerance(1e-8);
    let model = fitted(model, column(&x.to_vec()), &signs);
    let w = model.coefficients().unwrap()[[0, 0]];
    let margins = (w * x + model.intercepts().unwrap()[0]) * signs;
    let own = w * w / 4.0 + w.abs() / 2.0 + c * margins.mapv(|margin| (1.0 - margin).max(0.0)).sum();
    assert_close(&[own], &[4.80466], 1e-5);
    assert_close(&[model.report().unwrap().objective().unwrap()], &[own], 1e-12);
}

#[test]
fn an_offset_does_not_change_the_work_of_a_wide_svm() {
    let (x, y) = noisy(40, 400, 10.0, 0);
    let mut random = generator(1);
    let x = x * Array1::from_shape_simple_fn(400, || 10f64.powf(random.random_range(-1.0..2.0)));
    let [plain, shifted] =
        [0.0, 500.0].map(|offset| fitted(LinearSvc::new(), &x + offset, &y).report().unwrap().clone());
    assert!(shifted.iterations() <= 2 * plain.iterations(), "{plain}\n{shifted}");
    approx::assert_relative_eq!(
        shifted.objective().unwrap(),
        plain.objective().unwrap(),
        max_relative = 1e-4
    );
}

#[test]
fn a_few_far_rows_that_lie_close_together_meet_the_tolerance() {
    for (width, far, kernel, c) in
        [(10, 30.0, Kernel::rbf().with_gamma(1.0), 1e3), (20, 10.0, Kernel::rbf(), 1e4)]
    {
        let (mut x, mut y) = noisy(1000, width, 0.0, 3);
        for (count, row) in (101..).step_by(37).take(8).enumerate() {
            x.row_mut(row).mapv_inplace(|value| far + 0.01 * value);
            y[row] = count % 2;
        }
        let model = fitted(Svc::new().with_kernel(kernel).with_c(c), &x, &y);
        let violation = crate::sweep::violation(&model, x, y, c);
        assert!(violation <= model.tolerance(), "{violation}");
    }
}

#[test]
fn a_polynomial_kernel_converges_on_unscaled_columns() {
    let (x, y) = datasets::breast_cancer();
    let model = fitted(Svc::new().with_kernel(Kernel::polynomial(2)), &x, &y);
    assert!(maxmargin::metrics::accuracy(&y, model.predict(&x).unwrap()).unwrap() > 0.95);
}

#[test]
fn a_nu_below_the_noise_ends_soon() {
    let (x, y) = noisy(500, 2, 1.0, 0);
    match Svc::new().with_nu(0.3).fit(&x, &y) {
        Ok(report) => assert!(report.converged() && report.iterations() < 200_000, "{report}"),
        Err(error) => assert!(error.to_string().contains("raise nu"), "{error}"),
    }
}

#[test]
fn the_limit_that_is_named_for_nu_works() {
    for (rows, positives) in [(6, 2), (7, 3), (10, 5), (3001, 1)] {
        let x = Array2::from_shape_fn((rows, 1), |(row, _)| if row < positives { -5.0 } else { row as f64 });
        let y: Vec<bool> = (0..rows).map(|row| row < positives).collect();
        let fit = |nu: f64| Svc::new().with_kernel(Kernel::linear()).with_nu(nu).fit(&x, &y);
        let limit = match fit(1.0) {
            Ok(_) => 1.0,
            Err(error) => error.to_string().split("at most ").nth(1).unwrap()[..]
                .split(',')
                .next()
                .unwrap()
                .parse()
                .unwrap(),
        };
        approx::assert_relative_eq!(limit, 2.0 * positives as f64 / rows as f64, max_relative = 1e-3);
        assert!(fit(limit).unwrap().converged());
    }
}

#[test]
fn a_sigmoid_kernel_scores_in_a_grid_as_it_does_alone() {
    let (x, y) = noisy(150, 4, 1.0, 0);
    let models =
        [0.1, 1.0, 10.0].map(|c| Svc::new().with_c(c).with_kernel(Kernel::sigmoid().with_gamma(0.5)));
    let search = fitted(GridSearch::new(models.clone()), &x, &y);
    for (model, result) in models.iter().zip(search.results().unwrap()) {
        let alone = CrossValidation::new().evaluate(model, &x, &y).unwrap();
        assert_eq!(result.mean().unwrap(), alone.mean().unwrap());
    }
}

#[test]
fn a_model_too_large_to_hold_is_refused() {
    let x = maxmargin::linalg::CsrMatrix::new(
        (200, 100_000_000),
        (0..=200).collect(),
        (0..200).collect(),
        vec![1.0; 200],
    )
    .unwrap();
    let y: Vec<usize> = (0..200).map(|row| row % 20).collect();
    assert!(matches!(LogisticRegression::new().fit(&x, &y), Err(Error::TooLarge { .. })));
    assert!(matches!(LinearSvc::new().fit(&x, &y), Err(Error::TooLarge { .. })));
}

#[test]
fn timestamps_leave_the_free_rows_of_a_linear_kernel_on_the_margin() {
    let x = array![[1700568289.0, 0.0], [1704035797.0, 6.0], [1715229042.0, 1.0], [1712319621.0, 5.0]];
    let mut model = Svc::new().with_kernel(Kernel::linear());
    assert!(model.fit(&x, [0, 1, 0, 1]).unwrap().converged());
    let scores = model.decision_function(&x).unwrap().into_binary().unwrap();
    assert_close(&[scores[0], scores[2], scores[3]], &[-1.0, -1.0, 1.0], 1e-3);
}
