"""The finished replications of a study, kept on disk so that a killed run can go on."""

import dataclasses
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import hbgp
from hbgp.errors import InputError
from hbgp.likelihoods import Gaussian
from hbgp.studies.identity import digest
from hbgp.studies.spec import Spec

Task = tuple[str, int, int]
# These change no replication, so a study can be renamed, compared anew or made longer.
_FREE_TO_CHANGE = ("title", "baseline", "replications")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS spec (field TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE IF NOT EXISTS done (
    truth TEXT, n INTEGER, replication INTEGER, records TEXT, PRIMARY KEY (truth, n, replication)
);
"""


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
    } | {"hbgp version": hbgp.__version__}
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)
            # Data sets stored without a likelihood are Gaussian.
            started = database.execute("SELECT COUNT(*) FROM spec").fetchone()[0]
            known = wanted | {"likelihood": digest(Gaussian())} if started else wanted
            with database:
                database.executemany("INSERT OR IGNORE INTO spec VALUES (?, ?)", known.items())
            stored = dict(database.execute("SELECT field, digest FROM spec"))
            if changed := [field for field in wanted if wanted[field] != stored[field]]:
                raise InputError(
                    f"{path} belongs to a study that differs in: {', '.join(changed)}. "
                    "Choose another folder, or delete that file to start again"
                )
            yield Checkpoint(database)
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path} as a checkpoint: {error}") from None
