"""Gains files, and applying them."""

import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibration_oracle import (
    DIRECTIONS,
    POLARISED,
    adjoint,
    corrupt,
    matrices,
    observe,
    random_gains,
)
from conftest import file_limit
from skerry import InputError, radio
from visibility_support import column, table

POINT = DIRECTIONS["a"]
STORED = Path(__file__).parent / "stored" / "gains_1.h5"
SIMULATE = "radio simulate --point-source 2 --antennas 8 --times 6 --noise 0.05 --autocorrelations"


def gains_for(data, values, **axes):
    polarisations = data.correlations[:: 1 if values.shape[-1] == 4 else 3]
    axes = {"times": np.unique(data.times), "frequencies": data.frequencies} | axes
    return radio.Gains(
        values, antenna_names=data.antenna_names, polarisations=polarisations, **axes
    )


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("kind", ["diagonal", "full"])
def test_values_and_weights_against_matrix_algebra(kind):
    rng = np.random.default_rng(0)
    model = observe(POLARISED, channels=5, autocorrelations=True)
    values = random_gains(rng, kind, (8, 5, 12, 1))
    gains = gains_for(model, values)
    data = radio.predict(model, POLARISED, gains=gains)
    assert_allclose(data.values, corrupt([model], values), atol=1e-5)
    weights = rng.uniform(1, 9, data.values.shape)
    order = [0, 3, 1, 2]
    names = [data.correlations[i] for i in order]
    data = replace(
        data, values=data.values[..., order], weights=weights[..., order], correlations=names
    )
    corrected = radio.apply(data, gains)
    assert_allclose(corrected.values, model.values[..., order], atol=2e-5)
    steps = np.unique(data.times, return_inverse=True)[1]
    p, q = (abs(np.linalg.inv(matrices(values)))[steps, :, end, 0] ** 2 for end in data.antennas.T)
    variances = (p @ matrices(1 / weights) @ adjoint(q)).reshape(weights.shape)
    assert_allclose(corrected.weights, 1 / variances[..., order], rtol=1e-4)

    data.weights[3, 1, 2] = 0
    corrected = radio.apply(data, gains)
    assert np.count_nonzero(corrected.weights == 0) == (4 if kind == "full" else 1)
    assert np.isnan(corrected.values[3, 1]).all() == (kind == "full")


@pytest.mark.parametrize("axis", [0, 1])
def test_interpolation_crosses_a_phase_wrap_and_skips_flags(axis):
    model = observe(POINT, antennas=3, times=9, channels=9)
    ramp = np.linspace(1, 2, 9) * np.exp(1j * np.radians(np.linspace(150, 230, 9)))
    truth = np.ones((9, 9, 3, 1, 2), complex)
    truth[:, :, 1] = np.moveaxis(ramp.reshape(9, 1, 1, 1), 0, axis)
    data = replace(model, values=corrupt([model], truth))
    sparse = truth[::4, ::4].copy()
    sparse[1, 1] = sparse[:, :, 2] = np.nan
    gains = gains_for(
        data, sparse, times=np.unique(data.times)[::4], frequencies=data.frequencies[::4]
    )
    corrected = radio.apply(data, gains)
    solved = (data.antennas != 2).all(1)
    assert_allclose(corrected.values[solved], model.values[solved], atol=1e-5)
    assert not corrected.weights[~solved].any()
    nearest = radio.apply(data, gains, interpolation="nearest").values[solved, :, 0]
    assert np.moveaxis(nearest, axis, 0)[1, 0] == pytest.approx(np.conj(ramp[1] / ramp[0]))


def test_residuals_of_several_directions():
    data = observe(DIRECTIONS, corrupt="diagonal")
    backwards = dict(reversed(DIRECTIONS.items()))
    assert abs(radio.apply(data, data.gains, backwards, residual=True).values).max() < 1e-5
    towards = replace(data.gains, values=data.gains.values[:, :, :, 1:2], directions=["b"])
    assert_array_equal(
        radio.apply(data, data.gains, direction="b").values, radio.apply(data, towards).values
    )
    with pytest.raises(InputError, match="directions: a, b, c"):
        radio.apply(data, data.gains)
    with pytest.raises(InputError, match="have 3 directions"):
        radio.apply(data, data.gains, POINT, residual=True)


def test_gains_for_other_data_are_refused():
    data = observe(POINT, corrupt="diagonal")
    gains, names = data.gains, data.antenna_names
    shuffled = replace(gains, values=gains.values[:, :, ::-1], antenna_names=names[::-1])
    assert_array_equal(radio.apply(data, shuffled).values, radio.apply(data, gains).values)
    for changes, message in [
        ({"antenna_names": [f"ea{i}" for i in range(12)]}, "other antennas"),
        ({"antenna_names": [*names[:-1], "new"]}, "no antenna 'S11'"),
        ({"polarisations": ["RR", "LL"]}, "other feeds"),
        ({"frequencies": 3 * gains.frequencies}, "other frequencies"),
        ({"values": np.nan * gains.values}, "every gain is flagged"),
        ({"times": gains.times[::-1]}, "ascend"),
    ]:
        with pytest.raises(InputError, match=message):
            radio.apply(data, replace(gains, **changes))


def test_program_from_simulation_to_corrected_column(program):
    program(SIMULATE, "--corrupt diagonal --save-gains true.h5 -o a.ms")
    observed = {name: column("a.ms", name) for name in ("DATA", "WEIGHT_SPECTRUM", "FLAG")}
    summary = program(
        "radio calibrate a.ms --point-source 2 --interval 1,1 -o g --plot g.png --apply"
    )
    assert summary["chi2_before"] > 100 * summary["chi2_after"]
    assert Path("g.png").stat().st_size > 10000
    first = column("a.ms", "CORRECTED_DATA")
    assert np.allclose(first, [2, 0, 0, 2], atol=0.5)
    program("radio apply a.ms g")
    program("radio apply a.ms g/gains.h5 -o b.uvfits")
    corrected = radio.read("a.ms")
    assert_allclose(corrected.values, first, atol=1e-5)
    assert_allclose(radio.read("b.uvfits").weights, corrected.weights[..., [0, 3, 1, 2]])
    program("radio predict a.ms --point-source 2")
    program("radio apply a.ms true.h5 --residual --model-column MODEL_DATA")
    residual = radio.read("a.ms", column="RESIDUAL_DATA")
    assert np.mean(residual.weights * abs(residual.values) ** 2) == pytest.approx(2, rel=0.05)
    for name, values in observed.items():
        assert_array_equal(column("a.ms", name), values)
    program(
        "radio calibrate b.uvfits --point-source 2 --method mgvi --save-samples -o m --plot m.png"
    )
    assert np.load("m/samples.npy").shape == (64, 6, 8, 8, 1, 2, 2)
    assert "no columns" in program.fails("radio apply b.uvfits g")
    refusal = program.fails("radio calibrate b.uvfits --point-source 1 --apply -o h")
    assert "--corrected FILE" in refusal
    assert "not an H5parm" in program.fails("radio apply a.ms g.png")

    # Weights that belong to other values are not used.
    with table("a.ms", readonly=False) as opened:
        opened.putcol("CORRECTED_DATA", 2 * first)
    assert_array_equal(radio.read("a.ms").weights, observed["WEIGHT_SPECTRUM"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL, "full disk"])
def test_interrupted_write_leaves_the_set_usable(program, stop):
    program(
        "radio simulate --point-source 1 --times 300 --channels 16 --corrupt phase",
        "--save-gains g.h5 -o a.ms",
    )
    command = program.command("radio apply a.ms g.h5 --threads 1")
    if stop == "full disk":
        run = subprocess.run(command, preexec_fn=file_limit(10**7))
        assert run.returncode == 1
    else:
        before = set(Path("a.ms").iterdir())
        with subprocess.Popen(command) as process:
            while process.poll() is None:
                if any(
                    path.stat().st_size > 10**6 for path in set(Path("a.ms").glob("*TSM*")) - before
                ):
                    process.send_signal(stop)
                time.sleep(0.001)
    with table("a.ms") as opened:
        assert np.allclose(abs(opened.getcol("DATA")[..., 0]), 1)
        # A slow test may miss the moment.
        if "CORRECTED_DATA" in opened.colnames():
            assert np.allclose(opened.getcol("CORRECTED_DATA")[..., 0], 1, atol=1e-5)
    program("radio apply a.ms g.h5")
    with table("a.ms") as opened:
        assert np.allclose(opened.getcol("CORRECTED_DATA")[..., 0], 1, atol=1e-5)
        assert not [name for name in opened.colnames() if name.startswith("SKERRY")]


def test_h5parm_as_other_programs_read_and_write_it(tmp_path):
    data = observe(POINT, corrupt="full", noise=0.1)
    data.weights[(data.antennas == 3).any(1)] = 0
    gains = radio.calibrate(data, POINT, solve="full", interval=(2, 4), output=tmp_path).gains
    with h5py.File(tmp_path / "gains.h5") as file:
        amplitude, phase = file["sol000/amplitude000"], file["sol000/phase000"]
        assert phase["val"].attrs["AXES"] == b"time,freq,ant,dir,pol"
        assert phase["pol"][:].tolist() == [b"XX", b"XY", b"YX", b"YY"]
        assert_allclose(amplitude["val"] * np.exp(1j * phase["val"][:]), gains.values, atol=1e-6)
        assert_array_equal(phase["weight"], ~np.isnan(gains.values))
        assert_array_equal(phase["error"], gains.phase_errors)

    angles = np.random.default_rng(0).normal(size=(12, 2, 3))
    with h5py.File(tmp_path / "other.h5", "w") as file:
        phase = file.create_group("calibrator/phase000")
        phase["val"], phase["weight"] = angles, (angles < 1).astype(np.float16)
        phase["val"].attrs["AXES"] = "ant,freq,time"
        phase["ant"], phase["freq"], phase["time"] = list(data.antenna_names), [1e9, 2e9], [1, 2, 3]
    other = radio.read_gains(tmp_path / "other.h5")
    assert other.polarisations == ("I",)
    assert_allclose(
        other.values[..., 0, 0].T, np.where(angles < 1, np.exp(1j * angles), np.nan), 1e-6
    )


def test_stored_gains_still_open(tmp_path):
    gains = radio.read_gains(STORED)
    assert gains.antenna_names == ("S00", "S01", "S02", "S03")
    assert gains.polarisations == ("XX", "YY")
    steps = np.arange(32).reshape(2, 2, 4, 1, 2)
    expected = np.where(steps == 5, np.nan, (1 + steps / 32) * np.exp(1j * steps))
    assert_allclose(gains.values, expected, rtol=1e-6)
    assert_allclose(gains.amplitude_errors, steps / 100, rtol=1e-6)
    assert_allclose(gains.phase_errors, steps / 50, rtol=1e-6)
    assert gains.time_spans.tolist() == [[5e9 - 4, 5e9 + 4], [5e9 + 6, 5e9 + 14]]
    assert gains.frequency_spans.tolist() == [[0.9e9, 1.1e9], [1.9e9, 2.1e9]]
    assert gains.windows.tolist() == [0, 3]
    radio.write_gains(tmp_path / "newer.h5", gains)
    with h5py.File(tmp_path / "newer.h5", "r+") as file:
        file["sol000"].attrs["SKERRY_FORMAT"] = "2"
    with pytest.raises(InputError, match="version 2, from a newer Skerry"):
        radio.read_gains(tmp_path / "newer.h5")
