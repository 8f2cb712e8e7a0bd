"""Which bacterial species reads come from. A research tool, not a diagnostic.

The options are those of `skerry genome`, and None stands for the program's default.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from skerry import _core
from skerry._job import FilePath, Progress, run
from skerry.errors import InputError

__all__ = ["Calls", "Identification", "classify", "evaluate", "export", "identify", "train"]

Files: TypeAlias = FilePath | Iterable[FilePath]
Genomes: TypeAlias = Mapping[str, Files] | Files


@dataclass(frozen=True)
class Calls:
    """One entry per read, in input order. The arrays are empty if the calls went to a file."""

    read: NDArray[np.object_]
    label: NDArray[np.object_]
    score: NDArray[np.float64]
    margin: NDArray[np.float64]
    kmers: NDArray[np.int64]
    summary: dict[str, Any]


@dataclass(frozen=True)
class Identification:
    """`label` has the largest of the `shares` of the bases, which include "unknown".

    A species whose share cannot be determined has its least and most in `ranges`, and counts
    as "unknown" in `shares`. If `rough`, "unknown" holds or may hold a species of the model.
    Labels that are as alike as strains are named together, as "A or B".
    """

    label: str
    shares: dict[str, float]
    mixture: bool
    rough: bool
    summary: dict[str, Any]

    @property
    def least_shares(self) -> dict[str, float]:
        """The rest of each species' share could be a close relative's that the model lacks."""
        return dict(self.summary["least_shares"])

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {label: (least, most) for label, (least, most) in self.summary["ranges"].items()}


def _paths(files: Files) -> list[FilePath]:
    return [files] if isinstance(files, str | os.PathLike) else list(files)


def _genome_files(genomes: Genomes) -> list[_core.GenomeFile]:
    labelled = genomes.items() if isinstance(genomes, Mapping) else [("", genomes)]
    try:
        return [
            _core.GenomeFile(label, path) for label, files in labelled for path in _paths(files)
        ]
    except TypeError:
        raise InputError("genomes are files, or a mapping from labels to files") from None


def _inputs(reads: Files | None, sequences: Iterable[str | bytes] | None) -> dict[str, object]:
    if reads is not None and sequences is None:
        return {"reads": _paths(reads)}
    if sequences is None or reads is not None:
        raise InputError("give either reads (files) or sequences (strings of bases)")
    listed = [sequences] if isinstance(sequences, str | bytes) else sequences
    return {"sequences": [s.decode("latin-1") if isinstance(s, bytes) else s for s in listed]}


def train(
    genomes: Genomes,
    output: FilePath,
    *,
    encoding: str | None = None,
    neurons: int | None = None,
    format: str | None = None,
    split: str | None = None,
    seed: int | None = None,
    plot: FilePath | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Path:
    """Writes a model of FASTA files, or of {label: file or files}, and returns its path."""
    options = {
        "genomes": _genome_files(genomes),
        "output": output,
        "encoding": encoding,
        "neurons": neurons,
        "format": format,
        "split": split,
        "seed": seed,
        "plot": plot,
        "device": device,
    }
    run(_core.genome_train, _core.GenomeRequest(), options, threads, progress)
    return Path(output)


def classify(
    model: FilePath,
    reads: Files | None = None,
    *,
    sequences: Iterable[str | bytes] | None = None,
    paired: bool = False,
    call_all: bool = False,
    output: FilePath | None = None,
    report: FilePath | None = None,
    plot: FilePath | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Calls:
    """Calls each read of the files, or each of the sequences. With `output`, streams to a TSV."""
    options = _inputs(reads, sequences) | {"model": model, "paired": paired, "call_all": call_all}
    options |= {"output": output, "report": report, "plot": plot, "device": device}
    summary, arrays = run(_core.genome_classify, _core.GenomeRequest(), options, threads, progress)
    outcome, score, margin, kmers = np.asarray(arrays.get("calls", np.empty((0, 4))), np.float64).T
    labels = np.array([*summary["counts"], "unclassified"], dtype=object)
    names = np.array(summary.pop("names", "").split("\n")[:-1], dtype=object)
    return Calls(
        names, labels[outcome.astype(np.intp)], score, margin, kmers.astype(np.int64), summary
    )


def identify(
    model: FilePath,
    reads: Files | None = None,
    *,
    sequences: Iterable[str | bytes] | None = None,
    paired: bool = False,
    seed: int | None = None,
    output: FilePath | None = None,
    report: FilePath | None = None,
    plot: FilePath | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Identification:
    """Judges all the reads together: one species, a mixture, or "unknown"."""
    options = _inputs(reads, sequences) | {"model": model, "paired": paired, "seed": seed}
    options |= {"output": output, "report": report, "plot": plot, "device": device}
    summary, _ = run(_core.genome_identify, _core.GenomeRequest(), options, threads, progress)
    return Identification(
        summary["label"], summary["shares"], summary["mixture"], summary["rough"], summary
    )


def evaluate(
    genomes: Genomes,
    output: FilePath,
    *,
    test: Genomes = (),
    read_length: int | None = None,
    error_rate: float | None = None,
    seed: int | None = None,
    plot: FilePath | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Writes a folder of errors by format and size. The rows are under "trials" and "paper"."""
    options = {
        "genomes": _genome_files(genomes),
        "test": _genome_files(test),
        "output": output,
        "read_length": read_length,
        "error_rate": error_rate,
        "seed": seed,
        "plot": plot,
        "device": device,
    }
    return run(_core.genome_evaluate, _core.GenomeRequest(), options, threads, progress)[0]


def export(model: FilePath, output: FilePath, *, threads: int | None = None) -> Path:
    """Writes the image of a model that the RISC-V firmware reads, and returns its path."""
    options = {"model": model, "output": output}
    run(_core.genome_export, _core.GenomeRequest(), options, threads, None)
    return Path(output)
