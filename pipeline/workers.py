"""Run tasks with Dask on this machine's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event, Semaphore
from typing import Any, Protocol, TypeVar

from asdl.pipeline.progress import progress

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

# Slurm, PBS, Grid Engine and LSF. Not every site confines a job to its cores.
_ALLOCATIONS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC")
_GRAPH_SIZE = 2000


class Shift:
    """What running tasks share: the cores, and the order to stop."""

    def __init__(self, cores: int) -> None:
        self._cores, self.over = Semaphore(cores), Event()

    def run(self, task: "Task[R]") -> R:
        with self._cores:
            self.check()
            return task(self)

    def check(self) -> None:
        """Tasks call this often, so that a stop is prompt."""
        if self.over.is_set():
            raise KeyboardInterrupt

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Lend this task's core to another while it waits for the disk."""
        self._cores.release()
        try:
            yield
        finally:
            self._cores.acquire()


class Task(Protocol[R_co]):
    @property
    def weight(self) -> int:
        """Its share of the work, for progress."""

    def __call__(self, shift: Shift) -> R_co: ...


def allocated_cores() -> int:
    """The cores that this process may use: by affinity, control group and batch allocation."""
    from dask.system import CPU_COUNT

    given = [os.environ.get(name, "") for name in _ALLOCATIONS]
    return max(1, min([int(CPU_COUNT), *(int(text) for text in given if text.isdecimal())]))


class Workers:
    """Threads of this process. The kernels release the GIL, and nothing opens a port."""

    def __init__(self, count: int) -> None:
        self.count = count

    def run(self, title: str, tasks: Sequence[Task[R]]) -> list[R]:
        """The tasks' results, in order."""
        if not tasks:
            return []
        with progress(title, sum(task.weight for task in tasks)) as advance:
            return self._run(tasks, lambda number: advance(tasks[number].weight))

    def _run(self, tasks: Sequence[Task[R]], finished: Callable[[int], None]) -> list[R]:
        from dask.threaded import get

        def after(key: tuple[str, int], *_: Any) -> None:
            finished(key[1])

        shift, results = Shift(self.count), []
        with ThreadPoolExecutor(3 * self.count) as pool:
            try:
                for first in range(0, len(tasks), _GRAPH_SIZE):
                    some = enumerate(tasks[first : first + _GRAPH_SIZE], first)
                    graph = {("asdl", n): (partial(shift.run, task),) for n, task in some}
                    hooks = [(None, None, None, after, None)]
                    results += get(graph, list(graph), pool=pool, callbacks=hooks)
            finally:
                shift.over.set()
        return results
