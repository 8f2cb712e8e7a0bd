import numpy as np
import pytest
import scipy.sparse as sparse
from sklearn.datasets import dump_svmlight_file

from regress_oracle import planted

slow = pytest.mark.slow


def definite(size, dtype=float):
    u = np.random.default_rng(0).standard_normal((size, 20)).astype(dtype)
    a = u @ u.T
    a[np.diag_indices(size)] += size / 8
    return a


def save_system(a):
    np.save("a.npy", a)
    np.save("b.npy", np.cos(np.arange(len(a))))


def residual():
    a, b, x = (np.load(f"{name}.npy") for name in "abx")
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.mark.parametrize(
    ("size", "ranks", "device", "skew"),
    [
        (531, 3, "cuda", False),
        (20, 3, "cpu", True),
        pytest.param(531, 2, "cpu", False, marks=slow),
        pytest.param(20, 3, "cuda", True, marks=slow),
    ],
)
def test_solve(program, size, ranks, device, skew):
    a = definite(size)
    if skew:
        # Dominant by columns only.
        a = (a + np.diag(abs(a).sum(0))) * np.geomspace(1, 100, size)
    save_system(np.asfortranarray(a))
    command = "regress solve a.npy b.npy --tolerance 1e-11 -o x.npy"
    alone = program(command)
    summary = program.on_ranks(ranks)(command, "--device", device)
    assert (summary["ranks"], summary["symmetric"]) == (ranks, not skew)
    assert summary["iterations"] == pytest.approx(alone["iterations"], rel=0.1)
    assert residual() <= 1e-11


def test_several_ranks_solve_what_one_cannot_hold(program):
    save_system(definite(1700))
    command = "regress solve a.npy b.npy --memory-limit 2M -o x.npy"
    assert "more MPI ranks" in program.fails(command)
    program.on_ranks(2)(command)
    assert residual() <= 1e-6


@slow
def test_ranks_with_unequal_memory_agree_on_the_method(program):
    # Streamed, this shape takes a Gram matrix; held in memory, it does not.
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.random((40000, 1200), np.float32))
    np.save("y.npy", rng.random(40000))
    cap_one = ["sh", "-c", '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || ulimit -d 600000; exec "$0" "$@"']
    unequal = type(program)([*program.on_ranks(2).launcher, *cap_one])
    command = "regress fit x.npy --target y.npy --lambda 0.1 --threads 1 -o fit"
    assert (program(command)["method"], unequal(command)["method"]) == ("working-set", "gram")


@slow
@pytest.mark.parametrize("command", ["solve a.npy b.npy -o x.npy", "cv a.npy --target b.npy -o f"])
def test_each_rank_holds_only_its_rows(program, command):
    tall = command.startswith("cv")
    save_system(planted(500000, 80)[0] if tall else definite(9000, np.float32))
    peaks = []
    for ranks in (1, 3):
        launcher = ["/usr/bin/time", "--format=%M", *program.on_ranks(ranks).launcher]
        result = type(program)(launcher).run("regress", command)
        assert result.returncode == 0, result.stderr
        peaks.append(int(result.stderr.split()[-1]))
    assert peaks[1] < 0.5 * peaks[0]


def expect_same_fit(program, ranks, command, device="cpu"):
    command = f"regress cv {command} --lambda-count 12 --tolerance 1e-12"
    alone = program(command, "-o one")
    summary = program.on_ranks(ranks)(command, "-o many --device", device)
    assert (summary["ranks"], summary["method"]) == (ranks, alone["method"])
    for name in ("path.csv", "cv.csv"):
        one, many = (np.loadtxt(f"{f}/{name}", delimiter=",", skiprows=1) for f in ("one", "many"))
        np.testing.assert_allclose(many, one, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    ("shape", "ranks", "options", "device"),
    [
        ((1003, 20), 3, "--model adaptive-elastic-net --l1-ratio 0.3,0.9", "cpu"),
        ((9001, 20), 2, "--memory-limit 2M", "cuda"),
        ((30, 200), 3, "--folds 2 --model adaptive-lasso", "cuda"),
        pytest.param((20, 5), 3, "--model gaenet --folds 2", "cuda", marks=slow),
        pytest.param((200, 5), 2, "--folds 70", "cpu", marks=slow),
        pytest.param((200, 5), 2, "--model ols", "cpu", marks=slow),
    ],
)
def test_cross_validation(program, shape, ranks, options, device):
    x, y, _ = planted(*shape)
    for name, values in (("x", x), ("y", y), ("w", 1 + np.cos(y))):
        np.save(name, values)
    expect_same_fit(program, ranks, f"x.npy --target y.npy --weights w.npy {options}", device)


@pytest.mark.parametrize("name", ["x.svm", pytest.param("x.csv", marks=slow)])
def test_text(program, name):
    x, y, _ = planted(300, 10)
    dump_svmlight_file(sparse.csr_matrix(x * (x > 0.5)), y, "x.svm")
    np.savetxt("x.csv", np.c_[y, x], delimiter=",")
    expect_same_fit(program, 2, name + (" --target x1" if name == "x.csv" else ""))


def test_ranks_cut_back_a_grid_together(program):
    x, y, _ = planted(40, 36)
    x[:, 18:] += np.geomspace(2e6, 3e6, 18)
    x[:, 0] *= 1e-3
    np.save("x", x)
    np.save("y", y)
    options = "--model ridge --no-intercept --no-standardize --lambda-count 16"
    command = f"regress cv x.npy --target y.npy {options} -o fit"
    alone, shared = program(command), program.on_ranks(3)(command)
    assert shared["lambdas"] == pytest.approx(alone["lambdas"])
    assert shared["cv"]["error_min"] == pytest.approx(alone["cv"]["error_min"])


def test_a_bad_number_in_one_ranks_rows(program):
    x, y, _ = planted(200, 5)
    x[100, 3] = np.inf
    np.save("x", x)
    np.save("y", y)
    message = program.on_ranks(2).fails("regress fit x.npy --target y.npy -o fit")
    assert message.count("error") == message.count("row 101, column 4") == 1


@slow
def test_a_fold_that_fails_on_one_rank(program):
    # Only the second fold's fit has two columns so alike that it needs many steps.
    x, y, _ = planted(60, 5)
    folds = np.arange(60) % 2
    x[folds == 0, 1] = x[folds == 0, 0] + 1e-3 * x[folds == 0, 1]
    for name, values in (("x", x), ("y", y), ("f", folds)):
        np.save(name, values)
    options = "x.npy --target y.npy --solver jacobi --lambda 1e-6 --max-iterations 400"
    program("regress fit", options, "-o fit")
    message = program.on_ranks(2).fails("regress cv", options, "--fold-ids f.npy -o cv", status=3)
    assert message.count("error") == message.count("--max-iterations") == 1
