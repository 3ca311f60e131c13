"""A formula meets a table: what it fits, and what it refuses."""

import re

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from tests.terms.models import regressor

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
ROWS = np.arange(60)
TABLE = pd.DataFrame(
    {
        "dose": RNG.uniform(0, 4, 60),
        "age": RNG.uniform(20, 70, 60),
        "arm": np.where(ROWS % 2, "new", "old"),
        "school": ROWS // 10,
    }
)
Y = RNG.normal(2 * TABLE["dose"] + TABLE["school"], 0.3)
AWKWARD = TABLE.assign(
    months=12 * TABLE["age"],
    constant=3.0,
    town="Oslo",
    visits=ROWS % 5,
    pupil=ROWS,
    funds=TABLE["school"] ** 2 / 2,
    gappy=TABLE["school"].mask(ROWS == 7),
    empty=np.nan,
    twos=ROWS % 2 / 4,
    wild=np.where(ROWS == 3, np.inf, TABLE["dose"]),
    kind=np.where(ROWS % 2, "x", "y"),
)


def fitted(formula, table=TABLE, y=Y):
    return regressor(formula, draws=16).fit(table, y)


@pytest.mark.parametrize(
    ("formula", "inputs"),
    [
        ("f(dose, age)", ["dose", "age"]),
        ("arm + f(.) + (1 | school)", ["dose", "age"]),
        ("s(age) + offset(dose) + arm + f(.)", ["school"]),
        ("dose", []),
    ],
)
def test_the_dot_is_every_column_in_no_other_term(formula, inputs):
    assert list(fitted(formula).posterior_.encoder.output_names) == inputs


def test_a_left_side_names_the_target_and_other_columns_are_not_needed():
    model = fitted("score ~ dose", TABLE.assign(score=Y), None)
    assert model.formula_ == "dose"
    assert np.array_equal(model.predict(TABLE[["dose"]]), fitted("dose").predict(TABLE))


def test_the_intercept_alone_is_the_mean():
    assert fitted("1").predict(TABLE[:1]) == pytest.approx(Y.mean(), abs=Y.std() / 60)


@pytest.mark.parametrize(
    "names",
    [("km/h", "größe (cm)", "臂", "école/lycée"), ("a:b", "noise", "x[1]", "chain")],
    ids=["slashes and accents", "names like our own"],
)
def test_odd_names_change_no_number_and_are_saved(names, tmp_path):
    template = "s(`{0}`) + `{1}` + `{2}` + (1 + `{0}` | `{3}`)"
    table = TABLE.set_axis(names, axis=1)
    fitted(template.format(*names), table).save(tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    plain = fitted(template.format(*TABLE.columns))
    assert loaded.predict(table) == pytest.approx(plain.predict(TABLE))
    lines = loaded.coefficients()
    assert {f"{names[2]}[old]", f"sd({names[0]} | {names[3]})"} <= set(lines.index)
    assert np.allclose(lines, plain.coefficients())
    assert len(loaded.group_effects(names[3])) == 12


REFUSALS = {
    "dosage": "'dosage'",
    "spline(age)": "no function 'spline'",
    "age + months": "cannot identify the formula's term 'months'",
    "arm + kind": "cannot identify the formula's term 'kind[y]'",
    "dose + constant": "'constant'",
    "dose + town": "'town'",
    "dose + empty": "'empty'",
    "I(0 * dose)": "'I(0 * dose)', which is the same in every row",
    "(1 | town)": "'town' has 1 group",
    "(1 | pupil)": "cannot identify (1 | pupil)",
    "(1 + funds | school)": "the slope of 'funds'",
    "(1 | school) + (1 + dose | school)": "cannot identify sd(school)",
    "school + (1 | school)": "'school' marks groups",
    "(1 | gappy)": "(1 | gappy) is missing in row 7",
    "log(visits)": "log(visits) is no finite number where visits is 0",
    "offset(gappy)": "gappy is missing",
    "wild": "wild",
    "s(arm)": "'arm' is a category",
    "s(twos)": "cannot identify s(twos)",
    "increasing(dose) + dose": "increasing(dose) would not be monotone",
    "season(visits, 1)": "cannot identify season(visits, 1)",
    "season(age, 'year')": "needs dates, and 'age' has none",
    "ar(funds, by=school)": "no group has two times",
}


@pytest.mark.parametrize("formula", REFUSALS)
def test_an_error_names_what_the_table_cannot_give(formula):
    with pytest.raises(ValueError, match=re.escape(REFUSALS[formula])):
        fitted(formula, AWKWARD)


def test_a_new_row_with_a_log_of_zero_is_refused_and_a_gap_takes_the_median():
    model = fitted("log(dose)")
    with pytest.raises(ValueError, match=r"log\(dose\) is no finite number where dose is 0"):
        model.predict(pd.DataFrame({"dose": [1.0, 0.0]}))
    with pytest.warns(UserWarning, match="'dose' is missing"):
        gap, median = model.predict(pd.DataFrame({"dose": [np.nan, TABLE["dose"].median()]}))
    assert gap == pytest.approx(median)


@pytest.mark.parametrize(
    "code",
    [
        "__import__('os').system('touch ran')",
        "dose + I(__import__('os').mkdir('ran'))",
        "open('ran', 'w')",
        "{open('ran', 'w')}",
        "season(dose, open('ran', 'w'))",
        "season(dose, 2, drifts=open('ran', 'w'))",
        "`open('ran', 'w')`",
        "open('ran', 'w') ~ dose",
    ],
)
def test_code_is_refused_and_never_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="formula"):
        fitted(code)
    assert list(tmp_path.iterdir()) == []
