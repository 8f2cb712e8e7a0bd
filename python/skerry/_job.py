"""Hands Python values to the library's jobs."""

import json
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skerry.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = ArrayLike | FilePath
Floats: TypeAlias = NDArray[np.floating[Any]]
Progress: TypeAlias = Callable[[str, float], object]
Request = TypeVar("Request")

_log = logging.getLogger("skerry")


def as_source(name: str, value: Source) -> FilePath | Floats:
    """A path as it is; anything else as contiguous floats, copied only if it must be."""
    if isinstance(value, str | os.PathLike):
        return value
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    narrow = array.dtype.itemsize <= (4 if array.dtype.kind == "f" else 2)
    dtype = np.float32 if narrow else np.float64
    if hasattr(array, "filled"):
        array = np.ma.filled(array.astype(dtype), np.nan)
    if array.flags.c_contiguous and array.flags.aligned:
        return np.asarray(array, dtype=dtype)
    return np.array(array, dtype=dtype, order="C")


def set_options(request: object, options: Mapping[str, object]) -> None:
    """Sets those that are not None."""
    for name, value in options.items():
        if value is None:
            continue
        try:
            setattr(request, name, value)
        except TypeError:
            raise InputError(f"{name} cannot be {value!r}") from None


def run(
    job: Callable[[Request, int, Progress | None], tuple[str, dict[str, Floats], list[str]]],
    request: Request,
    options: Mapping[str, object],
    threads: int | None,
    progress: Progress | None,
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Sets the options that are not None, and returns the job's summary and arrays."""
    set_options(request, options)
    summary, arrays, notes = job(request, threads or 0, progress)
    for note in notes:
        _log.info(note)
    return json.loads(summary), arrays
