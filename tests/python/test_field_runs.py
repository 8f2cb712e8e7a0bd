"""Convergence checks, reproducibility, and runs that are stopped and resumed."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import skerry
from oracle import SPECTRUM, Case
from skerry import field

CASE = Case((12, 14))
LOUD = CASE.model | {"spectrum": SPECTRUM * [1, 300]}


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 9, "save_every": 2},
        {"samples": 2, "beam": 2, "mean": "fit"},
        {"method": "messenger", "samples": 30, "burn_in": 0, "save_every": 4},
        {"method": "messenger", "samples": 9, "burn_in": 0, "chains": 1, "beam": 2},
    ],
)
def test_the_thread_count_does_not_change_the_result(options):
    model = {"noise_var": 1, "spectrum": SPECTRUM}
    data = field.simulate((300, 270), **model).data
    first, *others = (field.sample(data, threads=n, **model, **options) for n in (1, 2, 5))
    for other in others:
        assert np.array_equal(other.mean, first.mean)
        assert np.array_equal(other.variance, first.variance)
        assert np.array_equal(other.samples, first.samples)
    assert not np.array_equal(field.sample(data, seed=1, **model, **options).mean, first.mean)


@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_instruction_sets_agree_to_rounding(instruction_set, method):
    options = CASE.model | {"method": method, "burn_in": 0, "samples": 8}
    result = field.sample(CASE.data, **options).mean
    skerry.use_instruction_set(skerry.instruction_sets()[0])
    assert result == pytest.approx(field.sample(CASE.data, **options).mean, abs=1e-4)


@pytest.mark.parametrize(("samples", "every"), [(10, 1), (10, 3), (101, 7), (5, 50)])
@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_every_saved_sample_is_filled(method, samples, every):
    posterior = field.sample(
        CASE.data, method=method, samples=samples, save_every=every, burn_in=0, **CASE.model
    )
    assert len(np.unique(posterior.samples[:, 0, 0])) == -(-samples // every)
    assert posterior.samples.all()
    if every == 1:
        assert posterior.mean == pytest.approx(posterior.samples.mean(axis=0), abs=1e-6)
        assert posterior.variance == pytest.approx(posterior.samples.var(axis=0, ddof=1), rel=1e-5)


def test_chains_start_apart():
    trace = field.sample(CASE.data, method="messenger", burn_in=0, **LOUD).trace
    assert trace.shape == (4, 26)
    assert trace[:, 0].std() > 3 * np.diff(trace).std()


def test_the_effective_sample_size_predicts_the_error_of_the_mean():
    options = CASE.model | {"method": "messenger", "samples": 8000}
    runs = [field.sample(CASE.data, seed=seed, **options) for seed in range(100)]
    probe = runs[0].summary["probes"][0]["name"]
    pixel = tuple(json.loads(probe.removeprefix("pixel ")))
    measured = CASE.variance[pixel] / np.mean(
        [(r.mean[pixel] - CASE.mean[pixel]) ** 2 for r in runs]
    )
    reported = np.mean([run.summary["probes"][0]["effective_samples"] for run in runs])
    assert 0.65 < reported / measured < 1.5


def test_unmixed_chains_are_refused_unless_raw_chains_are_asked_for():
    with pytest.raises(skerry.ConvergenceError, match=r"R-hat.*Raise --samples.*--method exact"):
        field.sample(CASE.data, method="messenger", samples=400, burn_in=1, **LOUD)
    raw = field.sample(CASE.data, method="messenger", samples=400, burn_in=0, **LOUD)
    assert raw.r_hat > 1.5
    assert raw.effective_samples < 20


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"max_iterations": 1}, "--max-iterations"),
        ({"max_iterations": 50, "method": "messenger"}, "--method cg"),
        ({"tolerance": 1e-9, "precision": "float32"}, "--precision float64"),
        ({"tolerance": 1e-17}, "Raise --tolerance"),
    ],
)
def test_an_unconverged_filter_says_what_to_change(options, remedy):
    with pytest.raises(skerry.ConvergenceError, match=remedy):
        field.filter(CASE.data, **LOUD, **options)


@pytest.mark.parametrize("method", ["exact", "messenger"])
def test_python_resumes_after_an_interrupt(tmp_path, method):
    options = CASE.model | {"method": method, "samples": 10**5, "save_every": 999, "beam": 1.5}

    def interrupt(stage, fraction):
        if stage == "sampling" and fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        field.sample(CASE.data, output=tmp_path / "out", progress=interrupt, **options)
    assert not (tmp_path / "out").exists()
    resumed = field.sample(CASE.data, output=tmp_path / "out", **options)
    whole = field.sample(CASE.data, **options)
    assert resumed.summary["resumed"] > 0
    assert np.array_equal(resumed.variance, whole.variance)
    assert np.array_equal(np.load(tmp_path / "out" / "samples.npy"), whole.samples)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def write_problem():
    np.savetxt("spectrum.txt", SPECTRUM)
    np.save("data.npy", np.where(CASE.mask, CASE.data, np.nan))
    return "field sample data.npy --noise-var 1 --spectrum spectrum.txt --boundary periodic"


def stop_at_checkpoint(program, command, how):
    process = subprocess.Popen(program.command(command, "--checkpoint-every 0 --quiet"))
    while not list(Path().glob(".out*/checkpoint")):
        assert process.poll() is None
        time.sleep(0.001)
    process.send_signal(how)
    assert process.wait() == -how
    assert not Path("out").exists()
    return next(Path().glob(".out*/checkpoint"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("method", ["exact --samples 6e4", "messenger --samples 8e5"])
def test_the_program_resumes_to_the_same_bytes(program, method, how):
    command = f"{write_problem()} --method {method} --save-every 1000"
    stop_at_checkpoint(program, f"{command} -o out --threads 1", how)
    assert program(command, "-o out --threads 2")["resumed"] > 0
    assert program(command, "-o whole")["resumed"] == 0
    for name in ("mean.npy", "variance.npy", "samples.npy"):
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()
    assert not list(Path().glob(".*"))


def test_a_checkpoint_serves_only_its_own_job_and_must_be_sound(program):
    command = f"{write_problem()} -o out --samples 1e6"
    checkpoint = stop_at_checkpoint(program, command, signal.SIGKILL)
    assert program(write_problem(), "-o out --samples 1e4 --seed 1")["resumed"] == 0
    sound = checkpoint.read_bytes()
    for spoilt, message in (
        (sound[:-8], "damaged"),
        (sound[:100] + bytes([sound[100] ^ 1]) + sound[101:], "damaged"),
        (sound[:8] + b"\x63" + sound[9:], "version 99, from a newer"),
    ):
        checkpoint.write_bytes(spoilt)
        assert message in program.fails(command)


def test_more_samples_extend_chains_that_had_not_converged(program):
    command = f"{write_problem()} --method messenger"
    assert "--samples" in program.fails(command, "--samples 41 -o out", status=3)
    assert program(command, "--samples 9000 -o out")["resumed"] == 41
    program(command, "--samples 9000 -o whole")
    assert Path("out/mean.npy").read_bytes() == Path("whole/mean.npy").read_bytes()
