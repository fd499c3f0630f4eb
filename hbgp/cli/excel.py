"""Finding named columns in a sheet of an Excel workbook."""

import datetime
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from hbgp.cli.names import matches, positions
from hbgp.cli.table import HEADER_WITHIN, Column, best_header, checked
from hbgp.errors import InputError

SUFFIXES = (".xlsx", ".xlsm")
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_sheet(
    path: Path, names: Sequence[str], sheet: str | None, skip_lines: Collection[int]
) -> list[Column]:
    """Return the named columns as text, with the sheet's row numbers as their lines."""
    cells = _cells(path, sheet)
    texts = ((number, list(map(_text, row))) for number, row in enumerate(cells, 1))
    rows = [(number, row) for number, row in texts if any(row) and number not in skip_lines]
    start, _, header = best_header([(n, "", row) for n, row in rows[:HEADER_WITHIN]], names)
    body = list(checked((row for row in rows if row[0] > start), len(header), ""))
    lines = np.array([number for number, _ in body])
    columns = []
    for place in positions(header, names):
        text = np.array([row[place] for _, row in body], np.dtypes.StringDType())
        values = [cells[number - 1][place] for number in lines]
        numeric = np.flatnonzero([isinstance(value, int | float) for value in values])
        dated = np.flatnonzero([isinstance(value, datetime.date) for value in values])
        columns.append(
            Column(header[place], text, lines, set(numeric.tolist()), set(dated.tolist()))
        )
    return columns


def _cells(path: Path, sheet: str | None) -> list[list[Any]]:
    """Return the values of the named sheet, or of the only one that has any, from A1 on."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum
    except ImportError:
        raise InputError(
            "reading Excel needs calamine: in a clone, pip install '.[excel]'"
        ) from None
    try:
        # Calamine stops short of the checksums, so it would read a damaged sheet as other numbers.
        with ZipFile(path) as archive:
            if part := archive.testzip():
                raise BadZipFile(f"{part} is damaged")
        with CalamineWorkbook.from_path(path) as book:
            names = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
            wanted = names if sheet is None else [names[k] for k in matches(names, sheet)]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except (CalamineError, *_ARCHIVE_ERRORS) as error:
        raise InputError(
            f"this cannot be read as an Excel workbook ({error}); save it again as .xlsx, "
            "without a password, or as CSV"
        ) from None
    if sheet is not None and not sheets:
        raise InputError(f"no sheet is named {sheet!r}; --sheet takes one of {_listed(names)}")
    filled = [one for one in sheets if one.height]
    if not filled:
        raise InputError("the workbook is empty" if sheet is None else f"sheet {sheet!r} is empty")
    if len(filled) > 1:
        choices = _listed([one.name for one in filled])
        raise InputError(f"several sheets hold data; pass --sheet with one of {choices}")
    # Errors are kept, or a row of them would pass for an empty one and go uncounted.
    return filled[0].to_python(skip_empty_area=False, preserve_errors=True)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _text(value: Any) -> str:
    """Spell a number with a decimal point and all its digits, and a date as in ISO 8601."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, int | float):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return "#N/A"
