"""Opens a model file as an estimator."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ._base import Classifier, Estimator
from ._discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from ._input import Targets
from ._linear import LinearSVC, LogisticRegression
from ._naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from ._native import Model
from ._neighbors import KNeighborsClassifier
from ._svm import SVC, NuSVC, OneClassSVM

CLASSES: dict[str, type[Estimator]] = {
    "Svc": SVC,
    "OneClassSvm": OneClassSVM,
    "LinearSvc": LinearSVC,
    "LogisticRegression": LogisticRegression,
    "Lda": LinearDiscriminantAnalysis,
    "Qda": QuadraticDiscriminantAnalysis,
    "GaussianNb": GaussianNB,
    "MultinomialNb": MultinomialNB,
    "BernoulliNb": BernoulliNB,
    "Knn": KNeighborsClassifier,
}


def contents(note: str | None) -> dict[str, Any]:
    """What `save` wrote beside the model. A file from Rust may have any other note, or none."""
    return dict(json.loads(note)) if note and note.startswith('{"parameters":') else {}


def load(path: str | PathLike[str]) -> Estimator:
    """Opens a file that `save` or the Rust crate wrote. Unlike a pickle, such a file cannot run code."""
    model, note = Model.read(Path(path).read_bytes())
    settings = {name: value for name, value in model.settings().items() if value is not None}
    kind = settings["kind"]
    if kind not in CLASSES:
        raise ValueError(f"{path} holds a {kind}, which has no Python class; open it in Rust, or export it to ONNX")
    estimator = (NuSVC if kind == "Svc" and "nu" in settings else CLASSES[kind])()
    if "tolerance" in settings:
        is_squared = kind == "LogisticRegression" or settings.get("loss") == "squared_hinge"
        settings["tol"] = math.sqrt(settings["tolerance"]) if is_squared else settings["tolerance"]
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"]) or None
    if kind == "LinearSvc":
        settings["penalty"] = "l1" if settings["l1_ratio"] == 1 else "l2"
    settings |= {"class_prior": settings.get("priors")}
    settings |= dict.fromkeys(("alpha", "var_smoothing"), settings.get("smoothing"))
    saved = contents(note)
    settings |= saved.get("parameters", {})
    if "feature_names" in saved:
        estimator.feature_names_in_ = np.array(saved["feature_names"], object)
    estimator.set_params(**{name: settings[name] for name in estimator.get_params() if name in settings})
    estimator.n_features_in_ = model.feature_count()
    classes = np.array(model.labels() if isinstance(estimator, Classifier) else [])
    estimator._adopt(model, Targets(classes, np.empty(0, np.uintp), None), np.float64)
    return estimator
