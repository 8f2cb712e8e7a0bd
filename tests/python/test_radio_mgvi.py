"""MGVI against the truth, and against the dense posterior."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.ndimage import gaussian_filter

from calibration_oracle import DIRECTIONS, corrupt, errors_in_sigmas, noisy, observe, referenced
from skerry import InputError, radio

POINT = DIRECTIONS["a"]
MGVI = {"method": "mgvi", "reference": 0, "interval": (1, 1)}


def smooth_problem(seed, noise, shape="filtered", antennas=16, times=60, channels=8):
    """Gains that Skerry's prior did not make, with any constant phase."""
    rng = np.random.default_rng(seed)
    size = (2, times, channels, antennas, 1, 2)
    if shape == "filtered":
        fields = gaussian_filter(
            rng.normal(size=(2, 3 * times, 5 * channels, *size[3:])), (6, 3), axes=(1, 2)
        )
        fields = fields[:, times : 2 * times, 2 * channels : 3 * channels]
    else:
        # A drift and a bandpass.
        t, f = np.indices(size)[1:3]
        periods, shifts = (
            rng.uniform(25, 90, (2, 1, 1, *size[3:])),
            rng.uniform(0, 7, (2, 2, 1, 1, *size[3:])),
        )
        fields = np.sin(2 * np.pi * t / periods + shifts[0]) + np.sin(f / 2 + shifts[1])
    fields /= fields.std()
    truth = np.exp(0.1 * fields[0] + 0.6j * fields[1] + 7j * rng.random(size[3:]))
    model = observe(POINT, antennas=antennas, times=times, channels=channels)
    return noisy(model, corrupt([model], truth), noise, rng), truth


def error(gains, truth):
    return np.sqrt(np.nanmean(abs(gains.values - referenced(truth)) ** 2))


@pytest.mark.parametrize("shape", ["filtered", "waves"])
@pytest.mark.parametrize("noise", [1, pytest.param(2.5, marks=pytest.mark.slow)])
def test_weak_signal_is_smoothed_with_honest_error_bars(shape, noise):
    inside = []
    for seed in range(3):
        data, truth = smooth_problem(seed, noise, shape)
        found = radio.calibrate(data, POINT, **MGVI).gains
        plain = radio.calibrate(data, POINT, reference=0, interval=(1, 1), min_snr=0).gains
        assert not np.isnan(found.values).any()
        assert error(found, truth) < 0.5 * error(plain, truth)
        inside.append([np.mean(abs(sigmas) < 1) for sigmas in errors_in_sigmas(found, truth)])
    assert_allclose(np.mean(inside, 0), 0.68, atol=0.08)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("kind", ["diagonal", "phase"])
def test_agrees_with_the_dense_posterior(kind):
    times, channels, antennas, noise = 6, 3, 5, 0.1
    scales = {"amplitude_scale": 0.1, "phase_scale": 0.4, "time_scale": 300, "frequency_scale": 4e7}
    data = observe(
        POINT, antennas, times, channels, correlations="I", corrupt=kind, noise=noise, **scales
    )
    result = radio.calibrate(
        data, POINT, solve=kind, samples=4000, save_samples=True, **MGVI, **scales
    )

    def covariance(points, scale):
        return np.exp(-(np.subtract.outer(points, points) ** 2) / (2 * scale**2))

    smooth = np.kron(covariance(np.unique(data.times), 300), covariance(data.frequencies, 4e7))
    amplitude = (0.1**2 * smooth + 1) * (kind == "diagonal")
    prior = block_diag(*(np.kron(k, np.eye(antennas)) for k in (amplitude, 0.4**2 * smooth + 9)))
    cells = np.unique(data.times, return_inverse=True)[1][:, None] * channels + np.arange(channels)
    unit = np.eye(times * channels * antennas)
    p, q = (unit[(cells * antennas + end[:, None]).ravel()] for end in data.antennas.T)
    design = np.hstack([p + q, 1j * (p - q)])
    x = np.zeros(len(prior))
    for _ in range(20):
        model = np.exp(design @ x)
        jacobian = model[:, None] * design / noise
        metric = (jacobian.conj().T @ jacobian).real
        slope = (jacobian.conj().T @ (data.values.ravel() - model)).real / noise
        posterior = np.linalg.solve(np.eye(len(x)) + prior @ metric, prior)
        x = posterior @ (metric @ x + slope)
    relative = block_diag(unit, unit - np.repeat(unit[::antennas], antennas, 0))
    expected, spread = relative @ x, relative @ posterior @ relative.T
    deviations = np.sqrt(spread.diagonal())
    logs = np.log(result.samples.reshape(4000, -1))
    drawn = np.hstack([logs.real, logs.imag])
    gains = result.gains
    found = np.r_[np.log(abs(gains.values)).ravel(), np.angle(gains.values).ravel()]
    errors = np.r_[(gains.amplitude_errors / abs(gains.values)).ravel(), gains.phase_errors.ravel()]
    assert (abs(found - expected) <= 0.15 * deviations + 1e-6).all()
    # Skerry takes the noise from the residuals, which moves every error alike.
    scale = errors.sum() / deviations.sum()
    assert scale == pytest.approx(1, abs=0.1)
    assert_allclose(errors, scale * deviations, rtol=0.08, atol=1e-6)
    assert_allclose(np.cov(drawn.T), scale**2 * spread, atol=0.12 * spread.max())


@pytest.mark.parametrize("noise", [0.5, 0.01])
def test_gaps_are_filled_and_dead_antennas_flagged(noise):
    data, truth = smooth_problem(3, noise)
    steps = np.unique(data.times, return_inverse=True)[1]
    data.weights[(data.antennas == 2).any(1) & (abs(steps - 20) < 5)] = 0
    data.weights[abs(steps - 45) < 2] = 0
    data.weights[:, 4] = 0
    dead = (data.antennas == 9).any(1)
    data.values[dead] = np.random.default_rng(0).normal(0, noise, (dead.sum(), 8, 4, 2)) @ [1, 1j]
    found = radio.calibrate(data, POINT, **MGVI).gains
    assert np.isnan(found.values).any((0, 1, 3, 4)).tolist() == [p == 9 for p in range(16)]
    assert found.phase_errors[20, :, 2].mean() > 1.2 * found.phase_errors[33, :, 2].mean()
    for sigmas in errors_in_sigmas(found, truth):
        assert np.nanmax(abs(sigmas)) < 6
        assert 0.55 < np.mean(abs(sigmas[~np.isnan(sigmas)]) < 1) < 0.85


@pytest.mark.parametrize("seed", [3, 4, 5])
@pytest.mark.parametrize("lost", ["all", "rows", "antenna"])
@pytest.mark.parametrize(
    ("scale", "length", "gap", "filled"),
    [(6, 10, (26, 33), 0.9), (2, 10, (21, 35), 0.5), (1.5, 5, (21, 35), 0), (6, 10, (15, 45), 0)],
)
def test_no_turn_slips_unflagged_across_a_gap(scale, length, gap, filled, lost, seed):
    plan = {"antennas": 12, "times": 60, "channels": 4, "correlations": "XX,YY", "noise": 0.5}
    scales = {"phase_scale": scale, "time_scale": f"{length}min", "frequency_scale": "1000GHz"}
    data = radio.simulate(point_source=1, corrupt="diagonal", seed=seed, **plan, **scales)
    truth = data.gains.values.mean(1, keepdims=True)
    missing = np.zeros(truth.shape, bool)
    missing[slice(*gap), :, 2 if lost == "antenna" else slice(None)] = True
    steps = np.unique(data.times, return_inverse=True)[1]
    rows = (steps >= gap[0]) & (steps < gap[1])
    if lost == "rows":
        names = ("uvw", "antennas", "times", "values", "weights")
        data = replace(data, **{name: getattr(data, name)[~rows] for name in names})
        truth, missing = (np.delete(array, slice(*gap), 0) for array in (truth, missing))
    else:
        data.weights[rows & ((data.antennas == 2).any(1) | (lost == "all"))] = 0
    found = radio.calibrate(data, point_source=1, method="mgvi", interval="1,all", reference="0")
    flagged = np.isnan(found.gains.values)
    assert not flagged[~missing].any()
    assert flagged.sum() <= (1 - filled) * missing.sum()
    errors = np.angle(found.gains.values / truth * truth[:, :, :1])[:, :, 1:]
    assert np.nanmax(abs(errors) / found.gains.phase_errors[:, :, 1:]) < 5.5


@pytest.mark.parametrize(
    ("scale", "minutes", "megahertz", "noise", "most_flagged"),
    [(3, 5, 1e6, 2, 0.02), (5, 5, 1e6, 1.2, 0.01), (3, 5, 1e6, 2.6, 0.25), (2, 10, 4, 2, 0.02)],
    ids=["weak", "over half a turn in a step", "undecidable", "in frequency too"],
)
def test_no_turn_slips_unflagged_on_fast_phases(scale, minutes, megahertz, noise, most_flagged):
    is_flat = megahertz > 1000
    plan = {"antennas": 12, "channels": 4 if is_flat else 8, "correlations": "XX,YY"}
    plan |= {"phase_scale": scale, "time_scale": 60 * minutes, "frequency_scale": 1e6 * megahertz}
    interval = "1,all" if is_flat else "1,1"
    inside, flagged = [], []
    for seed in range(200, 204):
        data = radio.simulate(point_source=1, corrupt="diagonal", noise=noise, seed=seed, **plan)
        truth = data.gains.values.mean(1, keepdims=True) if is_flat else data.gains.values
        found = radio.calibrate(data, point_source=1, **MGVI | {"interval": interval}).gains
        errors = np.angle(found.values / truth * truth[:, :, :1])[:, :, 1:]
        sigmas = (abs(errors) / found.phase_errors[:, :, 1:])[~np.isnan(errors)]
        assert sigmas.max() < 5.5
        inside.append(np.mean(sigmas < 1))
        flagged.append(np.isnan(found.values).mean())
    assert np.mean(inside) == pytest.approx(0.68, abs=0.08)
    assert np.mean(flagged) < most_flagged


def test_phases_that_wrap_many_times():
    data = observe(POINT, times=60, corrupt="phase", phase_scale=6, frequency_scale=1e9, noise=0.3)
    result = radio.calibrate(data, POINT, solve="phase", **MGVI)
    assert error(result.gains, data.gains.values) < 0.04
    assert result.summary["chi2_after"] == pytest.approx(1, abs=0.03)


def test_windows_constant_gains_and_no_noise():
    model = observe(POINT, times=5, channels=5)
    truth = np.exp(np.random.default_rng(0).normal(size=(1, 2, 12, 1, 2, 2)) @ [0.3, 2j])
    truth = truth[:, [0, 1, 1, 1, 1]]
    data = replace(model, values=corrupt([model], truth), windows=np.array([0, 1, 1, 1, 1]))
    assert error(radio.calibrate(data, POINT, **MGVI).gains, truth) < 1e-4
    noise = noisy(model, 0 * model.values, 1, np.random.default_rng(0))
    with pytest.raises(InputError, match="too weak"):
        radio.calibrate(noise, POINT, **MGVI)
