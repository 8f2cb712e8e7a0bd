"""Imaging against WSClean, and the gridder and the Hessian against ducc0.

The case is 64 MeerKAT dishes, 124 times and 16 channels: 4 million visibilities, imaged at 2048².
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import skerry
from harness import BUILD, PROGRAM, Result, best_times, duration, peak_bytes, run_json
from radio_fields import ARCSEC, Field, Floats, Score

SIZE = 2048
CELL = 1.5
NOISE = 1e-5
NARROW, WIDE = (1.3e9, 1.4e9), (0.856e9, 1.712e9)
OURS = ("--size", SIZE, "--cell", f"{CELL}arcsec", "--weighting", "briggs:0", "--quiet")
# The fastest of the settings tried that reach the noise.
WSCLEAN = (
    "wsclean -quiet -no-dirty -no-update-model-required -use-wgridder -niter 1000000 -nmiter 0 "
    "-multiscale -multiscale-max-scales 5 -multiscale-gain 0.3 -gain 0.2 -mgain 0.95 "
    "-auto-mask 4 -auto-threshold 1 -j 2"
)


def public(name: str) -> Path | None:
    folder = os.environ.get("SKERRY_TEST_DATA")
    return Path(folder, "radio", name) if folder else None


def field_of(band: tuple[float, float]) -> Field:
    field = Field.random(SIZE, CELL * ARCSEC, NOISE, float(np.mean(band)), seed=7)
    field.spectral_index = -0.7 if band == WIDE else 0
    return field


def simulate(path: Path, band: tuple[float, float], times: int, *options: object) -> None:
    layout = public("meerkat.itrf.txt")
    array = ("--layout", layout) if layout else ("--antennas", 64, "--extent", "8km")
    width = (band[1] - band[0]) / 16
    plan = ["--times", times, "--integration", 6 * 3600 / times, "--dec=-45deg", "--channels", 16]
    plan += ["--frequency", band[0] + width / 2, "--channel-width", width]
    run_json(PROGRAM, "radio", "simulate", *array, *plan, *options, "-o", path, "--json", "--quiet")


def measurement_set(band: tuple[float, float]) -> Path:
    """The field's visibilities with noise, kept between runs."""
    from casacore import tables

    path = BUILD / "bench-data" / f"imaging-{band[0] / 1e6:.0f}.ms"
    if path.exists():
        return path
    draft = path.with_name("draft.ms")
    simulate(draft, band, 124, "--point-source", 1)
    data = skerry.radio.read(draft)
    sky = field_of(band).visibilities(data.uvw, data.frequencies)
    draws = np.random.default_rng(0).standard_normal((*data.values.shape, 2), np.float32)
    values = draws.view(np.complex64)[..., 0] * np.float32(NOISE * np.sqrt(2 * sky.size))
    values[..., [0, -1]] += sky[..., None]
    with tables.table(str(draft), readonly=False, ack=False) as table:
        table.putcol("DATA", values)
    return draft.rename(path)


def score(field: Field, scale: float, *paths: Path) -> Score:
    """Of a model, a residual and a restored image, under the beam that the last one states."""
    from astropy.io import fits

    model, residual, restored = (np.squeeze(fits.getdata(path)).astype(float) for path in paths)
    header = fits.getheader(paths[-1])
    beam = (header["BMAJ"] * 3600 / CELL, header["BMIN"] * 3600 / CELL, header["BPA"])
    return Score.of(field, scale, (model, residual, restored), beam)


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)


def against_wsclean(band: tuple[float, float], label: str) -> Iterator[Result]:
    from astropy.io import fits

    path, field, wide = measurement_set(band), field_of(band), band == WIDE
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = (PROGRAM, "radio", "image", path, *OURS, "--channels-out", 4 if wide else 1)
        theirs = [*WSCLEAN.split(), "-size", SIZE, SIZE, "-scale", f"{CELL}asec"]
        theirs += ["-weight", "briggs", 0, "-parallel-deconvolution", 256, "-name", folder / "w"]
        if wide:
            theirs += ["-channels-out", 4, "-join-channels", "-fit-spectral-pol", 3]
        (their_time,) = best_times(partial(run, *theirs, "-temp-dir", folder, path), rounds=1)
        (our_time,) = best_times(partial(run, *ours, "--threads", 2, "-o", folder), rounds=2)
        detail = f"{duration(our_time)} against {duration(their_time)}"
        yield Result(f"radio image, {label}", "WSClean", their_time / our_time, 3, detail)

        prefix = "w-MFS" if wide else "w"
        their_files = [folder / f"{prefix}-{kind}.fits" for kind in ("model", "residual", "image")]
        header = fits.getheader(their_files[-1])
        beam = f"{header['BMAJ']}deg,{header['BMIN']}deg,{header['BPA']}"
        # Errors can be compared only under one beam. Each imager has its own sub-bands' weights.
        summary = run_json(*ours, "--beam", beam, "-o", folder, "--json")
        bands = summary["reduction"]["parameters"][0]["bands"]
        scale = sum(b["weight"] * float(field.scale(np.array(b["frequency"]))) for b in bands)
        our_files = [folder / f"{kind}.fits" for kind in ("model", "residual", "restored")]
        mine, peer = score(field, scale, *our_files), score(field, scale, *their_files)
    for what, ours_is, theirs_is, target in zip(
        ("residual noise", "restored image's error", "smoothed model's error"),
        astuple(mine),
        astuple(peer),
        (1.05, 1, 1),
        strict=False,
    ):
        detail = f"{ours_is:.3g} against {theirs_is:.3g} Jy/beam"
        yield Result(f"radio {what}, {label}", "WSClean", ours_is / theirs_is, target, detail, True)
    detail = f"per cent, above 100 sigma; WSClean has {100 * peer.worst_flux_error:.2g}"
    worst = 100 * mine.worst_flux_error
    yield Result(f"radio worst flux error, {label}", "the sky", worst, 2, detail, True)


def image_narrow() -> Iterator[Result]:
    yield from against_wsclean(NARROW, "2048²")


def image_wide() -> Iterator[Result]:
    yield from against_wsclean(WIDE, "2:1 band")


def image_real() -> Iterator[Result]:
    archive = public("day2_TDEM0003_10s_norx_1src_1spw.ms.tar.gz")
    if archive is None:
        print("radio.image_real is skipped: SKERRY_TEST_DATA is not set")
        return
    with tempfile.TemporaryDirectory() as name:
        shutil.unpack_archive(archive, name)
        path = next(Path(name).glob("[!.]*.ms"))
        theirs = [*WSCLEAN.split(), "-size", 256, 256, "-scale", "0.3asec", "-weight", "natural"]
        ours = [PROGRAM, "radio", "image", path, "--size", 256, "--cell", "0.3arcsec", "--quiet"]
        our_time, their_time = best_times(
            partial(run, *ours, "--threads", 2, "-o", Path(name, "s")),
            partial(run, *theirs, "-name", Path(name, "w"), path),
            rounds=3,
        )
    detail = f"{duration(our_time)} against {duration(their_time)}"
    yield Result("radio image, VLA file", "WSClean", their_time / our_time, 3, detail)


def error_of(found: NDArray[Any], exact: NDArray[Any]) -> float:
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact))


def operators_with(w_correction: bool, data: Any, image: Floats) -> Iterator[Result]:
    """Planning is timed too, since ducc0 plans in every call."""
    from ducc0 import wgridder

    values = np.ascontiguousarray(data.values[..., 0])
    common = {"uvw": data.uvw, "freq": data.frequencies, "do_wgridding": w_correction}
    common |= {"pixsize_x": CELL * ARCSEC, "pixsize_y": CELL * ARCSEC, "epsilon": 1e-4}
    common |= {"flip_v": True, "divide_by_n": False, "nthreads": 1}
    their_grid = partial(wgridder.vis2dirty, npix_x=SIZE, npix_y=SIZE, **common)
    their_degrid = partial(wgridder.dirty2vis, dirty=image.T.copy(), **common)
    plan = partial(skerry.radio.Gridder, data.uvw, data.frequencies, SIZE, CELL * ARCSEC)
    ours = partial(plan, w_correction=w_correction, threads=1)
    exact = plan(w_correction=w_correction, accuracy=1e-7)
    dirty, predicted = exact.grid(values), exact.degrid(image)
    errors = [error_of(ours().grid(values), dirty), error_of(their_grid(vis=values).T, dirty)]
    errors += [error_of(ours().degrid(image), predicted), error_of(their_degrid(), predicted)]
    assert max(errors) < 1e-4, errors

    ones = np.ones(values.shape)
    psf = plan.func(data.uvw, data.frequencies, 2 * SIZE, CELL * ARCSEC, w_correction=False)
    hessian = skerry.radio.Hessian(psf.grid(ones), threads=1)
    times = best_times(
        lambda: ours().grid(values),
        lambda: their_grid(vis=values),
        lambda: ours().degrid(image),
        their_degrid,
        lambda: hessian(image),
        rounds=3,
    )
    label = "with w" if w_correction else "without w"
    for job, i in (("grid", 0), ("degrid", 2)):
        detail = f"{duration(times[i])} against {duration(times[i + 1])}"
        detail += f"; errors {errors[i]:.1e} and {errors[i + 1]:.1e}"
        yield Result(f"radio {job}, {label}", "ducc0", times[i + 1] / times[i], 1.2, detail)
    detail = f"{duration(times[4])}; error {error_of(hessian(image), exact.grid(predicted)):.1e}"
    ratio = (times[1] + times[3]) / times[4]
    yield Result(f"radio Hessian, {label}", "ducc0", ratio, 20 if w_correction else None, detail)


def operators() -> Iterator[Result]:
    data = skerry.radio.read(measurement_set(NARROW))
    image = np.random.default_rng(0).standard_normal((SIZE, SIZE), np.float32)
    for w_correction in (False, True):
        yield from operators_with(w_correction, data, image)


def image_threads() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        command = (PROGRAM, "radio", "image", measurement_set(NARROW), *OURS, "-o", folder)
        one, two = best_times(*(partial(run, *command, "--threads", n) for n in (1, 2)), rounds=2)
    detail = f"{duration(two)} against {duration(one)}"
    yield Result("radio image, two threads", "one thread", one / two, 1.7, detail)


def image_tenfold() -> Iterator[Result]:
    """The same sky and image noise, from ten times the visibilities, which do not fit the limit."""
    from astropy.io import fits

    field, seconds, limit = field_of(NARROW), [], 1 << 30
    sky = field.diffuse.astype(np.float32)
    np.add.at(sky, tuple(field.points[:, 1::-1].T.astype(int)), field.points[:, 2])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fits.writeto(folder / "sky.fits", sky)
        for times in (124, 1240):
            options = ("--sky", folder / "sky.fits", "--cell", f"{CELL}arcsec")
            noise = NOISE * np.sqrt(2 * 2016 * 16 * times)
            simulate(folder / "a.ms", NARROW, times, *options, "--noise", noise)
            os.sync()
            start = time.perf_counter()
            command = ("radio", "image", folder / "a.ms", *OURS, "--memory-limit", limit)
            peak = peak_bytes(PROGRAM, *command, "-o", folder / "out")
            seconds.append(time.perf_counter() - start)
    detail = f"{duration(seconds[1])} against {duration(seconds[0])}"
    yield Result("radio image, tenfold", "4 million", seconds[1] / seconds[0], 11, detail, True)
    yield Result("radio memory, tenfold", "the limit", peak / limit, 1, "of 1 GiB", True)


def deconvolve_large() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = ("--size", 8192, *OURS[2:], "-o", folder)
        run(PROGRAM, "radio", "reduce", measurement_set(NARROW), *options)
        start = time.perf_counter()
        peak = peak_bytes(PROGRAM, "radio", "deconvolve", folder, "-o", folder)
        detail = f"GB, in {duration(time.perf_counter() - start)}"
    yield Result("radio deconvolve, 8192²", "memory", peak / 1e9, 12, detail, True)


BENCHMARKS = [
    operators,
    image_narrow,
    image_wide,
    image_real,
    image_threads,
    image_tenfold,
    deconvolve_large,
]
