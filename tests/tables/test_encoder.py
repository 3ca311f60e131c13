import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

from pystan_mix.tables import MAX_COLUMNS, MAX_LEVELS, Encoder

pytestmark = pytest.mark.filterwarnings("error")
scaled = pytest.mark.parametrize("style", ["box", "standard"])
every_style = pytest.mark.parametrize("style", ["box", "standard", "none"])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Dose mg": rng.normal(size=30),
            "count": pd.array([None, *range(29)], "Int64"),
            "city": ["Oslo", "Lima", "Pune"] * 10,
            "sex": ["F", "M", None] * 10,
            "smoker": [True, False] * 15,
            "zip": pd.Categorical(["007", "010"] * 15),
            "day": pd.date_range("2024-01-01", periods=30),
            "Year": range(1990, 2020),
            "PatientID": range(30),
            "code": [f"P{k}" for k in range(30)],
            "remark": [f"seen on the {k}th visit" for k in range(6)] + [None] * 24,
            "site": "A",
            "empty": np.nan,
        }
    )


def encoded(values, style="box"):
    frame = pd.DataFrame({"x": values})
    return Encoder.fit(frame, style).transform(frame)


def test_each_column_gets_its_kind_and_outputs(table):
    encoder = Encoder.fit(table, "box")
    assert [(c.kind, len(c.outputs)) for c in encoder.columns] == [
        *[("number", 1), ("number", 2), ("category", 3), ("category", 2), ("category", 1)],
        *[("category", 1), ("date", 1), ("number", 1)],
        *[("dropped", 0)] * 5,
    ]
    for column, reason in zip(
        encoder.columns[8:], ["ID", "ID", "free text", "constant", "no values"], strict=True
    ):
        assert reason in column.note
    matrix = pd.DataFrame(encoder.transform(table), columns=encoder.output_names)
    assert (matrix.min() == -1).all()
    assert (matrix.max() == 1).all()
    assert matrix["city = Lima"].tolist() == [-1, 1, -1] * 10
    assert matrix.loc[0, ["count", "count is missing"]].tolist() == [0, 1]


def test_ordinary_columns_are_plain_affine():
    X = load_diabetes().data
    box = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1
    assert_allclose(Encoder.fit(X, "box").transform(X), box, atol=1e-14)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(Encoder.fit(X, "standard").transform(X), standard, atol=1e-13)


def test_a_column_that_is_mostly_zeros_is_not_wild():
    x = np.r_[np.zeros(500), np.linspace(1, 50, 20)]
    assert_allclose(encoded(x)[:, 0], x / 25 - 1, atol=1e-14)


@scaled
@pytest.mark.parametrize("wild", [[1e3], [1e300], [-999] * 10, [-1e9, 1e9]])
@pytest.mark.parametrize("bulk", [np.linspace(0, 1, 100), np.arange(100) % 2])
def test_wild_values_leave_the_rest_affine_and_wide(style, wild, bulk):
    x = np.r_[bulk, wild]
    z = encoded(x, style)[:, 0]
    assert np.ptp(z[:100]) >= 0.5 * np.ptp(z)
    assert_allclose(z[:100], z[0] + bulk * np.ptp(z[:100]), atol=1e-12)
    assert (np.diff(z[np.argsort(x)]) >= 0).all()


@scaled
@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1.8, 32), (1, 1e6)])
def test_units_and_offsets_change_nothing(style, unit, offset):
    x = np.r_[np.random.default_rng(1).normal(size=50), 1e4, np.nan]
    assert_allclose(encoded(x * unit + offset, style), encoded(x, style), atol=1e-8)


finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(finite, min_size=1, max_size=12), st.lists(finite, min_size=1, max_size=4))
def test_any_floats_stay_in_the_box_and_any_new_ones_are_finite(train, new):
    train, new = np.c_[train], np.c_[sorted(new)]
    assert (np.abs(Encoder.fit(train, "box").transform(train, warn=False)) <= 1).all()
    for style in "box", "standard":
        z = Encoder.from_json(Encoder.fit(train, style).to_json()).transform(new, warn=False)
        assert np.isfinite(z).all()
        assert (np.diff(z, axis=0) >= 0).all()


def test_beyond_the_range_is_linear_then_finite_with_one_warning():
    encoder = Encoder.fit(np.array([[0, 0, 0], [10, 1, 1]]), "box")
    with pytest.warns(UserWarning, match="'x0' is outside.*'x2' is outside") as caught:
        z = encoder.transform(np.array([[20, 0, 1], [-100, 1, 1e300]]))
    assert len(caught) == 1
    assert z.tolist() == [[3, -1, 1], [-21, 1, 1e6]]


def test_beyond_a_wild_value_the_encoding_keeps_growing():
    encoder = Encoder.fit(np.c_[[*range(20), 1e6]], "box")
    assert encoder.transform([[1e7]], warn=False).item() > 10


def test_unseen_levels_and_new_gaps_get_a_neutral_answer(table):
    encoder = Encoder.fit(table[["city", "smoker", "Year"]], "box")
    new = pd.DataFrame({"city": ["Rome"], "smoker": [np.nan], "Year": [None]})
    with pytest.warns(UserWarning, match="'city'.*'Rome'.*'smoker' is missing.*'Year' is missing"):
        assert_allclose(encoder.transform(new), [[-1 / 3, -1 / 3, -1 / 3, 0, 0]])


@scaled
def test_each_row_is_encoded_alone_and_json_restores_it_exactly(table, style):
    encoder = Encoder.fit(table, style)
    restored = Encoder.from_json(encoder.to_json())
    assert restored.columns == encoder.columns
    rows = [restored.transform(table.iloc[[k]]) for k in range(5)]
    assert_array_equal(np.vstack(rows), encoder.transform(table)[:5])
    assert encoder.transform(table.iloc[:0]).shape == (0, encoder.width)


def test_the_saved_format_keeps_its_meaning():
    scaling = {"low": 0, "high": 100, "core_low": 0, "core_high": 2}
    scaling |= {"origin": 0, "unit": 0.5, "offset": -1}
    number = {"scaling": scaling, "fill": 1, "indicator": True, "spelling": None, "suffix": ""}
    columns = [
        {"name": "n", "coding": "number", **number},
        {"name": "d", "coding": "date", **number, "indicator": False},
        {"name": "c", "coding": "category", "levels": ["a", "b"], "indicator": False},
        {"name": "u", "coding": "unscaled", "low": 0, "high": 9},
        {"name": "gone", "coding": "dropped"},
    ]
    saved = {"by_name": True, "columns": [column | {"note": ""} for column in columns]}
    encoder = Encoder.from_json(json.dumps(saved))
    new = {"n": [None, 4], "d": "1970-01-01 00:00:02", "c": ["b", "a"], "u": 7}
    pulled_in = 2 - 1 / (1 + np.log(3))
    expected = [[0, 1, 1, 1, 7], [pulled_in, -1, 1, -1, 7]]
    assert_allclose(encoder.transform(pd.DataFrame(new)), expected)
    # The fields that the text above lacks take their defaults, and are all written.
    saved |= {"sep": None, "notes": []}
    by_name = {column["name"]: column for column in saved["columns"]}
    by_name["n"] |= {"knee": 0.0}
    by_name["d"] |= {"knee": 0.0, "zone": None}
    by_name["c"] |= {"codes": []}
    assert json.loads(encoder.to_json()) == saved
    with pytest.raises(ValueError, match="damaged"):
        Encoder.from_json('{"columns": [{}]}')


def test_columns_typed_differently_at_prediction_encode_the_same(table):
    encoder = Encoder.fit(table, "box")
    expected = encoder.transform(table)
    assert_array_equal(encoder.transform(table.astype("str")), expected)
    assert_array_equal(encoder.transform(table.to_numpy()), expected)
    retyped = table.assign(
        zip=[7.0, 10.0] * 15,
        smoker=[1, 0] * 15,
        city=" " + table["city"].str.upper(),
        day=table["day"].dt.strftime("%d/%m/%Y"),
    )
    assert_array_equal(encoder.transform(retyped), expected)
    blank = encoder.transform(table.assign(sex=np.nan, day=np.nan), warn=False)
    assert (blank[:, encoder.output_names.index("sex is missing")] == 1).all()


def test_training_text_settles_how_later_text_is_read():
    train = pd.DataFrame({"day": ["01/01/2024", "31/01/2024"], "x": ["0,5", "2,5"]})
    new = pd.DataFrame({"day": ["07/01/2024"], "x": ["1,500"]})
    assert_allclose(Encoder.fit(train, "box").transform(new), [[-0.6, 0]])


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
        pd.period_range("2024-01-01", periods=3, freq="D"),
        pd.date_range("1500-01-01", periods=3, unit="s").date,
        pd.to_timedelta([1, 2, 3], unit="h"),
        pd.array([1, 2, 3], "Float32"),
        pd.array([1, 2, 3], "int64[pyarrow]"),
        pd.array([0, 86400, 172800], "timestamp[s][pyarrow]"),
        pd.array([1, "2", 3.0], object),
    ],
)
def test_other_dtypes_are_quantities(values):
    assert_allclose(encoded(values), [[-1], [0], [1]])


def test_frames_are_matched_by_name_and_arrays_by_position(table):
    encoder = Encoder.fit(table, "box")
    shuffled = table.iloc[:, 7::-1].rename(columns={"Dose mg": " dose_MG"}).assign(extra="?")
    assert_array_equal(encoder.transform(shuffled), encoder.transform(table))
    with pytest.raises(ValueError, match="lacks 'city', 'day'"):
        encoder.transform(table.drop(columns=["city", "day"]))
    with pytest.raises(ValueError, match=r"2 features.*expecting 13"):
        encoder.transform(np.zeros((1, 2)))


@pytest.mark.parametrize("dtype", ["datetime64[D]", "timedelta64[D]"])
def test_an_array_of_times_is_refused_by_a_model_of_plain_numbers(dtype):
    days = np.arange(20)[:, None]
    times = days.astype(dtype)
    with pytest.raises(ValueError, match=r"dates or durations.*plain numbers.*Convert.*fit again"):
        Encoder.fit(days, "box").transform(times)
    assert_allclose(Encoder.fit(times, "box").transform(times), days / 9.5 - 1)
    constant = times[[0, 0]]
    assert Encoder.fit(constant, "box").transform(constant).shape == (2, 0)


def test_odd_labels_are_kept_apart():
    frame = pd.DataFrame([[0, 0, 0, 0, 1], [1, 2, 4, 8, 0]], columns=[7, "x", "x", "X", "x (2)"])
    encoder = Encoder.fit(frame, "none")
    assert encoder.output_names == ("7", "x", "x (3)", "X", "x (2)")
    assert_array_equal(encoder.transform(frame.iloc[:, [4, 3, 1, 2, 0]]), frame)
    with pytest.raises(ValueError, match="lacks 'X'"):
        encoder.transform(frame.drop(columns="X"))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[(name, "dropped") for name in ["id", "User ID", "Unnamed: 0", "Sample Number"]],
        *[(name, "number") for name in ["x", "Year", "lipid", "ACID", "price index", "NO"]],
    ],
)
def test_counting_numbers_are_an_id_only_under_such_a_name(name, kind):
    assert Encoder.fit(pd.DataFrame({name: range(9)}), "box").columns[0].kind == kind


def test_spellings_of_a_word_merge_but_short_codes_and_chosen_levels_do_not():
    assert encoded(["Male", "male ", "Male.", "Female"]).tolist() == [[1], [1], [1], [-1]]
    assert encoded(["AA", "Aa", "aa"] * 2).shape == (6, 3)
    assert encoded(pd.Categorical(["Male", "male", "NA"])).shape == (3, 3)


def test_one_value_and_gaps_leave_only_the_indicator():
    assert (
        encoded([1, np.nan, 1]).tolist() == encoded(["x", None, "x"]).tolist() == [[-1], [1], [-1]]
    )
    assert encoded([0.3, 0.1 + 0.2]).shape == (2, 0)


@pytest.mark.parametrize("values", [["1", "2", "about 3"], [*range(60), *["<0.1"] * 90]])
def test_numbers_with_stray_text_never_become_a_category(values):
    with pytest.raises(ValueError, match=r"'x' has '.*' in row \d+.*--missing.*--categorical"):
        encoded(values)


def test_a_unit_in_every_cell_is_read_and_another_unit_is_refused():
    encoder = Encoder.fit(pd.DataFrame({"x": [f"{k},5 kg" for k in range(9)]}), "box")
    assert encoder.transform(pd.DataFrame({"x": ["8,5 kg", 4.5]})).tolist() == [[1], [0]]
    with pytest.raises(ValueError, match="'3 lb' in row 1"):
        encoder.transform(pd.DataFrame({"x": ["3 lb"]}))


def test_codes_that_are_sometimes_all_digits_are_an_id():
    assert encoded([f"{'PC ' * (k % 3 == 0)}{k}" for k in range(90)]).shape == (90, 0)


@every_style
def test_infinity_is_refused_in_training_and_prediction(style):
    good, bad = np.eye(2), np.array([[0, 1], [1, -np.inf]])
    for attempt in lambda X: Encoder.fit(X, style), Encoder.fit(good, style).transform:
        with pytest.raises(ValueError, match=r"'x1' has -inf in row 2 \(index 1\).*finite"):
            attempt(bad)


def test_without_scaling_numbers_pass_through_and_nothing_else_does():
    frame = pd.DataFrame({"id": [1, 2], "same": 5.5, "flag": [True, False]})
    assert Encoder.fit(frame, "none").transform(frame).tolist() == [[1, 5.5, 1], [2, 5.5, 0]]
    for values, shown in ([1, np.nan], "NaN"), ([1, "a"], "'a'"):
        with pytest.raises(ValueError, match=f"'x' has {shown} in row 2.*scale=True"):
            encoded(values, "none")


def test_a_sweep_is_in_the_users_units_and_matches_transform(table):
    encoder = Encoder.fit(table, "standard")
    assert encoder.sweep("count", 3)[0].tolist() == [0, 14, 28]
    assert encoder.sweep("city")[0].tolist() == ["Lima", "Oslo", "Pune"]
    assert encoder.sweep("day")[0][-1] == np.datetime64("2024-01-30")
    for column in encoder.columns[:8]:
        values, outputs = encoder.sweep(column.name)
        rows = table.iloc[[0] * len(values)].assign(**{column.name: values})
        assert_array_equal(encoder.transform(rows)[:, column.outputs], outputs)
    with pytest.raises(ValueError, match="dropped"):
        encoder.sweep("site")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((2, MAX_COLUMNS + 1)), "limit is 5,000"),
        (pd.DataFrame({"c": [f"L{k}" for k in range(MAX_LEVELS + 1)] * 3}), "limit is 500"),
        (pd.DataFrame({j: pd.Categorical(range(500)) for j in range(11)}), "make 5,500 columns"),
        (np.zeros((0, 2)), "0 rows"),
        (np.zeros(3), "Reshape"),
        (np.eye(2) * 1j, "Complex"),
    ],
)
def test_limits_and_wrong_shapes_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        Encoder.fit(X, "box")


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_unskewing_takes_in_a_long_tail_and_leaves_other_columns_alone(unit):
    rng = np.random.default_rng(0)
    X = unit * np.c_[rng.lognormal(0, 1, 500), rng.normal(size=500), rng.random(500) < 0.05]
    plain, encoder = Encoder.fit(X, "box").transform(X), Encoder.fit(X, "unskewed")
    found = Encoder.from_json(encoder.to_json()).transform(X)
    assert np.array_equal(found[:, 1:], plain[:, 1:])
    assert np.array_equal(found[:, 0].argsort(), X[:, 0].argsort())
    assert (found[:, 0].min(), found[:, 0].max()) == pytest.approx((-1, 1))
    assert abs(pd.Series(found[:, 0]).skew()) < 0.3 < 2 < pd.Series(plain[:, 0]).skew()
