"""How near `identify` comes to the shares of simulated mixtures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import genome_data as data
from genome_accuracy import model
from harness import Result
from skerry import genome

Draw = Callable[[str, int, int, float, np.random.Generator], list[bytes]]
KINDS = {"10 kb": (10000, 0.1), "850 b": (850, 0.15), "150 b": (150, 0.0)}
# The rules were chosen on samples of seeds below 100. Take a new one after any change to them.
SEED = 100
RELATIVES = [("E_coli", "K_pneumoniae"), ("M_leprae", "M_tuberculosis")]


@dataclass(frozen=True)
class Verdict:
    """`gap` is the largest error of a share that was given, or the distance outside a range.

    `boast` is the most by which a least share exceeds the truth.
    """

    gap: float
    boast: float
    phantom: bool
    withheld: bool


def judge(found: genome.Identification, truth: dict[str, float]) -> Verdict:
    named = found.shares.keys() | found.ranges.keys()
    # Only a result that is marked rough may count a known species as unknown.
    expected = {"unknown": 0.0}
    for label, share in truth.items():
        key = "unknown" if found.rough and label not in found.shares else label
        expected[key] = expected.get(key, 0) + share
    gaps = [abs(found.shares.get(label, 0) - share) for label, share in expected.items()]
    for label, (least, most) in found.ranges.items():
        gaps.append(max(least - truth.get(label, 0), truth.get(label, 0) - most))
    withheld = bool(truth.keys() - found.shares.keys())
    boasts = [least - truth.get(label, 0) for label, least in found.least_shares.items()]
    return Verdict(max(gaps), max([0, *boasts]), bool(named - truth.keys() - {"unknown"}), withheld)


def identify(
    path: Path,
    shares: dict[str, float],
    absent: Sequence[str],
    kind: str,
    rng: np.random.Generator,
    draw: Draw = data.draw_species,
) -> Verdict:
    """Of 3 Mb. At most one of the species may be absent from the model."""
    length, errors = KINDS[kind]
    reads = [
        read
        for species, share in shares.items()
        for read in draw(species, round(share * 3e6 / length), length, errors, rng)
    ]
    truth = {"unknown" if name in absent else name: share for name, share in shares.items()}
    return judge(genome.identify(path, sequences=reads), truth)


def random_shares(
    species: Iterable[str], absent: Sequence[str], size: int, rng: np.random.Generator
) -> dict[str, float]:
    present = [name for name in species if name not in absent]
    members = [*absent, *rng.choice(present, size - len(absent), replace=False)]
    shares = 0.1 + rng.dirichlet(np.ones(size)) * (1 - 0.1 * size)
    return dict(zip(members, shares, strict=True))


def summarise(name: str, verdicts: list[Verdict], target: float | None = 5) -> Iterator[Result]:
    gaps = [100 * verdict.gap for verdict in verdicts]
    detail = f"points at worst; {sum(gap <= 5 for gap in gaps)} of {len(gaps)} are within five, "
    detail += f"{sum(verdict.withheld for verdict in verdicts)} with a share withheld"
    yield Result(f"genome.mixtures, {name}", "the truth", max(gaps), target, detail, True)
    boast = 100 * max(verdict.boast for verdict in verdicts)
    yield Result(f"genome.least shares, {name}", "the truth", boast, 1, "points too high", True)
    phantoms = sum(verdict.phantom for verdict in verdicts)
    yield Result(f"genome.phantoms, {name}", "the truth", phantoms, 0, "samples", True)


def _mixtures(kind: str, trials: int) -> Iterator[Result]:
    rng = np.random.default_rng(SEED + 3)

    def verdicts(absent: tuple[str, ...], count: int) -> Iterator[Verdict]:
        for trial in range(count):
            shares = random_shares(data.STRAINS, absent, 2 + trial % 3, rng)
            yield identify(model(*absent), shares, absent, kind, rng)

    yield from summarise(f"{kind}, all known", list(verdicts((), 12)))
    one_absent = [verdict for name in data.STRAINS for verdict in verdicts((name,), trials)]
    yield from summarise(f"{kind}, one absent", one_absent)


def long_read_mixtures() -> Iterator[Result]:
    yield from _mixtures("10 kb", 12)


def noisy_read_mixtures() -> Iterator[Result]:
    yield from _mixtures("850 b", 6)


def short_read_mixtures() -> Iterator[Result]:
    yield from _mixtures("150 b", 6)


def single_species() -> Iterator[Result]:
    rng = np.random.default_rng(SEED + 4)
    verdicts = [
        identify(model(*absent), {species: 1}, absent, kind, rng)
        for kind in KINDS
        for species in data.STRAINS
        for absent in ((), (species,))
    ]
    yield from summarise("one species, known or absent", verdicts)


def absent_relatives() -> Iterator[Result]:
    """The hardest case, which shows how much of an absent species can hide behind its relative."""
    rng = np.random.default_rng(SEED + 5)
    for share in 0.1, 0.2, 0.3, 0.5:
        verdicts = [
            identify(model(absent), {absent: share, known: 1 - share}, [absent], kind, rng)
            for kind in KINDS
            for pair in RELATIVES
            for absent, known in (pair, pair[::-1])
        ]
        yield from summarise(f"{share:.0%} of an absent relative", verdicts, None)


BENCHMARKS = [long_read_mixtures, noisy_read_mixtures, short_read_mixtures]
BENCHMARKS += [single_species, absent_relatives]
