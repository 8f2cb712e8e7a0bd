"""The measurement operator and its Hessian, on arrays."""

import os

import numpy as np
from numpy.typing import ArrayLike

from skerry import _core
from skerry._job import Floats, as_source
from skerry.errors import InputError
from skerry.radio._data import Complexes

Size = int | tuple[int, int]


def angle_text(angle: object) -> str | None:
    """A number is in radians; text and astropy quantities carry their unit."""
    if hasattr(angle, "to_value"):
        angle = angle.to_value("rad")
    if angle is None or isinstance(angle, str):
        return angle
    return f"{angle}rad"


def _floats(name: str, value: ArrayLike) -> Floats:
    array = as_source(name, value)
    if isinstance(array, str | os.PathLike):
        raise InputError(f"{name} must be an array")
    return array


class Gridder:
    """R, from an image in Jy/pixel to visibilities, and its adjoint. It plans once.

    Images are [y, x], with east to the left and the phase centre at pixel N // 2.

    Args:
        uvw: In metres, as [row, 3].
        frequencies: In Hz, one for each channel.
        size: The image's side, or its (width, height).
        cell: A pixel's side: text such as "1.5arcsec", or a number in radians.
        accuracy: The relative error against the direct sum. Below 1e-5 it computes in float64.
        w_correction: False takes every w as 0.
        device: "cpu" or "cuda". The arrays that are given and returned are NumPy's either way.
    """

    def __init__(
        self,
        uvw: ArrayLike,
        frequencies: ArrayLike,
        size: Size,
        cell: str | float,
        *,
        accuracy: float = _core.GRIDDING_ACCURACY,
        w_correction: bool = True,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        rows = _floats("uvw", uvw).astype(float, copy=False)
        channels = _floats("frequencies", frequencies).astype(float).ravel()
        if rows.ndim != 2 or rows.shape[1] != 3:
            raise InputError(f"uvw must be [row, 3], not {rows.shape}")
        narrow = accuracy >= _core.FINEST_FLOAT_ACCURACY
        self._complex = np.dtype(np.complex64 if narrow else np.complex128)
        self._shape = (len(rows), len(channels))
        width, height = np.broadcast_to(size, 2).tolist()
        self._core = (_core.Gridder32 if narrow else _core.Gridder64)(
            rows.ravel(),
            channels,
            width,
            height,
            angle_text(cell),
            accuracy,
            w_correction,
            threads or 0,
            device,
        )

    def grid(self, values: ArrayLike, weights: ArrayLike | None = None) -> Floats:
        """The sum of W Re[V exp(-2 pi i (ul + vm + w(n - 1)))], for V and W as [row, channel].

        A value that is masked, or whose weight is 0, is left out.
        """
        real = np.empty(0, self._complex).real.dtype
        given = np.ascontiguousarray(np.ma.filled(np.asanyarray(values), 0), self._complex)
        factors = np.empty(0, real) if weights is None else np.asarray(weights, real)
        if given.shape != self._shape:
            raise InputError(f"values must be [row, channel] = {self._shape}, not {given.shape}")
        try:
            if weights is not None:
                factors = np.broadcast_to(factors, self._shape)
        except ValueError:
            raise InputError(f"weights of shape {factors.shape} do not fit {self._shape}") from None
        return self._core.grid(given.ravel(), factors.ravel())

    def degrid(self, image: ArrayLike) -> Complexes:
        """The visibilities of an image, as [row, channel]."""
        parts = self._core.degrid(_floats("image", image), self._shape[0] * self._shape[1])
        return parts.view(self._complex).reshape(self._shape)


class Hessian:
    """Convolution with a PSF: what `Gridder.degrid`, weights and `grid` do, but for w terms.

    Args:
        psf: With its peak at pixel N // 2. A float64 PSF makes it compute in float64.
        size: The images' side, or (width, height). By default half of the PSF's, as is exact.
        device: "cpu" or "cuda", as for `Gridder`.
    """

    def __init__(
        self,
        psf: ArrayLike,
        size: Size | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        kernel = _floats("psf", psf)
        shape = (
            [n // 2 for n in kernel.shape]
            if size is None
            else np.broadcast_to(size, 2)[::-1].tolist()
        )
        kind = _core.Hessian32 if kernel.dtype == np.float32 else _core.Hessian64
        self._core = kind(kernel, shape, threads or 0, device)

    def __call__(self, image: ArrayLike) -> Floats:
        return self._core.apply(_floats("image", image))
