//! Logistic regression on a stream, against the fit of all its rows.

use maxmargin::{
    AsFeatures, ClassWeights, Regularization, linalg::Matrix, metrics::multiclass_log_loss, prelude::*,
};

use crate::common::*;

fn streamed(
    mut model: LogisticRegression<usize>,
    x: &Matrix,
    y: &[usize],
    size: usize,
) -> LogisticRegression<usize> {
    let classes = Vec::from_iter(0..=*y.iter().max().unwrap());
    for rows in Vec::from_iter(0..y.len()).chunks(size) {
        let chunk = x.as_features().select_rows(rows).unwrap();
        assert!(!model.partial_fit(chunk, &y[rows[0]..][..rows.len()], &classes).unwrap().converged());
    }
    model
}

fn objective(model: &LogisticRegression<usize>, x: &Matrix, y: &[usize]) -> f64 {
    let loss = multiclass_log_loss(y, &model.predict_proba(x).unwrap(), model.classes().unwrap()).unwrap();
    let rows = y.len() as f64;
    model.coefficients().unwrap().mapv(|w| w * w).sum() / 2.0
        + model.regularization().to_c(rows) * rows * loss
}

#[test]
fn one_pass_comes_near_the_optimum_of_all_rows() {
    let strengths = [Regularization::c(0.5), Regularization::mean_lambda(1e-3)];
    // The last is past the size up to which the whole Hessian is kept.
    for (width, classes, density, size, suboptimality) in
        [(5, 2, 1.0, 1, 1e-2), (5, 3, 1.0, 100, 1e-3), (800, 2, 0.02, 100, 3e-2)]
    {
        let (mut x, y) = overlapping(2000, width, classes, density, 0);
        if size == 100 && density == 1.0 {
            x.column_mut(0).mapv_inplace(|value| 1e3 * value + 1e7);
        }
        let x: Matrix = if density < 1.0 { sparse(&x).into() } else { x.into() };
        for strength in strengths {
            let model = LogisticRegression::new().with_regularization(strength);
            let ratio = objective(&streamed(model.clone(), &x, &y, size), &x, &y)
                / objective(&fitted(model, &x, &y), &x, &y);
            assert!(
                (1.0 - 1e-6..1.0 + suboptimality).contains(&ratio),
                "{ratio} for {width} columns and {strength}"
            );
        }
    }
}

#[test]
fn a_weight_counts_as_copies_and_a_chunk_may_have_one_class() {
    let (x, y) = overlapping(40, 3, 2, 1.0, 1);
    let twice = maxmargin::ndarray::concatenate![maxmargin::ndarray::Axis(0), x, x];
    let [mut weighted, mut copied] = [(); 2].map(|()| LogisticRegression::new());
    for model in [&mut weighted, &mut copied] {
        model.partial_fit(&x, vec![1; 40], [0, 1]).unwrap();
        assert_eq!(model.predict(&x).unwrap().sum(), 40);
    }
    weighted.partial_fit_weighted(&x, &y, vec![2.0; 40], [0, 1]).unwrap();
    copied.partial_fit(&twice, y.repeat(2), [0, 1]).unwrap();
    assert_close(&scores(&weighted, &x), &scores(&copied, &x), 1e-6);
}

#[test]
fn settings_that_need_all_rows_are_refused() {
    let (x, y) = overlapping(20, 3, 2, 1.0, 2);
    let new = LogisticRegression::new;
    for (mut model, words) in [
        (new().with_c(f64::INFINITY), "set a finite C"),
        (new().with_l1_ratio(1.0), "no L1 penalty"),
        (new().with_step_size(0.1), "a solver and a start of its own"),
        (new().with_class_weights(ClassWeights::balanced()), "balance the classes"),
        (fitted(new(), &x, &y), "not fitted on a stream"),
    ] {
        assert_fails(model.partial_fit(&x, &y, [0, 1]), words);
    }
    let mut model = streamed(new(), &x.clone().into(), &y, 10);
    assert_fails(model.partial_fit(&x, &y, [0, 1, 2]), "these classes");
    assert_fails(model.partial_fit(&column(&[1.0]), [0], [0, 1]), "the fit had 3");
}

#[test]
fn weights_that_are_shares_give_the_intercept_of_counts() {
    let y = Vec::from_iter((0..10_000).map(|row| usize::from(row % 100 == 0)));
    let mut model = LogisticRegression::new();
    model.partial_fit_weighted(&column(&[0.0; 10_000]), &y, vec![1e-4; 10_000], &[0, 1]).unwrap();
    approx::assert_abs_diff_eq!(model.intercepts().unwrap()[0], -99f64.ln(), epsilon = 0.01);
}
