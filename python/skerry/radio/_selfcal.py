"""Imaging and calibration in turn."""

from dataclasses import dataclass
from typing import Any, Unpack

from skerry import _core
from skerry._job import FilePath, Progress, set_options
from skerry.radio._calibration import SolveOptions, run_with_model
from skerry.radio._data import VisibilitySource
from skerry.radio._gains import Gains, unpack_gains
from skerry.radio._imaging import Images, ImagingOptions, converted
from skerry.radio._operators import Size
from skerry.radio._sky import Sky, Written, written


class SelfcalOptions(ImagingOptions, SolveOptions, total=False):
    """Those of `image` and of `calibrate`. `samples` is imaging's, and `solve` is "phase"."""

    rounds: int
    point_source: float | None
    apply: bool
    corrected: FilePath | None
    output_column: str | None
    overwrite: bool


@dataclass(frozen=True, eq=False)
class SelfCalibration:
    """The last gains, the images that they give, and any corrected data."""

    gains: Gains
    images: Images
    summary: dict[str, Any]
    corrected: Written = None


_SHARED = {
    "field",
    "windows",
    "channels",
    "column",
    "output",
    "plot",
    "seed",
    "device",
    "threads",
    "progress",
}


def selfcal(
    vis: VisibilitySource,
    size: Size,
    cell: str | float,
    sky: Sky | None = None,
    **options: Unpack[SelfcalOptions],
) -> SelfCalibration:
    """Images the corrected data and solves against that model, `rounds` times.

    Args:
        sky: A model for the first round, in place of an image.
    """
    given: dict[str, Any] = {"vis": vis, **options}
    names = ImagingOptions.__optional_keys__ - _SHARED
    imaging = {name: given.pop(name) for name in names & given.keys()}
    request = _core.ImagingRequest()
    set_options(request, converted(names, imaging, size=size, cell=cell))

    def job(solving: _core.RadioRequest, threads: int, progress: Progress | None) -> Any:
        return _core.radio_selfcal(solving, request, threads, progress)

    summary, arrays = run_with_model(job, sky, None, given)
    images = {name[6:]: array for name, array in arrays.items() if name.startswith("image ")}
    gains = unpack_gains(summary, arrays)
    return SelfCalibration(
        gains, Images(summary["image"], images), summary, written(summary, arrays)
    )
