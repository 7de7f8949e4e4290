"""The benchmark's data sets, parsed once and kept in the cache folder."""

import gzip
import lzma
import os
import pickle
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import minmax_scale, normalize, scale

Matrix: TypeAlias = np.ndarray | sp.csr_matrix
Data = tuple[Matrix, np.ndarray]

CACHE = Path(os.environ["YARDSTICK_CACHE"])
DATA = Path(os.environ["YARDSTICK_DATA"])
FASHION = Path("/usr/share/datasets/fashion-mnist")


def svmlight(name: str) -> tuple[sp.csr_matrix, np.ndarray]:
    path = DATA / "svmlight" / name
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        x, y = load_svmlight_file(file)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return x, y


def dense(name: str, standardize: bool = False) -> Data:
    x, y = svmlight(name)
    return (scale(x.toarray()) if standardize else x.toarray()), y


def unit_rows(name: str) -> Data:
    x, y = svmlight(name)
    return normalize(x), y


def every(step: int, name: str) -> Data:
    x, y = load(name)
    return x[::step].copy(), y[::step]


def odd_against_even(name: str) -> Data:
    x, y = load(name)
    return x, y % 2


def fashion(classes: list[int]) -> Data:
    if not FASHION.exists():
        raise SystemExit("Fashion-MNIST is missing: apt-get install dataset-fashion-mnist")
    pixels = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784)
    y = np.frombuffer(labels, np.uint8, offset=8)
    keep = np.isin(y, classes)
    return x[keep] / 255.0, y[keep]


def spam() -> Data:
    table = np.loadtxt(DATA / "csv/spam.csv", str, delimiter=",", skiprows=1, quotechar='"')
    return scale(table[:, :-1].astype(float)), table[:, -1] == "spam"


def mlbench(name: str, label_column: int = -1) -> Data:
    """A data set of R's mlbench package, standardised."""
    if not shutil.which("Rscript"):
        raise SystemExit("mlbench is missing: apt-get install r-cran-mlbench")
    script = f'data({name}, package="mlbench"); write.csv({name}, row.names=FALSE)'
    lines = subprocess.check_output(["Rscript", "-e", script], text=True).splitlines()
    table = np.loadtxt(lines, str, delimiter=",", skiprows=1, quotechar='"')
    return scale(np.delete(table, label_column, axis=1).astype(float)), table[:, label_column]


def heart() -> Data:
    """The numeric columns, in their own units."""
    table = np.loadtxt(DATA / "csv/SAheart.csv", str, delimiter=",", skiprows=1, quotechar='"')
    return np.delete(table, [0, 5, 10], axis=1).astype(float), table[:, 10]


def in_unit_cube(name: str) -> Data:
    x, y = load(name)
    return minmax_scale(x), y


def checkers(rows: int) -> Data:
    """A board of 4 x 4 unit squares, with one label in fifty flipped."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, (rows, 2))
    return x, (x.astype(int).sum(axis=1) + (rng.random(rows) < 0.02)) % 2


def bent(rows: int, columns: int) -> Data:
    """Normal columns, and a noisy boundary that is not flat."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    return x, x[:, 0] + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=rows) > 0


def noisy_scores(rows: int) -> Data:
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.3
    return (rng.normal(size=rows) + y)[:, None], y


BUILDERS: dict[str, Callable[[], Data]] = {
    "a9a": lambda: svmlight("a9a.xz"),
    "w8a": lambda: svmlight("w8a.xz"),
    "ijcnn1": lambda: dense("ijcnn1.xz"),
    "cod-rna": lambda: dense("cod-rna.standardized.xz"),
    "normal-40": lambda: bent(4000, 40),
    "usps": lambda: dense("usps.xz"),
    "spam": spam,
    "shirts": lambda: fashion([0, 6]),
    "covtype-raw": lambda: dense("covtype.binary.xz"),
    "covtype": lambda: dense("covtype.binary.xz", standardize=True),
    "covtype-29k": lambda: every(20, "covtype"),
    "covtype-116k": lambda: every(5, "covtype"),
    "covtype-unit": lambda: in_unit_cube("covtype-raw"),
    "covtype-unit-116k": lambda: every(5, "covtype-unit"),
    "cod-rna-20k": lambda: every(3, "cod-rna"),
    "svmguide1": lambda: dense("svmguide1", standardize=True),
    "heart-raw": heart,
    "checkers-200k": lambda: checkers(200_000),
    "news20": lambda: unit_rows("news20.xz"),
    "news2": lambda: odd_against_even("news20"),
    "news2-5k": lambda: every(3, "news2"),
    "sector": lambda: unit_rows("sector.scale.xz"),
    "letter": lambda: mlbench("LetterRecognition", 0),
    "satellite": lambda: mlbench("Satellite"),
    "shuttle": lambda: mlbench("Shuttle"),
    "dna": lambda: mlbench("DNA"),
    "sonar": lambda: mlbench("Sonar"),
    "scores-10m": lambda: noisy_scores(10_000_000),
}


def load(name: str) -> Data:
    """Features, and labels renumbered 0, 1, ... in sorted order."""
    path = CACHE / "data" / f"{name}.pickle"
    if not path.exists():
        x, y = BUILDERS[name]()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((x, np.unique(y, return_inverse=True)[1])))
    return pickle.loads(path.read_bytes())
