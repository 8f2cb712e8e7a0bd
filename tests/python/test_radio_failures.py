"""Every radio command that writes, stopped or starved while it replaces an earlier output."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from conftest import Program, file_limit, limit
from skerry import radio
from visibility_support import table

IMAGE = "--size 256 --cell 2arcsec"
SIMULATE = "simulate --point-source 1 --antennas 16 --channels 16 --noise 0.3 --corrupt phase"
COMMANDS = {
    "simulate set": f"{SIMULATE} --save-gains out/g.h5 -o out/new.ms",
    "simulate uvfits": f"{SIMULATE} -o out/new.uvfits",
    "predict": "predict out/data.ms --point-source 2",
    "apply": "apply out/data.ms true.h5",
    "apply to a set": "apply out/data.ms true.h5 -o out/new.ms",
    "calibrate": "calibrate out/data.ms --point-source 1 --interval 1,1 -o out",
    "calibrate and apply": "calibrate out/data.ms --point-source 1 --apply -o out",
    "reduce": f"reduce out/data.ms {IMAGE} -o out",
    "deconvolve": "deconvolve reduced -o out",
    "image": f"image out/data.ms {IMAGE} -o out",
    "selfcal": f"selfcal out/data.ms --column DATA {IMAGE} --point-source 1 --rounds 1 -o out",
}
QUICK = ("simulate set", "calibrate")
CASES = [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in COMMANDS]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    program, data = Program(), folder / "out" / "data.ms"
    program("radio", SIMULATE, "--save-gains", folder / "true.h5", "-o", data)
    corrected = radio.apply(data, folder / "true.h5")
    radio.reduce(corrected, 256, "2arcsec", output=folder / "reduced")
    return folder


def outputs():
    """What a user would see. Records of a run are left out, since they hold its options."""
    found = {}
    for path in Path("out").glob("[!.]*"):
        if path.suffix == ".ms":
            with table(path) as opened:
                for name in opened.colnames():
                    if name.endswith(("DATA", "WEIGHT_SPECTRUM")):
                        found[path.name, name] = opened.getcol(name).tobytes()
        elif path.suffix == ".h5":
            found[path.name] = radio.read_gains(path).values.tobytes()
        elif path.name != "run.json":
            found[path.name] = path.read_bytes()
    return found


@pytest.fixture
def earlier(program, inputs, name):
    """The command, and its outputs. A second run gives the same, so any change is damage."""
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    words = f"radio {COMMANDS[name]} --threads 1"
    program(words)
    return words, outputs()


def assert_runs_again(program, words, before):
    assert outputs() == before
    program(words)
    assert outputs() == before
    assert not list(Path().rglob(".*skerry*"))
    with table("out/data.ms") as opened:
        assert not [name for name in opened.colnames() if name.startswith("SKERRY")]


@pytest.mark.parametrize("name", CASES)
def test_a_full_disk_leaves_the_earlier_output(program, earlier):
    words, before = earlier
    for size in (3000, 100000):
        message = program.fails(words, status=1, preexec_fn=file_limit(size))
        assert "cannot write" in message
    assert_runs_again(program, words, before)


@pytest.mark.parametrize("name", CASES)
def test_a_read_only_folder_is_named(program, earlier):
    words, before = earlier
    subprocess.run(["chmod", "-R", "a-w", "out"], check=True)
    message = program.unprivileged().fails(words)
    subprocess.run(["chmod", "-R", "u+w", "out"], check=True)
    assert "out" in message
    assert "writ" in message
    assert outputs() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("name", CASES)
def test_a_signal_leaves_the_earlier_output(program, earlier, stop):
    words, before = earlier

    def files():
        return {(folder, file) for folder, _, names in os.walk("out") for file in names}

    # The signal comes as the first new file appears, and then as the third does.
    for count in (1, 3):
        known = files()
        with subprocess.Popen(program.command(words)) as process:
            while process.poll() is None and len(files() - known) < count:
                time.sleep(0.0005)
            process.send_signal(stop)
        assert process.returncode in (0, -stop)
        assert outputs() == before
    assert_runs_again(program, words, before)


def test_headers_that_claim_a_terabyte_are_refused(program):
    program("radio", SIMULATE, "--times 2 --save-gains g.h5 -o a.uvfits")
    whole = Path("a.uvfits").read_bytes()
    cap = limit(resource.RLIMIT_AS, 2**31)

    def refusal(words):
        return program.fails("radio", words, "--threads 1", preexec_fn=cap, timeout=20)

    keys = (b"GCOUNT  =", b"NAXIS4  =", b"NAXIS5  =")
    for start in [*map(whole.index, keys), whole.rindex(b"NAXIS2  =")]:
        place = start + 9
        Path("b.uvfits").write_bytes(whole[:place] + b"%21d" % 10**12 + whole[place + 21 :])
        assert "b.uvfits" in refusal("calibrate b.uvfits --point-source 1 -o out")
    for count in (10**9, 10**12):
        with h5py.File("g.h5", "r+") as file:
            del file["sol000/phase000/val"]
            file["sol000/phase000"].create_dataset("val", (count,), np.float64, chunks=(1000,))
        assert "reading g.h5" in refusal("apply a.uvfits g.h5 -o c.uvfits")
    for size in ("--times 1e12", "--channels 1e12", "--antennas 1e9"):
        assert size.split()[0][2:] in refusal(f"simulate --point-source 1 {size} -o c.ms")
    assert "memory" in refusal("image a.uvfits --size 32000 --cell 1mas -o out")


def test_a_batch_job_needs_no_home(program):
    for words in (f"{SIMULATE} -o a.ms", "predict a.ms --point-source 1"):
        result = program.run("radio", words, env={})
        assert result.returncode == 0, result.stderr
