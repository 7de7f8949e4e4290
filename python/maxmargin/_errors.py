"""Rewrites the crate's error messages in terms of Python's parameters."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Each phrase of the crate's with its replacement. Longer phrases come before those that they contain.
PHRASES = {
    ", or use Firth's fit (`with_firth`)": "",
    "as an `Imputer` in a `Pipeline` does": "as SimpleImputer in a Pipeline does",
    "an `Imputer`": "SimpleImputer",
    "read categories `with_reference_levels`": 'encode categories with OneHotEncoder(drop="first")',
    "at least two classes are needed": "y has only one class, and at least two are needed",
    "`with_max_iterations`": "max_iter to another value than its default",
    "`with_shrinkage`": "shrinkage",
    "`Solver::Auto`": 'solver="lbfgs"',
    "`Solver::NewtonCg`": 'solver="newton-cg"',
    "`Calibrated`": "CalibratedClassifierCV",
    "`LinearSvc`": "LinearSVC",
    "`Svc`": "SVC",
    "`Lda`": "LinearDiscriminantAnalysis",
    "`GaussianNb`": "GaussianNB",
    "`Knn`": "KNeighborsClassifier",
    "the iteration limit is": "max_iter is",
    "the tolerance is": "tol is",
    "the smoothing is": "alpha or var_smoothing is",
    "the cutoff is": "binarize is",
    "the shrinkage is": "shrinkage is",
    "the number of neighbours": "n_neighbors",
    "the number of components": "n_components",
    "of the features": "of X",
}
# A message with one of these phrases opens with scikit-learn's words, which users and its checks look for.
OPENINGS = {
    "of X is NaN": "Input X contains NaN: ",
    "a count cannot be negative": "Negative values in data passed to MultinomialNB: ",
}
PATTERN = re.compile("|".join(map(re.escape, PHRASES)))


def in_python(message: str) -> str:
    message = PATTERN.sub(lambda match: PHRASES[match[0]], message).replace("`", "")
    return "".join(opening for phrase, opening in OPENINGS.items() if phrase in message) + message


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(in_python(str(error))) from None
