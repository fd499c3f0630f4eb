"""The finished parts of a fit, kept on disk as plain arrays so that a killed fit can go on."""

import dataclasses
import hashlib
import io
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.schemes import Adapted, LatentDraws
from hbgp.identity import digest
from hbgp.ledger import make_folder, open_ledger
from hbgp.nodes import Nodes

Arrays = dict[str, np.ndarray]
FILE_NAME = "fit-checkpoint.sqlite"
_TABLE = "parts (name TEXT PRIMARY KEY, checksum BLOB, arrays BLOB)"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Named sets of arrays. Any thread may use it."""

    database: sqlite3.Connection
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def load(self, name: str) -> Arrays | None:
        """What was stored under `name`, or None if nothing was or it is damaged."""
        query = "SELECT checksum, CAST(arrays AS BLOB) FROM parts WHERE name = ?"
        with self.lock:
            row = self.database.execute(query, (name,)).fetchone()
        if row is None or row[0] != _checksum(name, row[1] or b""):
            return None
        stream = io.BytesIO(row[1])
        keys = np.load(stream, allow_pickle=False).tolist()
        return {key: np.load(stream, allow_pickle=False) for key in keys}

    def store(self, name: str, arrays: Arrays) -> None:
        """Store the arrays, completely or not at all."""
        stream = io.BytesIO()
        for array in (np.array(list(arrays), str), *arrays.values()):
            np.save(stream, array, allow_pickle=False)
        row = name, _checksum(name, stream.getbuffer()), stream.getbuffer()
        with self.lock, self.database:
            self.database.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", row)


@contextmanager
def open_checkpoint(
    folder: str | os.PathLike[str], identity: Mapping[str, Any]
) -> Iterator[Checkpoint]:
    """Open or start the checkpoint in `folder`, refusing that of a fit with another `identity`."""
    path, digests = make_folder("checkpoint", folder) / FILE_NAME, {}
    for name, part in identity.items():
        if dataclasses.is_dataclass(part):
            for field in dataclasses.fields(part):
                digests[f"{name}.{field.name}"] = digest(getattr(part, field.name))
        else:
            digests[name] = digest(part)
    with open_ledger(path, "fit", digests, _TABLE) as database:
        yield Checkpoint(database)


def to_arrays(adapted: Adapted) -> Arrays:
    """All that an expert learned, as named arrays."""
    groups = {
        "nodes": vars(adapted.nodes),
        "diagnostics": vars(adapted.diagnostics),
        "statistics": adapted.statistics,
        "latent": adapted.latent._asdict() if adapted.latent else {},
    }
    return {
        f"{group}.{name}": np.asarray(value)
        for group, entries in groups.items()
        for name, value in entries.items()
    }


def from_arrays(arrays: Arrays) -> Adapted:
    """The inverse of `to_arrays`."""

    def group(prefix: str) -> Arrays:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    latent = group("latent.")
    return Adapted(
        Nodes(**group("nodes.")),
        Diagnostics(**{name: value.item() for name, value in group("diagnostics.").items()}),
        group("statistics."),
        LatentDraws(**latent) if latent else None,
    )


def _checksum(name: str, content: bytes | memoryview) -> bytes:
    total = hashlib.sha256(name.encode())
    total.update(content)
    return total.digest()
