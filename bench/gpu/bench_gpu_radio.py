"""The PSF Hessian against CuPy, and gridding and imaging against all the CPU's cores."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from harness import Result, duration
from timers import best_time, run_timer

FOLDER = tempfile.TemporaryDirectory()
DATA = Path(FOLDER.name)
REPEATS = 20


def hessian_of(size: int) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    psf = rng.standard_normal((2 * size, 2 * size), np.float32)
    image = rng.standard_normal((size, size), np.float32)
    np.save(DATA / "psf.npy", psf)
    np.save(DATA / "image.npy", image)
    ours = run_timer("time_radio", "hessian", *(DATA / f"{n}.npy" for n in ("psf", "image", "out")))

    def planned(dtype: type) -> Any:
        """The padding is written once, and the gains are real, as ours are."""
        gains = cupy.fft.rfft2(cupy.fft.ifftshift(cupy.asarray(psf, dtype))).real / psf.size
        given, padded = cupy.asarray(image, dtype), cupy.zeros(psf.shape, dtype)

        def product() -> Any:
            padded[:size, :size] = given
            modes = cupy.fft.rfft2(padded)
            modes *= gains
            return cupy.fft.irfft2(modes, norm="forward")[:size, :size].copy()

        return product

    exact, product = planned(np.float64)().get(), planned(np.float32)

    def repeat() -> None:
        for _ in range(REPEATS):
            product()
        cupy.cuda.Device().synchronize()

    theirs = best_time(repeat) / REPEATS
    errors = [
        np.linalg.norm(found - exact) / np.linalg.norm(exact)
        for found in (np.load(DATA / "out.npy"), product().get())
    ]
    assert max(errors) < 1e-6, errors
    detail = (
        f"{duration(ours['resident'])} against {duration(theirs)}; "
        f"errors {errors[0]:.1e} and {errors[1]:.1e}"
    )
    yield Result(f"Hessian, {size}", "CuPy", theirs / ours["resident"], 1.5, detail)
    detail = f"{duration(ours['gpu'])} against {duration(ours['cpu'])}"
    yield Result(f"Hessian, {size}, with copies", "CPU", ours["cpu"] / ours["gpu"], None, detail)


def hessian() -> Iterator[Result]:
    for size in (1024, 4096):
        yield from hessian_of(size)


@functools.cache
def observed(channels: int) -> Path:
    """64 dishes over six hours, and 40 sources within 2048 pixels of 1.5 arcseconds."""
    rng = np.random.default_rng(1)
    places = rng.uniform(-0.38, 0.38, (40, 2)) + np.array([30, -30])
    rows = [
        f"s{i}, POINT, {ra}deg, {dec}deg, {0.85**i}" for i, (ra, dec) in enumerate(places.tolist())
    ]
    (DATA / "sky.txt").write_text("\n".join(["Format = Name, Type, Ra, Dec, I", *rows, ""]))
    path = DATA / f"{channels}.uvfits"
    plan = f"""radio simulate --antennas 64 --extent 8km --ra 30 --dec -30 --times 124
        --integration 174 --channels {channels} --frequency 1.3GHz --channel-width {1e8 / channels}
        --correlations I --noise 0.2 --json --quiet"""
    run_timer("skerry", *plan.split(), "--sky", DATA / "sky.txt", "-o", path)
    return path


def gridding() -> Iterator[Result]:
    for channels in (16, 160):
        timed = run_timer("time_radio", "gridding", observed(channels), 2048, 1.5)
        gpu, cpu = timed["gpu"], timed["cpu"]
        assert gpu["error"] < 1e-4, timed
        for step in ("grid", "degrid"):
            detail = (
                f"{duration(gpu[step])} against {duration(cpu[step])}; "
                f"the images' errors are {gpu['error']:.1e} and {cpu['error']:.1e}"
            )
            yield Result(f"{step}, {channels // 4}M", "CPU", cpu[step] / gpu[step], None, detail)


def image_of(channels: int, threads: int) -> Result:
    words = f"radio image --size 2048 --cell 1.5arcsec --weighting briggs:0 --threads {threads}"
    noise = {}

    def run(device: str) -> None:
        more = [observed(channels), "-o", DATA / device, "--device", device, "--json", "--quiet"]
        noise[device] = run_timer("skerry", *words.split(), *more)["noise"]

    gpu, cpu = best_time(lambda: run("cuda"), 1), best_time(lambda: run("cpu"), 1)
    assert abs(noise["cuda"] / noise["cpu"] - 1) < 0.05, noise
    name = f"radio image, {channels // 4}M, {threads} threads"
    detail = (
        f"{duration(gpu)} against {duration(cpu)}; noise {noise['cuda'] / noise['cpu']:.4f} of its"
    )
    return Result(name, "CPU", cpu / gpu, None, detail)


def whole_images() -> Iterator[Result]:
    for channels, threads in ((16, 16), (16, 2), (160, 16)):
        yield image_of(channels, threads)


BENCHMARKS = [hessian, gridding, whole_images]
