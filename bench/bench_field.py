"""Fields: the messenger against its paper's baseline, and the exact solver against NIFTy."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import skerry
from harness import BUILD, PROGRAM, Result, best_times, duration, on_ranks, peak_bytes, run_json

TOLERANCE = 1e-4
KNEES = {"low": 0.05, "high": 0.5}


class Problem:
    """S = (k / knee)^-2, noise variance between 0.3 and 3, and discs that mask a fifth."""

    def __init__(self, shape: tuple[int, int], level: str = "low", boundary: str = "periodic"):
        self.shape = shape
        self.knee = KNEES[level]
        y, x = np.ogrid[: shape[0], : shape[1]]
        waves = np.sin(2 * np.pi * x / shape[1]) * np.cos(2 * np.pi * y / shape[0])
        self.noise = (10 ** (0.5 * waves)).astype(np.float32)
        self.mask = self._discs()
        cycles = np.array([1 / max(shape), 1.0])
        self.spectrum = np.column_stack([2 * np.pi * cycles, (cycles / self.knee) ** -2])
        self.model: dict[str, Any] = {
            "noise_var": self.noise,
            "spectrum": self.spectrum,
            "boundary": boundary,
            "threads": 1,
        }
        self.data = skerry.field.simulate(shape, mask=self.mask, **self.model).data

    def _discs(self) -> NDArray[np.bool_]:
        rng = np.random.default_rng(0)
        mask = np.ones(self.shape, dtype=bool)
        offsets = np.arange(-10, 11)
        distance = np.hypot(offsets[:, None], offsets)
        hidden = 0
        while hidden < 0.2 * mask.size:
            patch = np.ix_(*((rng.integers(n) + offsets) % n for n in self.shape))
            disc = distance <= rng.uniform(2, 10)
            hidden += int((mask[patch] & disc).sum())
            mask[patch] &= ~disc
        return mask

    def power(self) -> NDArray[Any]:
        k = np.hypot(np.fft.fftfreq(self.shape[0])[:, None], np.fft.fftfreq(self.shape[1]))
        return np.asarray((np.maximum(k, 1 / max(self.shape)) / self.knee) ** -2)

    def filter(self, **options: Any) -> NDArray[Any]:
        return skerry.field.filter(self.data, **(self.model | options))

    def sample(self, samples: int, **options: Any) -> skerry.field.Posterior:
        return skerry.field.sample(self.data, samples=samples, **(self.model | options))

    def chain(self, steps: int, chains: int = 1, **options: Any) -> skerry.field.Posterior:
        return self.sample(steps, method="messenger", chains=chains, burn_in=0, **options)


def error_of(result: NDArray[Any], answer: NDArray[Any]) -> float:
    return float(np.linalg.norm(result - answer) / np.linalg.norm(answer - answer.mean()))


def repeated(count: int, task: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        for _ in range(count):
            task()

    return run


def baseline_step(problem: Problem) -> tuple[float, NDArray[Any]]:
    """The seconds for one step of the paper's CPU baseline, and its chain's mean."""
    steps = 1000
    with tempfile.TemporaryDirectory() as folder:
        *inputs, mean = (Path(folder, f"{name}.npy") for name in ("d", "n", "s", "mean"))
        noise = np.where(problem.mask, problem.noise, 1e8)
        arrays = (np.nan_to_num(problem.data), noise, problem.power())
        for path, array in zip(inputs, arrays, strict=True):
            np.save(path, array)
        command = (BUILD / "bench" / "paper_baseline", *inputs, steps, mean)
        return min(run_json(*command) for _ in range(3)) / steps, np.load(mean)


def messenger() -> Iterator[Result]:
    problem = Problem((128, 128))
    theirs, their_mean = baseline_step(problem)
    assert error_of(their_mean, problem.filter()) < 0.2
    ours = best_times(lambda: problem.chain(16000, chains=8))[0] / 16000
    detail = f"{duration(ours)} a step against {duration(theirs)}"
    yield Result("field messenger 128", "paper's CPU baseline", theirs / ours, 11.3, detail)


def effective_samples() -> Iterator[Result]:
    problem = Problem((128, 128), "high")
    # The baseline is the same Markov chain, so our faster one measures how it mixes.
    probes = problem.chain(200_000, chains=2).summary["probes"]
    steps = 200_000 / min(p["effective_samples"] for p in probes if p["name"].startswith("mode"))
    theirs = steps * baseline_step(problem)[0]
    ours = best_times(lambda: problem.sample(200))[0] / 200
    detail = f"{duration(ours)} each against {duration(theirs)} ({steps:.0f} steps)"
    yield Result("field effective samples 128 high", "paper's chain", theirs / ours, 100, detail)


def against_nifty(side: int, level: str) -> Iterator[Result]:
    from nifty_peer import NiftySolver

    problem = Problem((side, side), level)
    data, power, weight = np.nan_to_num(problem.data), problem.power(), problem.mask / problem.noise
    answer = problem.filter(tolerance=1e-9)
    assert error_of(problem.filter(), answer) < TOLERANCE
    drawn = problem.sample(1, tolerance=1e-9).mean
    assert error_of(problem.sample(1).mean, drawn) < TOLERANCE

    solvers = [NiftySolver(power, weight, dtype) for dtype in (np.float32, np.float64)]
    times = best_times(*(partial(s.solve_in, s.source(data, False), 3) for s in solvers), rounds=2)
    solver = solvers[int(np.argmin(times))]
    filter_steps = solver.iterations_to(solver.source(data, False), answer, TOLERANCE)
    source = solver.source(data, True)
    draw_steps = solver.iterations_to(source, solver.solve_in(source, 2 * filter_steps), TOLERANCE)

    count = 20 if side < 512 else 4
    rounds = 20 if side < 512 else 2
    our_filter, their_filter, our_draw, their_draw = best_times(
        repeated(count, problem.filter),
        lambda: solver.solve_in(solver.source(data, False), filter_steps),
        lambda: problem.sample(4 * count),
        lambda: solver.solve_in(solver.source(data, True), draw_steps),
        rounds=rounds,
    )
    for job, ours, theirs, steps in (
        ("filter", our_filter / count, their_filter, filter_steps),
        ("draw", our_draw / (4 * count), their_draw, draw_steps),
    ):
        detail = f"{duration(ours)} against {duration(theirs)} ({steps} iterations)"
        yield Result(f"field {job} {side} {level}", "NIFTy", theirs / ours, 10, detail)


def nifty() -> Iterator[Result]:
    for side in (128, 1024):
        for level in KNEES:
            yield from against_nifty(side, level)


def threads() -> Iterator[Result]:
    small, large = Problem((128, 128)), Problem((1024, 1024), "high")
    jobs: dict[str, tuple[Callable[..., object], float | None]] = {
        "messenger 128": (partial(small.chain, 24000, chains=8), 1.8),
        "draws 128": (partial(small.sample, 2000), 1.8),
        "draws 1024": (partial(large.sample, 32), 1.8),
        "filter 1024": (large.filter, None),
    }
    for name, (job, target) in jobs.items():
        one, two = best_times(partial(job, threads=1), partial(job, threads=2), rounds=12)
        detail = f"{duration(two)} against {duration(one)}"
        yield Result(f"field two threads, {name}", "one thread", one / two, target, detail)


def ranks() -> Iterator[Result]:
    jobs = {
        "messenger 128": ((128, 128), "--method messenger --burn-in 0 --chains 8 --samples 500000"),
        "draws 128": ((128, 128), "--samples 50000"),
        "draws 1024": ((1024, 1024), "--samples 500"),
    }
    for name, (shape, options) in jobs.items():
        problem = Problem(shape)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/data.npy", problem.data)
            np.save(f"{folder}/noise.npy", problem.noise)
            np.savetxt(f"{folder}/power.txt", problem.spectrum)
            words = (
                f"field sample {folder}/data.npy --noise-var {folder}/noise.npy --spectrum "
                f"{folder}/power.txt --boundary periodic {options} --threads 1 --quiet --json "
                f"-o {folder}/out"
            ).split()
            one, two = best_times(
                partial(run_json, PROGRAM, *words),
                partial(run_json, *on_ranks(2), *words),
                rounds=2,
            )
        detail = f"{duration(two)} against {duration(one)}"
        yield Result(f"field two ranks, {name}", "one process", one / two, 1.8, detail)


def cost_per_pixel(run: Callable[[int], object], size: int, work: float) -> float:
    """Seconds a pixel for one more step or draw, from runs of two lengths."""
    count = max(2, round(work / size))
    short, long = best_times(partial(run, count), partial(run, 3 * count), rounds=3)
    return (long - short) / (2 * count * size)


def step_cost(problem: Problem) -> float:
    return cost_per_pixel(problem.chain, problem.data.size, 6e7)


def sizes() -> Iterator[Result]:
    reference = step_cost(Problem((128, 128)))
    for shape in ((360, 360), (1000, 600), (4096, 4096)):
        cost = step_cost(Problem(shape))
        detail = f"{duration(cost)} a pixel and step against {duration(reference)}"
        name = f"field messenger {shape[0]}x{shape[1]}"
        yield Result(name, "128x128", cost / reference, 4, detail, at_most=True)


def open_boundary() -> Iterator[Result]:
    costs: dict[str, Callable[[Problem], float]] = {
        "messenger": step_cost,
        "draw": lambda p: cost_per_pixel(p.sample, p.data.size, 2e6),
        "filter": lambda p: best_times(p.filter, rounds=10)[0] / p.data.size,
    }
    for shape, like in (((128, 128),) * 2, ((1024, 1024),) * 2, ((509, 383), (512, 384))):
        windowed, periodic = Problem(shape, boundary="open"), Problem(like)
        for job, cost in costs.items():
            ours, reference = cost(windowed), cost(periodic)
            detail = f"{duration(ours)} a pixel against {duration(reference)}"
            name = f"field open {job} {shape[0]}x{shape[1]}"
            yield Result(name, "periodic", ours / reference, 6, detail, at_most=True)


def memory() -> Iterator[Result]:
    problem = Problem((4096, 4096))
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            name: Path(folder, f"{name}.npy") for name in ("data", "noise", "mask", "spectrum")
        }
        for name, path in paths.items():
            np.save(path, getattr(problem, name))
        command = (
            *(PROGRAM, "field", "sample", paths["data"], "--noise-var", paths["noise"]),
            *("--mask", paths["mask"], "--spectrum", paths["spectrum"], "--boundary", "periodic"),
            *("--samples", 4, "-o", Path(folder, "out")),
        )
        one_chain = ("--method", "messenger", "--chains", 1, "--burn-in", 0)
        for name, options, target in (("draws", (), 64), ("messenger", one_chain, 32)):
            peak = peak_bytes(*command, *options)
            detail = f"{peak / 2**20:.0f} MiB for the whole program"
            ratio = peak / problem.data.size
            yield Result(f"field memory, {name} 4096", "bytes a pixel", ratio, target, detail, True)


def transform() -> Iterator[Result]:
    for side in (128, 360, 1024, 4096):
        ours, theirs = run_json(BUILD / "bench" / "transform_pair", side)
        detail = f"{duration(ours)} a convolution against {duration(theirs)} a pair"
        yield Result(f"field transform {side}", "FFTW", theirs / ours, 1, detail)


BENCHMARKS = [
    messenger,
    nifty,
    effective_samples,
    threads,
    ranks,
    sizes,
    open_boundary,
    memory,
    transform,
]
