"""Times one regression peer, in a process of its own, at the loosest setting that meets the gap.

Usage: regress_peers.py PEER FOLDER SECONDS. It prints the time and the verified gap as JSON,
or is killed by its alarm if one attempt takes more than SECONDS.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

Array: TypeAlias = Any
GAP = 1e-6

GLMNET = """
suppressMessages(library(glmnet)); a <- as.numeric(commandArgs(TRUE))
get <- function(name, type = "double") readBin(name, type, file.size(name) / 4)
x <- if (file.exists("p")) sparseMatrix(get("i", "integer"), p = get("p", "integer"), x = get("x"),
  dims = a[1:2], index1 = FALSE) else matrix(get("x"), a[1])
y <- get("y"); lambda <- get("lambda"); glmnet.control(fdev = 0, devmax = 1); took <- c()
while (sum(took) < 0.3) {
  start <- Sys.time()
  fit <- glmnet(x, y, alpha = a[3], lambda = lambda, standardize = FALSE, intercept = FALSE,
    thresh = a[4], maxit = 1e8, type.gaussian = if (a[1] > 5 * a[2]) "covariance" else "naive")
  took <- c(took, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(as.vector(as.matrix(fit$beta)), "b"); cat(min(took))
"""


@dataclass
class Job:
    """A path with no intercept, on columns and a target that are already standardised."""

    x: Array
    y: Array
    lambdas: Array
    l1_ratio: float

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


def timed(task: Callable[[], Array], limit: float) -> tuple[float, Array]:
    times: list[float] = []
    while sum(times) < 0.3:
        signal.setitimer(signal.ITIMER_PROF, limit + 0.05)
        start = time.process_time()
        result = task()
        times.append(time.process_time() - start)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return min(times), result


def glmnet(job: Job, tolerance: float, limit: float) -> tuple[float, Array]:
    with tempfile.TemporaryDirectory() as name:
        folder, x = Path(name), job.x
        files = {"y": job.y, "lambda": job.lambdas}
        sparse = scipy.sparse.issparse(x)
        files |= {"x": x.data, "i": x.indices, "p": x.indptr} if sparse else {"x": x.T}
        for key, values in files.items():
            values.tofile(folder / key)
        (folder / "fit.R").write_text(GLMNET)
        command = ["prlimit", f"--cpu={int(limit) + 3}", "Rscript", "fit.R"]
        command += map(str, (*x.shape, job.l1_ratio, tolerance))
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        return float(output), np.fromfile(folder / "b").reshape(-1, x.shape[1])


def adelie(job: Job, tolerance: float, limit: float) -> tuple[float, Array]:
    import adelie as ad

    def fit() -> Array:
        x = ad.matrix.sparse(job.x) if scipy.sparse.issparse(job.x) else job.x
        options = {"alpha": job.l1_ratio, "lmda_path": job.lambdas, "tol": tolerance}
        options |= {"intercept": False, "early_exit": False, "progress_bar": False}
        return ad.grpnet(
            x, ad.glm.gaussian(job.y), max_iters=10**8, adev_tol=1, ddev_tol=0, **options
        ).betas

    seconds, betas = timed(fit, limit)
    return seconds, betas.toarray()


def scikit_learn(job: Job, tolerance: float, limit: float) -> tuple[float, Array]:
    from sklearn.linear_model import enet_path

    options = {"l1_ratio": job.l1_ratio, "alphas": job.lambdas, "tol": tolerance, "copy_X": False}
    return timed(lambda: enet_path(job.x, job.y, max_iter=10**6, **options)[1].T, limit)


def celer(job: Job, tolerance: float, limit: float) -> tuple[float, Array]:
    from celer import celer_path

    options = {"l1_ratio": job.l1_ratio, "alphas": job.lambdas, "tol": tolerance, "prune": True}
    return timed(lambda: celer_path(job.x, job.y, "lasso", max_iter=200, **options)[1].T, limit)


def skglm(job: Job, tolerance: float, limit: float) -> tuple[float, Array]:
    from skglm import ElasticNet

    def fit(task: Job) -> Array:
        model = ElasticNet(l1_ratio=task.l1_ratio, tol=tolerance, fit_intercept=False, max_iter=200)
        return model.path(task.x, task.y, task.lambdas)[1].T

    fit(replace(job, lambdas=job.lambdas[:5]))  # Compiles its kernels.
    return timed(lambda: fit(job), limit)


# Each peer's first tolerance for the lasso and for the elastic net, and the step to the next.
PEERS = {
    "adelie": (adelie, 1e-14, 1e-9, 10),
    "scikit-learn": (scikit_learn, 1e-6, 1e-3, 3),
    "celer": (celer, 1e-6, 1e-4, 3),
    "skglm": (skglm, 1e-7, 1e-4, 3),
    "glmnet": (glmnet, 1e-14, 1e-9, 10),
    "glmnet-default": (glmnet, 1e-7, 1e-7, 1),
}


def main(name: str, folder: str, limit: str) -> None:
    job = Job.load(Path(folder))
    peer, for_lasso, for_net, step = PEERS[name]
    tolerance = for_lasso if job.l1_ratio == 1 else for_net
    passed = None
    tightened = False
    for _ in range(12):
        seconds, b = peer(job, tolerance, float(limit))
        result = {"seconds": seconds, "gap": (gap := job.gap(b)), "tolerance": tolerance}
        if gap <= GAP or step == 1:
            passed = result
            if tightened or gap > GAP / 3:
                break
            tolerance *= step
        elif passed:
            break
        else:
            tightened = True
            tolerance /= step ** (2 if gap > 30 * GAP else 1)
    if passed:
        print(json.dumps(passed))


if __name__ == "__main__":
    main(*sys.argv[1:])
