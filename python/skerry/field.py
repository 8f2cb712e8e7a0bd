"""Wiener filters and posterior samples of noisy, masked images.

The model is ``data = response * beam(signal) + noise``, with a Gaussian signal and noise.
Every image may be an array or a file's path, and those of the model may be one number.
Options have the names and defaults of the `skerry field` commands.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from skerry import _core, _job
from skerry._job import FilePath, Floats, Progress, Source

__all__ = [
    "Options",
    "Posterior",
    "Simulation",
    "SpectrumPosterior",
    "filter",
    "sample",
    "simulate",
    "spectrum",
]

_DEFAULT = _core.FieldRequest()
_SOURCES = ("data", "noise_var", "spectrum", "power_map", "mask", "response", "mean", "catalogue")


class Options(TypedDict, total=False):
    """The keywords that all the functions take.

    Attributes:
        spectrum: The prior, as a table with the columns k and P(k), or a tuple ``(k, P)``.
            k is 2 pi over the wavelength, in the unit of `pixel_size`.
        power_map: The prior instead as each unitary mode's variance, in unshifted FFT order.
        d_ell: Whether the table holds l(l+1)C_l/2pi.
        spectrum_column: Which column is P(k), counted from 1, if there are more than two.
        mask: Non-zero where observed.
        response: The gain of each pixel, applied after the beam.
        beam: The FWHM of a Gaussian beam: a number, or text such as "5arcmin" or "2.5px".
        mean: The prior mean, or "fit" for an unknown constant. The default is 0.
        pixel_size: A number or an angle. The default is a FITS file's, and else 1.
        boundary: "open", the default with a spectrum, or "periodic".
        precision: The arithmetic: "auto", "float32" or "float64".
        seed: The seed of the random numbers. The default is 0.
        threads: The default is the cores allowed.
        device: "cpu", or "cuda" for filters, samples and lensing maps.
        output: Where to write the results as well, as the program's ``-o``.
        format: "fits" or "npy", for a folder of results.
        plot: A PNG file to draw the result in.
        progress: Called now and then with the stage and the fraction of it that is done.
    """

    spectrum: Source | None
    power_map: Source | None
    d_ell: bool
    spectrum_column: int | None
    mask: Source | None
    response: Source | None
    beam: float | str | None
    mean: Source | None
    pixel_size: float | str | None
    boundary: str | None
    precision: str
    seed: int
    threads: int | None
    device: str
    output: FilePath | None
    format: str | None
    plot: FilePath | None
    progress: Progress | None


class Simulation(NamedTuple):
    """A draw from the prior, and its data, which are NaN where masked."""

    signal: Floats
    data: Floats


@dataclass(frozen=True)
class Posterior:
    """What `sample` returns.

    Attributes:
        mean: The mean of all samples.
        variance: Their variance in each pixel.
        samples: The saved samples, along the first axis. None unless `save_every` is given,
            and None with `output`, where they stream to a file instead.
        trace: For each messenger chain, its slowest pixel over the first steps.
        r_hat: The worst split R-hat of the slowest pixels and modes; 1 for exact draws.
        effective_samples: Likewise, the least effective sample size.
        summary: What the program's ``--json`` prints.
    """

    mean: Floats
    variance: Floats
    samples: Floats | None
    trace: Floats | None
    r_hat: float
    effective_samples: float
    summary: dict[str, Any]


def _run(
    job: Callable[..., Any], options: Options, **own: object
) -> tuple[dict[str, Any], dict[str, Floats]]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    values: dict[str, Any] = {**options, **own}
    is_pair = isinstance(values.get("spectrum"), tuple) and len(values["spectrum"]) == 2
    for name in _SOURCES:
        if values.get(name) is not None:
            values[name] = _job.as_source(name, values[name])
    for name in ("more_data", "more_noise", "more_masks"):
        if values.get(name) is not None:
            values[name] = [_job.as_source(name, value) for value in values[name]]
    if is_pair:
        values["spectrum"] = values["spectrum"].T.copy()
    for name in ("beam", "pixel_size", "memory_limit"):
        if values.get(name) is not None:
            values[name] = str(values[name])
    threads, progress = values.pop("threads", None), values.pop("progress", None)
    return _job.run(job, _core.FieldRequest(), values, threads, progress)


def simulate(
    shape: int | Sequence[int] | None = None, *, noise_var: Source, **options: Unpack[Options]
) -> Simulation:
    """Draws a signal from the prior, and data from it.

    Args:
        shape: The grid. The default is the shape of the model's images.
        noise_var: The noise variance of each pixel.
        options: The prior and the rest of the model; see `Options`.
    """
    shape = [shape] if isinstance(shape, int | np.integer) else shape
    _, arrays = _run(_core.field_simulate, options, shape=shape, noise_var=noise_var)
    return Simulation(**arrays)


def filter(
    data: Source,
    *,
    noise_var: Source,
    method: str = _DEFAULT.filter_method,
    tolerance: float = _DEFAULT.tolerance,
    max_iterations: int | None = None,
    shape: Sequence[int] | None = None,
    memory_limit: str | int | None = None,
    **options: Unpack[Options],
) -> Floats:
    """Returns the Wiener filter of an image, which is the posterior mean of its signal.

    Args:
        data: An image of 1 to 3 axes. NaN, or a masked array's mask, marks a missing pixel.
        noise_var: The noise variance of each pixel.
        method: "cg" or "messenger".
        tolerance: The relative L2 error of the result, less its mean.
        max_iterations: The limit, beyond which `ConvergenceError` is raised.
        shape: The shape to fold flat inputs into.
        memory_limit: Bytes, or text such as "4G". Beyond it, scratch files in TMPDIR are used.
        options: The prior and the rest of the model; see `Options`.
    """
    _, arrays = _run(
        _core.field_filter,
        options,
        data=data,
        noise_var=noise_var,
        filter_method=method,
        tolerance=tolerance,
        max_iterations=max_iterations,
        shape=shape,
        memory_limit=memory_limit,
    )
    return arrays["image"]


def sample(
    data: Source,
    *,
    noise_var: Source,
    samples: int = _DEFAULT.samples,
    method: str = _DEFAULT.sample_method,
    chains: int | None = None,
    burn_in: int | None = None,
    save_every: int = _DEFAULT.save_every,
    tolerance: float = _DEFAULT.tolerance,
    max_iterations: int | None = None,
    checkpoint_every: float = _DEFAULT.checkpoint_every,
    shape: Sequence[int] | None = None,
    memory_limit: str | int | None = None,
    **options: Unpack[Options],
) -> Posterior:
    """Samples the posterior of an image's signal.

    Args:
        data: An image of 1 to 3 axes. NaN, or a masked array's mask, marks a missing pixel.
        noise_var: The noise variance of each pixel.
        samples: The samples of all chains together, after burn-in.
        method: "exact" for independent draws, or "messenger" for Markov chains.
        chains: The messenger's chains. The default is 4.
        burn_in: The steps that each chain drops. The default is measured. Chains that have not
            converged raise `ConvergenceError`, unless it is 0.
        save_every: Keep one sample in this many; 0 keeps none.
        tolerance: The relative L2 error of each exact draw.
        max_iterations: The limit for each exact draw.
        checkpoint_every: With `output`, the seconds between checkpoints. The same call resumes.
        shape: The shape to fold flat inputs into.
        memory_limit: Bytes, or text such as "4G". Beyond it, scratch files in TMPDIR are used.
        options: The prior and the rest of the model; see `Options`.
    """
    summary, arrays = _run(
        _core.field_sample,
        options,
        data=data,
        noise_var=noise_var,
        samples=samples,
        sample_method=method,
        chains=chains,
        burn_in=burn_in,
        save_every=save_every,
        tolerance=tolerance,
        max_iterations=max_iterations,
        checkpoint_every=checkpoint_every,
        shape=shape,
        memory_limit=memory_limit,
    )
    return Posterior(
        mean=arrays["mean"],
        variance=arrays["variance"],
        samples=arrays.get("samples"),
        trace=arrays.get("trace"),
        r_hat=summary["r_hat"] or math.nan,
        effective_samples=summary["effective_samples"] or math.nan,
        summary=summary,
    )


@dataclass(frozen=True)
class SpectrumPosterior:
    """What `spectrum` returns.

    Attributes:
        bands: The columns of ``bands.csv``, by name: k_min, k_max, median, q16, q84 and more.
        chains: The samples of those rows' powers, as [chain, sample, row], as ArviZ takes them.
        mean: The field's posterior mean. Several maps lie along a first axis.
        variance: Likewise its variance, which includes the spectrum's uncertainty.
        samples: The saved samples of the field, as for `sample`.
        summary: What the program's ``--json`` prints.
    """

    bands: dict[str, Floats]
    chains: Floats
    mean: Floats
    variance: Floats
    samples: Floats | None
    summary: dict[str, Any]


def spectrum(
    data: Source,
    *more_data: Source,
    noise_var: Source | tuple[Source, ...],
    bands: int = _DEFAULT.bands,
    edges: Sequence[float] | None = None,
    shear: bool = False,
    samples: int = _core.SPECTRUM_SAMPLES,
    chains: int | None = None,
    burn_in: int | None = None,
    save_every: int = _DEFAULT.save_every,
    tolerance: float = _DEFAULT.tolerance,
    max_iterations: int | None = None,
    checkpoint_every: float = _DEFAULT.checkpoint_every,
    shape: Sequence[int] | None = None,
    **options: Unpack[Options],
) -> SpectrumPosterior:
    """Samples band powers together with the field, and cross-powers if there are several maps.

    Args:
        data: An image, and then any others of the same shape.
        noise_var: For all the images, or a tuple with one for each. `mask` may be a tuple too.
        bands: How many bands, logarithmic in k.
        edges: Their limits in k instead.
        shear: Whether the images are pairs g1, g2, whose convergence is the field.
        options: The rest of the model, with no prior; see `Options`. The remaining arguments are
            those of `sample`, but the burn-in is 20 samples unless given.
    """
    each: dict[str, Any] = {"noise_var": noise_var}
    for name, others in (("noise_var", "more_noise"), ("mask", "more_masks")):
        value = noise_var if name == "noise_var" else options.get("mask")
        if isinstance(value, tuple) and more_data:
            each[name], *each[others] = value
    summary, arrays = _run(
        _core.field_spectrum,
        options,
        data=data,
        more_data=more_data,
        bands=bands,
        edges=edges,
        shear=shear,
        samples=samples,
        chains=chains,
        burn_in=burn_in,
        save_every=save_every,
        tolerance=tolerance,
        max_iterations=max_iterations,
        checkpoint_every=checkpoint_every,
        shape=shape,
        **each,
    )
    rows = summary["bands"]
    columns = {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}
    return SpectrumPosterior(
        columns,
        arrays["chains"],
        arrays["mean"],
        arrays["variance"],
        arrays.get("samples"),
        summary,
    )
