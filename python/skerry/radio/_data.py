"""Visibilities as arrays, and their passage to and from the library."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from skerry import _core
from skerry._job import FilePath, Floats, run
from skerry.errors import InputError

Complexes: TypeAlias = NDArray[np.complexfloating[Any, Any]]
_CORRELATIONS = {1: ("I",), 2: ("XX", "YY"), 4: ("XX", "XY", "YX", "YY")}


@dataclass(frozen=True, eq=False)
class Visibilities:
    """Rows of visibilities that share their channels. Imaging needs only the first three.

    Attributes:
        uvw: In metres, as [row, 3].
        frequencies: In Hz, one for each channel.
        values: As [row, channel, correlation]. A masked value is flagged.
        weights: In that shape, or one that broadcasts to it; 0 means flagged. By default, 1.
        times: In seconds from Modified Julian Date 0, one for each row.
        antennas: Indices into `antenna_names`, as [row, 2].
        correlations: Such as ("RR", "LL"). By default I; XX YY; or XX XY YX YY.
        phase_centre: RA and Dec in degrees, in `frame`: FK5, FK4 or ICRS.
        antenna_positions: ITRF, in metres, as [antenna, 3].
        widths: Of the channels, in Hz.
        windows: The spectral window of each channel. By default they are all in one.
    """

    uvw: Floats
    frequencies: Floats
    values: Complexes
    weights: Floats | None = None
    times: Floats | None = None
    antennas: NDArray[np.integer[Any]] | None = None
    correlations: Sequence[str] | None = None
    phase_centre: tuple[float, float] = (0.0, 0.0)
    antenna_names: Sequence[str] | None = None
    antenna_positions: Floats | None = None
    widths: Floats | None = None
    windows: NDArray[np.integer[Any]] | None = None
    frame: str = "FK5"
    telescope: str = ""
    object: str = ""


VisibilitySource: TypeAlias = FilePath | Visibilities | Sequence[Visibilities]


class Selection(TypedDict, total=False):
    """What to read of a file.

    Attributes:
        field: A number or a name. By default, the only field that has data.
        windows: Spectral windows or IFs, from 0: a number, numbers, or text such as "0,2-3".
        channels: The channels of each window, likewise.
        column: The column of a Measurement Set.
    """

    field: int | str | None
    windows: int | str | Iterable[int] | None
    channels: int | str | Iterable[int] | None
    column: str | None


def read(path: FilePath, **selection: Unpack[Selection]) -> Visibilities:
    """Reads a Measurement Set or UVFITS file, with the channels of its windows side by side.

    It reads CORRECTED_DATA if there is one, unless a `column` is given.
    """
    merged = merge(read_windows(path, **selection))
    if isinstance(merged, list):
        raise InputError(f"the windows of {path} have different rows; use read_windows")
    return merged


def read_windows(path: FilePath, **selection: Unpack[Selection]) -> list[Visibilities]:
    """Like `read`, with one entry for each window. Every radio job takes such a list."""
    options = {"vis": path, **selection}
    return unpack(*run(_core.radio_copy, _core.RadioRequest(), options, None, None))


def write(path: FilePath, vis: VisibilitySource, *, overwrite: bool = False) -> None:
    """Writes a new Measurement Set (.ms) or UVFITS file (.uvfits)."""
    options = {"vis": vis, "output": path, "overwrite": overwrite}
    run(_core.radio_copy, _core.RadioRequest(), options, None, None)


def unpack(summary: dict[str, Any], arrays: Mapping[str, Floats]) -> list[Visibilities]:
    """Takes the visibilities out of a job's results."""
    about = summary.pop("observation")
    return [
        Visibilities(
            uvw=arrays[f"uvw_{i}"],
            frequencies=np.array(window["frequencies"]),
            values=arrays[f"values_{i}"].view(np.complex64)[..., 0],
            weights=arrays[f"weights_{i}"],
            times=arrays[f"times_{i}"],
            antennas=arrays[f"antennas_{i}"].astype(np.int32),
            correlations=tuple(window["correlations"]),
            phase_centre=tuple(about["phase_centre"]),
            antenna_names=tuple(about["antenna_names"]),
            antenna_positions=np.array(about["antenna_positions"], dtype=float),
            widths=np.array(window["widths"], dtype=float),
            windows=np.full(len(window["widths"]), window["id"]),
            frame=about["frame"],
            telescope=about["telescope"],
            object=about["object"],
        )
        for i, window in enumerate(about["windows"])
    ]


def merge(parts: list[Visibilities]) -> Visibilities | list[Visibilities]:
    """Puts windows side by side if they have the same rows."""
    if len(parts) == 1:
        return parts[0]
    for name in ("correlations", "times", "antennas", "uvw"):
        if not all(np.array_equal(getattr(p, name), getattr(parts[0], name)) for p in parts):
            return parts
    axes = {"frequencies": 0, "widths": 0, "windows": 0, "values": 1, "weights": 1}
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts], axis)
        for name, axis in axes.items()
    }
    return replace(parts[0], **joined)


def selection_text(value: int | str | Iterable[int]) -> str:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    text = ",".join(str(number) for number in value)
    if not text:
        raise InputError("a selection of windows or channels is empty")
    return text


def _windows(data: Visibilities, number: int) -> list[tuple[dict[str, Any], list[Floats]]]:
    """The description and the arrays of each window, whose numbers start at `number`."""
    frequencies = np.atleast_1d(np.asarray(data.frequencies, dtype=float))
    values = np.ma.filled(np.asanyarray(data.values).astype(np.complex64, copy=False), np.nan)
    rows, channels = len(data.uvw), len(frequencies)
    if values.shape[:2] != (rows, channels) or values.ndim > 3:
        raise InputError(
            f"values must be [row, channel, correlation] for {rows} rows and {channels} channels, "
            f"not {values.shape}"
        )
    weights = np.asarray(1 if data.weights is None else data.weights, dtype=np.float32)
    weights = np.atleast_3d(np.broadcast_to(weights, values.shape))
    values = np.atleast_3d(values)
    names = (
        _CORRELATIONS.get(values.shape[2], ()) if data.correlations is None else data.correlations
    )
    if len(names) != values.shape[2]:
        raise InputError(f"correlations must name each of the {values.shape[2]} in the values")
    step = np.abs(np.gradient(frequencies)) if channels > 1 else 0.0
    widths = np.broadcast_to(step if data.widths is None else data.widths, channels)
    labels = np.broadcast_to(number if data.windows is None else data.windows, channels)
    shared = [
        np.zeros(rows) if data.times is None else data.times,
        np.tile([0, 1], (rows, 1)) if data.antennas is None else data.antennas,
        data.uvw,
    ]
    coordinates = [np.ascontiguousarray(array, dtype=float) for array in shared]
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1), channels]
    return [
        (
            {
                "id": int(labels[part][0]),
                "frequencies": frequencies[part].tolist(),
                "widths": widths[part].tolist(),
                "correlations": [name.upper() for name in names],
            },
            [
                *coordinates,
                np.ascontiguousarray(values[:, part])[..., None].view(np.float32),
                np.ascontiguousarray(weights[:, part]),
            ],
        )
        for part in map(slice, edges, edges[1:])
    ]


def pack(source: VisibilitySource) -> FilePath | tuple[str, list[list[Floats]]]:
    """A path as it is; else the observation as JSON, and the arrays of each window."""
    if isinstance(source, str | os.PathLike):
        return source
    parts: list[Any] = list(source) if isinstance(source, Sequence) else [source]
    if not parts or not all(isinstance(part, Visibilities) for part in parts):
        raise InputError("visibilities must be a path, a Visibilities or a list of them")
    first = parts[0]
    if any(tuple(part.phase_centre) != tuple(first.phase_centre) for part in parts):
        raise InputError("all visibilities must have the same phase centre")
    try:
        windows = [window for i, part in enumerate(parts) for window in _windows(part, i)]
        names = first.antenna_names
        if names is None:
            count = 1 + max(int(arrays[1].max(initial=0)) for _, arrays in windows)
            names = [str(number) for number in range(min(count, 1 << 16))]
        places = 0.0 if first.antenna_positions is None else first.antenna_positions
        ra, dec = first.phase_centre
        about = {
            "phase_centre": [float(ra), float(dec)],
            "frame": first.frame,
            "telescope": str(first.telescope),
            "object": str(first.object),
            "antenna_names": [str(name) for name in names],
            "antenna_positions": np.broadcast_to(places, (len(names), 3)).tolist(),
            "windows": [description for description, _ in windows],
        }
        return json.dumps(about, allow_nan=False), [arrays for _, arrays in windows]
    except InputError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"the arrays of the visibilities do not fit together: {error}") from error
