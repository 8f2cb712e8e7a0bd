"""The regression objective and its dual, written straight from their definitions."""

import numpy as np


def planted(rows, columns, count=5, noise=1.0, seed=0):
    """AR(1) columns of correlation 0.5, a target, and the true coefficients."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = 0.5 * x[:, j - 1] + 0.75**0.5 * x[:, j]
    b = np.zeros(columns)
    b[rng.choice(columns, count, replace=False)] = rng.choice([-1, 1], count) * (
        1 + rng.random(count)
    )
    return x, x @ b + noise * rng.standard_normal(rows), b


def deviation(values, w):
    return np.sqrt(w @ (values - w @ values) ** 2)


def gaps(fit, x, y, weights=None, factors=None, standardize=True, intercept=True):
    """(primal - dual) / primal at each lambda, from the coefficients and the data alone."""
    x = np.asarray(x.todense() if hasattr(x, "todense") else x, dtype=float)
    w = np.ones(len(y)) / len(y) if weights is None else weights / np.sum(weights)
    v = np.ones(x.shape[1]) if factors is None else np.asarray(factors, dtype=float)
    u = np.ones(x.shape[1]) if fit.adaptive_weights is None else fit.adaptive_weights
    s = deviation(x, w) if standardize else np.ones(x.shape[1])
    penalised = np.isfinite(v) & (v > 0) & (s > 1e-12)
    z = x[:, penalised] / s[penalised]
    free = np.column_stack([x[:, v == 0], np.full(len(y), float(intercept))])
    result = []
    for lam, b0, b in zip(fit.lambdas, fit.intercepts, fit.coefficients, strict=True):
        r = y - b0 - x @ b
        l1 = lam * fit.l1_ratio * v[penalised] * u[penalised]
        l2 = lam * (1 - fit.l1_ratio) * v[penalised]
        scaled = (s * b)[penalised]
        primal = w @ r**2 / 2 + l1 @ abs(scaled) + l2 @ scaled**2 / 2
        # A dual point must be orthogonal to every unpenalised column.
        r = r - free @ np.linalg.lstsq(free * w[:, None] ** 0.5, r * w**0.5)[0]
        g = abs(z.T @ (w * r))
        conjugate = 0
        if fit.l1_ratio == 1:
            r = r / max(1, (g / l1).max())
        else:
            conjugate = np.sum(np.maximum(g - l1, 0) ** 2 / (2 * l2))
        result.append((primal - (w @ (r * y) - w @ r**2 / 2 - conjugate)) / primal)
    return np.array(result)
