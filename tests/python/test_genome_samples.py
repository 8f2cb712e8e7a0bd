from pathlib import Path

import numpy as np
import pytest

import genome_accuracy as accuracy
import genome_data as data
import genome_mixtures as mixtures
from skerry import genome


@pytest.mark.slow
@pytest.mark.parametrize("measure", mixtures.BENCHMARKS)
def test_mixtures_of_real_strains(measure):
    results = list(measure())
    assert results
    assert [result for result in results if not result.met] == []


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


@pytest.mark.parametrize(("length", "errors"), [(850, 0.15), (900, 0.1), (1500, 0.1)])
def test_noisy_reads_that_stray_to_a_relative_do_not_name_it(length, errors):
    rng = np.random.default_rng(0)
    sample = data.draw_species("E_coli", 2000, length, errors, rng)
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares == pytest.approx({"E_coli": 1, "unknown": 0}, abs=0.03)
    sample += data.draw_species("K_pneumoniae", 500, length, errors, rng)
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares == pytest.approx({"E_coli": 0.8, "K_pneumoniae": 0.2, "unknown": 0}, abs=0.05)


@pytest.mark.parametrize(
    ("truth", "absent", "length", "errors"),
    [
        ({"M_tuberculosis": 1}, (), 2000, 0.1),
        ({"M_tuberculosis": 1}, (), 850, 0.15),
        ({"K_pneumoniae": 1}, ("K_pneumoniae",), 850, 0.15),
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
    assert found.shares.keys() | found.ranges.keys() == truth.keys() - absent | {"unknown"}


@pytest.mark.parametrize("tail", [60, 150])
def test_runs_of_g_from_dark_clusters_are_no_species(tail):
    reads = data.draw_species("E_coli", 10000, 150, 0, np.random.default_rng(0))
    dark = 150 * 1500 // tail
    sample = [read[: 150 - tail] + b"G" * tail for read in reads[:dark]] + reads[dark:]
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares == pytest.approx({"E_coli": 0.85, "unknown": 0.15}, abs=0.02)


@pytest.mark.parametrize(("length", "errors"), mixtures.KINDS.values())
def test_a_species_gets_its_share_among_host_reads(length, errors):
    rng = np.random.default_rng(0)
    sample = data.draw(data.non_bacterial()["human"], 1600000 // length, length, errors, rng)
    sample += data.draw_species("E_coli", 400000 // length, length, errors, rng)
    shares = genome.identify(accuracy.model(), sequences=sample).shares
    assert shares == pytest.approx({"E_coli": 0.2, "unknown": 0.8}, abs=0.03)


def test_a_share_is_withheld_only_where_it_is_in_doubt(program):
    rng = np.random.default_rng(0)
    truth = {"M_tuberculosis": 0.6, "M_leprae": 0.3, "H_pylori": 0.1}
    reads = [r for s in truth for r in data.draw_species(s, int(20000 * truth[s]), 150, 0, rng)]
    Path("reads").write_bytes(data.fastq(reads))
    found = genome.identify(accuracy.model("H_pylori"), "reads")
    truth["unknown"] = truth.pop("H_pylori")
    assert found.shares == pytest.approx(truth, abs=0.03)
    assert (found.rough, found.ranges) == (False, {})

    found = genome.identify(accuracy.model("M_leprae"), "reads")
    assert found.shares == pytest.approx({"H_pylori": 0.1, "unknown": 0.9}, abs=0.03)
    least, most = found.ranges["M_tuberculosis"]
    assert least < 0.6 < most < least + 0.45
    assert (found.label, found.rough, found.mixture) == ("M_tuberculosis", True, True)
    result = program.run("genome identify", accuracy.model("M_leprae"), "reads")
    assert f"M_tuberculosis, which has {least:.0%} to {most:.0%}" in result.stdout + result.stderr


@pytest.mark.parametrize("kind", mixtures.KINDS)
def test_a_hidden_relative_is_allowed_for(program, kind):
    rng = np.random.default_rng(0)
    length, errors = mixtures.KINDS[kind]
    reads = data.draw_species("K_pneumoniae", 1800000 // length, length, errors, rng)
    reads += data.draw_species("E_coli", 200000 // length, length, errors, rng)
    Path("reads").write_bytes(data.fastq(reads))
    least = genome.identify(accuracy.model("E_coli"), "reads").least_shares["K_pneumoniae"]
    assert 0.65 < least <= 0.9
    message = program.run("genome identify", accuracy.model("E_coli"), "reads").stderr
    assert f"(at least {int(100 * least)}%)" in message


def test_labels_as_alike_as_strains_are_named_together(program):
    for strain in "COL", "N315", "G27":
        Path(strain).write_bytes(b">part\n" + data.strain(strain)[:1500000])
    message = program.run("genome train N315 G27 COL -o model", check=True).stderr
    assert "'N315' and 'COL' are as alike as strains" in message
    assert "G27" not in message
    reads = data.draw(data.strain("RF122"), 10000, 150, 0, np.random.default_rng(0))
    found = genome.identify("model", sequences=reads)
    assert found.shares == pytest.approx({"COL or N315": 1, "unknown": 0}, abs=0.03)
    assert (found.label, found.mixture) == ("COL or N315", False)


@pytest.mark.slow
def test_the_quirks_of_a_real_instrument_are_no_second_species():
    reads = data.pacbio_reads()
    for first in range(0, 8000, 400):
        found = genome.identify(accuracy.model(), sequences=reads[first : first + 400])
        assert found.shares.keys() == {"E_coli", "unknown"}
        assert found.shares["E_coli"] > 0.85


@pytest.mark.parametrize("reads", [[], ["ACGTAC"], ["ACGTTGCAAT" * 2] * 5000, ["A" * 25] * 5000])
def test_a_sample_with_nothing_to_go_on_is_unknown(reads, tmp_path):
    (tmp_path / "reads").write_bytes(data.fastq(read.encode() for read in reads))
    assert genome.identify(accuracy.model(), tmp_path / "reads").shares == {"unknown": 1}
