"""What all estimators share: fitting, scoring and saving through a native model."""

import json
import warnings
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._errors import translated
from ._input import CHECKS, Array, Rows, Targets, native_rows, plain_labels, targets_of
from ._native import Model
from ._parameters import thread_count

Settings = dict[str, Any]

# The score of a class without any weight. It is finite also in float32, so that wrappers can average scores.
IMPOSSIBLE_SCORE = -1e30


@dataclass(frozen=True)
class Report:
    """How a fit ended. `converged` is true only if a separate check found the model optimal within the tolerance."""

    converged: bool
    iterations: int
    objective: float | None
    optimality: float | None
    """What was compared with the tolerance: the relative duality gap, or a kernel SVM's largest KKT violation."""
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Estimator(BaseEstimator):
    n_jobs: int | None
    n_features_in_: int
    report_: Report | None
    _model: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _settings(self, targets: Targets) -> Settings:
        """Checks the parameters, and returns them as the native module takes them."""
        raise NotImplementedError

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        """Sets the attributes from what the native model has learnt, on rows of this `dtype`."""

    def _forget_fit(self) -> None:
        if hasattr(self, "_model"):
            del self._model

    def _training_rows(self, X: Rows) -> Rows:
        """Checks X and notes its columns. The earlier fit ends here, since it may have had other columns."""
        self._forget_fit()
        return validate_data(self, X, **CHECKS)

    def _rows(self, X: Rows) -> Rows:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **CHECKS)

    def _fit(self, X: Rows, targets: Targets) -> Self:
        settings, threads = self._settings(targets), thread_count(self.n_jobs)
        with translated():
            model = Model.fit(settings, native_rows(X), targets, threads)
        self._adopt(model, targets, X.dtype)
        if self.report_ and not self.report_.converged:
            advice = "Raise max_iter, or scale" if settings.get("max_iter") else "Raise tol, or scale"
            message = f"{type(self).__name__} {self.report_}. {advice} the features."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _adopt(self, model: Model, targets: Targets, dtype: Any) -> None:
        """Makes the fitted `model` this estimator's."""
        report = model.report()
        self._model, self.report_ = model, report and Report(*report)
        self._set_attributes(model.attributes(thread_count(self.n_jobs)), dtype)

    def _current_model(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _output(self, method: str, X: Rows) -> Array:
        rows = native_rows(self._rows(X))
        with translated():
            return self._current_model().output(method, rows, thread_count(self.n_jobs))

    def _exported_model(self) -> Model:
        return self._current_model()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a model file, which `maxmargin.load` and the Rust crate open in every later release."""
        model = self._exported_model()
        given = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in self.get_params().items()
        }
        # The model itself holds the parameters that are lists or dictionaries.
        note: dict[str, Any] = {
            "parameters": {name: value for name, value in given.items() if isinstance(value, int | float | str | None)}
        }
        if hasattr(self, "feature_names_in_"):
            note["feature_names"] = list(self.feature_names_in_)
        with translated():
            model.save(path, json.dumps(note))


class Classifier(ClassifierMixin, Estimator):
    classes_: Array

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model to the rows of X and their labels y. A row of weight 2 counts as two rows."""
        X = self._training_rows(X)
        return self._fit(X, targets_of(y, sample_weight, X.shape[0]))

    def predict(self, X: Rows) -> Array:
        """The class of each row of X."""
        indices = self._output("predict", X).astype(np.intp)
        return np.asarray(self.classes_)[indices]

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Writes an ONNX file that gives the same labels, scores and probabilities."""
        model = self._exported_model()
        with translated():
            model.save_onnx(path)

    def _adopt(self, model: Model, targets: Targets, dtype: Any) -> None:
        # The crate drops a class whose rows all weigh 0, but scikit-learn's wrappers expect a column for it.
        kept = set(model.labels())
        self.classes_, self._is_kept = targets.classes, np.array([label in kept for label in targets.labels])
        super()._adopt(model, targets, dtype)

    def _for_all_classes(self, values: Array, filler: float) -> Array:
        """`values`, whose last axis has the classes that the fit kept, with `filler` for any others."""
        if self._is_kept.all():
            return values
        padded = np.full((*values.shape[:-1], len(self._is_kept)), filler, values.dtype)
        padded[..., self._is_kept] = values
        return padded

    def _exported_model(self) -> Model:
        model = self._current_model()
        if plain_labels(np.asarray(self.classes_)) is None:
            raise ValueError("a model file holds only labels that are bools, numbers or strings; convert y, or pickle")
        return model


class Probabilistic(Classifier):
    """A classifier whose scores are the logarithms of its probabilities, up to a constant in each row."""

    def predict_proba(self, X: Rows) -> Array:
        """The probability of each class for each row of X."""
        return self._output("probabilities", X)

    def predict_log_proba(self, X: Rows) -> Array:
        """The logarithms of the probabilities, which stay finite where those round to 0."""
        scores = self._output("scores", X)
        is_binary = scores.ndim == 1
        return special.log_expit(np.c_[-scores, scores]) if is_binary else special.log_softmax(scores, axis=1)
