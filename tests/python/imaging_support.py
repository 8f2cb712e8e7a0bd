"""A small interferometer, and direct sums over its visibilities."""

import numpy as np

from skerry.radio import Visibilities
from visibility_support import ARCSEC, LIGHT, fringes

CELL = 8 * ARCSEC
FREQUENCIES = np.linspace(1.0e9, 1.1e9, 4)


def tracks(antennas=16, times=24, reach=700.0, seed=0):
    """The uvw of a dish array with a dense core, over eight hours."""
    rng = np.random.default_rng(seed)
    radii = reach * np.linspace(0.15, 1, antennas) ** 2
    places = radii * np.exp(2j * np.pi * rng.uniform(size=antennas))
    first, second = np.triu_indices(antennas, 1)
    turned = np.outer(
        np.exp(1j * np.linspace(-1, 1, times)), places[second] - places[first]
    ).ravel()
    return np.column_stack([turned.real, 0.8 * turned.imag, 0.6 * turned.imag])


def cosines(x, y, shape, cell=CELL):
    return (shape[1] // 2 - x) * cell, (y - shape[0] // 2) * cell


def observe(sources, size=128, noise=0.0, uvw=None, frequencies=FREQUENCIES, cell=CELL, seed=1):
    """A source is x, y, flux and perhaps a Gaussian's sigma in pixels. `noise` is the image's."""
    uvw = tracks() if uvw is None else uvw
    lengths = np.outer(np.hypot(uvw[:, 0], uvw[:, 1]), frequencies) / LIGHT
    values = np.zeros(lengths.shape, complex)
    for x, y, flux, *width in sources:
        envelope = np.exp(-2 * (np.pi * sum(width) * cell * lengths) ** 2)
        values += flux * envelope * fringes(uvw, frequencies, *cosines(x, y, (size, size), cell))
    draws = np.random.default_rng(seed).normal(size=(2, *values.shape))
    values += noise * np.sqrt(values.size) * (draws[0] + 1j * draws[1])
    return Visibilities(uvw, frequencies, values)


def direct_image(data, weights, shape, cell=CELL, with_w=True):
    uvw = data.uvw * [1, 1, with_w]
    weighted = (np.reshape(data.values, weights.shape) * weights).conj()
    image = [
        (weighted * fringes(uvw, data.frequencies, *cosines(x, y, shape, cell))).sum().real
        for y, x in np.ndindex(shape)
    ]
    return np.reshape(image, shape) / weights.sum()


def flux_near(model, x, y, radius=7):
    rows, columns = np.indices(model.shape)
    return model[np.hypot(columns - x, rows - y) <= radius].sum()
