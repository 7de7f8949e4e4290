"""Logistic regression and the linear SVM."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._base import IMPOSSIBLE_SCORE, Classifier, Probabilistic, Settings
from ._errors import translated
from ._input import Array, Rows, Targets, native_labels
from ._native import Model

# The plain hinge loss has no gradient, so `tol` is the duality gap itself. One below this is lost in rounding.
MIN_HINGE_GAP = 1e-12
# The crate's own limit for logistic regression. As the default, it leaves a fit that is far from optimal an error.
DEFAULT_MAX_ITER = 500
# Up to this many multiplications, an exact Newton step takes less time than the call itself, and gives more digits.
MAX_FREE_NEWTON_STEP = 1e6


def dense(coefficients: Any) -> Array:
    return np.asarray(coefficients.toarray() if sparse.issparse(coefficients) else coefficients)


class Linear(Classifier):
    """A linear model, whose `coef_` and `intercept_` may be assigned to."""

    coef_: Any
    intercept_: Any
    # The coefficients and the intercepts as the fit set them.
    _fitted: tuple[Array, Array]
    _keeps_float32: ClassVar[bool] = True

    def __sklearn_is_fitted__(self) -> bool:
        # Coefficients that were assigned need no fit. Those from before a failed fit do not count.
        return hasattr(self, "_model") or (hasattr(self, "coef_") and not hasattr(self, "_fitted"))

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        if not self._is_kept.all():
            self._add_dropped_classes(learnt)
        dtype = dtype if self._keeps_float32 else np.float64
        self.coef_, self.intercept_ = (
            learnt[name].astype(dtype, copy=False) for name in ("coefficients", "intercepts")
        )
        self._fitted = self.coef_.copy(), self.intercept_.copy()

    def _add_dropped_classes(self, learnt: dict[str, Any]) -> None:
        """Gives each class a row of coefficients. A class that the fit has dropped is then never predicted."""
        for name, filler in ("coefficients", 0.0), ("intercepts", IMPOSSIBLE_SCORE):
            rows = learnt[name] if len(learnt[name]) > 1 else np.concatenate([-learnt[name], learnt[name]]) / 2
            learnt[name] = np.ascontiguousarray(self._for_all_classes(rows.T, filler).T)
        self._model = self._with_coefficients(learnt["coefficients"], learnt["intercepts"])

    def _with_coefficients(self, coefficients: Array, intercepts: Array) -> Model:
        labels = native_labels(np.asarray(self.classes_))
        return Model.from_coefficients(labels, coefficients, intercepts, isinstance(self, Probabilistic))

    def _coefficients(self) -> tuple[Array, Array]:
        coefficients = np.atleast_2d(dense(self.coef_)).astype(np.float64, copy=False)
        return coefficients, np.zeros(len(coefficients)) + self.intercept_

    def _current_model(self) -> Model:
        check_is_fitted(self)
        current = dense(self.coef_), self.intercept_
        if hasattr(self, "_model") and all(map(np.array_equal, current, self._fitted)):
            return self._model
        return self._with_coefficients(*self._coefficients())

    def _output(self, method: str, X: Rows) -> Array:
        values = super()._output(method, X)
        is_single = all(getattr(array, "dtype", None) == np.float32 for array in (X, self.coef_))
        return values.astype(np.float32) if is_single else values

    def decision_function(self, X: Rows) -> Array:
        """The score of each class for each row of X. With two classes it is one score, that of the second."""
        return self._output("scores", X)

    def sparsify(self) -> Self:
        """Turns `coef_` into a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Turns `coef_` into a dense array."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self


class LinearSVC(Linear):
    """A linear support vector machine, with the parameters of scikit-learn's. The intercept is not penalised."""

    n_iter_: int
    _keeps_float32 = False

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        check.choice("multi_class", self.multi_class, "ovr")
        is_plain = check.choice("loss", self.loss, "hinge", "squared_hinge") == "hinge"
        return {
            "kind": "LinearSvc",
            "loss": self.loss,
            "l1_ratio": float(check.choice("penalty", self.penalty, "l1", "l2") == "l1"),
            "C": check.positive("C", self.C),
            "tolerance": max(check.number("tol", self.tol, 0), MIN_HINGE_GAP) if is_plain else check.gap(self.tol),
            "fit_intercept": check.flag("fit_intercept", self.fit_intercept),
            "class_weight": check.class_weights(self.class_weight, targets),
            "max_iter": check.iteration_limit(self.max_iter),
        }

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        super()._set_attributes(learnt, dtype)
        self.n_iter_ = self.report_.iterations if self.report_ else 0
        if not self.fit_intercept and self._is_kept.all():
            self.intercept_ = 0.0


class Summary(str):
    """R's table of coefficients as text, with its columns as attributes. The intercept comes first."""

    names: list[str]
    estimates: Array
    standard_errors: Array
    p_values: Array

    def __repr__(self) -> str:
        return str(self)


class LogisticRegression(Linear, Probabilistic):
    """Logistic regression, with the parameters of scikit-learn's. Every solver takes every penalty."""

    n_iter_: Array

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = DEFAULT_MAX_ITER,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        penalty = check.choice("penalty", self.penalty, "deprecated", "l1", "l2", "elasticnet", None)
        check.choice("solver", self.solver, "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
        given_ratio = 0.0 if self.l1_ratio is None and penalty != "elasticnet" else self.l1_ratio
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(penalty, check.number("l1_ratio", given_ratio, 0, 1))
        c = math.inf if penalty is None else check.positive("C", self.C)
        starts_warm = check.flag("warm_start", self.warm_start) and hasattr(self, "coef_")
        # Coefficients are no start where a class is dropped from the earlier fit or from this one.
        starts_warm = (
            starts_warm and all(getattr(self, "_is_kept", [])) and len(targets.totals()) == len(targets.classes)
        )
        is_tiny = len(targets.indices) * (len(targets.classes) * self.n_features_in_) ** 2 <= MAX_FREE_NEWTON_STEP
        solver = "newton-cholesky" if is_tiny else self.solver
        return {
            "kind": "LogisticRegression",
            "C": c,
            "l1_ratio": l1_ratio if math.isfinite(c) else 0.0,
            "solver": None if l1_ratio > 0 else solver,
            "tolerance": check.gap(self.tol),
            "fit_intercept": check.flag("fit_intercept", self.fit_intercept),
            "class_weight": check.class_weights(self.class_weight, targets),
            "max_iter": None if self.max_iter == DEFAULT_MAX_ITER else check.iteration_limit(self.max_iter),
            "start": self._coefficients() if starts_warm else None,
        }

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        super()._set_attributes(learnt, dtype)
        self.n_iter_ = np.array([self.report_.iterations if self.report_ else 0], np.int32)

    def summary(self) -> Summary:
        """The estimates, standard errors and p-values of a fit with `C=np.inf`, as R's `summary` prints them."""
        model = self._current_model()
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(model.feature_count())])
        with translated():
            text, terms, *columns = model.summary(list(names), check.thread_count(self.n_jobs))
        table = Summary(text)
        table.names = terms
        table.estimates, table.standard_errors, table.p_values = map(np.array, columns)
        return table
