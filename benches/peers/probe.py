"""Builds and runs probe/, a small program that uses the crate as any dependent would."""

import json
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from cases import CACHE_MEGABYTES, FOLDS, Case
from datasets import CACHE, Matrix
from judge import Answer

SOURCE = Path(__file__).resolve().parent / "probe"
RUST_PEERS = SOURCE.with_name("rust")
BUILD = CACHE / "probe"
TIME_LIMIT_SECONDS = 300


def build(suite: str, crate: Path) -> Path:
    """A plain release build: no target-cpu flag, because users will not set one."""
    for file in [SOURCE / "Cargo.toml.in", *SOURCE.rglob("*.rs")]:
        copy = BUILD / file.relative_to(SOURCE).as_posix().removesuffix(".in")
        text = file.read_text().replace("@CRATE@", str(crate))
        if not copy.exists() or copy.read_text() != text:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
    command = ["cargo", "build", "--quiet", "--release", "--target-dir", "target", "--bin", suite]
    if subprocess.run(command, cwd=BUILD, check=False).returncode:
        raise SystemExit(f"{suite}: the probe does not build against this crate")
    return BUILD / "target/release" / suite


def build_rust_peers() -> Path:
    target = CACHE / "rust-peers"
    subprocess.run(["cargo", "build", "--quiet", "--release", "--target-dir", target], cwd=RUST_PEERS, check=True)
    return target / "release/rust-peers"


def run(program: Path, case: Case, x: Matrix, y: np.ndarray, *options: str) -> tuple[float, Answer]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        y.astype("<i4").tofile(folder / "labels")
        if not isinstance(x, np.ndarray):
            x.indptr.astype("<u8").tofile(folder / "row_starts")
            x.indices.astype("<u4").tofile(folder / "columns")
        (x if isinstance(x, np.ndarray) else x.data).astype("<f8").tofile(folder / "values")
        job = {**asdict(case), "shape": x.shape, "cache_megabytes": CACHE_MEGABYTES, "folds": FOLDS}
        (folder / "job.json").write_text(json.dumps(job))
        command = [str(program), *options, name]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=TIME_LIMIT_SECONDS)
    answer = json.loads(done.stdout.replace(b"null", b"NaN"))  # serde_json writes NaN and None as null
    return answer["seconds"], answer
