import csv
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sparse
from sklearn import linear_model
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from regress_oracle import planted
from skerry import InputError, regress

CLEAN = """y,dose,site,age
1.5,0.25,north,31
2.25,0.5,south,45
3.5,1.25,north,28
2.75,1.5,east,52
5.5,2.25,south,39
4.25,2.5,east,60
6.75,3.5,north,41
7.5,3.75,south,35
"""


def table(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


def write(text, name="data.csv"):
    Path(name).write_bytes(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Trial 7, first arm\n\n" + CLEAN.replace("45\n", "45\n\n,,,\n"),
        "Trial 7,,,\n" + CLEAN,
        CLEAN.replace("\n", ",\n"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    ],
)
def test_tables_as_people_save_them(program, text):
    write(text)
    program("regress fit data.csv --target y --model ols -o out")
    rows = [line.split(",") for line in CLEAN.splitlines()[1:]]
    x = np.array([[1, float(r[1]), r[2] == "north", r[2] == "south", float(r[3])] for r in rows])
    expected = np.linalg.lstsq(x, [float(row[0]) for row in rows])[0]
    np.testing.assert_allclose(table("out/path.csv")[0], np.r_[0, expected], rtol=1e-10)
    assert (
        Path("out/path.csv")
        .read_text()
        .startswith("lambda,intercept,dose,site=north,site=south,age\n")
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("28", "NA", "row 3 (line 4), column 'age'"),
        ("28", "", "row 3 (line 4), column 'age'"),
        ("28", "old", "row 3 (line 4), column 'age'"),
        ("28", "inf", "row 3 (line 4), column 'age'"),
        ("south,45", ",45", "row 2 (line 3), column 'site'"),
        ("south,45", "South,45", "spell them alike"),
        (",28", "", "line 4"),
        ("28", '"1,028"', "thousands"),
        ("28", '"28', "never closed"),
        ("age", "dose", "two columns"),
        ("y,", "z,", "neither a file nor a column"),
    ],
)
def test_bad_cells_are_located(program, old, new, message):
    write(CLEAN.replace(old, new))
    assert message in program.fails("regress fit data.csv --target y -o out")


def test_identifiers_and_negative_weights(program):
    lines = CLEAN.replace("28", "-28").splitlines()
    write("".join(f"{line},id{i or ''}\n" for i, line in enumerate(lines)))
    assert "identifiers" in program.fails("regress fit data.csv --target y -o out")
    command = "regress fit data.csv --target y --drop id -o out"
    assert "row 3 (line 4), column 'age'" in program.fails(command, "--weights age")
    assert program(command)["features"] == 5


def test_cross_validate_then_predict(program):
    write(CLEAN)
    summary = program("regress cv data.csv --target y --folds 4 -o out --plot cv.png")
    assert Path("cv.png").read_bytes().startswith(b"\x89PNG")
    path, curve = table("out/path.csv"), table("out/cv.csv")
    assert summary["cv"]["lambda_min"] == curve[curve[:, 2].argmin(), 0]
    write("age,site,dose\n30,south,2\n", "new.csv")
    for option, index in [
        ("", curve[:, 2].argmin()),
        (f"--lambda {path[7, 0]}", 7),
        ("--lambda 1se", summary["cv"]["index_1se"]),
    ]:
        program("regress predict out/model.json new.csv -o p.csv", option)
        assert table("p.csv")[0, 0] == pytest.approx(path[index, 1:] @ [1, 2, 0, 0, 1, 30])
    write("age,site,dose\n30,south,2\n30,west,2\n", "new.csv")
    assert "row 2 (line 3), column 'site'" in program.fails("regress predict out new.csv -o q.csv")
    program("regress fit data.csv --target y -o plain")
    assert "--lambda" in program.fails("regress predict plain data.csv -o q.csv")
    assert "nearest" in program.fails("regress predict plain data.csv --lambda 99 -o q.csv")
    program.fails("regress predict out data.csv -o data.csv")


def test_a_rerun_removes_only_its_own_outdated_tables(program):
    write(CLEAN)
    program("regress cv data.csv --target y -o out")
    write("mine", "out/coefficients.csv")
    program("regress fit data.csv --target y -o out")
    assert {path.name for path in Path("out").iterdir()} == {
        "coefficients.csv",
        "model.json",
        "path.csv",
    }


def test_model_format_1(program):
    model = {
        "format": "skerry-regression",
        "format_version": 1,
        "features": 2,
        "schema": {
            "first_index": 1,
            "columns": [
                {"name": "dose"},
                {"name": "site", "levels": ["east", "north"], "baseline": True},
            ],
        },
        "lambdas": [0.5],
        "intercepts": [1],
        "coefficients": [{"indices": [0, 1], "values": [2, 10]}],
    }
    write("site,dose\nnorth,3\neast,1\n")
    write(json.dumps(model), "model.json")
    assert regress.predict("model.json", "data.csv").tolist() == [17, 3]
    for text, message in [(json.dumps(model | {"format_version": 2}), "later"), ("{", "damaged")]:
        write(text, "model.json")
        assert message in program.fails("regress predict model.json data.csv -o p.csv")


@pytest.mark.parametrize("name", ["cv", "ols"])
def test_models_stored_by_version_1(name):
    stored = Path(__file__).parent / "stored"
    data = pd.read_csv(io.StringIO(CLEAN))
    expected = json.loads((stored / "regression_1_predictions.json").read_text())[name]
    for at, values in expected.items():
        predictions = regress.predict(stored / f"regression_1_{name}.json", data, at)
        np.testing.assert_allclose(predictions, values, rtol=1e-13)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_a_plain_column_has_its_provenance_beside_it(program, name):
    write(CLEAN)
    write("4,1\n1,3\n", "a.csv")
    write("5\n4\n", "b.csv")
    program("regress cv data.csv --target y -o out")
    for command, option, column in [
        ("predict out data.csv --lambda 1se", {"lambda": "1se"}, "prediction"),
        ("solve a.csv b.csv --omega 0.5", {"omega": 0.5}, "x"),
    ]:
        summary = program(f"regress {command} --seed 3 -o {name}")
        record = json.loads(Path(f"{name}.json").read_text())
        assert (record["version"], record["seed"]) == (summary["version"], 3)
        assert record["options"].items() >= option.items()
        assert pd.read_csv(name)[column].shape == (summary["rows"],)
    Path("out/model.json").rename("q.csv.json")
    assert "overwrite" in program.fails("regress predict q.csv.json data.csv -o q.csv")


def test_names_stay_text(program):
    write(CLEAN.replace("dose", '"=SUM(A1,""x"")"').replace("age", "@a_{\\b^"))
    program("regress fit data.csv --target y -o out --plot path.png")
    header = next(csv.reader(Path("out/path.csv").read_text().splitlines()))
    assert (header[2], header[-1]) == ('\'=SUM(A1,"x")', "'@a_{\\b^")


def test_libsvm(program):
    write("1 1:1 3:2\n2 2:1 # note\n4 3:1 1:2\n3 2:2\n7 1:1 2:1\n", "a.libsvm")
    program("regress fit a.libsvm --model ols -o out")
    x = [[1, 1, 0, 2], [1, 0, 1, 0], [1, 2, 0, 1], [1, 0, 2, 0], [1, 1, 1, 0]]
    b = np.linalg.lstsq(x, [1, 2, 4, 3, 7])[0]
    write("0 2:3\n", "new.libsvm")
    assert regress.predict("out", "new.libsvm") == pytest.approx(b[0] + 3 * b[2])
    write("1 1:1\n2 2:x\n", "a.libsvm")
    assert "line 2" in program.fails("regress fit a.libsvm -o bad")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("shape", "model"), [((9001, 30), "ols"), ((9001, 30), "lasso"), ((200, 900), "lasso")]
)
def test_streaming_gives_the_same_fit(program, order, shape, model):
    x, y, _ = planted(*shape)
    np.save("x.npy", np.asarray(x, order=order))
    np.save("y.npy", y)
    program(
        f"regress cv x.npy --target y.npy --model {model} --memory-limit 2M -o out",
        "--folds 3 --lambda-count 10 --tolerance 1e-10",
    )
    fit = regress.cv(x, y, model=model, folds=3, lambda_count=10, tolerance=1e-10)
    np.testing.assert_allclose(table("out/path.csv")[:, 2:], fit.coefficients, atol=1e-7)
    np.testing.assert_allclose(table("out/cv.csv")[:, 2], fit.cv.errors[0], rtol=1e-7)
    np.testing.assert_allclose(
        regress.predict("out", "x.npy", memory_limit="2M"), fit.predict(x), atol=1e-6
    )


def test_data_frames_match_files(program):
    write(CLEAN)
    frame = pd.read_csv("data.csv")
    fit = regress.cv(frame, "y")
    assert fit.names == ["dose", "site=east", "site=north", "site=south", "age"]
    assert np.array_equal(fit.coefficients, regress.cv("data.csv", "y").coefficients)
    assert np.array_equal(fit.predict(frame[["age", "site", "dose"]]), fit.predict("data.csv"))
    coded = frame.assign(site=[1, 2, 1, 0, 2, 0, 1, 2])
    for other in (
        regress.cv(coded, "y", categorical=["site"]),
        regress.cv(coded.astype({"site": "category"}), "y"),
    ):
        assert np.array_equal(other.predict(coded), fit.predict(frame))
    frame.loc[2, "dose"] = np.nan
    with pytest.raises(InputError, match="row 3, column 'dose'"):
        regress.fit(frame, "y")


def test_demo(program):
    lasso, *adaptive = program("demo regress -o demo")["models"]
    assert lasso["false"] > 0
    assert [(model["true"], model["false"]) for model in adaptive] == [(8, 0), (8, 0)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("suffix", ["", "CV"])
@pytest.mark.parametrize(
    "name", ["LeastSquares", "Ridge", "Lasso", "ElasticNet", "AdaptiveLasso", "AdaptiveElasticNet"]
)
def test_estimator_checks(name, suffix):
    results = check_estimator(getattr(regress, name + suffix)())
    assert sum(result["status"] == "passed" for result in results) > 40


def test_estimators_match_scikit_learn():
    x, y, _ = planted(90, 25)
    frame = pd.DataFrame(x).add_prefix("gene")
    options = {"alphas": np.geomspace(1, 0.01, 9), "cv": KFold(3), "l1_ratio": [0.3, 0.9]}
    ours = make_pipeline(StandardScaler(), regress.ElasticNetCV(**options)).fit(frame, y)
    peer = make_pipeline(StandardScaler(), linear_model.ElasticNetCV(tol=1e-12, **options))
    ours = pickle.loads(pickle.dumps(ours))
    np.testing.assert_allclose(ours.predict(frame), peer.fit(frame, y).predict(frame), atol=1e-5)
    lasso = regress.Lasso(0.1).fit(sparse.coo_array(x), y)
    np.testing.assert_allclose(
        lasso.coef_, linear_model.Lasso(0.1, tol=1e-12).fit(x, y).coef_, atol=1e-7
    )
