"""A sheet gives the clean CSV file's values, or a message with the remedy."""

import sys
from datetime import date, datetime, time
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from hbgp import InputError
from hbgp.cli.reading import FileOptions, read_data

CLEAN = "x,y\n2024-02-01,1.234\n2024-03-02 06:30:00,-2.5e-11\n"
FIRST, SECOND = [date(2024, 2, 1), 1.234], [datetime(2024, 3, 2, 6, 30), -2.5e-11]
TABLE = [["x", "y"], FIRST, SECOND]


@pytest.fixture
def read(tmp_path):
    def read(sheets, names=("x", "y"), **options):
        book = Workbook()
        for name, rows in (sheets if isinstance(sheets, dict) else {"data": sheets}).items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.XLSX")
        return read_data(tmp_path / "data.XLSX", [*names[:-1]], names[-1], FileOptions(**options))

    return read


SAME_TABLE = {
    "clean": (TABLE, {}),
    "title and margin": ([[], ["y against x"], [], *([None, *row] for row in TABLE)], {}),
    "empty rows": ([["x", "y"], [], FIRST, [" "], [], SECOND], {}),
    "text cells": ([["x", "y"], ["2024-02-01", "1.2340"], SECOND], {}),
    "a decimal comma in text only": ([["x", "y"], FIRST, [SECOND[0], "-2,5e-11"]], {}),
    "options for text only": (TABLE, {"decimal": "comma", "date_format": "%d/%m/%Y"}),
    "totals": ([[], *TABLE, ["Total", 1.234]], {"skip_lines": (5,)}),
    "named sheet": ({"old": [["x", "y"], [1, 2]], "New data": TABLE}, {"sheet": "new_data"}),
}


@pytest.mark.parametrize(("sheets", "options"), SAME_TABLE.values(), ids=SAME_TABLE)
def test_spellings_of_one_table(read, tmp_path, sheets, options):
    (tmp_path / "clean.csv").write_text(CLEAN)
    clean = read_data(tmp_path / "clean.csv", ["x"], "y", FileOptions())
    pd.testing.assert_frame_equal(read(sheets, **options), clean, check_exact=True)


def test_numbers_may_be_names_and_booleans_are_numbers(read):
    table = read([[2024, "Paid\nback"], [1 / 3, True], [1e20, False]], ("2024", "paid_back"))
    assert table.to_dict("list") == {"2024": [1 / 3, 1e20], "Paid\nback": [1, 0]}


def test_a_row_of_errors_keeps_its_place(read):
    table = read([["x", "y"], [1, 2], ["#N/A", "#DIV/0!"], [3, None]], drop_missing=True)
    np.testing.assert_array_equal(table, [[1, 2], [np.nan, np.nan], [3, np.nan]])


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"a": TABLE, "b": TABLE}, {}, "several sheets hold data; pass --sheet with .* 'a', 'b'$"),
        (TABLE, {"sheet": "z"}, "no sheet is named 'z'; --sheet takes one of 'Sheet', 'data'"),
        (TABLE, {"sheet": "Sheet"}, "sheet 'Sheet' is empty"),
        ([], {}, "the workbook is empty"),
        ([["x", "y"]], {}, "no rows below"),
        ([["title"], ["x", "z"], [1, 2]], {}, "no column is named 'y'; .* line 2 has 'x', 'z'"),
        ([[], *TABLE, [FIRST[0], "=1+1"]], {}, "1 of 3 rows, first on line 5; pass --drop-missing"),
        ([*TABLE, ["Total", 3]], {}, "--skip-lines 4"),
        ([*TABLE, ["13/02/2024", 3]], {}, "line 4, column 'x': '13/02/2024' is not a date"),
        ([*TABLE, [FIRST[0], "1,234"]], {}, "line 4, .* could be 1234 or 1.234"),
        ([*TABLE, FIRST[:1] * 2], {}, "line 4, column 'y': '2024-02-01' is not a number"),
        ([["x", "y"], [time(6, 30), 1]], {}, "'06:30:00' is not a number or a date"),
    ],
)
def test_refusals_name_the_cause(read, sheets, options, message):
    with pytest.raises(InputError, match=rf"data\.XLSX: .*{message}"):
        read(sheets, **options)


@pytest.mark.parametrize(
    ("name", "sheet", "message"),
    [("data.xlsx", None, "cannot be read as an Excel"), ("data.csv", "a", "--sheet applies to")],
)
def test_a_text_file_is_no_workbook(tmp_path, name, sheet, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path / name, ["x"], "y", FileOptions(sheet=sheet))


def test_a_damaged_number_is_not_read(read, tmp_path):
    read(TABLE)
    path = tmp_path / "uncompressed.xlsx"
    with ZipFile(tmp_path / "data.XLSX") as book, ZipFile(path, "w") as copy:
        for name in book.namelist():
            copy.writestr(name, book.read(name))
    path.write_bytes(path.read_bytes().replace(b">1.234<", b">9.234<"))
    with pytest.raises(InputError, match=r"sheet2\.xml is damaged"):
        read_data(path, ["x"], "y", FileOptions())


def test_without_calamine_the_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"install .\.\[excel\]"):
        read(TABLE)
