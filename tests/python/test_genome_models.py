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
        ("a.fa --device cuda", "--device"),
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


# The manual gives these figures. They are reported as expected failures, and phantoms never are.
KNOWN_MISSES = (
    "genome.mixtures, 10 kb, all",
    "genome.mixtures, 10 kb, no K_",
    "genome.mixtures, 150 b, no",
)
SLOW = ["pacbio", "formats", "pools", "long_read_mixtures", "short_read_mixtures"]


@pytest.mark.parametrize(
    "measure", ["reads", "foreign", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)]
)
def test_accuracy_on_real_strains(measure):
    results = list(getattr(accuracy, measure)())
    assert results
    missed = [result for result in results if not result.met]
    assert [result for result in missed if not result.name.startswith(KNOWN_MISSES)] == []
    if missed:
        pytest.xfail(f"shares are not all within five points: {missed}")


@pytest.mark.parametrize(("length", "errors"), [(10000, 0.1), (150, 0)])
def test_a_mixture_gets_its_shares(length, errors):
    rng = np.random.default_rng(0)
    truth = {"E_coli": 0.5, "K_pneumoniae": 0.3, "S_aureus": 0.2}
    sample = []
    for species, share in truth.items():
        sample += data.draw_species(species, round(share * 3e6 / length), length, errors, rng)
    found = genome.identify(accuracy.model(), sequences=sample)
    assert found.shares == pytest.approx(truth | {"unknown": 0}, abs=0.05)
    assert (found.label, found.mixture) == ("E_coli", True)
    for bases in data.non_bacterial()["human"], data.random_bases(10**6, rng), b"AC" * 10**4:
        foreign = data.draw(bases, 10**6 // length, length, 0, rng)
        assert genome.identify(accuracy.model(), sequences=foreign).shares == {"unknown": 1}


@pytest.mark.parametrize("length", [900, 1500])
def test_noisy_reads_that_stray_to_a_relative_do_not_name_it(length):
    rng = np.random.default_rng(0)
    sample = data.draw_species("E_coli", 2000, length, 0.1, rng)
    assert genome.identify(accuracy.model(), sequences=sample).shares.keys() == {
        "E_coli",
        "unknown",
    }
    sample += data.draw_species("K_pneumoniae", 500, length, 0.1, rng)
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares["K_pneumoniae"] == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(
    ("truth", "absent", "length", "errors"),
    [
        ({"M_tuberculosis": 1}, (), 2000, 0.1),
        ({"M_tuberculosis": 1}, (), 300, 0.05),
        ({"K_pneumoniae": 1}, ("K_pneumoniae",), 2000, 0.1),
        ({"E_coli": 0.8, "K_pneumoniae": 0.2}, ("K_pneumoniae",), 150, 0),
    ],
)
def test_no_phantom_species_is_named(truth, absent, length, errors):
    rng = np.random.default_rng(0)
    sample = []
    for species, share in truth.items():
        sample += data.draw_species(species, round(share * 2e6 / length), length, errors, rng)
    found = genome.identify(accuracy.model(*absent), sequences=sample)
    assert found.shares.keys() == truth.keys() - absent | {"unknown"}


@pytest.mark.parametrize("tail", [60, 150])
def test_runs_of_g_from_dark_clusters_are_no_species(tail):
    reads = data.draw_species("E_coli", 10000, 150, 0, np.random.default_rng(0))
    dark = 150 * 1500 // tail
    sample = [read[: 150 - tail] + b"G" * tail for read in reads[:dark]] + reads[dark:]
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares == pytest.approx({"E_coli": 0.85, "unknown": 0.15}, abs=0.02)


def test_rough_shares_are_not_stated_as_fact(program):
    rng = np.random.default_rng(0)
    reads = [r for s in ("E_coli", "H_pylori") for r in data.draw_species(s, 5000, 150, 0, rng)]
    Path("reads").write_bytes(data.fastq(reads))
    for model, rough in (accuracy.model(), False), (accuracy.model("H_pylori"), True):
        assert genome.identify(model, "reads").rough == rough
        result = program.run("genome identify", model, "reads")
        message = result.stdout + result.stderr
        assert "E_coli" in message
        assert ("%" in message, "no sure shares" in message) == (not rough, rough)
