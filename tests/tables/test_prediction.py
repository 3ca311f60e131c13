"""A file of new rows is read by what the model knows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pystan_mix.tables import Encoder, TableOptions, read_table, read_text_columns

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def trained(read):
    def trained(text, **options):
        frame = read(text, **options).drop(columns="y")
        return Encoder.from_json(Encoder.fit(frame, "box").to_json())

    return trained


@pytest.fixture
def encode(save):
    def encode(encoder, text, **options):
        options = TableOptions(keep_empty_rows=True, **options)
        frame = read_table(save(text), options, trained=encoder)
        assert read_text_columns(save(text), [], options, trained=encoder).index.equals(frame.index)
        return encoder.transform(frame)

    return encode


@pytest.mark.parametrize(
    "levels",
    [
        ["2.1", "2.10", "2.100"],
        ["007", "7", "7.0"],
        ["None", "2", "-"],
        ["NA", "EU", "null"],
        ["01/02/2024", "02/01/2024", "1e3"],
        ["Total", "Source: x", "a, b"],
    ],
)
def test_every_label_finds_its_level_alone_or_in_any_company(trained, encode, levels):
    def table(labels, **more):
        return pd.DataFrame({"x": labels, **more}).to_csv(index=False)

    encoder = trained(table(levels * 2, y=[5, 1, 4, 2, 8, 8]), categorical=("x",))
    together = encode(encoder, table(levels))
    assert sorted(together.argmax(axis=1)) == [0, 1, 2]
    assert (together.max(axis=1) == 1).all()
    for label, expected in zip(levels, together, strict=True):
        for text in (table([label]), table([label] * 2, other=""), table([label], other=1)):
            assert encode(encoder, text)[-1].tolist() == expected.tolist()


POINT, COMMA = "x,y\n0.0,1\n4.0,2\n", "x;y\n0,0;1\n4,0;2\n"


@pytest.mark.parametrize(
    ("training", "new", "value"),
    [
        (COMMA, "x\n1,234\n", 1.234),
        (COMMA, "x;z\n1,234;2\n", 1.234),
        (COMMA, "x\tz\n1,234\t2\n", 1.234),
        (COMMA, "x;z\n1.234;2\n", 1234),
        (COMMA, "x;z\n1.234;2.5\n", 1.234),
        (COMMA, "x,z\n1.234,2\n", 1.234),
        ("x;y\n0;0,5\n4;2\n", "x\n1,234\n", 1.234),
        (POINT, "x\n1,234\n", 1234),
        (POINT, "x\n1,234\n2,5\n", 1.234),
        (POINT, "x;z\n1.234;2\n", 1.234),
        (POINT, 'x,z\n1,1.234\n2,"1,5"\n', 1),
        (POINT, "Title\n\nz;x\nabc;3\n", 3),
        ("x,y\n$0,1\n$4,2\n", "x\n3\n$1\n", 3),
    ],
)
def test_the_models_decimal_mark_holds_unless_the_file_shows_another(
    trained, encode, training, new, value
):
    assert encode(trained(training), new)[0, 0] == pytest.approx(value / 2 - 1)


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (POINT, "x;z\n1,234;2\n", "--decimal"),
        (POINT, "A,,B,\nx,z,x,z\n1,2,3,4\n5,6,7,8\n", "'x' under more than one heading"),
        (POINT, "x\nabc\n1\n2\n", "'abc' in row 1"),
        (POINT, "x,z\n1,2\n3,4\nabc,5\n", "'abc' in row 3"),
        ("x,y\n$0,1\n$4,2\n", "x\n€3\n", r"unit is '\$'"),
    ],
)
def test_what_the_model_cannot_settle_is_refused(trained, encode, training, new, message):
    with pytest.raises(ValueError, match=message):
        encode(trained(training), new)


@pytest.mark.parametrize(
    ("pattern", "options", "new"),
    [
        ("%d/%m/%Y", {}, "03/09/2024"),
        ("%m/%d/%Y", {}, "09/03/2024"),
        ("%d/%m/%Y", {}, "03/09/24"),
        ("%d/%m/%Y", {}, "2024-09-03"),
        ("%d/%m/%Y", {}, "09/03/2024\n01/31/2024"),
        ("%Y%m%d", {"date_format": "%Y%m%d"}, "20240903"),
        ("%Y%m%d", {"date_format": "%Y%m%d"}, "20240903\n2024-01-31"),
    ],
)
def test_dates_are_read_in_the_models_order(trained, encode, pattern, options, new):
    days = pd.to_datetime(["2024-08-24", "2024-09-13"]).strftime(pattern)
    encoder = trained(f"day,y\n{days[0]},1\n{days[1]},2\n", **options)
    assert encode(encoder, f"day\n{new}\n")[0, 0] == pytest.approx(0)
    assert encoder.transform(pd.DataFrame({"day": new.split()}))[0, 0] == pytest.approx(0)


def test_a_two_digit_year_is_in_the_models_century():
    encoder = Encoder.fit(pd.DataFrame({"day": ["1920-01-01", "1922-01-01"]}), "box")
    assert abs(encoder.transform(pd.DataFrame({"day": ["01/01/21"]}))[0, 0]) < 0.01


@pytest.mark.parametrize("zone", ["America/New_York", "UTC-04:00"])
@pytest.mark.parametrize(
    "new", ["2024-07-01 12:00", "2024-07-01T16:00Z", pd.Timestamp("2024-07-01 12:00")]
)
def test_a_time_without_a_zone_is_in_the_models(trained, zone, new):
    times = pd.to_datetime(["2024-07-01 11:00", "2024-07-01 13:00"]).tz_localize(zone)
    frame = pd.DataFrame({"t": times, "y": [1, 2]})
    for encoder in (Encoder.fit(frame[["t"]], "box"), trained(frame.to_csv(index=False))):
        assert_allclose(encoder.transform(pd.DataFrame({"t": [new]})), [[0]], atol=1e-9)


def test_a_time_without_a_zone_is_refused_if_training_had_several(trained, encode):
    encoder = trained("t,y\n2024-01-01T00:00+01:00,1\n2024-07-01T00:00+02:00,2\n")
    assert encode(encoder, "t\n2023-12-31T23:00Z\n").tolist() == [[-1]]
    with pytest.raises(ValueError, match="no time zone"):
        encode(encoder, "t\n2024-03-01 12:00\n")


@pytest.mark.parametrize(
    ("new", "values"),
    [
        ("x\n1\n\n3\n\n", [1, 2, 3]),
        ("x\nNA\nNone\n", [2, 2]),
        ("x,z\n,\n3,\n", [2, 3]),
        ("x\n17.25\n3.5\n9.75\n11\n41.5\n", [17.25, 3.5, 9.75, 11, 41.5]),
        ("k,x\nSum,1\nTotal,3\n", [1, 3]),
    ],
)
def test_every_row_gets_an_answer(trained, encode, new, values):
    assert_allclose(encode(trained(POINT), new)[:, 0], np.array(values) / 2 - 1)


def test_a_header_of_two_rows_is_matched_whatever_columns_it_keeps(trained, encode):
    encoder = trained("t,t,y\nmin,max,y\n0,10,1\n2,30,2\n")
    assert encode(encoder, "t,t\nmax,min\n30,0\n").tolist() == [[-1, 1]]
    assert encode(encoder, "t min,t max\n0,30\n").tolist() == [[-1, 1]]
