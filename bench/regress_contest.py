"""Finds the fastest regression peer at an equal verified gap.

Each peer's tolerance comes from a search that is kept in build/regress_tolerances.json.
"""

import functools
import hashlib
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import BUILD
from regress_peers import Job

GAP = 1e-6
# Seconds for the first peer. Later ones get the time of the fastest so far.
PATIENCE = 600.0
CACHE = BUILD / "regress_tolerances.json"
# adelie needs an older NumPy than the tests use.
ADELIE = BUILD / "venv-adelie"
# Each peer's first tolerance for the lasso and for the elastic net, and the factor to the next.
LADDERS = {
    "adelie": (1e-17, 1e-11, 10),
    "skglm": (1e-7, 1e-4, 3),
    "celer": (1e-7, 1e-5, 3),
    "glmnet": (1e-17, 1e-11, 10),
    "scikit-learn": (1e-7, 1e-5, 3),
}
LOOSEST_RUNG, TIGHTEST_RUNG = -7, 15


@functools.cache
def server(peer: str) -> Any:
    python = ADELIE / "bin" / "python" if peer == "adelie" else Path(sys.executable)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ADELIE], check=True)
        subprocess.run([ADELIE / "bin" / "pip", "install", "-q", "adelie==1.1.52"], check=True)
    command = [str(python), str(Path(__file__).with_name("regress_peers.py")), peer]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def cached() -> Any:
    return json.loads(CACHE.read_text()) if CACHE.exists() else {}


class Contest:
    """The peers on one job. `favourite` is searched first, since it sets the others' limit."""

    def __init__(self, job: Job, favourite: str) -> None:
        self.job = job
        self.peers = sorted(LADDERS, key=lambda peer: peer != favourite)
        # Times from searches in this run, which need not be taken again.
        self.searched: dict[str, float] = {}
        self.folder = tempfile.TemporaryDirectory()
        job.save(Path(self.folder.name))
        facts = f"{job.x.shape} {job.l1_ratio} {job.lambdas[0]:.4g} {job.lambdas[-1]:.4g}"
        self.key = hashlib.sha256(f"{facts} {LADDERS} {GAP}".encode()).hexdigest()[:16]

    def attempt(self, peer: str, tolerance: float, limit: float, validate: bool = False) -> Any:
        """The seconds and the gap, or None if the peer was stopped."""
        request = [self.folder.name, tolerance, limit, validate]
        print(json.dumps(request), file=server(peer).stdin, flush=True)
        result = json.loads(server(peer).stdout.readline())
        outcome = f"stopped at {limit:.3g} s"
        if result:
            outcome = f"{result['seconds']:.3g} s, gap {result['gap']:.2g}"
        print(f"  {peer}, tolerance {tolerance:.2g}: {outcome}", file=sys.stderr)
        return result

    def tolerance(self, peer: str, rung: float) -> float:
        for_lasso, for_net, factor = LADDERS[peer]
        return (for_lasso if self.job.l1_ratio == 1 else for_net) / math.pow(factor, rung)

    def search(self, peer: str, limit: float) -> tuple[float, float]:
        """The loosest rung that does not miss the gap, and its time. A peer that is stopped is
        tried at looser rungs too, so that it never loses for being asked too much."""
        missed, enough, seconds = LOOSEST_RUNG - 1.0, math.inf, limit
        rung = 0.0
        # A peer that finishes may win, so its rung is found to a quarter.
        while enough > LOOSEST_RUNG and enough - missed > (0.25 if seconds < limit else 1):
            result = self.attempt(peer, self.tolerance(peer, rung), limit)
            if result and not result["gap"] <= GAP:
                missed = rung
            else:
                enough, seconds = rung, result["seconds"] if result else limit
            if enough == math.inf:
                rung = 2 * rung + 1
                if rung > TIGHTEST_RUNG:
                    return TIGHTEST_RUNG, limit
            elif missed < LOOSEST_RUNG:
                rung = max(2 * rung - 1, LOOSEST_RUNG) if result else LOOSEST_RUNG
            else:
                rung = (missed + enough) / 2
                rung = math.floor(rung) if enough - missed >= 2 else rung
        return enough, seconds

    def rungs(self) -> dict[str, float]:
        """Each peer's rung, with the likely fastest first."""
        found = cached().get(self.key, {})
        for peer in self.peers:
            if peer not in found:
                limit = 1.2 * min((seconds for _, seconds in found.values()), default=PATIENCE)
                found[peer] = self.search(peer, limit)
                self.searched[peer] = found[peer][1]
                CACHE.write_text(json.dumps(cached() | {self.key: found}))
        return {peer: found[peer][0] for peer in sorted(found, key=lambda peer: found[peer][1])}

    def fastest(self, validate: bool = False) -> tuple[str, float]:
        """A peer and its time. Cross-validation starts from the tolerance of the path."""
        rungs = self.rungs()
        best, least = "", PATIENCE
        if not validate and self.searched.keys() == rungs.keys():
            return min(self.searched.items(), key=lambda entry: entry[1])
        for peer, rung in rungs.items():
            while result := self.attempt(peer, self.tolerance(peer, rung), least, validate):
                if result["seconds"] >= least or rung >= TIGHTEST_RUNG:
                    break
                if result["gap"] <= GAP:
                    best, least = peer, result["seconds"]
                    break
                rung += 0.5
        if not best:
            raise RuntimeError(f"no peer finished in {PATIENCE} s")
        return best, least
