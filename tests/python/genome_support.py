"""Small models for the genome tests, and a reader of the model file that follows its manual."""

import json
import struct
from functools import cache

import ml_dtypes
import numpy as np

import genome_data as data
from genome_accuracy import FOLDER
from skerry import genome

SPECIES = ["E_coli", "H_pylori", "S_aureus"]
FLOATS = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
FLOATS |= {"e5m2": ml_dtypes.float8_e5m2, "e4m3": ml_dtypes.float8_e4m3fn}


@cache
def small_references(length=200_000):
    FOLDER.mkdir(exist_ok=True)
    paths = {species: FOLDER / f"{species}-{length}.fasta" for species in SPECIES}
    for species, path in paths.items():
        path.write_bytes(b">part\n" + data.strain(data.STRAINS[species][0])[:length])
    return paths


@cache
def small_model(encoding="composition", neurons=None, format=None):
    path = FOLDER / f"small-{encoding}-{neurons}-{format}.skg"
    return genome.train(small_references(), path, encoding=encoding, neurons=neurons, format=format)


def some_reads(count=10, length=1500):
    rng = np.random.default_rng(0)
    return [read for s in SPECIES for read in data.draw_species(s, count, length, 0.03, rng)]


def reverse_complement(read):
    return read.translate(bytes.maketrans(b"ACGT", b"TGCA"))[::-1]


def read_weights(path):
    """As [genome, neuron, dimension], in float64."""
    contents = path.read_bytes()
    _, _, size = struct.unpack_from("<8sII", contents)
    description = json.loads(contents[16 : 16 + size])
    packed = contents[16 + size :][: description["weight_bytes"]]
    if (name := description["format"]) in FLOATS:
        weights = np.frombuffer(packed, FLOATS[name]).astype(float)
    else:
        bits = int(name.removeprefix("fixed"))
        width = -(-bits // 8)
        codes = (packed[i : i + width] for i in range(0, len(packed), width))
        weights = np.array([int.from_bytes(c, "little", signed=True) for c in codes]) / 2 ** (
            bits - 3
        )
    return weights.reshape(len(description["labels"]), description["neurons"], -1)
