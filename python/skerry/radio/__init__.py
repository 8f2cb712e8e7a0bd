"""Interferometric imaging and calibration."""

from skerry.radio._calibration import Calibration, apply, calibrate
from skerry.radio._data import Selection, Visibilities, read, read_windows, write
from skerry.radio._gains import Gains, read_gains, write_gains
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
from skerry.radio._selfcal import SelfCalibration, selfcal
from skerry.radio._sky import Component, Simulation, predict, simulate

__all__ = [
    "Calibration",
    "Component",
    "DeconvolutionOptions",
    "Gains",
    "Gridder",
    "Hessian",
    "Images",
    "ImagingOptions",
    "ReductionOptions",
    "Selection",
    "SelfCalibration",
    "Simulation",
    "Visibilities",
    "apply",
    "calibrate",
    "deconvolve",
    "image",
    "predict",
    "read",
    "read_gains",
    "read_windows",
    "reduce",
    "selfcal",
    "simulate",
    "write",
    "write_gains",
]
