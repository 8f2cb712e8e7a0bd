"""scikit-learn estimators. `skerry.regress` offers them too.

As in scikit-learn, lambda is called `alpha`, and columns are not standardised unless asked.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted, validate_data

from skerry import regress
from skerry._job import Floats
from skerry.errors import InputError

_ACCEPTED = {"accept_sparse": ("csc", "csr"), "dtype": (np.float64, np.float32)}
_RENAMED = {"alpha": "lambdas", "alphas": "lambdas", "fit_intercept": "intercept"}


@dataclass(kw_only=True, repr=False, eq=False)
class _Linear(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`: `coef_`, `intercept_`, `alpha_`, and the whole result as `fit_`."""

    _model: ClassVar[str]
    fit_intercept: bool = True
    threads: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, **_ACCEPTED)
        options = {
            _RENAMED.get(key, key): value for key, value in self.get_params(deep=False).items()
        }
        options |= {"model": self._model, "weights": sample_weight}
        if isinstance(sample_weight, float | int):
            options["weights"] = np.full(len(y), sample_weight)
        if "cv" in options:
            options |= _folds(options.pop("cv"), X, y)
        choice = options.pop("choice", None)
        if choice not in (None, "min", "1se"):
            raise InputError(f"choice must be 'min' or '1se', not {choice!r}")
        job = regress.cv if choice else regress.fit
        self.fit_ = result = job(X, y, **cast(regress.Options, options))
        index = getattr(result.cv, f"index_{choice}", 0)
        self.coef_ = result.coefficients[index].copy()
        self.intercept_ = float(result.intercepts[index])
        self.alpha_ = float(result.lambdas[index])
        self.l1_ratio_ = result.l1_ratio
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ACCEPTED)
        return np.asarray(X @ self.coef_ + self.intercept_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _folds(cv: Any, X: Any, y: Any) -> dict[str, Any]:
    if cv is None or isinstance(cv, int | np.integer):
        return {"folds": cv}
    ids = np.full(len(y), -1)
    for fold, (train, test) in enumerate(check_cv(cv).split(X, y)):
        if (ids[test] >= 0).any() or len(train) + len(test) != len(y):
            raise InputError("cv must hold out each row once, and train on all the others")
        ids[test] = fold
    if (ids < 0).any():
        raise InputError("cv must hold out each row once")
    return {"fold_ids": ids}


@dataclass(kw_only=True, repr=False, eq=False)
class _Penalised(_Linear):
    standardize: bool = False
    penalty_factors: Any = None
    lower: Any = None
    upper: Any = None
    tolerance: float | None = None
    max_iterations: int | None = None
    solver: str | None = None
    device: str | None = None


@dataclass(repr=False, eq=False)
class _Single(_Penalised):
    alpha: float = 1.0


@dataclass(kw_only=True, repr=False, eq=False)
class _Folded:
    cv: Any = None
    """A number of random folds, or a splitter that holds out each row once."""
    seed: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Validated(_Folded, _Penalised):
    alphas: Any = None
    lambda_count: int | None = None
    lambda_min_ratio: float | None = None
    choice: str = "min"


@dataclass(kw_only=True, repr=False, eq=False)
class _Adaptive(_Folded):
    gamma: float | None = None
    pilot_lambda: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _Mixed:
    l1_ratio: Any = None


class LeastSquares(_Linear):
    """Least squares by QR."""

    _model = "ols"


@dataclass(kw_only=True, repr=False, eq=False)
class LeastSquaresCV(_Folded, _Linear):
    """Least squares, with its held-out error in `fit_.cv`."""

    _model = "ols"
    choice: str = "min"


class Ridge(_Single):
    """Ridge regression. Its `alpha` is that of scikit-learn's `Ridge` over the number of rows."""

    _model = "ridge"


class RidgeCV(_Validated):
    """`Ridge`, tuned by cross-validation."""

    _model = "ridge"


class Lasso(_Single):
    """The lasso."""

    _model = "lasso"


class LassoCV(_Validated):
    """`Lasso`, tuned by cross-validation."""

    _model = "lasso"


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNet(_Mixed, _Single):
    """The elastic net."""

    _model = "elastic-net"


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(_Mixed, _Validated):
    """`ElasticNet`, tuned by cross-validation."""

    _model = "elastic-net"


@dataclass(kw_only=True, repr=False, eq=False)
class AdaptiveLasso(_Adaptive, _Single):
    """The lasso, reweighted by a first fit."""

    _model = "adaptive-lasso"


@dataclass(kw_only=True, repr=False, eq=False)
class AdaptiveLassoCV(_Adaptive, _Validated):
    """`AdaptiveLasso`, tuned by cross-validation."""

    _model = "adaptive-lasso"


@dataclass(kw_only=True, repr=False, eq=False)
class AdaptiveElasticNet(_Adaptive, _Mixed, _Single):
    """The elastic net, with its L1 term reweighted by a first fit."""

    _model = "adaptive-elastic-net"


@dataclass(kw_only=True, repr=False, eq=False)
class AdaptiveElasticNetCV(_Adaptive, _Mixed, _Validated):
    """`AdaptiveElasticNet`, tuned by cross-validation."""

    _model = "adaptive-elastic-net"
