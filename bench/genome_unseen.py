"""The genome system on other species, strains and hosts than its constants were chosen on."""

import gzip
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

import genome_accuracy as accuracy
import genome_data as data
import genome_mixtures as mixtures
from genome_accuracy import FOLDER, percent
from harness import Result
from skerry import genome

SHARE = data.DOC.parent
SPECIES = {
    "B_japonicum": "NC_004463.gbk.gz",
    "R_denitrificans": "R_denitrificans.gbk",
    "unnamed_draft": "prokka_multicontig.gbk",
    "M_acetivorans": "Methanosarcina_acetivorans.gbk.gz",
    "M_maripaludis": "Methanococcus_maripaludis.gbk.gz",
    "M_thermautotrophicus": "Methanobacterium_thermoautotrophicum.gbk.gz",
    "T_kodakaraensis": "Thermococcus_kodakaraensis.gbk.gz",
}
STRAINS = {"E_coli": "bowtie/examples/genomes/*.gz", "K_pneumoniae": "kaptive/examples/*.fasta.gz"}
HOSTS = {"human X": "hs37chrXtrunc.fa.gz", "P. falciparum": "genome_1.fa.gz"}
BLOCK = 50000


@cache
def halves(species: str) -> tuple[bytes, bytes]:
    """Each species has one strain, so alternate blocks of it are for training and for testing."""
    name = SPECIES[species]
    text = min([*(SHARE / "cct").rglob(name), *(data.DOC / "cct").rglob(name)]).read_bytes()
    text = gzip.decompress(text) if name.endswith(".gz") else text
    records = re.findall(rb"\nORIGIN(.*?)\n//", text, re.DOTALL)
    bases = b"N".join(records).translate(None, b"0123456789 \r\n")
    blocks = [bases[first : first + BLOCK] for first in range(0, len(bases), BLOCK)]
    return b"N".join(blocks[::2]), b"N".join(blocks[1::2])


@cache
def host(name: str) -> bytes:
    fasta = gzip.decompress((data.DOC / "smalt/test/data" / HOSTS[name]).read_bytes())
    return data.joined(fasta).replace(b"N", b"")


@cache
def model(*absent: str) -> Path:
    """Of the eight usual species and the unseen ones."""
    genomes = dict(accuracy.references())
    for species in sorted(SPECIES.keys() - absent):
        genomes[species] = FOLDER / f"{species}.fasta"
        genomes[species].write_bytes(b">half\n" + halves(species)[0])
    return genome.train(genomes, FOLDER / f"{'-'.join(['unseen', *absent])}.skg")


def draw(
    source: str, count: int, length: int, errors: float, rng: np.random.Generator
) -> list[bytes]:
    if source in data.STRAINS:
        return data.draw_species(source, count, length, errors, rng)
    bases = host(source) if source in HOSTS else halves(source)[1]
    return data.draw(bases, count, length, errors, rng)


def unseen_reads() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    for kind, (length, errors) in mixtures.KINDS.items():
        reads = [read for species in SPECIES for read in draw(species, 500, length, errors, rng)]
        labels = genome.classify(model(), sequences=reads).label
        right = labels == np.repeat([*SPECIES], 500)
        yield percent(f"unseen, right, {kind}", right, 90 if length == 10000 else None)
        yield percent(f"unseen, wrong, {kind}", ~right & (labels != "unclassified"), 2, True)
        called = genome.classify(accuracy.model(), sequences=reads).label != "unclassified"
        yield percent(f"unseen, absent and called, {kind}", called, None)
        for name in HOSTS:
            calls = genome.classify(model(), sequences=draw(name, 2000, length, 0, rng))
            yield percent(f"unseen, {name} called, {kind}", calls.label != "unclassified", 2, True)


def unseen_pools() -> Iterator[Result]:
    rng = np.random.default_rng(1)
    named, unknown = [], []
    for species in SPECIES:
        for trial in range(40):
            pool = draw(species, 20, (5000, 10000)[trial % 2], 0.1, rng)
            named.append(genome.identify(model(), sequences=pool).label == species)
            unknown.append(genome.identify(model(species), sequences=pool).label == "unknown")
    yield percent("unseen, pools named", named, 99)
    yield percent("unseen, pools of an absent species unknown", unknown, 95)


def unseen_strains() -> Iterator[Result]:
    rng = np.random.default_rng(mixtures.SEED + 2)
    verdicts = []
    for species, pattern in STRAINS.items():
        for path in sorted(data.DOC.glob(pattern)):
            bases = data.joined(gzip.decompress(path.read_bytes()))
            for length, errors in mixtures.KINDS.values():
                reads = data.draw(bases, 3000000 // length, length, errors, rng)
                found = genome.identify(accuracy.model(), sequences=reads)
                verdicts.append(mixtures.judge(found, {species: 1}))
    yield from mixtures.summarise("unseen strains, alone", verdicts)


def unseen_mixtures() -> Iterator[Result]:
    rng = np.random.default_rng(mixtures.SEED + 3)
    for kind in mixtures.KINDS:
        verdicts = []
        for absent in (), *((species,) for species in SPECIES):
            for size in 2, 3, 4:
                shares = mixtures.random_shares(SPECIES, absent, size, rng)
                verdicts.append(mixtures.identify(model(*absent), shares, absent, kind, rng, draw))
        yield from mixtures.summarise(f"unseen species, {kind}", verdicts)


def host_mixtures() -> Iterator[Result]:
    rng = np.random.default_rng(mixtures.SEED + 4)
    for kind in mixtures.KINDS:
        verdicts = [
            mixtures.identify(accuracy.model(), {name: 0.8, species: 0.2}, [name], kind, rng, draw)
            for name in HOSTS
            for species in data.STRAINS
        ]
        yield from mixtures.summarise(f"80% host, {kind}", verdicts)


BENCHMARKS = [unseen_reads, unseen_pools, unseen_strains, unseen_mixtures, host_mixtures]
