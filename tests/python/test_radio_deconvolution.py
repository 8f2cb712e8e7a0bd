"""Deconvolution, against the skies that made the data."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from scipy import signal

from imaging_support import CELL, direct_image, flux_near, observe, tracks
from skerry import InputError, radio
from visibility_support import ARCSEC

NOISE = 1e-3
POINTS = [(30.4, 90.7, 3.0), (100.0, 25.0, 0.2), (95.5, 101.2, 0.03)]
CLOUD = (55, 45, 4.0, 5.0)


@pytest.fixture(scope="module")
def field():
    return observe([*POINTS, CLOUD], noise=NOISE)


def beam_of(result):
    """The restoring beam as a kernel."""
    beam = result.summary["beam"]
    y, x = np.mgrid[-20:21, -20:21] * CELL / ARCSEC
    angle = np.radians(beam["angle"])
    along, across = y * np.cos(angle) - x * np.sin(angle), y * np.sin(angle) + x * np.cos(angle)
    return 0.5 ** (4 * ((along / beam["major"]) ** 2 + (across / beam["minor"]) ** 2))


def check_fluxes(result):
    for x, y, flux in POINTS:
        assert flux_near(result.model, x, y) == pytest.approx(flux, rel=0.005, abs=6 * NOISE)
    assert flux_near(result.model, *CLOUD[:2], 25) == pytest.approx(CLOUD[2], rel=0.02)


def test_points_and_a_cloud_come_back(field, instruction_set):
    result = radio.image(field, 128, CELL)
    check_fluxes(result)
    assert result.summary["stop"] == "noise"
    noise_alone = radio.reduce(observe([], noise=NOISE), 128, CELL).dirty
    # The image has about 280 independent values, and the model takes up some dozens of them.
    assert 0.85 < result.residual.std() / noise_alone.std() < 1.03
    assert np.abs(result.residual).max() < 5 * NOISE
    smoothed = signal.fftconvolve(result.model, beam_of(result), "same")
    assert result.restored == pytest.approx(smoothed + result.residual, abs=1e-4)


def test_the_beam_fits_the_psf(field):
    squeezed = field.uvw @ [[0.8, 0.3, 0], [-0.3, 0.4, 0], [0, 0, 1]]
    result = radio.image(replace(field, uvw=squeezed), 64, CELL, weighting="uniform", max_rounds=0)
    lobe = beam_of(result) > 0.5
    assert beam_of(result)[lobe] == pytest.approx(result.psf[44:85, 44:85][lobe], abs=0.04)
    assert result.summary["stop"] == "max rounds"


def test_major_cycles_make_the_residual_exact():
    uvw = tracks(10, 12) * [0.02, 0.02, 0.1]
    data = observe([(5.3, 6.1, 5.0), (25, 20, 1.0)], 32, NOISE, uvw, cell=50 * CELL)
    result = radio.image(data, 32, 50 * CELL)
    gridder = radio.Gridder(uvw, data.frequencies, 32, 50 * CELL, accuracy=1e-8)
    left = replace(data, values=data.values - gridder.degrid(result.model))
    exact = direct_image(left, np.ones(left.values.shape), (32, 32), 50 * CELL)
    assert result.residual == pytest.approx(exact, abs=0.2 * NOISE)
    assert result.residual.std() < 1.2 * NOISE
    assert result.summary["major_cycles"] > 1


def test_the_scale_of_the_weights_and_the_threads_change_nothing(field):
    options = {"weighting": "briggs:0", "samples": 3}
    first = radio.image(field, 128, CELL, threads=1, **options)
    second = radio.image(replace(field, weights=1000), 128, CELL, threads=3, **options)
    assert second.restored == pytest.approx(first.restored, abs=0.02 * NOISE)
    assert second.std == pytest.approx(first.std, abs=0.02 * NOISE)


def test_a_faint_source_on_a_sidelobe_and_negative_polarisation():
    psf = radio.reduce(observe([]), 128, CELL).psf[128 - 30 : 128 + 30, 128 - 30 : 128 + 30].copy()
    psf[20:41, 20:41] = 0
    y, x = np.add(np.unravel_index(np.abs(psf).argmax(), psf.shape), 64 - 30)
    total = observe([(64, 64, 10.0), (x, y, 0.1)], noise=NOISE)
    q = observe([(64, 64, -1.0), (x, y, 0.1)], noise=NOISE, seed=2).values
    data = replace(total, values=np.stack([total.values + q, total.values - q], -1))
    model = radio.image(data, 128, CELL, stokes="IQ").model
    found = [flux_near(plane, *place) for plane in model for place in ((64, 64), (x, y))]
    assert found == pytest.approx([10, 0.1, -1, 0.1], abs=6 * NOISE)


def test_noise_alone_and_negative_sources_stay_out_of_the_model():
    assert not radio.image(observe([], noise=NOISE), 128, CELL).model.any()
    assert not radio.image(observe([]), 128, CELL).restored.any()
    hole = observe([(40, 40, -0.01)], noise=NOISE)
    assert not radio.image(hole, 128, CELL).model.any()
    model = radio.image(hole, 128, CELL, allow_negative=True).model
    assert model.sum() == pytest.approx(-0.01, abs=3 * NOISE)


def test_sources_under_the_sidelobes_of_a_few_baselines():
    sources = [(20, 30, 1.0), (45, 40, 0.9), (30, 12, 0.8), (50, 15, 0.8)]
    result = radio.image(observe(sources, 64, NOISE, tracks(5, 6, seed=3)), 64, CELL)
    assert [flux_near(result.model, x, y) for x, y, _ in sources] == pytest.approx(
        [flux for *_, flux in sources], rel=0.02
    )


def test_sub_bands_follow_a_spectrum():
    frequencies = np.linspace(0.6e9, 1.2e9, 8)
    spectrum = (frequencies / 0.9e9) ** -0.7
    sky = observe([*POINTS, CLOUD], frequencies=frequencies)
    noise = observe([], noise=NOISE, frequencies=frequencies)
    data = replace(sky, values=sky.values * spectrum + noise.values)
    result = radio.image(data, 128, CELL, channels_out=8)
    assert result.residual.std() < 1.05 * radio.reduce(noise, 128, CELL).dirty.std()
    for band, factor in enumerate(spectrum):
        model = result.arrays[f"model-{band}"]
        assert flux_near(model, *POINTS[0][:2]) == pytest.approx(3 * factor, rel=0.01)
        assert flux_near(model, *CLOUD[:2], 25) == pytest.approx(4 * factor, rel=0.05)


def test_regions_choose_the_prior(field):
    regions = np.zeros((128, 128))
    regions[20:70, 30:80] = 3
    regions[80:100, 20:40] = regions[20:30, 95:105] = regions[95:107, 90:100] = 2
    result = radio.image(field, 128, CELL, regions=regions)
    check_fluxes(result)
    assert not result.model[regions == 0].any()
    assert np.abs(np.diff(result.model[30:60, 40:70], 2)).max() < 0.1 * result.model[45, 55]
    assert radio.image(field, 128, CELL, prior="sparse").summary["gaussian_unknowns"] == 0


@pytest.mark.parametrize("weighting", ["natural", "briggs:0"])
def test_error_bars_match_the_errors(weighting):
    results = [
        radio.image(
            observe([(64, 64, 3.0, 6.0)], noise=NOISE, seed=seed),
            128,
            CELL,
            weighting=weighting,
            samples=20,
        )
        for seed in range(6)
    ]
    y, x = np.indices((128, 128)) - 64
    sky = 3 / (2 * np.pi * 6**2) * np.exp(-(x**2 + y**2) / (2 * 6**2))
    truth = signal.fftconvolve(sky, beam_of(results[0]), "same")
    middle = np.s_[54:75, 54:75]
    scores = [(r.restored - r.residual - truth)[middle] / r.std[middle] for r in results]
    # The errors include signal that stays in the residual, which the posterior leaves out.
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.8


def test_it_says_when_it_stops_improving(program):
    data = observe([(64, 64, 10.0), (200, 64, 5.0)], noise=NOISE / 10)
    errors = np.exp(0.3j * np.random.default_rng(0).normal(size=120))
    result = radio.reduce(
        replace(data, values=data.values * np.tile(errors, 24)[:, None]), 128, CELL
    )
    np.save("dirty.npy", result.dirty)
    np.save("psf.npy", np.maximum(result.psf[64:192, 64:192], 0) ** 0.3)
    run = program.run("radio deconvolve --dirty dirty.npy --psf psf.npy -o out")
    assert run.returncode == 0
    assert "stopped improving" in run.stderr
    assert np.load("out/residual.npy").std() <= result.dirty.std()


def test_the_program_and_python_agree_from_every_kind_of_input(program, field):
    reduced = radio.reduce(field, 128, CELL, output="reduced", plot="reduced.png")
    wanted = radio.deconvolve(reduced)
    check_fluxes(wanted)
    summary = program("radio deconvolve reduced --samples 2 -o a --plot a.png")
    assert summary["beam"] == wanted.summary["beam"]
    assert np.array_equal(fits.getdata("a/restored.fits")[0, 0], wanted.restored)
    header = fits.getheader("a/restored.fits")
    assert header["BMAJ"] * 3600 == pytest.approx(summary["beam"]["major"])
    assert (header["BUNIT"], fits.getval("a/model.fits", "BUNIT")) == ("Jy/beam", "Jy/pixel")

    program("radio deconvolve --dirty reduced/dirty.fits --psf reduced/psf.fits -o b")
    assert fits.getdata("b/restored.fits")[0, 0] == pytest.approx(wanted.restored, abs=5 * NOISE)
    assert fits.getval("b/model.fits", "CDELT1") == header["CDELT1"]
    single = radio.deconvolve(dirty=reduced.dirty, psf=reduced.psf[64:192, 64:192])
    assert flux_near(single.model, *POINTS[0][:2]) == pytest.approx(3, rel=0.02)
    assert "overwrite" in program.fails(
        "radio deconvolve --dirty a/residual.fits --psf reduced/psf.fits -o a"
    )


def test_a_psf_that_is_cut_short_keeps_the_flux():
    uvw = tracks(reach=1500)
    uvw = uvw[np.hypot(uvw[:, 0], uvw[:, 1]) > 80]
    reduced = radio.reduce(observe([(70, 60, 0.3), (60, 68, 2.0, 3)], 128, NOISE, uvw), 128, CELL)
    result = radio.deconvolve(dirty=reduced.dirty, psf=reduced.psf[64:192, 64:192])
    assert result.summary["flux"] == pytest.approx(2.3, rel=0.05)
    assert result.residual[32:96, 32:96].std() < 2 * NOISE


def test_a_short_psf_does_not_fit_the_sidelobes_that_it_lacks():
    sky = [radio.Component(30.03, -40.02, 2), radio.Component(29.97, -39.98, 3, major=60, minor=20)]
    plan = {"times": 40, "integration": 600, "channels": 2, "ra": 30, "dec": -40, "extent": "3km"}
    reduced = radio.reduce(radio.simulate(sky, noise=0.3, **plan), 256, "2arcsec")
    result = radio.deconvolve(dirty=reduced.dirty, psf=reduced.psf[128:384, 128:384])
    assert result.restored[92, 87] == pytest.approx(2, rel=0.02)
    assert result.model[result.model < 0].sum() > -1


def test_a_source_as_wide_as_the_image():
    sky = [radio.Component(30, -40, 5, major=150, minor=100)]
    data = radio.simulate(sky, antennas=20, times=30, integration=600, channels=2, noise=0.1)
    summary = radio.image(data, 256, "2arcsec").summary
    assert summary["stop"] == "noise"
    assert summary["flux"] == pytest.approx(5, rel=0.02)


def test_a_stored_reduction_opens():
    result = radio.deconvolve(Path(__file__).parent / "stored" / "reduction_1")
    assert result.summary["flux"] == pytest.approx(1, abs=0.01)


def test_refusals_name_their_cause(field):
    reduced = radio.reduce(field, 32, CELL)
    images = {"dirty": reduced.dirty, "psf": reduced.psf}
    for change, cause in [
        ({"dirty": np.where(reduced.dirty > 0, np.nan, 0)}, "NaN"),
        ({"psf": np.roll(reduced.psf, 1, 0)}, "pixel N/2"),
        ({"psf": 2 * reduced.psf}, "peaks at 1"),
        ({"dirty": reduced.psf, "psf": reduced.dirty}, "smaller than"),
        ({"dirty": np.zeros((2, 32, 32))}, "one plane"),
        ({"regions": np.ones((16, 16))}, "16x16"),
        ({"regions": np.full((32, 32), 0.5)}, "only 0"),
        ({"beam": "5arcsec"}, "no pixel size"),
        ({"psf": reduced.psf[16:48, 16:48], "samples": 2}, "twice"),
        ({"psf": None}, "--dirty and --psf"),
    ]:
        with pytest.raises(InputError, match=cause):
            radio.deconvolve(**images | change)
