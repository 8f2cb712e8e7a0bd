"""Tables that could be misread, and values that a data frame and its CSV spell differently."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skerry import InputError, regress

ROWS = "2,4\n3,1\n4,7\n5,3\n6,2\n"
OLS = "regress fit data.csv --model ols -o out"


def write(text):
    Path("data.csv").write_text(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,y\n1,5,2\n2,3,4\n#N/A,1,\n4,2,9\n5,7,9\n", "row 3 (line 4)"),
        ("a,b,y\n1,5,2\n2,3,4\n#N/A,1\n4,2,9\n5,7,9\n", "line 4"),
        ("a;b;y\n1.200;5;2\n950;3;4\n2.400;1;6\n800;2;9\n", "thousands"),
        ("g,y\n" + "u,1\nv,2\n" * 4 + "#VALUE!,3\n", "missing"),
        ("g,y\n" + "u,1\nv,2\n" * 4 + ".,3\n", "missing"),
        ("g,y\n" + "u,1\nv,2\n" * 4 + "-,3\n", "missing"),
        ('"a" "y"\n"1" 2 4\n"2" 3 1\n"3" 4 7\n', "--drop ''"),
        ("400,410\n" + ROWS, "--header"),
        ('g,y\n"u\nv",1\nu,2\n"v,3\nu,4\n', "line 5"),
    ],
)
def test_doubtful_tables_are_refused(program, text, message):
    write(text)
    assert message in program.fails(OLS, "--target y")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Study of growth, 2024\na,y\n" + ROWS, {}),
        ("Exported,by me\na,y\n" + ROWS, {}),
        ("a,y\n# note\n# padded note,\n" + ROWS, {}),
        ("a;y\n" + ROWS.replace(",", ".0;"), {}),
        ("# a long preamble\n" * 50 + "a\ty\n" + ROWS.replace(",", "\t"), {}),
        ("a,y,note\n" + ROWS.replace("\n", ', "a ""b"",\n\nc" \n'), {"drop": ["note"]}),
        (
            "id,a,y,note\n" + "".join(f"#1,{row},\n" for row in ROWS.split()),
            {"drop": ["id", "note"]},
        ),
        ("a,y\n" + "".join(f"r{row[0]},{row}\n" for row in ROWS.split()), {"drop": [""]}),
        ("400,410\n" + ROWS, {"header": True, "target": "410"}),
        (ROWS.replace("\n", ",u\n"), {"header": False, "target": "x2", "drop": ["x3"]}),
    ],
)
def test_every_row_is_read_once(program, text, options):
    write(text)
    fit = regress.fit("data.csv", model="ols", **{"target": "y"} | options)
    expected = np.polyfit([2, 3, 4, 5, 6], [4, 1, 7, 3, 2], 1)
    np.testing.assert_allclose([fit.coefficients[0, 0], fit.intercepts[0]], expected)


def test_header_options(program):
    write("400,410\n" + ROWS)
    assert program(OLS, "--header --target 410")["rows"] == 5
    write(ROWS.replace("\n", ",u\n"))
    assert program(OLS, "--no-header --target x2 --drop x3")["rows"] == 5
    write("1,NA\n" + ROWS)
    assert "row 1 (line 1), column 'x2'" in program.fails(OLS, "--target x1")


def test_predictions_never_shift(program):
    write("a,y\n" + ROWS)
    program(OLS, "--target y")
    write("a,b\n5,1\n,\n5,1\n")
    assert "line 3" in program.fails("regress predict out data.csv -o p.csv")
    write("a,b\n5,1\n5,1\n,\n")
    assert program("regress predict out data.csv -o p.csv")["rows"] == 2


@pytest.mark.parametrize(
    ("values", "categorical"),
    [(pd.Categorical(["01", "02"] * 4), ["g"]), ([1.0, 2.0] * 4, ["g"]), ([True, False] * 4, [])],
)
def test_a_frame_and_its_csv_agree(program, values, categorical):
    frame = pd.DataFrame({"g": values, "y": [1.0, 5] * 4})
    frame.to_csv("data.csv", index=False)
    for source in (frame, "data.csv"):
        fit = regress.fit(source, "y", model="ols", categorical=categorical)
        for new in (frame, "data.csv", frame.astype({"g": str})):
            np.testing.assert_allclose(fit.predict(new), frame["y"])


def test_fold_labels_may_be_text():
    x, y = np.arange(9.0)[:, None], np.arange(9.0) ** 2
    errors = [regress.cv(x, y, fold_ids=ids * 3).cv.errors for ids in (["a", "b", "c"], [0, 1, 2])]
    assert np.array_equal(*errors)
    with pytest.raises(InputError, match="row 3"):
        regress.cv(x, y, fold_ids=["a", "b", None] * 3)


def test_outputs_are_unambiguous(program):
    write("lambda,y\n" + ROWS)
    command = "regress fit data.csv --target y --lambda-count 5 --lambda-min-ratio 0.1"
    options = program(command, "-o out")["options"]
    assert [options[key] for key in ("lambda_count", "lambda_min_ratio", "categorical")] == [
        5,
        0.1,
        [],
    ]
    assert Path("out/path.csv").read_text().startswith("lambda,intercept,lambda (feature)\n")
    assert "different paths" in program.fails(command, "-o z.png --plot z.png")


def test_scikit_learn_is_optional():
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; sys.modules['sklearn'] = None; import skerry;"
        "from skerry import *; print(len(skerry.regress.fit([[1], [2], [4]], [1, 2, 3]).lambdas))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "100\n"
