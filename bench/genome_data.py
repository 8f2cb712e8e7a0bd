"""Real genomes and reads from Debian's example packages, and reads simulated from them."""

import gzip
import lzma
import re
import tarfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

DOC = Path("/usr/share/doc")
# The first strain of each species is the one to train on.
STRAINS = {
    "E_coli": ["MG1655-K12", "DH1"],
    "H_pylori": ["G27", "ELS37", "Gambia94_24", "Puno120", "SJM180"],
    "S_aureus": ["COL", "JKD6008", "N315", "RF122", "USA300_FPR3757"],
    "V_cholerae": ["O1_biovar", "H1", "O1_Inaba", "O395"],
    "K_pneumoniae": ["Klebs_HS11286", "Klebs_Kp1084", "MGH78578", "NTUH-K2044"],
    "M_tuberculosis": ["GCF_000195955.2_ASM19595v2_genomic"],
    "M_leprae": ["GCF_000195855.1_ASM19585v1_genomic"],
    "S_suis": ["SS_SC84"],
}
WITH_OTHER_STRAINS = [species for species, strains in STRAINS.items() if len(strains) > 1]
LETTERS = np.frombuffer(b"ACTG", np.uint8)


def joined(fasta: bytes) -> bytes:
    return re.sub(rb">.*", b"N", fasta).replace(b"\n", b"")


@cache
def strain(name: str) -> bytes:
    """Its contigs, with an N before each."""
    if name.startswith("GCF"):
        with tarfile.open(DOC / "kmer-examples/test_data.tar.gz") as archive:
            member = archive.extractfile(name + ".fna")
            assert member is not None
            return joined(member.read())
    if (path := DOC / f"kleborate/examples/data/{name}.fna.xz").exists():
        return joined(lzma.decompress(path.read_bytes()))
    paths = [*DOC.glob(f"ragout/examples/*/references/{name}.fasta.gz")]
    path = paths[0] if paths else DOC / f"abacas-examples/{name}.dna.gz"
    return joined(gzip.decompress(path.read_bytes()))


def write_references(folder: Path) -> dict[str, Path]:
    paths = {species: folder / f"{species}.fasta" for species in STRAINS}
    for species, path in paths.items():
        path.write_bytes(b">%s\n%s\n" % (species.encode(), strain(STRAINS[species][0])))
    return paths


def pacbio_reads() -> list[bytes]:
    """16,890 real reads of E. coli."""
    with tarfile.open(DOC / "wtdbg2-examples/selfSampleData.tar.gz", "r|gz") as archive:
        fastq = archive.extractfile(next(m for m in archive if m.name.endswith(".fastq")))
        assert fastq is not None
        return fastq.read().split(b"\n")[1::4]


def non_bacterial() -> dict[str, bytes]:
    human = Path("/usr/share/EMBOSS/test/embl/hum1.dat").read_bytes().split(b"\n")
    return {
        "human": b"".join(line[:70].replace(b" ", b"") for line in human if line[:5] == b" " * 5),
        "C. elegans": joined(Path("/usr/share/htslib-test/test/ce.fa").read_bytes()),
    }


def random_bases(length: int, rng: np.random.Generator, gc: float = 0.5) -> bytes:
    return rng.choice(LETTERS, length, p=[(1 - gc) / 2, gc / 2] * 2).tobytes()


def with_errors(bases: bytes, rate: float, rng: np.random.Generator) -> bytes:
    """Substitutions, deletions and insertions, in equal numbers."""
    letters = np.frombuffer(bases, np.uint8).copy()
    kinds = np.minimum(rng.random(len(letters), np.float32) * (3 / rate), 3).astype(np.uint8)
    changed = np.flatnonzero(kinds == 0)
    letters[changed] = LETTERS[((letters[changed] >> 1) + rng.integers(1, 4, len(changed))) % 4]
    places = np.flatnonzero(kinds[kinds != 1] == 2)
    return np.insert(letters[kinds != 1], places, rng.choice(LETTERS, len(places))).tobytes()


def draw(
    genome: bytes, count: int, length: int, errors: float, rng: np.random.Generator
) -> list[bytes]:
    reads = [genome[i : i + length] for i in rng.integers(0, len(genome) - length, count)]
    return [with_errors(read, errors, rng) for read in reads] if errors else reads


def draw_species(
    species: str, count: int, length: int, errors: float, rng: np.random.Generator
) -> list[bytes]:
    """Reads from the strains that are not trained on, if the species has any."""
    names = STRAINS[species][1:] or STRAINS[species]
    counts = rng.multinomial(count, [1 / len(names)] * len(names))
    return [
        read
        for name, share in zip(names, counts, strict=True)
        for read in draw(strain(name), share, length, errors, rng)
    ]


def fastq(reads: Iterable[bytes]) -> bytes:
    return b"".join(b"@r%d\n%s\n+\n%s\n" % (i, r, b"I" * len(r)) for i, r in enumerate(reads))
