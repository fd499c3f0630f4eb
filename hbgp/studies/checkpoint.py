"""The finished replications of a study, kept on disk so that a killed run can go on."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hbgp.ledger import open_ledger
from hbgp.likelihoods import Gaussian
from hbgp.studies.identity import digest
from hbgp.studies.spec import Spec

Task = tuple[str, int, int]
# These change no replication, so a study can be renamed, compared anew or made longer.
_FREE_TO_CHANGE = ("title", "baseline", "replications")
_TABLE = """done (
    truth TEXT, n INTEGER, replication INTEGER, records TEXT, PRIMARY KEY (truth, n, replication)
)"""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The records of each finished task: a truth's name, n and the replication's number."""

    database: sqlite3.Connection

    def load(self) -> dict[Task, list[dict[str, Any]]]:
        """Return everything stored so far."""
        rows = self.database.execute("SELECT truth, n, replication, records FROM done")
        return {(truth, n, index): json.loads(records) for truth, n, index, records in rows}

    def store(self, task: Task, records: list[dict[str, Any]]) -> None:
        """Store one task, completely or not at all."""
        with self.database:
            row = (*task, json.dumps(records))
            self.database.execute("INSERT OR IGNORE INTO done VALUES (?, ?, ?, ?)", row)


@contextmanager
def open_checkpoint(folder: Path | None, spec: Spec) -> Iterator[Checkpoint]:
    """Open or start the checkpoint in `folder`, or in memory, refusing that of another study."""
    path = ":memory:" if folder is None else folder / "checkpoint.sqlite"
    wanted = {
        field.name: digest(getattr(spec, field.name))
        for field in dataclasses.fields(spec)
        if field.name not in _FREE_TO_CHANGE
    }
    # Data sets stored without a likelihood are Gaussian.
    with open_ledger(path, "study", wanted, _TABLE, {"likelihood": digest(Gaussian())}) as database:
        yield Checkpoint(database)
