"""Awkward and wrong inputs, through Python."""

import multiprocessing
import re

import numpy as np
import pytest

import skerry
from oracle import SPECTRUM, Case, relative_error
from skerry import field

CASE = Case((12, 14), "open")
FILTERED = field.filter(CASE.data, **CASE.model)


def filter_with(data=CASE.data, **changes):
    return field.filter(data, **(CASE.model | changes))


def with_pixel(image, value, pixel=(11, 13)):
    changed = np.array(image, float)
    changed[pixel] = value
    return changed


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, -1.6375e30, 0, -1])
def test_masked_pixels_have_no_effect(junk):
    data, noise, response = (
        np.where(CASE.mask, image, junk) for image in (CASE.data, CASE.noise_var, 1)
    )
    changes = {"noise_var": noise, "response": response}
    assert np.array_equal(filter_with(data, **changes), FILTERED)
    for options in ({}, {"method": "messenger", "burn_in": 0}):
        clean = field.sample(CASE.data, **CASE.model, **options)
        dirty = field.sample(data, **(CASE.model | changes), **options)
        assert np.array_equal(dirty.mean, clean.mean)
        assert np.array_equal(dirty.variance, clean.variance)


def test_other_ways_to_mark_a_missing_pixel():
    for data in (
        np.where(CASE.mask, CASE.data, np.nan),
        np.where(CASE.mask, CASE.data, np.float32(-1.6375e30)),
        np.ma.array(CASE.data, mask=~CASE.mask),
    ):
        assert np.array_equal(filter_with(data, mask=None), FILTERED)
    assert np.array_equal(filter_with(mask=None, response=CASE.mask), FILTERED)
    for huge in (np.inf, 1e8, 1e30):
        noise = np.where(CASE.mask, CASE.noise_var, huge)
        assert relative_error(filter_with(mask=None, noise_var=noise), FILTERED) < 2e-4


def test_any_array_layout_gives_the_same_result():
    wide = np.repeat(CASE.data, 2, axis=1)
    for data in (np.asfortranarray(CASE.data), CASE.data.astype(">f8"), wide[:, ::2]):
        assert np.array_equal(filter_with(data), FILTERED)
    assert np.array_equal(filter_with(CASE.data.tolist()), FILTERED)
    assert np.array_equal(filter_with(CASE.data[None, :, None]), FILTERED[None, :, None])


def test_the_result_has_the_type_of_the_data_unless_asked():
    narrow = CASE.data.astype(np.float32)
    assert FILTERED.dtype == np.float64
    assert filter_with(narrow).dtype == np.float32
    assert filter_with(narrow, precision="float64").dtype == np.float64
    assert filter_with(precision="float32").dtype == np.float32


@pytest.mark.parametrize("unit", [1e-20, 1e20])
@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_extreme_units_only_scale_the_result(unit, method):
    model = CASE.model | {
        "noise_var": CASE.noise_var * unit**2,
        "spectrum": SPECTRUM * [1, unit**2],
    }
    data = (CASE.data * unit).astype(np.float32)
    assert relative_error(field.filter(data, **model).astype(float) / unit, FILTERED) < 1e-5
    scaled = field.sample(data, method=method, burn_in=0, **model)
    plain = field.sample(CASE.data, method=method, burn_in=0, **CASE.model)
    assert scaled.variance / unit**2 == pytest.approx(plain.variance, rel=1e-3)


def test_the_pixel_size_scales_wavenumbers_power_and_beam():
    size = np.radians(2 / 60)
    table = SPECTRUM * [1 / size, size**2]
    expected = filter_with(beam=2.5)
    for beam in ("5arcmin", "2.5px", 2.5 * size):
        result = filter_with(spectrum=table, pixel_size="120arcsec", beam=beam)
        assert relative_error(result, expected) < 1e-5


def test_forms_of_the_spectrum_table():
    k, power = SPECTRUM.T
    for changes in (
        {"spectrum": (k, power)},
        {"spectrum": SPECTRUM.T},
        {"spectrum": SPECTRUM[::-1]},
        {"spectrum": (k, power * k * (k + 1) / (2 * np.pi)), "d_ell": True},
        {"spectrum": np.column_stack([k, k, power]), "spectrum_column": 3},
    ):
        assert relative_error(filter_with(**changes), FILTERED) < 1e-5


def test_modes_without_power_stay_zero():
    table = np.array([[0, 0], [0.5, 9], [1.5, 1], [1.6, 0]])
    k = np.hypot(*np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in CASE.shape), indexing="ij"))
    model = CASE.model | {"spectrum": table, "boundary": "periodic"}
    for method in ("exact", "messenger"):
        posterior = field.sample(CASE.data, method=method, samples=8000, **model)
        modes = np.abs(np.fft.fft2(posterior.mean))
        assert modes[(k == 0) | (k > 1.6)].max() < 1e-5 * modes.max()
    assert not filter_with(spectrum=[[1, 0]]).any()
    assert not filter_with(np.zeros(CASE.shape)).any()


def test_an_offset_needs_a_mean():
    with pytest.raises(skerry.InputError, match="--mean"):
        filter_with(CASE.data + 500)
    assert relative_error(filter_with(CASE.data + 500, mean=500) - 500, FILTERED) < 1e-5
    fitted = filter_with(CASE.data + 1e9, mean="fit") - 1e9
    assert relative_error(fitted, filter_with(mean="fit")) < 1e-4
    assert np.isfinite(filter_with(CASE.data + 500, mean=0)).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_var": with_pixel(CASE.noise_var, 0)}, "0 at pixel [11, 13]"),
        ({"noise_var": with_pixel(CASE.noise_var, 0)}, "means no data, mask such"),
        ({"noise_var": with_pixel(CASE.noise_var, 0)}, "means no noise"),
        ({"noise_var": with_pixel(CASE.noise_var, -2)}, "negative (-2) at pixel [11, 13]"),
        ({"data": with_pixel(CASE.data, np.inf)}, "image is infinite at pixel [11, 13]"),
        ({"response": with_pixel(CASE.mask, np.inf)}, "response is infinite"),
        ({"mean": with_pixel(CASE.data, np.nan)}, "mean is nan at pixel [11, 13]"),
        ({"mask": CASE.mask.T}, "the mask is 14x12 but the image is 12x14"),
        ({"mask": 0}, "no pixel is observed"),
        ({"data": np.zeros((0, 3))}, "at least one pixel"),
        ({"data": np.zeros((2, 2, 2, 2))}, "at most 3 axes"),
        ({"data": CASE.data * 1j}, "real numbers"),
        ({"spectrum": None}, "exactly one of"),
        ({"power_map": 1}, "exactly one of"),
        ({"spectrum": None, "power_map": 1}, "describes a periodic grid"),
        ({"spectrum": None, "boundary": None, "power_map": CASE.noise_var}, "must be symmetric"),
        ({"spectrum": [[1, 1], [2, -1]]}, "row 2 of the spectrum"),
        ({"spectrum": [[1, 1], [3, 1], [2, 1]]}, "in order"),
        ({"spectrum": np.ones((4, 3))}, "--spectrum-column"),
        ({"beam": "3arcmin"}, "give --pixel-size"),
        ({"beam": "3 parsecs"}, "--beam must be a number"),
        ({"beam": "3arcmin", "pixel_size": 1}, "its unit too"),
        ({"spectrum": [[0.4999, 1], [0.5, 1e6], [0.5001, 1], [9, 1]]}, "narrower"),
        ({"beam": -1}, "--beam must not be negative"),
        ({"pixel_size": 0}, "--pixel-size must be positive"),
        ({"tolerance": 0}, "--tolerance"),
        ({"boundary": "mirror"}, "open, periodic"),
        ({"threads": -1}, "--threads"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"device": "gpu"}, "cpu, cuda"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(skerry.InputError, match=re.escape(message)):
        filter_with(**changes)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="maks"):
        filter_with(maks=CASE.mask)


def test_a_grid_too_large_for_memory_is_refused():
    with pytest.raises(skerry.InputError, match="GiB of memory"):
        field.simulate((10**6, 10**6), noise_var=1, spectrum=SPECTRUM)


def threaded_draws(seed):
    return field.sample(CASE.data, samples=500, threads=2, seed=seed, **CASE.model).mean


def test_threads_work_after_a_fork():
    expected = [threaded_draws(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert np.array_equal(pool.map(threaded_draws, range(2)), expected)
