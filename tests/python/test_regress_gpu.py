"""The GPU's kernels, against oracles that share no code with them."""

import numpy as np
import pytest
import scipy.sparse as sparse

from regress_exact import excesses, strained
from regress_oracle import gaps, planted
from skerry import ConvergenceError, InputError, regress


@pytest.mark.parametrize("storage", ["f8", "f16", "f64"])
def test_solve(storage):
    u = np.random.default_rng(0).standard_normal((45, 90))
    a, b = u @ u.T, u[:, 0]
    x = regress.solve(a, b, storage, tolerance=1e-10, device="cuda").x
    assert np.linalg.norm(b - a @ x) <= 1e-10 * np.linalg.norm(b)


def test_solve_refuses_what_the_cpu_refuses():
    with pytest.raises(InputError, match="both signs"):
        regress.solve(np.array([[1.0, 2], [2, 1]]), [1, 0], device="cuda")
    with pytest.raises(ConvergenceError, match="--omega"):
        regress.solve(np.eye(9) + 1, np.ones(9), omega=1.9, device="cuda")


@pytest.mark.parametrize("solver", ["auto", "jacobi"])
@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_gaps_hold(shape, solver):
    x, y, _ = planted(*shape)
    options = {"model": "elastic-net", "lambda_count": 10, "lambda_min_ratio": 0.05}
    fit = regress.fit(x + 100, y, solver=solver, device="cuda", **options)
    assert gaps(fit, x + 100, y).max() <= 1.01e-6


@pytest.mark.parametrize("shape", [(40, 12), (16, 24)])
def test_strained_fits_are_optimal(shape):
    certified = 0
    for seed in range(8):
        x, y, options = strained(seed, shape)
        if options["model"] == "ridge" and shape[0] < shape[1]:
            options["model"] = "elastic-net"
        try:
            fit = regress.fit(x, y, device="cuda", **options)
        except ConvergenceError:
            continue
        assert excesses(fit, x, y, options, [-1]).max() <= 1e-6
        certified += 1
    assert certified >= 6


def test_a_diverging_weight_is_an_error():
    x, y, _ = planted(100, 20)
    with pytest.raises(ConvergenceError, match="diverges"):
        regress.fit(x, y, solver="jacobi", omega=1.9, device="cuda")


def test_estimators_and_more_folds_than_gram_matrices():
    x, y, _ = planted(140, 6)
    ours, cpu = (regress.LassoCV(cv=70, device=name).fit(x, y) for name in ("cuda", "cpu"))
    assert ours.fit_.summary["options"]["device"] == "cuda"
    np.testing.assert_allclose(ours.fit_.cv.errors, cpu.fit_.cv.errors, rtol=1e-6)


@pytest.mark.parametrize("shape", [(9000, 20), (100, 1500)])
def test_streamed_files(program, shape):
    x, y, _ = planted(*shape)
    np.save("x.npy", x)
    options = {"lambda_count": 5, "lambda_min_ratio": 0.3, "memory_limit": "2M"}
    assert gaps(regress.fit("x.npy", y, device="cuda", **options), x, y).max() <= 1.01e-6


def test_what_has_no_gpu_code_is_refused():
    x, y, _ = planted(30, 6)
    with pytest.raises(InputError, match="sparse data does not run on a GPU"):
        regress.fit(sparse.csc_array(x), y, device="cuda")
    with pytest.raises(InputError, match=r"least squares .* does not run on a GPU"):
        regress.fit(x, y, model="ols", device="cuda")
    for options in ({"model": "ridge"}, {"model": "ols", "lower": 0}):
        with pytest.raises(InputError, match=r"no L1 penalty .* does not run on a GPU"):
            regress.fit(x.T, y[:6], device="cuda", **options)
    with pytest.raises(InputError, match="prediction does not run on a GPU"):
        regress.predict(regress.cv(x, y), x, device="cuda")
    with pytest.raises(InputError, match="need a Gram matrix"):
        regress.fit(*planted(20, 600)[:2], model="ridge", solver="jacobi", device="cuda")
    x[3, 2] = np.nan
    with pytest.raises(InputError, match="row 4, column 3"):
        regress.fit(x, y, device="cuda")
