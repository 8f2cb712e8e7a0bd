"""Sky models, layouts, and the files that simulate and predict write."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import erfa
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

from skerry import InputError, radio
from visibility_support import ARCSEC, LIGHT, column, fringes, random_rows, table, write_set

SMALL = {"antennas": 6, "times": 4, "channels": 3, "channel_width": "100MHz", "ra": 30, "dec": -40}
SOURCES = """\
Format = Name, Type, Ra, Dec, I, Q, U, V, SpectralIndex, LogarithmicSI, \
ReferenceFrequency='1e9', MajorAxis, MinorAxis, Orientation
a,POINT,02:00:10.5,-40.03.20.5,2,0.3,-0.2,0.1,[-0.7,0.2],true,,,,
b,POINT,01:59:30,-39.50.00,1,,,,[0.5,-0.25],false,1.2e9,,,
c,GAUSSIAN,30.01deg,-40.02deg,3,,,,[],,,40,10,30
"""


def cosines(data, place):
    centre = SkyCoord(*data.phase_centre, unit="deg")
    offset = place.transform_to(centre.skyoffset_frame()).cartesian
    return offset.y.value, offset.z.value


def point(data, place):
    return fringes(data.uvw, data.frequencies, *cosines(data, place))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("correlations", ["XX,XY,YX,YY", "RR,LL,RL,LR"])
def test_source_list_against_the_direct_sum(tmp_path, correlations):
    (tmp_path / "sky.txt").write_text(SOURCES)
    data = radio.simulate(tmp_path / "sky.txt", correlations=correlations, **SMALL)
    x = data.frequencies / 1e9
    a = point(data, SkyCoord("2h00m10.5s -40d03m20.5s")) * x ** (-0.7 + 0.2 * np.log10(x))
    b = point(data, SkyCoord("1h59m30s -39d50m"))
    b *= 1 + 0.5 * (x / 1.2 - 1) - 0.25 * (x / 1.2 - 1) ** 2
    # The Gaussian as a grid of points, along and across its major axis.
    steps = np.linspace(-2.5, 2.5, 41)
    grid = (steps[:, None] * 40 + 1j * steps * 10).ravel() * np.exp(1j * np.radians(30))
    profile = np.exp(-4 * np.log(2) * np.add.outer(steps**2, steps**2)).ravel()
    places = SkyCoord(30.01, -40.02, unit="deg").directional_offset_by(
        np.angle(grid) * units.rad, np.abs(grid) * units.arcsec
    )
    parts = [
        fringes(data.uvw, data.frequencies, *lm) for lm in zip(*cosines(data, places), strict=True)
    ]
    i = 2 * a + b + 3 * np.average(parts, axis=0, weights=profile)
    q, u, v = 0.3 * a, -0.2 * a, 0.1 * a
    hands = {"XX": i + q, "YY": i - q, "XY": u + 1j * v, "YX": u - 1j * v}
    hands |= {"RR": i + v, "LL": i - v, "RL": q + 1j * u, "LR": q - 1j * u}
    expected = np.stack([hands[name] for name in correlations.split(",")], -1)
    assert_allclose(data.values, expected, atol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"CRVAL1": 30.2, "CRVAL2": -40.1, "CRPIX1": 5, "CDELT1": 1 / 360},
        {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CROTA2": 20, "CRPIX2": 10.5},
    ],
)
def test_fits_sky_lies_where_astropy_puts_it(tmp_path, changes):
    header = fits.Header({"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "BUNIT": "JY/PIXEL"})
    header.update(CRVAL1=30, CRVAL2=-40, CRPIX1=25, CRPIX2=17, CDELT1=-1 / 360, CDELT2=1 / 360)
    header.update(changes)
    image = np.zeros((32, 48), np.float32)
    image[3, 40], image[20, 7], image[0, 0] = 1, 2, np.nan
    fits.writeto(tmp_path / "sky.fits", image, header)
    data = radio.simulate(tmp_path / "sky.fits", correlations="I", accuracy=1e-6, **SMALL)
    wcs = WCS(header)
    expected = point(data, wcs.pixel_to_world(40, 3)) + 2 * point(data, wcs.pixel_to_world(7, 20))
    assert_allclose(data.values[..., 0], expected, atol=2e-5)


def test_cube_gives_each_channel_its_plane(tmp_path):
    cube = np.zeros((2, 2, 16, 16))
    cube[:, :, 8, 8] = [[1, 2], [0.1, 0.2]]
    wcs = WCS(naxis=4)
    wcs.wcs.ctype = ["RA---SIN", "DEC--SIN", "FREQ", "STOKES"]
    wcs.wcs.crval, wcs.wcs.crpix = [30, -40, 1.45e9, 1], [9, 9, 1, 1]
    wcs.wcs.cdelt = [-1e-3, 1e-3, 2e8, 1]
    fits.writeto(tmp_path / "sky.fits", cube, wcs.to_header())
    data = radio.simulate(tmp_path / "sky.fits", correlations="XX,YY", **SMALL)
    assert np.allclose(data.values, [[1.1, 0.9], [1.1, 0.9], [2.2, 1.8]], atol=1e-3)


def test_image_as_an_array():
    image = np.zeros((32, 32))
    image[20, 10] = 1
    data = radio.simulate(image, cell="5arcsec", **SMALL)
    expected = fringes(data.uvw, data.frequencies, 30 * ARCSEC, 20 * ARCSEC)
    assert_allclose(data.values[..., 0], expected, atol=1e-3)
    with pytest.raises(InputError, match="give --cell"):
        radio.simulate(image)


def test_uvw_follows_the_earth():
    data = radio.simulate(point_source=1, hour_angle=20, **SMALL)
    hour = erfa.gmst06(2400000.5, data.times / 86400, 2400000.5, data.times / 86400) - np.pi / 6
    p, q = data.antenna_positions[data.antennas.T]
    x, y, z = (p - q).T
    dec = np.radians(-40)
    inward = np.cos(hour) * x - np.sin(hour) * y
    u = np.sin(hour) * x + np.cos(hour) * y
    expected = [u, np.cos(dec) * z - np.sin(dec) * inward, np.sin(dec) * z + np.cos(dec) * inward]
    assert_allclose(data.uvw.T, expected, atol=2e-3)
    assert np.degrees(hour.mean() + np.arctan2(p[0, 1], p[0, 0])) % 360 == pytest.approx(
        20, abs=0.1
    )


def test_noise_has_its_weights_on_any_number_of_threads():
    options = {"point_source": 0, "noise": 0.5, "times": 100}
    data = radio.simulate(**options, threads=3)
    assert (data.weights == 4).all()
    assert_allclose([data.values.real.std(), data.values.imag.std()], 0.5, rtol=5e-3)
    assert_array_equal(data.values, radio.simulate(**options, threads=1).values)


def test_other_libraries_read_what_simulate_writes(program):
    Path("sky.txt").write_text(SOURCES)
    options = (
        "radio simulate --sky sky.txt --antennas 6 --times 4 --noise 0.1 --autocorrelations -o"
    )
    program(options, "a.ms --plot a.png")
    program(options, "a.uvfits")
    data = radio.simulate("sky.txt", antennas=6, times=4, noise=0.1, autocorrelations=True)
    for name, expected in {"DATA": data.values, "UVW": data.uvw, "TIME": data.times}.items():
        assert_array_equal(column("a.ms", name), expected)
    assert_allclose(column("a.ms", "SIGMA"), 0.1, rtol=1e-5)
    assert (column("a.ms", "INTERVAL") == 60).all()
    with fits.open("a.uvfits") as file:
        groups = file[0].data
        assert_array_equal(groups.data[:, 0, 0, 0, :, :, 0], data.values.real[..., [0, 3, 1, 2]])
        assert_allclose(groups.par("WW") * LIGHT, data.uvw[:, 2], rtol=1e-6)
    for name in ("a.ms", "a.uvfits"):
        again = radio.read(name)
        assert again.antenna_names == data.antenna_names
        assert_allclose(again.times, data.times, atol=1e-4, rtol=0)
        assert_allclose(again.phase_centre, data.phase_centre)
        assert_allclose(again.antenna_positions, data.antenna_positions)


def test_several_windows_are_written(tmp_path):
    data = radio.simulate(point_source=1, noise=1, **SMALL | {"channels": 6})
    data = replace(data, windows=np.repeat([0, 1], 3))
    for name in ("a.ms", "a.uvfits"):
        radio.write(tmp_path / name, data)
        again = radio.read(tmp_path / name)
        assert_array_equal(again.values[..., 0], data.values[..., 0])
        assert_allclose(again.frequencies, data.frequencies)
    uneven = replace(data, windows=np.repeat([0, 1], [2, 4]))
    radio.write(tmp_path / "a.ms", uneven)
    assert_array_equal(radio.read(tmp_path / "a.ms").values, data.values)
    with pytest.raises(InputError, match="write a Measurement Set"):
        radio.write(tmp_path / "a.uvfits", uneven)


@pytest.mark.skipif(not shutil.which("wsclean"), reason="WSClean is not installed")
def test_wsclean_finds_the_source_in_its_place(program):
    Path("sky.txt").write_text("Format = Ra, Dec, I\n30.03deg, -39.98deg, 2\n")
    program("radio simulate --sky sky.txt --ra 30 --dec -40 --times 8 --channels 2 -o a.ms")
    command = "wsclean -size 128 128 -scale 2asec -weight natural -j 1 a.ms"
    subprocess.run(command.split(), check=True, capture_output=True)
    image, header = fits.getdata("wsclean-dirty.fits", header=True)
    y, x = np.unravel_index(image.argmax(), image.shape[2:])
    found = WCS(header, naxis=2, fix=False).pixel_to_world(x, y)
    assert found.separation(SkyCoord(30.03, -39.98, unit="deg")).arcsec < 1.5
    assert image.max() == pytest.approx(2, rel=0.05)


def test_predict_adds_a_column_and_keeps_other_programs_data(program):
    windows = [([1e9] * n, ("XX", "YY"), random_rows(n, 2)) for n in (3, 4)]
    for _, _, columns in windows:
        columns["CORRECTED_DATA"] = columns["DATA"]
    path = write_set(Path("a.ms"), windows)
    program("radio predict a.ms --point-source 2")
    program("radio predict a.ms --point-source 3 --windows 1 --channels 0-1")
    first, second = radio.read_windows(path, column="MODEL_DATA")
    assert np.allclose(first.values, 2)
    assert np.allclose(second.values[..., 0], [3, 3, 2, 2])
    for options, message in [
        ("--output-column DATA --overwrite", "never changed"),
        ("--output-column CORRECTED_DATA", "another program"),
        ("--output-column UVW --overwrite", "other than visibilities"),
        ("-o a.ms --overwrite", "overwrite the input"),
        ("-o a.txt", "must end in"),
    ]:
        assert message in program.fails("radio predict a.ms --point-source 1", options)
    assert "another program" in program.fails("radio simulate --point-source 1 -o a.ms")
    program("radio predict a.ms --point-source 5 --output-column CORRECTED_DATA --overwrite")
    with table(path) as opened:
        assert np.allclose(opened.getcell("CORRECTED_DATA", 0), 5)
        assert_array_equal(opened.getcell("DATA", 0), windows[0][2]["DATA"][0])


def test_public_layouts(public_data):
    for name, first in [("meerkat", "M000"), ("vlaa", "vla-00")]:
        path = public_data / "radio" / f"{name}.itrf.txt"
        data = radio.simulate(point_source=1, layout=path, times=1)
        assert data.antenna_names[0] == first
        assert_array_equal(data.antenna_positions, np.loadtxt(path, usecols=(0, 1, 2)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Format = Name, Type, Ra", "Name, Type, Right", "not a source list"),
        ("30.01deg", "30.01", "line 4 .* as its Ra"),
        ("-39.50.00", "-39.70.00", "line 3 .* as its Dec"),
        ("GAUSSIAN", "SHAPELET", "not POINT or GAUSSIAN"),
        ("='1e9'", "", "no ReferenceFrequency"),
        (",40,10,30", ",40", "MinorAxis"),
        ("-40.02deg,3", "-40.02deg,", "as its I"),
    ],
)
def test_faulty_source_lists(tmp_path, old, new, message):
    (tmp_path / "sky.txt").write_text(SOURCES.replace(old, new))
    with pytest.raises(InputError, match=message):
        radio.simulate(tmp_path / "sky.txt", **SMALL)


def test_faulty_options(program):
    Path("gap.txt").write_text("n/a 2006797 -3239112\n5109256 2006813 -3239082\n")
    Path("local.txt").write_text("0 0 0\n10 5 0\n")
    fits.writeto("beam.fits", np.ones((4, 4)), fits.Header({"BUNIT": "Jy/beam"}))
    for options, message in [
        ("", "give --sky"),
        ("--sky beam.fits", "Jy/pixel"),
        ("--point-source 1 --layout local.txt", "ITRF"),
        ("--point-source 1 --layout gap.txt", "line 1"),
        ("--point-source 1 --noise -1", "--noise"),
        ("--point-source 1 --correlations XX,LL", "--correlations"),
        ("--point-source 1 --frequency 1.4ghz", "GHz"),
        ("--point-source 1 --time-scale 60", "need --corrupt"),
    ]:
        assert message in program.fails("radio simulate -o a.ms", options)
