"""Gridding, weights, Stokes parameters and the files of `radio reduce`."""

import json
import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from imaging_support import CELL, FREQUENCIES, cosines, direct_image, observe, tracks
from skerry import InputError, radio
from visibility_support import (
    ARCSEC,
    LIGHT,
    dirty_value,
    fringes,
    random_rows,
    unpacked,
    write_set,
    write_uvfits,
)

SHAPE = (18, 23)


@pytest.fixture(scope="module")
def noisy():
    data = observe([(70.3, 60.1, 1.0)], noise=0.02, uvw=tracks(8, 10))
    return replace(data, weights=np.random.default_rng(2).uniform(0.5, 2, data.values.shape))


@pytest.mark.parametrize("accuracy", [1e-2, 1e-4, 1e-6])
def test_operators_follow_the_direct_sum(noisy, accuracy):
    cell = 60 * CELL
    gridder = radio.Gridder(noisy.uvw, FREQUENCIES, SHAPE[::-1], cell, accuracy=accuracy)
    exact = direct_image(noisy, noisy.weights, SHAPE, cell) * noisy.weights.sum()
    dirty = gridder.grid(noisy.values, noisy.weights)
    assert np.linalg.norm(dirty - exact) < accuracy * np.linalg.norm(exact)
    image = np.zeros(SHAPE)
    image[2, 20] = 1
    wanted = fringes(noisy.uvw, FREQUENCIES, *cosines(20, 2, SHAPE, cell))
    assert np.abs(gridder.degrid(image) - wanted).std() < accuracy


@pytest.mark.parametrize("accuracy", [1e-4, 1e-8])
def test_the_hessian_is_degridding_then_gridding(noisy, accuracy):
    options = {"size": SHAPE[::-1], "cell": CELL, "accuracy": accuracy, "w_correction": False}
    gridder = radio.Gridder(noisy.uvw, FREQUENCIES, **options)
    image = np.random.default_rng(0).normal(size=SHAPE)
    exact = gridder.grid(gridder.degrid(image), noisy.weights) / noisy.weights.sum()
    product = radio.Hessian(radio.reduce(noisy, **options).psf)(image)
    assert np.linalg.norm(product - exact) < max(2 * accuracy, 1e-6) * np.linalg.norm(exact)


def test_operators_survive_a_fork_and_refuse_other_shapes(noisy):
    gridder = radio.Gridder(noisy.uvw, FREQUENCIES, 64, CELL, threads=2)
    gridder.grid(noisy.values)
    child = multiprocessing.get_context("fork").Process(target=gridder.grid, args=[noisy.values])
    child.start()
    child.join(60)
    assert child.exitcode == 0
    with pytest.raises(InputError, match="made for 64x64"):
        gridder.degrid(np.zeros((64, 32)))
    with pytest.raises(InputError, match="row, channel"):
        gridder.grid(noisy.values.T)
    with pytest.raises(InputError, match="not finite"):
        radio.Gridder([[0, np.nan, 0]], [1e9], 64, CELL)


@pytest.mark.parametrize("weighting", ["natural", "uniform", "briggs:0.5", "briggs:-1"])
@pytest.mark.parametrize("taper", [0, 50 * ARCSEC])
def test_weights_follow_their_definitions(noisy, weighting, taper):
    u, v = (np.outer(noisy.uvw[:, axis], FREQUENCIES) / LIGHT for axis in (0, 1))
    cells = np.rint(u * CELL * SHAPE[1]) + 1j * np.rint(v * CELL * SHAPE[0])
    cells = np.where((cells.imag < 0) | ((cells.imag == 0) & (cells.real < 0)), -cells, cells)
    _, index = np.unique(cells, return_inverse=True)
    density = np.bincount(index.ravel(), noisy.weights.ravel())
    weights = noisy.weights * np.exp(-((np.pi * taper) ** 2) * (u**2 + v**2) / (4 * np.log(2)))
    if weighting == "uniform":
        weights /= density[index]
    elif weighting != "natural":
        factor = (5 * 10 ** -float(weighting[7:])) ** 2 * density.sum() / (density**2).sum()
        weights /= 1 + factor * density[index]
    result = radio.reduce(noisy, SHAPE[::-1], CELL, weighting=weighting, taper=taper or None)
    assert result.dirty == pytest.approx(direct_image(noisy, weights, SHAPE), abs=1e-4)
    ones = replace(noisy, values=np.ones(weights.shape))
    psf = direct_image(ones, weights, (36, 46), with_w=False)
    assert result.psf == pytest.approx(psf, abs=1e-4)


@pytest.mark.parametrize("order", ["XX XY YX YY", "LL RL RR LR"])
def test_stokes_parameters_and_sub_bands(order):
    i, q, u, v = 2.0, -0.5, 0.25, 0.125
    linear = {"XX": i + q, "YY": i - q, "XY": u + 1j * v, "YX": u - 1j * v}
    hands = linear | {"RR": i + v, "LL": i - v, "RL": q + 1j * u, "LR": q - 1j * u}
    data = observe([(20, 12, 1.0)], 32, uvw=tracks(6, 5), frequencies=FREQUENCIES[::-1])
    values = (data.values * [4, 3, 2, 1])[..., None] * [hands[name] for name in order.split()]
    data = replace(data, values=values, correlations=order.split())
    result = radio.reduce(data, 32, CELL, stokes="IQUV", channels_out=2)
    assert result.dirty[:, 12, 20] == pytest.approx(2.5 * np.array([i, q, u, v]), rel=3e-4)
    assert result.arrays["dirty-Q-0"][12, 20] == pytest.approx(1.5 * q, rel=3e-4)
    assert result.arrays["dirty-V-1"][12, 20] == pytest.approx(3.5 * v, rel=3e-4)
    hand = order[:2]
    one = radio.reduce(data, 32, CELL, stokes=hand)
    assert one.dirty[12, 20] == pytest.approx(2.5 * hands[hand], rel=3e-4)


def test_gridded_visibilities_give_the_dirty_image_back(noisy):
    result = radio.reduce(noisy, SHAPE[::-1], CELL)

    def inverse(modes):
        return np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(modes)))

    real, imaginary = result.arrays["gridded"]
    middle = inverse(real + 1j * imaginary)[9:27, 12:35]
    assert result.arrays["correction"] * middle == pytest.approx(result.dirty, abs=1e-5)
    assert inverse(result.arrays["weights"])[1:, 1:] == pytest.approx(result.psf[1:, 1:], abs=1e-4)


def test_streaming_gives_the_same_images():
    data = observe([(70.3, 60.1, 1.0)], 128, 1e-3, tracks(30, 50), np.linspace(1e9, 1.1e9, 64))
    options = {"weighting": "briggs:0", "channels_out": 2}
    whole = radio.image(data, 128, CELL, **options)
    with pytest.raises(InputError, match=r"at least \d+M") as refusal:
        radio.image(data, 128, CELL, memory_limit="10M", **options)
    stages = []
    streamed = radio.image(
        data,
        128,
        CELL,
        memory_limit=str(refusal.value).split()[-1],
        progress=lambda stage, _: stages.append(stage),
        **options,
    )
    assert "reading" in stages[stages.index("predicting") :]
    assert streamed.dirty == pytest.approx(whole.dirty, abs=2e-5)
    assert streamed.restored == pytest.approx(whole.restored, abs=2e-4)


def test_a_source_lands_on_its_own_coordinates(program, tmp_path):
    east, north = 7 * 0.002, -9 * 0.002
    columns = random_rows(4, 4, antennas=8, times=6)
    frequencies = 1e9 + 1e6 * np.arange(4)
    columns["UVW"] *= [0.08, 0.08, 3]
    signal = fringes(columns["UVW"], frequencies, east, north)
    columns["DATA"] = (signal[..., None] * [1, 1, 0, 0]).astype(np.complex64)
    columns["FIELD_ID"] = np.full(len(signal), 2)
    write_set(tmp_path / "a.ms", [(frequencies, ["RR", "LL", "RL", "LR"], columns)], 3, 8)
    write_uvfits(tmp_path / "a.uvfits", columns, np.ones(columns["DATA"].shape), [0.0, 2e6])
    for name, ra, dec in (("a.ms", 2, -0.5), ("a.uvfits", *np.radians([30, -20]))):
        program("radio reduce", name, "--size 41,32 --cell 0.002rad -o out")
        with fits.open("out/dirty.fits") as opened:
            opened.verify("exception")
            image, wcs = opened[0].data[0, 0], WCS(opened[0].header, fix=False)
        assert image.max() == pytest.approx(1, abs=1e-3)
        y, x = np.unravel_index(image.argmax(), image.shape)
        alpha, delta, frequency, stokes = wcs.wcs_pix2world([[x, y, 0, 0]], 0)[0]
        alpha, delta = np.radians([alpha, delta])
        assert np.cos(delta) * np.sin(alpha - ra) == pytest.approx(east)
        upward = np.sin(delta) * np.cos(dec) - np.cos(delta) * np.sin(dec) * np.cos(alpha - ra)
        assert upward == pytest.approx(north)
        assert (frequency, stokes) == pytest.approx((1.0015e9, 1))


def test_unusable_values_have_no_effect(noisy):
    values = np.stack([noisy.values, noisy.values], -1)
    weights = np.stack([noisy.weights, 3 * noisy.weights], -1)
    antennas = np.tile([0, 1], (len(values), 1))
    antennas[:5], values[:5] = 1, 100
    values[5, 0, 0], weights[5, 0, 0] = np.nan, 0
    values[6:9, :, 0], weights[6:9, :, 1] = 100, 0
    data = replace(noisy, values=values, weights=weights, antennas=antennas)
    kept = noisy.weights.copy()
    kept[:5] = kept[5, 0] = kept[6:9] = 0
    result = radio.reduce(data, SHAPE[::-1], CELL)
    assert result.dirty == pytest.approx(direct_image(noisy, kept, SHAPE), abs=1e-4)
    assert result.summary["visibilities"] == np.count_nonzero(kept)


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"weights": 0}, {}, "flagged"),
        ({"correlations": ["XY"]}, {}, "only the correlations XY"),
        ({"correlations": ["XX"]}, {"stokes": "V"}, "cannot give Stokes V"),
        ({"antennas": np.zeros((280, 2), int)}, {}, "only autocorrelations"),
        ({}, {"taper": "50deg"}, "taper removes"),
        ({}, {"channels_out": 5}, "4 channels"),
        ({}, {"weighting": "briggs"}, "briggs:R"),
        ({}, {"stokes": "II"}, "IQUV"),
        ({}, {"cell": "2"}, "with its unit"),
        ({}, {"cell": "10deg"}, "whole sky"),
        ({}, {"size": 100000}, "from 8 to 32768"),
    ],
)
def test_refusals_name_their_cause(noisy, change, options, cause):
    with pytest.raises(InputError, match=cause):
        radio.reduce(replace(noisy, **change), **{"size": 32, "cell": CELL, **options})


@pytest.mark.parametrize(
    ("name", "size", "cell", "count", "offset", "peak", "centre"),
    [
        ("mojave.uvfits", 256, "0.2mas", 5946, (0, 0), 1.527476, 1.527476),
        (
            "SR1_M87_2017_101_lo_hops_netcal_StokesI.uvfits",
            128,
            "2uas",
            7447,
            (12, -24),
            0.3216985,
            0.2573819,
        ),
        (
            "day2_TDEM0003_10s_norx_1src_1spw.ms.tar.gz",
            256,
            "0.3arcsec",
            87040,
            (-58, -64),
            4.818695e-4,
            3.547113e-5,
        ),
        ("tDDECal.in_MS.tgz", 512, "5arcsec", 928, (203, 65), 1.37255e-4, 5.663729e-5),
    ],
)
def test_public_files_give_their_direct_sums(
    public_data, tmp_path, name, size, cell, count, offset, peak, centre
):
    result = radio.image(unpacked(public_data, name, tmp_path), size, cell)
    assert result.summary["visibilities"] == count
    middle = size // 2
    assert result.dirty[middle + offset[1], middle - offset[0]] == pytest.approx(peak, rel=1e-4)
    assert result.dirty[middle, middle] == pytest.approx(centre, abs=1e-4 * peak)
    assert np.linalg.norm(result.residual) <= np.linalg.norm(result.dirty)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("1133866760.uvfits", "flagged"),
        ("tDish.MS.tgz", "flagged"),
        ("1090008640_birli.ms.tar.gz", "autocorrelations"),
        ("zen.2456865.60537.xy.uvcRREAAM.uvfits", "XY"),
        ("zen.2456865.60537.xy.uvcRREAAM.ms.tar.gz", "XY"),
    ],
)
def test_public_files_with_nothing_to_image(public_data, program, tmp_path, name, cause):
    path = unpacked(public_data, name, tmp_path)
    assert cause in program.fails("radio image", path, "--size 64 --cell 1arcmin -o out")


@pytest.mark.parametrize(
    "name", ["tNDPPP-bda.MS.tgz", "X5707_1spw_1scan_10chan_1time_1bl_noatm.ms.tar.gz"]
)
def test_public_files_with_odd_windows_and_fields(public_data, tmp_path, name):
    path = unpacked(public_data, name, tmp_path)
    result = radio.image(path, 64, "1arcsec")
    numerator = denominator = 0
    for data in radio.read_windows(path):
        weights = data.weights[..., [0, -1]].astype(float)
        used = (weights > 0).all(-1) & (data.antennas[:, :1] != data.antennas[:, 1:])
        weight = (4 / (1 / weights[used]).sum(-1)).sum()
        numerator += weight and weight * dirty_value(data, 5 * ARCSEC, 9 * ARCSEC)[0]
        denominator += weight
    scale = float(np.abs(result.dirty).max())
    assert result.dirty[41, 27] == pytest.approx(numerator / denominator, abs=2e-4 * scale)


def test_the_jet_of_m87_points_west_north_west(public_data):
    result = radio.image(public_data / "radio" / "mojave.uvfits", 256, "0.2mas")
    assert result.dirty[[133, 123], [143, 113]] == pytest.approx([0.377311, 0.193141], abs=1e-4)
    north, west = np.indices((256, 256)) - 128
    jet = np.where(np.hypot(north, west) > 20, result.model, 0)
    assert np.degrees(np.arctan2((jet * north).sum(), (jet * west).sum())) == pytest.approx(
        20, abs=6
    )


def test_a_newer_or_damaged_reduction_is_refused(program, noisy, tmp_path):
    radio.reduce(noisy, 32, CELL, output="reduced")
    path = tmp_path / "reduced" / "reduction.json"
    description = json.loads(path.read_text())
    path.write_text(json.dumps(description | {"version": 2}))
    assert "version 2" in program.fails("radio deconvolve reduced -o out")
    path.write_text(json.dumps(description | {"parameters": [{}]}))
    assert "damaged" in program.fails("radio deconvolve reduced -o out")
    assert "--dirty" in program.fails("radio deconvolve . -o out")
