"""Certified fits on badly scaled data, against the optimum in 90-digit arithmetic."""

import numpy as np
import pytest
import scipy.sparse as sparse

from regress_exact import excesses, strained
from skerry import ConvergenceError, regress

METHODS = {
    "gram": ((40, 12), np.asarray, {}),
    "working set": ((16, 24), np.asarray, {}),
    "sparse": ((16, 24), sparse.csc_array, {}),
    "wide ridge": ((10, 150), np.asarray, {}),
    "jacobi": ((30, 6), np.asarray, {"solver": "jacobi", "max_iterations": 10000}),
}


def is_certified(x, y, options, stored=np.asarray):
    """Whether the fit succeeds. If it does, it must be the optimum."""
    try:
        fit = regress.fit(stored(x), y, **options)
    except ConvergenceError:
        return False
    assert excesses(fit, x, y, options, [len(fit.lambdas) // 2, -1]).max() <= 1e-6
    return True


def with_offset(shape, offset, model, lam):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape)
    y = x[:, 0] - x[:, 1] + 0.1 * rng.standard_normal(len(x))
    options = {"model": model, "standardize": False, "intercept": False}
    return x + offset, y + offset, options | {"lambdas": lam * np.geomspace(2, 1, 8)}


@pytest.mark.parametrize("method", METHODS)
def test_random_strained_problems(method):
    shape, stored, extra = METHODS[method]
    certified = 0
    for seed in range(30):
        x, y, options = strained(seed, shape)
        certified += is_certified(x, y, options | extra, stored)
    assert certified >= (18 if method == "jacobi" else 27)


@pytest.mark.parametrize("method", ["gram", "wide ridge", "jacobi"])
@pytest.mark.parametrize("offset", [1e5, 1e6, 1e7, 1e8])
def test_a_targets_offset_does_not_hide_its_signal(method, offset):
    shape, _, extra = METHODS[method]
    x, y, options = with_offset(shape, offset, "ridge", 1e-2)
    certified = is_certified(x, y, options | extra | {"max_iterations": 1000})
    assert certified or offset > 1e6 or method == "jacobi"


@pytest.mark.parametrize("offset", [1e6, 1e8])
def test_a_fit_that_starts_with_descent(offset):
    x, y, options = with_offset((150, 70), offset, "ridge", 1e-2)
    assert is_certified(x, y, options | {"max_iterations": 1000}) or offset > 1e6


@pytest.mark.parametrize("model", ["ridge", "elastic-net", "lasso"])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_short_table_in_everyday_units(model, intercept):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        start, height = 1.7e9 + rng.uniform(0, 3e7, 12), rng.normal(170, 10, 12)
        x = np.c_[
            start,
            start + rng.uniform(0, 1e4, 12),
            rng.integers(2000, 2025, 12),
            np.c_[height, height / 2.54].round(6),
            rng.normal([51.5, -0.12], 0.01, (12, 2)),
        ]
        y = 100 * (x[:, -2] - 51.5) + 1e-3 * rng.standard_normal(12)
        options = {"model": model, "standardize": False, "intercept": intercept}
        assert is_certified(x, y, options | {"lambdas": [1, 1e-2, 1e-4]})


def test_a_penalty_far_below_the_rounding_of_a_slope():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, (30, 1)) ** np.arange(1, 8)
    options = {"model": "lasso", "standardize": False, "intercept": True, "lambdas": [1e-2, 1e-4]}
    assert is_certified(x, 1e5 * rng.standard_normal(30), options)


def with_near_copy(difference, shape):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape)
    y = x[:, 0] + x[:, 1] + x[:, 2] + 0.1 * rng.standard_normal(len(x))
    x[:, 1] = x[:, 0] + difference * x[:, 1]
    options = {"model": "lasso", "standardize": True, "intercept": True, "lambdas": [0.1, 0.01]}
    return x, y, options | {"penalty_factors": 1.0 * (np.arange(shape[1]) > 1)}


@pytest.mark.parametrize("method", ["gram", "working set", "sparse", "jacobi"])
def test_unpenalised_near_copies_are_solved_or_refused(method):
    shape, stored, extra = METHODS[method]
    for digits in range(3, 15):
        x, y, options = with_near_copy(10.0**-digits, shape)
        assert is_certified(x, y, options | extra, stored) or digits > 4 or method == "jacobi"


def test_a_near_copy_is_named_and_a_true_copy_is_fitted():
    x, y, options = with_near_copy(1e-12, (40, 12))
    for more in ({}, {"lambdas": [0], "penalty_factors": None}):
        with pytest.raises(ConvergenceError, match=r"column 2 .* differs by only .e-1[23]"):
            regress.fit(x, y, **(options | more))
    # A bound blocks the descent along the difference.
    assert is_certified(x, y, options | {"lower": 0})
    for rows in (40, 200000):
        x, y, options = with_near_copy(0, (rows, 5))
        x[:, 1] = x[:, 0] * 1.8 + 32
        fit = regress.fit(x, y, **options)
        without = regress.fit(x[:, 1:], y, **(options | {"penalty_factors": [0, 1, 1, 1]}))
        np.testing.assert_allclose(fit.r_squared, without.r_squared, rtol=1e-6)
