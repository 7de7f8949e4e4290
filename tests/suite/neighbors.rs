//! Nearest neighbours: against a plain search and scikit-learn, and the rules for ties and weights.

use maxmargin::{
    AsFeatures,
    ndarray::{Array2, ArrayView1, array, s},
    neighbors::{Distance, Knn, Weighting},
    prelude::*,
};
use proptest::prelude::*;

use crate::common::*;

fn distance(kind: Distance, a: ArrayView1<'_, f64>, b: ArrayView1<'_, f64>) -> f64 {
    let length = |row: ArrayView1<'_, f64>| row.dot(&row).sqrt();
    match kind {
        Distance::Cosine if length(a) == 0.0 || length(b) == 0.0 => 1.0,
        Distance::Cosine => (&a / length(a) - &b / length(b)).pow2().sum() / 2.0,
        _ => length((&a - &b).view()),
    }
}

fn rows_found(knn: &Knn<usize>, x: impl AsFeatures) -> Vec<Vec<usize>> {
    knn.neighbors_of(x)
        .unwrap()
        .iter()
        .map(|found| found.iter().map(|neighbor| neighbor.row()).collect())
        .collect()
}

proptest! {
    #![proptest_config(cases(60))]

    #[test]
    fn no_nearer_row_is_missed(
        rows in prop::sample::select(vec![30, 300, 1500]),
        width in prop::sample::select(vec![1, 3, 20, 70]),
        density in prop::sample::select(vec![0.1, 1.0]),
        // Every other row is moved so far, and then all are scaled.
        (apart, scale) in prop::sample::select(vec![(0.0, 1.0), (1e9, 1.0), (300.0, 1e-25), (0.0, 1e25)]),
        is_cosine: bool,
        count in 1usize..30,
        seed: u64,
    ) {
        let (mut x, y) = overlapping(rows + 40, width, 2, density, seed);
        x.slice_mut(s![..;2, 0]).mapv_inplace(|value| value + apart);
        x *= scale;
        let (known, queries) = (x.slice(s![..rows, ..]), x.slice(s![rows - 5.., ..]).to_owned());
        let kind = if is_cosine { Distance::Cosine } else { Distance::Euclidean };
        let knn = fitted(Knn::new().with_neighbors(count).with_distance(kind), known, &y[..rows]);
        for (query, found) in queries.outer_iter().zip(knn.neighbors_of(&queries).unwrap()) {
            let all: Vec<f64> = known.outer_iter().map(|row| distance(kind, query, row)).collect();
            let mut sorted = all.clone();
            sorted.sort_by(f64::total_cmp);
            prop_assert_eq!(found.len(), count);
            for (neighbor, expected) in found.iter().zip(sorted) {
                let slack = 1e-12 * expected + if is_cosine { 1e-15 * expected.sqrt() + 1e-30 } else { 0.0 };
                prop_assert!((neighbor.distance() - expected).abs() <= slack && (all[neighbor.row()] - expected).abs() <= slack);
            }
        }
        prop_assert_eq!(rows_found(&knn, sparse(&queries)), rows_found(&knn, &queries));
    }
}

#[cfg(feature = "io")]
#[test]
fn votes_agree_with_scikit_learn() {
    let (x, y) = vehicle();
    let x = x.mapv(f64::ln_1p);
    let knn = || Knn::new().with_neighbors(7);
    for (name, knn) in [
        ("uniform", knn()),
        ("distance", knn().with_weighting(Weighting::Distance)),
        ("cosine", knn().with_distance(Distance::Cosine)),
    ] {
        let shares = fitted(knn, &x, &y).predict_proba(&sampled(&x) + 0.03).unwrap();
        assert_close(&shares, &fixture("baselines")(&format!("knn_{name}")), 1e-9);
    }
}

#[test]
fn of_equally_near_rows_the_earlier_is_nearer() {
    // Enough rows for boxes, on a grid of few places.
    let x = Array2::from_shape_fn((2000, 2), |(row, column)| ((row / [1, 5][column]) % 5) as f64);
    let y: Vec<usize> = (0..2000).map(|row| row % 2).collect();
    let knn = fitted(Knn::new().with_neighbors(4), &x, &y);
    assert_eq!(rows_found(&knn, array![[0.5, 0.0], [4.0, 4.0]]), [[0, 1, 25, 26], [24, 49, 74, 99]]);
    assert_eq!(knn.predict(array![[0.5, 0.0]]).unwrap()[0], 1);

    let words = array![[0.0, 3.0, 1.0], [0.0, 0.0, 0.0], [0.0, 0.1, 0.7], [2.0, 0.0, 0.0]];
    let knn = fitted(Knn::new().with_neighbors(3).with_distance(Distance::Cosine), &words, [0, 0, 1, 1]);
    assert_eq!(rows_found(&knn, array![[0.3, 0.0, 0.0], [0.0, 0.0, 0.0]]), [[3, 0, 1], [0, 1, 2]]);
}

#[test]
fn parallel_rows_all_vote_by_the_cosine() {
    let x = column(&[1.0, 3.0, 5.0, 7.0]) * array![[1.0, 1.0, 1.0]];
    let knn =
        Knn::new().with_neighbors(4).with_distance(Distance::Cosine).with_weighting(Weighting::Distance);
    assert_eq!(fitted(knn, &x, [0, 1, 1, 1]).probabilities_for(&x, &1).unwrap().to_vec(), [0.75; 4]);
}

#[test]
fn weights_count_as_neighbours() {
    let (x, y) = (column(&[0.0, 1.0, 2.0, 3.0]), [0, 0, 1, 1]);
    let mut knn = Knn::new().with_neighbors(3);
    knn.fit_weighted(&x, y, [0.0, 0.5, 4.0, 1.0]).unwrap();
    let found = &knn.neighbors_of(column(&[0.0])).unwrap()[0];
    assert!(found.iter().map(|neighbor| (neighbor.row(), neighbor.weight())).eq([(1, 0.5), (2, 2.5)]));
    assert_fails(knn.fit_weighted(&x, y, [0.25; 4]), "at most 1, the total weight");
    assert_fails(Knn::new().fit(&x, y), "at most 4, the number of rows");
    assert_fails(Knn::new().with_neighbors(0).fit(&x, y), "at least 1");

    let knn = fitted(knn.with_weighting(Weighting::Distance), &x, y);
    assert_eq!(knn.predict_proba(column(&[2.0])).unwrap(), array![[0.0, 1.0]]);
    assert_fails(knn.predict(column(&[1e200])), "a distance overflows");
}
