"""Interferometric imaging and calibration."""

from skerry.radio._data import Selection, Visibilities, read, read_windows

__all__ = [
    "Selection",
    "Visibilities",
    "read",
    "read_windows",
]
