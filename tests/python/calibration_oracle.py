"""The measurement equation and its Fisher information, densely in NumPy."""

from dataclasses import replace

import numpy as np

from skerry import radio

POLARISED = [
    radio.Component(30.0, -40.0, 1.0, q=0.2, u=-0.1),
    radio.Component(30.05, -40.02, 0.7, q=-0.2, u=0.2, v=0.1),
    radio.Component(29.9, -39.95, 0.5, v=-0.2),
]
DIRECTIONS = {
    "a": radio.Component(30.0, -40.0, 1.0),
    "b": radio.Component(30.4, -40.2, 0.7),
    "c": radio.Component(29.7, -39.6, 0.5),
}


def observe(sky, antennas=12, times=8, channels=8, **options):
    plan = {"ra": 30, "dec": -40, "channel_width": "20MHz", "integration": 120} | options
    return radio.simulate(sky, antennas=antennas, times=times, channels=channels, **plan)


def matrices(values):
    """Gains with 2 or 4 polarisations on their last axis, as 2x2 matrices."""
    if values.shape[-1] == 4:
        return values.reshape(*values.shape[:-1], 2, 2)
    return values[..., None] * np.eye(2)


def adjoint(matrix):
    return matrix.conj().swapaxes(-1, -2)


def random_gains(rng, kind, shape):
    """As [time, frequency, antenna, direction, polarisation], with any phase."""
    values = np.exp(2j * np.pi * rng.random((*shape, 2)))
    if kind != "phase":
        values *= np.exp(rng.normal(0, 0.2, values.shape))
    if kind != "full":
        return values
    leakage = rng.normal(0, 0.1, (*shape, 2, 2)) @ [1, 1j]
    return np.stack([values[..., 0], leakage[..., 0], leakage[..., 1], values[..., 1]], -1)


def corrupt(models, gains):
    """Gains are spread evenly over the times and channels. There is a model for each direction."""
    data = models[0]
    times, steps = np.unique(data.times, return_inverse=True)
    channels = len(data.frequencies)
    rows = (steps * len(gains) // len(times))[:, None]
    columns = np.arange(channels) * gains.shape[1] // channels
    p, q = (matrices(gains)[rows, columns, end[:, None]] for end in data.antennas.T)
    sky = np.stack([matrices(model.values) for model in models], 2)
    return (p @ sky @ adjoint(q)).sum(2).reshape(data.values.shape)


def noisy(data, values, noise, rng):
    values = values + rng.normal(0, noise, (*values.shape, 2)) @ [1, 1j]
    return replace(data, values=values, weights=np.full(values.shape, noise**-2.0))


def referenced(gains, antenna=0):
    """With the reference's phases at 0: both for diagonal gains, and the first for full ones."""
    anchor = gains[..., antenna : antenna + 1, :, : 2 if gains.shape[-1] == 2 else 1]
    return gains * np.exp(-1j * np.angle(anchor))


def noise_limit(models, gains, kind, noise):
    """The Cramér-Rao bound on the summed |error|² of one interval's referenced gains."""
    units = np.eye(gains.size).reshape(-1, *gains.shape)
    fixed = np.zeros(gains.shape, bool)
    fixed[:, :, 0, :, : 1 if kind == "full" else 2] = True
    steps = list((1j * units * gains / abs(gains))[~fixed.ravel()])
    if kind != "phase":
        steps += list(units * gains / abs(gains))
    hands = [0, 1, 2, 3] if kind == "full" else [0, 3]
    # Central differences are exact, as the model is quadratic.
    slopes = [corrupt(models, gains + step) - corrupt(models, gains - step) for step in steps]
    jacobian = np.reshape(np.array(slopes)[..., hands], (len(steps), -1)) / (2 * noise)
    return np.trace(np.linalg.inv((jacobian.conj() @ jacobian.T).real))


def errors_in_sigmas(found, truth):
    """Of amplitudes, and of phases but the reference's, which is the first antenna."""
    truth = referenced(truth)
    amplitudes = (abs(found.values) - abs(truth)) / found.amplitude_errors
    return amplitudes, np.angle(found.values / truth)[:, :, 1:] / found.phase_errors[:, :, 1:]
