"""Reads divided among threads, ranks and a GPU give one process's outputs."""

import gzip
import json
import re
from functools import cache
from pathlib import Path

import pytest

from genome_data import fastq
from genome_support import small_model, some_reads
from skerry import InputError, genome


@cache
def reads():
    """Their FASTQ has three parts for ranks, and 19 for threads."""
    return some_reads(1050)


def deceptive():
    """Wrapped FASTQ in which the qualities of a read look like whole records."""
    marks = b"@x\nAC\n+\nII\n"
    return b"".join(
        b"@r%d\n%s\n+\n%s" % (i, read[:1400], marks * 200) for i, read in enumerate(reads())
    )


LAYOUTS = {
    "FASTQ": lambda: b"".join(
        b"@r%d\r\n%s\r\n+\r\n%s\r\n\r\n" % (i, r, b"@" * len(r)) for i, r in enumerate(reads())
    ),
    "FASTA": lambda: b"".join(
        b">r%d a>b\n%s" % (i, (read + b"\n") * (1 if i != 900 else 3000))
        for i, read in enumerate(reads())
    ),
    "deceptive": deceptive,
    "gzip": lambda: gzip.compress(fastq(reads()), 0),
    "small": lambda: fastq(reads()[:1]),
    "empty": lambda: b"",
}


def outputs(program, *arguments):
    summary = program("genome classify", small_model(), *arguments, "-o calls --report report")
    return summary["ranks"], [Path(name).read_bytes() for name in ("calls", "calls.json", "report")]


def test_every_layout_gives_one_threads_outputs(program):
    for name, layout in LAYOUTS.items():
        Path(name).write_bytes(layout())
    _, alone = outputs(program, *LAYOUTS, "--threads 1")
    assert alone[0].count(b"\n") == 4 * len(reads()) + 2
    assert outputs(program, *LAYOUTS, "--threads 3") == (1, alone)
    assert outputs(program.on_ranks(2), *LAYOUTS, "--threads 2") == (2, alone)
    assert outputs(program.on_ranks(3), *LAYOUTS, "--threads 1") == (3, alone)
    assert outputs(program.on_ranks(2), *LAYOUTS, "--device cuda") == (2, alone)


def test_pairs_on_standard_input_and_more_ranks_than_reads(program):
    contents = b">p/1\n%s\n>p/2\n%s\n" % (reads()[0], reads()[1])
    words = ["genome classify", small_model(), "- --paired -o"]
    program.run(*words, "alone", input=contents.decode(), check=True)
    program.on_ranks(3).run(*words, "shared", input=contents.decode(), check=True)
    assert Path("shared").read_text() == Path("alone").read_text()
    assert Path("shared").read_text().count("\np\tE_coli\t") == 1


def test_ranks_keep_the_same_random_part_of_a_large_sample(program):
    Path("reads").write_bytes(fastq(reads()[:1050]))
    words = ["genome identify", small_model(), "reads " * 9, "--seed 3 -o"]
    program(*words, "alone --threads 1")
    program.on_ranks(2)(*words, "shared")
    alone = json.loads(Path("alone").read_text())
    assert json.loads(Path("shared").read_text()) == alone
    assert alone["kmers"] > 12e6
    assert alone["misfits"]


def test_a_fault_in_another_ranks_part_is_reported_once_with_its_record(program):
    Path("reads").write_bytes(fastq(reads()).replace(b"\n@r2000\n", b"\nr2000\n"))
    words = ["genome classify", small_model(), "reads -o calls"]
    message = program.fails(*words, "--threads 1")
    assert "record 2001" in message
    assert program.fails(*words, "--threads 2") == message
    assert re.findall("skerry: .*\n", program.on_ranks(3).fails(*words)) == [message]


def test_python_reaches_the_gpu(tmp_path):
    host = genome.classify(small_model(), sequences=reads()[::20])
    device = genome.classify(small_model(), sequences=reads()[::20], device="cuda")
    assert (list(device.label), list(device.score)) == (list(host.label), list(host.score))
    found = genome.identify(small_model(), sequences=reads()[:100], device="cuda")
    assert found == genome.identify(small_model(), sequences=reads()[:100])
    with pytest.raises(InputError, match="evaluate does not run on a GPU"):
        genome.evaluate("a.fa", tmp_path / "out", device="cuda")
