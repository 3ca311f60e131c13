"""Notes below a table are not rows, and its last rows are not notes."""

import csv
import io

import pytest

from pystan_mix.tables import Encoder, TableOptions, read_table

HEADER = ["town", "dose", "age", "y"]
ROWS = [["Oslo", 1.5, 31, 7], ["Lima", 4, 58, 2], ["Oslo", 2.5, 44, 9], ["New York", 7, 23, 5]]
NOTES = {
    "a sentence": [["Collected by the field team"]],
    "set apart": [[], ["Figures are provisional until audited"], ["Preliminary"]],
    "in two cells": [["Note:", "doses are in mg"], ["Note:", "ages are in years"]],
    "under numbers": [[], [None, None, "estimated"]],
    "with values": [[], ["Exported:", "2024-05-01"], ["Rows", 4]],
    "marked": [["* provisional"], [], ["† revised"], ["© Bureau"]],
    "a legend": [[], ["Key to the columns"], ["dose", "in mg"], ["age", "at entry"]],
    "many": [[f"Remark {k} on the method"] for k in range(25)],
    "wider than the table": [[], ["Sources: one", "two", "three", "four", "five"]],
}


@pytest.fixture(params=["csv", "xlsx"])
def table(request, save, workbook):
    def table(rows):
        if request.param == "xlsx":
            return workbook(Data=rows)
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return save(text.getvalue())

    return table


@pytest.mark.parametrize("name", NOTES)
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 0, 2, 3]])
def test_notes_are_skipped_with_one_warning(table, name, order):
    header, *rows = ([row[k] for k in order] for row in [HEADER, *ROWS])
    path = table([header, *rows, *NOTES[name]])
    with pytest.warns(UserWarning, match="below the table") as caught:
        frame = read_table(path)
    assert (list(frame), frame.to_numpy().tolist(), len(caught)) == (header, rows, 1)
    trained = Encoder.fit(frame.drop(columns="y"), "box")
    with pytest.warns(UserWarning, match="below the table"):
        assert len(read_table(path, TableOptions(keep_empty_rows=True), trained=trained)) == 4


def test_a_note_in_merged_cells(workbook):
    rows = [HEADER, *ROWS, [], ["All doses were checked twice"]]
    with pytest.warns(UserWarning, match="below the table"):
        assert len(read_table(workbook(lambda sheet: sheet.merge_cells("A7:D9"), Data=rows))) == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "last",
    [
        [["Pune"]],
        [[], ["Oslo"]],
        [[], ["Rio de Janeiro", 3, 40, 1]],
        [["Rio de Janeiro", None, None, 1]],
        [[], ["Pune", 3]],
        [["Pune", "high"]],
        [[None, None, "old"]],
    ],
)
def test_rows_with_gaps_or_bad_cells_are_kept(table, last):
    assert len(read_table(table([HEADER, *ROWS, *last]))) == 5
