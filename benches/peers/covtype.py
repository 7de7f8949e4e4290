"""Times an exact RBF SVM on four fifths of covtype, and checks its KKT conditions and its accuracy."""

import sys
from pathlib import Path

import numpy as np

import datasets
import judge
import probe
from cases import Case

CASE = Case("many-rows", "covtype-full", "covtype-unit", c=32, gamma=32)
MIN_ACCURACY = 0.96
TIME_LIMIT_SECONDS = 3600


def main() -> int:
    x, y = datasets.load(CASE.data)
    order = np.random.default_rng(0).permutation(len(y))
    x, y = x[order], y[order]
    seconds, answer = probe.run(probe.build("held-out", Path.cwd()), CASE, x, y, limit=TIME_LIMIT_SECONDS)
    training = len(y) - len(answer["labels"])
    error = judge.error(CASE, x[:training], y[:training], answer, {})
    accuracy = np.mean(answer["labels"] == y[training:])
    print(
        f"covtype: {seconds:.1f} s  error {error:.1e}  {answer['peak_megabytes']} MB; "
        f"accuracy {accuracy:.2%} on the other fifth, in {answer['predict_seconds']:.2f} s"
    )
    return int(not (answer["converged"] and error <= judge.allowed_error(CASE) and accuracy >= MIN_ACCURACY))


if __name__ == "__main__":
    sys.exit(main())
