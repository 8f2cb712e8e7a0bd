"""Filters and samplers against the dense posterior."""

from functools import cache

import numpy as np
import pytest

from oracle import SPECTRUM, Case, covariance, relative_error
from skerry import field

# The open covariance is an integral, which Skerry evaluates to about this accuracy.
OPEN_ACCURACY = 7e-4
STEEP = np.array([[1e-3, 1e9], [1.0, 1.0]])
MODELS = {"plain": {}, "beam": {"beam": 2.0, "with_response": True}, "fit": {"fit_mean": True}}
BOUNDARIES = ["periodic", "open"]


@cache
def case_of(shape, boundary, model="plain"):
    return Case(shape, boundary, **MODELS[model])


def allowed_error(boundary, tolerance=1e-4):
    return tolerance + (OPEN_ACCURACY if boundary == "open" else 0)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(53,), (8, 10), (5, 6, 7)])
def test_both_filters_equal_the_dense_solve(shape, boundary, model):
    case = case_of(shape, boundary, model)
    for method in ("cg", "messenger"):
        if method == "messenger" and len(shape) == 3 and (boundary, model) == ("open", "fit"):
            continue
        result = field.filter(case.data, method=method, **case.model)
        assert relative_error(result, case.mean) < allowed_error(boundary)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(45, 45), (20, 10), (37, 41), (60, 3), (2, 2), (600,), (4, 300)])
def test_any_shape_equals_the_dense_solve(shape, boundary):
    case = case_of(shape, boundary)
    result = field.filter(case.data, **case.model)
    assert result.shape == shape
    assert relative_error(result, case.mean) < allowed_error(boundary)


@pytest.mark.parametrize("shape", [(900, 3), (150, 2, 3), (3, 150, 2)])
def test_a_thin_image_is_filtered_alike_along_any_axis(shape):
    data = np.random.default_rng(0).normal(size=shape)
    model = {"noise_var": 1, "spectrum": SPECTRUM * [0.1, 1], "tolerance": 1e-9, "beam": 1}
    axis = np.argmax(shape)
    turned = field.filter(data.swapaxes(axis, -1), **model).swapaxes(axis, -1)
    assert relative_error(field.filter(data, **model), turned) < 1e-8


def test_a_thin_cube_needs_little_memory():
    data = np.random.default_rng(0).normal(size=(4, 4, 1000))
    image = field.filter(data, noise_var=1e-3, spectrum=SPECTRUM, memory_limit="80M")
    assert relative_error(image, data) < 0.01


def test_a_large_odd_image_satisfies_the_normal_equations():
    n = 513
    rng = np.random.default_rng(1)
    k = np.hypot(*np.meshgrid(np.fft.fftfreq(n), np.fft.fftfreq(n)))
    power = 1 / (0.01 + 20 * k**2)
    data, noise = rng.normal(size=(n, n)), rng.uniform(0.5, 2, (n, n))
    mask = rng.uniform(size=(n, n)) > 0.2
    result = field.filter(data, noise_var=noise, mask=mask, power_map=power, tolerance=1e-9)
    pull = np.fft.ifft2(power * np.fft.fft2(mask * (data - result) / noise)).real
    assert relative_error(pull, result) < 1e-6


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4, 1e-5, 1e-7, 1e-10])
@pytest.mark.parametrize("method", ["cg", "messenger"])
def test_the_tolerance_bounds_the_error(method, tolerance):
    for model in ("plain", "beam"):
        case = case_of((24, 30), "periodic", model)
        result = field.filter(case.data, method=method, tolerance=tolerance, **case.model)
        assert relative_error(result, case.mean) < tolerance


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(50,), (21, 17), (4, 290)])
def test_power_on_scales_far_beyond_the_image(shape, boundary):
    case = Case(shape, boundary, spectrum=STEEP)
    assert relative_error(field.filter(case.data, **case.model), case.mean) < allowed_error(
        boundary
    )
    posterior = field.sample(case.data, samples=1000, **case.model)
    assert np.mean(posterior.variance / case.variance) == pytest.approx(1, abs=0.04)


def test_a_narrow_line_in_the_spectrum_does_not_wrap():
    line = np.array([[0.1, 1], [0.995, 1], [1.0, 3000], [1.005, 1], [4, 1]])
    case = Case((400,), "open", spectrum=line)
    assert relative_error(field.filter(case.data, **case.model), case.mean) < 5e-3


def assert_distribution(samples, mean, expected, effective):
    """Whitened samples have zero mean and unit covariance, within Monte Carlo error."""
    flat = (samples - mean).reshape(len(samples), -1)
    white = np.linalg.solve(np.linalg.cholesky(expected), flat.T)
    assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(effective)
    gap = white @ white.T / len(samples) - np.eye(len(white))
    assert np.abs(gap).max() < 7 / np.sqrt(effective)
    assert abs(np.diag(gap).mean()) < 5 * np.sqrt(2 / (effective * len(white)))


def check_sampler(case, method, **options):
    every = 1 if method == "exact" else 40 if case.boundary == "periodic" else 60
    count = 4000 if every < 60 else 1000
    posterior = field.sample(
        case.data, method=method, samples=count * every, save_every=every, **case.model, **options
    )
    assert posterior.samples.shape == (count, *case.shape)
    effective = min(count, posterior.effective_samples)
    assert_distribution(posterior.samples, case.mean, case.covariance, effective)
    assert np.abs(posterior.variance / case.variance - 1).max() < 7 / np.sqrt(effective)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("method", ["exact", "messenger"])
@pytest.mark.parametrize("model", ["plain", "beam"])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_samples_have_the_dense_mean_and_covariance(boundary, model, method):
    check_sampler(case_of((6, 5), boundary, model), method)


@pytest.mark.parametrize("method", ["exact", "messenger"])
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "boundary", "model"),
    [((40,), "open", "beam"), ((3, 4, 4), "periodic", "beam"), ((2, 37), "periodic", "fit")],
)
def test_samples_on_other_grids(shape, boundary, model, precision, method):
    check_sampler(case_of(shape, boundary, model), method, precision=precision)


@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_zero_and_nyquist_modes_have_full_variance(method):
    power, noise = 3.0, 2.0
    options = {"method": method, "samples": 20000, "save_every": 1}
    samples = field.sample(np.zeros((8, 6)), noise_var=noise, power_map=power, **options).samples
    variances = np.mean(np.abs(np.fft.fft2(samples, norm="ortho")) ** 2, axis=0)
    assert variances == pytest.approx(np.full((8, 6), 1 / (1 / power + 1 / noise)), rel=0.05)


@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_the_mean_of_many_samples_is_the_filter(method):
    case = case_of((20, 10), "periodic")
    posterior = field.sample(case.data, method=method, samples=100_000, **case.model)
    errors = (posterior.mean - field.filter(case.data, **case.model)) / np.sqrt(case.variance)
    assert np.abs(errors).max() < 4.5 / np.sqrt(posterior.effective_samples)


@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_moments_stay_accurate_over_a_million_samples(method):
    # The posterior's width is a thousandth of its mean, which defeats sums of squares in float32.
    data = np.array([[1000, -1000], [-500, 500]], np.float32)
    posterior = field.sample(
        data, noise_var=1, power_map=1e6, method=method, samples=10**6, save_every=1
    )
    samples = posterior.samples.astype(np.float64)
    assert posterior.variance == pytest.approx(samples.var(axis=0, ddof=1), rel=1e-5)
    assert posterior.mean == pytest.approx(samples.mean(axis=0), rel=1e-7)
    assert posterior.variance == pytest.approx(np.ones((2, 2)), rel=0.01)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("table", [SPECTRUM, STEEP / [1, 100]], ids=["mild", "steep"])
def test_simulations_have_the_model_covariance(boundary, table):
    shape, beam, count = (5, 4), 1.5, 1500
    model = {"spectrum": table, "boundary": boundary, "beam": beam, "precision": "float64"}
    draws = np.array(
        [
            field.simulate(shape, noise_var=0.3, response=2, mean=7, seed=seed, **model)
            for seed in range(count)
        ]
    )
    prior, cross, seen = (covariance(shape, table, boundary, beam, power) for power in range(3))
    joint = np.block([[prior, 2 * cross], [2 * cross, 4 * seen + 0.3 * np.eye(20)]])
    assert_distribution(draws, np.array([7, 14])[:, None, None], joint, count)


def test_an_open_simulation_is_seamless_across_a_wide_image():
    table = np.array([[1e-4, 1e12], [1.0, 1.0]])
    lines = np.array(
        [field.simulate(700, noise_var=1, spectrum=table, seed=seed).signal for seed in range(400)]
    )
    slopes = np.mean(np.diff(lines, axis=1) ** 2, axis=0)
    expected = covariance((2,), table, "open")
    assert slopes == pytest.approx(np.full(699, 2 * (expected[0, 0] - expected[0, 1])), rel=0.35)


def test_a_peak_at_one_edge_does_not_reach_the_other():
    data = np.zeros((64, 64))
    data[32, 0] = 1000
    model = {"noise_var": 1, "spectrum": SPECTRUM}
    for method in ("cg", "messenger"):
        result = field.filter(data, method=method, **model)
        assert np.abs(result[:, -1]).max() < 1e-3 * result[32, 0]
    wrapped = field.filter(data, boundary="periodic", **model)
    assert wrapped[32, -1] == pytest.approx(wrapped[32, 1], rel=1e-3)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_mean_map_is_blurred_and_restored(boundary):
    case = case_of((12, 14), boundary, "beam")
    y, x = np.indices(case.shape)
    if boundary == "periodic":
        mean = 50 + 9 * np.cos(2 * np.pi * x / 14)
        seen = 50 + (mean - 50) * np.exp(-((2 * np.pi / 14 * case.beam) ** 2) / (16 * np.log(2)))
    else:
        mean = seen = 50 + 0 * y
    result = field.filter(case.data + case.response * seen, **(case.model | {"mean": mean}))
    assert relative_error(result - mean, case.mean) < allowed_error(boundary)


@pytest.mark.parametrize("index", range(1, 6))
def test_the_papers_data_sets(public_data, index):
    data, noise, centred = (
        np.loadtxt(public_data / "field" / "paper" / f"{name}{index}").reshape(128, 128)
        for name in ("data", "N", "Sft")
    )
    model = {"noise_var": noise, "power_map": np.fft.ifftshift(centred) * 128**2}
    answer = field.filter(data, tolerance=1e-10, **model)
    pull = np.fft.ifft2(model["power_map"] * np.fft.fft2((data - answer) / noise)).real
    assert relative_error(pull, answer) < 1e-5
    assert relative_error(field.filter(data, **model), answer) < 1e-4
    assert relative_error(field.filter(data, method="messenger", **model), answer) < 1e-4
    exact = field.sample(data, samples=400, **model)
    chains = field.sample(data, samples=20000, method="messenger", **model)
    for posterior in (exact, chains):
        errors = (posterior.mean - answer) ** 2 / exact.variance
        assert errors.mean() < 2 / min(400, posterior.effective_samples)
    assert chains.variance.mean() == pytest.approx(exact.variance.mean(), rel=0.05)


@pytest.mark.parametrize("huge", [1e6, 1e8, 1e30])
def test_a_small_patch_among_huge_variances_equals_a_mask(huge):
    patch = np.zeros((256, 256), bool)
    patch[10:30, 10:30] = True
    data = field.simulate(patch.shape, noise_var=0.01, spectrum=SPECTRUM).data
    masked = {"noise_var": 0.01, "mask": patch, "spectrum": SPECTRUM}
    drowned = {"noise_var": np.where(patch, 0.01, huge), "spectrum": SPECTRUM}
    assert relative_error(field.filter(data, **drowned), field.filter(data, **masked)) < 1e-2
    variances = [field.sample(data, samples=8, **m).variance[patch] for m in (masked, drowned)]
    assert variances[1] == pytest.approx(variances[0], rel=0.05)


@pytest.mark.parametrize("tiny", [1e-5, 1e-14])
def test_a_few_very_precise_pixels_keep_their_narrow_posterior(tiny):
    noise = np.ones((48, 48))
    noise[5::20, 7::20] = tiny
    model = {"noise_var": noise, "spectrum": SPECTRUM}
    data = field.simulate(noise.shape, **model).data
    posterior = field.sample(data, samples=400, **model)
    assert np.mean(posterior.variance[noise < 1]) / tiny == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("mean", [0, 1e5])
def test_a_nearly_constant_result_meets_the_tolerance(mean):
    table = [[1e-3, 1e3], [3, 3.7e-8]]
    model = {"noise_var": 1, "spectrum": table, "boundary": "periodic", "mean": mean}
    data = (mean + 1 + np.random.default_rng(0).normal(size=(32, 32))).astype(np.float32)
    assert (
        relative_error(field.filter(data, **model), field.filter(data, tolerance=1e-8, **model))
        < 1e-4
    )
