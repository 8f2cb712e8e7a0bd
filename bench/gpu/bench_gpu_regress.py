"""Regression on a GPU: against its memory bandwidth, CuPy, and the same machine's processors."""

from collections.abc import Callable, Iterator
from functools import partial

import cupy
import numpy as np

from harness import Result, duration
from timers import best_time, run_timer

GIGABYTES = 4
STORAGES = ("f8", "bf16", "f16", "f32", "f64")


def device_time(task: Callable[[], object], repeats: int = 10) -> float:
    def run() -> None:
        for _ in range(repeats):
            task()
        cupy.cuda.Device().synchronize()

    return best_time(run, 3) / repeats


def bandwidth() -> float:
    """The better of a read-only sum and a copy, which counts what it reads and what it writes."""
    values = cupy.random.random(GIGABYTES * 10**9 // 8)
    other = cupy.empty_like(values)
    copy = device_time(lambda: other.data.copy_from_device_async(values.data, values.nbytes))
    return float(values.nbytes / min(device_time(values.sum), copy / 2))


def steps() -> Iterator[Result]:
    limit = bandwidth()
    for case in run_timer("time_regress", "steps", GIGABYTES):
        rate = case["bytes"] / case["seconds"]
        shape = "symmetric" if case["symmetric"] else "full"
        name = f"regress Jacobi step, {STORAGES[case['storage']]} {shape} {case['size']}"
        detail = f"{rate / 1e9:.0f} against {limit / 1e9:.0f} GB/s"
        yield Result(name, "bandwidth", rate / limit, 0.85, detail)


def gram() -> Iterator[Result]:
    """In float64, with the rows on the GPU. Ours also centres and weights them."""
    for rows, columns in ((200000, 500), (32768, 4000)):
        x = cupy.random.standard_normal((rows, columns), np.float64)
        peer = device_time(partial(cupy.matmul, x.T, x), 3)
        ours = run_timer("time_regress", "gram", rows, columns)
        detail = f"{duration(ours)} against {duration(peer)}"
        yield Result(f"regress Gram matrix, {rows}x{columns}", "CuPy", peer / ours, None, detail)


def calls() -> Iterator[Result]:
    for name, (ours, cpu) in run_timer("time_regress", "calls").items():
        detail = f"{duration(ours)} against {duration(cpu)}"
        yield Result(f"regress {name}", "--device cpu", cpu / ours, None, detail)


BENCHMARKS = [steps, gram, calls]
