"""Times strings to a TF-IDF matrix beside scikit-learn's TfidfVectorizer, and checks that the matrices agree."""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import probe

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")
TARGET = 5.0
RUNS = 2


def documents() -> list[str]:
    """The paragraphs of the GNU Collaborative International Dictionary of English."""
    if not DICTIONARY.exists():
        raise SystemExit("the dictionary is missing: apt-get install dict-gcide")
    return gzip.decompress(DICTIONARY.read_bytes()).decode("latin-1").split("\n\n")


def main() -> int:
    texts = documents()
    program = probe.build("text", Path.cwd())
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(texts, file)
        file.flush()
        answer = json.loads(subprocess.check_output([program, file.name]))

    theirs = float("inf")
    for _ in range(RUNS):
        start = time.perf_counter()
        matrix = TfidfVectorizer().fit_transform(texts)
        theirs = min(theirs, time.perf_counter() - start)

    # A product with a vector whose entries all differ tests every value and its column.
    products = matrix @ np.sin(np.arange(matrix.shape[1]))
    error = float(np.abs(products - answer["products"]).max()) if answer["terms"] == matrix.shape[1] else np.inf
    ratio = theirs / answer["seconds"]
    print(f"{sum(map(len, texts)) / 1e6:.0f} MB in {len(texts)} documents, {matrix.shape[1]} terms; error {error:.1e}")
    print(f"text: maxmargin {answer['seconds']:.3f} s, scikit-learn {theirs:.3f} s, {ratio:.2f}x (target {TARGET})")
    return int(not error <= 1e-12 or ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
