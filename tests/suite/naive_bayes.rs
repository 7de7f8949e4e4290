//! Naive Bayes: against scikit-learn, in chunks, and on awkward counts.

use maxmargin::{
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    ndarray::{Array2, array, s},
    prelude::*,
};

use crate::common::*;

#[cfg(feature = "io")]
#[test]
fn each_agrees_with_scikit_learn() {
    let (x, y) = vehicle();
    let models: [(&str, Box<dyn Classifier<String>>); 4] = [
        ("gaussian", Box::new(GaussianNb::new())),
        (
            "gaussian_priors",
            Box::new(GaussianNb::new().with_priors([0.1, 0.2, 0.3, 0.4]).with_smoothing(0.01)),
        ),
        ("multinomial", Box::new(MultinomialNb::new().with_smoothing(0.5))),
        ("bernoulli", Box::new(BernoulliNb::new().with_cutoff(70.0))),
    ];
    for (name, model) in models {
        assert_close(
            &fitted(model, &x, &y).predict_proba(sampled(&x)).unwrap(),
            &fixture("baselines")(name),
            1e-10,
        );
    }
}

#[test]
fn chunks_give_the_model_of_all_rows() {
    let (x, _) = overlapping(90, 6, 3, 0.6, 0);
    let x = x.abs();
    // The first chunks lack some classes.
    let y: Vec<usize> = (0..90).map(|row| row / 30).collect();
    let weights = random_weights(90, 1);
    macro_rules! check {
        ($($model:ident),*) => {$(
            let (mut whole, mut chunked) = ($model::new(), $model::new());
            whole.fit_weighted(&x, &y, &weights).unwrap();
            for rows in [0..1, 1..40, 40..90] {
                let chunk = sparse(&x.slice(s![rows.clone(), ..]).to_owned());
                chunked.partial_fit_weighted(chunk, &y[rows.clone()], &weights[rows.clone()], [0, 1, 2]).unwrap();
                let of_last_class = chunked.probabilities_for(&x, &2).unwrap();
                assert_eq!(of_last_class.sum() > 0.0, rows.end == 90);
            }
            assert_fails(chunked.partial_fit(&x, &y, [0, 1]), "list every class");
            assert_fails(chunked.partial_fit(&x, &y, [0, 1, 2, 3]), "other classes");
            assert_fails(chunked.partial_fit(x.slice(s![.., 1..]), &y, [0, 1, 2]), "5 columns but the fit had 6");
            assert_close(&scores(&chunked, &x), &scores(&whole, &x), 1e-10);
        )*};
    }
    check!(GaussianNb, MultinomialNb, BernoulliNb);
}

#[test]
fn a_word_that_a_class_never_had_does_not_rule_it_out() {
    // Example 13.1 of Manning, Raghavan and Schütze. The columns are Chinese, Beijing, Shanghai, Macao, Tokyo and Japan.
    let x = array![[2, 1, 0, 0, 0, 0], [2, 0, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0], [1, 0, 0, 0, 1, 1]]
        .mapv(f64::from);
    let (y, new) = ([true, true, true, false], array![[3.0, 0.0, 0.0, 0.0, 1.0, 1.0]]);
    let odds = 0.75 * (3f64 / 7.0).powi(3) / 14.0 / 14.0 / (0.25 * (2f64 / 9.0).powi(5));
    assert_close(scores(&fitted(MultinomialNb::new(), &x, y), &new).column(1), &[odds.ln()], 1e-12);
    assert!(!fitted(BernoulliNb::new(), &x, y).predict(&new).unwrap()[0]);
    assert_fails(MultinomialNb::new().with_smoothing(0.0).fit(&x, y), "the smoothing is 0");
    assert_fails(BernoulliNb::new().with_cutoff(-1.0).fit(&x, y), "not negative");
}

#[test]
fn negative_counts_are_named() {
    let (x, bad) = (array![[1.0, 0.0], [0.0, 2.0]], array![[1.0, 0.0], [0.0, -2.0]]);
    assert_fails(MultinomialNb::new().fit(&bad, [0, 1]), "row 1, column 1 of the features is -2");
    assert_fails(fitted(MultinomialNb::new(), &x, [0, 1]).predict(sparse(&bad)), "GaussianNb");
}

#[test]
fn gaussian_takes_offsets_constants_and_a_class_of_one_row() {
    let (x, y) = overlapping(100, 3, 2, 0.7, 2);
    let expected = scores(&fitted(GaussianNb::new(), &x, &y), &x);
    let moved = Array2::from_shape_fn(
        (100, 4),
        |(row, column)| if column < 3 { x[[row, column]] + 1e8 } else { 7.7 },
    );
    for model in [fitted(GaussianNb::new(), &moved, &y), fitted(GaussianNb::new(), sparse(&moved), &y)] {
        assert_close(&scores(&model, &moved), &expected, 1e-6);
        assert_close(&scores(&model, sparse(&moved)), &expected, 1e-6);
    }
    let lone = column(&[0.0, 1.0, 5.0]);
    assert_eq!(fitted(GaussianNb::new(), &lone, [0, 0, 1]).predict(&lone).unwrap().to_vec(), [0, 0, 1]);
    let flat = column(&[3.0; 4]);
    assert_close(
        fitted(GaussianNb::new(), &flat, [0, 0, 0, 1]).predict_proba(&flat).unwrap().row(0),
        &[0.75, 0.25],
        1e-12,
    );
}
