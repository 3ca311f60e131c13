"""What workbooks, Parquet, statistical packages and archives hold beyond plain cells."""

import re
import zipfile
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from openpyxl.worksheet.table import Table
from pandas.testing import assert_frame_equal

from pystan_mix.tables import Encoder, Gauge, choose_columns, read_table, sources, split_target
from pystan_mix.tables import workbook as workbooks

FRAME = pd.DataFrame({"x": [1.5, np.nan, 4.0], "town": ["Oslo", "Lima", "Oslo"], "y": [3.0, 1, 9]})


def encoded(frame, name):
    return Encoder.fit(frame[[name]], "box").transform(frame)[:, 0]


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, change(data))


def test_merged_cells_hold_their_value_throughout_but_a_title_stays_one(workbook):
    def merge(sheet):
        for cells in ("A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "B5:C5", "D5:D6"):
            sheet.merge_cells(cells)

    rows = [["Trial"], ["site", "t", None, "y"], [None, "min", "max"]]
    rows += [["north", 1, 2, 3], [None, 4, None, 6], ["south", 7, 8]]
    assert read_table(workbook(merge, Data=rows)).to_dict("list") == {
        "site": ["north", "north", "south"],
        "min": [1, 4, 7],
        "max": [2, 4, 8],
        "y": [3, 6, 6],
    }


@pytest.mark.parametrize("stored", [b"<v/>", b"<v>0</v>"])
def test_a_formula_without_a_result_is_refused_if_its_column_is_used(workbook, stored):
    path = workbook(Data=[["x", "twice", "y"], *([k, f"=2*A{k + 1}", 7 % k] for k in range(1, 6))])
    rewrite(path, lambda xml: re.sub(rb"<v ?/>|<v></v>", stored, xml))
    frame = read_table(path)
    assert Encoder.fit(frame[["x"]], "box").width == 1
    for use in (lambda: Encoder.fit(frame, "box"), lambda: split_target(frame, "twice")):
        with pytest.raises(ValueError, match=r"'twice'.*row 1.*formula.*save it again"):
            use()


def test_a_formula_with_a_result_is_that_result(workbook):
    path = workbook(Data=[["x", "twice"], [1, "=2*A2"], [5, "=2*A3"]])
    rewrite(path, lambda xml: re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", xml))
    assert read_table(path)["twice"].tolist() == [2, 2]


@pytest.mark.parametrize("last", [[3, 4], ["=SUM(A2:A4)", "=SUBTOTAL(101,B2:B4)"]])
def test_a_row_that_the_workbook_calls_a_total_is_skipped_whatever_it_holds(workbook, last):
    def declare(sheet):
        if last == [3, 4]:
            sheet.add_table(Table(displayName="Sales", ref="A1:B5", totalsRowCount=1))

    with pytest.warns(UserWarning, match="row 5 of the sheet"):
        frame = read_table(workbook(declare, Data=[["x", "y"], [1, 5], [7, 2], [4, 4], last]))
    assert frame["x"].tolist() == [1, 7, 4]


@pytest.mark.parametrize("kind", [lambda h: timedelta(hours=5 * h), lambda h: time(2 * h, 30)])
def test_a_workbooks_durations_and_times_are_measurements(workbook, kind):
    frame = read_table(workbook(Data=[["t", "y"], *([kind(h), h % 3] for h in range(11))]))
    np.testing.assert_allclose(encoded(frame, "t"), np.linspace(-1, 1, 11), atol=1e-12)


def test_a_sheet_with_too_many_rows_is_refused_before_it_is_parsed(workbook, monkeypatch):
    path = workbook(Data=[["x"], *([k] for k in range(30))])
    monkeypatch.setattr(workbooks, "MAX_SHEET_ROWS", 20)
    monkeypatch.setattr("openpyxl.load_workbook", None)
    with pytest.raises(ValueError, match=r"too many rows.*CSV"):
        read_table(path)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-01-01", periods=3),
        pd.period_range("2024-01-01", periods=3, freq="D"),
        pd.Index([0.5, 1.0, 1.5]),
        pd.RangeIndex(2001, 2004, name="year"),
        pd.Index([10, 20, 30], name="dose"),
    ],
)
def test_a_parquet_index_that_measures_something_is_a_column(tmp_path, index):
    FRAME.set_axis(index).to_parquet(tmp_path / "t.parquet")
    frame = read_table(tmp_path / "t.parquet")
    assert encoded(frame, index.name or "unnamed 1").tolist() == [-1, 0, 1]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_text_is_known_by_its_content(tmp_path, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    if suffix == "zst":
        with pa.output_stream(path) as stream:
            stream.write(FRAME.to_csv(index=False).encode())
    else:
        FRAME.to_csv(path, index=False)
    assert_frame_equal(read_table(path := path.rename(tmp_path / "table")), FRAME)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="again"):
        read_table(path)


@pytest.mark.parametrize(
    "write", [pyreadstat.write_dta, pyreadstat.write_sav, pyreadstat.write_xport]
)
def test_the_files_of_statistical_packages(tmp_path, write):
    write(FRAME, str(path := tmp_path / "table"))
    assert_frame_equal(read_table(path), FRAME)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"not a whole (Stata|SPSS|SAS) file"):
        read_table(path)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_are_levels_but_a_few_do_not_turn_numbers_into_levels(tmp_path, write):
    frame = pd.DataFrame({"arm": [1, 2, 3] * 10, "age": [99, *range(20, 49)]})
    labels = {"arm": {1: "10", 2: "placebo"}, "age": {99: "refused"}}
    write(frame, str(path := tmp_path / "table"), variable_value_labels=labels)
    read = read_table(path)
    assert Encoder.fit(read[["arm"]], "box").levels() == {"10", "placebo", "3"}
    with pytest.raises(ValueError, match=r"'refused' in row 1.*--missing"):
        Encoder.fit(read, "box")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_gauge_stops_the_reading_at_the_limit_and_counts_only_what_is_fitted(
    tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr(sources, "BATCH_CELLS", 400)
    row = np.arange(5000)
    frame = pd.DataFrame({"id": row, "x": row % 7, "one": 1, "y": np.where(row % 2, row, np.nan)})
    getattr(frame, f"to_{suffix}")(path := tmp_path / "table", index=False)
    seen = []

    def check(rows, inputs):
        seen.append((rows, inputs))
        if rows > 500:
            raise ValueError("Too many.")

    with pytest.raises(ValueError, match=r"not read to its end.*Too many"):
        read_table(path, watch=Gauge(lambda names: choose_columns(names, "y", [], []), check))
    assert (500 < seen[-1][0] <= 550, seen[-1][1]) == (True, 1)
