"""The dense posterior, written from the model's definition with NumPy alone."""

from dataclasses import dataclass, field

import numpy as np

SPECTRUM = np.array([[0.3, 40.0], [1.2, 2.5], [3.0, 0.3]])


def power_at(table, k):
    """Log-log interpolation: flat below the table, and along its last slope above."""
    x, y = np.log(table).T
    log_k = np.log(np.maximum(k, table[0, 0]))
    slope = min((y[-1] - y[-2]) / (x[-1] - x[-2]), 0)
    return np.exp(np.interp(log_k, x, y) + slope * np.maximum(log_k - x[-1], 0))


def covariance(shape, table, boundary, beam=0.0, beam_exponent=0):
    """A sum over the grid's modes, or for an open boundary an integral over all wavenumbers."""
    if boundary == "periodic":
        nodes = [2 * np.pi * np.fft.fftfreq(n) for n in shape]
        weights = [np.full(n, 1 / n) for n in shape]
    else:
        # The midpoint rule in k = pi u^2, which crowds the nodes towards 0.
        count = {1: 200_000, 2: 1500, 3: 160}[len(shape)]
        u = (np.arange(count) + 0.5) / count
        nodes, weights = [np.pi * u**2] * len(shape), [2 * u / count] * len(shape)
    k_squared = sum(k**2 for k in np.meshgrid(*nodes, indexing="ij", sparse=True))
    blur = np.exp(-0.5 * beam_exponent * k_squared * beam**2 / (8 * np.log(2)))
    by_lag = power_at(table, np.sqrt(k_squared)) * blur
    for n, k, weight in zip(shape, nodes, weights, strict=True):
        by_lag = np.tensordot(by_lag, weight[:, None] * np.cos(np.outer(k, np.arange(n))), (0, 0))
    positions = np.indices(shape).reshape(len(shape), -1)
    return by_lag[tuple(np.abs(p[:, None] - p[None, :]) for p in positions)]


@dataclass
class Case:
    """Data with holes and uneven noise, and their exact posterior."""

    shape: tuple
    boundary: str = "periodic"
    beam: float = 0.0
    spectrum: np.ndarray = field(default_factory=lambda: SPECTRUM)
    with_response: bool = False
    fit_mean: bool = False
    seed: int = 0

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.noise_var = rng.uniform(0.5, 3, self.shape)
        self.mask = rng.uniform(size=self.shape) > 0.15
        self.mask[tuple(slice(n // 4, n // 2) for n in self.shape)] = False
        self.mask.flat[-1] = True
        self.response = rng.uniform(0.6, 1.4, self.shape) if self.with_response else None
        gain = (self.response if self.with_response else np.ones(self.shape))[self.mask]

        prior = self._covariance(0)
        cross, seen = (self._covariance(1), self._covariance(2)) if self.beam else (prior, prior)
        observed = self.mask.ravel()
        cross = cross[:, observed] * gain
        total = seen[np.ix_(observed, observed)] * np.outer(gain, gain)
        total += np.diag(self.noise_var[self.mask])
        values = np.linalg.cholesky(total) @ rng.normal(size=gain.size)
        if self.fit_mean:
            values += 30 * gain
            wide = 1e7
            prior, cross = prior + wide, cross + wide * gain
            total += wide * np.outer(gain, gain)
        self.data = np.zeros(self.shape)
        self.data[self.mask] = values
        filtering = np.linalg.solve(total, cross.T).T
        self.mean = (filtering @ values).reshape(self.shape)
        self.covariance = prior - filtering @ cross.T
        self.variance = np.diag(self.covariance).reshape(self.shape)

    def _covariance(self, beam_exponent):
        return covariance(self.shape, self.spectrum, self.boundary, self.beam, beam_exponent)

    @property
    def model(self):
        return {
            "noise_var": self.noise_var,
            "spectrum": self.spectrum,
            "mask": self.mask,
            "response": self.response,
            "beam": self.beam or None,
            "mean": "fit" if self.fit_mean else None,
            "boundary": self.boundary,
        }


def relative_error(result, expected):
    return np.linalg.norm(result - expected) / np.linalg.norm(expected - expected.mean())


def shear_kernels(shape):
    """The two responses of shear to convergence, and the wavenumber, for each mode."""
    ky, kx = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n) for n in shape), indexing="ij")
    square = np.maximum(kx**2 + ky**2, 1e-300)
    signed = ~np.isclose(np.abs(kx), np.pi) & ~np.isclose(np.abs(ky), np.pi)
    return (kx**2 - ky**2) / square, signed * 2 * kx * ky / square, np.sqrt(square)


def shear_of(kappa):
    return [np.fft.ifft2(np.fft.fft2(kappa) * d).real for d in shear_kernels(kappa.shape)[:2]]
