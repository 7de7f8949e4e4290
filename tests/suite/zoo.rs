//! A fitted model of every kind, with every step and wrapper, for the ways of shipping one.

use maxmargin::{
    AnyModel, AnyStep,
    calibration::Method,
    conformal::Conformal,
    discriminant::{Lda, Qda},
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    ndarray::{Array2, Axis, concatenate, s},
    neighbors::{Distance, Knn, Weighting},
    perceptron::Perceptron,
    prelude::*,
    preprocessing::*,
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

const TRAINING_ROWS: usize = 80;

pub struct Animal {
    pub name: String,
    pub model: AnyModel<usize>,
    /// Rows to score: the training rows, new ones, and one of zeros.
    pub x: Array2<f64>,
}

macro_rules! any {
    ($($model:expr),* $(,)?) => { vec![$($model.into()),*] };
}

fn linear<L: maxmargin::Label>() -> Svc<L> {
    Svc::new().with_kernel(Kernel::linear())
}

fn models() -> Vec<AnyModel<usize>> {
    let calibrated = |model: AnyModel<usize>, method| Calibrated::new(model).with_method(method);
    any![
        LogisticRegression::new(),
        // All its scores tie on the row of zeros.
        LogisticRegression::new().with_intercept(false),
        LinearSvc::new(),
        LinearSvc::new().with_intercept(false).with_l1_ratio(0.5),
        Svc::new(),
        linear(),
        Svc::new().with_kernel(Kernel::polynomial(3)),
        Svc::new().with_kernel(Kernel::sigmoid().with_gamma(0.05)),
        Svc::new().with_kernel(Kernel::custom(|a, b| a.iter().zip(b).map(|(a, b)| (a - b).cos()).sum())),
        Lda::new(),
        Qda::new().with_shrinkage(0.1),
        GaussianNb::new(),
        BernoulliNb::new(),
        BernoulliNb::new().with_cutoff(0.4),
        Knn::new().with_neighbors(4),
        Knn::new().with_distance(Distance::Cosine).with_weighting(Weighting::Distance),
        Perceptron::new().with_max_iterations(5).with_averaging(true),
        Perceptron::new().with_max_iterations(5).with_kernel(Kernel::rbf()),
        calibrated(Svc::new().into(), Method::Sigmoid),
        calibrated(Svc::new().into(), Method::Pairwise),
        calibrated(LinearSvc::new().into(), Method::Isotonic),
        calibrated(LinearSvc::new().into(), Method::Pairwise),
        calibrated(LogisticRegression::new().into(), Method::Sigmoid),
        OneVsRest::new(Svc::new()),
        OneVsRest::new(LogisticRegression::new()),
        OneVsRest::new(Calibrated::new(linear())),
        OneVsRest::new(TunedThreshold::new(LogisticRegression::new(), Criterion::f1())),
        OneVsOne::new(LinearSvc::new().with_intercept(false)),
        OneVsOne::new(Pipeline::new(StandardScaler::new(), GaussianNb::new())),
        OneVsOne::new(Thresholded::new(LinearSvc::new(), f64::NEG_INFINITY)),
        Conformal::new(LogisticRegression::new(), 0.9),
        GridSearch::<AnyModel<_>>::new(any![Svc::new(), Lda::new()]),
    ]
}

fn thresholds() -> Vec<AnyModel<usize>> {
    any![
        Thresholded::new(Svc::new(), 0.3),
        Thresholded::at_probability(Calibrated::new(Svc::new()), 0.3),
        Thresholded::for_first_class_at_probability(Knn::new(), 0.4),
        Thresholded::new(LinearSvc::new().with_intercept(false), 0.0),
        Thresholded::for_first_class(LinearSvc::new().with_intercept(false), 0.0),
        TunedThreshold::new(Calibrated::new(Svc::new()), Criterion::f1()),
        TunedThreshold::new(LogisticRegression::new(), Criterion::max_fpr(0.1)).with_positive(0),
    ]
}

fn steps() -> Vec<AnyStep> {
    any![
        StandardScaler::new(),
        StandardScaler::new().with_centering(false),
        MinMaxScaler::new().with_range(-1.0, 2.0),
        MaxAbsScaler::new(),
        UnitRows::new(),
        PolynomialFeatures::new(3),
        PolynomialFeatures::new(2).with_interactions_only(true),
        FeatureSelector::by_f_test(3),
        Nystroem::new(Kernel::rbf(), 10),
        QuantileScaler::new(),
        Splines::new(4),
        Pca::new(3),
        MinMaxScaler::new().with_range(5.0, 6.0).then(Logarithm::new()),
        Columns::only([0, 1], MaxAbsScaler::new()).times(Pca::new(2)),
        Lda::new(),
        UnitRows::new().beside(UnitRows::new()).then(MaxAbsScaler::new()),
        Columns::new([3, 0], StandardScaler::new()),
        Columns::only([4, 1], MaxAbsScaler::new()).beside(FeatureSelector::by_variance(0.01)),
    ]
}

/// For a table whose first two columns are codes, and which has missing values.
fn table_steps() -> Vec<AnyStep> {
    let table = |encoder: OneHotEncoder, imputer: Imputer| {
        Columns::only([0, 1], encoder).beside(Columns::only(2..5, imputer.then(StandardScaler::new())))
    };
    any![
        Imputer::constant(-1.0),
        table(OneHotEncoder::new(), Imputer::median().with_indicators(true)),
        table(OneHotEncoder::new().with_min_rows(8.0).with_dense_output(true), Imputer::mean()),
        table(OneHotEncoder::new().with_reference_levels(true).with_min_rows(12.0), Imputer::most_frequent()),
    ]
}

fn before_models(steps: Vec<AnyStep>) -> Vec<AnyModel<usize>> {
    let both = |step: AnyStep| {
        any![Pipeline::new(step.clone(), Svc::new()), Pipeline::new(step, LogisticRegression::new())]
    };
    steps.into_iter().flat_map(both).collect()
}

pub fn zoo() -> Vec<Animal> {
    let mut animals = Vec::new();
    for classes in [2, 4] {
        let (x, y) = overlapping(2 * TRAINING_ROWS, 5, classes, 0.7, 1);
        let x = concatenate![Axis(0), x, Array2::zeros((1, 5))];
        let mut add = |models: Vec<AnyModel<usize>>, data: &str, x: &Array2<f64>| {
            for mut model in models {
                let name = format!("{} on {classes} classes of {data}", model.describe());
                model.fit(x.slice(s![..TRAINING_ROWS, ..]), &y[..TRAINING_ROWS]).expect(&name);
                animals.push(Animal { name, model, x: x.clone() });
            }
        };
        add(models(), "plain rows", &x);
        add(before_models(steps()), "plain rows", &x);
        add(any![Pipeline::new(Splines::new(3), MultinomialNb::new())], "plain rows", &x);
        if classes == 2 {
            add(thresholds(), "plain rows", &x);
        }

        let offset_models = any![Svc::new(), Lda::new(), Qda::new(), GaussianNb::new(), Knn::new()];
        add(offset_models, "timestamps", &(&x + 1e4));
        add(before_models(any![StandardScaler::new()]), "timestamps", &(&x + 1.7e9));

        // Rows are near only within a month. The last column is 0 in training, and not afterwards.
        let mut months = x.clone();
        for (row, mut values) in months.outer_iter_mut().enumerate() {
            values[0] = 1.7e12 + 2.6e9 * (row % 3) as f64;
            values[4] *= f64::from(row >= TRAINING_ROWS);
        }
        let narrow = || Kernel::rbf().with_gamma(0.5);
        add(
            any![Svc::new().with_kernel(narrow()), linear(), GaussianNb::new(), Knn::new()],
            "far groups",
            &months,
        );
        add(before_models(any![Nystroem::new(narrow(), 10)]), "far groups", &months);

        // One outlier gets a huge score, which the sigmoid of a calibration must damp.
        let mut outlier = x.clone();
        outlier[[0, 0]] = 1e4;
        add(any![Calibrated::new(GaussianNb::new()), Svc::new()], "an outlier", &outlier);

        let counts = x.mapv(|value| (3.0 * value).abs().floor());
        let weighted = any![TfIdf::new(), TfIdf::new().with_log_counts(true).with_unit_rows(false)];
        add([any![MultinomialNb::new()], before_models(weighted)].concat(), "counts", &counts);

        let wide = overlapping(x.nrows(), 400, classes, 0.02, 2).0;
        add(any![Svc::new(), linear(), LinearSvc::new(), Knn::new()], "wide rows", &wide);

        let gram = x.dot(&x.slice(s![..TRAINING_ROWS, ..]).t());
        add(any![Svc::new().with_kernel(Kernel::precomputed())], "kernel values", &gram);

        let mut table = concatenate![Axis(1), counts.slice(s![.., ..2]), x.slice(s![.., 2..])];
        table.iter_mut().step_by(11).for_each(|value| *value = f64::NAN);
        table[[TRAINING_ROWS, 0]] = 99.0;
        add(before_models(table_steps()), "a table", &table);
    }
    #[cfg(feature = "io")]
    animals.extend(imported());
    animals
}

/// They have their own rules for ties and probabilities.
#[cfg(feature = "io")]
fn imported() -> Vec<Animal> {
    use maxmargin::io::{load_liblinear_model, load_libsvm_model};
    let x = concatenate![Axis(0), overlapping(400, 2, 3, 0.8, 0).0 * 2.0, Array2::zeros((1, 2))];
    let load = |name: &str| {
        let file = path(&format!("fixtures/foreign/{name}"));
        let model = if name.ends_with("libsvm") {
            load_libsvm_model(file, 2).unwrap().into()
        } else {
            load_liblinear_model(file).unwrap().into()
        };
        Animal { name: name.into(), model, x: x.clone() }
    };
    [
        "three.0.libsvm",
        "three.1.libsvm",
        "three.b.libsvm",
        "three_shuffled.b.libsvm",
        "three.0.liblinear",
        "three.3.liblinear",
    ]
    .map(load)
    .into()
}
