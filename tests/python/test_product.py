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


@pytest.mark.parametrize(
    ("page", "heading"), [("README.md", "Use"), ("docs/fields.md", "A worked example")]
)
def test_the_documented_examples_run(program, page, heading):
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)
    assert blocks
    if "skerry-demo" in section:
        program("demo")
    os.symlink(PROGRAM.parent, "build")
    paths = {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}", "PYTHONPATH": "build/python"}
    for language, code in blocks:
        interpreter = ["bash", "-e"] if language == "sh" else [sys.executable]
        run(*interpreter, "-c", code, env=os.environ | paths)


@pytest.mark.slow
def test_a_program_builds_against_the_installed_library(tmp_path):
    run("cmake", "--install", PROGRAM.parent, "--prefix", tmp_path)
    run("cmake", "-S", ROOT / "examples", "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={tmp_path}")
    run("cmake", "--build", tmp_path / "b")
    assert 65 <= int(run(tmp_path / "b" / "filter").split("%")[0]) <= 71
    run(tmp_path / "bin" / "skerry", "demo", cwd=tmp_path)


@pytest.mark.slow
def test_pip_installs_the_package_and_the_program(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin" / "pip", "install", ROOT)
    script = "import skerry; print(skerry.field.filter([4.0], noise_var=1, power_map=3)[0])"
    assert float(run(tmp_path / "bin" / "python", "-c", script, cwd=tmp_path)) == pytest.approx(3)
    run(tmp_path / "bin" / "skerry", "demo", cwd=tmp_path)
    assert (tmp_path / "skerry-demo" / "figure3_posterior.png").exists()
