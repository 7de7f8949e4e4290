"""Checks of the estimators' parameters. Each returns the value as the native module takes it."""

import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._input import Label, Targets

# A relative duality gap below this is lost in rounding.
MIN_GAP = 1e-13


def refusal(name: str, value: object, expected: str) -> ValueError:
    return ValueError(f"{name} is {value!r}; it must be {expected}")


def choice(name: str, value: Any, *options: object) -> Any:
    if np.ndim(value) != 0 or value not in options:
        raise refusal(name, value, ("one of " if len(options) > 1 else "") + ", ".join(map(repr, options)))
    return value


def flag(name: str, value: object) -> bool:
    return bool(choice(name, value, False, True))


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise refusal(name, value, f"a number from {low:g} to {high:g}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and float(value) > 0):
        raise refusal(name, value, "a positive number")
    return float(value)


def count(name: str, value: Any) -> int:
    if not (isinstance(value, Integral) and int(value) >= 1):
        raise refusal(name, value, "a whole number of at least 1")
    return min(int(value), 2**32 - 1)


def iteration_limit(max_iter: Any) -> int | None:
    return None if max_iter is None or max_iter == -1 else count("max_iter", max_iter)


def gap(tol: Any) -> float:
    """The duality gap that matches scikit-learn's bound on the gradient. Near the optimum it is its square."""
    return max(number("tol", tol, 0) ** 2, MIN_GAP)


def priors(name: str, given: Any) -> list[float] | None:
    if given is None:
        return None
    if np.ndim(given) != 1:
        raise refusal(name, given, "a list with a number for each class")
    return [number(f"an entry of {name}", prior, 0) for prior in np.asarray(given).tolist()]


def class_weights(given: Any, targets: Targets) -> str | list[tuple[Label, float]] | None:
    if not isinstance(given, Mapping):
        return None if choice("class_weight", given, None, "balanced") is None else "balanced"
    pairs = zip(targets.classes.tolist(), targets.labels, strict=True)
    known = [(label, number("a class_weight", given[name], 0)) for name, label in pairs if name in given]
    # A fold may lack a class. But an unknown key beside a class without a key is probably a misspelling.
    if len(known) < min(len(given), len(targets.labels)):
        raise ValueError(f"class_weight has the keys {list(given)}, but the classes are {targets.classes.tolist()}")
    return known


def thread_count(n_jobs: Any) -> int:
    """The number of threads. joblib limits its workers through OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise refusal("n_jobs", n_jobs, "None, or a whole number other than 0")
    if n_jobs is not None and int(n_jobs) > 0:
        return min(int(n_jobs), cores)
    limits = (os.environ.get(f"{name}_NUM_THREADS", "").split(",")[0].strip() for name in ("OMP", "RAYON"))
    allowed = min([cores, *(int(limit) for limit in limits if limit.isdecimal() and int(limit) > 0)])
    return allowed if n_jobs is None else max(allowed + 1 + int(n_jobs), 1)
