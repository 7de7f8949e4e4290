//! What the tests share.

use std::{fmt::Debug, path::PathBuf};

use maxmargin::{
    AsFeatures, Label, Result,
    linalg::CsrMatrix,
    ndarray::{Array1, Array2, s},
    prelude::*,
};
use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// Only the default back end promises the same bits on any number of threads.
pub const LAPACK: bool = cfg!(any(feature = "openblas", feature = "netlib", feature = "intel-mkl"));

pub fn cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 30,
        ..Config::default()
    }
}

pub fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

pub fn column<T: Clone>(values: &[T]) -> Array2<T> {
    Array2::from_shape_vec((values.len(), 1), values.to_vec()).unwrap()
}

pub fn sparse(x: &Array2<f64>) -> CsrMatrix {
    CsrMatrix::from_dense(x).unwrap()
}

/// One of the course's lab files: two features and a label.
pub fn lab(name: &str) -> (Array2<f64>, Array1<i32>) {
    let text = std::fs::read_to_string(path(&format!("data/lab_{name}.csv"))).unwrap();
    let numbers: Vec<f64> =
        text.lines().skip(1).flat_map(|line| line.split(',')).map(|cell| cell.parse().unwrap()).collect();
    let table = Array2::from_shape_vec((numbers.len() / 3, 3), numbers).unwrap();
    (table.slice(s![.., ..2]).to_owned(), table.column(2).mapv(|label| label as i32))
}

#[cfg(feature = "io")]
pub fn vehicle() -> (Array2<f64>, Vec<String>) {
    let table = maxmargin::io::CsvReader::new().read_path(path("data/vehicle.csv")).unwrap();
    (table.features().clone(), table.labels().unwrap().to_vec())
}

/// The rows of that for which the fixtures have values.
#[cfg(feature = "io")]
pub fn sampled(x: &Array2<f64>) -> maxmargin::ndarray::ArrayView2<'_, f64> {
    x.slice(s![..;23, ..])
}

/// Named lists of numbers that a script in `fixtures` wrote.
pub fn fixture(name: &str) -> impl Fn(&str) -> Vec<f64> + use<> {
    let text = std::fs::read_to_string(path(&format!("fixtures/{name}.json"))).unwrap();
    let lists: std::collections::HashMap<String, Vec<f64>> = serde_json::from_str(&text).unwrap();
    move |key| lists[key].clone()
}

pub fn generator(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

/// A standard normal value, by Box and Muller.
pub fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
    radius * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

/// Overlapping classes, which take turns, with a share `density` of the entries not zero.
pub fn overlapping(
    rows: usize,
    width: usize,
    classes: usize,
    density: f64,
    seed: u64,
) -> (Array2<f64>, Vec<usize>) {
    let mut random = generator(seed);
    let centres = Array2::from_shape_simple_fn((classes, width), || random.random_range(-0.6..0.6));
    let x = Array2::from_shape_fn((rows, width), |(row, column)| {
        let value = centres[[row % classes, column]] + random.random_range(-1.0..1.0);
        if random.random_bool(density) { value } else { 0.0 }
    });
    (x, (0..rows).map(|row| row % classes).collect())
}

/// Standard normal rows, whose class is the sign of the first column plus so much noise.
pub fn noisy(rows: usize, width: usize, noise: f64, seed: u64) -> (Array2<f64>, Vec<usize>) {
    let mut random = generator(seed);
    let x = Array2::from_shape_simple_fn((rows, width), || normal(&mut random));
    let y = x.column(0).iter().map(|first| usize::from(first + noise * normal(&mut random) > 0.0)).collect();
    (x, y)
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

pub fn random_weights(rows: usize, seed: u64) -> Vec<f64> {
    let mut random = generator(seed);
    (0..rows).map(|_| random.random_range(0.2..3.0)).collect()
}

pub fn fitted<L: Label, C: Classifier<L>>(
    mut model: C,
    x: impl AsFeatures,
    y: impl maxmargin::AsVector<Elem = L>,
) -> C {
    let report = model.fit(x, y).unwrap();
    assert!(report.converged(), "{report}");
    model
}

pub fn scores<L: Label>(model: &impl Classifier<L>, x: impl AsFeatures) -> Array2<f64> {
    model.decision_function(x).unwrap().into_matrix()
}

#[track_caller]
pub fn assert_close<'a>(
    found: impl IntoIterator<Item = &'a f64>,
    expected: impl IntoIterator<Item = &'a f64>,
    within: f64,
) {
    let (found, expected) =
        (Array1::from_iter(found.into_iter().copied()), Array1::from_iter(expected.into_iter().copied()));
    approx::assert_abs_diff_eq!(found, expected, epsilon = within);
}

/// Asserts that `result` is an error whose message has `words`.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

/// A table whose rows `draw` makes one at a time, each with its class.
pub fn table(
    rows: usize,
    seed: u64,
    mut draw: impl FnMut(usize, &mut Xoshiro256PlusPlus) -> (Vec<f64>, usize),
) -> (Array2<f64>, Vec<usize>) {
    let mut random = generator(seed);
    let (x, y): (Vec<_>, Vec<_>) = (0..rows).map(|row| draw(row, &mut random)).unzip();
    (Array2::from_shape_vec((rows, x[0].len()), x.concat()).unwrap(), y)
}

/// Well separated classes in two columns, sorted by class, with so many rows in each.
pub fn clusters(sizes: &[usize]) -> (Array2<f64>, Vec<usize>) {
    let y: Vec<usize> = sizes.iter().enumerate().flat_map(|(class, &size)| vec![class; size]).collect();
    let position = |(row, column): (usize, usize)| {
        let angle = 2.0 * y[row] as f64;
        4.0 * [angle.cos(), angle.sin()][column] + 0.4 * ((7 * row + 3 * column) as f64).sin()
    };
    (Array2::from_shape_fn((y.len(), 2), position), y)
}

/// The accuracy on the `test` rows of a model that is fitted on the `training` rows.
pub fn test_accuracy(
    mut model: impl Classifier<usize>,
    training: &(Array2<f64>, Vec<usize>),
    test: &(Array2<f64>, Vec<usize>),
) -> f64 {
    model.fit(&training.0, &training.1).unwrap();
    maxmargin::metrics::accuracy(&test.1, model.predict(&test.0).unwrap()).unwrap()
}

/// ISLR's Default data: whether each of 10,000 customers is a student, their balance and their income, and whether they defaulted.
#[cfg(feature = "io")]
pub fn credit_default() -> (Array2<f64>, Vec<String>) {
    let reader = maxmargin::io::CsvReader::new().with_label("default").with_reference_levels(true);
    let table = reader.read_path(path("data/default.csv.gz")).unwrap();
    (table.features().clone(), table.labels().unwrap().to_vec())
}
