"""Skerry's model of smooth gains, solved by NIFTy's MGVI."""

import logging
from typing import Any

import nifty.cl as ift
import numpy as np
from numpy.typing import NDArray

from skerry import radio

Values = NDArray[Any]


def root(points: Values, scale: float) -> Values:
    """The modes that matter of a Gaussian covariance."""
    values, vectors = np.linalg.eigh(
        np.exp(-(np.subtract.outer(points, points) ** 2) / (2 * scale**2))
    )
    kept = values > 1e-5 * values.max()
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))


class LogGainProducts(ift.LinearOperator):  # type: ignore[misc]
    """From standard normal modes to log(g_p conj(g_q)), as [time, channel, hand, baseline]."""

    def __init__(self, data: radio.Visibilities, scales: dict[str, float]) -> None:
        assert data.times is not None
        assert data.antennas is not None
        self.in_time = root(np.unique(data.times), scales["time_scale"])
        self.in_frequency = root(data.frequencies, scales["frequency_scale"])
        self.deviations = np.array([scales["amplitude_scale"], scales["phase_scale"]])[
            :, None, None
        ]
        self.constants = np.array([1.0, 3.0])[:, None, None]
        self.antennas = int(data.antennas.max()) + 1
        pairs = data.antennas[data.times == data.times[0]]
        first, second = (np.eye(self.antennas)[end] for end in pairs.T)
        self.pairings = [(first + second).T, (first - second).T]
        self.ranks = (self.in_time.shape[1], self.in_frequency.shape[1])
        self.cells = (len(self.in_time), len(self.in_frequency))
        modes = (2, self.ranks[0] * self.ranks[1] + 1, 2 * self.antennas)
        self._domain = ift.makeDomain(ift.UnstructuredDomain(modes))
        self._target = ift.makeDomain(ift.UnstructuredDomain((*self.cells, 2, len(pairs))))
        self._capability = self.TIMES | self.ADJOINT_TIMES

    def fields(self, modes: Values) -> Values:
        """Log-amplitudes and phases, as [part, time, channel, hand, antenna]."""
        smooth = self.in_time @ (self.deviations * modes[:, :-1]).reshape(2, self.ranks[0], -1)
        smooth = self.in_frequency @ smooth.reshape(2, self.cells[0], self.ranks[1], -1)
        smooth += (self.constants * modes[:, -1:])[:, None]
        return np.asarray(smooth.reshape(2, *self.cells, 2, self.antennas))

    def apply(self, x: Any, mode: int) -> Any:
        values = x.asnumpy()
        if mode == self.TIMES:
            amplitudes, phases = self.fields(values).reshape(2, -1, self.antennas)
            result = np.empty((len(phases), self.target.shape[-1]), complex)
            result.real, result.imag = amplitudes @ self.pairings[0], phases @ self.pairings[1]
            return ift.makeField(self.target, result.reshape(self.target.shape))
        rows = values.reshape(-1, values.shape[-1])
        parts = np.stack(
            [rows.real.copy() @ self.pairings[0].T, rows.imag.copy() @ self.pairings[1].T]
        )
        parts = parts.reshape(2, *self.cells, -1)
        smooth = self.in_time.T @ (self.in_frequency.T @ parts).reshape(2, self.cells[0], -1)
        smooth = self.deviations * smooth.reshape(2, -1, 2 * self.antennas)
        constant = self.constants * parts.sum((1, 2))[:, None]
        return ift.makeField(self.domain, np.concatenate([smooth, constant], 1))


class NiftyGains:
    """For 1 Jy at the phase centre, with every baseline at every time and equal weights."""

    def __init__(self, data: radio.Visibilities, scales: dict[str, float], start: Values) -> None:
        assert data.weights is not None
        ift.set_nthreads(1)
        ift.logger.setLevel(logging.ERROR)
        self.logs = LogGainProducts(data, scales)
        times, channels, _, baselines = self.logs.target.shape
        values = (
            data.values[..., [0, 3]].reshape(times, baselines, channels, 2).transpose(0, 2, 3, 1)
        )
        observed = ift.makeField(self.logs.target, np.ascontiguousarray(values, complex))
        weight = ift.ScalingOperator(self.logs.target, float(data.weights.flat[0]), complex)
        self.likelihood = ift.GaussianEnergy(observed, weight) @ self.logs.exp()
        # Each antenna starts at its constant gain, from Gauss-Newton.
        modes = np.zeros(self.logs.domain.shape)
        logs = np.log(start.T.ravel())
        modes[:, -1] = np.stack([logs.real, logs.imag]) / self.logs.constants[:, 0]
        self.start = ift.makeField(self.logs.domain, modes)

    def sample(self, samples: int, sampling_steps: int, newton_steps: int) -> Values:
        """The mode, then a round of MGVI. Gains are as [sample, time, channel, antenna, hand]."""
        linear = ift.GradientNormController(iteration_limit=sampling_steps)
        hamiltonian = ift.StandardHamiltonian(self.likelihood, linear, prior_sampling_dtype=float)

        def minimise(energy: Any, steps: int) -> Any:
            return ift.NewtonCG(ift.GradientNormController(iteration_limit=steps))(energy)[0]

        mode = minimise(ift.EnergyAdapter(self.start, hamiltonian, want_metric=True), 8).position
        with ift.random.Context(0):
            energy = ift.SampledKLEnergy(mode, hamiltonian, samples // 2, None, mirror_samples=True)
        drawn = minimise(energy, newton_steps).samples.iterator()
        amplitudes, phases = np.stack([self.logs.fields(x.asnumpy()) for x in drawn], 1)
        return np.asarray(np.exp(amplitudes + 1j * (phases - phases[..., :1])).swapaxes(-1, -2))
