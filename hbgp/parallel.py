"""Spreading independent work over the cores, with a progress bar."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

Value = TypeVar("Value")
_controller = cache(ThreadpoolController)
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


@dataclass(frozen=True)
class Executor:
    """An ordered map that returns a list."""

    pool: ThreadPoolExecutor | None = None
    progress: bool = False

    def __call__(
        self, function: Callable[..., Any], *columns: Iterable[Any], label: str = ""
    ) -> Any:
        items = list(zip(*columns, strict=True))
        mapper = self.pool.map if self.pool and len(items) > 1 else map
        return list(self.track(mapper(lambda item: function(*item), items), label, len(items)))

    def track(self, results: Iterable[Value], label: str, count: int) -> Iterable[Value]:
        """`results`, which move the progress bar as they arrive."""
        if self.progress and label:
            from tqdm import tqdm

            return tqdm(results, label, count, leave=False)
        return results


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The matrices are small, and one BLAS thread rounds the same way on any number of cores.

    The limit holds for the whole process, so it is lifted only when the last thread leaves.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@contextmanager
def executor(workers: int | None, progress: bool | None = False) -> Iterator[Executor]:
    """Threads for `workers` cores, or for all. `progress=None` shows a bar to a person only."""
    if progress is None:
        progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if workers is None:
        affinity = getattr(os, "sched_getaffinity", None)
        workers = len(affinity(0)) if affinity else os.cpu_count() or 1
    pool = ThreadPoolExecutor(workers) if workers > 1 else None
    with one_blas_thread():
        try:
            yield Executor(pool, progress)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)


class lazy(Generic[Value]):
    """`cached_property` without the lock that, on Python 3.11, all instances of a class share."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value
