"""Times the package beside scikit-learn and, if it is installed, scikit-learn-intelex, with default parameters.

Each figure is the best of three runs. The last column is the share of our fit that is spent outside the crate.
"""

import importlib
import importlib.util
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

import maxmargin
from maxmargin._input import targets_of
from maxmargin._native import Model
from maxmargin._parameters import thread_count

# The module, the class, and the numbers of rows, columns and classes.
CASES = [
    ("svm", "SVC", 15_000, 50, 2),
    ("svm", "NuSVC", 8_000, 50, 4),
    ("svm", "LinearSVC", 200_000, 100, 2),
    ("linear_model", "LogisticRegression", 200_000, 100, 2),
    ("linear_model", "LogisticRegression", 50_000, 100, 10),
    ("discriminant_analysis", "LinearDiscriminantAnalysis", 200_000, 100, 4),
    ("naive_bayes", "GaussianNB", 500_000, 100, 4),
    ("neighbors", "KNeighborsClassifier", 50_000, 50, 4),
]
PREDICTED_ROWS = 10_000


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def fit_and_predict(model: Any, X: Any, y: Any) -> tuple[float, float]:
    return seconds(partial(model.fit, X, y)), seconds(partial(model.predict, X[:PREDICTED_ROWS]))


def peer(package: str, module: str, name: str) -> Any:
    if importlib.util.find_spec(package) and importlib.util.find_spec(f"{package}.{module}"):
        return getattr(importlib.import_module(f"{package}.{module}"), name, None)
    return None


def main() -> None:
    warnings.simplefilter("ignore")
    print(
        "| Estimator | Data | Fit | Lead over scikit-learn: fit, predict | Over intelex | In Python |\n"
        + "|---" * 6
        + "|"
    )
    for module, name, rows, columns, classes in CASES:
        X, y = make_classification(rows, columns, n_informative=20, n_classes=classes, random_state=0)
        X, model = scale(X), getattr(maxmargin, name)()
        own, leads = fit_and_predict(model, X, y), []
        targets = targets_of(y, None, rows)
        native = seconds(partial(Model.fit, model._settings(targets), X, targets, thread_count(None)))
        for kind in (peer(package, module, name) for package in ("sklearn", "sklearnex")):
            theirs = fit_and_predict(kind(), X, y) if kind else ()
            leads.append(", ".join(f"{other / ours:.1f}×" for other, ours in zip(theirs, own, strict=False)))
        data = f"{rows:,} × {columns}, {classes} classes"
        print(f"| `{name}` | {data} | {own[0]:.2f} s | {' | '.join(leads)} | {max(1 - native / own[0], 0):.0%} |")


if __name__ == "__main__":
    main()
