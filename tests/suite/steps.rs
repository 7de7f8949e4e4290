//! The contract of `Transformer`, run on every step; their values; and that nothing leaks through them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use maxmargin::{
    AsFeatures, Description, Features, Result, datasets,
    linalg::{CsrBuilder, Matrix},
    model_selection::{CrossValidation, Folds, train_test_split},
    ndarray::{Array2, Axis, array, s},
    prelude::*,
    preprocessing::*,
};

use crate::common::*;

const NAN: f64 = f64::NAN;
const ROWS: usize = 60;

/// Counts, which every step takes, and which depend on the class. Some are missing if the step accepts that.
fn counts(has_missing: bool) -> (Array2<f64>, Vec<usize>) {
    let (x, y) = overlapping(ROWS, 4, 3, 0.7, 1);
    let mut x = x.mapv(|value| (3.0 * value).abs().round());
    if has_missing {
        x.slice_mut(s![3..;7, 1]).fill(NAN);
    }
    (x, y)
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|column| format!("c{column}")).collect()
}

fn output(step: &impl Transformer, x: impl AsFeatures) -> Array2<f64> {
    step.transform(x).unwrap().into_dense()
}

#[cfg(feature = "io")]
trait Saved: serde::Serialize + serde::de::DeserializeOwned {}
#[cfg(feature = "io")]
impl<S: serde::Serialize + serde::de::DeserializeOwned> Saved for S {}
#[cfg(not(feature = "io"))]
trait Saved {}
#[cfg(not(feature = "io"))]
impl<S> Saved for S {}

fn check<S: Transformer + Clone + Saved>(name: &str, unfitted: S, takes_sparse: bool) {
    assert_fails(unfitted.clone().fit(["a document"]), "takes numbers, not records");
    let (x, y) = counts(unfitted.accepts_missing());
    let fit = |x: &dyn AsFeatures, y: &[usize], weights: &[f64]| {
        let mut step = unfitted.clone();
        step.fit_with_classes(&x.as_features(), y, weights).unwrap();
        step
    };
    let mut step = fit(&x, &y, &[1.0; ROWS]);
    let expected = output(&step, &x);

    assert_eq!(step.output_names(&names(4)).unwrap().len(), expected.ncols());
    assert_eq!(step.describe(), unfitted.describe());
    assert_eq!(output(&step, x.slice(s![3..4, ..])).row(0), expected.row(3));
    assert_eq!(output(&step, x.slice(s![..0, ..])).dim(), (0, expected.ncols()));
    assert_eq!(on_threads(3, || output(&fit(&x, &y, &[1.0; ROWS]), &x)), expected);
    assert_close(&output(&fit(&x.mapv(|value| value as f32), &y, &[1.0; ROWS]), &x), &expected, 1e-12);
    if takes_sparse {
        assert_close(&output(&fit(&sparse(&x), &y, &[1.0; ROWS]), sparse(&x)), &expected, 1e-9);
    }

    let weights: Vec<f64> = (0..ROWS).map(|row| (1 + row % 4) as f64).collect();
    let copies: Vec<usize> = (0..ROWS).flat_map(|row| vec![row; weights[row] as usize]).collect();
    let copied = fit(
        &x.select(Axis(0), &copies),
        &Vec::from_iter(copies.iter().map(|&row| y[row])),
        &vec![1.0; copies.len()],
    );
    assert_close(&output(&fit(&x, &y, &weights), &x), &output(&copied, &x), 1e-9);

    let mut bad = x.clone();
    bad[[5, 2]] = if unfitted.accepts_missing() { f64::INFINITY } else { NAN };
    assert_fails(step.transform(&bad), "row 5, column 2");
    assert_fails(step.fit_labelled(&bad, &y), "row 5, column 2");
    assert_eq!(output(&step, &x), expected);
    if name != "unit_rows" {
        assert_fails(unfitted.transform(&x), "not fitted");
        assert_fails(step.transform(x.slice(s![.., 1..])), "3 columns but the fit had 4");
    }

    #[cfg(feature = "io")]
    crate::saving::check_frozen(&format!("step_{name}"), &step, &x, |step, x| {
        Ok(step.transform(x)?.into_dense())
    });

    // Other values in the rows that a fold holds out change nothing that it learns.
    let model = Pipeline::new(unfitted, LinearSvc::new());
    let validation =
        CrossValidation::new().with_folds(Folds::assigned((0..ROWS).map(|row| usize::from(row >= 20))));
    // A new level beside a reference level is an error, so that encoder gets only levels that every fold has.
    let modulus = if name == "dummies" { 3.0 } else { f64::INFINITY };
    let x = x.mapv(|value| value % modulus);
    let mut changed = x.clone();
    changed.slice_mut(s![..20, ..]).mapv_inplace(|value| (7.0 * value + 1.0) % modulus);
    let [own, other] =
        [&x, &changed].map(|x| format!("{:?}", validation.fit_folds(&model, x, &y).unwrap().models()[0]));
    assert_eq!(own, other);
}

macro_rules! contract {
    ($($name:ident($takes_sparse:literal): $step:expr;)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), $step, $takes_sparse);
        }
    )*};
}

// Each line is a name, whether the step takes sparse rows, and the step.
contract! {
    standard(false): StandardScaler::new();
    min_max(false): MinMaxScaler::new();
    max_abs(true): MaxAbsScaler::new();
    unit_rows(true): UnitRows::new();
    mean(true): Imputer::mean();
    median(true): Imputer::median().with_indicators(true);
    most_frequent(true): Imputer::most_frequent();
    constant(true): Imputer::constant(-1.0);
    one_hot(true): OneHotEncoder::new().with_min_rows(5.0).with_category_names([("c0", ["none", "one"])]);
    dummies(true): OneHotEncoder::new().with_reference_levels(true).with_dense_output(true);
    polynomial(true): PolynomialFeatures::new(3);
    nystroem(true): Nystroem::new(Kernel::rbf(), 12).with_seed(3);
    lda(true): maxmargin::discriminant::Lda::new();
    variance(true): FeatureSelector::by_variance(1.0);
    f_test(true): FeatureSelector::by_f_test(2);
    chi_squared(true): FeatureSelector::by_chi_squared(2);
    lasso(true): FeatureSelector::by_lasso(1.0);
    tf_idf(true): TfIdf::new().with_log_counts(true);
    logarithm(true): Logarithm::new();
    quantiles(true): QuantileScaler::new();
    splines(true): Splines::new(4);
    pca(true): Pca::new(3);
    interactions(true): Columns::only([0, 2], MaxAbsScaler::new()).times(Columns::only([1], OneHotEncoder::new()));
    then(true): Imputer::mean().then(FeatureSelector::by_f_test(3));
    columns(true): Columns::new([3, 1], Imputer::median().with_indicators(true));
    beside(true): Columns::only([0, 2], MaxAbsScaler::new()).beside(Columns::only([1], OneHotEncoder::new()));
}

fn with_missing_values() -> Array2<f64> {
    array![
        [1.0, NAN, 0.0],
        [4.0, 2.0, 0.0],
        [NAN, 2.0, 5.0],
        [4.0, 7.0, 0.0],
        [-3.0, NAN, 1.0],
        [0.0, 9.0, 5.0]
    ]
}

#[test]
fn values_agree_with_scikit_learn() {
    let expected = fixture("steps");
    let median = || Imputer::median().with_indicators(true);
    let steps: [(&str, Box<dyn Transformer>); 6] = [
        ("mean", Box::new(Imputer::mean().with_indicators(true))),
        ("median", Box::new(median())),
        ("most_frequent", Box::new(Imputer::most_frequent().with_indicators(true))),
        ("one_hot", Box::new(OneHotEncoder::new())),
        ("cubic", Box::new(median().then(PolynomialFeatures::new(3)))),
        ("interactions", Box::new(median().then(PolynomialFeatures::new(3).with_interactions_only(true)))),
    ];
    for (name, mut step) in steps {
        assert_close(
            &step.fit_transform(with_missing_values()).unwrap().into_dense(),
            &expected(name),
            1e-12,
        );
        assert_close(
            &step.fit_transform(sparse(&with_missing_values())).unwrap().into_dense(),
            &expected(name),
            1e-12,
        );
    }
    let (x, y) = datasets::iris();
    for (name, mut selector) in
        [("f", FeatureSelector::by_f_test(2)), ("chi_squared", FeatureSelector::by_chi_squared(2))]
    {
        assert_fails(selector.fit(&x), "needs the classes");
        selector.fit_labelled(&x, &y).unwrap();
        assert_close(selector.scores().unwrap(), &expected(name), 1e-8);
    }
}

#[test]
fn names_follow_their_columns() {
    let mut step = Columns::new([1, 0], Imputer::constant(3.0).with_indicators(true))
        .then(Columns::new([2], OneHotEncoder::new()));
    assert_eq!(
        step.fit_transform(with_missing_values()).unwrap().into_dense().row(0),
        array![1.0, 3.0, 1.0, 1.0, 0.0, 0.0, 0.0]
    );
    assert_eq!(
        step.output_names(&names(3)).unwrap(),
        ["c0", "c1", "c2=0", "c1 missing", "c0 missing", "c2=1", "c2=5"]
    );
    assert_fails(step.output_names(&names(2)), "2 names of columns where 3");
    assert_fails(Columns::new([0, 0], UnitRows::new()).fit(with_missing_values()), "distinct");
    assert_eq!(
        Columns::only([], StandardScaler::new()).fit_transform(with_missing_values()).unwrap().ncols(),
        0
    );
}

#[test]
fn a_missing_value_that_reaches_a_model_is_named_by_its_place_in_the_input() {
    let y = [0, 1, 0, 1, 0, 1];
    assert_fails(
        Svc::new().fit(with_missing_values(), y),
        "row 0, column 1 of the features is NaN; fill in or drop missing values first, as an `Imputer`",
    );
    let encoded = Columns::only([0], OneHotEncoder::new())
        .beside(Columns::only([2, 1], Columns::new([], UnitRows::new())));
    assert_fails(
        Pipeline::new(encoded, Svc::new()).fit_weighted(
            with_missing_values(),
            y,
            [0.0, 1.0, 1.0, 1.0, 1.0, 1.0],
        ),
        "row 4, column 1",
    );
    assert_fails(
        Pipeline::new(Columns::only([2, 0], StandardScaler::new()), Svc::new()).fit(with_missing_values(), y),
        "row 2, column 0",
    );

    let (x, y) = counts(true);
    let split = train_test_split(&x, &y, 0.2, 0).unwrap();
    let search = GridSearch::new([Calibrated::new(Pipeline::new(Imputer::mean(), Svc::new()))]);
    assert_eq!(fitted(search, &split.x_train, &split.y_train).predict_proba(&x).unwrap().nrows(), ROWS);
}

#[test]
fn unseen_levels_are_zeros_or_an_error() {
    let mut encoder = OneHotEncoder::new();
    encoder.fit(column(&[0.0, 2.0])).unwrap();
    assert_eq!(output(&encoder, column(&[1.0, NAN, -0.0])), array![[0.0, 0.0], [0.0, 0.0], [1.0, 0.0]]);
    let mut strict = encoder.with_unseen_refused(true);
    strict.fit(column(&[0.0, 2.0])).unwrap();
    assert_fails(strict.transform(column(&[2.0, 1.0])), "row 1, column 0");
    assert_fails(strict.fit(column(&[0.5])), "no code of a category");
}

#[test]
fn output_too_large_to_hold_is_refused() {
    assert_fails(
        PolynomialFeatures::new(5).fit(Array2::<f32>::zeros((1, 300))),
        "more than 10000000 polynomial features",
    );
    assert_fails(
        PolynomialFeatures::new(3).fit_transform(Array2::<f32>::zeros((10_000, 100))),
        "values in a step's output",
    );
    let levels = Array2::from_shape_fn((40_000, 1), |(row, _)| row as f64);
    assert_fails(
        OneHotEncoder::new().with_dense_output(true).fit_transform(&levels),
        "leave the output sparse",
    );
    assert_fails(CsrBuilder::new(2).unwrap().push_row([(2, 1.0)]), "row 0 has column 2");
}

/// Scales by a factor, and counts its fits.
#[derive(Clone, Debug)]
struct Counted {
    factor: f64,
    is_complete: bool,
    fits: Arc<AtomicUsize>,
}

impl Transformer for Counted {
    fn fit_features(&mut self, _: &Features<'_>, _: &[f64]) -> Result<()> {
        self.fits.fetch_add(1, Relaxed);
        Ok(())
    }

    fn transform_features(&self, x: &Features<'_>) -> Result<Matrix> {
        Ok((x.to_dense() * self.factor).into())
    }

    fn describe(&self) -> Description {
        let description = Description::new("Counted");
        if self.is_complete {
            description.with_parameter("factor", self.factor).complete()
        } else {
            description
        }
    }
}

#[test]
fn a_search_fits_a_step_once_for_each_fold_if_it_can_tell_the_steps_apart() {
    let (x, y) = noisy(80, 3, 1.0, 0);
    let search = |is_complete| {
        let fits = Arc::new(AtomicUsize::new(0));
        let models = [0.1, 1.0].into_iter().flat_map(|gamma| {
            [0.1, 1.0, 10.0].map(|c| Svc::new().with_c(c).with_kernel(Kernel::rbf().with_gamma(gamma)))
        });
        let pipelines = models.flat_map(|model| {
            [1.0, 5.0].map(|factor| {
                Pipeline::new(
                    StandardScaler::new(),
                    Pipeline::new(Counted { factor, is_complete, fits: fits.clone() }, model.clone()),
                )
            })
        });
        let search = fitted(GridSearch::new(pipelines), &x, &y);
        (Vec::from_iter(search.results().unwrap().iter().map(|result| result.mean())), fits.load(Relaxed))
    };
    let [(shared, few), (alone, many)] = [true, false].map(search);
    assert_eq!((shared, few, many), (alone, 2 * 5 + 1, 12 * 5 + 1));
}

#[test]
fn a_fraction_does_not_pass_for_the_reference_level() {
    let mut encoder = OneHotEncoder::new().with_reference_levels(true);
    encoder.fit(column(&[0.0, 1.0, 2.0])).unwrap();
    assert_fails(encoder.transform(column(&[1.5])), "no code of a category");
}

#[test]
fn quantiles_are_ranks() {
    let x = noisy(5001, 2, 1.0, 0).0.exp();
    let mut scaler = QuantileScaler::new();
    let scaled = scaler.fit_transform(&x).unwrap().into_dense();
    let rank = |&value: &f64| x.column(1).iter().filter(|&&other| other < value).count() as f64 / 5000.0;
    assert_close(scaled.column(1), &x.column(1).map(rank), 1e-3);
    assert_eq!(output(&scaler, array![[-1.0, 1e300]]), array![[0.0, 1.0]]);
    assert_fails(Logarithm::new().fit(array![[0.0, -1.0]]), "row 0, column 1");
}

#[test]
fn a_timestamp_does_not_spoil_the_other_components() {
    for (rows, width) in [(300, 8), (20, 300), (900, 800)] {
        let mut x = overlapping(rows, width, 2, 1.0, 0).0;
        x.column_mut(1).mapv_inplace(|value| 30.0 * value);
        x.column_mut(2).mapv_inplace(|value| 15.0 * value);
        let deviations = |unit: f64| {
            let mut x = x.clone();
            x.column_mut(0).mapv_inplace(|value| unit * (100.0 + value));
            Pca::new(3).fit_transform(&x).unwrap().into_dense().std_axis(Axis(0), 0.0).slice_move(s![1..])
        };
        for unit in [1e6, 1e8, 1e10] {
            assert_close(&deviations(unit), &deviations(2e4), 1e-3);
        }
    }
    let line = Array2::from_shape_fn((50, 3), |(row, column)| 0.1 * (row * (column + 1)) as f64);
    assert!(
        Pca::new(3)
            .fit_transform(line)
            .unwrap()
            .into_dense()
            .slice(s![.., 1..])
            .iter()
            .all(|&value| value == 0.0)
    );
}

#[test]
fn weights_that_decay_to_nothing_give_finite_steps() {
    let (x, weights) = (noisy(2000, 2, 1.0, 0).0, Vec::from_iter((0..2000).map(|row| 0.5f64.powi(row))));
    for mut step in [Box::new(Splines::new(4)) as Box<dyn Transformer>, Box::new(QuantileScaler::new())] {
        step.fit_weighted(&x, &weights).unwrap();
        assert!(output(&step, &x).iter().all(|value| (0.0..=1.0 + 1e-12).contains(value)));
    }
}

/// The shapes lead to the covariance matrix, to the Gram matrix and to the Krylov method.
#[test]
fn principal_components_are_the_leading_eigenvectors_of_the_covariance() {
    for (rows, width, density) in [(300, 8, 1.0), (20, 300, 1.0), (900, 800, 1.0), (1500, 1200, 0.02)] {
        let mut x = overlapping(rows, width, 2, density, 0).0;
        for (column, scale) in [40.0, 20.0, 10.0].into_iter().enumerate() {
            x.column_mut(column).mapv_inplace(|value| value * scale / density.sqrt());
        }
        let mut pca = Pca::new(3);
        let projected =
            if density < 1.0 { pca.fit_transform(sparse(&x)) } else { pca.fit_transform(&x + 1e6) };
        let (projected, loadings) = (projected.unwrap().into_dense(), pca.loadings().unwrap());
        let centred = &x - x.mean_axis(Axis(0)).unwrap();
        assert_close(&loadings.dot(&loadings.t()), &Array2::eye(3), 1e-9);
        assert_close(&projected, &centred.dot(&loadings.t()), 1e-6);
        let (ratios, total) = (pca.explained_variance_ratios().unwrap(), centred.pow2().sum());
        assert_close(&(centred.t().dot(&projected) / total), &(&loadings.t() * &ratios), 1e-6);
        // No single column has more variance than the component of its rank.
        let mut shares = (centred.pow2().sum_axis(Axis(0)) / total).to_vec();
        shares.sort_by(|a, b| b.total_cmp(a));
        assert!(ratios.sum() >= shares[..3].iter().sum::<f64>() - 1e-9, "{rows} × {width}");
    }
    assert_fails(Pca::new(3).fit(array![[0.0, 1.0]]), "from 1 to the 2 columns");
}
