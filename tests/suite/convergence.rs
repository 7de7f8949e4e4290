//! A fit reaches its optimum on unscaled columns and beside sentinels, or else it is an error.

use maxmargin::{
    AnyModel, Error, FitReport, Result,
    model_selection::CrossValidation,
    multiclass::{OneVsOne, OneVsRest},
    ndarray::Array2,
    prelude::*,
    svm::{Loss, OneClassSvm},
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

/// A code for "missing", as old databases have it.
const SENTINEL: f64 = 999_999_999.0;

/// Roughly normal columns, of which the first two give the class. The generator is written out, as other programs computed the minima
/// below from the same numbers.
fn known_table(rows: usize, columns: usize, seed: u64) -> (Array2<f64>, Vec<usize>) {
    let mut state = seed;
    let mut uniform = move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };
    let mut normal = move || 2.0 * (uniform() + uniform() + uniform() - 1.5);
    let x = Array2::from_shape_simple_fn((rows, columns), &mut normal);
    let y = x.outer_iter().map(|row| usize::from(row[0] - row[1] + normal() > 0.0)).collect();
    (x, y)
}

fn with_timestamp(rows: usize) -> (Array2<f64>, Vec<usize>) {
    let (mut x, y) = known_table(rows, 5, 0);
    x.column_mut(2).mapv_inplace(|value| (1.7e12 + 1e10 * value).round());
    (x, y)
}

/// Beside a timestamp its kernel values are about 1e73, and rounding hides all other columns.
fn cubic<L: maxmargin::Label>() -> Svc<L> {
    Svc::new().with_kernel(Kernel::polynomial(3).with_gamma(1.0))
}

#[track_caller]
fn assert_not_converged<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(matches!(&error, Error::NotConverged { report, .. } if !report.converged()), "{error}");
    let message = error.to_string();
    assert!([words, "scale the features"].iter().all(|words| message.contains(words)), "{message}");
}

#[track_caller]
fn assert_reaches(fit: Result<FitReport>, minimum: f64) {
    let report = fit.unwrap();
    assert!(report.converged(), "{report}");
    approx::assert_relative_eq!(report.objective().unwrap(), minimum, max_relative = 2e-4);
}

#[test]
fn a_fit_that_stops_far_from_its_optimum_is_an_error_whose_remedies_work() {
    let (x, y) = with_timestamp(100);
    let mut model = cubic();
    assert_not_converged(model.fit(&x, &y), "with_max_iterations");
    assert_fails(model.predict(&x), "not fitted");
    assert!(!cubic().with_max_iterations(10).fit(&x, &y).unwrap().converged());
    fitted(Pipeline::new(StandardScaler::new(), cubic()), &x, &y);
}

#[test]
fn the_error_comes_through_every_wrapper() {
    let (x, y) = with_timestamp(100);
    let wrapped: [AnyModel<usize>; 5] = [
        Calibrated::new(cubic()).into(),
        Thresholded::new(cubic(), 0.5).into(),
        TunedThreshold::new(cubic(), Criterion::f1()).into(),
        Pipeline::new(maxmargin::preprocessing::Imputer::mean(), cubic()).into(),
        GridSearch::new([cubic(), cubic().with_c(2.0)]).into(),
    ];
    for mut model in wrapped {
        assert_not_converged(model.fit(&x, &y), "");
    }
    let three = Vec::from_iter(y.iter().enumerate().map(|(row, &class)| if row < 20 { 2 } else { class }));
    assert_not_converged(OneVsOne::new(cubic()).fit(&x, &three), "0 against 1");
    assert_not_converged(OneVsRest::new(cubic()).fit(&x, &three), "rest");

    let validation = CrossValidation::new();
    assert_not_converged(validation.evaluate(&cubic(), &x, &y), "fold 0");
    assert_not_converged(validation.out_of_fold_scores(&cubic(), &x, &y), "fold 0");
}

#[test]
fn a_search_shows_a_candidate_that_did_not_converge_as_failed() {
    let (x, y) = with_timestamp(100);
    let search = fitted(GridSearch::new([cubic(), Svc::new()]), &x, &y);
    assert_eq!(search.best_index().unwrap(), 1);
    assert!(search.results().unwrap()[0].error().unwrap().to_string().contains("did not converge"));
}

/// The first minimum is that of the linear program in HiGHS. The others are from a barrier method in 80 bits.
#[test]
fn an_l1_penalty_reaches_its_minimum_beside_sentinels() {
    let (mut x, y) = known_table(30, 8, 0);
    x[[3, 0]] = SENTINEL;
    assert_reaches(LinearSvc::new().with_l1_ratio(1.0).fit(&x, &y), 12.191892);

    x.row_mut(3).fill(SENTINEL);
    assert_reaches(LogisticRegression::new().with_c(100.0).with_l1_ratio(1.0).fit(&x, &y), 99.252401);
    let lasso = fitted(LogisticRegression::new().with_c(0.3).with_l1_ratio(1.0), &x, &y);
    assert!(lasso.coefficients().unwrap().iter().any(|&weight| weight == 0.0));

    let (mut x, y) = known_table(30, 8, 2);
    x.row_mut(3).fill(SENTINEL);
    assert_reaches(LinearSvc::new().with_loss(Loss::SquaredHinge).with_l1_ratio(1.0).fit(&x, &y), 5.8605395);
}

#[test]
fn a_linear_kernel_reaches_the_minimum_of_the_linear_svm_beside_a_timestamp() {
    let (x, y) = with_timestamp(200);
    let minimum = LinearSvc::new().with_tolerance(1e-7).fit(&x, &y).unwrap().objective().unwrap();
    let mut model = Svc::new().with_kernel(Kernel::linear());
    assert_reaches(model.fit(&x, &y), minimum);

    // The scores themselves give that objective.
    let margins = model.decision_function(&x).unwrap().into_binary().unwrap();
    let loss: f64 =
        margins.iter().zip(&y).map(|(score, &class)| (1.0 - [-score, *score][class]).max(0.0)).sum();
    let penalty = model.coefficients().unwrap().iter().map(|weight| weight * weight / 2.0).sum::<f64>();
    approx::assert_relative_eq!(loss + penalty, minimum, max_relative = 2e-4);
}

/// The best line calls nobody a defaulter, and then each of the 333 costs 2.
#[cfg(feature = "io")]
#[test]
fn a_linear_kernel_reaches_its_minimum_on_unscaled_incomes() {
    let (x, y) = credit_default();
    let mut model = Svc::new().with_kernel(Kernel::linear());
    assert_reaches(model.fit(&x, &y), 666.0);
    assert!(maxmargin::metrics::accuracy(&y, model.predict(&x).unwrap()).unwrap() > 0.966);
}

#[test]
fn a_one_class_model_beside_a_sentinel_is_nearly_the_one_without() {
    for seed in 0..4 {
        let (mut x, later) = (known_table(200, 4, seed).0, 1.5 * known_table(500, 4, 99).0);
        let sides = |x: &Array2<f64>| {
            let mut model = OneClassSvm::new().with_nu(0.1);
            assert!(model.fit(x).unwrap().converged());
            model.predict(&later).unwrap()
        };
        let expected = sides(&x);
        x[[3, 0]] = SENTINEL;
        let agreement = maxmargin::metrics::accuracy(&expected, sides(&x)).unwrap();
        assert!(agreement > 0.95, "{agreement}");
    }
}

/// The offset ρ is about 1e-4, which is below the usual tolerance.
#[test]
fn a_one_class_model_with_a_tiny_offset_rejects_a_distant_row() {
    let mut model = OneClassSvm::new().with_kernel(Kernel::rbf().with_gamma(2.0)).with_nu(1e-4);
    assert!(model.fit(&noisy(3000, 10, 0.0, 1).0).unwrap().converged());
    assert_eq!(model.predict(Array2::from_elem((1, 10), 1000.0)).unwrap()[0], -1);
}

#[test]
fn a_pair_that_overlaps_too_much_for_nu_is_named() {
    let x = Array2::from_shape_fn((24, 1), |(row, _)| (row % 8) as f64 + [0.0, 50.0, 0.5][row / 8]);
    let y = Vec::from_iter((0..24).map(|row| ["ash", "birch", "cedar"][row / 8]));
    assert_fails(
        Svc::new().with_kernel(Kernel::linear()).with_nu(0.5).fit(&x, &y),
        "\"ash\" against \"cedar\"",
    );
}

#[test]
fn sentinels_leave_the_automatic_gamma_useful() {
    let test = noisy(500, 3, 0.5, 0);
    let columns: [fn(usize, f64) -> f64; 3] = [
        |row, _| if row == 7 { SENTINEL } else { 0.0 },
        |row, _| if row % 100 == 0 { SENTINEL } else { f64::from(row % 33 == 1) },
        |row, value| if row % 4 == 0 { SENTINEL } else { value },
    ];
    for column in columns {
        let mut training = noisy(500, 3, 0.5, 1);
        training.0.column_mut(2).iter_mut().enumerate().for_each(|(row, value)| *value = column(row, *value));
        assert!(test_accuracy(Svc::new(), &training, &test) > 0.78);
    }
}

#[test]
fn lda_names_rows_of_sentinels_that_hide_the_others() {
    let (mut x, y) = noisy(500, 3, 0.5, 1);
    (0..500).step_by(49).for_each(|row| x.row_mut(row).fill(SENTINEL));
    assert_fails(maxmargin::discriminant::Lda::new().fit(&x, &y), "codes for missing values");
}
