//! The kernel SVM against known answers and on awkward input.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
};

use maxmargin::{
    ClassWeights, Error, Regularization, datasets,
    metrics::accuracy,
    ndarray::{Array2, array},
    prelude::*,
};

use crate::common::*;

fn linear<L: maxmargin::Label>(c: f64) -> Svc<L> {
    Svc::new().with_kernel(Kernel::linear()).with_c(c).with_tolerance(1e-9)
}

fn rbf<L: maxmargin::Label>(gamma: f64, c: f64) -> Svc<L> {
    Svc::new().with_kernel(Kernel::rbf().with_gamma(gamma)).with_c(c)
}

#[test]
fn linear_lab() {
    let (x, y) = lab("linear");
    let svc = fitted(linear(10.0), &x, &y);
    assert_eq!(svc.support_counts().unwrap(), [24, 25]);
    assert_close(svc.coefficients().unwrap(), &[1.08967, 1.04271], 1e-5);
    assert_close(svc.intercepts().unwrap(), &[-1.24403], 1e-5);
    assert!(svc.to_string().starts_with("Svc: kernel linear, C = 10\n49 support vectors (-1: 24, 1: 25)"));
    let svc = fitted(linear(0.01), &x, &y);
    assert_eq!(svc.support_counts().unwrap(), [44, 44]);
    assert_close(svc.coefficients().unwrap(), &[0.31904, 0.38902], 1e-5);
}

#[test]
fn radial_labs() {
    for (name, c, counts, right) in
        [("radial", 1.0, &[50, 32][..], 183.0), ("three_classes", 10.0, &[36, 64, 38], 212.0)]
    {
        let (x, y) = lab(name);
        let svc = fitted(rbf(1.0, c).with_tolerance(1e-9), &x, &y);
        assert_eq!(svc.support_counts().unwrap(), counts);
        assert_eq!(svc.support_vectors().unwrap().nrows(), counts.iter().sum::<usize>());
        assert_eq!(accuracy(&y, svc.predict(&x).unwrap()).unwrap(), right / y.len() as f64);
    }
}

#[test]
fn geometry_adds_up_to_the_objective() {
    let (x, y) = lab("linear");
    let svc = fitted(linear(10.0), &x, &y);
    let norm = svc.coefficients().unwrap().mapv(|w| w * w).sum().sqrt();
    assert_close(&svc.margins().unwrap(), &[2.0 / norm], 1e-9);
    assert_close(&svc.distances(&x).unwrap(), &(svc.pairwise_scores(&x).unwrap() / norm), 1e-9);
    let objective = norm * norm / 2.0 + 10.0 * svc.slacks(&x, &y).unwrap().sum();
    assert_close(
        &[svc.report().unwrap().objective().unwrap(), svc.machines().unwrap()[0].dual_objective().unwrap()],
        &[objective; 2],
        1e-6,
    );
}

#[test]
fn the_spellings_of_the_strength_agree() {
    let (x, y) = lab("linear");
    let expected = scores(&fitted(linear(0.5), &x, &y), &x);
    for strength in [Regularization::sum_lambda(1.0), Regularization::mean_lambda(0.01)] {
        assert_close(
            &scores(&fitted(linear(9.0).with_regularization(strength), &x, &y), &x),
            &expected,
            1e-8,
        );
    }
}

#[test]
fn class_weights_multiply_sample_weights() {
    let ((x, y), mut weighted) = (lab("linear"), linear(1.0));
    weighted.fit_weighted(&x, &y, y.mapv(|label| if label == 1 { 4.0 } else { 1.0 })).unwrap();
    let by_class = fitted(linear(1.0).with_class_weights(ClassWeights::given([(1, 4.0)])), &x, &y);
    assert_eq!(scores(&by_class, &x), scores(&weighted, &x));
    assert_fails(linear(1.0).with_class_weights(ClassWeights::given([(7, 4.0)])).fit(&x, &y), "label 7");
}

#[test]
fn the_intercept_is_free() {
    for offset in [0.0, 1000.0, 1e9] {
        for megabytes in [0, 4096, usize::MAX] {
            let svc =
                fitted(linear(10.0).with_cache_megabytes(megabytes), column(&[offset, offset + 2.0]), [0, 1]);
            assert_eq!(svc.machines().unwrap()[0].dual_coefficients(), [-0.5, 0.5]);
            assert_eq!(
                (svc.coefficients().unwrap()[[0, 0]], svc.intercepts().unwrap()[0]),
                (1.0, -1.0 - offset)
            );
        }
    }
}

#[test]
fn support_indices_count_dropped_rows() {
    let mut svc = linear(10.0);
    svc.fit_weighted(column(&[9.0, 0.0, 2.0]), [0, 0, 1], [0.0, 1.0, 1.0]).unwrap();
    assert_eq!(svc.support_indices().unwrap(), [1, 2]);
    assert_eq!(svc.machines().unwrap()[0].support_indices(), [1, 2]);
}

#[test]
fn hard_margin() {
    let (x, y) = datasets::blobs(500, &[[0.0, 0.0], [9.0, 1.0]], 1.0, 0);
    let hard = fitted(linear(f64::INFINITY), &x, &y);
    assert_close(&scores(&hard, &x), &scores(&fitted(linear(1e4), &x, &y), &x), 1e-6);
    assert!(hard.slacks(&x, &y).unwrap().iter().all(|&slack| slack < 1e-8));
    assert_fails(linear(f64::INFINITY).fit(column(&[0.0, 1.0, 2.0]), [0, 1, 0]), "not separable");
    assert_fails(rbf(1.0, f64::INFINITY).fit(column(&[0.0, 1.0, 1.0]), [0, 1, 0]), "equal rows");
    let (x, y) = overlapping(3000, 6, 2, 1.0, 0);
    assert_fails(linear(f64::INFINITY).fit(&x, &y), "set a finite C");
}

#[test]
fn distances_do_not_cancel() {
    // With α at C = 1, the scores are ±(1 − K).
    let expected = [0.606531 - 1.0, 1.0 - 0.606531];
    let check = |x: &dyn maxmargin::AsFeatures| {
        assert_close(scores(&fitted(rbf(0.5, 1.0), x, [0, 1]), x).column(1), &expected, 1e-6)
    };
    check(&column(&[1.7e9, 1.7e9 + 1.0]));
    check(&sparse(&column(&[1.7e9, 1.7e9 + 1.0])));
    check(&column(&[30000f32, 30001.0]));
    // No one shift brings two distant pairs near 0, whether they are packed dense or sparse.
    for width in [1, 9] {
        let mut x = Array2::zeros((4, width));
        x.column_mut(0).assign(&array![0.0, 1.0, 1.7e9, 1.7e9 + 1.0]);
        assert_close(
            scores(&fitted(rbf(0.5, 1.0), &x, [0, 1, 0, 1]), &x).column(1),
            &[expected; 2].concat(),
            1e-6,
        );
    }
}

#[test]
fn curvature_survives_where_single_precision_loses_it() {
    // Many copies, so that single precision is considered at all.
    for copies in [1, 400] {
        let y = [0, 1].repeat(copies);
        let x = column(&[20000.0, 20001.0].repeat(copies));
        let squared = fitted(Svc::new().with_kernel(Kernel::polynomial(2).with_coef0(0.0)), &x, &y);
        assert_close(scores(&squared, &x).column(1).iter().take(2), &[-1.0, 1.0], 1e-3);
        let x = column(&[0.0, 1.0].repeat(copies));
        let flat = fitted(rbf(1e-8, 1e9), &x, &y);
        assert_close(scores(&flat, &x).column(1).iter().take(2), &[-1.0, 1.0], 1e-3);
        let alpha: f64 = flat.machines().unwrap()[0].dual_coefficients().iter().map(|beta| beta.abs()).sum();
        assert_close(&[alpha / 2e8], &[1.0], 1e-3);
    }
}

#[test]
fn extreme_magnitudes_give_a_finite_model_or_an_error() {
    for x in [column(&[0.0, 3e120]), column(&[0.0, 5e-200]), column(&[-1e308, 1e308])] {
        for kernel in [
            Kernel::linear(),
            Kernel::rbf(),
            Kernel::rbf().with_gamma(1.0),
            Kernel::polynomial(3),
            Kernel::sigmoid(),
        ] {
            let mut svc = Svc::new().with_kernel(kernel);
            match svc.fit(&x, [0, 1]) {
                Ok(_) => assert!(scores(&svc, &x).iter().all(|score| score.is_finite())),
                Err(error) => assert!(matches!(error, Error::Overflow { .. }), "{error}"),
            }
        }
    }
}

#[test]
fn huge_polynomials() {
    let (x, y) = (column(&[1e5, 2e5, 3e5, 4e5]), [0, 1, 0, 1]);
    let error = Svc::new().with_kernel(Kernel::polynomial(9)).fit(&x, y).unwrap_err();
    assert!(matches!(error, maxmargin::Error::NotConverged { report, .. } if !report.converged()));
    assert_fails(Svc::new().with_kernel(Kernel::polynomial(40)).fit(&x, y), "overflows; scale the features");
}

#[test]
fn near_identity_kernel_makes_every_row_a_support_vector() {
    let x = column(&(0..20_000).map(f64::from).collect::<Vec<_>>());
    assert_eq!(fitted(rbf(1e9, 1.0), &x, [0, 1].repeat(10_000)).support_counts().unwrap(), [10_000; 2]);
}

#[test]
fn automatic_gamma() {
    let (x, y) = (column(&[0.0, 2.0, 4.0, 6.0]), [0, 0, 1, 1]);
    let [small, large, constant] = [1.0, 100.0, 0.0].map(|factor| fitted(Svc::new(), &x * factor, y));
    let gammas = [&small, &large, &constant].map(|svc| svc.fitted_kernel().unwrap().gamma().unwrap());
    assert_close(&gammas, &[0.2, 2e-5, 1.0], 1e-15);
    assert_close(&scores(&small, &x), &scores(&large, &x * 100.0), 1e-12);
}

#[test]
fn settings_are_checked_and_clear_the_fit() {
    let (x, y) = (column(&[0.0, 2.0]), [0, 1]);
    for c in [0.0, -1.0, f64::NAN] {
        assert_fails(Svc::new().with_c(c).fit(&x, y), &format!("C is {c}"));
    }
    assert_fails(rbf(-1.0, 1.0).fit(&x, y), "gamma is -1");
    assert_fails(Svc::new().with_tolerance(0.0).fit(&x, y), "tolerance is 0");
    assert_fails(Svc::new().with_kernel(Kernel::polynomial(0)).fit(&x, y), "degree is 0");
    assert_fails(fitted(Svc::new(), &x, y).with_c(2.0).predict(&x), "not fitted");
    assert_fails(fitted(Svc::new(), &x, y).coefficients(), "only a linear kernel");
}

#[test]
fn progress_reaches_one_and_cancelling_keeps_the_old_fit() {
    let (x, y) = lab("three_classes");
    let seen = Arc::new(Mutex::new(Some(Vec::new())));
    let log = Arc::clone(&seen);
    let watched = Svc::new().with_progress(move |progress| {
        let mut log = log.lock().unwrap();
        log.as_mut()
            .map(|log| log.push(progress.fraction()))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    });
    let mut svc = fitted(watched, &x, &y);
    let (before, fractions) = (scores(&svc, &x), seen.lock().unwrap().take().unwrap());
    assert!(fractions.len() > 3 && fractions.contains(&1.0));
    assert!(matches!(svc.fit(&x * 2.0, &y), Err(Error::Cancelled)));
    assert_eq!(scores(&svc, &x), before);
}
