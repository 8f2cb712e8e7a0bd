"""Runs the benchmarks whose names hold the argument, and writes build/bench.json.

Each module bench_SYSTEM.py lists its benchmarks in BENCHMARKS: functions that yield Results.
A benchmark's name is "SYSTEM.function".
"""

import importlib
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from harness import BUILD, Result


def show(result: Result) -> None:
    target = (
        "" if result.target is None else f"{'<=' if result.at_most else '>='} {result.target:g}"
    )
    verdict = "" if result.met else "MISS"
    print(
        f"{result.name:<46} {result.ratio:>8.3g} {target:>8} {verdict:<4} "
        f"{result.peer}: {result.detail}",
        flush=True,
    )


def main() -> None:
    # Peers get more threads only where a benchmark gives them.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    results = []
    print(f"{'benchmark':<46} {'ratio':>8} {'target':>8}      peer")
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        for benchmark in importlib.import_module(path.stem).BENCHMARKS:
            if wanted in f"{path.stem.removeprefix('bench_')}.{benchmark.__name__}":
                for result in benchmark():
                    show(result)
                    results.append(asdict(result))
    if not results:
        sys.exit(f"no benchmark has '{wanted}' in its name")
    BUILD.mkdir(exist_ok=True)
    (BUILD / "bench.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
