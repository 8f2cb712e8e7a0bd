"""Radio jobs with --device cuda, against the CPU."""

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

from imaging_support import CELL, FREQUENCIES, observe, tracks
from skerry import InputError, radio

SMALL = {"antennas": 8, "times": 10, "channels": 2}


def test_the_operators_agree_and_flagged_values_stay_out():
    rng = np.random.default_rng(0)
    uvw, sky = tracks(8, 6), rng.normal(size=(40, 56)).astype(np.float32)
    cpu, gpu = (radio.Gridder(uvw, FREQUENCIES, (56, 40), CELL, device=d) for d in ("cpu", "cuda"))
    values = cpu.degrid(sky)
    assert_allclose(gpu.degrid(sky), values, atol=1e-4 * abs(values).max())
    weights = rng.uniform(size=values.shape)
    values[::3], weights[::3] = np.nan, 0
    dirty = cpu.grid(values, weights)
    assert_allclose(gpu.grid(values, weights), dirty, atol=1e-4 * dirty.max())
    psf = rng.normal(size=(80, 112))
    assert_allclose(radio.Hessian(psf, device="cuda")(sky), radio.Hessian(psf)(sky), atol=1e-10)


def test_deconvolution_agrees():
    data = observe([(20, 30, 1), (40.5, 25, 0.4, 2)], 64, noise=1e-3)
    reduced = radio.reduce(data, 64, CELL)
    cpu, gpu = (radio.deconvolve(reduced, device=device) for device in ("cpu", "cuda"))
    assert_allclose(gpu.restored, cpu.restored, atol=2e-4)


def test_the_program_images_and_predicts(program):
    radio.simulate(point_source=1, noise=0.1, output="data.ms", **SMALL)
    for device in ("cpu", "cuda"):
        program(f"radio image data.ms --size 48 --cell 3arcsec --device {device} -o {device}")
        program(f"radio predict data.ms --sky cpu/model.fits --device {device} -o {device}.uvfits")
    restored = [fits.getdata(f"{device}/restored.fits") for device in ("cpu", "cuda")]
    assert_allclose(*restored, atol=1e-4)
    assert_allclose(radio.read("cuda.uvfits").values, radio.read("cpu.uvfits").values, atol=1e-4)


def test_what_has_no_device_path_is_refused():
    data = radio.simulate(point_source=1, **SMALL)
    gains = radio.calibrate(data, point_source=1).gains
    for job in (
        lambda: radio.calibrate(data, point_source=1, device="cuda"),
        lambda: radio.apply(data, gains, device="cuda"),
        lambda: radio.selfcal(data, 48, "3arcsec", device="cuda"),
        lambda: radio.predict(data, point_source=1, device="cuda"),
    ):
        with pytest.raises(InputError, match="does not run on a GPU"):
            job()


@pytest.mark.slow
def test_a_wide_field_takes_its_planes_in_several_rounds():
    rng = np.random.default_rng(1)
    uvw = rng.normal(0, [10, 10, 200], (300, 3))
    sky = rng.normal(size=(256, 256))
    cpu, gpu = (
        radio.Gridder(uvw, [1e9], 256, 2e-3, accuracy=1e-6, device=d) for d in ("cpu", "cuda")
    )
    values = cpu.degrid(sky)
    assert_allclose(gpu.degrid(sky), values, atol=1e-8 * abs(values).max())
    dirty = cpu.grid(values)
    assert_allclose(gpu.grid(values), dirty, atol=1e-8 * dirty.max())
