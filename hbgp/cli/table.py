"""Finding named columns in a delimited text file."""

import csv
import io
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from hbgp.cli.names import matches, positions
from hbgp.errors import InputError

STANDARD_INPUT = Path("-")
HEADER_WITHIN = 200
_ROWS_AT_ONCE = 512
_SUMMARY_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|average|mean):?\s*", re.IGNORECASE)

_Rows = Iterator[tuple[int, list[str]]]
#: A line's number, its separator and its cells.
_Header = tuple[int, str, list[str]]


@dataclass(frozen=True)
class Column:
    """A column's name as the file spells it, its cells, and the line of each cell."""

    name: str
    cells: np.ndarray
    lines: np.ndarray
    #: The rows that a spreadsheet stores as numbers, or as dates, so that no option concerns them.
    numeric: Collection[int] = ()
    dated: Collection[int] = ()

    def describe(self, row: int) -> str:
        """Say where a cell is and what it holds, for a message."""
        return f"line {self.lines[row]}, column {self.name!r}: {self.cells[row][:40]!r}"


def source(path: Path) -> Path | int:
    """Return what `open` and `os.stat` take for a FILE: a descriptor for standard input."""
    return 0 if path == STANDARD_INPUT else path


def read_columns(
    path: Path, names: Sequence[str], encoding: str, skip_lines: Collection[int]
) -> tuple[list[Column], str]:
    """Return the named columns as text, and the file's separator.

    The header is the first line that holds all the names, which also settles the separator.
    """
    with closing(_read_lines(path, encoding, skip_lines)) as lines:
        top = list(islice(lines, HEADER_WITHIN))
        start, separator, header = _find_header(top, names)
        parts: dict[int, list[np.ndarray]] = {place: [] for place in positions(header, names)}
        rows = checked(_rows(chain(top[start:], lines), start, separator), len(header), separator)
        numbers = []
        # A string in an array takes a fraction of the memory of one in a list.
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            numbers.append(np.array([number for number, _ in batch]))
            for place, arrays in parts.items():
                cells = [row[place].strip() for _, row in batch]
                arrays.append(np.array(cells, np.dtypes.StringDType()))
    joined = np.concatenate(numbers)
    columns = [Column(header[p], np.concatenate(parts.pop(p)), joined) for p in list(parts)]
    return columns, separator


def checked(rows: _Rows, width: int, separator: str) -> _Rows:
    """Pad short rows, and refuse long ones, a last row of totals, and a table without rows."""
    previous: list[str] = []
    last: list[str] = []
    for number, row in rows:
        if len(row) != width:
            # With spaces between cells, nothing tells which cell of a short row is absent.
            if separator == " " or "".join(row[width:]).strip():
                raise InputError(
                    f"line {number} has {len(row)} cells but the header has {width}; quote "
                    f"cells that contain {separator!r}, or pass --skip-lines {number}"
                )
            row += [""] * (width - len(row))
        yield number, row
        previous, last = last, row
    if not last:
        raise InputError("there are no rows below the column names")
    for above, cell in zip(previous, last, strict=False):
        if _SUMMARY_LABEL.fullmatch(cell) and not _SUMMARY_LABEL.fullmatch(above):
            raise InputError(
                f"line {number} is labelled {cell!r}, so it looks like a summary of the "
                f"data; pass --skip-lines {number}, or change the label to keep the row"
            )


def _read_lines(path: Path, encoding: str, skipped: Collection[int]) -> Generator[str, None, None]:
    """Yield every line, blank if it is skipped or is the fence of a pasted table."""
    try:
        with open(source(path), encoding=encoding, closefd=path != STANDARD_INPUT) as file:
            for number, line in enumerate(file, 1):
                yield "\n" if number in skipped or line.startswith("```") else line
    except UnicodeError:
        raise InputError(
            f"this is not {encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, or pass "
            "its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not a known text encoding") from None


def _find_header(lines: list[str], names: Sequence[str]) -> _Header:
    """Return the header, after splitting each line at every separator."""
    top = list(enumerate(lines, 1))
    # The tab leads, so that a lone column of decimal commas is not split.
    choices = [(number, mark, _split(line, mark)) for number, line in top for mark in "\t,;|"]
    # Spaces come last because they also split a title into words.
    choices += [(n, " ", _split(line, " ")) for n, line in top if not re.search("[\t,;|]", line)]
    return best_header([choice for choice in choices if any(choice[2])], names)


def best_header(choices: list[_Header], names: Sequence[str]) -> _Header:
    """Return the first choice that holds all the names, or refuse with the nearest one."""
    if not choices:
        raise InputError("the file is empty")

    def found(header: list[str]) -> int:
        return sum(bool(matches(header, name)) for name in names)

    best = max(choices, key=lambda choice: found(choice[2]))
    if found(best[2]) == len(names):
        return best
    best = max(choices, key=lambda c: (found(c[2]), c[1] != " " and sum(map(bool, c[2]))))
    absent = " or ".join(repr(name) for name in names if not matches(best[2], name))
    present = ", ".join(repr(cell[:40]) for cell in best[2][:30] if cell)
    raise InputError(
        f"no column is named {absent}; --x and --y take names from the header, "
        f"and line {best[0]} has {present}"
    )


def _split(line: str, separator: str) -> list[str]:
    # NumPy writes its header as a comment.
    text = line[: csv.field_size_limit()].removeprefix("# ").strip(" \n")
    cells = next(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _rows(lines: Iterable[str], start: int, separator: str) -> _Rows:
    """Yield each row that is not empty, with its first line's number, given those after `start`."""
    body = (line.rstrip(" \n") + "\n" for line in lines)
    # Strict, because an unclosed quote would otherwise swallow the rest of the file.
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield number, row
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number} has a stray or unclosed quote ({error})") from None
