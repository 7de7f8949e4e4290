"""Turns features, labels and weights into what the native module takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

Array = NDArray[Any]
Label = bool | int | float | str
# An array, a sparse matrix, a data frame or nested lists.
Rows = Any
# A dense array, or the shape, the row starts, the columns and the values of a CSR matrix.
NativeRows = Array | tuple[tuple[int, int], Array, Array, Array]

# The arguments of scikit-learn's check of X. The crate itself finds NaN and infinity, and says where they are.
CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
# The crate's limit, which also keeps the column indices within 32 bits.
MAX_COLUMNS = 100_000_000


def native_rows(X: Rows) -> NativeRows:
    """X, which has passed CHECKS. A dense array is copied only if it is misaligned."""
    if not sparse.issparse(X):
        return np.require(X, requirements="A")
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has more than {MAX_COLUMNS} columns; use fewer")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    columns = np.require(X.indices[: X.nnz], requirements=["A", "C"])
    columns = columns.view(np.uint32) if columns.dtype == np.int32 else columns.astype(np.uint32)
    return X.shape, X.indptr.astype(np.uintp), columns, np.require(X.data[: X.nnz], requirements=["A", "C"])


def from_native(rows: NativeRows) -> Rows:
    if not isinstance(rows, tuple):
        return rows
    shape, starts, columns, values = rows
    return sparse.csr_matrix((values, columns, starts), shape=shape)


def plain_labels(classes: Array) -> list[Label] | None:
    """The classes as a model file can hold them, or None if they are of another type, such as dates."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes.tolist()]
    is_plain = classes.dtype.kind not in "mM" and {type(label) for label in labels} in ({bool}, {int}, {float}, {str})
    return labels if is_plain else None


def native_labels(classes: Array) -> list[Label]:
    return plain_labels(classes) or list(range(len(classes)))


@dataclass
class Targets:
    """The sorted classes, the index of each row's class, and the rows' weights."""

    classes: Array
    indices: Array
    weights: Array | None

    @property
    def labels(self) -> list[Label]:
        return native_labels(self.classes)

    def totals(self) -> Array:
        """The total weight of each class that has any."""
        totals = np.bincount(self.indices.view(np.intp), self.weights).astype(np.float64)
        return totals[totals > 0]


def row_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {rows} rows")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be non-zero")
    return np.require(weights, requirements="A")


def encoded(y: Array) -> tuple[Array, Array]:
    """The sorted classes and each row's index among them. The usual labels need no sort of all rows."""
    if y.dtype.kind in "bi" and len(y) and int(y.max()) - int(y.min()) < len(y):
        offsets = y.astype(np.intp) - int(y.min())
        is_used = np.bincount(offsets) > 0
        indices = offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets]
        return (np.flatnonzero(is_used) + int(y.min())).astype(y.dtype), indices
    if y.dtype == object:
        try:
            classes = sorted(set(y))
        except TypeError:
            raise ValueError("y mixes labels of different types, or has missing values; label every row") from None
        index_of = {label: index for index, label in enumerate(classes)}
        return np.fromiter(classes, object), np.fromiter(map(index_of.__getitem__, y), np.intp, len(y))
    distinct = np.unique(y)
    return distinct, np.searchsorted(distinct, y)


def targets_of(y: Any, sample_weight: Any, rows: int) -> Targets:
    if y is None:
        raise ValueError("a classifier requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    check_consistent_length(range(rows), y)
    classes, indices = encoded(y)
    # Checking each class is enough, and far quicker, unless there are so many that y may be a regression target.
    check_classification_targets(y if 2 * len(classes) > rows else np.repeat(classes, 2))
    return Targets(classes, indices.view(np.uintp), row_weights(sample_weight, rows))
