"""Interferometric imaging and calibration."""

from skerry.radio._data import Selection, Visibilities, read, read_windows
from skerry.radio._imaging import (
    DeconvolutionOptions,
    Images,
    ImagingOptions,
    ReductionOptions,
    deconvolve,
    image,
    reduce,
)
from skerry.radio._operators import Gridder, Hessian

__all__ = [
    "DeconvolutionOptions",
    "Gridder",
    "Hessian",
    "Images",
    "ImagingOptions",
    "ReductionOptions",
    "Selection",
    "Visibilities",
    "deconvolve",
    "image",
    "read",
    "read_windows",
    "reduce",
]
