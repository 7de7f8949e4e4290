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

    def _fit(self, X: Rows, targets: Targets) -> Self:
        # Unlike the crate's `fit`, this keeps a class whose rows all weigh 0.
        earlier, settings = getattr(self, "_model", None), self._settings(targets)
        if earlier and settings != self._fitted_settings:
            raise ValueError("the parameters have changed since the last fit; call fit, or start with a clone")
        with translated():
            model = Model.partial_fit(settings, earlier, native_rows(X), targets, check.thread_count(self.n_jobs))
        self._adopt(model, targets, X.dtype)
        return self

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
        return self._fit(X, targets)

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def _settings(self, targets: Targets) -> Settings:
        equal = None if check.flag("fit_prior", self.fit_prior) else [1.0] * len(targets.classes)
        alpha = self.alpha if self.force_alpha else max(check.number("alpha", self.alpha, 0), MIN_ALPHA)
        priors = equal if self.class_prior is None else check.priors("class_prior", self.class_prior)
        return {"priors": priors, "smoothing": check.positive("alpha", alpha)}

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        self.class_count_, self.feature_count_ = learnt["totals"], learnt["counts"]
        with np.errstate(divide="ignore"):
            self.class_log_prior_ = np.log(learnt["priors"])

    def _smoothed_counts(self) -> tuple[Array, float]:
        check_is_fitted(self)
        alpha = self._fitted_settings["smoothing"]
        return self.feature_count_ + alpha, alpha


class MultinomialNB(DiscreteNaiveBayes):
    """Naive Bayes for counts, with the parameters of scikit-learn's."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _settings(self, targets: Targets) -> Settings:
        return super()._settings(targets) | {"kind": "MultinomialNb"}

    @property
    def feature_log_prob_(self) -> Array:
        """ln p(feature | class), with a row for each class."""
        counts, _ = self._smoothed_counts()
        return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)))


class BernoulliNB(DiscreteNaiveBayes):
    """Naive Bayes for features that are present or absent, with the parameters of scikit-learn's."""

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        cutoff = None if self.binarize is None else check.number("binarize", self.binarize, 0)
        return super()._settings(targets) | {"kind": "BernoulliNb", "binarize": cutoff}

    def _binary(self, X: Rows) -> Rows:
        if self.binarize is None and not np.isin(X.data if sparse.issparse(X) else X, (0, 1)).all():
            raise ValueError("binarize is None, but X has values other than 0 and 1; set binarize to a threshold")
        return X

    def _training_rows(self, X: Rows) -> Rows:
        return self._binary(super()._training_rows(X))

    def _rows(self, X: Rows) -> Rows:
        return self._binary(super()._rows(X))

    @property
    def feature_log_prob_(self) -> Array:
        """ln p(feature is present | class), with a row for each class."""
        counts, alpha = self._smoothed_counts()
        return np.asarray(np.log(counts / (self.class_count_[:, None] + 2 * alpha)))
