//! The contract of `Classifier`, run on every model and wrapper.

use maxmargin::{
    AnyModel, Error, Features, FitReport, Result, Samples, Scores, StopReason,
    calibration::Method,
    conformal::Conformal,
    discriminant::{Lda, Qda},
    linalg::CsrMatrix,
    model_selection::Folds,
    multiclass::{OneVsOne, OneVsRest},
    naive_bayes::{BernoulliNb, GaussianNb, MultinomialNb},
    ndarray::{Array2, ArrayRef2, Axis, ShapeBuilder, s},
    neighbors::{Distance, Knn, Weighting},
    perceptron::Perceptron,
    prelude::*,
    svm::{Loss, Solver, Subgradient},
    threshold::{Criterion, Thresholded, TunedThreshold},
};

use crate::common::*;

/// A classifier written from public items alone.
#[derive(Clone, Debug, Default)]
pub struct NearestMean<L>(Option<(Vec<L>, Array2<f64>)>);

impl<L: maxmargin::Label> Classifier<L> for NearestMean<L> {
    fn fit_samples(&mut self, samples: &Samples<'_, L>) -> Result<FitReport> {
        let (x, classes) = (samples.features(), samples.classes());
        let (mut means, mut totals) =
            (Array2::zeros((classes.len(), x.ncols())), Array2::<f64>::zeros((classes.len(), 1)));
        let mut reader = x.reader();
        for (row, (&class, weight)) in samples.class_indices().iter().zip(samples.weights()).enumerate() {
            reader.row(row).iter().for_each(|(column, value)| means[[class, column]] += weight * value);
            totals[[class, 0]] += weight;
        }
        self.0 = Some((classes.to_vec(), means / totals));
        Ok(FitReport::new(StopReason::Converged, 1))
    }

    fn score_features(&self, x: &Features<'_>) -> Result<Scores> {
        let (_, means) = self.0.as_ref().ok_or(Error::NotFitted)?;
        x.check_width(means.ncols())?;
        let x = x.to_dense();
        let closeness = |(row, class)| -(&x.row(row) - &means.row(class)).iter().map(|d| d * d).sum::<f64>();
        Ok(Scores::per_class(Array2::from_shape_fn((x.nrows(), means.nrows()), closeness)))
    }

    fn classes(&self) -> Result<&[L]> {
        Ok(&self.0.as_ref().ok_or(Error::NotFitted)?.0)
    }
}

const NAMES: [&str; 3] = ["pear", "apple", "fig"];
const ROWS: usize = 61;

type Model = Box<dyn Classifier<&'static str>>;

/// Makes a model, given the group of each training row, so that folds keep copies together.
type Maker<'a> = &'a (dyn Fn(Vec<usize>) -> Model + Sync);

struct Case<'a> {
    make: Maker<'a>,
    x: Array2<f64>,
    y: Vec<&'static str>,
    /// How far the scores of two fits of one problem may differ.
    within: f64,
}

impl Case<'_> {
    fn model(&self) -> Model {
        (self.make)((0..self.y.len()).collect())
    }

    fn fitted(&self) -> Model {
        let mut model = self.model();
        model.fit(&self.x, &self.y).unwrap();
        model
    }

    fn predictions_follow_the_scores(&self) {
        let (model, x) = (self.fitted(), &self.x);
        let classes = model.classes().unwrap();
        assert!(classes.is_sorted());
        let indices = model.decision_function(x).unwrap().predicted_indices();
        let predicted = model.clone().predict(x).unwrap();
        assert!(predicted.iter().eq(indices.iter().map(|&class| &classes[class])));
        assert_eq!(scores(&model, x).dim(), (ROWS, classes.len()));
        assert_eq!(scores(&model, x.slice(s![7..8, ..])).row(0), scores(&model, x).row(7));
        assert_eq!(model.predict(x.slice(s![..0, ..])).unwrap().len(), 0);
        if !model.supports_probabilities() {
            return assert_fails(model.predict_proba(x), "Calibrated");
        }
        for (row, class) in model.predict_proba(x).unwrap().outer_iter().zip(indices) {
            assert!((row.sum() - 1.0).abs() < 1e-12 && row.iter().all(|&p| p >= 0.0 && p <= row[class]));
        }
    }

    fn storage_does_not_matter(&self) {
        let (x, expected) = (&self.x, scores(&self.fitted(), &self.x));
        let mut by_columns = Array2::zeros(x.dim().f());
        by_columns.assign(x);
        let doubled = Array2::from_shape_fn((ROWS, 2 * x.ncols()), |(row, column)| x[[row, column / 2]]);
        let backwards = x.slice(s![..;-1, ..;-1]).as_standard_layout().into_owned();
        let (strided, reversed) = (doubled.slice(s![.., ..;2]), backwards.slice(s![..;-1, ..;-1]));
        let (single, csr) = (x.mapv(|value| value as f32), sparse(x));
        let (single_csr, reference): (_, &ArrayRef2<f64>) = (CsrMatrix::from_dense(&single).unwrap(), x);
        let forms: [&dyn maxmargin::AsFeatures; 7] =
            [&by_columns, &strided, &reversed, &single, &csr, &single_csr, &reference];
        for form in forms {
            let mut model = self.model();
            model.fit(form, &self.y).unwrap();
            assert_close(&scores(&model, x), &expected, self.within);
            assert_close(&scores(&model, form), &scores(&model, x), 1e-9);
        }
    }

    fn weights_are_copies(&self) {
        let counts: Vec<usize> = (0..ROWS).map(|row| [1, 0, 2, 3, 1][row % 5]).collect();
        let copies: Vec<usize> = (0..ROWS).flat_map(|row| vec![row; counts[row]]).collect();
        let (mut weighted, mut copied, mut x) = (self.model(), (self.make)(copies.clone()), self.x.clone());
        x[[1, 0]] = f64::NAN;
        weighted
            .fit_weighted(&x, &self.y, counts.iter().map(|&count| count as f64).collect::<Vec<_>>())
            .unwrap();
        copied
            .fit(self.x.select(Axis(0), &copies), copies.iter().map(|&row| self.y[row]).collect::<Vec<_>>())
            .unwrap();
        assert_close(&scores(&weighted, &self.x), &scores(&copied, &self.x), self.within);
    }

    fn a_fit_starts_afresh_and_a_failed_one_changes_nothing(&self) {
        let (expected, mut model) = (scores(&self.fitted(), &self.x), self.model());
        model.fit(self.x.slice(s![.., ..4]), &self.y).unwrap();
        model.fit(&self.x, &self.y).unwrap();
        assert_fails(model.fit(&self.x, ["fig"; ROWS]), "at least two classes");
        assert_eq!(scores(&model, &self.x), expected);
    }

    fn a_constant_column_changes_no_score(&self) {
        // What a user's own model does with such a column is the user's choice.
        if self.model().describe().to_string().contains("NearestMean") {
            return;
        }
        let (mut x, mut model) = (self.x.clone(), self.model());
        x.column_mut(2).fill(0.0);
        // Firth's penalty is a determinant, which such a column makes 0.
        if model.describe().to_string().contains("Firth") {
            return assert_fails(model.fit(&x, &self.y), "column 2 is constant");
        }
        model.fit(&x, &self.y).unwrap();
        let expected = scores(&model, &x);
        x.column_mut(2).fill(250_000.0);
        assert_close(&scores(&model, &x), &expected, 1e-9);
    }

    fn threads_do_not_matter(&self) {
        let on = |threads| on_threads(threads, || scores(&self.fitted(), &self.x));
        assert_eq!(on(1), on(3));
    }

    fn bad_input_is_named(&self) {
        assert_fails(self.model().fit(&self.y, &self.y), "takes numbers, not records");
        assert_fails(self.fitted().predict(["a document"]), "takes numbers, not records");
        let (x, y, mut model) = (&self.x, &self.y, self.model());
        assert_fails(model.predict(x), "not fitted");
        assert_fails(model.classes(), "not fitted");
        assert_fails(model.fit(x, &y[1..]), "60 labels where 61");
        assert_fails(model.fit(x.slice(s![..0, ..]), &y[..0]), "no rows");
        assert_fails(model.fit(x.slice(s![.., ..0]), y), "no columns");
        assert_fails(model.fit_weighted(x, y, [1.0]), "1 weights");
        assert_fails(model.fit_weighted(x, y, [0.0; ROWS]), "no rows of positive weight");
        assert_fails(model.fit_weighted(x, y, [-1.0; ROWS]), "weight of row 0 is -1");
        model.fit(x, y).unwrap();
        assert_fails(model.predict(x.slice(s![.., 1..])), "4 columns but the fit had 5");
        for bad in [f64::NAN, f64::INFINITY] {
            let mut x = x.clone();
            x[[17, 3]] = bad;
            assert_fails(model.fit(&x, y), &format!("row 17, column 3 of the features is {bad}"));
            assert_fails(model.predict(sparse(&x)), "row 17, column 3");
        }
    }
}

fn check(class_counts: &[usize], within: f64, make: Maker<'_>) {
    check_on(|value| value, class_counts, within, make);
}

/// The features are put through `map` first.
fn check_on(map: fn(f64) -> f64, class_counts: &[usize], within: f64, make: Maker<'_>) {
    for &classes in class_counts {
        let (x, y) = overlapping(ROWS, 5, classes, 0.7, 3);
        let (x, y) =
            (x.mapv(|value| f64::from(map(value) as f32)), y.into_iter().map(|class| NAMES[class]).collect());
        let case = Case { make, x, y, within };
        case.predictions_follow_the_scores();
        case.storage_does_not_matter();
        case.weights_are_copies();
        case.a_fit_starts_afresh_and_a_failed_one_changes_nothing();
        case.a_constant_column_changes_no_score();
        case.threads_do_not_matter();
        case.bad_input_is_named();
    }
}

fn svc<L: maxmargin::Label>() -> Svc<L> {
    Svc::new().with_tolerance(1e-9)
}

fn logistic_regression<L: maxmargin::Label>() -> LogisticRegression<L> {
    LogisticRegression::new().with_tolerance(1e-13)
}

fn linear_svm<L: maxmargin::Label>() -> LinearSvc<L> {
    LinearSvc::new().with_tolerance(1e-12)
}

macro_rules! contract {
    ($($name:ident($groups:pat): $model:expr;)*) => {$(
        #[test]
        fn $name() {
            check(&[2, 3], 1e-4, &|$groups| Box::new($model));
        }
    )*};
}

contract! {
    outsider(_): NearestMean::default();
    svc_rbf(_): svc();
    svc_linear(_): svc().with_kernel(Kernel::linear());
    svc_polynomial(_): svc().with_kernel(Kernel::polynomial(2)).with_class_weights(maxmargin::ClassWeights::balanced());
    svc_mean_lambda(_): svc().with_regularization(maxmargin::Regularization::mean_lambda(0.01));
    svc_hard_margin(_): svc().with_c(f64::INFINITY);
    logistic(_): logistic_regression();
    logistic_lasso(_): logistic_regression().with_l1_ratio(1.0);
    logistic_unpenalised(_): logistic_regression().with_c(f64::INFINITY).with_intercept(false);
    linear_svc(_): linear_svm();
    linear_svc_lasso(_): linear_svm().with_loss(Loss::SquaredHinge).with_l1_ratio(1.0);
    linear_svc_elastic_net(_): linear_svm().with_l1_ratio(0.5);
    linear_svc_dual(_): linear_svm().with_loss(Loss::SquaredHinge).with_solver(Solver::DualCoordinate);
    pipeline(_): Pipeline::new(StandardScaler::new().with_centering(false), svc());
    one_vs_rest(_): OneVsRest::new(logistic_regression());
    one_vs_one(_): OneVsOne::new(NearestMean::default());
    calibrated(groups): Calibrated::new(svc()).with_folds(Folds::grouped(3, groups));
    isotonic(groups): Calibrated::new(NearestMean::default()).with_method(Method::Isotonic).with_folds(Folds::grouped(3, groups));
    pairwise(groups): Calibrated::new(svc()).with_method(Method::Pairwise).with_folds(Folds::stratified_grouped(3, groups));
    pairwise_of_any_model(groups): Calibrated::new(NearestMean::default()).with_method(Method::Pairwise).with_folds(Folds::grouped(3, groups));
    conformal(groups): Conformal::new(logistic_regression(), 0.9).with_folds(Folds::grouped(3, groups));
    grid_search(groups): GridSearch::new([0.1, 1.0, 10.0].map(|c| svc().with_c(c))).with_folds(Folds::grouped(3, groups));
    lda(_): Lda::new();
    lda_shrunk(_): Lda::new().with_automatic_shrinkage();
    qda(_): Qda::new();
    qda_shrunk(_): Qda::new().with_shrinkage(0.2);
    gaussian_nb(_): GaussianNb::new();
    bernoulli_nb(_): BernoulliNb::new();
    knn(_): Knn::new();
    knn_by_cosine(_): Knn::new().with_distance(Distance::Cosine).with_weighting(Weighting::Distance);
    knn_after_lda(_): Pipeline::new(Lda::new(), Knn::new());
    perceptron(_): Perceptron::new().with_max_iterations(20);
    perceptron_averaged(_): Perceptron::new().with_averaging(true).with_max_iterations(20).with_shuffling(false);
    perceptron_rbf(_): Perceptron::new().with_kernel(Kernel::rbf()).with_averaging(true).with_max_iterations(20);
    any_model(_): AnyModel::from(Pipeline::new(StandardScaler::new().with_centering(false), OneVsRest::new(svc())));
    search_among_kinds(groups): GridSearch::<AnyModel<_>>::new([svc().into(), Lda::new().into()]).with_folds(Folds::grouped(3, groups));
    svc_nu(_): svc().with_nu(0.4);
    svc_custom(_): svc().with_kernel(Kernel::custom(|a, b| a.iter().zip(b).map(|(a, b)| (a - b).cos()).sum()));
}

/// Its iterates depend on the order of the rows, so equal problems agree only to about its tolerance.
#[test]
fn subgradient() {
    let solver = Solver::Subgradient(Subgradient::stochastic());
    check(&[2, 3], 0.1, &|_| {
        Box::new(LinearSvc::new().with_c(0.1).with_solver(solver.clone()).with_tolerance(1e-3))
    });
    check(&[2, 3], 0.1, &|_| Box::new(Svc::new().with_solver(solver.clone()).with_tolerance(1e-3)));
}

#[test]
fn multinomial_nb() {
    check_on(f64::abs, &[2, 3], 1e-9, &|_| Box::new(MultinomialNb::new()));
}

#[test]
fn thresholded() {
    check(&[2], 1e-4, &|_| Box::new(Thresholded::new(svc(), 0.3)));
    check(&[2], 1e-4, &|_| Box::new(Thresholded::at_probability(logistic_regression(), 0.5)));
}

#[test]
fn tuned_threshold() {
    check(&[2], 1e-4, &|groups| {
        Box::new(TunedThreshold::new(svc(), Criterion::f1()).with_folds(Folds::grouped(3, groups)))
    });
}

#[test]
fn firth() {
    check(&[2], 1e-4, &|_| Box::new(LogisticRegression::new().with_firth(true)));
}

#[test]
fn any_ordered_type_is_a_label() {
    #[derive(Clone, Debug, PartialEq, PartialOrd)]
    enum Mood {
        Low,
        High,
    }
    let x = column(&[0.0, 2.0]);
    assert_eq!(fitted(Svc::new(), &x, [Mood::High, Mood::Low]).classes().unwrap(), [Mood::Low, Mood::High]);
    assert_eq!(fitted(Svc::new(), &x, [1.0, -1.0]).predict(&x).unwrap().to_vec(), [1.0, -1.0]);
    assert_fails(Svc::new().fit(&x, [0.0, f64::NAN]), "label of row 1 is NaN");
    assert_fails(
        Svc::new().fit(Array2::<f64>::zeros((10_001, 1)), (0..10_001).collect::<Vec<_>>()),
        "more than 10000 classes",
    );
}

#[test]
fn weights_can_erase_a_class() {
    let (x, y, mut model) = (column(&[0.0, 1.0, 2.0]), ["a", "b", "c"], Svc::new());
    model.fit_weighted(&x, y, [1.0, 0.0, 1.0]).unwrap();
    assert_eq!(model.classes().unwrap(), ["a", "c"]);
    assert_fails(model.fit_weighted(&x, y, [1.0, 0.0, 0.0]), "has the label \"a\"");
    assert_fails(model.fit_weighted(&x, y, [1.0, -1.0, 1.0]), "row 1");
}

#[test]
fn malformed_sparse_matrices_are_refused() {
    let new = |starts: &[usize], columns: &[u32]| {
        CsrMatrix::new((2, 3), starts.to_vec(), columns.to_vec(), vec![1.0; 2])
    };
    assert_fails(new(&[0, 2], &[0, 1]), "2 row starts");
    assert_fails(new(&[0, 3, 2], &[0, 1]), "must rise");
    assert_fails(new(&[0, 1, 2], &[0]), "1 columns");
    assert_fails(new(&[0, 2, 2], &[1, 1]), "row 0 do not ascend");
    assert_fails(new(&[0, 1, 2], &[0, 3]), "row 1 has column 3");
    assert_fails(
        CsrMatrix::<f64>::new((0, usize::MAX), vec![0], vec![], vec![]),
        "more than 100000000 columns",
    );
}
