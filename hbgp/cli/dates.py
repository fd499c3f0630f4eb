"""Reading cells as dates, without guessing between day and month."""

import re
import warnings
from itertools import filterfalse, islice

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from hbgp.cli.numbers import is_missing, readings
from hbgp.cli.table import Column
from hbgp.errors import InputError

_COMPACT_MONTH = r"(1[89]|20)\d\d(0[1-9]|1[0-2])"
_HALF_DAY = re.compile(r"( ?)[AP]M$", re.IGNORECASE)
_UNGUESSED = ("%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%Y %b")


def holds_dates(column: Column, date_format: str | None) -> bool:
    """Whether most of a column's first values are not numbers.

    Numbers that look like dates are dates if `date_format` is theirs, and refused without one.
    """
    sample = _sample(column)
    suspects = {"%Y%m": _COMPACT_MONTH, "%Y%m%d": _COMPACT_MONTH + r"[0-3]\d"}
    if re.search(r"(?<![a-z])date", column.name.lower()):
        suspects["excel"] = r"[1-6]\d{4}([.,]\d+)?"
    for suspect, pattern in suspects.items():
        cells = filterfalse(is_missing, column.cells)
        if sample and all(map(re.compile(pattern).fullmatch, cells)):
            if date_format:
                return date_format == suspect
            raise InputError(
                f"{column.describe(int(np.argmax(column.cells == sample[0])))} could be a date or "
                f"a number; pass --date-format {suspect} or --date-format none"
            )
    return 2 * sum(bool(readings(cell)) for cell in sample) < len(sample)


def parse_dates(column: Column, date_format: str | None) -> np.ndarray:
    """Return a column as datetimes, with NaT for missing values. Offsets are converted to UTC.

    Without a format, every spelling that reads the whole column must give the same dates.
    """
    present = np.array([not is_missing(cell) for cell in column.cells])
    if len(column.dated) == present.sum():
        date_format = "ISO8601"
    formats = [date_format] if date_format else _likely_formats(_sample(column))
    parsed = {spelling: _parse(column, spelling) for spelling in formats}
    unread = {spelling: np.isnat(dates) & present for spelling, dates in parsed.items()}
    best = min(formats, key=lambda spelling: unread[spelling].sum())
    if unread[best].any():
        row = int(unread[best].argmax())
        if date_format or unread[best].sum() < present.sum():
            raise InputError(
                f"{column.describe(row)} is not a date in the format {best}; correct it, "
                f"or pass --skip-lines {column.lines[row]} or another --date-format"
            )
        raise InputError(
            f"{column.describe(row)} is not a number or a date in a known format; "
            "for dates, pass a format such as --date-format %d/%m/%y"
        )
    for other in formats:
        differs = (parsed[other] != parsed[best]) & present
        if differs.any() and not unread[other].any():
            raise InputError(
                f"{column.describe(int(differs.argmax()))} could have the month or the day first; "
                f"pass --date-format '{best}' or --date-format '{other}'"
            )
    return parsed[best]


def _sample(column: Column) -> list[str]:
    return list(islice(filterfalse(is_missing, column.cells), 20))


def _likely_formats(sample: list[str]) -> list[str]:
    if all(re.match(r"\d{4}-\d\d", cell) and not _HALF_DAY.search(cell) for cell in sample):
        return ["ISO8601"]
    # Nobody writes the year, then the day, then the month.
    guesses = [_guess(cell, first) for cell in sample for first in (False, not cell[:4].isdigit())]
    known = [guess for guess in guesses if "%Y" in guess and "%Y%" not in guess]
    # May is its own abbreviation, so a sample cannot tell %b from %B.
    known += [guess.replace("%B", "%b") for guess in known]
    known += [guess.replace("%b", "%B") for guess in known]
    return list(dict.fromkeys(["ISO8601", *(known or _UNGUESSED)]))


def _guess(cell: str, day_first: bool) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # pandas objects to trying both orders
        guess = guess_datetime_format(_HALF_DAY.sub("", cell), dayfirst=day_first) or ""
    # pandas cannot guess a twelve-hour clock.
    half_day = _HALF_DAY.search(cell)
    return f"{guess.replace('%H', '%I')}{half_day[1]}%p" if half_day else guess


def _parse(column: Column, date_format: str) -> np.ndarray:
    # pandas reads these two words as the present moment, whatever the format.
    cells = ["" if cell in ("now", "today") else cell for cell in column.cells]
    try:
        if date_format == "excel":
            days = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce")
            dates = pd.to_datetime(days, unit="D", origin="1899-12-30", errors="coerce")
            return dates.round("ms").to_numpy()
        dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format {date_format!r} is not valid: {error}") from None
    return dates.tz_localize(None).to_numpy()
