"""The k nearest neighbours."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from . import _parameters as check
from ._base import Classifier, Settings
from ._errors import translated
from ._input import Array, Rows, Targets, native_rows, targets_of
from ._native import Model


class KNeighborsClassifier(Classifier):
    """An exact vote among the nearest rows, by Euclidean or cosine distance, with the parameters of scikit-learn's."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _settings(self, targets: Targets) -> Settings:
        check.choice("metric_params", self.metric_params or None, None)
        if check.choice("metric", self.metric, "minkowski", "euclidean", "l2", "cosine") == "minkowski":
            check.choice("p", self.p, 2)
        return {
            "kind": "Knn",
            "n_neighbors": check.count("n_neighbors", self.n_neighbors),
            "weights": check.choice("weights", self.weights, "uniform", "distance", None) or "uniform",
            "metric": self.metric,
        }

    def _set_attributes(self, learnt: dict[str, Any], dtype: Any) -> None:
        self.effective_metric_ = "cosine" if self.metric == "cosine" else "euclidean"
        self.effective_metric_params_: dict[str, Any] = {}
        self.outputs_2d_ = False

    def fit(self, X: Rows, y: Any) -> Self:  # type: ignore[override]
        """Stores the rows of X and their labels y."""
        X = self._training_rows(X)
        self._training = X, targets_of(y, None, X.shape[0])
        self.n_samples_fit_ = X.shape[0]
        return self._fit(*self._training)

    def _training_data(self) -> tuple[Rows, Targets]:
        if not hasattr(self, "_training"):
            raise ValueError("a model from a file finds only its own n_neighbors, for the rows of an X; fit it again")
        return self._training

    def _model_of(self, neighbors: int) -> Model:
        check_is_fitted(self)
        if self._model.settings()["n_neighbors"] == neighbors:
            return self._model
        X, targets = self._training_data()
        settings = self._settings(targets) | {"n_neighbors": neighbors}
        return Model.fit(settings, native_rows(X), targets, check.thread_count(self.n_jobs))

    def _current_model(self) -> Model:
        # As in scikit-learn, n_neighbors can be changed after the fit.
        return self._model_of(check.count("n_neighbors", self.n_neighbors))

    def predict_proba(self, X: Rows) -> Array:
        """Each class's fraction of the votes, for each row of X."""
        return self._output("probabilities", X)

    def kneighbors(self, X: Rows = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and indices of the nearest training rows. Without X, those of each training row but itself."""
        check_is_fitted(self)
        count = check.count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        rows = self._training_data()[0] if X is None else self._rows(X)
        with translated():
            model = self._model_of(count + (X is None))
            distances, indices = model.neighbors(native_rows(rows), check.thread_count(self.n_jobs))
        if X is None:
            is_other = indices != np.arange(len(indices))[:, None]
            # A row with many copies may not be among its own neighbours.
            is_other[is_other.all(axis=1), -1] = False
            distances, indices = (values[is_other].reshape(-1, count) for values in (distances, indices))
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(self, X: Rows = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """The neighbours as a sparse matrix of ones or of distances, with a column for each training row."""
        distances, indices = self.kneighbors(X, n_neighbors)
        is_plain = check.choice("mode", mode, "connectivity", "distance") == "connectivity"
        values = np.ones(indices.size) if is_plain else distances.ravel()
        starts, columns = np.arange(0, indices.size + 1, indices.shape[1]), self._training_data()[0].shape[0]
        return sparse.csr_matrix((values, indices.ravel(), starts), shape=(len(indices), columns))
