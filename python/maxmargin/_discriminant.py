"""Linear and quadratic discriminant analysis."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._base import Probabilistic, Settings
from ._errors import translated
from ._input import Array, Rows, Targets, native_rows, targets_of
from ._linear import Linear
from ._native import Model


class Discriminant(Probabilistic):
    solver: str
    shrinkage: float | str | None
    priors: Any
    store_covariance: bool
    covariance_estimator: Any
    means_: Array
    priors_: Array

    def _settings(self, targets: Targets) -> Settings:
        check.choice("solver", self.solver, "svd", "lsqr", "eigen")
        check.choice("covariance_estimator", self.covariance_estimator, None)
        is_named = self.shrinkage is None or isinstance(self.shrinkage, str)
        return {
            "priors": check.priors("priors", self.priors),
            "shrinkage": check.choice("shrinkage", self.shrinkage, None, "auto")
            if is_named
            else check.number("shrinkage", self.shrinkage, 0, 1),
        }

    def _adopt(self, model: Model, targets: Targets, dtype: Any) -> None:
        super()._adopt(model, targets, dtype)
        sizes = targets.totals() if self.priors is None else np.array(self.priors, np.float64)
        # A model file does not hold the sizes of the classes.
        if len(sizes):
            self.priors_ = sizes / sizes.sum()


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Linear, Discriminant):
    """Linear discriminant analysis, with the parameters of scikit-learn's. The covariance is unbiased, as in R."""

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        *,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        components = None if self.n_components is None else check.count("n_components", self.n_components)
        if components and components > min(self.n_features_in_, max(len(targets.classes) - 1, 1)):
            raise ValueError("n_components cannot be larger than min(n_features, n_classes - 1)")
        return super()._settings(targets) | {"kind": "Lda", "n_components": components}

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        super()._set_attributes(learnt, dtype)
        self.means_, self.scalings_ = learnt["means"], learnt["discriminants"].T
        self.explained_variance_ratio_ = learnt["shares"]
        self._n_features_out = self.scalings_.shape[1]

    def fit(self, X: Rows, y: Any) -> Self:  # type: ignore[override]
        """Fits the model to the rows of X and their labels y."""
        X = self._training_rows(X)
        targets = targets_of(y, None, X.shape[0])
        self._fit(X, targets)
        self.xbar_ = self.priors_ @ self.means_
        if self.store_covariance or self.solver != "svd":
            with translated():
                self.covariance_ = self._model.covariance_of(native_rows(X), targets, check.thread_count(self.n_jobs))
        return self

    def transform(self, X: Rows) -> Array:
        """Projects the rows of X onto the discriminants."""
        return self._output("transform", X)


class QuadraticDiscriminantAnalysis(Discriminant):
    """Quadratic discriminant analysis, with the parameters of scikit-learn's. Covariances are unbiased, as in R."""

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        if self.reg_param != 0:
            raise check.refusal("reg_param", self.reg_param, "0; use shrinkage instead")
        return super()._settings(targets) | {"kind": "Qda"}

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        self.means_ = learnt["means"]
        if self.store_covariance:
            self.covariance_ = self._model.covariances(check.thread_count(self.n_jobs))

    def fit(self, X: Rows, y: Any) -> Self:  # type: ignore[override]
        """Fits the model to the rows of X and their labels y."""
        return super().fit(X, y)

    def decision_function(self, X: Rows) -> Array:
        """The log-posterior of each class for each row of X, up to a constant. With two classes it is the log-odds."""
        return self._output("scores", X)

    def _axes(self) -> list[Any]:
        check_is_fitted(self)
        return [np.linalg.eigh(matrix) for matrix in self._model.covariances(check.thread_count(self.n_jobs))]

    @property
    def rotations_(self) -> list[Array]:
        """For each class, the principal axes of its covariance, as columns."""
        return [axes.eigenvectors[:, ::-1] for axes in self._axes()]

    @property
    def scalings_(self) -> list[Array]:
        """For each class, the variance along each of its principal axes, the largest first."""
        return [axes.eigenvalues[::-1] for axes in self._axes()]
