"""The genome search on a GPU against the same machine's cores, on random DNA."""

import filecmp
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness import Result, best_times, duration
from timers import run_timer

LETTERS = np.frombuffer(b"ACGT", np.uint8)
FILE_BASES = 60_000_000


def random_bases(count: int, seed: int) -> bytes:
    return bytes(LETTERS[np.random.default_rng(seed).integers(0, 4, count, np.uint8)])


def skerry(*words: object) -> Any:
    return run_timer("skerry", "genome", *words, "--json", "--quiet")


def train(folder: Path, genomes: int) -> Path:
    paths = [folder / f"{i}.fasta" for i in range(genomes)]
    for i, path in enumerate(paths):
        path.write_bytes(b">g\n" + random_bases(21000, i))
    skerry("train", *paths, "-o", folder / "model")
    return folder / "model"


def write_reads(path: Path, length: int) -> Path:
    bases, marks = random_bases(FILE_BASES, 0), b"I" * length
    starts = range(0, FILE_BASES, length)
    path.write_bytes(
        b"".join(b"@r%d\n%s\n+\n%s\n" % (i, bases[i : i + length], marks) for i in starts)
    )
    return path


def compare(name: str, model: Path, reads: Path, copies: int) -> Iterator[Result]:
    times = run_timer("time_genome_search", model, reads)
    for key, title in ("resident", "kernels"), ("copied", "kernels and copies"):
        ours, theirs = (times["bases"] / times[k] / 1e9 for k in (key, "core"))
        detail = f"{ours:.3g} against {theirs:.3g} Gbases/s, on the {times['gpu']}"
        yield Result(f"gpu.{title}, {name}", "one core", ours / theirs, None, detail)
    tables = {device: model.with_name(device) for device in ("cpu", "cuda")}
    words = ["classify", model, *[reads] * copies]
    tasks = [partial(skerry, *words, "-o", path, "--device", d) for d, path in tables.items()]
    cpu, gpu = best_times(*tasks, rounds=2)
    assert filecmp.cmp(tables["cpu"], tables["cuda"], shallow=False)
    detail = f"{duration(cpu)} against {duration(gpu)}, for {copies * FILE_BASES / 1e9} Gbases"
    cores = f"{len(os.sched_getaffinity(0))} cores"
    yield Result(f"gpu.classify, {name}", cores, cpu / gpu, None, detail)


def search() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {length: write_reads(folder / f"reads{length}", length) for length in (10000, 150)}
        for genomes in 8, 1000:
            model = train(folder, genomes)
            for length, reads in files.items():
                yield from compare(f"{genomes} genomes, {length} b", model, reads, 15)


BENCHMARKS = [search]
