"""Groups and a time give the same fit however they are passed, and many levels become groups."""

import numpy as np
import pandas as pd
import pytest

from pystan_mix import load
from pystan_mix.tables import Encoder
from pystan_mix.tables.uses import Use
from tests.terms.models import regressor

pytestmark = pytest.mark.filterwarnings("ignore")

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.uniform(-1, 1, 48)})
CODES = np.arange(48) % 6
LABELS = np.array(list("abcdef"))[CODES]
Y = RNG.normal(X["x"] + RNG.normal(0, 2, 6)[CODES], 0.3)
MONTHS = pd.date_range("2020-01-01", periods=48, freq="MS")
SERIES = RNG.normal(X["x"] + np.arange(48) / 10 + 2 * np.sin(np.arange(48) * np.pi / 6), 0.3)


def fitted(table, y, **keys):
    return regressor(covariance="linear", draws=16).fit(table, y, **keys)


@pytest.fixture(scope="module")
def by_name():
    return fitted(X.assign(clinic=LABELS), Y, groups="clinic")


GROUPS = {
    "a list": list(LABELS),
    "a tuple": tuple(LABELS),
    "an array": LABELS,
    "a column of an array": LABELS[:, None],
    "whole numbers": CODES,
    "floats": CODES + 0.5,
    "a series with another index": pd.Series(LABELS, index=np.arange(48)[::-1], name="clinic"),
    "a data frame": pd.DataFrame({"clinic": LABELS}),
    "a category with an unused level": pd.Categorical(LABELS, list("abcdefz")),
    "periods": pd.period_range("2020", periods=6, freq="M")[CODES],
    "dates in a zone": pd.date_range("2020", periods=6, tz="Asia/Tokyo")[CODES],
}


@pytest.mark.parametrize("given", GROUPS)
def test_groups_as_values_are_groups_by_name(by_name, given):
    model = fitted(X, Y, groups=GROUPS[given])
    expected = by_name.predict(X.assign(clinic=LABELS))
    assert model.predict(X, groups=GROUPS[given]) == pytest.approx(expected, abs=1e-3)


def test_named_groups_add_a_term_and_may_be_given_again_by_keyword(by_name):
    assert by_name.formula_ == "f(.) + (1 | clinic)"
    known = by_name.predict(X.assign(clinic=LABELS))
    assert np.std(Y - known) < 0.4
    assert np.array_equal(by_name.predict(X, groups=LABELS), known)
    assert np.array_equal(by_name.predict(X.assign(site=LABELS), groups="site"), known)
    assert np.allclose(by_name.predict(X), by_name.predict(X.assign(clinic="new")))


def test_an_array_takes_groups_as_values_and_not_by_name(by_name):
    array = X.to_numpy()
    model = fitted(array, Y, groups=LABELS)
    expected = by_name.predict(X, groups=LABELS)
    assert model.predict(array, groups=LABELS) == pytest.approx(expected, abs=1e-3)
    with pytest.raises(ValueError, match="names a column, but X is an array"):
        fitted(array, Y, groups="clinic")


def test_several_groups_by_name_as_a_frame_and_as_an_array():
    both = pd.DataFrame({"clinic": LABELS, "rater": np.arange(48) // 12})
    named = fitted(X.join(both), Y, groups=["clinic", "rater"])
    assert named.formula_ == "f(.) + (1 | clinic) + (1 | rater)"
    expected = named.predict(X.join(both))
    assert np.array_equal(named.predict(X, groups=both[["rater", "clinic"]]), expected)
    for groups in (both, both.to_numpy()):
        found = fitted(X, Y, groups=groups).predict(X, groups=groups)
        assert found == pytest.approx(expected, abs=1e-3)


@pytest.fixture(scope="module")
def forecast():
    table = X.assign(month=MONTHS)
    model = fitted(table[:42], SERIES[:42], time="month")
    assert 'season(month, "year")' in model.formula_
    return model.predict(table[42:])


TIMES = {
    "an index": MONTHS,
    "an array": MONTHS.to_numpy(),
    "a list of dates": list(MONTHS.date),
    "text": list(MONTHS.strftime("%Y-%m-%d")),
    "a data frame": pd.DataFrame({"month": MONTHS}),
    "a category": pd.Categorical(MONTHS),
    "periods": MONTHS.to_period("M"),
    "dates in a zone": MONTHS.tz_localize("America/New_York"),
}


@pytest.mark.parametrize("given", TIMES)
def test_a_time_as_values_is_a_time_by_name(forecast, given):
    times = TIMES[given]
    array = X.to_numpy()
    model = fitted(array[:42], SERIES[:42], time=times[:42])
    # A tenth of the noise allows for the hours by which a zone moves each date.
    assert model.predict(array[42:], time=times[42:]) == pytest.approx(forecast, abs=0.03)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"groups": LABELS[:5]}, r"groups has shape \(5,\), but X has 48 rows"),
        ({"groups": "clinik"}, "no column 'clinik'"),
        ({"groups": ["a"] * 48}, "groups is the same in every row"),
        ({"groups": [None, *LABELS[1:]]}, "groups is missing in row 0"),
        ({"groups": [[1, 2], [3]] * 24}, "groups .* one value for each row"),
        ({"groups": pd.DataFrame({"a": CODES, "b": 1})}, "'b' has 1 group"),
        ({"time": np.c_[CODES, CODES]}, "time has shape"),
        ({"time": MONTHS.where(CODES != 2)}, "time is missing in row 2"),
        ({"time": "x", "groups": "x"}, "'x' is both the time and the groups"),
    ],
)
def test_bad_groups_and_times_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        fitted(X, Y, **keys)


def towns(count):
    return pd.DataFrame({"town": [f"town {row % count}" for row in range(3 * count)]})


@pytest.mark.parametrize(
    ("count", "uses", "kind", "width"),
    [
        (100, {"town": Use()}, "category", 100),
        (101, {"town": Use()}, "groups", 0),
        (101, None, "category", 101),
        (600, {"town": Use()}, "groups", 0),
    ],
)
def test_many_levels_become_groups_only_where_uses_are_given(count, uses, kind, width):
    encoder = Encoder.from_json(Encoder.fit(towns(count), "box", uses).to_json())
    assert (encoder.columns[0].kind, encoder.width) == (kind, width)


def test_a_category_of_600_levels_gets_group_effects(tmp_path):
    rng = np.random.default_rng(1)
    table = towns(600).assign(x=rng.normal(size=1800))
    y = rng.normal(table["x"] + np.tile(rng.normal(0, 2, 600), 3), 0.5)
    fitted(table, y).save(tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert model.formula_ == "f(.) + (1 | town)"
    spread = model.coefficients().loc["sd(town)", "mean"]
    assert spread == pytest.approx(2, rel=4 / np.sqrt(2 * 600))
    assert np.std(y - model.predict(table)) < 0.5
