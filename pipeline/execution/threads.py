"""Run work items with Dask on this machine's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Event, Semaphore
from typing import Any, Generic, Protocol, TypeVar

from asdl.pipeline.messages import progress

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

# Slurm, PBS, Grid Engine and LSF. Not every site confines a job to its cores.
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
_GRAPH_SIZE = 2000


class WorkContext:
    """What running items share: the cores, and the order to stop."""

    def __init__(self, cores: int) -> None:
        self._cores, self.over = Semaphore(cores), Event()

    def run(self, item: "WorkItem[R]") -> R:
        with self._cores:
            self.check()
            return item(self)

    def check(self) -> None:
        """Items call this often, so that a stop is prompt."""
        if self.over.is_set():
            raise KeyboardInterrupt

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Lend this item's core to another while it waits for the disk."""
        self._cores.release()
        try:
            yield
        finally:
            self._cores.acquire()


class WorkItem(Protocol[R_co]):
    @property
    def weight(self) -> int:
        """Its share of the work, for progress."""

    def __call__(self, context: WorkContext) -> R_co: ...


@dataclass(frozen=True)
class Work(Generic[R]):
    """A function of the context, as a work item."""

    weight: int
    function: Callable[[WorkContext], R]

    def __call__(self, context: WorkContext) -> R:
        return self.function(context)


def allocated_cores() -> int:
    """The cores that this process may use: by affinity, control group and batch allocation."""
    from dask.system import CPU_COUNT

    given = [os.environ.get(name, "") for name in _ALLOCATIONS]
    return max(1, min([int(CPU_COUNT), *(int(text) for text in given if text.isdecimal())]))


class Workers:
    """Threads of this process. The kernels release the GIL, and nothing opens a port.

    Spare threads take over while items wait for the disk, but each keeps the memory that it frees.
    """

    def __init__(self, count: int | None = None, *, threads_per_core: int = 3) -> None:
        self.count = allocated_cores() if count is None else count
        self._threads = threads_per_core * self.count

    def run(self, title: str, items: Sequence[WorkItem[R]]) -> list[R]:
        """The items' results, in order."""
        if not items:
            return []
        with progress(title, sum(item.weight for item in items)) as advance:
            return self._run(items, lambda number: advance(items[number].weight))

    def _run(self, items: Sequence[WorkItem[R]], finished: Callable[[int], None]) -> list[R]:
        from dask.threaded import get

        def after(key: tuple[str, int], *_: Any) -> None:
            finished(key[1])

        context, results = WorkContext(self.count), []
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                for first in range(0, len(items), _GRAPH_SIZE):
                    some = enumerate(items[first : first + _GRAPH_SIZE], first)
                    graph = {("asdl", n): (partial(context.run, item),) for n, item in some}
                    hooks = [(None, None, None, after, None)]
                    results += get(graph, list(graph), pool=pool, callbacks=hooks)
            finally:
                context.over.set()
        return results
