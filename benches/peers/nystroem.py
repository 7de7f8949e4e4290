"""Times `Nystroem` beside scikit-learn's on covtype, and compares the accuracy of a linear model on each."""

import sys
import time
from pathlib import Path

from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression

import datasets
import probe
from cases import Case

CASE = Case("nystroem", "nystroem", "covtype-116k", c=8, gamma=0.03)
COMPONENTS = 1000
TARGET = 3.0
# Other landmarks alone move the accuracy by about this much.
ACCURACY_SLACK = 0.003
RUNS = 3


def main() -> int:
    x, y = datasets.load(CASE.data)
    seconds, answer = probe.run(probe.build(CASE.job, Path.cwd()), CASE, x, y)

    step = Nystroem(gamma=CASE.gamma, n_components=COMPONENTS, random_state=0).fit(x[::2])
    theirs = float("inf")
    for _ in range(RUNS):
        start = time.perf_counter()
        features = step.transform(x)
        theirs = min(theirs, time.perf_counter() - start)
    model = LogisticRegression(C=CASE.c, solver="newton-cholesky").fit(features[::2], y[::2])
    accuracy = model.score(features[1::2], y[1::2])

    print(f"accuracy on every second row: maxmargin {answer['accuracy']:.2%}, scikit-learn {accuracy:.2%}")
    print(f"nystroem: maxmargin {seconds:.3f} s, scikit-learn {theirs:.3f} s, {theirs / seconds:.2f}x (target {TARGET})")
    return int(answer["accuracy"] < accuracy - ACCURACY_SLACK or theirs / seconds < TARGET)


if __name__ == "__main__":
    sys.exit(main())
