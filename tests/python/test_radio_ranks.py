"""Radio jobs under mpirun, against one process."""

import shutil

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from skerry import radio
from visibility_support import column, random_rows, table, write_set

SKY = [radio.Component(30, -40, 1), radio.Component(30.05, -40.03, 0.3)]
PLAN = {"ra": 30, "dec": -40, "antennas": 12, "integration": 300, "extent": 2000, "noise": 0.2}
IMAGE = "--size 96 --cell 6arcsec --threads 1"


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """Three chunks, whose ends lie inside integrations, with weights that grow with time."""
    path = tmp_path_factory.mktemp("ranks") / "observed.ms"
    radio.simulate(
        SKY,
        times=43,
        channels=64,
        corrupt="diagonal",
        phase_scale=0.02,
        amplitude_scale=0.002,
        output=path,
        **PLAN,
    )
    with table(path, readonly=False) as opened:
        weights = opened.getcol("WEIGHT_SPECTRUM")
        opened.putcol("WEIGHT_SPECTRUM", weights * np.linspace(1, 3, len(weights))[:, None, None])
    return path


def assert_same_images(names, tolerance):
    for name in names.split():
        one, several = (fits.getdata(f"{folder}/{name}.fits") for folder in ("one", "several"))
        assert_allclose(several, one, rtol=0, atol=tolerance, err_msg=name)


def assert_same_gains():
    one, several = radio.read_gains("one"), radio.read_gains("several")
    assert np.isfinite(one.values).mean() > 0.9
    assert_allclose(several.values, one.values, atol=1e-6)
    assert_allclose(several.phase_errors, one.phase_errors, rtol=1e-5)


def test_three_ranks_image_as_one_does(program, observed):
    words = ("radio image", observed, IMAGE, "--weighting briggs:0 --channels-out 2 -o")
    one, several = program(*words, "one"), program.on_ranks(3)(*words, "several")
    assert several["ranks"] == 3
    assert several["visibilities"] == one["visibilities"]
    assert several["major_cycles"] == one["major_cycles"] > 0
    assert_same_images("dirty dirty-1 psf", 3e-6)
    assert_same_images("restored residual", 0.05 * one["noise"])


def test_more_ranks_than_rows_reduce_as_one_does(program, tmp_path):
    rows = {name: values[1:3] for name, values in random_rows(3, 2).items()}
    rows["FLAG"][0] = True
    path = write_set(tmp_path / "few.ms", [([1e9, 1.1e9, 1.2e9], ["XX", "YY"], rows)])
    words = ("radio reduce", path, IMAGE, "--stokes IQ --weighting uniform --accuracy 1e-7 -o")
    program(*words, "one")
    assert program.on_ranks(3)(*words, "several")["visibilities"] == 3
    assert_same_images("dirty-I dirty-Q psf-I", 1e-12)


def test_three_ranks_calibrate_as_one_does(program, observed):
    shutil.copytree(observed, "copy.ms")
    words = "radio calibrate copy.ms --point-source 1 --interval 2,16 --robust --threads 1"
    one = program(words, "--output-column ONE -o one")
    several = program.on_ranks(3)(words, "--output-column SEVERAL -o several")
    assert several["ranks"] == 3
    assert several["chi2_after"] == pytest.approx(one["chi2_after"], rel=1e-9)
    assert_same_gains()
    assert_allclose(column("copy.ms", "SEVERAL"), column("copy.ms", "ONE"), atol=1e-5)


def test_ranks_share_one_long_interval(program, observed):
    words = ("radio calibrate", observed, "--point-source 1 --interval all,7 --threads 1 -o")
    one, several = program(*words, "one"), program.on_ranks(3)(*words, "several")
    assert several["chi2_after"] == pytest.approx(one["chi2_after"], rel=1e-6)
    assert_same_gains()


@pytest.mark.parametrize(
    ("count", "options"),
    [(2, ""), pytest.param(3, "--channels-out 2 --solve diagonal", marks=pytest.mark.slow)],
)
def test_ranks_self_calibrate_as_one_does(program, observed, count, options):
    shutil.copytree(observed, "copy.ms")
    words = f"radio selfcal copy.ms {IMAGE} --channels 0-7 --rounds 2 {options} --output-column"
    one = program(words, "ONE -o one")
    assert program.on_ranks(count)(words, "SEVERAL -o several")["ranks"] == count
    assert_same_images("restored", 0.2 * one["image"]["noise"])
    assert_allclose(column("copy.ms", "SEVERAL"), column("copy.ms", "ONE"), atol=2e-3)


def test_an_error_in_the_last_ranks_rows_ends_all_and_leaves_the_set(program, observed):
    shutil.copytree(observed, "copy.ms")
    with table("copy.ms", readonly=False) as opened:
        opened.putcell("ANTENNA2", opened.nrows() - 1, 99)
    message = program.on_ranks(2).fails("radio calibrate copy.ms --point-source 1 --apply -o out")
    assert message.count("refers to antenna 99") == 1


def test_mgvi_says_that_one_rank_runs_it(program):
    radio.simulate(SKY[:1], times=6, channels=2, output="small.ms", **PLAN)
    words = "radio calibrate small.ms --point-source 1 --method mgvi --samples 4 -o out"
    result = program.on_ranks(2).run(words)
    assert result.returncode == 0
    assert "one rank runs it" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("interval", ["1,all", "all,8"])
@pytest.mark.parametrize("layout", ["by baseline", "uvfits"])
def test_other_layouts_calibrate_as_on_one_rank(program, observed, layout, interval):
    path = "copy.uvfits" if layout == "uvfits" else "copy.ms"
    if layout == "uvfits":
        program("radio calibrate", observed, "--point-source 1 -o first --corrected", path)
    else:
        with table(observed) as opened:
            opened.sort("ANTENNA1,ANTENNA2").copy(path, deep=True).close()
    words = f"radio calibrate {path} --point-source 1 --solve full --interval {interval} -o"
    program(words, "one")
    program.on_ranks(3)(words, "several")
    assert_same_gains()


@pytest.mark.slow
def test_ranks_that_read_again_in_each_pass_agree_to_the_accuracy(program):
    radio.simulate(SKY, times=200, channels=256, correlations="XX", output="long.uvfits", **PLAN)
    words = ("radio image long.uvfits", IMAGE, "--weighting briggs:0 --accuracy 1e-5")
    one = program(*words, "-o one")
    program.on_ranks(2)(*words, "--memory-limit 180M -o several")
    assert_same_images("dirty psf", 2e-5)
    assert_same_images("restored", 0.2 * one["noise"])
