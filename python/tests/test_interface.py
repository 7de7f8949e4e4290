"""The estimators behave as scikit-learn's do."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors, svm
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import maxmargin as mm

THEIRS = {
    name: getattr(module, name)
    for module in (svm, linear_model, discriminant_analysis, naive_bayes, neighbors)
    for name in mm.__all__
    if name in module.__all__
}
X, Y = load_iris(return_X_y=True)
X = X + np.random.default_rng(0).uniform(0, 0.05, X.shape)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]


def scores(model, rows):
    return model.predict_proba(rows) if hasattr(model, "predict_proba") else model.decision_function(rows)


def known_differences(estimator):
    name = type(estimator).__name__
    checks = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]
    is_smo = name in ("SVC", "NuSVC", "OneClassSVM")
    return dict.fromkeys(checks * is_smo, "the default tolerance leaves fewer digits than this compares") | (
        {"check_class_weight_classifiers": "class weights count towards nu"} if name == "NuSVC" else {}
    )


@parametrize_with_checks([getattr(mm, name)() for name in THEIRS], expected_failed_checks=known_differences)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", THEIRS)
def test_the_parameters_are_scikit_learns(name):
    own, theirs = (inspect.signature(kind).parameters for kind in (getattr(mm, name), THEIRS[name]))
    assert list(own)[: len(theirs)] == list(theirs)
    assert all(own[key].default == theirs[key].default for key in theirs if key != "max_iter")
    assert not issubclass(getattr(mm, name), THEIRS[name])


@pytest.mark.parametrize(
    ("name", "params", "attributes"),
    [
        ("SVC", {"tol": 1e-7}, "support_ support_vectors_ n_support_ dual_coef_ intercept_ class_weight_"),
        ("SVC", {"tol": 1e-7, "kernel": "linear", "class_weight": {1: 2}}, "coef_ intercept_ class_weight_"),
        ("SVC", {"tol": 1e-7, "kernel": "poly", "gamma": "auto", "decision_function_shape": "ovo"}, ""),
        ("NuSVC", {"tol": 1e-7, "nu": 0.23}, "support_ dual_coef_ intercept_"),
        ("OneClassSVM", {"tol": 1e-7}, "support_ support_vectors_ dual_coef_ offset_"),
        ("LinearSVC", {"tol": 1e-7, "fit_intercept": False}, "coef_ intercept_"),
        ("LogisticRegression", {"tol": 1e-8, "solver": "newton-cg", "class_weight": "balanced"}, "coef_ intercept_"),
        ("GaussianNB", {}, "theta_ var_ class_prior_ class_count_ epsilon_"),
        ("MultinomialNB", {"fit_prior": False}, "feature_log_prob_ class_log_prior_ feature_count_"),
        ("BernoulliNB", {"binarize": 3.0}, "feature_log_prob_ class_log_prior_ class_count_"),
        ("KNeighborsClassifier", {"weights": "distance", "metric": "cosine"}, "n_samples_fit_"),
    ],
)
@pytest.mark.parametrize("rows", [slice(20, None), slice(60, None)], ids=["three classes", "two classes"])
def test_results_are_scikit_learns(name, params, attributes, rows):
    own, theirs = (kind(**params).fit(X[rows], Y[rows]) for kind in (getattr(mm, name), THEIRS[name]))
    assert_allclose(scores(own, X + 0.1), scores(theirs, X + 0.1), atol=2e-3, rtol=2e-3)
    for attribute in attributes.split():
        assert_allclose(getattr(own, attribute), getattr(theirs, attribute), atol=2e-3, rtol=5e-3, err_msg=attribute)


def test_covariances_are_unbiased():
    covariances = [np.cov(X[Y == label].T) for label in range(3)]
    qda = mm.QuadraticDiscriminantAnalysis(store_covariance=True).fit(X, Y)
    assert_allclose(qda.covariance_, covariances)
    assert_allclose(qda.rotations_[1] * qda.scalings_[1] @ qda.rotations_[1].T, covariances[1])
    lda = mm.LinearDiscriminantAnalysis(store_covariance=True).fit(X, Y)
    assert_allclose(lda.covariance_, np.mean(covariances, axis=0))
    assert_allclose(lda.transform(X), (X - lda.xbar_) @ lda.scalings_, atol=1e-12)


def test_neighbours_are_scikit_learns():
    own, theirs = mm.KNeighborsClassifier().fit(X, Y), neighbors.KNeighborsClassifier().fit(X, Y)
    for arguments in [(), (X[:9] + 0.1,), (X[:9] + 0.1, 12)]:
        assert_allclose(own.kneighbors(*arguments), theirs.kneighbors(*arguments), atol=1e-9)
    assert_array_equal(own.kneighbors_graph().toarray(), theirs.kneighbors_graph().toarray())


@pytest.mark.parametrize("name", THEIRS)
def test_every_form_of_the_rows_gives_the_same_model(name):
    rows = X.astype(np.float32).astype(np.float64)
    model = getattr(mm, name)().fit(rows, NAMES)
    expected = scores(model, rows)
    unsorted = sparse.csr_matrix(rows)[:, ::-1]
    unsorted = sparse.csr_matrix((unsorted.data, 3 - unsorted.indices, unsorted.indptr), rows.shape)
    indices = unsorted.indices.copy()
    strided = np.repeat(rows[::-1], 2, axis=1)[::-1, ::2]
    forms = [np.asfortranarray(rows), rows.astype(np.float32), rows.astype(">f8"), strided, pd.DataFrame(rows)]
    for form in [*forms, rows.tolist(), sparse.csc_array(rows), unsorted]:
        assert_allclose(scores(clone(model).fit(form, pd.Series(NAMES)), form), expected, atol=0.02, rtol=0.01)
    assert_array_equal(unsorted.indices, indices)
    assert_allclose(scores(model, sparse.csr_matrix(rows[7:8])), expected[7:8], atol=1e-9)
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), rows), expected)


@pytest.mark.parametrize(
    "labels", [Y > 0, Y * 10**12 - 5, Y.astype(np.uint8), Y * 1.0, NAMES.astype(object), pd.Categorical(NAMES)]
)
def test_labels_keep_their_type(labels):
    predicted = mm.SVC().fit(X, labels).predict(X)
    assert predicted.dtype == np.asarray(labels).dtype and np.mean(predicted == np.asarray(labels)) > 0.9


@pytest.mark.parametrize(
    "model",
    [mm.SVC(probability=True), mm.LinearSVC(fit_intercept=False), mm.LogisticRegression(), mm.GaussianNB()],
    ids=repr,
)
def test_a_class_without_weight_keeps_its_column_and_is_never_predicted(model):
    weighted, without = clone(model).fit(X, NAMES, sample_weight=Y != 1), clone(model).fit(X[Y != 1], NAMES[Y != 1])
    assert_array_equal(weighted.classes_, np.unique(NAMES))
    assert_array_equal(weighted.predict(X), without.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(weighted.predict_proba(X), np.insert(without.predict_proba(X), 1, 0, axis=1), atol=1e-3)
    if hasattr(model, "decision_function"):
        assert_array_equal(weighted.classes_[weighted.decision_function(X).argmax(axis=1)], without.predict(X))


@pytest.mark.parametrize("scoring", ["recall", "f1", "average_precision", "f1_macro", "f1_weighted", "roc_auc"])
def test_the_shared_search_has_scikit_learns_positive_class(scoring):
    searches = (kind(mm.SVC(tol=1e-6), {"C": [0.3, 3]}, scoring=scoring) for kind in (mm.SVCGridSearchCV, GridSearchCV))
    assert_allclose(*(search.fit(X[60:, :2], Y[60:]).cv_results_["mean_test_score"] for search in searches))


def test_float32_coefficients_do_not_round_the_scores():
    rows = (X + 1e5).astype(np.float32)
    single, double = (mm.LogisticRegression().fit(rows.astype(kind), Y) for kind in (np.float32, np.float64))
    assert single.coef_.dtype == np.float32
    assert_allclose(single.predict_proba(rows), double.predict_proba(rows), atol=1e-3)


def test_the_shared_search_agrees_with_grid_search():
    grid = [{"C": [0.1, 1, 10], "gamma": [0.01, 0.1, "scale"]}, {"kernel": ["linear"], "C": [0.01]}]
    own = mm.SVCGridSearchCV(mm.SVC(tol=1e-6), grid, cv=3).fit(X, NAMES)
    theirs = GridSearchCV(mm.SVC(tol=1e-6), grid, cv=3, n_jobs=2).fit(X, NAMES)
    for key in ["mean_test_score", "split1_test_score", "rank_test_score"]:
        assert_allclose(own.cv_results_[key], theirs.cv_results_[key], err_msg=key)
    assert own.best_score_ == pytest.approx(theirs.best_score_)
    refitted = mm.SVC(tol=1e-6, **own.best_params_).fit(X, NAMES)
    assert_allclose(own.decision_function(X), refitted.decision_function(X), atol=1e-3)
    pipeline = make_pipeline(StandardScaler(), mm.SVCGridSearchCV(mm.SVC(probability=True), grid)).fit(X, Y)
    assert pipeline.predict_proba(X).shape == (150, 3)
    with pytest.raises(ValueError, match="cv must test each row once"):
        mm.SVCGridSearchCV(mm.SVC(), grid, cv=ShuffleSplit(random_state=0)).fit(X, Y)


def test_the_summary_of_a_two_by_two_table_is_the_known_one():
    rows, labels, counts = pd.DataFrame({"smokes": [0, 0, 1, 1]}), [0, 1, 0, 1], np.array([30, 10, 15, 45])
    table = mm.LogisticRegression(C=np.inf).fit(rows, labels, counts).summary()
    assert table.names[1] == "smokes" and "smokes" in table
    assert_allclose([table.estimates[1], table.standard_errors[1]], [np.log(9), np.sqrt(np.sum(1 / counts))], rtol=1e-5)


def test_only_a_certificate_says_converged():
    rows, labels = load_breast_cancer(return_X_y=True)
    report = mm.LogisticRegression().fit(rows, labels).report_
    assert report.converged and report.optimality <= 1e-8
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not mm.LogisticRegression(max_iter=1).fit(rows, labels).report_.converged


@pytest.mark.parametrize(
    ("model", "rows", "words"),
    [
        (mm.LogisticRegression(C=np.inf), X, "separat.*set a finite C$"),
        (mm.QuadraticDiscriminantAnalysis(), np.c_[X, X], "use shrinkage"),
        (mm.QuadraticDiscriminantAnalysis(reg_param=0.1), X, "reg_param"),
        (mm.LinearSVC(multi_class="crammer_singer"), X, "multi_class"),
        (mm.MultinomialNB(alpha=[1, 2, 3, 4]), X, "alpha"),
        (mm.KNeighborsClassifier(151), X, "n_neighbors"),
        (mm.KNeighborsClassifier(p=1), X, "p is 1"),
        (mm.SVC(class_weight={"typo": 2}), X, "class_weight"),
        (mm.SVC(max_iter=0), X, "max_iter"),
        (mm.SVC(), np.where(X > 7.8, np.nan, X), "row 131, column 0 of X is NaN.*SimpleImputer"),
    ],
)
def test_errors_are_in_pythons_terms(model, rows, words):
    with pytest.raises(ValueError, match=words) as caught:
        model.fit(rows, Y)
    assert "with_" not in str(caught.value) and "`" not in str(caught.value)
    with pytest.raises(NotFittedError):
        model.predict(X)
