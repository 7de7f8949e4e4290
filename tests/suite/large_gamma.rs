//! Narrow kernels, where the fit and the scores skip most values; and `predict`, which scores in `f32`.

use std::{ops::ControlFlow, sync::Mutex};

use maxmargin::{
    Error, datasets,
    ndarray::{Array1, Array2, Axis, s},
    prelude::*,
};
use proptest::prelude::*;
use rand::RngExt;

use crate::{common::*, svc_properties::assert_optimal};

const RBF: usize = 1;
/// Enough for the solver to put them in order.
const ROWS: usize = 5200;

/// Rows around so many centres, or all over a box if there are none. The classes are wavy bands, with some noise.
fn scattered(rows: usize, width: usize, centres: usize, seed: u64) -> (Array2<f64>, Vec<usize>) {
    let mut random = generator(seed);
    let means = Array2::from_shape_simple_fn((centres, width), || random.random_range(0.0..12.0));
    let x = Array2::from_shape_fn((rows, width), |(row, column)| match centres {
        0 if column < 2 => random.random_range(0.0..8.0),
        0 => random.random_range(0.0..0.2),
        _ => means[[row % centres, column]] + 0.7 * normal(&mut random) / (width as f64).sqrt(),
    });
    let class = |sum: f64| usize::from((sum.sin() > 0.0) != random.random_bool(0.02));
    let y = x.sum_axis(Axis(1)).into_iter().map(class).collect();
    (x, y)
}

fn rbf<L: maxmargin::Label>(gamma: f64) -> Svc<L> {
    Svc::new().with_kernel(Kernel::rbf().with_gamma(gamma))
}

fn assert_labels_follow_scores(svc: &Svc<usize>, x: &Array2<f64>) {
    let expected = svc.decision_function(x).unwrap().predicted_indices();
    assert_eq!(svc.predict(x).unwrap().to_vec(), expected);
    assert_eq!(svc.predict(sparse(x)).unwrap().to_vec(), expected);
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn narrow_kernels_meet_the_kkt_conditions_with_nothing_skipped(
        (width, centres) in prop::sample::select(vec![(1, 0), (2, 0), (5, 0), (2, 9), (3, 40), (9, 6)]),
        (gamma, log_c, offset) in (4.0..30.0, -1.0..2.0, prop::sample::select(vec![0.0, 1e4])),
        (is_sparse, seed) in (any::<bool>(), any::<u64>()),
    ) {
        let (x, y) = scattered(ROWS, width, centres, seed);
        let (x, weights, c) = (x + offset, random_weights(ROWS, seed), 10f64.powf(log_c));
        let mut svc = rbf(gamma).with_c(c);
        if is_sparse { svc.fit_weighted(sparse(&x), &y, &weights) } else { svc.fit_weighted(&x, &y, &weights) }.unwrap();
        assert_optimal(&svc, RBF, &x, &y, &Vec::from_iter(weights.iter().map(|weight| c * weight)));
        assert_labels_follow_scores(&svc, &x);
    }

    #[test]
    fn rows_on_the_boundary_get_the_labels_of_their_scores(
        (kind, classes, width) in (0..3usize, 2..5usize, 2..150usize),
        (density, seed) in (prop::sample::select(vec![0.2, 1.0]), any::<u64>()),
    ) {
        let (x, y) = overlapping(200, width, classes, density, seed);
        let kernels = [Kernel::rbf(), Kernel::polynomial(3), Kernel::sigmoid()];
        let svc = fitted(Svc::new().with_kernel(kernels[kind].clone().with_gamma(0.5 / width as f64)).with_c(10.0), &x, &y);
        // Bisection between rows with different labels comes ever nearer to a decision.
        let (mut near, mut far) = (x.slice(s![..60, ..]).to_owned(), x.slice(s![1..61, ..]).to_owned());
        let labels = svc.predict(&near).unwrap();
        for _ in 0..45 {
            let middle = (&near + &far) / 2.0;
            assert_labels_follow_scores(&svc, &middle);
            for (row, label) in svc.predict(&middle).unwrap().into_iter().enumerate() {
                (if label == labels[row] { &mut near } else { &mut far }).row_mut(row).assign(&middle.row(row));
            }
        }
    }
}

#[test]
fn neighbourhoods_give_the_same_bits_on_any_number_of_threads() {
    let (x, y) = scattered(9000, 6, 14, 0);
    for svc in [rbf(12.0).with_c(10.0), rbf(12.0).with_nu(0.3)] {
        let [one, three] = [1, 3].map(|threads| on_threads(threads, || fitted(svc.clone(), &x, &y)));
        assert_eq!(one.machines().unwrap(), three.machines().unwrap());
    }
}

#[test]
fn a_score_has_the_same_bits_whatever_is_skipped_around_it() {
    let (x, y) = scattered(3000, 3, 30, 1);
    let svc = fitted(rbf(40.0), &x, &y);
    assert!(svc.support_indices().unwrap().len() > 1000);
    let all = scores(&svc, &x);
    for row in (0..x.nrows()).step_by(97) {
        assert_eq!(scores(&svc, x.slice(s![row..=row, ..])).row(0), all.row(row));
    }
    assert_eq!(
        svc.pairwise_scores(&x + 1e3).unwrap().column(0),
        Array1::from_elem(x.nrows(), svc.intercepts().unwrap()[0])
    );
    #[cfg(feature = "io")]
    {
        let mut file = Vec::new();
        maxmargin::io::write_model(&svc, &mut file).unwrap();
        assert_eq!(scores(&maxmargin::io::read_model::<Svc<usize>>(&file[..]).unwrap(), &x), all);
    }
}

#[test]
fn a_narrow_fit_keeps_its_limit_and_shows_its_progress_and_can_be_cancelled() {
    let (x, y) = datasets::moons(8000, 0.3, 0);
    let report = rbf(400.0).with_max_iterations(3000).fit(&x, &y).unwrap();
    assert!(!report.converged() && report.iterations() <= 3000, "{report}");

    let last = Mutex::new(0.0);
    let watch = move |progress: &maxmargin::Progress| {
        assert!(progress.fraction() >= std::mem::replace(&mut last.lock().unwrap(), progress.fraction()));
        if (0.3..1.0).contains(&progress.fraction()) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert!(matches!(rbf(400.0).with_progress(watch).fit(&x, &y), Err(Error::Cancelled)));
}
