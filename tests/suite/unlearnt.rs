//! What training never saw has no effect: a column without variation, a new level, or a class without weight.

use maxmargin::{
    ClassWeights,
    discriminant::Lda,
    metrics::{Average, one_vs_one_auc},
    naive_bayes::GaussianNb,
    ndarray::{Array2, array},
    prelude::*,
    preprocessing::{Imputer, OneHotEncoder},
};

use crate::common::*;

#[test]
fn a_column_that_was_empty_in_training_changes_no_score() {
    let (mut x, y) = noisy(100, 3, 0.5, 1);
    x.column_mut(2).fill(f64::NAN);
    for imputer in [Imputer::mean(), Imputer::median().with_indicators(true), Imputer::constant(-1.0)] {
        let model = fitted(Pipeline::new(imputer.then(StandardScaler::new()), Svc::new()), &x, &y);
        let mut later = x.clone();
        later.column_mut(2).fill(1013.0);
        assert_eq!(scores(&model, &later), scores(&model, &x));
    }
}

/// Training has six decimals and the later rows have two, so their sums differ from 1 by far more. scikit-learn gets 0.91.
#[test]
fn lda_learns_nothing_from_the_rounding_of_fractions_that_sum_to_one() {
    let rows = |seed, unit: f64| {
        table(600, seed, |row, random| {
            let parts = [0.9 * (row % 2) as f64, 0.0, 0.0].map(|mean| (0.3 * normal(random) + mean).exp());
            let total: f64 = parts.iter().sum();
            (parts.map(|part| (part / total * unit).round() / unit).to_vec(), row % 2)
        })
    };
    for seed in 1..6 {
        assert!(test_accuracy(Lda::new(), &rows(seed, 1e6), &rows(0, 1e2)) > 0.86);
    }
}

/// The three means lie in a line, so the second discriminant separates nothing.
#[test]
fn every_discriminant_has_a_pooled_variance_of_one() {
    let steps = [[0.5, 0.0], [-0.5, 0.0], [0.0, 0.25], [0.0, -0.25]];
    let y = Vec::from_iter((0..12).map(|row| row / 4));
    let x = Array2::from_shape_fn((12, 2), |(row, column)| {
        [3.0, 1.0][column] * y[row] as f64 + steps[row % 4][column]
    });
    for column in fitted(Lda::new(), &x, &y).transform(&x).unwrap().into_dense().columns() {
        let squares: f64 = column.exact_chunks(4).into_iter().map(|class| 4.0 * class.var(0.0)).sum();
        assert_close([&(squares / 9.0)], [&1.0], 1e-9);
    }
}

#[test]
fn a_new_level_does_not_pass_for_the_reference_level() {
    let (x, later) = (column(&[0.0, 0.0, 1.0, 1.0, 2.0]), column(&[0.0, 2.0, 7.0]));
    let mut encoder = OneHotEncoder::new().with_reference_levels(true);
    encoder.fit(&x).unwrap();
    assert_fails(encoder.transform(&later), "row 2, column 0 of the encoder's input has the level 7");

    let mut encoder = encoder.with_min_rows(2.0);
    encoder.fit(&x).unwrap();
    assert_eq!(encoder.transform(&later).unwrap().into_dense(), array![[0.0, 0.0], [0.0, 1.0], [0.0, 1.0]]);
}

#[test]
fn a_class_weight_of_zero_is_a_row_weight_of_zero() {
    let (x, y) = clusters(&[10, 10, 10]);
    let weights = Vec::from_iter(y.iter().map(|&class| f64::from(class != 2)));
    let model =
        |weight| LogisticRegression::new().with_class_weights(ClassWeights::given([(1, 2.0), (2, weight)]));
    let by_class = fitted(model(0.0), &x, &y);
    let mut by_row = model(5.0);
    by_row.fit_weighted(&x, &y, &weights).unwrap();
    assert_eq!(by_class.classes().unwrap(), [0, 1]);
    assert_close(&scores(&by_class, &x), &scores(&by_row, &x), 1e-9);
}

#[test]
fn a_prior_of_zero_rules_a_class_out() {
    let (x, y) = clusters(&[10, 10, 10]);
    let probabilities =
        fitted(GaussianNb::new().with_priors([0.5, 0.5, 0.0]), &x, &y).predict_proba(&x).unwrap();
    assert!(probabilities.outer_iter().all(|row| row[2] == 0.0 && (row.sum() - 1.0).abs() < 1e-12));
}

/// As in scikit-learn, it is the mean of 8/9 and 7/9.
#[test]
fn the_one_vs_one_auc_is_over_the_classes_that_have_rows() {
    let probabilities = array![
        [0.7, 0.1, 0.2],
        [0.5, 0.3, 0.2],
        [0.35, 0.1, 0.55],
        [0.4, 0.3, 0.3],
        [0.2, 0.1, 0.7],
        [0.1, 0.4, 0.5]
    ];
    let auc = one_vs_one_auc([0, 0, 0, 2, 2, 2], &probabilities, [0, 1, 2], Average::Macro).unwrap();
    assert_close([&auc], [&(15.0 / 18.0)], 1e-12);
}
