"""Runs one regression peer on request, in a process of its own.

Usage: regress_peers.py PEER. Each line of input is a JSON list of `attempt`'s other arguments. The
reply is the time and the verified gap, or null if the peer was stopped at the limit.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

Array: TypeAlias = Any
FOLDS = 10

GLMNET = """
suppressMessages(library(glmnet)); a <- as.numeric(commandArgs(TRUE))
get <- function(name, type = "double") readBin(name, type, file.size(name) / 4)
x <- if (file.exists("p")) sparseMatrix(get("i", "integer"), p = get("p", "integer"), x = get("x"),
  dims = a[1:2], index1 = FALSE) else matrix(get("x"), a[1])
y <- get("y"); lambda <- get("lambda"); folds <- get("folds") + 1
glmnet.control(fdev = 0, devmax = 1); took <- c()
fit <- if (a[6]) function(...) cv.glmnet(..., foldid = folds)$glmnet.fit else glmnet
used <- function() sum(proc.time()[1:2])
system(sprintf("prlimit --pid %d --cpu=%d", Sys.getpid(), ceiling(used() + a[5] + 0.3)))
while (sum(took) < 0.3) {
  start <- Sys.time(); before <- used()
  path <- fit(x, y, alpha = a[3], lambda = lambda, standardize = FALSE, intercept = FALSE,
    thresh = a[4], maxit = 1e8, type.gaussian = if (a[1] > 5 * a[2]) "covariance" else "naive")
  # R counts processor time in whole milliseconds, so short runs need the clock.
  took <- c(took, min(as.numeric(Sys.time() - start, units = "secs"), used() - before + 0.002))
}
writeBin(as.vector(as.matrix(path$beta)), "b"); cat(min(took))
"""


@dataclass
class Job:
    """A path with no intercept, on columns and a target that are already standardised."""

    x: Array
    y: Array
    lambdas: Array
    l1_ratio: float

    @property
    def folds(self) -> Array:
        return np.arange(len(self.y)) * FOLDS // len(self.y)

    def save(self, folder: Path) -> None:
        if scipy.sparse.issparse(self.x):
            scipy.sparse.save_npz(folder / "x.npz", self.x, compressed=False)
        else:
            np.save(folder / "x.npy", self.x)
        np.savez(folder / "rest.npz", self.y, self.lambdas, self.l1_ratio)

    @staticmethod
    def load(folder: Path) -> "Job":
        dense = folder / "x.npy"
        x = np.load(dense) if dense.exists() else scipy.sparse.load_npz(folder / "x.npz")
        y, lambdas, ratio = np.load(folder / "rest.npz").values()
        return Job(x, y, lambdas, float(ratio))

    def gap(self, b: Array) -> float:
        """The worst relative duality gap of coefficients with a row for each lambda."""
        if len(b) != len(self.lambdas):
            return np.inf
        r = self.y[:, None] - self.x @ b.T
        g = abs(self.x.T @ r) / len(r)
        l1, l2 = self.lambdas * self.l1_ratio, self.lambdas * (1 - self.l1_ratio)
        primal = (r**2).mean(0) / 2 + l1 * abs(b).sum(1) + l2 * (b**2).sum(1) / 2
        conjugate = 0
        if self.l1_ratio == 1:
            r /= np.maximum(1, g.max(0) / l1)
        else:
            conjugate = (np.maximum(g - l1, 0) ** 2).sum(0) / (2 * l2)
        dual = self.y @ r / len(r) - (r**2).mean(0) / 2 - conjugate
        return float((1 - dual / primal).max())


def adelie(job: Job, tolerance: float) -> Array:
    import adelie as ad

    options = {"alpha": job.l1_ratio, "lmda_path": job.lambdas, "tol": tolerance}
    options |= {"max_iters": 10**8, "early_exit": False, "progress_bar": False}
    rows, columns = job.x.shape
    if rows > 5 * columns:
        gram = np.asfortranarray(job.x.T @ job.x / rows)
        return ad.gaussian_cov(gram, job.y @ job.x / rows, rdev_tol=0, **options).betas
    x = ad.matrix.sparse(job.x) if scipy.sparse.issparse(job.x) else job.x
    options |= {"intercept": False, "adev_tol": 1, "ddev_tol": 0}
    return ad.grpnet(x, ad.glm.gaussian(job.y), **options).betas


def scikit_learn(job: Job, tolerance: float) -> Array:
    from sklearn.linear_model import enet_path

    options = {"l1_ratio": job.l1_ratio, "alphas": job.lambdas, "tol": tolerance, "copy_X": False}
    return enet_path(job.x, job.y, max_iter=10**6, **options)[1].T


def celer(job: Job, tolerance: float) -> Array:
    from celer import celer_path

    options = {"l1_ratio": job.l1_ratio, "alphas": job.lambdas, "tol": tolerance, "prune": True}
    return celer_path(job.x, job.y, "lasso", max_iter=200, **options)[1].T


def skglm(job: Job, tolerance: float) -> Array:
    from skglm import ElasticNet

    model = ElasticNet(l1_ratio=job.l1_ratio, tol=tolerance, fit_intercept=False, max_iter=200)
    return model.path(job.x, job.y, job.lambdas)[1].T


PATHS = {"adelie": adelie, "scikit-learn": scikit_learn, "celer": celer, "skglm": skglm}


def validate_by_loop(path: Callable[[Job, float], Array], job: Job, tolerance: float) -> Array:
    """For peers with no working routine that takes the folds. Returns the path on all rows."""
    errors = np.zeros(len(job.lambdas))
    for fold in range(FOLDS):
        # Folds are runs of rows, which are the cheapest to cut out.
        held = slice(*np.searchsorted(job.folds, [fold, fold + 1]))
        kept = replace(job, x=np.delete(job.x, held, axis=0), y=np.delete(job.y, held))
        errors += ((path(kept, tolerance) @ job.x[held].T - job.y[held]) ** 2).sum(1)
    return path(job, tolerance)


def validate_by_estimator(job: Job, tolerance: float) -> Any:
    """scikit-learn's own routine, which refits only at the best lambda."""
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import PredefinedSplit

    options = {"l1_ratio": job.l1_ratio, "alphas": job.lambdas, "tol": tolerance}
    options |= {"cv": PredefinedSplit(job.folds), "fit_intercept": False}
    return ElasticNetCV(max_iter=10**6, copy_X=False, **options).fit(job.x, job.y)


def timed(task: Callable[[], Any], limit: float) -> tuple[float, Any]:
    times: list[float] = []
    while sum(times) < 0.3:
        signal.setitimer(signal.ITIMER_PROF, limit + 0.05)
        start = time.process_time()
        result = task()
        times.append(time.process_time() - start)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return min(times), result


def glmnet(job: Job, tolerance: float, limit: float, validate: bool) -> tuple[float, Array] | None:
    with tempfile.TemporaryDirectory() as name:
        folder, x = Path(name), job.x
        files = {"y": job.y, "lambda": job.lambdas, "folds": job.folds.astype(float)}
        sparse = scipy.sparse.issparse(x)
        files |= {"x": x.data, "i": x.indices, "p": x.indptr} if sparse else {"x": x.T}
        for key, values in files.items():
            values.tofile(folder / key)
        (folder / "fit.R").write_text(GLMNET)
        arguments = map(str, (*x.shape, job.l1_ratio, tolerance, limit, int(validate)))
        run = subprocess.run(["Rscript", "fit.R", *arguments], cwd=folder, stdout=subprocess.PIPE)
        if run.returncode in (-signal.SIGKILL, -signal.SIGXCPU):
            return None
        run.check_returncode()
        return float(run.stdout), np.fromfile(folder / "b").reshape(-1, x.shape[1])


def attempt(name: str, folder: str, tolerance: float, limit: float, validate: bool) -> object:
    job = Job.load(Path(folder))
    if name == "glmnet":
        if not (result := glmnet(job, tolerance, limit, validate)):
            return None
        seconds, b = result
    elif not validate:
        seconds, b = timed(lambda: PATHS[name](job, tolerance), limit)
    elif name == "scikit-learn":
        seconds, model = timed(lambda: validate_by_estimator(job, tolerance), limit)
        job, b = replace(job, lambdas=np.array([model.alpha_])), model.coef_[None]
    else:
        seconds, b = timed(lambda: validate_by_loop(PATHS[name], job, tolerance), limit)
    return {"seconds": seconds, "gap": job.gap(b.toarray() if scipy.sparse.issparse(b) else b)}


def warm_up(name: str, sparse: bool) -> None:
    """Imports the peer and compiles its kernels, so that neither is timed."""
    x = np.asfortranarray(np.random.default_rng(0).standard_normal((40, 30)))
    job = Job(scipy.sparse.csc_matrix(x) if sparse else x, x.sum(1), np.array([1, 0.1, 0.01]), 0.5)
    if name in PATHS:
        PATHS[name](job, 1e-8)


def serve(name: str) -> None:
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        folder, *arguments = json.loads(line)
        warm_up(name, Path(folder, "x.npz").exists())
        # The alarm ends a process, so each attempt gets a copy of this one.
        if os.fork() == 0:
            try:
                print(json.dumps(attempt(name, folder, *arguments)), flush=True)
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        if (status := os.waitstatus_to_exitcode(os.wait()[1])) == -signal.SIGPROF:
            print("null", flush=True)
        elif status != 0:
            sys.exit(f"{name} failed")


if __name__ == "__main__":
    serve(sys.argv[1])
