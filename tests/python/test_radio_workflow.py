"""One radio command's output as the next one's input."""

from pathlib import Path

import numpy as np
import pytest

from skerry import radio
from visibility_support import column, unpacked

GRID = "--size 64 --cell 4arcsec"


def test_sub_band_models_predict_the_data_that_made_them(program):
    source = radio.Component(30, -40, 2.0, spectral_index=-1, reference_frequency=1e9)
    radio.simulate([source], channels=4, frequency=1e9, channel_width=2e8, times=10, output="a.ms")
    program("radio image a.ms --channels-out 4 --spectral-terms 4 -o out", GRID)
    data = column("a.ms", "DATA")
    for sky in ("--sky out", " ".join(f"--sky out/model-{band}.fits" for band in (2, 0, 3, 1))):
        program("radio predict a.ms", sky)
        assert np.abs(column("a.ms", "MODEL_DATA") - data).max() < 0.02
    assert "model-3.fits" in program.run("radio image a.ms -o out", GRID).stderr
    assert "is the input" in program.fails("radio image a.ms -o a.ms", GRID)
    Path("empty").mkdir()
    assert "not one from" in program.fails("radio predict a.ms --sky empty")


def test_self_calibration_keeps_an_earlier_flux_scale(program):
    program("radio simulate --point-source 1 --noise 0.1 --times 6 -o a.ms")
    program("radio calibrate a.ms --point-source 5 --apply -o gains")
    assert "--column" in program.fails("radio selfcal a.ms --apply -o out", GRID)
    summary = program("radio selfcal a.ms --column CORRECTED_DATA --rounds 1 -o out", GRID)
    assert summary["image"]["flux"] == pytest.approx(5, rel=0.01)


def test_a_copy_keeps_the_mounts(program, public_data, tmp_path):
    path = unpacked(public_data, "day2_TDEM0003_10s_norx_1src_1spw.ms.tar.gz", tmp_path)
    program("radio predict", path, "--point-source 1 -o copy.uvfits")
    program("radio predict copy.uvfits --point-source 1 -o copy.ms")
    assert set(column("copy.ms/ANTENNA", "MOUNT")) == {"ALT-AZ"}
