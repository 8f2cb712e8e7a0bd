"""Lensing against NIFTy, band powers against plain Gibbs, and binning against astropy."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import skerry
from bench_field import TOLERANCE, Problem, baseline_step, error_of, repeated
from harness import PROGRAM, Result, best_times, duration, peak_bytes


def cosmos() -> Iterator[Result]:
    from astropy.io import fits

    from nifty_peer import NiftyLens

    if "SKERRY_TEST_DATA" not in os.environ:
        print("lens.cosmos is skipped: SKERRY_TEST_DATA is not set")
        return
    folder = Path(os.environ["SKERRY_TEST_DATA"], "field", "cosmos")

    def read(name: str) -> NDArray[np.float32]:
        return np.asarray(fits.getdata(folder / f"{name}.fits"), np.float32)

    mask = read("cosmos_full_mask_0.29arcmin360copy")
    shear = [read(f"cosmos_full_e{i}_0.29arcmin360") for i in (1, 2)]
    noise = [np.where(mask, read(f"std{i}") ** 2, 1) for i in (1, 2)]
    table = np.load(folder / "ktng_PS_theory.npy")
    pixel = np.radians(0.29 / 60)
    frequencies = 2 * np.pi * np.fft.fftfreq(360) / pixel
    ell = np.maximum(np.hypot(frequencies[:, None], frequencies), table[0, 0])
    power = np.exp(np.interp(np.log(ell), *np.log(table))) / pixel**2
    model = {"noise_var": noise[0], "noise_var2": noise[1], "mask": mask, "spectrum": table}
    model |= {"pixel_size": pixel, "boundary": "periodic", "threads": 1, "null_tests": False}

    def ours(samples: int = 0, **options: Any) -> NDArray[Any]:
        return skerry.lens.map(shear[0], shear[1], samples=samples, **model, **options).kappa_e

    answer = ours(tolerance=1e-9)
    assert error_of(ours(), answer) < TOLERANCE
    solver = NiftyLens(power, np.array([mask / n for n in noise]), np.float32)
    data = np.array(shear)
    filter_steps = solver.iterations_to(solver.source(data, False), answer, TOLERANCE)
    source = solver.source(data, True)
    draw_steps = solver.iterations_to(source, solver.solve_in(source, 3 * filter_steps), TOLERANCE)
    our_filter, their_filter, our_draws, their_draw = best_times(
        repeated(4, ours),
        lambda: solver.solve_in(solver.source(data, False), filter_steps),
        lambda: ours(20),
        lambda: solver.solve_in(solver.source(data, True), draw_steps),
    )
    for job, mine, theirs, steps in (
        ("filter", our_filter / 4, their_filter, filter_steps),
        ("draw", (our_draws - our_filter / 4) / 20, their_draw, draw_steps),
    ):
        detail = f"{duration(mine)} against {duration(theirs)} ({steps} iterations)"
        yield Result(f"lens COSMOS {job}", "NIFTy", theirs / mine, 10, detail)


def gibbs_steps_per_sample(problem: Problem, edges: NDArray[Any], steps: int) -> float:
    """A lower bound on the autocorrelation time of plain messenger Gibbs, in its slowest band."""
    rng = np.random.default_rng(0)
    frequencies = 2 * np.pi * np.fft.fftfreq(128)
    band = np.searchsorted(edges[1:-1], np.hypot(frequencies[:, None], frequencies[:65]), "right")
    copies = np.broadcast_to(np.r_[1, [2] * 63, 1], band.shape).ravel()
    counts = np.bincount(band.ravel(), copies)
    least = problem.noise.min()
    weight, data = problem.mask * least / problem.noise, np.nan_to_num(problem.data)
    powers = np.bincount(band.ravel(), copies * problem.power()[:, :65].ravel()) / counts
    signal = problem.sample(1).mean
    chain = []
    for _ in range(steps):
        white = rng.standard_normal((2, 128, 128), np.float32)
        messenger = signal + weight * (data - signal) + np.sqrt(least * (1 - weight)) * white[0]
        gain = (powers / (powers + least))[band]
        drawn = np.fft.rfft2([messenger, white[1]], norm="ortho")
        modes = gain * drawn[0] + np.sqrt(least * gain) * drawn[1]
        signal = np.fft.irfft2(modes, norm="ortho")
        powers = np.bincount(band.ravel(), copies * np.abs(modes.ravel()) ** 2) / rng.chisquare(
            counts
        )
        chain.append(np.log(powers))
    # The variance of means of a tenth of the chain: it can only understate a longer memory.
    history = np.array(chain)
    batches = history.reshape(10, steps // 10, -1).mean(axis=1)
    return float(np.max(steps // 10 * batches.var(axis=0) / history.var(axis=0)))


def spectrum() -> Iterator[Result]:
    problem = Problem((128, 128))
    model = problem.model | {"spectrum": None, "samples": 1000}
    bands = skerry.field.spectrum(problem.data, **model).bands
    seconds = best_times(lambda: skerry.field.spectrum(problem.data, **model), rounds=2)[0]
    ours = seconds / bands["effective_samples"].min()
    steps = gibbs_steps_per_sample(problem, np.append(bands["k_min"], bands["k_max"][-1]), 20000)
    theirs = steps * baseline_step(problem)[0]
    detail = f"{duration(ours)} each against at least {duration(theirs)} ({steps:.0f} steps)"
    yield Result("lens effective samples, slowest band", "plain Gibbs", theirs / ours, 20, detail)


def bin_with_astropy(path: Path, cards: dict[str, Any], shape: list[int]) -> list[NDArray[Any]]:
    from astropy.io import fits
    from astropy.wcs import WCS

    table = fits.getdata(path)
    x, y = WCS(cards).wcs_world2pix(table["ra"], table["dec"], 0)
    pixels = np.rint(y).astype(int) * shape[1] + np.rint(x).astype(int)
    weight, e1, e2 = table["weight"], table["e1"], table["e2"]
    terms = (None, weight, weight * e1, weight * e2, weight * (e1**2 + e2**2))
    return [np.bincount(pixels, term, shape[0] * shape[1]) for term in terms]


def binning() -> Iterator[Result]:
    from astropy.table import Table

    rng = np.random.default_rng(0)
    count = 10**7
    columns: dict[str, Any] = {
        "ra": rng.uniform(30, 36, count),
        "dec": rng.uniform(-33, -28, count),
    }
    for name, low, high in (("e1", -0.5, 0.5), ("e2", -0.5, 0.5), ("weight", 1, 9)):
        columns[name] = rng.uniform(low, high, count).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path, prior = Path(folder, "galaxies.fits"), Path(folder, "cl.txt")
        Table(columns).write(path)
        np.savetxt(prior, [[100, 1e-8], [1e4, 1e-11]])
        options: dict[str, Any] = {"catalogue": path, "spectrum": prior, "pixel_size": "2arcmin"}
        options |= {"samples": 0, "null_tests": False, "threads": 1}
        maps = skerry.lens.map(**options)
        grid = maps.summary["wcs"], maps.summary["shape"]
        assert maps.counts is not None
        assert np.abs(bin_with_astropy(path, *grid)[0] - maps.counts.ravel()).sum() < 10
        ours, theirs = best_times(
            lambda: skerry.lens.map(**options), lambda: bin_with_astropy(path, *grid), rounds=2
        )
        command = ("lens", "map", "--catalogue", path, "--spectrum", prior, "--samples", 0)
        peak = peak_bytes(PROGRAM, *command, "--pixel-size", "2arcmin", "-o", Path(folder, "out"))
    detail = (
        f"{duration(ours)} with the filter, in {peak / 2**20:.0f} MiB, against {duration(theirs)}"
    )
    yield Result("lens binning 1e7", "astropy with NumPy", theirs / ours, 3, detail)


BENCHMARKS = [cosmos, spectrum, binning]
