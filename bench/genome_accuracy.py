"""The genome system's accuracy on real strains that it was not trained on. Figures are percentages.

Each function yields Results; the benchmarks print them, and the tests hold them to their targets.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import genome_data as data
from harness import BUILD, Result
from skerry import genome

FOLDER = BUILD / "genome-data"


@cache
def references() -> dict[str, Path]:
    FOLDER.mkdir(exist_ok=True)
    return data.write_references(FOLDER)


@cache
def model(*absent: str, format: str = "fixed8") -> Path:
    genomes = {label: path for label, path in references().items() if label not in absent}
    return genome.train(genomes, FOLDER / f"{'-'.join([format, *absent])}.skg", format=format)


@cache
def other_strains(length: int, errors: float) -> tuple[list[bytes], NDArray[np.str_]]:
    rng = np.random.default_rng(length)
    count = 4000 if length < 1000 else 1000
    species = data.WITH_OTHER_STRAINS
    reads = [read for s in species for read in data.draw_species(s, count, length, errors, rng)]
    return reads, np.repeat(species, count)


def percent(name: str, hits: object, target: float | None, at_most: bool = False) -> Result:
    values = np.asarray(hits)
    figure = 100 * float(values.mean())
    return Result(f"genome.{name}", "the truth", figure, target, f"% of {values.size}", at_most)


def _correct(path: Path, length: int, errors: float) -> NDArray[np.bool_]:
    reads, truth = other_strains(length, errors)
    return np.asarray(genome.classify(path, sequences=reads, call_all=True).label == truth)


def reads() -> Iterator[Result]:
    size = model().stat().st_size / len(data.STRAINS)
    yield Result("genome.size", "5 KiB", size, 5120, "bytes a genome", at_most=True)
    for length, errors, target, by_default in (
        (50, 0, None, None),
        (150, 0, 77, None),
        (400, 0.1, None, None),
        (1000, 0.1, 92, None),
        (3000, 0, None, None),
        (10000, 0.1, 97, 90),
    ):
        name = f"{length} b, {errors:.0%} errors"
        yield percent(f"call-all right, {name}", _correct(model(), length, errors), target)
        sequences, truth = other_strains(length, errors)
        labels = genome.classify(model(), sequences=sequences).label
        yield percent(f"default right, {name}", labels == truth, by_default)
        wrong = (labels != truth) & (labels != "unclassified")
        yield percent(f"default wrong, {name}", wrong, 2, at_most=True)


def pacbio() -> Iterator[Result]:
    sequences = data.pacbio_reads()
    labels = genome.classify(model(), sequences=sequences, call_all=True).label
    yield percent("call-all right, PacBio", labels == "E_coli", 94)
    labels = genome.classify(model(), sequences=sequences).label
    yield percent("default right, PacBio", labels == "E_coli", None)
    yield percent("default wrong, PacBio", ~np.isin(labels, ["E_coli", "unclassified"]), 2, True)
    twenties = [sequences[first : first + 20] for first in range(0, 4000, 20)]
    for name, path, label in ("named", model(), "E_coli"), ("unknown", model("E_coli"), "unknown"):
        hits = [genome.identify(path, sequences=pool).label == label for pool in twenties]
        yield percent(f"PacBio pools {name}", hits, None)
    share = genome.identify(model(), sequences=sequences).shares["E_coli"]
    yield Result("genome.share of all PacBio reads", "the truth", 100 * share, None, "%")


def formats() -> Iterator[Result]:
    for name in "fixed8", "e4m3", "e5m2":
        losses = [
            _correct(model(format="float32"), *kind).mean()
            - _correct(model(format=name), *kind).mean()
            for kind in ((150, 0), (1000, 0.1), (10000, 0.1))
        ]
        yield Result(f"genome.loss of {name}", "float32", 100 * max(losses), 1, "points", True)


def foreign() -> Iterator[Result]:
    rng = np.random.default_rng(1)
    sources = data.non_bacterial()
    sources |= {f"random {gc:.0%} GC": data.random_bases(10**6, rng, gc) for gc in (0.3, 0.5, 0.65)}
    for length in 150, 1000, 10000:
        sets = {name: data.draw(bases, 1000, length, 0, rng) for name, bases in sources.items()}
        repeats = [(data.random_bases(1 + i % 30, rng) * length)[:length] for i in range(600)]
        sets["repeats"] = repeats + [data.with_errors(read, 0.05, rng) for read in repeats]
        for name, sequences in sets.items():
            called = genome.classify(model(), sequences=sequences).label != "unclassified"
            yield percent(f"called, {name}, {length} b", called, 2, at_most=True)


def pools() -> Iterator[Result]:
    rng = np.random.default_rng(2)
    named, unknown = [], []
    for species in data.STRAINS:
        for trial in range(40):
            pool = data.draw_species(species, 20, (5000, 10000)[trial % 2], 0.1, rng)
            named.append(genome.identify(model(), sequences=pool).label == species)
            unknown.append(genome.identify(model(species), sequences=pool).label == "unknown")
    yield percent("pools named", named, 99)
    yield percent("pools of an absent species unknown", unknown, 95)
