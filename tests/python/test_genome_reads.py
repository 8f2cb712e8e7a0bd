import gzip
import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from genome_data import fastq
from genome_support import small_model, some_reads
from skerry import genome

READS = some_reads()
CLEAN = fastq(READS)


def wrapped(text):
    return "\n".join(textwrap.wrap(text.decode(), 60)).encode()


def numbered(text):
    lines = enumerate(wrapped(text).decode().split())
    return "\n".join(f"{60 * i + 1:9} {' '.join(textwrap.wrap(s, 10))}" for i, s in lines).encode()


def records(template, wrap=bytes):
    return b"".join(
        template % {b"name": b"r%d" % i, b"bases": wrap(read), b"marks": wrap(b"@" * len(read))}
        for i, read in enumerate(READS)
    )


def samtools(arguments, contents):
    command = ["samtools", *arguments.split()]
    return subprocess.run(command, input=contents, stdout=subprocess.PIPE, check=True).stdout


def bam(reads=READS):
    lines = [b"r%d\t4\t*\t0\t0\t*\t*\t0\t0\t%s\t*\n" % pair for pair in enumerate(reads)]
    secondary = b"extra\t260\t*\t0\t0\t*\t*\t0\t0\tACGT\t*\n"
    return samtools("view -b -", b"@HD\tVN:1.6\n@SQ\tSN:x\tLN:9\n" + b"".join(lines) + secondary)


@pytest.fixture
def table(program):
    def classify(*contents, options=""):
        paths = [Path(f"reads{i}") for i in range(len(contents))]
        for path, text in zip(paths, contents, strict=True):
            path.write_bytes(text)
        program("genome classify", small_model(), *paths, "-o calls.tsv", options)
        return [line.split("\t") for line in Path("calls.tsv").read_text().splitlines()]

    return classify


def as_bgzf(contents):
    Path("plain.bam").write_bytes(samtools("import -0 - -O bam", contents))
    samtools("fastq -0 packed.fastq.gz plain.bam", b"")
    return Path("packed.fastq.gz").read_bytes()


HALF = CLEAN.index(b"@r15\n")
VARIANTS = {
    "gzip": lambda: gzip.compress(CLEAN),
    "two gzips": lambda: gzip.compress(CLEAN[:5000]) + gzip.compress(CLEAN[5000:]),
    "two BGZFs": lambda: as_bgzf(CLEAN[:HALF]) + as_bgzf(CLEAN[HALF:]),
    "CRLF": lambda: CLEAN.replace(b"\n", b"\r\n"),
    "no final newline": lambda: CLEAN[:-1],
    "lower case": lambda: CLEAN.lower(),
    "RNA": lambda: CLEAN.replace(b"T", b"U"),
    "byte order mark": lambda: b"\xef\xbb\xbf" + CLEAN,
    "wrapped FASTQ": lambda: records(b"@%(name)s\n%(bases)s\n+%(name)s\n%(marks)s\n", wrapped),
    "blank lines": lambda: records(b"\n@%(name)s a comment\n%(bases)s\n+\n%(marks)s\n\n"),
    "wrapped FASTA": lambda: records(b">%(name)s\tcomment\n%(bases)s \n\n", wrapped),
    "numbered FASTA": lambda: records(b">%(name)s\n%(bases)s\n", numbered),
    "BAM": bam,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_files_result(table, variant):
    clean = table(CLEAN)
    assert len(clean) == 31
    assert table(VARIANTS[variant]()) == clean


def test_the_table_holds_pythons_calls(table):
    header, *rows = table(CLEAN)
    calls = genome.classify(small_model(), "reads0")
    assert header == ["read", "label", "score", "margin", "kmers"]
    assert [row[:2] for row in rows] == [list(r) for r in zip(calls.read, calls.label, strict=True)]
    assert [float(row[2]) for row in rows] == pytest.approx(calls.score, abs=0.0051)
    assert list(genome.classify(small_model(), sequences=READS).score) == list(calls.score)
    assert json.loads(Path("calls.tsv.json").read_text())["counts"] == calls.summary["counts"]


def test_standard_input(program, table):
    clean = table(CLEAN)
    command = program.command("genome classify", small_model(), "- -o piped.tsv")
    for contents in CLEAN, gzip.compress(CLEAN), bam():
        subprocess.run(command, input=contents, check=True)
        assert [line.split("\t") for line in Path("piped.tsv").read_text().splitlines()] == clean


def test_threads_keep_the_order_over_many_batches_and_gzip_members(table):
    contents = fastq(READS * 150 + [READS[0] * 400])
    members = b"".join(
        gzip.compress(contents[i : i + 999], 1) for i in range(0, len(contents), 999)
    )
    rows = table(members, options="--threads 3")
    assert [row[0] for row in rows[1:]] == [f"r{i}" for i in range(4501)]
    assert rows == table(contents, options="--threads 1")


@pytest.mark.parametrize("options", ["", "--call-all"])
def test_reads_without_a_kmer_are_unclassified(table, options):
    rows = table(fastq([b"", b"ACGTA", b"ACGTANCGTAC", b""]), options=options)
    assert [(row[1], row[4]) for row in rows[1:]] == [("unclassified", "0")] * 4


@pytest.mark.parametrize("contents", [b"", b"\n", gzip.compress(b"")])
def test_an_empty_file_gives_only_a_header(program, table, contents):
    assert len(table(contents)) == 1
    assert len(genome.classify(small_model(), "reads0").label) == 0
    assert program("genome identify", small_model(), "reads0")["label"] == "unknown"


def test_pairs_are_scored_together(table):
    mates = [
        [b"@p%d/%d\n%s\n+\n%s\n" % (i, m + 1, read[m * 150 :][:150], b"I" * 150) for m in (0, 1)]
        for i, read in enumerate(READS)
    ]
    joined = table(fastq(read[:150] + b"N" + read[150:300] for read in READS))
    expected = [[row[0].replace("r", "p"), *row[1:]] for row in joined[1:]]
    files = [b"".join(side) for side in zip(*mates, strict=True)]
    assert table(*files, options="--paired")[1:] == expected
    assert table(b"".join(map(b"".join, mates)), options="--paired")[1:] == expected


@pytest.mark.parametrize(
    ("second", "message"), [(CLEAN[:HALF], "'r15' has no mate"), (CLEAN[HALF:], "out of step")]
)
def test_broken_pairs_are_refused(program, second, message):
    Path("a").write_bytes(CLEAN)
    Path("b").write_bytes(second)
    assert message in program.fails("genome classify", small_model(), "a b --paired -o calls.tsv")


FAULTS = {
    "gzip cut": (lambda: gzip.compress(CLEAN)[:-2000], r"record 2\d \(r2\d\).*cut off"),
    "gzip without its trailer": (lambda: gzip.compress(CLEAN)[:-4], r"record 31.*cut off"),
    "gzip checksum": (lambda: gzip.compress(CLEAN)[:-8] + bytes(8), "damaged"),
    "BAM cut between blocks": (lambda: bam()[:-28], r"record 31.*cut off"),
    "qualities cut": (lambda: CLEAN[:-9], r"record 30 \(r29\).*cut off"),
    "bases cut": (lambda: CLEAN[:-2000], r"record 30 \(r29\).*cut off"),
    "qualities short": (lambda: CLEAN.replace(b"IIIIII\n@r3\n", b"\n@r3\n"), r"record [34] "),
    "zero-filled FASTA": (lambda: b">r0\n" + READS[0] + bytes(4096), r"\(r0\).*zero bytes"),
    "not sequences": (lambda: b"name,value\n", "not FASTA"),
    "UTF-16": (lambda: CLEAN.decode().encode("utf-16"), "UTF-16"),
    "CR alone": (lambda: CLEAN.replace(b"\n", b"\r"), "carriage return"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_file_is_refused(program, fault):
    contents, message = FAULTS[fault]
    Path("reads").write_bytes(contents())
    assert re.search(message, program.fails("genome classify", small_model(), "reads -o calls.tsv"))


def test_no_input_is_overwritten(program):
    Path("reads").write_bytes(CLEAN)
    for options in "-o reads", "-o calls.tsv --report reads":
        assert "overwrite" in program.fails("genome classify", small_model(), "reads", options)
    assert Path("reads").read_bytes() == CLEAN


@pytest.mark.parametrize(("name", "message"), [("-", "name a file"), ("t.gz", "not be compressed")])
def test_an_output_name_that_would_mislead_is_refused(program, name, message):
    Path("reads").write_bytes(CLEAN)
    assert message in program.fails("genome classify", small_model(), "reads -o", name)


def test_a_name_stays_text_in_a_spreadsheet(table):
    assert table(b">=1+1\nACGT\n")[1][0] == "'=1+1"


def test_the_report_counts_the_tables_calls(table):
    labels = [row[1] for row in table(CLEAN, options="--report report --plot calls.png")[1:]]
    rows = [line.split("\t") for line in Path("report").read_text().splitlines()]
    assert [row[3] for row in rows] == ["U", "R", "S", "S", "S"]
    assert int(rows[0][1]) + int(rows[1][1]) == 30
    for percent, _, own, _, _, name in [rows[0], *rows[2:]]:
        assert int(own) == labels.count(name.strip())
        assert float(percent) == pytest.approx(int(own) / 0.3, abs=0.006)
