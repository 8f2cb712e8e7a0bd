"""Calibration against QuartiCal and NIFTy, on one thread unless stated."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from casacore import tables

from harness import BUILD, PROGRAM, Result, best_times, duration, on_ranks, peak_bytes, run_json
from skerry import radio

DATA = BUILD / "calibration-data"
PEERS = BUILD / "calibration-peers"
SKY = """\
Format = Name, Type, Patch, Ra, Dec, I
a, POINT, a, 30deg, -30deg, 1
b, POINT, b, 30.4deg, -30.2deg, 0.7
c, POINT, c, 29.7deg, -29.6deg, 0.5
"""


def peer(*command: object) -> str:
    """Runs one of the peers' programs, which need other versions of NumPy's family than ours."""
    wanted = Path(__file__).with_name("calibration-peers.txt")
    stamp = PEERS / wanted.name
    if not stamp.exists() or stamp.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        subprocess.run([PEERS / "bin/pip", "install", "-q", "-r", wanted], check=True)
        shutil.copy(wanted, stamp)
    DATA.mkdir(exist_ok=True)
    words = [str(PEERS / "bin" / str(command[0])), *map(str, command[1:])]
    environment = {**os.environ, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(words, cwd=DATA, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def quartical(path: Path, *options: str, threads: int = 1) -> None:
    fixed = f"""input_ms.path={path} input_ms.weight_column=WEIGHT_SPECTRUM dask.threads={threads}
        output.overwrite=True output.flags=False output.log_to_terminal=False"""
    peer("goquartical", *fixed.split(), *options)


def misfit(path: Path, column: str) -> float:
    total = 0.0
    with tables.table(str(path), ack=False) as table:
        for first in range(0, table.nrows(), 50000):
            values = table.getcol(column, first, 50000)
            total += float(np.sum(values.real**2 + values.imag**2, dtype=float))
    return total


@dataclass(frozen=True)
class Case:
    """64 antennas and 16 channels, with gains for each integration. Both read model columns."""

    kind: str = "diagonal"
    directions: int = 1
    times: int = 124

    @property
    def columns(self) -> list[str]:
        return [f"MODEL_{i}" for i in range(self.directions)]

    @functools.cached_property
    def path(self) -> Path:
        path = DATA / f"{self.kind}-{self.directions}-{self.times}.ms"
        if path.exists():
            return path
        DATA.mkdir(exist_ok=True)
        header, *sources = SKY.splitlines()
        skies = [DATA / f"{source[0]}.txt" for source in sources[: self.directions]]
        for sky, source in zip(skies, sources, strict=False):
            sky.write_text(f"{header}\n{source}\n")
        partial = DATA / "partial.ms"
        plan = {"antennas": 64, "extent": 8000, "channels": 16, "integration": 8, "dec": -30.1}
        options: dict[str, Any] = {"corrupt": self.kind, "frequency_scale": 1e13, "noise": 0.5}
        options.update(plan)
        radio.simulate(skies, times=self.times, output=partial, **options)
        for sky, column in zip(skies, self.columns, strict=True):
            radio.predict(partial, sky, output_column=column)
        return partial.rename(path)

    def ours(self, *options: object, threads: int = 1) -> list[object]:
        """Several directions have no one correction, so they write residuals."""
        models = [word for column in self.columns for word in ("--model-column", column)]
        written = options or ["--apply" if self.directions == 1 else "--residual"]
        command = [PROGRAM, "radio", "calibrate", self.path, *models, "--solve", self.kind]
        return [*command, *written, "--threads", threads, "-o", DATA / "ours", "--json", "--quiet"]

    def theirs(self, iterations: int, residual: bool = False, threads: int = 1) -> None:
        products = "corrected_data,corrected_weight" if self.directions == 1 else "residual"
        columns = "PEER_DATA,PEER_WEIGHT" if self.directions == 1 else "PEER_DATA"
        if residual:
            products, columns = "residual", "PEER_DATA"
        # Pinning a direction that does not exist leaves all of them free.
        options = f"""input_model.recipe={":".join(self.columns)} input_ms.time_chunk=31
            solver.iter_recipe=[{iterations}] G.time_interval=1 G.freq_interval=0
            G.type={"complex" if self.kind == "full" else "diag_complex"}
            G.direction_dependent={self.directions > 1} G.pinned_directions=[{self.directions}]
            output.products=[{products}] output.columns=[{columns}]"""
        quartical(self.path, *options.split(), threads=threads)

    def iterations(self) -> int:
        """The fewest that bring QuartiCal's residual within 0.1% of ours. This warms its cache."""
        known = self.path.with_suffix(".json")
        if not known.exists():
            run_json(*self.ours("--residual", "--direction", "none"))
            ours, iterations = misfit(self.path, "RESIDUAL_DATA"), 0
            for iterations in (4, 6, 9, 14, 20, 30, 50, 100):
                self.theirs(iterations, residual=True)
                if misfit(self.path, "PEER_DATA") < 1.001 * ours:
                    break
            self.theirs(iterations)
            known.write_text(json.dumps(iterations))
        return int(json.loads(known.read_text()))

    def result(self, name: str, target: float, iterations: int, threads: int = 1) -> Result:
        command = self.ours(threads=threads)
        ours, theirs = best_times(
            lambda: run_json(*command),
            lambda: self.theirs(iterations, threads=threads),
            rounds=2 if self.times < 1000 else 1,
        )
        detail = f"{duration(ours)} against {duration(theirs)} for {iterations} iterations"
        return Result(f"calibrate {name}", "QuartiCal", theirs / ours, target, detail)


def diagonal_gains() -> Iterator[Result]:
    case = Case()
    yield case.result("4M, diagonal", 5, case.iterations())
    yield case.result("4M, diagonal, two threads", 5, case.iterations(), threads=2)


def full_gains() -> Iterator[Result]:
    case = Case("full")
    yield case.result("4M, full 2x2", 3, case.iterations())


def three_directions() -> Iterator[Result]:
    case = Case(directions=3)
    yield case.result("4M, three directions", 3, case.iterations())


def ten_times_the_data() -> Iterator[Result]:
    small, large = Case(), Case(times=1240)
    yield large.result("40M, diagonal", 3, small.iterations())
    less, more = peak_bytes(*small.ours()), peak_bytes(*large.ours())
    detail = f"{more / 2**20:.0f} MiB against {less / 2**20:.0f} MiB"
    yield Result("calibrate memory, 40M", "itself at 4M", more / less, 1.5, detail, at_most=True)


def against_one_rank(name: str, *options: object) -> Result:
    """Gains alone, since one rank writes corrected data."""
    words = [
        "radio",
        "calibrate",
        *options,
        "--threads",
        1,
        "-o",
        DATA / "ours",
        "--json",
        "--quiet",
    ]
    one, two = best_times(
        lambda: run_json(PROGRAM, *words), lambda: run_json(*on_ranks(2), *words), rounds=2
    )
    detail = f"{duration(two)} against {duration(one)}"
    return Result(f"calibrate 40M, {name}, two ranks", "one", one / two, 1.7, detail)


def ranks() -> Iterator[Result]:
    path = Case(times=1240).path
    (DATA / "sky.txt").write_text(SKY)
    yield against_one_rank("diagonal", path, "--model-column", "MODEL_0")
    yield against_one_rank("robust", path, "--model-column", "MODEL_0", "--robust")
    yield against_one_rank("three directions", path, "--sky", DATA / "sky.txt", "--patches")


def mgvi() -> Iterator[Result]:
    from nifty_gains import NiftyGains

    samples = 32
    scales = {"amplitude_scale": 0.1, "phase_scale": 0.5, "time_scale": 400, "frequency_scale": 4e6}
    plan: dict[str, Any] = {"antennas": 20, "times": 60, "channels": 8, "noise": 1, **scales}
    data = radio.simulate(point_source=1, corrupt="diagonal", **plan)
    assert data is not None
    assert data.gains is not None
    truth = data.gains.values[:, :, :, 0]
    truth = truth * np.exp(-1j * np.angle(truth[:, :, :1]))
    common: dict[str, Any] = {"point_source": 1, "reference": 0, "threads": 1}
    options: dict[str, Any] = (
        common | scales | {"method": "mgvi", "interval": (1, 1), "samples": samples}
    )

    def accuracy(drawn: Any) -> Any:
        """The error of the mean, and the spread of the samples."""
        return np.sqrt([np.mean(abs(drawn.mean(0) - truth) ** 2), np.mean(drawn.var(0))])

    drawn = radio.calibrate(data, save_samples=True, **options).samples
    assert drawn is not None
    wanted = accuracy(drawn[..., 0, :])
    constant = radio.calibrate(data, interval="all,all", **common).gains.values[0, 0, :, 0]
    solver = NiftyGains(data, scales, constant)
    for steps in (80, 160, 320):
        reached = accuracy(solver.sample(samples, steps, 1)) / wanted
        if (abs(reached - 1) < 0.05).all():
            break
    ours, theirs = best_times(
        lambda: radio.calibrate(data, **options), lambda: solver.sample(samples, steps, 1), rounds=2
    )
    detail = (
        f"{duration(ours)} against {duration(theirs)} with {steps} steps a sample, whose error "
        f"and spread are {reached[0]:.2f} and {reached[1]:.2f} of ours"
    )
    yield Result(f"MGVI, {samples} samples", "NIFTy", theirs / ours, 10, detail)


def agreement() -> Iterator[Result]:
    """Gains of the public VLA scan beside QuartiCal's, as LoSoTo reads them."""
    if "SKERRY_TEST_DATA" not in os.environ:
        return
    name = "day2_TDEM0003_10s_norx_1src_1spw.ms"
    with tarfile.open(Path(os.environ["SKERRY_TEST_DATA"], "radio", name + ".tar.gz")) as archive:
        archive.extractall(DATA, filter="data")
    path = DATA / name
    # QuartiCal stalls unless the model and the weights are near their true scales.
    with tables.table(str(path), readonly=False, ack=False) as table:
        table.putcol("WEIGHT_SPECTRUM", 2e5 * table.getcol("WEIGHT_SPECTRUM"))
    radio.predict(path, point_source=0.002, output_column="POINT")
    ours = radio.calibrate(path, model_column="POINT", interval="all,8", output=DATA / "vla")
    options = """input_model.recipe=POINT G.type=diag_complex G.time_interval=0 G.freq_interval=8
        solver.iter_recipe=[200] output.gain_directory=vla.qc
        input_ms.group_by=[DATA_DESC_ID,FIELD_ID]"""
    quartical(path, *options.split())
    script = """if True:
        import numpy, zarr
        from losoto.h5parm import h5parm
        with h5parm("vla/gains.h5") as file:
            get = lambda name: file.getSolset("sol000").getSoltab(name).getValues(False)
            ours = get("amplitude000") * numpy.exp(1j * get("phase000"))
        theirs = zarr.open("vla.qc/G/G_0/gains")[:][..., [0, -1]]
        theirs[zarr.open("vla.qc/G/G_0/gain_flags")[:] != 0] = numpy.nan
        numpy.save("both.npy", [ours, theirs])
    """
    peer("python", "-c", script)
    read, theirs = np.load(DATA / "both.npy")
    np.testing.assert_allclose(read, ours.gains.values, rtol=1e-5)
    reference = ours.gains.antenna_names.index(ours.summary["reference"])
    theirs *= np.exp(-1j * np.angle(theirs[:, :, reference : reference + 1]))
    assert ours.gains.amplitude_errors is not None
    sigmas = np.nanmax(abs(theirs - read) / ours.gains.amplitude_errors)
    detail = f"{np.isfinite(theirs * read).sum()} of our {np.isfinite(read).sum()} gains compared"
    yield Result("VLA gains, difference in sigmas", "QuartiCal", float(sigmas), 0.1, detail, True)


BENCHMARKS = [
    diagonal_gains,
    full_gains,
    three_directions,
    ten_times_the_data,
    ranks,
    mgvi,
    agreement,
]
