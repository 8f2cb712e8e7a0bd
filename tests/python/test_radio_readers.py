"""Measurement Sets and UVFITS files, as other programs write them."""

import numpy as np
import pytest
from astropy.io import fits
from casacore import tables
from numpy.testing import assert_allclose, assert_array_equal

from skerry import InputError, radio
from visibility_support import (
    ARCSEC,
    START,
    column,
    dirty_value,
    random_rows,
    table,
    unpacked,
    write_set,
    write_uvfits,
)

LINEAR = ("XX", "XY", "YX", "YY")
THREE = [1.0e9, 1.1e9, 1.2e9]
VLA = "day2_TDEM0003_10s_norx_1src_1spw.ms.tar.gz"
EHT = "SR1_M87_2017_101_lo_hops_netcal_StokesI.uvfits"


@pytest.mark.parametrize(
    ("name", "count", "east", "north", "expected"),
    [
        ("mojave.uvfits", 5946, 0, 0, 1.527476),
        ("mojave.uvfits", 5946, -3e-3, 1e-3, 0.377311),
        (EHT, 7447, 24e-6, -48e-6, 0.3216985),
        (VLA, 87040, -17.4, -19.2, 4.818695e-4),
        ("tDDECal.in_MS.tgz", 928, 1015, 325, 1.37255e-4),
    ],
)
def test_public_data_give_their_direct_sums(
    public_data, tmp_path, name, count, east, north, expected
):
    data = radio.read(unpacked(public_data, name, tmp_path))
    value, used = dirty_value(data, east * ARCSEC, north * ARCSEC)
    assert used == count
    assert value == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "rows", "channels", "has_weight"),
    [
        ("1133866760.uvfits", 5565, [11], False),
        ("1090008640_birli.ms.tar.gz", 1, [768], False),
        ("tDish.MS.tgz", 450, [5], False),
        ("X5707_1spw_1scan_10chan_1time_1bl_noatm.ms.tar.gz", 40, [11], True),
        ("tNDPPP-bda.MS.tgz", 159, [3, 4, 1, 8], True),
        (EHT.replace("lo", "hi"), 8058, [1], True),
    ],
)
def test_awkward_public_data(public_data, tmp_path, name, rows, channels, has_weight):
    windows = radio.read_windows(unpacked(public_data, name, tmp_path))
    assert sum(len(window.uvw) for window in windows) == rows
    assert [len(window.frequencies) for window in windows] == channels
    assert any(window.weights.any() for window in windows) == has_weight
    assert all(np.isfinite(window.weights).all() for window in windows)


def test_both_formats_of_one_observation_agree(public_data, tmp_path):
    stem = "zen.2456865.60537.xy.uvcRREAAM"
    one, other = (
        radio.read(unpacked(public_data, stem + ending, tmp_path))
        for ending in (".uvfits", ".ms.tar.gz")
    )
    assert one.correlations == other.correlations == ("XY",)
    assert_allclose(one.frequencies, other.frequencies)
    assert_allclose(one.uvw, other.uvw, atol=1e-3)
    assert_allclose(one.times, other.times, atol=0.1, rtol=0)
    assert_allclose(one.values, other.values, rtol=1e-6)


def test_unequal_overlapping_and_descending_windows(tmp_path):
    windows = [
        (THREE, LINEAR, random_rows(3, 4)),
        ([1.25e9, 1.15e9, 1.05e9, 0.95e9], ("LL", "RR"), random_rows(4, 2, seed=1)),
    ]
    path = write_set(tmp_path / "a.ms", windows)
    for data, (frequencies, names, columns) in zip(radio.read_windows(path), windows, strict=True):
        assert data.correlations == names
        assert_array_equal(data.frequencies, frequencies)
        assert_array_equal(data.values, columns["DATA"])
        assert_array_equal(data.uvw, columns["UVW"])
        assert_array_equal(data.antennas.T, [columns["ANTENNA1"], columns["ANTENNA2"]])
        assert (data.weights == columns["WEIGHT"][:, None]).all()
    chosen = radio.read(path, windows=1, channels="0,2-3")
    assert_array_equal(chosen.values, windows[1][2]["DATA"][:, [0, 2, 3]])
    for selection, message in [
        ({"windows": 2}, "no data in window 2"),
        ({"channels": "3-4"}, "no channel 4"),
        ({"channels": "2-1"}, "rising ranges"),
        ({"column": "MODEL_DATA"}, "it has DATA"),
        ({}, "read_windows"),
    ]:
        with pytest.raises(InputError, match=message):
            radio.read(path, **selection)


def test_flags_and_invalid_values_have_no_weight(tmp_path):
    columns = random_rows(3, 4)
    columns["WEIGHT_SPECTRUM"] = np.full(columns["DATA"].shape, 7, np.float32)
    columns["FLAG_ROW"] = np.arange(45) == 4
    columns["FLAG"][1, 2, 3] = True
    columns["DATA"][1, 2, 3] = columns["DATA"][2, 0, 0] = np.nan
    columns["WEIGHT_SPECTRUM"][3, 1, :2] = [-1, np.inf]
    expected = np.full(columns["DATA"].shape, 7)
    expected[4] = expected[1, 2, 3] = expected[2, 0, 0] = expected[3, 1, :2] = 0
    path = write_set(tmp_path / "a.ms", [(THREE, LINEAR, columns)])
    assert_array_equal(radio.read(path).weights, expected)


def test_fields_and_columns(tmp_path):
    columns = random_rows(3, 4)
    columns["CORRECTED_DATA"] = 2 * columns["DATA"]
    columns["FIELD_ID"] = np.full(45, 2)
    path = write_set(tmp_path / "one.ms", [(THREE, LINEAR, columns)], fields=3)
    data = radio.read(path)
    assert data.object == "F2"
    assert_allclose(np.radians(data.phase_centre), [2, -0.5])
    assert_array_equal(data.values, column(path, "CORRECTED_DATA"))
    assert_array_equal(radio.read(path, column="DATA").values, columns["DATA"])

    columns["FIELD_ID"][15:30] = 0
    path = write_set(tmp_path / "two.ms", [(THREE, LINEAR, columns)], fields=3)
    with pytest.raises(InputError, match=r"several fields.*0 \(F0\), 2 \(F2\)"):
        radio.read(path)
    with pytest.raises(InputError, match="no data in field '1'"):
        radio.read(path, field=1)
    assert_array_equal(radio.read(path, field="F2").uvw, columns["UVW"][columns["FIELD_ID"] == 2])


@pytest.mark.parametrize("step", [1e6, -1e6])
def test_uvfits_with_several_ifs(tmp_path, step):
    columns = random_rows(6, 4)
    weights = np.ones(columns["DATA"].shape)
    weights[..., 2:] = [np.inf, -3]
    data = radio.read(write_uvfits(tmp_path / "a.uvfits", columns, weights, [0, 5e7], step))
    assert data.correlations == ("RR", "LL", "RL", "LR")
    assert_allclose(data.frequencies, np.add.outer([1e9, 1.05e9], step * np.arange(3)).ravel())
    assert_array_equal(data.values, columns["DATA"])
    assert (data.weights == [1, 1, 0, 0]).all()
    assert_allclose(data.uvw, columns["UVW"], rtol=1e-6)
    assert_allclose(data.times, columns["TIME"], atol=0.01, rtol=0)
    assert_array_equal(data.antennas.T, [columns["ANTENNA1"], columns["ANTENNA2"]])
    assert data.phase_centre == pytest.approx((30, -20))


def flag_table(version, *rows):
    forms = {"SOURCE": "1J", "SUBARRAY": "1J", "FREQ ID": "1J", "ANTS": "2J", "TIME RANGE": "2E"}
    forms |= {"IFS": "2J", "CHANS": "2J", "PFLAGS": "4X"}
    cells = [
        fits.Column(name, form, array=np.array(values))
        for (name, form), values in zip(forms.items(), zip(*rows, strict=True), strict=True)
    ]
    return fits.BinTableHDU.from_columns(cells, name="AIPS FG", ver=version)


def test_the_latest_aips_flag_table_is_applied(tmp_path):
    columns = random_rows(6, 4)
    path = write_uvfits(tmp_path / "a.uvfits", columns, np.ones((45, 6, 4)), [0, 5e7])
    second = (START + 10) / 86400 % 1
    every, always = [True] * 4, (0, 9999)
    latest = flag_table(
        2,
        (0, 0, -1, (2, 0), (second, second), (1, 0), (1, 0), every),
        (1, 1, 1, (5, 3), always, (2, 2), (2, 3), [False, True, True, False]),
        (0, 2, -1, (0, 0), always, (1, 0), (1, 0), every),
    )
    with fits.open(path) as file:
        file[0].header["DATE-OBS"] = str(np.datetime64("1858-11-17") + int(START / 86400))
        file.extend([latest, flag_table(1, (0, 0, -1, (0, 0), always, (1, 0), (1, 0), every))])
        file.writeto(path := tmp_path / "flagged.uvfits")
    p, q, expected = columns["ANTENNA1"], columns["ANTENNA2"], np.ones((45, 6, 4))
    expected[((p == 1) | (q == 1)) & (columns["TIME"] == START + 10)] = 0
    expected[(p == 2) & (q == 4), 4:, 1:3] = 0
    assert_array_equal(radio.read(path).weights, expected)
    assert_array_equal(radio.read(path, windows=1, channels="0,2").weights, expected[:, [3, 5]])


def test_coordinates_that_would_be_misread_are_refused(tmp_path):
    columns = random_rows(3, 4)
    path = write_uvfits(tmp_path / "a.uvfits", columns, np.ones((45, 3, 4)), [0])
    path.write_bytes(path.read_bytes().replace(b"---SIN", b"---NCP"))
    with pytest.raises(InputError, match="NCP projection"):
        radio.read(path)
    path = write_set(tmp_path / "a.ms", [(THREE, LINEAR, columns)])
    with table(path / "FIELD", readonly=False) as fields:
        fields.addcols(tables.makescacoldesc("EPHEMERIS_ID", 0))
    assert radio.read(path).phase_centre[0] == 0
    (path / "FIELD" / "EPHEM0_Mars_59000.tab").mkdir()
    with pytest.raises(InputError, match="moves, as for a planet"):
        radio.read(path)


def test_what_is_not_visibilities_is_named(tmp_path):
    columns = random_rows(6, 4)
    whole = write_uvfits(tmp_path / "a.uvfits", columns, np.ones((45, 6, 4)), [0]).read_bytes()
    (tmp_path / "cut.uvfits").write_bytes(whole[:8000])
    (tmp_path / "a.ms.tar.gz").write_bytes(b"x")
    (tmp_path / "empty.ms").mkdir()
    write_set(tmp_path / "a.ms", [(THREE, LINEAR, random_rows(3, 4))])
    for name, message in [
        ("cut.uvfits", "cut off"),
        ("a.ms.tar.gz", "unpack"),
        ("empty.ms", "not a Measurement Set"),
        ("a.ms/ANTENNA", "not a Measurement Set"),
        ("absent.ms", "No such file"),
    ]:
        with pytest.raises(InputError, match=message):
            radio.read(tmp_path / name)
