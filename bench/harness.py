"""What every benchmark shares: its result, and timing that is fair on a noisy machine."""

import json
import math
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUILD = Path(__file__).parents[1] / "build"
PROGRAM = BUILD / "skerry"


@dataclass
class Result:
    """`ratio` must reach `target`, or with `at_most` stay within it. No target means no claim."""

    name: str
    peer: str
    ratio: float
    target: float | None
    detail: str
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


def best_times(*tasks: Callable[[], object], rounds: int = 5) -> list[float]:
    """The least time of each task. They take turns, so that they meet the same disturbances."""
    best = [math.inf] * len(tasks)
    for _ in range(rounds):
        for index, task in enumerate(tasks):
            start = time.perf_counter()
            task()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def run_json(*command: object) -> Any:
    words = [str(word) for word in command]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def on_ranks(count: int) -> list[str]:
    """The words that start the program on that many ranks of this machine."""
    options = "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader"
    return ["mpirun", *options.split(), "-n", str(count), str(PROGRAM)]


def peak_bytes(*command: object) -> int:
    """A command's peak resident memory. GNU time starts it, so none of ours is counted."""
    words = ["/usr/bin/time", "--format=%M", *(str(word) for word in command)]
    report = subprocess.run(words, check=True, capture_output=True, text=True).stderr
    return 1024 * int(report.split()[-1])


def duration(seconds: float) -> str:
    unit, scale = next(
        (pair for pair in (("s", 1), ("ms", 1e-3), ("us", 1e-6)) if seconds >= pair[1]),
        ("ns", 1e-9),
    )
    return f"{seconds / scale:.3g} {unit}"
