"""Reading cells as numbers, with either decimal mark."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from hbgp.cli.table import Column
from hbgp.errors import InputError

_MISSING = re.compile(
    r"|<?n/?a>?|nan|nat|null|none|[+-]?inf(inity)?|#(n/a|div/0!|value!|ref!|num!|name\?|null!)",
    re.IGNORECASE,
)
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_NUMBER = {
    name: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for name, (mark, group) in _MARKS.items()
}


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, infinite, or a usual mark for an absent value."""
    return bool(_MISSING.fullmatch(cell))


def readings(cell: str) -> dict[str, float]:
    """Return a cell's value under each decimal mark that makes it a number."""
    return {name: value for name in _MARKS if (value := _number(cell, name)) is not None}


def decimal_mark(columns: Sequence[Column], separator: str) -> str:
    """Return "point" or "comma", from the first cell that only one of them can read."""
    doubt = None
    for column in columns:
        for row, cell in enumerate(column.cells):
            marked = ("." in cell or "," in cell) and row not in column.numeric
            values = readings(cell) if marked else {}
            if len(values) == 1:
                return next(iter(values))
            # Programs that write decimal commas do not separate cells with commas.
            if values and not doubt and (separator != "," or "," in cell):
                doubt = (
                    f"{column.describe(row)} could be {values['point']:g} or {values['comma']:g}; "
                    "pass --decimal point for the first or --decimal comma for the second"
                )
    if doubt:
        raise InputError(doubt)
    return "point"


def parse_numbers(column: Column, decimal: str) -> np.ndarray:
    """Return a column as floats, with NaN for missing values."""
    if decimal == "point" and np.all(np.strings.find(column.cells, "_") < 0):
        # Several times faster for clean columns. It would read 2024_01 as one number.
        with suppress(ValueError):
            return column.cells.astype(float)
    values = np.full(len(column.cells), np.nan)
    for row, cell in enumerate(column.cells):
        if (value := _number(cell, "point" if row in column.numeric else decimal)) is not None:
            values[row] = value
        elif not is_missing(cell):
            kind = f"a number with a decimal {decimal}" if readings(cell) else "a number"
            raise InputError(
                f"{column.describe(row)} is not {kind}; "
                f"correct it, or pass --skip-lines {column.lines[row]}"
            )
    return values


def _number(cell: str, decimal: str) -> float | None:
    if not cell.isascii():
        cell = "".join(" " if unicodedata.category(c) == "Zs" else c for c in cell)
        cell = cell.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    mark, group = _MARKS[decimal]
    return float(cell.replace(group, "").replace(" ", "").replace("'", "").replace(mark, "."))
