"""Images from visibilities."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np

from skerry import _core
from skerry._job import FilePath, Floats, Progress, Source, as_source, run
from skerry.errors import InputError
from skerry.radio._data import Selection, VisibilitySource
from skerry.radio._operators import Size, angle_text


@dataclass(frozen=True, eq=False)
class Images:
    """What imaging returns. An image that the job did not make raises AttributeError.

    Each is [y, x], with east to the left; several Stokes parameters add a first axis.

    Attributes:
        summary: What the program's ``--json`` prints.
        arrays: Every image under the name of its file, such as "restored", or "restored-2" for a
            sub-band. `reduce` also gives "correction", "gridded" and "weights".
    """

    summary: dict[str, Any]
    arrays: Mapping[str, Floats]

    def _get(self, kind: str) -> Floats:
        names = [f"{kind}-{stokes}" for stokes in self.summary["stokes"]]
        if kind in self.arrays:
            return self.arrays[kind]
        if names[0] not in self.arrays:
            raise AttributeError(f"{self.summary['command']} made no {kind} image")
        return np.stack([self.arrays[name] for name in names])

    @property
    def dirty(self) -> Floats:
        return self._get("dirty")

    @property
    def psf(self) -> Floats:
        """Twice as wide and as high as the others."""
        return self._get("psf")

    @property
    def model(self) -> Floats:
        """In Jy/pixel; the others are in Jy/beam."""
        return self._get("model")

    @property
    def residual(self) -> Floats:
        return self._get("residual")

    @property
    def restored(self) -> Floats:
        return self._get("restored")

    @property
    def std(self) -> Floats:
        """With `samples`: the posterior standard deviation of the model, smoothed by the beam."""
        return self._get("std")


class _JobOptions(TypedDict, total=False):
    stokes: str
    output: FilePath | None
    plot: FilePath | None
    seed: int
    device: str
    threads: int | None
    progress: Progress | None


class ReductionOptions(Selection, _JobOptions, total=False):
    """The options of `reduce`, which are the program's.

    Attributes:
        weighting: "natural", "uniform" or "briggs:R".
        taper: The FWHM of a Gaussian that smooths the image.
        stokes: Letters from IQUV, or one of RR, LL, XX and YY.
        channels_out: The number of sub-bands.
        accuracy: The relative error of gridding.
        memory_limit: Bytes, or text such as "4G". Visibilities that do not fit are read again.
    """

    weighting: str
    taper: str | float | None
    channels_out: int
    accuracy: float
    w_correction: bool
    memory_limit: str | int | None


class DeconvolutionOptions(_JobOptions, total=False):
    """The options of `deconvolve`, which are the program's.

    Attributes:
        prior: "auto", "sparse" or "gaussian".
        regions: An image of 0 (no emission), 1 (`prior`), 2 (sparse) and 3 (Gaussian).
        threshold: How many times the noise a new source must reach.
        noise: Take the noise to be at least this, in Jy/beam.
        allow_negative: Find negative sources in Stokes I too.
        beam: Text such as "6arcsec" or "6arcsec,4arcsec,30deg". By default it is fitted.
        spectral_terms: Of the polynomial that ties sub-bands together, up to 4.
        samples: Posterior draws for `Images.std`.
    """

    prior: str
    regions: Source | None
    threshold: float | None
    noise: float | None
    allow_negative: bool
    beam: str | None
    spectral_terms: int
    max_rounds: int
    samples: int


class ImagingOptions(ReductionOptions, DeconvolutionOptions, total=False):
    """The options of both steps."""


def converted(allowed: frozenset[str], given: Mapping[str, Any], **inputs: Any) -> dict[str, Any]:
    """The options in the forms that the library takes."""
    if unknown := sorted(given.keys() - allowed):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    options = {name: value for name, value in {**given, **inputs}.items() if value is not None}
    for name, value in options.items():
        if name in ("cell", "taper"):
            options[name] = angle_text(value)
        elif name in ("dirty", "psf", "regions"):
            options[name] = as_source(name, value)
        elif name == "size":
            options[name] = np.atleast_1d(value).tolist()
        elif name == "memory_limit":
            options[name] = str(value)
    return options


def _run(
    job: Callable[..., Any], allowed: frozenset[str], given: Mapping[str, Any], **inputs: Any
) -> Images:
    options = converted(allowed, given, **inputs)
    threads, progress = options.pop("threads", None), options.pop("progress", None)
    return Images(*run(job, _core.ImagingRequest(), options, threads, progress))


def reduce(
    vis: VisibilitySource, size: Size, cell: str | float, **options: Unpack[ReductionOptions]
) -> Images:
    """Reduces visibilities to a dirty image and a PSF, which are all that `deconvolve` needs.

    Args:
        vis: A Measurement Set, a UVFITS file, or `Visibilities`.
        size: The image's side, or its (width, height).
        cell: A pixel's side: text such as "1.5arcsec", or a number in radians.
    """
    allowed = ReductionOptions.__optional_keys__
    return _run(_core.radio_reduce, allowed, options, vis=vis, size=size, cell=cell)


def deconvolve(
    reduced: Images | FilePath | None = None,
    *,
    dirty: Source | None = None,
    psf: Source | None = None,
    cell: str | float | None = None,
    **options: Unpack[DeconvolutionOptions],
) -> Images:
    """Deconvolves what `reduce` returned or wrote, or any imager's `dirty` image and `psf`."""
    inputs: dict[str, Any] = {"reduced": reduced}
    if isinstance(reduced, Images):
        if "reduction" not in reduced.summary:
            raise InputError("those images are not from reduce or image")
        images = {name: as_source(name, array) for name, array in reduced.arrays.items()}
        inputs = {"description": json.dumps(reduced.summary["reduction"]), "images": images}
    allowed = DeconvolutionOptions.__optional_keys__
    return _run(_core.radio_deconvolve, allowed, options, dirty=dirty, psf=psf, cell=cell, **inputs)


def image(
    vis: VisibilitySource, size: Size, cell: str | float, **options: Unpack[ImagingOptions]
) -> Images:
    """Reduces and deconvolves, with exact major cycles. The arguments are those of `reduce`."""
    allowed = ImagingOptions.__optional_keys__
    return _run(_core.radio_image, allowed, options, vis=vis, size=size, cell=cell)
