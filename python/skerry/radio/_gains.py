"""Antenna gains as arrays and as files."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skerry import _core
from skerry._job import FilePath, Floats, run
from skerry.errors import InputError
from skerry.radio._data import Complexes

_OPTIONAL_AXES = ("time_spans", "frequency_spans", "windows")
_ERRORS = ("amplitude_errors", "phase_errors")


@dataclass(frozen=True, eq=False)
class Gains:
    """The gains G that corrupt the data: V = G_p X G_qᴴ, summed over directions.

    Attributes:
        values: As [time, frequency, antenna, direction, polarisation]. NaN is flagged.
        times: Ascending, in seconds from Modified Julian Date 0.
        frequencies: Ascending, in Hz.
        polarisations: XX YY; XX XY YX YY; the same with R and L; or I, for every hand.
        amplitude_errors, phase_errors: Standard deviations, shaped as the values. In radians.
        time_spans, frequency_spans: The first and last value that each solution stands for.
        windows: The spectral window of each frequency.
    """

    values: Complexes
    times: Floats
    frequencies: Floats
    antenna_names: Sequence[str]
    polarisations: Sequence[str] = ("XX", "YY")
    directions: Sequence[str] = ("sky",)
    amplitude_errors: Floats | None = None
    phase_errors: Floats | None = None
    time_spans: Floats | None = None
    frequency_spans: Floats | None = None
    windows: NDArray[np.integer[Any]] | None = None


def read_gains(path: FilePath) -> Gains:
    """Reads an H5parm, or the one in a folder that `calibrate` wrote."""
    options = {"gains": pack_gains(path)}
    return unpack_gains(*run(_core.radio_copy_gains, _core.RadioRequest(), options, None, None))


def write_gains(path: FilePath, gains: Gains) -> None:
    """Writes an H5parm."""
    options = {"gains": pack_gains(gains), "output": path}
    run(_core.radio_copy_gains, _core.RadioRequest(), options, None, None)


def unpack_gains(summary: dict[str, Any], arrays: Mapping[str, Floats]) -> Gains:
    """Takes the gains out of a job's results."""
    about = summary.pop("gains")
    fields: dict[str, Any] = {
        **{name: np.array(about[name]) for name in ("times", "frequencies")},
        **{name: tuple(about[name]) for name in ("antenna_names", "polarisations", "directions")},
        **{name: np.array(about[name]) for name in _OPTIONAL_AXES if about[name]},
        **{name: arrays[name][..., 0] for name in _ERRORS if name in arrays},
    }
    return Gains(arrays["gains"].view(np.complex64)[..., 0], **fields)


def pack_gains(gains: FilePath | Gains | None) -> FilePath | tuple[object, ...] | None:
    """A path as it is; else the axes as JSON, the values and both errors."""
    if gains is None or isinstance(gains, str | os.PathLike):
        return gains
    if not isinstance(gains, Gains):
        raise InputError(f"gains must be a path or a Gains, not {type(gains).__name__}")
    names = ("times", "frequencies", "antenna_names", "directions", "polarisations")
    shape = tuple(len(getattr(gains, name)) for name in names)
    if np.shape(gains.values) != shape:
        raise InputError(f"the gains have the shape {np.shape(gains.values)}, not {shape}")

    def optional(name: str) -> Floats:
        value = getattr(gains, name)
        return np.asarray([] if value is None else value, dtype=float)

    try:
        about = {
            **{name: optional(name).ravel().tolist() for name in (*names[:2], "windows")},
            **{name: [str(item) for item in getattr(gains, name)] for name in names[2:]},
            **{name: optional(name).reshape(-1, 2).tolist() for name in _OPTIONAL_AXES[:2]},
        }
        return (
            json.dumps(about, allow_nan=False),
            np.ascontiguousarray(gains.values, dtype=np.complex64).view(np.float32),
            *(optional(name).astype(np.float32, order="C") for name in _ERRORS),
        )
    except ValueError as error:
        raise InputError(f"the axes of the gains are not valid: {error}") from error
