"""Regression against the fastest peer that reaches the same verified gap, on one thread.

Times against peers are processor time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse

from harness import BUILD, PROGRAM, Result, best_times, duration, on_ranks, peak_bytes, run_json
from regress_contest import GAP, Contest
from regress_peers import Array, Job
from skerry import regress


def job_for(x: Array, y: Array, l1_ratio: float, end: float) -> Job:
    if not scipy.sparse.issparse(x):
        x = np.asfortranarray((x - x.mean(0)) / x.std(0))
    y = (y - y.mean()) / y.std()
    largest = abs(x.T @ y).max() / len(y) / l1_ratio
    return Job(x, y, largest * np.geomspace(1, end, 100), l1_ratio)


def planted(x: Array, l1_ratio: float, end: float) -> Job:
    """50 true coefficients, and a signal-to-noise ratio of 3."""
    rng = np.random.default_rng(1)
    signal = x[:, rng.choice(x.shape[1], 50, replace=False)] @ rng.standard_normal(50)
    noise = rng.standard_normal(len(signal)) * signal.std() / 3**0.5
    return job_for(x, signal + noise, l1_ratio, end)


def synthetic(rows: int, columns: int, l1_ratio: float = 1) -> Job:
    """AR(1) columns with a correlation of 0.5."""
    x = np.random.default_rng(0).standard_normal((columns, rows))
    for j in range(1, columns):
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    return planted(x.T, l1_ratio, 1e-3 if rows > columns else 1e-2)


def least_time(task: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        start = time.process_time()
        task()
        times.append(time.process_time() - start)
    return min(times)


def options_for(job: Job) -> regress.Options:
    return {
        "model": "elastic-net",
        "l1_ratio": job.l1_ratio,
        "lambdas": job.lambdas,
        "standardize": False,
        "intercept": False,
        "threads": 1,
    }


def our_time(job: Job) -> float:
    fit = regress.fit(job.x, job.y, **options_for(job))
    if job.gap(fit.coefficients) > GAP:
        raise AssertionError("the fit does not meet the gap")
    return least_time(lambda: regress.fit(job.x, job.y, **options_for(job)))


def against(name: str, ours: float, peer: tuple[str, float], target: float) -> Result:
    detail = f"{duration(ours)} against {duration(peer[1])}"
    return Result(f"regress {name}", peer[0], peer[1] / ours, target, detail)


def path(name: str, job: Job, favourite: str) -> Iterator[Result]:
    contest = Contest(job, favourite)
    peer, ours = contest.fastest(), our_time(job)
    yield against(name, ours, peer, 3)
    loose = contest.attempt("glmnet", 1e-7, 100)["seconds"]
    yield against(f"{name}, loose peer", ours, ("glmnet's default", loose), 1)


def wide_lasso() -> Iterator[Result]:
    return path("wide lasso", synthetic(500, 20000), "skglm")


def wide_net() -> Iterator[Result]:
    return path("wide elastic net", synthetic(500, 20000, 0.5), "adelie")


def square_lasso() -> Iterator[Result]:
    return path("square lasso", synthetic(5000, 5000), "adelie")


def square_net() -> Iterator[Result]:
    return path("square elastic net", synthetic(5000, 5000, 0.5), "adelie")


def tall() -> Iterator[Result]:
    job = synthetic(100000, 500)
    peer = Contest(job, "scikit-learn").fastest()
    ours, gram = our_time(job), least_time(lambda: job.x.T @ job.x)
    yield against("tall lasso", ours, peer, 1)
    detail = f"{duration(ours)} against {duration(gram)}"
    yield Result("regress tall lasso over Gram", "OpenBLAS dsyrk", ours / gram, 1.15, detail, True)


def our_validation_time(job: Job, options: regress.Options) -> float:
    options["fold_ids"] = job.folds
    return least_time(lambda: regress.cv(job.x, job.y, **options))


def cv_tall() -> Iterator[Result]:
    job = synthetic(100000, 500)
    peer = Contest(job, "scikit-learn").fastest(validate=True)
    yield against("tall cross-validation", our_validation_time(job, options_for(job)), peer, 10)


def cv_wide() -> Iterator[Result]:
    """The elastic net, which is also the adaptive net's first stage. Peers cannot weight the L1
    term alone, so for the second they get columns that are already divided by the weights."""
    job = synthetic(500, 20000, 0.5)
    options = options_for(job)
    first = Contest(job, "adelie").fastest(validate=True)
    yield against("wide cross-validation", our_validation_time(job, options), first, 3)
    options.update({"model": "adaptive-elastic-net", "lambdas": None, "fold_ids": job.folds})
    fit = regress.cv(job.x, job.y, **options)
    weighted = replace(job, x=job.x / fit.adaptive_weights, lambdas=fit.lambdas)
    second = Contest(weighted, "adelie").fastest(validate=True)
    peer = f"{first[0]} then {second[0]}", first[1] + second[1]
    yield against("adaptive net cross-validation", our_validation_time(job, options), peer, 5)


def sparse() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    x = scipy.sparse.random(50000, 200000, 1e-3, "csc", None, rng, rng.standard_normal)
    job = planted(x * 1000**0.5, 1, 1e-2)
    yield against("sparse lasso", our_time(job), Contest(job, "glmnet").fastest(), 2)


def real_data() -> Iterator[Result]:
    if "SKERRY_TEST_DATA" not in os.environ:
        print("regress.real_data needs SKERRY_TEST_DATA", file=sys.stderr)
        return
    for name, end in (("riboflavin", 1e-2), ("diabetes", 1e-4)):
        file = Path(os.environ["SKERRY_TEST_DATA"], "regress", f"{name}.csv")
        table = np.loadtxt(file, delimiter=",", skiprows=1)
        job = job_for(table[:, 1:], table[:, 0], 1, end)
        yield against(name, our_time(job), Contest(job, "glmnet").fastest(), 2)


def memory() -> Iterator[Result]:
    for name, shape in (("tall", (100000, 500)), ("wide", (500, 20000)), ("square", (5000, 5000))):
        job = synthetic(*shape)
        with tempfile.TemporaryDirectory() as folder:
            np.save(x := Path(folder, "x.npy"), job.x)
            np.save(y := Path(folder, "y.npy"), job.y)
            grid = f"--lambda-min-ratio={job.lambdas[-1] / job.lambdas[0]}"
            peak = peak_bytes(
                PROGRAM, "regress", "fit", x, "--target", y, grid, "-o", Path(folder, "out")
            )
            model = json.loads(Path(folder, "out", "model.json").read_text())
        used = len({j for point in model["coefficients"] for j in point["indices"]})
        allowed = 1.6 * job.x.nbytes + 8 * used**2
        detail = f"{peak / 1e6:.0f} MB against {allowed / 1e6:.0f} MB"
        yield Result(f"regress {name} memory", "allowance", peak / allowed, 1, detail, True)


def jacobi() -> Iterator[Result]:
    for storage in ("f32", "f16", "bf16", "f8"):
        times = run_json(BUILD / "bench" / "jacobi_step", 30000, storage, 1)
        detail = f"{times['bytes'] / times['step'] / 1e9:.1f} GB/s"
        target = None if storage == "f8" else 0.85
        yield Result(
            f"regress Jacobi step, {storage}",
            "plain read",
            times["read"] / times["step"],
            target,
            detail,
        )


def paper_case() -> Iterator[Result]:
    """Needs 12 GB of memory. The paper stored the full matrix in float32."""
    times = run_json(BUILD / "bench" / "jacobi_step", 107520, "f16", 2)
    rate = 107520**2 / times["step"]
    detail = f"{rate:.3g} coefficients a second, against 3.2e10 (4.25e9 for one)"
    yield Result("regress Jacobi step, 107520^2", "eight FPGAs", rate / 32e9, 1, detail)


def ranks() -> Iterator[Result]:
    """Whole commands, on one process and on two ranks of one thread."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        x, y, a, b = (Path(folder, f"{name}.npy") for name in "xyab")
        tall = rng.standard_normal((300000, 1000), np.float32)
        np.save(x, tall)
        np.save(y, tall[:, :50].sum(1) + 4 * rng.standard_normal(len(tall)))
        band = 0.9 ** np.arange(16000, dtype=np.float32)
        np.save(a, scipy.linalg.toeplitz(band * (band > 1e-20)))
        np.save(b, rng.standard_normal(len(band)))
        for name, words, target in (
            ("Gram matrix", ["fit", x, "--target", y, "-o", Path(folder, "fit")], 1.7),
            ("ten folds", ["cv", x, "--target", y, "-o", Path(folder, "cv")], 1.7),
            ("solve", ["solve", a, b, "-o", Path(folder, "solution.npy")], None),
        ):
            tail = ["regress", *map(str, words), "--threads=1", "--quiet"]
            commands = [str(PROGRAM), *tail], [*on_ranks(2), *tail]
            one, two = best_times(
                *(partial(subprocess.run, command, check=True) for command in commands), rounds=2
            )
            detail = f"{duration(two)} against {duration(one)}"
            yield Result(f"regress {name}, two ranks", "one process", one / two, target, detail)


BENCHMARKS = [
    wide_lasso,
    wide_net,
    square_lasso,
    square_net,
    tall,
    cv_tall,
    cv_wide,
    sparse,
    real_data,
    memory,
    jacobi,
    paper_case,
    ranks,
]
