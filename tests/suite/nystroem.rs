//! The features of `Nystroem` against the kernels that they stand for.

use maxmargin::{
    datasets,
    linalg::CsrMatrix,
    metrics::accuracy,
    model_selection::CrossValidation,
    ndarray::{Array2, Axis, s},
    prelude::*,
    preprocessing::Nystroem,
};

use crate::common::*;

fn features(kernel: Kernel, components: usize, x: impl maxmargin::AsFeatures) -> Array2<f64> {
    Nystroem::new(kernel, components).fit_transform(x).unwrap().into_dense()
}

fn rbf_matrix(x: &Array2<f64>, gamma: f64) -> Array2<f64> {
    Array2::from_shape_fn((x.nrows(), x.nrows()), |(a, b)| {
        (-gamma * (&x.row(a) - &x.row(b)).pow2().sum()).exp()
    })
}

#[test]
fn with_every_row_a_landmark_the_products_are_the_kernel() {
    for density in [0.1, 1.0] {
        let x = overlapping(230, 70, 2, density, 0).0 * 2.0;
        let (linear, rbf) = (x.dot(&x.t()), rbf_matrix(&x, 0.01));
        let custom = Kernel::custom(|a, b| a.iter().zip(b).map(|(a, b)| a * b).sum());
        for (kernel, expected) in [
            (Kernel::linear(), &linear),
            (custom, &linear),
            (Kernel::rbf().with_gamma(0.01), &rbf),
            (Kernel::polynomial(2).with_gamma(0.01), &(&linear * 0.01 + 1.0).pow2()),
        ] {
            for z in [features(kernel.clone(), 500, &x), features(kernel, 500, sparse(&x))] {
                assert_close(&z.dot(&z.t()), expected, 1e-8);
            }
        }
        let z = features(Kernel::precomputed(), 500, &rbf);
        assert_close(&z.dot(&z.t()), &rbf, 1e-8);
    }
}

#[test]
fn more_components_come_nearer_and_never_overshoot() {
    let x = datasets::moons(900, 0.2, 0).0 + 1e6;
    let exact = rbf_matrix(&x, 3.0);
    let error = |components| {
        let z = features(Kernel::rbf().with_gamma(3.0), components, &x);
        assert!(z.outer_iter().all(|row| row.dot(&row) < 1.0 + 1e-6));
        (z.dot(&z.t()) - &exact).pow2().mean().unwrap().sqrt()
    };
    let errors = [5, 30, 100, 600].map(error);
    assert!(errors.is_sorted_by(|a, b| a > b) && errors[3] < 1e-5, "{errors:?}");
}

#[test]
fn a_linear_model_on_them_is_as_good_as_the_kernel_svm() {
    let (x, y) = datasets::moons(1500, 0.25, 1);
    let kernel = Kernel::rbf().with_gamma(2.0);
    let exact = fitted(Svc::new().with_kernel(kernel.clone()), &x, &y).predict(&x).unwrap();
    let rough = fitted(Pipeline::new(Nystroem::new(kernel, 80), LinearSvc::new()), &x, &y);
    assert!(accuracy(&exact, rough.predict(&x).unwrap()).unwrap() > 0.995);

    // A fold keeps every column of a kernel matrix, and its landmarks find their own.
    let rows = x.slice(s![..300, ..]).to_owned();
    let model = Pipeline::new(Nystroem::new(Kernel::precomputed(), 60), LinearSvc::new());
    let folds = CrossValidation::new().fit_folds(&model, rbf_matrix(&rows, 2.0), y.slice(s![..300])).unwrap();
    assert!(
        accuracy(y.slice(s![..300]), folds.models()[0].predict(rbf_matrix(&rows, 2.0)).unwrap()).unwrap()
            > 0.88
    );
}

#[test]
fn awkward_input_gets_features_or_a_cure() {
    let x = overlapping(40, 3, 2, 1.0, 0).0;
    let copies = x.select(Axis(0), &[0, 1, 0, 1, 2]);
    assert_eq!(features(Kernel::rbf(), 9, &copies).ncols(), 3);
    assert_eq!(features(Kernel::linear(), 9, &x).slice(s![.., 3..]).pow2().sum(), 0.0);
    assert_eq!(features(Kernel::linear(), 9, Array2::<f64>::zeros((4, 2))), Array2::<f64>::zeros((4, 1)));
    assert!(features(Kernel::sigmoid().with_coef0(-0.3), 20, &x).iter().all(|value| value.abs() < 1e3));

    // A column that no landmark has still counts in a distance.
    let hashed = |column: u32| CsrMatrix::new((1, 50_000_000), vec![0, 1], vec![column], vec![1.0]).unwrap();
    let mut step = Nystroem::new(Kernel::rbf().with_gamma(1.0), 5);
    step.fit(hashed(7)).unwrap();
    assert_close(&step.transform(hashed(40_000_000)).unwrap().into_dense(), &[(-2.0f64).exp()], 1e-12);

    assert_fails(Nystroem::new(Kernel::rbf(), 0).fit(&x), "from 1 to 10000");
    assert_fails(Nystroem::new(Kernel::precomputed(), 5).fit(&x), "must be square");
    assert_fails(Nystroem::new(Kernel::polynomial(9), 5).fit(&x * 1e40), "overflows");
    let mut step = Nystroem::new(Kernel::rbf(), 600);
    step.fit(column(&Vec::from_iter((0..600).map(f64::from)))).unwrap();
    assert_fails(step.transform(Array2::<f32>::zeros((2_000_000, 1))), "use fewer components");
}

#[test]
fn every_distinct_row_of_indicators_can_be_a_landmark() {
    // All 216 combinations of three categories with six levels each.
    let x = Array2::from_shape_fn((216, 18), |(row, column)| {
        f64::from(row / 6usize.pow(column as u32 / 6) % 6 == column % 6)
    });
    let mapped = features(Kernel::rbf().with_gamma(1.0), 216, &x);
    approx::assert_abs_diff_eq!(mapped.dot(&mapped.t()), rbf_matrix(&x, 1.0), epsilon = 1e-6);
    assert_fails(
        Nystroem::new(Kernel::rbf(), 5).fit_features(&maxmargin::AsFeatures::as_features(&x), &[]),
        "weights",
    );
}

/// The kernel is so slow that the callback is asked long before the step would end.
#[test]
fn a_search_can_be_cancelled_within_the_step() {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let slow = Kernel::custom(|a, b| {
        if CALLS.fetch_add(1, Relaxed).is_multiple_of(100) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        (-(a[0] - b[0]).powi(2) * 1e4).exp()
    });
    let (x, y) = noisy(2000, 1, 1.0, 0);
    let step = StandardScaler::new().then(Nystroem::new(slow, 1000));
    let mut search = GridSearch::new([Pipeline::new(step, LinearSvc::new())])
        .with_progress(|_| std::ops::ControlFlow::Break(()));
    assert!(matches!(on_threads(2, || search.fit(&x, &y)), Err(maxmargin::Error::Cancelled)));
    assert!(CALLS.load(Relaxed) < 1000 * 1000);
}
