"""A job that cannot finish loses no earlier output, and leaves none that looks whole."""

import gzip
import os
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from conftest import file_limit, limit
from genome_data import fastq
from genome_support import small_model, small_references, some_reads

JOBS = {
    "train": lambda: ["genome train", small_references()["E_coli"], "-o out"],
    "classify": lambda: ["genome classify", small_model(), "reads -o out --report report"],
    "identify": lambda: ["genome identify", small_model(), "reads -o out --report report"],
    "export": lambda: ["genome export", small_model(), "-o out"],
}


@pytest.fixture
def earlier(program):
    """Earlier outputs, and a check that they are all that there is to see."""
    Path("reads").write_bytes(fastq(some_reads(1)))
    for name in "out", "report":
        Path(name).write_text("earlier")

    def are_kept():
        shown = {name for name in os.listdir() if not name.startswith(".")} - {"reads"}
        return {name: Path(name).read_bytes() for name in shown} == dict.fromkeys(
            ["out", "report"], b"earlier"
        )

    return are_kept


@pytest.mark.parametrize("job", JOBS)
def test_a_full_disk(program, earlier, job):
    # There is room for the report and for a table of three reads, but not for their record.
    full = file_limit(200)
    assert "cannot write" in program.fails(*JOBS[job](), status=1, preexec_fn=full)
    assert earlier()


@pytest.mark.parametrize("job", JOBS)
def test_a_read_only_folder(program, earlier, job):
    words = JOBS[job]()
    Path().chmod(0o555)
    try:
        assert "cannot write out: Permission denied" in program.unprivileged().fails(*words)
    finally:
        Path().chmod(0o755)
    assert earlier()


def test_a_closed_pipe_is_an_error_after_the_files_are_whole(program, earlier):
    reader, writer = os.pipe()
    os.close(reader)
    command = program.command(*JOBS["classify"](), "--json")
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 1
    assert "standard output" in result.stderr
    assert Path("out").read_text().count("\n") == 4


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("job", ["train", "classify", "identify"])
def test_a_stopped_pipeline(program, earlier, job, stop):
    """Ctrl-C also stops the program that feeds the pipe, so the input seems to end well."""
    words = ["genome", job, *(["label=-"] if job == "train" else [small_model(), "-"]), "-o out"]
    for count in 0, 70:
        process = subprocess.Popen(program.command(*words), stdin=subprocess.PIPE)
        process.stdin.write(b"".join(b">r\n%s\n" % read for read in some_reads(count)))
        process.stdin.flush()
        while not Path(".out.skerry-partial/lock").exists():
            time.sleep(0.002)
        process.send_signal(stop)
        process.stdin.close()
        assert process.wait() != 0
        assert earlier()
    program(*JOBS[job]())
    assert not [name for name in os.listdir() if name.startswith(".")]


@pytest.mark.parametrize(
    "head", [b"BAM\1\xff\xff\xff\xff", b"BAM\1" + bytes(8) + b"\xff\xff\xff\x7f"]
)
def test_a_bam_that_claims_gigabytes_is_refused_at_once(program, head):
    Path("reads").write_bytes(gzip.compress(head) + gzip.compress(bytes(1 << 22)) * 300)
    words = [*JOBS["classify"](), "--threads 1"]
    assert "1 GiB" in program.fails(*words, preexec_fn=limit(resource.RLIMIT_DATA, 400 << 20))


def test_a_model_that_claims_a_terabyte_is_refused_at_once(program, earlier):
    with Path("model").open("wb") as model:
        model.write(small_model().read_bytes())
        model.truncate(1 << 40)
    capped = limit(resource.RLIMIT_DATA, 400 << 20)
    assert "damaged" in program.fails("genome identify model reads", preexec_fn=capped)


def test_a_model_from_a_newer_version_is_refused_by_name(program, earlier):
    Path("model").write_bytes(b"SKERRYGM" + struct.pack("<I", 2) + b"any layout, any checksum")
    message = program.fails("genome identify model reads")
    assert "model has format version 2" in message
    assert "upgrade Skerry" in message
