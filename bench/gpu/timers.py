"""What the GPU benchmarks share. They run from the GPU kit, whose programs are in its lib."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

LIB = Path(__file__).resolve().parent / "lib"

# JAX would otherwise take most of the GPU's memory from the programs that run beside it.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def run_timer(name: str, *arguments: object) -> Any:
    """Runs one of the kit's programs, and returns the JSON that it prints."""
    path = f"{LIB}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    command = [str(LIB / name), *(str(word) for word in arguments)]
    environment = os.environ | {"LD_LIBRARY_PATH": path}
    return json.loads(subprocess.check_output(command, env=environment))


def best_time(task: Callable[[], object], rounds: int = 5) -> float:
    """`task` must wait for the GPU. Its first call, which may compile, is not timed."""
    task()
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    return min(times)
