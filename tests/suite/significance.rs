//! Standard errors, tests and intervals keep their meaning, or are refused.

use maxmargin::{
    ClassWeights,
    ndarray::{Array2, Axis, array, s},
    prelude::*,
};

use crate::common::*;

fn unpenalised<L: maxmargin::Label>() -> LogisticRegression<L> {
    LogisticRegression::new().with_c(f64::INFINITY)
}

fn balanced<L: maxmargin::Label>() -> LogisticRegression<L> {
    unpenalised().with_class_weights(ClassWeights::balanced())
}

#[test]
fn noise_is_seldom_significant_with_class_weights() {
    let is_significant = |&seed: &u64| {
        let (x, y) = table(1000, seed, |row, random| (vec![normal(random)], (row % 50 == 0).into()));
        fitted(balanced(), &x, &y).diagnostics(&x, &y).unwrap().inference().p_values()[1] < 0.05
    };
    assert!((0..200).filter(is_significant).count() <= 22);
}

/// The standard error is that of R's `sandwich::vcovHC(type = "HC0")`.
#[test]
fn class_weights_allow_only_robust_errors() {
    let x = Array2::from_shape_fn((400, 1), |(row, _)| ((row * row) as f64).sin());
    let y = Vec::from_iter((0..400).map(|row| row % 20 == 0));
    let model = fitted(balanced(), &x, &y);
    let diagnostics = model.diagnostics(&x, &y).unwrap();
    let robust = diagnostics.robust().unwrap();
    assert_close([&robust.standard_errors()[1]], [&0.327271], 1e-4);
    assert!(robust.to_string().contains("obust"));
    assert_fails(model.inference(), "class weights");
    assert_fails(diagnostics.test_columns(&[0]), "class weights");
    assert_fails(diagnostics.profile_intervals(0.95), "class weights");
}

/// As text, "800" sorts after "1000".
#[test]
fn the_table_names_its_positive_class() {
    let (x, y) = (column(&[0.0, 0.0, 0.0, 1.0, 1.0, 1.0]), ["800", "800", "1000", "800", "1000", "1000"]);
    assert!(fitted(unpenalised(), &x, y).inference().unwrap().to_string().contains("800"));
}

/// R's `drop1` does the same. The test of a main effect would depend on the other factor's reference level.
#[test]
fn a_term_that_is_part_of_an_interaction_is_not_tested() {
    let cell = |row: usize| [((row / 2) % 2) as f64, (row / 4) as f64];
    let x = Array2::from_shape_fn((8, 3), |(row, column)| {
        [cell(row)[0], cell(row)[1], cell(row)[0] * cell(row)[1]][column]
    });
    let (y, counts) = ([0, 1, 0, 1, 0, 1, 0, 1], [40.0, 10.0, 20.0, 30.0, 25.0, 25.0, 24.0, 26.0]);
    let mut model = unpenalised();
    model.fit_weighted(&x, y, counts).unwrap();
    for interaction in ["drug=yes × sex=male", "drug=yes:sex=male"] {
        let names = ["drug=yes", "sex=male", interaction];
        let diagnostics =
            model.diagnostics_weighted(&x, y, counts).unwrap().with_feature_names(names).unwrap();
        let statistics =
            Vec::from_iter(diagnostics.term_tests().unwrap().iter().map(|test| test.1.statistic()));
        assert_eq!(statistics, [diagnostics.test_columns(&[2]).unwrap().statistic()]);
    }
}

/// Both halves have equally many rows of each class.
#[test]
fn a_ratio_test_refuses_fits_of_other_rows() {
    let (x, y) =
        table(120, 5, |row, random| (vec![normal(random) + (row % 2) as f64, normal(random)], row % 2));
    let inference = |first: usize, columns: &[usize]| {
        let x = x.slice(s![first..first + 60, ..]).select(Axis(1), columns);
        fitted(unpenalised(), &x, &y[first..first + 60]).inference().unwrap()
    };
    assert!(inference(0, &[0, 1]).likelihood_ratio_test(&inference(0, &[0])).is_ok());
    assert_fails(inference(0, &[0, 1]).likelihood_ratio_test(&inference(60, &[0])), "rows");
    assert_fails(inference(60, &[0, 1]).likelihood_ratio_test(&inference(0, &[0])), "rows");
}

/// One outlier gives the penalised likelihood two peaks. A search from many starts finds the higher at this slope.
#[test]
fn firths_fit_is_at_the_highest_peak() {
    let x = Array2::from_shape_fn((16, 1), |(row, _)| if row == 15 { 999.0 } else { row as f64 + 1.0 });
    let model = fitted(
        LogisticRegression::new().with_firth(true),
        &x,
        [0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1],
    );
    assert_close(model.coefficients().unwrap(), [&0.49889], 1e-3);
}

/// The penalised likelihood falls without end in every direction, though not steadily.
#[test]
fn firths_profile_intervals_exist_beside_outliers() {
    let x = array![
        [0.52, 8.97, 0.46, 0.46, 4.95, 0.04, 0.44, 5.25, 29.25, 15.86],
        [1.2, 14.61, 1.03, 0.12, 1.33, 0.73, 2.82, 0.24, 0.71, 0.17]
    ];
    let (x, y) = (x.t(), [0, 1, 0, 1, 1, 0, 0, 1, 1, 1]);
    let model = fitted(LogisticRegression::new().with_firth(true), x, y);
    let diagnostics = model.diagnostics(&x, y).unwrap();
    let intervals = diagnostics.profile_intervals(0.95).unwrap();
    for ((low, high), estimate) in intervals.iter().zip(diagnostics.inference().estimates()) {
        assert!(low.is_finite() && low < estimate && estimate < high && high.is_finite());
    }
}

#[test]
fn a_ratio_test_takes_columns_that_the_larger_fit_spans() {
    let (z, y) = noisy(200, 1, 2.0, 3);
    let dummies =
        Array2::from_shape_fn(
            (200, 4),
            |(row, column)| if column == 0 { z[[row, 0]] } else { f64::from(row % 4 == column) },
        );
    let trend =
        Array2::from_shape_fn((200, 2), |(row, column)| [1e4 + z[[row, 0]], (row % 4) as f64][column]);
    let [larger, smaller] = [dummies, trend].map(|x| fitted(unpenalised(), &x, &y).inference().unwrap());
    assert_eq!(larger.likelihood_ratio_test(&smaller).unwrap().degrees_of_freedom(), 2);
}
