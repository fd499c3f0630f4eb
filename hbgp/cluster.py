"""Running tasks on a Dask cluster, a few at a time. Dask is imported only if there is a client."""

import io
import pickle
import queue
import sys
import time
import uuid
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import Any, TypeVar

import hbgp
from hbgp.errors import InputError
from hbgp.parallel import one_blas_thread

Key = TypeVar("Key")

#: For how many seconds a cluster may have no worker, as while its only one restarts.
PATIENCE = 120.0
_POLL_SECONDS = 1.0


def require_client(client: Any) -> None:
    """Refuse anything but None or a running, blocking Dask client."""
    if client is None:
        return
    # Whoever holds a client has imported its module.
    distributed = sys.modules.get("distributed")
    if distributed is None or not isinstance(client, distributed.Client):
        raise InputError(
            f"executor must be None or a dask.distributed.Client, not {type(client).__name__}; "
            "for a cluster or an address, pass Client(it)"
        )
    if client.asynchronous:
        raise InputError("executor must be a blocking Client, not one with asynchronous=True")
    if client.status != "running":
        raise InputError(f"executor is a Client that is {client.status}; connect a new one")


def calls(
    client: Any,
    function: Callable[[Any], Any],
    task_of: Callable[[Key], Any],
    keys: Iterable[Key],
    shared: tuple[type, ...] = (),
) -> Generator[tuple[Key, Any], None, None]:
    """Each key with ``function(task_of(key))``, as the workers finish. See `completed`.

    A worker makes one copy, for all its tasks, of each object of a `shared` type.
    """
    import cloudpickle
    import dask

    packed: dict[Any, tuple[uuid.UUID, bytes]] = {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, shared):
                return super().reducer_override(value)
            if value not in packed:
                packed[value] = uuid.uuid4(), cloudpickle.dumps(value)
            return _only_copy, packed[value]

    def submit(key: Key) -> Any:
        # As bytes, a task is neither taken apart by Dask nor rebuilt on the scheduler.
        Pickler(call := io.BytesIO()).dump((function, task_of(key)))
        # Dask advises scattering large arguments, but scattered data die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            return client.submit(_hbgp_task, call.getvalue(), _version(), pure=False)

    return completed(client, submit, keys)


def completed(
    client: Any, submit: Callable[[Key], Any], keys: Iterable[Key]
) -> Generator[tuple[Key, Any], None, None]:
    """Each key with the result of the future ``submit(key)``, as the workers finish.

    At most two futures exist for each of the cluster's threads. The scheduler runs again those
    whose worker dies. Closing the generator cancels the rest.
    """
    from distributed import KilledWorker

    waiting, threads = iter(keys), _thread_counter(client)
    flight: dict[Any, Key] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        while True:
            for key in islice(waiting, max(2 * max(threads(), 1) - len(flight), 0)):
                future = submit(key)
                flight[future] = key
                future.add_done_callback(finished.put)
            if not flight:
                return
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            try:
                result = future.result(PATIENCE)
            except TimeoutError:
                if future.status == "error":
                    raise
                finished.put(future)  # the result died with its worker, and is being made again
                continue
            key = flight.pop(future)
            future.release()
            yield key, result
    except KilledWorker as error:
        raise InputError(
            f"executor: {error.allowed_failures + 1} workers died on one task, most likely for "
            "lack of memory; raise their memory_limit, or use more experts or smaller partitions"
        ) from error
    finally:
        if flight and client.status == "running":
            with suppress(OSError):  # a lost scheduler must not hide the first error
                client.cancel(list(flight))


def _thread_counter(client: Any) -> Callable[[], int]:
    """A function that counts the cluster's threads, and raises once it has long had none."""
    count, asked, seen = 0, -_POLL_SECONDS, time.monotonic()

    def threads() -> int:
        nonlocal count, asked, seen
        now = time.monotonic()
        if now - asked >= _POLL_SECONDS:
            require_client(client)
            count, asked = sum(client.nthreads().values()), now
        if count:
            seen = now
        elif now - seen > PATIENCE:
            raise InputError(
                f"executor has had no worker for {PATIENCE:g} seconds; start some, and wait for "
                "them with client.wait_for_workers(1)"
            )
        return count

    return threads


@lru_cache(maxsize=8)
def _only_copy(token: uuid.UUID, pickled: bytes) -> Any:
    return pickle.loads(pickled)


@cache
def _version() -> str:
    return str(hbgp.__version__)


def _hbgp_task(call: bytes, version: str) -> Any:
    import jax

    if version != _version():
        raise InputError(
            f"executor has a worker with hbgp {_version()}, but this is {version}; "
            "install the same version everywhere"
        )
    with jax.enable_x64(True):  # or a prior's float64 arrays would arrive as float32
        function, task = pickle.loads(call)
    with one_blas_thread():
        return function(task)
