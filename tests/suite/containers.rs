//! The containers and label types that a user tries first.

use maxmargin::{
    ClassWeights, Predictor,
    metrics::{ConfusionMatrix, Truth, roc_auc},
    model_selection::train_test_split,
    ndarray::{ArrayD, IxDyn},
    prelude::*,
};

use crate::common::*;

#[test]
fn every_container_of_numbers_gives_the_same_scores() {
    let (x, y) = overlapping(40, 3, 2, 1.0, 0);
    let x = x.mapv(|value| (4.0 * value).abs().round());
    let model = fitted(LogisticRegression::new(), &x, &y);
    let expected = scores(&model, &x);
    let nested = Vec::from_iter(x.outer_iter().map(|row| row.mapv(|value| value as f32).to_vec()));
    let arrays = Vec::from_iter(x.outer_iter().map(|row| [row[0], row[1], row[2]]));
    assert_eq!(scores(&fitted(LogisticRegression::new(), &nested, &y), &nested), expected);
    assert_eq!(scores(&model, &arrays), expected);
    assert_eq!(scores(&model, x.mapv(|value| value as u8)), expected);
    assert_eq!(scores(&model, x.view().into_dyn()), expected);
    assert_eq!(scores(&model, x.row(7)).row(0), expected.row(7));
    assert_fails(model.predict(vec![vec![1.0, 2.0, 3.0], vec![1.0]]), "row 1 has 1 values");
    assert_fails(LinearSvc::new().fit(vec![vec![1.0], vec![]], [0, 1]), "row 1 has 0 values");
    assert_fails(model.predict(ArrayD::<f64>::zeros(IxDyn(&[2, 3, 1]))), "the shape [2, 3, 1]");

    let split = train_test_split(x.mapv(|value| value as f32), &y, 0.25, 0).unwrap();
    let (row, by_column) = (split.test_rows[0], x.t().as_standard_layout().into_owned());
    assert_eq!(split.x_test.as_dense().unwrap().row(0), x.row(row));
    assert_eq!(scores(&model, split.x_test.row(0)).row(0), expected.row(row));
    let predictor = Predictor::new(&model.into()).unwrap();
    let mut scratch = predictor.scratch();
    let all = [
        predictor.decision_function(&nested[row], &mut scratch).unwrap()[0],
        predictor.decision_function(x.row(row), &mut scratch).unwrap()[0],
        predictor.decision_function(by_column.column(row), &mut scratch).unwrap()[0],
        predictor.decision_function(split.x_test.row(0), &mut scratch).unwrap()[0],
    ];
    assert_close(&all, &[expected[[row, 1]]; 4], 1e-12);
}

#[test]
fn a_str_names_a_string_label_and_scores_may_be_single_precision() {
    let (x, y) = (column(&[0.0, 1.0, 2.0, 3.0]), ["no", "no", "yes", "yes"].map(String::from));
    let model =
        fitted(LogisticRegression::new().with_class_weights(ClassWeights::given([("yes", 2.0)])), &x, &y);
    let probabilities = model.probabilities_for(&x, "no").unwrap().mapv(|probability| probability as f32);
    assert_eq!(roc_auc(Truth::new(&y).with_positive("no"), &probabilities).unwrap(), 1.0);
    assert_eq!(model.strongest_features("yes", &["dose"], 1).unwrap()[0].0, "dose");
    assert_eq!(ConfusionMatrix::new(&y, &y).unwrap().of_class("yes").unwrap().tpr().unwrap(), 1.0);
}
