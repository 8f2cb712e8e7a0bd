"""The way that large images take, forced at small sizes by a memory limit."""

import os
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from scipy.ndimage import gaussian_filter

import skerry
from oracle import SPECTRUM, power_at, relative_error
from skerry import field


def problem(shape, strength=1, **extra):
    rng = np.random.default_rng(0)
    model = {
        "noise_var": rng.uniform(0.5, 3, shape).astype(np.float32),
        "mask": gaussian_filter(rng.normal(size=shape), 3) > -0.02,
        "spectrum": SPECTRUM * [1, strength],
        "boundary": "periodic",
    }
    data = field.simulate(shape, **model, beam=extra.get("beam")).data
    return data + (30 if "mean" in extra else 0), model | extra


@pytest.mark.parametrize("extra", [{}, {"beam": 2}, {"mean": "fit"}, {"response": 0.5}])
@pytest.mark.parametrize("strength", [0.1, 30])
@pytest.mark.parametrize("shape", [(160, 192), (151, 185), (30000,), (24, 20, 60)])
def test_the_filter_meets_its_tolerance(shape, strength, extra, caplog):
    data, model = problem(shape, strength, **extra)
    answer = field.filter(data, tolerance=1e-10, **model)
    caplog.set_level("INFO", "skerry")
    for tolerance, limit in ((1e-2, "1M"), (1e-4, "1M"), (1e-8, "2M")):
        caplog.clear()
        result = field.filter(data, tolerance=tolerance, memory_limit=limit, **model)
        assert "scratch files" in caplog.text
        assert relative_error(result, answer) < tolerance


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("precision", "limit"), [("float32", "1M"), ("float64", "2M")])
def test_draws_have_the_closed_form_posterior(precision, limit):
    shape, noise, count = (160, 190), 2.0, 20
    ky, kx = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in shape), indexing="ij")
    power = power_at(SPECTRUM, np.hypot(ky, kx))
    model = {"noise_var": noise, "spectrum": SPECTRUM, "boundary": "periodic"}
    data = field.simulate(shape, **model).data
    options = {"samples": count, "save_every": 1, "precision": precision, "memory_limit": limit}
    samples = field.sample(data, **model, **options).samples
    gain = power / (power + noise)
    errors = np.fft.fft2(samples, norm="ortho") - gain * np.fft.fft2(data, norm="ortho")
    ratios = np.abs(errors) ** 2 / (gain * noise)
    for modes in (power > 10, power < 1, ky == 0, ky == -np.pi):
        assert ratios[:, modes].mean() == pytest.approx(1, abs=6 / np.sqrt(count * modes.sum()))


def test_draws_with_holes_are_calibrated():
    data, model = problem((160, 192))
    truth = field.simulate(data.shape, **model).signal
    posterior = field.sample(data, samples=100, memory_limit="1M", **model)
    scores = (posterior.mean - truth) / np.sqrt(posterior.variance)
    for pixels in (model["mask"], ~model["mask"]):
        assert scores[pixels].std() == pytest.approx(1.015, abs=0.05)


@pytest.mark.parametrize(("chains", "limit"), [(1, "14M"), (1, "10M"), (3, "16M")])
def test_the_chains_are_the_same(chains, limit):
    data, model = problem((700, 900))
    options = model | {"method": "messenger", "chains": chains, "burn_in": 0, "samples": 10}
    expected, result = (field.sample(data, memory_limit=m, **options) for m in (None, limit))
    np.testing.assert_allclose(result.mean, expected.mean, atol=1e-5)
    np.testing.assert_allclose(result.variance, expected.variance, rtol=1e-3)


def test_files_are_mapped_and_scratch_files_leave_no_trace(program):
    data, model = problem((700, 900))
    np.save("data.npy", data)
    fits.writeto("noise.fits", model["noise_var"])
    np.savetxt("spectrum.txt", SPECTRUM)
    Path("scratch").mkdir()
    filtering = "field filter data.npy --noise-var noise.fits --spectrum spectrum.txt -o out.npy"
    command = f"{filtering} --boundary periodic --memory-limit 12M"
    assert "TMPDIR" in program.fails(command, env=os.environ | {"TMPDIR": "absent"})
    assert "--boundary periodic" in program.fails(filtering, "--memory-limit 12M")
    assert program.run(command, env=os.environ | {"TMPDIR": "scratch"}).returncode == 0
    assert relative_error(np.load("out.npy"), field.filter(data, tolerance=1e-8, **model)) < 1e-4
    assert not list(Path("scratch").iterdir())
    assert np.array_equal(np.load("data.npy"), data, equal_nan=True)
    with pytest.raises(skerry.InputError, match="--memory-limit is"):
        field.filter(data, memory_limit="5M", **model)
