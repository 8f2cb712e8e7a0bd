"""Least squares, penalised paths, cross-validation and large linear systems.

The scikit-learn estimators, such as `Lasso` and `AdaptiveElasticNetCV`, load on first use.
"""

import importlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from skerry import _core, _job
from skerry._job import FilePath, Floats, Progress, Source

Data: TypeAlias = Any
"""A file's path, an array, a SciPy sparse matrix or a pandas data frame."""

_ESTIMATORS = {
    name + suffix
    for name in (
        "LeastSquares",
        "Ridge",
        "Lasso",
        "ElasticNet",
        "AdaptiveLasso",
        "AdaptiveElasticNet",
    )
    for suffix in ("", "CV")
}
_SOURCES = ("target", "weights", "fold_ids", "penalty_factors", "lower", "upper")


class Running(TypedDict, total=False):
    """The options of every job."""

    header: bool | None
    memory_limit: str | int | None
    device: str
    output: FilePath | None
    plot: FilePath | None
    threads: int | None
    progress: Progress | None


class Iterating(Running, total=False):
    tolerance: float
    max_iterations: int
    omega: float | None


class Options(Iterating, total=False):
    """The options of `fit` and `cv`. They are the program's; see docs/regression.md."""

    model: str
    l1_ratio: ArrayLike | None
    lambdas: ArrayLike | None
    lambda_count: int
    lambda_min_ratio: float | None
    weights: Source | None
    penalty_factors: Source | None
    lower: Source | None
    upper: Source | None
    drop: Sequence[str]
    categorical: Sequence[str]
    standardize: bool
    intercept: bool
    folds: int | None
    fold_ids: Source | None
    seed: int
    gamma: float
    pilot_lambda: float | None
    lambda2: float
    theta: float
    solver: str


@dataclass(frozen=True)
class Validation:
    """Held-out mean squared errors, with a row for each L1 ratio and a column for each lambda."""

    l1_ratios: list[float]
    lambdas: Floats
    errors: Floats
    standard_errors: Floats
    index_min: int
    index_1se: int
    lambda_min: float
    lambda_1se: float


@dataclass(frozen=True)
class Fit:
    """One model for each lambda, in falling order, in the data's own units."""

    lambdas: Floats
    intercepts: Floats
    coefficients: Floats
    """A row for each lambda."""
    r_squared: Floats
    l1_ratio: float
    gaps: Floats | None
    """Relative duality gaps; None for least squares by QR."""
    standard_errors: Floats | None
    """For least squares; NaN where a column depends on earlier ones."""
    adaptive_weights: Floats | None
    cv: Validation | None
    summary: dict[str, Any] = field(repr=False)

    @property
    def names(self) -> list[str]:
        """The features' names; empty if the data had none."""
        names: list[str] = []
        for column in self.summary["schema"]["columns"]:
            if "levels" not in column:
                names.append(column["name"])
            else:
                names += [f"{column['name']}={x}" for x in column["levels"][column["baseline"] :]]
        return names

    def to_json(self) -> str:
        """The text of the model file."""
        points = [
            {"indices": np.flatnonzero(row).tolist(), "values": row[row != 0].tolist()}
            for row in self.coefficients
        ]
        return json.dumps({**self.summary, "coefficients": points})

    def predict(self, data: Data, at: float | str | None = None) -> Floats:
        return predict(self, data, at)


@dataclass(frozen=True)
class Solution:
    x: Floats
    residual: float
    """The norm of b - A x over that of b, against the original matrix."""
    iterations: int
    storage: str
    summary: dict[str, Any] = field(repr=False)


def fit(data: Data, target: Source | None = None, **options: Unpack[Options]) -> Fit:
    """Fits a path. `target`, `weights` and `fold_ids` may name columns of a table."""
    return _fit(_core.regress_fit, data, target, options)


def cv(data: Data, target: Source | None = None, **options: Unpack[Options]) -> Fit:
    """Fits a path, and cross-validates its lambdas and any list of L1 ratios."""
    return _fit(_core.regress_cv, data, target, options)


def predict(
    model: Fit | FilePath, data: Data, at: float | str | None = None, **options: Unpack[Running]
) -> Floats:
    """Applies a model at the lambda "min" (the default), "1se", or a value on its path."""
    stored = {"model_text": model.to_json()} if isinstance(model, Fit) else {"model_file": model}
    choice = None if at is None else str(at)
    _, arrays = _run(_core.regress_predict, data, {**options, **stored, "choice": choice})
    return arrays["predictions"]


def solve(a: Data, b: Source, storage: str | None = None, **options: Unpack[Iterating]) -> Solution:
    """Solves a positive-definite or diagonally dominant system by Jacobi steps."""
    summary, arrays = _run(_core.regress_solve, a, {**options, "target": b, "storage": storage})
    return Solution(
        arrays["x"], summary["residual"], summary["iterations"], summary["storage"], summary
    )


def _fit(job: Any, data: Data, target: Source | None, options: Options) -> Fit:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if _is_frame(data):
        declared = [str(name) for name, kind in data.dtypes.items() if kind.name == "category"]
        options["categorical"] = [*np.ravel(options.get("categorical", [])), *declared]
    summary, arrays = _run(job, data, {**options, "target": target})

    def floats(name: str) -> Floats | None:
        return np.array(summary[name], dtype=float) if name in summary else None

    validation = None
    if chosen := summary.get("cv"):
        validation = Validation(
            chosen["l1_ratios"],
            arrays["cv_lambdas"],
            arrays["cv_errors"],
            arrays["cv_standard_errors"],
            **{key: chosen[key] for key in ("index_min", "index_1se", "lambda_min", "lambda_1se")},
        )
    return Fit(
        lambdas=np.array(summary["lambdas"]),
        intercepts=np.array(summary["intercepts"]),
        coefficients=arrays["coefficients"],
        r_squared=np.array(summary["r_squared"]),
        l1_ratio=summary["l1_ratio"],
        gaps=floats("gaps"),
        standard_errors=floats("standard_errors"),
        adaptive_weights=arrays.get("adaptive_weights"),
        cv=validation,
        summary=summary,
    )


def _run(job: Any, data: Data, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Floats]]:
    request = _core.RegressRequest()
    _set_data(request, data)
    for name, value in options.items():
        if value is None:
            continue
        if name == "fold_ids" and np.ndim(value) == 1 and np.asarray(value).dtype.kind in "OSU":
            options[name] = _job.as_source(name, _label_numbers(value))
        elif name in _SOURCES:
            options[name] = _job.as_source(name, value)
        elif name in ("l1_ratio", "lambdas", "drop", "categorical"):
            options[name] = np.ravel(value).tolist()
        elif name == "memory_limit":
            options[name] = str(value)
    threads, progress = options.pop("threads", None), options.pop("progress", None)
    return _job.run(job, request, options, threads, progress)


def _label_numbers(labels: Any) -> Floats:
    """Numbers for the folds' labels. A missing label becomes NaN, which the job refuses."""
    texts = np.array([str(label) for label in labels])
    numbers = np.unique(texts, return_inverse=True)[1].astype(float)
    numbers[np.isin(texts, ["", "None", "nan", "<NA>"])] = np.nan
    return numbers


def _set_data(request: _core.RegressRequest, data: Data) -> None:
    if isinstance(data, str | os.PathLike):
        request.set_file(data)
    elif hasattr(data, "tocsc"):
        matrix = data if data.format in ("csc", "csr") else data.tocsc()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        request.set_sparse(
            matrix.shape[0],
            matrix.shape[-1],
            matrix.format == "csr",
            np.ascontiguousarray(matrix.indptr, np.int64),
            np.ascontiguousarray(matrix.indices, np.int32),
            _job.as_source("data", matrix.data),
        )
    elif _is_frame(data):
        for name, column in data.items():
            request.add_column(str(name), *_cells(column))
    else:
        by_columns = isinstance(data, np.ndarray) and np.isfortran(data)
        request.set_dense(_job.as_source("data", data.T if by_columns else data), by_columns)


def _is_frame(data: Data) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2 and data.size > 0


def _cells(column: Any) -> tuple[Floats, list[str]]:
    """A data frame's column as numbers, and also as texts unless its type is numeric."""
    if column.dtype.kind in "biuf":
        return np.ascontiguousarray(column.to_numpy(dtype=float, na_value=np.nan)), []
    numbers = np.full(len(column), np.nan)
    if column.dtype.name != "category" and column.dtype.kind == "O":
        parsed = importlib.import_module("pandas").to_numeric(column, errors="coerce")
        numbers = np.array(parsed, dtype=float)
    return numbers, ["" if gone else str(x) for x, gone in zip(column, column.isna(), strict=True)]


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("skerry.estimators"), name)
