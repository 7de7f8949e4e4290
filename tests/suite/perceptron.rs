//! The perceptron: against scikit-learn and Novikoff's bound, and what "converged" proves.

use std::ops::ControlFlow;

use maxmargin::{
    datasets,
    metrics::accuracy,
    ndarray::{Axis, s},
    perceptron::Perceptron,
    prelude::*,
};
use proptest::prelude::*;

use crate::common::*;

#[cfg(feature = "io")]
#[test]
fn five_passes_agree_with_scikit_learn() {
    let (x, y) = vehicle();
    for (name, averaging) in [("plain", false), ("averaged", true)] {
        let mut model =
            Perceptron::new().with_shuffling(false).with_max_iterations(5).with_averaging(averaging);
        assert!(!model.fit(&x, &y).unwrap().converged());
        let intercepts = model.intercepts().unwrap().insert_axis(Axis(1));
        let both = maxmargin::ndarray::concatenate![Axis(1), model.coefficients().unwrap(), intercepts];
        assert_close(&both, &fixture("baselines")(&format!("perceptron_{name}")), 1e-7);
        assert!(model.mistakes().unwrap().len() == 5 && model.mistakes().unwrap()[4] > 0);
    }
}

proptest! {
    #![proptest_config(cases(30))]

    #[test]
    fn separable_rows_end_within_novikoffs_bound(width in 1usize..8, averaging: bool, seed: u64) {
        const MARGIN: f64 = 0.2;
        let (mut x, y) = noisy(150, width, 0.0, seed);
        x.column_mut(0).mapv_inplace(|value| value + MARGIN * value.signum());
        let model = Perceptron::new().with_intercept(false).with_averaging(averaging).with_seed(seed);
        let plain = fitted(model.clone(), &x, &y);
        let squared_radius = x.pow2().sum_axis(Axis(1)).fold(0.0, |most: f64, &square| most.max(square));
        let mistakes = plain.mistakes().unwrap();
        prop_assert!(mistakes.iter().sum::<usize>() as f64 <= squared_radius / MARGIN / MARGIN);
        prop_assert_eq!(mistakes.last(), Some(&0));
        prop_assert_eq!(&plain.predict(&x).unwrap().to_vec(), &y);

        let dual = fitted(model.with_kernel(Kernel::linear()), &x, &y);
        prop_assert_eq!(dual.mistakes().unwrap(), mistakes);
        assert_close(&scores(&dual, &x), &scores(&plain, &x), 1e-9);
    }
}

#[test]
fn margins_that_are_0_but_for_rounding_are_mistakes() {
    for seed in 0..200 {
        let (x, y) = noisy(4 + seed as usize % 6, 1 + seed as usize % 2, 0.0, seed);
        let x = x.mapv(|value| ((3.0 * value).round() + value.signum()) / 10.0);
        let plain = Perceptron::new();
        for mut model in
            [plain.clone().with_kernel(Kernel::linear()), plain.clone().with_kernel(Kernel::rbf()), plain]
        {
            if let Ok(report) = model.fit(&x, &y) {
                assert!(report.converged(), "{seed}: {model}");
                assert_eq!(model.predict(sparse(&x)).unwrap().to_vec(), y);
            }
        }
    }
    fitted(Perceptron::new().with_kernel(Kernel::linear()), column(&[0.6, 0.0, 0.5, 0.4]), [1, 0, 1, 0]);
}

#[test]
fn averaging_settles_where_the_classes_overlap() {
    let (x, y) = noisy(2000, 5, 1.0, 0);
    let mut model = Perceptron::new().with_averaging(true).with_max_iterations(10);
    assert!(!model.fit(&x, &y).unwrap().converged());
    // The best boundary is right on three rows in four.
    assert!(accuracy(&y, model.predict(&x).unwrap()).unwrap() > 0.73);

    let before = scores(&model, &x);
    model.fit(x.slice(s![..;-1, ..]), Vec::from_iter(y.iter().rev().copied())).unwrap();
    assert_eq!(scores(&model, &x), before);
    assert_fails(model.with_progress(|_| ControlFlow::Break(())).fit(&x, &y), "cancelled");
}

#[test]
fn a_kernel_parts_what_no_line_can() {
    let (x, y) = datasets::circles(200, 0.05, 0);
    let model = fitted(Perceptron::new().with_kernel(Kernel::rbf()), &x, &y);
    assert_eq!(model.predict(&x).unwrap(), y);
    assert_fails(model.coefficients(), "no coefficients");
    let products = (x.dot(&x.t()) + 1.0).pow2();
    assert_eq!(
        fitted(Perceptron::new().with_kernel(Kernel::precomputed()), &products, &y)
            .predict(&products)
            .unwrap(),
        y
    );
    assert_fails(Perceptron::new().with_max_iterations(0).fit(&x, &y), "at least 1");
    assert_fails(Perceptron::new().fit(x * 1e200, &y), "overflows");
}
