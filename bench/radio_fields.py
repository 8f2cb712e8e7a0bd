"""Simulated fields of point and diffuse sources, and the scores of images made from them.

ducc0 and direct sums make the visibilities, so no imager meets its own gridder's errors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

Floats = NDArray[np.floating[Any]]
LIGHT = 299792458.0
ARCSEC = np.pi / 180 / 3600


@dataclass
class Field:
    """Fluxes are in Jy at `reference` Hz. `points` has rows of x, y and flux, off the pixels."""

    cell: float
    points: Floats
    diffuse: Floats
    reference: float
    spectral_index: float = 0

    @classmethod
    def random(cls, size: int, cell: float, noise: float, reference: float, seed: int) -> "Field":
        """Points of 3 to 10,000 times `noise`, Gaussians, a shell and a clumpy cloud."""
        rng = np.random.default_rng(seed)
        count = 20 + size // 16
        places = rng.uniform(0.05 * size, 0.95 * size, (count, 2))
        fluxes = 3 * noise * (1e4 / 3) ** (np.linspace(0, 1, count) ** 2)
        y, x = np.ogrid[:size, :size]
        diffuse = np.zeros((size, size))

        def distance() -> Floats:
            centre = rng.uniform(0.2 * size, 0.8 * size, 2)
            return np.asarray(np.hypot(x - centre[0], y - centre[1]))

        for width, height in ((2, 20), (4, 10), (8, 1), (16, 2), (24, 0.3)):
            diffuse += height * np.exp(-0.5 * (distance() / width) ** 2)
        diffuse += 2 * np.exp(-0.5 * ((distance() - 40) / 3) ** 2)
        clumps = ndimage.gaussian_filter(rng.normal(size=(size, size)), 4)
        diffuse += np.exp(clumps / clumps.std() - 0.5 * (distance() / 30) ** 2)
        return cls(cell, np.column_stack([places, fluxes]), diffuse * noise, reference)

    def scale(self, frequencies: Floats) -> Floats:
        return np.asarray((frequencies / self.reference) ** self.spectral_index)

    def visibilities(self, uvw: Floats, frequencies: Floats) -> NDArray[Any]:
        from ducc0 import wgridder

        values = wgridder.dirty2vis(
            uvw=uvw,
            freq=frequencies,
            dirty=np.ascontiguousarray(self.diffuse.T, np.float32),
            pixsize_x=self.cell,
            pixsize_y=self.cell,
            epsilon=1e-5,
            do_wgridding=True,
            flip_v=True,
            divide_by_n=False,
        ).astype(complex)
        middle = len(self.diffuse) // 2
        for x, y, flux in self.points:
            east, north = (middle - x) * self.cell, (y - middle) * self.cell
            delays = uvw @ [east, north, np.sqrt(1 - east**2 - north**2) - 1] / LIGHT
            turns = np.outer(delays, frequencies)
            angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
            values.real += flux * np.cos(angles)
            values.imag += flux * np.sin(angles)
        return np.asarray(values * self.scale(frequencies))


def gaussian(x: Floats, y: Floats, beam: tuple[float, float, float]) -> Floats:
    """`beam` is the FWHMs in pixels, and degrees from north to east."""
    turned = (y - 1j * x) * np.exp(-1j * np.radians(beam[2]))
    return np.asarray(0.5 ** (4 * ((turned.real / beam[0]) ** 2 + (turned.imag / beam[1]) ** 2)))


@dataclass
class Score:
    """The r.m.s. of the residual, and of the restored image and the smoothed model less the sky."""

    residual: float
    restored_error: float
    model_error: float
    worst_flux_error: float

    @classmethod
    def of(
        cls,
        field: Field,
        scale: float,
        images: tuple[Floats, Floats, Floats],
        beam: tuple[float, float, float],
    ) -> "Score":
        model, residual, restored = images
        reach = int(3 * beam[0])
        offsets = np.arange(-reach, reach + 1.0)
        kernel = gaussian(offsets, offsets[:, None], beam)
        padded = np.pad(signal.fftconvolve(field.diffuse, kernel, "same"), reach)
        shapes = []
        for x, y, flux in field.points:
            window = np.s_[int(y) : int(y) + len(offsets), int(x) : int(x) + len(offsets)]
            shapes.append((window, gaussian(offsets - x % 1, offsets[:, None] - y % 1, beam), flux))
            padded[window] += flux * shapes[-1][1]
        truth = scale * padded[reach:-reach, reach:-reach]
        excess = np.pad(restored - truth, reach)
        noise = float(residual.std())
        flux_errors = [
            abs((excess[window] * shape).sum() / (shape**2).sum()) / (scale * flux)
            for window, shape, flux in shapes
            if scale * flux > 100 * noise
        ]
        smoothed = signal.fftconvolve(model, kernel, "same")
        errors = [float(np.sqrt(np.mean((image - truth) ** 2))) for image in (restored, smoothed)]
        return cls(noise, errors[0], errors[1], float(max(flux_errors, default=np.nan)))
