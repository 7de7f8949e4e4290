//! SMO's answers against the KKT conditions, computed naively in `f64`.

use maxmargin::{
    datasets,
    ndarray::{Array2, ArrayView1},
    prelude::*,
};
use proptest::prelude::*;

use crate::common::*;

fn kernel_value(kind: usize, gamma: f64, a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    let sum = |term: fn(f64, f64) -> f64| a.iter().zip(b).map(|(&a, &b)| term(a, b)).sum::<f64>();
    match kind {
        0 => sum(|a, b| a * b),
        1 => (-gamma * sum(|a, b| (a - b) * (a - b))).exp(),
        2 => (gamma * sum(|a, b| a * b) + 1.0).powi(3),
        _ => (gamma * sum(|a, b| a * b) - 0.5).tanh(),
    }
}

fn kernel(kind: usize, gamma: f64) -> Kernel {
    [Kernel::linear(), Kernel::rbf(), Kernel::polynomial(3), Kernel::sigmoid().with_coef0(-0.5)][kind]
        .clone()
        .with_gamma(gamma)
}

pub fn assert_optimal(svc: &Svc<usize>, kind: usize, x: &Array2<f64>, y: &[usize], caps: &[f64]) {
    let (gamma, scores) = (svc.kernel().gamma().unwrap_or(0.0), svc.pairwise_scores(x).unwrap());
    assert!(svc.report().unwrap().converged(), "{svc}");
    for (index, machine) in svc.machines().unwrap().iter().enumerate() {
        let terms: Vec<(usize, f64)> =
            machine.support_indices().iter().copied().zip(machine.dual_coefficients().to_vec()).collect();
        let (mut highest, mut lowest, b) = (f64::NEG_INFINITY, f64::INFINITY, machine.intercept());
        for row in (0..y.len()).filter(|&row| y[row] == machine.classes().0 || y[row] == machine.classes().1)
        {
            let sign = if y[row] == machine.classes().1 { 1.0 } else { -1.0 };
            let alpha = sign * terms.iter().find(|term| term.0 == row).map_or(0.0, |term| term.1);
            assert!((0.0..=caps[row]).contains(&alpha));
            let sum: f64 =
                terms.iter().map(|&(at, beta)| beta * kernel_value(kind, gamma, x.row(at), x.row(row))).sum();
            assert_close(&[scores[[row, index]]], &[sum + b], 1e-8);
            let (may_grow, may_shrink) = (alpha < caps[row], alpha > 0.0);
            if if sign > 0.0 { may_grow } else { may_shrink } {
                highest = highest.max(sign - sum);
            }
            if if sign > 0.0 { may_shrink } else { may_grow } {
                lowest = lowest.min(sign - sum);
            }
        }
        let violation = (highest - lowest).max(highest - b).max(b - lowest);
        assert!(violation <= svc.tolerance(), "the KKT violation is {violation}");
        assert!(terms.iter().map(|term| term.1).sum::<f64>().abs() < 1e-8);
    }
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn smo_meets_the_kkt_conditions(
        (rows, width, classes) in (6..700usize, 1..40usize, 2..4usize),
        (kind, gamma, log_c) in (0..4usize, 0.05..2.0, -2.0..1.5),
        density in prop::sample::select(vec![0.15, 1.0]),
        tolerance in prop::sample::select(vec![1e-3, 1e-7]),
        (megabytes, is_sparse, seed) in (0..2usize, any::<bool>(), any::<u64>()),
    ) {
        let ((x, y), weights, c) = (overlapping(rows, width, classes, density, seed), random_weights(rows, seed), 10f64.powf(log_c));
        let mut svc = Svc::new().with_kernel(kernel(kind, gamma / width as f64)).with_c(c);
        svc = svc.with_tolerance(tolerance).with_cache_megabytes(megabytes);
        if is_sparse { svc.fit_weighted(sparse(&x), &y, &weights) } else { svc.fit_weighted(&x, &y, &weights) }.unwrap();
        assert_optimal(&svc, kind, &x, &y, &weights.iter().map(|weight| c * weight).collect::<Vec<_>>());
    }
}

/// Large enough for sampling, parking, eviction and several threads, with rounding that matters.
#[test]
fn large_problems_are_optimal_on_any_number_of_threads() {
    let (moons, labels) = datasets::moons(6500, 0.15, 0);
    let many_copies = overlapping(2500, 4, 2, 1.0, 3);
    let problems = [
        ((moons, labels.to_vec()), 3.0, 2000.0, 3),
        ((many_copies.0.mapv(|value| (2.0 * value).round()), many_copies.1), 0.5, 3.0, 3),
        (overlapping(1300, 150, 2, 1.0, 1), 0.01, 10.0, 3),
        (overlapping(2200, 110, 2, 1.0, 4), 0.01, 10.0, 100),
        (overlapping(700, 900, 2, 0.02, 2), 0.1, 10.0, 3),
    ];
    for ((x, y), gamma, c, megabytes) in problems {
        let [one, three] = [1, 3].map(|threads| {
            let svc = Svc::new().with_kernel(kernel(1, gamma)).with_c(c).with_cache_megabytes(megabytes);
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| fitted(svc, &x, &y))
        });
        assert_eq!(one.machines().unwrap(), three.machines().unwrap());
        assert_optimal(&one, 1, &x, &y, &vec![c; y.len()]);
    }
}
