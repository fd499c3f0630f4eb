"""Where the experts of a fit are computed, on threads or a cluster, and which are done already."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hbgp import cluster
from hbgp.adaptation.schemes import Adapted
from hbgp.checkpoint import Arrays, Checkpoint, from_arrays, open_checkpoint, to_arrays
from hbgp.likelihoods import Custom
from hbgp.parallel import Executor, executor


@dataclass(frozen=True)
class Dispatcher:
    """Threads on this machine, perhaps a Dask client, and perhaps a checkpoint."""

    run: Executor
    client: Any = None
    checkpoint: Checkpoint | None = None
    _rounds: Counter[str] = field(default_factory=Counter)

    @property
    def local(self) -> bool:
        """Whether experts run in this process."""
        return self.client is None

    def experts(
        self,
        function: Callable[[Any], Adapted],
        task_of: Callable[[int], Any],
        count: int,
        label: str,
    ) -> list[Adapted]:
        """``function(task_of(k))`` for each k below `count`, unless the checkpoint has it.

        Only a few tasks exist at once. For a cluster, they and `function` must be picklable.
        """
        self._rounds[label] += 1
        prefix = f"{label}, round {self._rounds[label]}, {count} experts: "
        done: dict[int, Adapted] = {}
        for k in range(count):
            if self.checkpoint and (arrays := self.checkpoint.load(f"{prefix}{k}")):
                done[k] = from_arrays(arrays)
        pending = [k for k in range(count) if k not in done]

        def keep(k: int, adapted: Adapted) -> None:
            if self.checkpoint:
                self.checkpoint.store(f"{prefix}{k}", to_arrays(adapted))
            done[k] = adapted

        if self.local:
            self.run(lambda k: keep(k, function(task_of(k))), pending, label=label)
        else:
            # Each copy of a Custom likelihood would be compiled afresh.
            results = cluster.calls(self.client, function, task_of, pending, shared=(Custom,))
            with closing(results):
                for k, adapted in self.run.track(results, label, len(pending)):
                    keep(k, adapted)
        return [done[k] for k in range(count)]

    def remember(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """``compute()``, unless the checkpoint has its arrays under this name."""
        arrays = self.checkpoint.load(name) if self.checkpoint else None
        if arrays is None:
            arrays = {key: np.asarray(value) for key, value in compute().items()}
            if self.checkpoint:
                self.checkpoint.store(name, arrays)
        return arrays


@contextmanager
def dispatcher(
    workers: int | None,
    progress: bool | None,
    client: Any,
    checkpoint: str | os.PathLike[str] | None,
    identity: Mapping[str, Any],
) -> Iterator[Dispatcher]:
    """The `Dispatcher` of one fit.

    `identity` names all that determines the result. The `checkpoint` folder, if there is one, is
    refused if it belongs to a fit that differs in any of those parts.
    """
    cluster.require_client(client)
    with ExitStack() as stack:
        store = None
        if checkpoint is not None:
            store = stack.enter_context(open_checkpoint(checkpoint, identity))
        # Threads end first, so that the experts that finish after Ctrl-C are still stored.
        yield Dispatcher(stack.enter_context(executor(workers, progress)), client, store)
