"""Running the replications of a study on all cores."""

import os
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from hbgp.errors import InputError, require_count
from hbgp.studies.checkpoint import Task, open_checkpoint
from hbgp.studies.replication import replicate
from hbgp.studies.result import StudyResult, summarize, write_tables
from hbgp.studies.spec import Spec, read_spec

# Each task brings a new copy of the spec, and a copy of a Custom likelihood is compiled afresh.
_FIRST_COPY: dict[uuid.UUID, Spec] = {}


def run(
    spec: Spec | Mapping[str, Any] | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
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
    folder = None if out is None else _make_folder(out)
    # Replications come first, so that the bar's estimate is not misled by the small n.
    tasks = [(t.name, n, i) for i in range(spec.replications) for t in spec.truths for n in spec.n]
    with open_checkpoint(folder, spec) as checkpoint:
        done = checkpoint.load()
        pending = [task for task in tasks if task not in done]
        token = uuid.uuid4()
        pool = joblib.Parallel(
            n_jobs=max(1, min(workers, len(pending))),
            backend="loky",
            return_as="generator_unordered",
            batch_size=1,
            initializer=_exit_with_parent,
            initargs=(os.getpid(),),
        )
        for task, records in tqdm(
            pool(joblib.delayed(_work)(token, spec, task) for task in pending),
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


def _make_folder(out: str | os.PathLike[str]) -> Path:
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except (OSError, TypeError) as error:
        raise InputError(f"out: cannot make the folder {out}: {error}") from None
    return Path(out)


def _work(token: uuid.UUID, spec: Spec, task: Task) -> tuple[Task, list[dict[str, Any]]]:
    if token not in _FIRST_COPY:
        _FIRST_COPY.clear()
    spec = _FIRST_COPY.setdefault(token, spec)
    name, n, replication = task
    truth = next(truth for truth in spec.truths if truth.name == name)
    # Threaded BLAS rounds differently, and would tie the results to the number of workers.
    with threadpool_limits(1):
        return task, replicate(spec, truth, n, replication)


def _exit_with_parent(parent: int) -> None:
    """End this worker when the study is killed, which gives the pool no chance to."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
