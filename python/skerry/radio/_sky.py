"""Sky models, and the jobs that turn them into visibilities."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from skerry import _core
from skerry._job import FilePath, Floats, Progress, Source, as_source, run
from skerry.radio._data import Selection, Visibilities, VisibilitySource, merge, unpack
from skerry.radio._gains import Gains, pack_gains, unpack_gains

Quantity: TypeAlias = float | str
Written: TypeAlias = Visibilities | list[Visibilities] | None
_TEXTS = (
    *("cell", "extent", "ra", "dec", "hour_angle", "integration", "frequency", "channel_width"),
    *("phase_scale", "time_scale", "frequency_scale", "reference"),
)


@dataclass(frozen=True)
class Component:
    """A point source or a Gaussian.

    Attributes:
        ra, dec: In degrees.
        flux, q, u, v: The Stokes parameters in Jy, at the reference frequency in Hz.
        spectral_index: One term or several, as in a source list.
        major, minor: Full widths at half maximum, in arcseconds.
        orientation: Of the major axis, in degrees from north through east.
    """

    ra: float
    dec: float
    flux: float
    q: float = 0.0
    u: float = 0.0
    v: float = 0.0
    spectral_index: float | Sequence[float] = ()
    reference_frequency: float = 0.0
    logarithmic: bool = True
    major: float = 0.0
    minor: float = 0.0
    orientation: float = 0.0


Patch: TypeAlias = FilePath | Floats | Component | Sequence[Component]
Sky: TypeAlias = Patch | Sequence[Patch] | Mapping[str, Patch]


class Common(TypedDict, total=False):
    """The options of every job that takes a sky model.

    Attributes:
        point_source: The flux in Jy of a source at the phase centre.
        patches: Makes each patch of a source list a direction.
        cell: The pixel size of an image that has no WCS, such as "2arcsec".
        accuracy: The relative error of an image's visibilities.
        overwrite: Replaces visibilities that another program wrote.
    """

    point_source: float | None
    patches: bool
    cell: str | None
    accuracy: float
    overwrite: bool
    plot: FilePath | None
    seed: int
    device: str
    threads: int | None
    progress: Progress | None


class Scales(TypedDict, total=False):
    """Of smooth gains: the deviations of log-amplitude and phase, and their correlation lengths."""

    amplitude_scale: float | None
    phase_scale: Quantity | None
    time_scale: Quantity | None
    frequency_scale: Quantity | None


class SimulateOptions(Common, Scales, total=False):
    """Numbers are in degrees, metres, seconds and Hz; text may have a unit, as in "1.4GHz"."""

    antennas: int
    extent: Quantity
    ra: Quantity
    dec: Quantity
    hour_angle: Quantity
    times: int
    integration: Quantity
    channels: int
    frequency: Quantity
    channel_width: Quantity
    correlations: str | Sequence[str]
    autocorrelations: bool
    noise: float
    corrupt: str | None
    save_gains: FilePath | None


class ModelOptions(Common, Selection, total=False):
    """`output_column` names a column of the input to write."""

    output_column: str | None


@dataclass(frozen=True, eq=False)
class Simulation(Visibilities):
    """Visibilities, with the random gains that corrupted them."""

    gains: Gains | None = None


def _row(source: Component) -> list[float]:
    angles = [source.ra, source.dec, source.major / 3600, source.minor / 3600, source.orientation]
    return [
        *np.radians(angles),
        *(source.flux, source.q, source.u, source.v),
        *(source.reference_frequency, float(source.logarithmic)),
        *np.atleast_1d(np.asarray(source.spectral_index, dtype=float)),
    ]


def _add_sky(request: _core.RadioRequest, name: str, sky: Sky) -> None:
    if isinstance(sky, Component):
        sky = [sky]
    if isinstance(sky, Mapping):
        for key, patch in sky.items():
            _add_sky(request, key, patch)
    elif isinstance(sky, str | os.PathLike) or not isinstance(sky, Sequence):
        request.add_sky(name, as_source("sky", sky), [])
    elif all(isinstance(part, Component) for part in sky):
        request.add_sky(name, None, [_row(part) for part in sky if isinstance(part, Component)])
    else:
        for part in sky:
            _add_sky(request, name, part)


def run_with_sky(
    job: Callable[[_core.RadioRequest, int, Progress | None], Any],
    sky: Sky | None,
    options: Mapping[str, Any],
    request: _core.RadioRequest | None = None,
) -> tuple[dict[str, Any], dict[str, Floats]]:
    request = request or _core.RadioRequest()
    if sky is not None:
        _add_sky(request, "", sky)
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: str(given[name]) for name in _TEXTS if name in given}
    threads, progress = given.pop("threads", None), given.pop("progress", None)
    for name in given:
        if not hasattr(type(request), name):
            raise TypeError(f"'{name}' is not an option")
    return run(job, request, given, threads, progress)


def written(summary: dict[str, Any], arrays: Mapping[str, Floats]) -> Written:
    """The visibilities that a job made, unless they went to a file."""
    return merge(unpack(summary, arrays)) if "observation" in summary else None


def simulate(
    sky: Sky | None = None,
    *,
    layout: Source | None = None,
    gains: FilePath | Gains | None = None,
    output: FilePath | None = None,
    **options: Unpack[SimulateOptions],
) -> Simulation | None:
    """Observes a sky model. It returns the visibilities, unless they go to an `output`.

    Args:
        sky: A file, an image in Jy/pixel with a `cell`, or components. A list of those, or a
            mapping from names to them, is several directions.
        layout: A file, or ITRF positions as [antenna, 3]. By default, a spiral of `antennas`.
        gains: They corrupt the sky. `corrupt` draws random ones: "phase", "diagonal" or "full".
    """
    given: dict[str, Any] = {"gains": pack_gains(gains), "output": output, **options}
    given["channel_count"] = given.pop("channels", None)
    if layout is not None:
        given["layout"] = as_source("layout", layout)
    if not isinstance(given.get("correlations") or "", str):
        given["correlations"] = ",".join(given["correlations"])
    summary, arrays = run_with_sky(_core.radio_simulate, sky, given)
    if output is not None:
        return None
    truth = unpack_gains(summary, arrays) if "gains" in summary else None
    return Simulation(**vars(unpack(summary, arrays)[0]), gains=truth)


def predict(
    vis: VisibilitySource,
    sky: Sky | None = None,
    *,
    gains: FilePath | Gains | None = None,
    output: FilePath | None = None,
    **options: Unpack[ModelOptions],
) -> Written:
    """The visibilities of a sky model, as `simulate` takes it, at the rows of `vis`.

    It returns them, unless they go to an `output` or an `output_column`.
    """
    given = {"vis": vis, "gains": pack_gains(gains), "output": output, **options}
    return written(*run_with_sky(_core.radio_predict, sky, given))
