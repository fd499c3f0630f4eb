"""Running the replications of a study on all cores, or on a cluster."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import joblib
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from hbgp import cluster
from hbgp.errors import require_count
from hbgp.ledger import make_folder
from hbgp.studies.checkpoint import Task, open_checkpoint
from hbgp.studies.replication import replicate
from hbgp.studies.result import StudyResult, summarize, write_tables
from hbgp.studies.spec import Spec, read_spec

Records = list[dict[str, Any]]

# Each task brings a new copy of the spec, and a copy of a Custom likelihood is compiled afresh.
_FIRST_COPY: dict[uuid.UUID, Spec] = {}
# A replication records the warnings and the CPU time of its whole process.
_ONE_AT_A_TIME = threading.Lock()


def run(
    spec: Spec | Mapping[str, Any] | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    *,
    executor: Any = None,
) -> StudyResult:
    """Run a simulation study, or finish one that was interrupted.

    Parameters
    ----------
    spec
        The path of a TOML file, or a dictionary with the same keys; see `read_spec`.
    out
        The folder for the CSV tables and the checkpoint. With None nothing is written.
    workers
        The number of processes; by default one for each core. Only the times depend on it.
    progress
        Whether to show a bar; by default on a terminal.
    executor
        A `dask.distributed.Client`, to run on its cluster in place of `workers` processes. Each of
        its worker processes takes one data set at a time. Only the times depend on it.

    Returns
    -------
    StudyResult
        The tables, as data frames.

    Raises
    ------
    InputError
        Before any fit, if the spec has mistakes or `out` holds the checkpoint of another study.
    """
    spec = read_spec(spec)
    workers = joblib.cpu_count() if workers is None else require_count("workers", workers, 1, 1024)
    cluster.require_client(executor)
    folder = None if out is None else make_folder("out", out)
    # Replications come first, so that the bar's estimate is not misled by the small n.
    tasks = [(t.name, n, i) for i in range(spec.replications) for t in spec.truths for n in spec.n]
    with open_checkpoint(folder, spec) as checkpoint:
        done = checkpoint.load()
        pending = [task for task in tasks if task not in done]
        work = partial(_work, uuid.uuid4(), spec)
        if executor is None:
            results = _on_processes(work, pending, workers)
        else:
            results = cluster.calls(executor, work, lambda task: task, pending)
        with closing(results):
            for task, records in tqdm(
                results,
                desc=spec.title,
                total=len(tasks),
                initial=len(tasks) - len(pending),
                unit=" data sets",
                disable=None if progress is None else not progress,
            ):
                checkpoint.store(task, records)
                done[task] = records
    result = summarize(spec, [record for task in tasks for record in done[task]])
    if folder is not None:
        write_tables(result, folder)
    return result


def _on_processes(
    work: Callable[[Task], Records], tasks: list[Task], workers: int
) -> Generator[tuple[Task, Records], None, None]:
    pool = joblib.Parallel(
        n_jobs=max(1, min(workers, len(tasks))),
        backend="loky",
        return_as="generator_unordered",
        batch_size=1,
        initializer=_exit_with_parent,
        initargs=(os.getpid(),),
    )
    yield from pool(joblib.delayed(lambda task: (task, work(task)))(task) for task in tasks)


def _work(token: uuid.UUID, spec: Spec, task: Task) -> Records:
    # Threaded BLAS rounds differently, and would tie the results to the number of workers.
    with _ONE_AT_A_TIME, threadpool_limits(1):
        if token not in _FIRST_COPY:
            _FIRST_COPY.clear()
        spec = _FIRST_COPY.setdefault(token, spec)
        name, n, replication = task
        truth = next(truth for truth in spec.truths if truth.name == name)
        return replicate(spec, truth, n, replication)


def _exit_with_parent(parent: int) -> None:
    """End this worker when the study is killed, which gives the pool no chance to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
