"""Fields on a GPU: the messenger against JAX and CuPy, and whole commands against the CPU."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import Result, duration
from timers import best_time, run_timer

# Takes that many steps of every chain, and returns the mean over pixels of the variance.
Peer = Callable[[int], float]


class Problem:
    """Periodic, with S = (k / 0.05)^-2, noise variance from 0.3 to 3, and a fifth masked."""

    def __init__(self, side: int, folder: Path):
        self.folder = folder
        self.shape = (side, side)
        rng = np.random.default_rng(0)
        angles = 2 * np.pi * np.arange(side) / side
        noise = 10 ** (0.5 * np.outer(np.cos(angles), np.sin(angles)))
        seen = np.kron(rng.random((side // 8, side // 8)) > 0.2, np.ones((8, 8))) > 0
        cycles = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
        power = (np.maximum(cycles, 1 / side) / 0.05) ** -2
        signal = np.fft.irfft2(np.sqrt(power) * np.fft.rfft2(rng.standard_normal(self.shape)))
        data = signal + np.sqrt(noise) * rng.standard_normal(self.shape)
        np.save(folder / "data.npy", np.where(seen, data, np.nan).astype(np.float32))
        np.save(folder / "noise.npy", noise.astype(np.float32))
        np.savetxt(folder / "power.txt", [(2 * np.pi * k, (k / 0.05) ** -2) for k in (1 / side, 1)])

        least = noise[seen].min()
        weight = np.where(seen, least / noise, 0)
        gain = power / (power + least)
        # The first and last columns keep only their Hermitian part, and half of its variance.
        halves = np.where(np.arange(side // 2 + 1) % (side // 2) == 0, 1, 0.5)
        tables = weight, data, np.sqrt(least * (1 - weight)), gain, np.sqrt(gain * least * halves)
        self.tables: list[NDArray[Any]] = [table.astype(np.float32) for table in tables]

    def run(self, command: str, *options: object) -> float:
        """The job's seconds, from its input files to its output files."""
        data = self.folder / "data.npy"
        inputs = ["--g1", data, "--g2", data] if command == "lens map" else [data]
        model = ["--noise-var", self.folder / "noise.npy", "--spectrum", self.folder / "power.txt"]
        words = " ".join(map(str, options)).split()
        common = ["--boundary", "periodic", "--pixel-size", 1, "--quiet", "--json"]
        output = ["-o", self.folder / "out"]
        summary = run_timer("skerry", *command.split(), *inputs, *model, *words, *common, *output)
        return float(summary["seconds"])


def in_jax(problem: Problem, chains: int, generator: str) -> Peer:
    import jax
    import jax.numpy as jnp

    shape = (chains, *problem.shape)
    tables = [jnp.asarray(table) for table in problem.tables]

    def run(steps: int, tables: list[Any]) -> Any:
        weight, data, spread, gain, width = tables

        def step(index: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
            signal, mean, squares, key = state
            key, pixels, modes = jax.random.split(key, 3)
            field = signal + weight * (data - signal) + spread * jax.random.normal(pixels, shape)
            parts = jax.random.normal(modes, (2, chains, *gain.shape))
            noise = jax.lax.complex(width * parts[0], width * parts[1]) * problem.shape[0]
            signal = jnp.fft.irfft2(gain * jnp.fft.rfft2(field) + noise)
            gap = signal - mean
            mean = mean + gap / (index + 1)
            return signal, mean, squares + gap * (signal - mean), key

        zeros = jnp.zeros(shape, jnp.float32)
        start = zeros, zeros, zeros, jax.random.key(0, impl=generator)
        return jax.lax.fori_loop(0, steps, step, start)[2].mean() / steps

    compiled = jax.jit(run)
    return lambda steps: float(compiled(steps, tables))


def in_cupy(problem: Problem, chains: int) -> Peer:
    """cuFFT's bare plans, cuRAND, and one fused kernel between each pair of transforms."""
    import cupy as cp
    from cupy.cuda import cufft
    from cupy_backends.cuda.libs import curand
    from cupyx.scipy.fft import get_fft_plan

    weight, data, spread, gain, width = (cp.asarray(table) for table in problem.tables)
    gain, width = gain / weight.size, width / problem.shape[0]
    pixels = cp.ElementwiseKernel(
        "T weight, T data, T spread, T normal, T share",
        "T signal, T mean, T squares",
        """T gap = signal - mean; mean += gap * share; squares += gap * (signal - mean);
        signal += weight * (data - signal) + spread * normal""",
    )
    update = cp.ElementwiseKernel(
        "float32 gain, float32 width, T normal", "T mode", "mode = gain * mode + width * normal"
    )
    signal, mean, squares = (cp.zeros((chains, *problem.shape), cp.float32) for _ in range(3))
    modes = cp.zeros((chains, *gain.shape), cp.complex64)
    forward = get_fft_plan(signal, axes=(1, 2), value_type="R2C")
    inverse = get_fft_plan(modes, shape=problem.shape, axes=(1, 2), value_type="C2R")
    random = curand.createGenerator(curand.CURAND_RNG_PSEUDO_PHILOX4_32_10)
    normals = cp.empty(2 * modes.size, cp.float32)
    draw = partial(curand.generateNormal, random, normals.data.ptr, normals.size, 0, 1)
    for_pixels = normals[: signal.size].reshape(signal.shape)
    for_modes = normals.view(cp.complex64).reshape(modes.shape)

    def run(steps: int) -> float:
        for array in (signal, mean, squares):
            array.fill(0)
        for index in range(steps):
            draw()
            share = np.float32(1 / (index + 1))
            pixels(weight, data, spread, for_pixels, share, signal, mean, squares)
            forward.fft(signal, modes, cufft.CUFFT_FORWARD)
            draw()
            update(gain, width, for_modes, modes)
            inverse.fft(modes, signal, cufft.CUFFT_INVERSE)
        return float(squares.mean()) / steps

    return run


def messenger() -> Iterator[Result]:
    for side, chains in ((128, 1024), (4096, 1)):
        with tempfile.TemporaryDirectory() as folder:
            problem = Problem(side, Path(folder))
            options = f"--device cuda --method messenger --burn-in 0 --chains {chains} --samples"
            few, many = 2000, 12000
            times = [problem.run("field sample", options, n * chains) for n in (few, many)]
            ours = (times[1] - times[0]) / (many - few)
            variance = float(np.load(Path(folder) / "out" / "variance.npy").mean())
        peers = {
            f"JAX, {name}": partial(in_jax, generator=name) for name in ("threefry2x32", "rbg")
        }
        for name, make in (peers | {"CuPy": in_cupy}).items():
            peer = make(problem, chains)
            # The same posterior shows that it is the same algorithm.
            assert abs(peer(1000) / variance - 1) < 0.1, name
            theirs = best_time(partial(peer, 100), rounds=3) / 100
            detail = f"{duration(ours)} against {duration(theirs)} a step"
            yield Result(f"messenger, {chains} x {side}^2", name, theirs / ours, 2, detail)


def commands() -> Iterator[Result]:
    for side, samples in ((256, 2000), (1024, 1000), (4096, 100)):
        with tempfile.TemporaryDirectory() as folder:
            problem = Problem(side, Path(folder))
            for command in ("field sample", "lens map"):
                cpu, gpu = (
                    problem.run(command, "--samples", samples, "--device", device)
                    for device in ("cpu", "cuda")
                )
                name = f"{command}, {samples} draws of {side}^2"
                detail = f"{duration(gpu)} against {duration(cpu)}"
                yield Result(name, "all cores", cpu / gpu, None, detail)


BENCHMARKS = [messenger, commands]
