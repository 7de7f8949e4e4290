"""Builds and runs probe/, a small program that uses the crate as any dependent would."""

import json
import os
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from cases import CACHE_MEGABYTES, FOLDS, RELEASE, Case
from datasets import CACHE, Matrix
from judge import Answer

SOURCE = Path(__file__).resolve().parent / "probe"
RUST_PEERS = SOURCE.with_name("rust")
TIME_LIMIT_SECONDS = 300


def build(job: str, crate: Path, folder: Path = CACHE / "probe") -> Path:
    """A plain release build: no target-cpu flag, because users will not set one."""
    for file in [SOURCE / "Cargo.toml.in", *SOURCE.rglob("*.rs")]:
        copy = folder / file.relative_to(SOURCE).as_posix().removesuffix(".in")
        text = file.read_text().replace("@CRATE@", str(crate))
        if not copy.exists() or copy.read_text() != text:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
    command = ["cargo", "build", "--quiet", "--release", "--target-dir", "target", "--bin", job]
    if subprocess.run(command, cwd=folder, check=False).returncode:
        raise SystemExit(f"{job}: the probe does not build against {crate}")
    return folder / "target/release" / job


def build_release(job: str, repository: Path) -> Path:
    crate = CACHE / f"crate-{RELEASE}"
    if not crate.exists():
        subprocess.run(["git", "clone", "--quiet", repository, crate], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=crate, check=True)
    return build(job, crate, CACHE / f"probe-{RELEASE}")


def build_rust_peers() -> Path:
    target = CACHE / "rust-peers"
    subprocess.run(["cargo", "build", "--quiet", "--release", "--target-dir", target], cwd=RUST_PEERS, check=True)
    return target / "release/rust-peers"


def run(
    program: Path, case: Case, x: Matrix, y: np.ndarray, *options: str, threads: int = 0, limit: int = TIME_LIMIT_SECONDS
) -> tuple[float, Answer]:
    """With no `threads`, on every core."""
    environment = {**os.environ, "RAYON_NUM_THREADS": str(threads)}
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
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=limit, env=environment)
    answer = json.loads(done.stdout.replace(b"null", b"NaN"))  # serde_json writes NaN and None as null
    return answer["seconds"], answer
