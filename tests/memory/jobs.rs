//! Every kind of job, on inputs that are large in each of their dimensions.

use std::sync::Arc;

use maxmargin::{
    AnyModel, AnyStep, Predictor, Result,
    calibration::Method,
    conformal::Conformal,
    discriminant::{Lda, Qda},
    linalg::{CsrMatrix, Matrix},
    model_selection::{CrossValidation, Metric, train_test_split},
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    neighbors::{Distance, Knn},
    perceptron::Perceptron,
    prelude::*,
    preprocessing::*,
    svm::{OneClassSvm, Solver, Subgradient},
    text::{CountVectorizer, HashingVectorizer},
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

/// It can be run many times.
pub type Job = Box<dyn Fn() -> Result<()> + Send + Sync>;

struct Data {
    name: &'static str,
    x: Matrix,
    y: Vec<usize>,
}

/// Small whole numbers, which every step and model takes. The classes hardly overlap, so that fits are quick.
fn data(name: &'static str, rows: usize, width: usize, classes: usize, density: f64) -> Arc<Data> {
    let (x, y) = overlapping(rows, width, classes, density, 1);
    let mut x = x.mapv(|value| (4.0 * value).abs().round());
    x.column_mut(0).iter_mut().zip(&y).for_each(|(value, &class)| *value += 6.0 * class as f64);
    let x = if density < 1.0 { CsrMatrix::from_dense(&x).unwrap().into() } else { x.into() };
    Arc::new(Data { name, x, y })
}

/// Few rows of a hashed text, whose columns are nearly all empty.
fn hashed() -> Arc<Data> {
    let (rows, stride) = (200, 50);
    let y = Vec::from_iter((0..rows).map(|row| row % 5));
    Arc::new(Data { name: "hashed", x: crate::spread_rows(rows, stride).into(), y })
}

macro_rules! any {
    ($($model:expr),* $(,)?) => { vec![$($model.into()),*] };
}

fn linear<L: maxmargin::Label>() -> LinearSvc<L> {
    LinearSvc::new().with_max_iterations(5)
}

fn models(data: &Data) -> Vec<AnyModel<usize>> {
    let logistic = || LogisticRegression::new().with_max_iterations(3);
    let svc = || Svc::new().with_max_iterations(300);
    let mut models = any![
        logistic(),
        logistic().with_l1_ratio(1.0),
        linear(),
        linear().with_l1_ratio(1.0),
        linear().with_solver(Solver::DualCoordinate),
        linear().with_solver(Solver::Subgradient(Subgradient::stochastic())),
        svc(),
        svc().with_kernel(Kernel::linear()),
        svc().with_kernel(Kernel::rbf().with_gamma(5.0)),
        GaussianNb::new(),
        BernoulliNb::new(),
        MultinomialNb::new(),
        Perceptron::new().with_max_iterations(2).with_averaging(true),
        Perceptron::new().with_max_iterations(2).with_kernel(Kernel::rbf()),
        Knn::new(),
        Knn::new().with_distance(Distance::Cosine),
        OneVsRest::new(MultinomialNb::new()),
        OneVsOne::new(GaussianNb::new()),
        Conformal::new(MultinomialNb::new(), 0.9),
        Calibrated::new(MultinomialNb::new()),
        Calibrated::new(MultinomialNb::new()).with_method(Method::Isotonic),
        Calibrated::new(MultinomialNb::new()).with_method(Method::Pairwise),
        GridSearch::new([MultinomialNb::new(), MultinomialNb::new().with_smoothing(0.1)])
            .with_metric(Metric::roc_auc()),
        GridSearch::new([1.0, 2.0].map(|c| Pipeline::new(MaxAbsScaler::new(), svc().with_c(c)))),
    ];
    if data.x.ncols() <= 400 {
        models.extend::<Vec<_>>(any![
            Lda::new().with_shrinkage(0.1),
            Lda::new(),
            Qda::new().with_automatic_shrinkage()
        ]);
    }
    if data.y.iter().all(|&class| class < 2) {
        models.extend::<Vec<_>>(any![
            Thresholded::at_probability(GaussianNb::new(), 0.2),
            TunedThreshold::new(GaussianNb::new(), Criterion::f1()),
            logistic().with_c(f64::INFINITY),
            svc().with_nu(0.01),
        ]);
    }
    models
}

fn steps(data: &Data) -> Vec<AnyStep> {
    let mut steps = any![
        StandardScaler::new().with_centering(data.x.as_dense().is_some()),
        MaxAbsScaler::new(),
        UnitRows::new(),
        Imputer::mean(),
        Imputer::median().with_indicators(true),
        OneHotEncoder::new(),
        TfIdf::new(),
        Logarithm::new(),
        QuantileScaler::new(),
        Pca::new(2),
        FeatureSelector::by_f_test(data.x.ncols() / 2),
        FeatureSelector::by_chi_squared(3),
        FeatureSelector::by_variance(0.0),
        Nystroem::new(Kernel::rbf(), 200),
        Columns::new([2, 1], MaxAbsScaler::new()),
        UnitRows::new().beside(MaxAbsScaler::new()).then(UnitRows::new()),
    ];
    if data.x.ncols() <= 10 {
        steps.extend::<Vec<_>>(any![
            PolynomialFeatures::new(2),
            MinMaxScaler::new(),
            Lda::new(),
            Splines::new(3),
            UnitRows::new().times(UnitRows::new())
        ]);
    }
    steps
}

type Use = fn(&AnyModel<usize>, &Matrix) -> Result<()>;

/// The jobs that a fitted model is used for.
#[cfg_attr(not(feature = "io"), allow(unused_mut, reason = "the other jobs need files"))]
fn uses(model: AnyModel<usize>, data: &Arc<Data>) -> Vec<(&'static str, Job)> {
    // A copy has not yet derived what its first prediction will.
    let mut jobs: Vec<(_, Use)> = vec![
        ("predict", |model, x| model.predict(x).map(drop)),
        ("score", |model, x| model.scores_for(x, &1).map(drop)),
        ("predictor", |model, _| Predictor::new(model).map(|predictor| drop(predictor.scratch()))),
    ];
    #[cfg(feature = "io")]
    jobs.push(("save", |model, _| maxmargin::io::write_model(model, std::io::sink())));
    #[cfg(feature = "onnx")]
    jobs.push(("export", |model, _| maxmargin::io::write_onnx(model, std::io::sink())));
    #[cfg(feature = "io")]
    jobs.push(("save for LIBSVM or LIBLINEAR", |model, _| write_foreign(model, std::io::sink())));
    let with_model = |(name, job): (_, Use)| {
        let (model, data) = (model.clone(), data.clone());
        (name, Box::new(move || job(&crate::allocator::uncounted(|| model.clone()), &data.x)) as Job)
    };
    let mut jobs = Vec::from_iter(jobs.into_iter().map(with_model));
    #[cfg(feature = "io")]
    {
        let mut file = Vec::new();
        maxmargin::io::write_model(&model, &mut file).unwrap();
        jobs.push((
            "load",
            Box::new(move || maxmargin::io::read_model::<AnyModel<usize>>(&file[..]).map(drop)),
        ));
        let (mut file, width) = (Vec::new(), data.x.ncols());
        write_foreign(&model, &mut file).unwrap();
        let read = move || match &file[..] {
            [] => Ok(()),
            file if file.starts_with(b"svm_type") => {
                maxmargin::io::read_libsvm_model::<usize>(file, width).map(drop)
            }
            file => maxmargin::io::read_liblinear_model::<usize>(file).map(drop),
        };
        jobs.push(("load from LIBSVM or LIBLINEAR", Box::new(read)));
    }
    jobs
}

/// Writes nothing for a model that neither library has.
#[cfg(feature = "io")]
fn write_foreign(model: &AnyModel<usize>, out: impl std::io::Write) -> Result<()> {
    match model {
        AnyModel::Svc(model) => maxmargin::io::write_libsvm_model(model, out),
        AnyModel::LinearSvc(model) => maxmargin::io::write_liblinear_model(&**model, out),
        _ => Ok(()),
    }
}

fn jobs_on(data: &Arc<Data>, visit: &mut dyn FnMut(String, Job)) {
    let mut visit = |name: String, job| visit(format!("{name} on {} rows", data.name), job);
    let on_data = |job: fn(&Matrix, &[usize]) -> Result<()>| {
        let data = data.clone();
        Box::new(move || job(&data.x, &data.y)) as Job
    };
    for mut model in models(data) {
        let (name, unfitted, own) = (model.describe(), model.clone(), data.clone());
        visit(format!("fit {name}"), Box::new(move || unfitted.clone().fit(&own.x, &own.y).map(drop)));
        if model.fit(&data.x, &data.y).is_ok() {
            uses(model, data).into_iter().for_each(|(what, job)| visit(format!("{what} {name}"), job));
        }
    }
    for mut step in steps(data) {
        let (name, unfitted, own) = (step.describe(), step.clone(), data.clone());
        visit(format!("fit {name}"), Box::new(move || unfitted.clone().fit_labelled(&own.x, &own.y)));
        step.fit_labelled(&data.x, &data.y).unwrap();
        let own = data.clone();
        visit(format!("transform {name}"), Box::new(move || step.transform(&own.x).map(drop)));
    }
    visit("split".into(), on_data(|x, y| train_test_split(x, y, 0.25, 0).map(drop)));
    visit(
        "fit and use OneClassSvm".into(),
        on_data(|x, _| {
            let mut model = OneClassSvm::new().with_nu(0.01).with_max_iterations(100);
            model.fit(x).and_then(|_| model.predict(x)).map(drop)
        }),
    );
    visit(
        "validate".into(),
        on_data(|x, y| CrossValidation::new().out_of_fold_scores(&MultinomialNb::new(), x, y).map(drop)),
    );
    visit(
        "stream".into(),
        on_data(|x, y| {
            LogisticRegression::new()
                .partial_fit(x, y, Vec::from_iter(0..=*y.iter().max().unwrap()))
                .map(drop)
        }),
    );
    #[cfg(feature = "io")]
    {
        let (format, mut file) = (maxmargin::io::SvmlightFormat::new(), Vec::new());
        format.write(&data.x, &data.y, &mut file).unwrap();
        visit("read svmlight".into(), Box::new(move || format.read(&file[..]).map(drop)));
        visit(
            "write svmlight".into(),
            on_data(|x, y| maxmargin::io::SvmlightFormat::new().write(x, y, std::io::sink())),
        );
    }
}

#[cfg(feature = "io")]
fn jobs_on_csv(documents: &[String], visit: &mut dyn FnMut(String, Job)) {
    use maxmargin::io::{CsvReader, Missing};
    let line = |(row, text): (usize, &String)| {
        let age = if row % 9 == 0 { String::new() } else { format!("{}.25", row % 97) };
        format!("{age},{},k{},{text},{}\n", row * 7 % 1000, row % 1500, row % 2)
    };
    let rows = String::from_iter(documents.iter().enumerate().map(line));
    let text = Arc::new(format!("age,code,town,note,y\n{}", rows.repeat(7)));
    let reader = CsvReader::new().with_text_columns(["note"]).with_category_codes(true);
    let records = Arc::new(reader.read_records(format!("age,code,town,note,y\n{rows}").as_bytes()).unwrap());
    let [first, second] = [(); 2].map(|()| (reader.clone(), text.clone()));
    visit("read CSV records".into(), Box::new(move || first.0.read_records(first.1.as_bytes()).map(drop)));
    let dropping = second.0.with_missing(Missing::DropRows);
    visit("read a CSV table".into(), Box::new(move || dropping.read(second.1.as_bytes()).map(drop)));
    let encoder = TableEncoder::new().with_categorical(["code"]);
    let encode =
        move || encoder.clone().fit_transform(crate::allocator::uncounted(|| (*records).clone())).map(drop);
    visit("encode records".into(), Box::new(encode));
}

/// Shows `visit` each job with its name.
pub fn for_each_job(visit: &mut dyn FnMut(String, Job)) {
    jobs_on(&data("tall", 20_000, 6, 2, 1.0), visit);
    jobs_on(&data("wide", 300, 400, 3, 1.0), visit);
    jobs_on(&data("sparse", 1500, 10_000, 3, 0.004), visit);
    jobs_on(&hashed(), visit);
    jobs_on(&data("many classes'", 1200, 5, 50, 1.0), visit);

    let word = |row: usize, index: usize| format!("w{} ", (row * 31 + index * index * 7919) % 50_000);
    let documents = Arc::new(Vec::from_iter(
        (0..5000).map(|row| String::from_iter((0..20).map(|index| word(row, index)))),
    ));
    let mut fitted = CountVectorizer::new();
    fitted.fit(&documents).unwrap();
    let [first, second, third] = [(); 3].map(|()| documents.clone());
    visit(
        "fit CountVectorizer".into(),
        Box::new(move || CountVectorizer::new().fit_transform(&first).map(drop)),
    );
    visit("transform CountVectorizer".into(), Box::new(move || fitted.transform(&second).map(drop)));
    visit(
        "transform HashingVectorizer".into(),
        Box::new(move || HashingVectorizer::new().transform(&third).map(drop)),
    );
    #[cfg(feature = "io")]
    jobs_on_csv(&documents, visit);
    let long = [documents[..1000].concat()];
    let by_characters = HashingVectorizer::new().with_character_ngrams(2, 5);
    visit(
        "hash the characters of a long document".into(),
        Box::new(move || by_characters.transform(&long).map(drop)),
    );
}
