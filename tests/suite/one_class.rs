//! The one-class SVM: against its KKT conditions and LIBSVM.

use maxmargin::{
    datasets,
    ndarray::{Array1, Array2, Axis},
    prelude::*,
    svm::OneClassSvm,
};
use proptest::prelude::*;

use crate::common::*;

fn trained(mut svm: OneClassSvm, x: &Array2<f64>, weights: &[f64]) -> OneClassSvm {
    let report = svm.fit_weighted(x, weights).unwrap();
    assert!(report.converged(), "{report}");
    svm
}

/// Checks the KKT conditions, and that no more than a share ν of the weight is novel.
fn assert_optimal(svm: &OneClassSvm, x: &Array2<f64>, weights: &[f64]) {
    let mut beta = Array1::zeros(x.nrows());
    svm.support_indices()
        .unwrap()
        .iter()
        .zip(svm.dual_coefficients().unwrap())
        .for_each(|(&row, &value)| beta[row] = value);
    let mass = svm.nu() * weights.iter().sum::<f64>();
    approx::assert_relative_eq!(beta.sum(), mass, max_relative = 1e-9);
    let mut novel = 0.0;
    for ((score, &beta), &weight) in svm.decision_function(x).unwrap().into_iter().zip(&beta).zip(weights) {
        assert!((0.0..=weight).contains(&beta));
        assert!(beta == weight || score > 0.0, "{score}");
        assert!(beta == 0.0 || score <= 1.001 * svm.tolerance(), "{score}");
        novel += if score > 0.0 { 0.0 } else { weight };
    }
    assert!(novel <= mass * (1.0 + 1e-9));
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn every_fit_meets_the_kkt_conditions(
        rows in prop::sample::select(vec![1, 20, 700]),
        kernel in 0usize..3,
        nu in prop::sample::select(vec![1e-4, 0.05, 0.5, 1.0]),
        is_coarse: bool,
        seed: u64,
    ) {
        let x = overlapping(rows, 3, 2, 1.0, seed).0.mapv(|value| 2.0 + if is_coarse { value.round() } else { value });
        let kernel = [Kernel::rbf(), Kernel::linear(), Kernel::polynomial(2)][kernel].clone();
        let weights = random_weights(rows, seed);
        assert_optimal(&trained(OneClassSvm::new().with_kernel(kernel).with_nu(nu), &x, &weights), &x, &weights);
    }
}

#[test]
fn a_narrow_kernel_on_many_rows_is_exact_too() {
    let (x, weights) = (datasets::moons(5200, 0.2, 0).0, [1.0; 5200]);
    let svm = OneClassSvm::new().with_kernel(Kernel::rbf().with_gamma(200.0)).with_nu(0.1);
    assert_optimal(&trained(svm, &x, &weights), &x, &weights);
}

#[test]
fn large_values_meet_the_tolerance() {
    let x = (overlapping(300, 3, 2, 1.0, 0).0 + 5.0) * 1e5;
    let svm = trained(OneClassSvm::new().with_kernel(Kernel::linear()).with_nu(0.2), &x, &[1.0; 300]);
    assert!((55..=60).contains(&svm.predict(&x).unwrap().iter().filter(|&&label| label == -1).count()));
}

#[test]
fn weights_are_copies_in_any_unit_and_storage() {
    let x = overlapping(40, 3, 2, 0.7, 0).0;
    let weights: Vec<f64> = (0..40).map(|row| (row % 3) as f64).collect();
    let copies: Vec<usize> = (0..40).flat_map(|row| vec![row; row % 3]).collect();
    let mut svm = OneClassSvm::new().with_tolerance(1e-9);
    svm.fit(sparse(&x.select(Axis(0), &copies))).unwrap();
    let expected = svm.decision_function(&x).unwrap();
    assert_close(&trained(svm.clone(), &x, &weights).decision_function(&x).unwrap(), &expected, 1e-7);
    let tiny = trained(OneClassSvm::new(), &x, &Vec::from_iter(weights.iter().map(|weight| weight * 1e-6)));
    assert_close(&(tiny.decision_function(&x).unwrap() * 1e6), &expected, 0.01);

    assert_fails(svm.predict(column(&[1.0])), "1 columns but the fit had 3");
    assert_fails(svm.fit(column(&[f64::NAN])), "row 0, column 0");
    assert_fails(svm.clone().with_nu(0.0).fit(&x), "above 0");
    assert_fails(svm.with_nu(0.1).predict(&x), "not fitted");
}

#[cfg(feature = "io")]
#[test]
fn scores_agree_with_scikit_learn_and_are_saved() {
    let x = vehicle().0.mapv(f64::ln_1p);
    let svm = OneClassSvm::new().with_nu(0.2).with_kernel(Kernel::rbf().with_gamma(0.3)).with_tolerance(1e-9);
    let scores = trained(svm, &x, &vec![1.0; x.nrows()]).decision_function(sampled(&x)).unwrap();
    // LIBSVM keeps its kernel values in `f32`.
    assert_close(&scores, &fixture("baselines")("one_class"), 1e-5);

    let x = overlapping(30, 3, 2, 0.8, 0).0;
    let values = |svm: &OneClassSvm, x: &Array2<f64>| Ok(svm.decision_function(x)?.insert_axis(Axis(1)));
    crate::saving::check_frozen("one_class", &trained(OneClassSvm::new(), &x, &[1.0; 30]), &x, values);
}

#[cfg(feature = "io")]
#[test]
fn libsvm_files_are_read_and_written() {
    use maxmargin::io::{SvmlightFormat, load_libsvm_model, load_libsvm_one_class_model};
    let file = |name: &str| path(&format!("fixtures/foreign/{name}"));
    let format = SvmlightFormat::new().with_width(2);
    let x = format.read_path(file("three_shuffled.data")).unwrap().0;
    let labels = std::fs::read_to_string(file("three.one_class.labels")).unwrap();
    let svm = load_libsvm_one_class_model(file("three.one_class.libsvm"), 2).unwrap();
    assert!(svm.predict(&x).unwrap().iter().map(i32::to_string).eq(labels.lines()));

    let mut written = Vec::new();
    format.write_libsvm_one_class_model(&svm, &mut written).unwrap();
    let again = format.read_libsvm_one_class_model(&written[..]).unwrap();
    assert_eq!(again.decision_function(&x).unwrap(), svm.decision_function(&x).unwrap());
    assert_fails(
        format.read_libsvm_one_class_model(&written[..written.len() - 3]),
        "ends before its last row",
    );
    assert_fails(load_libsvm_model::<i32>(file("three.one_class.libsvm"), 2), "load_libsvm_one_class_model");
    assert_fails(load_libsvm_one_class_model(file("three.2.libsvm"), 2), "load_libsvm_model");
}
