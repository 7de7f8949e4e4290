"""What all estimators share: fitting, scoring and saving through a native model."""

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
