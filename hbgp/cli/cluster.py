"""Connecting to a Dask cluster."""

import asyncio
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
        raise InputError("--scheduler needs Dask: in a clone, pip install '.[cluster]'") from None
    try:
        # A client would wait for ever at a port that is open but silent, whatever its timeout.
        asyncio.run(asyncio.wait_for(_greet(address), _PATIENCE_SECONDS))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler {address!r} cannot be used ({error}); give one like tcp://host:8786"
        ) from None
    except (OSError, MemoryError):  # Dask reads another protocol's reply as a huge length
        raise InputError(
            f"no Dask scheduler answered at {address!r} within {_PATIENCE_SECONDS} seconds; "
            "check the address and the port, or start one with `dask scheduler`"
        ) from None
    with Client(address, set_as_default=False) as client:
        workers = len(client.nthreads())
        waiting = "" if workers else "; waiting for one to join"
        print(f"Connected to {address}, with {workers} worker(s){waiting}.", flush=True)
        yield client


async def _greet(address: str) -> None:
    from distributed import Security, comm

    channel = await comm.connect(address, **Security().get_connection_args("client"))
    await channel.close()
