"""Seeded damage to the fuzzer's seeds gives a result or one of our errors, through whole jobs."""

import contextlib
import random
from pathlib import Path

import numpy as np
import pytest

from skerry import ConvergenceError, InputError, field, genome, lens, radio, regress

SEEDS = Path(__file__).parents[1] / "fuzz" / "seeds"
TOKENS = b'" , ; # : - . e 0 [ ] nan 1e400 99999999999 \t \r \n \0 \xff'.split(b" ")


def predict(model):
    model.with_name("new.csv").write_text("dose,site,age\n1,north,30\n")
    return regress.predict(model, model.with_name("new.csv"))


def map_catalogue(path):
    model = {"spectrum": [[100, 1e-7], [1e4, 1e-10]], "pixel_size": "0.03deg"}
    return lens.map(catalogue=path, samples=0, threads=1, **model)


def classify(reads):
    return genome.classify(SEEDS / "genome_model" / "stored.skg", reads, threads=1)


JOBS = {
    "catalogue": map_catalogue,
    "libsvm": lambda path: regress.fit(path, lambda_count=2),
    "npy": lambda path: field.filter(path, noise_var=1, power_map=1),
    "regression_model": predict,
    "sequences": classify,
    "source_list": lambda path: radio.simulate(path, antennas=3, times=1, channels=1),
    "table": lambda path: regress.fit(path, "y", lambda_count=2),
    "text": lambda path: field.filter(np.eye(3), noise_var=1, spectrum=path),
}


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        copied = content[rng.randrange(len(content) + 1) :][: rng.randint(1, 20)]
        middle = rng.choice([b"", rng.randbytes(1), rng.choice(TOKENS), copied])
        content = content[:start] + middle + content[start + rng.choice([0, 1, 1, 4, 10**6]) :]
    return content


@pytest.mark.parametrize("parser", JOBS)
def test_a_damaged_file_is_read_or_refused(tmp_path, parser):
    rng = random.Random(0)
    seeds = sorted((SEEDS / parser).iterdir())
    trials, accepted = 200, 0
    for trial in range(trials):
        seed = seeds[trial % len(seeds)]
        path = tmp_path / f"{trial}{seed.suffix}"
        path.write_bytes(mutated(seed.read_bytes(), rng))
        with contextlib.suppress(InputError, ConvergenceError):
            JOBS[parser](path)
            accepted += 1
    assert 0 < accepted < trials
