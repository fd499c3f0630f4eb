"""The file behind a checkpoint: an SQLite database that belongs to one computation."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import hbgp
from hbgp.errors import InputError


def make_folder(argument: str, folder: str | os.PathLike[str]) -> Path:
    """The folder that `argument` names, made if need be."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{argument}: cannot make the folder {folder}: {error}") from None
    return Path(folder)


@contextmanager
def open_ledger(
    path: Path | str,
    kind: str,
    digests: Mapping[str, str],
    table: str,
    implied: Mapping[str, str] | None = None,
) -> Iterator[sqlite3.Connection]:
    """Open or start a database with this `table`, refusing that of another study or fit.

    `digests` identify the computation part by part, and `implied` stand for those that a file
    leaves out.
    """
    wanted = {**digests, "hbgp version": hbgp.__version__}
    try:
        with closing(sqlite3.connect(path, check_same_thread=False)) as database:
            with database:
                # Of two processes that start at once, only one finds the file empty.
                database.execute("BEGIN IMMEDIATE")
                if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                    database.execute("CREATE TABLE spec (field TEXT PRIMARY KEY, digest TEXT)")
                    database.execute(f"CREATE TABLE {table}")
                    database.executemany("INSERT INTO spec VALUES (?, ?)", wanted.items())
            stored = {**(implied or {}), **dict(database.execute("SELECT field, digest FROM spec"))}
            changed = [name for name in wanted | stored if wanted.get(name) != stored.get(name)]
            if changed:
                raise InputError(
                    f"{path} belongs to a {kind} that differs in: {', '.join(changed)}. "
                    "Choose another folder, or delete that file to start again"
                )
            yield database
    except sqlite3.Error as error:
        raise InputError(f"cannot use {path} as a checkpoint: {error}") from None
