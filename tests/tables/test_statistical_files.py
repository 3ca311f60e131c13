"""In Stata, SPSS and SAS files a label names a code, and a format says what a number stands for."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from pystan_mix.tables import Encoder, TableOptions, read_table
from pystan_mix.tables.classes import to_classes, to_known_classes
from pystan_mix.tables.target import to_codes, to_row_values, to_target

pytestmark = pytest.mark.filterwarnings("error")
labelled = pytest.mark.parametrize("kind", ["dta", "sav"])
GRADES = {1: "low", 2: "mid", 3: "high"}


@pytest.fixture
def stored(tmp_path):
    """Save a column v, and read it again."""

    def stored(kind, values, labels=None, shown_as=None, trained=None, about=None, **options):
        about = dict(about or {})
        if labels:
            about["variable_value_labels"] = {"v": labels}
        if shown_as:
            about["variable_format"] = {"v": shown_as}
        path = tmp_path / "table"
        getattr(pyreadstat, f"write_{kind}")(pd.DataFrame({"v": values}), str(path), **about)
        return read_table(path, TableOptions(**options), trained=trained)

    return stored


def fitted(frame):
    return Encoder.from_json(Encoder.fit(frame, "box").to_json())


@labelled
@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 0, 0, 0, 1, 2, 7], {0: "None"}),
        ([0, 5000, 5100, 5200], {0: "No income"}),
        ([0, 1, 2], {0: "None", 2: "Two or more"}),
        ([1, 2, 3, 99], {99: "99 or more"}),
        ([1, 2, 3, 4, 5], {1: "Declined sharply", 3: "Same", 5: "Grew"}),
        ([-2, -1, 0, 1, 2], {-2: "Against", 2: "For"}),
        ([1, 2, 3, 4], {1: "1", 2: "2", 3: "3", 4: "Four or more"}),
    ],
)
def test_a_number_with_a_few_labels_is_still_that_number(stored, kind, values, labels):
    assert stored(kind, values, labels)["v"].tolist() == values


@labelled
@pytest.mark.parametrize(
    ("code", "label"), [(6, "Don't know"), (99, "Weiß nicht"), (-1, "[-1] keine Angabe")]
)
def test_a_code_for_no_answer_is_never_used_as_a_number(stored, kind, code, label):
    values = [code, 0, 1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match=r"in row 1.*--missing"):
        fitted(stored(kind, values, {code: label}))
    for mark in (str(code), f"{code}.0", label.upper()):
        found = stored(kind, values, {code: label}, missing=(mark,))["v"]
        np.testing.assert_array_equal(found, [np.nan, *values[1:]])


@labelled
def test_levels_keep_the_order_of_their_codes_and_lose_a_missing_one(stored, kind):
    frame = stored(kind, [3, 9, 1, 2, np.nan], GRADES | {9: "other"}, missing=("9",))
    assert fitted(frame).codings["v"].levels == ["low", "mid", "high"]
    classes = to_classes(frame["v"], ordinal=True)
    assert (classes.cat.ordered, classes.cat.codes.tolist()) == (True, [2, -1, 0, 1, -1])
    for levels in ("3,2,1", "high,mid,low"):
        assert to_classes(frame["v"], [levels]).cat.categories.tolist() == ["high", "mid", "low"]


@pytest.mark.parametrize("measure", ["ordinal", "nominal"])
def test_spss_says_whether_the_order_is_one_of_rank(stored, measure):
    frame = stored("sav", [1, 2, 3], GRADES, about={"variable_measure": {"v": measure}})
    assert to_classes(frame["v"]).cat.ordered == (measure == "ordinal")


@labelled
def test_every_code_is_a_class_whatever_its_label(stored, kind):
    labels = {0: "None", 1: "NA", 2: "other", 3: "other", 4: "Other"}
    found = to_classes(stored(kind, [0, 1, 2, 3, 4], labels)["v"])
    assert found.tolist() == ["None", "NA", "other (2)", "other (3)", "Other"]


@labelled
def test_codes_serve_where_numbers_are_needed(stored, kind):
    column = stored(kind, [1, 0, 1], {0: "failed", 1: "running"})["v"]
    assert column.tolist() == ["running", "failed", "running"]
    for numbers in (to_codes(column), to_row_values(column), to_target(column)):
        assert numbers.tolist() == [1, 0, 1]
    assert to_known_classes(column, [0, 1]).tolist() == [1, 0, 1]
    assert to_row_values(stored(kind, [1, 2], {1: "yes", 2: "no"})["v"]).tolist() == [1, 0]


def test_text_codes_have_labels_too(stored):
    frame = stored("sav", ["m", "f", "x", ""], {"f": "woman", "m": "man"}, missing=("x",))
    assert frame["v"].cat.codes.tolist() == [1, 0, -1, -1]
    assert fitted(frame).codings["v"].codes == ["f", "m"]


@labelled
def test_new_rows_may_hold_labels_or_codes(stored, save, kind):
    encoder = fitted(stored(kind, [1, 2, 3], GRADES))
    for new in (
        stored(kind, [3, 1], GRADES, trained=encoder),
        stored(kind, [3, 1], trained=encoder),
        stored(kind, [1, 2], {1: "high", 2: "low"}, trained=encoder),
        read_table(save("v\n3\nlow\n"), trained=encoder),
    ):
        assert encoder.transform(new).tolist() == [[-1, -1, 1], [1, -1, -1]]


def test_the_model_settles_whether_a_code_is_a_number(stored):
    number = fitted(stored("dta", [0, 1, 2, 4], {0: "None"}))
    assert number.transform(stored("dta", [0], {0: "None"}, trained=number)).item() == -1
    assert number.transform(stored("dta", [4], shown_as="%tm", trained=number)).item() == 1
    codes = fitted(stored("dta", [1, 2], categorical=("v",)))
    assert codes.levels() == {"1", "2"}
    assert codes.transform(stored("dta", [2], GRADES, trained=codes)).item() == 1


SPSS_1970 = 141_428 * 86_400  # seconds from 14 October 1582


@pytest.mark.parametrize(
    ("kind", "shown_as", "number", "meant"),
    [
        *[("dta", form, 366, "1961-01-01") for form in ("%td", "%tdDD/NN/CCYY", "%-td", "%dM_d")],
        ("dta", "%tw", 53, "1961-01-08"),
        ("dta", "%tm", -1, "1959-12-01"),
        ("dta", "%tqCCYY!qq", 5, "1961-04-01"),
        ("dta", "%th", 3, "1961-07-01"),
        ("dta", "%tcDDmonCCYY_HH:MM", 90_000_000, "1960-01-02 01:00"),
        ("dta", "%tcHH:MM", 7305 * 864e5 + 366 * 864e5, "1981-01-01"),
        *[("sav", form, SPSS_1970, "1970-01-01") for form in ("ADATE10", "MOYR8", "QYR8")],
        ("sav", "DATETIME23.2", SPSS_1970 + 0.5, "1970-01-01 00:00:00.5"),
        *[("xport", form, 31, "1960-02-01") for form in ("DATE9.", "MONYY7.", "E8601DA10.")],
        *[("xport", form, 3600, "1960-01-01 01:00") for form in ("DATETIME20.", "DTDATE9.")],
    ],
)
def test_dates_in_every_format(stored, kind, shown_as, number, meant):
    found = stored(kind, [number, np.nan], shown_as=shown_as)["v"]
    assert found.tolist() == [pd.Timestamp(meant), pd.NaT]


@pytest.mark.parametrize(
    ("kind", "shown_as", "per_hour"),
    [
        ("dta", "%tcHH:MM:SS", 3.6e6),
        ("sav", "TIME8", 3600),
        ("sav", "DTIME11", 3600),
        ("xport", "TIME8.", 3600),
        ("xport", "HHMM5.", 3600),
    ],
)
def test_durations_do_not_wrap(stored, kind, shown_as, per_hour):
    hours = np.array([-2, 0.5, 24, 1000])
    found = stored(kind, hours * per_hour, shown_as=shown_as)["v"]
    assert (found / pd.Timedelta(hours=1)).tolist() == hours.tolist()


@pytest.mark.parametrize(
    ("kind", "shown_as"), [("dta", "%ty"), ("sav", "MONTH3"), ("dta", "%9.0g")]
)
def test_other_formats_leave_numbers(stored, kind, shown_as):
    assert stored(kind, [3.0, 11], shown_as=shown_as)["v"].tolist() == [3, 11]


@pytest.mark.parametrize("shown_as", ["%td", "%tm"])
@pytest.mark.parametrize("wild", [99_999_999, 1e300])
def test_a_date_out_of_range_matters_only_if_it_is_used(stored, shown_as, wild):
    values = [0, 1, wild, 2]
    frame = stored("dta", values, shown_as=shown_as)
    with pytest.raises(ValueError, match=r"'v' has .* in row 3.*not a date.*--missing"):
        fitted(frame)
    found = stored("dta", values, shown_as=shown_as, missing=(str(wild),))["v"]
    assert (found[0], found[2]) == (pd.Timestamp("1960-01-01"), pd.NaT)


@pytest.mark.parametrize("encoding", ["cp1252", "latin_1"])
def test_a_file_that_states_no_encoding_takes_the_option(tmp_path, encoding):
    path = tmp_path / "towns.xpt"
    pyreadstat.write_xport(pd.DataFrame({"town": ["Malm~", "Lund"]}), str(path))
    path.write_bytes(path.read_bytes().replace(b"Malm~", "Malmö".encode(encoding)))
    assert read_table(path, TableOptions(encoding=encoding))["town"].tolist() == ["Malmö", "Lund"]
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path)
