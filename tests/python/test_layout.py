"""Includes point down, and hardware's headers stay in kernels."""

import re

from conftest import ROOT

SYSTEMS = ("field", "genome", "radio", "regress")
# A folder may include itself and lower layers, but not the others in its own.
LAYERS = [
    ("skerry",),
    ("core",),
    ("solve", "modules", "plot"),
    (*SYSTEMS, "io"),
    ("jobs", "cuda"),
    ("cli", "python"),
]
HEIGHTS = {folder: height for height, folders in enumerate(LAYERS) for folder in folders}


def includes(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.[ch]pp")]
    assert paths
    for path in paths:
        for name in re.findall(r"^#include (\S+)", path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT), name


def test_includes_point_down():
    for path, name in includes("include", "src", "cli", "python"):
        own = path.parts[1] if path.parts[0] in ("include", "src") else path.parts[0]
        if name.startswith('"') and "/" in name:
            other = name[1:].split("/")[0]
            assert other == own or HEIGHTS[other] < HEIGHTS[own], (path, name)
            assert own not in SYSTEMS or other not in ("modules", "plot"), (path, name)


def test_the_public_headers_need_only_the_standard_library():
    for path, name in includes("include"):
        assert re.fullmatch(r'<\w+>|"skerry/\w+\.hpp"', name), (path, name)


def test_algorithms_include_no_header_of_the_hardware():
    for path, name in includes("src/solve", *(f"src/{system}" for system in SYSTEMS)):
        assert "kernels" in path.parts or not re.match(r".(hwy|mpi|cuda)", name), (path, name)
