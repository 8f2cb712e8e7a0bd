"""The program, and files as people save them."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import skerry
from conftest import file_limit
from oracle import SPECTRUM, relative_error
from skerry import field

DATA = np.random.default_rng(0).integers(-6, 7, (9, 12)).astype(float)
MODEL = "--noise-var 2 --spectrum spectrum.txt"
FILTERED = field.filter(DATA, noise_var=2, spectrum=SPECTRUM)
PNG = b"\x89PNG"


@pytest.fixture
def program(program):
    np.savetxt("spectrum.txt", SPECTRUM)
    np.save("data.npy", DATA)
    return program


def filtered(program, name, options=MODEL):
    program("field filter", Path(name), options, "-o out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", ">f4", "<f2", "i1", ">i2", "<i4", "<i8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_types_and_orders(program, dtype, order):
    np.save("in.npy", np.array(DATA[None], dtype, order=order))
    assert relative_error(filtered(program, "in.npy"), FILTERED[None]) < 1e-6


def test_a_cube_in_fortran_order(program):
    cube = DATA.reshape(3, 4, 9)
    np.save("in.npy", np.asfortranarray(cube))
    expected = field.filter(cube, noise_var=2, spectrum=SPECTRUM)
    assert np.array_equal(filtered(program, "in.npy"), expected)


def scaled_image():
    image = fits.PrimaryHDU(DATA.copy())
    image.scale("int16", bscale=0.25, bzero=3)
    return [image]


FITS_FORMS = {
    "plain.fits": lambda: [fits.PrimaryHDU(DATA.astype("f4"))],
    "UPPER.FIT": lambda: [fits.PrimaryHDU(DATA)],
    "odd name[1].fits": lambda: [fits.PrimaryHDU(DATA)],
    "integer.fits": lambda: [fits.PrimaryHDU(DATA.astype("i4"))],
    "scaled.fits": scaled_image,
    "zipped.fits.gz": lambda: [fits.PrimaryHDU(DATA)],
    "tiled.fits.fz": lambda: [fits.PrimaryHDU(), fits.CompImageHDU(DATA.astype("i2"))],
    "extension.fits": lambda: [fits.PrimaryHDU(), fits.BinTableHDU(), fits.ImageHDU(DATA)],
    "stokes.fits": lambda: [fits.PrimaryHDU(DATA[None, None])],
}


@pytest.mark.parametrize("name", FITS_FORMS)
def test_fits_forms(program, name):
    fits.HDUList(FITS_FORMS[name]()).writeto(name)
    program("field filter", Path(name), MODEL, "-o out.fits")
    with fits.open("out.fits") as result:
        result.verify("exception")
        assert result[0].data.shape == fits.getdata(name, ext=-1).shape
        assert relative_error(result[0].data.squeeze(), FILTERED) < 1e-6


def test_blank_integers_are_missing(program):
    image = fits.PrimaryHDU(np.where(DATA == 3, -99, DATA).astype("i2"))
    image.header["BLANK"] = -99
    image.writeto("in.fits")
    expected = field.filter(DATA, mask=DATA != 3, noise_var=2, spectrum=SPECTRUM)
    assert relative_error(filtered(program, "in.fits"), expected) < 1e-6


SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 62.0, "BUNIT": "K"}
GRIDS = [
    {"CDELT1": -0.05, "CDELT2": 0.05},
    {"CDELT1": -0.05, "CDELT2": 0.05, "CROTA2": 30.0},
    {"CDELT1": -3.0, "CDELT2": 3.0, "CUNIT1": "arcmin", "CUNIT2": "arcmin"},
    {"CD1_1": -0.04, "CD1_2": 0.03, "CD2_1": 0.03, "CD2_2": 0.04},
    {"PC1_1": -0.05, "PC2_2": 0.05},
]


@pytest.mark.parametrize("grid", GRIDS)
def test_the_wcs_gives_the_pixel_size_and_is_kept(program, grid):
    header = fits.Header(SKY | grid | {"CRPIX1": 4.0, "CRPIX2": 5.0})
    fits.writeto("sky.fits", DATA, header)
    size = np.radians(0.05)
    np.savetxt("spectrum.txt", SPECTRUM * [1 / size, size**2])
    assert relative_error(filtered(program, "sky.fits"), FILTERED) < 1e-5
    program("field sample sky.fits", MODEL, "--samples 4 --save-every 2 --seed 17 -o run")
    for name, unit in (("mean", "K"), ("variance", "(K)**2"), ("samples", "K")):
        written = fits.getheader(f"run/{name}.fits")
        corner = WCS(written, naxis=2).wcs_pix2world([[11, 8]], 0)
        assert corner == pytest.approx(WCS(header).wcs_pix2world([[11, 8]], 0))
        assert written["BUNIT"] == unit
        assert '"seed":17' in "".join(written["HISTORY"])
    assert fits.getdata("run/samples.fits").shape == (2, *DATA.shape)


def test_oblong_pixels_are_refused(program):
    fits.writeto("sky.fits", DATA, fits.Header(SKY | {"CDELT1": -0.1, "CDELT2": 0.05}))
    assert "not square" in program.fails("field filter sky.fits", MODEL, "-o out.fits")


@pytest.mark.parametrize(
    "text",
    [
        "0.3 40\n1.2 2.5\n3 0.3",
        "\ufeffk,P\r\n0.3,40\r\n1.2,2.5\r\n3,0.3\r\n,\r\n",
        "Spectrum of run 7\n\nk [1/px]\tP(k)\n0.3\t40\n1.2\t2.5\n3\t0.3\t\n",
        "k;P\n0,3;40\n1,2;2,5\n3;0,3\n",
        '"0,3","40"\n"1,2","2,5"\n"3","0,3"\n',
        "# k P\r  3.0D\u221201   +4.0E+01  # first\r  1.2  2.5\r  3  .3\r",
        "0.3, 40,\n1.2, 2.5,\n3, 0.3,\n",
    ],
)
def test_tables_as_people_save_them(program, text):
    Path("spectrum.txt").write_bytes(text.encode())
    assert np.array_equal(filtered(program, "data.npy"), FILTERED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no numbers"),
        (b"0.3 40\n1.2 2.5\n3", "line 3"),
        (b"0.3 40\n1.2 2.x5\n", "'2.x5'"),
        (b"0.3 4O\n1.2 2.5\n", "'4O'"),
        (b"oops 40\n1.2 2.5\n3 1\n", "'oops'"),
        (b"about 0.3,40\n1.2,2.5\n3,1\n", "'about 0.3'"),
        (b"0.3 +-40\n1.2 2.5\n", "'+-40'"),
        (b"1.000;400\n2.000;30\n", "thousands"),
        (b"#DIV/0!,40\n1.2,2.5\n3,1\n", "#DIV/0!"),
        (b"n/a,40\n1.2,2.5\n3,1\n", "row 1"),
        (b"P,k\n40,0.3\n2.5,1.2\n", "k must come first"),
        (b"1\t1,000\n2\t2,500\n", "thousands"),
        ("0.3 40\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_bad_tables_are_named(program, content, message):
    Path("spectrum.txt").write_bytes(content)
    assert message in program.fails("field filter data.npy", MODEL, "-o out.npy")


@pytest.mark.parametrize("text", ["NA NA\n1 -2\nNA NA\n3 0\n", "nan,\n1,-2\n,\n3,0\n"])
def test_missing_cells_keep_their_place(program, text):
    Path("in.txt").write_text(text)
    data = [[np.nan, np.nan], [1, -2], [np.nan, np.nan], [3, 0]]
    assert np.array_equal(
        filtered(program, "in.txt"), field.filter(data, noise_var=2, spectrum=SPECTRUM)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,\n4,5,\n", "empty row or column"),
        (",\n1,2\n4,5\n", "empty row or column"),
        (",0,1\n0,1.5,2\n1,3,4\n", "like a header"),
    ],
)
def test_an_image_of_uncertain_shape_is_refused(program, text, message):
    Path("in.csv").write_text(text)
    assert message in program.fails("field filter in.csv", MODEL, "-o out.npy")


@pytest.mark.parametrize("shift", range(-6, 2))
def test_a_long_file_reads_alike_wherever_its_blocks_end(tmp_path, shift):
    (tmp_path / "a.txt").write_bytes(f"#{' ' * (2**16 + shift)}\r\n\u22121\r\n2\r\nx".encode())
    with pytest.raises(skerry.InputError, match=r"line 4 .* 'x'"):
        field.filter(tmp_path / "a.txt", noise_var=1, power_map=1)


def test_text_images_go_in_and_out(program):
    np.savetxt("rows.csv", DATA, delimiter=",")
    np.savetxt("flat", DATA.ravel())
    assert np.array_equal(filtered(program, "flat", f"{MODEL} --shape 9,12"), FILTERED)
    program("field filter rows.csv", MODEL, "-o out.csv")
    assert np.array_equal(np.loadtxt("out.csv", delimiter=","), FILTERED)
    assert program("field sample rows.csv", MODEL, "-o run")["files"] == [
        "mean.npy",
        "variance.npy",
    ]


@pytest.mark.parametrize("name", ["cut.npy", "cut.fits"])
@pytest.mark.parametrize("length", [0, 50, -600])
def test_a_cut_off_file_is_named(program, name, length):
    np.save("cut.npy", np.zeros((40, 45)))
    fits.writeto("cut.fits", np.zeros((40, 45)))
    Path(name).write_bytes(Path(name).read_bytes()[:length])
    assert f"{name} is cut off" in program.fails("field sample", name, MODEL, "-o out")


def test_a_shape_of_terabytes_is_refused(program):
    assert "memory" in program.fails("field simulate --shape 900000,900000", MODEL, "-o out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("filter absent.fits -o out.npy", "cannot open absent.fits"),
        ("filter data.npy -o ./data.npy", "overwrite the input"),
        ("filter data.npy -o spectrum.txt", "overwrite the input"),
        ("filter data.npy -o out.png", "must end in"),
        ("filter data.npy -o out.npy --plot out.pdf", "must end in .png"),
        ("filter data.npy -o data.npy/out.npy", "cannot write"),
        ("filter data.npy -o out.npy --shape 12,9", "shapes differ"),
        ("filter data.npy -o out.npy --maks m.npy", "'--maks' is not expected"),
        ("filter data.npy", "--output is required"),
        ("simulate --mask data.npy -o .", "overwrite the input"),
        ("simulate -o out", "--shape"),
        ("sample data.npy -o data.npy", "it is a file"),
        ("sample data.npy -o a/b --plot a/b/c.png --samples 0", "--samples must be from 1"),
        ("sample data.npy -o out --samples 2.5", "whole number"),
        ("sample data.npy -o out --seed -1", "--seed"),
        ("sample data.npy -o out --samples 1e11 --save-every 1", "GiB of disk"),
    ],
)
def test_bad_usage_is_named_and_leaves_nothing(program, arguments, message):
    assert message in program.fails("field", arguments, MODEL)
    assert np.array_equal(np.load("data.npy"), DATA)


@pytest.mark.parametrize("name", ["out.npy", "out.fits"])
def test_a_failed_write_keeps_the_earlier_output(program, name):
    Path(name).write_text("earlier")

    arguments = ("field filter data.npy", MODEL, "-o", name)
    assert "cannot write" in program.fails(*arguments, status=1, preexec_fn=file_limit(600))
    assert Path(name).read_text() == "earlier"


def test_simulate_filter_and_sample_agree_with_python(program):
    program("field simulate --shape 20,24", MODEL, "--seed 3 -o sim --plot sim.png")
    model = {"noise_var": 2, "spectrum": SPECTRUM}
    expected = field.simulate((20, 24), seed=3, **model)
    assert np.array_equal(np.load("sim/signal.npy"), expected.signal)
    summary = program("field sample sim/data.npy", MODEL, "-o deep/run --plot deep/run/post.png")
    assert np.array_equal(np.load("deep/run/mean.npy"), field.sample(expected.data, **model).mean)
    assert summary["version"] == skerry.__version__
    assert json.loads(Path("deep/run/run.json").read_text())["options"] == summary["options"]
    assert b'"noise_var":2' in Path("deep/run/mean.npy").read_bytes()
    assert all(Path(name).read_bytes().startswith(PNG) for name in ("sim.png", "deep/run/post.png"))


@pytest.mark.parametrize("shape", ["50", "4,5,6", "3,900"])
def test_any_grid_can_be_plotted(program, shape):
    program("field simulate --shape", shape, MODEL, "-o sim --plot sim.png")
    assert Path("sim.png").read_bytes().startswith(PNG)


def test_messages_go_to_standard_error_and_a_terminal_gets_a_bar(program):
    command = ("field sample data.npy", MODEL, "-o run")
    piped = program.run(*command)
    assert piped.stdout == ""
    assert piped.stderr == "skerry: wrote run: 100 independent samples\n"
    assert program.run(*command, "--quiet").stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run(program.command(*command), stderr=terminal, check=True)
    assert b"sampling [" in os.read(reader, 4096)


def test_the_demo_draws_three_figures(program):
    summary = program("demo -o demo")
    assert summary["mean_against_filter"] < 0.02
    assert summary["r_hat"] < 1.1
    assert [path.read_bytes()[:4] for path in Path("demo").glob("figure*.png")] == [PNG] * 3
