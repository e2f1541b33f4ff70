"""Run work items on a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError

from asdl.features.errors import AsdlError
from asdl.pipeline.execution.threads import R, WorkContext, Workers, WorkItem
from asdl.pipeline.messages import log

_LEAST_IN_FLIGHT = 64


def _run_item(item: bytes) -> Any:
    """An item travels already pickled, so that the scheduler need not take it apart."""
    return WorkContext(1).run(pickle.loads(item))


class ClusterWorkers(Workers):
    """Keeps a few items a thread on the scheduler, however many there are to do."""

    def __init__(self, client: Any) -> None:
        super().__init__(0)
        self._client = client

    def _run(self, items: Sequence[WorkItem[R]], finished: Callable[[int], None]) -> list[R]:
        if not self._client.nthreads():
            log.info("Waiting for the cluster's first worker.")
        waiting, running = enumerate(items), as_completed(loop=self._client.loop)
        numbers: dict[Any, int] = {}
        results: dict[int, R] = {}
        try:
            while len(results) < len(items):
                if len(results) % _LEAST_IN_FLIGHT == 0:
                    self.count = max(self.count, sum(self._client.nthreads().values()))
                room = max(_LEAST_IN_FLIGHT, 4 * self.count) - len(numbers)
                for number, item in islice(waiting, room):
                    future = self._client.submit(_run_item, pickle.dumps(item), pure=False)
                    numbers[future] = number
                    running.add(future)
                future = next(running)
                results[numbers[future]] = future.result()
                finished(numbers.pop(future))
        except (KilledWorker, FutureCancelledError, RuntimeError) as error:
            raise AsdlError(
                f"The cluster lost work for good: {str(error).splitlines()[0]} Check that the "
                "cluster has asdl and 1 GB a thread, then run the same command again."
            ) from None
        finally:
            for future in numbers:
                future.release()
        return [results[number] for number in range(len(items))]


@contextmanager
def joined(address: str) -> Iterator[Workers]:
    """An existing cluster, by its scheduler's address or scheduler file."""
    where = {"scheduler_file" if Path(address).is_file() else "address": address}
    try:
        client = Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise AsdlError(
            f"No Dask scheduler answers at {address}: {error}. Check the address, and any TLS "
            "settings in Dask's configuration."
        ) from None
    with client:
        yield ClusterWorkers(client)
