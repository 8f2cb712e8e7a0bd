import ctypes
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

TYPES = {
    "BFloat16": ml_dtypes.bfloat16,
    "Float16": np.float16,
    "Float8E5M2": ml_dtypes.float8_e5m2,
    "Float8E4M3": ml_dtypes.float8_e4m3fn,
}
SHIM = """
extern "C" void narrow_T(const float* from, skerry::T* to, long count) {
  for (long i = 0; i < count; ++i) to[i] = skerry::T(from[i]);
}
extern "C" void widen_T(const skerry::T* from, float* to, long count) {
  for (long i = 0; i < count; ++i) to[i] = float(from[i]);
}"""


@pytest.fixture(scope="module")
def convert(tmp_path_factory):
    library = tmp_path_factory.mktemp("small_floats") / "shim.so"
    source = '#include "core/small_float.hpp"' + "".join(SHIM.replace("T", n) for n in TYPES)
    flags = f"-std=c++20 -O3 -shared -fPIC -xc++ - -I{Path(__file__).parents[2] / 'src'}"
    subprocess.run(["g++", *flags.split(" ", 6), "-o", library], input=source.encode(), check=True)
    shim = ctypes.CDLL(library)

    def call(function, values, dtype):
        result = np.empty(values.size, dtype)
        getattr(shim, function)(values.ctypes, result.ctypes, ctypes.c_long(values.size))
        return result

    return call


def assert_same_bits(found, expected):
    with np.errstate(invalid="ignore"):
        missing = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(found), missing)
    assert found[~missing].tobytes() == expected[~missing].tobytes()


@pytest.mark.parametrize("name", TYPES)
def test_every_code_widens_exactly(convert, name):
    size = np.dtype(TYPES[name]).itemsize
    codes = np.arange(256**size).astype(f"u{size}").view(TYPES[name])
    assert_same_bits(convert(f"widen_{name}", codes, np.float32), codes.astype(np.float32))


@pytest.mark.parametrize("name", TYPES)
def test_every_code_and_tie_and_their_neighbours_narrow_correctly(convert, name):
    starts = np.arange(2**20, dtype=np.uint32)[:, None] << 12
    values = (starts + np.array([0, 1, 4095], np.uint32)).ravel().view(np.float32)
    with np.errstate(all="ignore"):
        expected = values.astype(TYPES[name])
    assert_same_bits(convert(f"narrow_{name}", values, TYPES[name]), expected)
