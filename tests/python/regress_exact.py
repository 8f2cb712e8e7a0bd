"""The regression optimum in 90-digit arithmetic, and problems that strain float64."""

from decimal import Decimal, localcontext

import numpy as np

exact = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])
TINY = Decimal("1e-55")


def solve(a, b):
    """Elimination without pivots, for a positive semi-definite matrix."""
    m = np.column_stack([a + np.diag([TINY] * len(b)), b])
    for i in range(len(b)):
        m[i, i:] /= m[i, i]
        m[i + 1 :, i:] -= np.outer(m[i + 1 :, i], m[i, i:])
    for i in reversed(range(len(b))):
        m[:i, -1] -= m[:i, i] * m[i, -1]
    return m[:, -1]


def minimise(gram, c, l1, lower, b):
    """An active-set method for b·G b / 2 - c·b + l1·|b|, with `lower` 0 or None."""
    signs = np.array([(v > 0) - (v < 0) for v in b])
    for _ in range(50 * len(b)):
        face = np.flatnonzero(signs)
        step = solve(gram[np.ix_(face, face)], (c - gram @ b - l1 * signs)[face])
        edges = [
            (-b[j] / d, j)
            for j, d in zip(face, step, strict=True)
            if d * signs[j] < 0 and (l1[j] > 0 or lower == 0)
        ]
        length, leaving = min([(Decimal(1), -1), *edges])
        b[face] += length * step
        if leaving >= 0:
            b[leaving], signs[leaving] = Decimal(0), 0
            continue
        slope = c - gram @ b
        pull = np.where(signs == 0, (slope if lower == 0 else abs(slope)) - l1, 0)
        if pull.max() < 1e-35 * float(abs(c).max()):
            return b
        signs[pull.argmax()] = 1 if slope[pull.argmax()] > 0 else -1
    raise AssertionError("the oracle did not converge")


def excesses(fit, x, y, options, points):
    """How far each point's objective is above the optimum, over that objective, after taking off
    the documented floor of 1e-16 of the target's variance."""
    with localcontext(prec=90):
        x, y, n = exact(x), exact(y), len(y)
        deviations = np.sqrt(((x - x.sum(0) / n) ** 2).sum(0) / n)
        z, t = (x - x.sum(0) / n, y - y.sum() / n) if options["intercept"] else (x, y)
        norms = np.sqrt((z**2).sum(0) / n)
        z = z / norms
        unit = (deviations if options["standardize"] else 1) / norms
        factors, ratio = exact(options.get("penalty_factors", 1)), Decimal(fit.l1_ratio)
        by_rows = ratio == 0 and x.shape[1] > 10 * n
        gram = (z / (factors * unit**2)) @ z.T if by_rows else z.T @ z / n
        result = []
        for point in points:
            lam = Decimal(fit.lambdas[point])
            l1, l2 = lam * ratio * factors * unit, lam * (1 - ratio) * factors * unit**2
            b = exact(fit.coefficients[point]) * norms
            if by_rows:
                best = z.T @ solve(gram / lam / n + np.eye(n, dtype=int), t) / l2 / n
            else:
                best = minimise(gram + np.diag(l2), z.T @ t / n, l1, options.get("lower"), b.copy())
            r, least = y - Decimal(fit.intercepts[point]) - x @ (b / norms), t - z @ best
            reached = r @ r / (2 * n) + l1 @ abs(b) + l2 @ b**2 / 2
            optimum = least @ least / (2 * n) + l1 @ abs(best) + l2 @ best**2 / 2
            result.append(float((reached - optimum - y.var() / 10**16) / reached))
        return np.array(result)


def strained(seed, shape):
    """Columns with wild units, offsets and near copies, and options for them."""
    rng = np.random.default_rng(seed)
    rows, columns = shape
    x = rng.standard_normal(shape) + rng.choice([0, 1, 10]) * rng.standard_normal((rows, 1))
    y = x[:, :3] @ rng.standard_normal(3) + rng.choice([0, 1e-4, 1, 1]) * rng.standard_normal(rows)
    if rng.random() < 0.4:
        x[:, 1] = x[:, 0] + 10 ** rng.uniform(-9, -2) * x[:, 1]
    if rng.random() < 0.5:
        x += (rng.random(columns) < rng.choice([0.2, 1])) * 10 ** rng.uniform(0, rng.choice([4, 8]))
    if rng.random() < 0.6:
        x *= 10 ** (rng.choice([2, 4, 7]) * rng.uniform(-1, 1, columns))
    y = (y + rng.choice([0, 0, 100])) * 10 ** rng.uniform(-6, 6)
    options = {
        "model": str(rng.choice(["lasso", "elastic-net", "ridge"])),
        "standardize": bool(rng.random() < 0.5),
        "intercept": bool(rng.random() < 0.6),
        "lambda_count": 16,
        "lambda_min_ratio": float(rng.choice([1e-2, 1e-4, 1e-4, 1e-8, 1e-12])),
        "threads": 1,
    }
    if columns > 10 * rows:
        options["model"] = "ridge"
    elif rng.random() < 0.25:
        options["penalty_factors"] = 1.0 * (np.arange(columns) > 1)
    elif rng.random() < 0.15:
        options["lower"] = 0
    return x, y, options
