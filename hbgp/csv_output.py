"""Writing tables that are safe to open in a spreadsheet."""

import os
import re
from typing import TYPE_CHECKING, Any

from hbgp.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def write_csv(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Write a table without its index, completely or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, in the column
    names too. Numbers are written as they are.
    """
    safe = frame.rename(columns=_as_text)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind not in "biufmM":
            safe.isetitem(position, safe.iloc[:, position].map(_as_text))
    with atomic_path(path) as temporary:
        safe.to_csv(temporary, index=False, lineterminator="\n")


def _as_text(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # The writer does not quote a lone carriage return, so it would start a new row.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    # A spreadsheet may split the line at semicolons or tabs instead.
    text = re.sub(r"(?<=.[;\t])(?=[\s\"]*[=+\-@])", "'", text)
    return "'" + text if _FORMULA.match(value) else text
