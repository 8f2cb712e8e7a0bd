import csv

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse as sparse

from regress_oracle import deviation, gaps, planted
from skerry import ConvergenceError, InputError, regress

TOY = np.array([[0.0, 5], [1, 7], [2, 11], [3, 13]])
TOY_Y = np.array([17.0, 19, 23, 29])
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "float32 columns": lambda x: np.asfortranarray(x, np.float32),
    "csc": sparse.csc_array,
    "csr": sparse.csr_array,
}
SHAPES = pytest.mark.parametrize("shape", [(301, 21), (43, 150)], ids=["tall", "wide"])
STORED = pytest.mark.parametrize("stored", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])


def close(actual, expected, tolerance=1e-7):
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1)


@pytest.mark.parametrize("name", ["diabetes", "prostate", "riboflavin"])
@pytest.mark.parametrize("case", ["0", "0.5", "1", "0.5_weighted"])
def test_reference_paths(public_data, name, case):
    folder = public_data / "regress" / "reference"
    data = table(public_data / "regress" / f"{name}.csv")
    exact = table(folder / f"{name}_alpha{case}_exact.csv")
    y, x, alpha = data[:, 0], data[:, 1:], float(case.split("_")[0])
    w, v = np.ones(len(y)), np.ones(x.shape[1])
    if "weighted" in case:
        w, v = table(folder / f"{name}_weights.csv"), table(folder / f"{name}_penalty_factors.csv")
    # glmnet rescales the factors, and divides the ridge term by the target's deviation.
    total = alpha + (1 - alpha) / deviation(y, w / w.sum())
    fit = regress.fit(
        x,
        y,
        model="elastic-net",
        l1_ratio=alpha / total,
        lambdas=exact[:, 0] * total,
        weights=w,
        penalty_factors=v / v.mean(),
        tolerance=1e-14,
    )
    s = deviation(x, w / w.sum())
    close(fit.coefficients * s, exact[:, 2:] * s, 1e-6)
    close(fit.intercepts, exact[:, 1], 1e-6)


def test_nist_sets_keep_the_digits_of_qr(public_data):
    folder = public_data / "regress" / "nist"
    certified = list(csv.DictReader((folder / "certified.csv").read_text().splitlines()))
    sets = list(csv.DictReader((folder / "certified_summary.csv").read_text().splitlines()))
    assert len(sets) == 11
    for entry in sets:
        data = table(folder / f"{entry['dataset']}.csv")
        y, x = data[:, 0], data[:, 1:]
        if "polynomial" in entry["model"]:
            x = x ** np.arange(1, int(entry["n_parameters"]))
        intercept = entry["model"] != "no_intercept"
        rows = [row for row in certified if row["dataset"] == entry["dataset"]]
        truth, errors = (
            np.array([float(r[k]) for r in rows]) for k in ("estimate", "sd_of_estimate")
        )
        fit = regress.fit(x, y, model="ols", intercept=intercept)
        ours = np.r_[fit.intercepts, fit.coefficients[0]][-len(truth) :]
        design = np.c_[np.ones(len(y)), x][:, -len(truth) :]
        losses = []
        for seed in range(15):
            order = np.random.default_rng(seed).permutation(len(y))
            q, r = np.linalg.qr(design[order])
            losses.append(abs(scipy.linalg.solve_triangular(r, q.T @ y[order]) / truth - 1).max())
        assert abs(ours / truth - 1).max() <= 10 * max(np.median(losses), 1e-15), entry["dataset"]
        reported = np.r_[fit.summary["intercept_error"], fit.standard_errors][-len(truth) :]
        np.testing.assert_allclose(reported, errors, rtol=1e-6, atol=0 if errors.any() else 1e-8)
        assert fit.r_squared[0] == pytest.approx(float(entry["r_squared"]), rel=1e-8)
        assert fit.summary["residual_sd"] == pytest.approx(float(entry["residual_sd"]), 1e-6, 1e-8)


@SHAPES
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", ["ridge", "lasso", "elastic-net"])
def test_certificate_holds_in_every_layout(instruction_set, shape, layout, model):
    x, y, _ = planted(*shape)
    x = LAYOUTS[layout](np.where(x > -0.3, x * np.linspace(0.5, 4, shape[1]), 0))
    w = np.random.default_rng(1).random(len(y))
    fit = regress.fit(x, y, model=model, weights=w, lambda_count=21)
    true_gaps = gaps(fit, x, y, w)
    assert true_gaps.max() <= 1e-6
    np.testing.assert_allclose(fit.gaps, true_gaps, atol=1e-10)


@pytest.mark.parametrize(
    ("shape", "model"),
    [
        ((700, 900), "lasso"),
        ((700, 900), "elastic-net"),
        ((90, 1500), "ridge"),
        ((2500, 700), "lasso"),
    ],
)
def test_certificate_holds_on_larger_problems(shape, model):
    x, y, _ = planted(*shape, count=40, noise=5)
    fit = regress.fit(x, y, model=model, lambda_count=30)
    assert gaps(fit, x, y).max() <= 1e-6
    alone = regress.fit(x, y, model=model, lambdas=fit.lambdas[-1], threads=1)
    assert gaps(alone, x, y).max() <= 1e-6


@pytest.mark.parametrize("name", ["knex", "agaricus"])
def test_real_sparse_files(public_data, name):
    from sklearn.datasets import load_svmlight_file

    path = public_data / "regress" / f"{name}.libsvm"
    x, y = load_svmlight_file(path)
    assert gaps(regress.fit(path, lambda_count=12), x, y).max() <= 1e-6
    design = np.c_[np.ones(len(y)), x.toarray()]
    close(regress.fit(path, model="ols").predict(path), design @ np.linalg.lstsq(design, y)[0])


@SHAPES
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_factors_of_zero_and_infinity(shape, standardize, intercept):
    x, y, _ = planted(*shape)
    x, factors = 3 * x + 1, np.r_[0, 0, np.inf, np.linspace(0.5, 2, shape[1] - 3)]
    options = {"standardize": standardize, "intercept": intercept}
    fit = regress.fit(x, y + 4, penalty_factors=factors, **options)
    assert gaps(fit, x, y + 4, factors=factors, **options).max() <= 1e-6
    assert fit.coefficients[:, :2].all()
    assert not fit.coefficients[:, 2].any()
    assert abs(fit.coefficients[0, 3:]).max() < 1e-12 < abs(fit.coefficients[1, 3:]).max()


@pytest.mark.parametrize("solver", ["auto", "jacobi"])
def test_bounds_match_bounded_least_squares(solver):
    x, y, _ = planted(80, 12)
    options = {"lower": 0, "upper": 1.2, "intercept": False, "standardize": False, "solver": solver}
    expected = scipy.optimize.lsq_linear(x, y, (0, 1.2), method="bvls").x
    close(regress.fit(x, y, model="ols", tolerance=1e-12, **options).coefficients[0], expected)
    stacked = np.r_[x, (80 * 0.3) ** 0.5 * np.eye(12)], np.r_[y, np.zeros(12)]
    ridge = regress.fit(x, y, model="ridge", lambdas=0.3, tolerance=1e-14, **options)
    close(ridge.coefficients[0], scipy.optimize.lsq_linear(*stacked, (0, 1.2), "bvls").x, 1e-6)


def test_positive_wide_lasso_matches_scikit_learn():
    from sklearn.linear_model import Lasso

    x, y, _ = planted(43, 150)
    peer = Lasso(0.1, positive=True, tol=1e-13, max_iter=100000).fit(x, y)
    close(regress.fit(x, y, lambdas=0.1, lower=0, standardize=False).coefficients[0], peer.coef_)


@SHAPES
@STORED
@pytest.mark.parametrize("model", ["ols", "lasso", "adaptive-elastic-net"])
def test_cross_validation_equals_separate_fits(shape, stored, model):
    x, y, _ = planted(*shape)
    w, ids = 0.5 + np.random.default_rng(2).random(len(y)), np.arange(len(y)) % 4
    options = {"model": model, "tolerance": 1e-13}
    if "adaptive" in model:
        options["pilot_lambda"] = 0.1
    fit = regress.cv(stored(x), y, weights=w, fold_ids=ids, lambda_count=15, **options)
    if model != "ols":
        options["lambdas"] = fit.lambdas
    errors, shares = [], np.bincount(ids, w) / w.sum()
    for held in ids == np.arange(4)[:, None]:
        part = regress.fit(x[~held], y[~held], weights=w[~held], **options)
        misses = y[held, None] - part.intercepts - x[held] @ part.coefficients.T
        errors.append(np.average(misses**2, 0, w[held]))
    mean = shares @ errors
    spread = np.sqrt(shares @ (errors - mean) ** 2 / 3)
    close(fit.cv.errors[0], mean, 1e-5)
    close(fit.cv.standard_errors[0], spread, 1e-5)
    assert fit.cv.index_min == mean.argmin()
    assert fit.cv.index_1se == np.argmax(mean <= (mean + spread)[mean.argmin()])


def test_cross_validation_chooses_the_ratio_whatever_the_threads():
    x, y, _ = planted(120, 300)
    one, two = (
        regress.cv(x, y, model="elastic-net", l1_ratio=[0.1, 1], lambda_count=20, threads=t)
        for t in (1, 2)
    )
    assert one.l1_ratio == 1
    assert one.cv.errors[1].min() < one.cv.errors[0].min()
    close(one.cv.errors, two.cv.errors, 1e-12)


def test_leave_one_out():
    x, y, _ = planted(70, 5)
    design = np.c_[np.ones(70), x]
    hat = design @ np.linalg.pinv(design)
    expected = np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2)
    close(regress.cv(x, y, model="ridge", lambdas=0, folds=70).cv.errors, expected)


@pytest.mark.parametrize("model", ["adaptive-lasso", "adaptive-elastic-net", "gaenet"])
def test_planted_support_is_recovered_where_the_lasso_over_selects(model):
    x, y, b = planted(300, 60, count=6)
    lasso = regress.cv(x, y)
    assert np.count_nonzero(lasso.coefficients[lasso.cv.index_min]) > 10
    fit = regress.cv(x, y, model=model, lambda_count=40)
    assert np.array_equal(fit.coefficients[fit.cv.index_1se] != 0, b != 0)


def test_adaptive_weights_follow_their_formula():
    x, y, _ = planted(100, 20)
    pilot = regress.fit(x, y, model="elastic-net", lambdas=0.2).coefficients[0]
    fit = regress.fit(x, y, model="adaptive-elastic-net", pilot_lambda=0.2, gamma=1.5)
    close(fit.adaptive_weights, (abs(pilot) * x.std(0) / y.std() + 1 / 100) ** -1.5)
    assert gaps(fit, x, y).max() <= 1e-6


@SHAPES
def test_gaenet_is_stationary(shape):
    x, y, _ = planted(*shape)
    fit = regress.fit(x, y, model="gaenet", lambda2=0.01, lambda_count=16)
    z, theta = (x - x.mean(0)) / x.std(0), 1e-4 * y.var()
    assert fit.coefficients[-1].any()
    for lam, b in zip(fit.lambdas, fit.coefficients * x.std(0), strict=True):
        penalty = 2 * lam * fit.adaptive_weights * theta * b / (theta + b**2) ** 2 + 0.02 * b
        slope = z.T @ (y - z @ b) / len(y) - penalty
        assert abs(slope[b != 0]).max(initial=0) <= 1e-6 * y.std()


@pytest.mark.parametrize(
    "model", ["ols", "ridge", "lasso", "elastic-net", "adaptive-lasso", "adaptive-elastic-net"]
)
def test_jacobi_solver_agrees(model):
    x, y, _ = planted(200, 10)
    x += 2 * x[:, :1]
    options = {"model": model, "tolerance": 1e-11, "lambda_count": 10, "folds": 3}
    jacobi = regress.fit(x, y, solver="jacobi", **options)
    assert jacobi.summary["method"] == "jacobi"
    close(jacobi.coefficients, regress.fit(x, y, **options).coefficients, 1e-4)


@pytest.mark.parametrize("options", [{"solver": "jacobi"}, {"model": "gaenet"}])
def test_divergence_is_never_returned(options):
    x, y, _ = planted(200, 10)
    with pytest.raises(ConvergenceError, match="diverges"):
        regress.fit(x + 2 * x[:, :1], y, omega=2 / 3, **options)
    with pytest.raises(ConvergenceError, match="max-iterations"):
        regress.fit(x + 2 * x[:, :1], y, max_iterations=2, **options)


def test_jacobi_solver_on_a_working_set():
    x, y, _ = planted(43, 150)
    assert gaps(regress.fit(x, y, solver="jacobi", lambda_count=20), x, y).max() <= 1e-6


def test_toy_ridge():
    centred = TOY - TOY.mean(0)
    expected = np.linalg.solve(centred.T @ centred / 4 + np.eye(2), centred.T @ TOY_Y / 4)
    fit = regress.fit(TOY, TOY_Y, model="ridge", lambdas=1, standardize=False)
    close(fit.coefficients[0], expected, 1e-11)


@STORED
@pytest.mark.parametrize("model", ["ols", "ridge", "lasso"])
@pytest.mark.parametrize("extra", [0, 9], ids=["tall", "wide"])
def test_huge_offset_leaves_the_slopes(stored, model, extra):
    x = np.c_[TOY, np.random.default_rng(0).integers(0, 9, (4, extra))]
    shifted = x + 1e9 * (np.arange(x.shape[1]) == 1)
    fits = [regress.fit(stored(data), TOY_Y, model=model).coefficients for data in (shifted, x)]
    close(*fits, 1e-8)


@SHAPES
@pytest.mark.parametrize("model", ["ols", "ridge", "lasso", "adaptive-lasso", "gaenet"])
def test_constant_target_gives_the_intercept(shape, model):
    fit = regress.cv(planted(*shape)[0], np.full(shape[0], 0.1), model=model, lambda_count=5)
    assert not fit.coefficients.any()
    assert (fit.intercepts == 0.1).all()


@SHAPES
@STORED
@pytest.mark.parametrize("model", ["ols", "ridge", "lasso"])
def test_constant_column_gets_zero(shape, stored, model):
    x, y, _ = planted(*shape)
    x[:, 3] = 0.1
    fit = regress.fit(stored(x), y, model=model, weights=np.linspace(0.1, 3, len(y)))
    assert np.isfinite(fit.coefficients).all()
    assert not fit.coefficients[:, 3].any()


@SHAPES
def test_identical_columns_share(shape):
    x, y, b = planted(*shape)
    j = abs(b).argmax()
    fit = regress.fit(np.c_[x, x[:, j]], y, model="elastic-net")
    close(fit.coefficients[:, -1], fit.coefficients[:, j], 1e-6)


def test_rank_deficient_least_squares():
    x, y, _ = planted(50, 6)
    fit = regress.fit(np.c_[x, x[:, 0] - x[:, 1]], y, model="ols")
    close(fit.coefficients[0], np.r_[np.linalg.lstsq(np.c_[x, np.ones(50)], y)[0][:6], 0], 1e-12)
    assert fit.summary["rank"] == 7
    assert np.isnan(fit.standard_errors).tolist() == [False] * 6 + [True]


@pytest.mark.parametrize("model", ["lasso", "adaptive-lasso"])
def test_integer_weights_are_repeated_rows(model):
    x, y, _ = planted(30, 40)
    w, ids = np.arange(30) % 4, np.arange(30) % 5
    weighted = regress.fit(x, y, model=model, weights=w, fold_ids=ids)
    repeated = regress.fit(x.repeat(w, 0), y.repeat(w), model=model, fold_ids=ids.repeat(w))
    close(weighted.lambdas, repeated.lambdas)
    close(weighted.coefficients, repeated.coefficients, 1e-6)


@pytest.mark.parametrize("model", ["ols", "lasso"])
def test_many_float32_rows(model):
    x, y, _ = planted(500_000, 6)
    narrow = regress.fit((x + 3).astype(np.float32), y.astype(np.float32), model=model)
    close(narrow.coefficients, regress.fit(x + 3, y, model=model).coefficients, 2e-7)


def test_adaptive_lasso_ignores_the_units_of_the_target():
    x, y, _ = planted(100, 30)
    plain, scaled = (regress.cv(x, y * unit, model="adaptive-lasso") for unit in (1, 1e-6))
    assert plain.cv.index_min == scaled.cv.index_min
    assert np.array_equal(plain.coefficients[1:] != 0, scaled.coefficients[1:] != 0)


@SHAPES
@STORED
@pytest.mark.parametrize("model", ["ols", "lasso"])
def test_bad_numbers_are_located(shape, stored, model):
    x, y, _ = planted(*shape)
    with pytest.raises(InputError, match="row 3 of the weights is negative"):
        regress.fit(stored(x), y, model=model, weights=np.where(np.arange(len(y)) == 2, -1, 1))
    x[6, 4] = np.inf
    with pytest.raises(InputError, match="row 7, column 5 of the data is infinite"):
        regress.fit(stored(x), y, model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lambdas": [1, -1]}, "--lambda must"),
        ({"l1_ratio": 0.5}, "applies only"),
        ({"model": "elastic-net", "l1_ratio": 2}, "from 0 to 1"),
        ({"model": "logistic"}, "must be one of"),
        ({"penalty_factors": [1, 2, 3]}, "3 values"),
        ({"lower": 1}, "at most 0"),
        ({"folds": 5}, "number of rows"),
        ({"weights": [0, 0, 0, 0]}, "all zero"),
        ({"tolerance": 0}, "--tolerance"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        regress.cv(TOY, TOY_Y, **options)


@pytest.mark.parametrize("model", ["ridge", "elastic-net", "adaptive-elastic-net"])
def test_default_cv_is_free_of_the_targets_units(model):
    x, y, _ = planted(200, 10)
    best = regress.cv(x, y, model=model, lambdas=np.geomspace(1e2, 1e-8, 200)).cv.errors.min()
    for unit in (1, 1e3, 1e6):
        fit = regress.cv(x, unit * y, model=model)
        assert len(fit.lambdas) == 100
        assert fit.cv.errors.min() / unit**2 < 1.06 * best


def test_default_ridge_cv_reaches_the_least_error():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 3))
    y = x @ [1, 2, 3] + 0.01 * rng.standard_normal(2000)
    for units in ([1, 1, 1], [1e5, 1, 1]):
        fit = regress.cv(x * units, y, model="ridge", standardize=False)
        close(fit.coefficients[fit.cv.index_min] * units, np.array([1, 2, 3]), 1e-3)
    x, y, _ = planted(60, 55, noise=3)
    usual, small = (regress.cv(x, unit * y, model="ridge").cv.errors.min() for unit in (1, 1e-8))
    assert small * 1e16 == pytest.approx(usual, rel=0.02)


def test_cv_keeps_a_grid_that_serves_or_was_asked_for():
    x, y, _ = planted(200, 10)
    for target, options in [(y, {}), (1e3 * y, {"lambda_min_ratio": 1e-4})]:
        fits = [job(x, target, model="elastic-net", **options) for job in (regress.fit, regress.cv)]
        close(fits[0].lambdas, fits[1].lambdas)


def test_sparse_data_with_an_unpenalised_year():
    rng = np.random.default_rng(0)
    x = sparse.random(300, 1000, 0.05, random_state=1).toarray()
    x[:, 0], x[:, 1] = rng.integers(2015, 2025, 300), rng.normal(50, 10, 300)
    y = 3 * x[:, 5] + 0.1 * x[:, 0] + rng.standard_normal(300)
    factors = np.r_[0, 0, np.ones(998)]
    options = {"penalty_factors": factors, "max_iterations": 3000, "lambda_count": 20}
    fit = regress.fit(sparse.csr_array(x), y, **options)
    assert gaps(fit, x, y, factors=factors).max() < 2e-6


@STORED
@pytest.mark.parametrize("offset", [0, 100])
def test_rank_deficiency_in_float32(stored, offset):
    x, y, _ = planted(100, 5)
    x = np.c_[x + offset, x[:, 0] - x[:, 1], x[:, 2] + 1e-3 * np.sin(np.arange(100))].astype("f4")
    fit = regress.fit(stored(x), y, model="ols")
    kept = np.c_[np.ones(100), np.delete(x, 5, 1)]
    close(fit.coefficients[0], np.insert(np.linalg.lstsq(kept, y)[0][1:], 5, 0))


def test_gaenet_with_a_tiny_target():
    x, y, _ = planted(100, 5)
    usual, tiny = (
        regress.fit(x, unit * y, model="gaenet", max_iterations=1000) for unit in (1, 1e-100)
    )
    close(tiny.coefficients * 1e100, usual.coefficients, 1e-4)


def test_a_wider_grid_with_bounds_and_columns_of_many_sizes():
    rng = np.random.default_rng(334)
    rng.integers(6)
    x = rng.standard_normal((25, 80))
    rng.integers(8)
    x *= 10 ** rng.uniform(-4, 5, 80)
    rng.random()
    y = (x / x.std(0))[:, :3] @ [1, -2, 0.5] + rng.standard_normal(25)
    options = {"model": "ridge", "standardize": False, "lower": 0}
    usual = regress.cv(x, y, lambda_min_ratio=1e-2, **options)
    assert regress.cv(x, y, **options).cv.errors.min() < 0.9 * usual.cv.errors.min()


def test_a_wider_grid_with_a_noiseless_target():
    rng = np.random.default_rng(410)
    rng.integers(6)
    x = rng.standard_normal((40, 30))
    rng.integers(8)
    x *= 10 ** rng.uniform(-4, 5, 30)
    y = ((x - x.mean(0)) / x.std(0))[:, :3] @ [1, -2, 0.5] + 5
    options = {"model": "ridge", "standardize": False}
    usual = regress.cv(x, y, lambda_min_ratio=1e-4, **options)
    assert regress.cv(x, y, **options).cv.errors.min() < 0.1 * usual.cv.errors.min()


@pytest.mark.parametrize("shape", [(60, 60), (90, 30)], ids=["square", "tall"])
def test_large_offsets_without_an_intercept_reach_the_optimum(shape):
    # The gap is ill-conditioned here, so the objective is compared with that of an SVD solve.
    rows, columns = shape
    x, y, _ = planted(rows, columns)
    x += np.geomspace(1e5, 1e6, columns)
    lambdas = np.geomspace(1, 1e-4, 16)
    fit = regress.fit(x, y, model="ridge", intercept=False, standardize=False, lambdas=lambdas)
    target = np.r_[y, np.zeros(columns)]
    for lam, b in zip(lambdas, fit.coefficients, strict=True):
        a = np.r_[x, np.sqrt(rows * lam) * np.eye(columns)]
        best = np.linalg.lstsq(a, target)[0]
        ours, least = (np.sum((a.astype(np.longdouble) @ c - target) ** 2) for c in (b, best))
        assert ours <= (1 + 1e-6) * least


def test_a_gap_that_rounding_makes_meaningless_is_refused():
    x, y, _ = planted(60, 60)
    x += np.geomspace(1e7, 3e7, 60)
    with pytest.raises(ConvergenceError, match="too nearly dependent"):
        regress.fit(x, y, model="ridge", intercept=False, standardize=False, lambdas=[1e-5])


def test_a_wider_grid_that_cannot_be_certified_is_cut_back():
    x, y, _ = planted(40, 36)
    x[:, 18:] += np.geomspace(2e6, 3e6, 18)
    x[:, 0] *= 1e-3
    options = {"model": "ridge", "intercept": False, "standardize": False, "lambda_count": 16}
    usual, fit = regress.cv(x, y, lambda_min_ratio=1e-4, **options), regress.cv(x, y, **options)
    assert fit.lambdas[-1] > 10 * 1e-4 * np.mean(x[:, 0] ** 2)
    assert fit.cv.errors.min() < 0.7 * usual.cv.errors.min()
