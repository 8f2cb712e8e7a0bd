"""What a full disk, a signal or a boastful header does to each field, lens and regress command."""

import json
import os
import resource
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from conftest import file_limit
from oracle import SPECTRUM
from skerry import field, lens, regress

MODEL = "--noise-var 1 --pixel-size 1 --spectrum spectrum.txt"
COMMANDS = {
    "simulate": f"field simulate --shape 12,12 {MODEL} -o place/out",
    "filter": f"field filter a.npy {MODEL} -o place/out.npy",
    "sample": f"field sample a.npy {MODEL} --samples 4 -o place/out",
    "spectrum": "field spectrum a.npy --noise-var 1 --bands 2 --samples 8 --burn-in 0 -o place/out",
    "map": f"lens map --g1 a.npy --g2 a.npy {MODEL} --samples 4 -o place/out",
    "fit": "regress fit a.npy --target b.npy -o place/out",
    "cv": "regress cv a.npy --target b.npy --folds 2 -o place/out",
    "predict": "regress predict model a.npy -o place/out.csv",
    "solve": "regress solve a.npy b.npy -o place/out.txt",
}
IMAGE = np.eye(12) + 0.05 * np.cos(np.arange(144)).reshape(12, 12)

# Sends the program a signal at its Nth call of a function, so that no test depends on timing.
TRIPWIRE = """
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
static void trip(const char* name) {
  static int calls;
  if (getenv(name) && ++calls == atoi(getenv(name))) raise(atoi(getenv("SIGNAL")));
}
int flock(int file, int how) {
  trip("AT_FLOCK");
  return ((int (*)(int, int))dlsym(RTLD_NEXT, "flock"))(file, how);
}
int rename(const char* from, const char* to) {
  trip("AT_RENAME");
  return ((int (*)(const char*, const char*))dlsym(RTLD_NEXT, "rename"))(from, to);
}
"""


@pytest.fixture(scope="session")
def tripwire(tmp_path_factory):
    library = tmp_path_factory.mktemp("tripwire") / "tripwire.so"
    command = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", library, "-xc", "-"]
    subprocess.run(command, input=TRIPWIRE, text=True, check=True)
    return lambda how, **at: os.environ | at | {"LD_PRELOAD": str(library), "SIGNAL": str(int(how))}


def visible_files():
    paths = (path for path in Path("place").rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if "/." not in str(path)}


@pytest.fixture
def program(program):
    np.savetxt("spectrum.txt", SPECTRUM)
    np.save("a.npy", IMAGE)
    np.save("b.npy", np.arange(12.0))
    regress.fit(IMAGE, np.arange(12.0), model="ridge", lambdas=[1], output="model")
    return program


@pytest.fixture(params=COMMANDS)
def command(request, program):
    """A command that has run once, and that would now write other bytes."""
    program(COMMANDS[request.param])
    return f"{COMMANDS[request.param]} --seed 1"


def test_a_full_disk(program, command):
    earlier = visible_files()
    for room in (0, max(map(len, earlier.values())) - 40):
        assert "cannot write" in program.fails(command, status=1, preexec_fn=file_limit(room))
        assert visible_files() == earlier


@pytest.mark.parametrize(
    "command",
    [
        f"field filter a.npy {MODEL} -o out.fits",
        "radio simulate --point-source 1 --antennas 4 --times 3 -o out.uvfits",
    ],
)
def test_a_disk_that_fills_at_the_end_of_a_fits_file(program, command):
    program(command)
    whole = Path(command.split()[-1])
    room = whole.stat().st_size - 60
    whole.unlink()

    assert "cannot write" in program.fails(command, status=1, preexec_fn=file_limit(room))


def test_a_read_only_folder(program, command):
    earlier = visible_files()
    for folder in Path("place").glob("**"):
        folder.chmod(0o555)
    assert "Permission denied" in program.unprivileged().fails(command)
    assert visible_files() == earlier


def test_a_closed_pipe_costs_only_the_summary(program, command):
    reader, writer = os.pipe()
    os.close(reader)
    status = subprocess.call(program.command(command, "--json"), stdout=writer, stderr=writer)
    os.close(writer)
    written = visible_files()
    program(command)
    assert (status, written) == (1, visible_files())


def test_ctrl_c(program, command, tripwire):
    earlier = visible_files()
    environment = tripwire(signal.SIGINT, AT_FLOCK="1")
    assert "interrupted" in program.fails(command, status=-signal.SIGINT, env=environment)
    assert visible_files() == earlier


def test_a_kill_just_before_the_first_output_appears(program, command, tripwire):
    shutil.rmtree("place")
    result = program.run(command, env=tripwire(signal.SIGKILL, AT_RENAME="1"))
    assert (result.returncode, visible_files()) == (-signal.SIGKILL, {})
    program(command)
    assert not list(Path("place").rglob(".*"))


def test_a_kill_while_the_outputs_are_replaced(program, command, tripwire):
    earlier = visible_files()
    result = program.run(command, env=tripwire(signal.SIGKILL, AT_RENAME=str(len(earlier))))
    assert result.returncode == -signal.SIGKILL
    left = visible_files()
    program(command)
    later = visible_files()
    assert all(content in (earlier[path], later[path]) for path, content in left.items())
    assert set(earlier) - set(left) == {Path("place/out/run.json")} & set(earlier)


CALLS = {
    "simulate": lambda **more: field.simulate((9, 9), noise_var=1, spectrum=SPECTRUM, **more),
    "filter": lambda **more: field.filter(IMAGE, noise_var=1, spectrum=SPECTRUM, **more),
    "sample": lambda **more: field.sample(IMAGE, noise_var=1, spectrum=SPECTRUM, **more),
    "spectrum": lambda **more: field.spectrum(IMAGE, noise_var=1, bands=2, **more),
    "map": lambda **more: lens.map(IMAGE, IMAGE, noise_var=1, power_map=1, **more),
    "fit": lambda **more: regress.fit(IMAGE, IMAGE[0], **more),
    "cv": lambda **more: regress.cv(IMAGE, IMAGE[0], **more),
    "predict": lambda **more: regress.predict("model", IMAGE, **more),
    "solve": lambda **more: regress.solve(IMAGE, IMAGE[0], **more),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.usefixtures("program")
def test_a_python_call_is_interrupted(name):
    def press_ctrl_c(stage, fraction):
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        CALLS[name](output="out.npy", progress=press_ctrl_c)
    assert not Path("out.npy").exists()


def test_reading_a_long_table_is_interrupted(tmp_path):
    def interrupt(stage, fraction):
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text("x,y\n" + "1,2\n" * 200000 + "ragged\n")
    with pytest.raises(KeyboardInterrupt):
        regress.fit(tmp_path / "a.csv", "y", progress=interrupt)


def write_boastful_files():
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    image = fits.PrimaryHDU(IMAGE).header
    image.update(NAXIS1=10**6, NAXIS2=10**6)
    Path("image.fits").write_bytes(image.tostring().encode() + bytes(2880))
    table = fits.BinTableHDU(np.zeros(1, [(name, "f8") for name in ("ra", "dec", "e1", "e2")]))
    table.header["NAXIS2"] = 10**11
    headers = fits.PrimaryHDU().header.tostring() + table.header.tostring()
    Path("table.fits").write_bytes(headers.encode() + bytes(2880))
    Path("wide.svm").write_text("1 1:1\n2 2000000000:1\n3 2:1\n")
    Path("wider.svm").write_text("1 1000000000000:1\n")
    model = json.loads(Path("model/model.json").read_text())
    for name, features in (("wide.json", 2 * 10**9), ("wider.json", 10**12)):
        Path(name).write_text(json.dumps(model | {"features": features}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"field filter huge.npy {MODEL}", "huge.npy is cut off"),
        (f"field filter image.fits {MODEL}", "image.fits is cut off"),
        ("lens map --catalogue table.fits", "table.fits is cut off"),
        ("regress fit huge.npy --target b.npy", "huge.npy is cut off"),
        ("regress fit a.npy --target huge.npy", "huge.npy is cut off"),
        ("regress fit wide.svm", "GiB of memory"),
        ("regress fit wider.svm", "line 1"),
        ("regress predict wide.json a.npy", "2000000000 features"),
        ("regress predict wider.json a.npy", "damaged"),
    ],
)
def test_a_claim_of_terabytes_is_refused_under_a_cap(program, arguments, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    write_boastful_files()
    assert message in program.fails(arguments, "-o out.npy --threads 1", preexec_fn=cap)
