"""Imaging and calibration in turn."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from calibration_oracle import observe, referenced
from skerry import InputError, radio

SKY = [
    radio.Component(30, -40, 1),
    radio.Component(30.02, -40.01, 0.4),
    radio.Component(29.985, -39.98, 0.1),
]
PLAN = {"antennas": 16, "times": 40, "channels": 2, "integration": 400, "noise": 0.05}
GRID = (128, "2arcsec")


@pytest.mark.parametrize("kind", ["phase", "diagonal"])
def test_reaches_the_image_of_true_gains(kind):
    data = observe(SKY, corrupt=kind, time_scale=1000, frequency_scale=1e12, **PLAN)
    ideal = radio.image(radio.apply(data, data.gains), *GRID)
    before = radio.image(data, *GRID)
    result = radio.selfcal(data, *GRID, solve=kind, reference=0, rounds=8, apply=True)
    assert before.summary["noise"] > 5 * ideal.summary["noise"]
    assert result.images.summary["noise"] < 1.1 * ideal.summary["noise"]
    level = np.exp(np.log(abs(data.gains.values)).mean())
    assert result.images.model.sum() == pytest.approx(1.5 * level**2, rel=0.02)
    assert np.std(result.gains.values - referenced(data.gains.values[:, :1])) < 0.05
    assert np.allclose(result.corrected.values, radio.apply(data, result.gains).values)


def test_noise_alone_is_refused():
    with pytest.raises(InputError, match="no source"):
        radio.selfcal(observe(radio.Component(30, -40, 0), **PLAN), *GRID)


def test_program_starts_from_a_point(program):
    radio.write(
        "a.ms", observe(SKY[0], corrupt="phase", phase_scale=3, frequency_scale=1e12, **PLAN)
    )
    options = "--size 64 --cell 2arcsec --point-source 1 --rounds 2 --channels-out 2 --apply"
    summary = program("radio selfcal a.ms -o result --plot result.png", options)
    assert summary["chi2_after"] == pytest.approx(1, abs=0.1)
    assert fits.getdata("result/restored.fits").max() == pytest.approx(1, rel=0.02)
    assert "selfcal" in str(fits.getheader("result/restored.fits")["HISTORY"]).replace("\n", "")
    assert radio.read("a.ms").values[..., 0].mean() == pytest.approx(1, abs=0.01)
    assert radio.read_gains("result").values.shape == (40, 1, 16, 1, 2)


def test_demo(program):
    summary = program("demo radio -o demo")
    assert summary["noise_after"] < 0.2 * summary["noise_before"]
    assert Path("demo/radio_images.png").stat().st_size > 10000
