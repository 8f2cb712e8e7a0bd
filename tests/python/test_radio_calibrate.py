"""Gauss-Newton calibration."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

from calibration_oracle import (
    DIRECTIONS,
    POLARISED,
    adjoint,
    corrupt,
    errors_in_sigmas,
    matrices,
    noise_limit,
    noisy,
    observe,
    random_gains,
    referenced,
)
from skerry import ConvergenceError, InputError, radio
from visibility_support import ARCSEC, dirty_value, unpacked

POINT = DIRECTIONS["a"]
CASES = [
    ("phase", [POLARISED]),
    ("diagonal", [POLARISED]),
    ("full", [POLARISED]),
    ("phase", [[source] for source in DIRECTIONS.values()]),
    ("diagonal", [[source] for source in DIRECTIONS.values()]),
]


def problem(kind="diagonal", skies=(POINT,), shape=(8, 1), noise=0.1, seed=0, **plan):
    rng = np.random.default_rng(seed)
    models = [observe(sky, **plan) for sky in skies]
    truth = random_gains(rng, kind, (*shape, len(models[0].antenna_names), len(models)))
    return noisy(models[0], corrupt(models, truth), noise, rng), models, truth


def touching(data, antenna):
    return (data.antennas == antenna).any(1)


@pytest.mark.parametrize(("kind", "skies"), CASES)
def test_gains_come_back_at_the_noise_limit(kind, skies):
    # One interval is observed many times over, with new noise.
    repeats, noise, rng = 400, 0.02, np.random.default_rng(1)
    models = [observe(sky, antennas=8, times=1, channels=16) for sky in skies]
    truth = referenced(random_gains(rng, kind, (1, 1, 8, len(models))))
    first = models[0]
    data = replace(
        first,
        uvw=np.tile(first.uvw, (repeats, 1)),
        antennas=np.tile(first.antennas, (repeats, 1)),
        times=np.repeat(np.arange(repeats), len(first.uvw)),
    )
    data = noisy(data, np.tile(corrupt(models, truth), (repeats, 1, 1)), noise, rng)
    result = radio.calibrate(data, skies, solve=kind, reference=0)
    error = np.sum(abs(result.gains.values - truth) ** 2) / repeats
    assert np.sqrt(error / noise_limit(models, truth, kind, noise)) == pytest.approx(1, abs=0.1)
    assert 0.85 < result.summary["chi2_after"] < 1


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(
    ("kind", "count"), [("phase", 1), ("diagonal", 2), ("full", 1), ("full", 2)]
)
def test_no_general_solver_finds_a_better_fit(kind, count):
    skies = [POLARISED, [replace(part, ra=part.ra + 0.5) for part in POLARISED]][:count]
    data, models, truth = problem(kind, skies, (1, 1), antennas=5, times=2, channels=4)
    weights = np.random.default_rng(2).uniform(0.1, 2, data.values.shape)
    weights[..., 1:3] *= kind == "full"
    result = radio.calibrate(replace(data, weights=weights), skies, solve=kind, interval="all")

    def misfit(gains):
        return (np.sqrt(weights) * (data.values - corrupt(models, gains))).ravel().view(float)

    def from_parts(x):
        return truth * np.exp(1j * x[1::2] + x[::2] * (kind != "phase")).reshape(truth.shape)

    best = 2 * least_squares(lambda x: misfit(from_parts(x)), np.zeros(2 * truth.size)).cost
    assert np.sum(misfit(result.gains.values) ** 2) == pytest.approx(best, rel=1e-4)
    parts = 2 * np.count_nonzero(weights)
    assert result.summary["chi2_after"] == pytest.approx(best / parts, rel=1e-3)
    unit = np.broadcast_to([1, 0, 0, 1] if kind == "full" else 1, truth.shape)
    assert result.summary["chi2_before"] == pytest.approx(np.sum(misfit(unit) ** 2) / parts, 1e-4)


def test_directions_with_any_phases_have_no_false_minima():
    skies = [[source] for source in DIRECTIONS.values()]
    plan = {"antennas": 27, "times": 32, "channels": 16, "channel_width": "1MHz"}
    data, _, truth = problem("phase", skies, (32, 1), 0.02, **plan)
    found = radio.calibrate(data, skies, solve="phase", reference=0).gains
    assert abs(found.values - referenced(truth)).max() < 0.05


def test_error_bars_hold_the_truth():
    data, _, truth = problem(shape=(100, 2), times=100, antennas=20, noise=0.5)
    found = radio.calibrate(data, POINT, interval=(1, 4), reference=0).gains
    for sigmas in errors_in_sigmas(found, truth):
        assert np.std(sigmas) == pytest.approx(1, abs=0.08)


def test_full_gains_of_an_unpolarised_source_are_tied_to_the_reference():
    data, _, truth = problem("full", noise=1e-3)
    found = matrices(radio.calibrate(data, POINT, solve="full", reference="S03").gains.values)
    u, _, v = np.linalg.svd(matrices(truth)[:, :, 3:4])
    assert_allclose(found, matrices(truth) @ adjoint(u @ v), atol=2e-3)


@pytest.mark.parametrize(
    "options", [{"solve": "phase"}, {"solve": "full"}, {"robust": True}, {"method": "mgvi"}]
)
def test_what_must_not_matter(options):
    data = observe(POINT, corrupt="diagonal", noise=0.2, autocorrelations=True)
    options = options | {"point_source": 1, "reference": 0}
    clean = radio.calibrate(data, **options, threads=1).gains
    reverse = np.arange(len(data.uvw)) % 3 == 0
    values, antennas = data.values.copy(), data.antennas.copy()
    values[reverse] = values[reverse][..., [0, 2, 1, 3]].conj()
    antennas[reverse] = antennas[reverse, ::-1]
    values[antennas[:, 0] == antennas[:, 1]] = 1e6
    # Rows sorted by baseline, with a flagged NaN for each.
    order = np.tile(np.lexsort(antennas.T), 2)
    values = values[order][..., [3, 0, 2, 1]]
    values[len(order) // 2 :] = np.nan
    weights = 1000 * data.weights[order]
    weights[len(order) // 2 :] = 0
    changed = replace(
        data,
        **{"uvw": data.uvw[order], "times": data.times[order], "antennas": antennas[order]},
        **{"values": values, "weights": weights, "correlations": ("YY", "XX", "YX", "XY")},
    )
    found = radio.calibrate(changed, **options, threads=3).gains
    assert_allclose(found.values, clean.values, atol=1e-3)
    assert_allclose(found.phase_errors, clean.phase_errors, rtol=0.01)
    assert_allclose(found.amplitude_errors, clean.amplitude_errors, rtol=0.01)


@pytest.mark.parametrize("kind", ["phase", "diagonal"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_data_on_any_scale(kind, scale):
    data, _, _ = problem(kind)
    usual = radio.calibrate(data, POINT, solve=kind, reference=0).gains
    scaled = replace(data, values=scale * data.values)
    found = radio.calibrate(scaled, POINT, solve=kind, reference=0).gains
    assert_allclose(found.values / (1 if kind == "phase" else scale**0.5), usual.values, atol=1e-3)
    assert_allclose(found.phase_errors, usual.phase_errors, rtol=0.01)


@pytest.mark.parametrize("kind", ["phase", "diagonal", "full"])
def test_flagged_reference_and_dead_antennas(kind):
    data, _, truth = problem(kind, shape=(1, 1), noise=0.05)
    data.weights[touching(data, 0) & np.isin(data.times, np.unique(data.times)[[0, 4]])] = 0
    data.weights[touching(data, 5)] = 0
    data.values[touching(data, 6)] = 0
    dead = touching(data, 7)
    data.values[dead] = np.random.default_rng(3).normal(0, 0.05, data.values[dead].shape)
    result = radio.calibrate(data, POINT, solve=kind, reference=0)
    expected = np.zeros(result.gains.values.shape, bool)
    expected[[0, 4], :, 0] = expected[:, :, 5:8] = True
    assert_array_equal(np.isnan(result.gains.values), expected)
    assert result.summary["unsolved_antennas"] == ["S05", "S06", "S07"]
    # The gains are constant, so they must not jump where the reference is missing.
    assert np.nanmax(abs(result.gains.values - result.gains.values[1])) < 0.06
    if kind != "full":
        assert np.nanmax(abs(result.gains.values - referenced(truth))) < 0.06
    with pytest.raises(InputError, match="S05 has no usable data"):
        radio.calibrate(data, POINT, solve=kind, reference=5)


def test_gains_that_the_baselines_cannot_determine_are_flagged():
    data, _, _ = problem(shape=(3, 1), times=3, antennas=7, noise=0.01)
    p, q = data.antennas.T
    steps = np.unique(data.times, return_inverse=True)[1]
    data.weights[(steps == 0) & ((p < 4) != (q < 4))] = 0
    data.weights[(steps == 1) & (p > 0)] = 0
    for kind, star in [("diagonal", True), ("phase", False)]:
        flagged = np.isnan(radio.calibrate(data, POINT, solve=kind).gains.values).any((1, 3, 4))
        assert flagged.tolist() == [[False] * 4 + [True] * 3, [star] * 7, [False] * 7]


def test_one_hand_missing_at_a_station_or_in_the_data():
    data, _, truth = problem(noise=0.01)
    data.weights[touching(data, 2), :, 3] = 0
    found = radio.calibrate(data, POINT, reference=0).gains.values
    assert np.isnan(found[:, :, 2, :, 1]).all()
    assert np.isnan(found).sum() == 8
    for name in ("XX", "I"):
        single = replace(data, values=data.values[..., :1], weights=None, correlations=[name])
        found = radio.calibrate(single, POINT, reference=0).gains.values
        assert_allclose(found[..., 0], referenced(truth)[..., 0], atol=0.01)


def test_intervals_cross_neither_windows_nor_scans():
    data, _, truth = problem(shape=(2, 7), channels=7, noise=1e-3)
    late = data.times > np.median(data.times)
    frequencies = np.array([1.0, 1.1, 1.2, 1.35, 1.25, 1.15, 1.05]) * 1e9
    truth = truth[:, [0, 0, 1, 2, 2, 3, 3]]
    data = replace(
        data,
        values=corrupt([observe(POINT, channels=7)], truth),
        times=data.times + 5000 * late,
        frequencies=frequencies,
        windows=np.repeat([0, 1], [3, 4]),
    )
    result = radio.calibrate(data, POINT, interval=(5, 2), reference=0, apply=True)
    assert_allclose(result.gains.frequencies, [1.05e9, 1.1e9, 1.2e9, 1.3e9])
    assert result.gains.windows.tolist() == [0, 1, 0, 1]
    assert_allclose(result.gains.values, referenced(truth)[:, [0, 5, 2, 3]], atol=1e-3)
    assert np.allclose(result.corrected.values, [1, 0, 0, 1], atol=1e-3)


def test_baselines_of_one_integration_may_differ_in_time():
    data, _, _ = problem()
    late = touching(data, 3) & np.isin(data.times, np.unique(data.times)[[0, 2, 5]])
    found = radio.calibrate(replace(data, times=data.times + 9 * late), POINT).gains
    assert_allclose(found.values, radio.calibrate(data, POINT).gains.values)


@pytest.mark.parametrize("method", ["gauss-newton", "mgvi"])
def test_robust_weights_see_past_interference(method):
    data = observe(
        POINT, times=30, channels=16, corrupt="diagonal", noise=0.2, frequency_scale=1e12
    )
    truth = referenced(data.gains.values[:, :1])
    rng = np.random.default_rng(4)
    struck = rng.random(data.values.shape) < 0.05
    struck[:, 3] = True
    bursts = 10 ** rng.uniform(0, 3, struck.shape) * np.exp(7j * rng.random(struck.shape))

    def error(values, **options):
        options |= {"method": method, "reference": 0, "interval": (1, "all")}
        found = radio.calibrate(replace(data, values=values), POINT, **options).gains
        return np.std(found.values - truth)

    clean = error(data.values)
    assert error(data.values, robust=True) < 1.05 * clean
    assert error(data.values + struck * bursts, robust=True) < 1.2 * clean


def test_a_model_of_another_part_of_the_sky_is_refused(caplog):
    caplog.set_level("INFO")
    data = radio.simulate(point_source=1, ra=30, dec=-40, times=2, noise=0.1)
    near, far = radio.Component(30, -40, 1), radio.Component(210, 10, 1e-3)
    gains = radio.calibrate(data, [near]).gains
    for job in (
        lambda: radio.simulate([far], ra=30, dec=-40),
        lambda: radio.predict(data, [far]),
        lambda: radio.calibrate(data, {"one": [far], "other": [far]}),
        lambda: radio.apply(data, gains, sky=[far], residual=True),
        lambda: radio.selfcal(data, 32, "3arcsec", sky=[far]),
    ):
        with pytest.raises(InputError, match="150 degrees from the phase centre"):
            job()
    assert radio.calibrate(data, [near, far]).summary["chi2_after"] < 1.5
    patches = radio.calibrate(data, {"field": [near], "far": [far]}, interval="all", min_snr=0)
    assert list(patches.gains.directions) == ["field", "far"]
    assert "degrees" not in caplog.text
    radio.predict(replace(data, phase_centre=(30, -20)), [near])
    assert "is 20 degrees from the phase centre" in caplog.text


def test_many_weak_gains_get_a_note(caplog):
    caplog.set_level("INFO")
    data = radio.simulate(point_source=1, antennas=12, times=30, channels=4, noise=3)
    radio.calibrate(data, point_source=1, interval="all,all")
    assert "too weak" not in caplog.text
    radio.calibrate(data, point_source=1)
    assert "use a longer --interval or --method mgvi" in caplog.text


def test_faults_are_named():
    data, models, _ = problem()
    only = {"values": data.values[..., 1:2], "weights": None, "correlations": ["XY"]}
    two = {"values": data.values[..., ::3], "weights": None, "correlations": None}
    noise = np.random.default_rng(5).normal(size=data.values.shape)
    for changes, options, message in [
        ({}, {"point_source": 0}, "has no flux"),
        ({}, {"model": [models[0], np.zeros(data.values.shape)]}, "'model_2' has no flux"),
        ({}, {"model": observe(POINT, times=2)}, "the data's rows"),
        ({}, {}, "sky model is needed"),
        ({"weights": 0}, {"point_source": 1}, "flagged"),
        ({"values": 0 * data.values}, {"point_source": 1}, "all 0"),
        ({"values": noise}, {"point_source": 1, "min_snr": 10}, "determine no gain"),
        (only, {"point_source": 1}, "only XY"),
        (two, {"point_source": 1, "solve": "full"}, "four correlations"),
        ({}, {"point_source": 1, "reference": "ea01"}, "--reference"),
        ({}, {"point_source": 1, "interval": "2.5,1"}, "--interval"),
        ({}, {"point_source": 1, "samples": 10}, "mgvi"),
        ({}, {"point_source": 1, "method": "mgvi", "solve": "full"}, "phase or diagonal"),
    ]:
        with pytest.raises(InputError, match=message):
            radio.calibrate(replace(data, **changes), **options)
    with pytest.raises(ConvergenceError, match="max-iterations"):
        radio.calibrate(data, POINT, max_iterations=1)


@pytest.mark.parametrize("method", ["gauss-newton", "mgvi"])
def test_vla_calibrator_becomes_a_point(public_data, tmp_path, method):
    path = unpacked(public_data, "day2_TDEM0003_10s_norx_1src_1spw.ms.tar.gz", tmp_path)
    result = radio.calibrate(path, point_source=1, method=method, interval="all,8", apply=True)
    assert result.summary["chi2_after"] < 1e-3 * result.summary["chi2_before"]
    offsets = np.arange(-20, 21, 4) * ARCSEC
    ideal = replace(result.corrected, values=np.ones_like(result.corrected.values))
    image, beam = (
        np.array([[dirty_value(data, east, north)[0] for east in offsets] for north in offsets])
        for data in (result.corrected, ideal)
    )
    assert image.argmax() == image.size // 2
    assert_allclose(image, beam, atol=0.1)
