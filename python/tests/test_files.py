"""Model files and ONNX files."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maxmargin as mm
from test_interface import NAMES, X, Y, scores

MODELS = [
    mm.SVC(C=3, kernel="poly", degree=2, coef0=1, gamma=0.1, class_weight={"setosa": 2}),
    mm.SVC(probability=True, kernel="linear", class_weight="balanced"),
    mm.NuSVC(nu=0.3),
    mm.LinearSVC(penalty="l1", max_iter=900),
    mm.LogisticRegression(l1_ratio=0.5, fit_intercept=False),
    mm.LinearDiscriminantAnalysis(shrinkage="auto"),
    mm.QuadraticDiscriminantAnalysis(shrinkage=0.1, priors=[0.2, 0.3, 0.5]),
    mm.GaussianNB(var_smoothing=0.01),
    mm.MultinomialNB(alpha=0.5),
    mm.BernoulliNB(binarize=3),
]


@pytest.mark.parametrize("model", [*MODELS, mm.OneClassSVM(nu=0.1), mm.KNeighborsClassifier(3)], ids=repr)
def test_a_loaded_model_has_the_same_scores_and_parameters(model, tmp_path):
    model.fit(X, NAMES).save(tmp_path / "model")
    loaded = mm.load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.report_ == model.report_
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(scores(loaded, X), scores(model, X))
    assert_array_equal(scores(loaded.fit(X, NAMES), X), scores(model, X))


@pytest.mark.parametrize("model", [model for model in MODELS if "probability" not in repr(model)], ids=repr)
def test_onnxruntime_gives_the_same_labels(model, tmp_path):
    model.fit(X, NAMES).to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_array_equal(session.run(None, {session.get_inputs()[0].name: X})[0], model.predict(X))


def test_a_loaded_model_refuses_columns_in_another_order(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    mm.SVC().fit(frame, Y).save(tmp_path / "model")
    assert mm.load(tmp_path / "model").score(frame, Y) > 0.9
    with pytest.raises(ValueError, match="same order"):
        mm.load(tmp_path / "model").predict(frame[list("dcba")])


def test_assigned_coefficients_are_saved(tmp_path):
    model = mm.LogisticRegression().fit(X, Y)
    model.coef_[:, 0] = 0
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_)
    model.save(tmp_path / "model")
    assert_array_equal(mm.load(tmp_path / "model").coef_, model.coef_)


def test_what_cannot_be_saved_or_loaded_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="kernel that is a function"):
        mm.SVC(kernel=np.inner).fit(X, Y).save(tmp_path / "model")
    with pytest.raises(FileNotFoundError):
        mm.SVC().fit(X, Y).save(tmp_path / "no folder" / "model")
    with pytest.raises(ValueError, match="not a .*model"):
        mm.load(Path(__file__))
