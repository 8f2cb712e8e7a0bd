import csv
import itertools
from pathlib import Path

import numpy as np
import pytest

import genome_accuracy as accuracy
import genome_data as data
import skerry
from genome_support import (
    FLOATS,
    SPECIES,
    read_weights,
    reverse_complement,
    small_model,
    small_references,
    some_reads,
)
from skerry import genome


def awkward_reads():
    reads = some_reads(3, 300)
    reads += [read[:length] for read, length in zip(reads, range(257, 265), strict=False)]
    return reads + [read[:100] + b"N" + read[100:200] + b"R" + read[200:] for read in reads]


def words(read, k):
    windows = (read[i : i + k] for i in range(len(read) - k + 1))
    return [word for word in windows if set(word) <= set(b"ACGT")]


def assert_calls_follow(model, scores, tolerance):
    calls = genome.classify(model, sequences=awkward_reads(), call_all=True)
    ranked = np.sort(scores, axis=1)
    assert list(calls.label) == [SPECIES[i] for i in np.argmax(scores, axis=1)]
    np.testing.assert_allclose(calls.score, ranked[:, -1], rtol=0, atol=tolerance)
    np.testing.assert_allclose(calls.margin, ranked[:, -1] - ranked[:, -2], rtol=0, atol=tolerance)


@pytest.mark.parametrize(("neurons", "name"), [(None, None), (3, "e4m3")])
def test_scores_are_sums_of_weights(instruction_set, neurons, name):
    model = small_model("composition", neurons, name)
    places = {}
    for word in map(bytes, itertools.product(b"ACTG", repeat=6)):
        places.setdefault(frozenset([word, reverse_complement(word)]), len(places))
    weights = read_weights(model)
    scores = []
    for read in awkward_reads():
        found = [places[frozenset([word, reverse_complement(word)])] for word in words(read, 6)]
        scores.append(weights[:, :, found].sum(axis=2).max(axis=1))
    assert_calls_follow(model, scores, 0)


@pytest.mark.parametrize(("name", "tolerance"), [("e5m2", 0), ("fixed12", 0), ("float32", 1e-3)])
def test_the_table_is_the_papers_direct_search(name, tolerance):
    model = small_model("bases", 128, name)
    values = dict(zip(b"ATCG", [0, -1, 2, -2], strict=True))
    weights = read_weights(model)
    scores = []
    for read in awkward_reads():
        both = words(read, 8) + words(reverse_complement(read), 8)
        vectors = np.array([[values[base] for base in word] for word in both])
        scores.append(-np.abs(vectors[:, None, None] - weights).sum(axis=3).min(axis=2).sum(axis=0))
    assert_calls_follow(model, scores, tolerance)


def test_narrow_weights_are_the_wide_ones_rounded():
    wide = read_weights(small_model("composition", 3, "float32"))
    narrow = read_weights(small_model("composition", 3, "e4m3"))
    np.testing.assert_array_equal(narrow, wide.astype(FLOATS["e4m3"]).astype(float))
    assert np.abs(wide[:, 0] - wide[:, 2]).max() > 0.1


@pytest.mark.parametrize("options", [(), ("bases", 128, "float32")])
def test_both_strands_get_the_same_call_and_score(options):
    reads = awkward_reads() + some_reads(100, 173)
    forward = genome.classify(small_model(*options), sequences=reads)
    backward = genome.classify(small_model(*options), sequences=map(reverse_complement, reads))
    for column in "label", "score", "margin", "kmers":
        np.testing.assert_array_equal(getattr(forward, column), getattr(backward, column))


def test_the_program_and_python_train_one_model_on_any_number_of_threads(program):
    genomes = [f"{label}={path}" for label, path in small_references().items()]
    program("genome train -o model --threads 3 --plot margins.png", *genomes)
    assert Path("model").read_bytes() == small_model().read_bytes()
    assert Path("margins.png").read_bytes().startswith(b"\x89PNG")


def test_a_label_may_have_several_strains(tmp_path):
    paths = small_references()
    genomes = {"either": [paths["E_coli"], paths["H_pylori"]], "other": paths["S_aureus"]}
    model = genome.train(genomes, tmp_path / "model", neurons=2)
    labels = genome.classify(model, sequences=some_reads(20, 5000), call_all=True).label
    assert np.mean(labels == ["either"] * 40 + ["other"] * 20) > 0.9


def test_a_model_of_one_genome_still_abstains(tmp_path):
    model = genome.train(accuracy.references()["E_coli"], tmp_path / "model")
    reads = some_reads(20, 5000)
    assert genome.identify(model, sequences=reads[:20]).label == "E_coli"
    assert genome.identify(model, sequences=reads[20:]).label == "unknown"
    noise = data.draw(
        data.random_bases(10**5, np.random.default_rng(0)), 50, 2000, 0, np.random.default_rng(1)
    )
    assert set(genome.classify(model, sequences=noise).label) == {"unclassified"}


def test_a_damaged_model_is_refused(tmp_path):
    whole = small_model().read_bytes()
    places = [*range(24), *range(24, len(whole), 997), len(whole) - 1]
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in places]
    for contents in [*flipped, *(whole[:i] for i in places), whole + b"\n"]:
        (tmp_path / "model").write_bytes(contents)
        with pytest.raises(skerry.InputError, match=r"damaged|not a genome model"):
            genome.classify(tmp_path / "model", sequences=["ACGTACGT"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.fa --format fixed7", "--format must be"),
        ("a.fa --neurons 33", "from 1 to 32"),
        ("a.fa --encoding bases --neurons 8", "from 128 to 1024"),
        ("a.fa --device cuda", "train does not run on a GPU"),
        ("unknown=a.fa", "reserved"),
        ("@sum=a.fa", "spreadsheet"),
        ("a.fa a.fa", "give labels"),
        ("protein.fa", "clear bases"),
        ("empty.fa", "holds no sequence"),
        ("missing.fa", "cannot open missing.fa"),
    ],
)
def test_bad_training_is_refused(program, arguments, message):
    Path("a.fa").write_bytes(small_references()["E_coli"].read_bytes())
    Path("protein.fa").write_text(">p\n" + "MKVLAAGT" * 10000)
    Path("empty.fa").touch()
    assert message in program.fails("genome train -o model", arguments)


def test_the_demo_finds_its_mixture(program):
    summary = program("demo genome -o demo")
    assert summary["shares"] == pytest.approx(summary["true_shares"], abs=0.05)
    assert Path("demo/sample.png").exists()
    assert program("genome identify demo/model.skg demo/reads.fastq")["shares"] == summary["shares"]


@pytest.mark.slow
def test_evaluation_repeats_the_paper_and_shows_its_encoding_fail(program):
    program("genome evaluate -o results", *small_references().values())
    paper, trials = (
        list(csv.DictReader(Path(f"results/{name}.csv").read_text().splitlines()))
        for name in ("paper", "errors")
    )
    assert {float(row["error"]) for row in paper if row["format"] == "float32"} == {0}
    errors = {"bases": [], "composition": []}
    for row in trials:
        errors[row["encoding"]].append(float(row["error"]))
    assert max(errors["composition"]) < 0.05 < np.median(errors["bases"])
    assert Path("results/errors.png").exists()


SLOW = ["pacbio", "formats", "pools"]


@pytest.mark.parametrize(
    "measure", ["reads", "foreign", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
)
def test_accuracy_on_real_strains(measure):
    results = list(getattr(accuracy, measure)())
    assert results
    assert [result for result in results if not result.met] == []


def test_a_stored_model_of_version_1_still_gives_its_calls():
    model = Path(__file__).parent / "stored" / "genomes_1.skg"
    genomes = [data.strain(strains[-1]) for strains in data.STRAINS.values()]
    reads = [bases[500000 : 500000 + length] for bases in genomes for length in (150, 4000)]
    calls = genome.classify(model, sequences=reads)
    rows = zip(calls.label, calls.score, calls.margin, strict=True)
    recorded = model.with_suffix(".tsv").read_text().splitlines()
    assert [f"{label}\t{score}\t{margin}" for label, score, margin in rows] == recorded
    for species, bases in zip(data.STRAINS, genomes, strict=True):
        assert genome.identify(model, sequences=[bases[:500000]]).label == species
