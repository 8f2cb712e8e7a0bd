"""Dark-matter maps from weak-lensing shear, on a flat sky."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from skerry import _core
from skerry._job import Floats, Source
from skerry.field import _DEFAULT, Options, _run

__all__ = ["Maps", "map"]


@dataclass(frozen=True)
class Maps:
    """What `map` returns. Whatever the options did not call for is None.

    Attributes:
        kappa_e: The Wiener filter of the convergence, under a prior with no B modes.
        summary: What the program's ``--json`` prints. It has "wcs", as FITS cards, for a
            catalogue, and "bands" if the spectrum was inferred.
        kappa_b: The same filter on the shear turned by 45 degrees, as a null test.
        ks_e: Kaiser-Squires, with `ks_b`.
        variance: Of the posterior samples.
        snr: `kappa_e` over the root of `variance`.
        samples: With `save_every`, and without `output`.
        chains: The samples of inferred band powers, as [chain, sample, band].
        g1: A catalogue's grid of shear, with `g2`, `noise_var` and the `counts` of galaxies.
    """

    kappa_e: Floats
    summary: dict[str, Any]
    kappa_b: Floats | None = None
    ks_e: Floats | None = None
    ks_b: Floats | None = None
    variance: Floats | None = None
    snr: Floats | None = None
    samples: Floats | None = None
    chains: Floats | None = None
    g1: Floats | None = None
    g2: Floats | None = None
    noise_var: Floats | None = None
    counts: Floats | None = None


def map(
    g1: Source | None = None,
    g2: Source | None = None,
    *,
    catalogue: Source | None = None,
    columns: Sequence[str] | None = None,
    noise_var: Source | None = None,
    noise_var2: Source | None = None,
    flip_g1: bool = False,
    flip_g2: bool = False,
    samples: int | None = None,
    save_every: int = _DEFAULT.save_every,
    null_tests: bool = _DEFAULT.null_tests,
    messenger_steps: int | None = None,
    bands: int = _DEFAULT.bands,
    edges: Sequence[float] | None = None,
    chains: int | None = None,
    burn_in: int | None = None,
    tolerance: float = _DEFAULT.tolerance,
    max_iterations: int | None = None,
    checkpoint_every: float = _DEFAULT.checkpoint_every,
    **options: Unpack[Options],
) -> Maps:
    """Maps the convergence from shear maps or a catalogue. With no prior given, it infers one.

    Args:
        g1: For array[y, x], the shear that is positive along x.
        g2: The shear that is positive along the diagonal on which x and y both rise.
        catalogue: Instead, a FITS or text table, or an array with the columns RA and Dec in
            degrees, e1, e2 and perhaps a weight. There x is RA and y is Dec.
        columns: The names of those columns in a table.
        noise_var: The noise variance of each component of shear maps.
        noise_var2: That of g2, if it differs.
        flip_g1: Negate g1, for data with the other convention; `flip_g2` likewise.
        samples: 100 unless given, or 400 with an inferred spectrum. 0 draws none.
        null_tests: Whether to make `kappa_b` and the Kaiser-Squires maps.
        messenger_steps: Stop the filter after this many messenger steps, converged or not.
        options: The prior and the rest; see `skerry.field.Options`. The remaining arguments are
            those of `skerry.field.sample` and `skerry.field.spectrum`.
    """
    summary, arrays = _run(
        _core.lens_map,
        options,
        data=g1,
        more_data=None if g2 is None else [g2],
        catalogue=catalogue,
        columns=columns,
        noise_var=noise_var,
        more_noise=None if noise_var2 is None else [noise_var2],
        flip_g1=flip_g1,
        flip_g2=flip_g2,
        lens_samples=samples,
        save_every=save_every,
        null_tests=null_tests,
        messenger_steps=messenger_steps,
        bands=bands,
        edges=edges,
        chains=chains,
        burn_in=burn_in,
        tolerance=tolerance,
        max_iterations=max_iterations,
        checkpoint_every=checkpoint_every,
    )
    return Maps(summary=summary, **arrays)
