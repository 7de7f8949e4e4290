//! A `Predictor` gives what its model gives.

use maxmargin::{
    AnyModel, AsFeatures, Predictor, Scratch,
    linalg::Row,
    naive_bayes::MultinomialNb,
    ndarray::array,
    prelude::*,
    preprocessing::{Columns, Imputer, OneHotEncoder},
};

use crate::{common::*, zoo::*};

const WITHIN: f64 = 1e-9;

#[test]
fn every_kind_scores_dense_and_sparse_rows_as_its_model_does() {
    // A scratch of another predictor will do.
    let mut scratch = Scratch::default();
    for Animal { name, model, x } in zoo() {
        let predictor = Predictor::new(&model).expect(&name);
        assert_eq!((predictor.feature_count(), predictor.classes()), (x.ncols(), model.classes().unwrap()));
        let (labels, scores, csr) = (model.predict(&x).unwrap(), scores(&model, &x), sparse(&x));
        let probabilities = model.predict_proba(&x).ok();
        assert_eq!(predictor.supports_probabilities(), probabilities.is_some(), "{name}");
        let features = csr.as_features();
        let mut reader = features.reader();
        for at in 0..x.nrows() {
            let dense = x.row(at).to_vec();
            for row in [Row::from(&dense[..]), reader.row(at)] {
                let agree = |found: &[f64], expected: Vec<f64>| {
                    // Of two classes, only the second has a score.
                    let pairs = found.iter().rev().zip(expected.iter().rev());
                    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= WITHIN * b.abs().max(1.0);
                    assert!(pairs.into_iter().all(is_close), "{name}, row {at}: {found:?}, not {expected:?}");
                };
                agree(predictor.decision_function(row, &mut scratch).expect(&name), scores.row(at).to_vec());
                assert_eq!(*predictor.predict(row, &mut scratch).unwrap(), labels[at], "{name}, row {at}");
                if let Some(probabilities) = &probabilities {
                    agree(
                        predictor.predict_proba(row, &mut scratch).unwrap(),
                        probabilities.row(at).to_vec(),
                    );
                }
            }
        }
    }
}

#[test]
fn every_kind_refuses_the_rows_that_its_model_refuses() {
    for Animal { name, model, x } in zoo() {
        let predictor = Predictor::new(&model).unwrap();
        let (scratch, last) = (&mut predictor.scratch(), x.ncols() - 1);
        assert_fails(predictor.predict(&x.row(0).to_vec()[1..], scratch), "columns but the fit had");
        let beyond = [x.ncols() as u32];
        assert_fails(
            predictor.predict(Row::sparse(&beyond, &[1.0]).unwrap(), scratch),
            "columns but the fit had",
        );
        for (column, bad) in
            [0, last].into_iter().flat_map(|at| [f64::NAN, f64::INFINITY, -0.5].map(|bad| (at, bad)))
        {
            let mut row = x.row(0).to_vec();
            row[column] = bad;
            let expected = model.predict(crate::common::column(&row).t()).map(|labels| labels[0]);
            let found = predictor.predict(&row[..], scratch).copied();
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{name}");
        }
    }
}

#[test]
fn bad_input_is_named() {
    let predictor = |model: AnyModel<i32>, x| Predictor::new(&fitted(model, x, [0, 1])).unwrap();
    let (x, scratch) = (array![[0.0, 1.0], [1.0, 3.0]], &mut Scratch::default());
    assert_fails(Predictor::new(&Svc::<i32>::new().into()), "not fitted");
    assert_fails(Row::sparse(&[1, 0], &[1.0, 1.0]), "ascend");
    assert_fails(Row::sparse(&[1], &[1.0, 1.0]), "1 columns");
    assert_fails(predictor(Svc::new().into(), &x).predict_proba([0.0, 0.0], scratch), "Calibrated");
    assert_fails(predictor(MultinomialNb::new().into(), &x).predict([0.0, -1.0], scratch), "column 1");

    let strict = Pipeline::new(OneHotEncoder::new().with_unseen_refused(true), LinearSvc::new());
    assert_fails(predictor(strict.into(), &x).predict([0.0, 2.0], scratch), "column 1");
    let partly_filled = Pipeline::new(Columns::new([0], Imputer::mean()), LinearSvc::new());
    assert_fails(predictor(partly_filled.into(), &x).predict([f64::NAN; 2], scratch), "column 1");
}

#[test]
fn threads_share_one() {
    let (x, y) = overlapping(60, 3, 3, 1.0, 0);
    let model = fitted(AnyModel::from(Svc::new()), &x, &y);
    let (predictor, labels) = (Predictor::new(&model).unwrap(), model.predict(&x).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut scratch = predictor.scratch();
                let label = |row: &[f64; 3]| *predictor.predict(row, &mut scratch).unwrap();
                assert!(x.as_slice().unwrap().as_chunks().0.iter().map(label).eq(labels.iter().copied()));
            });
        }
    });
}
