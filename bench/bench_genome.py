"""The genome system against Kraken 2, ISA-L, the paper's algorithm, and the truth."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import genome_accuracy as accuracy
import genome_data as data
import genome_mixtures
import genome_unseen
from genome_accuracy import FOLDER
from harness import BUILD, PROGRAM, Result, best_times, duration, on_ranks, peak_bytes, run_json
from skerry import genome

KINDS = {"long": (10000, 0.1), "150 b": (150, 0.0)}
BASES = 200_000_000


def command(*words: object) -> Callable[[], object]:
    arguments = [str(word) for word in words]
    quiet = subprocess.DEVNULL
    return partial(subprocess.run, arguments, check=True, stdout=quiet, stderr=quiet)


def classify_words(model: Path, reads: Path, threads: int) -> list[object]:
    output = FOLDER / "calls.tsv"
    return [PROGRAM, "genome", "classify", model, reads, "-o", output, "--threads", threads]


def classify(model: Path, reads: Path, threads: int) -> Callable[[], object]:
    return command(*classify_words(model, reads, threads))


def reads_file(kind: str, bases: int = BASES) -> Path:
    """Simulated from strains that were not trained on, with qualities that vary."""
    length, errors = KINDS[kind]
    path = FOLDER / f"{length}-{bases}.fastq"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        species = data.WITH_OTHER_STRAINS
        count = bases // length // len(species)
        reads = [r for s in species for r in data.draw_species(s, count, length, errors, rng)]
        levels = b"FFFFFFFFFFFF::,#" if length < 1000 else bytes(range(36, 64))
        qualities = rng.choice(np.frombuffer(levels, np.uint8), 2**20 + 2 * length).tobytes()
        starts = rng.integers(0, 2**20, len(reads)).tolist()
        path.with_suffix(".part").write_bytes(
            b"".join(
                b"@SRR1.%d\n%s\n+\n%s\n" % (i, read, qualities[start : start + len(read)])
                for i, (read, start) in enumerate(zip(reads, starts, strict=True))
            )
        )
        path.with_suffix(".part").rename(path)
    return path


def gzipped(kind: str) -> Path:
    plain = reads_file(kind)
    path = plain.with_suffix(".fastq.gz")
    if not path.exists():
        command("igzip", "-3", "--keep", plain)()
    return path


def kraken_database() -> Path:
    folder = FOLDER / "kraken"
    if not (folder / "hash.k2d").exists():
        (folder / "taxonomy").mkdir(parents=True, exist_ok=True)
        taxa = {1: "root"} | dict(enumerate(data.STRAINS, start=2))
        nodes = (f"{i}\t|\t1\t|\t{'species' if i > 1 else 'no rank'}\t|\n" for i in taxa)
        names = (f"{i}\t|\t{name}\t|\t\t|\tscientific name\t|\n" for i, name in taxa.items())
        (folder / "taxonomy/nodes.dmp").write_text("".join(nodes))
        (folder / "taxonomy/names.dmp").write_text("".join(names))
        library = folder / "genomes.fasta"
        library.write_bytes(
            b"".join(
                b">s%d|kraken:taxid|%d\n%s\n" % (i, i, data.strain(strains[0]))
                for i, strains in enumerate(data.STRAINS.values(), start=2)
            )
        )
        command("kraken2-build", "--db", folder, "--add-to-library", library, "--no-masking")()
        command("kraken2-build", "--db", folder, "--build")()
    return folder


def ratio(name: str, peer: str, theirs: float, ours: float, target: float | None) -> Result:
    detail = f"{duration(theirs)} against {duration(ours)}, {BASES / ours / 1e6:.0f} Mbases/s"
    return Result(f"genome.{name}", peer, theirs / ours, target, detail)


def against_kraken() -> Iterator[Result]:
    for kind, target in ("long", 30), ("150 b", 10):
        reads, model = reads_file(kind), accuracy.model()
        peer = command("kraken2", "--db", kraken_database(), "--output", FOLDER / "k.tsv", reads)
        (theirs,) = best_times(peer, rounds=1)
        in_python = partial(genome.classify, model, reads, threads=1)
        ours, python = best_times(classify(model, reads, 1), in_python, rounds=3)
        yield ratio(f"classify, {kind}", "Kraken 2", theirs, ours, target)
        yield ratio(f"classify to arrays in Python, {kind}", "Kraken 2", theirs, python, None)


def threads() -> Iterator[Result]:
    for kind in KINDS:
        # The file is given five times, so that start-up is not a tenth of the time.
        words = [classify_words(accuracy.model(), reads_file(kind), n) for n in (1, 2)]
        tasks = [command(*w[:4], *w[4:5] * 5, *w[5:]) for w in words]
        one, two = best_times(*tasks)
        yield ratio(f"two threads, {kind}", "one thread", one / 5, two / 5, 1.8)


def ranks() -> Iterator[Result]:
    for kind in KINDS:
        words = classify_words(accuracy.model(), reads_file(kind), 1)
        words = [*words[1:4], *words[4:5] * 5, *words[5:]]
        one, two = best_times(*(command(*on_ranks(n), *words) for n in (1, 2)), rounds=3)
        yield ratio(f"two ranks, {kind}", "one rank", one / 5, two / 5, None)


def gzip() -> Iterator[Result]:
    for kind in KINDS:
        ours = [classify(accuracy.model(), gzipped(kind), n) for n in (1, 2)]
        theirs, one, two = best_times(command("igzip", "--test", gzipped(kind)), *ours)
        yield ratio(f"gzip, one thread, {kind}", "ISA-L alone", theirs, one, 0.8)
        yield ratio(f"gzip, two threads, {kind}", "ISA-L alone", theirs, two, 0.8)


def memory() -> Iterator[Result]:
    for kind in KINDS:
        peak = peak_bytes(*classify_words(accuracy.model(), gzipped(kind), 2))
        yield Result(f"genome.peak memory, {kind}", "32 MB", peak / 1e6, 32, "MB", at_most=True)


def paper_rings() -> Iterator[Result]:
    for neurons in 128, 1024:
        for name in "float16", "e4m3":
            times = run_json(BUILD / "bench/ring_baseline", neurons, name)
            for stage in "train", "search":
                theirs, ours = times[stage]
                detail = f"{duration(theirs)} against {duration(ours)}"
                title = f"genome.{stage}, {neurons} neurons, {name}"
                yield Result(title, "scalar float32", theirs / ours, 8, detail)


def thousand_model() -> Path:
    """Of 1,000 pieces of the eight genomes: enough to time, and no test of accuracy."""
    path = FOLDER / "thousand.skg"
    if not path.exists():
        pieces = FOLDER / "pieces"
        pieces.mkdir(parents=True, exist_ok=True)
        for species, strains in data.STRAINS.items():
            for i, piece in enumerate(
                data.draw(data.strain(strains[0]), 125, 50000, 0, np.random.default_rng(0))
            ):
                (pieces / f"{species}{i}.fasta").write_bytes(b">piece\n" + piece)
        genome.train(sorted(pieces.iterdir()), path)
    return path


def thousand_genomes() -> Iterator[Result]:
    bases = 20_000_000
    for kind in KINDS:
        reads = reads_file(kind, bases)
        (seconds,) = best_times(classify(thousand_model(), reads, 1), rounds=2)
        peak = peak_bytes(*classify_words(thousand_model(), reads, 1))
        detail = f"Mbases/s on one thread, in {peak / 1e6:.0f} MB"
        yield Result(f"genome.1,000 genomes, {kind}", "none", bases / seconds / 1e6, None, detail)


def count_instructions(sequences: list[bytes], harts: int, *options: object) -> Any:
    path = FOLDER / "sequences.txt"
    path.write_bytes(b"\n".join(sequences))
    script = BUILD.parent / "firmware/emulate.py"
    report = run_json(sys.executable, script, path, "--count", "--harts", harts, *options)
    return report["instructions"]


@cache
def firmware_stages(harts: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    image = genome.export(accuracy.model(), FOLDER / "model.image")
    reads = [r for s in data.STRAINS for r in data.draw_species(s, 32, 1000, 0.1, rng)]
    stages: dict[str, Any] = count_instructions(reads, harts, "--image", image)
    stages["classify"]["bases"] = sum(map(len, reads))
    slices = [data.random_bases(8 * 1024, rng) for _ in range(9)]
    stages |= count_instructions(slices, harts)
    stages["search by maps"] = count_instructions(slices, harts, "--split", "maps")["search"]
    stages["search"]["bases"] = len(slices[-1])
    return stages


def firmware() -> Iterator[Result]:
    alone = firmware_stages(1)
    theirs, ours = (alone[s]["longest_path"] / alone[s]["bases"] for s in ("search", "classify"))
    detail = f"{theirs:.0f} against {ours:.1f} instructions a base"
    yield Result("genome.firmware instructions", "the paper's search", theirs / ours, 100, detail)
    for harts, paper in (2, 1.98), (4, 3.79), (8, 6.83):
        for name, stage in firmware_stages(harts).items():
            gain = alone[name]["longest_path"] / stage["longest_path"]
            evenness = np.mean(stage["by_hart"]) / max(stage["by_hart"])
            detail = f"mean share {evenness:.1%} of the largest; the paper's chip gained {paper}"
            yield Result(f"genome.{harts} harts, {name}", "one hart", gain, None, detail)


BENCHMARKS = [against_kraken, threads, ranks, gzip, memory]
BENCHMARKS += [paper_rings, thousand_genomes, firmware]
BENCHMARKS += [accuracy.reads, accuracy.pacbio, accuracy.formats, accuracy.foreign, accuracy.pools]
BENCHMARKS += genome_mixtures.BENCHMARKS + genome_unseen.BENCHMARKS
