import openpyxl
import pytest

from pystan_mix.tables import TableOptions, read_table


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def read(save):
    return lambda text, **options: read_table(save(text), TableOptions(**options))


@pytest.fixture
def workbook(tmp_path):
    """Save sheets of rows. `change` is given the last sheet first."""

    def workbook(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if change:
            change(sheet)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook
