import csv
import io
import tracemalloc
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pystan_mix.tables import (
    Encoder,
    TableOptions,
    read_blocks,
    read_table,
    read_text_columns,
    reading,
    sources,
)

ROWS = [
    ["mois", "dose", "day", "y"],
    ["août", "1.5", "2024-01-31", "1200.5"],
    ["février", "-0.25", "2024-02-01", "980"],
    ["août", "", "2024-03-15", "12000"],
    ["décembre", "4", "2024-12-02", "-7.75"],
]
CLEAN = pd.DataFrame(
    {
        "mois": ["août", "février", "août", "décembre"],
        "dose": [1.5, -0.25, np.nan, 4],
        "day": np.array(["2024-01-31", "2024-02-01", "2024-03-15", "2024-12-02"], "datetime64[us]"),
        "y": [1200.5, 980, 12000, -7.75],
    }
)


def written(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


TEXT = written()
HEADER, BODY = TEXT.split("\n", 1)


SAVED_AS = {
    "plain": TEXT,
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "semicolons": written(delimiter=";"),
    "decimal commas": written(delimiter=";").replace(".", ","),
    "decimal commas below a title": "Essai, mai\n\n" + written(delimiter=";").replace(".", ","),
    "quoted decimal commas": written(quoting=csv.QUOTE_ALL).replace(".", ","),
    "windows": written(lineterminator="\r\n"),
    "old mac": written(lineterminator="\r"),
    "spaces": TEXT.replace(",", " , "),
    "title": "Trial 7,,,\n,,,\n" + TEXT,
    "metadata": "Exported,2024-05-01\nRows,4\nBy,the lab\n" + TEXT,
    "comments": "# one, two, three, four\n" + TEXT,
    "separator line": "sep=;\n" + written(delimiter=";"),
    "group header": "What,Measured,,Outcome\n" + TEXT,
    "units": f"{HEADER}\n,mg,,kg\n{BODY}",
    "units of one word": f"{HEADER}\n,,-,$\n{BODY}",
    "spaces between fields": written(delimiter=" ", quoting=csv.QUOTE_ALL),
    "single quotes": written(quotechar="'", quoting=csv.QUOTE_ALL),
    "blank rows": TEXT.replace("\nf", "\n\n,,,\n  \nf") + ",,,\n\n",
    "blank columns": written([["", *row[:2], "", *row[2:], ""] for row in ROWS]),
    "separator after the data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
}


@pytest.mark.filterwarnings("ignore:Took the row below the header")
@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(read, name):
    assert_frame_equal(read(SAVED_AS[name]), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(save, encoding):
    assert_frame_equal(read_table(save(TEXT, encoding)), CLEAN)


def test_windows_text_that_is_nearly_all_digits(save):
    assert read_table(save("n;y\n3;12,50 €\n", "cp1252"))["y"].tolist() == [12.5]


def test_utf_16_without_its_mark_asks_for_the_encoding(save):
    with pytest.raises(ValueError, match="--encoding"):
        read_table(save(TEXT, "utf-16-le"))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a,y\n'Lee, Ann',1\n'Bo',2\n", "Lee, Ann"),
        ('a,y\n"say \\"hi\\", Bo",1\n"Bo",2\n', 'say "hi", Bo'),
        ("a,y\nLee\\, Ann,1\nBo,2\nCy,4\n", "Lee, Ann"),
        ("a,y\nC:\\data,1\nD:\\x,2\n", "C:\\data"),
        ("a,y\n's Hertogenbosch,1\nO'Brien,2\n", "'s Hertogenbosch"),
    ],
)
def test_other_quotes_and_escapes_are_followed_only_where_they_are_used(read, text, first):
    frame = read(text)
    assert (frame["a"][0], frame["y"][1]) == (first, 2)


def test_other_encodings_are_named(save):
    path = save("город,y\nМосква,1\n", "cp1251")
    assert read_table(path, TableOptions(encoding="cp1251"))["город"].tolist() == ["Москва"]
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path, TableOptions(encoding="utf-8"))


@pytest.mark.parametrize("sample", [40, 42])
def test_the_encoding_sample_may_end_inside_a_character(read, monkeypatch, sample):
    monkeypatch.setattr(sources, "ENCODING_SAMPLE_BYTES", sample)
    assert set(read("name,y\n" + "étéété,1\n" * 9)["name"]) == {"étéété"}


@pytest.mark.parametrize("footer", ["Total,5.25,,14172.75", "\nSource: the lab"])
def test_a_total_or_note_below_is_skipped_with_a_warning(read, footer):
    with pytest.warns(UserWarning, match="below the table"):
        assert_frame_equal(read(TEXT + footer), CLEAN)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("x\n1\n2\n", ["x"], 2),
        ("x\n1.5\n", ["x"], 1),
        ('x\n1\n""\n2\n', ["x"], 3),
        ("Title\n\nx\n1\n2\n", ["x"], 2),
        ("colour\nred\nblue\n", ["colour"], 2),
        ("a,b\nred,big\nblue,small\n", ["a", "b"], 2),
        ("Report, May\n\nx,y\n1,2\n3,4\n", ["x", "y"], 2),
        ("a,b\nNA,NA\n1,2\n3,4\n", ["a", "b"], 3),
        ("a,b\noops,1\n1,2\n3,4\n", ["a", "b"], 3),
        ("a,b,c\nred,,\nblue,1,2\nred,,\n", ["a", "b", "c"], 3),
        ("kind,y\nTotal,1\nPart,2\nTotal,3\n", ["kind", "y"], 3),
        ("land,2019,2020\nPeru,1,2\nChad,3,4\n", ["land", "2019", "2020"], 2),
        ("0,1\n5,6\n7,8\n", ["0", "1"], 2),
        (",y\n0,5\n1,6\n", ["unnamed 1", "y"], 2),
        ("a,,c\nx,1,2\ny,3,4\n", ["a", "unnamed 2", "c"], 2),
        ("a,a,y\n1,2,3\n", ["a", "a (2)", "y"], 1),
        ("a,b,c\n1,2\n3,4,5\n", ["a", "b", "c"], 2),
        ("a;b\nx\0;1\n", ["a", "b"], 1),
        ("a,b\n", ["a", "b"], 0),
        ("dose\n2,5\n7,25\n", ["dose"], 2),
        ("body mass\n2.5\n7\n", ["body mass"], 2),
        ("home town\nNew York\nSan Jose\n", ["home town"], 2),
        ("x y\n1.5  2\n 3  4\n", ["x", "y"], 2),
        ('"x" "y"\n"1" 2.5 3\n"4" 3.5 6\n', ["unnamed 1", "x", "y"], 2),
        ('"x","y"\n"7",2.5,3\n"4",3.5,6\n', ["unnamed 1", "x", "y"], 2),
        ("x\ty\nFiat\t2.5\t3\nVolvo\t3.5\t6\n", ["unnamed 1", "x", "y"], 2),
        ("x;y\n1;2,5;3\n2;3,5;6\n", ["unnamed 1", "x", "y"], 2),
        ("id,24h,Jan-20\n1,2,3\n4,5,6\n", ["id", "24h", "Jan-20"], 2),
        ("t,t,y\nmin,max,y\n1,2,3\n4,5,6\n", ["t min", "t max", "y"], 2),
        ("t,,y\nmin,max,\n1,2,3\n4,5,6\n", ["t min", "t max", "y"], 2),
        ("t,t,y\nC,F,kg\n1,2,3\n4,5,6\n", ["t C", "t F", "y"], 2),
        (",A,,B,\ny,n,sd,n,sd\n1,2,3,4,5\n6,7,8,9,1\n", ["y", "A n", "A sd", "B n", "B sd"], 2),
        ("y,A,,B,\n,n,sd,n,sd\n1,2,3,4,5\n6,7,8,9,1\n", ["y", "A n", "A sd", "B n", "B sd"], 2),
        ("A,,B,\nn,sd,n,sd\n1,2,3,4\n6,7,8,9\n", ["A n", "A sd", "B n", "B sd"], 2),
        ("A,A,B,B\na,b,c,y\n1,2,3,4\n6,7,8,9\n", ["a", "b", "c", "y"], 2),
        ("A,,\nn,sd,y\n1,2,3\n6,7,8\n", ["n", "sd", "y"], 2),
    ],
)
def test_small_and_odd_tables_keep_their_header_and_all_their_rows(read, text, columns, rows):
    frame = read(text)
    assert (list(frame.columns), len(frame)) == (columns, rows)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("-.30", -0.3),
        ("+1E3", 1000),
        ("1,234", 1234),
        ("1,234,567.5", 1234567.5),
        ("12,34,567", 1234567),
        ("1'234.5", 1234.5),
        ("1\u00a0234", 1234),
        ("−2", -2),
        ("(1,200.50)", -1200.5),
        ("3-", -3),
        ("12,-", 12),
        (" $ -   ", 0),
        ("- €", 0),
        ("$ (4.50)", -4.5),
        ("₩1,200", 1200),
        ("-$4.50", -4.5),
        ("12.5%", 0.125),
        ("１２", 12),
        ("0.30000000000000004", 0.1 + 0.2),
        *[(gap, np.nan) for gap in ["NA", "n/a", "null", "***", "-", "?", ".", "#DIV/0!", "None"]],
    ],
)
def test_spellings_of_numbers(read, cell, value):
    np.testing.assert_equal(read(f'x,y\n0.5,1\n"{cell}",2\n')["x"].to_numpy(), [0.5, value])


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_an_ambiguous_mark_is_settled_by_another_column_or_the_option(read, mark, other):
    text = f"x;y\n1{mark}234;1\n2{mark}500;2\n"
    with pytest.raises(ValueError, match=r"'x' has '1.234' in row 1.*--decimal"):
        read(text)
    assert read(text, decimal=mark)["x"][0] == 1.234
    assert read(text, decimal=other)["x"][0] == 1234
    assert read(f"{text}3;0{other}5\n")["x"][0] == 1234


@pytest.mark.parametrize(
    "pattern",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%A, %d %B %Y", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M:%S"),
        *("%d.%m.%Y %H.%M.%S", "%d%b%Y:%H:%M:%S", "%Y年%m月%d日", "%b-%d-%y", "%a %d/%m/%Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT01:00:00+01:00"),
    ],
)
def test_spellings_of_dates(read, pattern):
    text = CLEAN.assign(day=CLEAN["day"].dt.strftime(pattern)).to_csv(index=False)
    assert_frame_equal(read(text), CLEAN)


def test_ambiguous_dates_matter_only_when_used_and_the_option_settles_them(read):
    text = "day,x\n01/02/2024,1\n03/02/2024,2\n"
    assert Encoder.fit(read(text)[["x"]], "box").width == 1
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 1.*--date-format"):
        Encoder.fit(read(text), "box")
    assert read(text, date_format="%d/%m/%Y")["day"][0] == datetime(2024, 2, 1)
    assert read(text, date_format="%m/%d/%Y")["day"][0] == datetime(2024, 1, 2)


def test_dates_in_both_orders_are_not_swapped_silently(read):
    with pytest.raises(ValueError, match=r"'01/30/2024' in row 3.*day first"):
        Encoder.fit(read("day,x\n31/01/2024,1\n13/02/2024,2\n01/30/2024,3\n"), "box")


def test_missing_codes_and_categories_by_option(read):
    text = "x,Zip,t\n-999.0,007,a\n2,010,refused\nrefused,007,None\n"
    frame = read(text, missing=("-999", "Refused"), categorical=("zip",))
    np.testing.assert_equal(frame["x"].to_numpy(), [np.nan, 2, np.nan])
    assert list(frame["Zip"].cat.categories) == ["007", "010"]
    assert frame["t"].fillna("gap").tolist() == ["a", "gap", "None"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields.*--sep"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n1,5,2,\n", "Line 4 has 4 fields"),
        ("a,b,\n1,2\n3,4\n1,5,2\n", "Line 4 has 3 fields"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5\n", "Line 302 has 3 fields"),
        ('a,b\n"x,1\ny,2\n', "unclosed quote"),
        ("1.5,2\n3,4\n", "Add a header row"),
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("PK\x03\x04 cut short", "not a whole .xlsx"),
        ("PAR1 cut short", "not a whole Parquet"),
        ("a," * 16_384 + "a\n", "limit is 16,384"),
    ],
    ids=lambda value: value[:24],
)
def test_broken_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_what_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    "option",
    [{"sep": ";;"}, {"decimal": "x"}, {"encoding": "hex"}, {"date_format": "dd/mm/yyyy"}],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match="--" + next(iter(option)).replace("_", "-")):
        TableOptions(**option)


def test_a_workbook_with_notes_padding_and_remarks(workbook):
    rows = [[None, *(None if pd.isna(cell) else cell for cell in row)] for row in CLEAN.to_numpy()]
    rows[1] += [None, "check this"]
    path = workbook(Notes=[["Read me"]], Data=[["Trial"], [], [None, *CLEAN], *rows, []])
    assert_frame_equal(read_table(path), CLEAN)


def test_a_sheet_by_name_and_true_numbers_beside_decimal_commas(workbook):
    path = workbook(First=[["a"], [1]], Second=[["x"], [1.234], ["2,5"]])
    assert read_table(path, TableOptions(sheet="second", decimal=","))["x"].tolist() == [1.234, 2.5]
    assert read_text_columns(path, ["x"], TableOptions(sheet="Second"))["x"][0] == "1.234"
    with pytest.raises(ValueError, match="Did you mean 'Second'"):
        read_table(path, TableOptions(sheet="Secnd"))


def test_parquet_keeps_its_types_and_takes_the_options(tmp_path):
    path = tmp_path / "table.parquet"
    CLEAN.set_axis([9, 3, 5, 4]).to_parquet(path)
    assert_frame_equal(read_table(path), CLEAN)
    pd.DataFrame(
        {
            "key": pd.array([2**60 + 1, None], "Int64"),
            "price": [Decimal("1.234"), Decimal("2.500")],
            "day": [date(2024, 1, 2), None],
            "x": np.array([-99.9, 1], "float32"),
        }
    ).to_parquet(path)
    frame = read_table(path, TableOptions(decimal=",", missing=("-99.9",)))
    assert (frame["price"][0], frame["day"][0]) == (1.234, datetime(2024, 1, 2))
    assert frame["x"].isna().tolist() == [True, False]
    assert read_text_columns(path, ["key"])["key"].tolist() == [str(2**60 + 1), ""]


def test_text_columns_are_the_same_rows_as_typed(save):
    path = save("Title\nID,x\n007,1.50\n\nNA,2\n,3\n")
    kept = read_text_columns(path, ["id", "x"])
    assert kept.to_dict("list") == {"ID": ["007", "NA", ""], "x": ["1.50", "2", "3"]}
    assert len(read_text_columns(path, [])) == len(read_table(path)) == 3


@pytest.mark.parametrize("rows", [7, 50, 1000])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_blocks_add_up_to_the_table(tmp_path, monkeypatch, rows, suffix):
    monkeypatch.setattr(sources, "BATCH_CELLS", 120)
    path = tmp_path / f"long.{suffix}"
    getattr(pd.concat([CLEAN] * 25), f"to_{suffix}")(path, index=False)
    blocks = list(read_blocks(path, TableOptions(), rows))
    assert {len(block) for block in blocks[:-1]} <= {rows}
    assert_frame_equal(pd.concat(blocks), read_table(path))


def test_later_blocks_are_read_as_the_first_were(save, monkeypatch):
    monkeypatch.setattr(reading, "SETTLING_ROWS", 1)
    path = save("x;day;code\n0,5;31/01/2024;A\n1.234;01/02/2024;07\n")
    _, last = read_blocks(path, TableOptions(), 1)
    assert last.loc[1].tolist() == [1234, datetime(2024, 2, 1), "07"]
    with pytest.raises(ValueError, match=r"row 2 .*--decimal"):
        list(read_blocks(save("x;y\n1;2\n1,234;3\n"), TableOptions(), 1))


def test_the_memory_of_blocks_does_not_grow_with_the_file(save, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_CELLS", 2000)
    monkeypatch.setattr(sources, "ENCODING_SAMPLE_BYTES", 1000)
    monkeypatch.setattr(reading, "SETTLING_ROWS", 1000)

    def peak(rows):
        path = save("x,y\n" + "1.5,2.5\n" * rows)
        tracemalloc.start()
        assert sum(map(len, read_blocks(path, TableOptions(sep=","), 1000))) == rows
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.5 * peak(4_000)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_for_prediction_an_empty_row_among_others_keeps_its_place(tmp_path, suffix):
    path = tmp_path / f"new.{suffix}"
    frame = pd.DataFrame(
        {"a": [1, None, 3, None, "Total", None], "b": [4, None, 6, None, 10, None]}
    )
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
    options = TableOptions(keep_empty_rows=True)
    with pytest.warns(UserWarning, match="Skipped a total"):
        np.testing.assert_array_equal(read_table(path, options)["b"], [4, np.nan, 6])
    assert list(read_text_columns(path, ["a"], options)["a"]) == ["1", "", "3"]
