"""The package behaves in a Python process: threads, signals, forks and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import maxmargin as mm
from test_interface import X, Y

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests read /proc, and fork")


def noise(rows, columns):
    random = np.random.default_rng(0)
    return random.normal(size=(rows, columns)), random.integers(2, size=rows)


@pytest.fixture
def ctrl_c_raises():
    """A shell starts a background job with SIGINT ignored, and Python then installs no handler for it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (mm.SVC(C=100), (100_000, 50)),
        (mm.OneClassSVM(), (200_000, 50)),
        (mm.SVCGridSearchCV(mm.SVC(), {"C": [10, 100]}), (100_000, 50)),
        (mm.LinearDiscriminantAnalysis(), (5000, 4000)),
    ],
    ids=repr,
)
def test_another_thread_can_run_and_stop_a_long_fit(model, shape):
    rows, labels = noise(*shape)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, labels)
    assert not hasattr(model, "report_")
    assert mm.SVC().fit(X, Y).score(X, Y) > 0.9


def accuracy():
    return mm.SVC().fit(X, Y).score(X, Y)


def test_a_forked_child_can_fit():
    expected = accuracy()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(accuracy).get(timeout=60) == expected


@pytest.mark.parametrize(("variable", "n_jobs"), [("OMP_NUM_THREADS", None), ("RAYON_NUM_THREADS", -1), ("NONE", 1)])
def test_limits_on_threads_are_obeyed(variable, n_jobs):
    program = f"""
import os, maxmargin
before = len(os.listdir("/proc/self/task"))
maxmargin.SVC(n_jobs={n_jobs}).fit([[0], [1]], [0, 1]).predict([[2]])
assert len(os.listdir("/proc/self/task")) == before + 1
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {variable: "1"}, check=True)


def test_ten_thousand_fits_leak_nothing():
    def resident_after(fits):
        for at in range(fits):
            (mm.SVC, mm.GaussianNB, mm.LogisticRegression)[at % 3]().fit(X[45:55], Y[45:55])
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident_after(500)
    assert resident_after(10_000) - before < 1_000_000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_numpy_copies_no_dense_rows(dtype, order):
    rows, labels = noise(2000, 200)
    rows = np.asarray(rows, dtype, order)
    rows.flags.writeable = False
    tracemalloc.start()
    mm.GaussianNB().fit(rows, labels).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
