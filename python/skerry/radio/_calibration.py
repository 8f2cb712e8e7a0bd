"""Solving for antenna gains, and applying them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from skerry import _core
from skerry._job import FilePath
from skerry.errors import InputError
from skerry.radio._data import Complexes, Visibilities, VisibilitySource
from skerry.radio._gains import Gains, pack_gains, unpack_gains
from skerry.radio._sky import ModelOptions, Scales, Sky, Written, run_with_sky, written

Model: TypeAlias = Complexes | Visibilities | Sequence[Complexes | Visibilities]


class ApplyOptions(ModelOptions, total=False):
    """How gains are applied.

    Attributes:
        model_column: A column of model visibilities, or one for each direction.
        residual: Subtracts the corrupted model first.
        direction: Whose gains to divide out. For residuals it may be "none".
    """

    model_column: str | Sequence[str] | None
    residual: bool
    direction: str | None


class SolveOptions(Scales, TypedDict, total=False):
    """How gains are found.

    Attributes:
        solve: "phase", "diagonal" or "full".
        interval: The times and channels that share a solution; each may be "all".
        method: "gauss-newton" or "mgvi".
        reference: The name or number of the antenna whose phases are 0.
        min_snr: Gains that are less than this many times their error are flagged.
        robust: Takes weight from outliers.
        samples: How many MGVI draws.
    """

    solve: str
    interval: int | str | tuple[int | str, int | str]
    method: str
    reference: int | str | None
    min_snr: float
    robust: bool
    max_iterations: int
    samples: int


class CalibrateOptions(ApplyOptions, SolveOptions, total=False):
    """`apply` returns corrected data too; `corrected` or `output_column` writes them instead."""

    save_samples: bool
    apply: bool
    corrected: FilePath | None


@dataclass(frozen=True, eq=False)
class Calibration:
    """Gains, with the summary that the program prints: chi2_before, chi2_after and so on.

    Attributes:
        samples: If they were saved, shaped as the gains' values after a first axis.
        corrected: If they were asked for, and did not go to a file.
    """

    gains: Gains
    summary: dict[str, Any]
    samples: Complexes | None = None
    corrected: Written = None


def run_with_model(
    job: Any, sky: Sky | None, model: Model | None, options: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    request = _core.RadioRequest()
    parts = [] if model is None else model if isinstance(model, Sequence) else [model]
    for part in parts:
        if not isinstance(part, Visibilities):
            if not isinstance(options["vis"], Visibilities):
                raise InputError("a bare array is a model only for one Visibilities")
            part = replace(options["vis"], values=part)
        request.add_model(part)
    if isinstance(options.get("model_column"), str):
        options["model_column"] = [options["model_column"]]
    if (interval := options.get("interval")) is not None:
        options["interval"] = ",".join(map(str, np.atleast_1d(interval)))
    return run_with_sky(job, sky, options, request)


def calibrate(
    vis: VisibilitySource,
    sky: Sky | None = None,
    *,
    model: Model | None = None,
    output: FilePath | None = None,
    **options: Unpack[CalibrateOptions],
) -> Calibration:
    """Finds the gains that turn a sky model into the data.

    Args:
        sky: As `simulate` takes it.
        model: Visibilities like the data's, in place of a sky; a list is several directions.
        output: A folder for gains.h5.
    """
    given = {"vis": vis, "output": output, **options}
    summary, arrays = run_with_model(_core.radio_calibrate, sky, model, given)
    samples = arrays["samples"].view(np.complex64)[..., 0] if "samples" in arrays else None
    return Calibration(unpack_gains(summary, arrays), summary, samples, written(summary, arrays))


def apply(
    vis: VisibilitySource,
    gains: FilePath | Gains,
    sky: Sky | None = None,
    *,
    model: Model | None = None,
    interpolation: str = "auto",
    output: FilePath | None = None,
    **options: Unpack[ApplyOptions],
) -> Written:
    """Corrected or residual visibilities, unless they go to an `output` or an `output_column`.

    Args:
        interpolation: "auto", "linear" or "nearest".
    """
    if gains is None:
        raise InputError("gains are needed")
    given = {"vis": vis, "gains": pack_gains(gains), "interpolation": interpolation}
    return written(
        *run_with_model(_core.radio_apply, sky, model, {**given, "output": output, **options})
    )
