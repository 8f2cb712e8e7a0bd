"""The benchmark problem at 32,768², from files to files. It needs 24 GiB and 30 GiB of disk."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bench_field import Problem
from harness import PROGRAM, Result, best_times, duration, peak_bytes

SIDE = 32768
TILE = 1024
TEN_STEPS = ("--method", "messenger", "--chains", 1, "--burn-in", 0, "--samples", 10)
JOBS = {"filter": ("filter",), "ten steps": ("sample", *TEN_STEPS, "--checkpoint-every", 3600)}


def model_in(folder: Path) -> tuple[object, ...]:
    noise, spectrum = folder / "noise.npy", folder / "spectrum.npy"
    return ("--noise-var", noise, "--spectrum", spectrum, "--boundary", "periodic")


def write_problem(folder: Path, side: int) -> None:
    """The mask repeats a tile's discs. The signal and the noise do not repeat."""
    cycles = np.array([1 / side, 1.0])
    np.save(folder / "spectrum.npy", np.column_stack([2 * np.pi * cycles, (cycles / 0.05) ** -2]))
    phase = np.linspace(0, 2 * np.pi, side, endpoint=False, dtype=np.float32)
    exponents = np.float32(0.5 * np.log(10)) * np.sin(phase)
    holes = np.tile(np.where(Problem((TILE, TILE)).mask, 1, np.nan), side // TILE).astype("f4")
    with (folder / "noise.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for row, height in enumerate(np.cos(phase)):
            file.write(np.exp(height * exponents) * holes[row % TILE])
    command = (PROGRAM, "field", "simulate", *model_in(folder), "-o", folder)
    subprocess.run([str(word) for word in command], check=True, capture_output=True)
    (folder / "signal.npy").unlink()
    os.sync()


def run(folder: Path, job: str) -> int:
    """Returns the peak of resident memory, with the pages of mapped files."""
    command, *options = JOBS[job]
    with tempfile.TemporaryDirectory(dir=folder) as results:
        output = Path(results, "out.npy" if command == "filter" else "out")
        return peak_bytes(
            PROGRAM,
            "field",
            command,
            folder / "data.npy",
            *model_in(folder),
            *options,
            "-o",
            output,
        )


def compare(small: Path, large: Path, job: str) -> Iterator[Result]:
    reference = best_times(partial(run, small, job), rounds=10)[0]
    peaks: list[int] = []
    seconds = best_times(lambda: peaks.append(run(large, job)), rounds=1)[0]
    ratio = seconds / reference / (SIDE / TILE) ** 2
    detail = f"{duration(seconds)} against {duration(reference)}"
    yield Result(f"large {job}, time a pixel", "1024x1024", ratio, 3, detail, at_most=True)
    yield Result(f"large {job}, memory", "GiB", peaks[0] / 2**30, 22, "peak", at_most=True)


def billion_pixels() -> Iterator[Result]:
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 22 * 2**30:
        print("field_large is skipped: it needs a machine of 24 GiB")
        return
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_problem(Path(small), TILE)
        write_problem(Path(large), SIDE)
        for job in JOBS:
            yield from compare(Path(small), Path(large), job)


BENCHMARKS = [billion_pixels]
