"""A grid search for kernel SVMs whose candidates share their work."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._errors import in_python, translated
from ._input import Array, Label, Rows, Targets, native_rows, targets_of
from ._native import search
from ._svm import KernelClassifier

# scikit-learn computes these metrics for the class with the label 1.
OF_LABEL_1 = "f1", "precision", "recall", "average_precision"
OTHER_METRICS = "accuracy", "balanced_accuracy", "roc_auc", "f1_macro", "f1_weighted", "matthews_corrcoef"


def metric(scoring: Any, targets: Targets) -> tuple[str, Label | None]:
    """The name of the metric, and its positive class if it has one."""
    if check.choice("scoring", scoring, None, *OTHER_METRICS, *OF_LABEL_1) not in OF_LABEL_1:
        return scoring or "accuracy", None
    classes = targets.classes.tolist()
    if len(classes) != 2 or 1 not in classes:
        raise ValueError(f"scoring={scoring!r} needs two classes, one of them 1, but they are {classes}; try f1_macro")
    return scoring, targets.labels[classes.index(1)]


def fold_of_each_row(splits: Any, rows: int) -> list[int]:
    folds = np.full(rows, -1)
    for fold, (training, test) in enumerate(splits):
        if len(training) + len(test) != rows or (folds[test] >= 0).any():
            break
        folds[test] = fold
    else:
        if (folds >= 0).all():
            return list(folds.tolist())
    raise ValueError("cv must test each row once and train on the others, as KFold does; or use GridSearchCV")


class SVCGridSearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """GridSearchCV for an SVC or a NuSVC. Candidates share kernel values, and start from one another's solutions.

    `scoring` is a name, such as "roc_auc". `cv` must test each row once. The best candidate is always refitted.
    """

    def __init__(
        self,
        estimator: KernelClassifier,
        param_grid: Any,
        *,
        scoring: str | None = None,
        n_jobs: int | None = None,
        cv: Any = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.cv = cv

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-validates each candidate, and refits the best. The weights count in the fits and in the scores."""
        if not isinstance(self.estimator, KernelClassifier):
            raise check.refusal("estimator", self.estimator, "maxmargin's SVC or NuSVC")
        grid = list(ParameterGrid(self.param_grid))
        candidates = [clone(self.estimator).set_params(**params) for params in grid]
        if not candidates or any(callable(candidate.kernel) for candidate in candidates):
            raise ValueError('param_grid needs a candidate, and kernel cannot be a function; use "precomputed"')
        rows = clone(candidates[0])._training_rows(X)
        targets = targets_of(y, sample_weight, rows.shape[0])
        labels = targets.classes[targets.indices]
        folds = fold_of_each_row(check_cv(self.cv, labels, classifier=True).split(rows, labels, groups), len(labels))
        for candidate in candidates:
            candidate.n_features_in_ = rows.shape[1]
        # Probabilities change no score, so only the winner is calibrated.
        settings = [candidate._settings(targets) | {"probability": False} for candidate in candidates]
        threads = check.thread_count(self.estimator.n_jobs if self.n_jobs is None else self.n_jobs)
        with translated():
            outcomes, ranking, model = search(
                settings, native_rows(rows), targets, folds, metric(self.scoring, targets), threads
            )
        self.n_splits_, self.best_index_ = max(folds) + 1, ranking[0]
        self._set_results(grid, outcomes)
        best = candidates[self.best_index_]
        if best._has_probabilities():
            best.fit(X, y, sample_weight)
        else:
            best._training_rows(X)
            best._adopt(model, targets, rows.dtype)
        self.best_estimator_, self.classes_, self.n_features_in_ = best, best.classes_, rows.shape[1]
        return self

    def _set_results(self, grid: list[dict[str, Any]], outcomes: list[Any]) -> None:
        scores = np.full((len(grid), self.n_splits_), np.nan)
        means = np.array([mean for _, mean, _ in outcomes], np.float64)
        for params, row, (values, _, error) in zip(grid, scores, outcomes, strict=True):
            if error:
                warnings.warn(f"{params} failed: {in_python(error)}", FitFailedWarning, stacklevel=3)
            elif len(values) == len(row):
                row[:] = values
        costs = np.nan_to_num(-means, nan=np.inf)
        self.cv_results_: dict[str, Any] = {"params": grid}
        for name in sorted({name for params in grid for name in params}):
            values = np.fromiter((params.get(name) for params in grid), object)
            self.cv_results_[f"param_{name}"] = np.ma.masked_array(values, [name not in params for params in grid])
        self.cv_results_ |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
        self.cv_results_ |= {"mean_test_score": means, "std_test_score": scores.std(axis=1)}
        self.cv_results_["rank_test_score"] = np.searchsorted(np.sort(costs), costs) + 1
        self.best_params_, self.best_score_ = grid[self.best_index_], float(means[self.best_index_])

    def _best(self) -> KernelClassifier:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_  # type: ignore[no-any-return]

    def predict(self, X: Rows) -> Array:
        """The best candidate's class for each row of X."""
        return self._best().predict(X)

    def decision_function(self, X: Rows) -> Array:
        """The best candidate's scores for the rows of X."""
        return self._best().decision_function(X)

    @available_if(lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), "predict_proba"))
    def predict_proba(self, X: Rows) -> Array:
        """The best candidate's probabilities for the rows of X. It needs `probability=True`."""
        return np.asarray(self._best().predict_proba(X))

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """The best candidate's value of `scoring` on X and y."""
        return float(get_scorer(self.scoring or "accuracy")(self._best(), X, y, sample_weight=sample_weight))
