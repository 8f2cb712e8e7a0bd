"""The documentation's examples, and the ways to install."""

import os
import re
import subprocess
import sys

import pytest

from conftest import PROGRAM, ROOT


def run(*command, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


GUIDES = ("fields", "cosmology", "radio", "radio-data", "calibration", "regression", "genomes")


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in GUIDES)])
def test_the_documented_examples_run(program, page):
    text = (ROOT / page).read_text()
    blocks = re.findall(r"```(sh|python)\n(?!\./run)(.*?)```", text, re.DOTALL)
    assert blocks
    if "skerry-demo/" in text:
        program("demo")
    os.symlink(PROGRAM.parent, "build")
    paths = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "PYTHONPATH": "build/python"}
    for language, code in blocks:
        interpreter = ["bash", "-e"] if language == "sh" else [sys.executable]
        run(*interpreter, "-c", code, env=os.environ | paths)


def commands(*words):
    """Every command that does work, with its help."""
    text = run(PROGRAM, *words, "--help")
    names = re.findall(r"^  (\w+) ", text.partition("Subcommands:")[2], re.MULTILINE)
    if not names:
        return {" ".join(words): text}
    return {key: value for name in names for key, value in commands(*words, name).items()}


def test_every_command_and_option_is_documented():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    reference = (ROOT / "docs" / "reference.md").read_text()
    options = set(re.findall(r"--[\w-]+", manual))
    for command, text in commands().items():
        assert f"`{command}" in reference
        assert set(re.findall(r"--[\w-]+", text)) <= options, command


def test_the_links_between_pages_hold():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, (page, anchor)


def test_start_up_loads_no_system_s_libraries():
    heavy = r"casa|cfitsio|wcs|curl|hdf5|mgl|libmpi|cuda"
    assert not re.findall(heavy, " ".join(re.findall(r"(\S+) =>", run("ldd", PROGRAM))))


@pytest.mark.slow
def test_a_program_builds_against_the_installed_library(tmp_path):
    run("cmake", "--install", PROGRAM.parent, "--prefix", tmp_path)
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={tmp_path}")
    run("cmake", "--build", tmp_path / "b")
    assert 65 <= int(run(tmp_path / "b" / "filter").split("%")[0]) <= 71
    run(tmp_path / "bin" / "skerry", "demo", cwd=tmp_path)


@pytest.mark.slow
def test_the_wheel_carries_its_libraries_and_runs_the_demos(tmp_path):
    wheel = ROOT / run(ROOT / "run", "wheel").strip()
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin" / "pip", "install", wheel)
    [package] = tmp_path.glob("lib/*/site-packages/skerry")
    for name in ("tables", "fits", "h5parm", "plot"):
        outside = re.findall(
            r"(\S+) => /(?:usr/)?lib/", run("ldd", package / f"libskerry_{name}.so")
        )
        assert not re.findall(r"casa|cfitsio|wcs|hdf5|mgl|libGL|hwy|fmt", " ".join(outside))

    script = "import skerry; print(skerry.field.filter([4.0], noise_var=1, power_map=3)[0])"
    assert float(run(tmp_path / "bin" / "python", "-c", script, cwd=tmp_path)) == pytest.approx(3)
    for command in (
        "demo",
        "demo radio",
        "radio simulate --point-source 1 -o obs.ms",
        "radio image obs.ms --size 64 --cell 2arcsec -o sky",
    ):
        run(tmp_path / "bin" / "skerry", *command.split(), cwd=tmp_path)
    assert (tmp_path / "skerry-demo" / "figure3_posterior.png").exists()
    assert (tmp_path / "sky" / "restored.fits").exists()
