"""Lensing maps against dense solves, closed forms and published data."""

from pathlib import Path

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from scipy.ndimage import gaussian_filter

import skerry
from oracle import SPECTRUM, power_at, relative_error, shear_kernels, shear_of
from skerry import lens

PRIOR = {"spectrum": SPECTRUM, "pixel_size": 1}


class DenseLens:
    """An open boundary is a corner of a grid so large that nothing wraps."""

    def __init__(self, shape, boundary, beam=0):
        grid = shape if boundary == "periodic" else (1024, 1024)
        d1, d2, k = shear_kernels(grid)
        blur = np.exp(-((k * beam) ** 2) / (16 * np.log(2)))
        y, x = np.indices(shape).reshape(2, -1)

        def matrix(symbol):
            by_lag = np.fft.ifft2(power_at(SPECTRUM, k) * symbol).real
            return by_lag[y[:, None] - y, x[:, None] - x]

        rng = np.random.default_rng(0)
        self.mask = rng.uniform(size=shape) > 0.25
        self.noise = rng.uniform(0.5, 3, (2, *shape))
        self.shear = 2 * rng.normal(size=(2, *shape))
        seen = np.tile(self.mask.ravel(), 2)
        responses = (d1 * blur, d2 * blur)
        cross = np.hstack([matrix(d) for d in responses])[:, seen]
        total = np.block([[matrix(a * b) for a in responses] for b in responses])
        total = (total + np.diag(self.noise.ravel()))[np.ix_(seen, seen)]
        filtering = np.linalg.solve(total, cross.T).T
        g1, g2 = self.shear
        self.kappa_e = (filtering @ self.shear.ravel()[seen]).reshape(shape)
        self.kappa_b = (filtering @ np.ravel([g2, -g1])[seen]).reshape(shape)
        self.covariance = matrix(1) - filtering @ cross.T
        self.model = PRIOR | {"boundary": boundary, "mask": self.mask, "beam": beam}
        self.model |= {"noise_var": self.noise[0], "noise_var2": self.noise[1]}


@pytest.mark.parametrize("beam", [0, 1.5])
@pytest.mark.parametrize("boundary", ["periodic", "open"])
@pytest.mark.parametrize("shape", [(7, 9), (8, 6), (5, 36)])
def test_maps_and_samples_equal_the_dense_posterior(shape, boundary, beam):
    dense = DenseLens(shape, boundary, beam)
    count = 3000
    maps = lens.map(*dense.shear, samples=count, save_every=1, **dense.model)
    allowed = 1e-4 if boundary == "periodic" else 1.5e-2
    assert relative_error(maps.kappa_e, dense.kappa_e) < allowed
    assert relative_error(maps.kappa_b, dense.kappa_b) < allowed
    errors = (maps.samples - dense.kappa_e).reshape(count, -1)
    white = np.linalg.solve(np.linalg.cholesky(dense.covariance), errors.T)
    assert np.abs(white.mean(axis=1)).max() < 5 / np.sqrt(count)
    assert np.abs(white @ white.T / count - np.eye(len(white))).max() < 7 / np.sqrt(count)
    assert maps.snr == pytest.approx(maps.kappa_e / np.sqrt(maps.variance))


@pytest.mark.usefixtures("instruction_set")
def test_both_methods_converge_on_every_instruction_set():
    dense = DenseLens((10, 12), "periodic")
    for options in ({"tolerance": 1e-9}, {"messenger_steps": 3000}):
        result = lens.map(*dense.shear, samples=0, **dense.model, **options).kappa_e
        assert relative_error(result, dense.kappa_e) < options.get("tolerance", 1e-4)


def test_pure_e_modes_on_an_even_grid_give_no_b_modes():
    kappa = np.random.default_rng(1).normal(size=(16, 12))
    maps = lens.map(*shear_of(kappa), noise_var=1, power_map=1e3, samples=0)
    assert np.abs(maps.ks_b).max() < 1e-5
    assert np.abs(maps.kappa_b).max() < 1e-5
    d1, d2, _ = shear_kernels(kappa.shape)
    assert maps.ks_e == pytest.approx(
        np.fft.ifft2(np.fft.fft2(kappa) * (d1**2 + d2**2)).real, abs=1e-5
    )


def test_flips_negate_their_component():
    g1, g2 = np.random.default_rng(2).normal(size=(2, 9, 8))
    model = PRIOR | {"noise_var": 1, "samples": 0}
    expected = lens.map(g1, g2, **model).kappa_e
    assert np.array_equal(lens.map(-g1, g2, flip_g1=True, **model).kappa_e, expected)
    flipped = lens.map(g1, -g2, flip_g2=True, **model)
    assert np.array_equal(flipped.kappa_e, expected)
    assert flipped.summary["options"]["flip_g2"]


def cluster_catalogue(ra, dec, count=20000):
    """Tangential ellipticities about a point off the field's centre, by spherical geometry."""
    rng = np.random.default_rng(3)
    centre = SkyCoord(ra, dec, unit="deg")
    degree = centre.dec.unit
    angles, radii = rng.uniform(0, 360, count) * degree, np.sqrt(rng.uniform(0, 1, count)) * degree
    galaxies = centre.directional_offset_by(angles, radii)
    mass = centre.directional_offset_by(60 * degree, 0.4 * degree)
    distance = galaxies.separation(mass).deg / 0.08
    strength = 0.3 * distance**2 / (1 + distance**2) ** 2
    towards = np.pi / 2 - galaxies.position_angle(mass).rad
    e1, e2 = -strength * [np.cos(2 * towards), np.sin(2 * towards)] + rng.normal(
        0, 0.01, (2, count)
    )
    return Table({"RA": galaxies.ra.deg, "Dec": galaxies.dec.deg, "e1": e1, "e2": e2}), mass


SKY_PRIOR = [[100, 1e-7], [1e4, 1e-10]]


@pytest.mark.parametrize(("ra", "dec"), [(150, 2), (0.1, -30), (200, 87.5), (10, -89.8)])
def test_a_point_mass_is_a_peak_at_its_own_position(program, ra, dec):
    table, mass = cluster_catalogue(ra, dec)
    table.write("galaxies.fits")
    np.savetxt("cl.txt", SKY_PRIOR)
    program(
        "lens map --catalogue galaxies.fits --spectrum cl.txt --samples 20 -o out --plot out.png"
    )
    kappa, header = fits.getdata("out/kappa_e.fits", header=True)
    y, x = np.unravel_index(kappa.argmax(), kappa.shape)
    assert header["CDELT1"] < 0
    assert WCS(header).pixel_to_world(x, y).separation(mass).deg < header["CDELT2"]
    assert kappa.max() > 0.2
    e_modes, b_modes = (gaussian_filter(m, 1.5) for m in (kappa, fits.getdata("out/ks_b.fits")))
    assert np.abs(b_modes).max() < 0.05 * e_modes.max()
    counts, noise = fits.getdata("out/counts.fits"), fits.getdata("out/noise_var.fits")
    assert counts.sum() == len(table)
    assert np.nanmedian(noise * counts) == pytest.approx(1e-4, rel=0.15)


def test_every_form_of_a_catalogue_gives_one_map(tmp_path):
    table, _ = cluster_catalogue(40, 50, 5000)
    table["weight"] = np.arange(len(table)) % 3 * 1.0
    model = {"spectrum": SKY_PRIOR, "samples": 0}
    expected = lens.map(catalogue=np.column_stack(list(table.columns.values())), **model)
    table["name"] = "a galaxy"
    table.write(tmp_path / "a.fits")
    table.write(tmp_path / "a.csv")
    table.write(tmp_path / "a.txt", format="ascii.commented_header")
    text = (tmp_path / "a.csv").read_text().replace(",", ";").replace(".", ",")
    (tmp_path / "b.csv").write_text("\ufeffMy survey\n\n" + text, newline="\r\n")
    names, rows = (tmp_path / "a.csv").read_text().split("\n", 1)
    (tmp_path / "c.csv").write_text(f"{names}\n{rows}".replace("-", "\u2212"), newline="\r")
    (tmp_path / "d.csv").write_text(f"{names}\ndeg,[deg],,,,\n--,--,--,--,--,--\n{rows}")
    (tmp_path / "bars").write_text(f"{names}\n{rows}".replace(",", "|").replace("a galaxy", '"#1"'))
    for name in ("a.fits", "a.csv", "a.txt", "b.csv", "c.csv", "d.csv", "bars"):
        assert np.array_equal(
            lens.map(catalogue=tmp_path / name, **model).kappa_e, expected.kappa_e
        )
    assert expected.summary["galaxies"] == np.count_nonzero(table["weight"])
    with pytest.raises(skerry.InputError, match="no column named alpha"):
        lens.map(catalogue=tmp_path / "a.csv", columns=["alpha", "Dec", "e1", "e2"], **model)
    with pytest.raises(skerry.InputError, match="e1 twice"):
        lens.map(catalogue=tmp_path / "a.csv", columns=["RA", "Dec", "e1", "e1"], **model)
    (tmp_path / "e.csv").write_text(f"{names.replace('weight', 'shape_weight')}\n{rows}")
    with pytest.raises(skerry.InputError, match="shape_weight may hold weights"):
        lens.map(catalogue=tmp_path / "e.csv", **model)


def test_a_catalogues_units_are_obeyed(tmp_path):
    table, _ = cluster_catalogue(40, 50, 5000)
    model = {"spectrum": SKY_PRIOR, "samples": 0}
    expected = lens.map(catalogue=np.column_stack(list(table.columns.values())), **model).kappa_e
    rows = np.column_stack([table["RA"] / 15, np.radians(table["Dec"]), table["e1"], table["e2"]])
    np.savetxt(tmp_path / "a.txt", rows, header="ra dec e1 e2\nh rad - -")
    Table(rows, names=table.colnames, units=["h", "rad", "", ""]).write(tmp_path / "a.fits")
    for name in ("a.txt", "a.fits"):
        assert relative_error(lens.map(catalogue=tmp_path / name, **model).kappa_e, expected) < 1e-4
    np.savetxt(tmp_path / "b.txt", rows, header="ra dec e1 e2\nrad rad")
    with pytest.raises(skerry.InputError, match="2 units for 4 columns"):
        lens.map(catalogue=tmp_path / "b.txt", **model)


@pytest.mark.parametrize("strength", [0.01, 1, 100])
@pytest.mark.parametrize("shape", [(96, 130), (201, 105)])
def test_a_grid_with_a_coarse_level_meets_its_tolerance(shape, strength):
    rng = np.random.default_rng(4)
    d1, d2, k = shear_kernels(shape)
    power = strength * np.maximum(k, 0.02) ** -2
    mask = gaussian_filter(rng.normal(size=shape), 8) > 0
    noise = rng.uniform(0.3, 3, shape)
    shear = rng.normal(size=(2, *shape)) * np.sqrt(noise)
    shear += shear_of(np.fft.ifft2(np.fft.fft2(rng.normal(size=shape)) * np.sqrt(power)).real)
    model = {"noise_var": noise, "mask": mask, "power_map": power, "samples": 0}
    answer = lens.map(*shear, tolerance=1e-11, **model).kappa_e
    misfit = np.fft.fft2(mask / noise * (shear - shear_of(answer)))
    stationary = np.fft.ifft2(power * (d1 * misfit[0] + d2 * misfit[1])).real
    assert relative_error(stationary, answer) < 1e-6
    for tolerance in (1e-2, 1e-4, 1e-6):
        result = lens.map(*shear, tolerance=tolerance, **model).kappa_e
        assert relative_error(result, answer) < tolerance


IMAGE = np.ones((6, 6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"catalogue": [[0, 0, 0.1, 0], [40, 1, 0, 0.1]] * 99}, "too wide for a flat sky"),
        ({"catalogue": [[0, 0, 0.1, 0], [1, 1, -99, 0.1]] * 99}, "row 2"),
        ({"catalogue": [[0, 0, 0.1, 0], [1, 100, 0, 0.1]]}, "degrees"),
        ({"g1": IMAGE, "noise_var": 1}, "--g1 and --g2"),
        ({"g1": IMAGE, "g2": IMAGE}, "--noise-var"),
        ({"g1": IMAGE, "g2": IMAGE[:5], "noise_var": 1}, "shapes differ"),
        ({"g1": IMAGE, "g2": IMAGE, "noise_var": 1, "spectrum": SPECTRUM}, "--pixel-size"),
        ({"g1": IMAGE, "g2": IMAGE, "noise_var": 1, "mean": 1}, "--mean does not apply"),
        ({"g1": IMAGE[0], "g2": IMAGE[0], "noise_var": 1}, "two axes"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(skerry.InputError, match=message):
        lens.map(**arguments)


def cosmos(folder):
    noise = [fits.getdata(folder / f"std{i}.fits") ** 2 for i in (1, 2)]
    mask = folder / "cosmos_full_mask_0.29arcmin360copy.fits"
    return {"noise_var": noise[0], "noise_var2": noise[1], "mask": mask, "samples": 0}


def test_the_published_cosmos_mock_map(public_data):
    folder = public_data / "field" / "cosmos"
    shear, published = np.load(folder / "derived_mock_shear_g1g2.npy"), np.load(folder / "wf_e.npy")
    model = cosmos(folder) | {"power_map": folder / "derived_power_map.npy"}
    assert relative_error(lens.map(*shear, messenger_steps=20, **model).kappa_e, published) < 2e-3
    converged = lens.map(*shear, messenger_steps=2000, null_tests=False, **model).kappa_e
    assert relative_error(lens.map(*shear, **model).kappa_e, converged) < 1e-4


def test_the_real_cosmos_shear_has_its_main_peak(public_data):
    folder = public_data / "field" / "cosmos"
    shear = (folder / f"cosmos_full_e{i}_0.29arcmin360.fits" for i in (1, 2))
    prior = {"spectrum": folder / "ktng_PS_theory.npy", "pixel_size": "0.29arcmin"}
    kappa = lens.map(*shear, **cosmos(folder), **prior).kappa_e
    assert np.unravel_index(kappa.argmax(), kappa.shape) == pytest.approx((235, 139), abs=2)


@pytest.mark.slow
def test_a_catalogue_map_beats_smoothed_kaiser_squires(public_data):
    path = public_data / "field" / "catalogue" / "gal_cat.fits"
    maps = lens.map(catalogue=path, flip_g1=True, flip_g2=True)
    table = fits.getdata(path)
    x, y = WCS(maps.summary["wcs"]).wcs_world2pix(table["ra"], table["dec"], 0)
    edges = [np.arange(n + 1) - 0.5 for n in maps.kappa_e.shape]
    seen = maps.counts > 0
    assert np.abs(np.histogram2d(y, x, edges)[0] - maps.counts).sum() < 20
    truth = np.histogram2d(y, x, edges, weights=table["kappa"])[0][seen] / maps.counts[seen]
    smoothed = (gaussian_filter(maps.ks_e, width) for width in np.arange(0, 3, 0.1))
    best = max(np.corrcoef(image[seen], truth)[0, 1] for image in smoothed)
    assert np.corrcoef(maps.kappa_e[seen], truth)[0, 1] >= best > 0.8


def test_the_demo_recovers_its_clusters(program):
    program("demo lens -o demo")
    truth, kappa = (np.load(f"demo/kappa_{name}.npy").ravel() for name in ("true", "e"))
    assert np.corrcoef(truth, kappa)[0, 1] > 0.85
    assert len(list(Path("demo").glob("*.png"))) == 2


def test_a_weight_that_may_be_in_thousands_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text('ra,dec,e1,e2,w\n1,1,0.1,0,900\n2,2,0,0.2,"1,200"\n')
    with pytest.raises(skerry.InputError, match=r"line 3 .* thousands"):
        lens.map(catalogue=tmp_path / "a.csv")


@pytest.mark.parametrize("row", ["40,50,,0.1", "#N/A,50,0.1,0.1"])
def test_a_gap_in_the_first_row_only_loses_that_galaxy(tmp_path, row):
    table, _ = cluster_catalogue(40, 50, 500)
    rows = [",".join(str(value) for value in galaxy) for galaxy in table]
    (tmp_path / "a.csv").write_text("\n".join(["ra,dec,e1,e2", row, *rows]))
    maps = lens.map(catalogue=tmp_path / "a.csv", spectrum=SKY_PRIOR, samples=0)
    assert maps.summary["galaxies"] == 500
