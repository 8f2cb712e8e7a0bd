import numpy as np
import pytest

from skerry import ConvergenceError, InputError, regress

STORAGES = ["f8", "bf16", "f16", "f32", "f64"]


def definite(size, condition):
    rng = np.random.default_rng(0)
    q = np.linalg.qr(rng.standard_normal((size, size)))[0]
    return (q * np.geomspace(1, condition, size)) @ q.T, rng.standard_normal(size)


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("symmetric", [True, False])
def test_every_storage_meets_the_tolerance(instruction_set, storage, symmetric):
    a, b = definite(77, 4)
    if not symmetric:
        a = np.random.default_rng(1).random((77, 77)) - 0.3
        a += np.diag(1.2 * abs(a).sum(1) * (-1) ** np.arange(77))
    result = regress.solve(a, b, storage, tolerance=1e-12)
    assert residual(a, result.x, b) <= 1e-12
    assert (result.storage, result.summary["symmetric"]) == (storage, symmetric)


def test_storage_widens_when_refinement_stalls():
    a, b = definite(60, 1e5)
    result = regress.solve(a, b, "f8")
    assert residual(a, result.x, b) <= 1e-6
    assert result.storage in ("f32", "f64")


def test_threads_order_and_streaming_change_nothing(program):
    u = np.random.default_rng(0).standard_normal((1601, 30))
    a, b = (u @ u.T + 200 * np.eye(1601)).astype(np.float32), u[:, 0] + 1
    expected = regress.solve(a, b, threads=1).x
    assert residual(a, expected, b) <= 1e-6
    assert np.array_equal(regress.solve(a, b, threads=2).x, expected)
    np.save("a.npy", np.asfortranarray(a))
    np.savetxt("b.txt", b)
    program("regress solve a.npy b.txt --memory-limit 4M -o x.npy")
    np.testing.assert_allclose(np.load("x.npy"), expected, atol=1e-8)
    assert "--memory-limit" in program.fails("regress solve a.npy b.txt --memory-limit 1M -o y.npy")


@pytest.mark.parametrize("a", [[[1, 2], [2, 1]], [[1, 3], [0.5, 1]], [[0, 1], [1, 0]]])
def test_other_matrices_are_refused(a):
    with pytest.raises(InputError, match="neither positive definite nor diagonally dominant"):
        regress.solve(a, [1, 0])


def test_failure_is_reported():
    a = np.ones((8, 8)) + 0.1 * np.eye(8)
    with pytest.raises(ConvergenceError, match="diverges"):
        regress.solve(a, np.arange(8), omega=2 / 3)
    with pytest.raises(ConvergenceError, match="singular"):
        regress.solve([[1, -1], [-1, 1]], [1, 0], max_iterations=1000)


def test_zero_right_side():
    assert not regress.solve(np.eye(3), np.zeros(3)).x.any()


def test_dominance_by_columns():
    links = np.random.default_rng(0).random((80, 80)) ** 8
    a, b = np.eye(80) - 0.85 * (links / links.sum(1, keepdims=True)).T, np.ones(80)
    assert (abs(a).sum(1) > 2 * np.diag(a)).any()
    assert residual(a, regress.solve(a, b).x, b) <= 1e-6


def test_negative_definite_matrices():
    laplacian = 2 * np.eye(300) - np.eye(300, k=1) - np.eye(300, k=-1)
    for a, b in [(laplacian, np.ones(300)), definite(60, 1e3)]:
        assert residual(-a, regress.solve(-a, b, max_iterations=10000).x, b) <= 1e-6
    with pytest.raises(InputError, match="both signs"):
        regress.solve([[-1, -2], [-2, -1]], [1, 0])
