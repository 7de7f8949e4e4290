"""Runs the crate and its peers on the same cases, judges every answer, and prints the ratios."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import datasets
import judge
import peers
import probe
from cases import BESIDE_RELEASE, CASES, NO_SLOWER, OTHER_CASES, TARGETS, THREAD_CASES, Case

RECORDED = json.loads((Path(__file__).resolve().parent / "recorded.json").read_text())

Rival = tuple[str, float, float]  # its name, seconds and error


def rivals(suite: str, case: Case, which_peers: str) -> Iterator[Rival]:
    x, y = datasets.load(case.data)
    record = RECORDED.get(case.name, {})

    def judged(name: str, seconds: float, answer: judge.Answer) -> Rival:
        return name, seconds, judge.error(case, x, y, answer, record.get("truth", {}))

    if suite == "threads":
        yield judged("one thread", *probe.run(probe.build(case.job, Path.cwd()), case, x, y, threads=1))
    elif suite in BESIDE_RELEASE or which_peers == "release":
        kept = datasets.CACHE / f"release-{case.name}.json"
        if which_peers != "recorded" or not kept.exists():
            rival = judged("release", *probe.run(probe.build_release(case.job, Path.cwd()), case, x, y))
            kept.write_text(json.dumps(rival))
        yield tuple(json.loads(kept.read_text()))
    else:
        ranked = sorted(record["peers"].items(), key=lambda item: item[1]["seconds"])
        ranked = [peer for peer in ranked if peer[0] in peers.for_case(case, x, y)]
        for name, setting in ranked if which_peers == "all" else ranked[:1]:
            if which_peers == "recorded":
                yield name, setting["seconds"], setting["error"]
            else:
                yield judged(name, *peers.run(case, x, y, name, setting["tolerance"]))


def print_rust_peers(case: Case, x: datasets.Matrix, y: np.ndarray, seconds: float) -> None:
    if not isinstance(x, np.ndarray) or y.max() > 1 or case.l1_ratio:
        return
    libraries = {"kernel": ["linfa"] if len(y) <= 15_000 else [], "logistic": ["linfa", "smartcore"]}
    for name in libraries.get(case.suite, []):
        try:
            theirs, answer = probe.run(probe.build_rust_peers(), case, x, y, name)
        except subprocess.SubprocessError as failure:
            print(f"{'':20} {name:29}did not finish: {failure}")
            continue
        error = judge.error(case, x, y, answer, RECORDED[case.name]["truth"])
        print(f"{'':20} {name:29}{theirs:9.4f} s  error {error:8.1e}  {theirs / seconds:.2f}x", flush=True)


def speed_up(suite: str, case: Case, which_peers: str) -> float | None:
    """Prints the case's rows. Returns the ratio to the fastest rival, or None for a wrong answer."""
    x, y = datasets.load(case.data)
    program = probe.build(case.job, Path.cwd())
    try:
        seconds, answer = probe.run(program, case, x, y, threads=2 if suite == "threads" else 0)
    except subprocess.SubprocessError as failure:
        print(f"{case.name:20} FAILED: {failure}")
        return None
    error = judge.error(case, x, y, answer, RECORDED.get(case.name, {}).get("truth", {}))
    right = error <= judge.allowed_error(case) and answer.get("converged", True)
    verdict = "" if right else f"  WRONG: must converge to {judge.allowed_error(case):.1e}"
    print(f"{case.name:20} {'maxmargin':29}{seconds:9.4f} s  error {error:8.1e}  {answer['peak_megabytes']} MB{verdict}")

    if which_peers == "rust":
        print_rust_peers(case, x, y, seconds)

    times = []
    for name, theirs, their_error in rivals(suite, case, which_peers):
        times.append(theirs)
        print(f"{'':20} {name:29}{theirs:9.4f} s  error {their_error:8.1e}  {theirs / seconds:.2f}x", flush=True)
    return min(times) / seconds if right else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*TARGETS, *BESIDE_RELEASE])
    parser.add_argument("cases", nargs="*", help="only these cases of the suite")
    parser.add_argument(
        "--peers", choices=["fastest", "all", "recorded", "release", "rust"], default="fastest",
        help="'recorded' runs no peer and uses stored times: for tuning, never for quoting",
    )
    parser.add_argument("--other", action="store_true", help="the other data, which has no targets")
    args = parser.parse_args()
    pool = OTHER_CASES if args.other else CASES
    cases = [c for c in pool if (c.name in THREAD_CASES if args.suite == "threads" else c.suite == args.suite)]
    cases = [c for c in cases if not args.cases or c.name in args.cases]
    if not cases:
        parser.error("no such case in that suite")

    results = [speed_up(args.suite, case, args.peers) for case in cases]
    ratios = [ratio for ratio in results if ratio is not None]
    if len(ratios) < len(cases):
        print(f"{args.suite}: {len(cases) - len(ratios)} of {len(cases)} answers wrong")
        return 1
    mean, worst = geometric_mean(ratios), min(ratios)
    target = NO_SLOWER if args.peers == "release" else TARGETS.get(args.suite, NO_SLOWER)
    if args.other:
        print(f"{args.suite} on other data: mean {mean:.2f}x, worst {worst:.2f}x")
        return 0
    print(f"{args.suite}: mean {mean:.2f}x (target {target.mean}), worst {worst:.2f}x (target {target.worst})")
    return int(mean < target.mean or worst < target.worst)


if __name__ == "__main__":
    sys.exit(main())
