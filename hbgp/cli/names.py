"""Matching the names on a command line with a table's columns."""

import re
from collections.abc import Sequence

from hbgp.errors import InputError


def matches(header: Sequence[str], name: str) -> list[int]:
    """Return the columns of that name, or else those that differ only in case and spacing."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    exact = [position for position, cell in enumerate(header) if cell == name]
    return exact or [position for position, cell in enumerate(header) if plain(cell) == plain(name)]


def positions(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the column of each name, given that each matches at least one."""
    found: dict[int, str] = {}
    for name in names:
        first, *others = matches(header, name)
        if others:
            raise InputError(
                f"columns {first + 1} and {others[0] + 1} both match the name {name!r}; rename one"
            )
        if first in found:
            raise InputError(
                f"{found[first]!r} and {name!r} both name the column {header[first]!r}; "
                "--x and --y take each column once"
            )
        found[first] = name
    return list(found)
