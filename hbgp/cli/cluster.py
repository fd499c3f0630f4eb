"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hbgp.errors import InputError

_PATIENCE_SECONDS = 5


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'hbgp[cluster]'") from None
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except ValueError:
        raise InputError(
            f"--scheduler {address!r} is not an address like tcp://host:8786"
        ) from None
    except OSError:
        raise InputError(
            f"no Dask scheduler answered at {address!r} within {_PATIENCE_SECONDS} seconds; "
            "check the address, or start one with `dask scheduler`"
        ) from None
    with client:
        workers = len(client.nthreads())
        waiting = "" if workers else "; the work waits until one joins"
        print(f"Connected to {address}, with {workers} worker(s){waiting}.", flush=True)
        yield client
