"""Kernel support vector machines."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._base import IMPOSSIBLE_SCORE, Classifier, Estimator, Settings
from ._input import CHECKS, Array, Rows, Targets, from_native, row_weights
from ._native import Model

Kernel = str | Callable[[Any, Any], Any]


def row_count(X: Rows) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


class KernelMachine(Estimator):
    kernel: Kernel
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    max_iter: int
    support_: Array
    support_vectors_: Any
    dual_coef_: Any
    intercept_: Array
    n_support_: Array
    _linear_coefficients: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _settings(self, targets: Targets) -> Settings:
        kernels = "linear", "poly", "rbf", "sigmoid", "precomputed"
        if isinstance(self.gamma, str):
            gamma = None if check.choice("gamma", self.gamma, "scale", "auto") == "scale" else 1 / self._width
        else:
            gamma = check.number("gamma", self.gamma, 0)
        return {
            "kernel": "precomputed" if callable(self.kernel) else check.choice("kernel", self.kernel, *kernels),
            "degree": check.count("degree", self.degree) if self.kernel == "poly" else None,
            "gamma": gamma,
            "coef0": check.number("coef0", self.coef0),
            "tolerance": check.positive("tol", self.tol),
            "cache_size": check.count("cache_size", int(np.ceil(check.positive("cache_size", self.cache_size)))),
            "max_iter": check.iteration_limit(self.max_iter),
        }

    @property
    def _width(self) -> int:
        return getattr(self, "n_features_in_", 1)

    def _kernel_values(self, kernel: Callable[[Any, Any], Any], X: Rows) -> Rows:
        values = check_array(kernel(X, self._fit_X), **CHECKS)
        if values.shape != (expected := (row_count(X), row_count(self._fit_X))):
            raise ValueError(f"kernel returned the shape {values.shape}; it must be {expected}")
        return values

    def _training_rows(self, X: Rows) -> Rows:
        if callable(self.kernel):
            self._forget_fit()
            self._fit_X = X
            rows = self._kernel_values(self.kernel, X)
        else:
            if hasattr(self, "_fit_X"):
                del self._fit_X
            rows = super()._training_rows(X)
        self.shape_fit_ = getattr(X, "shape", (rows.shape[0],)) if callable(self.kernel) else rows.shape
        return rows

    def _rows(self, X: Rows) -> Rows:
        if not callable(self.kernel):
            return super()._rows(X)
        check_is_fitted(self)
        return self._kernel_values(self.kernel, X)

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        order = learnt.get("order", slice(None))
        vectors = from_native(learnt["support_vectors"])[order] if "support_vectors" in learnt else np.empty((0, 0))
        layout = sparse.csr_matrix if sparse.issparse(vectors) else np.asarray
        self.support_, self.support_vectors_ = learnt["support"][order].astype(np.int32), vectors
        self.dual_coef_ = layout(np.atleast_2d(learnt["dual"])[:, order])
        self.intercept_, self._gamma = learnt["intercepts"], float(learnt["gamma"])
        self.n_support_ = np.array(learnt.get("counts", [len(self.support_)]), np.int32)
        self.fit_status_ = int(self.report_ is not None and not self.report_.converged)
        self._linear_coefficients = layout(learnt["coefficients"]) if "coefficients" in learnt else None

    @property
    def coef_(self) -> Any:
        """The weights of a linear kernel, with a row for each pair of classes. They are read-only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights = self._linear_coefficients
        weights = self.dual_coef_ @ self.support_vectors_ if weights is None else weights
        (weights.data if sparse.issparse(weights) else weights).flags.writeable = False
        return weights

    def _exported_model(self) -> Model:
        if hasattr(self, "_fit_X"):
            raise ValueError("a model file cannot hold a kernel that is a function; pickle the estimator")
        return super()._exported_model()


class KernelClassifier(KernelMachine, Classifier):
    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    n_iter_: Array

    def _settings(self, targets: Targets) -> Settings:
        check.choice("decision_function_shape", self.decision_function_shape, "ovr", "ovo")
        check.choice("probability", self.probability, "deprecated", False, True)
        return super()._settings(targets) | {
            "kind": "Svc",
            "probability": self._has_probabilities(),
            "class_weight": check.class_weights(self.class_weight, targets),
        }

    def _has_probabilities(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _adopt(self, model: Model, targets: Targets, dtype: Any) -> None:
        super()._adopt(model, targets, dtype)
        if self.class_weight == "balanced":
            totals = targets.totals()
            self.class_weight_ = self._for_all_classes(totals.mean() / totals, 0) if len(totals) else None
        else:
            self.class_weight_ = np.array([(self.class_weight or {}).get(name, 1.0) for name in self.classes_], float)

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        super()._set_attributes(learnt, dtype)
        self.n_iter_ = learnt["iterations"].astype(np.int32)
        self.n_support_ = self._for_all_classes(self.n_support_, 0)

    def _output(self, method: str, X: Rows) -> Array:
        values = super()._output(method, X)
        if self._is_kept.all():
            return values
        if method == "predict":
            return np.flatnonzero(self._is_kept)[values.astype(np.intp)]
        values = values if values.ndim == 2 else np.c_[-values, values]
        return self._for_all_classes(values, IMPOSSIBLE_SCORE if method == "scores" else 0)

    def decision_function(self, X: Rows) -> Array:
        """The scores of the rows of X: one for two classes, and otherwise as `decision_function_shape` says."""
        check_is_fitted(self)
        if self.decision_function_shape == "ovo" and len(self.classes_) > 2:
            if not self._is_kept.all():
                raise ValueError(
                    'a class has no weight, so its pairs have no scores; use decision_function_shape="ovr"'
                )
            return -self._output("pairs", X)
        return self._output("scores", X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Rows) -> Array:
        """The probability of each class for each row of X. It needs `probability=True`."""
        if not self._current_model().settings()["probability"]:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._output("probabilities", X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Rows) -> Array:
        """The logarithms of the probabilities."""
        return np.asarray(np.log(self.predict_proba(X)))


class SVC(KernelClassifier):
    """A kernel support vector machine, with the parameters of scikit-learn's."""

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        return super()._settings(targets) | {"C": check.positive("C", self.C)}


class NuSVC(KernelClassifier):
    """A kernel SVM in which `nu` bounds the fraction of rows inside the margin, with scikit-learn's parameters."""

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        return super()._settings(targets) | {"nu": check.positive("nu", self.nu)}


class OneClassSVM(OutlierMixin, KernelMachine):
    """Novelty detection, with the parameters of scikit-learn's."""

    def __init__(
        self,
        *,
        kernel: Kernel = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        return super()._settings(targets) | {"kind": "OneClassSvm", "nu": check.positive("nu", self.nu)}

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        super()._set_attributes(learnt, dtype)
        self.offset_ = -self.intercept_
        self.n_iter_ = self.report_.iterations if self.report_ else 0

    def fit(self, X: Rows, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns the region in which most rows of X lie. y is ignored."""
        X = self._training_rows(X)
        return self._fit(X, Targets(np.empty(0), np.empty(0, np.uintp), row_weights(sample_weight, X.shape[0])))

    def predict(self, X: Rows) -> Array:
        """1 for each inlier among the rows of X, and -1 for each outlier."""
        return self._output("predict", X).astype(np.intp)

    def decision_function(self, X: Rows) -> Array:
        """A score for each row of X, which is negative for an outlier."""
        return self._output("scores", X)

    def score_samples(self, X: Rows) -> Array:
        """The scores without the intercept."""
        return np.asarray(self.decision_function(X) + self.offset_)
