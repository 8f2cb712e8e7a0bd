import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

import skerry

ROOT = Path(__file__).parents[2]
PROGRAM = ROOT / "build" / "skerry"

# The GPU's kernels, compiled for the host. Set it to "cuda" to test on a real GPU.
os.environ.setdefault("SKERRY_CUDA_MODULE", "cuda_on_host")


@pytest.fixture(params=skerry.instruction_sets())
def instruction_set(request):
    """Runs a test once on each instruction set that the machine has."""
    skerry.use_instruction_set(request.param)
    yield request.param
    skerry.use_instruction_set(skerry.instruction_sets()[0])


@pytest.fixture
def public_data():
    if "SKERRY_TEST_DATA" not in os.environ:
        pytest.skip("SKERRY_TEST_DATA is not set")
    return Path(os.environ["SKERRY_TEST_DATA"])


def limit(kind, size):
    """A `preexec_fn` that caps one of a process's resources."""
    return lambda: resource.setrlimit(kind, (size, size))


def file_limit(size):
    """Stands in for a full disk."""
    return limit(resource.RLIMIT_FSIZE, size)


class Program:
    """Runs the program. A string is split into words; anything else is one argument."""

    def __init__(self, launcher=()):
        self.launcher = launcher

    def on_ranks(self, count):
        """The same program under mpirun, on loopback."""
        options = "--allow-run-as-root --oversubscribe --bind-to none --quiet --timeout 120"
        transport = "--mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1"
        return Program(f"mpirun {options} {transport} -n {count}".split())

    def unprivileged(self):
        """The same program, bound by permissions even if it runs as root."""
        return Program(["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else [])

    def command(self, *arguments):
        words = (a.split() if isinstance(a, str) else [str(a)] for a in arguments)
        return [*self.launcher, str(PROGRAM), *(word for part in words for word in part)]

    def run(self, *arguments, **options):
        command = self.command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)

    def __call__(self, *arguments):
        """Expects success, and returns the summary."""
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def fails(self, *arguments, status=2, **options):
        """Expects that status and no new file, and returns the message."""
        before = set(Path().rglob("*"))
        result = self.run(*arguments, **options)
        assert result.returncode == status, result.stderr
        created = set(Path().rglob("*")) - before
        # Chains that have not converged keep a hidden checkpoint, to take more samples.
        assert not {path for path in created if status != 3 or not path.parts[0].startswith(".")}
        return result.stderr


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The program, with an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return Program()
