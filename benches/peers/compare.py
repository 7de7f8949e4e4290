"""Runs the crate and its peers on the same cases, judges every answer, and prints the ratios."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import datasets
import judge
import peers
import probe
from cases import CASES, OTHER_CASES, TARGETS, Case

RECORDED = json.loads((Path(__file__).resolve().parent / "recorded.json").read_text())


def print_rust_peers(case: Case, x: datasets.Matrix, y: np.ndarray, seconds: float) -> None:
    if not isinstance(x, np.ndarray) or y.max() > 1 or case.l1_ratio:
        return
    libraries = {"kernel": ["linfa"] if len(y) <= 15_000 else [], "logistic": ["linfa", "smartcore"]}
    for name in libraries.get(case.suite, []):
        try:
            theirs, answer = probe.run(probe.build_rust_peers(), case, x, y, name)
        except subprocess.SubprocessError as failure:
            print(f"{'':18} {name:29}did not finish: {failure}")
            continue
        error = judge.error(case, x, y, answer, RECORDED[case.name]["truth"])
        print(f"{'':18} {name:29}{theirs:9.4f} s  error {error:8.1e}  {theirs / seconds:.2f}x", flush=True)


def speed_up(case: Case, program: Path, which_peers: str) -> float | None:
    """Prints the case's rows. Returns the ratio to the fastest peer, or None for a wrong answer."""
    x, y = datasets.load(case.data)
    record = RECORDED[case.name]
    try:
        seconds, answer = probe.run(program, case, x, y)
    except subprocess.SubprocessError as failure:
        print(f"{case.name:18} FAILED: {failure}")
        return None
    error = judge.error(case, x, y, answer, record["truth"])
    right = error <= judge.allowed_error(case) and answer.get("converged", True)
    verdict = "" if right else f"  WRONG: must converge to {judge.allowed_error(case):.1e}"
    print(f"{case.name:18} {'maxmargin':29}{seconds:9.4f} s  error {error:8.1e}  {answer['peak_megabytes']} MB{verdict}")

    if which_peers == "rust":
        print_rust_peers(case, x, y, seconds)

    rivals = sorted(record["peers"].items(), key=lambda item: item[1]["seconds"])
    rivals = [rival for rival in rivals if rival[0] in peers.for_case(case, x, y)]
    times = []
    for name, setting in rivals if which_peers == "all" else rivals[:1]:
        theirs, their_error = setting["seconds"], setting["error"]
        if which_peers != "recorded":
            theirs, their_answer = peers.run(case, x, y, name, setting["tolerance"])
            their_error = judge.error(case, x, y, their_answer, record["truth"])
        times.append(theirs)
        print(f"{'':18} {name:29}{theirs:9.4f} s  error {their_error:8.1e}  {theirs / seconds:.2f}x", flush=True)
    return min(times) / seconds if right else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=TARGETS)
    parser.add_argument("cases", nargs="*", help="only these cases of the suite")
    parser.add_argument(
        "--peers", choices=["fastest", "all", "recorded", "rust"], default="fastest",
        help="'recorded' runs no peer and uses stored times: for tuning, never for quoting",
    )
    parser.add_argument("--other", action="store_true", help="the other data, which has no targets")
    args = parser.parse_args()
    pool = OTHER_CASES if args.other else CASES
    cases = [c for c in pool if c.suite == args.suite and (not args.cases or c.name in args.cases)]
    if not cases:
        parser.error("no such case in that suite")

    program = probe.build(args.suite, Path.cwd())
    results = [speed_up(case, program, args.peers) for case in cases]
    ratios = [ratio for ratio in results if ratio is not None]
    if len(ratios) < len(cases):
        print(f"{args.suite}: {len(cases) - len(ratios)} of {len(cases)} answers wrong")
        return 1
    mean, worst, target = geometric_mean(ratios), min(ratios), TARGETS[args.suite]
    if args.other:
        print(f"{args.suite} on other data: mean {mean:.2f}x, worst {worst:.2f}x")
        return 0
    print(f"{args.suite}: mean {mean:.2f}x (target {target.mean}), worst {worst:.2f}x (target {target.worst})")
    return int(mean < target.mean or worst < target.worst)


if __name__ == "__main__":
    sys.exit(main())
