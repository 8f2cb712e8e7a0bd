import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import genome_data as data
from genome_support import read_weights, small_model, some_reads
from skerry import genome

EMULATE = Path(__file__).parents[2] / "firmware" / "emulate.py"


def emulate(sequences, options):
    Path("sequences").write_bytes(b"".join(sequence + b"\n" for sequence in sequences))
    command = [sys.executable, EMULATE, "sequences", *options.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def report(sequences, options):
    result = emulate(sequences, options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("options", "unit", "harts"),
    [
        *(((), 2**-5, harts) for harts in (1, 2, 4, 8)),
        (("composition", 3, "e4m3"), 2**-13, 4),
        (("bases", 128, "e5m2"), 2**-24, 8),
    ],
)
def test_the_firmware_makes_the_hosts_calls(program, options, unit, harts):
    model = small_model(*options)
    size = program("genome export", model, "-o image")["bytes"]
    assert bool(options) == (size > 2 * 32768), "the other models must not fit in the two buffers"
    reads = [*some_reads(90, 200), *some_reads(3, 9000), b"", b"ACGT", b"GCTGGC" * 90]
    reads += [read[:400] + b"nn" + read[400:].lower() for read in some_reads()]
    calls = report(reads, f"--image image --harts {harts}")["calls"]
    host = genome.classify(model, sequences=reads)
    assert len(set(host.label)) > 2
    assert [call["label"] for call in calls] == list(host.label)
    assert [call["score"] * unit for call in calls] == list(host.score)
    best = genome.classify(model, sequences=reads, call_all=True).label
    assert [call["best"] for call in calls] == list(best)


def test_a_damaged_image_is_refused(program):
    image = bytearray(genome.export(small_model(), "image").read_bytes())
    image[-100] ^= 1
    Path("image").write_bytes(image)
    assert "damaged" in emulate([b"ACGTACGT"], "--image image").stderr


def fnv(contents):
    checksum = 0x811C9DC5
    for byte in contents:
        checksum = (checksum ^ byte) * 0x01000193 % 2**32
    return checksum


def host_slices(bases):
    """The 20,000 slices that the library draws for its first genome with seed 0."""

    def mix(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    state = mix(mix(mix(0) + 2))
    starts = (
        mix((state + i * 0x9E3779B97F4A7C15) % 2**64) % (len(bases) + 1) for i in range(1, 21000)
    )
    return b"".join([bases[i : i + 8] for i in starts if i + 8 <= len(bases)][:20000])


@pytest.mark.parametrize(("harts", "split", "neurons"), [(1, "maps", 300), (2, "neurons", 128)])
def test_the_firmware_trains_the_hosts_ring_and_searches_it(program, harts, split, neurons):
    rng = np.random.default_rng(0)
    bases, sample = data.random_bases(30000, rng), data.random_bases(8 * 200, rng)
    Path("a.fa").write_bytes(b">a\n" + bases)
    model = genome.train("a.fa", "model", encoding="bases", neurons=neurons, format="float16")
    weights = read_weights(model)[0]
    options = f"--harts {harts} --split {split} --neurons {neurons} --format float16"
    (ring,) = report([host_slices(bases), sample], options)["rings"]
    assert ring["checksum"] == fnv(weights.astype(np.float16).tobytes())
    vectors = np.array([0, 2, -1, -2])[np.frombuffer(sample, np.uint8) >> 1 & 3].reshape(-1, 1, 8)
    assert ring["distance"] == pytest.approx(np.abs(vectors - weights).sum(2).min(1).sum())


def test_harts_and_splits_do_not_change_the_papers_job(program):
    rng = np.random.default_rng(1)
    sequences = [data.random_bases(8 * 150, rng) for _ in range(6)]
    alone = report(sequences, "--harts 1 --format e4m3")["rings"]
    for options in "--harts 8", "--harts 4 --split maps":
        assert report(sequences, f"{options} --format e4m3")["rings"] == alone
