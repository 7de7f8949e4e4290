"""Gaussian, multinomial and Bernoulli naive Bayes."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._base import Probabilistic, Settings
from ._errors import translated
from ._input import Array, Rows, Targets, native_rows, targets_of
from ._native import Model

# scikit-learn raises a smaller alpha to this, unless `force_alpha` is set.
MIN_ALPHA = 1e-10


class NaiveBayes(Probabilistic):
    class_count_: Array

    def _adopt(self, model: Model, targets: Targets, dtype: Any) -> None:
        super()._adopt(model, targets, dtype)
        self._fitted_settings = self._settings(targets)

    def partial_fit(self, X: Rows, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Updates the model with more rows. The first call must list all `classes`."""
        earlier = getattr(self, "_model", None)
        if earlier is None and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = self.classes_ if classes is None else np.unique(classes)
        if earlier and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"classes is {classes}, which is not the same as on last call to partial_fit: {self.classes_}"
            )
        X = self._rows(X) if earlier else self._training_rows(X)
        chunk = targets_of(y, sample_weight, X.shape[0])
        if not (is_known := np.isin(chunk.classes, classes)).all():
            raise ValueError(f"the labels {chunk.classes[~is_known]} of y are not among the classes {classes}")
        targets = Targets(classes, np.searchsorted(classes, chunk.classes).view(np.uintp)[chunk.indices], chunk.weights)
        settings = self._settings(targets)
        if earlier and settings != self._fitted_settings:
            raise ValueError("the parameters have changed since the last fit; call fit, or start with a clone")
        with translated():
            model = Model.partial_fit(settings, earlier, native_rows(X), targets, check.thread_count(self.n_jobs))
        self._adopt(model, targets, X.dtype)
        return self

    def predict_joint_log_proba(self, X: Rows) -> Array:
        """ln p(row, class) for each row of X and each class."""
        return self._output("joint", X)


class GaussianNB(NaiveBayes):
    """Naive Bayes for continuous features, with the parameters of scikit-learn's."""

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9, n_jobs: int | None = None) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        smoothing = check.positive("var_smoothing", self.var_smoothing)
        return {"kind": "GaussianNb", "priors": check.priors("priors", self.priors), "smoothing": smoothing}

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        self.class_count_, self.class_prior_ = learnt["totals"], learnt["priors"]
        self.theta_, self.var_ = learnt["means"], learnt["variances"] + learnt["added"]
        self.epsilon_ = learnt["added"].max()


class DiscreteNaiveBayes(NaiveBayes):
    alpha: float
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
