"""Field and lensing jobs under mpirun and on a GPU give one process's results."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import skerry
from oracle import SPECTRUM, Case
from skerry import field

CASE = Case((12, 14))
MODEL = "--noise-var 1 --boundary periodic --pixel-size 1"
SAMPLE = f"field sample data.npy --spectrum spectrum.txt {MODEL}"
CHAINS = f"{SAMPLE} --method messenger"
LENS = f"lens map --g1 data.npy --g2 other.npy {MODEL}"


@pytest.fixture(autouse=True)
def _inputs(program):
    np.savetxt("spectrum.txt", SPECTRUM)
    np.save("data.npy", np.where(CASE.mask, CASE.data, np.nan))
    np.save("other.npy", CASE.data[::-1])


def assert_same_results(folder, expected, tolerance):
    names = sorted(path.name for path in Path(expected).iterdir())
    assert sorted(path.name for path in Path(folder).iterdir()) == names
    for name in (name for name in names if name.endswith(".npy")):
        answer = np.load(Path(expected, name))
        assert np.load(Path(folder, name)) == pytest.approx(answer, abs=tolerance * answer.std())
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("ranks", "command"),
    [
        (2, f"{SAMPLE} --samples 601 --save-every 7"),
        (3, f"{SAMPLE} --samples 2 --mean fit"),
        (3, f"{CHAINS} --samples 9001 --save-every 50 --beam 1.5"),
        (3, f"{CHAINS} --samples 50 --chains 2 --burn-in 0 --device cuda"),
        (2, f"{LENS} --spectrum spectrum.txt --samples 37 --device cuda"),
        (3, f"{LENS} --bands 3 --samples 41 --burn-in 0 --save-every 4"),
    ],
)
def test_ranks_give_the_result_of_one_process(program, ranks, command):
    alone = program(command, "-o alone")
    shared = program.on_ranks(ranks)(command, "-o shared")
    assert (alone.pop("ranks"), shared.pop("ranks")) == (1, ranks)
    assert alone | {"seconds": 0} == shared | {"seconds": 0}
    assert_same_results("shared", "alone", 1e-5)


def test_a_job_that_cannot_be_divided_runs_on_one_rank(program):
    command = f"field filter data.npy --spectrum spectrum.txt {MODEL} -o out.npy --json"
    result = program.on_ranks(2).run(command)
    assert json.loads(result.stdout)["ranks"] == 1
    assert "one rank runs it" in result.stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (f"{SAMPLE} -o data.npy", 2, "it is a file"),
        (f"{SAMPLE} -o out --max-iterations 1", 3, "--max-iterations"),
        (f"{CHAINS} -o out --samples 41", 3, "--samples"),
    ],
)
def test_an_error_on_any_ranks_gives_one_message(program, command, status, message):
    printed = program.on_ranks(3).fails(command, status=status)
    assert printed.count("skerry: error") == 1
    assert message in printed


def test_ranks_with_different_commands_are_refused_unless_told_apart(program):
    launcher = program.on_ranks(2).launcher
    script = f'"$0" {SAMPLE} -o "out$OMPI_COMM_WORLD_RANK" --quiet'
    command = [*launcher, "sh", "-c", script, *program.command()]
    assert "SKERRY_MPI=0" in subprocess.run(command, capture_output=True, text=True).stderr
    subprocess.run(command, check=True, env=os.environ | {"SKERRY_MPI": "0"})
    assert_same_results("out0", "out1", 0)


@pytest.mark.parametrize("command", [SAMPLE, "regress fit spectrum.txt --target x1"])
def test_ranks_that_see_different_files_are_refused(program, command):
    for rank in range(2):
        Path(str(rank)).mkdir()
        np.savetxt(f"{rank}/spectrum.txt", SPECTRUM * (rank + 1))
        np.save(f"{rank}/data.npy", CASE.data)
    in_own_folder = ["sh", "-c", 'cd "$OMPI_COMM_WORLD_RANK" && exec "$0" "$@"']
    launcher = type(program)([*program.on_ranks(2).launcher, *in_own_folder])
    assert launcher.fails(command, "-o out").count("different data") == 1


@pytest.mark.parametrize("command", [f"{SAMPLE} --samples 3e4", f"{CHAINS} --samples 4e5"])
def test_a_killed_job_resumes_on_another_number_of_ranks(program, command):
    command += " --save-every 1000"
    words = program.on_ranks(2).command(command, "-o out --checkpoint-every 0 --quiet --threads 1")
    launcher = subprocess.Popen(words, stderr=subprocess.DEVNULL)
    while not list(Path().glob(".out*/checkpoint")):
        assert launcher.poll() is None
        time.sleep(0.001)
    subprocess.run(["pkill", "-KILL", "-P", str(launcher.pid)], check=True)
    assert launcher.wait() != 0
    assert not Path("out").exists()
    assert program.on_ranks(3)(command, "-o out --threads 1")["resumed"] > 0
    program(command, "-o whole")
    assert_same_results("out", "whole", 1e-5)


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_chains_carry_on_across_devices(program, first, second):
    command = f"{CHAINS} --beam 1.5 --burn-in 20"
    program.fails(command, "--samples 41 -o out --device", first, status=3)
    assert program(command, "--samples 2000 -o out --device", second)["resumed"] == 41
    program(command, "--samples 2000 -o whole")
    assert_same_results("out", "whole", 1e-3)


def test_python_filters_on_the_gpu():
    image = field.filter(CASE.data, device="cuda", tolerance=1e-8, **CASE.model)
    assert image == pytest.approx(CASE.mean, abs=1e-6)


def test_python_resumes_draws_on_the_gpu(tmp_path):
    options = CASE.model | {"samples": 300, "device": "cuda"}

    def interrupt(stage, fraction):
        if stage == "sampling" and fraction > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        field.sample(CASE.data, output=tmp_path / "out", progress=interrupt, **options)
    resumed = field.sample(CASE.data, output=tmp_path / "out", **options)
    assert resumed.summary["resumed"] > 0
    whole = field.sample(CASE.data, **(options | {"device": "cpu"}))
    assert resumed.variance == pytest.approx(whole.variance, rel=1e-3)


@pytest.mark.parametrize(
    "command",
    [
        "field simulate --shape 8,8 --spectrum spectrum.txt --noise-var 1",
        f"field spectrum data.npy {MODEL}",
        f"{LENS} --spectrum spectrum.txt --messenger-steps 3",
    ],
)
def test_a_job_with_no_gpu_path_is_refused(program, command):
    assert "does not run on a GPU" in program.fails(command, "--device cuda -o out")


def test_a_job_too_large_for_the_gpu_is_refused():
    if os.environ["SKERRY_CUDA_MODULE"] == "cuda":
        pytest.skip("it fits a real GPU")
    options = {"method": "messenger", "chains": 200, "samples": 200, "device": "cuda"}
    with pytest.raises(skerry.InputError, match=r"needs [\d.]+ GiB of GPU memory"):
        field.sample(np.zeros((512, 512)), noise_var=1, spectrum=SPECTRUM, **options)


def test_without_a_gpu_the_job_is_refused(program):
    environment = os.environ | {"SKERRY_CUDA_MODULE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    message = program.fails(SAMPLE, "--device cuda -o out", env=environment)
    assert any(cause in message for cause in ("no NVIDIA driver", "no GPU", "built with nvcc"))
