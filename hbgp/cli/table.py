"""Finding named columns in a delimited text file."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hbgp.errors import InputError

_HEADER_WITHIN = 200
_SUMMARY_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|average|mean):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """A column's name as the file spells it, its cells, and the line of each cell."""

    name: str
    cells: list[str]
    lines: list[int]

    def describe(self, row: int) -> str:
        """Say where a cell is and what it holds, for a message."""
        return f"line {self.lines[row]}, column {self.name!r}: {self.cells[row][:40]!r}"


def read_columns(
    path: Path, names: Sequence[str], encoding: str, skip_lines: Collection[int]
) -> tuple[list[Column], str]:
    """Return the named columns as text, and the file's separator.

    The header is the first line that holds all the names, which also settles the separator.
    """
    lines = _read_lines(path, encoding)
    for number, line in enumerate(lines, 1):
        if number in skip_lines or line.startswith("```"):  # the fence of a pasted table
            lines[number - 1] = "\n"
    start, separator, header = _find_header(lines, names)
    positions = [_position(header, name) for name in names]
    if len(set(positions)) < len(positions):
        raise InputError(f"--x and --y both name the column {header[positions[0]]!r}")

    numbers: list[int] = []
    columns = [Column(header[position], [], numbers) for position in positions]
    previous: list[str] = []
    last: list[str] = []
    for number, row in _rows(lines, start, separator):
        if len(row) != len(header):
            # With spaces between cells, nothing tells which cell of a short row is absent.
            if separator == " " or "".join(row[len(header) :]).strip():
                raise InputError(
                    f"line {number} has {len(row)} cells but the header has {len(header)}; quote "
                    f"cells that contain {separator!r}, or pass --skip-lines {number}"
                )
            row += [""] * (len(header) - len(row))
        numbers.append(number)
        for column, position in zip(columns, positions, strict=True):
            column.cells.append(row[position].strip())
        previous, last = last, row
    if not numbers:
        raise InputError("there are no rows below the column names")
    for above, cell in zip(previous, last, strict=False):
        if _SUMMARY_LABEL.fullmatch(cell) and not _SUMMARY_LABEL.fullmatch(above):
            raise InputError(
                f"line {numbers[-1]} is labelled {cell!r}, so it looks like a summary of the "
                f"data; pass --skip-lines {numbers[-1]}, or change the label to keep the row"
            )
    return columns, separator


def _read_lines(path: Path, encoding: str) -> list[str]:
    try:
        with path.open(encoding=encoding) as file:
            return file.readlines()
    except UnicodeError:
        raise InputError(
            f"this is not {encoding.removesuffix('-sig')} text; save it as CSV in UTF-8, or pass "
            "its encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise InputError(f"--encoding {encoding!r} is not a known text encoding") from None


def _find_header(lines: list[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, the separator and the column names."""
    top = list(enumerate(lines[:_HEADER_WITHIN], 1))
    # The tab leads, so that a lone column of decimal commas is not split.
    choices = [(number, mark, _split(line, mark)) for number, line in top for mark in "\t,;|"]
    # Spaces come last because they also split a title into words.
    choices += [(n, " ", _split(line, " ")) for n, line in top if not re.search("[\t,;|]", line)]
    choices = [choice for choice in choices if any(choice[2])]
    if not choices:
        raise InputError("the file is empty")

    def found(header: list[str]) -> int:
        return sum(bool(_matches(header, name)) for name in names)

    best = max(choices, key=lambda choice: found(choice[2]))
    if found(best[2]) == len(names):
        return best
    best = max(choices, key=lambda c: (found(c[2]), c[1] != " " and sum(map(bool, c[2]))))
    absent = " or ".join(repr(name) for name in names if not _matches(best[2], name))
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


def _matches(header: list[str], name: str) -> list[int]:
    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    exact = [position for position, cell in enumerate(header) if cell == name]
    return exact or [position for position, cell in enumerate(header) if plain(cell) == plain(name)]


def _position(header: list[str], name: str) -> int:
    first, *others = _matches(header, name)
    if others:
        raise InputError(
            f"columns {first + 1} and {others[0] + 1} both match the name {name!r}; rename one"
        )
    return first


def _rows(lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below line `start` that is not empty, with the line on which it begins."""
    body = (line.rstrip(" \n") + "\n" for line in lines[start:])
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
