"""Times an exact RBF SVM on four fifths of covtype beside the release, and checks its KKT conditions and its accuracy."""

import argparse
import sys
from pathlib import Path

import numpy as np

import datasets
import judge
import probe
from cases import Case

CASE = Case("many-rows", "covtype-full", "covtype-unit", c=32, gamma=32)
TARGET = 8.0
LEAST_ACCURACY = 0.96
TIME_LIMIT_SECONDS = 3600


def fit(name: str, program: Path) -> tuple[float, bool]:
    """Prints a row. Returns the seconds, and whether the answer is right."""
    x, y = datasets.load(CASE.data)
    order = np.random.default_rng(0).permutation(len(y))
    x, y = x[order], y[order]
    seconds, answer = probe.run(program, CASE, x, y, limit=TIME_LIMIT_SECONDS)
    training = len(y) - len(answer["labels"])
    error = judge.error(CASE, x[:training], y[:training], answer, {})
    accuracy = np.mean(answer["labels"] == y[training:])
    print(
        f"{name:10}{seconds:7.1f} s  error {error:.1e}  {answer['peak_megabytes']} MB; "
        f"accuracy {accuracy:.2%} on the other fifth, in {answer['predict_seconds']:.2f} s",
        flush=True,
    )
    return seconds, bool(answer["converged"] and error <= judge.allowed_error(CASE) and accuracy >= LEAST_ACCURACY)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="without the release, which takes many minutes")
    is_alone = parser.parse_args().alone
    seconds, is_right = fit("maxmargin", probe.build("held-out", Path.cwd()))
    if is_alone:
        return int(not is_right)
    ratio = fit("release", probe.build_release("held-out", Path.cwd()))[0] / seconds
    print(f"covtype: {ratio:.2f}x (target {TARGET})")
    return int(not is_right or ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
