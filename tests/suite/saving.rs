//! Saved models: round trips, damaged files, and the files of every released format.

use maxmargin::{
    Regularization,
    calibration::Method,
    io::{CsvReader, CsvSchema, Missing, load_model, read_model, save_model, write_model},
    model_selection::Folds,
    multiclass::{OneVsOne, OneVsRest},
    ndarray::{Array2, Axis},
    prelude::*,
    preprocessing::{MaxAbsScaler, MinMaxScaler, UnitRows},
    svm::{Loss, Schedule, Solver, Subgradient},
    threshold::{Criterion, Thresholded, TunedThreshold},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::common::*;

pub fn bytes(model: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_model(model, &mut bytes).unwrap();
    bytes
}

/// Every way to change one number or shorten one list.
pub fn mutations(value: &Value) -> Vec<Value> {
    let replaced = |at: &dyn Fn(&mut Value) -> &mut Value, inner: &Value| {
        let put = |mutation| {
            let mut whole = value.clone();
            *at(&mut whole) = mutation;
            whole
        };
        mutations(inner).into_iter().map(put).collect::<Vec<_>>()
    };
    match value {
        Value::Number(number) if number.is_u64() => vec![json!(0), json!(1_000_000)],
        Value::Array(items) if !items.is_empty() => {
            [vec![json!(items[1..]), json!([])], replaced(&|whole| &mut whole[0], &items[0])].concat()
        }
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, inner)| replaced(&|whole| &mut whole[key], inner)).collect()
        }
        _ => Vec::new(),
    }
}

/// Checks a fitted model's round trips, and the version 1 file of its kind.
fn check<M: Classifier<usize> + Serialize + DeserializeOwned>(name: &str, model: M, x: &Array2<f64>) {
    let (expected, text) = (model.decision_function(x).unwrap(), serde_json::to_value(&model).unwrap());
    for loaded in
        [read_model::<M>(&bytes(&model)[..]).unwrap(), serde_json::from_str(&text.to_string()).unwrap()]
    {
        assert_eq!(
            (loaded.decision_function(x).unwrap(), loaded.report()),
            (expected.clone(), model.report()),
            "{name}"
        );
        assert_eq!(bytes(&loaded), bytes(&model), "{name}");
    }
    // What still loads must score or refuse, and never panic.
    for loaded in mutations(&text).into_iter().filter_map(|text| serde_json::from_value::<M>(text).ok()) {
        assert!(loaded.predict(x).map_or(true, |labels| labels.len() == x.nrows()));
    }
    let file = path(&format!("fixtures/v1/{name}.model"));
    let (old, x, then): (M, Array2<f64>, Array2<f64>) = load_model(file).unwrap();
    assert_close(&scores(&old, &x), &then, 1e-12);
}

/// Checks the round trips of anything that gives `values` for an `input`, and its version 1 file. A kind that has no file yet
/// gets one, and its test fails that once.
pub fn check_frozen<M, X>(
    name: &str,
    saved: &M,
    input: &X,
    values: impl Fn(&M, &X) -> maxmargin::Result<Array2<f64>>,
) where
    M: Serialize + DeserializeOwned,
    X: Serialize + DeserializeOwned,
{
    let expected = values(saved, input).unwrap();
    let text = serde_json::to_value(saved).unwrap();
    for loaded in
        [read_model::<M>(&bytes(saved)[..]).unwrap(), serde_json::from_str(&text.to_string()).unwrap()]
    {
        assert_eq!(
            (values(&loaded, input).unwrap(), bytes(&loaded)),
            (expected.clone(), bytes(saved)),
            "{name}"
        );
    }
    for loaded in mutations(&text).into_iter().filter_map(|text| serde_json::from_value::<M>(text).ok()) {
        assert!(values(&loaded, input).map_or(true, |values| values.nrows() == expected.nrows()));
    }
    let file = path(&format!("fixtures/v1/{name}.model"));
    if !file.exists() {
        save_model(&(saved, input, &expected), &file).unwrap();
        panic!("commit the new {}", file.display());
    }
    let (old, input, then): (M, X, Array2<f64>) = load_model(file).unwrap();
    assert_close(&values(&old, &input).unwrap(), &then, 1e-12);
}

#[test]
fn a_stream_of_logistic_regression_goes_on_after_loading() {
    let (x, y) = overlapping(40, 3, 3, 0.8, 0);
    let x = x + 100.0;
    let mut stream = LogisticRegression::new();
    stream.partial_fit(&x, &y, [0, 1, 2]).unwrap();
    check_frozen("logistic_stream", &stream, &x, |model, x| {
        let mut model = model.clone();
        model.partial_fit(x.slice(maxmargin::ndarray::s![..9, ..]), &y[..9], [0, 1, 2])?;
        // A step of Newton's method ends at other last digits on another processor.
        Ok(model.predict_proba(x)?.mapv_into(|p| (1e6 * p).round()))
    });
}

#[test]
fn thresholds_couplings_and_tables_of_inference_are_saved() {
    let (x, y) = overlapping(40, 3, 3, 0.8, 0);
    let pair_y: Vec<usize> = y.iter().map(|class| class % 2).collect();
    let tuned = TunedThreshold::new(LinearSvc::new(), Criterion::custom("F2", |counts| counts.f_beta(2.0)));
    let tuned = fitted(tuned.with_positive(0).with_folds(Folds::in_time_order(2, 1)), &x, &pair_y);
    check_frozen("tuned_threshold", &tuned, &x, |model, x| {
        Ok(model.predict(x)?.mapv(|class| class as f64).insert_axis(Axis(1)))
    });
    let mut loaded: TunedThreshold<LinearSvc<usize>> = read_model(&bytes(&tuned)[..]).unwrap();
    assert_fails(loaded.fit(&x, &pair_y), "was not saved");

    let coupled = Calibrated::new(Svc::new())
        .with_method(Method::Pairwise)
        .with_folds(Folds::stratified_grouped(2, 0..40));
    check_frozen("pairwise", &fitted(coupled, &x, &y), &x, |model, x| model.predict_proba(x));
    check_frozen(
        "calibrated_softmax",
        &fitted(Calibrated::new(LogisticRegression::new()), &x, &y),
        &x,
        |model, x| model.predict_proba(x),
    );
    let imported =
        maxmargin::io::load_libsvm_model::<usize>(path("fixtures/foreign/three.b.libsvm"), 3).unwrap();
    check_frozen("svc_with_probabilities", &imported, &x, |model, x| model.predict_proba(x));
    let covariance =
        |model: &LogisticRegression<usize>, _: &()| Ok(model.inference()?.covariance().to_owned());
    check_frozen("firth", &fitted(LogisticRegression::new().with_firth(true), &x, &pair_y), &(), covariance);
    check_frozen(
        "multinomial_table",
        &fitted(LogisticRegression::new().with_c(f64::INFINITY), &x, &y),
        &(),
        covariance,
    );

    let text = "n,town,note,y\n1,Ayr,hi,u\n-,Bath,ho,v\n".to_string();
    let reader =
        CsvReader::new().with_missing(Missing::Keep).with_missing_words(["-"]).with_text_columns(["note"]);
    for (name, reader) in [
        ("schema_codes", reader.clone().with_category_codes(true)),
        ("schema_dummies", reader.with_reference_levels(true)),
    ] {
        let table = reader.read(text.as_bytes()).unwrap();
        check_frozen(name, table.schema(), &text, |schema, text| {
            let features =
                CsvReader::new().with_schema(schema.clone()).read(text.as_bytes())?.into_features();
            Ok(features.mapv(|value| if value.is_nan() { -1.0 } else { value }))
        });
    }
}

#[test]
fn the_baselines_are_saved() {
    use maxmargin::{discriminant::*, naive_bayes::*, neighbors::*, perceptron::Perceptron};
    fn check<M: Classifier<usize> + Serialize + DeserializeOwned>(name: &str, mut model: M) {
        let (x, y) = overlapping(30, 3, 3, 0.8, 0);
        model.fit(sparse(&x.abs()), &y).unwrap();
        check_frozen(name, &model, &x.abs(), |model, x| Ok(model.decision_function(x)?.into_matrix()));
    }
    check("lda", Lda::new().with_automatic_shrinkage().with_priors([1.0, 2.0, 3.0]));
    check("qda", Qda::new().with_shrinkage(0.1));
    check("gaussian_nb", GaussianNb::new());
    check("multinomial_nb", MultinomialNb::new());
    check("bernoulli_nb", BernoulliNb::new().with_cutoff(0.5));
    check("knn", Knn::new().with_distance(Distance::Cosine).with_weighting(Weighting::Distance));
    check("perceptron", Perceptron::new().with_max_iterations(5).with_averaging(true));
    check("perceptron_rbf", Perceptron::new().with_max_iterations(5).with_kernel(Kernel::rbf()));
}

#[test]
fn every_model_round_trips_and_its_version_1_file_opens() {
    let ((x, y), (pair_x, pair_y)) = (overlapping(30, 3, 3, 0.8, 0), overlapping(30, 3, 2, 0.8, 0));
    let gram = x.dot(&x.t());
    let rough = Solver::Subgradient(Subgradient::stochastic().with_schedule(Schedule::decaying(0.5, 0.5)));
    let mut stream = LinearSvc::new()
        .with_regularization(Regularization::mean_lambda(0.01))
        .with_l1_ratio(0.5)
        .with_solver(rough);
    stream.partial_fit(&x + 100.0, &y, [0, 1, 2]).unwrap();
    let weighted = Svc::new()
        .with_kernel(Kernel::polynomial(2))
        .with_class_weights(maxmargin::ClassWeights::given([(1, 2.0)]));
    let linear = || Svc::new().with_kernel(Kernel::linear());
    check("svc_rbf", fitted(Svc::new().with_kernel(Kernel::rbf().with_gamma(1.0 / 3.0)), &x, &y), &x);
    check("svc_sparse_polynomial", fitted(weighted, sparse(&x), &y), &x);
    check("svc_hard_margin", fitted(Svc::new().with_c(f64::INFINITY), &pair_x, &pair_y), &x);
    check(
        "svc_nu_sigmoid",
        fitted(Svc::new().with_kernel(Kernel::sigmoid().with_gamma(0.05)).with_nu(0.9), &pair_x, &pair_y),
        &x,
    );
    check("svc_precomputed", fitted(Svc::new().with_kernel(Kernel::precomputed()), &gram, &y), &gram);
    check("linear_svc", fitted(LinearSvc::new().with_loss(Loss::SquaredHinge), &x, &y), &x);
    check("linear_svc_stream", stream, &x);
    check("logistic_softmax", fitted(LogisticRegression::new().with_l1_ratio(0.5), &x, &y), &x);
    check(
        "logistic_unpenalised",
        fitted(LogisticRegression::new().with_c(f64::INFINITY), &pair_x, &pair_y),
        &x,
    );
    let steps = Pipeline::new(
        MinMaxScaler::new(),
        Pipeline::new(MaxAbsScaler::new(), Pipeline::new(UnitRows::new(), linear())),
    );
    check("pipeline", fitted(Pipeline::new(StandardScaler::new(), steps), &x, &y), &x);
    check("calibrated", fitted(Calibrated::new(linear()).with_folds(Folds::grouped(2, 0..30)), &x, &y), &x);
    let isotonic = Calibrated::new(LinearSvc::new()).with_method(Method::Isotonic);
    check("thresholded", fitted(Thresholded::new(isotonic, f64::NEG_INFINITY), &pair_x, &pair_y), &x);
    check("one_vs_rest", fitted(OneVsRest::new(LogisticRegression::new()), &x, &y), &x);
    check("one_vs_one", fitted(OneVsOne::new(LinearSvc::new()), &x, &y), &x);
}

#[test]
fn a_version_1_schema_opens_with_its_model() {
    let file = path("fixtures/v1/schema.model");
    let (schema, model): (CsvSchema, LogisticRegression<String>) = load_model(file).unwrap();
    let table = CsvReader::new().with_schema(schema).read(&b"town,n\nBath,NA"[..]).unwrap();
    assert_close(table.features(), &[3.0, 0.0, 1.0], 1e-12);
    assert_eq!(model.predict(table.features()).unwrap()[0], "yes");
}

#[test]
fn a_loaded_model_is_whole() {
    let (x, y) = overlapping(60, 3, 2, 1.0, 0);
    let mut stream = LinearSvc::new().with_regularization(Regularization::mean_lambda(0.01));
    stream.partial_fit(&x, &y, [0, 1]).unwrap();
    let mut resumed: LinearSvc<usize> = read_model(&bytes(&stream)[..]).unwrap();
    [&mut stream, &mut resumed].into_iter().for_each(|svm| drop(svm.partial_fit(&x, &y, [0, 1]).unwrap()));
    assert_eq!(stream.coefficients().unwrap(), resumed.coefficients().unwrap());

    let regression = fitted(LogisticRegression::new().with_c(f64::INFINITY), &x, &y);
    let loaded: LogisticRegression<usize> = read_model(&bytes(&regression)[..]).unwrap();
    assert_eq!(loaded.inference().unwrap().to_string(), regression.inference().unwrap().to_string());

    let search = fitted(GridSearch::new([Svc::new().with_c(7.0)]), &x, &y);
    assert_eq!(
        read_model::<Svc<usize>>(&bytes(&search)[..]).unwrap().to_string(),
        search.best().unwrap().to_string()
    );
}

#[test]
fn damaged_and_foreign_files_are_named() {
    let file = bytes(&fitted(Svc::new(), column(&[0.0, 2.0]), [0, 1]));
    let load = |bytes: &[u8]| read_model::<Svc<i32>>(bytes);
    for at in 0..file.len() {
        assert_fails(load(&file[..at]), "cut short");
        let mut flipped = file.clone();
        flipped[at] ^= 0x40;
        assert_fails(load(&flipped), if at < 9 { "not a maxmargin model" } else { "damaged" });
    }
    let mut newer = file[..file.len() - 4].to_vec();
    newer[9] = 2;
    newer.extend(crc32fast::hash(&newer).to_le_bytes());
    assert_fails(load(&newer), "version 2");
    assert_fails(read_model::<LinearSvc<i32>>(&file[..]), "unknown variant `Svc`, expected `LinearSvc`");
    assert_fails(read_model::<Svc<f64>>(&file[..]), "its labels are i32, not f64");
    assert_fails(read_model::<Svc<String>>(&file[..]), "label type");
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let (folder, x) = (tempfile::tempdir().unwrap(), column(&[0.0, 2.0]));
    let file = folder.path().join("model");
    save_model(&fitted(Svc::new(), &x, ["a", "b"]), &file).unwrap();
    assert_fails(
        save_model(&Svc::<i32>::new().with_kernel(Kernel::custom(|_, _| 0.0)), &file),
        "custom kernel",
    );
    assert_eq!(load_model::<Svc<String>>(&file).unwrap().classes().unwrap(), ["a", "b"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
